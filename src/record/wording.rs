//! How a record writes times, numbers and JSON values.

use chrono::{DateTime, TimeDelta, Utc};
use indicatif::HumanCount;
use serde_json::Value;

use crate::warehouse::list;

pub fn time(at: DateTime<Utc>) -> String {
    at.format("%Y-%m-%d %H:%M:%S").to_string()
}

/// In its two largest units.
pub fn duration(span: TimeDelta) -> String {
    let seconds = span.num_seconds();
    match seconds {
        ..1 => format!("{} ms", span.num_milliseconds()),
        1..60 => format!("{:.1} s", span.as_seconds_f64()),
        60..3600 => format!("{} min {} s", seconds / 60, seconds % 60),
        3600..86_400 => format!("{} h {} min", span.num_hours(), span.num_minutes() % 60),
        _ => format!("{} d {} h", span.num_days(), span.num_hours() % 24),
    }
}

/// `1 check`, `2 checks`.
pub fn count(number: usize, noun: &str) -> String {
    let noun = match noun.strip_suffix('y') {
        _ if number == 1 => noun.to_owned(),
        Some(stem) if !stem.ends_with('a') => format!("{stem}ies"),
        _ if noun.ends_with("sh") => format!("{noun}es"),
        _ => format!("{noun}s"),
    };
    format!("{} {noun}", HumanCount(number as u64))
}

/// How often each item occurs, in the order in which they first do.
pub fn tally<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<(T, usize)> {
    let mut counts: Vec<(T, usize)> = Vec::new();
    for item in items {
        match counts.iter_mut().find(|(seen, _)| *seen == item) {
            Some((_, times)) => *times += 1,
            None => counts.push((item, 1)),
        }
    }
    counts
}

/// `not_applicable` as `not applicable`.
pub fn words(name: &str) -> String {
    if name == "ddl" { "DDL".to_owned() } else { name.replace('_', " ") }
}

pub fn capitalised(text: &str) -> String {
    let mut chars = text.chars();
    chars.next().into_iter().flat_map(char::to_uppercase).chain(chars).collect()
}

/// Any value on one line; an absent one as nothing.
pub fn one_line(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Bool(yes) => if *yes { "yes" } else { "no" }.to_owned(),
        Value::Number(number) => number.to_string(),
        Value::Array(items) => list(items.iter().map(one_line)),
        Value::Object(fields) => {
            list(fields.iter().map(|(name, value)| format!("{name}: {}", one_line(value))))
        }
    }
}

/// The items of an array; none of anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
