//! How the raw table's columns have changed since the view was made.

use std::fmt;

use serde_json::json;

use super::Migration;
use crate::catalog::{self, Column, Kind};
use crate::engine::Context;
use crate::error::Result;
use crate::journal::{Check, Finding, named};
use crate::warehouse::{Client, Ident};

pub enum ColumnChange {
    Added(Column),
    Dropped(Ident),
    /// With its old type.
    Retyped(Column, String),
}

impl fmt::Display for ColumnChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Added(Column { name, data_type, .. }) => {
                write!(f, "readers lack the column {name} {data_type}")
            }
            Self::Dropped(name) => write!(f, "the raw table has lost the column {name}"),
            Self::Retyped(Column { name, data_type, .. }, old) => {
                write!(f, "the column {name} was {old}, and is {data_type} in the raw table")
            }
        }
    }
}

impl Migration {
    /// The raw table's columns under the names that readers know. The flag counts as there even if
    /// it has been dropped, since the view makes it up.
    pub async fn raw_columns(&self, client: &Client) -> Result<Vec<Column>> {
        let mut columns = catalog::columns(client, Kind::Table, &self.names.raw).await?;
        for (own, aside) in self.aside_renames() {
            columns.retain(|column| column.name != own);
            columns.iter_mut().filter(|it| it.name == aside).for_each(|it| it.name = own.clone());
        }
        let dropped_flag = self.flag().filter(|flag| columns.iter().all(|it| it.name != flag.name));
        columns.extend(dropped_flag.cloned());
        Ok(columns)
    }

    pub fn column_changes(&self, now: &[Column]) -> Vec<ColumnChange> {
        let changed = now.iter().filter_map(|column| match self.column(&column.name) {
            None => Some(ColumnChange::Added(column.clone())),
            Some(old) if old.data_type == column.data_type => None,
            Some(old) => Some(ColumnChange::Retyped(column.clone(), old.data_type.clone())),
        });
        let dropped = self.kept_columns().filter(|old| now.iter().all(|it| it.name != old.name));
        changed.chain(dropped.map(|old| ColumnChange::Dropped(old.name.clone()))).collect()
    }

    /// Each column that the mechanism reads and the raw table lacks, with its type.
    pub async fn lost_columns(&self, client: &Client) -> Result<Vec<String>> {
        let now = self.raw_columns(client).await?;
        let lost = self.kept_columns().filter(|old| now.iter().all(|it| it.name != old.name));
        Ok(lost
            .map(|it| format!("the column {} {}", self.raw_name(&it.name), it.data_type))
            .collect())
    }

    /// The `schema` check.
    pub async fn check_the_schema(&self, cx: Context<'_>) -> Result<Finding> {
        let columns = self.raw_columns(cx.client).await?;
        let examined = format!("the {} columns of {}", columns.len(), self.names.raw.name);
        let mut finding =
            Finding::new(Check::SCHEMA, examined, json!({ "columns": columns.len() }));
        for change in self.column_changes(&columns) {
            finding = finding.fault_if(true, named!("column_differs", "{}", change));
        }
        if !finding.faults.is_empty() {
            let plan = &cx.replay.basis()?.plan_file;
            finding.detail += &format!("; to mend that, run `cutover apply {plan} --again`");
        }
        Ok(finding)
    }
}
