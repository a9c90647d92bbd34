//! Rules for Paddle's layers.

use estimo_error::Result;

use super::call::{Lowering, Value};
use super::lower::{Rule, give_reduced, rectified};
use crate::{Attr, Port, Tensor};

/// The axes before this one as rows, and the others as columns.
pub fn as_matrix(l: &mut Lowering, port: Port, columns_from: i64) -> Port {
    let tail = l.add("_Flatten", &[port], &[("first", columns_from.into()), ("last", Attr::Int(-1))]);
    if columns_from > 0 {
        l.add("_Flatten", &[tail], &[("first", Attr::Int(0)), ("last", Attr::Int(-2))])
    } else {
        l.with_ints("ExpandDims", tail, &[&[0]], &[])
    }
}

fn mul(l: &mut Lowering) -> Result<()> {
    let (x, y) = (l.port("X")?, l.port("Y")?);
    let left =
        l.add("_Flatten", &[x], &[("first", l.int("x_num_col_dims", 1)?.into()), ("last", Attr::Int(-1))]);
    let right = as_matrix(l, y, l.int("y_num_col_dims", 1)?);
    let port = l.op("MatMul", &[left, right]);
    l.give(port)
}

fn matmul(l: &mut Lowering) -> Result<()> {
    let (x, y) = (l.value("X")?, l.value("Y")?);
    // A vector is a row on the left and a column on the right.
    let [left, right] = [(x, 0), (y, 1)].map(|(value, axis)| {
        if value.rank() == 1 { l.with_ints("ExpandDims", value.port, &[&[axis]], &[]) } else { value.port }
    });
    let flips_left = x.rank() > 1 && l.flag("trans_x transpose_X transpose_x")?;
    let flips_right = y.rank() > 1 && l.flag("trans_y transpose_Y transpose_y transpose_weight")?;
    let mut port = l.add(
        "MatMul",
        &[left, right],
        &[("transpose_a", flips_left.into()), ("transpose_b", flips_right.into())],
    );
    let added: Vec<i64> =
        [(x, -2), (y, -1)].iter().filter(|(value, _)| value.rank() == 1).map(|&(_, axis)| axis).collect();
    if !added.is_empty() {
        port = l.add("Squeeze", &[port], &[("squeeze_dims", added.into())]);
    }
    if let Some(alpha) = Some(l.real("alpha", 1.0)?).filter(|&alpha| alpha != 1.0) {
        port = l.with_number("Mul", port, alpha)?;
    }
    let port = l.ports("Bias")?.into_iter().fold(port, |port, bias| l.op("Add", &[port, bias]));
    give_reduced(l, port)
}

fn embedding(l: &mut Lowering) -> Result<()> {
    let (table, mut ids, padding) = (l.value("W")?, l.port("Ids")?, l.int("padding_idx", -1)?);
    if l.call.op == "lookup_table" {
        ids = l.add("Squeeze", &[ids], &[("squeeze_dims", vec![-1i64].into())]);
    }
    let mut port = l.op("Gather", &[table.port, ids]);
    if padding >= 0 {
        let column = l.with_ints("ExpandDims", ids, &[&[-1]], &[]);
        let (counts, zero) = (
            l.with_ints("NotEqual", column, &[&[padding]], &[]),
            l.constant(Tensor::zeros(table.variable.dtype, &[])?),
        );
        port = l.op("SelectV2", &[counts, port, zero]);
    }
    l.give(port)
}

/// A vector as one value for each channel of `x`.
fn by_channel(l: &mut Lowering, vector: Port, x: Value) -> Port {
    let later = if l.text("data_layout data_format").starts_with("NC") { x.rank() - 2 } else { 0 };
    l.reshape(vector, &[-1].into_iter().chain((0..later).map(|_| 1)).collect::<Vec<_>>())
}

