//! Gathers each partition's rows in a temporary file, so that a worker has one data file open at a
//! time, however many partitions there are and in whatever order their rows come.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::compute::interleave_record_batch;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use arrow::row::{RowConverter, SortField};
use iceberg::spec::Struct;

use super::partition::Partitioner;
use crate::error::{Error, Result};

const MAX_PARTITIONS: usize = 20_000;
/// Rows are held until the average run is this large, since each run has a cost of its own. Larger
/// runs are slower to gather, as the rows no longer fit the processor's cache.
const RUN_BYTES: usize = 64 << 10;
/// For all workers together.
const HELD_BYTES: usize = 48 << 20;

/// Some rows of one partition, in a temporary file.
pub struct Run {
    file: Arc<Mutex<File>>,
    start: u64,
    pub size: usize,
}

impl Run {
    pub fn read(&self) -> Result<RecordBatch> {
        let mut bytes = vec![0; self.size];
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(self.start))
            .and_then(|_| file.read_exact(&mut bytes))
            .map_err(spill_failed)?;
        drop(file);
        let rows = StreamDecoder::new().decode(&mut Buffer::from(bytes))?;
        rows.ok_or_else(|| spill_failed(io::ErrorKind::UnexpectedEof.into()))
    }
}

/// One worker's share of the rows.
pub struct Sorter<'a> {
    partitioner: &'a Partitioner,
    partitions: Vec<Partition>,
    /// By the partition values in Arrow's row format.
    indexes: HashMap<Box<[u8]>, usize, ahash::RandomState>,
    held: Vec<RecordBatch>,
    held_bytes: usize,
    max_held_bytes: usize,
    /// Made when it is first needed.
    file: Option<Arc<Mutex<File>>>,
    file_size: u64,
}

struct Partition {
    value: Struct,
    /// A batch and a row in it.
    held_rows: Vec<(usize, usize)>,
    runs: Vec<Run>,
}

impl<'a> Sorter<'a> {
    pub fn new(partitioner: &'a Partitioner, workers: usize) -> Self {
        Self {
            partitioner,
            partitions: Vec::new(),
            indexes: HashMap::default(),
            held: Vec::new(),
            held_bytes: 0,
            max_held_bytes: HELD_BYTES / workers,
            file: None,
            file_size: 0,
        }
    }

    pub fn add(&mut self, rows: RecordBatch) -> Result<()> {
        let values = self.partitioner.values(&rows)?;
        let fields = values.iter().map(|array| SortField::new(array.data_type().clone()));
        let keys = RowConverter::new(fields.collect())?.convert_columns(&values)?;
        for (row, key) in keys.iter().enumerate() {
            let index = match self.indexes.get(key.data()) {
                Some(index) => *index,
                None => self.open(key.data(), self.partitioner.partition(&values, row)?)?,
            };
            self.partitions[index].held_rows.push((self.held.len(), row));
        }
        self.held_bytes +=
            rows.get_array_memory_size() + rows.num_rows() * size_of::<(usize, usize)>();
        self.held.push(rows);
        if self.held_bytes >= self.max_held_bytes.min(self.partitions.len() * RUN_BYTES) {
            self.spill()?;
        }
        Ok(())
    }

    fn open(&mut self, key: &[u8], value: Struct) -> Result<usize> {
        let index = self.partitions.len();
        check_count(index + 1)?;
        self.indexes.insert(key.into(), index);
        self.partitions.push(Partition { value, held_rows: Vec::new(), runs: Vec::new() });
        Ok(index)
    }

    fn spill(&mut self) -> Result<()> {
        let held: Vec<_> = self.held.iter().collect();
        let shared = match &self.file {
            Some(file) => file,
            None => self.file.insert(Arc::new(tempfile::tempfile().map_err(spill_failed)?.into())),
        };
        let mut file = shared.lock().unwrap_or_else(PoisonError::into_inner);
        let mut file = BufWriter::new(&mut *file);
        let mut bytes = Vec::new();
        for partition in self.partitions.iter_mut().filter(|it| !it.held_rows.is_empty()) {
            let rows = interleave_record_batch(&held, &std::mem::take(&mut partition.held_rows))?;
            bytes.clear();
            StreamWriter::try_new(&mut bytes, rows.schema_ref())?.write(&rows)?;
            file.write_all(&bytes).map_err(spill_failed)?;
            let (start, size) = (self.file_size, bytes.len());
            partition.runs.push(Run { file: shared.clone(), start, size });
            self.file_size += size as u64;
        }
        self.held.clear();
        self.held_bytes = 0;
        file.flush().map_err(spill_failed)
    }

    pub fn finish(mut self) -> Result<Vec<(Struct, Vec<Run>)>> {
        self.spill()?;
        Ok(self.partitions.into_iter().map(|it| (it.value, it.runs)).collect())
    }
}

/// Joins what the workers hold of each partition.
pub fn merge(shares: Vec<(Struct, Vec<Run>)>) -> Result<HashMap<Struct, Vec<Run>>> {
    let mut partitions: HashMap<Struct, Vec<Run>> = HashMap::new();
    for (value, runs) in shares {
        partitions.entry(value).or_default().extend(runs);
    }
    check_count(partitions.len())?;
    Ok(partitions)
}

fn check_count(partitions: usize) -> Result<()> {
    if partitions <= MAX_PARTITIONS {
        return Ok(());
    }
    Err(Error::usage(format!(
        "the rows are over the limit of {MAX_PARTITIONS} partitions a commit"
    ))
    .with_hint("split the input, or partition the table more coarsely"))
}

fn spill_failed(error: io::Error) -> Error {
    Error::other(format!("cannot keep rows in {}: {error}", std::env::temp_dir().display()))
        .with_hint("point TMPDIR at a folder with room for the input, and run again")
}
