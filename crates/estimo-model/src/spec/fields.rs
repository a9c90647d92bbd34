//! How a column reads its field.

use estimo_data::DatePart;
use estimo_error::Result;

use super::section::{Section, Setting};
use super::tree::{Node, Value};
use crate::folding::Folding;

/// A numeric field and what is done to it, in this order.
#[derive(Clone, Debug)]
pub struct Number {
    pub field: String,
    pub width: usize,
    pub split: Option<String>,
    pub date_part: Option<DatePart>,
    pub default: Option<Vec<f32>>,
    pub log1p: bool,
    pub normalize: Normalize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Normalize {
    No,
    Learn,
    Known { mean: Vec<f32>, std: Vec<f32> },
}

/// A categorical field.
#[derive(Clone, Debug)]
pub struct Category {
    pub name: String,
    pub is_integer: bool,
    pub split: Option<String>,
    pub date_part: Option<DatePart>,
    pub folding: Folding,
}

impl Category {
    /// A vocabulary's word as the encoder will see it.
    pub fn word(&self, word: &str, trim: bool) -> String {
        self.folding.word(&String::from_utf8_lossy(if trim {
            super::trimmed(word.as_bytes())
        } else {
            word.as_bytes()
        }))
    }

    /// One word, as it stands.
    pub fn plain(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            is_integer: false,
            split: None,
            date_part: None,
            folding: Folding::default(),
        }
    }
}

const DATE_PARTS: &[(&str, DatePart)] = &[
    ("year", DatePart::Year),
    ("month", DatePart::Month),
    ("day", DatePart::Day),
    ("weekday|day_of_week", DatePart::Weekday),
    ("hour", DatePart::Hour),
    ("days", DatePart::Days),
];

pub fn date_part(column: &mut Section) -> Result<Option<DatePart>> {
    column.node("date_part").map(|_| column.choice("date_part", DATE_PARTS, None)).transpose()
}

pub fn separator(column: &mut Section, default: Option<&str>) -> Result<Option<String>> {
    let split = column.peek::<String>("split")?.or(default.map(str::to_owned));
    column.check("split", split.as_deref() != Some(""), "cannot be empty")?;
    Ok(split.inspect(|split| column.keep("split", split.write())))
}

pub fn category(column: &mut Section, name: &str, dtype: &str) -> Result<Category> {
    let (name, date_part) = (column.or("source", name.to_owned())?, date_part(column)?);
    let dtypes = [("string|str", false), ("int64|int32|int|integer", true)];
    let is_integer =
        column.choice("dtype", &dtypes, Some(if date_part.is_some() { "int64" } else { dtype }))?;
    column.check("dtype", is_integer || date_part.is_none(), "must be int64 beside `date_part`")?;
    let mut switch = |key: &str| -> Result<bool> {
        let is_on = column.peek(key)? == Some(true);
        column.check(key, !(is_on && is_integer), "is for words, not for int64")?;
        if is_on {
            column.keep(key, true.write());
        }
        Ok(is_on)
    };
    let folding = Folding { ignore_case: switch("ignore_case")?, unify_accents: switch("unify_accents")? };
    Ok(Category { name, is_integer, split: separator(column, None)?, date_part, folding })
}

/// A bucketized column takes the shape and the default of a numeric column `like` it, unless it has its own.
pub fn number(column: &mut Section, name: &str, like: Option<&Number>) -> Result<Number> {
    let (field, date_part) = (column.or("source", name.to_owned())?, date_part(column)?);
    let shape = column.peek::<Vec<u64>>("shape")?;
    let like = like.filter(|_| shape.is_none());
    let width = shape.map_or(like.map_or(1, |like| like.width as u64), |shape| {
        shape.into_iter().fold(1, u64::saturating_mul)
    });
    column.check("shape", (1..=1 << 20).contains(&width), "must hold from 1 to 1,048,576 values")?;
    if width > 1 {
        column.keep("shape", vec![width].write());
    }
    let width = width as usize;
    let usual_split = like.and_then(|like| like.split.as_deref()).or((width > 1).then_some("||"));
    let split = separator(column, usual_split)?;
    let default = match per_value(column, "default", width)? {
        None => like
            .and_then(|like| like.default.clone())
            .inspect(|values| column.keep("default", per_value_node(values))),
        own => own,
    };
    let log1p = column.node("transform").is_some()
        && column.choice("transform", &[("log1p", true), ("none", false)], None)?;
    let normalize = normalize(column, width)?.unwrap_or(Normalize::No);
    Ok(Number { field, width, split, date_part, default, log1p, normalize })
}

/// What stands under `normalize`, for a field of so many values. `None` if nothing does.
pub fn normalize(section: &mut Section, width: usize) -> Result<Option<Normalize>> {
    let Some(node) = section.node("normalize") else { return Ok(None) };
    if let Value::Map(_) = node.value {
        let (mean, std) = mean_and_std(section, width)?;
        return Ok(Some(Normalize::Known { mean, std }));
    }
    if section.peek("normalize")? == Some(false) {
        return Ok(Some(Normalize::No));
    }
    section.keep("normalize", true.write());
    Ok(Some(Normalize::Learn))
}

fn mean_and_std(section: &mut Section, width: usize) -> Result<(Vec<f32>, Vec<f32>)> {
    section.section("normalize", |known| {
        known.allow(["mean", "std|stddev"])?;
        let mean = per_value(known, "mean", width)?.ok_or_else(|| known.missing("mean"))?;
        let std = per_value(known, "std", width)?.ok_or_else(|| known.missing("std"))?;
        known.check("std", std.iter().all(|&std| std > 0.0), "must be above 0")?;
        Ok((mean, std))
    })
}

/// One number for all the values of a shape, or one for each.
fn per_value(section: &mut Section, key: &str, width: usize) -> Result<Option<Vec<f32>>> {
    let Some(mut values) = section.peek::<Vec<f32>>(key)? else { return Ok(None) };
    section.check(
        key,
        values.len() == 1 || values.len() == width,
        "must be one number, or one for each value",
    )?;
    values.resize(width, values[0]);
    section.keep(key, per_value_node(&values));
    Ok(Some(values))
}

/// The value of `normalize` for known statistics.
pub fn statistics_node(mean: &[f32], std: &[f32]) -> Node {
    Node::map([("mean", per_value_node(mean)), ("std", per_value_node(std))])
}

fn per_value_node(values: &[f32]) -> Node {
    if values.iter().all(|&value| value == values[0]) { values[0].write() } else { values.to_vec().write() }
}
