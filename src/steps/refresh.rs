//! Refreshing, moving and suspending a migration's dynamic table, and whether it keeps up.

use std::time::Duration;

use async_trait::async_trait;
use chrono::{DateTime, Utc};

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::catalog::{self, DynamicTable, REFRESH_MEMORY, Scope};
use crate::engine::{Capture, Context, Probe, Step, Steps};
use crate::error::Result;
use crate::journal::{CaptureKey, Check, Finding, Phase, StepName, named};
use crate::steps;
use crate::steps::Owned;
use crate::warehouse::{Client, Ident, ObjectName, literal};

pub async fn read(client: &Client, table: &Owned) -> Result<DynamicTable> {
    let found = catalog::dynamic_tables(client, Scope::Named(&table.name)).await?.pop();
    found.ok_or_else(|| table.mismatch("no dynamic table").into())
}

/// The steps that bring the dynamic table up to the moment at which this run comes to them.
pub fn catch_up(table: Owned, phase: Phase) -> Steps {
    let key = named!("refresh_due", "{} is due in {}", table.name, phase);
    steps![SetDueTime { table: table.clone(), key: key.clone() }, Refresh { table, key }]
}

/// Records the server's time as the moment that [`Refresh`] must bring the dynamic table up to.
/// Loads go on meanwhile, so the goal has to be a fixed time.
struct SetDueTime {
    table: Owned,
    key: CaptureKey<DateTime<Utc>>,
}

#[async_trait]
impl Step for SetDueTime {
    fn name(&self) -> StepName {
        named!("set_due_time", "note how fresh {} must be", self.table.name.name)
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        if cx.replay.has_just_captured(&self.key) {
            return Ok(Probe::Done);
        }
        let now = cx.client.now().await?;
        let summary = format!("{} must reflect the loads up to {now}", self.table.name.name);
        Ok(Capture::new(&self.key, summary, &now)?.record())
    }
}

/// Refreshes the dynamic table, until it reflects the time that [`SetDueTime`] recorded.
struct Refresh {
    table: Owned,
    key: CaptureKey<DateTime<Utc>>,
}

#[async_trait]
impl Step for Refresh {
    fn name(&self) -> StepName {
        named!("refresh", "refresh {}", self.table.name.name)
    }

    fn preview(&self) -> Vec<String> {
        vec![format!("ALTER DYNAMIC TABLE {} REFRESH", self.table.name)]
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let due = cx.replay.captured(&self.key)?;
        let is_fresh = cx.replay.has_sent_in_this_phase(&self.name().id)
            && read(cx.client, &self.table).await?.data_timestamp >= due;
        Ok(if is_fresh { Probe::Done } else { Probe::Change(self.preview()) })
    }
}

/// Moves the dynamic table's refreshes to `warehouse`, off the one that ran the first build.
pub struct SetWarehouse {
    pub table: Owned,
    pub warehouse: Ident,
}

#[async_trait]
impl Step for SetWarehouse {
    fn name(&self) -> StepName {
        named!(
            "set_warehouse",
            "refresh {} on {} from now on",
            self.table.name.name,
            self.warehouse
        )
    }

    fn preview(&self) -> Vec<String> {
        vec![format!("ALTER DYNAMIC TABLE {} SET WAREHOUSE = {}", self.table.name, self.warehouse)]
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let moved = read(cx.client, &self.table).await?.warehouse == self.warehouse;
        Ok(if moved { Probe::Done } else { Probe::Change(self.preview()) })
    }
}

/// When and where a dynamic table refreshes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Schedule {
    /// As `SHOW` prints it.
    pub lag: String,
    pub warehouse: Ident,
    pub is_active: bool,
}

impl Schedule {
    pub fn new(lag: Duration, warehouse: &Ident) -> Self {
        Self { lag: lag_in_words(lag), warehouse: warehouse.clone(), is_active: true }
    }

    pub fn of(table: &DynamicTable) -> Self {
        let (lag, warehouse) = (table.target_lag.clone(), table.warehouse.clone());
        Self { lag, warehouse, is_active: table.is_active() }
    }

    /// None for `DOWNSTREAM`.
    fn duration(&self) -> Option<Duration> {
        humantime::parse_duration(&self.lag.to_lowercase()).ok()
    }

    /// Each as words that follow the dynamic table's name.
    pub fn differences_from(&self, wanted: &Self) -> Vec<String> {
        let Self { lag, warehouse, is_active } = self;
        let differences = [
            (self.duration() != wanted.duration())
                .then(|| format!("has a target lag of {lag}, and the plan says {}", wanted.lag)),
            (*warehouse != wanted.warehouse).then(|| {
                format!("refreshes on {warehouse}, and the plan says {}", wanted.warehouse)
            }),
            (!is_active).then(|| "is suspended".to_owned()),
        ];
        differences.into_iter().flatten().collect()
    }
}

pub fn lag_in_words(lag: Duration) -> String {
    match lag.as_secs() {
        seconds if seconds.is_multiple_of(60) => format!("{} minutes", seconds / 60),
        seconds => format!("{seconds} seconds"),
    }
}

/// Gives the dynamic table the `wanted` schedule, and never suspends it. A rollback leaves alone a
/// lag or warehouse that someone has changed since.
pub struct SetSchedule {
    pub table: Owned,
    pub found: Schedule,
    pub wanted: Schedule,
}

