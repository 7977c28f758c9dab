//! Finds where each document ends, without parsing it.

use serde::de::IgnoredAny;

use super::documents::{BOM, MAX_DOCUMENT_BYTES};

/// No more of a wrapper's key is kept for comparison.
const LONGEST_KEY: usize = 4096;

/// How a source's documents are laid out.
#[derive(PartialEq)]
pub enum Layout {
    Lines,
    /// Objects one after another, each over any number of lines.
    Spread,
    Array,
    /// In the array under this key of each wrapper object.
    Wrapped(String),
}

impl Layout {
    /// By how the text opens. None while too little of it has come to tell.
    pub fn of(opening: &[u8], has_more: bool) -> Option<Self> {
        let may_wait = has_more && opening.len() <= MAX_DOCUMENT_BYTES;
        let text = opening.trim_ascii_start();
        let mut values = serde_json::Deserializer::from_slice(text).into_iter::<IgnoredAny>();
        match text.first() {
            None if may_wait => None,
            Some(b'[') => Some(Self::Array),
            Some(b'{') => match values.next()? {
                Ok(_) if text[..values.byte_offset()].contains(&b'\n') => Some(Self::Spread),
                Err(error) if error.is_eof() && may_wait => None,
                _ => Some(Self::Lines),
            },
            _ => Some(Self::Lines),
        }
    }
}

/// The end of a document, or of the punctuation before one.
pub struct Cut {
    pub end: usize,
    /// Where the next piece starts.
    pub next: usize,
    pub is_document: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Inside {
    Nothing,
    Object,
    Wrapper,
    Array,
}

pub struct Scanner {
    pub layout: Layout,
    pub line: u64,
    inside: Inside,
    /// Counted from `inside`.
    depth: u64,
    is_in_string: bool,
    is_escaped: bool,
    /// The wrapper's latest string with its quotes, which is a key if an array comes next.
    key: Vec<u8>,
    has_met_array: bool,
}

impl Scanner {
    pub fn new(layout: Layout) -> Self {
        Self {
            layout,
            line: 1,
            inside: Inside::Nothing,
            depth: 0,
            is_in_string: false,
            is_escaped: false,
            key: Vec::new(),
            has_met_array: false,
        }
    }

    /// It keeps state, so pass each byte once and in order. After a fault, the start of the next
    /// document cannot be found.
    pub fn find_cut(&mut self, bytes: &[u8]) -> Result<Option<Cut>, String> {
        let cut = |end, at: usize, is_document| Ok(Some(Cut { end, next: at + 1, is_document }));
        if matches!(self.layout, Layout::Lines) {
            let Some(at) = memchr::memchr(b'\n', bytes) else { return Ok(None) };
            self.line += 1;
            return cut(at, at, true);
        }
        for (at, &byte) in bytes.iter().enumerate() {
            if self.is_in_string {
                self.read_string(byte)?;
                continue;
            }
            match (self.inside, self.depth, byte) {
                (.., b'\n') => self.line += 1,
                _ if byte.is_ascii_whitespace() => {}
                (Inside::Nothing, ..) => match self.enter(byte)? {
                    Inside::Array => return cut(at, at, false),
                    _ => continue,
                },
                (.., b'"') => {
                    self.is_in_string = true;
                    self.key.clear();
                    self.key.push(byte);
                }
                (Inside::Wrapper, 0, b'[') if self.is_at_records() => {
                    (self.inside, self.has_met_array) = (Inside::Array, true);
                    return cut(at, at, false);
                }
                (.., b'[' | b'{') => self.depth += 1,
                (_, 1.., b']' | b'}') => self.depth -= 1,
                (Inside::Object, 0, b'}') => {
                    self.inside = Inside::Nothing;
                    return cut(at + 1, at, true);
                }
                (Inside::Wrapper, 0, b'}') if !self.has_met_array => {
                    return Err(self.broken("an object ends that has no array under that key"));
                }
                (Inside::Wrapper, 0, b'}') => self.inside = Inside::Nothing,
                (Inside::Array, 0, b',') => return cut(at, at, true),
                (Inside::Array, 0, b']') => {
                    let is_wrapped = self.layout != Layout::Array;
                    self.inside = if is_wrapped { Inside::Wrapper } else { Inside::Nothing };
                    return cut(at, at, true);
                }
                _ => {}
            }
        }
        Ok(None)
    }

    fn read_string(&mut self, byte: u8) -> Result<(), String> {
        match byte {
            b'\n' => return Err(self.broken("a string is not closed")),
            _ if self.is_escaped => self.is_escaped = false,
            b'"' => self.is_in_string = false,
            _ => self.is_escaped = byte == b'\\',
        }
        if self.inside == Inside::Wrapper && self.key.len() < LONGEST_KEY {
            self.key.push(byte);
        }
        Ok(())
    }

    fn enter(&mut self, byte: u8) -> Result<Inside, String> {
        (self.inside, self.has_met_array) = match (&self.layout, byte) {
            (Layout::Array, b'[') if !self.has_met_array => (Inside::Array, true),
            (Layout::Array, _) => return Err(self.broken("text follows its closing bracket")),
            (Layout::Wrapped(_), b'{') => (Inside::Wrapper, false),
            (_, b'{') => (Inside::Object, false),
            _ if BOM.contains(&byte) => (Inside::Nothing, false),
            _ => return Err(self.broken("there is text that is not an object")),
        };
        Ok(self.inside)
    }

    fn is_at_records(&self) -> bool {
        let key = serde_json::from_slice(&self.key);
        key.is_ok_and(|key| self.layout == Layout::Wrapped(key))
    }

    /// Whether the text since the last cut is, or starts, a document.
    pub fn is_in_document(&self) -> bool {
        self.layout == Layout::Lines || matches!(self.inside, Inside::Object | Inside::Array)
    }

    pub fn finish(&self) -> Result<(), String> {
        match self.inside {
            Inside::Nothing => Ok(()),
            _ => Err(self.broken("its closing bracket is missing")),
        }
    }

    fn broken(&self, fault: &str) -> String {
        let expected = match &self.layout {
            Layout::Wrapped(key) => format!("should have its documents under `{key}`"),
            Layout::Array => "starts as a JSON array".to_owned(),
            _ => "starts as a document over several lines".to_owned(),
        };
        format!("{expected}, but at line {} {fault}", self.line)
    }
}
