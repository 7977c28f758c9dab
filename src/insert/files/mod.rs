//! The data files of one load. No reader sees them until they are committed.

mod avro;
mod cell;
mod encoder;
mod format;
mod orc;
mod parquet;
mod varint;

use std::sync::{Mutex, PoisonError};

use arrow::array::RecordBatch;
use iceberg::io::FileWrite;
use iceberg::spec::{DataContentType, DataFile, DataFileBuilder, DataFileFormat, Struct};
use iceberg::table::Table;
use iceberg::writer::CurrentFileStatus;
use iceberg::writer::file_writer::location_generator::{
    DefaultLocationGenerator, LocationGenerator,
};
use iceberg::writer::file_writer::{
    FileWriter, FileWriterBuilder, ParquetWriter, ParquetWriterBuilder,
};
use uuid::Uuid;

use self::encoder::Encoder;
pub use self::format::{Codec, Encoding, Format};
use crate::error::{Error, Result};

/// The Parquet row groups or ORC stripes being filled, of all workers together. Writing them out
/// takes about four times as much memory.
const OPEN_GROUP_BYTES: usize = 24 << 20;
/// S3 takes no smaller part of an upload than 5 MiB.
const PART_BYTES: usize = 8 << 20;
/// A folder's name is only for people, and a file system limits its length.
const LONGEST_FOLDER: usize = 200;

pub struct Files {
    pub table: Table,
    pub encoding: Encoding,
    /// Part of each file's name, so that two runs never collide.
    run: Uuid,
    started: Mutex<Vec<String>>,
}

impl Files {
    pub fn new(table: Table, encoding: Encoding, run: Uuid) -> Self {
        Self { table, encoding, run, started: Mutex::default() }
    }

    pub async fn start(&self, partition: Struct, workers: usize) -> Result<OpenFile> {
        let metadata = self.table.metadata();
        let (schema, codec) = (metadata.current_schema(), self.encoding.codec);
        let path = self.next_path(&partition)?;
        let output = self.table.file_io().new_output(&path)?;
        let group_bytes = OPEN_GROUP_BYTES / workers;
        let mut unsent = Vec::new();
        let encoded: (Box<dyn Encoder>, _) = match self.encoding.format {
            Format::Parquet => {
                let properties = parquet::properties(codec, group_bytes);
                let builder = ParquetWriterBuilder::new(properties, schema.clone());
                let writer = Writer::Parquet(Box::new(builder.build(output).await?));
                return Ok(self.opened(writer, partition));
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
        Ok(self.opened(Writer::Encoded(file), partition))
    }

    fn opened(&self, writer: Writer, partition: Struct) -> OpenFile {
        OpenFile { writer, partition, spec_id: self.table.metadata().default_partition_spec_id() }
    }

    fn next_path(&self, partition: &Struct) -> Result<String> {
        let metadata = self.table.metadata();
        let spec = metadata.default_partition_spec();
        let folders = spec.partition_to_path(partition, metadata.current_schema().clone());
        let kept = folders.split('/').filter(|it| (1..=LONGEST_FOLDER).contains(&it.len()));
        let folders: String = kept.map(|folder| format!("{folder}/")).collect();
        let mut started = self.started.lock().unwrap_or_else(PoisonError::into_inner);
        let name = format!("{folders}{}-{:05}.{}", self.run, started.len(), self.encoding.format);
        let path = DefaultLocationGenerator::new(metadata)?.generate_location(None, &name);
        started.push(path.clone());
        Ok(path)
    }

    /// Deletes this run's files, so call it only if no commit can name them. A failure is ignored,
    /// as a file that stays costs only storage.
    pub async fn discard(&self) {
        let started = self.started.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let _ = self.table.file_io().delete_stream(futures::stream::iter(started)).await;
    }
}

pub struct OpenFile {
    writer: Writer,
    partition: Struct,
    spec_id: i32,
}

enum Writer {
    Parquet(Box<ParquetWriter>),
    Encoded(Encoded),
}

impl OpenFile {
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
        builder.partition(self.partition).partition_spec_id(self.spec_id);
        let build = |builder: &DataFileBuilder| {
            builder
                .build()
                .map_err(|error| Error::other(format!("a data file is unfinished: {error}")))
        };
        parquet::drop_long_bounds(&build(&builder)?, &mut builder);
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
