//! A new snapshot's manifests: the table's own, some of them merged, and those of the new files.

use iceberg::spec::{
    DataFile, FormatVersion, Manifest, ManifestContentType, ManifestEntry, ManifestFile,
    ManifestList, ManifestStatus, ManifestWriter, ManifestWriterBuilder,
};
use uuid::Uuid;

use crate::insert::catalog::Table;
use crate::insert::design::Design;
use crate::insert::properties::Rules;

/// A merge holds its entries in memory: at most this many files times fields.
const MERGED_METRICS: usize = 250_000;

pub struct Manifests<'a> {
    pub table: &'a Table,
    pub snapshot_id: i64,
    /// The paths of the files that were started.
    pub written: &'a mut Vec<String>,
}

impl Manifests<'_> {
    /// Those of the current snapshot that still have a file.
    pub async fn current(&self) -> iceberg::Result<Vec<ManifestFile>> {
        let Some(snapshot) = self.table.metadata.current_snapshot() else { return Ok(Vec::new()) };
        let bytes = self.table.io.new_input(snapshot.manifest_list())?.read().await?;
        // Writers name the counts of format 1 in two ways, and only the later parsers know both.
        let version = self.table.metadata.format_version().max(FormatVersion::V2);
        let mut listed: Vec<_> = match ManifestList::parse_with_version(&bytes, version) {
            Ok(list) => list.consume_entries().into_iter().collect(),
            Err(error) if snapshot.sequence_number() > 0 => return Err(error),
            Err(_) => self.recounted(&bytes).await?,
        };
        listed.retain(|manifest| manifest.has_added_files() || manifest.has_existing_files());
        Ok(listed)
    }

    /// Format 1 may leave the counts out, but no writer could go on from that after an upgrade.
    async fn recounted(&self, list: &[u8]) -> iceberg::Result<Vec<ManifestFile>> {
        let mut manifests = Vec::new();
        for mut it in ManifestList::parse_with_version(list, FormatVersion::V1)?.consume_entries() {
            let manifest = self.read(&it).await?;
            let count = |status| {
                let entries = manifest.entries().iter().filter(|entry| entry.status == status);
                let rows = entries.clone().map(|entry| entry.record_count()).sum();
                (Some(entries.count() as u32), Some(rows))
            };
            (it.added_files_count, it.added_rows_count) = count(ManifestStatus::Added);
            (it.existing_files_count, it.existing_rows_count) = count(ManifestStatus::Existing);
            (it.deleted_files_count, it.deleted_rows_count) = count(ManifestStatus::Deleted);
            manifests.push(it);
        }
        Ok(manifests)
    }

    async fn read(&self, listed: &ManifestFile) -> iceberg::Result<Manifest> {
        Manifest::parse_avro(&self.table.io.new_input(&listed.manifest_path)?.read().await?)
    }

    pub async fn add(
        &mut self,
        design: &Design,
        files: &[DataFile],
    ) -> iceberg::Result<ManifestFile> {
        /// The manifest list gives the files their sequence number.
        const INHERITED: i64 = -1;
        let mut writer = self.start(design)?;
        files.iter().try_for_each(|file| writer.add_file(file.clone(), INHERITED))?;
        writer.write_manifest_file().await
    }

    fn start(&mut self, design: &Design) -> iceberg::Result<ManifestWriter> {
        let Table { metadata, io, .. } = self.table;
        let path = format!("{}/{}-m0.avro", metadata.metadata_location()?, Uuid::new_v4());
        let (output, id) = (io.new_output(&path)?, Some(self.snapshot_id));
        self.written.push(path);
        let builder =
            ManifestWriterBuilder::new(output, id, design.schema.clone(), design.spec.clone());
        Ok(match metadata.format_version() {
            FormatVersion::V1 => builder.build_v1(),
            FormatVersion::V2 => builder.build_v2_data(),
            FormatVersion::V3 => builder.build_v3_data(),
        })
    }

    /// Replaces some of `manifests` with one, if the table has enough of them to ask for that. A
    /// manifest that would not come through unchanged is left as it is.
    pub async fn merge(
        &mut self,
        manifests: &mut Vec<ManifestFile>,
        design: &Design,
        rules: &Rules,
    ) -> iceberg::Result<()> {
        // The crate's manifests have no place for the row ids of format 3.
        if self.table.metadata.format_version() == FormatVersion::V3 {
            return Ok(());
        }
        let partition_type = design.spec.partition_type(&design.schema)?;
        let (mut merged, mut entries) = (Vec::new(), Vec::new());
        for listed in worth_merging(manifests, design, rules) {
            let Ok(manifest) = self.read(listed).await else { continue };
            let own = manifest.metadata();
            let is_alike = own.partition_spec().partition_type(own.schema()).ok().as_ref()
                == Some(&partition_type);
            let live = manifest.entries().iter().filter(|entry| entry.is_alive());
            let live: Option<Vec<_>> = live.map(|entry| Existing::of(entry, listed)).collect();
            if let Some(live) = live.filter(|_| is_alike) {
                entries.extend(live);
                merged.push(listed.manifest_path.clone());
            }
        }
        if merged.len() < 2 || entries.is_empty() {
            return Ok(());
        }
        entries.sort_by_key(|entry| entry.file_sequence);
        let mut writer = self.start(design)?;
        for Existing { file, snapshot_id, sequence, file_sequence } in entries {
            writer.add_existing_file(file, snapshot_id, sequence, Some(file_sequence))?;
        }
        manifests.retain(|manifest| !merged.contains(&manifest.manifest_path));
        manifests.push(writer.write_manifest_file().await?);
        Ok(())
    }
}

