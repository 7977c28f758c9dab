//! Amending a migrated pipeline: a lag or warehouse in place, and a statement by a second dynamic table.
//!
//! The new one starts with the old one's rows, at the old one's last refresh. Both then take the same
//! changes, so the old one always has what readers would have had without the amendment.

mod phases;
mod steps;
mod survey;

use std::sync::Arc;

use async_trait::async_trait;

pub use self::steps::FORKED_AT;
pub use self::survey::propose;
use super::baseline::Baseline;
use super::plan::MergePlan;
use super::{KIND, Migration, phase};
use crate::engine::{Context, Playbook, Sample, Step, Steps, Summary, WayBack};
use crate::error::Result;
use crate::journal::{Phase, Reach};
use crate::plan::Common;
use crate::steps::{Amends, Claim, Reclaim};
use crate::warehouse::Ident;

/// The pipeline as it was and as it is to be. Without a rebuild, the two have the same objects.
#[derive(Clone)]
pub struct Amendment {
    old: Migration,
    new: Migration,
    amends: Arc<Amends<Baseline>>,
}

impl Amendment {
    pub fn new(new: Migration, amends: Amends<Baseline>) -> Result<Self> {
        let (file, baseline) = (KIND.stored_plan(&amends.plan)?, (*amends.baseline).clone());
        let plan: &MergePlan = file.plan_as();
        let old = Migration::new(plan, baseline, amends.stamp.clone(), new.claimant.clone());
        Ok(Self { old, new, amends: amends.into() })
    }

    fn claim_step(&self) -> Claim {
        Claim { inherited: self.amends.marker.clone(), ..self.new.claim_step() }
    }
}

#[async_trait]
impl Playbook for Amendment {
    fn plan(&self) -> &Common {
        &self.new.plan
    }

    fn summary(&self) -> Summary {
        let mut summary = Summary { pledge: None, ..self.new.summarize() };
        let is_kept = |name| {
            ["readers", "margin", "lookup"].contains(name)
                || self.amends.rebuilds && ["observe", "carried", "dependant"].contains(name)
        };
        let facts = std::mem::take(&mut summary.facts);
        summary.facts.extend(self.amends.changes.iter().map(|change| ("change", change.clone())));
        summary.facts.extend(facts.iter().filter(|(name, _)| is_kept(name)).cloned());
        summary.facts.extend(self.new.descent.facts());
        summary.scans.retain(|scan| self.amends.rebuilds && scan.purpose != "original");
        for scan in summary.scans.iter_mut().filter(|it| it.table == self.new.names.original) {
            scan.table = self.new.names.snapshot.clone();
        }
        summary
    }

    fn steps(&self, phase: Phase, reached: Reach) -> Steps {
        match phase {
            Phase::RollingBack => self.rollback(reached),
            Phase::Retiring => [self.opening(phase), self.new.discard_the_old()].concat(),
            phase => self.forward(phase),
        }
    }

    fn warehouse(&self, phase: Phase) -> &Ident {
        if self.amends.rebuilds { self.new.warehouse(phase) } else { &self.new.plan.warehouse }
    }

    fn claim(&self) -> Arc<dyn Step> {
        Arc::new(Reclaim(self.claim_step()))
    }

    fn checks(&self, phase: Phase) -> Option<Arc<dyn Step>> {
        self.new.checks(phase).filter(|_| phase != phase::VIEW)
    }

    async fn sample(&self, cx: Context<'_>) -> Result<Sample> {
        self.new.sample(cx).await
    }

    fn sign_off_checks(&self) -> Option<Arc<dyn Step>> {
        self.new.sign_off_checks()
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
