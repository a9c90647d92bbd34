//! From the text of cells to a typed column. Every text format goes through here, so they cannot disagree.

use estimo_error::{Error, Result, quoted};
use memchr::memmem::Finder;

use crate::numbers::{Decimal, parse_float, parse_integer, short_digits};
use crate::{Column, Field, Kind, MISSING_INTEGER, Rejects, Span, Values};

/// One field's cells. There is one for each row, unless `offsets` says where each row's start.
pub struct Cells {
    pub spans: Vec<Span>,
    pub offsets: Option<Vec<u32>>,
}

impl Cells {
    pub fn into_column(self, text: &[u8], field: &Field, decimal: Decimal, rejects: &mut Rejects) -> Column {
        let Cells { spans, offsets } = match &field.split {
            Some(separator) => self.split(text, separator),
            None => self,
        };
        let cells = Column { values: Values::Text(spans), offsets };
        let values = match field.kind {
            Kind::Text | Kind::Key => return cells,
            Kind::Integer => Values::Integers(convert(
                &cells,
                text,
                field,
                rejects,
                MISSING_INTEGER,
                i64::from,
                parse_integer,
            )),
            Kind::Float => Values::Floats(convert(
                &cells,
                text,
                field,
                rejects,
                f32::NAN,
                |whole| whole as f32,
                |cell| parse_float(cell, decimal),
            )),
        };
        Column { values, ..cells }
    }

    /// An empty cell has no values. Empty values between separators are kept, as TensorFlow keeps them.
    fn split(self, text: &[u8], separator: &str) -> Cells {
        let finder = Finder::new(separator);
        let cells = Column { values: Values::Text(self.spans), offsets: self.offsets };
        let rows = cells.offsets.as_ref().map_or(cells.spans().len(), |offsets| offsets.len() - 1);
        let (mut spans, mut offsets) = (Vec::with_capacity(2 * rows), Vec::with_capacity(rows + 1));
        offsets.push(0);
        for row in 0..rows {
            let of_row = &cells.spans()[cells.range(row)];
            for cell in
                of_row.iter().filter(|cell| of_row.len() > 1 || !cell.of(text).trim_ascii().is_empty())
            {
                let mut start = cell.start;
                let ends = finder.find_iter(cell.of(text)).map(|at| cell.start + at as u32);
                for end in ends.chain([cell.end]) {
                    // A run of spaces is one separator, and padding is none.
                    if end > start || separator != " " {
                        spans.push(Span { start, end });
                    }
                    start = end + separator.len() as u32;
                }
            }
            offsets.push(spans.len() as u32);
        }
        Cells { spans, offsets: Some(offsets) }
    }
}

#[inline]
fn convert<T: Copy>(
    cells: &Column,
    text: &[u8],
    field: &Field,
    rejects: &mut Rejects,
    missing: T,
    from_digits: impl Fn(u32) -> T,
    parse: impl Fn(&[u8]) -> Result<T>,
) -> Vec<T> {
    let parsed = cells.spans().iter().enumerate().map(|(at, span)| {
        if let Some(whole) = short_digits(text, *span) {
            return [from_digits(whole), missing][usize::from(span.start == span.end)];
        }
        parse(span.of(text)).unwrap_or_else(|cause| {
            let cause = match span.of(text).trim_ascii().eq_ignore_ascii_case(field.name.as_bytes()) {
                true => {
                    cause.with_hint("this line looks like a header; give each file on its own, not joined")
                }
                false => cause,
            };
            rejects.reject(cells.row_of(at), Some(&field.name), cause);
            missing
        })
    });
    parsed.collect()
}

/// Rejects the rows whose cell is not UTF-8, whose ids would differ from those of the same word elsewhere.
pub fn check_encoding(spans: &[Span], text: &[u8], field: &Field, rejects: &mut Rejects) {
    for (row, span) in
        spans.iter().enumerate().filter(|(_, span)| std::str::from_utf8(span.of(text)).is_err())
    {
        let cause = Error::data(format!("{} is not UTF-8", quoted(span.of(text))))
            .with_hint("save the file as UTF-8, or set `input.encoding`, for example to windows-1252");
        rejects.reject(row, Some(&field.name), cause);
    }
}
