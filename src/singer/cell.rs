//! Turns a JSON value into text that its column stores exactly, or says why it cannot.
//!
//! Snowflake rounds and cuts in a cast silently, so every check is made here.

use chrono::NaiveTime;

use super::message::without_position;
use super::schema::Declared;
use crate::catalog::{Column, ColumnType};
use crate::iso_time;
use crate::numeral::Numeral;

const NANOSECOND_DIGITS: u64 = 9;

type Result<T> = std::result::Result<T, String>;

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
pub fn text(json: &str, declared: Declared, column: &Column) -> Result<String> {
    let is_mixed = declared == Declared::Mixed;
    let is_number = json.starts_with(|first: char| first == '-' || first.is_ascii_digit());
    let (is_string, is_boolean) = (json.starts_with('"'), matches!(json, "true" | "false"));
    let content = || match is_string {
        true => serde_json::from_str::<String>(json)
            .map_err(|error| format!("is not Unicode ({})", without_position(&error))),
        false => Ok(json.to_owned()),
    };
    match column.base_type() {
        "VARIANT" => Ok(json.to_owned()),
        "OBJECT" if json.starts_with('{') => Ok(json.to_owned()),
        "ARRAY" if json.starts_with('[') => Ok(json.to_owned()),
        "BOOLEAN" if is_boolean => Ok(json.to_owned()),
        "VARCHAR" if declared == Declared::Json => check_length(json.to_owned(), 1, column),
        "VARCHAR" if is_string || is_mixed => check_length(content()?, 1, column),
        "NUMBER" | "FLOAT" | "DOUBLE" if is_number || is_mixed => number(&content()?, column),
        "BINARY" if is_string => {
            let digits = content()?;
            hex::decode(&digits).map_err(|_| "is not hexadecimal")?;
            check_length(digits, 2, column)
        }
        "DATE" | "TIME" | "TIMESTAMP_NTZ" | "TIMESTAMP_LTZ" | "TIMESTAMP_TZ" if is_string => {
            temporal(&content()?, column)
        }
        _ if is_string => Err("is text".to_owned()),
        _ if is_number => Err("is a number".to_owned()),
        _ if is_boolean => Err("is a boolean".to_owned()),
        _ => Err("is an object or an array".to_owned()),
    }
}

fn check_length(text: String, characters_per_unit: u64, column: &Column) -> Result<String> {
    let length = text.chars().count() as u64 / characters_per_unit;
    match column.size() {
        Some(limit) if length > limit => Err(format!("has a length of {length}")),
        _ => Ok(text),
    }
}

fn number(text: &str, column: &Column) -> Result<String> {
    let numeral = Numeral::parse(text).ok_or("is not a number in range")?;
    let ColumnType { base, size, scale, .. } = column.parsed_type();
    let exact = match base {
        "NUMBER" => numeral.as_decimal(size.unwrap_or(38) as i64, scale.unwrap_or(0) as i64),
        _ => numeral.as_float::<f64>().map(|float| format!("{float:e}")),
    };
    Ok(exact.ok_or("would lose digits")?)
}

fn temporal(text: &str, column: &Column) -> Result<String> {
    let kind = column.base_type();
    let at = match kind {
        "TIME" => iso_time::lenient(&format!("2000-01-01T{text}")),
        _ => iso_time::lenient(text),
    };
    let at = at.ok_or("is not a valid date or time in ISO 8601")?;
    if iso_time::fraction_digits(text) as u64 > column.size().unwrap_or(NANOSECOND_DIGITS) {
        return Err("would lose digits of a second".to_owned());
    }
    let written = match kind {
        "DATE" if at.time() != NaiveTime::MIN => return Err("has a time of day".to_owned()),
        "DATE" => at.format("%Y-%m-%d"),
        "TIME" if at.offset().local_minus_utc() != 0 => return Err("has an offset".to_owned()),
        "TIME" => at.format("%H:%M:%S%.f"),
        "TIMESTAMP_NTZ" => at.naive_utc().format("%Y-%m-%d %H:%M:%S%.f"),
        _ => at.format("%Y-%m-%d %H:%M:%S%.f %:z"),
    };
    Ok(written.to_string())
}
