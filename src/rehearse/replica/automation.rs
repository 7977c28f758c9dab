//! A stream, a procedure, and a task with the root of its graph.

use super::Replicator;
use crate::catalog::{Definition, Users, text};
use crate::error::Result;
use crate::rehearse::Gap;
use crate::rehearse::site::Site;
use crate::steps::TaskRecord;
use crate::warehouse::{Ident, ObjectName, Rows, WarehouseError, list};

/// What a task runs, so that it can be run at will, wherever the task stands in its graph.
#[derive(Clone)]
pub struct Routine {
    task: ObjectName,
    owner: Ident,
    body: String,
}

impl Routine {
    pub async fn run(&self, site: &Site) -> Result<Rows, WarehouseError> {
        site.change_as(&self.owner, &self.task, &self.body).await
    }
}

impl Replicator<'_> {
    pub async fn stream(&mut self, stream: &Definition<ObjectName>, on: &ObjectName) -> Result<()> {
        let name = &stream.name;
        let maker = self.maker(name, &stream.grants).await?;
        if let Some(why) = self.attempt(&maker, name, &stream.ddl).await? {
            let plain = format!("CREATE STREAM {name} ON TABLE {on} APPEND_ONLY = TRUE");
            self.site.change_as(&maker, name, &plain).await?;
            let detail = format!("{why}; an append-only stream stood in");
            self.gaps.push(Gap::new(format!("the stream {name}"), detail));
        }
        self.grant(format!("STREAM {name}"), &stream.grants.others).await
    }

    /// Gives the task's code, unless some of that is a stand-in.
    pub async fn automation(
        &mut self,
        procedure: Option<&Definition<String>>,
        task: Option<&TaskRecord>,
    ) -> Result<Option<Routine>> {
        let is_genuine = match procedure {
            Some(procedure) => self.procedure(procedure).await?,
            None => true,
        };
        let mut routine = None;
        if let Some(task) = task {
            let root = task.root.as_deref();
            if let Some(root) = root {
                self.task(root, None).await?;
            }
            routine = self.task(task, root).await?;
        }
        self.grant_inherited_roles().await?;
        Ok(routine.filter(|_| is_genuine))
    }

    /// Tasks that are known to write to `table`, and that change no row of it. Roots come first.
    pub async fn idle_writers(&mut self, tasks: &[TaskRecord], table: &ObjectName) -> Result<()> {
        let is_writer = |task: &TaskRecord| tasks.iter().any(|writer| writer.name == task.name);
        let roots = tasks.iter().filter_map(|task| task.root.as_deref());
        for task in roots.filter(|root| !is_writer(root)).chain(tasks) {
            let trigger = match &task.root {
                Some(root) => format!("AFTER {}", root.name),
                None => "SCHEDULE = '60 MINUTE'".to_owned(),
            };
            let body = match is_writer(task) {
                true => format!("DELETE FROM {table} WHERE FALSE"),
                false => "SELECT 1".to_owned(),
            };
            let ddl = format!("CREATE TASK {} {trigger} AS {body}", task.name);
            self.task(&TaskRecord { ddl, ..task.clone() }, task.root.as_deref()).await?;
        }
        if !tasks.is_empty() {
            let detail = "each kept its name, owner, grants and state, and changed no row";
            self.gaps.push(Gap::new("the tasks that write to it", detail));
        }
        self.grant_inherited_roles().await
    }

    /// The tasks that run straight after `parent`, with nothing to do.
    pub async fn successors(&mut self, parent: &TaskRecord) -> Result<()> {
        let users = Users::read(self.real, &parent.name.database);
        let users = self.real.with_every_role(users).await?;
        for name in users.successors_of(&parent.name) {
            let started = users.job(name).is_some_and(|job| job.task.started);
            let ddl = format!("CREATE TASK {name} AFTER {} AS SELECT 1", parent.name);
            let child = TaskRecord { name: name.clone(), started, ddl, ..parent.clone() };
            self.task(&child, Some(parent)).await?;
        }
        let detail = "each kept its name and state, and had nothing to do";
        self.gaps.push(Gap::new(format!("the tasks after {}", parent.name), detail));
        Ok(())
    }

    pub(super) async fn start_tasks(&self) -> Result<()> {
        let (children, roots): (Vec<_>, Vec<_>) =
            self.running_tasks.iter().partition(|name| self.tasks[name]);
        for name in children.into_iter().chain(roots) {
            self.run(&format!("ALTER TASK {name} RESUME")).await?;
        }
        Ok(())
    }

    /// False if it is a stand-in.
    async fn procedure(&mut self, procedure: &Definition<String>) -> Result<bool> {
        let signature = &procedure.name;
        let (name, types) = signature.rsplit_once('(').unwrap_or((signature, ""));
        let home = name.parse().unwrap_or_else(|_| self.file.plan.table.clone());
        let maker = self.maker(&home, &procedure.grants).await?;
        let refusal = self.attempt(&maker, &home, &procedure.ddl).await?;
        if let Some(why) = &refusal {
            let types = types.trim_end_matches(')').split_terminator(", ");
            let parameters = list(types.zip(1..).map(|(kind, n)| format!("ARGUMENT_{n} {kind}")));
            let idle = "RETURNS VARCHAR LANGUAGE SQL AS $$ BEGIN RETURN 'a stand-in'; END $$";
            let sql = format!("CREATE PROCEDURE {name}({parameters}) {idle}");
            self.site.change_as(&maker, &home, &sql).await?;
            let detail = format!("{why}; one that does nothing stood in");
            self.gaps.push(Gap::new(format!("the procedure {signature}"), detail));
        }
        self.grant(format!("PROCEDURE {signature}"), &procedure.grants.others).await?;
        Ok(refusal.is_none())
    }

    /// Copies it, unless that has been done. Gives its code, if the sandbox can read that.
    async fn task(
        &mut self,
        task: &TaskRecord,
        root: Option<&TaskRecord>,
    ) -> Result<Option<Routine>> {
        let name = &task.name;
        self.running_tasks.extend(task.started.then(|| name.clone()));
        if self.tasks.insert(name.clone(), root.is_some()).is_some() {
            return Ok(None);
        }
        let maker = self.maker(name, &task.grants).await?;
        let (options, body) = text::options_and_body(&task.ddl, "TASK").unwrap_or_default();
        if let Some(warehouse) = text::option(options, "WAREHOUSE").and_then(|it| it.parse().ok()) {
            self.warehouse(&warehouse).await?;
        }
        let mut keeps_body = true;
        if let Some(why) = self.attempt(&maker, name, &task.ddl).await? {
            let trigger = match root {
                Some(root) => format!("AFTER {}", root.name),
                None => "SCHEDULE = '60 MINUTE'".to_owned(),
            };
            let head = format!("CREATE TASK {name} {trigger} AS");
            keeps_body = self.attempt(&maker, name, &format!("{head} {body}")).await?.is_none();
            if !keeps_body {
                self.site.change_as(&maker, name, &format!("{head} SELECT 1")).await?;
            }
            let doing = if keeps_body { "the same body" } else { "nothing to do" };
            let detail = format!("{why}; one with {trigger} and {doing} stood in");
            self.gaps.push(Gap::new(format!("the task {name}"), detail));
        }
        self.grant(format!("TASK {name}"), &task.grants.others).await?;
        Ok(keeps_body.then(|| Routine { task: name.clone(), owner: maker, body: body.to_owned() }))
    }
}
