//! Documents that did not become rows, kept so that they can be mended and sent again.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;

use super::documents::Document;
use crate::error::{Error, Result};

#[derive(Debug, Serialize)]
pub struct Reject {
    pub line: u64,
    pub cause: String,
    /// As text, since it may not be JSON. On one line, so that it can be sent again.
    pub document: String,
    /// Its bytes, if they are not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base64: Option<String>,
}

impl Reject {
    pub fn new(document: &Document, cause: impl Display) -> Self {
        let is_text = document.is_truncated || str::from_utf8(document.text).is_ok();
        Self {
            line: document.line,
            cause: cause.to_string(),
            document: String::from_utf8_lossy(document.text)
                .replace("\r\n", " ")
                .replace('\n', " "),
            base64: (!is_text).then(|| BASE64_STANDARD.encode(document.text)),
        }
    }
}

/// One JSON object a line. A reject that cannot be written stops the load, as it would be lost.
pub fn write(rejects: &[Reject], to: impl Write) -> Result<()> {
    let mut to = BufWriter::new(to);
    let mut write = || -> io::Result<()> {
        for reject in rejects {
            serde_json::to_writer(&mut to, reject)?;
            writeln!(to)?;
        }
        to.flush()
    };
    write().map_err(|error| {
        Error::other(format!(
            "cannot write the rejected rows: {error}; no row was inserted, so check --errors and run again"
        ))
    })
}
