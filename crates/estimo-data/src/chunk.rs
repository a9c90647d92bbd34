//! Rows that are cut from a file, and not yet parsed.

use std::path::PathBuf;
use std::sync::Arc;

use estimo_formats::records;
use estimo_kernels::Isa;
use estimo_storage::Version;

use crate::cutter::Cut;
use crate::text::{Dialect, Table};
use crate::typed::{Columns, Features};
use crate::{Batch, Field, Rejects, Schema, Spelling, json};

/// Chunks are counted in rows, not bytes, so that the order of training does not depend on a file's format.
pub const CHUNK_ROWS: usize = 512;

pub(crate) const LINES: Dialect =
    Dialect { delimiter: b' ', quotes: false, comment: None, keeps_empty_rows: false };

/// How a file's chunks hold their rows.
pub(crate) enum Layout {
    /// With the schema's fields, as this file may leave them out.
    Json(Vec<Field>),
    Table(Table),
    Examples(Features),
    Columns(Columns),
}

/// What all chunks of one file share.
pub(crate) struct Origin {
    pub path: PathBuf,
    /// Set if its chunks can be read again from the file.
    pub version: Option<Version>,
    pub layout: Layout,
    pub spelling: Spelling,
    pub name: Arc<str>,
    pub unit: &'static str,
    pub schema: Arc<Schema>,
}

/// Up to [`CHUNK_ROWS`] rows of one file.
pub struct Chunk {
    pub(crate) origin: Arc<Origin>,
    pub(crate) cut: Cut,
    pub(crate) bytes: Vec<u8>,
    /// The rows that count, if not all do.
    pub(crate) kept: Option<Vec<usize>>,
}

impl Chunk {
    pub fn parse(self, isa: Isa) -> (Batch, Rejects) {
        let Origin { layout, name, unit, schema, spelling, .. } = &*self.origin;
        let numbered =
            || Rejects::new(Arc::clone(name), unit, (self.cut.first_line..).take(self.cut.rows).collect());
        let (mut batch, mut rejects) = match layout {
            Layout::Table(table) => table.parse(isa, self.bytes, &self.cut, schema, Arc::clone(name)),
            Layout::Examples(features) => features.parse(self.bytes, &self.cut, *spelling, numbered()),
            Layout::Columns(columns) => columns.parse(self.bytes, self.cut.rows, *spelling, numbered()),
            Layout::Json(fields) => {
                let (instances, mut rejects) = self.lines();
                (json::parse(&instances, fields, schema, *spelling, &mut rejects), rejects)
            }
        };
        if let Some(rows) = &self.kept {
            batch.keep(rows, &mut rejects);
        }
        (batch, rejects)
    }

    /// The names of its file's columns. `None` if it has an instance on each line.
    pub fn names(&self) -> Option<&[String]> {
        self.origin.names()
    }

    /// Its fields, each with whether it holds something other than values or lists of them.
    pub fn fields(&self) -> Vec<(String, bool)> {
        match &self.origin.layout {
            Layout::Json(_) => json::member_names(self.lines().0.into_iter()),
            Layout::Columns(columns) => columns.described.clone(),
            _ => self.names().into_iter().flatten().map(|name| (name.clone(), false)).collect(),
        }
    }

    pub fn schema(&self) -> &Schema {
        &self.origin.schema
    }

    pub fn spelling(&self) -> Spelling {
        self.origin.spelling
    }

    pub fn starts_file(&self) -> bool {
        self.cut.first_line == 1
    }

    pub fn is_delimited(&self) -> bool {
        matches!(self.origin.layout, Layout::Table(_))
    }

    /// Each row's `tf.Example`, if the file holds those. A damaged one is empty.
    pub fn examples(&self) -> Option<Vec<Vec<u8>>> {
        let all =
            || records::split(&self.bytes).map(|record| records::data(record).unwrap_or_default().to_vec());
        matches!(self.origin.layout, Layout::Examples(_)).then(|| all().collect())
    }

    /// For a file that has an instance on each line.
    pub fn lines(&self) -> (Vec<&[u8]>, Rejects) {
        let rows = LINES.rows(&self.bytes, true);
        let (numbers, lines) = rows
            .map(|(offset, before, record)| {
                (self.cut.first_line + before, &self.bytes[offset..][..record.length])
            })
            .unzip();
        (lines, Rejects::new(Arc::clone(&self.origin.name), self.origin.unit, numbers))
    }
}

impl Origin {
    pub fn names(&self) -> Option<&[String]> {
        match &self.layout {
            Layout::Json(_) => None,
            Layout::Table(table) => Some(&table.names),
            Layout::Examples(features) => Some(&features.names),
            Layout::Columns(columns) => Some(&columns.names),
        }
    }
}
