//! One attempt at a job: its replicas start together, are watched, and end together.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use estimo_error::{Error, Result, human_bytes};
use itertools::Itertools;

use crate::diagnosis::{Diagnosis, Evidence, Memory, explain, explain_stall};
use crate::launch::Cluster;
use crate::order::{Order, Role};
use crate::output::{Output, Sink, say};
use crate::prepare::Prepared;
use crate::site::{Exit, Handle, Site};
use crate::{OwnCommand, State, Status};

const TICK: Duration = Duration::from_millis(25);
const BETWEEN_SAMPLES: Duration = Duration::from_millis(200);
/// A replica that lost a peer may end before the peer that failed does.
const WAIT_FOR_CULPRIT: Duration = Duration::from_secs(3);
/// After the first replica has succeeded. Estimator's evaluator may sleep for ten minutes between checkpoints.
const WAIT_FOR_WORKERS: Duration = Duration::from_secs(20);
const WAIT_FOR_EVALUATOR: Duration = Duration::from_secs(1800);
/// What that evaluator says if training has ended before `max_steps`. It would then wait for ever.
const EVALUATOR_IS_IDLE: &str = "No new checkpoint ready for evaluation";
const MOST_WARNINGS: usize = 20;

pub enum Ending {
    Failed(Box<Diagnosis>),
    Cancelled,
    OutOfTime,
}

impl From<Error> for Ending {
    fn from(cause: Error) -> Self {
        Self::Failed(Box::new(cause.into()))
    }
}

pub struct Run<'a> {
    pub order: &'a Order,
    pub site: &'a mut dyn Site,
    pub own_command: &'a OwnCommand,
    /// For the files of this job that nobody needs once it has ended.
    pub scratch: PathBuf,
    pub sink: Sink,
    pub status: Status,
    pub report: &'a dyn Fn(&Status),
    pub is_cancelled: &'a dyn Fn() -> bool,
}

struct Watched {
    role: Role,
    process: Handle,
    output: Output,
    memory: Memory,
    cores: f32,
    /// With the time at which it was seen.
    exit: Option<(Exit, Instant)>,
}

/// How long a job has been without progress.
struct Stillness {
    lines: u64,
    since: Instant,
    has_warned: bool,
}

/// Of a folder's files, and of those one level down.
fn newest_change(folder: &Path, depth: usize) -> Option<SystemTime> {
    let change = |entry: std::fs::DirEntry| {
        let within =
            (depth > 0 && entry.path().is_dir()).then(|| newest_change(&entry.path(), depth - 1)).flatten();
        entry.metadata().and_then(|about| about.modified()).ok().max(within)
    };
    folder.read_dir().ok()?.flatten().take(10_000).filter_map(change).max()
}

