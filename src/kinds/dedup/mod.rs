//! Migrating a table from V1 deduplication, where a task flags rows, to a dynamic table and a view.

mod amendment;
mod baseline;
mod behaviours;
mod checks;
mod dependants;
mod discovery;
mod dress;
mod edited_pipes;
mod finished_at;
mod governance;
mod interim;
mod key;
mod kind;
mod legacy;
pub mod mechanism;
mod observe;
mod phases;
pub mod plan;
mod ranking;
mod rehearsal;
mod schema;
mod sql;
mod steps;
mod summary;
mod survey;

use std::iter::repeat;
use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::Value;

use self::amendment::Amendment;
use self::baseline::{Baseline, Shape};
use self::checks::{CheckThePlan, Checks, Occasion};
pub use self::kind::{KIND, PARTS, check, phase};
use self::plan::DedupPlan;
use crate::catalog::{Column, CopyStatement, FutureGrant, Grant, Kind};
use crate::contract::{Plan, PlanFile};
use crate::engine::{Context, Playbook, Replay, Revision, Sample, Step, Steps, Summary, WayBack};
use crate::error::{Error, Result};
use crate::files::Feed;
use crate::journal::{Phase, Reach};
use crate::plan::Common;
use crate::steps::{
    Claim, Claimant, Descent, Marker, Original, Owned, Reads, Reclaim, Stamp, of_generation,
};
use crate::survey::{Assessment, Opening, Predecessor, Proposal};
use crate::warehouse::{Client, Ident, ObjectName};

/// The suffix that a column gets when it is renamed aside, by us or by an earlier migration.
const ASIDE: &str = "_OLD";

#[async_trait(?Send)]
impl Plan for DedupPlan {
    fn footprint(&self) -> Vec<ObjectName> {
        let (v1, mut names) = (&self.dedup.v1, Names::of(self).internal());
        names.push(self.table.clone());
        names.extend(v1.task.iter().chain(&v1.stream).chain(v1.pipes.iter().flatten()).cloned());
        names.extend(self.dedup.retire_also.iter().chain(self.dependants.changed()).cloned());
        names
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
        let migration =
            Dedup::new(self.clone(), Baseline::deserialize(baseline)?, stamp, claimant)?;
        Ok(match migration.baseline.amendment.clone() {
            Some(record) => Box::new(Amendment::new(migration, record)?),
            None => Box::new(migration),
        })
    }
}

/// The names that a migration of one table uses.
#[derive(Clone)]
struct Names {
    table: ObjectName,
    raw: ObjectName,
    oracle: ObjectName,
    dynamic_table: ObjectName,
    history: Option<ObjectName>,
    bridge: ObjectName,
    /// The finished view, while it is checked.
    unchecked: ObjectName,
}

impl Names {
    fn of(plan: &DedupPlan) -> Self {
        Self::of_generation(plan, 1)
    }

    fn of_generation(plan: &DedupPlan, generation: u32) -> Self {
        let (table, mechanism) = (&plan.table, plan.dedup.mechanism);
        let numbered = |suffix| of_generation(table.with_suffix(suffix), generation);
        Self {
            table: table.clone(),
            raw: table.with_suffix("_RAW"),
            oracle: table.with_suffix("_V1_ORACLE"),
            dynamic_table: numbered(mechanism.dynamic_table_suffix()),
            history: mechanism.history_table_suffix().map(numbered),
            bridge: table.with_suffix("_BRIDGE"),
            unchecked: table.with_suffix("_UNCHECKED"),
        }
    }

    /// Those of the mechanism's tables.
    fn stored(&self) -> Vec<ObjectName> {
        [&self.dynamic_table].into_iter().chain(&self.history).cloned().collect()
    }

    /// All but the table's own: those that readers must not reach.
    fn internal(&self) -> Vec<ObjectName> {
        let always = [&self.raw, &self.oracle, &self.dynamic_table, &self.bridge, &self.unchecked];
        always
            .into_iter()
            .chain(&self.history)
            .cloned()
            .chain([Marker::name(&self.table)])
            .collect()
    }
}

