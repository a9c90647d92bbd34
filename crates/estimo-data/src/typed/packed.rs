//! A chunk of Arrow's columns as bytes, which can wait in a spool and are quick to make a batch of.
//!
//! Each field has a [`Heading`], the ends of its rows if they are lists, and its values. Text is its lengths, and then
//! its bytes. Numbers have 32 bits there. An appendix has those fields again whose numbers need 64, each after the
//! place of its heading, and the chunk ends with the place of the appendix.
//!
//! The form is never stored, but a trainer's state has a hash of what [`without_appendix`] gives.

use std::ops::Range;

use arrow_array::{Array, ArrayRef};
use estimo_error::{Error, Result, quoted};
use itertools::Itertools;

use super::{Given, arrow, wanted_fields};
use crate::names::{MOST_FIELDS, Names};
use crate::{Batch, Column, Field, Kind, Rejects, Schema, Span, Spelling, Values};

/// Spans have 32 bits.
const LARGEST_CHUNK: usize = 1 << 30;

const FLOATS: u8 = 0;
const INTEGERS: u8 = 1;
/// Each length has one byte.
const SHORT_TEXT: u8 = 2;
const LONG_TEXT: u8 = 3;

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Heading {
    count: u32,
    form: u8,
    is_list: u8,
    is_numeric: u8,
    padding: u8,
}

/// The columns of one file.
pub struct Columns {
    /// Of those that hold values or lists of them.
    pub names: Vec<String>,
    /// All, each with whether it holds something else.
    pub described: Vec<(String, bool)>,
    pub fields: Vec<Field>,
}

/// Buffers that serve one chunk after another.
#[derive(Default)]
pub struct Packer {
    ends: Vec<u32>,
    lengths: Vec<u32>,
    text: Vec<u8>,
    doubles: Vec<f64>,
    appendix: Vec<u8>,
}

impl Packer {
    /// Appends some rows of a column.
    pub fn pack(
        &mut self,
        array: &ArrayRef,
        rows: Range<usize>,
        field: &Field,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        self.ends.clear();
        let (values, places) = arrow::flatten(array, rows, &mut self.ends);
        let (start, is_list) = (out.len(), !self.ends.is_empty());
        out.extend([0; size_of::<Heading>()]);
        out.extend(bytemuck::cast_slice(&self.ends));
        // A lone number in a field of lists goes as text, which knows that a null is no value.
        let takes_numbers = field.is_number() && (is_list || field.split.is_none());
        let form = match field.kind {
            Kind::Float if takes_numbers && arrow::floats(&*values, places.clone(), out) => FLOATS,
            Kind::Float if takes_numbers && arrow::doubles(&*values, places.clone(), &mut self.doubles) => {
                self.pack_doubles(start, out)
            }
            // Their text would not show that they had only 32 bits.
            Kind::Integer if takes_numbers && arrow::large_floats(&*values, places.clone(), out) => FLOATS,
            Kind::Integer if takes_numbers && arrow::integers(&*values, places.clone(), out) => INTEGERS,
            _ if arrow::short_texts(&*values, places.clone(), &mut self.text, out) => SHORT_TEXT,
            _ => self.pack_text(&*values, places.clone(), out),
        };
        if out.len() + self.appendix.len() > LARGEST_CHUNK {
            return Err(Error::data("512 of its rows are over the limit of 1 GiB"));
        }
        let is_numeric = values.data_type().is_numeric().into();
        let heading =
            Heading { count: places.len() as u32, form, is_list: is_list.into(), is_numeric, padding: 0 };
        out[start..][..size_of::<Heading>()].copy_from_slice(bytemuck::bytes_of(&heading));
        Ok(())
    }

    /// Ends a chunk, after its last field.
    pub fn finish(&mut self, out: &mut Vec<u8>) {
        let place = out.len();
        out.append(&mut self.appendix);
        out.extend(place.to_ne_bytes());
    }

    fn pack_doubles(&mut self, heading_place: usize, out: &mut Vec<u8>) -> u8 {
        out.extend(self.doubles.iter().flat_map(|&value| (value as f32).to_ne_bytes()));
        let fits = |value: f64| (f64::from(value as f32) == value) | value.is_nan();
        if !self.doubles.iter().fold(true, |all, &value| all & fits(value)) {
            self.appendix.extend(heading_place.to_ne_bytes());
            self.appendix.extend(bytemuck::cast_slice(&self.doubles));
        }
        FLOATS
    }

    fn pack_text(&mut self, values: &dyn Array, places: Range<usize>, out: &mut Vec<u8>) -> u8 {
        self.lengths.clear();
        self.text.clear();
        arrow::texts(values, places, &mut self.text, &mut self.lengths);
        let is_short = self.lengths.iter().fold(0, |all, length| all | length) < 256;
        match is_short {
            true => out.extend(self.lengths.iter().map(|&length| length as u8)),
            false => out.extend(bytemuck::cast_slice(&self.lengths)),
        }
        out.extend(&self.text);
        if is_short { SHORT_TEXT } else { LONG_TEXT }
    }
}

