//! Converting a native table to a managed Iceberg table, with its governance intact.

mod baseline;
mod carry_back;
mod checks;
mod definition;
mod dress;
mod kind;
mod metadata;
mod observe;
mod phases;
pub mod plan;
mod recovery;
mod rehearsal;
mod steps;
mod summary;
mod survey;
mod tally;
mod types;
mod way_back;

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::Value;

use self::baseline::Baseline;
pub use self::kind::{KIND, PARTS, check, phase};
use self::plan::IcebergPlan;
use self::types::Mapping;
use crate::contract::Plan;
use crate::engine::{Context, Playbook, Replay, Sample, Step, Steps, Summary, WayBack};
use crate::error::Result;
use crate::files::Feed;
use crate::journal::{Phase, Reach};
use crate::plan::Common;
use crate::steps::governance::Metadata;
use crate::steps::{Claim, Claimant, Marker, Original, Reclaim, Stamp};
use crate::survey::{Assessment, Opening};
use crate::warehouse::{Client, Ident, ObjectName};

#[async_trait(?Send)]
impl Plan for IcebergPlan {
    fn footprint(&self) -> Vec<ObjectName> {
        Names::of(self).all().into_iter().chain(self.dependants.changed().cloned()).collect()
    }

    fn only_copies(&self) -> bool {
        !self.promotes()
    }

    async fn opening(&self, client: &Client) -> Result<Opening> {
        recovery::opening(client, self).await
    }

    async fn assess(&self, client: &Client, opening: &Opening) -> Result<Assessment<Value>> {
        survey::assess(client, self, opening.adopts).await.map(Assessment::stored)
    }

    fn playbook(
        &self,
        baseline: &Value,
        stamp: Stamp,
        claimant: Claimant,
    ) -> Result<Box<dyn Playbook>> {
        Ok(Box::new(Iceberg::new(self.clone(), Baseline::deserialize(baseline)?, stamp, claimant)?))
    }
}

#[derive(Clone)]
struct Names {
    table: ObjectName,
    /// Where each of the two tables is while the other has the name.
    native: ObjectName,
    iceberg: ObjectName,
}

impl Names {
    fn of(plan: &IcebergPlan) -> Self {
        let table = plan.table.clone();
        Self { native: table.with_suffix("_NATIVE"), iceberg: table.with_suffix("_ICEBERG"), table }
    }

    /// With the marker's.
    fn all(self) -> [ObjectName; 4] {
        [Marker::name(&self.table), self.table, self.native, self.iceberg]
    }
}

/// One table's conversion. Every statement follows from these fields alone.
pub struct Conversion {
    plan: IcebergPlan,
    baseline: Baseline,
    stamp: Stamp,
    claimant: Claimant,
    names: Names,
    mappings: Vec<Mapping>,
    feeds: Vec<Feed>,
}

/// A [`Conversion`], shared with its steps.
#[derive(Clone)]
pub struct Iceberg(Arc<Conversion>);

impl std::ops::Deref for Iceberg {
    type Target = Conversion;

    fn deref(&self) -> &Conversion {
        &self.0
    }
}

impl Iceberg {
    pub fn new(
        plan: IcebergPlan,
        baseline: Baseline,
        stamp: Stamp,
        claimant: Claimant,
    ) -> Result<Self> {
        let shape = &baseline.shape;
        let has_a_rival_stage = Feed::are_rivals(&shape.pipes)?;
        let feeds = shape.pipes.iter().zip(&baseline.pipe_health).map(|(record, status)| {
            Ok(Feed {
                record: record.clone(),
                copy: record.copy()?,
                table: None,
                files: plan.files.clone(),
                has_a_rival_stage,
                baseline: baseline.writers_ran_until,
                status_at_baseline: status.clone(),
                was_left_paused: baseline.writers_ran_until < baseline.taken_at,
                restarted_in: phase::PROMOTE,
            })
        });
        let feeds = feeds.collect::<Result<_>>()?;
        let mappings = Mapping::of_supported(&shape.metadata.columns, plan.version);
        let names = Names::of(&plan);
        Ok(Self(Conversion { plan, baseline, stamp, claimant, names, mappings, feeds }.into()))
    }
}

#[async_trait]
impl Playbook for Iceberg {
    fn plan(&self) -> &Common {
        &self.plan
    }

    fn summary(&self) -> Summary {
        self.summarize()
    }

    fn steps(&self, phase: Phase, reached: Reach) -> Steps {
        self.phase(phase, reached)
    }

    fn warehouse(&self, phase: Phase) -> &Ident {
        match phase {
            phase::COPY | Phase::Validate => self.plan.build_warehouse(),
            _ => &self.plan.warehouse,
        }
    }

    fn claim(&self) -> Arc<dyn Step> {
        Arc::new(Reclaim(self.claim_step()))
    }

    fn checks(&self, phase: Phase) -> Option<Arc<dyn Step>> {
        if phase == Phase::Retired {
            return Some(Arc::new(observe::RequireChecks(self.clone(), observe::AFTER_RETIREMENT)));
        }
        let is_copied = matches!(phase, Phase::Validate | phase::PROMOTE | Phase::Observe);
        is_copied.then(|| Arc::new(checks::Validate(self.clone())) as _)
    }

    async fn sample(&self, cx: Context<'_>) -> Result<Sample> {
        self.take_sample(cx).await
    }

    fn sign_off_checks(&self) -> Option<Arc<dyn Step>> {
        Some(Arc::new(observe::RequireChecks(
            self.clone(),
            &[check::WRITTEN, check::RECONCILIATION],
        )))
    }

    async fn survey_way_back(&self, cx: Context<'_>) -> Result<WayBack> {
        self.look_at_the_way_back(cx).await
    }

    fn pauses_briefly(&self) -> bool {
        false
    }

    async fn restart_loads(&self, cx: Context<'_>) -> Result<Steps> {
        self.restart_the_pipes_if_safe(cx).await
    }
}

impl Conversion {
    fn claim_step(&self) -> Claim {
        let shape = &self.baseline.shape;
        let tasks = shape.tasks.iter().filter(|task| task.started).map(|task| &task.name);
        Claim {
            stopped: tasks.chain(shape.pipes.iter().map(|pipe| pipe.name())).cloned().collect(),
            // A companion leaves the table as it was, so the marker is not needed after validation.
            released_in: if self.plan.promotes() { Phase::Retiring } else { Phase::Validate },
            ..Claim::new(Marker::of(&self.names.table, &self.stamp), self.claimant.clone())
        }
    }

    fn original(&self) -> Original {
        let names = [self.names.native.clone(), self.names.table.clone()];
        Original { names, created_on: self.baseline.shape.source.created_on }
    }

    /// What the copy has of a native table's metadata.
    fn carried(&self, native: &Metadata) -> Metadata {
        native.as_iceberg(&self.plan, self.baseline.shape.key_has_nulls)
    }

    fn key(&self) -> &[Ident] {
        self.baseline.shape.metadata.primary_key()
    }
}

/// Which copy this is. It goes in the key of each capture that holds for one copy only.
fn copy_number(replay: &Replay) -> u32 {
    replay.times_gone_back() + 1
}
