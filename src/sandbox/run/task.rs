//! Tasks, their graphs and their runs.

use std::collections::BTreeSet;

use uuid::Uuid;

use super::Run;
use super::create::Site;
use crate::sandbox::catalog::{Failure, Id, Instant, Kind, Object, Record, Task, TaskRun};
use crate::sandbox::query::DataType;
use crate::sandbox::refusal::{self, Result};
use crate::sandbox::schedule;
use crate::sandbox::scope::{Compute, Context};
use crate::sandbox::syntax::Options;
use crate::sandbox::syntax::ast::Path;

const DEFAULT_FAILURE_LIMIT: u32 = 10;
/// How often a task with a `WHEN` and no schedule looks at it.
const TRIGGER_INTERVAL: &str = "30 SECONDS";

/// Here no run overlaps another, takes long, is logged, or could succeed at a second attempt.
const WITHOUT_EFFECT: &str = "ALLOW_OVERLAPPING_EXECUTION OVERLAP_POLICY USER_TASK_TIMEOUT_MS \
    STATEMENT_TIMEOUT_IN_SECONDS USER_TASK_MANAGED_INITIAL_WAREHOUSE_SIZE TARGET_COMPLETION_INTERVAL \
    SERVERLESS_TASK_MIN_STATEMENT_SIZE SERVERLESS_TASK_MAX_STATEMENT_SIZE TASK_AUTO_RETRY_ATTEMPTS \
    USER_TASK_MINIMUM_TRIGGER_INTERVAL_IN_SECONDS LOG_LEVEL QUERY_TAG CONFIG";
/// These change what a task's SQL means, or when it runs.
const NOT_RUN: &str = "TIMEZONE DATE_INPUT_FORMAT TIME_INPUT_FORMAT TIMESTAMP_INPUT_FORMAT \
    ERROR_ON_NONDETERMINISTIC_MERGE FINALIZE";

