//! Files as a sequence of chunks.

use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use estimo_error::{Error, Result};
use estimo_storage::Storage;

use crate::chunk::{LINES, Layout, Origin};
use crate::cutter::{Cut, Cutter};
use crate::names::Names;
use crate::source::{Content, Source, name_of, read_error};
use crate::text::Table;
use crate::typed::{Features, ParquetFile, Stripe};
use crate::{Chunk, Field, Schema, TextOptions, json};

/// Of JSON that is one value, which cannot be streamed.
const LARGEST_DOCUMENT: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    /// As the file's first bytes show.
    #[default]
    Detect,
    /// As that, but text has one instance on each line.
    Lines,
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
    /// If set, it is read in place of any files.
    pub table: Option<crate::Table>,
}

pub(crate) enum Rows {
    /// With the first run of records, if it had to be looked at.
    Cut(Cutter, Option<(Cut, Vec<u8>)>),
    Parquet(Arc<ParquetFile>, Option<Stripe>),
}

/// One open file, past its header.
pub(crate) struct OpenFile {
    pub origin: Arc<Origin>,
    pub rows: Rows,
    /// What the last call of `next` returned, unless the cutter has it.
    last: Vec<u8>,
}

/// A stream that is one JSON value, as lines.
fn document(stream: impl Read, path: &Path, as_lines: fn(&[u8]) -> Result<Vec<u8>>) -> Result<Cutter> {
    let mut bytes = Vec::new();
    stream.take(LARGEST_DOCUMENT + 1).read_to_end(&mut bytes).map_err(|cause| read_error(path, cause))?;
    if bytes.len() as u64 > LARGEST_DOCUMENT {
        return Err(Error::data(format!("{} is over the limit of 1 GiB for one JSON value", name_of(path)))
            .with_hint("write one instance on each line"));
    }
    let lines = as_lines(&bytes).map_err(|cause| cause.at(name_of(path)))?;
    Ok(Cutter::new(Box::new(Cursor::new(lines)), path.to_owned()))
}

/// Spark and BigQuery write no member for a null, so a field that one of the first rows has may be left out.
fn json_fields(head: &[u8], is_all: bool, schema: &Schema) -> Vec<Field> {
    let lines = LINES.rows(head, is_all).map(|(offset, _, record)| &head[offset..][..record.length]);
    let names: Vec<String> = json::member_names(lines).into_iter().map(|(name, _)| name).collect();
    let known = Names::new(&names);
    let as_written = |field: &Field| match known.find(&field.name) {
        Ok(Some(at)) => Field { name: names[at].clone(), has_default: true, ..field.clone() },
        _ => field.clone(),
    };
    schema.fields.iter().map(as_written).collect()
}

impl OpenFile {
    pub fn new(input: &Input, path: &Path) -> Result<Self> {
        Self::of_source(input, path, Source::open(&input.storage, path, input.options.encoding)?)
    }

