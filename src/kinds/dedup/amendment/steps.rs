//! The steps that only an amendment has.

use async_trait::async_trait;

use super::Amendment;
use super::phases::{NEW_VIEW, OLD_VIEW};
use crate::engine::{Capture, Context, Probe, Step};
use crate::error::{Error, Mismatch, Result};
use crate::journal::{CaptureKey, Phase, Status, StepName, named};
use crate::kinds::dedup::{Dedup, phase};
use crate::steps::{Comments, View, refresh};
use crate::warehouse::list;

/// Stops the run unless every object is as the phase expects, and lists all that are not.
pub struct Identify {
    pub amendment: Amendment,
    pub phase: Phase,
}

impl Identify {
    async fn name_holder(&self, cx: Context<'_>) -> Result<()> {
        let (new, reached) = (&self.amendment.new, cx.replay.reached());
        let expected: &[_] = match self.phase {
            _ if !self.amendment.rebuilds() => &[NEW_VIEW],
            _ if !reached.has_begun(phase::VIEW) => &[OLD_VIEW],
            phase::VIEW | Phase::RollingBack => &[OLD_VIEW, NEW_VIEW],
            _ => &[NEW_VIEW],
        };
        let holder = new.holder(cx.client).await?;
        let expectation = format!("what the phases before {} leave there", reached.phase);
        let mismatch = || Mismatch::new(&new.names.table, expectation, holder.description());
        if expected.contains(&holder) { Ok(()) } else { Err(mismatch().into()) }
    }
}

#[async_trait]
impl Step for Identify {
    fn name(&self) -> StepName {
        named!("identify", "identify the objects")
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let (client, amendment, new) = (cx.client, &self.amendment, &self.amendment.new);
        let (reached, goes_back) = (cx.replay.reached(), self.phase == Phase::RollingBack);
        // Until the build, a rollback has only the marker to give back.
        if goes_back && !reached.has_begun(phase::RAW) {
            return Ok(Probe::Done);
        }
        let mut results = vec![self.name_holder(cx).await];
        results.push(new.original().locate(client).await.map(drop));
        let is_built = !goes_back && (!amendment.rebuilds() || reached.has_finished(phase::BUILD));
        for object in new.stored_objects() {
            results.push(object.identify(client, is_built).await);
        }
        if amendment.may_owe_files(reached) {
            for (record, [copy, _]) in new.baseline.shape.pipes.iter().zip(&new.copies) {
                results.push(record.identify(client, &[copy]).await.map(drop));
            }
        }
        Mismatch::gather(results)?;
        if self.phase.is_on_the_route() && amendment.rebuilds() {
            let lost = new.lost_columns(client).await?;
            if !lost.is_empty() {
                let cause = format!("{} has lost {} since the baseline", new.names.raw, list(lost));
                return Err(Error::refused(cause)
                    .with_hint("put that back, or roll back and apply the plan again"));
            }
        }
        Ok(Probe::Done)
    }
}

/// Stops the run if the switch would harm or bypass a change that others have made since the baseline.
pub struct SafeToSwitch(pub Amendment);

#[async_trait]
impl Step for SafeToSwitch {
    fn name(&self) -> StepName {
        named!("safe_to_switch", "look for changes since the baseline")
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        cx.client.with_every_role(self.0.refuse_what_the_switch_would_harm(cx.client)).await?;
        Ok(Probe::Done)
    }
}

/// Repeats the look that let the rollback begin, since it may be resumed days later.
pub struct SafeToGoBack(pub Amendment);

#[async_trait]
impl Step for SafeToGoBack {
    fn name(&self) -> StepName {
        named!("safe_to_go_back", "look for changes since the switch")
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        self.0.refuse_what_going_back_would_harm(cx.client).await.map(|()| Probe::Done)
    }
}

/// Says so if the raw table's columns have changed again while the amendment ran. Readers lose
/// nothing by that, and a feed that keeps evolving must not stop every amendment.
pub struct WarnOfNewColumns(pub Dedup);

#[async_trait]
impl Step for WarnOfNewColumns {
    fn name(&self) -> StepName {
        named!("warn_of_columns", "look for columns that have come since the baseline")
    }

    fn only_looks(&self) -> bool {
        true
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        const KEY: CaptureKey<bool> = named!("columns_warning", "columns warning");
        let finding = self.0.check_the_schema(cx).await?;
        if finding.status != Status::Failed || cx.replay.has_just_captured(&KEY) {
            return Ok(Probe::Done);
        }
        Ok(Capture::warning(&KEY, format!("{}: {}", finding.id, finding.detail))?.record())
    }
}

/// Builds the old dynamic table again if it is gone or cannot refresh, as after a column is widened.
pub struct Revive(pub Dedup);

#[async_trait]
impl Step for Revive {
    fn name(&self) -> StepName {
        named!("revive", "build {} again, if it cannot refresh", self.0.names.dynamic_table.name)
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let (client, table) = (cx.client, self.0.dynamic_table());
        // The statement is the first one word for word, so that the table shows no drift.
        let create = self.0.create_dynamic_table();
        Ok(match table.exists(client).await? {
            false => Probe::Change(vec![create]),
            true if refresh::has_failed(client, &table).await? => {
                Probe::Change(vec![format!("DROP DYNAMIC TABLE {}", table.name), create])
            }
            true => Probe::Done,
        })
    }
}

/// Runs `difference` on what the old view would show.
pub struct CheckTheOldRows(pub Dedup);

#[async_trait]
impl Step for CheckTheOldRows {
    fn name(&self) -> StepName {
        named!("check_old_rows", "compare the old objects with the raw table")
    }

    fn only_looks(&self) -> bool {
        true
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        Ok(Probe::judge(vec![self.0.difference_of_the_stored_rows(cx).await?]))
    }
}

/// Gives the name the view that the amendment found, with the present grants and comments.
pub struct ShowTheOldView(pub Amendment);

impl ShowTheOldView {
    fn statement(&self, comments: &Comments) -> Vec<String> {
        let Amendment { new, record, .. } = &self.0;
        let replace = |query| {
            let (is_secure, protection) = (new.has_secure_views(), record.old_protection.clone());
            View { is_secure, protection, comments, query }.replace(&new.names.table)
        };
        new.baseline.shape.view.iter().map(|view| replace(&view.query)).collect()
    }
}

#[async_trait]
impl Step for ShowTheOldView {
    fn name(&self) -> StepName {
        named!("show_old_view", "point the view at the old objects")
    }

    fn preview(&self) -> Vec<String> {
        self.statement(&self.0.old.baseline_comments())
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let old = &self.0.old;
        Ok(Probe::change(self.statement(&old.comments_on(cx.client, &old.names.table).await?)))
    }
}
