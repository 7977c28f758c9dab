//! The data files of one load. No reader sees them until they are committed.

mod avro;
mod cell;
mod encoder;
mod format;
mod metrics;
mod orc;
mod parquet;
mod varint;

use std::num::NonZeroUsize;
use std::sync::{Mutex, PoisonError};

use arrow::array::RecordBatch;
use iceberg::io::FileWrite;
use iceberg::spec::{DataContentType, DataFile, DataFileBuilder, DataFileFormat, Struct};
use iceberg::writer::CurrentFileStatus;
use iceberg::writer::file_writer::location_generator::{
    DefaultLocationGenerator, LocationGenerator, ObjectStorageLocationGenerator,
};
use iceberg::writer::file_writer::{
    FileWriter, FileWriterBuilder, ParquetWriter, ParquetWriterBuilder,
};
use uuid::Uuid;

use self::encoder::Encoder;
pub use self::format::{Codec, Encoding, Format};
use self::metrics::Metrics;
use self::parquet::Parquet;
use super::catalog::Table;
use super::design::Design;
use super::properties::Properties;
use crate::error::{Error, Result};

/// The Parquet row groups or ORC stripes being filled, of all workers together. Writing them out
/// takes about four times as much memory.
const OPEN_GROUP_BYTES: usize = 20 << 20;
/// S3 takes no smaller part of an upload than 5 MiB.
const PART_BYTES: usize = 8 << 20;
/// A folder's name is only for people, and a file system limits its length.
const LONGEST_FOLDER: usize = 200;

/// What a table's properties ask of its data files.
pub struct FileRules {
    pub encoding: Encoding,
    /// A file is closed once it is this large.
    pub full_bytes: usize,
    metrics: Metrics,
    parquet: Parquet,
    /// Paths start with a hash, which spreads the load on an object store.
    has_hashed_paths: bool,
    has_partition_folders: bool,
}

impl FileRules {
    pub fn of(
        properties: Properties,
        format: Option<Format>,
        codec: Option<Codec>,
    ) -> Result<Self> {
        let encoding = Encoding::choose(format, codec, properties)?;
        let full_bytes = properties.get::<NonZeroUsize>("write.target-file-size-bytes")?;
        let has_hashed_paths = properties.get("write.object-storage.enabled")?.unwrap_or(false);
        let wants_folders = properties.get("write.object-storage.partitioned-paths")?;
        Ok(Self {
            encoding,
            full_bytes: full_bytes.map_or(256 << 20, usize::from),
            metrics: Metrics::of(properties)?,
            parquet: Parquet::of(properties, encoding.codec)?,
            has_hashed_paths,
            has_partition_folders: !has_hashed_paths || wants_folders.unwrap_or(true),
        })
    }
}

/// The data files of one commit.
pub struct Files<'a> {
    table: &'a Table,
    pub rules: &'a FileRules,
    /// Part of each file's name, so that two commits never collide.
    id: Uuid,
    started: Mutex<Vec<String>>,
}

impl<'a> Files<'a> {
    pub fn new(table: &'a Table, rules: &'a FileRules) -> Self {
        Self { table, rules, id: Uuid::new_v4(), started: Mutex::default() }
    }

