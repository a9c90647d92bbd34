//! One pass over the data: its fields, every label, and an even sample of its rows.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use estimo_data::{Batch, Chunk, Chunks, Header, Input, Rejects, Schema, Spelling, folded_name};
use estimo_error::{Error, ErrorKind, Result, is_url, offer, quoted};
use estimo_kernels::Isa;
use estimo_kernels::random::Random;
use estimo_model::spec::{InputSpec, trimmed};
use itertools::Itertools;

use super::Init;
use crate::Context;
use crate::rows::{self, Faults};

const MOST_CELLS: usize = 2_000_000;
const MOST_ROWS: usize = 100_000;
/// Past this many different labels, they are counted no further.
pub const MOST_LABELS: usize = 10_000;

#[derive(Default)]
pub struct Sample {
    /// Of the fields that were read. The label's is first.
    pub names: Vec<String>,
    /// The others, each with the reason.
    pub unread: Vec<(String, &'static str)>,
    /// All the names, if the files have no header.
    pub numbered: Option<Vec<String>>,
    /// In the files' order.
    pub rows: Vec<Row>,
    pub all_rows: u64,
    pub labels: BTreeMap<String, u64>,
    /// Those of the evaluation files.
    pub eval_labels: BTreeMap<String, u64>,
    /// The rows with no label.
    pub unlabelled: u64,
}

pub struct Row {
    /// Those with the lowest are kept.
    lot: u64,
    pub cells: Vec<Box<str>>,
    pub spelling: Spelling,
}

/// A copy of a stream, which could be read only once. Messages show its name.
fn keep_stream(path: &Path, folder: &Path, number: usize) -> Result<PathBuf> {
    let is_piped = path == Path::new("-");
    let copy = folder.join(if is_piped { "standard input".to_owned() } else { format!("pipe {number}") });
    let mut file = std::fs::File::create(&copy).map_err(|cause| Error::io("write", &copy, cause))?;
    let copied = match is_piped {
        true => std::io::copy(&mut std::io::stdin(), &mut file),
        false => std::fs::File::open(path).and_then(|mut pipe| std::io::copy(&mut pipe, &mut file)),
    };
    copied.and_then(|_| file.flush()).map(|()| copy).map_err(|cause| Error::io("keep a copy of", path, cause))
}

pub fn is_stream(path: &Path) -> bool {
    path == Path::new("-")
        || !is_url(path) && path.metadata().is_ok_and(|about| !about.is_file() && !about.is_dir())
}

struct Reader<'a> {
    context: &'a Context,
    settings: InputSpec,
    files: Vec<PathBuf>,
    isa: Isa,
}

