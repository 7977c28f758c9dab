//! How the storage behind a stage behaves, which SQL can neither see nor set.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The default notifies every file at once, and a pipe loads it at once.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Bucket {
    /// How long a file's notification takes to reach the pipes.
    pub notify_after: Duration,
    /// How long a pipe's load of a file is in progress.
    pub load_time: Duration,
    /// The event filter: only a path below the stage with this prefix and suffix is notified.
    pub prefix: String,
    pub suffix: String,
}

impl Bucket {
    pub fn notifies(&self, path: &str) -> bool {
        path.starts_with(&self.prefix) && path.ends_with(&self.suffix)
    }
}
