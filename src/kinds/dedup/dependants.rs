//! What a dedup migration does for other people's streams, tasks and dynamic tables.

use serde::{Deserialize, Serialize};

use super::{Dedup, Migration};
use crate::catalog::text::Code;
use crate::catalog::{self, Grant, Grantee, Kind, Scope, TaskCode, rewrite};
use crate::engine::Steps;
use crate::error::Result;
use crate::journal::{Finding, named};
use crate::steps;
use crate::steps::{
    Dependants, Securable, SetGrants, SetProcedureBody, SetTaskCode, SetTaskState, TaskExists,
    TaskRecord, UnlessStopped, Wanted, only_while,
};
use crate::warehouse::{Client, ObjectName};

/// As the baseline found them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Neighbours {
    pub dependants: Dependants,
    /// Other teams' streams on the table.
    pub streams: Vec<ObjectName>,
    /// Those who keep SELECT on the raw table, to consume a stream or to purge.
    pub keepers: Vec<Grantee>,
    /// Those of them that had it only through another role, and so are given it.
    pub borrowers: Vec<Grantee>,
    /// The code of V1's task, if other tasks run after it. It then refreshes the dynamic table.
    pub v1_code: Option<TaskCode>,
    pub purges: Vec<Purge>,
    /// The procedures by which those write to the table.
    pub procedures: Vec<PurgeProcedure>,
}

/// A task that writes to the table, and that the plan names.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Purge {
    pub task: TaskRecord,
    pub code: TaskCode,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PurgeProcedure {
    pub name: ObjectName,
    pub argument_types: String,
    pub body: String,
    pub ddl: String,
}

impl Migration {
    pub fn neighbours(&self) -> &Neighbours {
        &self.baseline.neighbours
    }

    pub fn lent_grants(&self) -> Vec<Grant> {
        self.neighbours().borrowers.iter().map(|role| Grant::of("SELECT", role.clone())).collect()
    }

    /// Every task that is suspended for the cutover, with the roots of graphs first.
    pub fn stopped_tasks(&self) -> Vec<&TaskRecord> {
        let purges = self.neighbours().purges.iter().map(|purge| &purge.task);
        let mut tasks = Vec::from_iter(self.baseline.shape.task.iter().chain(purges));
        tasks.sort_by_key(|task| task.root.is_some());
        tasks
    }

    /// Those of them that run again after the switch, each with its code before and after.
    pub fn handovers(&self) -> Vec<(&TaskRecord, [TaskCode; 2])> {
        let Neighbours { v1_code, purges, .. } = self.neighbours();
        let v1 = self.baseline.shape.task.iter().zip(v1_code);
        let v1 = v1.map(|(task, code)| (task, [code.clone(), self.refreshing(task, code)]));
        let purges = purges.iter().map(|it| (&it.task, [it.code.clone(), self.purging(it)]));
        let mut all = Vec::from_iter(v1.chain(purges));
        all.sort_by_key(|(task, _)| task.root.is_some());
        all
    }

    fn refresh_statement(&self) -> String {
        format!("ALTER DYNAMIC TABLE {} REFRESH", self.names.dynamic_table)
    }

    /// Nothing consumes V1's stream now, so a condition on it would always hold, until it went stale.
    fn refreshing(&self, task: &TaskRecord, code: &TaskCode) -> TaskCode {
        let stream = self.baseline.shape.stream.as_ref();
        let is_on_the_stream = |it: &String| {
            stream.is_some_and(|stream| Code::new(it, &task.name).mentions(&stream.name))
        };
        let condition = code.condition.clone().filter(|it| !is_on_the_stream(it));
        let has_no_trigger = task.root.is_none() && condition.is_none();
        let every_lag = format!("{} MINUTE", self.plan.dedup.target_lag.as_secs() / 60);
        let schedule = code.schedule.clone().or(has_no_trigger.then_some(every_lag));
        TaskCode { body: self.refresh_statement(), condition, schedule }
    }

    fn purging(&self, Purge { task, code }: &Purge) -> TaskCode {
        let body = self.aimed_at_the_raw_table(&code.body, &task.name);
        let body = match self.erase_from_history() {
            Some(erasure) => format!("BEGIN\n{body}\n;\n{erasure};\nEND"),
            None => body,
        };
        TaskCode { body, ..code.clone() }
    }

    pub fn aimed_at_the_raw_table(&self, code: &str, home: &ObjectName) -> String {
        rewrite::retarget(code, home, &self.names.table, &self.names.raw.name)
    }

