//! Records of `tf.Example`. A feature that one lacks is a missing value.

use std::ops::Range;

use estimo_error::{Error, Result, nearest};
use estimo_formats::example::{self, Feature};
use estimo_formats::proto::DataType;
use estimo_formats::records;
use estimo_formats::wire::Malformed;
use hashbrown::{HashMap, HashSet};

use super::{Given, wanted_fields};
use crate::cutter::Cut;
use crate::names::{MOST_FIELDS, Names};
use crate::{Batch, Column, Field, Kind, Rejects, Schema, Span, Spelling, Values};

/// The features of one file.
pub struct Features {
    /// Those of its first records, sorted.
    pub names: Vec<String>,
    /// Each with its slot.
    fields: Vec<(Field, usize)>,
    /// A number for each feature that is read.
    slots: HashMap<Vec<u8>, usize>,
}

fn malformed(_: Malformed) -> Error {
    Error::data("it is not a tf.Example")
}

impl Features {
    pub fn bind(first_records: &[u8], schema: &Schema) -> Result<Self> {
        let mut seen = HashSet::new();
        for data in records::split(first_records).filter_map(records::data) {
            // Parsing says which record is wrong.
            let _ = example::read(data, |name, _| seen.extend([name]));
        }
        if seen.len() > MOST_FIELDS {
            return Err(Error::data(format!("its records have over {MOST_FIELDS} features")));
        }
        let names: Vec<String> =
            itertools::sorted(seen).map(|name| String::from_utf8_lossy(name).into_owned()).collect();
        let (known, mut slots, mut fields) = (Names::new(&names), HashMap::new(), Vec::new());
        let wanted: Vec<String> = schema.fields.iter().map(|field| field.name.clone()).collect();
        let wanted = Names::new(&wanted);
        for field in wanted_fields(schema, &names) {
            let unread = || names.iter().map(String::as_str).filter(|name| !wanted.has(name));
            let name = match known.find(&field.name)? {
                Some(at) => &names[at],
                // A rare feature may come later, but a label cannot, and one with a near name is more likely a slip.
                None if !names.is_empty()
                    && (field.kind == Kind::Any
                        || nearest(&field.name, unread()).is_some() && !field.has_default) =>
                {
                    return Err(known.lacking(&field.name, "the first records' set of features"));
                }
                None => &field.name,
            };
            let next = slots.len();
            let slot = *slots.entry(name.clone().into_bytes()).or_insert(next);
            fields.push((field, slot));
        }
        Ok(Self { names, fields, slots })
    }

    pub fn parse(
        &self,
        mut text: Vec<u8>,
        cut: &Cut,
        spelling: Spelling,
        mut rejects: Rejects,
    ) -> (Batch, Rejects) {
        let mut builders: Vec<Builder> =
            self.fields.iter().map(|(field, _)| Builder::new(field, cut.rows)).collect();
        let mut scratch = Scratch {
            source: text.as_ptr_range(),
            spelled: Vec::new(),
            floats: Vec::new(),
            integers: Vec::new(),
        };
        // A writer keeps one order, so the last record's names are the best guess.
        let (mut found, mut order) = (vec![None; self.slots.len()], Vec::<(&[u8], Option<usize>)>::new());
        for (row, record) in records::split(&text).take(cut.rows).enumerate() {
            found.fill(None);
            let mut at = 0;
            let take = |name, feature| {
                if order.get(at).is_none_or(|(guess, _)| *guess != name) {
                    order.resize(order.len().max(at + 1), (&[], None));
                    order[at] = (name, self.slots.get(name).copied());
                }
                order[at].1.into_iter().for_each(|slot| found[slot] = feature);
                at += 1;
            };
            let damaged = || {
                let offset = cut.offset + scratch.span(record).start as u64;
                Error::damaged(format!("the record at byte {offset} does not match its checksum"))
            };
            if let Err(cause) = records::data(record)
                .ok_or_else(damaged)
                .and_then(|data| example::read(data, take).map_err(malformed))
            {
                rejects.reject(row, None, cause);
            }
            for ((field, slot), builder) in self.fields.iter().zip(&mut builders) {
                if let Some(Err(cause)) =
                    found[*slot].map(|feature| builder.push(feature, field, spelling, &mut scratch))
                {
                    rejects.reject(row, Some(&field.name), cause);
                }
                builder.end_row();
            }
        }
        let rows = builders.first().map_or(cut.rows, |builder| builder.offsets.len() - 1);
        text.extend(scratch.spelled);
        let columns = builders.into_iter().zip(&self.fields).map(|(builder, (field, _))| {
            let Builder { values, offsets, is_numeric } = builder;
            Given { column: Column { values, offsets: Some(offsets) }, is_numeric }.into_column(
                &mut text,
                rows,
                field,
                spelling,
                &mut rejects,
            )
        });
        let columns = columns.collect();
        (Batch { rows, text, columns }, rejects)
    }
}

