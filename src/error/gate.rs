//! The reasons for which a command on a migration is turned away before it runs a step.

use chrono::{DateTime, Utc};

use super::Problem;
use crate::journal::{Check, Phase};
use crate::plan::Window;
use crate::warehouse::{Ident, ObjectName};

#[derive(Debug, thiserror::Error)]
pub enum Gate {
    #[error("preconditions are not met, and nothing was changed:\n  {}", .0.join("\n  "))]
    Preconditions(Vec<String>),
    /// The new digest is left out, so that nobody passes it on unread.
    #[error(
        "this is not what was approved: the plan, or the table's definitions or grants, have \
         changed since. Nothing was changed"
    )]
    NotApproved,
    #[error("not confirmed, so nothing was changed")]
    NotConfirmed { answer: String },
    #[error("the plan's window ({0}) has closed")]
    WindowClosed(Window),
    #[error("{0} has lost its name to a conversion that stopped half way, which nobody approved")]
    RepairNotApproved(ObjectName),
    #[error("the last migration of {0} has ended in `{1}`")]
    HasEnded(ObjectName, Phase),
    #[error("{0} is being rolled back")]
    RollingBack(ObjectName),
    #[error("{0} is {1}, and retirement drops what a rollback needs")]
    PastReturn(ObjectName, Phase),
    #[error(
        "the ledger that is lost had reached `{0}`, and this one lacks what it would take to go on \
         from there"
    )]
    BehindTheLostLedger(Phase),
    #[error("{0} is in `{1}`, and this needs `observe`")]
    NotObserved(ObjectName, Phase),
    #[error("the observation window of {0} lasts until {1}")]
    StillObserved(ObjectName, DateTime<Utc>),
    #[error("{0} is not signed off, and retirement cannot be undone")]
    NotSignedOff(ObjectName),
    #[error("only the plan's approvers ({approvers}) may {act}, and you are signed in as {user}")]
    NotAnApprover { user: Ident, act: &'static str, approvers: String },
    #[error("{0} is in `{1}`, and the checks need both the old objects and the new")]
    NothingToCheck(ObjectName, Phase),
    #[error("{0} is in `{1}`, where no check runs")]
    NoCheckRuns(ObjectName, Phase),
    #[error("`{0}` cannot be waived")]
    CannotBeWaived(Check),
    #[error("`{0}` has not failed, and a waiver covers only a finding that you have seen")]
    HasNotFailed(Check),
    #[error("no file of {0} is waiting for a decision")]
    NoUndecidedFile(ObjectName),
}

impl Gate {
    pub(super) fn problem(&self) -> Problem {
        Problem { cause: self.to_string(), hint: self.hint() }
    }

    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::NotApproved => "run `plan` and have it reviewed again",
            Self::NotConfirmed { answer } => &format!("type {answer} when asked, or pass --yes"),
            Self::RepairNotApproved(_) => "apply it with --yes",
            Self::HasEnded(..) => "pass --again to start anew",
            Self::RollingBack(_) => "finish that first",
            Self::PastReturn(..) => "the journal's first entry has the old definitions",
            Self::BehindTheLostLedger(_) => "roll back",
            Self::StillObserved(..) => "sign off after that",
            Self::NotSignedOff(_) => "run `sign-off` first",
            Self::NotAnApprover { .. } => "have one of them run this",
            Self::CannotBeWaived(_) => "mend the fault, or roll back",
            // The command line adds what to run next, from where the migration stands.
            Self::Preconditions(_)
            | Self::WindowClosed(_)
            | Self::NotObserved(..)
            | Self::NothingToCheck(..)
            | Self::NoCheckRuns(..)
            | Self::HasNotFailed(_)
            | Self::NoUndecidedFile(_) => return None,
        };
        Some(hint.to_owned())
    }
}
