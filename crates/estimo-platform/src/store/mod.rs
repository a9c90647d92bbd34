//! Jobs, models, versions and operations, in SQLite.

use std::path::Path;

use estimo::{Error, ErrorKind, Result};
use estimo_jobs::State;
use estimo_jobs::ray::Ray;
use rusqlite::{Connection, Row, params};
use serde::de::DeserializeOwned;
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
CREATE INDEX unfinished ON jobs (number) WHERE NOT has_ended;
CREATE TABLE records (
    number INTEGER PRIMARY KEY,
    collection TEXT NOT NULL,
    name TEXT NOT NULL,
    record TEXT NOT NULL,
    UNIQUE (collection, name)
);"];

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
    pub ray: Option<Ray>,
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

fn from_json<T: DeserializeOwned>(row: &Row, column: &str) -> rusqlite::Result<T> {
    serde_json::from_str(&row.get::<_, String>(column)?).map_err(|cause| {
        rusqlite::Error::FromSqlConversionFailure(0, rusqlite::types::Type::Text, Box::new(cause))
    })
}

fn job(row: &Row) -> rusqlite::Result<Job> {
    Ok(Job {
        number: row.get("number")?,
        resource: from_json(row, "resource")?,
        placement: from_json(row, "placement")?,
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

    /// As [`Self::page`], of those with a text in their id or labels, and in a state. Either may be empty.
    pub fn search(&self, text: &str, state: &str, before: i64, count: u32) -> Result<Vec<Job>> {
        let tests = "(?1 = '' OR instr(lower(id || ' ' || ifnull(resource ->> 'labels', '')), lower(?1))) AND (?2 = '' OR resource ->> 'state' = ?2)";
        self.select(
            &format!("WHERE {tests} AND number < ?3 ORDER BY number DESC LIMIT ?4"),
            params![text, state, before, count],
        )
    }

    /// All of the changes, or none.
    pub fn at_once<T, E: From<Error>>(&self, change: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let transaction = self.0.unchecked_transaction().map_err(failed)?;
        let result = change()?;
        transaction.commit().map_err(failed)?;
        Ok(result)
    }

    pub fn put(&self, collection: &str, name: &str, record: &impl Serialize) -> Result<()> {
        let upsert = "INSERT INTO records (collection, name, record) VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET record = ?3";
        self.0.execute(upsert, [collection, name, &json!(record).to_string()]).map(drop).map_err(failed)
    }

    pub fn remove(&self, collection: &str, name: &str) -> Result<()> {
        self.0
            .execute("DELETE FROM records WHERE collection = ? AND name = ?", [collection, name])
            .map(drop)
            .map_err(failed)
    }

    fn records<T: DeserializeOwned>(
        &self,
        test: &str,
        values: impl rusqlite::Params,
    ) -> Result<Vec<(String, T)>> {
        let named = |row: &Row| Ok((row.get("name")?, from_json(row, "record")?));
        let query = self.0.prepare(&format!("SELECT * FROM records WHERE {test} ORDER BY number"));
        query.and_then(|mut query| query.query_map(values, named)?.collect()).map_err(failed)
    }

    pub fn get<T: DeserializeOwned>(&self, collection: &str, name: &str) -> Result<Option<T>> {
        Ok(self.records("collection = ? AND name = ?", [collection, name])?.pop().map(|(_, record)| record))
    }

    /// With their names, oldest first.
    pub fn all<T: DeserializeOwned>(&self, collection: &str) -> Result<Vec<(String, T)>> {
        self.records("collection = ?", [collection])
    }

    /// Oldest first.
    pub fn unfinished(&self) -> Result<Vec<Job>> {
        self.select("WHERE NOT has_ended ORDER BY number", [])
    }
}
