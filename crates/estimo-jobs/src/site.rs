//! The one interface through which replicas are started and watched, wherever they run.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use estimo_error::Result;

use crate::output::Output;

/// One process to start.
pub struct Launch {
    pub words: Vec<OsString>,
    pub folder: PathBuf,
    pub environment: Vec<(String, OsString)>,
}

/// A process that a site has started.
#[derive(Clone, Copy, PartialEq)]
pub struct Handle(pub usize);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Status(i32),
    Signal(i32),
}

/// Of a process and all that it has started.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub memory_bytes: u64,
    pub cores: f32,
}

/// What a Python process has left behind. See `python/sitecustomize.py`.
#[derive(Default)]
pub struct Remains {
    /// JSON of the exception that ended it.
    pub exception: String,
    /// Its threads' stacks at a fatal signal.
    pub crash: String,
    /// Whether the system has killed a process for lack of memory since this one started.
    pub saw_memory_kill: bool,
}

pub trait Site {
    /// Hosts and ports for so many replicas to listen on.
    fn addresses(&mut self, count: usize, first_port: Option<u16>) -> Result<Vec<String>>;

    fn start(&mut self, launch: Launch, output: &Output) -> Result<Handle>;

    /// `None` while it runs.
    fn exit(&mut self, process: Handle) -> Option<Exit>;

    /// For each process, given with its limit of memory. A figure near that must be exact.
    fn usage(&mut self, processes: &[(Handle, u64)]) -> Vec<Usage>;

    /// The stacks of its threads now, if it is Python.
    fn stacks(&mut self, process: Handle) -> String;

    fn remains(&mut self, process: Handle) -> Remains;

    /// Ends every process, and all that they have started: by SIGTERM, and by SIGKILL after the grace.
    fn stop_all(&mut self, grace: Duration);
}
