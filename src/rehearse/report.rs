//! What a rehearsal found: a verdict on each promise, and what it could not reproduce.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::Serialize;

use crate::warehouse::ObjectName;

/// How many faults to keep for each promise. One fault tends to show again at every later crash
/// point.
const FAULTS_KEPT: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Promise {
    P1,
    P2,
    P3,
    P4,
    P5,
    P6,
    P7,
    P8,
    P9,
    P10,
}

const PROMISES: [(Promise, &str); 10] = [
    (Promise::P1, "every file is loaded once"),
    (Promise::P2, "readers can always select from the name"),
    (Promise::P3, "readers never see a key twice"),
    (Promise::P4, "readers keep their columns and grants, and no more"),
    (Promise::P5, "killed anywhere, it resumes to the same end"),
    (Promise::P6, "it rolls back with every row"),
    (Promise::P7, "it changes nothing that it cannot identify"),
    (Promise::P8, "a check that cannot run does not pass"),
    (Promise::P9, "the journal is whole, shows tampering, and holds no cell"),
    (Promise::P10, "readers are switched only to rows that passed their checks"),
];

#[derive(Serialize)]
pub struct Report {
    pub table: ObjectName,
    /// How many of the real table's rows were copied. None if all rows were made up.
    pub real_rows: Option<usize>,
    /// How many killed runs were resumed or rolled back to an end.
    pub crashes: usize,
    pub promises: Vec<Verdict>,
    /// Where the real migration would stop for the operator.
    pub stops: Vec<String>,
    pub not_reproduced: Vec<Gap>,
}

#[derive(Debug, Serialize)]
pub struct Verdict {
    pub id: Promise,
    pub promise: &'static str,
    pub status: Status,
    pub checks: usize,
    pub failed: usize,
    /// The first faults, or why it was not tested.
    pub reasons: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Held,
    Broken,
    NotTested,
}

/// Something of the real estate that the sandbox lacks, or has only a stand-in for.
#[derive(Clone, Debug, Serialize)]
pub struct Gap {
    pub subject: String,
    pub detail: String,
    /// The promise that cannot be said to hold without it.
    pub untested: Option<Promise>,
}

impl Gap {
    pub fn new(subject: impl ToString, detail: impl Into<String>) -> Self {
        Self { subject: subject.to_string(), detail: detail.into(), untested: None }
    }

    pub fn leaving_untested(self, promise: Promise) -> Self {
        Self { untested: Some(promise), ..self }
    }
}

impl Report {
    /// Whether a promise was broken, the migration would stop, or nothing at all was tested.
    pub fn has_failed(&self) -> bool {
        let any = |status| self.promises.iter().any(|verdict| verdict.status == status);
        any(Status::Broken) || !any(Status::Held) || !self.stops.is_empty()
    }
}

/// What every run of one rehearsal has seen.
#[derive(Default)]
pub struct Evidence(Mutex<BTreeMap<Promise, Tally>>);

#[derive(Default)]
struct Tally {
    checks: usize,
    faults: Vec<String>,
}

impl Evidence {
    pub fn record(&self, promise: Promise, fault: Option<String>) {
        let mut tallies = self.tallies();
        let tally = tallies.entry(promise).or_default();
        tally.checks += 1;
        tally.faults.extend(fault);
    }

    /// `cut_short` says why, if the migration never reached its end.
    pub fn verdicts(&self, gaps: &[Gap], cut_short: Option<&str>) -> Vec<Verdict> {
        let mut tallies = self.tallies();
        let verdict = |(id, promise)| {
            let Tally { checks, faults } = tallies.remove(&id).unwrap_or_default();
            let lacking = gaps.iter().filter(|gap| gap.untested == Some(id));
            let mut doubts: Vec<_> = lacking
                .map(|gap| format!("not reproduced: {}", gap.subject))
                .chain(cut_short.map(str::to_owned))
                .collect();
            if checks == 0 && doubts.is_empty() {
                doubts.push("no run came to the point of testing it".to_owned());
            }
            let failed = faults.len();
            let (status, reasons) = match (failed, doubts.len()) {
                (0, 0) => (Status::Held, doubts),
                (0, _) => (Status::NotTested, doubts),
                _ => (Status::Broken, faults.into_iter().take(FAULTS_KEPT).collect()),
            };
            Verdict { id, promise, status, checks, failed, reasons }
        };
        PROMISES.map(verdict).into()
    }

    fn tallies(&self) -> MutexGuard<'_, BTreeMap<Promise, Tally>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
