//! What a migration's first journal entry holds: all that is needed to finish or undo it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::kinds::only_copies;
use crate::engine::{Error, History, Phase, Result};
use crate::plan::PlanFile;

const KEY: &str = "migration";

#[derive(Serialize, Deserialize)]
pub struct Record {
    pub plan_file: String,
    pub plan: String,
    pub baseline: Value,
}

impl Record {
    pub fn read(history: &History) -> Result<Self> {
        let missing = || {
            Error::Other(
                "the ledger has lost this migration's first entry; run `cutover journal --verify`"
                    .to_owned(),
            )
        };
        history.captured(KEY)?.ok_or_else(missing)
    }

    pub fn to_detail(&self) -> Value {
        serde_json::json!({ KEY: self })
    }

    pub fn plan(&self) -> Result<PlanFile> {
        Ok(PlanFile::parse(&format!("{} (as stored in the ledger)", self.plan_file), &self.plan)?)
    }

    /// Whether it leaves the table free to be migrated under `file`. A companion grows stale, so its
    /// own plan may be applied `again` for a fresh one.
    pub fn makes_way_for(&self, file: &PlanFile, history: &History, again: bool) -> Result<bool> {
        let stored = self.plan()?.plan;
        Ok(match history.phase {
            _ if history.is_unbegun() => stored != file.plan,
            Phase::RolledBack => true,
            Phase::Observe | Phase::Retired if only_copies(&stored) => again || stored != file.plan,
            Phase::Retired => stored != file.plan,
            _ => false,
        })
    }

    /// Half a migration under one plan and half under another would match neither.
    pub fn require_same_plan(&self, file: &PlanFile) -> Result<()> {
        let Some(difference) = file.difference_from(&self.plan()?) else { return Ok(()) };
        Err(Error::Usage(format!(
            "{} has been edited since its migration started:\n{}\n`resume` and `rollback` use the stored plan. \
             To use the edited one, roll back or retire, and then apply it with --again",
            file.origin,
            difference.trim_end()
        )))
    }
}
