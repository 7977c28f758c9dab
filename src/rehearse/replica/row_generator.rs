//! Made-up values for any column.

use std::fmt::Display;

use chrono::{DateTime, TimeDelta};
use regex::Regex;
use serde_json::{Value, json};

use crate::catalog::{Column, ColumnType};
use crate::plan::Expression;
use crate::warehouse::Ident;

/// What a made-up number or text starts with, if it has room. It keeps made-up keys apart from real
/// ones, and shows a cell's value wherever it turns up.
pub const MADE_UP_PREFIX: &str = "9876543210";
/// 2001-09-09, so that a made-up instant is before any load.
const EPOCH: i64 = 1_000_000_000;

#[derive(Clone)]
pub struct RowGenerator {
    /// As the sandbox has them.
    pub columns: Vec<Column>,
    pub key: Vec<Expression>,
    /// Columns that something else fills after a load.
    pub left_alone: Vec<Ident>,
    /// The column of a file's name, which unlike other cells the journal may hold.
    pub file: Option<Ident>,
}

/// A made-up row. Of two with one key, the later has the greater value in every other column.
#[derive(Clone, Copy)]
pub struct Draft {
    pub key: u32,
    pub serial: u32,
}

impl RowGenerator {
    /// The columns that a row must be given values for.
    pub fn filled(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(|column| {
            let fills_itself = column.nullable || column.default.is_some();
            let is_filled_later = fills_itself && self.left_alone.contains(&column.name);
            !column.is_generated_id() && !is_filled_later
        })
    }

    /// As text, or None for NULL.
    pub fn value(&self, column: &Column, row: Draft) -> Option<String> {
        match &column.name {
            name if self.is_in_the_key(name) => Some(self.key_value(column, row.key)),
            name if self.left_alone.contains(name) => (!column.nullable).then(|| value(column, 0)),
            name if self.file.as_ref() == Some(name) => {
                Some(value(column, row.serial).replace(MADE_UP_PREFIX, "0"))
            }
            _ => Some(value(column, row.serial)),
        }
    }

    pub fn is_in_the_key(&self, column: &Ident) -> bool {
        self.key.iter().any(|part| part.columns().contains(column))
    }

    /// Where the key reads paths in the column, it is a document with a value at each.
    fn key_value(&self, column: &Column, number: u32) -> String {
        let name = regex::escape(&column.name.to_string());
        let pattern =
            format!(r#"(?:^|\W){name}((?:[:.](?:\w+|"[^"]+")|\['[^']+'\])+)(?:::(\w+))?"#);
        let paths = Regex::new(&pattern).expect("the name is escaped");
        let mut document = Value::Null;
        for part in self.key.iter().map(ToString::to_string) {
            for found in paths.captures_iter(&part) {
                let steps = found[1].split([':', '.', '[', ']', '"', '\'']);
                let data_type = found.get(2).map_or("VARCHAR", |it| it.as_str()).to_owned();
                let leaf = value(&Column { data_type, ..column.clone() }, number);
                *slot(&mut document, steps.filter(|step| !step.is_empty())) = leaf.into();
            }
        }
        if document.is_null() { value(column, number) } else { document.to_string() }
    }
}

/// The place at the end of `path` in `document`. It makes the objects on the way.
pub fn slot<'a>(document: &mut Value, path: impl Iterator<Item = &'a str>) -> &mut Value {
    path.fold(document, |parent, step| {
        if !parent.is_object() {
            *parent = json!({});
        }
        &mut parent[step]
    })
}

/// It grows with `number`, as far as the type allows, and needs no quotes in a file.
pub fn value(column: &Column, number: u32) -> String {
    let ColumnType { base, size, scale, .. } = column.parsed_type();
    let digits = |room: u64| {
        let all = format!("{MADE_UP_PREFIX}{number:04}");
        all[all.len().saturating_sub(room as usize)..].to_owned()
    };
    let after = |time| DateTime::from_timestamp(EPOCH, 0).unwrap_or_default() + time;
    let day = after(TimeDelta::days(number.into()));
    match (base, size, scale) {
        ("NUMBER", Some(precision), Some(scale)) if precision == scale => {
            format!("0.{}", digits(scale))
        }
        ("NUMBER", Some(precision), Some(scale)) => digits(precision - scale),
        ("VARCHAR", Some(length), None) => digits(length),
        ("BINARY", Some(length), None) => hex::encode(digits(length)),
        ("BOOLEAN", ..) => (number % 2 == 1).to_string(),
        ("DATE", ..) => day.format("%F").to_string(),
        ("TIME", ..) => after(TimeDelta::seconds(number.into())).format("%T").to_string(),
        (base, ..) if base.starts_with("TIMESTAMP") => day.format("%FT%T").to_string(),
        ("OBJECT", ..) => "{}".to_owned(),
        ("ARRAY", ..) => format!("[{number}]"),
        _ => digits(u64::MAX),
    }
}

/// An expression that reads `text` as a value of the column.
pub fn typed(text: impl Display, column: &Column) -> String {
    match column.is_semi_structured() {
        true => column.cast(format!("PARSE_JSON({text})")),
        false => column.cast(text),
    }
}
