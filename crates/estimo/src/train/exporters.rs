//! A run's exports, which follow its evaluations.

use std::path::PathBuf;

use estimo_error::Result;
use estimo_model::spec::{Exporter, When};

use super::run::Setup;
use super::trainee::Trainee;
use crate::exports::{self, EXPORTS, Score};
use crate::{Evaluation, Progress};

/// An exporter's newest export.
struct Newest {
    folder: PathBuf,
    /// `None` unless it is known to be of this model at that step, with today's inputs.
    step: Option<u64>,
    best: Option<Score>,
}

/// By the spec's exporters.
pub struct Exporters(Vec<Option<Newest>>);

fn base(setup: &Setup, exporter: &Exporter) -> PathBuf {
    setup.folder.path.join(EXPORTS).join(&exporter.name)
}

impl Exporters {
    /// The exports themselves are the memory of earlier runs, so it cannot disagree with them.
    pub fn new(setup: &Setup, model: &impl Trainee, first_step: u64) -> Result<Self> {
        let storage = &setup.context.storage;
        let newest = |exporter: &Exporter| {
            let Some((_, folder)) = exports::versions(storage, &base(setup, exporter))?.pop() else {
                return Ok(None);
            };
            let Some(record) = exports::read_record(storage, &folder) else { return Ok(None) };
            let is_alike = exports::read_own(storage, &folder)?
                .is_none_or(|(draft, _)| model.has_exported(setup.context, &draft, exporter));
            let step = Some(first_step).filter(|&step| step == record.global_step);
            Ok(is_alike.then_some(Newest { folder, step, best: record.best }))
        };
        setup.judging.exporters.iter().map(newest).collect::<Result<_>>().map(Self)
    }

    /// Returns an export of this step, or else the best one.
    pub fn export(
        &mut self,
        setup: &Setup,
        model: &impl Trainee,
        evaluation: &Evaluation,
        is_final: bool,
    ) -> Result<Option<PathBuf>> {
        let (storage, step) = (&setup.context.storage, evaluation.global_step);
        let data = format!("{:016x}", setup.eval.as_ref().unwrap_or(&setup.train).index.fingerprint());
        for (exporter, newest) in setup.judging.exporters.iter().zip(&mut self.0) {
            let (is_due, best) = match &exporter.when {
                When::Latest => (true, None),
                When::Final => (is_final, None),
                When::Best(goal) => {
                    let score = evaluation.metrics.get(&goal.metric).map(|value| Score {
                        metric: goal.metric.clone(),
                        value,
                        data: data.clone(),
                    });
                    // A score on other rows says nothing about this one.
                    let earlier = newest
                        .as_ref()
                        .and_then(|newest| newest.best.as_ref())
                        .filter(|best| best.metric == goal.metric && best.data == data);
                    let beats = |score: &Score| {
                        earlier.is_none_or(|best| {
                            if goal.higher_is_better {
                                score.value > best.value
                            } else {
                                score.value < best.value
                            }
                        })
                    };
                    (score.as_ref().is_some_and(beats) || is_final && newest.is_none(), score)
                }
            };
            let base = base(setup, exporter);
            if is_due && (best.is_some() || newest.as_ref().is_none_or(|newest| newest.step != Some(step))) {
                let folder = exports::write(storage, &base, step, best.clone(), |variables| {
                    model
                        .export(exporter, step, variables)
                        .and_then(|contents| setup.check_tables().map(|()| contents))
                })?;
                setup.context.report(Progress::Exported(&folder));
                *newest = Some(Newest { folder, step: Some(step), best });
            }
            if is_due {
                exports::prune(storage, &base, exporter.keep)?;
            }
        }
        Ok(self
            .0
            .iter()
            .flatten()
            .min_by_key(|newest| newest.step != Some(step))
            .map(|newest| newest.folder.clone()))
    }
}
