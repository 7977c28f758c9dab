//! What an operator can ask of one table's migration. The command line and the demo both come here.

mod amend;
mod apply;
mod files;
mod observe;
mod preview;
mod rehearsals;
mod review;
mod rollback;
mod stored_plan;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use chrono::SubsecRound;
use serde_json::Value;
use tracing::instrument;

pub use apply::ApplyOptions;
pub use files::listed_files;
pub use observe::Observation;
pub use preview::{Preview, preview};
pub use rehearsals::digest;

use self::stored_plan::StoredPlan;
use crate::contract::Kinds;
use crate::engine::{Journal, Monitor, Playbook, Runner, StopFlag};
use crate::error::{Error, Gate, Mismatch, Result};
use crate::journal::Phase;
use crate::ledger::{Event, Ledger};
use crate::plan::Common;
use crate::steps::{Claimant, Marker, Stamp};
use crate::warehouse::{Client, Ident, ObjectName, list};

pub struct Controller {
    pub kinds: Kinds,
    pub client: Client,
    pub ledger: Ledger,
    pub operator: String,
    pub monitor: Arc<dyn Monitor>,
    pub stop: StopFlag,
}

/// Puts a question to the operator before the first change. An error means no.
pub type Confirm<'a> = &'a (dyn Fn(&ObjectName, &str) -> Result<()> + Sync);

impl Controller {
    /// Continues from the stored plan, in the direction that the migration was going.
    pub async fn resume(&self, table: &ObjectName) -> Result<()> {
        self.with_table_locked(table, "resume", async |journal| {
            let migration = self.stored(journal).await?;
            if journal.replay.phase() == Phase::Observe {
                return self.runner_as_owner(journal, &*migration).await?.take_over().await;
            }
            match journal.replay.phase() {
                Phase::RollingBack => self.resume_rollback(journal, &*migration).await,
                _ => self.resume_run(journal, &*migration, None).await,
            }
        })
        .await
    }

    /// Runs `work` with the table locked and its latest migration open, and journals a refusal.
    #[instrument(name = "table", skip_all, fields(name = %table, command = command))]
    async fn with_table_locked<T>(
        &self,
        table: &ObjectName,
        command: &str,
        work: impl AsyncFnOnce(&mut Journal<'_>) -> Result<T>,
    ) -> Result<T> {
        require_same_account(&self.client, &self.ledger).await?;
        let _memory = self.client.remember_about(table);
        let holder = format!(
            "`{command}`, started by {} on {} at {}, process {}",
            self.operator,
            host(),
            chrono::Utc::now().trunc_subsecs(0),
            std::process::id()
        );
        let lock = self.ledger.lock(table, &holder).await;
        let mut journal = Journal::new(&self.ledger, &self.client, &self.operator, table);
        if let Some(latest) = self.ledger.migration(table).await? {
            journal.open(latest.id, &self.kinds.named(&latest.standing.kind)?.rules).await?;
        }
        let (result, _lock) = match lock {
            // Boxed, because in a debug build a command's future would fill its callers' stack
            // frames.
            Ok(lock) => (Box::pin(work(&mut journal)).await, Some(lock)),
            Err(held) => (Err(held.into()), None),
        };
        if let Some(error) = result.as_ref().err().filter(|_| !journal.has_recorded_a_stop()) {
            let summary = format!("{command} refused: {}", error.without_values());
            journal.append(journal.entry(Event::Refused, summary)).await?;
        }
        result
    }

    /// The open migration, rebuilt from the plan and baseline in the ledger.
    async fn stored(&self, journal: &Journal<'_>) -> Result<Box<dyn Playbook>> {
        if journal.migration.is_none() {
            Marker::require_none(&self.client, &journal.table).await?;
            return Err(Error::no_migration(self.ledger.path(), &journal.table));
        }
        self.playbook(journal, &journal.replay.basis()?.baseline)
    }

    fn playbook(&self, journal: &Journal<'_>, baseline: &Value) -> Result<Box<dyn Playbook>> {
        let StoredPlan { file, .. } = StoredPlan::read(&self.kinds, &journal.replay)?;
        let stamp = Stamp::of(journal.migration.unwrap_or_default());
        file.plan.playbook(baseline, stamp, self.claimant())
    }

    fn claimant(&self) -> Claimant {
        let (host, path) = (host(), std::path::absolute(self.ledger.path()).unwrap_or_default());
        Claimant {
            description: format!("{} on {host} with the ledger {}", self.operator, path.display()),
            ledger: self.ledger.lineage().clone(),
        }
    }

    /// Runs a migration that has stopped, unless it is at rest or already past `until`.
    async fn resume_run(
        &self,
        journal: &mut Journal<'_>,
        migration: &dyn Playbook,
        until: Option<Phase>,
    ) -> Result<()> {
        let phase = journal.replay.phase();
        if phase.is_at_rest() || until.is_some_and(|last| journal.replay.is_past(last)) {
            return Ok(());
        }
        if journal.replay.reached().has_finished(phase) {
            return Err(Gate::BehindTheLostLedger(journal.replay.reached().phase).into());
        }
        self.assume_owner(migration).await?;
        self.runner(journal, migration).resume(until).await
    }

    /// A runner that acts as the owner, on a table that no newer ledger holds.
    async fn runner_as_owner<'a, 'j>(
        &'a self,
        journal: &'a mut Journal<'j>,
        migration: &'a dyn Playbook,
    ) -> Result<Runner<'a, 'j>> {
        self.assume_owner(migration).await?;
        let runner = self.runner(journal, migration);
        runner.require_claim().await?;
        Ok(runner)
    }

    /// `act` is what only the plan's approvers may do.
    fn require_an_approver(&self, plan: &Common, act: &'static str) -> Result<()> {
        let (user, approvers) = (Ident::exact(&self.client.login.user), &plan.approvers);
        match approvers.is_empty() || approvers.contains(&user) {
            true => Ok(()),
            false => Err(Gate::NotAnApprover { user, act, approvers: list(approvers) }.into()),
        }
    }

    async fn assume_owner(&self, migration: &dyn Playbook) -> Result<()> {
        self.client.act_as(&migration.plan().owner).await?;
        Ok(self.client.use_warehouse(&migration.plan().warehouse).await?)
    }

    fn runner<'a, 'j>(
        &'a self,
        journal: &'a mut Journal<'j>,
        migration: &'a dyn Playbook,
    ) -> Runner<'a, 'j> {
        Runner { journal, playbook: migration, monitor: &*self.monitor, stop: &self.stop }
    }
}

fn host() -> String {
    whoami::fallible::hostname().unwrap_or_else(|_| "an unknown host".to_owned())
}

/// Fails if the session's account is not the ledger's. Another account may well have objects of the
/// same names.
pub async fn require_same_account(client: &Client, ledger: &Ledger) -> Result<()> {
    match ledger.account().await?.filter(|account| *account != client.login.account) {
        None => Ok(()),
        Some(account) => Err(Mismatch::new(
            format!("the ledger {} belongs to another account or sandbox; connect to that one, or pass another --ledger", ledger.path().display()),
            format!("account {account}"),
            format!("account {}", client.login.account),
        )
        .into()),
    }
}
