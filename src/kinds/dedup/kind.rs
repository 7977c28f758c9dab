//! This kind as data: its route, its checks and its status lines.

use super::discovery::V1Tables;
use super::plan::{self, DedupPlan};
use super::rehearsal::Rehearsal;
use crate::contract::{MigrationKind, StatusLine};
use crate::journal::{Check, Phase, Route, Rules};
use crate::kinds::Parts;

pub const PARTS: Parts = Parts { kind: &KIND, rehearsal: &Rehearsal, discovery: Some(&V1Tables) };

pub static KIND: MigrationKind = MigrationKind {
    rules: Rules {
        kind: "dedup",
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
            check::V1_INVARIANTS,
            Check::ROW_COUNT,
            Check::UNIQUE_KEYS,
            Check::COLUMNS,
            Check::DIFFERENCE,
            Check::CHANGED_ROWS,
            check::ORACLE,
            check::LEGACY,
            Check::GOVERNANCE,
            Check::REFRESH,
            Check::READERS,
            Check::DEPENDANTS,
            Check::INTERNALS_DENIED,
            Check::PIPE,
            Check::READ_COST,
            Check::SCHEMA,
            Check::DRIFT,
            check::FROZEN_HISTORY,
            Check::FILES,
            check::UNFLAGGED,
            check::ORDER,
        ],
    },
    purpose: "moves a table from V1 deduplication to a dynamic table behind a view.",
    plan_keys: plan::KEYS,
    plan_schema: include_str!("plan.schema.json"),
    read_plan: DedupPlan::read,
    longest_suffix: "_V1_ORACLE",
    has_amendments: true,
    status_lines: &[StatusLine {
        phases: &[Phase::Suspend, phase::RAW, phase::BUILD, phase::VIEW],
        since_field: Some("unflagged_since"),
        text: "nobody has flagged new rows of {table} since {since}",
    }],
};

pub mod phase {
    use crate::journal::Phase;

    /// Renames the table to `X_RAW`, and aims the pipes at it.
    pub const RAW: Phase = Phase::Own("raw");
    /// Makes the mechanism's tables.
    pub const BUILD: Phase = Phase::Own("build");
    /// Checks the finished view, and switches readers to it.
    pub const VIEW: Phase = Phase::Own("view");
}

pub mod check {
    use crate::journal::{Check, Waiving};

    pub const V1_INVARIANTS: Check = Check::new("v1_invariants");
    /// Scripts waive it without looking, because some tables have always needed that.
    pub const ORACLE: Check = Check::new("oracle").waived(Waiving::OnceItHasRun);
    /// It finds the same backfill as `oracle`.
    pub const ORDER: Check = Check { also_waived_with: Some(&ORACLE), ..Check::new("order") };
    pub const LEGACY: Check = Check::new("legacy");
    pub const FROZEN_HISTORY: Check = Check::new("frozen_history");
    pub const UNFLAGGED: Check = Check::new("unflagged");
}
