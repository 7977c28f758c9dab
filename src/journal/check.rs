//! The identity of a check, and the checks that any kind of migration can run.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::warehouse::list;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Check {
    /// As the journal and `waive --check` spell it.
    pub id: &'static str,
    pub waiving: Waiving,
    /// Another check that finds the same fault, so that its waiver covers this one too.
    pub also_waived_with: Option<&'static Check>,
    /// Whether a failure means only that it is too early to sign off.
    pub is_about_timing: bool,
}

/// When an operator may waive a check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waiving {
    Never,
    OnceItHasFailed,
    /// Once it has failed. After a pass the waiver is accepted too, and does nothing.
    OnceItHasRun,
    /// Once it has failed, or before it runs, which skips it.
    EvenBeforeItRuns,
}

impl Check {
    pub const ROW_COUNT: Self = Self::new("row_count").waived(Waiving::Never);
    pub const UNIQUE_KEYS: Self = Self::new("unique_keys").waived(Waiving::Never);
    pub const COLUMNS: Self = Self::new("columns").waived(Waiving::Never);
    pub const DIFFERENCE: Self = Self::new("difference").waived(Waiving::EvenBeforeItRuns);
    pub const READERS: Self = Self::new("readers");
    pub const GOVERNANCE: Self = Self::new("governance");
    pub const DEPENDANTS: Self = Self::new("dependants");
    pub const REFRESH: Self = Self::new("refresh");
    pub const INTERNALS_DENIED: Self = Self::new("internals_denied");
    pub const PIPE: Self = Self::new("pipe");
    pub const READ_COST: Self = Self::new("read_cost");
    pub const DRIFT: Self = Self::new("drift");
    /// `drift` finds the same columns.
    pub const SCHEMA: Self = Self { also_waived_with: Some(&Self::DRIFT), ..Self::new("schema") };
    pub const CHANGED_ROWS: Self = Self::new("changed_rows");
    pub const FILES: Self = Self::new("files");

    pub const fn new(id: &'static str) -> Self {
        Self {
            id,
            waiving: Waiving::OnceItHasFailed,
            also_waived_with: None,
            is_about_timing: false,
        }
    }

    pub const fn waived(self, waiving: Waiving) -> Self {
        Self { waiving, ..self }
    }

    pub fn can_be_waived(self) -> bool {
        self.waiving != Waiving::Never
    }

    pub fn can_be_skipped(self) -> bool {
        self.waiving == Waiving::EvenBeforeItRuns
    }
}

/// Says that these checks have failed.
pub fn failure_of(checks: &[Check]) -> String {
    format!("{} failed: {}", if checks.len() == 1 { "a check" } else { "checks" }, list(checks))
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.id)
    }
}

impl Serialize for Check {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(self.id)
    }
}
