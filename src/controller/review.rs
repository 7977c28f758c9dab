//! Running the checks on demand, and waiving one.

use super::Controller;
use crate::engine::{Context, Progress};
use crate::error::{Gate, Result};
use crate::journal::{Check, Finding, Phase, Status, Waiver, Waiving};
use crate::warehouse::{ObjectName, list};

impl Controller {
    /// Changes nothing in the warehouse and moves no phase on. Failed checks are in the result.
    pub async fn validate(&self, table: &ObjectName) -> Result<Vec<Finding>> {
        self.with_table_locked(table, "validate", async |journal| {
            let migration = self.stored(journal).await?;
            let phase = journal.replay.phase();
            let checks = migration
                .checks(phase)
                .ok_or_else(|| Gate::NothingToCheck(table.clone(), phase))?;
            let findings =
                self.runner_as_owner(journal, &*migration).await?.examine(&*checks).await?;
            let cx = Context { client: &self.client, replay: &journal.replay };
            for warning in migration.warnings(cx).await? {
                self.monitor.report(table, Progress::Warning(&warning));
            }
            // A migration that is under way keeps the standing from the run that stopped there.
            if phase.is_migrated() {
                journal.record_standing("validated").await?;
            }
            Ok(findings)
        })
        .await
    }

    /// Accepts what `check` last found. Returns the waiver as it was recorded.
    pub async fn waive(
        &self,
        table: &ObjectName,
        check: Check,
        evidence: &str,
        risk: &str,
    ) -> Result<Waiver> {
        self.with_table_locked(table, "waive", async |journal| {
            let migration = self.stored(journal).await?;
            let phase = journal.replay.phase();
            if !check.can_be_waived() {
                return Err(Gate::CannotBeWaived(check).into());
            }
            if phase == Phase::RolledBack {
                return Err(Gate::NoCheckRuns(table.clone(), phase).into());
            }
            self.require_an_approver(migration.plan(), "waive a check")?;
            self.runner_as_owner(journal, &*migration).await?;
            let seen: Vec<_> = journal.replay.faults_for_a_waiver_of(check).collect();
            let waiver = Waiver::new(check, &seen, &self.operator, evidence, risk);
            let seen = match journal.replay.finding(check).map(|finding| finding.status) {
                _ if !seen.is_empty() => list(seen.iter().map(|finding| &finding.detail)),
                Some(Status::Passed) if check.waiving == Waiving::OnceItHasRun => {
                    return Ok(waiver);
                }
                None | Some(Status::NotApplicable) if check.can_be_skipped() => {
                    "it will not be run".to_owned()
                }
                _ => return Err(Gate::HasNotFailed(check).into()),
            };
            let summary = format!("waived {check} ({seen}). Evidence: {evidence}. Risk: {risk}");
            let entry = journal.entry_of(&waiver, summary);
            match phase.is_migrated() {
                true => journal.append_and_restate(entry).await?,
                false => journal.append(entry).await?,
            }
            Ok(waiver)
        })
        .await
    }
}
