//! All that a run of a job needs to know.

use std::path::PathBuf;

use estimo_error::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Buckets, Runtime};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// The master or the chief.
    First,
    Ps,
    Worker,
    Evaluator,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Replica {
    pub role: Role,
    pub index: usize,
    /// The most that its processes may hold together.
    pub memory_bytes: u64,
    pub gpus: usize,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Program {
    /// With the folder that its paths are relative to.
    Spec { file: PathBuf, folder: String },
    /// A module in archives, which are installed for this job alone.
    Packages { module: String, archives: Vec<PathBuf>, runtime: Runtime },
    /// A module that is run where it lies.
    Source { module: String, folder: PathBuf, runtime: Runtime },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Policy {
    pub max_running_seconds: Option<f64>,
    /// Further attempts after a failure that may pass.
    pub retries: u32,
    /// With no output and no new file for so long, a job gets a warning.
    pub stall_seconds: f64,
    /// Between SIGTERM and SIGKILL.
    pub grace_seconds: f64,
    /// The most that all replicas may hold together.
    pub memory_bytes: u64,
}

impl Policy {
    pub const STALL_SECONDS: f64 = 300.0;
    pub const GRACE_SECONDS: f64 = 10.0;
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Order {
    pub id: String,
    /// Every process of the job has it in its environment.
    pub marker: String,
    pub program: Program,
    pub args: Vec<String>,
    pub job_dir: Option<String>,
    /// The first replica is first.
    pub replicas: Vec<Replica>,
    /// Whether the first replica is `chief` even under TensorFlow 1.
    pub uses_chief: bool,
    /// Of the first replica. By default, free ports are taken.
    pub start_port: Option<u16>,
    /// The `job` of `TF_CONFIG`.
    pub description: Value,
    pub submitted_from: Option<PathBuf>,
    pub buckets: Buckets,
    pub policy: Policy,
    /// Those that were given when it was submitted.
    pub warnings: Vec<String>,
}

/// Random, and fit for a folder's name or a token.
pub fn unique_name(bytes: usize) -> Result<String> {
    let mut random = vec![0; bytes];
    getrandom::fill(&mut random)
        .map_err(|cause| Error::new(ErrorKind::Resources, format!("cannot draw random numbers: {cause}")))?;
    Ok(random.iter().map(|byte| format!("{byte:02x}")).collect())
}

impl Order {
    pub const NO_EVALUATOR: &str = "this distributed TensorFlow 2 job has no evaluator, and its chief only trains: Estimator will write \
        no eval/ and no export/. Add one with `evaluatorType` and `evaluatorCount: 1`, or --evaluator-count 1";

    pub fn count(&self, role: Role) -> usize {
        self.replicas.iter().filter(|replica| replica.role == role).count()
    }

    pub fn is_distributed_without_evaluator(&self) -> bool {
        self.replicas.len() > 1 && self.count(Role::Evaluator) == 0
    }
}
