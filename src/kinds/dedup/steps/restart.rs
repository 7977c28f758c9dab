//! Getting things going again: the pipes after a stop, and V1 at the end of a rollback.

use async_trait::async_trait;
use serde_json::json;

use crate::catalog::{self, Column, CopyStatement, Kind, Scope, text};
use crate::engine::{Context, Probe, Step, Steps};
use crate::error::{Error, Result};
use crate::files::start_pipes;
use crate::journal::{Check, Finding, Status, StepName, named};
use crate::kinds::dedup::{Dedup, Migration, check, names_of};
use crate::secrets::MASK;
use crate::steps::{Original, SetProperty};
use crate::warehouse::{Client, Ident, code, instant, list};

impl Migration {
    /// The steps that restart each pipe that can run: its `COPY` names the table as it is now, and
    /// no file would fail on a column.
    pub async fn restart_the_pipes_that_can_run(&self, cx: Context<'_>) -> Result<Steps> {
        let table = self.original().locate(cx.client).await?;
        let columns = catalog::columns(cx.client, Kind::Table, &table).await?;
        let mut feeds = Vec::new();
        for (feed, [before, after]) in self.feeds(true).into_iter().zip(&self.copies) {
            let copy = feed.record.identify(cx.client, &[before, after]).await?;
            feeds.extend((copy.target == table && self.can_load(&copy, &columns)).then_some(feed));
        }
        Ok(start_pipes(&feeds, feeds.len() == self.copies.len()))
    }

    /// Whether `copy` can load every file into a table with these columns. A half-moved key makes
    /// columns `NOT NULL` that the files may leave empty.
    fn can_load(&self, copy: &CopyStatement, columns: &[Column]) -> bool {
        let (baseline, present) = (&self.baseline.shape.columns, names_of(columns));
        let takes_every_file = |column: &Column| {
            let was_required = self.column(&column.name).is_some_and(|it| !it.nullable);
            column.nullable || column.default.is_some() || was_required && copy.fills(&column.name)
        };
        baseline.iter().all(|it| present.contains(&it.name) || !copy.fills(&it.name))
            && columns.iter().all(takes_every_file)
    }

    /// How to have V1 flag the rows that its stream has lost.
    fn how_to_flag_again(&self) -> String {
        let shape = &self.baseline.shape;
        let (Some(stream), Some(task)) = (&shape.stream, &shape.task) else {
            return "flag the rows loaded since the cutover".to_owned();
        };
        let is_append_only = text::tokens(&stream.ddl).iter().any(|token| token.is("APPEND_ONLY"));
        format!(
            "flag the rows loaded since the cutover. If V1 can take every row once more, run `CREATE OR \
             REPLACE STREAM {} COPY GRANTS ON TABLE {} APPEND_ONLY = {} SHOW_INITIAL_ROWS = TRUE`, and \
             then run `EXECUTE TASK {}`",
            stream.name,
            shape.source.name,
            is_append_only.to_string().to_uppercase(),
            task.name
        )
    }
}

fn how_to_make_again(ddl: &str) -> String {
    let advice = format!("run `{}`", ddl.trim());
    if ddl.contains(MASK) { format!("with its credentials for `{MASK}`, {advice}") } else { advice }
}

/// Turns change tracking off again, unless someone has put a stream on the table, which needs it.
pub struct StopTracking(pub Original);

impl StopTracking {
    fn step(&self) -> SetProperty {
        SetProperty {
            table: self.0.clone(),
            property: "CHANGE_TRACKING",
            read: |table| table.change_tracking,
            wanted: false,
        }
    }
}

#[async_trait]
impl Step for StopTracking {
    fn name(&self) -> StepName {
        self.step().name()
    }

    fn preview(&self) -> Vec<String> {
        self.step().preview()
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let table = self.0.locate(cx.client).await?;
        let streams =
            cx.client.with_every_role(catalog::streams(cx.client, Scope::Account)).await?;
        match streams.iter().any(|stream| stream.is_on(&table)) {
            true => Ok(Probe::Done),
            false => self.step().probe(cx).await,
        }
    }
}

/// Stops a rollback if V1's procedure, task or stream cannot work, and says how to mend each. It
/// runs before V1's task is resumed.
pub struct RequireV1(pub Dedup);

impl RequireV1 {
    async fn work_left(&self, client: &Client) -> Result<Vec<String>> {
        let (shape, mut left) = (&self.0.baseline.shape, Vec::new());
        if let Some(procedure) = &shape.procedure {
            match catalog::ddl(client, "PROCEDURE", &procedure.name).await {
                Err(error) if error.has_code(&[code::MISSING_OR_HIDDEN, code::MISSING]) => {
                    let (name, how) = (&procedure.name, how_to_make_again(&procedure.ddl));
                    left.push(format!("the procedure {name} is gone; {how}"));
                }
                found => drop(found?),
            }
        }
        if let Some(task) = &shape.task {
            let (name, how) = (&task.name, how_to_make_again(&task.ddl));
            match catalog::tasks(client, Scope::Named(name)).await?.pop() {
                None => left.push(format!("the task {name} is gone; {how}")),
                Some(found)
                    if found.created_on != task.created_on && found.started != task.started =>
                {
                    let statement = task.set(task.started);
                    left.push(format!(
                        "{name} is a new task; if it does V1's work, run `{statement}`"
                    ));
                }
                Some(_) => {}
            }
        }
        if let Some(stream) = &shape.stream {
            let state = match catalog::streams(client, Scope::Named(&stream.name)).await?.pop() {
                Some(found) if !found.stale => return Ok(left),
                Some(_) => "has gone stale",
                None => "is gone",
            };
            let (name, how) = (&stream.name, self.0.how_to_flag_again());
            left.push(format!("the stream {name} {state}; create it again, and {how}"));
        }
        Ok(left)
    }
}

