//! The one interface through which replicas are placed, started and watched, wherever they run.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use estimo_error::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::Order;
use crate::diagnosis::{Diagnosis, Memory};
use crate::output::{Output, Sink};
use crate::prepare::Prepared;

/// Why a job does not go on.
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

/// What a site needs for work that takes a while.
#[derive(Clone, Copy)]
pub struct Errand<'a> {
    pub order: &'a Order,
    pub sink: &'a Sink,
    pub check_stop: &'a dyn Fn() -> Result<(), Ending>,
}

/// Where one replica is to run.
#[derive(Clone, Serialize, Deserialize)]
pub struct Place {
    /// For it to listen on.
    pub address: String,
    pub prepared: Arc<Prepared>,
}

/// One process to start.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub words: Vec<OsString>,
    pub folder: PathBuf,
    pub environment: Vec<(String, OsString)>,
}

/// A process that a site has started.
#[derive(Clone, Copy, PartialEq)]
pub struct Handle(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Exit {
    Status(i32),
    Signal(i32),
}

/// Of a process and all that it has started.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Usage {
    pub memory_bytes: u64,
    pub cores: f32,
    /// The file that it has written through `cloudml-hypertune`.
    pub reports: String,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Question {
    /// `None` for one that runs, and is over its memory.
    Failure(Option<Exit>),
    Stall {
        cores: f32,
    },
}

pub trait Site: Send {
    /// What is done once for a job, and serves all its attempts and trials.
    fn prepare(&mut self, errand: Errand) -> Result<(), Ending>;

    /// For one trial of a job that has been prepared.
    fn part(&self, name: &str) -> Box<dyn Site>;

    /// Finds room for all the replicas of an attempt, or for none.
    fn gather(&mut self, errand: Errand) -> Result<Vec<Place>, Ending>;

    /// In the order of the places.
    fn start(&mut self, launch: Launch, output: &Output) -> Result<Handle>;

    /// Fails if the site has lost any of the places.
    fn check(&mut self) -> Result<(), Ending>;

    /// `None` while it runs.
    fn exit(&mut self, process: Handle) -> Option<Exit>;

    /// For each process, given with its limit of memory. A figure near that must be exact.
    fn usage(&mut self, processes: &[(Handle, u64)]) -> Vec<Usage>;

    /// The evidence is weighed where it lies.
    fn explain(
        &mut self,
        order: &Order,
        process: Handle,
        output: &Output,
        memory: &Memory,
        question: Question,
    ) -> Diagnosis;

    /// Ends every process, and all that they have started: by SIGTERM, and by SIGKILL after the grace.
    fn stop_all(&mut self, grace: Duration);

    /// Where this process can read what the replicas write to a path of their order's.
    fn visible(&self, order: &Order, path: &str) -> PathBuf;

    /// Delivers the job's files, once it has ended.
    fn finish(&mut self) -> Result<()>;
}
