//! The end of a migration: observing it, signing it off, and retiring what was kept for a rollback.

use chrono::{DateTime, Utc};
use serde::Serialize;

use super::{Confirm, Controller};
use crate::engine::{Journal, Progress, Runner};
use crate::error::{Error, Gate, Result};
use crate::journal::{Check, Health, Phase, SignOff, Signal, Signature};
use crate::warehouse::ObjectName;

#[derive(Serialize)]
pub struct Observation {
    #[serde(flatten)]
    pub sample: Health,
    /// By the server's clock.
    pub window_is_over: bool,
    /// The sample's failed checks, and those of an earlier validation or gate that still stand.
    pub failing: Vec<Check>,
    /// Where the plan was read from, for the command that amends the table.
    #[serde(skip)]
    pub plan_file: String,
}

impl Controller {
    /// Takes and journals one health sample. Changes nothing in the warehouse.
    pub async fn observe(&self, table: &ObjectName) -> Result<Observation> {
        self.with_table_locked(table, "observe", async |journal| {
            let migration = self.stored(journal).await?;
            let window_ends = match journal.replay.phase() {
                Phase::Retired => DateTime::<Utc>::MIN_UTC,
                _ => observed_until(journal)?,
            };
            let sample =
                self.runner_as_owner(journal, &*migration).await?.sample_strictly().await?;
            let failing = journal.replay.faults();
            let window_is_over = self.client.now().await? >= window_ends;
            let plan_file = journal.replay.basis()?.plan_file.clone();
            Ok(Observation { sample, window_is_over, failing, plan_file })
        })
        .await
    }

    pub async fn sign_off(&self, table: &ObjectName, reason: Option<&str>) -> Result<()> {
        self.with_table_locked(table, "sign-off", async |journal| {
            let migration = self.stored(journal).await?;
            let window_ends = observed_until(journal)?;
            self.require_an_approver(migration.plan(), "sign off")?;
            let mut runner = self.runner_as_owner(journal, &*migration).await?;
            if self.client.now().await? < window_ends {
                return Err(Gate::StillObserved(table.clone(), window_ends).into());
            }
            require_health(&mut runner).await?;
            runner.take_over().await?;
            let summary = format!("signed off: {}", reason.unwrap_or("no reason given"));
            let sign_off =
                Signature { operator: self.operator.clone(), reason: reason.map(str::to_owned) };
            journal.append_and_restate(journal.entry_of(&SignOff { sign_off }, summary)).await
        })
        .await
    }

    pub async fn retire(&self, table: &ObjectName, confirm: Confirm<'_>) -> Result<()> {
        self.with_table_locked(table, "retire", async |journal| {
            let migration = self.stored(journal).await?;
            // The operator confirmed when the retirement began, so do not ask again.
            if matches!(journal.replay.phase(), Phase::Retiring | Phase::Retired) {
                return self.resume_run(journal, &*migration, None).await;
            }
            observed_until(journal)?;
            if !journal.replay.is_signed_off {
                return Err(Gate::NotSignedOff(table.clone()).into());
            }
            let steps = migration.steps(Phase::Retiring, journal.replay.reached());
            let mut runner = self.runner_as_owner(journal, &*migration).await?;
            let drops: String = steps
                .iter()
                .flat_map(|step| step.preview())
                .map(|sql| format!("  {sql}\n"))
                .collect();
            let question = format!(
                "{drops}This runs the statements above, apart from those for objects still in use. \
                 {table} cannot be rolled back afterwards."
            );
            confirm(table, &question)?;
            require_health(&mut runner).await?;
            self.stop.check()?;
            runner.take_over().await?;
            runner.signal(Signal::Retire, "retiring: the way back is closed".to_owned()).await?;
            runner.run(None).await
        })
        .await
    }
}

/// The end of the window of a migration that is in `observe`.
fn observed_until(journal: &Journal<'_>) -> Result<DateTime<Utc>> {
    let Journal { table, replay, .. } = journal;
    replay
        .window_ends()
        .filter(|_| replay.phase() == Phase::Observe)
        .ok_or_else(|| Gate::NotObserved(table.clone(), replay.phase()).into())
}

/// Takes a health sample, runs the sign-off checks, and fails if any check is failing. That
/// includes an earlier validation, which a healthy sample does not make up for.
async fn require_health(runner: &mut Runner<'_, '_>) -> Result<()> {
    for warning in runner.sample().await?.warnings {
        runner.monitor.report(&runner.journal.table, Progress::Warning(&warning));
    }
    let standing = runner.journal.replay.halt();
    if let Some(checks) = runner.playbook.sign_off_checks() {
        runner.examine(&*checks).await?;
    }
    let journal = &mut *runner.journal;
    if journal.replay.halt() != standing {
        journal.record_standing("checked").await?;
    }
    match journal.replay.failing() {
        none if none.is_empty() => Ok(()),
        failing => Err(Error::ChecksFailed(failing)),
    }
}
