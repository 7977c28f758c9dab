//! Moving the target of a stream, a task and a `MERGE` to a dynamic table that runs the same statement.

mod amendment;
mod baseline;
mod checks;
mod discovery;
mod dress;
mod kind;
mod phases;
mod pipeline;
mod plan;
mod rehearsal;
mod sql;
mod steps;
mod summary;
mod survey;

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::Value;

use self::amendment::Amendment;
use self::baseline::{Baseline, Shape};
use self::checks::{Checks, Occasion};
pub use self::kind::{KIND, PARTS, check, phase};
use self::plan::MergePlan;
use crate::catalog::Kind;
use crate::contract::{Plan, PlanFile};
use crate::engine::{Context, Playbook, Replay, Sample, Step, Steps, Summary, WayBack};
use crate::error::Result;
use crate::journal::{Phase, Reach};
use crate::plan::Common;
use crate::steps::{
    Claim, Claimant, Descent, Handover, Marker, Original, Owned, Reclaim, Stamp, of_generation,
};
use crate::survey::{Assessment, Opening, Predecessor, Proposal};
use crate::warehouse::{Client, Ident, ObjectName};

#[async_trait(?Send)]
impl Plan for MergePlan {
    fn footprint(&self) -> Vec<ObjectName> {
        let others = [&self.table].into_iter().chain(&self.task).chain(&self.stream);
        let others = others.chain(self.dependants.changed()).cloned();
        Names::of(&self.table).internal().into_iter().chain(others).collect()
    }

    async fn assess(&self, client: &Client, _: &Opening) -> Result<Assessment<Value>> {
        survey::assess(client, self).await.map(Assessment::stored)
    }

    async fn propose_an_amendment(
        &self,
        client: &Client,
        earlier: &PlanFile,
        predecessor: &Predecessor<'_>,
    ) -> Result<Option<Proposal>> {
        amendment::propose(client, [earlier.plan_as(), self], predecessor).await.map(Some)
    }

    fn playbook(
        &self,
        baseline: &Value,
        stamp: Stamp,
        claimant: Claimant,
    ) -> Result<Box<dyn Playbook>> {
        let migration = Migration::new(self, Baseline::deserialize(baseline)?, stamp, claimant);
        Ok(match migration.baseline.amends.clone() {
            Some(amends) => Box::new(Amendment::new(migration, amends)?),
            None => Box::new(migration),
        })
    }
}

/// The names that a migration of one table uses.
struct Names {
    table: ObjectName,
    original: ObjectName,
    dynamic_table: ObjectName,
    /// A clone, which readers get for the moment in which the table is renamed.
    snapshot: ObjectName,
    bridge: ObjectName,
    /// A copy of the task's stream, for the dynamic table to start at.
    start: ObjectName,
}

impl Names {
    fn of(table: &ObjectName) -> Self {
        Self::of_generation(table, 1)
    }

    fn of_generation(table: &ObjectName, generation: u32) -> Self {
        Self {
            table: table.clone(),
            original: table.with_suffix("_ORIGINAL"),
            dynamic_table: of_generation(table.with_suffix("_MERGED"), generation),
            snapshot: table.with_suffix("_SNAPSHOT"),
            bridge: table.with_suffix("_BRIDGE"),
            start: table.with_suffix("_START"),
        }
    }

    /// All but the table's own: those that readers must not reach.
    fn internal(&self) -> Vec<ObjectName> {
        let names =
            [&self.original, &self.dynamic_table, &self.snapshot, &self.bridge, &self.start];
        names.into_iter().cloned().chain([Marker::name(&self.table)]).collect()
    }
}

/// One table's migration, shared with its steps.
#[derive(Clone)]
struct Migration(Arc<Facts>);

/// Every statement follows from these alone, so a resumed run builds the same steps as the first.
struct Facts {
    plan: MergePlan,
    baseline: Baseline,
    /// The stamp on the view and the dynamic table. An amendment in place leaves the old one.
    stamp: Stamp,
    own_stamp: Stamp,
    descent: Descent,
    claimant: Claimant,
    names: Names,
}

