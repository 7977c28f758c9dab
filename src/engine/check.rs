//! What checks find, and when a waiver covers it.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Error, Result};
use crate::warehouse::{WarehouseError, code, list};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum CheckId {
    V1Invariants,
    RowCount,
    UniqueKeys,
    Columns,
    Difference,
    Oracle,
    Legacy,
    Refresh,
    Readers,
    InternalsDenied,
    Pipe,
    ReadCost,
    Drift,
    FrozenHistory,
    Metadata,
    Companion,
    Written,
    Reconciliation,
    Files,
    Unflagged,
}

impl CheckId {
    pub fn can_be_waived(self) -> bool {
        !matches!(self, Self::RowCount | Self::UniqueKeys | Self::Columns)
    }

    /// Whether an operator may decide not to run it at all.
    pub fn can_be_skipped(self) -> bool {
        matches!(self, Self::Difference | Self::Written)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Passed,
    Failed,
    Waived,
    NotApplicable,
}

impl fmt::Display for CheckId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// How many faults there are of each class. The class is its own description.
pub type Faults = BTreeMap<String, u64>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub id: CheckId,
    pub status: Status,
    pub detail: String,
    pub faults: Faults,
    pub evidence: Value,
    /// Rows that show the fault. They hold cell values, so they go to the terminal only.
    #[serde(skip)]
    pub samples: Vec<String>,
}

impl Finding {
    /// Starts as passed; `examined` says what was looked at, and holds if faults are added.
    pub fn new(id: CheckId, examined: impl Into<String>, evidence: Value) -> Self {
        Self {
            id,
            status: Status::Passed,
            detail: examined.into(),
            faults: Faults::new(),
            evidence,
            samples: Vec::new(),
        }
    }

    pub fn not_applicable(id: CheckId, reason: impl Into<String>) -> Self {
        Self { status: Status::NotApplicable, ..Self::new(id, reason, Value::Null) }
    }

    /// A check that compared nothing or could not run has not passed.
    pub fn inconclusive(id: CheckId, reason: impl Into<String>) -> Self {
        Self::new(id, "no comparison was made", Value::Null).fault_if(true, reason)
    }

    /// A check that the warehouse refuses to run has failed. Losing the warehouse stops the run.
    pub fn concluding(id: CheckId, result: Result<Self>) -> Result<Self> {
        let (code, cause) = match result {
            Err(Error::Warehouse(ref error @ WarehouseError::Sql(ref refusal)))
                if refusal.code != code::CANCELLED =>
            {
                (refusal.code.clone(), error.without_values())
            }
            Err(Error::Unidentified(mismatches)) => {
                let causes = mismatches.iter().map(|wrong| {
                    format!("{} should be {} but is {}", wrong.subject, wrong.expected, wrong.found)
                });
                ("an object is not as expected".to_owned(), causes.collect::<Vec<_>>().join("; "))
            }
            other => return other,
        };
        Ok(Self::new(id, cause, Value::Null).fault_if(true, format!("could not run ({code})")))
    }

    /// Fails the check if `count` is above zero.
    pub fn faults(self, count: u64, class: impl Into<String>) -> Self {
        let class = class.into();
        let text = format!("{class}: {count}");
        self.record(count, class, &text)
    }

    pub fn fault_if(self, present: bool, fault: impl Into<String>) -> Self {
        let fault = fault.into();
        self.record(present.into(), fault.clone(), &fault)
    }

    fn record(mut self, count: u64, class: String, text: &str) -> Self {
        if count > 0 {
            self.status = Status::Failed;
            self.detail = format!("{}; {text}", self.detail);
            self.faults.insert(class, count);
        }
        self
    }

    /// Applies the operator's waiver, if it covers all that was found.
    pub fn under(mut self, waiver: Option<&Waiver>) -> Self {
        let Some(waiver) = waiver.filter(|_| self.status == Status::Failed) else { return self };
        let worse = self
            .faults
            .iter()
            .filter(|(class, count)| waiver.covers.get(*class).is_none_or(|seen| seen < count));
        let worse = list(worse.map(|(class, _)| class));
        if worse.is_empty() {
            self.status = Status::Waived;
            self.detail = format!("{} (waived by {})", self.detail, waiver.operator);
        } else {
            self.detail =
                format!("{} (worse than what {} waived: {worse})", self.detail, waiver.operator);
        }
        self
    }
}

/// The ids of those that have failed.
pub fn failed<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Vec<CheckId> {
    let failed = findings.into_iter().filter(|finding| finding.status == Status::Failed);
    failed.map(|finding| finding.id).collect()
}

/// An operator's decision to go on without a check.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Waiver {
    pub check: CheckId,
    pub operator: String,
    pub evidence: String,
    pub risk: String,
    /// What the operator saw. Empty if the check was waived before it ever ran, so as not to run it.
    pub covers: Faults,
}

impl Waiver {
    /// The finding of a check that this waiver says not to run.
    pub fn in_place_of_a_run(&self) -> Option<Finding> {
        let detail = format!("not run (waived by {})", self.operator);
        self.covers.is_empty().then(|| Finding {
            status: Status::Waived,
            ..Finding::new(self.check, detail, Value::Null)
        })
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::the_same(2, 0, Status::Waived)]
    #[case::milder(1, 0, Status::Waived)]
    #[case::more(3, 0, Status::Failed)]
    #[case::another_class(1, 1, Status::Failed)]
    #[case::mended(0, 0, Status::Passed)]
    fn a_waiver_covers_only_what_was_seen(
        #[case] reordered: u64,
        #[case] lost: u64,
        #[case] status: Status,
    ) {
        let waiver = Waiver {
            check: CheckId::Oracle,
            operator: "on-call".to_owned(),
            evidence: "looked".to_owned(),
            risk: "none".to_owned(),
            covers: Faults::from([("reordered".to_owned(), 2)]),
        };
        let finding = Finding::new(CheckId::Oracle, "compared", Value::Null)
            .faults(reordered, "reordered")
            .faults(lost, "lost");
        assert_eq!(finding.under(Some(&waiver)).status, status);
    }
}
