//! What the engine needs to run one migration.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Serialize;
use serde_json::Value;

use super::{Context, Sample, Step, Steps, WayBack};
use crate::error::Result;
use crate::journal::{Phase, Reach};
use crate::plan::Common;
use crate::warehouse::{Ident, ObjectName};

/// One table's migration, made from its plan and its baseline.
#[async_trait]
pub trait Playbook: Send + Sync {
    fn plan(&self) -> &Common;

    fn summary(&self) -> Summary;

    /// The steps of `phase`. `reached` is how far the migration got, for a rollback to undo.
    fn steps(&self, phase: Phase, reached: Reach) -> Steps;

    fn warehouse(&self, phase: Phase) -> &Ident;

    /// The step that keeps the marker up to date, and fails if another ledger holds the table.
    fn claim(&self) -> Arc<dyn Step>;

    /// The step that judges the migration as it stands in `phase`, if there is anything to judge.
    fn checks(&self, phase: Phase) -> Option<Arc<dyn Step>>;

    /// Looks at the health of a migration that is being observed.
    async fn sample(&self, cx: Context<'_>) -> Result<Sample>;

    /// What is worth a warning whenever the migration is checked, and is no reason to stop.
    async fn warnings(&self, _: Context<'_>) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// The step with any checks that `sign-off` and `retire` require besides a healthy sample.
    fn sign_off_checks(&self) -> Option<Arc<dyn Step>> {
        None
    }

    /// Looks, while nothing has changed yet, for all that would stop a rollback or be undone by it.
    async fn survey_way_back(&self, cx: Context<'_>) -> Result<WayBack>;

    /// The baseline with those of others' changes that a rollback can keep, if there are any.
    async fn revise_the_baseline(&self, _: Context<'_>) -> Result<Option<Revision>> {
        Ok(None)
    }

    /// Whether its pipes are paused for only a few statements, so that Ctrl-C should wait for them.
    fn pauses_briefly(&self) -> bool;

    /// The steps that restart whichever pipes can safely run while the migration lies stopped.
    async fn restart_loads(&self, cx: Context<'_>) -> Result<Steps>;
}

pub struct Revision {
    /// What has been taken in, for the operator.
    pub summary: String,
    pub baseline: Value,
}

/// What a reviewer is told of a migration, besides its SQL.
#[derive(Default, Serialize)]
pub struct Summary {
    /// What the table is migrated to, in a word or two.
    #[serde(skip)]
    pub goal: String,
    #[serde(skip)]
    pub reason: String,
    /// What an operator vouches for by going on.
    #[serde(skip)]
    pub pledge: Option<String>,
    pub rows: u64,
    pub bytes: u64,
    /// What the survey found and chose, by name.
    pub facts: Vec<(&'static str, String)>,
    pub scans: Vec<Scan>,
    /// The table's definitions and grants, without anything that loading data changes.
    #[serde(skip)]
    pub shape: Value,
}

/// One pass over a table that a migration will make.
#[derive(Serialize)]
pub struct Scan {
    pub phase: Phase,
    pub purpose: String,
    pub table: ObjectName,
    /// The table's bytes, scaled by the share of its columns that is read. Pruning can only lower
    /// it.
    pub bytes: u64,
}
