//! Starting jobs when there is room, and following their runners.
//!
//! All that it knows is in the store and in the jobs' folders, so a platform that is killed loses nothing.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs::File;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use estimo::{Error, ErrorKind, Result, Stop};
use estimo_jobs::log::{SERVICE, Writer};
use estimo_jobs::{State, Status, now, sweep};
use estimo_serve::fault::{Fault, Outcome, one_line};
use serde_json::{Value, json};

use crate::room::total;
use crate::store::{Job, Store};
use crate::{Platform, study};

const TICK: Duration = Duration::from_millis(100);
/// A runner counts its own attempts. This ends a job whose runner cannot even do that.
const MOST_STARTS: u32 = 10;
/// A full disk or a lack of processes may pass, and must not fail every job that waits.
const LONGEST_TROUBLE: Duration = Duration::from_secs(30);
/// The runner's own errors go here.
const RUNNER_ERRORS: &str = "runner.txt";

pub struct Queue {
    platform: Arc<Platform>,
    runners: Vec<Child>,
    starts: HashMap<i64, u32>,
    /// By job: since when the system has kept it from being followed.
    troubles: HashMap<i64, Instant>,
}

fn show(job: &mut Job, status: &Status) {
    if job.state() != State::Cancelling || status.state.has_ended() {
        job.resource["state"] = json!(status.state);
    }
    let mut output =
        (status.attempts > 0).then(|| json!({"attempts": status.attempts, "ranWith": status.ran_with}));
    let (mut output_key, training) = ("trainingOutput", &job.resource["trainingInput"]);
    if let Some((output, Ok(study))) = output
        .as_mut()
        .zip(training.get("hyperparameters").map(|given| study::read(job.id(), given, Vec::new())))
    {
        study::show(&study, &status.trials, output);
    }
    if let Some((output, input)) = output.as_mut().zip(job.resource.get("predictionInput")) {
        (output_key, output["outputPath"]) = ("predictionOutput", input["outputPath"].clone());
        for (key, count) in
            ["predictionCount", "errorCount"].into_iter().zip(status.predicted.into_iter().flatten())
        {
            output[key] = Value::from(count.to_string());
        }
    }
    let members = [
        ("startTime", json!(status.start_time)),
        ("endTime", json!(status.end_time)),
        ("errorMessage", json!(status.error_message)),
        ("warnings", json!(Some(&status.warnings).filter(|warnings| !warnings.is_empty()))),
        (output_key, json!(output)),
    ];
    members
        .into_iter()
        .filter(|(_, value)| !value.is_null())
        .for_each(|(key, value)| job.resource[key] = value);
}

impl Platform {
    /// For a job that has no runner.
    fn end(&self, store: &Store, job: &mut Job, state: State, error_message: Option<String>) -> Result<()> {
        if let Ok(mut log) = Writer::open(&self.job_folder(&job.placement.folder).log()) {
            error_message.iter().for_each(|message| log.add(SERVICE, "ERROR", message));
            log.add(
                SERVICE,
                "INFO",
                &format!("Job {} has ended as {}.", job.id(), json!(state).as_str().unwrap_or_default()),
            );
        }
        show(job, &Status { state, error_message, end_time: Some(now()), ..Status::default() });
        store.update(job)
    }

    pub fn cancel(&self, store: &Store, mut job: Job) -> Outcome<()> {
        match job.state() {
            State::Queued => Ok(self.end(store, &mut job, State::Cancelled, None)?),
            State::Cancelled => Ok(()),
            state if state.has_ended() => Err(Fault::bad(format!(
                "the job {} has ended already, as {}",
                job.id(),
                json!(state).as_str().unwrap_or_default()
            ))),
            _ => {
                self.job_folder(&job.placement.folder).ask_to_cancel()?;
                job.resource["state"] = json!(State::Cancelling);
                Ok(store.update(&job)?)
            }
        }
    }
}

impl Queue {
    pub fn new(platform: Arc<Platform>) -> Self {
        Self { platform, runners: Vec::new(), starts: HashMap::new(), troubles: HashMap::new() }
    }

