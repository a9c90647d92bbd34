//! The jobs, in SQLite.

use std::path::Path;

use estimo::{Error, ErrorKind, Result};
use estimo_jobs::State;
use rusqlite::{Connection, Row, params};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Each takes the schema from one version to the next. One that is released never changes.
const MIGRATIONS: [&str; 1] = ["CREATE TABLE jobs (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    has_ended INTEGER NOT NULL,
    resource TEXT NOT NULL,
    placement TEXT NOT NULL
);
CREATE INDEX unfinished ON jobs (number) WHERE NOT has_ended;"];

/// What the queue knows of a job.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Placement {
    /// Its folder's name, which is also the mark of its processes.
    pub folder: String,
    pub priority: i64,
    /// When it is cancelled if it has not started.
    pub waits_until: Option<String>,
    /// Its share of the machine.
    pub cores: f64,
    pub memory_bytes: u64,
    pub gpu_count: usize,
    /// Once it has started.
    pub gpus: Vec<String>,
}

pub struct Job {
    pub number: i64,
    /// As the API shows it.
    pub resource: Value,
    pub placement: Placement,
}

impl Job {
    pub fn id(&self) -> &str {
        self.resource["jobId"].as_str().unwrap_or_default()
    }

    pub fn state(&self) -> State {
        State::deserialize(&self.resource["state"]).unwrap_or_default()
    }
}

pub struct Store(Connection);

fn failed(cause: rusqlite::Error) -> Error {
    Error::new(ErrorKind::Io, format!("the platform's database failed: {cause}"))
}

fn job(row: &Row) -> rusqlite::Result<Job> {
    let damaged =
        |cause| rusqlite::Error::FromSqlConversionFailure(0, rusqlite::types::Type::Text, Box::new(cause));
    let (resource, placement) = (row.get::<_, String>("resource")?, row.get::<_, String>("placement")?);
    Ok(Job {
        number: row.get("number")?,
        resource: serde_json::from_str(&resource).map_err(damaged)?,
        placement: serde_json::from_str(&placement).map_err(damaged)?,
    })
}

impl Store {
    pub fn open(path: &Path) -> Result<Self> {
        let unusable = |cause| Error::io("use the database", path, cause);
        let connection = Connection::open(path).map_err(unusable)?;
        let version: u32 =
            connection.pragma_query_value(None, "user_version", |row| row.get(0)).map_err(unusable)?;
        let Some(missing) = MIGRATIONS.get(version as usize..) else {
            return Err(Error::io(
                "use the database",
                path,
                format!("its schema has version {version}, which needs a newer estimo"),
            ));
        };
        connection
            .execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
            .map_err(unusable)?;
        for (steps, version) in missing.iter().zip(version + 1..) {
            connection
                .execute_batch(&format!("BEGIN; {steps} PRAGMA user_version = {version}; COMMIT;"))
                .map_err(unusable)?;
        }
        Ok(Self(connection))
    }

    fn select(&self, rest: &str, values: impl rusqlite::Params) -> Result<Vec<Job>> {
        self.0
            .prepare(&format!("SELECT * FROM jobs {rest}"))
            .and_then(|mut query| query.query_map(values, job)?.collect())
            .map_err(failed)
    }

    /// False if its id is taken.
    pub fn add(&self, job: &Job) -> Result<bool> {
        let insert = "INSERT INTO jobs (id, has_ended, resource, placement) VALUES (?, 0, ?, ?) ON CONFLICT (id) DO NOTHING";
        self.0
            .execute(insert, params![job.id(), job.resource.to_string(), json!(job.placement).to_string()])
            .map(|count| count > 0)
            .map_err(failed)
    }

    pub fn update(&self, job: &Job) -> Result<()> {
        let values = params![
            job.state().has_ended(),
            job.resource.to_string(),
            json!(job.placement).to_string(),
            job.number
        ];
        self.0
            .execute("UPDATE jobs SET has_ended = ?, resource = ?, placement = ? WHERE number = ?", values)
            .map(drop)
            .map_err(failed)
    }

    pub fn find(&self, id: &str) -> Result<Option<Job>> {
        Ok(self.select("WHERE id = ?", [id])?.pop())
    }

    /// Newest first, from before a number.
    pub fn page(&self, before: i64, count: u32) -> Result<Vec<Job>> {
        self.select("WHERE number < ? ORDER BY number DESC LIMIT ?", params![before, count])
    }

    /// Oldest first.
    pub fn unfinished(&self) -> Result<Vec<Job>> {
        self.select("WHERE NOT has_ended ORDER BY number", [])
    }
}