pub fn without_appendix(chunk: &[u8]) -> &[u8] {
    &chunk[..chunk.last_chunk().map_or(0, |&place| usize::from_ne_bytes(place))]
}

struct Unpacker<'a> {
    bytes: &'a [u8],
    at: usize,
    /// What is left of it.
    appendix: &'a [u8],
}

impl<'a> Unpacker<'a> {
    fn take(&mut self, length: usize) -> &'a [u8] {
        self.at += length;
        &self.bytes[self.at - length..self.at]
    }

    fn values<T: bytemuck::Pod>(&mut self, count: usize) -> Vec<T> {
        bytemuck::pod_collect_to_vec(self.take(count * size_of::<T>()))
    }

    fn spans(&mut self, lengths: impl Iterator<Item = u32>) -> Values {
        let mut end = self.at as u32;
        let spans = lengths.map(|length| {
            end += length;
            Span { start: end - length, end }
        });
        let spans = spans.collect();
        self.at = end as usize;
        Values::Text(spans)
    }

    fn floats(&mut self, heading_place: usize, count: usize) -> Vec<f64> {
        let (floats, _) = self.take(count * size_of::<f32>()).as_chunks();
        let Some(rest) = self.appendix.strip_prefix(&heading_place.to_ne_bytes()) else {
            return floats.iter().map(|&bytes| f32::from_ne_bytes(bytes).into()).collect();
        };
        let (doubles, rest) = rest.split_at(count * size_of::<f64>());
        self.appendix = rest;
        bytemuck::pod_collect_to_vec(doubles)
    }

    fn next(&mut self, rows: usize) -> Given {
        let heading_place = self.at;
        let heading: Heading = bytemuck::pod_read_unaligned(self.take(size_of::<Heading>()));
        let (offsets, count) = ((heading.is_list > 0).then(|| self.values(rows + 1)), heading.count as usize);
        let values = match heading.form {
            FLOATS => Values::Floats(self.floats(heading_place, count)),
            INTEGERS => Values::Integers(self.values(count)),
            SHORT_TEXT => {
                let lengths = self.take(count);
                self.spans(lengths.iter().map(|&length| length.into()))
            }
            _ => {
                let lengths = self.values(count);
                self.spans(lengths.into_iter())
            }
        };
        Given { column: Column { values, offsets }, is_numeric: heading.is_numeric > 0 }
    }
}

impl Columns {
    /// Also gives each field's place among Arrow's columns. `among` is how messages call those.
    pub fn bind(theirs: &arrow_schema::Schema, schema: &Schema, among: &str) -> Result<(Self, Vec<usize>)> {
        let all = theirs.fields();
        if all.len() > MOST_FIELDS {
            return Err(Error::data(format!("{among} has over {MOST_FIELDS} fields")));
        }
        let described = all
            .iter()
            .map(|field| (field.name().clone(), !arrow::is_readable(field.data_type())))
            .collect_vec();
        // pandas keeps a table's index so.
        let is_data = |(name, is_nested): &&(String, bool)| !is_nested && !name.starts_with("__index_level_");
        let names = described.iter().filter(is_data).map(|(name, _)| name.clone()).collect_vec();
        let (fields, every_name) =
            (wanted_fields(schema, &names), described.iter().map(|(name, _)| name.clone()).collect_vec());
        let known = Names::new(&every_name);
        let position = |field: &Field| match known.position(&field.name, among)? {
            at if described[at].1 => Err(Error::data(format!(
                "the field {} has the type {}",
                quoted(&field.name),
                quoted(all[at].data_type().to_string())
            ))
            .with_hint("a field holds text, numbers, booleans or dates, or lists of them")),
            at => Ok(at),
        };
        let positions: Vec<usize> = fields.iter().map(position).try_collect()?;
        Ok((Self { names, described, fields }, positions))
    }

    pub fn parse(
        &self,
        mut text: Vec<u8>,
        rows: usize,
        spelling: Spelling,
        mut rejects: Rejects,
    ) -> (Batch, Rejects) {
        let appendix = &text[without_appendix(&text).len()..text.len() - size_of::<usize>()];
        let mut unpacker = Unpacker { bytes: &text, at: 0, appendix };
        let given: Vec<Given> = self.fields.iter().map(|_| unpacker.next(rows)).collect();
        let columns = given.into_iter().zip(&self.fields);
        let columns = columns
            .map(|(given, field)| given.into_column(&mut text, rows, field, spelling, &mut rejects))
            .collect();
        (Batch { rows, text, columns }, rejects)
    }
}
