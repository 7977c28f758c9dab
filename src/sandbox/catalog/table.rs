//! A table: its columns, its keys, and every file that it has held, with when.

use serde::{Deserialize, Serialize};

use super::{Iceberg, Id, Instant, Tags, ViewColumn};
use crate::sandbox::query::{ColumnDefault, DataFile, DataType, Outcome, StoredColumn};
use crate::sandbox::refusal::{self, Result};
use crate::warehouse::{Ident, ObjectName};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Table {
    pub columns: Vec<TableColumn>,
    pub next_column_id: u32,
    pub keys: Vec<Key>,
    pub cluster_by: Vec<String>,
    pub transient: bool,
    pub retention_days: Option<u32>,
    /// Since when changes have been tracked without a break.
    pub tracked_since: Option<Instant>,
    pub row_timestamps: bool,
    pub row_access_policy: Option<(Id, Vec<u32>)>,
    /// `TRUNCATE` makes `COPY` forget what it loaded.
    pub truncated_at: Option<Instant>,
    pub slices: Vec<Slice>,
    #[serde(default)]
    pub iceberg: Option<Iceberg>,
    /// `ENABLE_SCHEMA_EVOLUTION`.
    #[serde(default)]
    pub evolves: bool,
    /// Its data metric functions, which are never computed.
    #[serde(default)]
    pub metrics: Vec<ObjectName>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TableColumn {
    pub stored: StoredColumn,
    pub identity: Option<Identity>,
    pub comment: Option<String>,
    pub masking_policy: Option<Id>,
    /// The ids of the columns that the policy takes after this one.
    #[serde(default)]
    pub masking_conditions: Vec<u32>,
    #[serde(default)]
    pub tags: Tags,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Identity {
    pub start: i64,
    pub increment: i64,
    pub ordered: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum KeyKind {
    Primary,
    Unique,
    Foreign,
}

/// Columns are held by id, so a key follows a rename.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Key {
    pub name: Ident,
    pub kind: KeyKind,
    pub columns: Vec<u32>,
    pub references: Option<(Id, Vec<u32>)>,
    pub rely: bool,
    pub created_on: Instant,
}

/// A file, and the span of time in which it was part of the table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Slice {
    /// Its path is relative to the sandbox's data folder.
    pub file: DataFile,
    /// When its rows entered the table. Earlier than `added_at` if it rewrites another file.
    pub inserted_at: Instant,
    pub added_at: Instant,
    pub removed_at: Option<Instant>,
    pub holds_updates: bool,
}

impl Slice {
    pub fn is_live(&self) -> bool {
        self.removed_at.is_none()
    }

    pub fn was_live(&self, at: Instant) -> bool {
        self.added_at <= at && self.removed_at.is_none_or(|removed| removed > at)
    }
}

impl TableColumn {
    /// The default, as `DESCRIBE` prints it.
    pub fn default_text(&self) -> Option<String> {
        match (&self.stored.default, self.identity) {
            (_, Some(Identity { start, increment, ordered })) => {
                let order = if ordered { "ORDER" } else { "NOORDER" };
                Some(format!("IDENTITY START {start} INCREMENT {increment} {order}"))
            }
            (Some(ColumnDefault::Expression(text)), None) => Some(text.clone()),
            _ => None,
        }
    }
}

impl Table {
    pub fn add_column(&mut self, name: Ident, data_type: DataType) -> Result<&mut TableColumn> {
        self.require_free(&name)?;
        let id = self.next_column_id;
        self.next_column_id += 1;
        let stored = StoredColumn::new(id, name, data_type);
        let column = TableColumn {
            stored,
            identity: None,
            comment: None,
            masking_policy: None,
            masking_conditions: Vec::new(),
            tags: Tags::new(),
        };
        Ok(self.columns.push_mut(column))
    }

    /// Adds a column that a query produces.
    pub fn add_derived_column(&mut self, column: ViewColumn) -> Result<()> {
        let added = self.add_column(column.name, column.data_type)?;
        (added.stored.collation, added.comment) = (column.collation, column.comment);
        (added.masking_policy, added.tags) = (column.masking_policy, column.tags);
        added.masking_conditions = column.masking_conditions;
        Ok(())
    }

    pub fn require_free(&self, name: &Ident) -> Result<()> {
        match self.column(name) {
            Ok(_) => Err(refusal::duplicate_column(name)),
            Err(_) => Ok(()),
        }
    }

    pub fn column(&self, name: &Ident) -> Result<&TableColumn> {
        let column = self.columns.iter().find(|column| column.stored.name == *name);
        column.ok_or_else(|| refusal::invalid_identifier(name))
    }

    pub fn column_mut(&mut self, name: &Ident) -> Result<&mut TableColumn> {
        let column = self.columns.iter_mut().find(|column| column.stored.name == *name);
        column.ok_or_else(|| refusal::invalid_identifier(name))
    }

    pub fn column_ids(&self, names: &[Ident]) -> Result<Vec<u32>> {
        names.iter().map(|name| Ok(self.column(name)?.stored.id)).collect()
    }

    pub fn column_names(&self, ids: &[u32]) -> Vec<&Ident> {
        let find = |id: &u32| self.columns.iter().find(|column| column.stored.id == *id);
        ids.iter().filter_map(find).map(|column| &column.stored.name).collect()
    }

    pub fn keys_of(&self, kind: KeyKind) -> impl Iterator<Item = &Key> {
        self.keys.iter().filter(move |key| key.kind == kind)
    }

    pub fn policies(&self) -> impl Iterator<Item = Id> {
        let masking = self.columns.iter().filter_map(|column| column.masking_policy);
        masking.chain(self.row_access_policy.iter().map(|(policy, _)| *policy))
    }

    /// Whether a policy or a partition transform takes the column as an argument.
    pub fn depends_on(&self, column: u32) -> bool {
        let mut partitions = self.iceberg.iter().flat_map(|it| &it.partition_by);
        partitions.any(|(_, id)| *id == column)
            || self.row_access_policy.iter().any(|(_, on)| on.contains(&column))
            || self.columns.iter().any(|it| it.masking_conditions.contains(&column))
    }

    /// The columns as a write sees them: an Iceberg table's key does not enforce `NOT NULL`.
    pub fn stored_columns(&self) -> Vec<StoredColumn> {
        let key = self.keys_of(KeyKind::Primary).next().filter(|_| self.iceberg.is_some());
        let columns = self.columns.iter().map(|TableColumn { stored, .. }| StoredColumn {
            nullable: stored.nullable || key.is_some_and(|key| key.columns.contains(&stored.id)),
            ..stored.clone()
        });
        columns.collect()
    }

    pub fn live(&self) -> impl Iterator<Item = &Slice> {
        self.slices.iter().filter(|slice| slice.is_live())
    }

    pub fn rows(&self) -> u64 {
        self.live().map(|slice| slice.file.rows).sum()
    }

    pub fn bytes(&self) -> u64 {
        self.live().map(|slice| slice.file.bytes).sum()
    }

    /// When a row last came, changed or went.
    pub fn changed_at(&self) -> Option<Instant> {
        self.slices.iter().map(|slice| slice.removed_at.unwrap_or(slice.added_at)).max()
    }

    pub fn clear(&mut self, at: Instant) {
        for slice in &mut self.slices {
            slice.removed_at.get_or_insert(at);
        }
    }

    /// Makes what a statement wrote part of the table.
    pub fn commit(&mut self, outcome: Outcome, at: Instant) {
        let committed_at = self.row_timestamps.then_some(at);
        for replacement in outcome.replaced {
            let name = replacement.original.file_name();
            let is_original = |it: &&mut Slice| it.is_live() && it.file.path.file_name() == name;
            let Some(original) = self.slices.iter_mut().find(is_original) else { continue };
            original.removed_at = Some(at);
            let (inserted_at, kept_at) = (original.inserted_at, original.file.committed_at);
            if let Some(file) = replacement.kept {
                self.add(DataFile { committed_at: kept_at, ..file }, at).inserted_at = inserted_at;
            }
            if let Some(file) = replacement.updated {
                let slice = self.add(DataFile { committed_at, ..file }, at);
                slice.inserted_at = inserted_at;
                slice.holds_updates = true;
            }
        }
        for file in outcome.inserted {
            self.add(DataFile { committed_at, ..file }, at);
        }
        for column in &mut self.columns {
            let drawn = outcome.next_values.iter().find(|(id, _)| *id == column.stored.id);
            if let (Some(ColumnDefault::AutoIncrement { next, .. }), Some((_, value))) =
                (&mut column.stored.default, drawn)
            {
                *next = *value;
            }
        }
    }

    pub fn add(&mut self, mut file: DataFile, at: Instant) -> &mut Slice {
        file.path = file.path.file_name().unwrap_or_default().into();
        let slice =
            Slice { file, inserted_at: at, added_at: at, removed_at: None, holds_updates: false };
        self.slices.push_mut(slice)
    }
}
