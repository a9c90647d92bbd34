//! Writing a run's checkpoints, and choosing which to keep.

use std::time::Instant;

use estimo_error::Result;

use super::run::Setup;
use super::state::State;
use super::trainee::Trainee;
use crate::Progress;
use crate::job_folder::step_of;

pub struct Saver {
    /// The step that the newest checkpoint has, or that the model started from.
    pub saved_step: u64,
    pub saved_at: Instant,
    milestone_at: Instant,
    /// Whether this run has changed the folder for good.
    pub has_saved: bool,
}

impl Saver {
    pub fn new(step: u64) -> Self {
        Self { saved_step: step, saved_at: Instant::now(), milestone_at: Instant::now(), has_saved: false }
    }

    /// A step is never saved twice, since replacing the two files of a checkpoint could not be atomic.
    pub fn save(&mut self, setup: &Setup, model: &impl Trainee, state: &mut State) -> Result<()> {
        let (step, settings, folder) = (state.global_step, setup.settings, setup.folder);
        if step == self.saved_step {
            return Ok(());
        }
        let hours = self.milestone_at.elapsed().as_secs_f64() / 3600.0;
        if settings.keep_checkpoint_every_hours.is_some_and(|every| hours >= every) {
            state.milestones.push(step);
            self.milestone_at = Instant::now();
        }
        // Any that are listed after the one that was restored are damaged.
        let steps = folder.checkpoints()?.into_iter().filter_map(|prefix| step_of(&prefix));
        let steps: Vec<u64> = steps.filter(|&old| old <= self.saved_step).collect();
        let recent =
            settings.keep_checkpoints.checked_sub(1).map_or(0, |others| steps.len().saturating_sub(others));
        let is_kept = |&(at, old): &(usize, u64)| at >= recent || state.milestones.contains(&old);
        let kept: Vec<u64> = steps.into_iter().enumerate().filter(is_kept).map(|(_, old)| old).collect();
        folder.commit(step, &kept, setup.tables.map_or(1, |tables| tables.data_files()), |writer| {
            setup.check_tables()?;
            setup.tables.iter().try_for_each(|tables| tables.save(step, writer))?;
            model.save(step, writer)?;
            state.write(writer)?;
            // The spec must be there before the checkpoint is, but not if that is refused.
            model.describe_in(folder)
        })?;
        (self.saved_step, self.saved_at, self.has_saved) = (step, Instant::now(), true);
        setup.context.report(Progress::Saved(&folder.prefix(step)));
        Ok(())
    }
}
