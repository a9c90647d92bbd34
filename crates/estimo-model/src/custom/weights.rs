//! The values of a graph's variables.

use estimo_error::{Error, ErrorKind, Result, quoted};
use estimo_formats::bundle::{Bundle, BundleWriter};
use estimo_graph::build::{Graph, Placeholder, Plan, Value, Variable};
use estimo_graph::{DataType, Tensor, Workspace};
use estimo_kernels::Pool;
use estimo_kernels::hashing::fingerprint;
use estimo_kernels::random::Random;

#[derive(Default)]
pub struct Weights {
    pub variables: Vec<Variable>,
    pub values: Vec<Tensor>,
}

/// A program that takes its variables from some weights.
pub struct Bound {
    plan: Plan,
    places: Vec<usize>,
}

pub(super) fn read_floats(bundle: &Bundle, name: &str, shape: &[usize], out: &mut [f32]) -> Result<()> {
    let found = bundle.tensors().get(name).map(|stored| &stored.shape[..]);
    if found != Some(shape) {
        let found = found.map_or("is not there".to_owned(), |shape| format!("has the shape {shape:?}"));
        return Err(Error::model(format!(
            "{} {found}, but the model gives it the shape {shape:?}",
            quoted(name)
        ))
        .at(bundle.prefix().display())
        .with_hint("the model has changed; train it in a new folder, and warm-start from this one"));
    }
    let mut done = 0;
    bundle.read_rows(name, |_, values| {
        out[done..][..values.len()].copy_from_slice(values);
        done += values.len();
    })
}

pub(super) fn write_floats(
    writer: &mut BundleWriter,
    name: &str,
    shape: &[usize],
    values: &[f32],
    step: u64,
) -> Result<()> {
    if !values.iter().fold(true, |finite, value| finite & value.is_finite()) {
        return Err(Error::new(
            ErrorKind::Diverged,
            format!("{} is no longer finite after step {step}", quoted(name)),
        ));
    }
    writer.append(bytemuck::cast_slice(values)).map(|()| writer.finish(name, DataType::Float, shape))
}

impl Weights {
    /// A variable's first values depend on the seed and on its name alone.
    pub fn new(variables: Vec<Variable>, seed: u64) -> Self {
        let first = |Variable { name, shape, initializer, .. }: &Variable| {
            Tensor::new(
                shape,
                initializer.values(shape, &mut Random::keyed(&[seed, fingerprint(name.as_bytes())])),
            )
        };
        Self { values: variables.iter().map(first).collect(), variables }
    }

    pub fn read(variables: Vec<Variable>, bundle: &Bundle) -> Result<Self> {
        let zeros =
            |variable: &Variable| Tensor::new(&variable.shape, vec![0f32; variable.shape.iter().product()]);
        let mut weights = Self { values: variables.iter().map(zeros).collect(), variables };
        weights.load(bundle, |_| true).map(|_| weights)
    }

    /// Reads those that are `wanted`, and returns their count.
    pub fn load(&mut self, bundle: &Bundle, wanted: impl Fn(&Variable) -> bool) -> Result<usize> {
        let mut chosen = self.variables.iter().zip(&mut self.values).filter(|(variable, _)| wanted(variable));
        chosen.try_fold(0, |count, (variable, value)| {
            read_floats(bundle, &variable.name, &variable.shape, value.floats_mut()).map(|()| count + 1)
        })
    }

    pub fn write(&self, step: u64, writer: &mut BundleWriter) -> Result<()> {
        let mut all = self.variables.iter().zip(&self.values);
        all.try_for_each(|(variable, value)| {
            write_floats(writer, &variable.name, &variable.shape, value.values()?, step)
        })
    }

    pub(super) fn position(&self, name: &str) -> Result<usize> {
        self.variables.iter().position(|variable| variable.name == name).ok_or_else(|| {
            Error::model(format!("the variable {} is not one that training has", quoted(name)))
                .with_hint("make the same variables in every mode")
        })
    }

    pub fn get(&self, name: &str) -> Option<Tensor> {
        self.position(name).ok().map(|at| self.values[at].clone())
    }

    pub fn bind(&self, graph: &Graph, results: &[Value]) -> Result<Bound> {
        for variable in graph.variables() {
            let own = &self.variables[self.position(&variable.name)?].shape;
            if *own != variable.shape {
                return Err(Error::model(format!(
                    "{} has the shape {own:?} in training, but {:?} here",
                    quoted(&variable.name),
                    variable.shape
                )));
            }
        }
        let plan = graph.plan(results, &|_| None)?;
        Ok(Bound {
            places: plan.variables.iter().map(|name| self.position(name)).collect::<Result<_>>()?,
            plan,
        })
    }
}

impl Bound {
    pub fn inputs(&self) -> &[Placeholder] {
        &self.plan.inputs
    }

    /// `step` is the seed and the steps so far.
    pub fn run(
        &self,
        pool: &Pool,
        weights: &Weights,
        inputs: &[Tensor],
        step: [u64; 2],
    ) -> Result<Vec<Tensor>> {
        self.plan.run(
            pool,
            inputs.iter().chain(self.places.iter().map(|&at| &weights.values[at])),
            step,
            &mut Workspace::default(),
        )
    }
}
