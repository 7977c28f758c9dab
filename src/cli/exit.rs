//! The one place where errors become exit codes.

use serde_json::json;

use super::globals::Globals;
use super::terminal::{lost_output, print_json, tell};
use crate::error::Error;
use crate::ledger::LedgerError;

/// Where several tables end differently, the highest wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Done = 0,
    Error = 1,
    Usage = 2,
    Refused = 3,
    Unidentified = 4,
    Held = 5,
}

impl Exit {
    pub fn refused_if(refused: bool) -> Self {
        if refused { Self::Refused } else { Self::Done }
    }

    pub fn unless_output_is_lost(self) -> Self {
        let Some(error) = lost_output() else { return self };
        tell(format!(
            "error: cannot write to stdout: {error}. The command's work stands, but its output is \
             incomplete; check the free space where it goes"
        ));
        Self::Error
    }
}

impl From<&Error> for Exit {
    fn from(error: &Error) -> Self {
        match error {
            Error::Plan(_) | Error::Usage(_) => Self::Usage,
            Error::Gate(_)
            | Error::Refused(_)
            | Error::ChecksFailed(_)
            | Error::UnknownFiles(_)
            | Error::GoBack { .. } => Self::Refused,
            Error::Unidentified(_) | Error::OutOfDate { .. } | Error::HeldByAnother { .. } => {
                Self::Unidentified
            }
            Error::Ledger(LedgerError::Held { .. }) => Self::Held,
            Error::Warehouse(_)
            | Error::Ledger(_)
            | Error::Journal(_)
            | Error::Interrupted
            | Error::Other(_) => Self::Error,
        }
    }
}

/// Reports an error that ended the whole command.
pub fn report(globals: &Globals, error: &Error) -> Exit {
    let exit = Exit::from(error);
    tell(format!("error: {error}"));
    if globals.json {
        print_json(
            &json!({ "error": error.to_string(), "hint": error.hint(), "exit_code": exit as u8 }),
        );
    }
    exit
}
