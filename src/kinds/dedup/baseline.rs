//! What was there before the migration. It is stored in the ledger, and rollback restores it.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::amendment;
use super::dependants::Neighbours;
use super::governance::Governance;
use super::key::RecordKey;
use crate::catalog::{
    Column, Definition, ExistingView, FutureGrant, Grant, Grants, Key, Object, PipeStatus,
};
use crate::files::PipeRecord;
use crate::steps::{Descent, TaskRecord};
use crate::warehouse::{Ident, ObjectName};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Baseline {
    pub taken_at: DateTime<Utc>,
    pub rows: u64,
    pub bytes: u64,
    /// In the order of `shape.pipes`.
    pub pipe_health: Vec<PipeStatus>,
    pub shape: Shape,
    /// The tables that had the names in `retire_also`. Release 0.1.0 did not record them.
    #[serde(default)]
    pub retirees: Option<Vec<Object>>,
    /// Whether the table has no flag, and V1's task deletes the losers.
    #[serde(default)]
    pub v1_deletes: bool,
    /// For a V1 that deletes, the ways in which its code ranks rows differently from the plan.
    #[serde(default)]
    pub unlike_v1: Vec<String>,
    /// Whether the view's finished-at column shows when a refresh made the row readable.
    #[serde(default)]
    pub shows_refresh_times: bool,
    #[serde(default)]
    pub neighbours: Neighbours,
    /// Whether the table has search optimization.
    #[serde(default)]
    pub is_search_optimized: bool,
    /// These three are an amendment's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub descent: Option<Descent>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub amendment: Option<amendment::Record>,
    /// When each pipe had its `pipe_health`, if not at `taken_at`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pipes_watched_since: Vec<DateTime<Utc>>,
}

/// Definitions and grants: the part of the baseline that loading data does not change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shape {
    /// The table that holds the rows: `X`, or `X_RAW` where `X` is already a view.
    pub source: Object,
    pub transient: bool,
    pub change_tracking: bool,
    pub row_timestamps: bool,
    pub columns: Vec<Column>,
    pub keys: Vec<Key>,
    pub grants: Grants,
    pub future_grants: Vec<FutureGrant>,
    pub view: Option<ExistingView>,
    pub key: RecordKey,
    /// The roles to test.
    pub readers: Vec<Ident>,
    pub task: Option<TaskRecord>,
    pub stream: Option<Definition<ObjectName>>,
    pub procedure: Option<Definition<String>>,
    pub pipes: Vec<PipeRecord>,
    /// The expressions of the table's clustering key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_by: Option<String>,
    #[serde(default, skip_serializing_if = "Governance::is_empty")]
    pub governance: Governance,
    /// Whether a share holds the name, itself or through a database role.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_shared: bool,
}

impl Shape {
    /// What to `CREATE` for a table that is as durable as the source.
    pub fn table_kind(&self) -> &'static str {
        if self.transient { "TRANSIENT TABLE" } else { "TABLE" }
    }

    /// The source's column of this name, if it has one.
    pub fn column(&self, name: &Ident) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == *name)
    }

    /// Whether readers see a column of this name.
    pub fn shows(&self, name: &Ident) -> bool {
        self.public_columns().iter().any(|column| column.name == *name)
    }

    /// The columns that readers see under the name.
    pub fn public_columns(&self) -> &[Column] {
        self.view.as_ref().map_or(&self.columns, |view| &view.columns)
    }

    pub fn public_comment(&self) -> Option<&str> {
        self.view.as_ref().map_or(&self.source.comment, |view| &view.comment).as_deref()
    }

    pub fn reader_grants(&self) -> Vec<Grant> {
        self.view.as_ref().map_or(&self.grants, |view| &view.grants).for_reading()
    }
}
