//! All that comes before the first step: the folder, the data, and a new, warm or restored model.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use estimo_error::{Error, Result, listed};
use estimo_graph::tensorflow::VARIABLES;
use estimo_kernels::Isa;
use estimo_model::blueprint::Blueprint;
use estimo_model::encode::Encoder;
use estimo_model::net::Network;
use estimo_model::spec::{Spec, read_words};
use estimo_model::warm_start::warm_start;
use estimo_model::{Canned, Model};

use super::data::Reading;
use super::run::{Setup, Stopwatch};
use super::state::State;
use super::{TrainReport, Trainer};
use crate::job_folder::{JobFolder, SPEC_FILE};
use crate::locate::{Located, locate};
use crate::rows::{self, Faults};
use crate::{Context, exports};

pub fn start(trainer: &Trainer) -> Result<TrainReport> {
    let (context, storage) = (&trainer.context, &trainer.context.storage);
    let mut spec = trainer.spec.0.check(storage)?;
    let (isa, pool) = (Isa::detect()?, &context.pool()?);
    let chosen =
        |given: &[PathBuf], own: &[PathBuf]| storage.expand(if given.is_empty() { own } else { given });
    let train_files = chosen(&trainer.train_files, &spec.input.train_files)?;
    let eval_files = chosen(&trainer.eval_files, &spec.input.eval_files)?;
    if train_files.is_empty() {
        return Err(Error::spec("there is nothing to train on")
            .with_hint("give --train-files, or `input.train_files`"));
    }
    if eval_files.is_empty() && spec.eval.holdout.is_none() && spec.train.early_stopping.is_some() {
        return Err(Error::spec("early stopping needs rows to evaluate on")
            .with_hint("give --eval-files, `input.eval_files` or `eval.holdout`"));
    }
    // Once more after the vocabularies are learned, but a giant table should not wait for that.
    Blueprint::new(&spec).check_size(&spec, true, estimo_kernels::system::available_memory())?;

    let folder = JobFolder::new(storage, &trainer.job_dir);
    let _lock = storage.lock(&folder.path)?.ok_or_else(|| {
        Error::model(format!("another trainer is running in {}", folder.path.display()))
            .with_hint("wait for it to end, or give another --job-dir")
    })?;
    let resumes = agree_with_folder(&folder, &mut spec)?;
    let warm = match trainer.warm_start_from.clone().or_else(|| spec.train.warm_start.from.clone()) {
        Some(path) if resumes => {
            context.note(format!(
                "the job folder has a checkpoint, so training resumes and {} is not used",
                path.display()
            ));
            None
        }
        Some(path) => Some(WarmSource::find(context, &path)?),
        None => None,
    };
    let earlier = warm.as_ref().and_then(|warm| warm.spec.as_ref());
    earlier.iter().for_each(|earlier| spec.adopt(earlier, false));

    let mut watch = Stopwatch::start();
    let schema = Encoder::new(&spec, true).schema().clone();
    let input = rows::input(context, &spec.input, schema.clone(), true);
    let reading = Reading { context, pool, isa };
    let (mut train, mut eval) = (reading.index(&input, train_files)?, None);
    if !eval_files.is_empty() {
        let input = rows::input(context, &spec.input, schema.clone(), false);
        eval = Some(watch.without(|| reading.index(&input, eval_files))?);
    } else if let Some((share, seed)) = spec.eval.holdout {
        let [rest, held] = train.split(share, seed)?;
        context.note(format!(
            "holding out {} of {} rows to evaluate on",
            held.index.rows(),
            train.index.rows()
        ));
        (train, eval) = (rest, Some(held));
    }
    if let Some(header) = train.index.header().filter(|_| spec.input.text.names.is_none()) {
        spec.set_field_order(header.to_vec());
    }
    let rare_shares = reading.learn(&train, &schema, &mut spec, earlier)?;
    let encoder = Arc::new(Encoder::new(&spec, true));
    if let Some(eval) = &eval {
        // A label that is spelled otherwise there should show now, not after hours.
        let first = rows::encode(eval.index.read(0)?, &encoder, isa);
        Faults::default().add(&first.faults, spec.input.skip_limit)?;
    }

    let mut model = Canned::from(Network::zeroed(&spec, isa, true)?);
    let data = format!("{:016x}", train.index.fingerprint());
    let state = match watch.without(|| restore(trainer, &folder, &mut model, &data))? {
        Some(state) => state,
        None => {
            model.network.initialize(pool);
            if let Some(warm) = &warm {
                watch.without(|| warm.load(context, &spec, &mut model.network))?;
            }
            State::new(data)
        }
    };
    if spec.statistics.is_empty() || state.global_step == state.first_step {
        reading.measure(&train, &encoder, &mut spec, &rare_shares)?;
    }
    let setup = Setup { context, pool, isa, spec: &spec, folder: &folder, encoder, train, eval };
    super::run::run(&setup, &mut model, state, watch)
}

/// Takes what the folder's model has learned, refuses a spec for another model, and says if there is one.
fn agree_with_folder(folder: &JobFolder, spec: &mut Spec) -> Result<bool> {
    let (place, is_trained) = (folder.path.display(), !folder.checkpoints()?.is_empty());
    if folder.has_foreign_spec()? {
        return Err(Error::model(format!(
            "{place} has a {SPEC_FILE} that estimo did not write, and would replace"
        ))
        .with_hint("give a --job-dir of the job's own"));
    }
    if !is_trained {
        return Ok(false);
    }
    let hint = format!("train in a new --job-dir; --warm-start-from {place} takes over the weights that fit");
    let stored = folder.spec()?.ok_or_else(|| {
        Error::model(format!("{place} holds checkpoints, but no {SPEC_FILE} to say what model they are of"))
            .with_hint(&hint)
    })?;
    spec.adopt(&stored, true);
    match spec.first_change(&stored) {
        None => Ok(true),
        Some(change) => {
            let cause = format!("`{}` was {} and is now {}", change.key, change.before, change.now);
            Err(Error::model(format!("{place} holds another model: {cause}")).with_hint(hint))
        }
    }
}

fn restore(
    trainer: &Trainer,
    folder: &JobFolder,
    model: &mut impl Model,
    data: &str,
) -> Result<Option<State>> {
    let context = &trainer.context;
    folder.load_newest(context, |bundle| {
        let state = State::read(&bundle)?;
        if state.data != data && !trainer.takes_new_files {
            return Err(Error::model(format!(
                "the model in {} was trained on other rows than these",
                folder.path.display()
            ))
            .with_hint("add --continue to go on with the new files, or train in a new --job-dir"));
        }
        model.restore(&bundle, state.global_step)?;
        if state.data == data {
            context.note(format!("resuming from {}", bundle.prefix().display()));
            return Ok(state);
        }
        context.note(format!("continuing from {} on new files", bundle.prefix().display()));
        Ok(state.on_new_data(data.to_owned()))
    })
}

/// A model to start from.
struct WarmSource {
    folder: JobFolder,
    chosen: Option<PathBuf>,
    /// `None` for one of TensorFlow's.
    spec: Option<Spec>,
}

impl WarmSource {
    fn find(context: &Context, path: &Path) -> Result<Self> {
        let storage = &context.storage;
        if let Ok(Located::Export(export)) = locate(storage, path) {
            let spec =
                exports::read_own(storage, &export)?.map(|(draft, _)| draft.check(storage)).transpose()?;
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

    fn load(&self, context: &Context, spec: &Spec, network: &mut Network) -> Result<()> {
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