impl std::ops::Deref for Migration {
    type Target = Facts;

    fn deref(&self) -> &Facts {
        &self.0
    }
}

#[async_trait]
impl Playbook for Migration {
    fn plan(&self) -> &Common {
        &self.plan
    }

    fn summary(&self) -> Summary {
        self.summarize()
    }

    fn steps(&self, phase: Phase, reached: Reach) -> Steps {
        match phase {
            Phase::RollingBack => self.rollback(reached),
            Phase::Retiring => self.retirement(),
            phase => self.forward(phase),
        }
    }

    fn warehouse(&self, phase: Phase) -> &Ident {
        match phase {
            phase::BUILD | phase::VIEW => self.plan.build_warehouse(),
            _ => &self.plan.warehouse,
        }
    }

    fn claim(&self) -> Arc<dyn Step> {
        Arc::new(Reclaim(self.claim_step()))
    }

    fn checks(&self, phase: Phase) -> Option<Arc<dyn Step>> {
        let is_built = matches!(phase, phase::VIEW | Phase::Validate) || phase.is_migrated();
        is_built.then(|| Arc::new(Checks(self.clone(), Occasion::Validation)) as _)
    }

    async fn sample(&self, cx: Context<'_>) -> Result<Sample> {
        self.take_sample(cx).await
    }

    fn sign_off_checks(&self) -> Option<Arc<dyn Step>> {
        Some(Arc::new(Checks(self.clone(), Occasion::SignOff)))
    }

    async fn survey_way_back(&self, cx: Context<'_>) -> Result<WayBack> {
        self.look_at_the_way_back(cx).await
    }

    fn pauses_briefly(&self) -> bool {
        false
    }

    async fn restart_loads(&self, _: Context<'_>) -> Result<Steps> {
        Ok(Steps::new())
    }
}

impl Migration {
    fn new(plan: &MergePlan, baseline: Baseline, own_stamp: Stamp, claimant: Claimant) -> Self {
        let first = || Descent::first(&own_stamp, baseline.taken_at);
        let descent = baseline.descent.clone().unwrap_or_else(first);
        let stamp = descent.built_by.as_ref().unwrap_or(&own_stamp).clone();
        let (plan, names) = (plan.clone(), Names::of_generation(&plan.table, descent.generation));
        Self(Arc::new(Facts { plan, baseline, stamp, own_stamp, descent, claimant, names }))
    }

    /// One that is never run, for the sake of its statements.
    fn unstarted(plan: &MergePlan, baseline: Baseline) -> Self {
        Self::new(plan, baseline, Stamp::of(uuid::Uuid::nil()), Claimant::placeholder())
    }

    /// Whether the task, its stream and the original table are still kept.
    fn has_the_pipeline(&self, replay: &Replay) -> bool {
        !self.descent.is_origin_retired && replay.phase() != Phase::Retired
    }

    /// Whether its dynamic table is the one that took over from the task.
    fn has_the_first_table(&self) -> bool {
        self.stamp == self.descent.origin
    }

    fn shape(&self) -> &Shape {
        &self.baseline.shape
    }

    fn claim_step(&self) -> Claim {
        Claim::new(self.marker(), self.claimant.clone())
    }

    fn original(&self) -> Original {
        let names = [self.names.original.clone(), self.names.table.clone()];
        Original { names, created_on: self.shape().target.object.created_on }
    }

    fn handover(&self) -> Handover {
        Handover { table: self.original(), bridge: self.bridge() }
    }

    fn owned(&self, kind: Kind, name: &ObjectName) -> Owned {
        Owned { name: name.clone(), kind, stamp: self.stamp.clone() }
    }

    fn dynamic_table(&self) -> Owned {
        self.owned(Kind::DynamicTable, &self.names.dynamic_table)
    }

    fn snapshot(&self) -> Owned {
        self.owned(Kind::Table, &self.names.snapshot)
    }

    fn bridge(&self) -> Owned {
        self.owned(Kind::View, &self.names.bridge)
    }

    fn marker(&self) -> Owned {
        Marker::of(&self.names.table, &self.own_stamp)
    }
}
