//! Starting the dynamic table where the task left off.

use async_trait::async_trait;

use crate::catalog::{self, Scope};
use crate::engine::{Context, Probe, Step};
use crate::error::{Mismatch, Result};
use crate::journal::{StepName, named};
use crate::kinds::merge::Migration;
use crate::kinds::merge::sql::at_stream;
use crate::steps::refresh;
use crate::warehouse::Client;

impl Migration {
    /// Whether our copy of the stream exists. Another stream under its name is an error.
    pub async fn has_a_start(&self, client: &Client) -> Result<bool> {
        let (name, stamp) = (&self.names.start, self.stamp.as_str());
        match catalog::streams(client, Scope::Named(name)).await?.pop() {
            Some(stream) if stream.comment.as_deref() != Some(stamp) => {
                Err(Mismatch::new(name, format!("a stream marked `{stamp}`"), "another stream")
                    .into())
            }
            found => Ok(found.is_some()),
        }
    }
}

/// Copies the task's stream. Snowflake does not say whether `START AT` consumes one, and a rollback
/// may need the task's own as it was.
pub struct CreateStart(pub Migration);

#[async_trait]
impl Step for CreateStart {
    fn name(&self) -> StepName {
        named!("create", "create {}", self.0.names.start.name)
    }

    fn preview(&self) -> Vec<String> {
        let shape = self.0.shape();
        let definition =
            shape.stream_definition(&at_stream(&shape.stream.name), Some(self.0.stamp.as_str()));
        vec![format!("CREATE STREAM {} {definition}", self.0.names.start)]
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        if self.0.has_a_start(cx.client).await? {
            return Ok(Probe::Done);
        }
        self.0.require_the_same_stream(cx.client).await?;
        Ok(Probe::Change(self.preview()))
    }
}

pub struct DropStart(pub Migration);

#[async_trait]
impl Step for DropStart {
    fn name(&self) -> StepName {
        named!("drop", "drop {}", self.0.names.start.name)
    }

    fn preview(&self) -> Vec<String> {
        vec![format!("DROP STREAM {}", self.0.names.start)]
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        Ok(if self.0.has_a_start(cx.client).await? {
            Probe::Change(self.preview())
        } else {
            Probe::Done
        })
    }
}

/// Gives the dynamic table the plan's lag, from which point it refreshes by itself.
pub struct SetLag(pub Migration);

#[async_trait]
impl Step for SetLag {
    fn name(&self) -> StepName {
        named!("set_lag", "schedule the refreshes of {}", self.0.names.dynamic_table.name)
    }

    fn preview(&self) -> Vec<String> {
        let (table, seconds) = (&self.0.names.dynamic_table, self.0.plan.target_lag.as_secs());
        vec![format!("ALTER DYNAMIC TABLE {table} SET TARGET_LAG = '{seconds} seconds'")]
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let has_a_lag = refresh::read(cx.client, &self.0.dynamic_table()).await?.has_a_lag();
        Ok(if has_a_lag { Probe::Done } else { Probe::Change(self.preview()) })
    }
}
