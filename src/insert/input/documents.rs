//! Cuts one source into chunks of documents.

use std::io;
use std::ops::Range;

use serde::de::{Deserialize, IgnoredAny};

use super::chunk::{Chunk, Extent, Span};
use super::scanner::{Layout, Scanner};
use super::source::{Blocks, Flow, Source, Stop};
use crate::error::{Error, Result};

pub const MAX_DOCUMENT_MIB: usize = 16;
pub const MAX_DOCUMENT_BYTES: usize = MAX_DOCUMENT_MIB << 20;
/// How much is kept of a document over the limit, so that its reject can be recognised.
const OPENING_BYTES: usize = 1024;
/// Files that were joined with `cat` have one each.
pub const BOM: &[u8] = "\u{feff}".as_bytes();

pub struct Documents {
    file: Option<String>,
    blocks: Blocks,
    stop: Stop,
    scanner: Scanner,
    knows_layout: bool,
    /// The text since the last cut.
    unfinished: Vec<u8>,
    unfinished_line: u64,
    is_unfinished_oversized: bool,
    has_had_document: bool,
    /// The last line of JSON Lines that ended in the middle of an object or an array.
    left_open: Option<u64>,
    /// The last line ended an object.
    is_after_object: bool,
    /// What is wrong with the first document, if it is taken to run over several lines.
    first_fault: Option<String>,
}

impl Documents {
    /// `records` is the key of the array of documents, if that is in a wrapper.
    pub fn open(source: Source, records: Option<String>, stop: &Stop) -> Result<Self> {
        let file = source.file_name();
        Ok(Self {
            blocks: Blocks::open(source, stop).map_err(|it| unreadable(file.as_deref(), &it))?,
            stop: stop.clone(),
            knows_layout: records.is_some(),
            scanner: Scanner::new(records.map_or(Layout::Lines, Layout::Wrapped)),
            unfinished: Vec::new(),
            unfinished_line: 1,
            is_unfinished_oversized: false,
            has_had_document: false,
            left_open: None,
            is_after_object: false,
            first_fault: None,
            file,
        })
    }

    pub fn is_live(&self) -> bool {
        matches!(self.blocks, Blocks::Live(_))
    }

    /// Fills a new chunk from the next block. After an error, it has the documents before the fault.
    pub fn read(&mut self, chunk: &mut Chunk) -> Result<Flow> {
        (chunk.file, chunk.bytes) = (self.file.clone(), std::mem::take(&mut self.unfinished));
        let (mut start, mut scanned) = (0, if self.knows_layout { chunk.size() } else { 0 });
        let flow = self.blocks.read(&mut chunk.bytes, &self.stop);
        if !self.knows_layout {
            let Some(layout) = Layout::of(&chunk.bytes, matches!(flow, Ok(Flow::More))) else {
                self.unfinished = std::mem::take(&mut chunk.bytes);
                return Ok(Flow::More);
            };
            if layout == Layout::Lines && chunk.size() <= MAX_DOCUMENT_BYTES {
                let mut first = serde_json::Deserializer::from_slice(&chunk.bytes);
                self.first_fault =
                    IgnoredAny::deserialize(&mut first).err().map(|it| it.to_string());
            }
            (self.scanner.layout, self.knows_layout) = (layout, true);
        }
        while let Some(cut) =
            self.scanner.find_cut(&chunk.bytes[scanned..]).map_err(|it| self.misshapen(&it))?
        {
            if cut.is_document {
                self.add_document(chunk, start..scanned + cut.end, Extent::Whole)?;
            }
            (self.unfinished_line, self.is_unfinished_oversized) = (self.scanner.line, false);
            scanned += cut.next;
            start = scanned;
        }
        let flow = flow.map_err(|error| unreadable(self.file.as_deref(), &error))?;
        self.settle_rest(chunk, start..chunk.size(), flow)?;
        if flow != Flow::More {
            // Thousands of small files may be held at once.
            chunk.bytes.shrink_to_fit();
        }
        Ok(flow)
    }

