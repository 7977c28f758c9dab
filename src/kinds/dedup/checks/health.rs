//! Whether the new mechanism keeps up: the dynamic table refreshes, and V1 stays still.

use serde_json::json;

use crate::catalog::{self, REFRESH_MEMORY, Scope};
use crate::error::Result;
use crate::journal::{Finding, named};
use crate::kinds::dedup::steps::refresh;
use crate::kinds::dedup::{Migration, check};
use crate::warehouse::Client;

const UNRECORDED: &str = "unrecorded";

impl Migration {
    pub async fn refresh_health(&self, client: &Client) -> Result<Finding> {
        let table = refresh::read(client, &self.dynamic_table()).await?;
        let last = catalog::last_refresh(client, &table.name)
            .await?
            .unwrap_or_else(|| UNRECORDED.to_owned());
        let task_runs = match &self.baseline.shape.task {
            Some(task) => {
                let found = catalog::tasks(client, Scope::Named(&task.name)).await?;
                found.iter().any(|it| it.started && it.code.body != self.refresh_statement())
            }
            None => false,
        };
        let now = client.now().await?;
        let lag =
            table.data_timestamp.map_or(u64::MAX, |at| (now - at).num_seconds().max(0) as u64);
        // A target lag of DOWNSTREAM is not a duration, so fall back on the plan's, which readers
        // still expect.
        let target = humantime::parse_duration(&table.target_lag.to_lowercase());
        let target = target.unwrap_or(self.plan.dedup.target_lag).as_secs();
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
            "v1_task_started": task_runs,
        });
        Ok(Finding::new(
            check::REFRESH,
            format!(
                "{} is {state} and {mode}{}, {lag} s behind with a target of {target} s, last \
                 refresh {last}",
                table.name.name,
                reason.unwrap_or_default()
            ),
            evidence,
        )
        .fault_if(!table.is_active(), named!("not_scheduled", "it is not scheduled to refresh"))
        .fault_if(
            mode != "INCREMENTAL",
            named!("not_incremental", "it does not refresh incrementally"),
        )
        .fault_if(!has_succeeded, named!("refresh_failed", "its last refresh did not succeed"))
        // The target is an aim that Snowflake misses now and then.
        .fault_if(
            lag / 2 > target,
            named!("lagging", "it is more than twice its target lag behind"),
        )
        .fault_if(task_runs, named!("v1_running", "V1's task is running beside it")))
    }
}