    /// The `dependants` check, with what only this kind owes them.
    pub async fn check_dependants(&self, client: &Client) -> Result<Finding> {
        let (Neighbours { dependants, keepers, .. }, names) = (self.neighbours(), &self.names);
        let mut finding = dependants.check(client).await?;
        if !keepers.is_empty() {
            let on = format!("{} {}", Kind::Table, names.raw);
            let grants = catalog::grants_on(client, &on, &names.raw.database).await?;
            finding.detail += &format!("; {} roles must keep {}", keepers.len(), names.raw.name);
            for keeper in keepers.iter().filter(|it| grants.holders("SELECT").all(|has| has != *it))
            {
                let fault = named!("keeper_denied", "{} cannot read {}", keeper, names.raw.name);
                finding = finding.fault_if(true, fault);
            }
        }
        if self.baseline.shape.is_shared {
            let view = catalog::views(client, Scope::Named(&names.table)).await?.pop();
            finding.detail += "; the shared view must be secure";
            let fault = named!("not_secure", "it is not");
            finding = finding.fault_if(view.is_none_or(|view| !view.secure), fault);
        }
        Ok(finding)
    }
}

impl Dedup {
    pub fn suspend_tasks(&self) -> Steps {
        let tasks = self.stopped_tasks().into_iter().cloned();
        tasks.flat_map(|task| steps![SetTaskState { task, started: false }]).collect()
    }

    /// The steps that give the stopped tasks their work after the switch, and start them. Roots go
    /// last, since a child can change only while its root is suspended.
    pub fn hand_the_tasks_over(&self) -> Steps {
        let mut steps = self.rewrite_procedures(false);
        steps.extend(self.let_v1s_task_refresh());
        for (task, [from, to]) in self.handovers().into_iter().rev() {
            let mut own = steps![SetTaskCode { task: task.clone(), from, to }];
            if task.started {
                own.extend(steps![SetTaskState { task: task.clone(), started: true }]);
            }
            steps.extend(only_while(TaskExists(task.name.clone()), own));
        }
        steps
    }

    /// The steps that stop those tasks again, and give them their old code.
    pub fn take_the_tasks_back(&self) -> Steps {
        let mut steps = Steps::new();
        for (task, [to, from]) in self.handovers() {
            let stop = SetTaskState { task: task.clone(), started: false };
            let restore = SetTaskCode { task: task.clone(), from, to };
            steps.extend(only_while(TaskExists(task.name.clone()), steps![stop, restore]));
        }
        [steps, self.rewrite_procedures(true)].concat()
    }

    /// The steps that leave each stopped task as the baseline found it.
    pub fn restart_tasks(&self) -> Steps {
        let restart = |task: &TaskRecord| {
            let step = SetTaskState { task: task.clone(), started: task.started };
            match self.baseline.shape.task.as_ref().is_some_and(|v1| v1.name == task.name) {
                true => steps![step],
                false if !task.started => Steps::new(),
                false => only_while(TaskExists(task.name.clone()), steps![UnlessStopped(step)]),
            }
        };
        self.stopped_tasks().into_iter().rev().flat_map(restart).collect()
    }

    fn rewrite_procedures(&self, goes_back: bool) -> Steps {
        let step = |PurgeProcedure { name, argument_types, body, ddl }: &PurgeProcedure| {
            let mut bodies = [body.clone(), self.aimed_at_the_raw_table(body, name)];
            bodies.rotate_left(goes_back.into());
            let statement = rewrite::replacement_of_a_procedure(ddl, &bodies[1])?;
            let (name, argument_types) = (name.clone(), argument_types.clone());
            Some(steps![SetProcedureBody { name, argument_types, bodies, statement }])
        };
        self.neighbours().procedures.iter().filter_map(step).flatten().collect()
    }

    /// A task runs as its owner, who need not be the plan's.
    pub fn let_v1s_task_refresh(&self) -> Steps {
        let task =
            self.baseline.shape.task.as_ref().filter(|_| self.neighbours().v1_code.is_some());
        let owner = task.and_then(|task| task.grants.owner.clone());
        let Some(grantee) = owner.filter(|it| it.as_role() != Some(&self.plan.owner)) else {
            return Steps::new();
        };
        steps![SetGrants {
            name: named!(
                "grant_refresh",
                "let V1's task refresh {}",
                self.names.dynamic_table.name
            ),
            on: Securable::Owned(self.dynamic_table()),
            wanted: Wanted::Exactly(vec![Grant::of("OPERATE", grantee)]),
            expected: Vec::new(),
        }]
    }
}
