//! The parts of dates, from text. An export takes dates that are all digits, and refuses other spellings.

use estimo_data::{DateOrder, DatePart, MISSING_INTEGER, MISSING_MARKS};
use estimo_graph::DataType::{self, Bool, Float, Int64};

use super::nodes::{Graph, Value};

/// Its groups are the year, the month, the day and the hour.
const MOMENT: &str = r"^(\d{4})[-/.](0?[1-9]|1[0-2])[-/.](0?[1-9]|[12]\d|3[01])(?:[T ]([01]?\d|2[0-3]):[0-5]\d[\d:.,]*(?: ?(?:Z|UTC|[-+][\d:]+))?)?$";

pub fn part(
    g: &Graph,
    texts: Value,
    name: &str,
    part: DatePart,
    order: Option<DateOrder>,
    dtype: DataType,
) -> Value {
    let matches =
        |texts, pattern: &str| g.raw("StaticRegexFullMatch", &[texts], &[("pattern", pattern.into())], Bool);
    let texts = g.raw("StringStrip", &[texts], &[], DataType::String);
    let is_missing = matches(texts, &format!("(?i)NaT|{}", MISSING_MARKS.map(regex::escape).join("|")));
    let slashed = order.map(|order| {
        (
            r"^(\d\d?)[-/](\d\d?)[-/](\d{4})",
            if order == DateOrder::DayFirst { r"\3-\2-\1" } else { r"\3-\1-\2" },
        )
    });
    let rewrites = [(r"^([12]\d{3})(\d\d)(\d\d)", r"\1-\2-\3"), (r"^(\d\d?)\.(\d\d?)\.(\d{4})", r"\3-\2-\1")];
    let texts = g.select(is_missing, g.text("1970-01-01"), texts);
    let texts = rewrites
        .into_iter()
        .chain(slashed)
        .fold(texts, |texts, (pattern, rewrite)| g.replace(texts, pattern, rewrite));
    let texts = g.checked(
        texts,
        matches(texts, MOMENT),
        &format!("`{name}` takes a date such as 2024-03-31 or 2024-03-31 17:05"),
    );

    let group = |number: usize| {
        g.raw(
            "StringToNumber",
            &[g.replace(texts, MOMENT, &format!(r"0\{number}"))],
            &[("out_type", Int64.into())],
            Int64,
        )
    };
    let by = |op: &str, x: Value, number: i64| g.op(op, &[x, g.scalar(number)]);
    let days = || {
        // In a year that starts with March, the leap day comes last.
        let months = by("Sub", g.op("AddV2", &[by("Mul", group(1), 12), group(2)]), 3);
        let (year, month) = (by("FloorDiv", months, 12), by("FloorMod", months, 12));
        let terms = [
            by("Mul", year, 365),
            by("FloorDiv", year, 4),
            by("Mul", by("FloorDiv", year, 100), -1),
            by("FloorDiv", year, 400),
            by("FloorDiv", by("AddV2", by("Mul", month, 153), 2), 5),
        ];
        // That sum for 1 January 1970.
        terms.into_iter().fold(by("Sub", group(3), 719_469), |sum, term| g.op("AddV2", &[sum, term]))
    };
    let values = match part {
        DatePart::Year => group(1),
        DatePart::Month => group(2),
        DatePart::Day => group(3),
        DatePart::Hour => group(4),
        DatePart::Days => days(),
        // 1970 began on a Thursday.
        DatePart::Weekday => by("FloorMod", by("AddV2", days(), 3), 7),
    };
    g.select(
        is_missing,
        if dtype == Float { g.scalar(f32::NAN) } else { g.scalar(MISSING_INTEGER) },
        g.cast(values, dtype),
    )
}