/// One table's migration. Every statement follows from these fields alone, so a resumed run builds
/// the same steps as the first.
pub struct Migration {
    plan: DedupPlan,
    baseline: Baseline,
    /// The stamp on the view and the mechanism's tables. An amendment in place leaves the old one.
    stamp: Stamp,
    own_stamp: Stamp,
    descent: Descent,
    claimant: Claimant,
    names: Names,
    /// Each pipe's `COPY` before and after.
    copies: Vec<[CopyStatement; 2]>,
    has_rival_stages: bool,
}

/// A [`Migration`], shared with its steps.
#[derive(Clone)]
pub struct Dedup(Arc<Migration>);

impl std::ops::Deref for Dedup {
    type Target = Migration;

    fn deref(&self) -> &Migration {
        &self.0
    }
}

#[async_trait]
impl Playbook for Dedup {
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
            phase::BUILD | Phase::Validate => self.plan.build_warehouse(),
            _ => &self.plan.warehouse,
        }
    }

    fn claim(&self) -> Arc<dyn Step> {
        Arc::new(Reclaim(self.claim_step()))
    }

    fn checks(&self, phase: Phase) -> Option<Arc<dyn Step>> {
        match phase {
            Phase::Baseline => Some(Arc::new(CheckThePlan(self.clone()))),
            phase::VIEW | Phase::Validate | Phase::Observe | Phase::Retired => {
                Some(Arc::new(Checks(self.clone(), Occasion::OnDemand)))
            }
            _ => None,
        }
    }

    async fn sample(&self, cx: Context<'_>) -> Result<Sample> {
        self.take_sample(cx).await
    }

    async fn warnings(&self, cx: Context<'_>) -> Result<Vec<String>> {
        Ok(self.order_warning(cx).await?.into_iter().collect())
    }

    fn sign_off_checks(&self) -> Option<Arc<dyn Step>> {
        Some(Arc::new(Checks(self.clone(), Occasion::SignOff)))
    }

    async fn survey_way_back(&self, cx: Context<'_>) -> Result<WayBack> {
        self.look_at_the_way_back(cx).await
    }

    async fn revise_the_baseline(&self, cx: Context<'_>) -> Result<Option<Revision>> {
        match cx.replay.reached().has_begun(phase::RAW) {
            true => self.with_the_pipes_edits(cx.client).await,
            false => Ok(None),
        }
    }

    fn pauses_briefly(&self) -> bool {
        true
    }

    async fn restart_loads(&self, cx: Context<'_>) -> Result<Steps> {
        self.restart_the_pipes_that_can_run(cx).await
    }
}

impl Dedup {
    /// One that is never run, for the sake of its statements.
    fn unstarted(plan: &DedupPlan, baseline: Baseline) -> Result<Self> {
        Self::new(plan.clone(), baseline, Stamp::of(uuid::Uuid::nil()), Claimant::placeholder())
    }

    pub fn new(
        plan: DedupPlan,
        baseline: Baseline,
        own_stamp: Stamp,
        claimant: Claimant,
    ) -> Result<Self> {
        let first = || Descent::first(&own_stamp, baseline.taken_at);
        let descent = baseline.descent.clone().unwrap_or_else(first);
        let stamp = descent.built_by.as_ref().unwrap_or(&own_stamp).clone();
        let names = Names::of_generation(&plan, descent.generation);
        // An amendment finds the pipes aimed at the raw table already.
        let omitted = if baseline.descent.is_some() { &[][..] } else { &plan.dedup.rename_aside };
        let columns = names_of(&baseline.shape.columns);
        let copies = baseline.shape.pipes.iter().map(|record| {
            let before = record.copy()?;
            let after = before.redirected(&names.raw, &columns, omitted);
            Ok([before, after.ok_or_else(|| cannot_omit(record.name()))?])
        });
        let copies = copies.collect::<Result<_>>()?;
        let has_rival_stages = Feed::are_rivals(&baseline.shape.pipes)?;
        Ok(Self(
            Migration {
                plan,
                baseline,
                stamp,
                own_stamp,
                descent,
                claimant,
                names,
                copies,
                has_rival_stages,
            }
            .into(),
        ))
    }
}

impl Migration {
    fn claim_step(&self) -> Claim {
        Claim::new(self.marker(), self.claimant.clone())
    }

