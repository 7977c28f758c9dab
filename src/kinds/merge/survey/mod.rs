//! Reads a pipeline and all around it, to decide whether it can be migrated and to take its baseline.

mod access;
mod later;
mod neighbours;

use chrono::TimeDelta;

use super::baseline::{Baseline, Shape, TableRecord};
use super::pipeline::{Named, Pipeline, Statement};
use super::plan::MergePlan;
use super::sql::at_stream;
use super::{Migration, Names};
use crate::catalog::{self, Definition, Kind, Scope, Users, text};
use crate::error::{Error, Result};
use crate::survey::Assessment;
use crate::warehouse::{Client, ObjectName, WarehouseError, code};

type Survey<'a> = crate::survey::Survey<'a, MergePlan>;

/// Parts of the names of the parameters that change what a statement makes of its rows.
const OF_MEANING: [&str; 7] = [
    "TIMEZONE",
    "_FORMAT",
    "TIMESTAMP_",
    "WEEK_",
    "TWO_DIGIT_",
    "NONDETERMINISTIC",
    "QUOTED_IDENTIFIERS",
];

/// Leaves the session acting as the plan's owner, if it can.
pub async fn assess(client: &Client, plan: &MergePlan) -> Result<Assessment<Baseline>> {
    let mut survey = Survey::new(client, plan);
    client.set_only_looking(true);
    let is_owner = survey.become_the_owner().await?;
    let read = client.with_every_role(survey.read()).await;
    let baseline = survey.attempt("table", &format!("reading {}", plan.table), read)?.flatten();
    if let Some(baseline) = baseline.as_ref().filter(|_| is_owner) {
        let tested = survey.test_access(baseline).await;
        survey.attempt("privileges", "testing the owner's privileges", tested)?;
        survey.compile_the_reads().await?;
        if !survey.is_refused_for_good() {
            let counted = survey.count_the_backlog(&baseline.shape).await;
            survey.attempt("stream", "reading the stream's changes", counted)?;
            let migration = Migration::unstarted(plan, baseline.clone());
            let create = migration.create_dynamic_table(&plan.table, &baseline.shape.stream.name);
            survey.forecast(&create).await?;
        }
    }
    client.set_only_looking(false);
    Ok(survey.conclude(baseline))
}

impl MergePlan {
    fn named(&self) -> Named<'_> {
        Named {
            task: self.task.as_ref(),
            stream: self.stream.as_ref(),
            statement: self.statement.as_ref(),
        }
    }
}

