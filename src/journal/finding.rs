//! What checks find, and when a waiver covers it.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Check, Fault, named};
use crate::ledger::{Id, released};
use crate::secrets::masked;
use crate::warehouse::list;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Passed,
    Failed,
    Waived,
    NotApplicable,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// How many faults there are of each class, by the words for that class.
pub type Faults = BTreeMap<String, u64>;

/// The id of each class in a [`Faults`], by the same words.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FaultIds(BTreeMap<String, Id>);

impl FaultIds {
    fn of(&self, words: &str) -> Id {
        self.0.get(words).cloned().unwrap_or_else(|| released::fault(words).masked())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding<C = Check> {
    pub id: C,
    pub status: Status,
    pub detail: String,
    #[serde(default)]
    pub faults: Faults,
    #[serde(default)]
    pub fault_ids: FaultIds,
    #[serde(default)]
    pub evidence: Value,
    /// Rows that show the fault. They hold cell values, so they go to the terminal only.
    #[serde(skip)]
    pub samples: Vec<String>,
}

impl Finding<String> {
    pub fn of_check(self, id: Check) -> Finding {
        let Self { status, detail, faults, fault_ids, evidence, samples, .. } = self;
        Finding { id, status, detail, faults, fault_ids, evidence, samples }
    }
}

impl Finding {
    /// Starts as passed. `examined` says what was looked at, and must stay true if faults are
    /// added.
    pub fn new(id: Check, examined: impl Into<String>, evidence: Value) -> Self {
        Self {
            id,
            status: Status::Passed,
            detail: examined.into(),
            faults: Faults::new(),
            fault_ids: FaultIds::default(),
            evidence,
            samples: Vec::new(),
        }
    }

    pub fn not_applicable(id: Check, reason: impl Into<String>) -> Self {
        Self { status: Status::NotApplicable, ..Self::new(id, reason, Value::Null) }
    }

    /// A failure, because a check that compared nothing has not passed.
    pub fn inconclusive(id: Check, reason: Fault) -> Self {
        Self::new(id, "no comparison was made", Value::Null).fault_if(true, reason)
    }

    pub fn unable(id: Check, cause: &str) -> Self {
        Self::inconclusive(id, could_not_run(cause))
    }

    /// Fails the check if `count` is above zero.
    pub fn faults(self, count: u64, fault: Fault) -> Self {
        self.record(count, &fault, &format!("; {fault}: {count}"))
    }

    pub fn fault_if(self, is_present: bool, fault: Fault) -> Self {
        self.record(is_present.into(), &fault, &format!("; {fault}"))
    }

    /// One fault, which is shown as `line` on a line of its own.
    pub fn listing(self, fault: Fault, line: &str) -> Self {
        self.record(1, &fault, &format!("\n    {line}"))
    }

    fn record(mut self, count: u64, fault: &Fault, text: &str) -> Self {
        if count > 0 {
            self.status = Status::Failed;
            self.detail = masked(&(self.detail + text));
            self.faults.insert(masked(&fault.words), count);
            self.fault_ids.0.insert(masked(&fault.words), fault.id.masked());
        }
        self
    }

    pub fn has(&self, fault: &Fault) -> bool {
        self.faults.keys().any(|words| self.fault_ids.of(words) == fault.id.masked())
    }

    /// Applies the operator's waiver, if it covers all that was found.
    pub fn with_waiver(mut self, waiver: Option<&Waiver>) -> Self {
        let Some(waiver) = waiver.filter(|_| self.status == Status::Failed) else { return self };
        let is_covered =
            |words: &str, count: u64| waiver.count_of(&self.fault_ids.of(words), words) >= count;
        let worse = self.faults.iter().filter(|(words, count)| !is_covered(words, **count));
        let worse = list(worse.map(|(words, _)| words));
        let gap = if self.detail.contains('\n') { "\n    " } else { " " };
        if worse.is_empty() {
            self.status = Status::Waived;
            self.detail += &format!("{gap}(waived by {})", waiver.operator);
        } else {
            self.detail += &format!("{gap}(worse than what {} waived: {worse})", waiver.operator);
        }
        self
    }
}

/// The fault of a check that could not run. It says nothing of what the check would have found, so
/// its waiver covers this cause only.
pub fn could_not_run(cause: &str) -> Fault {
    named!("could_not_run", "could not run: {}", cause)
}

/// The checks that have failed.
pub fn failed<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Vec<Check> {
    let failed = findings.into_iter().filter(|finding| finding.status == Status::Failed);
    failed.map(|finding| finding.id).collect()
}

/// An operator's decision to go on without a check.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Waiver<C = Check> {
    pub check: C,
    #[serde(default)]
    pub operator: String,
    pub evidence: String,
    pub risk: String,
    /// What the operator saw. Empty if they waived the check before it ran, in order to skip it.
    pub covers: Faults,
    #[serde(default)]
    pub fault_ids: FaultIds,
}

impl Waiver<String> {
    pub fn of_check(self, check: Check) -> Waiver {
        let Self { operator, evidence, risk, covers, fault_ids, .. } = self;
        Waiver { check, operator, evidence, risk, covers, fault_ids }
    }
}

impl Waiver {
    pub fn new(
        check: Check,
        seen: &[&Finding],
        operator: &str,
        evidence: &str,
        risk: &str,
    ) -> Self {
        Self {
            check,
            operator: operator.to_owned(),
            evidence: evidence.to_owned(),
            risk: risk.to_owned(),
            covers: seen.iter().flat_map(|finding| finding.faults.clone()).collect(),
            fault_ids: FaultIds(seen.iter().flat_map(|it| it.fault_ids.0.clone()).collect()),
        }
    }

