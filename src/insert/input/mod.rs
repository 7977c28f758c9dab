//! A load's documents, from all its sources in turn.
//!
//! Chunks can be read ahead, to infer types from, and put back, to be read again. A fault ends the
//! input, and [`Input::check`] then gives it.

mod chunk;
mod documents;
mod position;
mod scanner;
mod source;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

pub use self::chunk::{Chunk, Document, Extent};
use self::documents::Documents;
pub use self::documents::MAX_DOCUMENT_MIB;
pub use self::position::Position;
use self::source::Flow;
pub use self::source::{BLOCK_BYTES, Source, Stop};
use crate::error::{Error, Result};

const SAMPLE_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct Input {
    sources: VecDeque<Source>,
    records: Option<String>,
    stop: Stop,
    open: Option<Documents>,
    ahead: VecDeque<Chunk>,
    position: Position,
    /// What an earlier run committed, until this one has read past it.
    committed: Option<Position>,
    /// How long a part of the input lasts, from its first document.
    interval: Option<Duration>,
    part_ends: Option<Instant>,
    fault: Option<Error>,
    /// A stop left some of a file unread.
    pub is_cut_short: bool,
    /// A stop came in the middle of a document.
    pub has_cut_document: bool,
}

impl Input {
    pub fn new(sources: Vec<Source>, records: Option<String>, stop: Stop) -> Self {
        Self { sources: sources.into(), records, stop, ..Self::default() }
    }

    pub fn is_live(&self) -> bool {
        self.sources.iter().any(Source::is_live)
    }

    pub fn cut_into_parts(&mut self, interval: Option<Duration>) {
        self.interval = interval;
    }

    /// After every document that has been read, ahead or not.
    pub fn position(&self) -> Position {
        self.position
    }

    /// Passes over the documents up to `committed`, and says whether they were those.
    pub fn resume_after(&mut self, committed: Position) -> Result<bool> {
        self.committed = Some(committed);
        while self.committed.is_some()
            && let Some(chunk) = self.read()
        {
            self.ahead.extend((!chunk.spans.is_empty()).then_some(chunk));
            if self.committed.is_some()
                && self.position.documents > 0
                && !self.position.may_lead_to(&committed)
            {
                return Ok(false);
            }
        }
        if self.committed.is_some() {
            self.check()?;
        }
        Ok(self.committed.is_none() || self.was_stopped())
    }

    fn was_stopped(&self) -> bool {
        self.stop.load(std::sync::atomic::Ordering::Relaxed)
    }

    /// Waits for a document, and says whether one came.
    pub fn has_more(&mut self) -> bool {
        let next = self.next();
        self.put_back(next.into_iter().collect());
        !self.ahead.is_empty()
    }

    /// The next chunk, however long it takes.
    pub fn next(&mut self) -> Option<Chunk> {
        self.ahead.pop_front().or_else(|| self.read_documents(false))
    }

    /// The next chunk of this part. A part ends only when all that was read has been handed out.
    pub fn next_in_part(&mut self) -> Option<Chunk> {
        self.ahead.pop_front().or_else(|| self.read_documents(true))
    }

    pub fn end_part(&mut self) {
        self.part_ends = None;
    }

    pub fn put_back(&mut self, chunks: Vec<Chunk>) {
        chunks.into_iter().rev().for_each(|chunk| self.ahead.push_front(chunk));
    }

    /// Reads ahead in this part, and beyond it only to reach `at_least` documents.
    pub fn sample(&mut self, at_least: usize) -> &mut [Chunk] {
        let mut bytes: usize = self.ahead.iter().map(Chunk::size).sum();
        while bytes < SAMPLE_BYTES
            && let Some(chunk) = self.read_documents(self.position.documents >= at_least as u64)
        {
            bytes += chunk.size();
            self.ahead.push_back(chunk);
        }
        self.ahead.make_contiguous()
    }

    pub fn check(&mut self) -> Result<()> {
        self.fault.take().map_or(Ok(()), Err)
    }

    fn read_documents(&mut self, only_in_part: bool) -> Option<Chunk> {
        while !only_in_part || self.part_ends.is_none_or(|end| Instant::now() < end) {
            let chunk = self.read()?;
            if !chunk.spans.is_empty() {
                return Some(chunk);
            }
        }
        None
    }

    /// One block's documents, which may be none.
    fn read(&mut self) -> Option<Chunk> {
        let mut chunk = Chunk::default();
        let opened = match self.open.take() {
            Some(documents) => Ok(documents),
            None => Documents::open(self.sources.pop_front()?, self.records.clone(), &self.stop),
        };
        match opened.and_then(|mut it| Ok((it.read(&mut chunk)?, it))) {
            Ok((Flow::More, documents)) => self.open = Some(documents),
            Ok((Flow::Ended, _)) => {}
            Ok((Flow::Stopped, documents)) => {
                self.is_cut_short = !documents.is_live() || !self.sources.is_empty();
                self.sources.clear();
            }
            Err(fault) => (self.fault, self.sources) = (Some(fault), VecDeque::new()),
        }
        self.count(&mut chunk);
        if !chunk.spans.is_empty() && self.part_ends.is_none() {
            self.part_ends = self.interval.and_then(|it| Instant::now().checked_add(it));
        }
        Some(chunk)
    }

    /// Moves the position over the chunk, and takes out the documents that are committed already.
    fn count(&mut self, chunk: &mut Chunk) {
        let mut passed = 0;
        for document in chunk.documents() {
            passed += usize::from(self.committed.is_some());
            if document.extent == Extent::Interrupted {
                self.has_cut_document = true;
            } else {
                self.position.advance(document.text);
                self.committed.take_if(|committed| *committed == self.position);
            }
        }
        chunk.spans.drain(..passed);
    }
}
