//! What a trial has reported, through event files or `cloudml-hypertune`, and whether it is worth going on with.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use estimo_error::{listed, quoted};
use estimo_formats::scalars::{Scalars, Series};
use estimo_storage::Storage;
use itertools::Itertools;
use serde_json::{Map, Value};

use super::{Study, Trial};

const KEPT_REPORTS: usize = 30;
/// Of `cloudml-hypertune`'s lines.
const NOT_METRICS: [&str; 4] = ["global_step", "trial", "timestamp", "checkpoint_path"];
/// No trial is stopped before so many others have a result.
const FEWEST_TO_COMPARE: usize = 3;

#[derive(Default)]
pub struct Objective {
    /// Those that may hold its event files.
    folders: Vec<PathBuf>,
    events: Scalars,
    reported: BTreeMap<String, Series>,
    /// By task: the time of the last line that was taken.
    taken: HashMap<String, f64>,
    storage: Storage,
}

fn is_evaluation(run: &str) -> bool {
    ["eval", "valid", "test"].iter().any(|word| run.contains(word))
}

fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())
}

impl Objective {
    pub fn new(folders: Vec<PathBuf>) -> Self {
        Self { folders, ..Self::default() }
    }

    /// The library keeps its last hundred lines, and may be caught in the middle of writing them.
    pub fn take_reports(&mut self, task: &str, lines: &str) {
        let last = self.taken.entry(task.to_owned()).or_insert(f64::MIN);
        let before = *last;
        for line in lines.lines().flat_map(serde_json::from_str::<Map<String, Value>>) {
            let field = |name: &str| line.get(name).and_then(number);
            if field("timestamp").is_some_and(|time| time <= before) {
                continue;
            }
            *last = field("timestamp").unwrap_or(before);
            for (tag, value) in line.iter().filter(|(tag, _)| !NOT_METRICS.contains(&tag.as_str())) {
                self.reported
                    .entry(tag.clone())
                    .or_default()
                    .add(field("global_step").unwrap_or(0.0) as i64, number(value).unwrap_or(f64::NAN));
            }
        }
    }

    /// A folder that cannot be read now may be the next time.
    pub fn read_events(&mut self) {
        self.folders.iter().for_each(|folder| drop(self.events.refresh(&self.storage, folder)));
    }

    /// One of its folders that holds figures already.
    pub fn used_folder(&self) -> Option<&PathBuf> {
        self.folders.iter().find(|folder| {
            let mut events = Scalars::default();
            events.refresh(&self.storage, folder).is_ok() && !events.series.is_empty()
        })
    }

    /// An evaluation's figure comes before training's of the same name.
    fn points(&self, metric: &str) -> &[(i64, f64)] {
        let written = self.events.series.iter().filter(|((_, tag), _)| tag == metric);
        let written = written.min_by_key(|((run, _), _)| !is_evaluation(run));
        self.reported.get(metric).or(written.map(|(_, series)| series)).map_or(&[], |series| &series.points)
    }

    pub fn reports_training(&self, metric: &str) -> bool {
        !self.reported.contains_key(metric)
            && !self.events.series.keys().any(|(run, tag)| tag == metric && is_evaluation(run))
    }

    pub fn reports(&self, metric: &str) -> Vec<(i64, f64)> {
        let finite = self.points(metric).iter().copied().filter(|(_, value)| value.is_finite()).collect_vec();
        finite.iter().copied().rev().step_by(finite.len().div_ceil(KEPT_REPORTS).max(1)).rev().collect()
    }

    /// Why a trial that has ended well has no result.
    pub fn lack(&self, metric: &str) -> Option<String> {
        let names = self
            .reported
            .keys()
            .chain(self.events.series.keys().map(|(_, tag)| tag))
            .sorted()
            .dedup()
            .collect_vec();
        match self.points(metric).last() {
            Some((_, value)) if value.is_finite() => None,
            Some((step, value)) => Some(format!("its last {}, at step {step}, was {value}", quoted(metric))),
            None if names.is_empty() => Some(format!(
                "it never reported {}, nor any other metric. Write summaries in its --job-dir, or report through cloudml-hypertune",
                quoted(metric)
            )),
            None => Some(format!(
                "it never reported {}, but only {}. Set `hyperparameterMetricTag` to one of those",
                quoted(metric),
                names.chunks(8).take(8).map(listed).join(", ")
            )),
        }
    }
}

impl Study {
    /// Whether a trial's best so far is worse than the median of the others' at its step, with most of its work ahead.
    pub fn is_hopeless(&self, trial: &Trial, others: &[Trial]) -> bool {
        let [_, .., (step, _)] = trial.reports[..] else { return false };
        let best = |trial: &Trial| {
            trial
                .reports
                .iter()
                .filter(|report| report.0 <= step)
                .map(|report| self.cost(report.1))
                .min_by(f64::total_cmp)
        };
        let longer = others.iter().filter(|other| {
            !other.was_stopped_early
                && other.reports_training == trial.reports_training
                && other.result().is_some_and(|(last, _)| last as f64 > 1.25 * step as f64)
        });
        let costs = longer.filter_map(best).sorted_by(f64::total_cmp).collect_vec();
        self.stops_early && costs.len() >= FEWEST_TO_COMPARE && best(trial) > Some(costs[costs.len() / 2])
    }
}
