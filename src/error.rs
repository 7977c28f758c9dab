//! Why a command stopped, and what to do about it. `cli::exit` turns each variant into an exit code.

mod gate;
mod mismatch;

use std::fmt;
use std::path::Path;

pub use self::gate::Gate;
pub use self::mismatch::Mismatch;
use crate::journal::{Check, JournalError, LostLedger, UnknownFile, failure_of};
use crate::ledger::LedgerError;
use crate::plan::PlanError;
use crate::warehouse::{ObjectName, SqlError, WarehouseError, code};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Warehouse(#[from] WarehouseError),
    #[error(transparent)]
    Ledger(#[from] LedgerError),
    #[error("{0}; {hint}", hint = .0.hint())]
    Journal(#[from] JournalError),
    #[error(transparent)]
    Plan(#[from] PlanError),
    /// The command line, or a file that it names, is wrong.
    #[error("{0}")]
    Usage(Problem),
    /// A command was turned away before it ran a step.
    #[error("{}", .0.problem())]
    Gate(#[from] Gate),
    /// Something in the warehouse or in the input stands in the way.
    #[error("{0}")]
    Refused(Problem),
    #[error("{}", failure_of(.0))]
    ChecksFailed(Vec<Check>),
    #[error("the warehouse is in a state that cutover cannot identify, so it changed nothing \
             more:{}", .0.iter().map(Mismatch::to_string).collect::<String>())]
    Unidentified(Vec<Mismatch>),
    /// The marker names a ledger, or an entry, that this ledger does not have.
    #[error("this copy of the ledger is out of date, so cutover changed nothing more: {marker} \
             says `{}`", .newer.marker)]
    OutOfDate { marker: ObjectName, newer: Box<LostLedger> },
    #[error(
        "another migration holds the table, and this ledger does not have it, so cutover changed \
             nothing more: {marker} says `{comment}`"
    )]
    HeldByAnother { marker: ObjectName, comment: String },
    #[error("the account cannot say whether to load these files, which the pause of their pipe may \
             have cost:{}", UnknownFile::list(.0))]
    UnknownFiles(Vec<UnknownFile>),
    /// The work so far is stale. The run goes back on its route, at once or when it is resumed.
    #[error("{reason}")]
    GoBack { reason: String, at_once: bool },
    #[error("stopped on request")]
    Interrupted,
    #[error("{0}")]
    Other(Problem),
}

/// What went wrong, and the next step if one is known.
#[derive(Clone, Debug)]
pub struct Problem {
    pub cause: String,
    /// A clause, or whole sentences if it starts with a capital.
    pub hint: Option<String>,
}

impl Problem {
    fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), hint: None }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.hint {
            None => f.write_str(&self.cause),
            Some(hint) if hint.starts_with(char::is_uppercase) => {
                write!(f, "{}. {hint}", self.cause)
            }
            Some(hint) => write!(f, "{}; {hint}", self.cause),
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        JournalError::Malformed(error).into()
    }
}

impl Error {
    pub fn usage(cause: impl Into<String>) -> Self {
        Self::Usage(Problem::new(cause))
    }

    pub fn refused(cause: impl Into<String>) -> Self {
        Self::Refused(Problem::new(cause))
    }

    pub fn other(cause: impl Into<String>) -> Self {
        Self::Other(Problem::new(cause))
    }

    pub fn no_migration(ledger: &Path, table: &ObjectName) -> Self {
        Self::usage(format!("the ledger {} has no migration of {table}", ledger.display()))
            .with_hint("check the name and --ledger")
    }

    /// Adds the next step to an error from `usage`, `refused` or `other`.
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        if let Self::Usage(problem) | Self::Refused(problem) | Self::Other(problem) = &mut self {
            problem.hint = Some(hint.into());
        }
        self
    }

    /// The next step, which the message ends in too.
    pub fn hint(&self) -> Option<String> {
        match self {
            Self::Usage(problem) | Self::Refused(problem) | Self::Other(problem) => {
                problem.hint.clone()
            }
            Self::Gate(gate) => gate.problem().hint,
            Self::Journal(error) => Some(error.hint().to_owned()),
            _ => None,
        }
    }

    /// The error as the journal may hold it.
    pub fn without_values(&self) -> String {
        match self {
            Self::Warehouse(error) => error.without_values(),
            other => other.to_string(),
        }
    }

    /// Why a check could not run, in words that are the same each time. An error that is not about
    /// the check, such as a lost connection, is given back.
    pub fn into_obstacle(self) -> Result<String> {
        match self {
            Self::Warehouse(WarehouseError::Sql(refusal)) if refusal.code != code::CANCELLED => {
                Ok(WarehouseError::Sql(SqlError { query_id: None, ..refusal }).without_values())
            }
            Self::Unidentified(mismatches) => {
                let causes = mismatches.iter().map(|wrong| {
                    format!("{} should be {} but is {}", wrong.subject, wrong.expected, wrong.found)
                });
                Ok(causes.collect::<Vec<_>>().join("; "))
            }
            other => Err(other),
        }
    }
}