impl Survey<'_> {
    async fn read(&mut self) -> Result<Option<Baseline>> {
        let (client, plan, table) = (self.client, self.plan, &self.plan.table);
        let taken_at = self.start_the_clock().await?;
        if self.refuse_another_migrations_view().await? {
            return Ok(None);
        }
        let (target, size) = self.read_table(table).await?;
        self.refuse_taken_names(&Names::of(table).internal()).await?;
        let users = Users::read(client, &table.database).await?;
        let pipeline = Pipeline::read(client, &users, (table, &target.columns), plan.named()).await;
        let Some(pipeline) = self.attempt("pipeline", "reading the task", pipeline)? else {
            return Ok(None);
        };
        let Pipeline { job, procedures, stream, statement, tasks_statement, shape } = pipeline;

        let unreadable =
            || Error::refused(format!("the table of the stream {} is gone or hidden", stream.name));
        let (landing, _) = self.read_table(&stream.source().ok_or_else(unreadable)?).await?;
        let lookups = self.read_the_lookups(&statement, [&stream.name, landing.name()]).await?;
        let protection = self.protections(&[(Kind::Table, table)]).await?.pop().unwrap_or_default();
        for policy in &protection.policies {
            self.judge_policy(policy).await?;
        }
        let shares = self.shares_of(Kind::Table, table, true).await?;
        let shape = Shape {
            masking_tags: self.masking_tags(table, &protection).await?,
            future_grants: catalog::future_grants(client, table).await?,
            is_shared: !shares.is_empty(),
            readers: self.choose_readers(&target.grants.for_reading()).await?,
            task: self.record_task(&job.task, &users).await?,
            procedures: procedures.into_iter().map(|procedure| procedure.definition).collect(),
            stream: Definition {
                name: stream.name.clone(),
                ddl: catalog::ddl(client, "STREAM", &stream.name).await?,
                grants: self.grants_on("STREAM", &stream.name).await?,
            },
            is_append_only: stream.is_append_only,
            pipeline: shape,
            target,
            landing,
            lookups,
            protection,
            statement,
            tasks_statement,
        };
        if stream.stale {
            let text = format!(
                "{} is stale, so the table may lack changes; mend the pipeline first",
                stream.name
            );
            self.refuse("stream", text);
        }
        if size.rows == 0 {
            self.refuse(
                "table",
                "it is empty, so no check could pass; let the task merge some rows first",
            );
        }
        self.judge_the_pipeline(&shape);
        self.require_native_tables_by_default().await?;
        self.warn_of_metric_functions(table, "stay on the original table").await?;
        let dependants = self.record_dependants(&shape, &users, &shares).await?;
        self.refuse_other_users(&shape, &users);
        let (rows, bytes) = (size.rows, size.bytes);
        Ok(Some(Baseline { taken_at, rows, bytes, shape, dependants, descent: None, amends: None }))
    }

    /// The tables that `statement` reads, besides its stream and landing table.
    pub async fn read_the_lookups(
        &self,
        statement: &Statement,
        feed: [&ObjectName; 2],
    ) -> Result<Vec<TableRecord>> {
        let mut lookups = Vec::new();
        for name in statement.sources.iter().filter(|name| !feed.contains(name)) {
            lookups.push(self.read_table(name).await?.0);
        }
        Ok(lookups)
    }

    pub async fn read_table(&self, name: &ObjectName) -> Result<(TableRecord, catalog::Table)> {
        let client = self.client;
        let missing =
            || Error::refused(format!("{name} does not exist, or none of your roles can see it"));
        let object =
            catalog::objects(client, Scope::Named(name)).await?.pop().ok_or_else(missing)?;
        let Some(table) = catalog::table(client, name).await?.filter(|table| table.ordinary) else {
            let cause = format!(
                "{name} is not an ordinary table, and this kind migrates pipelines of no other"
            );
            return Err(Error::refused(cause));
        };
        let record = TableRecord {
            object,
            columns: catalog::columns(client, Kind::Table, name).await?,
            keys: catalog::keys(client, name).await?,
            grants: self.grants_on(Kind::Table, name).await?,
            transient: table.transient,
            change_tracking: table.change_tracking,
            retention_days: table.retention_days,
            cluster_by: table.cluster_by.clone(),
        };
        Ok((record, table))
    }

    pub async fn refuse_taken_names(&mut self, ours: &[ObjectName]) -> Result<()> {
        let family = Scope::Family(&self.plan.table);
        let objects = catalog::objects(self.client, family).await?.into_iter().map(|it| it.name);
        let streams = catalog::streams(self.client, family).await?.into_iter().map(|it| it.name);
        for name in objects.chain(streams).filter(|name| ours.contains(name)) {
            self.refuse(
                "names",
                format!("the migration needs the name {name}, which is taken; rename or drop that"),
            );
        }
        Ok(())
    }

    fn judge_the_pipeline(&mut self, shape: &Shape) {
        let task = &shape.task.name;
        let options = text::options_and_body(&shape.task.ddl, "TASK").unwrap_or_default().0;
        for pair in text::tokens(options).windows(2).filter(|pair| pair[1].is("=")) {
            let parameter = pair[0].text.to_uppercase();
            if OF_MEANING.iter().any(|part| parameter.contains(part)) {
                let text = format!(
                    "{task} sets {parameter}, which a refresh would not have; make the statement \
                     independent of it, and unset it"
                );
                self.refuse("tasks", text);
            }
        }
        if !shape.task.started {
            self.warn(
                "tasks",
                format!("{task} is suspended, and the dynamic table will refresh all the same"),
            );
        }
        if shape.tasks_statement.is_some() {
            let text = "it differs from the task's, and the check `statement` holds the refreshes to the task's";
            self.warn("statement", text);
        }
        self.require_enough_history(shape);
    }

    /// A refresh fails for good once the changes that it needs have expired.
    pub fn require_enough_history(&mut self, shape: &Shape) {
        let two_lags = TimeDelta::from_std(self.plan.target_lag * 2).unwrap_or(TimeDelta::MAX);
        let days = (two_lags - TimeDelta::seconds(1)).num_days().unsigned_abs() + 1;
        for source in shape.sources().filter(|source| source.retention_days < days) {
            let text = format!(
                "the refreshes and their checks need the history of {name} for twice the target lag; run \
                 `ALTER TABLE {name} SET DATA_RETENTION_TIME_IN_DAYS = {days}`",
                name = source.name()
            );
            self.refuse("retention", text);
        }
    }

    /// A stream that has yet to show its table's initial rows holds more than its offset says.
    async fn count_the_backlog(&mut self, shape: &Shape) -> Result<()> {
        let stream = &shape.stream.name;
        let sql = format!(
            "SELECT IN_STREAM, SINCE_OFFSET FROM (SELECT COUNT(*) AS IN_STREAM FROM {stream}) AS S \
             CROSS JOIN (SELECT COUNT(*) AS SINCE_OFFSET FROM {}) AS C",
            shape.changes(&at_stream(stream))
        );
        let rows = self.client.read(&sql).await?;
        if rows.single()?.count("IN_STREAM")? != rows.single()?.count("SINCE_OFFSET")? {
            let text = format!(
                "{stream} shows other rows than the changes since its offset, as one with \
                 SHOW_INITIAL_ROWS does at first; let the task run once"
            );
            self.refuse("stream", text);
        }
        Ok(())
    }

    /// Asks the account whether it takes the statement, which Snowflake leaves open for some functions.
    pub async fn forecast(&mut self, create: &str) -> Result<()> {
        let objection = match catalog::forecast(self.client, create).await {
            Ok(Some(forecast)) if forecast.is_expect_failure => {
                forecast.expect_failure_reason.unwrap_or_default()
            }
            Ok(Some(_)) => return Ok(()),
            Ok(None) => {
                let text = "the account does not say whether it takes the statement; `rehearse --in` finds out";
                self.warn("refresh", text);
                return Ok(());
            }
            Err(WarehouseError::Sql(error)) if error.code != code::CANCELLED => {
                error.message.replace('\n', " ")
            }
            Err(error) => return Err(error.into()),
        };
        let text = format!(
            "the account does not take the statement for a dynamic table ({objection}); give one that it \
             does take in the plan's `statement`"
        );
        self.refuse("refresh", text);
        Ok(())
    }
}
