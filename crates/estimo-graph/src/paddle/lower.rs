//! The rules that lower Paddle's ops, and those for its arithmetic.

use estimo_error::Result;

use super::call::Lowering;
use super::{layers, rearrange};
use crate::{DataType, Port, Tensor};

pub type Rule = fn(&mut Lowering) -> Result<()>;

/// Each with TensorFlow's op for the same.
const UNARY: &str = "abs:Abs acos:Acos asin:Asin assign:Identity atan:Atan ceil:Ceil cos:Cos cosh:Cosh erf:Erf exp:Exp
    expm1:Expm1 floor:Floor isfinite:IsFinite isfinite_v2:IsFinite isinf:IsInf isinf_v2:IsInf isnan:IsNan
    isnan_v2:IsNan log:Log log1p:Log1p logical_not:LogicalNot reciprocal:Reciprocal relu:Relu relu6:Relu6
    rsqrt:Rsqrt selu:Selu share_data:Identity sigmoid:Sigmoid sign:Sign sin:Sin sinh:Sinh softsign:Softsign sqrt:Sqrt
    square:Square tan:Tan tanh:Tanh";
const BINARY: &str = "add:Add elementwise_add:Add subtract:Sub elementwise_sub:Sub multiply:Mul elementwise_mul:Mul
    divide:Div elementwise_div:Div maximum:Maximum elementwise_max:Maximum minimum:Minimum elementwise_min:Minimum
    elementwise_pow:Pow remainder:FloorMod elementwise_mod:FloorMod floor_divide:FloorDiv
    elementwise_floordiv:FloorDiv equal:Equal not_equal:NotEqual less_than:Less less_equal:LessEqual
    greater_than:Greater greater_equal:GreaterEqual logical_and:LogicalAnd logical_or:LogicalOr logical_xor:NotEqual";
const REDUCTIONS: &str =
    "reduce_sum:Sum reduce_mean:Mean mean:Mean reduce_max:Max max:Max reduce_min:Min min:Min
    reduce_prod:Prod prod:Prod reduce_all:All all:All reduce_any:Any any:Any";

fn all_rules() -> impl Iterator<Item = (&'static str, Rule)> {
    let groups = RULES.iter().chain(layers::RULES).chain(rearrange::RULES);
    groups.flat_map(|&(names, rule)| {
        names.split_whitespace().map(move |name| (name.split(':').next().unwrap_or(name), rule))
    })
}

pub fn rule(op: &str) -> Option<Rule> {
    all_rules().find(|(name, _)| *name == op).map(|(_, rule)| rule)
}

/// The Paddle ops that estimo runs, sorted.
pub fn op_names() -> Vec<&'static str> {
    itertools::sorted(all_rules().map(|(name, _)| name)).collect()
}