    fn of_source(input: &Input, path: &Path, source: Source) -> Result<Self> {
        let (Input { storage, format, options, schema, .. }, name) = (input, name_of(path));
        let (mut version, mut spelling, placed) =
            (source.version, options.spelling.for_programs(), |cause: Error| cause.at(&name));
        let mut own_schema = Arc::clone(schema);
        let (layout, unit, rows) = match (source.content, format) {
            (Content::Parquet | Content::Examples, Format::JsonLines | Format::JsonRequest) => {
                return Err(Error::data(format!("{name} is Parquet or TFRecord, not text"))
                    .with_hint("give it to --input-files"));
            }
            (Content::Parquet, _) => {
                let (file, columns) = ParquetFile::open(storage, path, source, schema)?;
                version = None;
                (Layout::Columns(columns), "row", Rows::Parquet(Arc::new(file), None))
            }
            (Content::Examples, _) => {
                let mut cutter = Cutter::new(source.stream, path.to_owned());
                let first = cutter.next_examples()?.map(|(cut, bytes)| (cut, bytes.to_vec()));
                let features =
                    Features::bind(first.as_ref().map_or(&[], |(_, bytes)| bytes), schema).map_err(placed)?;
                (Layout::Examples(features), "record", Rows::Cut(cutter, first))
            }
            (Content::Text, Format::JsonRequest) => {
                version = None;
                (
                    Layout::Json(schema.fields.clone()),
                    "instance",
                    Rows::Cut(document(source.stream, path, json::request_lines)?, None),
                )
            }
            (Content::Text, Format::JsonLines | Format::Lines) => (
                Layout::Json(schema.fields.clone()),
                "line",
                Rows::Cut(Cutter::new(source.stream, path.to_owned()), None),
            ),
            (Content::Text, Format::Detect) => {
                let (mut cutter, mut unit) = (Cutter::new(source.stream, path.to_owned()), "line");
                let list = cutter.head()?.0.trim_ascii_start().strip_prefix(b"[");
                if list.is_some_and(|list| list.trim_ascii_start().starts_with(b"{")) {
                    (cutter, unit, version) =
                        (document(cutter.into_stream(), path, json::list_lines)?, "instance", None);
                }
                let (head, is_all) = cutter.head()?;
                let is_json = head.trim_ascii_start().strip_prefix(b"{").is_some_and(|rest| {
                    // Delimited text may start with a cell in braces.
                    matches!(rest.trim_ascii_start().first(), Some(b'"' | b'\'' | b'}') | None)
                });
                let layout = match (!is_json)
                    .then(|| Table::find(head, is_all, options, schema))
                    .transpose()
                    .map_err(placed)?
                {
                    Some(Some(table)) => {
                        cutter.skip(table.preamble.0, table.preamble.1);
                        spelling = table.spelling;
                        Layout::Table(table)
                    }
                    _ => {
                        let lines = LINES
                            .rows(head, is_all)
                            .map(|(offset, _, record)| &head[offset..][..record.length]);
                        Arc::make_mut(&mut own_schema).unread.extend(json::companions(lines, schema));
                        Layout::Json(json_fields(head, is_all, schema))
                    }
                };
                (layout, unit, Rows::Cut(cutter, None))
            }
        };
        let origin = Origin {
            path: path.to_owned(),
            version,
            layout,
            spelling,
            name: name.into(),
            unit,
            schema: own_schema,
        };
        Ok(Self { origin: Arc::new(origin), rows, last: Vec::new() })
    }

    pub fn next(&mut self) -> Result<Option<(Cut, &[u8])>> {
        let cut = match (&mut self.rows, &self.origin.layout) {
            (Rows::Cut(_, first @ Some(_)), _) => first.take().map(|(cut, bytes)| {
                self.last = bytes;
                cut
            }),
            (Rows::Cut(cutter, _), Layout::Examples(_)) => return cutter.next_examples(),
            (Rows::Cut(cutter, _), Layout::Table(table)) => return cutter.next(&table.dialect),
            (Rows::Cut(cutter, _), _) => return cutter.next(&LINES),
            (Rows::Parquet(file, stripe), _) => match stripe {
                Some(stripe) => stripe.next(&mut self.last)?,
                None => stripe.insert(file.stripe(0..file.rows())?).next(&mut self.last)?,
            },
        };
        Ok(cut.map(|cut| (cut, &self.last[..])))
    }
}

/// The chunks of some files, in order. It ends after an error.
pub struct Chunks {
    input: Input,
    paths: std::vec::IntoIter<PathBuf>,
    open: Option<OpenFile>,
    of_table: Option<Box<dyn Iterator<Item = Result<Chunk>> + Send>>,
}

impl Chunks {
    pub fn new(input: Input, paths: Vec<PathBuf>) -> Self {
        Self { input, paths: paths.into_iter(), open: None, of_table: None }
    }

    /// For text in memory, which messages call `name`.
    pub fn of_text(input: Input, name: &str, text: String) -> Result<Self> {
        let source = Source {
            stream: Box::new(Cursor::new(text)),
            content: Content::Text,
            is_whole_file: false,
            version: None,
        };
        Ok(Self {
            open: Some(OpenFile::of_source(&input, name.as_ref(), source)?),
            ..Self::new(input, Vec::new())
        })
    }

    fn advance(&mut self) -> Result<Option<Chunk>> {
        if let Some(table) = self.input.table.take() {
            self.of_table = Some(table.chunks(&self.input)?);
        }
        if let Some(chunks) = &mut self.of_table {
            return chunks.next().transpose();
        }
        loop {
            if let Some(file) = &mut self.open {
                let origin = Arc::clone(&file.origin);
                if let Some((cut, bytes)) = file.next()? {
                    return Ok(Some(Chunk { origin, cut, bytes: bytes.to_vec(), kept: None }));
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
        self.advance()
            .inspect_err(|_| (self.paths, self.open, self.of_table) = Default::default())
            .transpose()
    }
}
