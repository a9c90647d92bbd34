//! Tuning: a study, and its trials.

mod conduct;
mod objective;
mod search;
mod space;
mod surrogate;

use std::collections::BTreeMap;

pub use search::{Algorithm, Outcome, suggest};
use serde::{Deserialize, Serialize};
pub use space::{Domain, Parameter, Scale};

use crate::State;

/// By parameter, as a trainer gets them.
pub type Values = BTreeMap<String, String>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Study {
    pub metric: String,
    pub minimizes: bool,
    pub algorithm: Algorithm,
    pub parameters: Vec<Parameter>,
    pub trials: usize,
    pub parallel_trials: usize,
    /// With so many failed trials, the job fails.
    pub failed_trials: Option<usize>,
    pub stops_early: bool,
    pub seed: u64,
    /// Those of a job that this one builds on.
    pub earlier: Vec<Trial>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    /// From 1.
    pub id: usize,
    pub values: Values,
    pub state: State,
    pub start_time: Option<String>,
    pub end_time: Option<String>,
    /// Some of its finite reports, with the last: a step and a value.
    pub reports: Vec<(i64, f64)>,
    /// Whether those are figures of training, as they may be until its first evaluation.
    #[serde(default)]
    pub reports_training: bool,
    pub was_stopped_early: bool,
    pub error_message: Option<String>,
}

impl Trial {
    /// Its last report, if that counts.
    pub fn result(&self) -> Option<(i64, f64)> {
        self.reports
            .last()
            .copied()
            .filter(|_| self.state == State::Succeeded || self.was_stopped_early && self.state.has_ended())
    }
}

impl Study {
    /// Lower is better.
    pub fn cost(&self, value: f64) -> f64 {
        if self.minimizes { value } else { -value }
    }

    /// Best first, and then those with no result.
    pub fn ranked<'t>(&self, trials: &'t [Trial]) -> Vec<&'t Trial> {
        let (mut all, cost) = (Vec::from_iter(trials), |trial: &Trial| {
            trial.result().map_or(f64::INFINITY, |(_, value)| self.cost(value))
        });
        all.sort_by(|a, b| cost(a).total_cmp(&cost(b)));
        all
    }
}
