//! Between numbers and their text.

use estimo_error::{Result, quoted};

use super::strings::{Budget, stripped, try_map};
use super::unary::map;
use super::{Kernel, Op, Site, one, op};
use crate::{Data, DataType, Element, Tensor, Text};

/// Strings are left as they are.
pub fn parse_numbers(texts: &Tensor, dtype: DataType) -> Result<Tensor> {
    fn parse<T: Element + std::str::FromStr>(
        texts: &Tensor,
        dtype: DataType,
        fits: impl Fn(&T) -> bool,
    ) -> Result<Tensor> {
        try_map(texts, |text| {
            match str::from_utf8(stripped(text)).ok().and_then(|text| text.parse().ok()).filter(&fits) {
                Some(number) => Ok(number),
                None => bail!("{} is not a number of the type {}", quoted(text), dtype.name()),
            }
        })
    }
    match dtype {
        DataType::String => Ok(texts.clone()),
        DataType::Float => parse::<f32>(texts, dtype, |_| true),
        DataType::Double => parse::<f64>(texts, dtype, |_| true),
        DataType::Int64 => parse::<i64>(texts, dtype, |_| true),
        DataType::Int32 => {
            Ok(parse::<i64>(texts, dtype, |&number| i32::try_from(number).is_ok())?.narrow_to(dtype))
        }
        _ => bail!("text cannot be read as {}", dtype.name()),
    }
}

/// C's `%e`.
fn scientific(value: f64, precision: usize) -> String {
    let text = format!("{value:.precision$e}");
    let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    format!("{digits}e{:+03}", exponent.parse::<i32>().unwrap_or(0))
}

/// C's `%g`.
fn shortest(value: f64, precision: usize) -> String {
    let trimmed = |digits: &str| {
        if digits.contains('.') { digits.trim_end_matches('0').trim_end_matches('.') } else { digits }
            .to_owned()
    };
    let (decimals, text) = (precision.saturating_sub(1), scientific(value, precision.saturating_sub(1)));
    let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    match exponent.parse::<i32>().unwrap_or(0) {
        power if power < -4 || power > decimals as i32 => format!("{}e{exponent}", trimmed(digits)),
        power => trimmed(&format!("{value:.*}", (decimals as i32 - power) as usize)),
    }
}

fn as_string(site: &Site) -> Result<Kernel> {
    let (precision, width) = (
        usize::try_from(site.or("precision", -1i64)?).unwrap_or(6),
        site.or("width", -1i64)?.max(0) as usize,
    );
    let (is_scientific, is_shortest, fill) =
        (site.flag("scientific")?, site.flag("shortest")?, site.or("fill", String::new())?);
    ensure!(precision <= 1024 && width <= 1024, "its width or its precision is out of range");
    let of_float = move |value: f64| match value {
        _ if !value.is_finite() => value.to_string().to_lowercase(),
        _ if is_scientific => scientific(value, precision),
        _ if is_shortest => shortest(value, precision),
        _ => format!("{value:.precision$}"),
    };
    one(move |a| {
        // The fill is one of printf's flags.
        let padded = |text: String| {
            let (sign, digits) = text.split_at(usize::from(text.starts_with('-')));
            Text::new(match &*fill {
                "0" if digits.starts_with(|first: char| first.is_ascii_digit()) => {
                    format!("{sign}{digits:0>0$}", width.saturating_sub(sign.len()))
                }
                "-" => format!("{text:<width$}"),
                "+" | " " if sign.is_empty() => format!("{:>width$}", fill.clone() + digits),
                _ => format!("{text:>width$}"),
            })
        };
        Budget::default().spend(a[0].count() * (width + precision))?;
        match a[0].data() {
            Data::Text(_) => Ok(a[0].clone()),
            Data::Bool(_) => map(&a[0], |&holds: &bool| Text::new(if holds { "true" } else { "false" })),
            Data::Int(_) if width == 0 && fill.is_empty() => {
                // Classes are written for every row, and most are one digit.
                let digits: [Text; 10] = std::array::from_fn(|digit| Text::new([b'0' + digit as u8]));
                map(&a[0], |&integer: &i64| {
                    digits.get(integer as usize).cloned().unwrap_or_else(|| Text::new(integer.to_string()))
                })
            }
            Data::Int(_) => map(&a[0], |integer: &i64| padded(integer.to_string())),
            _ => map(&a[0].cast(DataType::Double)?, |&value: &f64| padded(of_float(value))),
        }
    })
}

pub const OPS: &[Op] = &[
    op("AsString", 1, as_string),
    op("StringToNumber", 1, |site| {
        let dtype = site.or("out_type", DataType::Float)?;
        one(move |a| parse_numbers(&a[0], dtype))
    }),
];