fn counterpart(table: &'static str, l: &Lowering) -> &'static str {
    table
        .split_whitespace()
        .find_map(|pair| pair.strip_prefix(&*l.call.op)?.strip_prefix(':'))
        .unwrap_or_default()
}

fn binary(l: &mut Lowering) -> Result<()> {
    let (x, y, axis) = (l.value("X")?, l.value("Y")?, l.int("axis", -1)?);
    let (mut ports, result) = ([x.port, y.port], l.output("Out")?.dtype);
    // The shorter operand lines up with the other from `axis` on.
    for _ in 0..if axis < 0 { 0 } else { ((x.rank() - y.rank()).abs() - axis).min(16) } {
        let shorter = &mut ports[usize::from(y.rank() < x.rank())];
        *shorter = l.with_ints("ExpandDims", *shorter, &[&[-1]], &[]);
    }
    let common = match result {
        DataType::Bool if x.variable.dtype == y.variable.dtype => x.variable.dtype,
        DataType::Bool => DataType::Double,
        _ => result,
    };
    let operands = [(ports[0], x), (ports[1], y)]
        .map(|(port, value)| if value.variable.dtype == common { port } else { l.cast(port, common) });
    let port = l.op(counterpart(BINARY, l), &operands);
    l.give(port)
}

/// Old versions give a vector of one where new ones give a scalar.
pub fn give_reduced(l: &mut Lowering, port: Port) -> Result<()> {
    let port = if l.output("Out")?.dims == [1] { l.reshape(port, &[-1]) } else { port };
    l.give(port)
}

fn reduce(l: &mut Lowering) -> Result<()> {
    let (x, mut axes) = (l.value("X")?, l.ints("dim axis")?);
    if axes.is_empty() || l.flag("reduce_all")? {
        axes = (0..x.rank()).collect();
    }
    let typed = if x.variable.dtype == l.output("Out")?.dtype {
        x.port
    } else {
        l.cast(x.port, l.output("Out")?.dtype)
    };
    let port = l.with_ints(
        counterpart(REDUCTIONS, l),
        typed,
        &[&axes],
        &[("keep_dims", l.flag("keep_dim keepdim")?.into())],
    );
    give_reduced(l, port)
}

fn scale(l: &mut Lowering) -> Result<()> {
    let (x, bias, adds_last) = (l.value("X")?, l.real("bias", 0.0)?, l.int("bias_after_scale", 1)? != 0);
    if bias == 0.0 && matches!(l.real("ScaleTensor scale", 1.0), Ok(1.0)) {
        return l.give(x.port);
    }
    let factor = l.required("ScaleTensor scale")?;
    let (factor, shifted) =
        (l.reshape(factor, &[]), if adds_last { x.port } else { l.with_number("Add", x.port, bias)? });
    let factor = l.cast(factor, x.variable.dtype);
    let scaled = l.op("Mul", &[shifted, factor]);
    let port = if adds_last { l.with_number("Add", scaled, bias)? } else { scaled };
    l.give(port)
}

/// A rule for a function of `X`.
fn of_x(l: &mut Lowering, function: fn(&mut Lowering, Port) -> Result<Port>) -> Result<()> {
    let port = function(l, l.port("X")?)?;
    l.give(port)
}

/// Applies ops in turn, each with a number as its second operand, if it has one.
fn chain(l: &mut Lowering, x: Port, steps: &[(&str, Option<f64>)]) -> Result<Port> {
    steps.iter().try_fold(x, |port, &(op, number)| {
        if let Some(number) = number { l.with_number(op, port, number) } else { Ok(l.op(op, &[port])) }
    })
}

/// `x` times a function of it.
fn gated(l: &mut Lowering, x: Port, of: Port, steps: &[(&str, Option<f64>)]) -> Result<Port> {
    let gate = chain(l, of, steps)?;
    Ok(l.op("Mul", &[x, gate]))
}

fn gelu(l: &mut Lowering, x: Port) -> Result<Port> {
    let last = [("Add", Some(1.0)), ("Mul", Some(0.5))];
    if !l.flag("approximate")? {
        return gated(
            l,
            x,
            x,
            &[("Mul", Some(std::f64::consts::FRAC_1_SQRT_2)), ("Erf", None), last[0], last[1]],
        );
    }
    let cubic = gated(l, x, x, &[("Square", None), ("Mul", Some(0.044715)), ("Add", Some(1.0))])?;
    gated(l, x, cubic, &[("Mul", Some(std::f64::consts::FRAC_2_PI.sqrt())), ("Tanh", None), last[0], last[1]])
}

/// `x` where it is positive, and else `below`.
pub fn rectified(l: &mut Lowering, x: Port, below: Port) -> Result<Port> {
    let is_positive = l.with_number("Greater", x, 0.0)?;
    Ok(l.op("SelectV2", &[is_positive, x, below]))
}

/// Of the last axis, to which the chosen one is moved.
fn along_axis(l: &mut Lowering, op: &str, others: &[Port], slots: &[&str]) -> Result<()> {
    let x = l.value("X")?;
    let (axis, mut order) = (l.axis("axis", -1, x)?, (0..x.rank().max(1)).collect::<Vec<_>>());
    order.swap(axis as usize, x.rank().max(1) as usize - 1);
    let swapped = |l: &mut Lowering, port| {
        if order.is_sorted() { port } else { l.with_ints("Transpose", port, &[&order], &[]) }
    };
    let moved = swapped(l, x.port);
    let result = l.op(op, &[&[moved], others].concat());
    slots.iter().enumerate().try_for_each(|(output, slot)| {
        let port = swapped(l, result.sibling(output));
        l.give_all(slot, [port])
    })
}

fn position_of_extreme(l: &mut Lowering) -> Result<()> {
    let (x, is_flat) = (l.value("X")?, l.flag("flatten")?);
    let (values, axis) =
        if is_flat { (l.reshape(x.port, &[-1]), 0) } else { (x.port, l.axis("axis", -1, x)?) };
    let found =
        l.with_ints(if l.call.op.ends_with("max") { "ArgMax" } else { "ArgMin" }, values, &[&[axis]], &[]);
    let port = if l.flag("keepdims")? { l.with_ints("ExpandDims", found, &[&[axis]], &[]) } else { found };
    give_reduced(l, port)
}

const RULES: &[(&str, Rule)] = &[
    (UNARY, |l| of_x(l, |l, x| Ok(l.op(counterpart(UNARY, l), &[x])))),
    (BINARY, binary),
    (REDUCTIONS, reduce),
    ("scale", scale),
    ("sum add_n", |l| of_x(l, |l, _| Ok(l.op("AddN", &l.ports("X")?)))),
    ("cast", |l| of_x(l, |l, x| Ok(l.cast(x, l.output("Out")?.dtype)))),
    ("pow", |l| of_x(l, |l, x| l.with_number("Pow", x, l.real("FactorTensor factor y", 1.0)?))),
    ("log2", |l| of_x(l, |l, x| chain(l, x, &[("Log", None), ("Div", Some(std::f64::consts::LN_2))]))),
    ("log10", |l| of_x(l, |l, x| chain(l, x, &[("Log", None), ("Div", Some(std::f64::consts::LN_10))]))),
    ("clip", |l| {
        of_x(l, |l, x| {
            chain(
                l,
                x,
                &[
                    ("Maximum", Some(l.real("Min min", f64::MIN)?)),
                    ("Minimum", Some(l.real("Max max", f64::MAX)?)),
                ],
            )
        })
    }),
    ("brelu hardtanh", |l| {
        of_x(l, |l, x| {
            chain(
                l,
                x,
                &[("Maximum", Some(l.real("t_min", 0.0)?)), ("Minimum", Some(l.real("t_max", 24.0)?))],
            )
        })
    }),
    ("gelu", |l| of_x(l, gelu)),
    ("silu swish", |l| {
        of_x(l, |l, x| gated(l, x, x, &[("Mul", Some(l.real("beta", 1.0)?)), ("Sigmoid", None)]))
    }),
    ("mish", |l| of_x(l, |l, x| gated(l, x, x, &[("Softplus", None), ("Tanh", None)]))),
    ("hard_swish hardswish", |l| {
        of_x(l, |l, x| gated(l, x, x, &[("Add", Some(3.0)), ("Relu6", None), ("Div", Some(6.0))]))
    }),
    ("hard_sigmoid hardsigmoid", |l| {
        of_x(l, |l, x| {
            chain(
                l,
                x,
                &[
                    ("Mul", Some(l.real("slope", 0.2)?)),
                    ("Add", Some(l.real("offset", 0.5)?)),
                    ("Relu", None),
                    ("Minimum", Some(1.0)),
                ],
            )
        })
    }),
    ("logsigmoid", |l| of_x(l, |l, x| chain(l, x, &[("Neg", None), ("Softplus", None), ("Neg", None)]))),
    ("softplus", |l| {
        of_x(l, |l, x| {
            l.real("beta", 1.0)
                .and_then(|beta| chain(l, x, &[("Mul", Some(beta)), ("Softplus", None), ("Div", Some(beta))]))
        })
    }),
    ("leaky_relu", |l| {
        of_x(l, |l, x| {
            l.with_number("Mul", x, l.real("alpha negative_slope", 0.02)?)
                .and_then(|below| rectified(l, x, below))
        })
    }),
    ("elu", |l| {
        of_x(l, |l, x| {
            chain(l, x, &[("Expm1", None), ("Mul", Some(l.real("alpha", 1.0)?))])
                .and_then(|below| rectified(l, x, below))
        })
    }),
    ("dropout", |l| {
        let is_scaled = l.text("dropout_implementation mode") != "upscale_in_train";
        if is_scaled {
            of_x(l, |l, x| l.with_number("Mul", x, 1.0 - l.real("dropout_prob", 0.5)?))
        } else {
            l.give(l.port("X")?)
        }
    }),
    ("where", |l| of_x(l, |l, x| Ok(l.op("SelectV2", &[l.port("Condition")?, x, l.port("Y")?])))),
    ("softmax", |l| along_axis(l, "Softmax", &[], &["Out"])),
    ("log_softmax", |l| along_axis(l, "LogSoftmax", &[], &["Out"])),
    ("top_k top_k_v2 topk", |l| {
        ensure!(l.int("largest", 1)? == 1, "it takes only the largest values");
        let k = l.constant(Tensor::scalar(l.int("K k", 1)?));
        along_axis(l, "TopKV2", &[k], &["Out", "Indices"])
    }),
    ("arg_max argmax arg_min argmin", position_of_extreme),
    ("cumsum", |l| {
        of_x(l, |l, x| {
            let values = if l.flag("flatten")? { l.reshape(x, &[-1]) } else { x };
            let attrs = [("exclusive", l.flag("exclusive")?.into()), ("reverse", l.flag("reverse")?.into())];
            Ok(l.with_ints("Cumsum", values, &[&[l.int("axis", -1)?]], &attrs))
        })
    }),
    ("p_norm", |l| {
        let (order, x) = (l.real("porder", 2.0)?, l.value("X")?);
        ensure!(order.is_normal() && order > 0.0, "it takes only a positive, finite order");
        let axes = if l.flag("asvector")? { (0..x.rank()).collect() } else { l.ints("axis")? };
        let powers = chain(l, x.port, &[("Abs", None), ("Pow", Some(order))])?;
        let sums = l.with_ints("Sum", powers, &[&axes], &[("keep_dims", l.flag("keepdim")?.into())]);
        l.with_number("Pow", sums, order.recip()).and_then(|port| give_reduced(l, port))
    }),
];
