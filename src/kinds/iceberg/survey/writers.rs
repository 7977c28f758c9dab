//! The tasks and pipes that write to the table.

use std::slice::from_ref;

use super::Survey;
use crate::catalog::{self, PipeStatus, Users};
use crate::error::Result;
use crate::kinds::iceberg::baseline::Shape;
use crate::warehouse::ObjectName;

impl Survey<'_> {
    /// Refuses running pipes that the baseline did not see. They would drop the files that arrive
    /// while the name changes hands.
    pub async fn refuse_new_pipes(&mut self, shape: &Shape, users: &Users) -> Result<()> {
        for pipe in users.pipes_into(from_ref(&self.plan.table)) {
            if shape.pipes.iter().all(|known| *known.name() != pipe.name)
                && catalog::pipe_status(self.client, &pipe.name).await?.is_running()
            {
                self.refuse(
                    "pipes",
                    format!("the pipe {} now loads the table; pause it", pipe.name),
                );
            }
        }
        Ok(())
    }

    /// `stopped` are those that an abandoned conversion found running.
    pub async fn record_writing_tasks(
        &mut self,
        shape: &mut Shape,
        users: &Users,
        stopped: &[ObjectName],
    ) -> Result<()> {
        let table = &self.plan.table;
        let jobs = users.jobs.iter().filter(|job| job.any_code(|code| code.writes(table)));
        let writers: Vec<_> = jobs.map(|job| &job.task).collect();
        for task in &writers {
            let record = self.record_task(task, users).await;
            let Some(mut record) =
                self.attempt("tasks", &format!("reading the task {}", task.name), record)?
            else {
                continue;
            };
            record.started |= stopped.contains(&record.name);
            // A root that also writes is stopped by its own step, so its child's step must not
            // resume it.
            if let Some(root) = record.root.as_mut() {
                root.started &= writers.iter().all(|writer| writer.name != root.name);
            }
            shape.tasks.push(record);
        }
        shape.tasks.sort_by_key(|task| task.root.is_some());
        Ok(())
    }

    /// Returns the health of each pipe that it records.
    pub async fn record_loading_pipes(
        &mut self,
        shape: &mut Shape,
        users: &Users,
        stopped: &[ObjectName],
    ) -> Result<Vec<PipeStatus>> {
        let mut health = Vec::new();
        for pipe in users.pipes_into(from_ref(&self.plan.table)) {
            let read = self.record_pipe(pipe).await;
            match self.attempt("pipes", &format!("reading the pipe {}", pipe.name), read)? {
                Some((record, status)) if status.is_running() || stopped.contains(&pipe.name) => {
                    shape.pipes.push(record.without_credentials());
                    health.push(status);
                }
                Some((_, PipeStatus { execution_state: state, .. })) => {
                    self.warn(
                        "pipes",
                        format!("the pipe {} is {state}, and is left so", pipe.name),
                    );
                }
                None => {}
            }
        }
        Ok(health)
    }
}
