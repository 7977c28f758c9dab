//! The checks before the first change, which show a wrong key or order while nothing is at stake.

use async_trait::async_trait;
use serde_json::json;

use super::check_order;
use super::oracle::Tally;
use super::verdicts::Verdicts;
use crate::compare::Method;
use crate::engine::{Context, Probe, Step};
use crate::error::Result;
use crate::journal::{Check, Finding, Status, StepName, named};
use crate::kinds::dedup::{Dedup, Migration, check};
use crate::warehouse::Client;

/// Runs the checks `v1_invariants`, `oracle` and `order` on the untouched table. They show a wrong
/// key or order before anything has changed.
pub struct CheckThePlan(pub Dedup);

#[async_trait]
impl Step for CheckThePlan {
    fn name(&self) -> StepName {
        named!("check_plan", "compare the plan's winners with V1's")
    }

    fn only_looks(&self) -> bool {
        true
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let plan = &self.0.plan;
        cx.client.use_warehouse(plan.build_warehouse()).await?;
        let findings = self.0.check_the_plan(cx).await?;
        cx.client.use_warehouse(&plan.warehouse).await?;
        Ok(Probe::judge(findings))
    }
}

impl Migration {
    async fn check_the_plan(&self, cx: Context<'_>) -> Result<Vec<Finding>> {
        let (client, shape) = (cx.client, &self.baseline.shape);
        let verdicts = match self.count_verdicts(client).await {
            Ok(verdicts) => Ok(verdicts),
            Err(error) => Err(error.into_obstacle()?),
        };
        let invariants = match &verdicts {
            Ok(verdicts) => self.invariants(verdicts)?,
            Err(cause) => Finding::unable(check::V1_INVARIANTS, cause),
        };
        // If V1's flags are unsound, or go by another key, they cannot serve as an oracle.
        if cx.replay.judged(invariants.clone()).status == Status::Failed {
            return Ok(vec![invariants]);
        }
        let oracle = match &verdicts {
            Ok(verdicts) => {
                Finding::or_could_not_run(check::ORACLE, self.agreement(client, verdicts).await)?
            }
            Err(cause) => Finding::unable(check::ORACLE, cause),
        };
        let order = check_order(client, &self.plan, &shape.source.name, &shape.columns).await;
        Ok(vec![invariants, oracle, Finding::or_could_not_run(check::ORDER, order)?])
    }

    fn invariants(&self, verdicts: &Verdicts) -> Result<Finding> {
        const ID: Check = check::V1_INVARIANTS;
        let (total, evidence) = (verdicts.count("TOTAL")?, verdicts.evidence.clone());
        if total > 0 && (self.flag().is_none() || verdicts.count("PROCESSED_KEYS")? == 0) {
            let reason = format!("V1 has flagged none of the {total} rows");
            return Ok(Finding { evidence, ..Finding::not_applicable(ID, reason) });
        }
        let counts = format!(
            "{total} rows: {} survivors, {} duplicates, {} unprocessed",
            verdicts.count("SURVIVORS")?,
            verdicts.count("DUPLICATES")?,
            verdicts.count("UNPROCESSED")?
        );
        let mut finding = Finding::new(ID, counts, evidence)
            .fault_if(
                total == 0,
                named!(
                    "table_empty",
                    "the table is empty, and no check can pass until it has rows"
                ),
            )
            .faults(
                verdicts.count("SEVERAL_SURVIVORS")?,
                named!("several_survivors", "keys with more than one survivor"),
            )
            .faults(
                verdicts.count("NO_SURVIVOR")?,
                named!("no_survivor", "processed keys with no survivor"),
            )
            .faults(
                verdicts.count("LATER_LOSER")?,
                named!("later_loser", "keys with a loser ingested after the survivor"),
            );
        let advice = "; if V1 hides a key whose last row is a delete, say so in `deleted_when`";
        finding.detail.extend((verdicts.count("NO_SURVIVOR")? > 0).then_some(advice));
        Ok(finding)
    }

    /// The `oracle` check. It scans again only to show rows that differ.
    async fn agreement(&self, client: &Client, verdicts: &Verdicts) -> Result<Finding> {
        let tally = Tally {
            compared: verdicts.count("PROCESSED_KEYS")?,
            differing: verdicts.count("DIFFERING")?,
            reordered: verdicts.count("REORDERED")?,
        };
        if tally.differing > 0 && self.flag().is_none() && !self.baseline.v1_deletes {
            return Ok(self.no_record_of_survivors());
        }
        let examined = format!(
            "compared the plan's winners with V1's survivors, for the {} keys that V1 has processed",
            tally.compared
        );
        let mut finding =
            tally.judge(examined, json!({ "query_id": verdicts.evidence["query_id"] }));
        for difference in &self.baseline.unlike_v1 {
            finding = finding.fault_if(true, named!("unlike_v1", "{}", difference));
        }
        if tally.differing > 0 {
            let [v1, plan] =
                ["A", "B"].map(|side| format!("{} WHERE CUTOVER_{side} > 0", verdicts.rows));
            let comparison = self.comparison(client, [&v1, &plan], &self.payload());
            let samples = comparison.run(Method::Digest).await?.samples;
            finding.samples = samples.iter().map(|it| it.describe(["V1", "the plan"])).collect();
        }
        if tally.differing > 0 || !self.baseline.unlike_v1.is_empty() {
            finding.detail += "; unless a backfill or rows that V1 has yet to process explain it, \
                               correct the plan's `key`, `order_by` or `deleted_when` and apply it again";
        }
        Ok(finding)
    }
}
