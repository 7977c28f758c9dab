//! This kind as data: its route, its checks and its status lines.

use super::discovery::Pipelines;
use super::plan::{self, MergePlan};
use super::rehearsal::Rehearsal;
use crate::contract::{MigrationKind, StatusLine};
use crate::journal::{Check, Phase, Route, Rules};
use crate::kinds::Parts;

pub const PARTS: Parts = Parts { kind: &KIND, rehearsal: &Rehearsal, discovery: Some(&Pipelines) };

pub static KIND: MigrationKind = MigrationKind {
    rules: Rules {
        kind: "merge",
        route: Route {
            phases: &[
                Phase::Baseline,
                Phase::Suspend,
                phase::RAW,
                phase::BUILD,
                phase::VIEW,
                Phase::Validate,
            ],
            going_back: None,
        },
        checks: &[
            Check::COLUMNS,
            Check::DIFFERENCE,
            Check::CHANGED_ROWS,
            Check::GOVERNANCE,
            check::STATEMENT,
            check::CHANGES,
            check::ORIGINAL,
            Check::REFRESH,
            Check::READERS,
            Check::DEPENDANTS,
            Check::INTERNALS_DENIED,
            Check::READ_COST,
            Check::DRIFT,
            check::BACKLOG,
        ],
    },
    purpose: "moves the target of a stream, a task and a MERGE to a dynamic table behind a view.",
    plan_keys: plan::KEYS,
    plan_schema: include_str!("plan.schema.json"),
    read_plan: MergePlan::read,
    longest_suffix: "_ORIGINAL",
    has_amendments: true,
    status_lines: &[StatusLine {
        phases: &[Phase::Suspend, phase::RAW, phase::BUILD, phase::VIEW],
        since_field: Some("unmerged_since"),
        text: "no change has been merged into {table} since {since}",
    }],
};

pub mod phase {
    use crate::journal::Phase;

    /// Renames the table to `X_ORIGINAL`, behind a view, so that nothing can write to it by its name.
    pub const RAW: Phase = Phase::Own("raw");
    /// Makes the dynamic table, with the table's rows.
    pub const BUILD: Phase = Phase::Own("build");
    /// Compares the two, switches readers, and starts the refreshes.
    pub const VIEW: Phase = Phase::Own("view");
}

pub mod check {
    use crate::journal::{Check, Waiving};

    pub const STATEMENT: Check = Check::new("statement");
    pub const CHANGES: Check =
        Check { is_about_timing: true, ..Check::new("changes").waived(Waiving::EvenBeforeItRuns) };
    pub const ORIGINAL: Check = Check::new("original");
    pub const BACKLOG: Check = Check::new("backlog");
}
