//! Undoing a migration, and going on from an older ledger when the newer one is lost.

use serde_json::json;

use super::{Confirm, Controller};
use crate::engine::{Error, LOST_LEDGER, Phase, Result, Signal};
use crate::ledger::{Event, NewEntry};
use crate::warehouse::ObjectName;

impl Controller {
    pub async fn rollback(
        &self,
        table: &ObjectName,
        reason: Option<&str>,
        confirm: Confirm<'_>,
    ) -> Result<()> {
        self.holding(table, "rollback", async |journal| {
            let migration = self.stored(journal).await?;
            let phase = journal.history.phase;
            let question = format!("This rolls {table} back from `{phase}`.");
            match phase {
                Phase::RolledBack => return Ok(()),
                Phase::Retiring | Phase::Retired => {
                    return Err(Error::Refused(format!(
                        "{table} is {phase}, and retirement drops what a rollback needs; the journal's \
                         first entry has the old definitions"
                    )));
                }
                Phase::RollingBack => {
                    confirm(table, &question)?;
                    return self.carry_on(journal, &*migration, None).await;
                }
                _ => {}
            }
            let mut runner = self.seated(journal, &*migration).await?;
            runner.clear_the_way_back().await?;
            self.stop.check()?;
            confirm(table, &question)?;
            let summary = format!("rolling back: {}", reason.unwrap_or("no reason given"));
            runner.signal(Signal::RollBack, summary).await?;
            runner.run(None).await
        })
        .await
    }

    /// Journals the operator's word that the ledger which the marker names is lost, so that this one
    /// may roll the table back or finish its retirement. Does nothing if this one is up to date.
    pub async fn give_up_the_newer_ledger(&self, table: &ObjectName) -> Result<()> {
        self.holding(table, "takeover", async |journal| {
            let migration = self.stored(journal).await?;
            let Err(Error::OutOfDate { newer, .. }) = self.seated(journal, &*migration).await
            else {
                return Ok(());
            };
            let summary = format!(
                "{} took over from a newer ledger that is lost, which had reached `{}`",
                self.operator, newer.reached
            );
            let phase = if newer.is_retiring { Phase::Retiring } else { journal.history.phase };
            let (detail, standing) = (json!({ LOST_LEDGER: newer }), journal.standing(phase, None));
            journal
                .append(NewEntry { detail, standing, ..journal.entry(Event::Takeover, summary) })
                .await
        })
        .await
    }
}
