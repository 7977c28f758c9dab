//! What was there before the migration. It is stored in the ledger, and rollback restores it.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::pipeline::Statement;
use crate::catalog::{Column, Definition, FutureGrant, Grants, Key, Object};
use crate::steps::governance::Protection;
use crate::steps::{Amends, Dependants, Descent, TaskRecord};
use crate::warehouse::{Ident, ObjectName};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Baseline {
    pub taken_at: DateTime<Utc>,
    pub rows: u64,
    pub bytes: u64,
    pub shape: Shape,
    pub dependants: Dependants,
    /// These two are an amendment's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub descent: Option<Descent>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub amends: Option<Amends<Baseline>>,
}

/// Definitions and grants: the part of the baseline that loading data does not change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shape {
    pub target: TableRecord,
    pub landing: TableRecord,
    /// The other tables that the statement reads.
    pub lookups: Vec<TableRecord>,
    pub protection: Protection,
    /// The target's tags that bring a masking policy, and so must stay off the view.
    pub masking_tags: Vec<ObjectName>,
    pub future_grants: Vec<FutureGrant>,
    /// Whether a share holds the name, itself or through a database role.
    pub is_shared: bool,
    /// The roles to test.
    pub readers: Vec<Ident>,
    pub task: TaskRecord,
    pub procedures: Vec<Definition<String>>,
    pub stream: Definition<ObjectName>,
    pub is_append_only: bool,
    /// What the refreshes run.
    pub statement: Statement,
    /// What the task runs, if that can be read and the plan gives another.
    pub tasks_statement: Option<Statement>,
    /// What the pipeline looks like, in words.
    pub pipeline: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TableRecord {
    pub object: Object,
    pub columns: Vec<Column>,
    pub keys: Vec<Key>,
    pub grants: Grants,
    pub transient: bool,
    pub change_tracking: bool,
    pub retention_days: u64,
    pub cluster_by: Option<String>,
}

impl TableRecord {
    pub fn name(&self) -> &ObjectName {
        &self.object.name
    }

    /// What to `CREATE` for a table that is as durable as this one.
    pub fn kind(&self) -> &'static str {
        if self.transient { "TRANSIENT TABLE" } else { "TABLE" }
    }

    pub fn column_names(&self) -> Vec<Ident> {
        self.columns.iter().map(|column| column.name.clone()).collect()
    }
}

impl Shape {
    /// The tables that the statement reads, besides the target.
    pub fn sources(&self) -> impl Iterator<Item = &TableRecord> {
        std::iter::once(&self.landing).chain(&self.lookups)
    }
}
