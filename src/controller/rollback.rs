//! Undoing a migration, and going on from an older ledger when the newer one is lost.

use super::{Confirm, Controller};
use crate::engine::{Capture, Context, Journal, Playbook, Progress, Revision};
use crate::error::{Error, Gate, Result};
use crate::journal::{LOST_LEDGER, Phase, REVISED_BASELINE, Signal};
use crate::ledger::NewEntry;
use crate::warehouse::ObjectName;

impl Controller {
    pub async fn rollback(
        &self,
        table: &ObjectName,
        reason: Option<&str>,
        confirm: Confirm<'_>,
    ) -> Result<()> {
        self.with_table_locked(table, "rollback", async |journal| {
            let migration = self.stored(journal).await?;
            let phase = journal.replay.phase();
            let question = match journal.replay.amends {
                Some(_) => format!("This rolls the last amendment of {table} back from `{phase}`."),
                None => format!("This rolls {table} back from `{phase}`."),
            };
            match phase {
                Phase::RolledBack => return Ok(()),
                Phase::Retiring | Phase::Retired => {
                    return Err(Gate::PastReturn(table.clone(), phase).into());
                }
                Phase::RollingBack => {
                    confirm(table, &question)?;
                    return self.resume_rollback(journal, &*migration).await;
                }
                Phase::Observe => self.guard_the_approvers(journal, migration.plan()).await?,
                _ => {}
            }
            self.runner_as_owner(journal, &*migration).await?;
            let (migration, revision) = self.revise(journal, &*migration).await?;
            let mut runner = self.runner(journal, &*migration);
            runner.clear_the_way_back().await?;
            self.stop.check()?;
            confirm(table, &question)?;
            if let Some(revision) = revision {
                runner.journal.append(revision).await?;
            }
            let summary = format!("rolling back: {}", reason.unwrap_or("no reason given"));
            runner.signal(Signal::RollBack, summary).await?;
            runner.run(None).await
        })
        .await
    }

    pub(super) async fn resume_rollback(
        &self,
        journal: &mut Journal<'_>,
        migration: &dyn Playbook,
    ) -> Result<()> {
        self.assume_owner(migration).await?;
        let (migration, revision) = self.revise(journal, migration).await?;
        if let Some(revision) = revision {
            journal.append(revision).await?;
        }
        self.resume_run(journal, &*migration, None).await
    }

    /// The migration with those of others' changes that its rollback can keep, and the entry that
    /// would journal them.
    async fn revise(
        &self,
        journal: &Journal<'_>,
        migration: &dyn Playbook,
    ) -> Result<(Box<dyn Playbook>, Option<NewEntry>)> {
        let cx = Context { client: &self.client, replay: &journal.replay };
        let Some(Revision { summary, baseline }) = migration.revise_the_baseline(cx).await? else {
            return Ok((self.stored(journal).await?, None));
        };
        self.monitor.report(&journal.table, Progress::Warning(&summary));
        let capture = Capture::new(&REVISED_BASELINE, summary, &baseline)?;
        Ok((self.playbook(journal, &baseline)?, Some(journal.entry_of_capture(&capture))))
    }

    /// Journals the operator's word that the ledger which the marker names is lost, so that this
    /// one may roll the table back or finish its retirement. Does nothing if this one is up to
    /// date.
    pub async fn give_up_the_newer_ledger(&self, table: &ObjectName) -> Result<()> {
        self.with_table_locked(table, "takeover", async |journal| {
            let migration = self.stored(journal).await?;
            let Err(Error::OutOfDate { newer, .. }) =
                self.runner_as_owner(journal, &*migration).await
            else {
                return Ok(());
            };
            let summary = format!(
                "{} took over from a newer ledger that is lost, which had reached `{}`",
                self.operator, newer.reached
            );
            let phase = if newer.is_retiring { Phase::Retiring } else { journal.replay.phase() };
            let takeover = Capture::new(&LOST_LEDGER, summary, &*newer)?.into_takeover();
            let standing = journal.standing(phase, None);
            journal.append(NewEntry { standing, ..journal.entry_of_capture(&takeover) }).await
        })
        .await
    }
}
