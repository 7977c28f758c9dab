//! The checks that decide whether the new mechanism may be shown to readers, and may stay.

mod access;
mod before;
mod governance;
mod health;
mod legacy;
mod oracle;
mod order;
mod rows;
mod verdicts;

use async_trait::async_trait;
use serde_json::{Value, json};

pub use before::CheckThePlan;
pub use order::{WarnOfTheOrder, check_order, leading_term};

use super::steps::name::ViewSource;
use super::{Dedup, KIND, Migration, check, phase};
use crate::engine::{Context, Probe, Replay, Step};
use crate::error::Result;
use crate::files::check_pipes;
use crate::journal::{Check, Finding, Status, StepName, Waiver, named};
use crate::steps::{ReadTrials, refresh};
use crate::warehouse::{Client, ObjectName, Rows, instant, tally};

/// How many times a check on moving data is tried.
const ATTEMPTS: usize = 3;

/// The checks of the rows, in running order. `difference` is first because its result saves the
/// next ones a scan.
const OF_THE_ROWS: [Check; 8] = [
    Check::DIFFERENCE,
    Check::ROW_COUNT,
    Check::UNIQUE_KEYS,
    Check::COLUMNS,
    check::ORACLE,
    check::LEGACY,
    Check::GOVERNANCE,
    Check::REFRESH,
];

/// The checks that need the view under the table's name. `read_cost` is last because it moves the
/// session off the build warehouse.
const OF_THE_NAME: [Check; 5] =
    [Check::READERS, Check::DEPENDANTS, Check::INTERNALS_DENIED, Check::PIPE, Check::READ_COST];

#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    BeforeTheSwitch,
    AfterTheSwitch,
    /// After an amendment that has built nothing.
    InPlace,
    OnDemand,
    SignOff,
}

/// Runs the checks that are due, even after one fails, so that the operator sees all at once.
pub struct Checks(pub Dedup, pub Occasion);

impl Checks {
    fn due(&self, replay: &Replay) -> Vec<Check> {
        let all = [&OF_THE_ROWS[..], &OF_THE_NAME].concat();
        let is_due = |id: &Check| match *id {
            check::ORACLE if self.0.has_settled_the_oracle(replay) => false,
            _ => !replay.has_just_checked(*id, phase::VIEW),
        };
        let mut due = match self.1 {
            Occasion::BeforeTheSwitch => OF_THE_ROWS.into_iter().filter(is_due).collect(),
            Occasion::AfterTheSwitch => all.into_iter().filter(is_due).collect(),
            Occasion::InPlace => vec![Check::REFRESH, Check::READERS, Check::PIPE],
            Occasion::OnDemand => [all, vec![Check::SCHEMA]].concat(),
            Occasion::SignOff => {
                let is_governed = !self.0.governance().policies().is_empty();
                let governance = is_governed.then_some(Check::GOVERNANCE);
                [Check::DIFFERENCE, Check::ROW_COUNT].into_iter().chain(governance).collect()
            }
        };
        // The oracle has the first migration's columns, and speaks for its key and order.
        let has_v1 = self.0.has_v1(replay);
        let has_an_oracle = has_v1 && self.0.stamp == self.0.descent.origin;
        due.retain(|id| {
            (*id != check::ORACLE || has_an_oracle) && (*id != check::LEGACY || has_v1)
        });
        due
    }
}

#[async_trait]
impl Step for Checks {
    fn name(&self) -> StepName {
        match self.1 {
            Occasion::BeforeTheSwitch => named!("check", "check {}", self.0.names.unchecked.name),
            Occasion::AfterTheSwitch | Occasion::InPlace | Occasion::OnDemand => {
                named!("run_checks", "run the checks")
            }
            Occasion::SignOff => named!("compare_with_raw", "compare the view with the raw table"),
        }
    }

    fn only_looks(&self) -> bool {
        true
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let plan = &self.0.plan;
        cx.client.use_warehouse(plan.build_warehouse()).await?;
        let findings = self.0.run_checks(cx, &self.due(cx.replay)).await?;
        cx.client.use_warehouse(&plan.warehouse).await?;
        Ok(Probe::judge(findings))
    }
}

/// What readers see, or will see once they are switched.
struct View {
    /// What follows `FROM`.
    rows: String,
    /// The object that has its columns and comments.
    name: ObjectName,
}

/// The two sides of a comparison, at one instant.
struct Sides {
    view: String,
    /// The raw table as the dynamic table last saw it, since loads go on meanwhile.
    raw: String,
    data_timestamp: String,
}

impl Migration {
    pub async fn run_checks(&self, cx: Context<'_>, ids: &[Check]) -> Result<Vec<Finding>> {
        let (view, mut findings) = (self.view(cx).await?, Vec::<Finding>::new());
        let tries_internals =
            ids.contains(&Check::INTERNALS_DENIED) && cx.replay.is_past(phase::VIEW);
        let trials = self.internals().trials(cx.client, tries_internals).await?;
        for &id in ids {
            let difference = findings.iter().find(|found| found.id == Check::DIFFERENCE);
            findings.push(match cx.replay.waiver(id).and_then(Waiver::skipped_finding) {
                Some(skipped) => skipped,
                None => Finding::or_could_not_run(
                    id,
                    self.check(id, cx, &view, &trials, difference).await,
                )?,
            });
        }
        KIND.rules.sort(&mut findings);
        Ok(findings)
    }