#[async_trait]
impl Step for RequireV1 {
    fn name(&self) -> StepName {
        named!("require_v1", "check V1's objects")
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        match cx.client.with_every_role(self.work_left(cx.client)).await? {
            none if none.is_empty() => Ok(Probe::Done),
            left => Err(Error::refused(format!(
                "the table and its pipes are back, but V1 cannot work yet. What is left:\n  {}",
                left.join("\n  ")
            ))),
        }
    }
}

/// Runs the `unflagged` check, which looks for rows that are neither flagged nor in V1's stream. V1
/// learns of rows only from its stream, so it would never flag them. Such rows mean that someone
/// has recreated or consumed the stream.
pub struct RequireFlaggable(pub Dedup);

const ID: Check = check::UNFLAGGED;

impl RequireFlaggable {
    /// The condition on a row that V1 has not processed, if the columns can tell.
    fn is_unflagged(&self) -> Option<String> {
        let (migration, roles) = (&self.0, &self.0.plan.dedup.columns);
        let is_left_empty =
            |name: &Ident| migration.column(name).is_some_and(|it| it.default.is_none());
        let (flag, finished_at) = (&roles.duplicate_flag, &roles.finished_at);
        match [flag, finished_at].map(is_left_empty) {
            [true, _] => Some(format!("{flag} IS NULL")),
            [false, true] if migration.column(flag).is_some() => {
                Some(format!("{finished_at} IS NULL AND NOT {flag}"))
            }
            _ => None,
        }
    }

    async fn check(&self, client: &Client) -> Result<Finding> {
        let (migration, shape) = (&self.0, &self.0.baseline.shape);
        let Some(stream) = &shape.stream else {
            return Ok(Finding::not_applicable(ID, "V1 has no stream"));
        };
        let (stream, table, taken_at) =
            (&stream.name, &shape.source.name, migration.baseline.taken_at);
        let found = catalog::streams(client, Scope::Named(stream)).await?.pop();
        let is_new = found.is_none_or(|stream| stream.created_on > taken_at);
        let advice = format!("; {}", migration.how_to_flag_again());
        let Some(mut condition) = self.is_unflagged() else {
            let examined = format!(
                "no column tells which rows V1 has processed{}",
                if is_new { &advice } else { "" }
            );
            return Ok(Finding::new(ID, examined, json!({ "stream_is_new": is_new })).fault_if(
                is_new,
                named!(
                    "stream_remade",
                    "the stream was made again, and lacks the rows loaded before that"
                ),
            ));
        };
        let roles = &migration.plan.dedup.columns;
        // If the stream is the original one, an unflagged row from before the baseline is not the
        // migration's doing.
        if !is_new && migration.column(&roles.ingested_at).is_some() {
            condition += &format!(" AND {} >= {}", roles.ingested_at, instant(taken_at));
        }
        let (key, others) = (shape.key.columns(), [&roles.id, &roles.ingested_at].into_iter());
        let others = others.filter(|it| migration.column(it).is_some() && !key.contains(it));
        let identity = list(key.iter().chain(others));
        let query = format!(
            "SELECT COUNT(*) AS LOST_ROWS FROM (SELECT {identity} FROM {table} WHERE {condition} \
             MINUS SELECT {identity} FROM {stream})"
        );
        let rows = client.read(&query).await?;
        let lost = rows.single()?.count("LOST_ROWS")?;
        let evidence = json!({ "query": query, "query_id": rows.query_id });
        let mut finding =
            Finding::new(ID, format!("the unflagged rows, against {}", stream.name), evidence)
                .faults(
                    lost,
                    named!("never_flagged", "rows that the stream lacks, and V1 would never flag"),
                );
        finding.detail.extend((lost > 0).then_some(advice));
        Ok(finding)
    }
}

#[async_trait]
impl Step for RequireFlaggable {
    fn name(&self) -> StepName {
        named!("require_flaggable", "look for rows that V1 would never flag")
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        // Once the task runs again, a row can be out of the stream and not yet flagged.
        if cx.replay.finding(ID).is_some_and(|finding| finding.status != Status::Failed) {
            return Ok(Probe::Done);
        }
        Ok(Probe::judge(vec![Finding::or_could_not_run(ID, self.check(cx.client).await)?]))
    }
}
