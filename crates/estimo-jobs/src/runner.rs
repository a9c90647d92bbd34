//! A job from its start to its end: preparing, attempts, and the last word.

use std::io::Write;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use estimo_error::{Error, ErrorKind, Result};
use estimo_storage::Storage;

use crate::buckets::Mirror;
use crate::log::{SERVICE, Writer};
use crate::machine::{Machine, sweep};
use crate::output::{Sink, Stream};
use crate::prepare::Prepared;
use crate::supervise::{Ending, Run};
use crate::{JobFolder, Order, OwnCommand, Program, State, Status};

const BEFORE_RETRY: Duration = Duration::from_secs(1);

impl Run<'_> {
    fn attempts(&mut self, prepared: &Prepared, mirror: Option<&Path>) -> Result<(), Ending> {
        loop {
            self.status.attempts += 1;
            (self.report)(&self.status);
            let (attempts, most) = (self.status.attempts, self.order.policy.retries + 1);
            match self.attempt(prepared, mirror) {
                Err(Ending::Failed(diagnosis)) if diagnosis.may_pass && attempts < most => {
                    self.warn(format!("attempt {attempts} of {most} failed in a way that may pass, so the job starts again. {diagnosis}"));
                    std::thread::sleep(BEFORE_RETRY);
                    self.check_stop()?;
                }
                outcome => return outcome,
            }
        }
    }

    fn train(&mut self) -> Result<(), Ending> {
        let order = self.order;
        self.check_stop()?;
        if self.status.attempts > order.policy.retries {
            return Err(
                Error::model("the process that watched the job was lost, and no attempts are left").into()
            );
        }
        let prepared = self.prepare()?;
        self.status.ran_with = Some(prepared.ran_with());
        let lacks_evaluator = prepared.is_tensorflow(2) && order.is_distributed_without_evaluator();
        if lacks_evaluator && !self.status.warnings.iter().any(|warning| warning == Order::NO_EVALUATOR) {
            self.warn(Order::NO_EVALUATOR.to_owned());
        }
        let mut mirror = (!matches!(order.program, Program::Spec { .. }))
            .then(|| Mirror::new(&order.buckets, self.scratch.join("buckets")));
        if let Some(mirror) = &mut mirror {
            order.args.iter().chain(&order.job_dir).try_for_each(|argument| mirror.fetch(argument))?;
        }
        let copies = mirror.as_ref().map(|mirror| mirror.local.folder.clone());
        let outcome = self.attempts(&prepared, copies.as_deref());
        let job_dir = order
            .job_dir
            .as_ref()
            .map(|folder| prepared.folder.join(order.buckets.translate(folder, copies.as_deref())));
        if outcome.is_ok()
            && lacks_evaluator
            && job_dir.is_some_and(|folder| !folder.join("eval").exists() && !folder.join("export").exists())
        {
            self.warn("the job wrote no eval/ and no export/, because it had no evaluator. Run it again with one: it will go on from its checkpoint".into());
        }
        // What a failed job wrote is worth having too.
        match mirror.as_mut().map_or(Ok(()), Mirror::send_back) {
            Ok(()) => drop(copies.map(|copies| Storage::default().remove(&copies))),
            Err(cause) if outcome.is_ok() => {
                return Err(cause
                    .at(format!("the job's results are only in {}", self.scratch.join("buckets").display()))
                    .into());
            }
            Err(cause) => self.warn(format!("the job's files were not uploaded: {cause}")),
        }
        outcome
    }

    fn finish(&mut self) {
        let outcome = self.train();
        self.site.stop_all(Duration::from_secs_f64(self.order.policy.grace_seconds));
        let (state, message) = match outcome {
            Ok(()) => (State::Succeeded, None),
            Err(Ending::Failed(diagnosis)) => (State::Failed, Some(diagnosis.to_string())),
            Err(Ending::Cancelled) => (State::Cancelled, None),
            Err(Ending::OutOfTime) => {
                let stall = self
                    .status
                    .warnings
                    .iter()
                    .rfind(|warning| warning.starts_with("there has been no new step"));
                let limit = self.order.policy.max_running_seconds.unwrap_or_default();
                (
                    State::Cancelled,
                    Some(format!(
                        "the job was stopped at its maxRunningTime of {limit} seconds{}",
                        stall.map(|stall| format!(". Before that, {stall}")).unwrap_or_default()
                    )),
                )
            }
        };
        (self.status.state, self.status.error_message) = (state, message);
    }
}