impl Reader<'_> {
    fn input(&self, schema: Schema) -> Input {
        rows::input(self.context, &self.settings, schema, true)
    }

    /// With all its cells. The names in `hints` help to find the header.
    fn first_chunk(&self, header: Header, hints: Vec<String>) -> Result<Chunk> {
        let mut input = self.input(Schema { all_cells: Some(hints), ..Schema::default() });
        input.options.header = header;
        Chunks::new(input, self.files.clone()).next().unwrap_or_else(|| Err(rows::no_rows(&self.files)))
    }

    /// Whether the first row has a word above a column of numbers or dates. `None` if there is no such column.
    fn looks_headed(&self) -> Result<Option<bool>> {
        let chunk = self.first_chunk(Header::Numbered, Vec::new())?;
        let (spelling, (batch, _)) = (chunk.spelling(), chunk.parse(self.isa));
        let is_value =
            |cell: &[u8]| spelling.float(cell).is_ok() || estimo_data::Moment::readings(cell) != [None; 2];
        let verdicts = batch.columns.iter().filter_map(|column| {
            let mut cells = column.spans().iter().map(|span| span.of(&batch.text).trim_ascii());
            let (first, mut rest) = (cells.next()?, cells.filter(|cell| !cell.is_empty()).peekable());
            (rest.peek().is_some() && rest.all(is_value)).then(|| !is_value(first))
        });
        Ok(verdicts.max())
    }

    /// The fields, each with whether it is nested, and whether they had to be numbered.
    fn fields(&self, label: &str) -> Result<(Vec<(String, bool)>, bool)> {
        let has_label = |fields: &[(String, bool)]| {
            fields.iter().any(|(name, _)| folded_name(name) == folded_name(label))
        };
        let lacking = |fields: &[(String, bool)]| {
            Error::data(format!("the data has no field {}", quoted(label)))
                .with_hint(offer(label, fields.iter().map(|(name, _)| &**name)))
        };
        let is_number = label.strip_prefix(['c', 'C']).is_some_and(|digits| digits.parse::<u32>().is_ok());
        let headed = match self.first_chunk(self.settings.text.header, vec![label.to_owned()]) {
            Ok(chunk) if has_label(&chunk.fields()) => return Ok((chunk.fields(), false)),
            Ok(chunk) if !chunk.is_delimited() || self.settings.text.names.is_some() => {
                return Err(lacking(&chunk.fields()));
            }
            Ok(chunk) => chunk.fields(),
            Err(cause) => return Err(cause),
        };
        let numbered = self.first_chunk(Header::Numbered, Vec::new())?.fields();
        match self.looks_headed()? {
            Some(false) | None if has_label(&numbered) => Ok((numbered, true)),
            looks @ (Some(false) | None) if is_number || looks.is_some() => Err(lacking(&numbered).with_hint(format!(
                "the file seems to have no header, so its fields are `c1` to `c{}`; --set 'input.names=[...]' gives them other names",
                numbered.len()
            ))),
            _ => Err(lacking(&headed)),
        }
    }

    fn pass(
        &self,
        input: Input,
        files: Vec<PathBuf>,
        mut take: impl FnMut(&Batch, &Rejects, Spelling),
    ) -> Result<()> {
        let (pool, isa) = (self.context.pool()?, self.isa);
        let parse = move |chunk: Result<Chunk>| chunk.map(|chunk| (chunk.spelling(), chunk.parse(isa)));
        let (mut faults, mut rows) = (Faults::default(), 0);
        for parsed in pool.pipeline(Chunks::new(input, files.clone()), 4 * pool.threads(), parse) {
            let (spelling, (batch, rejects)) = parsed?;
            faults.add(&Faults::new(&rejects, Vec::new()), self.settings.skip_limit)?;
            take(&batch, &rejects, spelling);
            rows += batch.rows as u64;
            self.context.reading("reading", rows)?;
        }
        faults.warn_of_bad_rows(self.context, "the data");
        if rows == faults.bad_rows { Err(faults.nothing_usable(&files)) } else { Ok(()) }
    }
}

fn cell(batch: &Batch, column: usize, row: usize) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(trimmed(batch.columns[column].spans()[row].of(&batch.text)))
}

/// `None` is a class like any other in a label of words.
pub fn is_missing_label(label: &str) -> bool {
    estimo_data::is_missing(label.as_bytes()) && !label.eq_ignore_ascii_case("none")
}

fn count_label(counts: &mut BTreeMap<String, u64>, unlabelled: &mut u64, label: &str) {
    let has_room = counts.len() <= MOST_LABELS;
    match counts.get_mut(label) {
        Some(count) => *count += 1,
        None if is_missing_label(label) => *unlabelled += 1,
        None => counts.extend(has_room.then(|| (label.to_owned(), 1))),
    }
}

impl Sample {
    pub fn labelled(&self) -> u64 {
        self.all_rows.saturating_sub(self.unlabelled).max(self.rows.len() as u64)
    }

