//! The checks that decide whether the new mechanism may stay.

mod access;
mod health;
mod invariants;
mod legacy;
mod oracle;
mod rows;

use async_trait::async_trait;
use serde_json::{Value, json};

pub use invariants::Invariants;

use super::front::Face;
use super::{Dedup, Migration, refresh};
use crate::engine::{CheckId, Context, Finding, Phase, Probe, Result, Status, Step, Waiver};
use crate::files::check_pipes;
use crate::warehouse::{Client, Rows, instant, tally};

/// How often a check on moving data may start over.
const ATTEMPTS: usize = 3;

/// Runs every check, even after one fails, so that the operator sees all of it at once.
pub struct Validate(pub Dedup);

impl Validate {
    /// In the order in which they run: what `difference` reads spares the next ones a scan, and
    /// `read_cost` leaves the build warehouse.
    const CHECKS: [CheckId; 11] = [
        CheckId::Difference,
        CheckId::RowCount,
        CheckId::UniqueKeys,
        CheckId::Columns,
        CheckId::Oracle,
        CheckId::Legacy,
        CheckId::Refresh,
        CheckId::Readers,
        CheckId::InternalsDenied,
        CheckId::Pipe,
        CheckId::ReadCost,
    ];
}

#[async_trait]
impl Step for Validate {
    fn name(&self) -> String {
        "run the checks".to_owned()
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        cx.client.use_warehouse(self.0.plan.build_warehouse()).await?;
        Ok(Probe::Judge(self.0.run_checks(cx, &Self::CHECKS).await?))
    }
}

/// The two sides of a comparison, at one instant.
struct Sides {
    /// What readers see, or will see once the view is in place.
    view: String,
    /// The raw table as the dynamic table last saw it, since loads go on meanwhile.
    raw: String,
    data_timestamp: String,
}

impl Migration {
    pub(super) async fn run_checks(
        &self,
        cx: Context<'_>,
        ids: &[CheckId],
    ) -> Result<Vec<Finding>> {
        let mut findings: Vec<Finding> = Vec::new();
        for &id in ids {
            let difference = findings.iter().find(|found| found.id == CheckId::Difference);
            findings.push(match cx.history.waiver(id).and_then(Waiver::in_place_of_a_run) {
                Some(skipped) => skipped,
                None => Finding::concluding(id, self.check(id, cx, difference).await)?,
            });
        }
        findings.sort_by_key(|finding| finding.id);
        Ok(findings)
    }

    async fn check(
        &self,
        id: CheckId,
        cx: Context<'_>,
        difference: Option<&Finding>,
    ) -> Result<Finding> {
        match id {
            CheckId::V1Invariants => self.invariants(cx.client).await,
            CheckId::RowCount => match difference.and_then(rows::row_count_from) {
                Some(finding) => Ok(finding),
                None => self.on_steady_data(cx, |sides| self.row_count(cx.client, sides)).await,
            },
            CheckId::UniqueKeys => self.unique_keys(cx.client, &self.view(cx)).await,
            CheckId::Columns => {
                let values_are_proven =
                    difference.is_some_and(|found| found.status == Status::Passed);
                self.columns(cx, (!values_are_proven).then(|| self.view(cx))).await
            }
            CheckId::Difference => {
                self.on_steady_data(cx, |sides| self.difference(cx.client, sides)).await
            }
            CheckId::Oracle => {
                self.on_steady_data(cx, |sides| self.oracle_agrees(cx.client, sides)).await
            }
            CheckId::Legacy => match &self.plan.dedup.legacy {
                Some(legacy) => {
                    self.on_steady_data(cx, |sides| self.legacy_agrees(cx.client, legacy, sides))
                        .await
                }
                None => Ok(Finding::not_applicable(id, "the plan names no legacy table")),
            },
            CheckId::Refresh => self.refresh_health(cx.client).await,
            CheckId::Readers => self.readers(cx).await,
            CheckId::InternalsDenied => self.internals_denied(cx).await,
            CheckId::Pipe => check_pipes(cx, &self.feeds(true)).await,
            CheckId::ReadCost if cx.history.phase <= Phase::View => {
                Ok(Finding::not_applicable(id, "the view is not in place yet"))
            }
            CheckId::ReadCost => self.reads().check(cx).await,
            CheckId::Drift => self.definitions().drift(cx).await,
            CheckId::FrozenHistory => self.frozen_history(cx).await,
            _ => Ok(Finding::not_applicable(id, "it is for conversions")),
        }
    }

    fn view(&self, cx: Context<'_>) -> String {
        if cx.history.phase > Phase::View {
            self.names.table.to_string()
        } else {
            format!("({})", self.face_query(Face::Winners))
        }
    }

    /// A refresh that lands between reading the data timestamp and comparing makes the sides differ
    /// falsely, so a failure counts only if the timestamp held still.
    async fn on_steady_data<Check>(
        &self,
        cx: Context<'_>,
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
                check(Sides { view: self.view(cx), raw, data_timestamp: at.to_rfc3339() }).await?;
            if finding.status != Status::Failed
                || attempt == ATTEMPTS
                || self.data_timestamp(cx.client).await? == at
            {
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