    /// For the text after the last cut.
    fn settle_rest(&mut self, chunk: &mut Chunk, rest: Range<usize>, flow: Flow) -> Result<()> {
        let text = &chunk.bytes[rest.clone()];
        match flow {
            Flow::More => {
                self.is_unfinished_oversized |= text.trim_ascii().len() > MAX_DOCUMENT_BYTES;
                let kept =
                    if self.is_unfinished_oversized { 2 * OPENING_BYTES } else { usize::MAX };
                self.unfinished = text[..text.len().min(kept)].to_vec();
                return Ok(());
            }
            Flow::Ended => self.scanner.finish().map_err(|it| self.misshapen(&it))?,
            // A file keeps its text for the next run.
            Flow::Stopped if !self.is_live() => return Ok(()),
            Flow::Stopped => {}
        }
        let is_whole = flow == Flow::Ended || serde_json::from_slice::<IgnoredAny>(text).is_ok();
        match self.scanner.is_in_document() {
            true if is_whole => self.add_document(chunk, rest, Extent::Whole),
            true => self.add_document(chunk, rest, Extent::Interrupted),
            false => Ok(()),
        }
    }

    /// Takes what lies between two cuts as a document, unless it is blank.
    fn add_document(
        &mut self,
        chunk: &mut Chunk,
        between: Range<usize>,
        mut extent: Extent,
    ) -> Result<()> {
        let piece = &chunk.bytes[between.clone()];
        let mut text = piece.trim_ascii_start();
        text = text.strip_prefix(BOM).map_or(text, <[u8]>::trim_ascii_start);
        let indent = &piece[..piece.len() - text.len()];
        let line = self.unfinished_line + indent.iter().filter(|it| **it == b'\n').count() as u64;
        text = text.trim_ascii_end();
        if self.is_unfinished_oversized || text.len() > MAX_DOCUMENT_BYTES {
            text = &text[..text.len().min(OPENING_BYTES)];
            extent = if extent == Extent::Whole { Extent::Oversized } else { extent };
        } else if text.is_empty() {
            return Ok(());
        } else if let Some(opened) = self.spread_from(text, line, extent) {
            chunk.spans.retain(|span| span.line < opened);
            let fault = match &self.first_fault {
                Some(fault) => format!("is not valid JSON ({fault})"),
                None => format!("is over {MAX_DOCUMENT_MIB} MiB or among JSON Lines"),
            };
            return Err(Error::usage(format!(
                "in {}, the document around line {opened} is spread over several lines, and {fault}",
                name(self.file.as_deref())
            ))
            .with_hint(
                "give one document a line (`jq -c .` does that), one JSON array, or --records",
            ));
        }
        self.has_had_document = true;
        let start = between.start + indent.len();
        chunk.spans.push(Span { line, range: start..start + text.len(), extent });
        Ok(())
    }

    /// Finds JSON that is spread over several of JSON Lines, where a nested object on a line of its
    /// own would be taken for a row. The signs are a first line of just `{`, or a line that starts
    /// with `}`, `]` or `,` after one that was left open.
    fn spread_from(&mut self, text: &[u8], line: u64, extent: Extent) -> Option<u64> {
        let opened = match text {
            _ if !matches!(self.scanner.layout, Layout::Lines) || extent != Extent::Whole => None,
            b"{" if !self.has_had_document => Some(line),
            [b'}' | b']' | b',', ..] => self.left_open,
            _ => None,
        };
        // No document has two objects with nothing between them.
        let was_after_object = std::mem::replace(&mut self.is_after_object, text.ends_with(b"}"));
        if was_after_object && text.starts_with(b"{") {
            (self.left_open, self.first_fault) = (None, None);
        }
        if let [.., b'{' | b'[' | b':' | b','] = text {
            self.left_open = Some(line);
        }
        opened
    }

    fn misshapen(&self, fault: &str) -> Error {
        Error::usage(format!("{} {fault}", name(self.file.as_deref())))
            .with_hint("mend it and run again")
    }
}

fn name(file: Option<&str>) -> &str {
    file.unwrap_or("the input")
}

fn unreadable(file: Option<&str>, error: &io::Error) -> Error {
    Error::usage(format!("cannot read {}: {error}", name(file)))
        .with_hint("give a whole file of JSON, named .gz or .zst only if it is so compressed")
}
