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

use super::design::Design;
use super::evolve;
use super::files::{Files, OpenFile};
use super::input::{BLOCK_BYTES, Chunk};
use super::partition::Partitioner;
use super::rejects::Reject;
use super::rows::{RowReader, UnknownKeys};
use super::sorter::{self, Run, Sorter};
use crate::error::{Error, Result};

/// One more worker starts for each such amount of input, so a small input makes one file.
const BYTES_PER_WORKER: usize = 8 << 20;
/// Enough for the other workers to go on while one writes out a row group.
const READ_AHEAD_BYTES: usize = 8 << 20;
/// A partition's sorted rows are shared among the workers in pieces of this size.
const PIECE_BYTES: usize = 256 << 20;

pub struct Pipeline<'a> {
    files: &'a Files<'a>,
    design: &'a Design,
    evolves: bool,
    reader: RowReader,
    partitioner: Option<Partitioner>,
    workers: usize,
    runtime: Handle,
}

/// What became of one chunk.
pub struct Parsed {
    pub chunk: Chunk,
    pub rows: u64,
    pub rejects: Vec<Reject>,
}

enum Answer {
    Parsed(Parsed),
    /// Nothing was done with it, as the design can grow to take more of it.
    Outgrown(Chunk),
}

pub struct Written {
    pub files: Vec<DataFile>,
    /// If there are any, the input was not read on.
    pub outgrown: Vec<Chunk>,
}

type Task = (Chunk, Sender<Result<Answer>>);

#[derive(Default)]
struct WorkerOutput {
    files: Vec<DataFile>,
    sorted: Vec<(Struct, Vec<Run>)>,
}

impl<'a> Pipeline<'a> {
    pub fn new(files: &'a Files, design: &'a Design, evolves: bool) -> Result<Self> {
        let has_partitions = !design.spec.fields().is_empty();
        Ok(Self {
            reader: RowReader::new(
                design,
                files.rules.encoding.format,
                UnknownKeys::when(evolves),
            )?,
            partitioner: has_partitions.then(|| Partitioner::new(design)).transpose()?,
            workers: thread::available_parallelism().map_or(1, usize::from),
            runtime: Handle::current(),
            files,
            design,
            evolves,
        })
    }

