//! What a checkpoint holds besides the model: enough to go on exactly as an unbroken run would.

use estimo_error::{Error, Result};
use estimo_formats::bundle::{Bundle, BundleWriter};
use estimo_model::spec::{EarlyStopping, Patience};
use serde::{Deserialize, Serialize};

use super::order::{Position, Shuffle};

const TENSOR: &str = "estimo/trainer_state";
const VERSION: u64 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct State {
    version: u64,
    pub global_step: u64,
    /// The fingerprint of the training rows. With the next three, it starts anew under `--continue`.
    pub data: String,
    /// The global step at which training on these rows began.
    pub first_step: u64,
    /// The epoch at which this run began, if it counts epochs from there.
    #[serde(skip)]
    pub first_epoch: u64,
    pub position: Position,
    pub best: Option<Best>,
    /// Of the epoch under way, which ends in its own order if the spec changes.
    pub shuffle: Option<Shuffle>,
    /// Whether the evaluation that this step calls for is still to be done.
    pub evaluation_due: bool,
    /// The steps of the checkpoints kept by `keep_checkpoint_every_n_hours`.
    pub milestones: Vec<u64>,
}

/// The best evaluation so far, for early stopping.
#[derive(Clone, Serialize, Deserialize)]
pub struct Best {
    metric: String,
    pub value: f64,
    pub step: u64,
    evaluations_since: u64,
    last_step: u64,
}

impl State {
    pub fn new(data: String) -> Self {
        Self {
            version: VERSION,
            global_step: 0,
            data,
            first_step: 0,
            first_epoch: 0,
            position: Position::default(),
            best: None,
            shuffle: None,
            evaluation_due: false,
            milestones: Vec::new(),
        }
    }

    /// The state in which the same model starts on other rows.
    pub fn on_new_data(self, data: String) -> Self {
        Self {
            global_step: self.global_step,
            first_step: self.global_step,
            milestones: self.milestones,
            ..Self::new(data)
        }
    }

    pub fn is_in(bundle: &Bundle) -> bool {
        bundle.tensors().contains_key(TENSOR)
    }

    pub fn read(bundle: &Bundle) -> Result<Self> {
        let place = bundle.prefix().display();
        if !Self::is_in(bundle) {
            return Err(Error::model(format!(
                "{place} was not written by estimo, so training cannot resume from it"
            ))
            .with_hint("train in a new folder, with --warm-start-from this one"));
        }
        let damaged =
            |cause| Error::damaged(format!("{place} is damaged: its trainer state is malformed: {cause}"));
        let stored: serde_json::Value =
            serde_json::from_slice(&bundle.read_strings(TENSOR)?.concat()).map_err(damaged)?;
        if stored["version"].as_u64().is_some_and(|version| version > VERSION) {
            return Err(
                Error::model(format!("{place} was written by a newer estimo")).with_hint("upgrade estimo")
            );
        }
        serde_json::from_value(stored).map_err(damaged)
    }

    pub fn write(&self, writer: &mut BundleWriter) -> Result<()> {
        writer.integer("global_step", self.global_step as i64)?;
        writer.string(TENSOR, &serde_json::json!(self).to_string())
    }

    /// Takes the metric of an evaluation at this step.
    pub fn record(&mut self, rule: &EarlyStopping, value: f64) {
        let (step, sign) = (self.global_step, if rule.goal.higher_is_better { 1.0 } else { -1.0 });
        match &mut self.best {
            Some(best)
                if best.metric == rule.goal.metric && sign * (value - best.value) <= rule.min_delta =>
            {
                (best.evaluations_since, best.last_step) = (best.evaluations_since + 1, step);
            }
            best => {
                *best = Some(Best {
                    metric: rule.goal.metric.clone(),
                    value,
                    step,
                    evaluations_since: 0,
                    last_step: step,
                })
            }
        }
    }

    /// The best evaluation, if it is so long ago that training should stop.
    pub fn out_of_patience(&self, rule: &EarlyStopping) -> Option<&Best> {
        self.best.as_ref().filter(|best| {
            let waited = match rule.patience {
                Patience::Evaluations(count) => best.evaluations_since >= count,
                Patience::Steps(count) => best.last_step - best.step >= count,
            };
            waited && best.metric == rule.goal.metric && best.last_step - self.first_step >= rule.min_steps
        })
    }
}
