//! Turns a JSON value into text that its column stores exactly, or says why it cannot.
//!
//! Snowflake rounds and cuts in a cast silently, so every check is made here.

use std::sync::LazyLock;

use chrono::{NaiveTime, SubsecRound};
use regex::Regex;
use serde::de::IgnoredAny;

use super::message::without_position;
use super::schema::Declared;
use crate::catalog::{Column, ColumnType};
use crate::iso_time;
use crate::numeral::Numeral;

const NANOSECOND_DIGITS: u64 = 9;

type Result<T> = std::result::Result<T, String>;

pub struct Cell {
    pub text: String,
    pub is_rounded: bool,
}

impl Cell {
    pub fn exact(text: impl Into<String>) -> Self {
        Self { text: text.into(), is_rounded: false }
    }
}

/// The SQL that turns `text`, a column of such cells, into the column's type.
pub fn cast(text: &str, column: &Column) -> String {
    match column.base_type() {
        "VARCHAR" => format!("{text}::VARCHAR"),
        "BINARY" => format!("TO_BINARY({text}::VARCHAR, 'HEX')"),
        "VARIANT" => format!("PARSE_JSON({text}::VARCHAR)"),
        "OBJECT" | "ARRAY" => format!("PARSE_JSON({text}::VARCHAR)::{}", column.data_type),
        _ => format!("{text}::{}", column.data_type),
    }
}

/// `json` must not be null. `column` is as the table has it, so its type may differ from `declared`.
pub fn of(json: &str, declared: Declared, column: &Column, may_round: bool) -> Result<Cell> {
    let is_json_typed = matches!(declared, Declared::Json | Declared::Nested);
    let inner = (declared == Declared::Nested).then(|| json_inside(json)).flatten();
    let json = inner.as_deref().unwrap_or(json);
    let is_mixed = declared == Declared::Mixed;
    let is_number = json.starts_with(|first: char| first == '-' || first.is_ascii_digit());
    let (is_string, is_boolean) = (json.starts_with('"'), matches!(json, "true" | "false"));
    let content = || match is_string {
        true => serde_json::from_str::<String>(json)
            .map_err(|error| format!("is not Unicode ({})", without_position(&error))),
        false => Ok(json.to_owned()),
    };
    match column.base_type() {
        "VARIANT" | "OBJECT" | "ARRAY" if has_half_a_pair(json) => {
            Err("is not Unicode (it has half a surrogate pair)".to_owned())
        }
        "VARIANT" => Ok(Cell::exact(json)),
        "OBJECT" if json.starts_with('{') => Ok(Cell::exact(json)),
        "ARRAY" if json.starts_with('[') => Ok(Cell::exact(json)),
        "BOOLEAN" if is_boolean => Ok(Cell::exact(json)),
        "VARCHAR" if is_json_typed => check_length(json.to_owned(), 1, column),
        "VARCHAR" if is_string || is_mixed || declared == Declared::Untyped => {
            check_length(content()?, 1, column)
        }
        "NUMBER" | "FLOAT" | "DOUBLE" if is_number || is_mixed => {
            number(&content()?, column, may_round)
        }
        "BINARY" if is_string => {
            let digits = content()?;
            hex::decode(&digits).map_err(|_| "is not hexadecimal")?;
            check_length(digits, 2, column)
        }
        "DATE" | "TIME" | "TIMESTAMP_NTZ" | "TIMESTAMP_LTZ" | "TIMESTAMP_TZ" if is_string => {
            temporal(&content()?, column, may_round)
        }
        _ if is_string => Err("is text".to_owned()),
        _ if is_number => Err("is a number".to_owned()),
        _ if is_boolean => Err("is a boolean".to_owned()),
        _ => Err("is an object or an array".to_owned()),
    }
}

/// Some taps send a JSON column's text in a string, where they have declared an object.
pub fn json_inside(json: &str) -> Option<String> {
    let text: String = serde_json::from_str(json).ok()?;
    let is_json = serde_json::from_str::<IgnoredAny>(&text).is_ok() && !has_half_a_pair(&text);
    is_json.then(|| text.trim().to_owned())
}

/// Whether valid JSON escapes half a surrogate pair, which `PARSE_JSON` would fail the batch on.
fn has_half_a_pair(json: &str) -> bool {
    static STRING: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*""#).expect("the pattern is valid"));
    let is_broken = |string: regex::Match| serde_json::from_str::<String>(string.as_str()).is_err();
    json.contains("\\u") && STRING.find_iter(json).any(is_broken)
}

fn check_length(text: String, characters_per_unit: u64, column: &Column) -> Result<Cell> {
    let length = text.chars().count() as u64 / characters_per_unit;
    match column.size() {
        Some(limit) if length > limit => Err(format!("has a length of {length}")),
        _ => Ok(Cell::exact(text)),
    }
}

fn number(text: &str, column: &Column, may_round: bool) -> Result<Cell> {
    let numeral = Numeral::parse(text).ok_or("is not a number in range")?;
    let ColumnType { base, size, scale, .. } = column.parsed_type();
    let (precision, scale) = (size.unwrap_or(38) as i64, scale.unwrap_or(0) as i64);
    let exact = match base {
        "NUMBER" => numeral.as_decimal(precision, scale),
        _ => numeral.as_float::<f64>().map(|float| format!("{float:e}")),
    };
    let rounded = || match base {
        _ if !may_round => None,
        "NUMBER" => numeral.rounded(scale)?.as_decimal(precision, scale),
        _ => text.parse().ok().filter(|it: &f64| it.is_finite()).map(|it| format!("{it:e}")),
    };
    let cell = exact.map(Cell::exact).or_else(|| Some(Cell { text: rounded()?, is_rounded: true }));
    Ok(cell.ok_or("would lose digits")?)
}

fn temporal(text: &str, column: &Column, may_round: bool) -> Result<Cell> {
    let kind = column.base_type();
    let at = match kind {
        "TIME" => iso_time::lenient(&format!("2000-01-01T{text}")),
        _ => iso_time::lenient(text),
    };
    let at = at.ok_or("is not a valid date or time in ISO 8601")?;
    let digits = column.size().unwrap_or(NANOSECOND_DIGITS);
    let is_rounded = iso_time::fraction_digits(text) as u64 > digits;
    if is_rounded && (!may_round || kind == "DATE") {
        return Err("would lose digits of a second".to_owned());
    }
    // Cut, as Snowflake does it, so that no time moves into the next day.
    let at = at.trunc_subsecs(digits as u16);
    let written = match kind {
        "DATE" if at.time() != NaiveTime::MIN => return Err("has a time of day".to_owned()),
        "DATE" => at.format("%Y-%m-%d"),
        "TIME" if at.offset().local_minus_utc() != 0 => return Err("has an offset".to_owned()),
        "TIME" => at.format("%H:%M:%S%.f"),
        "TIMESTAMP_NTZ" => at.naive_utc().format("%Y-%m-%d %H:%M:%S%.f"),
        _ => at.format("%Y-%m-%d %H:%M:%S%.f %:z"),
    };
    Ok(Cell { text: written.to_string(), is_rounded })
}
