//! The plan that a migration started with, and what that means for a plan that is given now.

use uuid::Uuid;

use crate::contract::{Kinds, PlanFile};
use crate::engine::Replay;
use crate::error::{Error, Result};
use crate::journal::Phase;

pub struct StoredPlan<'a> {
    pub file: PlanFile,
    replay: &'a Replay,
}

impl<'a> StoredPlan<'a> {
    pub fn read(kinds: &Kinds, replay: &'a Replay) -> Result<Self> {
        let basis = replay.basis()?;
        let origin = format!("{} (as stored in the ledger)", basis.plan_file);
        Ok(Self { file: kinds.parse_plan(&origin, &basis.plan)?, replay })
    }

    /// Whether its migration leaves the table free to be migrated under `given`. A copy grows
    /// stale, so a plan that only copies may be applied `again` for a fresh one.
    pub fn makes_way_for(&self, given: &PlanFile, again: bool) -> bool {
        let differs = !self.file.means_the_same_as(given);
        match self.replay.phase() {
            _ if self.replay.is_unbegun() => differs,
            Phase::RolledBack => true,
            Phase::Observe | Phase::Retired if self.file.plan.only_copies() => again || differs,
            Phase::Retired => differs,
            _ => false,
        }
    }

    /// The migration that an amendment under `given` would amend, if this one is an amendment that
    /// stopped before its first change and `given` is to replace it.
    pub fn amendment_replaced_by(&self, given: &PlanFile) -> Option<Uuid> {
        self.replay.amends.filter(|_| self.replay.is_unbegun() && self.makes_way_for(given, false))
    }

    /// Fails if `given` differs from this plan. A migration run half under each would match
    /// neither.
    pub fn require_the_same(&self, given: &PlanFile) -> Result<()> {
        let Some(difference) = given.difference_from(&self.file) else { return Ok(()) };
        let cause = format!(
            "{} has been edited since its migration started:\n{}\n`resume` and `rollback` use the \
             stored plan",
            given.origin,
            difference.trim_end()
        );
        let is_amendable =
            self.file.kind.has_amendments && std::ptr::eq(self.file.kind, given.kind);
        Err(Error::usage(cause).with_hint(match self.replay.phase() {
            Phase::Observe if is_amendable => "To amend the table to the edited one, pass --again",
            _ if is_amendable => {
                "To use the edited one, finish or roll back, and then apply it with --again"
            }
            _ => "To use the edited one, roll back or retire, and then apply it with --again",
        }))
    }
}