    pub async fn start(
        &self,
        design: &'a Design,
        partition: Struct,
        workers: usize,
    ) -> Result<OpenFile<'a>> {
        let (schema, Encoding { format, codec }) = (&design.schema, self.rules.encoding);
        let path = self.next_path(design, &partition)?;
        let opened = |writer| OpenFile { writer, partition, design, metrics: &self.rules.metrics };
        let output = self.table.io.new_output(&path)?;
        let group_bytes = OPEN_GROUP_BYTES / workers;
        let mut unsent = Vec::new();
        let encoded: (Box<dyn Encoder>, _) = match format {
            Format::Parquet => {
                let properties = self.rules.parquet.settings(schema, group_bytes);
                let builder = ParquetWriterBuilder::new(properties, schema.clone());
                let writer = Writer::Parquet(Box::new(builder.build(output).await?));
                return Ok(opened(writer));
            }
            Format::Orc => {
                let orc = orc::Orc::start(schema, codec, group_bytes, &mut unsent);
                (Box::new(orc), DataFileFormat::Orc)
            }
            Format::Avro => {
                (Box::new(avro::Avro::start(schema, codec, &mut unsent)), DataFileFormat::Avro)
            }
        };
        let ((encoder, format), output) = (encoded, output.writer().await?);
        let file = Encoded { encoder, format, path, output, unsent, sent: 0, rows: 0 };
        Ok(opened(Writer::Encoded(file)))
    }

    fn next_path(&self, design: &Design, partition: &Struct) -> Result<String> {
        let FileRules { encoding, has_hashed_paths, has_partition_folders, .. } = self.rules;
        let folders = design.spec.partition_to_path(partition, design.schema.clone());
        let is_kept =
            |it: &&str| *has_partition_folders && (1..=LONGEST_FOLDER).contains(&it.len());
        let folders: String =
            folders.split('/').filter(is_kept).map(|it| format!("{it}/")).collect();
        let mut started = self.started.lock().unwrap_or_else(PoisonError::into_inner);
        let name = format!("{folders}{}-{:05}.{}", self.id, started.len(), encoding.format);
        let metadata = &self.table.metadata;
        let path = match has_hashed_paths {
            true => ObjectStorageLocationGenerator::new(metadata)?.generate_location(None, &name),
            false => DefaultLocationGenerator::new(metadata)?.generate_location(None, &name),
        };
        started.push(path.clone());
        Ok(path)
    }

    /// Call it only if no commit can name these files.
    pub async fn discard(&self) {
        let started = self.started.lock().unwrap_or_else(PoisonError::into_inner).clone();
        self.table.delete_unneeded(started).await;
    }
}

pub struct OpenFile<'a> {
    writer: Writer,
    partition: Struct,
    design: &'a Design,
    metrics: &'a Metrics,
}

enum Writer {
    Parquet(Box<ParquetWriter>),
    Encoded(Encoded),
}

impl OpenFile<'_> {
    pub async fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        match &mut self.writer {
            Writer::Parquet(writer) => Ok(writer.write(rows).await?),
            Writer::Encoded(file) => file.write(rows).await,
        }
    }

    pub fn size(&self) -> usize {
        match &self.writer {
            Writer::Parquet(writer) => writer.current_written_size(),
            Writer::Encoded(file) => file.sent + file.unsent.len(),
        }
    }

    /// At least one row must have been written.
    pub async fn close(self) -> Result<DataFile> {
        let mut builder = match self.writer {
            Writer::Parquet(writer) => writer.close().await?.pop().unwrap_or_default(),
            Writer::Encoded(file) => file.close().await?,
        };
        builder.partition(self.partition).partition_spec_id(self.design.spec.spec_id());
        let build = |builder: &DataFileBuilder| {
            builder
                .build()
                .map_err(|error| Error::other(format!("a data file is unfinished: {error}")))
        };
        self.metrics.restrict(&self.design.schema, &build(&builder)?, &mut builder);
        build(&builder)
    }
}

struct Encoded {
    encoder: Box<dyn Encoder>,
    format: DataFileFormat,
    path: String,
    output: Box<dyn FileWrite>,
    unsent: Vec<u8>,
    sent: usize,
    rows: usize,
}

impl Encoded {
    async fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        self.encoder.write(rows, &mut self.unsent)?;
        self.rows += rows.num_rows();
        if self.unsent.len() >= PART_BYTES { self.send().await } else { Ok(()) }
    }

    async fn send(&mut self) -> Result<()> {
        self.sent += self.unsent.len();
        Ok(self.output.write(std::mem::take(&mut self.unsent).into()).await?)
    }

    async fn close(mut self) -> Result<DataFileBuilder> {
        self.encoder.finish(&mut self.unsent)?;
        self.send().await?;
        self.output.close().await?;
        let mut builder = DataFileBuilder::default();
        builder
            .content(DataContentType::Data)
            .file_path(self.path)
            .file_format(self.format)
            .record_count(self.rows as u64)
            .file_size_in_bytes(self.sent as u64);
        Ok(builder)
    }
}
