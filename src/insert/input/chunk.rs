//! Consecutive documents of one source: one worker's task.

use std::ops::Range;

#[derive(Default)]
pub struct Chunk {
    pub(super) file: Option<String>,
    pub(super) bytes: Vec<u8>,
    pub(super) spans: Vec<Span>,
    /// The schema has grown all that it can for these documents.
    pub is_surveyed: bool,
}

pub(super) struct Span {
    pub line: u64,
    pub range: Range<usize>,
    pub extent: Extent,
}

/// How much of a document its text is.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    Whole,
    /// Its opening, as it is over the size limit.
    Oversized,
    /// What had come when the load was asked to stop.
    Interrupted,
}

#[derive(Clone, Copy)]
pub struct Document<'a> {
    pub file: Option<&'a str>,
    /// Where it starts.
    pub line: u64,
    pub text: &'a [u8],
    pub extent: Extent,
}

impl Chunk {
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn documents(&self) -> impl ExactSizeIterator<Item = Document<'_>> {
        (0..self.spans.len()).map(|index| self.document(index))
    }

    pub fn document(&self, index: usize) -> Document<'_> {
        let Span { line, range, extent } = &self.spans[index];
        let text = &self.bytes[range.clone()];
        Document { file: self.file.as_deref(), line: *line, text, extent: *extent }
    }

    /// `indexes` are in ascending order.
    pub fn remove(&mut self, indexes: impl Iterator<Item = usize>) {
        let (mut removed, mut all) = (indexes.peekable(), 0..);
        self.spans.retain(|_| all.next().and_then(|it| removed.next_if_eq(&it)).is_none());
    }
}
