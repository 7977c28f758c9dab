//! Whether real changes have come out as the old statement would have made them.
//!
//! What a statement makes of several changes depends on how they are batched. So one refresh is tried
//! at a time, on the rows and the changes that it had, which time travel gives back.

use std::collections::BTreeSet;

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::REPLAYS;
use super::expected::as_if_at;
use crate::catalog::{Column, refresh_history};
use crate::compare::{Comparison, Difference};
use crate::engine::Context;
use crate::error::Result;
use crate::journal::{Check, Finding, Status, could_not_run, named};
use crate::kinds::merge::amendment::FORKED_AT;
use crate::kinds::merge::baseline::Shape;
use crate::kinds::merge::pipeline::Statement;
use crate::kinds::merge::sql::{at_stream, at_time};
use crate::kinds::merge::{Migration, check};
use crate::warehouse::{Client, instant, tally};

/// Time travel that is about to expire is not relied on.
const MARGIN: TimeDelta = TimeDelta::minutes(30);

/// A step that changes every part of a date and a time.
const MUCH_LATER: TimeDelta = TimeDelta::seconds(((400 * 24 + 1) * 60 + 1) * 60 + 1);

/// All that has been replayed so far. Each finding passes it on to the next, because time travel
/// expires, and a wrong row stays wrong.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Evidence {
    refreshes: u64,
    changes: u64,
    wrong_rows: u64,
    /// The columns that could not be compared, since they come from the clock or the like.
    left_out: Vec<String>,
    /// The data timestamps of the latest refreshes that are counted above.
    replayed: BTreeSet<DateTime<Utc>>,
    query_ids: Vec<String>,
    #[serde(skip)]
    samples: Vec<String>,
}

/// Some changes, and the rows before and after them.
#[derive(Clone)]
struct Batch {
    /// The `AT` clause of the changes.
    start: String,
    end: DateTime<Utc>,
    before: String,
    after: String,
}

/// The `changes` check, from the finding of `statement` among `findings`.
pub fn changes(findings: &[Finding]) -> Finding {
    let statement = findings.iter().find(|finding| finding.id == check::STATEMENT);
    let changes = statement.map_or(0, |finding| Evidence::of(finding).changes);
    let fault = named!(
        "no_change_compared",
        "nothing shows yet what the refreshes do; wait for a change, and run `observe` within a day of it"
    );
    let examined = format!("real changes that `statement` has compared: {changes}");
    Finding::new(check::CHANGES, examined, json!({ "changes": changes }))
        .fault_if(changes == 0, fault)
}

impl Evidence {
    fn of(finding: &Finding) -> Self {
        Self::deserialize(&finding.evidence).unwrap_or_default()
    }

    fn add(
        &mut self,
        end: DateTime<Utc>,
        changes: u64,
        (found, left_out): (Difference, Vec<String>),
    ) {
        self.replayed.insert(end);
        if self.replayed.len() > REPLAYS {
            self.replayed.pop_first();
        }
        let unmatched = found.unmatched.unwrap_or_default().into_iter().max().unwrap_or_default();
        self.wrong_rows += unmatched.max((!found.equal).into());
        (self.refreshes, self.changes) = (self.refreshes + 1, self.changes + changes);
        self.samples.extend(
            found.samples.iter().map(|it| it.describe(["the dynamic table", "the statement"])),
        );
        self.left_out.extend(left_out);
        self.left_out.sort();
        self.left_out.dedup();
        self.query_ids = found.query_ids;
    }

    fn into_finding(self) -> Finding {
        let Self { refreshes, changes, wrong_rows, left_out, .. } = &self;
        let mut examined =
            format!("against the statement (changes: {changes}, batches: {refreshes})");
        if !left_out.is_empty() {
            examined += &format!(", apart from {}", left_out.join(", "));
        }
        let finding = Finding {
            samples: self.samples.clone(),
            ..Finding::new(check::STATEMENT, examined, json!(self))
        };
        match refreshes {
            0 => Finding {
                status: Status::NotApplicable,
                detail: "no change has been merged yet".into(),
                ..finding
            },
            _ => finding
                .faults(*wrong_rows, named!("wrong_rows", "rows that it would not have left")),
        }
    }
}

impl Migration {
    /// The `statement` check. It covers the latest `limit` refreshes that had changes.
    pub(super) async fn check_the_statement(
        &self,
        cx: Context<'_>,
        limit: usize,
    ) -> Result<Finding> {
        let mut evidence =
            cx.replay.finding(check::STATEMENT).map(Evidence::of).unwrap_or_default();
        let replayed = self.replay_refreshes(cx, &mut evidence, limit).await;
        let nulls = match replayed {
            Ok(()) => self.count_forbidden_nulls(cx.client, &self.shape().target.columns).await,
            Err(error) => Err(error),
        };
        let finding = evidence.into_finding();
        Ok(match nulls {
            Ok(rows) => finding.faults(
                rows,
                named!("forbidden_nulls", "rows with a NULL that the table would have refused"),
            ),
            Err(error) => finding.fault_if(true, could_not_run(&error.into_obstacle()?)),
        })
    }

