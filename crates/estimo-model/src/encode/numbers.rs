//! From a numeric field to the values that a model takes.

use std::sync::LazyLock;

use estimo_data::{Batch, Field, Kind, Rejects, Schema};
use estimo_error::Error;

use crate::spec::{Normalize, Number};

/// Most counts are small, and a logarithm costs as much as parsing one.
static SMALL_LOGS: LazyLock<[f32; 2048]> =
    LazyLock::new(|| std::array::from_fn(|count| (count as f32).ln_1p()));

pub struct NumberReader {
    pub number: Number,
    field: usize,
    /// What is wrong with a missing value that has no default.
    missing: Error,
}

impl NumberReader {
    pub fn new(number: &Number, schema: &mut Schema) -> Self {
        let (split, has_default) = (number.split.clone(), number.default.is_some());
        let field = schema.add(Field {
            split,
            has_default,
            date_part: number.date_part,
            ..Field::new(&number.field, Kind::Float)
        });
        let hint = "give its column a `default`, or set `input.on_bad_row: skip`";
        Self { number: number.clone(), field, missing: Error::data("the number is missing").with_hint(hint) }
    }

    /// For a field that no column could give a default.
    pub fn without_default(self, cause: &str) -> Self {
        Self {
            missing: Error::data(cause).with_hint("`input.on_bad_row: skip` leaves such rows out"),
            ..self
        }
    }

    /// `width` values for each row. Those of a rejected row mean nothing.
    pub fn read(&self, batch: &Batch, rejects: &mut Rejects) -> Vec<f32> {
        let Number { field, width, default, log1p, normalize, .. } = &self.number;
        let (column, width) = (&batch.columns[self.field], *width);
        let mut values = match column.offsets {
            None => column.floats().iter().map(|&value| value as f32).collect(),
            Some(_) => {
                let mut values = vec![f32::NAN; batch.rows * width];
                for (row, out) in values.chunks_exact_mut(width).enumerate() {
                    match &column.floats()[column.range(row)] {
                        [] => {}
                        [missing] if missing.is_nan() => {}
                        given if given.len() == width => {
                            for (out, &value) in out.iter_mut().zip(given) {
                                *out = value as f32;
                            }
                        }
                        given => {
                            let cause = format!("it has {} values, but its shape takes {width}", given.len());
                            rejects.reject(row, Some(field), Error::data(cause));
                        }
                    }
                }
                values
            }
        };
        match default {
            Some(default) => each(&mut values, width, |value, at| {
                f32::from_bits(std::hint::select_unpredictable(
                    value.is_nan(),
                    default[at].to_bits(),
                    value.to_bits(),
                ))
            }),
            None => {
                for (at, _) in values.iter().enumerate().filter(|(_, value)| value.is_nan()) {
                    rejects.reject(at / width, Some(field), self.missing.clone());
                }
            }
        }
        if *log1p {
            let logs = &*SMALL_LOGS;
            each(&mut values, 1, |value, _| {
                let (count, whole) = (value.max(0.0), value.max(0.0) as u32);
                logs.get(whole as usize)
                    .filter(|_| whole as f32 == count)
                    .map_or_else(|| count.ln_1p(), |&log| log)
            });
        }
        if let Normalize::Known { mean, std } = normalize {
            each(&mut values, width, |value, at| (value - mean[at]) / std[at]);
        }
        values
    }
}

/// Replaces each value by a function of it and of its place in its row.
#[inline]
fn each(values: &mut [f32], width: usize, change: impl Fn(f32, usize) -> f32) {
    if width == 1 {
        return values.iter_mut().for_each(|value| *value = change(*value, 0));
    }
    for row in values.chunks_exact_mut(width) {
        row.iter_mut().enumerate().for_each(|(at, value)| *value = change(*value, at));
    }
}
