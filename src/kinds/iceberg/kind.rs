//! This kind as data: its route, its checks and its status lines.

use super::plan::{self, IcebergPlan};
use super::rehearsal::Rehearsal;
use crate::contract::{MigrationKind, StatusLine};
use crate::journal::{Check, GoingBack, Phase, Route, Rules};
use crate::kinds::Parts;

pub const PARTS: Parts = Parts { kind: &KIND, rehearsal: &Rehearsal, discovery: None };

pub static KIND: MigrationKind = MigrationKind {
    rules: Rules {
        kind: "iceberg",
        route: Route {
            phases: &[
                Phase::Baseline,
                Phase::Suspend,
                phase::COPY,
                Phase::Validate,
                phase::PROMOTE,
            ],
            // A copy that is stale or gone is made again.
            going_back: Some(GoingBack {
                from: &[Phase::Validate, phase::PROMOTE],
                to: Phase::Suspend,
            }),
        },
        checks: &[
            Check::ROW_COUNT,
            Check::UNIQUE_KEYS,
            Check::COLUMNS,
            Check::DIFFERENCE,
            Check::READERS,
            Check::DEPENDANTS,
            Check::PIPE,
            Check::DRIFT,
            check::METADATA,
            check::COMPANION,
            check::WRITTEN,
            check::RECONCILIATION,
            Check::FILES,
        ],
    },
    purpose: "converts a native table to a managed Iceberg table.",
    plan_keys: plan::KEYS,
    plan_schema: include_str!("plan.schema.json"),
    read_plan: IcebergPlan::read,
    longest_suffix: "_ICEBERG",
    has_amendments: false,
    status_lines: &[
        StatusLine {
            phases: &[Phase::Suspend, phase::COPY, Phase::Validate, phase::PROMOTE],
            since_field: Some("writers_stopped_since"),
            text: "the writers of {table} were stopped at {since}",
        },
        StatusLine {
            phases: &[Phase::RollingBack],
            since_field: None,
            text: "the writers of {table} may be stopped until it is rolled back",
        },
    ],
};

pub mod phase {
    use crate::journal::Phase;

    /// Makes and fills the Iceberg table.
    pub const COPY: Phase = Phase::Own("copy");
    /// Gives it the name, if the plan asks for that.
    pub const PROMOTE: Phase = Phase::Own("promote");
}

pub mod check {
    use crate::journal::{Check, Waiving};

    pub const METADATA: Check = Check::new("metadata");
    pub const COMPANION: Check = Check::new("companion");
    pub const WRITTEN: Check =
        Check { is_about_timing: true, ..Check::new("written").waived(Waiving::EvenBeforeItRuns) };
    pub const RECONCILIATION: Check = Check::new("reconciliation");
}
