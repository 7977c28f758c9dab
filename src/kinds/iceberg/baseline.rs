//! What was there before the conversion, as the ledger stores it.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::catalog::{FutureGrant, Object, PipeStatus};
use crate::files::PipeRecord;
use crate::steps::governance::Metadata;
use crate::steps::{Dependants, TaskRecord};
use crate::warehouse::{Ident, ObjectName};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Baseline {
    pub taken_at: DateTime<Utc>,
    /// Earlier than `taken_at` if an abandoned conversion had already stopped the writers.
    pub writers_ran_until: DateTime<Utc>,
    pub rows: u64,
    pub bytes: u64,
    pub profile: Profile,
    /// In the order of `shape.pipes`.
    pub pipe_health: Vec<PipeStatus>,
    pub shape: Shape,
    #[serde(default)]
    pub dependants: Dependants,
}

/// What one pass over the rows has counted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Profile {
    pub rows: u64,
    pub distinct_keys: u64,
    pub null_keys: u64,
    /// By column, and then by what would be lost.
    pub losses: BTreeMap<Ident, BTreeMap<String, u64>>,
}

/// Definitions and grants: the part of the baseline that writing rows does not change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shape {
    pub source: Object,
    pub ddl: String,
    pub metadata: Metadata,
    pub retention_days: u64,
    /// The table's properties that are on, and that the copy will not have.
    pub properties: Vec<String>,
    /// Whether the primary key has NULLs, which an Iceberg key cannot hold.
    pub key_has_nulls: bool,
    /// Other tables' foreign keys, which stay with the native table.
    pub referenced_by: Vec<ObjectName>,
    pub future_grants: Vec<FutureGrant>,
    pub external_volume: Ident,
    pub companion: Option<Companion>,
    /// The roles to test.
    pub readers: Vec<Ident>,
    /// The tasks that write to it, with the roots of graphs first.
    pub tasks: Vec<TaskRecord>,
    pub pipes: Vec<PipeRecord>,
}

/// An Iceberg table that already has the copy's name.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Companion {
    /// An earlier conversion's, to be replaced.
    Stale(Object),
    /// Left by a promotion that stopped half way, to be promoted if it validates.
    Adopted(Object),
}
