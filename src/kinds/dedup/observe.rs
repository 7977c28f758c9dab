//! Health samples of a migrated table.

use super::{Migration, check};
use crate::catalog::{self, Scope};
use crate::engine::{Context, Sample};
use crate::error::Result;
use crate::journal::{Check, StreamLife};
use crate::steps::{WatchedDefinitions, measure_compute};
use crate::warehouse::Client;

const CHECKS: [Check; 10] = [
    Check::UNIQUE_KEYS,
    Check::GOVERNANCE,
    Check::DEPENDANTS,
    Check::REFRESH,
    Check::READERS,
    Check::INTERNALS_DENIED,
    Check::PIPE,
    Check::SCHEMA,
    Check::DRIFT,
    check::FROZEN_HISTORY,
];

/// Warn when the stream has this many days left, which is enough to span a weekend.
const FEW_DAYS: i64 = 3;

impl Migration {
    pub fn definitions(&self) -> WatchedDefinitions {
        let names = &self.names;
        let relations = [&names.table, &names.raw, &names.dynamic_table];
        WatchedDefinitions {
            relations: relations.into_iter().chain(&names.history).cloned().collect(),
            pipes: self.baseline.shape.pipes.iter().map(|pipe| pipe.name().clone()).collect(),
        }
    }

    pub async fn take_sample(&self, cx: Context<'_>) -> Result<Sample> {
        let checks = self.run_checks(cx, &CHECKS).await?;
        let warnings = self.order_warning(cx).await?.into_iter().collect();
        let mut sample = Sample { checks, warnings, ..Sample::default() };
        if self.has_v1(cx.replay) {
            let task = self.baseline.shape.task.as_ref().map(|task| &task.name);
            sample.compute = Some(measure_compute(cx, task, &self.names.dynamic_table).await?);
            self.watch_the_way_back(cx.client, &mut sample).await?;
        }
        Ok(sample)
    }

    /// Warns if V1's objects have decayed. That is not the new mechanism's fault, so it does not
    /// hold up a sign-off.
    async fn watch_the_way_back(&self, client: &Client, sample: &mut Sample) -> Result<()> {
        const BY_HAND: &str = "a rollback leaves work to do by hand";
        let shape = &self.baseline.shape;
        if let Some(task) = &shape.task
            && catalog::tasks(client, Scope::Named(&task.name)).await?.is_empty()
        {
            sample.warnings.push(format!("V1's task {} is gone, so {BY_HAND}", task.name));
        }
        let Some(name) = shape.stream.as_ref().map(|stream| &stream.name) else { return Ok(()) };
        let Some(stream) = catalog::streams(client, Scope::Named(name)).await?.pop() else {
            sample.warnings.push(format!("V1's stream {name} is gone, so {BY_HAND}"));
            return Ok(());
        };
        let now = client.now().await?;
        sample.stream = stream.stale_after.map(|stale_after| StreamLife {
            name: name.clone(),
            reader: "V1",
            stale_after,
            days_left: if stream.stale { 0 } else { (stale_after - now).num_days().max(0) },
        });
        if stream.stale {
            sample.warnings.push(format!("V1's stream {name} is stale, so {BY_HAND}"));
        } else if sample.stream.as_ref().is_some_and(|life| life.days_left < FEW_DAYS) {
            sample
                .warnings
                .push(format!("V1's stream {name} will soon be stale, and then {BY_HAND}"));
        }
        Ok(())
    }
}