    /// The finding of a check that this waiver says not to run.
    pub fn skipped_finding(&self) -> Option<Finding> {
        let detail = format!("not run (waived by {})", self.operator);
        self.covers.is_empty().then(|| Finding {
            status: Status::Waived,
            ..Finding::new(self.check, detail, Value::Null)
        })
    }

    pub fn is_of_a_check_that_could_not_run(&self) -> bool {
        self.covers.keys().any(|words| self.means_could_not_run(words))
    }

    /// This waiver, cut down to the faults that the operator has really seen. None if there are
    /// none.
    pub fn of_seen_faults(&self) -> Option<Self> {
        let mut waiver = self.clone();
        waiver.covers.retain(|words, _| !self.means_could_not_run(words));
        (!waiver.covers.is_empty() || self.covers.is_empty()).then_some(waiver)
    }

    fn means_could_not_run(&self, words: &str) -> bool {
        self.fault_ids.of(words).class() == could_not_run("").id.class()
    }

    /// How many faults of this class the operator has accepted. The same words count too, because
    /// a released waiver of a fault without fixed words has no id to match.
    fn count_of(&self, id: &Id, words: &str) -> u64 {
        let is_it = |seen: &str| seen == words || self.fault_ids.of(seen) == *id;
        self.covers.iter().find(|(seen, _)| is_it(seen)).map_or(0, |(_, count)| *count)
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    fn found(count: u64, fault: Fault) -> Finding {
        Finding::new(Check::PIPE, "compared", Value::Null).faults(count, fault)
    }

    #[rstest]
    #[case::the_same(2, 0, Status::Waived)]
    #[case::milder(1, 0, Status::Waived)]
    #[case::more(3, 0, Status::Failed)]
    #[case::another_class(1, 1, Status::Failed)]
    #[case::mended(0, 0, Status::Passed)]
    fn a_waiver_covers_only_what_was_seen_however_that_is_worded_now(
        #[case] late: u64,
        #[case] lost: u64,
        #[case] status: Status,
    ) {
        let seen = found(2, named!("late", "late files"));
        let waiver = Waiver::new(Check::PIPE, &[&seen], "on-call", "looked", "none");
        let finding = found(late, named!("late", "overdue files"))
            .faults(lost, named!("lost", "late files!"));
        assert_eq!(finding.with_waiver(Some(&waiver)).status, status);
    }

    fn released_waiver(words: &str) -> Waiver {
        let stored = json!({ "check": "pipe", "evidence": "", "risk": "", "covers": { words: 1 } });
        Waiver::<String>::deserialize(stored).unwrap().of_check(Check::PIPE)
    }

    #[rstest]
    #[case("P should be paused", Status::Waived)]
    #[case("Q should be paused", Status::Failed)]
    fn a_released_waiver_of_free_text_covers_that_text(#[case] text: &str, #[case] status: Status) {
        let finding = found(1, named!("pipe_changed", "{}", text));
        assert_eq!(
            finding.with_waiver(Some(&released_waiver("P should be paused"))).status,
            status
        );
    }

    #[rstest]
    fn a_released_check_that_could_not_run_is_known_in_each_spelling(
        #[values("could not run", "could not run (002003)", "could not run: no role")] words: &str,
    ) {
        assert!(released_waiver(words).of_seen_faults().is_none());
    }

    #[rstest]
    #[case("P", Status::Waived)]
    #[case("Q", Status::Failed)]
    fn a_released_waiver_covers_the_fault_that_its_words_stood_for(
        #[case] pipe: &str,
        #[case] status: Status,
    ) {
        let waiver = released_waiver("files that P has not loaded");
        let finding = found(1, named!("overdue_files", "files for which {} is late", pipe));
        assert_eq!(finding.with_waiver(Some(&waiver)).status, status);
    }
}
