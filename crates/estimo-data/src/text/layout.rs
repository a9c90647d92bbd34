//! Finding a file's delimiter and header, and binding its columns to the schema by name.

use estimo_error::{Error, Result, listed, nearest, quoted};

use super::record::Dialect;
use super::{Header, TextOptions};
use crate::Schema;
use crate::numbers::Decimal;

/// How many rows of titles and notes may stand above the header.
const TITLE_ROWS: usize = 20;
const MOST_FIELDS: usize = 100_000;

/// The layout of one file.
pub struct Table {
    pub dialect: Dialect,
    pub decimal: Decimal,
    pub names: Vec<String>,
    pub has_header: bool,
    /// The cells in every row.
    pub width: usize,
    /// The cell that holds each field of the schema.
    pub positions: Vec<usize>,
    /// The bytes and lines before the first row.
    pub preamble: (usize, u64),
}

/// One of the first rows, as it reads under one delimiter.
struct Candidate<'a> {
    dialect: &'a Dialect,
    number: usize,
    cells: Vec<String>,
    end: (usize, u64),
}

fn same_name(a: &str, b: &str) -> bool {
    a.trim().chars().flat_map(char::to_lowercase).eq(b.trim().chars().flat_map(char::to_lowercase))
}

fn named_width(cells: &[String]) -> usize {
    cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
}

impl Table {
    /// `None` for a file with no rows at all.
    pub fn find(head: &[u8], is_all: bool, options: &TextOptions, schema: &Schema) -> Result<Option<Self>> {
        if head[..head.len().min(1024)].contains(&0) {
            return Err(Error::data("this is not a text file, or is UTF-16 without a byte-order mark")
                .with_hint("estimo reads CSV, TSV and JSON Lines, plain or in gzip"));
        }
        let dialect = |delimiter| Dialect {
            delimiter,
            quotes: !options.ignore_quotes,
            comment: options.comment.clone(),
            keeps_empty_rows: schema.allows_empty_row,
        };
        let delimiters = options.delimiter.map_or(b",\t;|".to_vec(), |delimiter| vec![delimiter]);
        let dialects: Vec<Dialect> = delimiters.into_iter().map(dialect).collect();
        let mut candidates = Vec::new();
        for dialect in &dialects {
            for (number, (offset, lines, record)) in
                dialect.rows(head, is_all).take(TITLE_ROWS + 2).enumerate()
            {
                let text = &head[offset..][..record.length];
                if memchr::memchr_iter(dialect.delimiter, text).count() >= MOST_FIELDS {
                    return Err(Error::data(format!("line {} has over {MOST_FIELDS} fields", lines + 1)));
                }
                let end = (offset + record.consumed, lines + record.lines);
                candidates.push(Candidate { dialect, number, cells: dialect.cells(text), end });
            }
        }
        candidates.sort_by_key(|candidate| candidate.number);
        if candidates.is_empty() {
            return Ok(None);
        }

        let has = |cells: &[String], name: &str| cells.iter().any(|cell| same_name(cell, name));
        let lacking =
            |cells: &[String]| schema.fields.iter().filter(|field| !has(cells, &field.name)).count();
        let optional =
            |cells: &[String]| schema.all_cells.iter().flatten().filter(|name| has(cells, name)).count();
        let fit = |candidate: &&Candidate| {
            (lacking(&candidate.cells), std::cmp::Reverse(optional(&candidate.cells)))
        };
        let header = candidates.iter().min_by_key(fit).unwrap_or(&candidates[0]);
        let is_header = lacking(&header.cells) == 0 && schema.fields.len() + optional(&header.cells) > 0;
        let (first, names, has_header) = match &options.names {
            None => (header, header.cells.clone(), true),
            Some(_) if is_header && options.header == Header::Accept => (header, header.cells.clone(), true),
            Some(_) if is_header && options.header == Header::Refuse => {
                return Err(Error::data(format!(
                    "line {} looks like a header, but `input.names` is set",
                    header.end.1
                ))
                .with_hint(
                    "remove `input.names` to use the header, or set `input.header: true` to skip it",
                ));
            }
            Some(names) => {
                let (first, names) = fit_names(&candidates, names, schema);
                (first, names, options.header == Header::Replace)
            }
        };

        // Spreadsheets end every row with the same empty cells, which the header may or may not have.
        let number = first.number + usize::from(has_header);
        let row = candidates
            .iter()
            .find(|row| row.number == number && row.dialect.delimiter == first.dialect.delimiter);
        let named = named_width(&names);
        let padded = row.filter(|row| row.cells.len() >= named && named_width(&row.cells) <= named);
        Ok(Some(Self {
            dialect: first.dialect.clone(),
            decimal: options.decimal,
            width: padded.map_or(names.len(), |row| row.cells.len()),
            positions: schema
                .fields
                .iter()
                .map(|field| position(&names, &field.name, options))
                .collect::<Result<_>>()?,
            preamble: if has_header { first.end } else { (0, 0) },
            has_header,
            names,
        }))
    }
}

/// The delimiter under which the first row has as many cells as `names`, with or without the spare ones.
fn fit_names<'a>(
    rows: &'a [Candidate],
    names: &[String],
    schema: &Schema,
) -> (&'a Candidate<'a>, Vec<String>) {
    let firsts = || rows.iter().filter(|row| row.number == 0);
    let without =
        |count: usize| names.iter().filter(|name| !schema.spare[..count].contains(name)).cloned().collect();
    let mut choices = (0..=schema.spare.len()).map(without);
    let fitting =
        choices.find_map(|names: Vec<_>| Some((firsts().find(|row| row.cells.len() == names.len())?, names)));
    fitting.unwrap_or_else(|| {
        (firsts().rev().max_by_key(|row| row.cells.len()).unwrap_or(&rows[0]), names.to_vec())
    })
}

fn position(names: &[String], wanted: &str, options: &TextOptions) -> Result<usize> {
    let matching = |same: fn(&str, &str) -> bool| -> Vec<usize> {
        (0..names.len()).filter(|&at| same(&names[at], wanted)).collect()
    };
    let exact = matching(|a, b| a == b);
    match if exact.is_empty() { matching(same_name) } else { exact }[..] {
        [only] => Ok(only),
        [first, second, ..] => {
            let places = format!("columns {} and {}", first + 1, second + 1);
            Err(Error::data(format!("{} names both {places}", quoted(wanted))).with_hint(
                "rename one, or give every column a name in `input.names` with `input.header: true`",
            ))
        }
        [] => {
            let among = if options.names.is_some() { "`input.names`" } else { "the header" };
            let hint = match nearest(wanted, names.iter().map(String::as_str)) {
                Some(name) => {
                    format!("did you mean {}? A column's `source` names the field it reads", quoted(name))
                }
                None => "if the file has no header, list its fields in `input.names`".to_owned(),
            };
            let message =
                format!("the field {} is not in {among}, which has {}", quoted(wanted), listed(names));
            Err(Error::data(message).with_hint(hint))
        }
    }
}
