//! One stream: its records as rows of its table, and what a change of version would cost it.

use std::collections::BTreeSet;

use chrono::{SecondsFormat, Utc};

use super::batch::Batch;
use super::cell;
use super::config::{Config, Destination};
use super::message::{Record, Schema};
use super::schema::{self, BATCHED_AT, EXTRACTED_AT, Field};
use super::table::Table;
use crate::catalog::Column;
use crate::error::{Error, Result};
use crate::warehouse::{Client, literal};

pub struct Stream {
    pub schema: Schema,
    pub table: Table,
    pub batch: Batch,
    /// In order of property.
    fields: Vec<(Field, Column)>,
    adds_metadata: bool,
    history: History,
}

/// What is kept when the stream gets a new SCHEMA.
#[derive(Default)]
struct History {
    table_had_rows: bool,
    records: u64,
    versions: BTreeSet<String>,
}

impl Stream {
    /// `earlier` is the same stream under its last schema, with its rows stored.
    pub async fn open(
        client: &Client,
        config: &Config,
        destination: &Destination<'_>,
        schema: Schema,
        earlier: Option<Self>,
        tell: &dyn Fn(String),
    ) -> Result<Self> {
        let fields = schema::fields(&schema, config.metadata_columns)?;
        if schema.key.is_empty() && config.key_required {
            return Err(Error::refused(format!(
                "the stream `{}` has no `key_properties`, so a second load would repeat its rows",
                schema.stream
            ))
            .with_hint("give it a key, or set `primary_key_required` to false"));
        }
        let table =
            Table::prepare(client, destination, &fields, config.iceberg_create, tell).await?;
        let history = match earlier {
            Some(earlier) => earlier.history,
            None => History { table_had_rows: table.has_rows(client).await?, ..History::default() },
        };
        let with_column = |field| table.column(&field).cloned().map(|column| (field, column));
        let fields = fields.into_iter().map(with_column).collect::<Result<Vec<_>>>()?;
        let batch = Batch::new(&table.name, &fields, config);
        Ok(Self { schema, table, batch, fields, adds_metadata: config.metadata_columns, history })
    }

    pub fn records(&self) -> u64 {
        self.history.records
    }

    /// The record as a row of a `VALUES` clause: a cell for each field, and then its line.
    pub fn row(&mut self, line: u64, record: &Record<'_>) -> Result<String> {
        let is_declared = |name: &String| {
            self.fields.binary_search_by(|(field, _)| field.property.cmp(name)).is_ok()
        };
        if let Some(name) = record.values.names().find(|name| !is_declared(name)) {
            return Err(Error::refused(format!(
                "`{name}` is not in the SCHEMA of `{}`, so it has no column",
                record.stream
            ))
            .with_hint("declare it or leave it out in the tap"));
        }
        let mut row = "(".to_owned();
        for (field, column) in &self.fields {
            row += &self.cell(record, field, column)?;
            row.push(',');
        }
        self.history.records += 1;
        self.history.versions.extend(record.version.map(str::to_owned));
        Ok(format!("{row}{line})"))
    }

    fn cell(&self, record: &Record<'_>, field: &Field, column: &Column) -> Result<String> {
        let (property, now) = (field.property.as_str(), &mut String::new());
        let json = record.values.get(property).or_else(|| match property {
            EXTRACTED_AT if self.adds_metadata => record.time_extracted,
            BATCHED_AT if self.adds_metadata => {
                *now = format!("\"{}\"", Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true));
                Some(now.as_str())
            }
            _ => None,
        });
        let text = match json {
            Some(json) => cell::text(json, field.declared, column).map(literal),
            None if field.is_key => {
                return Err(Error::refused(format!(
                    "the key `{property}` is null or missing, so the record cannot be merged"
                ))
                .with_hint("correct it at the source"));
            }
            None if column.nullable => Ok("NULL".to_owned()),
            None => Err("is null or missing".to_owned()),
        };
        text.map_err(|cause| {
            let null = if column.nullable { "" } else { " NOT NULL" };
            Error::refused(format!(
                "`{property}` {cause}, and its column in {} is {}{null}",
                self.table.name, column.data_type
            ))
            .with_hint("correct the value, or give the column a type that holds it")
        })
    }

    /// Whether the table may hold rows of another version, which activating this one would delete.
    pub fn would_lose_rows_to(&self, version: &str) -> bool {
        let History { table_had_rows, records, versions } = &self.history;
        // An incremental tap opens every run by naming the version that it has had all along.
        let is_restated = self.schema.is_incremental && *records == 0;
        !is_restated && (*table_had_rows || versions.iter().any(|seen| seen != version))
    }
}
