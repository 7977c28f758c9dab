//! Converting a native table to a managed Iceberg table, with its governance intact.

mod baseline;
mod carry_back;
mod checks;
mod copy;
mod definition;
mod masks;
mod metadata;
mod name;
mod observe;
mod phases;
mod promote;
mod recovery;
mod rollback;
mod summary;
mod survey;
mod tally;
mod types;
mod way_back;

use std::sync::Arc;

use async_trait::async_trait;

pub use self::baseline::{Baseline, Shape};
pub use self::metadata::Metadata;
pub use self::recovery::opening;
pub use self::survey::{MANAGED_STORAGE, assess};
pub use self::types::Mapping;
use crate::engine::{
    CheckId, Context, History, Phase, Playbook, Result, Route, Sample, Step, Steps, Summary,
    WayBack,
};
use crate::files::Feed;
use crate::plan::{Common, IcebergPlan};
use crate::steps::{Claim, Claimant, Marker, Original, Reclaim, Stamp};
use crate::warehouse::{Ident, ObjectName};

/// Every object that the plan alone shows its conversion to create, change or drop.
pub fn footprint(plan: &IcebergPlan) -> Vec<ObjectName> {
    let Names { table, native, iceberg } = Names::of(plan);
    vec![Marker::name(&table), table, native, iceberg]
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
pub struct Convert(Arc<Conversion>);

impl std::ops::Deref for Convert {
    type Target = Conversion;

    fn deref(&self) -> &Conversion {
        &self.0
    }
}

impl Convert {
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
                restarted_in: Phase::Promote,
            })
        });
        let feeds = feeds.collect::<Result<_>>()?;
        let mappings = Mapping::of_supported(&shape.metadata.columns, plan.version);
        let names = Names::of(&plan);
        Ok(Self(Conversion { plan, baseline, stamp, claimant, names, mappings, feeds }.into()))
    }
}

#[async_trait]
impl Playbook for Convert {
    fn plan(&self) -> &Common {
        &self.plan
    }

    fn route(&self) -> Route {
        Route::Conversion
    }

    fn summary(&self) -> Summary {
        self.summarize()
    }

    fn steps(&self, phase: Phase, reached: Phase) -> Steps {
        self.phase(phase, reached)
    }

    fn warehouse(&self, phase: Phase) -> &Ident {
        match phase {
            Phase::Copy | Phase::Validate => self.plan.build_warehouse(),
            _ => &self.plan.warehouse,
        }
    }

    fn claim(&self) -> Arc<dyn Step> {
        Arc::new(Reclaim(self.claim_step()))
    }

    fn checks(&self, phase: Phase) -> Option<Arc<dyn Step>> {
        let is_copied = (Phase::Validate..=Phase::Observe).contains(&phase);
        is_copied.then(|| Arc::new(checks::Validate(self.clone())) as _)
    }

    async fn sample(&self, cx: Context<'_>) -> Result<Sample> {
        self.take_sample(cx).await
    }

    fn sign_off_checks(&self) -> Option<Arc<dyn Step>> {
        Some(Arc::new(observe::Require(self.clone(), &[CheckId::Written, CheckId::Reconciliation])))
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
            // A companion leaves the table as it was, so there is nothing to hold it for.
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

/// The key of a capture that holds for one copy, and not for the next.
fn of_this_copy(key: &str, history: &History) -> String {
    format!("{key}, copy {}", history.recopies + 1)
}
