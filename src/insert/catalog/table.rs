//! One version of a table, and a change to it.
//!
//! The `iceberg` crate drops parts of a table's metadata as it reads them, such as the tags of
//! format 1. So a change is made to the JSON itself, and all that it does not name stays as it is.

use std::collections::HashMap;
use std::sync::Arc;

use iceberg::io::{FileIO, FileIOBuilder};
use iceberg::spec::{FormatVersion, MAIN_BRANCH, Schema, TableMetadata};
use iceberg_storage_opendal::OpenDalResolvingStorageFactory;
use serde::Deserialize;
use serde_json::{Value, json};

use super::name::TableName;

#[derive(Clone)]
pub struct Table {
    pub name: TableName,
    pub metadata: Arc<TableMetadata>,
    pub json: Arc<Value>,
    /// None while the table is staged: its first commit makes it, so a failed load leaves nothing.
    pub metadata_file: Option<String>,
    pub io: FileIO,
    /// This load has staged or made it, and has committed nothing to it yet.
    pub is_new: bool,
}

#[derive(Default)]
pub struct Change {
    /// To become the current one, with the highest field id that the table has then given out.
    pub schema: Option<(Schema, i32)>,
    pub properties: HashMap<String, String>,
    /// To become the head of the main branch.
    pub snapshot: Option<Value>,
}

pub fn file_io(settings: HashMap<String, String>) -> FileIO {
    FileIOBuilder::new(Arc::new(OpenDalResolvingStorageFactory::new())).with_props(settings).build()
}

impl Table {
    pub fn new(
        name: &TableName,
        json: Value,
        metadata_file: Option<String>,
        io: FileIO,
    ) -> iceberg::Result<Self> {
        let metadata = Arc::new(TableMetadata::deserialize(&json)?);
        let (name, json) = (name.clone(), Arc::new(json));
        Ok(Self { name, metadata, json, metadata_file, io, is_new: false })
    }

    pub fn is_staged(&self) -> bool {
        self.metadata_file.is_none()
    }

    /// The time of the next change. The table's logs stay in order though a clock is behind.
    pub fn next_timestamp(&self) -> i64 {
        chrono::Utc::now().timestamp_millis().max(self.metadata.last_updated_ms())
    }

    /// A failure is ignored, as a file that stays costs only storage.
    pub async fn delete_unneeded(&self, files: Vec<String>) {
        if !files.is_empty() {
            let _ = self.io.delete_stream(futures::stream::iter(files)).await;
        }
    }

    /// The main branch at `snapshot`, with the retention that it has now.
    fn main_branch_at(&self, snapshot: &Value) -> Value {
        let mut branch = self.json["refs"][MAIN_BRANCH].clone();
        (branch["type"], branch["snapshot-id"]) =
            (json!("branch"), snapshot["snapshot-id"].clone());
        branch
    }
}

impl Change {
    pub fn is_empty(&self) -> bool {
        self.schema.is_none() && self.properties.is_empty() && self.snapshot.is_none()
    }

