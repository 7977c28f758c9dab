//! What a migration's journal says, as types. The ledger stores entries, and this gives them
//! meaning.

mod amendment;
mod check;
mod compute;
mod details;
mod error;
mod files;
mod finding;
mod lifecycle;
mod named;
mod phase;
mod rules;

pub use amendment::{AMENDED_BY, Inheritance, InheritedFinding};
pub use check::{Check, Waiving, failure_of};
pub use compute::{Compute, TASK_USAGE, Usage, a_day};
pub use details::{
    APPROVAL, Basis, Captured, Detail, Health, LOST_LEDGER, LostLedger, Outcome, OutcomeResult,
    PlannedStep, REVISED_BASELINE, Rehearsed, SignOff, Signature, Started, StreamLife, WINDOW_ENDS,
    kept,
};
pub use error::JournalError;
pub use files::{FILE_DECISIONS, FileDecision, UNKNOWN_FILES, UnknownFile};
pub use finding::{Finding, Status, Waiver, could_not_run, failed};
pub use lifecycle::{Lifecycle, Signal};
pub(crate) use named::named;
pub use named::{CaptureKey, Fault, Named, StepName};
pub use phase::{GoingBack, Phase, Reach, Route};
pub use rules::Rules;
