//! Dropping V1 and all that was kept for a rollback. Each object is dropped before the objects that
//! it uses, so anything that is still in use when its turn comes is used by someone else.

use std::sync::Arc;

use async_trait::async_trait;

use crate::catalog::text::Code;
use crate::catalog::{self, Kind, Users};
use crate::engine::{Context, Probe, Step, Steps};
use crate::error::Result;
use crate::journal::{Check, Phase, StepName, named};
use crate::kinds::dedup::steps::name::ViewSource;
use crate::kinds::dedup::{Dedup, names_of, survey};
use crate::steps;
use crate::steps::{Discard, DropOwned, Leftover, WithRootSuspended, keep};
use crate::warehouse::{Client, Ident, ObjectName, list};

impl Dedup {
    pub fn retirement(&self) -> Steps {
        [self.opening(Phase::Retiring, false), self.discard_the_old()].concat()
    }

    /// The steps that drop all that this migration, and those that it amends, have kept.
    pub fn discard_the_old(&self) -> Steps {
        [
            steps![StillHealthy(self.clone())],
            self.descent.discard_the_superseded(),
            if self.descent.is_origin_retired { Steps::new() } else { self.discard_v1() },
            steps![DropOwned(self.marker())],
        ]
        .concat()
    }

    fn discard_v1(&self) -> Steps {
        let shape = &self.baseline.shape;
        let discard = |name: &ObjectName, what| Discard {
            name: name.clone(),
            what,
            baseline: self.descent.began_at,
            moved: Vec::new(),
        };
        let mut steps = Steps::new();
        if let Some(task) = &shape.task {
            let drop =
                DropTask { migration: self.clone(), task: discard(&task.name, Leftover::Task) };
            steps.extend(steps![WithRootSuspended { task: task.clone(), step: Arc::new(drop) }]);
        }
        if let Some(procedure) = &shape.procedure
            && let Some(name) = catalog::procedure_name(&procedure.name)
        {
            let (signature, ddl) = (procedure.name.clone(), procedure.ddl.clone());
            steps.extend(steps![discard(&name, Leftover::Procedure { signature, ddl })]);
        }
        if let Some(stream) = &shape.stream {
            steps.extend(steps![discard(&stream.name, Leftover::Stream)]);
        }
        for (_, column) in self.aside_renames() {
            steps.extend(steps![DropColumn { migration: self.clone(), column }]);
        }
        for table in &self.plan.dedup.retire_also {
            let what = self.baseline.retirees.as_ref().map_or(Leftover::UnrecordedTable, |all| {
                Leftover::Table(all.iter().find(|it| it.name == *table).map(|it| it.created_on))
            });
            steps.extend(steps![discard(table, what)]);
        }
        steps.extend(steps![discard(&self.names.oracle, Leftover::Owned(self.oracle())),]);
        steps
    }
}

/// Checks the refreshes, readers and pipes again before anything is dropped. A retirement may be
/// resumed long after the health sample that let it start.
struct StillHealthy(Dedup);

#[async_trait]
impl Step for StillHealthy {
    fn name(&self) -> StepName {
        named!("still_healthy", "check the new objects")
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let checks = [Check::REFRESH, Check::READERS, Check::PIPE];
        Ok(Probe::judge(self.0.run_checks(cx, &checks).await?))
    }
}

/// Drops V1's task, unless it has since been given other work.
struct DropTask {
    migration: Dedup,
    task: Discard,
}

#[async_trait]
impl Step for DropTask {
    fn name(&self) -> StepName {
        self.task.name()
    }

    fn preview(&self) -> Vec<String> {
        self.task.preview()
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let (plan, name) = (&self.migration.plan, &self.task.name);
        let look = async {
            let users = Users::read(cx.client, &name.database).await?;
            survey::other_work_of(cx.client, plan, &users, name).await
        };
        let other_work = cx.client.with_every_role(look).await?;
        if other_work.is_empty() {
            return self.task.probe(cx).await;
        }
        keep(cx.replay, format!("TASK {name}"), &format!("it {}", other_work.join(", and ")))
    }
}

/// Drops a column that was renamed aside, unless the new mechanism or another object still uses it.
struct DropColumn {
    migration: Dedup,
    column: Ident,
}

impl DropColumn {
    fn is_read_by_the_mechanism(&self) -> bool {
        let migration = &self.migration;
        [migration.create_dynamic_table(), migration.view_query(ViewSource::Winners)]
            .iter()
            .any(|sql| Code::new(sql, &migration.names.raw).mentions_column(&self.column))
    }

    async fn other_users(&self, client: &Client) -> Result<Vec<String>> {
        let names = &self.migration.names;
        let users = client.with_every_role(Users::read(client, &names.raw.database)).await?;
        let ours = self.migration.definitions();
        let others = (users.naming(&names.raw).into_iter())
            .filter(|(_, name, _)| !ours.relations.contains(name) && !ours.pipes.contains(name));
        // A view that selects `*` breaks when a column is dropped.
        let affected =
            others.filter(|(.., code)| code.mentions_column(&self.column) || code.selects_all());
        Ok(affected.map(|(kind, name, _)| format!("the {kind} {name}")).collect())
    }
}

#[async_trait]
impl Step for DropColumn {
    fn name(&self) -> StepName {
        named!("drop_column", "drop the column {}", self.column)
    }

    fn preview(&self) -> Vec<String> {
        let drop = format!("ALTER TABLE {} DROP COLUMN {}", self.migration.names.raw, self.column);
        if self.is_read_by_the_mechanism() { Vec::new() } else { vec![drop] }
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let (raw, column) = (&self.migration.names.raw, &self.column);
        if !names_of(&catalog::columns(cx.client, Kind::Table, raw).await?).contains(column) {
            return Ok(Probe::Done);
        }
        let users = match self.is_read_by_the_mechanism() {
            true => vec![format!("the view {}", self.migration.names.table)],
            false => self.other_users(cx.client).await?,
        };
        if users.is_empty() {
            return Ok(Probe::Change(self.preview()));
        }
        let reason = format!("it is still used by {}", list(users));
        keep(cx.replay, format!("COLUMN {raw}.{column}"), &reason)
    }
}
