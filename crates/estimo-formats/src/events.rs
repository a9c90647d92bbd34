//! Event files for TensorBoard.

use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use estimo_error::Result;
use estimo_storage::{Storage, Writer};
use prost::Message;

use crate::masked_crc;
use crate::proto::{Event, SessionLog, Summary, SummaryValue};

/// Collects events, and makes its file at the first flush that has any.
pub struct EventLog {
    storage: Storage,
    folder: PathBuf,
    first_step: u64,
    file: Option<(PathBuf, Writer)>,
    pending: Vec<u8>,
}

fn now() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}

fn append_record(out: &mut Vec<u8>, event: Event) {
    let data = Event { wall_time: now(), ..event }.encode_to_vec();
    for part in [&(data.len() as u64).to_le_bytes()[..], &data] {
        out.extend(part);
        out.extend(masked_crc(part).to_le_bytes());
    }
}

impl EventLog {
    /// TensorBoard drops what earlier files hold from `first_step` on: the steps that a killed run lost.
    pub fn new(storage: &Storage, folder: &Path, first_step: u64) -> Self {
        Self {
            storage: storage.clone(),
            folder: folder.to_owned(),
            first_step,
            file: None,
            pending: Vec::new(),
        }
    }

    pub fn scalars<'a>(&mut self, step: u64, values: impl IntoIterator<Item = (&'a str, f64)>) {
        let value =
            |(tag, value): (&str, f64)| SummaryValue { tag: tag.into(), simple_value: Some(value as f32) };
        let summary = Summary { value: values.into_iter().map(value).collect() };
        self.first_step = self.first_step.min(step);
        append_record(
            &mut self.pending,
            Event { step: step as i64, summary: Some(summary), ..Event::default() },
        );
    }

    pub fn flush(&mut self) -> Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        let (_, writer) = match &mut self.file {
            Some(file) => file,
            None => {
                let mut opening = Vec::new();
                append_record(
                    &mut opening,
                    Event { file_version: Some("brain.Event:2".into()), ..Event::default() },
                );
                let session_log = Some(SessionLog { status: 1 });
                append_record(
                    &mut opening,
                    Event { step: self.first_step as i64, session_log, ..Event::default() },
                );
                self.pending.splice(..0, opening);
                // TensorBoard reads files in the order of their names, so the time has a fixed width.
                let path = self.folder.join(format!("events.out.tfevents.{:.6}.estimo", now()));
                let writer = self.storage.start_log(&path)?;
                self.file.insert((path, writer))
            }
        };
        writer.write(&std::mem::take(&mut self.pending))
    }

    /// Removes the file, and its folder if that is then empty and `with_folder` is set.
    pub fn discard(&mut self, with_folder: bool) -> Result<()> {
        let Some((path, _)) = self.file.take() else { return Ok(()) };
        self.storage.remove(&path)?;
        if with_folder && self.storage.list(&self.folder)?.is_empty() {
            self.storage.remove(&self.folder)?;
        }
        Ok(())
    }
}
