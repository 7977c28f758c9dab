//! The checks that decide whether readers may get the dynamic table, and whether it may stay.

mod expected;
mod replay;
mod rows;

use async_trait::async_trait;

pub use self::rows::{ORIGINAL_ROWS, RecordTheOriginal, describe};
use super::steps::name::Holder;
use super::{KIND, Migration, check};
use crate::catalog::{self, Kind, Scope};
use crate::engine::{Context, Probe, Sample, Step};
use crate::error::Result;
use crate::journal::{Check, Finding, StepName, Waiver, named};
use crate::steps::{
    Internals, ReadTrials, Reads, WatchedDefinitions, captured_readers, check_readers,
    measure_compute, refresh,
};
use crate::warehouse::Client;

const BEFORE_THE_SWITCH: &[Check] = &[Check::COLUMNS, Check::DIFFERENCE, Check::GOVERNANCE];

/// `read_cost` is last because it moves the session off the build warehouse.
const AFTER_THE_SWITCH: &[Check] = &[
    Check::COLUMNS,
    Check::GOVERNANCE,
    check::STATEMENT,
    check::ORIGINAL,
    Check::REFRESH,
    Check::READERS,
    Check::DEPENDANTS,
    Check::INTERNALS_DENIED,
    Check::READ_COST,
];

const IN_A_SAMPLE: &[Check] = &[
    Check::GOVERNANCE,
    check::STATEMENT,
    Check::REFRESH,
    Check::READERS,
    Check::DEPENDANTS,
    Check::INTERNALS_DENIED,
    Check::DRIFT,
];

/// How many refreshes `statement` replays in one health sample, and on any other occasion.
const REPLAYS_IN_A_SAMPLE: usize = 1;
const REPLAYS: usize = 5;

#[derive(Clone, Copy)]
pub enum Occasion {
    Validation,
    /// Before readers are switched to an amendment's dynamic table, which has refreshed by then.
    BesideTheOld,
    /// After an amendment that has built nothing.
    InPlace,
    SignOff,
    /// A retirement may be resumed long after the health sample that let it start.
    Retirement,
}

/// Runs the checks that are due, even after one fails, so that the operator sees all at once.
pub struct Checks(pub Migration, pub Occasion);

#[async_trait]
impl Step for Checks {
    fn name(&self) -> StepName {
        named!("run_checks", "run the checks")
    }

    fn only_looks(&self) -> bool {
        true
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let Self(migration, occasion) = self;
        let due = match occasion {
            Occasion::Validation if migration.holder(cx.client).await? != Holder::Merged => {
                BEFORE_THE_SWITCH
            }
            Occasion::Validation => AFTER_THE_SWITCH,
            Occasion::BesideTheOld => {
                &[Check::COLUMNS, Check::GOVERNANCE, check::STATEMENT, Check::REFRESH]
            }
            Occasion::InPlace => &[Check::REFRESH, Check::READERS],
            Occasion::SignOff => &[check::STATEMENT, check::CHANGES, check::ORIGINAL],
            Occasion::Retirement => &[Check::REFRESH, Check::READERS, check::ORIGINAL],
        };
        cx.client.use_warehouse(migration.plan.build_warehouse()).await?;
        let findings = migration.run_checks(cx, due, REPLAYS).await?;
        cx.client.use_warehouse(&migration.plan.warehouse).await?;
        Ok(Probe::judge(findings))
    }
}

impl Migration {
    pub(super) async fn take_sample(&self, cx: Context<'_>) -> Result<Sample> {
        let task = &self.shape().task.name;
        let checks = self.run_checks(cx, IN_A_SAMPLE, REPLAYS_IN_A_SAMPLE).await?;
        if !self.has_the_pipeline(cx.replay) {
            return Ok(Sample { checks, ..Sample::default() });
        }
        let is_gone = catalog::tasks(cx.client, Scope::Named(task)).await?.is_empty();
        let warning = format!("the task {task} is gone, so a rollback needs it made again");
        Ok(Sample {
            checks,
            warnings: Vec::from_iter(is_gone.then_some(warning)),
            stream: None,
            compute: Some(measure_compute(cx, Some(task), &self.names.dynamic_table).await?),
        })
    }

    async fn run_checks(
        &self,
        cx: Context<'_>,
        ids: &[Check],
        replays: usize,
    ) -> Result<Vec<Finding>> {
        let trials =
            self.internals().trials(cx.client, ids.contains(&Check::INTERNALS_DENIED)).await?;
        let mut findings = Vec::<Finding>::new();
        for &id in ids {
            let finding = match (id, cx.replay.waiver(id).and_then(Waiver::skipped_finding)) {
                (_, Some(skipped)) => skipped,
                (check::STATEMENT, _) => self.check_the_statement(cx, replays).await?,
                (check::CHANGES, _) => replay::changes(&findings),
                _ => Finding::or_could_not_run(id, self.check(id, cx, &trials).await)?,
            };
            findings.push(finding);
        }
        KIND.rules.sort(&mut findings);
        Ok(findings)
    }

    async fn check(&self, id: Check, cx: Context<'_>, trials: &ReadTrials) -> Result<Finding> {
        let (client, shape) = (cx.client, self.shape());
        match id {
            Check::COLUMNS => self.columns(client).await,
            Check::DIFFERENCE => self.difference(client, &self.names.original).await,
            Check::GOVERNANCE => self.governance(client).await,
            check::ORIGINAL => self.check_the_original(cx).await,
            Check::REFRESH => self.refresh_health(client).await,
            Check::READERS => {
                let owed = captured_readers(cx.replay)?
                    .unwrap_or_else(|| shape.target.grants.for_reading());
                check_readers(client, Kind::View, &self.names.table, &owed, &shape.readers, trials)
                    .await
            }
            Check::DEPENDANTS => self.baseline.dependants.check(client).await,
            Check::INTERNALS_DENIED => self.internals().check(client, trials).await,
            Check::READ_COST => self.reads().check(cx).await,
            Check::DRIFT => self.definitions().drift(cx).await,
            _ => unreachable!("`{id}` is listed to run, and needs an arm here"),
        }
    }

    async fn refresh_health(&self, client: &Client) -> Result<Finding> {
        let table = self.dynamic_table();
        let finding =
            refresh::check(client, &table, "CUSTOM_INCREMENTAL", self.plan.target_lag).await?;
        let has_a_lag = refresh::read(client, &table).await?.has_a_lag();
        Ok(finding.fault_if(
            !has_a_lag,
            named!("no_lag", "it has no target lag, so nothing refreshes it"),
        ))
    }

    pub(super) fn internals(&self) -> Internals<'_> {
        Internals {
            plan: &self.plan,
            names: self
                .names
                .internal()
                .into_iter()
                .chain(self.descent.superseded_names())
                .collect(),
            readers: &self.shape().readers,
            original: &self.names.original,
            keepers: &[],
        }
    }

    pub(super) fn reads(&self) -> Reads {
        let target = &self.shape().target;
        let key = self.primary_key();
        let key = target.columns.iter().filter(|column| key.contains(&column.name));
        Reads {
            plan: self.plan.common.clone(),
            wanted: "TRUE".to_owned(),
            key: key.cloned().collect(),
            recent: None,
        }
    }

    pub(super) fn definitions(&self) -> WatchedDefinitions {
        let relations = vec![self.names.table.clone(), self.names.dynamic_table.clone()];
        WatchedDefinitions { relations, pipes: Vec::new() }
    }
}
