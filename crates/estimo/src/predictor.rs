//! A trained model, loaded to answer.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use estimo_data::Chunks;
use estimo_error::{Error, Result};
use estimo_kernels::Isa;
use estimo_model::checkpoint;
use estimo_model::encode::Encoder;
use estimo_model::net::{Network, Workspace};
use estimo_model::spec::{Draft, Spec};
use serde_json::Value;

use crate::evaluate::Evaluator;
use crate::job_folder::{self, JobFolder, SPEC_FILE};
use crate::predict::{Answerer, Instances, Predicted};
use crate::{Context, Evaluation, rows};

/// A trained model that evaluates and predicts. Threads may share one.
#[derive(Clone)]
pub struct Predictor {
    context: Context,
    draft: Draft,
    spec: Arc<Spec>,
    answerer: Arc<Answerer>,
    global_step: u64,
}

impl Predictor {
    /// Loads the newest whole checkpoint of a job folder, or the checkpoint with this prefix.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::load_in(Context::default(), path)
    }

    /// As [`Predictor::load`], with a context for this call and all later ones.
    pub fn load_in(context: Context, path: impl AsRef<Path>) -> Result<Self> {
        let (folder, chosen) = JobFolder::around(&context.storage, path.as_ref())?;
        if chosen.is_none() && folder.checkpoints()?.is_empty() {
            return Err(folder.no_model());
        }
        let draft = folder.draft()?.ok_or_else(|| {
            Error::model(format!(
                "{} has no {SPEC_FILE} of estimo's to describe its checkpoints",
                folder.path.display()
            ))
            .with_hint("a TensorFlow checkpoint can start a new model: estimo train --warm-start-from")
        })?;
        let (spec, isa) = (draft.check(&context.storage)?, Isa::detect()?);
        let mut network = Network::zeroed(&spec, isa, false)?;
        let global_step = folder.load(&context, chosen.as_deref(), |bundle| {
            let step = job_folder::global_step(&bundle)?;
            checkpoint::restore(&mut network, &bundle, step).map(|()| step)
        })?;
        let answerer = Arc::new(Answerer::new(&spec, network, isa));
        Ok(Self { context, draft, spec: Arc::new(spec), answerer, global_step })
    }

    /// The steps that the model was trained for.
    pub fn global_step(&self) -> u64 {
        self.global_step
    }

    /// Changes a setting for later calls, as [`Spec::set`](crate::Spec::set) does: how files are spelled, say,
    /// or `input.on_bad_row`. One that would change the model is refused.
    pub fn set(&mut self, key: &str, value: &str) -> Result<&mut Self> {
        let mut draft = self.draft.clone();
        draft.set(key, value)?;
        let spec = draft.check(&self.context.storage)?;
        if let Some(change) = spec.first_change(&self.spec) {
            return Err(Error::spec(format!(
                "`{}` is part of the trained model, and cannot be changed",
                change.key
            )));
        }
        (self.draft, self.spec) = (draft, Arc::new(spec));
        Ok(self)
    }

    /// Evaluates on files, folders or glob patterns: on every row, or on `steps` batches.
    pub fn evaluate(
        &self,
        files: impl IntoIterator<Item = impl Into<PathBuf>>,
        steps: Option<u64>,
    ) -> Result<Evaluation> {
        let (context, spec, pool) = (&self.context, &*self.spec, &self.context.pool()?);
        let files = &context.storage.expand(&files.into_iter().map(Into::into).collect::<Vec<_>>())?;
        let encoder = &Arc::new(Encoder::new(spec, true));
        let chunks = Chunks::new(rows::input(context, spec, encoder.schema().clone(), false), files.clone());
        let (network, mut workspace) = (&self.answerer.network, Workspace::default());
        let evaluator = Evaluator { context, pool, isa: self.answerer.isa, spec, encoder, files, steps };
        let (evaluation, faults) = evaluator.run(self.global_step, chunks, |examples, logits| {
            logits.extend(network.logits(pool, examples, &mut workspace));
        })?;
        faults.warn(context, spec, "the evaluation data");
        Ok(evaluation)
    }

    /// Answers instances, each an object with a member for each field. An answer has Estimator's keys.
    pub fn predict(&self, instances: &[Value]) -> Result<Vec<Value>> {
        self.answerer.answer_values(instances)
    }

    /// Writes a line of JSON for each row of the files, in order.
    pub fn predict_to(&self, instances: &Instances, out: &mut dyn Write) -> Result<Predicted> {
        let failed =
            |cause| Error::new(crate::ErrorKind::Io, format!("cannot write the predictions: {cause}"));
        let predicted = self.answerer.answer_files(&self.context, &self.spec, instances, |lines| {
            out.write_all(lines).map_err(failed)
        })?;
        out.flush().map_err(failed).map(|()| predicted)
    }

    /// As [`Predictor::predict_to`], into a file that appears whole or not at all.
    pub fn predict_to_file(&self, instances: &Instances, path: impl AsRef<Path>) -> Result<Predicted> {
        let (storage, path) = (&self.context.storage, path.as_ref());
        let is_it = |file: &PathBuf| file.is_file() && file.canonicalize().ok() == path.canonicalize().ok();
        if storage.expand(&instances.files)?.iter().any(is_it) {
            return Err(Error::io("write", path, "it is one of the input files"));
        }
        storage.put(path, |file| {
            self.answerer.answer_files(&self.context, &self.spec, instances, |lines| file.write(lines))
        })
    }
}