/// Scales a centred input by its variance, and applies the layer's own scale and bias, each once it is `shaped`.
fn normalize(
    l: &mut Lowering,
    centred: Port,
    variance: Port,
    shaped: impl Fn(&mut Lowering, Port) -> Port,
) -> Result<()> {
    let padded = l.with_number("Add", variance, l.real("epsilon", 1e-5)?)?;
    let factor = l.op("Rsqrt", &[padded]);
    let mut port = l.op("Mul", &[centred, factor]);
    for (slot, op) in [("Scale", "Mul"), ("Bias", "Add")] {
        for operand in l.ports(slot)? {
            let operand = shaped(l, operand);
            port = l.op(op, &[port, operand]);
        }
    }
    l.give_all("Y", [port])
}

fn batch_norm(l: &mut Lowering) -> Result<()> {
    let x = l.value("X")?;
    let [mean, variance] = [l.port("Mean")?, l.port("Variance")?].map(|vector| by_channel(l, vector, x));
    let centred = l.op("Sub", &[x.port, mean]);
    normalize(l, centred, variance, |l, vector| by_channel(l, vector, x))
}

fn layer_norm(l: &mut Lowering) -> Result<()> {
    let x = l.value("X")?;
    let first = l.axis("begin_norm_axis", 1, x)?;
    let mean_of = |l: &mut Lowering, port| {
        l.with_ints("Mean", port, &[&(first..x.rank()).collect::<Vec<_>>()], &[("keep_dims", true.into())])
    };
    let mean = mean_of(l, x.port);
    let centred = l.op("Sub", &[x.port, mean]);
    let squares = l.op("Square", &[centred]);
    let variance = mean_of(l, squares);
    normalize(l, centred, variance, |l, vector| l.reshape(vector, &x.variable.dims[first as usize..]))
}

/// The attributes that move a window, in TensorFlow's form.
fn window(l: &Lowering) -> Result<Vec<(&'static str, Attr)>> {
    let channels_last = l.text("data_format") == "NHWC";
    let placed = |spatial: &[i64], rest: i64| {
        let rest = vec![rest; spatial.len() / 2];
        if channels_last { [&rest, spatial, &rest] } else { [&rest, &rest, spatial] }.concat()
    };
    let margins = match l.ints("paddings")?[..] {
        [height, width] => vec![height, height, width, width],
        ref all => all.to_vec(),
    };
    let padding =
        Some(l.text("padding_algorithm")).filter(|padding| !padding.is_empty()).unwrap_or("EXPLICIT");
    let mut attrs = vec![("padding", padding.into()), ("explicit_paddings", placed(&margins, 0).into())];
    attrs.push(("data_format", if channels_last { "NHWC" } else { "NCHW" }.into()));
    for name in ["strides", "dilations", "ksize"] {
        attrs.extend(
            Some(l.ints(name)?)
                .filter(|sizes| !sizes.is_empty())
                .map(|sizes| (name, placed(&sizes, 1).into())),
        );
    }
    Ok(attrs)
}

fn pool(l: &mut Lowering) -> Result<()> {
    let (x, is_max, is_adaptive) = (l.port("X")?, l.text("pooling_type") == "max", l.flag("adaptive")?);
    let port = if l.flag("global_pooling")? || is_adaptive && l.ints("ksize")? == [1, 1] {
        let axes = if l.text("data_format") == "NHWC" { [1, 2] } else { [2, 3] };
        l.with_ints(if is_max { "Max" } else { "Mean" }, x, &[&axes], &[("keep_dims", true.into())])
    } else {
        let counts_padding =
            !is_max && l.int("exclusive", 1)? == 0 && l.ints("paddings")?.iter().any(|&margin| margin > 0);
        ensure!(
            !is_adaptive && !l.flag("ceil_mode")? && !counts_padding,
            "it takes no adaptive size but 1, no `ceil_mode` and no counted padding"
        );
        l.add(if is_max { "MaxPool" } else { "AvgPool" }, &[x], &window(l)?)
    };
    l.give(port)
}

