//! One pass from files of instances to lines of JSON.

use std::path::PathBuf;

use estimo_data::{Chunk, Chunks, Format, Input, Table};
use estimo_error::{Error, Result, quoted};
use serde_json::Value;

use crate::Context;
use crate::rows::Faults;
use crate::sheet::Sheet;

/// Files of rows to predict for. `-` is standard input.
#[derive(Clone, Debug)]
pub struct Instances {
    pub(crate) files: Vec<PathBuf>,
    pub(crate) table: Option<Table>,
    pub(crate) format: Format,
    pub(crate) is_headerless: bool,
    pub(crate) keys: Vec<String>,
    pub(crate) output: OutputFormat,
    pub(crate) share: Share,
}

/// The chunks of the input to answer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Share {
    pub first: usize,
    pub step: usize,
    pub count: usize,
}

impl Share {
    pub const ALL: Self = Self { first: 0, step: 1, count: usize::MAX };
}

/// How predictions are written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OutputFormat {
    /// An object on each line.
    #[default]
    JsonLines,
    /// With a header. Text that a spreadsheet would take for a formula gets an apostrophe in front.
    Csv,
}

impl Instances {
    /// Files, folders or glob patterns like those of training. They need no label.
    pub fn files(files: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        let files = files.into_iter().map(Into::into).collect();
        Self {
            files,
            table: None,
            format: Format::Detect,
            is_headerless: false,
            keys: Vec::new(),
            output: OutputFormat::default(),
            share: Share::ALL,
        }
    }

    /// The rows of a table.
    pub fn table(table: Table) -> Self {
        Self { table: Some(table), ..Self::files(Vec::<PathBuf>::new()) }
    }

    /// A JSON object on each line.
    pub fn json_lines(file: impl Into<PathBuf>) -> Self {
        Self { format: Format::JsonLines, ..Self::files([file]) }
    }

    /// `{"instances": [...]}`
    pub fn json_request(file: impl Into<PathBuf>) -> Self {
        Self { format: Format::JsonRequest, ..Self::files([file]) }
    }

    /// Rows without a header, whose fields are in the order of the training files, with or without the label.
    /// For an imported model with one input of text, each line is an instance.
    pub fn text_lines(file: impl Into<PathBuf>) -> Self {
        Self { is_headerless: true, ..Self::files([file]) }
    }

    /// Writes the answers in this format.
    #[must_use]
    pub fn answered_as(self, output: OutputFormat) -> Self {
        Self { output, ..self }
    }

    /// Copies these fields from each row to its answer.
    #[must_use]
    pub fn with_keys(self, keys: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { keys: keys.into_iter().map(Into::into).collect(), ..self }
    }
}

/// How many rows had an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Predicted {
    /// The rows with a prediction.
    pub rows: u64,
    /// The rows whose line has an `error` instead, under `input.on_bad_row: skip`.
    pub bad_rows: u64,
}

/// The answers to some rows.
#[derive(Default)]
pub struct Answered {
    pub rows: usize,
    pub lines: Vec<u8>,
    pub faults: Faults,
    pub warnings: Vec<String>,
}

impl Answered {
    /// For a caller, to whom the first bad row is an error.
    pub fn into_values(self, context: &Context) -> Result<Vec<Value>> {
        self.warnings.iter().for_each(|warning| context.warn(warning));
        self.faults.first.map_or(Ok(()), Err)?;
        Ok(serde_json::Deserializer::from_slice(&self.lines).into_iter::<Value>().flatten().collect())
    }
}

pub fn key_clash(name: &str) -> Error {
    Error::spec(format!("the key {} has the name of an output", quoted(name)))
}

/// The member of a bad row's line.
pub fn write_error(reason: &Error, out: &mut Vec<u8>) {
    out.extend(format!("\"error\":{}", Value::from(reason.message())).as_bytes());
}

/// Answers numbered chunks on all threads, and writes their lines in order.
pub fn answer_files(
    context: &Context,
    (input, skip_limit): (Input, Option<u64>),
    instances: &Instances,
    answer: impl Fn(usize, Chunk) -> Result<Answered> + Send + Sync + 'static,
    write: &mut dyn FnMut(&[u8]) -> Result<()>,
) -> Result<(Predicted, Faults)> {
    let (files, pool) = (context.storage.expand(&instances.files)?, context.pool()?);
    let input = Input { table: instances.table.clone(), ..input };
    let mut sheet = (instances.output == OutputFormat::Csv).then(|| Sheet::new(skip_limit.is_some()));
    let (mut rows, mut faults) = (0, Faults::default());
    let share = instances.share;
    for answered in pool.pipeline(
        Chunks::new(input, files.clone()).enumerate().skip(share.first).step_by(share.step).take(share.count),
        4 * pool.threads(),
        move |(number, chunk)| answer(number, chunk?),
    ) {
        let answered = answered?;
        answered.warnings.iter().for_each(|warning| context.warn(warning));
        faults.add(&answered.faults, skip_limit)?;
        match &mut sheet {
            Some(sheet) => write(&sheet.rows(&answered.lines)?)?,
            None => write(&answered.lines)?,
        }
        rows += answered.rows as u64 - answered.faults.bad_rows;
        context.reading("predicting", rows)?;
    }
    if rows == 0 && (share.first == 0 || faults.bad_rows > 0) {
        return Err(faults.nothing_usable(&files));
    }
    Ok((Predicted { rows, bad_rows: faults.bad_rows }, faults))
}
