//! Writes the files of a snapshot that appends, and gives its entry for the table's metadata.

use std::collections::HashMap;
use std::sync::Arc;

use iceberg::spec::{FormatVersion, ManifestListWriter, SnapshotSummaryCollector};
use serde_json::{Value, json};
use uuid::Uuid;

use super::Commit;
use super::manifests::Manifests;

/// Each total of a summary, and the entry that an append adds to it.
const TOTALS: [(&str, &str); 6] = [
    ("total-data-files", "added-data-files"),
    ("total-records", "added-records"),
    ("total-files-size", "added-files-size"),
    ("total-delete-files", "added-delete-files"),
    ("total-position-deletes", "added-position-deletes"),
    ("total-equality-deletes", "added-equality-deletes"),
];

pub fn new_id() -> i64 {
    let (high, low) = Uuid::new_v4().as_u64_pair();
    ((high ^ low) >> 1) as i64
}

pub async fn write(
    commit: &Commit<'_>,
    mut manifests: Manifests<'_>,
    schema_id: i32,
) -> iceberg::Result<Value> {
    let (table, id) = (manifests.table, manifests.snapshot_id);
    let mut listed = manifests.current().await?;
    manifests.merge(&mut listed, commit.design, commit.rules).await?;
    for batch in commit.batches {
        listed.push(manifests.add(&batch.design, &batch.files).await?);
    }

    let metadata = &table.metadata;
    let path = format!("{}/snap-{id}-0-{}.avro", metadata.metadata_location()?, Uuid::new_v4());
    manifests.written.push(path.clone());
    let (parent, sequence) = (metadata.current_snapshot_id(), metadata.next_sequence_number());
    let (output, first_row) = (table.io.new_output(&path)?.writer().await?, metadata.next_row_id());
    let mut list = match metadata.format_version() {
        FormatVersion::V1 => ManifestListWriter::v1(output, id, parent),
        FormatVersion::V2 => ManifestListWriter::v2(output, id, parent, sequence),
        FormatVersion::V3 => ManifestListWriter::v3(output, id, parent, sequence, Some(first_row)),
    };
    list.add_manifests(listed.into_iter())?;
    let next_row = list.next_row_id();
    list.close().await?;

    let before = metadata.current_snapshot().map(|it| &it.summary().additional_properties);
    let mut snapshot = json!({
        "snapshot-id": id, "timestamp-ms": table.next_timestamp(), "manifest-list": path,
        "schema-id": schema_id, "summary": summary(commit, before),
    });
    if let Some(parent) = parent {
        snapshot["parent-snapshot-id"] = json!(parent);
    }
    if metadata.format_version() != FormatVersion::V1 {
        snapshot["sequence-number"] = json!(sequence);
    }
    if let Some(next_row) = next_row {
        snapshot["first-row-id"] = json!(first_row);
        snapshot["added-rows"] = json!(next_row - first_row);
    }
    Ok(snapshot)
}

/// `before` is the parent's summary. A total that it lacks stays unknown.
fn summary(commit: &Commit, before: Option<&HashMap<String, String>>) -> HashMap<String, String> {
    let mut collector = SnapshotSummaryCollector::default();
    collector.set_partition_summary_limit(commit.rules.partitions_in_summary);
    for batch in commit.batches {
        let (schema, spec) = (&batch.design.schema, Arc::new(batch.design.spec.clone()));
        batch.files.iter().for_each(|file| collector.add_file(file, schema.clone(), spec.clone()));
    }
    let mut summary = collector.build();
    let number = |of: &HashMap<String, String>, key| of.get(key)?.parse::<u64>().ok();
    for (total, added) in TOTALS {
        if let Some(so_far) = before.map_or(Some(0), |before| number(before, total)) {
            let sum = so_far.saturating_add(number(&summary, added).unwrap_or(0));
            summary.insert(total.to_owned(), sum.to_string());
        }
    }
    summary.insert("operation".to_owned(), "append".to_owned());
    summary.extend(commit.stamp.summary());
    summary
}
