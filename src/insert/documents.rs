//! Cuts JSON Lines or one JSON array into documents, without parsing them.

use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;

use encoding_rs_io::DecodeReaderBytesBuilder;
use twox_hash::XxHash3_64;

use crate::error::{Error, Result};

pub const MAX_DOCUMENT_MIB: usize = 16;
const MAX_DOCUMENT_BYTES: usize = MAX_DOCUMENT_MIB << 20;
/// How much is kept of a document over the limit, so that its reject can be recognised.
const OPENING_BYTES: usize = 1024;
pub const CHUNK_BYTES: usize = 1 << 20;
const BOM: &[u8] = "\u{feff}".as_bytes();

/// Consecutive documents: one worker's task.
#[derive(Default)]
pub struct Chunk {
    bytes: Vec<u8>,
    spans: Vec<Span>,
}

struct Span {
    line: u64,
    range: Range<usize>,
    is_truncated: bool,
}

pub struct Document<'a> {
    /// Where it starts.
    pub line: u64,
    pub text: &'a [u8],
    /// It is over the size limit, and `text` is only its opening.
    pub is_truncated: bool,
}

impl Chunk {
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn documents(&self) -> impl ExactSizeIterator<Item = Document<'_>> {
        self.spans.iter().map(|Span { line, range, is_truncated }| Document {
            line: *line,
            text: &self.bytes[range.clone()],
            is_truncated: *is_truncated,
        })
    }
}

pub struct Documents {
    input: Box<dyn BufRead + Send>,
    scanner: Scanner,
    /// The start of a document whose end is yet to be read.
    unfinished: Vec<u8>,
    unfinished_line: u64,
    is_unfinished_truncated: bool,
    /// The last line of JSON Lines that ended in the middle of an object or an array.
    left_open: Option<u64>,
    has_ended: bool,
    /// A hash of the documents so far, without the separators and white space between them.
    digest: u64,
}

impl Documents {
    pub fn new(input: impl Read + Send + 'static) -> Result<Self> {
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
        let mut input = BufReader::new(text);
        let scanner = Scanner::at_first_document(&mut input).map_err(unreadable)?;
        Ok(Self {
            input: Box::new(input),
            unfinished: Vec::new(),
            unfinished_line: scanner.line,
            is_unfinished_truncated: false,
            left_open: None,
            has_ended: false,
            digest: 0,
            scanner,
        })
    }

    pub fn digest(&self) -> String {
        format!("{:016x}", self.digest)
    }

    fn read_chunk(&mut self) -> Result<Chunk> {
        let mut chunk = Chunk { bytes: std::mem::take(&mut self.unfinished), spans: Vec::new() };
        let (mut start, mut scanned) = (0, chunk.size());
        chunk.bytes.reserve(CHUNK_BYTES);
        let mut block = self.input.by_ref().take(CHUNK_BYTES as u64);
        self.has_ended = block.read_to_end(&mut chunk.bytes).map_err(unreadable)? < CHUNK_BYTES;
        while let Some(length) = self.scanner.find_end(&chunk.bytes[scanned..])? {
            self.add_document(&mut chunk, start..scanned + length)?;
            scanned += length + 1;
            start = scanned;
        }
        let rest = start..chunk.size();
        if self.has_ended {
            self.scanner.finish()?;
            self.add_document(&mut chunk, rest)?;
            return Ok(chunk);
        }
        self.unfinished = chunk.bytes[rest].to_vec();
        if self.is_unfinished_truncated || self.unfinished.trim_ascii().len() > MAX_DOCUMENT_BYTES {
            self.unfinished.truncate(2 * OPENING_BYTES);
            self.is_unfinished_truncated = true;
        }
        Ok(chunk)
    }

    /// Takes what lies between two separators as a document, unless it is blank.
    fn add_document(&mut self, chunk: &mut Chunk, between: Range<usize>) -> Result<()> {
        let piece = &chunk.bytes[between.clone()];
        // Files that were joined with `cat` have a BOM each.
        let mut text = piece.strip_prefix(BOM).unwrap_or(piece).trim_ascii_start();
        let indent = &piece[..piece.len() - text.len()];
        let line = std::mem::replace(&mut self.unfinished_line, self.scanner.line)
            + indent.iter().filter(|byte| **byte == b'\n').count() as u64;
        text = text.trim_ascii_end();
        let is_truncated =
            std::mem::take(&mut self.is_unfinished_truncated) || text.len() > MAX_DOCUMENT_BYTES;
        if is_truncated {
            text = &text[..text.len().min(OPENING_BYTES)];
        } else if text.is_empty() {
            return Ok(());
        } else if self.scanner.array.is_none() {
            self.check_is_one_line(text, line)?;
        }
        self.digest = XxHash3_64::oneshot_with_seed(self.digest, text);
        let start = between.start + indent.len();
        chunk.spans.push(Span { line, range: start..start + text.len(), is_truncated });
        Ok(())
    }

