//! The documents of one commit, as data files.

use super::commit::Batch;
use super::design::Design;
use super::evolve;
use super::files::Files;
use super::input::{Chunk, Input};
use super::pipeline::{Parsed, Pipeline};
use super::rejects::Reject;
use crate::error::Result;

/// Up to this many bytes of documents stay in memory until they are committed.
pub const KEPT_MIB: usize = 8;

pub struct Part {
    /// As it is after the last document.
    pub design: Design,
    pub batches: Vec<Batch>,
    pub rows: u64,
    /// The accepted documents, to write again if the table changes meanwhile. None if too many.
    pub kept: Option<Vec<Chunk>>,
}

impl Part {
    /// Blocks the thread. Calls `tell` with each chunk's number of rows, and its rejects.
    pub fn write(
        files: &Files,
        design: Design,
        evolves: bool,
        input: &mut Input,
        mut tell: impl FnMut(u64, &[Reject]) -> Result<()>,
    ) -> Result<Self> {
        let mut part = Self { design, batches: Vec::new(), rows: 0, kept: Some(Vec::new()) };
        let mut bytes = 0;
        loop {
            let chunks = std::iter::from_fn(|| input.next_in_part());
            let take = |Parsed { mut chunk, rows, rejects }| {
                (part.rows, bytes) = (part.rows + rows, bytes + chunk.size());
                part.kept.take_if(|_| bytes > KEPT_MIB << 20);
                if let Some(kept) = &mut part.kept {
                    chunk.remove(rejects.iter().map(|reject| reject.index));
                    chunk.is_surveyed = false;
                    kept.push(chunk);
                }
                tell(rows, &rejects)
            };
            let written = Pipeline::new(files, &part.design, evolves)?.run(chunks, take)?;
            if !written.files.is_empty() {
                part.batches.push(Batch { design: part.design.clone(), files: written.files });
            }
            if written.outgrown.is_empty() {
                return Ok(part);
            }
            input.put_back(written.outgrown);
            let format = files.rules.encoding.format;
            part.design = evolve::survey(&part.design, format, input.sample(0))?;
        }
    }
}
