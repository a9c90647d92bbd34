//! Finding the model that a new one starts from.

use std::path::{Path, PathBuf};

use estimo_error::{Error, Result, listed};
use estimo_graph::tensorflow::VARIABLES;
use estimo_model::custom::Weights;
use estimo_model::net::Network;
use estimo_model::spec::{Family, Spec, WarmStart, read_words};
use estimo_model::warm_start::warm_start;

use crate::job_folder::JobFolder;
use crate::locate::{Located, locate};
use crate::{Context, exports};

/// A model to start from.
pub struct WarmSource {
    folder: JobFolder,
    chosen: Option<PathBuf>,
    /// `None` unless it is one of estimo's canned models.
    pub spec: Option<Spec>,
}

impl WarmSource {
    pub fn find(context: &Context, path: &Path) -> Result<Self> {
        let storage = &context.storage;
        if let Ok(Located::Export(export)) = locate(storage, path) {
            let spec = exports::read_own(storage, &export)?
                .filter(|(draft, _)| draft.family() == Family::Canned)
                .map(|(draft, _)| draft.check(storage))
                .transpose()?;
            // A folder of TensorFlow's has both, and its checkpoints have the optimizer's state.
            if JobFolder::new(storage, path).checkpoints()?.is_empty() {
                return Ok(Self {
                    folder: JobFolder::new(storage, &export),
                    chosen: Some(export.join(VARIABLES)),
                    spec,
                });
            }
        }
        let (folder, chosen) = JobFolder::around(storage, path)?;
        if chosen.is_none() && folder.checkpoints()?.is_empty() {
            return Err(folder
                .no_model()
                .with_hint("--warm-start-from takes a checkpoint's prefix, or a folder with one"));
        }
        Ok(Self { spec: folder.spec()?, folder, chosen })
    }

    /// Takes a graph's variables that have the same name and shape there.
    pub fn load_weights(&self, context: &Context, wanted: &WarmStart, weights: &mut Weights) -> Result<()> {
        self.folder.load(context, self.chosen.as_deref(), |bundle| {
            let count = weights.load(&bundle, |variable| {
                let is_wanted = wanted.variables.is_empty()
                    || wanted.variables.iter().any(|pattern| pattern.is_match(&variable.name));
                is_wanted
                    && bundle
                        .tensors()
                        .get(&variable.name)
                        .is_some_and(|stored| stored.shape == variable.shape)
            })?;
            let place = bundle.prefix().display();
            context
                .note(format!("warm start: {count} of {} variables from {place}", weights.variables.len()));
            if count > 0 {
                Ok(())
            } else {
                Err(Error::model(format!("{place} has none of the model's variables")))
            }
        })
    }

    pub fn load(&self, context: &Context, spec: &Spec, network: &mut Network) -> Result<()> {
        let mut earlier = self.spec.clone();
        for (column, path) in spec.train.warm_start.vocabularies.iter().filter(|_| self.spec.is_none()) {
            let Some(field) = spec.columns[*column].kind.category() else { continue };
            let words = read_words(&context.storage, path)?
                .iter()
                .map(|word| field.word(word, spec.input.trim))
                .collect();
            earlier.get_or_insert_with(|| spec.clone()).set_words(*column, words);
        }
        let (taken, prefix) = self.folder.load(context, self.chosen.as_deref(), |bundle| {
            Ok((warm_start(network, spec, &bundle, earlier.as_ref())?, bundle.prefix().to_owned()))
        })?;
        let slots = match taken.without_slots.len() {
            0 => "with their optimizer state".to_owned(),
            count => format!("{count} of them without optimizer state"),
        };
        context.note(format!(
            "warm start: {} variables from {}, {slots}",
            taken.loaded.len(),
            prefix.display()
        ));
        if !taken.fresh.is_empty() {
            context.warn(format!("these variables start anew: {}", listed(&taken.fresh)));
        }
        if earlier.is_some_and(|earlier| earlier.label.vocabulary != spec.label.vocabulary) {
            context.warn(
                "the warm-start model has another `label.vocabulary`, so its logits meant other classes",
            );
        }
        Ok(())
    }
}
