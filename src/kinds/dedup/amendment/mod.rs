//! Amending a migrated table: in place, or by building new objects beside the old and switching the view.
//!
//! The old objects go on refreshing, so a rollback has only to point the view at them again.

mod changed_rows;
mod phases;
mod steps;
mod summary;
mod survey;

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use self::changed_rows::CheckTheChange;
pub use self::survey::propose;
use super::baseline::Baseline;
use super::{Dedup, KIND, Migration, phase};
use crate::catalog::{PipeStatus, TaskCode};
use crate::engine::{Context, Playbook, Revision, Sample, Step, Steps, Summary, WayBack};
use crate::error::Result;
use crate::journal::{Phase, Reach};
use crate::plan::Common;
use crate::steps::governance::Protection;
use crate::steps::{Amends, Claim, Reclaim, TaskRecord};
use crate::warehouse::Ident;

/// What an amendment's baseline holds besides a migration's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    amends: Amends<Baseline>,
    /// What the view had, to give it back.
    old_protection: Protection,
    /// How the pipes were when the amendment began, in the order of `shape.pipes`.
    pipe_health: Vec<PipeStatus>,
    tasks: Vec<Repointed>,
    /// How the new columns would break others' objects, in words.
    threats: Vec<String>,
}

/// A task that names the old objects, with its code before and after.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Repointed {
    task: TaskRecord,
    codes: [TaskCode; 2],
}

/// The table as it was and as it is to be. Without a rebuild, the two have the same objects.
#[derive(Clone)]
pub struct Amendment {
    old: Dedup,
    new: Dedup,
    record: Arc<Record>,
}

impl Amendment {
    pub fn new(new: Dedup, record: Record) -> Result<Self> {
        let Amends { plan, baseline, stamp, .. } = record.amends.clone();
        let plan = KIND.stored_plan(&plan)?.plan_as::<super::DedupPlan>().clone();
        let old = Dedup::new(plan, *baseline, stamp, new.claimant.clone())?;
        Ok(Self { old, new, record: record.into() })
    }

    fn rebuilds(&self) -> bool {
        self.record.amends.rebuilds
    }

    /// Whether it stops the pipes, for `ROW_TIMESTAMP` to be turned on.
    fn pauses(&self) -> bool {
        self.rebuilds() && self.new.adds_row_timestamps()
    }

    fn claim_step(&self) -> Claim {
        Claim { inherited: self.record.amends.marker.clone(), ..self.new.claim_step() }
    }
}

impl Migration {
    /// Whether both make the same rows win.
    fn ranks_as(&self, other: &Self) -> bool {
        (self.key(), self.order(), self.is_a_delete())
            == (other.key(), other.order(), other.is_a_delete())
    }
}

#[async_trait]
impl Playbook for Amendment {
    fn plan(&self) -> &Common {
        &self.new.plan
    }

    fn summary(&self) -> Summary {
        self.summarize()
    }

    fn steps(&self, phase: Phase, reached: Reach) -> Steps {
        match phase {
            Phase::RollingBack => self.rollback(reached),
            Phase::Retiring => [self.opening(phase), self.new.discard_the_old()].concat(),
            phase => self.forward(phase),
        }
    }

    fn warehouse(&self, phase: Phase) -> &Ident {
        if self.rebuilds() { self.new.warehouse(phase) } else { &self.new.plan.warehouse }
    }

    fn claim(&self) -> Arc<dyn Step> {
        Arc::new(Reclaim(self.claim_step()))
    }

    fn checks(&self, phase: Phase) -> Option<Arc<dyn Step>> {
        match phase {
            Phase::Baseline | phase::VIEW if !self.rebuilds() => None,
            Phase::Baseline => Some(Arc::new(CheckTheChange(self.clone()))),
            phase => self.new.checks(phase),
        }
    }

    async fn sample(&self, cx: Context<'_>) -> Result<Sample> {
        self.new.sample(cx).await
    }

    async fn warnings(&self, cx: Context<'_>) -> Result<Vec<String>> {
        self.new.warnings(cx).await
    }

    fn sign_off_checks(&self) -> Option<Arc<dyn Step>> {
        self.new.sign_off_checks()
    }

    async fn survey_way_back(&self, cx: Context<'_>) -> Result<WayBack> {
        self.look_at_the_way_back(cx).await
    }

    async fn revise_the_baseline(&self, cx: Context<'_>) -> Result<Option<Revision>> {
        match self.may_owe_files(cx.replay.reached()) {
            true => self.new.revise_the_baseline(cx).await,
            false => Ok(None),
        }
    }

    fn pauses_briefly(&self) -> bool {
        true
    }

    async fn restart_loads(&self, cx: Context<'_>) -> Result<Steps> {
        self.new.restart_loads(cx).await
    }
}