    /// Refuses JSON that is spread over several lines, since a nested object on a line of its own
    /// would be taken for a row. The signs are a first line of just `{`, or a line that starts with
    /// `}`, `]` or `,` after one that was left open.
    fn check_is_one_line(&mut self, text: &[u8], line: u64) -> Result<()> {
        let opened = match text {
            b"{" if self.digest == 0 => Some(line),
            [b'}' | b']' | b',', ..] => self.left_open,
            _ => None,
        };
        if let Some(line) = opened {
            return Err(Error::usage(format!("the document around line {line} is spread over several lines, so no row was inserted")).with_hint("give one document a line (`jq -c .` does that), or one JSON array"));
        }
        if let [.., b'{' | b'[' | b':' | b','] = text {
            self.left_open = Some(line);
        }
        Ok(())
    }
}

impl Iterator for Documents {
    type Item = Result<Chunk>;

    fn next(&mut self) -> Option<Result<Chunk>> {
        while !self.has_ended {
            match self.read_chunk() {
                Ok(chunk) if chunk.spans.is_empty() => {}
                read => return Some(read),
            }
        }
        None
    }
}

fn unreadable(error: io::Error) -> Error {
    Error::usage(format!("cannot read the documents: {error}")).with_hint("give a file of JSON")
}

/// Finds the separators: line ends, or the commas and closing bracket of the outermost array.
struct Scanner {
    line: u64,
    array: Option<InArray>,
}

#[derive(Default)]
struct InArray {
    /// Inside the current document.
    depth: u64,
    is_in_string: bool,
    is_escaped: bool,
    is_closed: bool,
}

impl Scanner {
    fn at_first_document(input: &mut impl BufRead) -> io::Result<Self> {
        let mut scanner = Self { line: 1, array: None };
        while scanner.array.is_none() {
            match input.fill_buf()?.first() {
                Some(b'[') => scanner.array = Some(InArray::default()),
                Some(b'\n') => scanner.line += 1,
                Some(byte) if byte.is_ascii_whitespace() => {}
                _ => break,
            }
            input.consume(1);
        }
        Ok(scanner)
    }

    /// The position of the next separator. It keeps state, so pass each byte once and in order.
    fn find_end(&mut self, bytes: &[u8]) -> Result<Option<usize>> {
        let Some(array) = &mut self.array else {
            return Ok(memchr::memchr(b'\n', bytes).inspect(|_| self.line += 1));
        };
        for (at, &byte) in bytes.iter().enumerate() {
            match byte {
                b'\n' if array.is_in_string => return Err(self.broken("a string is not closed")),
                b'\n' => self.line += 1,
                _ if array.is_closed && !byte.is_ascii_whitespace() => {
                    return Err(self.broken("text follows its closing bracket"));
                }
                _ if array.is_escaped => array.is_escaped = false,
                b'"' => array.is_in_string = !array.is_in_string,
                _ if array.is_in_string => array.is_escaped = byte == b'\\',
                b'[' | b'{' => array.depth += 1,
                b']' | b'}' if array.depth > 0 => array.depth -= 1,
                b',' | b']' if array.depth == 0 => {
                    array.is_closed = byte == b']';
                    return Ok(Some(at));
                }
                _ => {}
            }
        }
        Ok(None)
    }

    fn finish(&self) -> Result<()> {
        match &self.array {
            Some(array) if !array.is_closed => Err(self.broken("its closing bracket is missing")),
            _ => Ok(()),
        }
    }

    /// Stops the load, because after such a fault the next document's start cannot be found.
    fn broken(&self, fault: &str) -> Error {
        Error::usage(format!(
            "the input starts as a JSON array, but at line {} {fault}; no row was inserted, so \
             mend it and run again",
            self.line
        ))
    }
}