    async fn check(
        &self,
        id: Check,
        cx: Context<'_>,
        view: &View,
        trials: &ReadTrials,
        difference: Option<&Finding>,
    ) -> Result<Finding> {
        match id {
            Check::ROW_COUNT => match difference.and_then(rows::row_count_from) {
                Some(finding) => Ok(finding),
                None => {
                    self.on_steady_data(cx, view, |sides| self.row_count(cx.client, sides)).await
                }
            },
            Check::UNIQUE_KEYS => self.unique_keys(cx.client, &view.rows).await,
            Check::COLUMNS => {
                let values_are_proven =
                    difference.is_some_and(|found| found.status == Status::Passed);
                self.columns(cx, &view.name, (!values_are_proven).then_some(&view.rows)).await
            }
            Check::DIFFERENCE => {
                self.on_steady_data(cx, view, |sides| self.difference(cx.client, sides)).await
            }
            check::ORACLE => {
                self.on_steady_data(cx, view, |sides| self.oracle_agrees(cx, sides)).await
            }
            check::LEGACY => match &self.plan.dedup.legacy {
                Some(legacy) => {
                    self.on_steady_data(cx, view, |sides| {
                        self.legacy_agrees(cx.client, legacy, sides)
                    })
                    .await
                }
                None => Ok(Finding::not_applicable(id, "the plan names no legacy table")),
            },
            Check::GOVERNANCE if self.governance().policies().is_empty() => {
                Ok(Finding::not_applicable(id, "the table has no policy"))
            }
            Check::GOVERNANCE if view.rows != view.name.to_string() => {
                Ok(Finding::not_applicable(id, "there is no new view to have the policies"))
            }
            Check::GOVERNANCE => {
                let finding = self.policies_in_place(cx.client, &view.name).await?;
                // A health sample compares no rows.
                if difference.is_none() {
                    return Ok(finding);
                }
                let is_switched = view.name == self.names.table;
                let compare =
                    |sides| self.compare_readers(cx.client, sides, finding.clone(), is_switched);
                self.on_steady_data(cx, view, compare).await
            }
            Check::REFRESH => self.refresh_health(cx).await,
            Check::READERS => self.readers(cx, trials).await,
            Check::INTERNALS_DENIED => self.internals_denied(cx, trials).await,
            Check::PIPE => check_pipes(cx, &self.feeds(true)).await,
            Check::READ_COST | Check::DEPENDANTS if !cx.replay.is_past(phase::VIEW) => {
                Ok(Finding::not_applicable(id, "the view is not in place yet"))
            }
            Check::DEPENDANTS => self.check_dependants(cx.client).await,
            Check::READ_COST => self.reads().check(cx).await,
            Check::SCHEMA => self.check_the_schema(cx).await,
            Check::DRIFT => self.definitions().drift(cx).await,
            check::FROZEN_HISTORY => self.frozen_history(cx).await,
            _ => unreachable!("`{id}` is listed to run, and needs an arm here"),
        }
    }

    async fn view(&self, cx: Context<'_>) -> Result<View> {
        let named = |name: &ObjectName| View { rows: name.to_string(), name: name.clone() };
        Ok(match cx.replay.phase() {
            phase::VIEW if self.unchecked().exists(cx.client).await? => {
                named(&self.names.unchecked)
            }
            phase::VIEW => self.unmade_view(),
            _ => named(&self.names.table),
        })
    }

    fn unmade_view(&self) -> View {
        let rows = format!("({})", self.view_query(ViewSource::Winners));
        View { rows, name: self.names.table.clone() }
    }

    /// `difference` for the mechanism's tables, whatever readers get just now.
    pub async fn difference_of_the_stored_rows(&self, cx: Context<'_>) -> Result<Finding> {
        let compare = |sides| self.difference(cx.client, sides);
        let found = self.on_steady_data(cx, &self.unmade_view(), compare).await;
        Finding::or_could_not_run(Check::DIFFERENCE, found)
    }

    /// Runs `check`, and tries again if it failed while the data timestamp moved. A refresh that
    /// lands between reading the timestamp and comparing makes the sides differ falsely.
    async fn on_steady_data<Check>(
        &self,
        cx: Context<'_>,
        view: &View,
        check: impl Fn(Sides) -> Check,
    ) -> Result<Finding>
    where
        Check: Future<Output = Result<Finding>>,
    {
        let mut attempt = 1;
        loop {
            let at = self.data_timestamp(cx.client).await?;
            let raw = format!("{} AT(TIMESTAMP => {})", self.names.raw, instant(at));
            let finding =
                check(Sides { view: view.rows.clone(), raw, data_timestamp: at.to_rfc3339() })
                    .await?;
            if finding.status != Status::Failed || attempt == ATTEMPTS {
                return Ok(finding);
            }
            cx.client.forget();
            if self.data_timestamp(cx.client).await? == at {
                return Ok(finding);
            }
            attempt += 1;
        }
    }

    async fn data_timestamp(&self, client: &Client) -> Result<chrono::DateTime<chrono::Utc>> {
        let table = self.dynamic_table();
        let at = refresh::read(client, &table).await?.data_timestamp;
        at.ok_or_else(|| table.mismatch("one that has never refreshed").into())
    }
}

/// A query and its one row of counts, for the journal.
fn evidence(query: &str, rows: &Rows) -> Result<Value> {
    let row = rows.single()?;
    let mut evidence = json!({ "query": query, "query_id": rows.query_id });
    for column in &rows.columns {
        evidence[column.to_lowercase()] = row.count(column)?.into();
    }
    Ok(evidence)
}
