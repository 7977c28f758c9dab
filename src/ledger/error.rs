//! Why a ledger cannot be used.

use std::path::{Path, PathBuf};

use crate::warehouse::ObjectName;

#[derive(Debug, thiserror::Error)]
pub enum LedgerError {
    #[error("another run holds {table} ({holder}); wait for it to end, or stop it")]
    Held { table: ObjectName, holder: String },
    #[error(
        "the ledger {path} is corrupt or is no ledger ({cause}); restore it from a copy, or check --ledger"
    )]
    Corrupt { path: PathBuf, cause: String },
    #[error("{0} is another program's database, not a ledger; check --ledger")]
    NotALedger(PathBuf),
    #[error("the ledger {0} was written by a newer cutover; upgrade to open it")]
    TooNew(PathBuf),
    #[error(
        "the ledger {path} has been altered at entry {seq}; run `cutover journal \
         --verify`, and restore it from a copy"
    )]
    Tampered { path: PathBuf, seq: i64 },
    #[error(
        "cannot use the ledger {path}: {cause}; check --ledger, its permissions and the free space"
    )]
    Unusable { path: PathBuf, cause: String },
    #[error("cannot export to {path}: {cause}; name a new file in a folder that you can write to")]
    NotExported { path: PathBuf, cause: String },
}

impl LedgerError {
    pub(super) fn io(path: &Path, error: &std::io::Error) -> Self {
        Self::Unusable { path: path.to_owned(), cause: error.to_string() }
    }

    pub(super) fn sqlite(path: &Path, error: sqlx::Error) -> Self {
        /// SQLite's codes for a missing table or column, a damaged file, and no database at all.
        const DAMAGE: [i32; 3] = [1, 11, 26];
        let path = path.to_owned();
        let Some(failure) = error.as_database_error() else {
            return Self::Unusable { path, cause: error.to_string() };
        };
        let cause = failure.message().to_owned();
        // The low byte of an extended code is the primary one.
        match failure.code().and_then(|code| code.parse::<i32>().ok()) {
            Some(code) if DAMAGE.contains(&(code & 0xff)) => Self::Corrupt { path, cause },
            _ => Self::Unusable { path, cause },
        }
    }
}
