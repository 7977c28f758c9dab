//! Suspending and resuming a task, alone or inside a graph.

use std::sync::Arc;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::catalog::{self, Grants, Scope, Task};
use crate::engine::{Context, Probe, Step};
use crate::error::{Mismatch, Result};
use crate::journal::{CaptureKey, Phase, StepName, named};
use crate::warehouse::{Client, ObjectName};

/// A task as the baseline found it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskRecord {
    pub name: ObjectName,
    pub created_on: DateTime<Utc>,
    pub started: bool,
    pub ddl: String,
    pub grants: Grants,
    /// The root of its graph, if it is a child.
    pub root: Option<Box<TaskRecord>>,
}

impl TaskRecord {
    pub async fn read(&self, client: &Client) -> Result<Task> {
        let task = catalog::tasks(client, Scope::Named(&self.name)).await?.pop();
        task.ok_or_else(|| {
            Mismatch::new(&self.name, "a task; its DDL is in the journal", "none").into()
        })
    }

    /// The name of the [`SetTaskState`] that starts or stops it.
    pub fn step_name(&self, started: bool) -> StepName {
        match started {
            true => named!("resume", "resume {}", self.name.name),
            false => named!("suspend", "suspend {}", self.name.name),
        }
    }

    pub fn set(&self, started: bool) -> String {
        format!("ALTER TASK {} {}", self.name, if started { "RESUME" } else { "SUSPEND" })
    }

    /// `statements`, between those that suspend and resume a root that was running.
    pub fn with_its_root_suspended(&self, statements: Vec<String>) -> Vec<String> {
        match self.root.as_ref().filter(|root| root.started && !statements.is_empty()) {
            Some(root) => [vec![root.set(false)], statements, vec![root.set(true)]].concat(),
            None => statements,
        }
    }

    /// The next thing to do so that `statements` change this task. A child can change only while its
    /// root is suspended, so the root is suspended first. With no statement left, it is put back as
    /// the baseline found it.
    pub async fn alter(&self, client: &Client, statements: Vec<String>) -> Result<Probe> {
        let Some(record) = &self.root else { return Ok(Probe::change(statements)) };
        let root = record.read(client).await?;
        match (statements.is_empty(), root.started) {
            (true, false) if record.started => Ok(Probe::change([record.change(&root, true)?])),
            (true, _) => Ok(Probe::Done),
            (false, true) => Ok(Probe::change([record.change(&root, false)?])),
            // A run of the graph that has begun would still start the child.
            (false, false) if catalog::runs_in_flight(client, &root, true).await? > 0 => {
                Ok(Probe::Wait(format!("waiting for the graph of {} to finish its run", root.name)))
            }
            (false, false) => Ok(Probe::Change(statements)),
        }
    }

    /// Like [`Self::set`], but only for the very task that the baseline saw.
    fn change(&self, found: &Task, started: bool) -> Result<String> {
        if found.created_on != self.created_on {
            let expected = format!(
                "the task created {}, or `{}` run by hand",
                self.created_on,
                self.set(started)
            );
            let found = format!("a task created {}", found.created_on);
            return Err(Mismatch::new(&self.name, expected, found).into());
        }
        Ok(self.set(started))
    }
}

/// Suspends or resumes a task, and after suspending it waits for any run to finish.
pub struct SetTaskState {
    pub task: TaskRecord,
    pub started: bool,
}

#[async_trait]
impl Step for SetTaskState {
    fn name(&self) -> StepName {
        self.task.step_name(self.started)
    }