    pub fn run(&mut self, stop: &Stop) {
        let (platform, mut complaint) = (Arc::clone(&self.platform), None);
        let mut store = platform.store();
        while !stop.is_requested() {
            let failure = self.advance(&mut store).err().map(|cause| one_line(&cause));
            failure
                .iter()
                .filter(|_| failure != complaint)
                .for_each(|cause| (platform.log)(&format!("warning: {cause}")));
            complaint = failure;
            store = platform.news.wait_timeout(store, TICK).unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    fn start_runner(&mut self, job: &Job, lock: File) -> Result<()> {
        let (platform, folder) = (&self.platform, self.platform.job_folder(&job.placement.folder).0);
        let (errors, starts) = (folder.join(RUNNER_ERRORS), self.starts.entry(job.number).or_default());
        if *starts >= MOST_STARTS {
            let said = std::fs::read_to_string(&errors).unwrap_or_default();
            return Err(Error::model(format!(
                "the process that watches the job ended {MOST_STARTS} times. {}",
                said.trim()
            )));
        }
        let mut command = Command::new(&platform.own_command[0]);
        command
            .args(&platform.own_command[1..])
            .arg("run-job")
            .arg(&folder)
            .current_dir(&folder)
            .env("CUDA_VISIBLE_DEVICES", job.placement.gpus.join(","));
        // The runner needs Ray's token, but a trainer does not get that either.
        for name in platform
            .withheld()
            .into_iter()
            .filter(|name| job.placement.ray.is_none() || name != "RAY_AUTH_TOKEN")
        {
            command.env_remove(name);
        }
        let started = File::create(&errors)
            .and_then(|errors| command.stdin(lock).stdout(Stdio::null()).stderr(errors).spawn());
        self.runners.push(started.map_err(|cause| Error::io("start the job in", &folder, cause))?);
        *starts += 1;
        Ok(())
    }

    /// Takes up what a job's runner reports, and starts one if it has none.
    fn follow(&mut self, job: &mut Job) -> Result<()> {
        let folder = self.platform.job_folder(&job.placement.folder);
        // The lock comes first: a runner that is gone has written its last status.
        let (lock, status) = (folder.claim()?, folder.status()?);
        status.iter().for_each(|status| show(job, status));
        match lock.filter(|_| !job.state().has_ended()) {
            Some(lock) => {
                let status = Status { state: State::Preparing, ..status.clone().unwrap_or_default() };
                show(job, &status);
                if status.attempts > 0 {
                    folder.write_status(&status)?;
                }
                self.start_runner(job, lock)
            }
            None => Ok(()),
        }
    }

    fn follow_and_store(&mut self, store: &Store, job: &mut Job) -> Result<()> {
        let before = job.resource.clone();
        let (outcome, since) =
            (self.follow(job), self.troubles.remove(&job.number).unwrap_or_else(Instant::now));
        if let Err(cause) = outcome {
            if cause.kind() == ErrorKind::Io && since.elapsed() < LONGEST_TROUBLE {
                self.troubles.insert(job.number, since);
                return Ok(());
            }
            // A runner that is still there must not go on unseen.
            let _ = self.platform.job_folder(&job.placement.folder).ask_to_cancel();
            let placement = job.placement.clone();
            // Ray may take its time, and the store must not wait.
            std::thread::spawn(move || sweep(&placement.folder, placement.ray.as_ref()));
            self.platform.end(store, job, State::Failed, Some(one_line(&cause)))?;
        } else if job.resource != before {
            store.update(job)?;
        }
        if job.resource["state"] != before["state"] {
            (self.platform.log)(&format!(
                "job {}: {}",
                job.id(),
                job.resource["state"].as_str().unwrap_or_default()
            ));
        }
        if job.state().has_ended() {
            self.starts.remove(&job.number);
        }
        Ok(())
    }

    /// Jobs start by priority and then by age. None passes one that waits, which could starve a large job.
    pub fn advance(&mut self, store: &mut Store) -> Result<()> {
        self.runners.retain_mut(|runner| matches!(runner.try_wait(), Ok(None)));
        let (mut waiting, mut started): (Vec<_>, Vec<_>) =
            store.unfinished()?.into_iter().partition(|job| job.state() == State::Queued);
        started.iter_mut().try_for_each(|job| self.follow_and_store(store, job))?;
        waiting.sort_by_key(|job| Reverse(job.placement.priority));
        let (platform, mut is_blocked) = (Arc::clone(&self.platform), false);
        for mut job in waiting {
            started.retain(|job| !job.state().has_ended());
            let all = || started.iter().chain([&job]).map(|job| &job.placement);
            let free = platform
                .settings
                .gpus
                .iter()
                .filter(|gpu| all().all(|placement| !placement.gpus.contains(gpu)));
            let gpus: Vec<String> = free.take(job.placement.gpu_count).cloned().collect();
            let (wanted, room) = (
                total(all().map(|placement| placement.resources())),
                *platform.room.lock().unwrap_or_else(PoisonError::into_inner),
            );
            let fits = (0..3).all(|kind| wanted[kind] <= room[kind]);
            // The machine may have been made smaller since the job was submitted.
            is_blocked |= !fits && !started.is_empty();
            if !is_blocked {
                (job.resource["state"], job.placement.gpus) = (json!(State::Preparing), gpus);
                store.update(&job)?;
                self.follow_and_store(store, &mut job)?;
                started.push(job);
            } else if job.placement.waits_until.as_ref().is_some_and(|time| *time < now()) {
                platform.end(
                    store,
                    &mut job,
                    State::Cancelled,
                    Some("there was no room for the job within its maxWaitTime".into()),
                )?;
            }
        }
        Ok(())
    }
}
