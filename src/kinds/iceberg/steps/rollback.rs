//! The steps that undo a conversion.

use async_trait::async_trait;

use crate::catalog::Kind;
use crate::engine::{Context, Probe, Step, WayBack};
use crate::error::{Error, Result};
use crate::files::save_load_history_then;
use crate::journal::{CaptureKey, Finding, StepName, failed, named};
use crate::kinds::iceberg::carry_back::CARRYING_BACK;
use crate::kinds::iceberg::tally::{COPY, Json};
use crate::kinds::iceberg::{Iceberg, check};
use crate::steps::governance::set_comment;
use crate::steps::{dependents, keep};
use crate::warehouse::list;

/// Captured before the native table gets the name back.
const DEMOTING: CaptureKey<bool> = named!("demoting", "demoting");

/// Rewrites the native table with the copy's rows if the copy has been written, so that a rollback
/// keeps those writes. It must run only while the copy has the name.
pub struct CarryBack(pub Iceberg);

#[async_trait]
impl Step for CarryBack {
    fn name(&self) -> StepName {
        named!(
            "carry_back",
            "bring {} up to date, if the copy has been written",
            self.0.names.native.name
        )
    }

    fn preview(&self) -> Vec<String> {
        vec![self.0.carry_back()]
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let conversion = &self.0;
        if let Some(seal) = conversion.seal(cx.replay)?
            && !conversion.is_written(cx.client, &conversion.names.table, COPY, &seal).await?
        {
            return Ok(Probe::Done);
        }
        if let Some(in_step) = conversion.keep_sealed(cx, Json::Respelt).await? {
            return Ok(in_step);
        }
        // Look at the rows again: writers kept running after the survey, until this rollback
        // stopped them.
        let mut way_back = WayBack::default();
        conversion.look_at_the_rows(cx, &mut way_back).await?;
        if !way_back.obstacles.is_empty() {
            let obstacles = way_back.obstacles.join("\n  ");
            return Err(Error::refused(format!("the rows cannot be carried back:\n  {obstacles}")));
        }
        let judged =
            way_back.findings.iter().map(|it| it.clone().with_waiver(cx.replay.waiver(it.id)));
        if !failed(&judged.collect::<Vec<_>>()).is_empty() {
            return Ok(Probe::judge(way_back.findings));
        }
        let summary = "the copy has been written, so its rows are carried back".to_owned();
        Ok(match Probe::capture(cx.replay, &CARRYING_BACK, summary, &true)? {
            Probe::Done => Probe::Change(self.preview()),
            capture => capture,
        })
    }
}

/// Gives the native table the name back, once a last look shows that it has all of the copy's rows.
pub struct Demote(pub Iceberg);

#[async_trait]
impl Step for Demote {
    fn name(&self) -> StepName {
        named!("give_name_back", "give the name back")
    }

    fn preview(&self) -> Vec<String> {
        vec![self.0.demotion()]
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let carry_back = CarryBack(self.0.clone()).probe(cx).await?;
        if !carry_back.is_done() {
            return Ok(carry_back);
        }
        let summary = "the native table has all that the copy has".to_owned();
        match Probe::capture(cx.replay, &DEMOTING, summary, &true)? {
            Probe::Done => save_load_history_then(&self.0.feeds, cx, self.0.demotion()).await,
            capture => Ok(capture),
        }
    }
}

/// Gives the native table the tags and comments that the copy has gained since its promotion.
pub struct CompleteNative(pub Iceberg);

#[async_trait]
impl Step for CompleteNative {
    fn name(&self) -> StepName {
        named!("complete_native", "complete the native table's metadata")
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let [native, copy] = self.0.table_names(cx).await?;
        let old = self.0.carried(&self.0.metadata(cx.client, &native).await?);
        let new = self.0.metadata(cx.client, &copy).await?;
        if new.comment != old.comment {
            return Ok(Probe::Change(vec![set_comment(Kind::Table, &native, new.comment)]));
        }
        let alterations =
            new.facts_missing_from(&old).into_iter().filter_map(|fact| fact.alteration);
        Ok(Probe::change(alterations.map(|change| format!("ALTER TABLE {native} {change}"))))
    }
}

/// Fails the `reconciliation` check if someone has dropped the promoted table. The rollback has
/// restored everything else, but must not report success while that table's writes are missing.
pub struct ReportLoss(pub Iceberg);

#[async_trait]
impl Step for ReportLoss {
    fn name(&self) -> StepName {
        named!("report_loss", "account for the writes since the promotion")
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        if !self.0.is_promoted(cx.replay)?
            || cx.replay.has_captured(&DEMOTING)
            || self.0.places(cx).await?.copy.is_some()
        {
            return Ok(Probe::Done);
        }
        let loss = named!(
            "promoted_table_dropped",
            "the promoted table was dropped, so whatever was written to it is missing; get \
                    that back by UNDROP, and then waive this"
        );
        Ok(Probe::judge(vec![Finding::inconclusive(check::RECONCILIATION, loss)]))
    }
}

/// Drops the copy, unless cutover did not make it or something still uses it. It stops the run if
/// the copy has writes that the native table lacks.
pub struct DropCopy(pub Iceberg);

#[async_trait]
impl Step for DropCopy {
    fn name(&self) -> StepName {
        named!("drop", "drop {}", self.0.names.iceberg.name)
    }

    fn preview(&self) -> Vec<String> {
        vec![self.0.drop_copy()]
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let conversion = &self.0;
        let Some(copy) = conversion.places(cx).await?.copy else { return Ok(Probe::Done) };
        let what = format!("ICEBERG TABLE {}", copy.name);
        let adopted = conversion.adopted().filter(|adopted| adopted.created_on == copy.created_on);
        if adopted.is_some_and(|adopted| !self.0.is_marked(adopted)) {
            return keep(cx.replay, &what, "cutover did not make it");
        }
        let users = cx.client.with_every_role(dependents(cx.client, &copy.name)).await?;
        if !users.is_empty() {
            return keep(cx.replay, &what, &format!("it is still used by {}", list(users)));
        }
        if conversion.has_writes_of_its_own(cx).await? {
            return Err(Error::refused(format!(
                "the native table and its writers are back, but {} has writes that it lacks. What \
                 is left: move them to {}, and then run `{}`",
                copy.name,
                conversion.names.table,
                conversion.drop_copy()
            )));
        }
        Ok(Probe::Change(self.preview()))
    }
}
