//! Bringing a migrated table to its plan, by a new migration that amends the last one.

use uuid::Uuid;

use super::stored_plan::StoredPlan;
use super::{ApplyOptions, Confirm, Controller};
use crate::contract::{Kinds, PlanFile};
use crate::engine::{Journal, Progress, Replay};
use crate::error::{Error, Result};
use crate::journal::Phase;
use crate::plan::Common;
use crate::steps::Stamp;
use crate::survey::{Predecessor, Proposal};
use crate::warehouse::Client;

/// What a plan can do with a table whose migration is at rest.
pub(super) enum Upkeep {
    /// Its kind has no amendments, or the migration is in no phase to have one.
    None,
    /// The migration is retired, and the name has since gone to something else.
    Released,
    Amendment(Proposal),
}

impl Upkeep {
    pub async fn of(
        kinds: &Kinds,
        client: &Client,
        file: &PlanFile,
        (migration, replay): (Uuid, &Replay),
    ) -> Result<Self> {
        if !replay.phase().is_migrated() || replay.rules.kind != file.kind.rules.kind {
            return Ok(Self::None);
        }
        let stored = StoredPlan::read(kinds, replay)?.file;
        let predecessor = Predecessor { stamp: Stamp::of(migration), replay };
        match file.plan.propose_an_amendment(client, &stored, &predecessor).await {
            Err(Error::Unidentified(_)) if predecessor.is_retired() => Ok(Self::Released),
            proposal => Ok(proposal?.map_or(Self::None, Self::Amendment)),
        }
    }
}

impl Controller {
    /// Undoing an amendment that has changed the approvers changes them too.
    pub(super) async fn guard_the_approvers(
        &self,
        journal: &Journal<'_>,
        plan: &Common,
    ) -> Result<()> {
        let Some(amended) = journal.replay.amends else { return Ok(()) };
        let replay = Replay::read(&self.ledger, amended, journal.replay.rules).await?;
        if StoredPlan::read(&self.kinds, &replay)?.file.plan.approvers == plan.approvers {
            return Ok(());
        }
        self.require_an_approver(plan, "roll back the amendment that named them")
    }

    pub(super) async fn amend(
        &self,
        journal: &mut Journal<'_>,
        file: &PlanFile,
        proposal: Proposal,
        options: &ApplyOptions,
        confirm: Confirm<'_>,
    ) -> Result<()> {
        let (table, predecessor) = (&file.plan.table, self.stored(journal).await?);
        let Proposal { changes, assessment, mut bequest } = proposal;
        if changes.is_empty() {
            self.monitor.report(table, Progress::Did("it is as its plan says"));
            return match journal.replay.phase() {
                Phase::Observe => {
                    self.runner_as_owner(journal, &*predecessor).await?.take_over().await
                }
                _ => Ok(()),
            };
        }
        let survey = self.require_preconditions(table, assessment)?;
        self.runner(journal, &*predecessor).require_claim().await?;
        if file.plan.approvers != predecessor.plan().approvers {
            self.require_an_approver(predecessor.plan(), "change `approvers`")?;
            bequest.voids_waivers = true;
        }
        let amended = journal.migration.unwrap_or_default();
        let inheritance = journal.replay.hand_down(amended, bequest)?;
        self.begin(journal, file, survey, Some((inheritance, changes)), options, confirm).await
    }
}
