//! Files that only the operator can account for, and what they decide.

use std::fmt;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{History, Result};
use crate::warehouse::ObjectName;

/// The keys of the files that last stopped a run, and of each batch of decisions.
pub const UNKNOWN_FILES: &str = "unknown files";
pub const FILE_DECISIONS: &str = "file decisions";

/// A message lists no more than this many files.
const LISTED: usize = 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnknownFile {
    pub pipe: ObjectName,
    /// As `LIST` shows it.
    pub file: String,
    /// Tells this version from any other of its name.
    pub staged_at: DateTime<Utc>,
    pub reason: String,
}

impl fmt::Display for UnknownFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (staged {}): {}", self.file, self.staged_at, self.reason)
    }
}

impl UnknownFile {
    pub(super) fn list(files: &[Self]) -> String {
        let lines = files.iter().take(LISTED).map(|file| format!("\n  {file}"));
        let more = files.len().checked_sub(LISTED + 1).map(|it| format!("\n  and {} more", it + 1));
        lines.chain(more).collect()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileDecision {
    #[serde(flatten)]
    pub file: UnknownFile,
    /// False to leave it out.
    pub load: bool,
}

impl History {
    /// Oldest first, with those of the table's earlier migrations.
    pub fn file_decisions(&self) -> Result<Vec<FileDecision>> {
        let batches =
            self.earlier_captures(FILE_DECISIONS).iter().chain(self.captures(FILE_DECISIONS));
        Ok(batches.map(|batch| batch.read::<Vec<_>>()).collect::<Result<Vec<_>>>()?.concat())
    }
}