fn recurrent(l: &mut Lowering) -> Result<()> {
    let states = l.ports("PreState")?;
    let (Some(&state), Some(&memory)) = (states.first(), states.last()) else {
        bail!("it has no first state")
    };
    let inputs =
        [vec![l.port("Input")?, state, memory], l.ports("WeightList")?, l.ports("SequenceLength")?].concat();
    let port = l.add(
        "_Recurrent",
        &inputs,
        &[("mode", l.text("mode").into()), ("bidirectional", l.flag("is_bidirec")?.into())],
    );
    l.give(port)?;
    l.give_all("State", [port.sibling(1), port.sibling(2)])
}

/// `X` and where its sequences start.
fn sequences(l: &Lowering) -> Result<[Port; 2]> {
    let x = l.value("X")?;
    x.offsets
        .map(|offsets| [x.port, offsets])
        .ok_or_else(|| crate::failure(format_args!("its input has no sequences")))
}

fn sequence_pool(l: &mut Lowering) -> Result<()> {
    let kinds = [
        ("AVERAGE", "Mean"),
        ("SUM", "Sum"),
        ("SQRT", "SqrtN"),
        ("MAX", "Max"),
        ("FIRST", "First"),
        ("LAST", "Last"),
    ];
    let Some(&(_, kind)) = kinds.iter().find(|(name, _)| *name == l.text("pooltype")) else {
        bail!("its `pooltype` is unknown")
    };
    ensure!(l.real("pad_value", 0.0)? == 0.0, "it takes no `pad_value` but 0");
    let port = l.add("_SequencePool", &sequences(l)?, &[("kind", kind.into())]);
    l.give(port)
}

fn cosine_similarity(l: &mut Lowering) -> Result<()> {
    let [x, y] = [l.port("X")?, l.port("Y")?].map(|port| as_matrix(l, port, 1));
    let [both, of_x, of_y] = [[x, y], [x, x], [y, y]].map(|pair| {
        let products = l.op("Mul", &pair);
        l.with_ints("Sum", products, &[&[1]], &[("keep_dims", true.into())])
    });
    let squared = l.op("Mul", &[of_x, of_y]);
    let lengths = l.op("Sqrt", &[squared]);
    let port = l.op("Div", &[both, lengths]);
    l.give(port)
}

pub const RULES: &[(&str, Rule)] = &[
    ("mul", mul),
    ("matmul matmul_v2 bmm linear_v2", matmul),
    ("einsum", |l| {
        let port = l.add("Einsum", &l.ports("Operands")?, &[("equation", l.text("equation").into())]);
        l.give(port)
    }),
    ("lookup_table lookup_table_v2 embedding", embedding),
    ("batch_norm", batch_norm),
    ("layer_norm", layer_norm),
    ("prelu", |l| {
        let (x, slopes) = (l.value("X")?, l.port("Alpha")?);
        let slopes = if l.text("mode") == "element" { slopes } else { by_channel(l, slopes, x) };
        let below = l.op("Mul", &[x.port, slopes]);
        rectified(l, x.port, below).and_then(|port| l.give(port))
    }),
    ("conv2d depthwise_conv2d", |l| {
        let filter = l.with_ints("Transpose", l.port("Filter")?, &[&[2, 3, 1, 0]], &[]);
        let port = l.add("Conv2D", &[l.port("Input")?, filter], &window(l)?);
        l.give_all("Output", [port])
    }),
    ("pool2d", pool),
    ("rnn", recurrent),
    ("sequence_pool", sequence_pool),
    ("sequence_conv", |l| {
        ensure!(!l.flag("paddingTrainable")?, "it takes no trainable padding");
        let attrs =
            [("start", l.int("contextStart", 0)?.into()), ("length", l.int("contextLength", 1)?.into())];
        let windows = l.add("_SequenceWindows", &sequences(l)?, &attrs);
        let port = l.op("MatMul", &[windows, l.port("Filter")?]);
        l.give(port)
    }),
    ("cos_sim", cosine_similarity),
];
