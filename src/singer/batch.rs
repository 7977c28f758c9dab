//! The rows that wait for one statement, and that statement.

use std::ops::RangeInclusive;

use super::cell;
use super::config::Config;
use super::schema::{DELETED_AT, Field};
use crate::catalog::Column;
use crate::error::{Error, Result};
use crate::warehouse::{Client, ObjectName, list};

/// Snowflake runs a longer statement, but cannot retry it.
const MAX_STATEMENT_BYTES: usize = 1_000_000;

pub struct Batch {
    table: ObjectName,
    /// The statement is `head`, `rows` and `tail`.
    head: String,
    rows: String,
    tail: String,
    count: usize,
    max_count: usize,
    lines: RangeInclusive<u64>,
}

impl Batch {
    pub fn new(table: &ObjectName, fields: &[(Field, Column)], config: &Config) -> Self {
        let (head, tail) = statement(table, fields, config.hard_delete);
        let (table, rows, max_count) = (table.clone(), String::new(), config.batch_rows);
        Self { table, head, rows, tail, count: 0, max_count, lines: 0..=0 }
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn is_full(&self) -> bool {
        self.count >= self.max_count
    }

    pub fn has_room_for(&self, row: &str) -> bool {
        self.head.len() + self.rows.len() + row.len() + self.tail.len() < MAX_STATEMENT_BYTES
    }

    pub fn push(&mut self, line: u64, row: &str) {
        let first = if self.is_empty() { line } else { *self.lines.start() };
        self.rows.extend([if self.is_empty() { "" } else { "," }, row]);
        (self.count, self.lines) = (self.count + 1, first..=line);
    }

    pub async fn store(&mut self, client: &Client) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let rows = std::mem::take(&mut self.rows);
        client.change(&format!("{}{rows}{}", self.head, self.tail)).await.map_err(|error| {
            Error::other(format!(
                "storing lines {} to {} in {} failed: {error}",
                self.lines.start(),
                self.lines.end(),
                self.table
            ))
            .with_hint("mend the cause, and run the tap again from the last STATE echoed")
        })?;
        self.count = 0;
        Ok(())
    }
}

/// The text before the rows and after them. Cells are text until they are cast, because `VALUES`
/// would round a column of numbers to one scale.
fn statement(table: &ObjectName, fields: &[(Field, Column)], deletes: bool) -> (String, String) {
    let numbered = || fields.iter().zip(1..).map(|((field, column), at)| (field, column, at));
    let typed = |column, at| cell::cast(&format!("COLUMN{at}"), column);
    let names = list(numbered().map(|(_, column, _)| &column.name));
    let values = list(numbered().map(|(_, _, at)| format!("S.C{at}")));
    let casts = list(numbered().map(|(_, column, at)| format!("{} AS C{at}", typed(column, at))));
    let source = format!("(SELECT {casts} FROM (VALUES ");
    let deleted_at = numbered().find(|(field, ..)| deletes && field.property == DELETED_AT);
    let when_deleted = |before: &str, after: &str| {
        deleted_at.map(|(_, _, at)| format!(" {before} S.C{at} {after}")).unwrap_or_default()
    };
    let key = || numbered().filter(|(field, ..)| field.is_key);
    if key().next().is_none() {
        let head = format!("INSERT INTO {table} ({names}) SELECT {values} FROM {source}");
        return (head, format!(")) AS S{}", when_deleted("WHERE", "IS NULL")));
    }
    let on: Vec<_> = key().map(|(_, column, at)| format!("T.{} = S.C{at}", column.name)).collect();
    // The warehouse picks each key's last record, since one key can be spelt in several ways.
    let tail = format!(
        ") QUALIFY ROW_NUMBER() OVER (PARTITION BY {key} ORDER BY COLUMN{line} DESC) = 1) AS S \
         ON {on}{delete} WHEN MATCHED THEN UPDATE SET {set} \
         WHEN NOT MATCHED{live} THEN INSERT ({names}) VALUES ({values})",
        key = list(key().map(|(_, column, at)| typed(column, at))),
        line = fields.len() + 1,
        on = on.join(" AND "),
        delete = when_deleted("WHEN MATCHED AND", "IS NOT NULL THEN DELETE"),
        set = list(numbered().map(|(_, column, at)| format!("T.{} = S.C{at}", column.name))),
        live = when_deleted("AND", "IS NULL"),
    );
    (format!("MERGE INTO {table} AS T USING {source}"), tail)
}