impl Run<'_> {
    pub(super) fn task(
        &self,
        site: &Site,
        after: &[Path],
        condition: Option<String>,
        body: String,
    ) -> Result<Task> {
        let scope = self.scope().with(self.context_at(site));
        let mut task = Task { uuid: Uuid::new_v4(), condition, body, ..Task::default() };
        for path in after {
            let predecessor = scope.find_owned(&path.of(Kind::Task))?;
            if predecessor.parent != site.parent {
                return Err(refusal::invalid("the tasks of a graph must be in one schema"));
            }
            self.require_suspended_root(predecessor.id)?;
            task.after.push(predecessor.id);
        }
        if task.after.iter().map(|id| self.root_of(*id).id).collect::<BTreeSet<_>>().len() > 1 {
            return Err(refusal::invalid("a task graph has one root"));
        }
        Ok(task)
    }

    pub(super) fn set_on_task(&mut self, id: Id, options: &mut Options) -> Result<()> {
        self.require_suspended_root(id)?;
        let mut task = self.catalog[id].part::<Task>().clone();
        if options.has("WAREHOUSE") {
            let name = options.get::<Path>("WAREHOUSE")?.map(|path| path.of(Kind::Warehouse));
            let warehouse = name.map(|name| self.scope().find(&name)).transpose()?;
            task.warehouse = warehouse.map(|warehouse| warehouse.name.clone());
        }
        options.assign("SCHEDULE", &mut task.schedule)?;
        options.assign("SUSPEND_TASK_AFTER_NUM_FAILURES", &mut task.failure_limit)?;
        if task.warehouse.is_some() && options.has("USER_TASK_MANAGED_INITIAL_WAREHOUSE_SIZE") {
            return Err(refusal::invalid(
                "a task with a WAREHOUSE is not serverless, and takes no size",
            ));
        }
        for key in ["ERROR_INTEGRATION", "SUCCESS_INTEGRATION"] {
            self.name_an_integration(id, key, options)?;
        }
        for names in [WITHOUT_EFFECT, NOT_RUN] {
            options.keep(names, &mut self.catalog.edit(id).properties);
        }
        if let Some(schedule) = &task.schedule {
            schedule::next_run(schedule, self.catalog.clock.now())?;
            if !task.after.is_empty() {
                return Err(refusal::invalid("a task has a SCHEDULE or predecessors, not both"));
            }
        }
        *self.catalog.edit_part(id) = task;
        Ok(())
    }

    pub(super) fn editable_task(&mut self, id: Id) -> Result<&mut Task> {
        self.require_suspended_root(id)?;
        Ok(self.catalog.edit_part(id))
    }

    fn root_of(&self, id: Id) -> &Object {
        let object = &self.catalog[id];
        object.part::<Task>().after.first().map_or(object, |predecessor| self.root_of(*predecessor))
    }

    pub(super) fn require_suspended_root(&self, id: Id) -> Result<()> {
        let root = self.root_of(id);
        if !root.part::<Task>().started {
            return Ok(());
        }
        let message = format!(
            "Unable to update graph with root task {} since that root task is not suspended.",
            self.catalog.path_of(root)
        );
        Err(refusal::data("091421", "22000", message))
    }

    /// A task that loses its last predecessor is left standing alone, and suspended.
    pub(super) fn detach_successors(&mut self, id: Id) {
        for successor in self.select(Kind::Task, |it| it.part::<Task>().after.contains(&id)) {
            let task = self.catalog.edit_part::<Task>(successor);
            task.after.retain(|predecessor| *predecessor != id);
            task.started &= !task.after.is_empty();
        }
    }

    pub(super) fn suspend_task(&mut self, id: Id) -> Result<()> {
        if self.root_of(id).id != id {
            self.require_suspended_root(id)?;
        }
        let now = self.catalog.clock.tick();
        let task = self.catalog.edit_part::<Task>(id);
        if task.started {
            (task.started, task.next_run, task.suspended_on) = (false, None, Some(now));
        }
        Ok(())
    }

    pub(super) fn resume_task(&mut self, id: Id) -> Result<()> {
        if self.root_of(id).id != id {
            self.require_suspended_root(id)?;
        }
        self.runner(id)?;
        let now = self.catalog.clock.tick();
        let task = self.catalog.edit_part::<Task>(id);
        if !task.started {
            task.next_run = task.after.is_empty().then(|| next_run(task, now)).transpose()?;
            (task.started, task.resumed_on, task.failures_in_a_row) = (true, Some(now), 0);
        }
        Ok(())
    }

    /// The context in which a task runs, if its owner is entitled to run it.
    fn runner(&self, id: Id) -> Result<Context> {
        let object = &self.catalog[id];
        let warehouse = object.part::<Task>().warehouse.clone();
        let compute = warehouse.clone().map_or(Compute::Serverless, Compute::Warehouse);
        let owner = self.scope().with(Context::owner_of(self.catalog, object, compute));
        let (code, lacking) = match warehouse {
            _ if !owner.holds_on_account("EXECUTE TASK") => ("091089", "EXECUTE TASK".into()),
            None if !owner.holds_on_account("EXECUTE MANAGED TASK") => {
                ("091089", "EXECUTE MANAGED TASK".into())
            }
            Some(name) if owner.warehouse().is_none() => {
                ("091083", format!("USAGE on warehouse {name}"))
            }
            _ => return Ok(owner.context),
        };
        let message =
            format!("Cannot execute task, {lacking} privilege must be granted to owner role");
        Err(refusal::data(code, "23001", message))
    }

    pub(super) async fn execute_task(&mut self, path: &Path) -> Result<()> {
        let object = self.scope().find_with(&path.of(Kind::Task), "OPERATE")?;
        if !object.part::<Task>().after.is_empty() {
            return Err(refusal::invalid(format!("{path} is not a root task; execute its root")));
        }
        let id = object.id;
        self.runner(id)?;
        let now = self.catalog.clock.tick();
        self.run_graph(id, now, "EXECUTE_TASK").await
    }

    pub(super) async fn run_due_tasks(&mut self) -> Result<()> {
        let now = self.catalog.clock.now();
        let due_at = |object: &Object| object.part::<Task>().next_run.filter(|at| *at <= now);
        for id in self.select(Kind::Task, |object| due_at(object).is_some()) {
            // An earlier task may have suspended or dropped this one.
            let Some(scheduled_at) = self.catalog.get(id).and_then(due_at) else { continue };
            let task = self.catalog.edit_part::<Task>(id);
            task.next_run = next_run(task, now).ok();
            let origin = if task.schedule.is_some() { "SCHEDULE" } else { "TRIGGER" };
            self.save().await?;
            self.run_graph(id, scheduled_at, origin).await?;
        }
        Ok(())
    }

    /// Runs a root, then each started task all of whose started predecessors have succeeded.
    async fn run_graph(&mut self, root: Id, scheduled_at: Instant, origin: &str) -> Result<()> {
        let run = TaskRun::scheduled(self.catalog[root].part(), scheduled_at, origin);
        let mut succeeded = BTreeSet::new();
        // A task is younger than its predecessors, so this order runs them first.
        for id in self.select(Kind::Task, |object| self.root_of(object.id).id == root) {
            let Some(task) = self.catalog.get(id).map(Object::part::<Task>) else { continue };
            let is_done = |it: &Id| succeeded.contains(it);
            let is_settled = |it: &Id| is_done(it) || !self.catalog[*it].part::<Task>().started;
            let is_ready =
                task.started && task.after.iter().any(is_done) && task.after.iter().all(is_settled);
            if (id == root || is_ready) && self.run_task(id, run.clone()).await? {
                succeeded.insert(id);
            }
        }
        Ok(())
    }

    /// True if the task ran and succeeded. Its failure is an entry in its history, not an error.
    async fn run_task(&mut self, id: Id, mut run: TaskRun) -> Result<bool> {
        let started_at = self.catalog.clock.tick();
        let result = self.attempt(id).await;
        let now = self.catalog.clock.tick();
        if self.catalog.get(id).is_none() {
            return Ok(false);
        }
        (run.state, run.completed_at) = ("SKIPPED".into(), Some(now));
        if result != Ok(false) {
            (run.query_id, run.started_at) = (Some(Uuid::new_v4()), Some(started_at));
            run.error = result.as_ref().err().map(Failure::from);
            let task = self.catalog.edit_part::<Task>(id);
            task.failures_in_a_row = if result.is_ok() { 0 } else { task.failures_in_a_row + 1 };
            let limit = task.failure_limit.unwrap_or(DEFAULT_FAILURE_LIMIT);
            run.state = if result.is_ok() { "SUCCEEDED" } else { "FAILED" }.into();
            if task.next_run.is_some() && (1..=task.failures_in_a_row).contains(&limit) {
                self.suspend_task(id)?;
                run.state = "FAILED_AND_AUTO_SUSPENDED".into();
            }
        }
        self.catalog.record(id, Record::TaskRun(run));
        self.save().await.map(|()| result == Ok(true))
    }

    /// False if the task's condition did not hold.
    async fn attempt(&mut self, id: Id) -> Result<bool> {
        let runner = self.runner(id)?;
        let is_set = |key: &&str| self.catalog[id].properties.contains_key(*key);
        if let Some(key) = NOT_RUN.split_whitespace().find(is_set) {
            return Err(refusal::unsupported(format!("running a task that has {key}")));
        }
        let Task { condition, body, .. } = self.catalog[id].part::<Task>().clone();
        if let Some(condition) = condition {
            let (holds, reads) =
                self.scope().with(runner.clone()).evaluate(&condition, Some(DataType::Boolean))?;
            self.apply_side_effects(&reads);
            self.save().await?;
            if holds.text.as_deref() != Some("true") {
                return Ok(false);
            }
        }
        self.run_body(&body, Some(runner), Default::default()).await.map(|_| true)
    }
}

fn next_run(task: &Task, after: Instant) -> Result<Instant> {
    let trigger = task.condition.as_ref().map(|_| TRIGGER_INTERVAL);
    let schedule = task.schedule.as_deref().or(trigger).ok_or_else(|| {
        refusal::data(
            "091453",
            "22023",
            "Task should have a SCHEDULE, AFTER or WHEN to be resumed.",
        )
    })?;
    schedule::next_run(schedule, after)
}