    /// How many rows of the dynamic table have a NULL in one of `columns` that takes none.
    pub async fn count_forbidden_nulls(&self, client: &Client, columns: &[Column]) -> Result<u64> {
        let strict = columns.iter().filter(|column| !column.nullable);
        let tests = Vec::from_iter(strict.map(|column| format!("{} IS NULL", column.name)));
        if tests.is_empty() {
            return Ok(0);
        }
        let sql = format!(
            "SELECT {} AS EMPTY_ROWS FROM {}",
            tally(tests.join(" OR ")),
            self.names.dynamic_table
        );
        Ok(client.read(&sql).await?.single()?.count("EMPTY_ROWS")?)
    }

    /// The check `changed_rows`: what the statement of `shape` would have made of the latest refreshes.
    pub async fn rows_changed_by(&self, client: &Client, shape: &Shape) -> Result<Finding> {
        const ID: Check = Check::CHANGED_ROWS;
        let (mut evidence, (mut batches, _)) =
            (Evidence::default(), self.batches(client, None).await?);
        self.replay_the_latest(client, &shape.statement, &mut batches, &mut evidence, REPLAYS)
            .await?;
        let Evidence { refreshes, changes, wrong_rows, .. } = evidence;
        if refreshes == 0 {
            let fault = named!("untried", "no recent refresh had changes to try the statement on");
            return Ok(Finding::inconclusive(ID, fault));
        }
        let examined =
            format!("the new statement, on the last {changes} changes in {refreshes} batches");
        let finding = Finding::new(ID, examined, json!(evidence));
        let fault = named!("rows_changed", "rows that it would have left otherwise");
        Ok(Finding { samples: evidence.samples, ..finding }.faults(wrong_rows, fault))
    }

    async fn replay_the_latest(
        &self,
        client: &Client,
        statement: &Statement,
        batches: &mut Vec<Batch>,
        evidence: &mut Evidence,
        limit: usize,
    ) -> Result<()> {
        for _ in 0..limit {
            let Some((batch, changes)) = self.take_latest_with_changes(client, batches).await?
            else {
                break;
            };
            if !evidence.replayed.contains(&batch.end)
                && let Some(found) = self.replay(client, statement, &batch).await?
            {
                evidence.add(batch.end, changes, found);
            }
        }
        Ok(())
    }

    async fn replay_refreshes(
        &self,
        Context { client, replay }: Context<'_>,
        evidence: &mut Evidence,
        limit: usize,
    ) -> Result<()> {
        let (shape, is_first) = (self.shape(), self.has_the_first_table());
        // An amendment's statement is meant to differ from the task's.
        let statement =
            shape.tasks_statement.as_ref().filter(|_| is_first).unwrap_or(&shape.statement);
        let has_the_backlog = is_first && self.require_the_same_stream(client).await.is_ok();
        let start = match has_the_backlog {
            true => Some(at_stream(&shape.stream.name)),
            false => replay.captured(&FORKED_AT)?.map(|at| at_time(&instant(at))),
        };
        let (mut batches, last) = self.batches(client, start).await?;
        self.replay_the_latest(client, statement, &mut batches, evidence, limit).await?;
        // With no refresh left to try, the whole backlog is tried as one batch. Other rows would
        // show only that batches matter, but the same rows are evidence.
        if let Some(last) = last.filter(|_| evidence.refreshes == 0 && has_the_backlog && limit > 1)
        {
            let (start, before) =
                (at_stream(&self.shape().stream.name), self.names.original.to_string());
            let backlog = Batch { start, before, ..last };
            if let Ok(changes @ 1..) = self.count_changes(client, &backlog.start, backlog.end).await
                && let Ok(Some(found)) = self.replay(client, statement, &backlog).await
                && found.0.equal
            {
                evidence.add(backlog.end, changes, found);
            }
        }
        Ok(())
    }