/// The whole work of a runner. Its standard input is the folder's lock.
pub fn run_in_folder(
    folder: &JobFolder,
    own_command: &OwnCommand,
    is_signalled: &dyn Fn() -> bool,
) -> Result<()> {
    // It must outlive the platform, and that one's terminal.
    let _ = rustix::process::setsid();
    let (order, earlier) = (folder.order()?, folder.status()?);
    if earlier.as_ref().is_some_and(|status| status.state.has_ended()) {
        return Ok(());
    }
    let log = Mutex::new(Writer::open(&folder.log())?);
    let sink: Sink = Arc::new(move |task, stream, line| {
        if !line.trim().is_empty() {
            log.lock().unwrap_or_else(PoisonError::into_inner).add(task, stream.severity(line), line);
        }
    });
    let (scratch, report) = (folder.0.join("run"), |status: &Status| drop(folder.write_status(status)));
    let mut run = Run {
        order: &order,
        site: &mut Machine::new(&order.marker, scratch.join("evidence")),
        own_command,
        scratch,
        sink,
        status: Status {
            state: State::Preparing,
            ..earlier
                .clone()
                .unwrap_or_else(|| Status { warnings: order.warnings.clone(), ..Status::default() })
        },
        report: &report,
        is_cancelled: &|| folder.is_cancelled() || is_signalled(),
    };
    report(&run.status);
    if earlier.is_some() {
        sweep(&order.marker);
        run.warn("the process that watched the job was lost, as when the machine restarts".into());
    }
    run.finish();
    // The machine is shutting down, most likely. The platform will start the job again.
    if run.status.state == State::Cancelled && is_signalled() && !folder.is_cancelled() {
        return Ok(());
    }
    run.status.error_message.iter().for_each(|message| run.say("ERROR", message));
    run.say(
        "INFO",
        &format!("Job {} has ended as {}.", order.id, format!("{:?}", run.status.state).to_uppercase()),
    );
    for spent in ["environment", "evidence", "hooks"] {
        let _ = Storage::default().remove(&run.scratch.join(spent));
    }
    folder.write_status(&Status { end_time: Some(crate::now()), ..run.status })
}

/// For `estimo local train`. Output passes through, with each replica's name if there are several.
pub fn run_here(
    order: &Order,
    scratch: &Path,
    own_command: &OwnCommand,
    is_cancelled: &dyn Fn() -> bool,
) -> Result<()> {
    let is_named = order.replicas.len() > 1;
    let sink: Sink = Arc::new(move |task, stream, line| {
        let line = match stream {
            Stream::Service("WARNING") => format!("warning: {line}\n"),
            _ if is_named && task != SERVICE => format!("[{task}] {line}\n"),
            _ => format!("{line}\n"),
        };
        let _ = if stream == Stream::Out {
            std::io::stdout().write_all(line.as_bytes())
        } else {
            std::io::stderr().write_all(line.as_bytes())
        };
    });
    let site = &mut Machine::new(&order.marker, scratch.join("evidence"));
    let mut run = Run {
        order,
        site,
        own_command,
        scratch: scratch.to_owned(),
        sink,
        status: Status::default(),
        report: &|_| {},
        is_cancelled,
    };
    run.finish();
    match (run.status.state, run.status.error_message) {
        (State::Succeeded, _) => Ok(()),
        (_, Some(message)) => Err(Error::model(message)),
        _ => Err(Error::new(ErrorKind::Interrupted, "cancelled")),
    }
}
