//! One pass over labelled rows.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use estimo_data::Chunk;
use estimo_error::Result;
use estimo_kernels::{Isa, Pool};
use estimo_model::encode::Encoder;
use estimo_model::examples::Examples;
use estimo_model::metrics;
use estimo_model::spec::Spec;
use serde::Serialize;

use crate::Context;
use crate::rows::{self, Faults};

/// Metrics by Estimator's names, such as `auc`, `accuracy` and `average_loss`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Metrics(BTreeMap<String, Option<f64>>);

impl Metrics {
    /// `None` if the model has no such metric, or if it is undefined, as the AUC of one class is.
    pub fn get(&self, name: &str) -> Option<f64> {
        self.0.get(name).copied().flatten()
    }

    /// Each name, in order, with its value if it is defined.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Option<f64>)> {
        self.0.iter().map(|(name, value)| (&**name, *value))
    }
}

/// The result of an evaluation.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// The steps that the model had been trained for.
    pub global_step: u64,
    /// The rows that counted.
    pub examples: u64,
    /// The bad rows that were left out under `input.on_bad_row: skip`.
    pub skipped_rows: u64,
    /// What was measured.
    pub metrics: Metrics,
}

pub struct Evaluator<'a> {
    pub context: &'a Context,
    pub pool: &'a Pool,
    pub isa: Isa,
    pub spec: &'a Spec,
    pub encoder: &'a Arc<Encoder>,
    pub files: &'a [PathBuf],
    /// Of `eval.batch_size` rows each. `None` takes all rows.
    pub steps: Option<u64>,
}

impl Evaluator<'_> {
    /// `score` appends the logits of some examples.
    pub fn run(
        &self,
        global_step: u64,
        chunks: impl Iterator<Item = Result<Chunk>> + Send + 'static,
        mut score: impl FnMut(&Examples, &mut Vec<f32>),
    ) -> Result<(Evaluation, Faults)> {
        let Self { context, pool, isa, spec, .. } = *self;
        let limit = self.steps.map_or(u64::MAX, |steps| steps.saturating_mul(spec.eval.batch_size as u64));
        let mut sums = metrics::Metrics::new(&spec.model, spec.eval.batch_size);
        let (encoder, mut faults, mut logits) = (Arc::clone(self.encoder), Faults::default(), Vec::new());
        let encode = move |chunk: Result<Chunk>| chunk.map(|chunk| rows::encode(chunk, &encoder, isa));
        for encoded in pool.pipeline(chunks, 4 * pool.threads(), encode) {
            let encoded = encoded?;
            faults.add(&encoded.faults, spec.input.skip_limit)?;
            logits.clear();
            score(&encoded.examples, &mut logits);
            let wanted = (limit - sums.examples()).min(encoded.examples.len() as u64) as usize;
            sums.add_all(&encoded.examples, &logits[..wanted * spec.model.task.units()])?;
            context.reading("evaluating", sums.examples())?;
            if sums.examples() == limit {
                break;
            }
        }
        let examples = sums.examples();
        if examples == 0 {
            return Err(faults.nothing_usable(self.files));
        }
        let metrics =
            Metrics(sums.finish()?.into_iter().map(|(name, value)| (name.to_owned(), value)).collect());
        Ok((Evaluation { global_step, examples, skipped_rows: faults.bad_rows, metrics }, faults))
    }
}
