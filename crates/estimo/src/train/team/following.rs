//! The loops of a worker and of the evaluator.

use estimo_cluster::{Member, Role};
use estimo_error::{Error, Result};

use super::work::Worker;
use super::{Verdict, metrics_of};
use crate::Progress;
use crate::job_folder::global_step;
use crate::train::exporters::Exporters;
use crate::train::run::{Run, Setup};
use crate::train::state::State;
use crate::train::trainee::Trainee;

impl<M: Trainee> Run<'_, M> {
    /// Of the newest checkpoint, since the one that was meant may have been pruned.
    fn judge_newest(&mut self, is_final: bool) -> Result<Verdict> {
        let Setup { context, folder, .. } = self.setup;
        self.state.global_step = folder.load(context, None, |bundle| {
            global_step(&bundle).and_then(|step| self.model.restore(&bundle, step).map(|()| step))
        })?;
        self.exporters = Exporters::new(self.setup, self.model, self.state.global_step)?;
        let (evaluation, export_dir) = self.judge(is_final)?;
        context.report(Progress::Evaluated(&evaluation));
        let (global_step, examples, skipped_rows) =
            (evaluation.global_step, evaluation.examples, evaluation.skipped_rows);
        Ok(Verdict {
            global_step,
            examples,
            skipped_rows,
            metrics: metrics_of(&evaluation.metrics),
            export_dir,
            stopped_early: false,
        })
    }
}

/// Returns what has ended it, which may be the good end of the run.
pub fn follow(setup: &Setup, member: &Member, model: &mut impl Trainee, state: State) -> Error {
    let check_stop = &|| setup.context.check_stop();
    let served = || {
        if member.layout().own.role == Role::Evaluator {
            let mut run = Run::new(setup, model, state)?;
            return Ok(member.serve(check_stop, |is_final| run.judge_newest(is_final)));
        }
        let tables = member.share(model.shareable())?;
        let mut worker = Worker::new(setup, &tables, model);
        Ok(member.serve(check_stop, |share| worker.train(model, share, || {})))
    };
    served().unwrap_or_else(|cause| cause)
}
