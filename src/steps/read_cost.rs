//! What representative reads cost, before and after. Every session has the result cache off.

use async_trait::async_trait;
use chrono::{DateTime, TimeDelta, Utc};
use indicatif::HumanBytes;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::catalog::{self, Column, QueryCost};
use crate::engine::{Bequest, Context, Probe, Replay, Step};
use crate::error::Result;
use crate::journal::{CaptureKey, Check, Finding, Phase, StepName, named};
use crate::plan::Common;
use crate::warehouse::{Client, Ident, instant, list, literal};

const BEFORE: CaptureKey<Vec<Measurement>> = named!("read_costs", "read costs");
/// Measurements below these are mostly noise.
const LEAST_MILLISECONDS: u64 = 1000;
const LEAST_BYTES: u64 = 1 << 20;

/// Measures what representative reads cost, once, before anything has changed. The `read_cost`
/// check repeats the reads later and compares.
pub struct Reads {
    pub plan: Common,
    /// The rows that readers want, as a condition.
    pub wanted: String,
    /// The columns to look a row up by.
    pub key: Vec<Column>,
    /// The column that dates a row, and an instant. Rows from a day before it onwards count as
    /// recent.
    pub recent: Option<(Ident, DateTime<Utc>)>,
}

#[derive(Serialize, Deserialize)]
struct Measurement {
    read: String,
    #[serde(flatten)]
    cost: QueryCost,
}

impl Reads {
    /// Lets an amendment compare its reads with those from before the migration.
    pub fn hand_down(replay: &Replay, bequest: &mut Bequest) -> Result<()> {
        bequest.add(replay, &BEFORE)
    }

    pub fn names(&self) -> Vec<String> {
        self.queries(Some(String::new())).into_iter().map(|(name, _)| name).collect()
    }

    /// `look_up` is a condition that picks one key.
    fn queries(&self, look_up: Option<String>) -> Vec<(String, String)> {
        let recent = (self.recent.as_ref())
            .map(|(column, now)| format!("{column} >= {}", instant(*now - TimeDelta::days(1))));
        let standard = [
            ("full scan", Some("TRUE".to_owned())),
            ("key look-up", look_up.filter(|_| !self.key.is_empty())),
            ("recent range", recent),
        ];
        let standard = standard.into_iter().filter_map(|(name, condition)| {
            let (table, wanted) = (&self.plan.table, &self.wanted);
            Some((
                name.to_owned(),
                format!("SELECT * FROM {table} WHERE {wanted} AND {}", condition?),
            ))
        });
        let listed = self.plan.read_cost.reads.iter().zip(1..);
        standard
            .chain(listed.map(|(query, n)| (format!("the plan's read {n}"), query.to_string())))
            .collect()
    }

    /// A condition that picks one key. It is fetched each time, since the journal may not hold cell
    /// values.
    async fn look_up(&self, client: &Client) -> Result<Option<String>> {
        if self.key.is_empty() {
            return Ok(None);
        }
        let names = list(self.key.iter().map(|column| &column.name));
        let rows = client.read(&format!("SELECT {names} FROM {} LIMIT 1", self.plan.table)).await?;
        Ok(rows.cells.first().map(|cells| {
            let tests = self.key.iter().zip(cells).map(|(column, cell)| match cell {
                Some(text) => format!("{} = {}", column.name, column.cast(literal(text))),
                None => format!("{} IS NULL", column.name),
            });
            tests.collect::<Vec<_>>().join(" AND ")
        }))
    }

    /// Measures each read. It always uses the plan's everyday warehouse, so that times can be
    /// compared.
    async fn measure(&self, client: &Client) -> Result<Vec<Measurement>> {
        client.use_warehouse(&self.plan.warehouse).await?;
        if !self.plan.read_cost.reads.is_empty() {
            client.use_schema_of(&self.plan.table).await?;
        }
        let (queries, mut ids) = (self.queries(self.look_up(client).await?), Vec::new());
        for (_, query) in &queries {
            // Reads every cell that the query returns, and sends none to the client.
            let rows =
                client.read(&format!("SELECT HASH_AGG(*) AS DIGEST FROM (\n{query}\n)")).await?;
            ids.push(rows.query_id.unwrap_or_default());
        }
        let costs = catalog::query_costs(client, &self.plan.table.database, &ids).await?;
        Ok(queries
            .into_iter()
            .zip(costs)
            .map(|((read, _), cost)| Measurement { read, cost })
            .collect())
    }

    /// The `read_cost` check. It leaves the session on the plan's everyday warehouse.
    pub async fn check(&self, cx: Context<'_>) -> Result<Finding> {
        const ID: Check = Check::READ_COST;
        let before: Vec<Measurement> = cx.replay.captured(&BEFORE)?.unwrap_or_default();
        if cx.replay.phase() == Phase::Retired || cx.replay.amends.is_some() && before.is_empty() {
            return Ok(Finding::not_applicable(
                ID,
                "there is no recent measurement to compare with",
            ));
        }
        let after = self.measure(cx.client).await?;
        let pairs: Vec<_> = (after.iter())
            .filter_map(|now| {
                Some((
                    &now.read,
                    &before.iter().find(|then| then.read == now.read)?.cost,
                    &now.cost,
                ))
            })
            .collect();
        if pairs.is_empty() {
            return Ok(Finding::inconclusive(
                ID,
                named!("nothing_measured", "no read was measured before the migration"),
            ));
        }
        let max_ratio = self.plan.read_cost.max_ratio;
        let summaries = pairs.iter().map(|(read, then, now)| {
            let (bytes, time) =
                ([then.bytes, now.bytes].map(HumanBytes), [then.milliseconds, now.milliseconds]);
            format!("{read} {} ms and {} (was {} ms and {})", time[1], bytes[1], time[0], bytes[0])
        });
        let reads = pairs.iter().map(|(read, then, now)| {
            json!({ "read": read, "before": then, "after": now, "ratio": ratio(then, now) })
        });
        let evidence = json!({ "reads": reads.collect::<Vec<_>>(), "max_ratio": max_ratio });
        let mut finding = Finding::new(ID, list(summaries), evidence);
        for (read, then, now) in pairs {
            // Counted in whole multiples, so that a waiver covers noise but not a read that gets
            // worse.
            let ratio = ratio(then, now);
            if let Some(limit) = max_ratio.filter(|limit| ratio > *limit) {
                finding = finding.faults(
                    ratio.ceil() as u64,
                    named!(
                        "read_too_costly",
                        "{} costs over {} times what it did; the ratio, rounded up",
                        read,
                        limit
                    ),
                );
            }
        }
        Ok(finding)
    }
}

/// The worse of the ratios of time and of bytes.
fn ratio(before: &QueryCost, after: &QueryCost) -> f64 {
    let of =
        |before: u64, after: u64, least: u64| after.max(least) as f64 / before.max(least) as f64;
    of(before.milliseconds, after.milliseconds, LEAST_MILLISECONDS).max(of(
        before.bytes,
        after.bytes,
        LEAST_BYTES,
    ))
}

#[async_trait]
impl Step for Reads {
    fn name(&self) -> StepName {
        named!("measure_reads", "measure what reads cost")
    }

    fn only_looks(&self) -> bool {
        true
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        if cx.replay.has_captured(&BEFORE) {
            return Ok(Probe::Done);
        }
        let measurements = self.measure(cx.client).await?;
        let summary = format!("measured {} reads", measurements.len());
        Probe::capture(cx.replay, &BEFORE, summary, &measurements)
    }
}