    /// Blocks the thread. Calls `report` for each chunk, in the input's order.
    pub fn run(
        &self,
        chunks: impl Iterator<Item = Chunk>,
        mut report: impl FnMut(Parsed) -> Result<()>,
    ) -> Result<Written> {
        let mut outgrown = Vec::new();
        // Says whether to read on.
        let mut receive = |answer: Receiver<Result<Answer>>| -> Result<bool> {
            match answer.recv().map_err(|_| worker_failed())?? {
                Answer::Parsed(parsed) => report(parsed)?,
                Answer::Outgrown(chunk) => outgrown.push(chunk),
            }
            Ok(outgrown.is_empty())
        };
        let outputs = thread::scope(|scope| {
            let (tasks, queue) = unbounded::<Task>();
            let (mut workers, mut awaited) = (Vec::new(), VecDeque::new());
            let (mut read, mut answered) = (0, 0);
            'reading: for chunk in chunks {
                if workers.len() < self.workers && read >= workers.len() * BYTES_PER_WORKER {
                    let queue = queue.clone();
                    workers.push(scope.spawn(move || self.work(queue)));
                }
                let (reply, answer) = bounded(1);
                read += chunk.size();
                awaited.push_back((read, answer));
                tasks.send((chunk, reply)).map_err(|_| worker_failed())?;
                let is_far_ahead = |of| read - of > READ_AHEAD_BYTES + self.workers * BLOCK_BYTES;
                while let Some((end, answer)) =
                    awaited.pop_front_if(|(_, answer)| is_far_ahead(answered) || !answer.is_empty())
                {
                    answered = end;
                    if !receive(answer)? {
                        break 'reading;
                    }
                }
            }
            drop(tasks);
            awaited.into_iter().try_for_each(|(_, answer)| receive(answer).map(drop))?;
            join(workers)
        })?;
        let (mut files, mut sorted) = (Vec::new(), Vec::new());
        for output in outputs {
            files.extend(output.files);
            sorted.extend(output.sorted);
        }
        files.extend(self.write_sorted(sorted)?);
        Ok(Written { files, outgrown })
    }

    /// Answers every task that it takes, so that the reader never waits in vain.
    fn work(&self, queue: Receiver<Task>) -> Result<WorkerOutput> {
        let mut series = FileSeries::new(self, Struct::empty());
        let mut sorter = self.partitioner.as_ref().map(|it| Sorter::new(it, self.workers));
        for (chunk, reply) in queue {
            let answer = self.reader.read(chunk.documents()).and_then(|(rows, mut rejects)| {
                if self.evolves && !rejects.is_empty() {
                    if self.can_grow_for(&chunk, &rejects)? {
                        return Ok(Answer::Outgrown(chunk));
                    }
                    evolve::explain(
                        self.design,
                        self.files.rules.encoding.format,
                        &chunk,
                        &mut rejects,
                    )?;
                }
                let parsed = Parsed { chunk, rows: rows.num_rows() as u64, rejects };
                match &mut sorter {
                    _ if parsed.rows == 0 => {}
                    Some(sorter) => sorter.add(rows)?,
                    None => series.write(&rows)?,
                }
                Ok(Answer::Parsed(parsed))
            });
            let has_failed = answer.is_err();
            if reply.send(answer).is_err() || has_failed {
                return Ok(WorkerOutput::default());
            }
        }
        let sorted = sorter.map(Sorter::finish).transpose()?.unwrap_or_default();
        Ok(WorkerOutput { files: series.finish()?, sorted })
    }

    fn can_grow_for(&self, chunk: &Chunk, rejects: &[Reject]) -> Result<bool> {
        if chunk.is_surveyed {
            return Ok(false);
        }
        let misfits = rejects.iter().map(|reject| chunk.document(reject.index)).collect();
        Ok(evolve::grown_for(self.design, self.files.rules.encoding.format, misfits)?.is_some())
    }

    fn write_sorted(&self, sorted: Vec<(Struct, Vec<Run>)>) -> Result<Vec<DataFile>> {
        let (tasks, queue) = unbounded();
        for (partition, runs) in sorter::merge(sorted)? {
            // A large partition is cut up, so that it does not leave the other workers idle.
            let pieces = runs.iter().map(|run| run.size).sum::<usize>().div_ceil(PIECE_BYTES);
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
    Error::other("a worker stopped, which is a fault in cutover")
}

/// One worker's files in one partition: a new one is started when the last is full.
struct FileSeries<'a> {
    pipeline: &'a Pipeline<'a>,
    partition: Struct,
    open: Option<OpenFile<'a>>,
    closed: Vec<DataFile>,
}

impl<'a> FileSeries<'a> {
    fn new(pipeline: &'a Pipeline, partition: Struct) -> Self {
        Self { pipeline, partition, open: None, closed: Vec::new() }
    }

    fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        let Pipeline { files, design, workers, runtime, .. } = self.pipeline;
        let (count, full) = (rows.num_rows(), files.rules.full_bytes);
        // In slices, if all the rows would make a file much too large.
        let slices = rows.get_array_memory_size().div_ceil(full.div_ceil(2)).max(1);
        let length = count.div_ceil(slices);
        runtime.block_on(async {
            for start in (0..count).step_by(length) {
                let mut file = match self.open.take() {
                    Some(file) => file,
                    None => files.start(design, self.partition.clone(), *workers).await?,
                };
                file.write(&rows.slice(start, length.min(count - start))).await?;
                match file.size() < full {
                    true => self.open = Some(file),
                    false => self.closed.push(file.close().await?),
                }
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