struct Scratch {
    source: Range<*const u8>,
    /// Numbers as text, which will follow the records in the batch.
    spelled: Vec<u8>,
    floats: Vec<f32>,
    integers: Vec<i64>,
}

impl Scratch {
    fn span(&self, part: &[u8]) -> Span {
        let start = part.as_ptr().addr() - self.source.start.addr();
        Span::new(start..start + part.len())
    }

    /// Calls `take` with the text of each number in a feature, and the place where that will be.
    fn spell(&mut self, feature: Feature, mut take: impl FnMut(&[u8], Span)) -> Result<(), Malformed> {
        use std::io::Write;
        self.floats.clear();
        self.integers.clear();
        match feature.dtype {
            DataType::Float => feature.floats(&mut self.floats)?,
            _ => feature.integers(&mut self.integers)?,
        }
        let base = self.source.end.addr() - self.source.start.addr();
        for at in 0..self.floats.len() + self.integers.len() {
            let start = self.spelled.len();
            let _ = match self.floats.get(at) {
                Some(float) if float.is_nan() => Ok(()),
                Some(float) => write!(self.spelled, "{float:?}"),
                None => write!(self.spelled, "{}", self.integers[at]),
            };
            take(&self.spelled[start..], Span::new(base + start..base + self.spelled.len()));
        }
        Ok(())
    }
}

struct Builder {
    values: Values,
    offsets: Vec<u32>,
    is_numeric: bool,
}

impl Builder {
    fn new(field: &Field, rows: usize) -> Self {
        let values = match field.kind {
            Kind::Float if field.is_number() => Values::Floats(Vec::with_capacity(rows)),
            Kind::Integer if field.is_number() => Values::Integers(Vec::with_capacity(rows)),
            _ => Values::Text(Vec::with_capacity(rows)),
        };
        let mut offsets = Vec::with_capacity(rows + 1);
        offsets.push(0);
        Self { values, offsets, is_numeric: false }
    }

    #[inline]
    fn end_row(&mut self) {
        self.offsets.push(match &self.values {
            Values::Text(spans) => spans.len(),
            Values::Integers(integers) => integers.len(),
            Values::Floats(floats) => floats.len(),
        } as u32);
    }

    #[inline]
    fn push(
        &mut self,
        feature: Feature,
        field: &Field,
        spelling: Spelling,
        scratch: &mut Scratch,
    ) -> Result<()> {
        match (&mut self.values, feature.dtype) {
            (Values::Text(spans), DataType::String) => feature.texts(|text| spans.push(scratch.span(text))),
            (Values::Floats(floats), DataType::Float) => feature.floats(floats),
            (Values::Integers(integers), DataType::Int64) => feature.integers(integers),
            (Values::Floats(floats), DataType::Int64) => {
                scratch.integers.clear();
                let read = feature.integers(&mut scratch.integers);
                floats.extend(scratch.integers.iter().map(|&integer| integer as f32));
                read
            }
            _ => return self.push_other(feature, field, spelling, scratch),
        }
        .map_err(malformed)
    }

    /// A feature of another type than the field's.
    fn push_other(
        &mut self,
        feature: Feature,
        field: &Field,
        spelling: Spelling,
        scratch: &mut Scratch,
    ) -> Result<()> {
        let mut outcome = Ok(());
        let mut take = |text: &[u8], span: Span| {
            let text = String::from_utf8_lossy(text);
            let parts: Vec<&str> = match &field.split {
                Some(separator) => text.split(&**separator).filter(|_| !text.trim().is_empty()).collect(),
                None => vec![&text],
            };
            let pushed = match &mut self.values {
                Values::Floats(floats) => parts
                    .iter()
                    .try_for_each(|part| spelling.float(part.as_bytes()).map(|float| floats.push(float))),
                Values::Integers(integers) => parts.iter().try_for_each(|part| {
                    spelling.integer(part.as_bytes()).map(|integer| integers.push(integer))
                }),
                Values::Text(_) if field.kind == Kind::Text => {
                    let found =
                        if feature.dtype == DataType::Float { "a float list" } else { "an int64 list" };
                    Err(Error::data(format!("the feature is {found}, but its column takes bytes"))
                        .with_hint("give the column `dtype: int64`, or write the feature as bytes"))
                }
                Values::Text(spans) => {
                    spans.push(span);
                    Ok(())
                }
            };
            outcome = std::mem::replace(&mut outcome, Ok(())).and(pushed);
        };
        self.is_numeric |= feature.dtype != DataType::String;
        match feature.dtype {
            DataType::String => feature.texts(|text| take(text, Span::default())),
            _ => scratch.spell(feature, take),
        }
        .map_err(malformed)?;
        outcome
    }
}