    /// The table's next metadata, whose log names at most `old_files` earlier ones.
    pub fn applied_to(&self, table: &Table, old_files: usize) -> Value {
        let (mut next, metadata) = ((*table.json).clone(), &table.metadata);
        let is_first_format = metadata.format_version() == FormatVersion::V1;
        next["last-updated-ms"] = json!(table.next_timestamp());
        if let Some((schema, last_field_id)) = &self.schema {
            if next["schemas"].is_null() {
                next["schemas"] = json!([**metadata.current_schema()]);
            }
            if metadata.schema_by_id(schema.schema_id()).is_none() {
                push(&mut next["schemas"], json!(schema));
            }
            if is_first_format {
                next["schema"] = json!(schema);
            }
            next["current-schema-id"] = json!(schema.schema_id());
            next["last-column-id"] = json!(last_field_id);
        }
        for (key, value) in &self.properties {
            next["properties"][key] = json!(value);
        }
        if let Some(snapshot) = &self.snapshot {
            let (id, time) = (&snapshot["snapshot-id"], &snapshot["timestamp-ms"]);
            push(&mut next["snapshots"], snapshot.clone());
            push(&mut next["snapshot-log"], json!({ "snapshot-id": id, "timestamp-ms": time }));
            next["refs"][MAIN_BRANCH] = table.main_branch_at(snapshot);
            (next["current-snapshot-id"], next["last-updated-ms"]) = (id.clone(), time.clone());
            if !is_first_format {
                next["last-sequence-number"] = snapshot["sequence-number"].clone();
            }
            if let Some(rows) = snapshot["added-rows"].as_u64() {
                next["next-row-id"] = json!(metadata.next_row_id() + rows);
            }
        }
        if let Some(file) = &table.metadata_file {
            let mut log: Vec<_> = metadata.metadata_log().iter().map(|it| json!(it)).collect();
            log.push(json!({ "metadata-file": file, "timestamp-ms": metadata.last_updated_ms() }));
            next["metadata-log"] = json!(log[log.len().saturating_sub(old_files)..]);
        }
        next
    }

    /// The same change as a REST catalog takes it.
    pub fn as_request(&self, table: &Table) -> Value {
        let metadata = &table.metadata;
        let (requirements, mut updates) = match table.is_staged() {
            true => (json!([{ "type": "assert-create" }]), creation(table)),
            false => (unchanged(metadata), Vec::new()),
        };
        if let Some((schema, last_field_id)) = &self.schema {
            updates.extend(schema_updates(schema, *last_field_id));
        }
        if !self.properties.is_empty() {
            updates.push(json!({ "action": "set-properties", "updates": self.properties }));
        }
        if let Some(snapshot) = &self.snapshot {
            let mut branch = table.main_branch_at(snapshot);
            (branch["action"], branch["ref-name"]) =
                (json!("set-snapshot-ref"), json!(MAIN_BRANCH));
            updates.extend([json!({ "action": "add-snapshot", "snapshot": snapshot }), branch]);
        }
        json!({ "identifier": table.name.0, "requirements": requirements, "updates": updates })
    }
}

fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        absent => *absent = json!([item]),
    }
}

fn unchanged(table: &TableMetadata) -> Value {
    json!([
        { "type": "assert-table-uuid", "uuid": table.uuid() },
        { "type": "assert-ref-snapshot-id", "ref": MAIN_BRANCH, "snapshot-id": table.current_snapshot_id() },
        { "type": "assert-current-schema-id", "current-schema-id": table.current_schema_id() },
        { "type": "assert-last-assigned-field-id", "last-assigned-field-id": table.last_column_id() },
    ])
}

/// In a request, the id of what the update before it has added.
const LAST_ADDED: i32 = -1;

fn schema_updates(schema: &Schema, last_field_id: i32) -> [Value; 2] {
    [
        json!({ "action": "add-schema", "schema": schema, "last-column-id": last_field_id }),
        json!({ "action": "set-current-schema", "schema-id": LAST_ADDED }),
    ]
}

fn creation(Table { metadata: table, json, .. }: &Table) -> Vec<Value> {
    let mut updates = vec![
        json!({ "action": "assign-uuid", "uuid": table.uuid() }),
        json!({ "action": "upgrade-format-version", "format-version": json["format-version"] }),
    ];
    updates.extend(schema_updates(table.current_schema(), table.last_column_id()));
    updates.extend([
        json!({ "action": "add-spec", "spec": **table.default_partition_spec() }),
        json!({ "action": "set-default-spec", "spec-id": LAST_ADDED }),
        json!({ "action": "add-sort-order", "sort-order": **table.default_sort_order() }),
        json!({ "action": "set-default-sort-order", "sort-order-id": LAST_ADDED }),
        json!({ "action": "set-location", "location": table.location() }),
        json!({ "action": "set-properties", "updates": table.properties() }),
    ]);
    updates
}