impl Run<'_> {
    pub fn say(&self, severity: &'static str, text: &str) {
        say(&self.sink, severity, text);
    }

    pub fn warn(&mut self, text: String) {
        self.say("WARNING", &text);
        self.status.warnings.truncate(MOST_WARNINGS - 1);
        self.status.warnings.push(text);
        (self.report)(&self.status);
    }

    pub fn check_stop(&self) -> Result<(), Ending> {
        let started = self.status.start_time.as_ref().and_then(|time| time.parse::<jiff::Timestamp>().ok());
        match started.zip(self.order.policy.max_running_seconds) {
            _ if (self.is_cancelled)() => Err(Ending::Cancelled),
            Some((started, limit))
                if jiff::Timestamp::now().duration_since(started).as_secs_f64() > limit =>
            {
                Err(Ending::OutOfTime)
            }
            _ => Ok(()),
        }
    }

    /// Waits for the last lines, though not for a child that holds a stream open.
    pub fn finish_output<'o>(&self, outputs: impl IntoIterator<Item = &'o Output>) {
        let started = Instant::now();
        for output in outputs {
            while output.printed().open_streams > 0 && started.elapsed() < Duration::from_secs(2) {
                std::thread::sleep(Duration::from_millis(2));
            }
        }
    }

    pub fn attempt(&mut self, prepared: &Prepared, mirror: Option<&Path>) -> Result<(), Ending> {
        let order = self.order;
        let cluster = Cluster {
            order,
            prepared,
            addresses: self.site.addresses(order.replicas.len(), order.start_port)?,
            mirror,
        };
        let mut replicas = Vec::new();
        let mut start = || {
            for (at, replica) in order.replicas.iter().enumerate() {
                let output = Output::new(&cluster.task_name(replica), &self.sink);
                let process = self.site.start(cluster.launch(at), &output)?;
                replicas.push(Watched {
                    role: replica.role,
                    process,
                    output,
                    memory: Memory::new(replica.memory_bytes),
                    cores: 0.0,
                    exit: None,
                });
            }
            Result::Ok(())
        };
        let outcome = start().map_err(|cause: Error| cause.into()).and_then(|()| {
            self.status.state = State::Running;
            self.status.start_time.get_or_insert_with(crate::now);
            (self.report)(&self.status);
            let job_dir = order
                .job_dir
                .as_ref()
                .map(|folder| prepared.folder.join(order.buckets.translate(folder, mirror)));
            self.watch(&mut replicas, prepared, job_dir.as_deref())
        });
        // One that is short of memory must not go on growing.
        let is_urgent = replicas.iter().any(|replica| replica.memory.was_stopped);
        self.site.stop_all(if is_urgent {
            Duration::ZERO
        } else {
            Duration::from_secs_f64(order.policy.grace_seconds)
        });
        self.finish_output(replicas.iter().map(|replica| &replica.output));
        outcome
    }

    fn watch(
        &mut self,
        replicas: &mut [Watched],
        prepared: &Prepared,
        job_dir: Option<&Path>,
    ) -> Result<(), Ending> {
        let (mut sampled, mut stillness) =
            (None::<Instant>, Stillness { lines: 0, since: Instant::now(), has_warned: false });
        let (mut failures, mut evaluator_lines) = (Vec::<(Diagnosis, Instant)>::new(), None);
        loop {
            self.check_stop()?;
            if sampled.is_none_or(|time| time.elapsed() >= BETWEEN_SAMPLES) {
                self.sample(replicas, prepared)?;
                sampled = Some(Instant::now());
            }
            let is_done = matches!(replicas[0].exit, Some((Exit::Status(0), _)));
            for replica in replicas.iter_mut().filter(|replica| replica.exit.is_none()) {
                replica.exit = self.site.exit(replica.process).map(|exit| (exit, Instant::now()));
                if let Some((exit, time)) = replica.exit.filter(|(exit, _)| *exit != Exit::Status(0)) {
                    self.finish_output([&replica.output]);
                    let diagnosis = explain(&self.evidence(replica, prepared, Some(exit)));
                    // A worker is bound to lose a chief that has finished.
                    if !(is_done && diagnosis.lost_a_peer) {
                        failures.push((diagnosis, time));
                    }
                }
            }
            let all_ended = replicas.iter().all(|replica| replica.exit.is_some());
            let is_settled =
                all_ended || failures.first().is_some_and(|(_, time)| time.elapsed() >= WAIT_FOR_CULPRIT);
            if let Some(at) = failures
                .iter()
                .position(|(diagnosis, _)| !diagnosis.lost_a_peer)
                .or((is_settled && !failures.is_empty()).then_some(0))
            {
                return self.check_stop().and(Err(Ending::Failed(failures.swap_remove(at).0.into())));
            }
            match replicas[0].exit {
                Some((_, time))
                    if failures.is_empty() && self.others_are_done(replicas, time, &mut evaluator_lines) =>
                {
                    return Ok(());
                }
                Some(_) => {}
                None => self.check_progress(replicas, prepared, job_dir, &mut stillness),
            }
            std::thread::sleep(TICK);
        }
    }

    /// `evaluator_lines` is what the evaluator had printed when the first replica ended.
    fn others_are_done(
        &mut self,
        replicas: &[Watched],
        since: Instant,
        evaluator_lines: &mut Option<u64>,
    ) -> bool {
        let running = |role| replicas.iter().find(|replica| replica.role == role && replica.exit.is_none());
        if let Some(evaluator) = running(Role::Evaluator) {
            let printed = evaluator.output.printed();
            if evaluator_lines.is_none() {
                self.say(
                    "INFO",
                    &format!("{} has finished; waiting for the evaluator", replicas[0].output.task),
                );
            }
            let is_idle = printed.new_lines > *evaluator_lines.get_or_insert(printed.new_lines)
                && printed.tails[1].iter().rev().take(2).any(|line| line.contains(EVALUATOR_IS_IDLE));
            if !is_idle && since.elapsed() < WAIT_FOR_EVALUATOR {
                return false;
            } else if !is_idle {
                self.warn("the evaluator was stopped, half an hour after training had ended".into());
                return true;
            }
        }
        running(Role::Worker).is_none() || since.elapsed() >= WAIT_FOR_WORKERS
    }

    fn evidence<'e>(
        &'e mut self,
        replica: &'e Watched,
        prepared: &'e Prepared,
        exit: Option<Exit>,
    ) -> Evidence<'e> {
        let stacks = if exit.is_none() { self.site.stacks(replica.process) } else { String::new() };
        Evidence::new(
            self.order,
            prepared,
            &replica.output,
            exit,
            &replica.memory,
            self.site.remains(replica.process),
            &stacks,
        )
    }

    /// Fails the replica that is over its limit, or the largest if all are over the job's.
    fn sample(&mut self, replicas: &mut [Watched], prepared: &Prepared) -> Result<(), Ending> {
        let usages = self
            .site
            .usage(&replicas.iter().map(|replica| (replica.process, replica.memory.limit)).collect_vec());
        for (replica, usage) in replicas.iter_mut().zip(&usages).filter(|(_, usage)| usage.memory_bytes > 0) {
            replica.memory.add(usage.memory_bytes);
            replica.cores = 0.8 * replica.cores + 0.2 * usage.cores;
        }
        let (sizes, shared) = (usages.iter().map(|usage| usage.memory_bytes), self.order.policy.memory_bytes);
        let over = sizes.clone().zip(&*replicas).position(|(size, replica)| size > replica.memory.limit);
        let Some(at) = over.or_else(|| sizes.clone().position_max().filter(|_| sizes.sum::<u64>() > shared))
        else {
            return Ok(());
        };
        replicas[at].memory.was_stopped = true;
        let mut diagnosis = explain(&self.evidence(&replicas[at], prepared, None));
        diagnosis.evidence.extend(
            over.is_none()
                .then(|| format!("the replicas together passed the job's {}", human_bytes(shared.into()))),
        );
        Err(Ending::Failed(diagnosis.into()))
    }

    /// A new step shows as output, or as a change in the job's folder.
    fn check_progress(
        &mut self,
        replicas: &[Watched],
        prepared: &Prepared,
        job_dir: Option<&Path>,
        stillness: &mut Stillness,
    ) {
        let (lines, limit) = (
            replicas.iter().map(|replica| replica.output.printed().new_lines).sum(),
            self.order.policy.stall_seconds,
        );
        if lines != stillness.lines {
            *stillness = Stillness { lines, since: Instant::now(), has_warned: false };
        }
        if stillness.has_warned || stillness.since.elapsed().as_secs_f64() < limit {
            return;
        }
        let age = job_dir
            .and_then(|folder| newest_change(folder, 1)?.elapsed().ok())
            .filter(|age| age.as_secs_f64() < limit);
        if let Some(since) = age.and_then(|age| Instant::now().checked_sub(age)) {
            stillness.since = since;
            return;
        }
        stillness.has_warned = true;
        let gone = replicas
            .iter()
            .filter(|replica| replica.exit.is_some())
            .map(|replica| &replica.output.task)
            .join(", ");
        let mut diagnosis = explain_stall(&self.evidence(&replicas[0], prepared, None), replicas[0].cores);
        diagnosis.evidence.extend(
            (!gone.is_empty())
                .then(|| format!("{gone} has ended with status 0, and may be what it waits for")),
        );
        self.warn(format!("there has been no new step or output for {limit} seconds. {diagnosis}"));
    }
}