    fn original(&self) -> Original {
        let names = [self.names.raw.clone(), self.names.table.clone()];
        Original { names, created_on: self.baseline.shape.source.created_on }
    }

    fn owned(&self, kind: Kind, name: &ObjectName) -> Owned {
        Owned { name: name.clone(), kind, stamp: self.stamp.clone() }
    }

    fn oracle(&self) -> Owned {
        Owned { stamp: self.descent.origin.clone(), ..self.owned(Kind::Table, &self.names.oracle) }
    }

    fn bridge(&self) -> Owned {
        self.owned(Kind::View, &self.names.bridge)
    }

    fn unchecked(&self) -> Owned {
        self.owned(Kind::View, &self.names.unchecked)
    }

    fn marker(&self) -> Owned {
        Marker::of(&self.names.table, &self.own_stamp)
    }

    fn is_amended(&self) -> bool {
        self.baseline.descent.is_some()
    }

    /// Whether V1's objects and the oracle are still kept.
    fn has_v1(&self, replay: &Replay) -> bool {
        !self.descent.is_origin_retired && replay.phase() != Phase::Retired
    }

    /// The pipes' feeds as they are before the migration, or after it.
    fn feeds(&self, migrated: bool) -> Vec<Feed> {
        let pipes =
            self.baseline.shape.pipes.iter().zip(&self.baseline.pipe_health).zip(&self.copies);
        let since = self.baseline.pipes_watched_since.iter().chain(repeat(&self.baseline.taken_at));
        (pipes.zip(since))
            .map(|(((record, status), copies), since)| Feed {
                record: record.clone(),
                copy: copies[usize::from(migrated)].clone(),
                table: Some(self.original()),
                files: self.plan.files.clone(),
                has_a_rival_stage: self.has_rival_stages,
                baseline: *since,
                status_at_baseline: status.clone(),
                was_left_paused: false,
                restarted_in: phase::RAW,
            })
            .collect()
    }

    /// The grants that a new object of this kind gets from future grants.
    fn future_grants(&self, kind: Kind) -> Vec<Grant> {
        FutureGrant::on(kind, &self.baseline.shape.future_grants)
    }

    /// What a column is called on the raw table once the `raw` phase is over.
    fn raw_name(&self, column: &Ident) -> Ident {
        if self.plan.dedup.rename_aside.contains(column) {
            column.with_suffix(ASIDE)
        } else {
            column.clone()
        }
    }

    fn reads(&self) -> Reads {
        let (shape, roles) = (&self.baseline.shape, &self.plan.dedup.columns);
        let flag = &roles.duplicate_flag;
        let key = shape.public_columns().iter().filter(|column| shape.key.has(&column.name));
        Reads {
            plan: self.plan.common.clone(),
            wanted: if self.shows(flag) { format!("{flag} = FALSE") } else { "TRUE".to_owned() },
            key: key.cloned().collect(),
            recent: self
                .shows(&roles.ingested_at)
                .then(|| (roles.ingested_at.clone(), self.baseline.taken_at)),
        }
    }

    fn shows(&self, name: &Ident) -> bool {
        self.baseline.shape.shows(name)
    }

    fn column(&self, name: &Ident) -> Option<&Column> {
        self.baseline.shape.column(name)
    }

    fn flag(&self) -> Option<&Column> {
        self.column(&self.plan.dedup.columns.duplicate_flag)
    }

    /// Whether a row can be loaded with a flag that passes for V1's own verdict.
    fn loads_set_the_flag(&self) -> bool {
        self.flag().is_some_and(|flag| {
            let is_filled = self.copies.iter().any(|[before, _]| before.fills(&flag.name));
            flag.default.is_some() || !flag.nullable || is_filled
        })
    }
}

fn names_of(columns: &[Column]) -> Vec<Ident> {
    columns.iter().map(|column| column.name.clone()).collect()
}

fn is_aside(column: &Ident) -> bool {
    column.as_str().to_ascii_uppercase().ends_with(ASIDE)
}

fn cannot_omit(pipe: &ObjectName) -> Error {
    Error::refused(format!(
        "{pipe} loads columns by position, so `rename_aside` cannot take one out"
    ))
    .with_hint("give its COPY a column list and a SELECT")
}
