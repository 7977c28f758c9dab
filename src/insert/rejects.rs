//! Documents that did not become rows, kept so that they can be mended and sent again.

use std::collections::HashMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use tempfile::SpooledTempFile;
use twox_hash::XxHash3_64;

use super::input::{Document, Extent};
use crate::error::{Error, Result};

/// Any more wait in a temporary file.
const HELD_BYTES: usize = 1 << 20;

#[derive(Debug, Deserialize, Serialize)]
pub struct Reject {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    pub line: u64,
    pub cause: String,
    /// As text, since it may not be JSON. On one line, so that it can be sent again.
    pub document: String,
    /// Its bytes, if they are not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base64: Option<String>,
    /// Among the documents that were read with it.
    #[serde(skip)]
    pub index: usize,
}

impl Reject {
    pub fn new(index: usize, document: &Document, cause: impl Display) -> Self {
        let is_text = document.extent == Extent::Oversized || str::from_utf8(document.text).is_ok();
        Self {
            file: document.file.map(str::to_owned),
            line: document.line,
            cause: cause.to_string(),
            document: String::from_utf8_lossy(document.text)
                .replace("\r\n", " ")
                .replace('\n', " "),
            base64: (!is_text).then(|| BASE64_STANDARD.encode(document.text)),
            index,
        }
    }

    /// The same for a rerun, whose cause may differ.
    fn identity(&self) -> u64 {
        let file = self.file.as_deref().unwrap_or_default();
        let place = XxHash3_64::oneshot_with_seed(self.line, file.as_bytes());
        XxHash3_64::oneshot_with_seed(place, self.document.as_bytes())
    }
}

#[derive(Deserialize, Serialize)]
struct Line<R> {
    #[serde(flatten)]
    reject: R,
    load_id: String,
}

/// The list of a load's rejects, one JSON object a line.
///
/// They are held back until their commit is about to be sent. So a load that fails lists none, and
/// a load that lands has listed all.
pub struct Rejects<'a> {
    to: Box<dyn Write + 'a>,
    load_id: String,
    held: BufWriter<SpooledTempFile>,
    /// How often an earlier run of this load has listed each, by identity.
    listed: HashMap<u64, usize>,
    /// The list ends in the middle of a line.
    is_torn: bool,
}

impl<'a> Rejects<'a> {
    pub fn new(to: impl Write + 'a, load_id: &str) -> Self {
        Self {
            to: Box::new(to),
            load_id: load_id.to_owned(),
            held: BufWriter::new(SpooledTempFile::new(HELD_BYTES)),
            listed: HashMap::new(),
            is_torn: false,
        }
    }

    /// Adds to the file, since it may hold the only copy of an earlier load's rejects.
    pub fn in_file(path: &Path, load_id: &str) -> io::Result<Self> {
        let mut rejects = Self::new(File::options().create(true).append(true).open(path)?, load_id);
        if path.is_file() {
            let (mut earlier, mut line) = (BufReader::new(File::open(path)?), Vec::new());
            let quoted_id = serde_json::to_vec(load_id)?;
            while earlier.read_until(b'\n', &mut line)? > 0 {
                rejects.is_torn = !line.ends_with(b"\n");
                if memchr::memmem::rfind(&line, &quoted_id).is_some()
                    && let Ok(listed) = serde_json::from_slice::<Line<Reject>>(&line)
                    && listed.load_id == load_id
                {
                    *rejects.listed.entry(listed.reject.identity()).or_default() += 1;
                }
                line.clear();
            }
        }
        Ok(rejects)
    }

    pub fn hold(&mut self, rejects: &[Reject]) -> Result<()> {
        let hold = |reject: &Reject| {
            if let Some(times @ 1..) = self.listed.get_mut(&reject.identity()) {
                *times -= 1;
                return Ok(());
            }
            serde_json::to_writer(&mut self.held, &Line { reject, load_id: self.load_id.clone() })?;
            writeln!(self.held)
        };
        rejects.iter().try_for_each(hold).map_err(unwritable)
    }

    /// Lists those that are held. Each write ends with a line, so that a kill tears none.
    pub fn list(&mut self) -> Result<()> {
        let mut list = || {
            let fresh = BufWriter::new(SpooledTempFile::new(HELD_BYTES));
            let mut held = std::mem::replace(&mut self.held, fresh).into_inner()?;
            held.rewind()?;
            let mut to = BufWriter::new(&mut self.to);
            for line in BufReader::new(held).lines() {
                let start = if std::mem::take(&mut self.is_torn) { "\n" } else { "" };
                to.write_all(format!("{start}{}\n", line?).as_bytes())?;
            }
            to.flush()
        };
        list().map_err(unwritable)
    }
}

/// It stops the load, as the reject would be lost.
fn unwritable(error: io::Error) -> Error {
    Error::other(format!("cannot write the rejected rows: {error}"))
        .with_hint("check --errors and the room in TMPDIR, and run again")
}
