//! One stream: its records as rows of its table.

use std::collections::BTreeMap;

use chrono::{SecondsFormat, Utc};

use super::batch::Batch;
use super::cell::{self, Cell};
use super::config::{Config, Destination};
use super::message::{Members, Record, Schema, without_position};
use super::schema::{self, BATCHED_AT, DELETED_AT, Declared, EXTRACTED_AT, Field};
use super::table::Table;
use super::versions::Versions;
use crate::catalog::Column;
use crate::error::{Error, Result};
use crate::warehouse::{Client, Ident, literal};

pub struct Stream {
    pub schema: Schema,
    pub table: Table,
    pub batch: Batch,
    pub history: History,
    fields: Vec<(Field, Column)>,
    /// By a property's path: the index of its field, or None for an object that is flattened.
    places: BTreeMap<Vec<String>, Option<usize>>,
    adds_metadata: bool,
    allows_rounding: bool,
}

/// What is kept when the stream gets a new SCHEMA.
#[derive(Default)]
pub struct History {
    pub records: u64,
    /// How many values were rounded, in each column.
    pub rounded: BTreeMap<Ident, u64>,
    pub versions: Versions,
    /// A record had `_sdc_deleted_at`, which gets a column though no SCHEMA declares it.
    pub has_deletions: bool,
}

impl Stream {
    /// `history` is that of the same stream under its last schema, with its rows stored.
    pub async fn open(
        client: &Client,
        config: &Config,
        destination: &Destination<'_>,
        schema: Schema,
        history: Option<History>,
        tell: &dyn Fn(String),
    ) -> Result<Self> {
        let has_deletions = history.as_ref().is_some_and(|history| history.has_deletions);
        let mut fields = schema::fields(&schema, config, has_deletions)?;
        if schema.key.is_empty() && config.key_required {
            return Err(Error::refused(format!(
                "the stream `{}` has no `key_properties`, so a second load would repeat its rows",
                schema.stream
            ))
            .with_hint("give it a key, or set `primary_key_required` to false"));
        }
        let table =
            Table::prepare(client, destination, &fields, config.iceberg_create, tell).await?;
        // A row that comes back must lose the mark of its deletion.
        if table.has_column(&schema::identifier(DELETED_AT)?) {
            fields = schema::fields(&schema, config, true)?;
        }
        let history = match history {
            Some(history) => history,
            None => {
                let versions = Versions::new(table.has_rows(client).await?);
                History { versions, ..History::default() }
            }
        };
        let (mut paired, mut places) = (Vec::new(), BTreeMap::new());
        for (index, mut field) in fields.into_iter().enumerate() {
            let column = table.column(&field)?.clone();
            // A key stays JSON text, which tells 1 from "1", unless the table has it otherwise. Spelt
            // two ways, it would double its row.
            if field.is_key
                && matches!(field.declared, Declared::Untyped | Declared::Nested)
                && !table.has_bare_text(client, &column).await?
            {
                field.declared = Declared::Json;
            }
            places.extend((1..field.path.len()).map(|end| (field.path[..end].to_vec(), None)));
            places.insert(field.path.clone(), Some(index));
            paired.push((field, column));
        }
        Ok(Self {
            batch: Batch::new(&table.name, &paired, config),
            schema,
            table,
            history,
            fields: paired,
            places,
            adds_metadata: config.metadata_columns,
            allows_rounding: config.allows_rounding,
        })
    }

    pub fn lacks_column_for_deletion(&self, record: &Record<'_>) -> bool {
        record.values.get(DELETED_AT).is_some()
            && !self.history.has_deletions
            && !self.places.contains_key(&[DELETED_AT.to_owned()][..])
    }

    /// The record as a row of a `VALUES` clause: a cell for each field, and then its line. Every
    /// error is a refusal of this record alone.
    pub fn row(&mut self, line: u64, record: &Record<'_>) -> Result<String> {
        let mut values = vec![None; self.fields.len()];
        self.place(&record.values, &mut Vec::new(), &mut values)?;
        let (mut row, mut rounded) = ("(".to_owned(), Vec::new());
        for ((field, column), json) in self.fields.iter().zip(values) {
            let cell = self.cell(json.as_deref(), record, field, column)?;
            rounded.extend(cell.is_rounded.then_some(&column.name));
            row.extend([&cell.text, ","]);
        }
        for column in rounded {
            *self.history.rounded.entry(column.clone()).or_default() += 1;
        }
        self.history.records += 1;
        Ok(format!("{row}{line})"))
    }

    /// Puts each value of the object at `path` in its field's place.
    fn place(
        &self,
        object: &Members<'_>,
        path: &mut Vec<String>,
        values: &mut [Option<String>],
    ) -> Result<()> {
        for (name, json) in object.present() {
            path.push(name.clone());
            match self.places.get(path) {
                Some(Some(index)) => values[*index] = Some(json.to_owned()),
                Some(None) => {
                    let inside = cell::json_inside(json);
                    let json = inside.as_deref().unwrap_or(json);
                    let inner = serde_json::from_str(json).map_err(|error| {
                        let cause = match json.starts_with('{') {
                            true => without_position(&error),
                            false => "it is not an object".to_owned(),
                        };
                        Error::refused(format!("`{}` cannot be flattened: {cause}", path.join(".")))
                            .with_hint("correct the value, or lower `data_flattening_max_level`")
                    })?;
                    self.place(&inner, path, values)?;
                }
                None => {
                    return Err(Error::refused(format!(
                        "`{}` is not in the SCHEMA of `{}`, so it has no column",
                        path.join("."),
                        self.schema.stream
                    ))
                    .with_hint("declare it or leave it out in the tap"));
                }
            }
            path.pop();
        }
        Ok(())
    }

    /// Its text is SQL.
    fn cell(
        &self,
        json: Option<&str>,
        record: &Record<'_>,
        field: &Field,
        column: &Column,
    ) -> Result<Cell> {
        let (property, now) = (field.property.as_str(), &mut String::new());
        let json = json.or_else(|| match property {
            EXTRACTED_AT if self.adds_metadata => record.time_extracted,
            BATCHED_AT if self.adds_metadata => {
                *now = format!("\"{}\"", Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true));
                Some(now.as_str())
            }
            _ => None,
        });
        // Two keys that were rounded could become one.
        let may_round = self.allows_rounding && !field.is_key;
        let cell = match json {
            Some(json) => cell::of(json, field.declared, column, may_round)
                .map(|cell| Cell { text: literal(cell.text), ..cell }),
            None if field.is_key => {
                return Err(Error::refused(format!(
                    "the key `{property}` is null or missing, so the record cannot be merged"
                ))
                .with_hint("correct it at the source"));
            }
            None if column.nullable => Ok(Cell::exact("NULL")),
            None => Err("is null or missing".to_owned()),
        };
        cell.map_err(|cause| {
            let null = if column.nullable { "" } else { " NOT NULL" };
            Error::refused(format!(
                "`{property}` {cause}, and its column in {} is {}{null}",
                self.table.name, column.data_type
            ))
            .with_hint(
                "correct the value, give the column a type that holds it, or see `allow_rounding` \
                 and `rejects_file`",
            )
        })
    }
}
