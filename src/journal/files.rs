//! Files that only the operator can account for, and what they decide.

use std::fmt;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{CaptureKey, named};
use crate::warehouse::ObjectName;

/// The files that last stopped a run.
pub const UNKNOWN_FILES: CaptureKey<Vec<UnknownFile>> = named!("unknown_files", "unknown files");
/// One batch of the operator's decisions on them.
pub const FILE_DECISIONS: CaptureKey<Vec<FileDecision>> =
    named!("file_decisions", "file decisions");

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
    pub fn list(files: &[Self]) -> String {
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
