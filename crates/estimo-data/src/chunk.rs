//! Files as a sequence of chunks.

use std::io::Cursor;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use estimo_error::Result;
use estimo_kernels::Isa;
use estimo_storage::{Storage, Version};

use crate::source::{Source, name_of, read_text};
use crate::text::{Cut, Cutter, Dialect, Table};
use crate::{Batch, Rejects, Schema, TextOptions, json};

/// Chunks are counted in rows, not bytes, so that the order of training does not depend on a file's spelling.
pub const CHUNK_ROWS: usize = 512;
const LARGEST_REQUEST: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    /// JSON Lines if the file starts with a brace, and otherwise delimited text.
    #[default]
    Detect,
    /// One instance on each line, which need not be JSON.
    JsonLines,
    /// `{"instances": [...]}`
    JsonRequest,
}

/// How to read files, and what to take from them.
#[derive(Clone, Default)]
pub struct Input {
    pub storage: Storage,
    pub format: Format,
    pub options: TextOptions,
    pub schema: Arc<Schema>,
}

/// What all chunks of one file share.
pub(crate) struct Origin {
    pub path: PathBuf,
    pub version: Option<Version>,
    /// `None` for JSON.
    pub table: Option<Table>,
    name: Arc<str>,
    unit: &'static str,
    schema: Arc<Schema>,
}

/// Up to [`CHUNK_ROWS`] rows of one file, not yet parsed.
pub struct Chunk {
    pub(crate) origin: Arc<Origin>,
    pub(crate) cut: Cut,
    pub(crate) text: Vec<u8>,
}

const LINES: Dialect = Dialect { delimiter: b' ', quotes: false, comment: None, keeps_empty_rows: false };

impl Chunk {
    pub fn parse(self, isa: Isa) -> (Batch, Rejects) {
        let Origin { table, name, schema, .. } = &*self.origin;
        if let Some(table) = table {
            return table.parse(isa, self.text, &self.cut, schema, Arc::clone(name));
        }
        let (instances, mut rejects) = self.lines();
        (json::parse(&instances, schema, &mut rejects), rejects)
    }

    /// The names of its file's columns. `None` if it has an instance on each line.
    pub fn names(&self) -> Option<&[String]> {
        self.origin.table.as_ref().map(|table| &table.names[..])
    }

    pub fn schema(&self) -> &Schema {
        &self.origin.schema
    }

    pub fn starts_file(&self) -> bool {
        self.cut.first_line == 1
    }

    pub fn lines(&self) -> (Vec<&[u8]>, Rejects) {
        let rows = LINES.rows(&self.text, true);
        let (numbers, lines) = rows
            .map(|(offset, before, record)| {
                (self.cut.first_line + before, &self.text[offset..][..record.length])
            })
            .unzip();
        (lines, Rejects::new(Arc::clone(&self.origin.name), self.origin.unit, numbers))
    }
}

/// One open file, past its header.
pub(crate) struct OpenFile {
    pub origin: Arc<Origin>,
    cutter: Cutter,
}

impl OpenFile {
    pub fn new(input: &Input, path: &Path) -> Result<Self> {
        let name = name_of(path);
        let (Source { stream, version }, unit) = if input.format == Format::JsonRequest {
            let lines = json::request_lines(&read_text(&input.storage, path, LARGEST_REQUEST)?);
            let stream = Box::new(Cursor::new(lines.map_err(|cause| cause.at(&name))?));
            (Source { stream, version: None }, "instance")
        } else {
            (Source::open(&input.storage, path, input.options.encoding)?, "line")
        };
        let mut cutter = Cutter::new(stream, path.to_owned());
        let (head, is_all) = cutter.head()?;
        let table = match input.format != Format::Detect || head.trim_ascii_start().starts_with(b"{") {
            true => None,
            false => {
                Table::find(head, is_all, &input.options, &input.schema).map_err(|cause| cause.at(&name))?
            }
        };
        if let Some(Table { preamble: (bytes, lines), .. }) = table {
            cutter.skip(bytes, lines);
        }
        let schema = Arc::clone(&input.schema);
        let origin = Origin { path: path.to_owned(), version, table, name: name.into(), unit, schema };
        Ok(Self { origin: Arc::new(origin), cutter })
    }

    pub fn next(&mut self) -> Result<Option<(Cut, &[u8])>> {
        self.cutter.next(self.origin.table.as_ref().map_or(&LINES, |table| &table.dialect))
    }
}

/// The chunks of some files, in order. It ends after an error.
pub struct Chunks {
    input: Input,
    paths: std::vec::IntoIter<PathBuf>,
    open: Option<OpenFile>,
}

impl Chunks {
    pub fn new(input: Input, paths: Vec<PathBuf>) -> Self {
        Self { input, paths: paths.into_iter(), open: None }
    }

    fn advance(&mut self) -> Result<Option<Chunk>> {
        loop {
            if let Some(file) = &mut self.open {
                let origin = Arc::clone(&file.origin);
                if let Some((cut, text)) = file.next()? {
                    return Ok(Some(Chunk { origin, cut, text: text.to_vec() }));
                }
            }
            let Some(path) = self.paths.next() else { return Ok(None) };
            self.open = Some(OpenFile::new(&self.input, &path)?);
        }
    }
}

impl Iterator for Chunks {
    type Item = Result<Chunk>;

    fn next(&mut self) -> Option<Result<Chunk>> {
        self.advance().inspect_err(|_| (self.paths, self.open) = Default::default()).transpose()
    }
}
