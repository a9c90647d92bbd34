//! `estimo platform`, `estimo jobs` and `estimo local train`.

mod listing;
mod local;
mod submit;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::{Args, Subcommand};
use estimo::{Error, ErrorKind, Result};
use estimo_jobs::JobFolder;
use estimo_platform::client::Client;
use listing::{Format, List};
pub use local::{LocalTrain, train_here};
use serde_json::{Value, json};

use crate::signals::stop_on_signal;
use crate::status::Status;

const BETWEEN_POLLS: Duration = Duration::from_millis(200);
/// A stream outlasts a restart of the platform, if that takes no longer.
const POLLS_WITHOUT_PLATFORM: u32 = 300;

#[derive(Args)]
pub struct Platform {
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8080")]
    listen: String,
    /// For its database, its jobs and its buckets [default: ESTIMO_STATE_DIR, or ~/.local/state/estimo]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// [default: settings.yaml in the state folder, if there is one]
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
}

#[derive(Args)]
pub struct Jobs {
    #[command(subcommand)]
    command: Command,
    /// `json`, `yaml`, or keys as in `value(state)` and `table(jobId,state)`
    #[arg(long, global = true)]
    format: Option<Format>,
    /// As --format json
    #[arg(long, global = true, conflicts_with = "format")]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Submit a job
    #[command(subcommand)]
    Submit(Submit),
    /// Show a job, with why it failed
    Describe {
        job: String,
        #[arg(long, hide = true)]
        summarize: bool,
    },
    /// List the jobs, newest first
    List(List),
    /// Stop a job, or take it from the queue
    Cancel { job: String },
    /// Print a job's log until it ends
    StreamLogs {
        job: String,
        /// Only this task's lines, such as `worker-replica-0`
        #[arg(long, value_name = "TASK")]
        task_name: Option<String>,
        #[arg(long, hide = true)]
        polling_interval: Option<String>,
        #[arg(long, hide = true)]
        allow_multiline_logs: bool,
    },
    /// Change a job's labels
    Update {
        job: String,
        #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = pair)]
        update_labels: Vec<(String, String)>,
        #[arg(long, value_name = "KEY", value_delimiter = ',')]
        remove_labels: Vec<String>,
        #[arg(long)]
        clear_labels: bool,
    },
}

#[derive(Subcommand)]
enum Submit {
    /// Train a spec, or run a Python package
    Training(Box<submit::Training>),
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("it must be KEY=VALUE")
}

fn print(out: &mut dyn Write, text: &str) -> Result<()> {
    out.write_all(text.as_bytes())
        .map_err(|cause| Error::new(ErrorKind::Io, format!("cannot write the result: {cause}")))
}

pub fn platform(arguments: Platform, own_command: &[OsString], status: &Status) -> Result<()> {
    let (folder, status) =
        (arguments.state_dir.unwrap_or_else(estimo_platform::default_state_folder), status.clone());
    let log = Arc::new(move |line: &str| status.say(line));
    estimo_platform::run(
        &folder,
        arguments.settings.as_deref(),
        &arguments.listen,
        own_command,
        log,
        &stop_on_signal(),
    )
}

pub fn run_job(folder: PathBuf, own_command: &[OsString]) -> Result<()> {
    let stop = stop_on_signal();
    estimo_jobs::run_in_folder(&JobFolder(folder), own_command, &|| stop.is_requested())
}

/// Returns the job once it has ended.
fn stream_logs(
    client: &Client,
    id: &str,
    task: Option<&str>,
    mut show: impl FnMut(&Value) -> Result<()>,
) -> Result<Value> {
    let (mut after, mut failures) = (String::new(), None);
    loop {
        // The job is asked for first, so that no line can come between the last page and its end.
        match client.describe(id).and_then(|job| Ok((job, client.logs(id, task, &after)?))) {
            Ok((job, entries)) => {
                failures = Some(0);
                entries.iter().try_for_each(&mut show)?;
                match entries.last() {
                    Some(last) => after = last["insertId"].as_str().unwrap_or_default().to_owned(),
                    None if !job["endTime"].is_null() => return Ok(job),
                    None => std::thread::sleep(BETWEEN_POLLS),
                }
            }
            Err(cause) => {
                failures = Some(
                    failures
                        .filter(|&count| count < POLLS_WITHOUT_PLATFORM && cause.kind() == ErrorKind::Io)
                        .ok_or(cause)?
                        + 1,
                );
                std::thread::sleep(BETWEEN_POLLS);
            }
        }
    }
}

fn log_line(entry: &Value) -> String {
    let (text, time) = (
        |value: &Value| value.as_str().unwrap_or_default().to_owned(),
        entry["timestamp"].as_str().unwrap_or_default(),
    );
    let line = text(&entry["textPayload"])
        .replace(|letter: char| letter.is_control() && !"\n\t".contains(letter), "");
    format!(
        "{}\t{} +0000\t{}\t{line}\n",
        text(&entry["severity"]),
        time.get(..19).unwrap_or(time).replace('T', " "),
        text(&entry["labels"]["task_name"])
    )
}

pub fn run(Jobs { command, format, json }: Jobs, status: &Status, out: &mut dyn Write) -> Result<()> {
    let format = if json { Some(Format::Json) } else { format };
    match command {
        Command::Submit(Submit::Training(training)) => {
            let (id, streams) = (training.job.clone(), training.stream_logs);
            let (client, mut job) = training.submit()?;
            status.say(&format!("Job [{id}] submitted successfully."));
            if streams {
                job = stream_logs(&client, &id, None, |entry| {
                    status.say(log_line(entry).trim_end());
                    Ok(())
                })?;
            } else {
                job["warnings"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .flat_map(Value::as_str)
                    .for_each(|warning| status.say(&format!("warning: {warning}")));
                status.say(&format!("To follow it: estimo jobs stream-logs {id}"));
            }
            print(
                out,
                &format.map_or_else(
                    || format!("jobId: {id}\nstate: {}\n", listing::text(&job["state"])),
                    |format| format.one(&job),
                ),
            )?;
            match job["state"].as_str() {
                Some(state @ ("FAILED" | "CANCELLED")) => {
                    Err(Error::model(format!("the job {id} has ended as {state}")))
                }
                _ => Ok(()),
            }
        }
        Command::Describe { job, .. } => {
            print(out, &format.unwrap_or(Format::Yaml).one(&Client::find()?.describe(&job)?))
        }
        Command::List(list) => print(out, &list.run(&Client::find()?, format)?),
        Command::Cancel { job } => Client::find()?.cancel(&job),
        Command::StreamLogs { job, task_name, .. } => {
            let line = |entry: &Value| {
                if let Some(Format::Json) = format { format!("{entry}\n") } else { log_line(entry) }
            };
            stream_logs(&Client::find()?, &job, task_name.as_deref(), |entry| print(out, &line(entry)))
                .map(drop)
        }
        Command::Update { job, update_labels, remove_labels, clear_labels } => {
            let client = Client::find()?;
            let mut labels = client.describe(&job)?["labels"].as_object().cloned().unwrap_or_default();
            labels.retain(|key, _| !clear_labels && !remove_labels.contains(key));
            labels.extend(update_labels.into_iter().map(|(key, value)| (key, json!(value))));
            client.set_labels(&job, &labels.into()).map(|_| status.say(&format!("Updated job [{job}].")))
        }
    }
}