/// The smallest. One that has more files than all smaller ones together waits, so that a file's
/// entry is rewritten only as often as the table doubles.
fn worth_merging<'a>(
    manifests: &'a [ManifestFile],
    design: &Design,
    rules: &Rules,
) -> Vec<&'a ManifestFile> {
    let files = |manifest: &ManifestFile| {
        let counts = [manifest.added_files_count, manifest.existing_files_count];
        counts.into_iter().flatten().sum::<u32>() as usize
    };
    let mut chosen: Vec<_> = manifests.iter().collect();
    chosen.retain(|it| it.content == ManifestContentType::Data && it.key_metadata.is_none());
    chosen.retain(|it| it.partition_spec_id == design.spec.spec_id());
    // The commit adds one.
    if rules.manifests_to_merge.is_none_or(|enough| chosen.len() + 1 < enough) {
        return Vec::new();
    }
    chosen.sort_by_key(|manifest| files(manifest));
    let most_files = MERGED_METRICS / design.schema.field_id_to_fields().len().max(1);
    let mut all_files: usize = chosen.iter().map(|it| files(it)).sum();
    let mut all_bytes: i64 = chosen.iter().map(|it| it.manifest_length).sum();
    while let Some(largest) = chosen.last()
        && (all_files > most_files
            || all_bytes > rules.manifest_bytes
            || chosen.len() > 2 && 2 * files(largest) > all_files)
    {
        (all_files, all_bytes) = (all_files - files(largest), all_bytes - largest.manifest_length);
        chosen.pop();
    }
    chosen
}

/// A file's entry, with what it inherited from its manifest written out.
struct Existing {
    file: DataFile,
    snapshot_id: i64,
    sequence: i64,
    file_sequence: i64,
}

impl Existing {
    fn of(entry: &ManifestEntry, listed: &ManifestFile) -> Option<Self> {
        let inherits = entry.status == ManifestStatus::Added || listed.sequence_number == 0;
        let inherited = inherits.then_some(listed.sequence_number);
        Some(Self {
            file: entry.data_file.clone(),
            snapshot_id: entry.snapshot_id.unwrap_or(listed.added_snapshot_id),
            sequence: entry.sequence_number.or(inherited)?,
            file_sequence: entry.file_sequence_number.or(inherited)?,
        })
    }
}
