//! Why a journal cannot be replayed even though its hashes are right.

use super::Phase;

#[derive(Debug, thiserror::Error)]
pub enum JournalError {
    #[error("the ledger names a {what} `{name}` that this version does not know")]
    Unknown { what: &'static str, name: String },
    #[error("the journal moves a migration from `{from}` to `{to}`, which no run can do")]
    IllegalMove { from: Phase, to: Phase },
    #[error("the ledger has lost this migration's first entry")]
    NoStart,
    #[error("a record in the ledger cannot be read ({0})")]
    Malformed(#[from] serde_json::Error),
}

impl JournalError {
    pub fn unknown(what: &'static str, name: &str) -> Self {
        Self::Unknown { what, name: name.to_owned() }
    }

    pub fn hint(&self) -> &'static str {
        match self {
            Self::Unknown { .. } => "upgrade cutover",
            Self::IllegalMove { .. } => "restore the ledger from a copy",
            Self::NoStart | Self::Malformed(_) => "run `cutover journal --verify`",
        }
    }
}
