//! What must be known of a kind of migration to read its journal.

use super::{Check, Finding, Phase, Route};

#[derive(Debug)]
pub struct Rules {
    /// As plans and the ledger spell it.
    pub kind: &'static str,
    pub route: Route,
    /// Every check that the kind runs, in the order in which findings are shown.
    pub checks: &'static [Check],
}

impl Rules {
    /// For a table that has no migration yet.
    pub const NONE: Self = Self {
        kind: "",
        route: Route { phases: &[Phase::Baseline], going_back: None },
        checks: &[],
    };

    pub fn check(&self, id: &str) -> Option<Check> {
        self.checks.iter().copied().find(|check| check.id == id)
    }

    pub fn sort(&self, findings: &mut [Finding]) {
        findings.sort_by_key(|finding| self.checks.iter().position(|check| *check == finding.id));
    }
}
