//! Recording the tasks and pipes that a migration will stop.

use std::ops::Deref;

use super::Survey;
use crate::catalog::{self, Kind, Pipe, PipeStatus, Task, Users};
use crate::error::{Error, Result};
use crate::files::{PipeRecord, Selection};
use crate::plan::Common;
use crate::secrets::masked;
use crate::steps::TaskRecord;
use crate::warehouse::list;

impl<P: Deref<Target = Common>> Survey<'_, P> {
    pub async fn record_task(&mut self, task: &Task, users: &Users) -> Result<TaskRecord> {
        let tasks = || users.jobs.iter().map(|job| &job.task);
        let mut root = task;
        while let Some(parent) = root.predecessors.first() {
            let hidden = || {
                Error::refused(format!(
                    "{} runs after {parent}, which none of your roles can see",
                    root.name
                ))
            };
            root = tasks().find(|task| task.name == *parent).ok_or_else(hidden)?;
        }
        let children = list(
            tasks()
                .filter(|other| other.predecessors.contains(&task.name))
                .map(|child| &child.name),
        );
        if root.name == task.name && !children.is_empty() {
            self.warn(
                "tasks",
                format!(
                    "{} is the root of a graph: while it is suspended, nothing starts {children}",
                    task.name
                ),
            );
        }
        let mut record = self.task_record(task).await?;
        if root.name != task.name {
            record.root = Some(Box::new(self.task_record(root).await?));
        }
        Ok(record)
    }

    async fn task_record(&self, task: &Task) -> Result<TaskRecord> {
        Ok(TaskRecord {
            name: task.name.clone(),
            created_on: task.created_on,
            started: task.started,
            ddl: masked(&catalog::ddl(self.client, "TASK", &task.name).await?),
            grants: self.grants_on("TASK", &task.name).await?,
            root: None,
        })
    }

    pub async fn record_pipe(&self, pipe: &Pipe) -> Result<(PipeRecord, PipeStatus)> {
        let (client, name) = (self.client, &pipe.name);
        let mut record = PipeRecord {
            pipe: pipe.clone(),
            ddl: catalog::ddl(client, "PIPE", name).await?,
            grants: self.grants_on(Kind::Pipe, name).await?,
            parameters: catalog::pipe_parameters(client, name).await?,
            stage_url: String::new(),
            tags: Vec::new(),
        };
        let copy = record.copy()?;
        Selection::new(&copy, self.plan.files.as_deref())?;
        let no_stage = || {
            Error::refused(format!(
                "{name} reads the stage {}, which does not exist or is hidden from you",
                copy.stage
            ))
        };
        record.stage_url = catalog::stage_url(client, &copy.stage).await?.ok_or_else(no_stage)?;
        Ok((record, catalog::pipe_status(client, name).await?))
    }
}