    /// Sorts the fields into those to read and the others.
    fn of_fields(init: &Init, fields: &[(String, bool)]) -> Result<Self> {
        let find = |wanted: &String| {
            let exact = fields.iter().find(|(name, _)| name == wanted);
            let found =
                exact.or_else(|| fields.iter().find(|(name, _)| folded_name(name) == folded_name(wanted)));
            found.map(|(name, _)| name).ok_or_else(|| {
                Error::data(format!("the data has no field {} to ignore", quoted(wanted)))
                    .with_hint(offer(wanted, fields.iter().map(|(name, _)| &**name)))
            })
        };
        let (label, ignored): (_, Vec<_>) =
            (find(&init.label)?, init.ignored.iter().map(find).try_collect()?);
        let repeats = fields.iter().map(|(name, _)| name).counts();
        let mut sample = Self { names: vec![label.clone()], ..Self::default() };
        let named = fields.iter().rposition(|(name, _)| !name.is_empty()).map_or(0, |last| last + 1);
        for (name, is_nested) in fields[..named].iter().unique().filter(|(name, _)| name != label) {
            let reason = match name {
                _ if ignored.contains(&name) => "you asked for that",
                _ if name.is_empty() || name.starts_with("__index_level_") => "it has no name",
                _ if repeats[name] > 1 => "several columns have this name; `input.names` can tell them apart",
                _ if *is_nested => "it holds objects, not values",
                _ => {
                    sample.names.push(name.clone());
                    continue;
                }
            };
            sample.unread.push((name.clone(), reason));
        }
        Ok(sample)
    }

    fn fill(&mut self, reader: &Reader) -> Result<()> {
        let wanted = (MOST_CELLS / self.names.len()).clamp(200, MOST_ROWS);
        let schema = Schema {
            fields: self.names.iter().map(|name| rows::text_field(name)).collect(),
            ..Schema::default()
        };
        let (mut random, mut highest_lot) = (Random::keyed(&[0]), u64::MAX);
        reader.pass(reader.input(schema), reader.files.clone(), |batch, rejects, spelling| {
            for row in (0..batch.rows).filter(|&row| !rejects.contains(row)) {
                count_label(&mut self.labels, &mut self.unlabelled, &cell(batch, 0, row));
                self.all_rows += 1;
                let lot = random.bits();
                if lot <= highest_lot && !is_missing_label(&cell(batch, 0, row)) {
                    let cells = (0..self.names.len()).map(|column| cell(batch, column, row).into()).collect();
                    self.rows.push(Row { lot, cells, spelling });
                }
            }
            if self.rows.len() > wanted + wanted / 4 {
                highest_lot -= highest_lot / 4;
                self.rows.retain(|row| row.lot <= highest_lot);
            }
        })
    }
}

pub fn read(init: &Init, settings: InputSpec) -> Result<Sample> {
    let (context, mut files) = (&init.context, init.context.storage.expand(&init.files)?);
    let mut copies = None;
    for (number, file) in files.iter_mut().enumerate().filter(|(_, file)| is_stream(file)) {
        let folder = match &copies {
            Some(folder) => folder,
            None => copies.insert(
                tempfile::tempdir().map_err(|cause| Error::io("write in", &std::env::temp_dir(), cause))?,
            ),
        };
        *file = keep_stream(file, folder.path(), number + 1)?;
    }
    read_files(init, Reader { context, settings, files, isa: Isa::detect()? }).map_err(
        |cause| match &copies {
            Some(folder) if cause.kind() != ErrorKind::Interrupted => {
                let error = Error::new(
                    cause.kind(),
                    cause.message().replace(&format!("{}/", folder.path().display()), ""),
                );
                cause.hint().into_iter().fold(error, Error::with_hint)
            }
            _ => cause,
        },
    )
}

fn read_files(init: &Init, mut reader: Reader) -> Result<Sample> {
    let (fields, is_numbered) = reader.fields(&init.label)?;
    let mut sample = Sample::of_fields(init, &fields)?;
    if is_numbered {
        sample.numbered = Some(fields.into_iter().map(|(name, _)| name).collect());
        reader.settings.text.names.clone_from(&sample.numbered);
    }
    sample.fill(&reader)?;
    let mut eval_files = reader.context.storage.expand(&init.eval_files)?;
    eval_files.retain(|file| !is_stream(file));
    if !eval_files.is_empty() {
        let schema = Schema { fields: vec![rows::text_field(&sample.names[0])], ..Schema::default() };
        let input = rows::input(reader.context, &reader.settings, schema, false);
        let mut unlabelled = 0;
        reader.pass(input, eval_files, |batch, rejects, _| {
            for row in (0..batch.rows).filter(|&row| !rejects.contains(row)) {
                count_label(&mut sample.eval_labels, &mut unlabelled, &cell(batch, 0, row));
            }
        })?;
        sample.unlabelled = sample.unlabelled.max(unlabelled);
    }
    Ok(sample)
}
