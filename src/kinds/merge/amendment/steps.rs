//! The steps that only an amendment has.

use async_trait::async_trait;
use chrono::{DateTime, Utc};

use super::Amendment;
use crate::catalog::{self, Scope};
use crate::engine::{Capture, Context, Probe, Step};
use crate::error::{Mismatch, Result};
use crate::journal::{CaptureKey, Check, Finding, Phase, StepName, named};
use crate::kinds::merge::sql::at_time;
use crate::kinds::merge::steps::name::Holder;
use crate::kinds::merge::{Migration, phase};
use crate::steps::{Condition, refresh};
use crate::warehouse::{Client, instant, literal};

/// The old dynamic table's data timestamp, from which the new one takes the changes.
pub const FORKED_AT: CaptureKey<DateTime<Utc>> = named!("forked_at", "forked at");

impl Migration {
    /// Whether readers get its dynamic table.
    pub(super) async fn is_shown(&self, client: &Client) -> Result<bool> {
        let view = catalog::views(client, Scope::Named(&self.names.table)).await?.pop();
        Ok(view.is_some_and(|view| view.text.contains(&self.mark(Holder::Merged))))
    }
}

/// Stops the run unless every object is as the phase expects, and lists all that are not.
pub struct Identify {
    pub amendment: Amendment,
    pub phase: Phase,
}

#[async_trait]
impl Step for Identify {
    fn name(&self) -> StepName {
        named!("identify", "identify the objects")
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let (client, Amendment { old, new, amends }) = (cx.client, &self.amendment);
        let (reached, goes_back) = (cx.replay.reached(), self.phase == Phase::RollingBack);
        // Until the build, a rollback has only the marker to give back.
        if goes_back && !reached.has_begun(phase::BUILD) {
            return Ok(Probe::Done);
        }
        let may_be_old = goes_back || !reached.has_finished(phase::VIEW);
        let is_expected = may_be_old && old.is_shown(client).await?
            || reached.has_begun(phase::VIEW) && new.is_shown(client).await?;
        let expected = format!("what the phases before {} leave there", reached.phase);
        let mismatch = || Mismatch::new(&new.names.table, expected, "something else").into();
        let is_built = !goes_back && (!amends.rebuilds || reached.has_finished(phase::BUILD));
        let results = vec![
            is_expected.then_some(()).ok_or_else(mismatch),
            new.dynamic_table().identify(client, is_built).await,
        ];
        Mismatch::gather(results).map(|()| Probe::Done)
    }
}

/// Holds until the dynamic table has been made and given its lag.
pub struct IsUnscheduled(pub Migration);

#[async_trait]
impl Condition for IsUnscheduled {
    async fn holds(&self, cx: Context<'_>) -> Result<bool> {
        let table = self.0.dynamic_table();
        Ok(!table.exists(cx.client).await? || !refresh::read(cx.client, &table).await?.has_a_lag())
    }
}

/// Holds while readers do not get this migration's dynamic table.
pub struct IsUnswitched(pub Migration);

#[async_trait]
impl Condition for IsUnswitched {
    async fn holds(&self, cx: Context<'_>) -> Result<bool> {
        Ok(!self.0.is_shown(cx.client).await?)
    }
}

/// Runs the check `changed_rows`, before the first change.
pub struct CountChangedRows(pub Amendment);

#[async_trait]
impl Step for CountChangedRows {
    fn name(&self) -> StepName {
        named!("check_change", "count what the amendment changes")
    }

    fn only_looks(&self) -> bool {
        true
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        const ID: Check = Check::CHANGED_ROWS;
        let Amendment { old, new, .. } = &self.0;
        // Other refreshes have run since, and would give another count.
        if let Some(waived) = cx.replay.waived_in_this_phase(ID) {
            return Ok(Probe::judge(vec![waived.clone()]));
        }
        let found = old.rows_changed_by(cx.client, new.shape()).await;
        Ok(Probe::judge(vec![Finding::or_could_not_run(ID, found)?]))
    }
}

