//! From documents to data files, on every core and in bounded memory.
//!
//! One thread cuts the input into chunks, and workers turn those into rows. Without partitions, each
//! worker writes its rows to a file as they come. With them, it sorts its rows by partition, and
//! the files are written once the input has ended.

use std::collections::VecDeque;
use std::thread::{self, ScopedJoinHandle};

use arrow::array::RecordBatch;
use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use iceberg::spec::{DataFile, Struct};
use tokio::runtime::Handle;

use super::documents::{CHUNK_BYTES, Chunk};
use super::files::{Files, OpenFile};
use super::partition::Partitioner;
use super::rejects::Reject;
use super::rows::RowReader;
use super::sorter::{self, Run, Sorter};
use crate::error::{Error, Result};

/// One more worker starts for each such amount of input, so a small input makes one file.
const BYTES_PER_WORKER: usize = 8 << 20;
/// Enough for the other workers to go on while one writes out a row group.
const READ_AHEAD_BYTES: usize = 8 << 20;
const FILE_BYTES: usize = 256 << 20;

pub struct Pipeline<'a> {
    files: &'a Files,
    reader: RowReader,
    partitioner: Option<Partitioner>,
    workers: usize,
    runtime: Handle,
}

/// What became of one chunk.
pub struct Parsed {
    pub rows: usize,
    pub rejects: Vec<Reject>,
}

type Task = (Chunk, Sender<Result<Parsed>>);

#[derive(Default)]
struct WorkerOutput {
    files: Vec<DataFile>,
    sorted: Vec<(Struct, Vec<Run>)>,
}

impl<'a> Pipeline<'a> {
    pub fn new(files: &'a Files) -> Result<Self> {
        let metadata = files.table.metadata();
        let (schema, spec) = (metadata.current_schema(), metadata.default_partition_spec());
        let has_partitions = !spec.fields().is_empty();
        Ok(Self {
            reader: RowReader::new(schema, spec, files.encoding.format)?,
            partitioner: has_partitions.then(|| Partitioner::new(spec, schema)).transpose()?,
            workers: thread::available_parallelism().map_or(1, usize::from),
            runtime: Handle::current(),
            files,
        })
    }

    /// Blocks the thread. Calls `report` for each chunk, in the input's order.
    pub fn run(
        &self,
        chunks: impl Iterator<Item = Result<Chunk>>,
        mut report: impl FnMut(Parsed) -> Result<()>,
    ) -> Result<Vec<DataFile>> {
        let outputs = thread::scope(|scope| {
            let (tasks, queue) = unbounded::<Task>();
            let (mut workers, mut awaited) = (Vec::new(), VecDeque::new());
            let (mut read, mut reported) = (0, 0);
            for chunk in chunks {
                let chunk = chunk?;
                if workers.len() < self.workers && read >= workers.len() * BYTES_PER_WORKER {
                    let queue = queue.clone();
                    workers.push(scope.spawn(move || self.work(queue)));
                }
                let (reply, answer) = bounded(1);
                read += chunk.size();
                awaited.push_back((read, answer));
                tasks.send((chunk, reply)).map_err(|_| worker_failed())?;
                while read - reported > READ_AHEAD_BYTES + self.workers * CHUNK_BYTES
                    && let Some((end, answer)) = awaited.pop_front()
                {
                    report(answer.recv().map_err(|_| worker_failed())??)?;
                    reported = end;
                }
            }
            drop(tasks);
            for (_, answer) in awaited {
                report(answer.recv().map_err(|_| worker_failed())??)?;
            }
            join(workers)
        })?;
        let (mut files, mut sorted) = (Vec::new(), Vec::new());
        for output in outputs {
            files.extend(output.files);
            sorted.extend(output.sorted);
        }
        files.extend(self.write_sorted(sorted)?);
        Ok(files)
    }

    /// Answers every task that it takes, so that the reader never waits in vain.
    fn work(&self, queue: Receiver<Task>) -> Result<WorkerOutput> {
        let mut series = FileSeries::new(self, Struct::empty());
        let mut sorter = self.partitioner.as_ref().map(|it| Sorter::new(it, self.workers));
        for (chunk, reply) in queue {
            let parsed = self.reader.read(chunk.documents()).and_then(|(rows, rejects)| {
                let parsed = Parsed { rows: rows.num_rows(), rejects };
                match &mut sorter {
                    _ if parsed.rows == 0 => {}
                    Some(sorter) => sorter.add(rows)?,
                    None => series.write(&rows)?,
                }
                Ok(parsed)
            });
            let has_failed = parsed.is_err();
            if reply.send(parsed).is_err() || has_failed {
                return Ok(WorkerOutput::default());
            }
        }
        let sorted = sorter.map(Sorter::finish).transpose()?.unwrap_or_default();
        Ok(WorkerOutput { files: series.finish()?, sorted })
    }

    fn write_sorted(&self, sorted: Vec<(Struct, Vec<Run>)>) -> Result<Vec<DataFile>> {
        let (tasks, queue) = unbounded();
        for (partition, runs) in sorter::merge(sorted)? {
            // A large partition is cut up, so that it does not leave the other workers idle.
            let pieces = runs.iter().map(|run| run.size).sum::<usize>().div_ceil(FILE_BYTES);
            let (length, mut runs) = (runs.len().div_ceil(pieces), runs.into_iter().peekable());
            while runs.peek().is_some() {
                let piece: Vec<_> = runs.by_ref().take(length).collect();
                tasks.send((partition.clone(), piece)).map_err(|_| worker_failed())?;
            }
        }
        drop(tasks);
        let write = || {
            let mut files = Vec::new();
            for (partition, runs) in &queue {
                let mut series = FileSeries::new(self, partition);
                runs.iter().try_for_each(|run| series.write(&run.read()?))?;
                files.extend(series.finish()?);
            }
            Ok(files)
        };
        let workers = 0..self.workers.min(queue.len());
        let files = thread::scope(|scope| join(workers.map(|_| scope.spawn(write)).collect()))?;
        Ok(files.into_iter().flatten().collect())
    }
}

fn join<T>(workers: Vec<ScopedJoinHandle<Result<T>>>) -> Result<Vec<T>> {
    workers.into_iter().map(|worker| worker.join().map_err(|_| worker_failed())?).collect()
}

fn worker_failed() -> Error {
    Error::other("a worker stopped, so no row was inserted; this is a fault in cutover")
}

/// One worker's files in one partition: a new one is started when the last is full.
struct FileSeries<'a> {
    pipeline: &'a Pipeline<'a>,
    partition: Struct,
    open: Option<OpenFile>,
    closed: Vec<DataFile>,
}

impl<'a> FileSeries<'a> {
    fn new(pipeline: &'a Pipeline, partition: Struct) -> Self {
        Self { pipeline, partition, open: None, closed: Vec::new() }
    }

    fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        let Pipeline { files, workers, runtime, .. } = self.pipeline;
        runtime.block_on(async {
            let mut file = match self.open.take() {
                Some(file) => file,
                None => files.start(self.partition.clone(), *workers).await?,
            };
            file.write(rows).await?;
            match file.size() {
                ..FILE_BYTES => self.open = Some(file),
                _ => self.closed.push(file.close().await?),
            }
            Ok(())
        })
    }

    fn finish(mut self) -> Result<Vec<DataFile>> {
        if let Some(file) = self.open {
            self.closed.push(self.pipeline.runtime.block_on(file.close())?);
        }
        Ok(self.closed)
    }
}