impl SetSchedule {
    fn statements(&self, now: &Schedule, goes_back: bool) -> Vec<String> {
        let Self { table, found, wanted } = self;
        let lag = wanted.duration().map_or(wanted.lag.clone(), |_| literal(&wanted.lag));
        let sets_the_lag = now.duration() != wanted.duration()
            && (!goes_back || now.duration() == found.duration());
        let moves =
            now.warehouse != wanted.warehouse && (!goes_back || now.warehouse == found.warehouse);
        let changes = [
            moves.then(|| format!("SET WAREHOUSE = {}", wanted.warehouse)),
            sets_the_lag.then(|| format!("SET TARGET_LAG = {lag}")),
            (wanted.is_active && !now.is_active).then(|| "RESUME".to_owned()),
        ];
        let changes = changes.into_iter().flatten();
        changes.map(|change| format!("ALTER DYNAMIC TABLE {} {change}", table.name)).collect()
    }
}

#[async_trait]
impl Step for SetSchedule {
    fn name(&self) -> StepName {
        named!("set_schedule", "set the schedule of {}", self.table.name.name)
    }

    fn preview(&self) -> Vec<String> {
        self.statements(&self.found, false)
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let goes_back = cx.replay.phase() == Phase::RollingBack;
        if goes_back && !self.table.exists(cx.client).await? {
            return Ok(Probe::Done);
        }
        let now = Schedule::of(&read(cx.client, &self.table).await?);
        Ok(Probe::change(self.statements(&now, goes_back)))
    }
}

/// Lets the dynamic table refresh by itself again, if it is suspended.
pub struct ResumeRefreshing(pub Owned);

#[async_trait]
impl Step for ResumeRefreshing {
    fn name(&self) -> StepName {
        named!("resume", "resume {}", self.0.name.name)
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let is_active = read(cx.client, &self.0).await?.is_active();
        Ok(Probe::change(
            (!is_active).then(|| format!("ALTER DYNAMIC TABLE {} RESUME", self.0.name)),
        ))
    }
}

pub async fn is_executing(client: &Client, table: &ObjectName) -> Result<bool> {
    let sql =
        format!("SELECT 1 FROM {} WHERE STATE = 'EXECUTING'", catalog::refresh_history(table));
    Ok(!client.glance(&sql).await?.cells.is_empty())
}

/// Whether the dynamic table's latest refresh failed.
pub async fn has_failed(client: &Client, table: &Owned) -> Result<bool> {
    let (last, _) = catalog::last_refresh(client, &table.name).await?;
    Ok(last.is_some_and(|state| state.contains("FAILED")))
}

/// Suspends the dynamic table, if it exists and is active, so that it does not refresh during a
/// rollback.
pub struct StopRefreshing(pub Owned);

#[async_trait]
impl Step for StopRefreshing {
    fn name(&self) -> StepName {
        named!("suspend", "suspend {}", self.0.name.name)
    }

    fn preview(&self) -> Vec<String> {
        vec![format!("ALTER DYNAMIC TABLE {} SUSPEND", self.0.name)]
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let active = self.0.exists(cx.client).await? && read(cx.client, &self.0).await?.is_active();
        Ok(if active { Probe::Change(self.preview()) } else { Probe::Done })
    }
}

/// The `refresh` check.
pub async fn check(
    client: &Client,
    table: &Owned,
    wanted_mode: &str,
    planned_lag: Duration,
) -> Result<Finding> {
    const UNRECORDED: &str = "unrecorded";
    let table = read(client, table).await?;
    let (last, now) = catalog::last_refresh(client, &table.name).await?;
    let last = last.unwrap_or_else(|| UNRECORDED.to_owned());
    let lag = table.data_timestamp.map_or(u64::MAX, |at| (now - at).num_seconds().max(0) as u64);
    // A target lag of DOWNSTREAM is not a duration, so fall back on the plan's, which readers
    // still expect.
    let target = Schedule::of(&table).duration().unwrap_or(planned_lag).as_secs();
    // A refresh that had failed since would be in the history.
    let has_succeeded = last == "SUCCEEDED"
        || last == UNRECORDED && lag >= REFRESH_MEMORY.num_seconds().unsigned_abs();
    let (state, mode) = (&table.scheduling_state, &table.refresh_mode);
    let reason = table.refresh_mode_reason.as_ref().map(|reason| format!(" ({reason})"));
    let evidence = json!({
        "scheduling_state": state,
        "refresh_mode": mode,
        "refresh_mode_reason": table.refresh_mode_reason,
        "last_refresh": last,
        "data_timestamp": table.data_timestamp,
        "lag_seconds": lag,
        "target_lag_seconds": target,
    });
    Ok(Finding::new(
        Check::REFRESH,
        format!(
            "{} is {state} and {mode}{}, {lag} s behind with a target of {target} s, last \
                 refresh {last}",
            table.name.name,
            reason.unwrap_or_default()
        ),
        evidence,
    )
    .fault_if(!table.is_active(), named!("not_scheduled", "it is not scheduled to refresh"))
    .fault_if(mode != wanted_mode, named!("not_incremental", "it does not refresh incrementally"))
    .fault_if(!has_succeeded, named!("refresh_failed", "its last refresh did not succeed"))
    // The target is an aim that Snowflake misses now and then.
    .fault_if(lag / 2 > target, named!("lagging", "it is more than twice its target lag behind")))
}
