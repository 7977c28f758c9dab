//! Changing what a task runs, or a procedure that it calls.

use async_trait::async_trait;

use super::{Condition, TaskRecord};
use crate::catalog::{self, Scope, TaskCode};
use crate::engine::{Context, Probe, Step};
use crate::error::{Mismatch, Result};
use crate::journal::{Phase, StepName, named};
use crate::warehouse::{ObjectName, literal};

pub struct TaskExists(pub ObjectName);

#[async_trait]
impl Condition for TaskExists {
    async fn holds(&self, cx: Context<'_>) -> Result<bool> {
        let tasks = catalog::tasks(cx.client, Scope::Named(&self.0));
        Ok(!cx.client.with_every_role(tasks).await?.is_empty())
    }
}

/// Gives a suspended task other code. Code that someone else has written stops a migration, and is
/// left alone by a rollback.
pub struct SetTaskCode {
    pub task: TaskRecord,
    pub from: TaskCode,
    pub to: TaskCode,
}

impl SetTaskCode {
    fn statements(&self, now: &TaskCode) -> Vec<String> {
        let (from, to) = (&self.from, &self.to);
        let changes = [
            (now.body != to.body).then(|| format!("MODIFY AS {}", to.body)),
            (now.condition == from.condition && now.condition != to.condition).then(|| {
                to.condition
                    .as_ref()
                    .map_or("REMOVE WHEN".to_owned(), |it| format!("MODIFY WHEN {it}"))
            }),
            (now.schedule == from.schedule && now.schedule != to.schedule).then(|| {
                let set = |it| format!("SET SCHEDULE = {}", literal(it));
                to.schedule.as_ref().map_or("UNSET SCHEDULE".to_owned(), set)
            }),
        ];
        changes
            .into_iter()
            .flatten()
            .map(|it| format!("ALTER TASK {} {it}", self.task.name))
            .collect()
    }
}

#[async_trait]
impl Step for SetTaskCode {
    fn name(&self) -> StepName {
        named!("set_task_code", "change what {} runs", self.task.name.name)
    }

    fn preview(&self) -> Vec<String> {
        self.task.with_its_root_suspended(self.statements(&self.from))
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let now = self.task.read(cx.client).await?.code;
        let statements = match [&self.from.body, &self.to.body].contains(&&now.body) {
            true => self.statements(&now),
            false if cx.replay.phase() == Phase::RollingBack => Vec::new(),
            false => {
                let expected = "the body that the baseline saw; its DDL is in the journal";
                return Err(Mismatch::new(&self.task.name, expected, "another body").into());
            }
        };
        self.task.alter(cx.client, statements).await
    }
}

/// Replaces a procedure, on the same terms as [`SetTaskCode`].
pub struct SetProcedureBody {
    pub name: ObjectName,
    pub argument_types: String,
    /// The body that it has, and the one that `statement` gives it.
    pub bodies: [String; 2],
    pub statement: String,
}

#[async_trait]
impl Step for SetProcedureBody {
    fn name(&self) -> StepName {
        named!("set_procedure_body", "change what {}({}) runs", self.name, self.argument_types)
    }

    fn preview(&self) -> Vec<String> {
        vec![self.statement.clone()]
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let mut all = catalog::procedures(cx.client, &self.name.database).await?.into_iter();
        let found = all.find(|it| it.name == self.name && it.argument_types == self.argument_types);
        match found.map(|found| self.bodies.iter().position(|body| *body == found.body)) {
            Some(Some(0)) => Ok(Probe::Change(self.preview())),
            Some(None) if cx.replay.phase() != Phase::RollingBack => {
                let expected = "the body that the baseline saw; its DDL is in the journal";
                Err(Mismatch::new(&self.name, expected, "another body").into())
            }
            _ => Ok(Probe::Done),
        }
    }
}