/// Clones the old dynamic table, and makes a stream at the very refresh that the clone has. The old
/// table is never suspended, so the clone is made again if a refresh lands meanwhile.
pub struct Fork(pub Amendment);

impl Fork {
    /// The comment says which refresh came just before.
    fn clone_as_of(&self, at: &str) -> (String, String) {
        let Amendment { old, new, .. } = &self.0;
        let comment = format!("{}, as of {at}", new.stamp.as_str());
        let (kind, snapshot) = (new.shape().target.kind(), &new.names.snapshot);
        let source = &old.names.dynamic_table;
        let sql = format!(
            "CREATE OR REPLACE {kind} {snapshot} CLONE {source} COMMENT = {}",
            literal(&comment)
        );
        (comment, sql)
    }

    fn create_stream(&self, at: &str) -> String {
        let new = &self.0.new;
        let definition = new.shape().stream_definition(&at_time(at), Some(new.stamp.as_str()));
        format!("CREATE STREAM {} {definition}", new.names.start)
    }
}

#[async_trait]
impl Step for Fork {
    fn name(&self) -> StepName {
        named!("fork", "copy {} and its place in the changes", self.0.old.names.dynamic_table.name)
    }

    fn preview(&self) -> Vec<String> {
        const AT: &str = "<last data timestamp>";
        vec![self.clone_as_of(AT).1, self.create_stream(AT)]
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let (client, Amendment { old, new, .. }) = (cx.client, &self.0);
        if new.has_a_start(client).await? {
            return Ok(Probe::Done);
        }
        let table = old.dynamic_table();
        if refresh::is_executing(client, &table.name).await? {
            return Ok(Probe::Wait(format!("waiting for {} to finish its refresh", table.name)));
        }
        client.forget();
        let at = refresh::read(client, &table).await?.data_timestamp;
        let at = at.ok_or_else(|| table.mismatch("one that has never refreshed"))?;
        let (comment, clone) = self.clone_as_of(&at.to_rfc3339());
        if new.snapshot().marks(client).await? != Some(comment) {
            return Ok(Probe::Change(vec![clone]));
        }
        let summary = format!("{} takes the changes after {at}", new.names.dynamic_table.name);
        Ok(Capture::new(&FORKED_AT, summary, &at)?.before(vec![self.create_stream(&instant(at))]))
    }
}

/// Runs `difference` on the new dynamic table, before its first refresh.
pub struct CompareWithTheSnapshot(pub Migration);

#[async_trait]
impl Step for CompareWithTheSnapshot {
    fn name(&self) -> StepName {
        named!("check", "check {}", self.0.names.dynamic_table.name)
    }

    fn only_looks(&self) -> bool {
        true
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let found = self.0.difference(cx.client, &self.0.names.snapshot).await;
        Ok(Probe::judge(vec![Finding::or_could_not_run(Check::DIFFERENCE, found)?]))
    }
}

/// Stops the run if replacing the view would harm or bypass what others have done meanwhile.
pub struct SafeToSwitch {
    pub amendment: Amendment,
    pub goes_back: bool,
}

#[async_trait]
impl Step for SafeToSwitch {
    fn name(&self) -> StepName {
        named!("safe_to_switch", "look for changes since the baseline")
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let look = self.amendment.refuse_what_the_switch_would_harm(cx.client, self.goes_back);
        cx.client.with_every_role(look).await.map(|()| Probe::Done)
    }
}

/// Points the view at this migration's dynamic table, with the present grants and comments.
pub struct Switch(pub Migration);

#[async_trait]
impl Step for Switch {
    fn name(&self) -> StepName {
        named!("show", "point the view at {}", self.0.names.dynamic_table.name)
    }

    fn preview(&self) -> Vec<String> {
        let (migration, comments) = (&self.0, self.0.baseline_comments());
        vec![migration.view_statement(&migration.names.table, Holder::Merged, &comments, true)]
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let (migration, name) = (&self.0, &self.0.names.table);
        let comments = migration.comments_on(cx.client, name).await?;
        Ok(Probe::Change(vec![migration.view_statement(name, Holder::Merged, &comments, true)]))
    }
}