    /// The refreshes that time travel still reaches and that may have had changes,
    /// oldest first. Also the latest of all. `first_start` is the `AT` clause of the changes that the
    /// refresh after the backfill took, if it is known.
    async fn batches(
        &self,
        client: &Client,
        first_start: Option<String>,
    ) -> Result<(Vec<Batch>, Option<Batch>)> {
        let (shape, table) = (self.shape(), &self.names.dynamic_table);
        let days = shape.sources().chain([&shape.target]).map(|it| it.retention_days).min();
        let horizon =
            client.now().await? - TimeDelta::days(days.unwrap_or(1).max(1) as i64) + MARGIN;
        let sql = format!(
            "SELECT DATA_TIMESTAMP, REFRESH_END_TIME, REFRESH_TRIGGER, REFRESH_ACTION FROM {} \
             WHERE STATE = 'SUCCEEDED' AND DATA_TIMESTAMP >= {} ORDER BY 1",
            refresh_history(table),
            instant(horizon)
        );
        let (mut batches, mut last, mut previous) = (Vec::new(), None, None);
        for row in client.glance(&sql).await?.iter() {
            let end = row.timestamp("DATA_TIMESTAMP")?;
            let after = format!("{table}{}", at_time(&instant(row.timestamp("REFRESH_END_TIME")?)));
            let (start, before) = previous.take().unwrap_or_default();
            let batch = Batch { start, end, before, after: after.clone() };
            if !batch.before.is_empty() && row.optional("REFRESH_ACTION") != Some("NO_DATA") {
                batches.push(batch.clone());
            }
            previous = match row.optional("REFRESH_TRIGGER") {
                Some("CREATION") => first_start.clone().map(|start| (start, after)),
                _ => {
                    last = Some(batch);
                    Some((at_time(&instant(end)), after))
                }
            };
        }
        Ok((batches, last))
    }

    /// Removes the latest batch that has changes, and all after it. A refresh may run without any, so
    /// a long idle stretch is crossed by halving it.
    async fn take_latest_with_changes(
        &self,
        client: &Client,
        batches: &mut Vec<Batch>,
    ) -> Result<Option<(Batch, u64)>> {
        while let Some(batch) = batches.pop() {
            if let changes @ 1.. = self.count_changes(client, &batch.start, batch.end).await? {
                return Ok(Some((batch, changes)));
            }
            let mut busy = 0;
            while busy < batches.len() {
                let middle = (busy + batches.len()) / 2;
                match self.count_changes(client, &batches[middle].start, batch.end).await? {
                    0 => batches.truncate(middle),
                    _ => busy = middle + 1,
                }
            }
        }
        Ok(None)
    }

    fn changes_between(&self, start: &str, end: DateTime<Utc>) -> String {
        self.shape().changes(&format!("{start} END (TIMESTAMP => {})", instant(end)))
    }

    async fn count_changes(&self, client: &Client, start: &str, end: DateTime<Utc>) -> Result<u64> {
        let sql =
            format!("SELECT COUNT(*) AS CHANGED_ROWS FROM {}", self.changes_between(start, end));
        Ok(client.read(&sql).await?.single()?.count("CHANGED_ROWS")?)
    }

    /// How the rows after the batch differ from those of `statement`, and the columns that were left
    /// out. None if the clock decides them all.
    async fn replay(
        &self,
        client: &Client,
        statement: &Statement,
        batch: &Batch,
    ) -> Result<Option<(Difference, Vec<String>)>> {
        let shape = self.shape();
        let all = &shape.target.columns;
        let query = statement.with_tables(&statement.as_a_query(all), |table| match table {
            _ if *table == statement.target => format!("(SELECT * FROM {})", batch.before),
            _ if *table == shape.stream.name => self.changes_between(&batch.start, batch.end),
            lookup => format!("(SELECT * FROM {lookup}{})", at_time(&instant(batch.end))),
        });
        let [expected, later] = [batch.end, batch.end + MUCH_LATER]
            .map(|now| format!("(\n{}\n)", as_if_at(&query, now)));
        let (mut columns, mut left_out) = (all.clone(), Vec::new());
        if expected != later {
            let each = Vec::from_iter(all.iter().map(|column| vec![column.name.clone()]));
            let groups = Comparison::within(client, [&expected, &later], all, &[])
                .digests("'all'", &each)
                .await?;
            for [first, second] in groups.digests.values() {
                let varying = all
                    .iter()
                    .enumerate()
                    .filter(|(n, _)| first.hashes.get(*n) != second.hashes.get(*n));
                left_out.extend(varying.map(|(_, column)| column.name.to_string()));
            }
            columns.retain(|column| !left_out.contains(&column.name.to_string()));
        }
        if columns.is_empty() {
            return Ok(None);
        }
        let key =
            self.primary_key().iter().filter(|name| columns.iter().any(|it| it.name == **name));
        let key = Vec::from_iter(key.cloned());
        let comparison = Comparison::within(client, [&batch.after, &expected], &columns, &key);
        Ok(Some((comparison.run(self.plan.difference).await?, left_out)))
    }
}
