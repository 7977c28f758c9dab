//! The records that are set aside, so that one value does not stop a sync for good.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::error::{Error, Result};

pub struct Rejects {
    pub path: PathBuf,
    file: File,
    pub count: u64,
}

impl Rejects {
    /// Adds to the file, since it may hold the only copy of an earlier run's rejects.
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::options().create(true).append(true).open(path).map_err(|error| {
            Error::usage(format!("cannot put rejects in {}: {error}", path.display()))
                .with_hint("give `rejects_file` another path")
        })?;
        Ok(Self { path: path.to_owned(), file, count: 0 })
    }

    /// It is written at once, and so before any STATE that passes over the record.
    pub fn add(&mut self, line: u64, stream: &str, cause: &str, message: &str) -> Result<()> {
        let reject =
            json!({ "line": line, "stream": stream, "cause": cause, "document": message.trim() });
        self.file.write_all(format!("{reject}\n").as_bytes()).map_err(|error| {
            Error::other(format!(
                "cannot set line {line} aside in {}: {error}",
                self.path.display()
            ))
            .with_hint("mend that, and run the tap again from the last STATE echoed")
        })?;
        self.count += 1;
        Ok(())
    }
}