    fn preview(&self) -> Vec<String> {
        let statement = self.task.started.then(|| self.task.set(self.started));
        self.task.with_its_root_suspended(Vec::from_iter(statement))
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let (client, task) = (cx.client, self.task.read(cx.client).await?);
        let change = (task.started != self.started).then(|| self.task.change(&task, self.started));
        let probe = self.task.alter(client, Vec::from_iter(change.transpose()?)).await?;
        // On the route, the phase that suspended it has waited for its last run.
        let is_known_idle = cx.replay.phase().is_on_the_route()
            && cx.replay.has_just_begun_its_phase()
            && cx.replay.phase() != Phase::Suspend
            && !cx.replay.has_sent_in_this_phase(&self.name().id);
        let may_be_running = probe.is_done() && !self.started && !is_known_idle;
        if may_be_running && catalog::runs_in_flight(client, &task, false).await? > 0 {
            return Ok(Probe::Wait(format!("waiting for {} to finish its run", task.name)));
        }
        Ok(probe)
    }
}

/// Runs a step that changes `task`, with the root of its graph briefly suspended. A child task can
/// change only while its root is suspended.
pub struct WithRootSuspended {
    pub task: TaskRecord,
    pub step: Arc<dyn Step>,
}

#[async_trait]
impl Step for WithRootSuspended {
    fn name(&self) -> StepName {
        self.step.name()
    }

    fn preview(&self) -> Vec<String> {
        self.task.with_its_root_suspended(self.step.preview())
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let probe = self.step.probe(cx).await?;
        let Some(record) = &self.task.root else { return Ok(probe) };
        let Some(root) = catalog::tasks(cx.client, Scope::Named(&record.name)).await?.pop() else {
            return Ok(probe);
        };
        // Weeks have passed since the baseline, so the root goes back to how it is found now.
        let key = named!("was_running", "{} was running", root.name);
        match (probe, root.started, cx.replay.has_captured(&key)) {
            (Probe::Change(_), true, false) => {
                let summary = format!("{} is running, and will be resumed", root.name.name);
                Probe::capture(cx.replay, &key, summary, &true)
            }
            (Probe::Change(_), true, true) => Ok(Probe::Change(vec![record.set(false)])),
            (Probe::Done, false, true) => Ok(Probe::Change(vec![record.set(true)])),
            (probe, ..) => Ok(probe),
        }
    }
}

/// The key of the tasks that others had suspended or dropped when the rollback began.
const STOPPED_TASKS: CaptureKey<Vec<ObjectName>> =
    named!("stopped_tasks", "tasks that others have stopped");

/// Records the tasks that others have stopped since the migration restarted them, so that the
/// rollback does not resume them.
pub struct NoteStoppedTasks(pub Vec<TaskRecord>);

#[async_trait]
impl Step for NoteStoppedTasks {
    fn name(&self) -> StepName {
        named!("note_stopped_tasks", "record the tasks that are stopped")
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let (replay, tasks) = (cx.replay, &self.0);
        // Once this rollback has suspended a task, a stopped task may be its own doing.
        let has_begun = replay.lost_ledger.is_some()
            || tasks.iter().any(|task| {
                replay.sent_in(&task.step_name(false).id).contains(&Phase::RollingBack)
            });
        if tasks.is_empty() || has_begun || replay.has_captured(&STOPPED_TASKS) {
            return Ok(Probe::Done);
        }
        let mut stopped = Vec::new();
        for task in tasks {
            let found = catalog::tasks(cx.client, Scope::Named(&task.name)).await?.pop();
            stopped.extend(found.is_none_or(|it| !it.started).then(|| task.name.clone()));
        }
        let summary = format!("{} tasks are suspended or gone, and stay so", stopped.len());
        Probe::capture(replay, &STOPPED_TASKS, summary, &stopped)
    }
}

/// Suspends or resumes a task, unless [`NoteStoppedTasks`] has recorded that others stopped it.
pub struct UnlessStopped(pub SetTaskState);

#[async_trait]
impl Step for UnlessStopped {
    fn name(&self) -> StepName {
        self.0.name()
    }

    fn preview(&self) -> Vec<String> {
        self.0.preview()
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let stopped: Vec<ObjectName> = cx.replay.captured(&STOPPED_TASKS)?.unwrap_or_default();
        if stopped.contains(&self.0.task.name) { Ok(Probe::Done) } else { self.0.probe(cx).await }
    }
}
