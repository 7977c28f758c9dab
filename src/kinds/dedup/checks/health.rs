//! Whether the new mechanism keeps up: the dynamic table refreshes, and V1 stays still.

use crate::catalog::{self, Scope};
use crate::engine::Context;
use crate::error::Result;
use crate::journal::{Finding, named};
use crate::kinds::dedup::Migration;
use crate::steps::refresh;

impl Migration {
    pub async fn refresh_health(&self, Context { client, replay }: Context<'_>) -> Result<Finding> {
        let (table, lag) = (self.dynamic_table(), self.plan.dedup.target_lag);
        let mut finding = refresh::check(client, &table, "INCREMENTAL", lag).await?;
        let task_runs = match self.baseline.shape.task.as_ref().filter(|_| self.has_v1(replay)) {
            Some(task) => {
                let found = catalog::tasks(client, Scope::Named(&task.name)).await?;
                found
                    .iter()
                    .any(|it| it.started && !it.code.body.starts_with("ALTER DYNAMIC TABLE "))
            }
            None => false,
        };
        finding.evidence["v1_task_started"] = task_runs.into();
        Ok(finding.fault_if(task_runs, named!("v1_running", "V1's task is running beside it")))
    }
}
