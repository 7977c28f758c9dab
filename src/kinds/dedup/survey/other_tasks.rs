//! The tasks that run after V1's, and those that purge the table.

use super::{Names, Survey};
use crate::catalog::text::Code;
use crate::catalog::{self, Grantee, Job, StoredProcedure, Users, rewrite};
use crate::error::Result;
use crate::kinds::dedup::baseline::Shape;
use crate::kinds::dedup::dependants::{Neighbours, Purge, PurgeProcedure};
use crate::warehouse::ObjectName;

impl Survey<'_> {
    pub(super) async fn record_tasks(
        &mut self,
        found: &mut Neighbours,
        shape: &mut Shape,
        users: &Users,
    ) -> Result<()> {
        let (named, affected) = (&self.plan.dependants.tasks, self.affected(&shape.source));
        let v1 = shape.task.as_ref().and_then(|task| users.job(&task.name)).map(|job| &job.task);
        let is_a_purge = |job: &&Job| {
            let name = &job.task.name;
            named.contains(name)
                && job.writes_any(&affected)
                && v1.is_none_or(|v1| v1.name != *name)
        };
        let purges = Vec::from_iter(users.jobs.iter().filter(is_a_purge));
        let mut stopped = Vec::from_iter(purges.iter().map(|job| &job.task.name));
        self.warn_of_needless_names("tasks", named, &stopped);
        for job in &purges {
            let recorded = self.record_purge(found, shape, job, users).await;
            self.attempt("tasks", &format!("reading the task {}", job.task.name), recorded)?;
        }
        stopped.extend(v1.map(|task| &task.name));
        let mut described = stopped.clone();
        if let Some(v1) = v1.filter(|task| task.started)
            && let children = users.successors_of(&v1.name)
            && !children.is_empty()
        {
            let fate = format!(
                "runs after {}, which refreshes the new table from the switch on",
                v1.name.name
            );
            found
                .dependants
                .fates
                .extend(children.iter().map(|it| format!("the task {it} {fate}")));
            found.v1_code = Some(v1.code.clone());
            found.dependants.running_tasks.push(v1.name.clone());
            if v1.code.condition.is_some() {
                let text = format!(
                    "{} loses any condition on V1's stream, so the tasks after it also run when \
                     nothing has been loaded",
                    v1.name
                );
                self.warn("tasks", text);
            }
            described.extend(children);
        }
        let sources = found.dependants.with_views(&affected);
        found.dependants.note_reading_tasks(users, &sources, &described);
        // A root that is stopped by its own step must not be resumed by its child's.
        let records = shape.task.iter_mut().chain(found.purges.iter_mut().map(|it| &mut it.task));
        for root in records.filter_map(|record| record.root.as_mut()) {
            root.started &= !stopped.contains(&&root.name);
        }
        Ok(())
    }

    async fn record_purge(
        &mut self,
        found: &mut Neighbours,
        shape: &Shape,
        job: &Job,
        users: &Users,
    ) -> Result<()> {
        let (names, name) = (Names::of(self.plan), &job.task.name);
        let task = self.record_task(&job.task, users).await?;
        let is_ours =
            task.grants.owner.as_ref().and_then(Grantee::as_role) == Some(&self.plan.owner);
        if let Some(objection) = self.objection_to_purging(job, shape, is_ours) {
            self.refuse("tasks", format!("the task {name} {objection}"));
        }
        self.require_retargetable(&job.task.code.body, name);
        for procedure in job.reached(users) {
            let is_known = found.procedures.iter().any(|known| {
                (&known.name, &known.argument_types) == (&procedure.name, &procedure.argument_types)
            });
            if !is_known && Code::new(&procedure.body, &procedure.name).writes(&names.table) {
                found.procedures.push(self.record_procedure(procedure).await?);
            }
        }
        if let Some(owner) = &task.grants.owner {
            self.keep_on_the_raw_table(found, shape, owner, name).await?;
        }
        let history =
            names.history.map(|it| format!(", and then erases the same rows from {}", it.name));
        found.dependants.fates.push(format!(
            "the task {name} is suspended until the switch; from then on it writes to {}{}",
            names.raw.name,
            history.unwrap_or_default()
        ));
        let text = format!(
            "if {name} removes a key's winning row and leaves an older one, readers will get that \
             older row; have it remove whole keys, or the oldest rows first"
        );
        self.warn("tasks", text);
        found.dependants.running_tasks.extend(task.started.then(|| name.clone()));
        found.purges.push(Purge { task, code: job.task.code.clone() });
        Ok(())
    }

    fn objection_to_purging(&self, job: &Job, shape: &Shape, is_ours: bool) -> Option<String> {
        let (roles, affected) = (&self.plan.dedup.columns, self.affected(&shape.source));
        let mut writes = job.statements();
        writes.retain(|it| affected.iter().any(|table| it.writes(table)));
        let mut of_v1 = [&roles.duplicate_flag, &roles.finished_at].into_iter();
        if writes.iter().any(|it| ["ALTER", "CREATE"].iter().any(|verb| it.has(verb))) {
            Some(
                "alters or replaces the table, which the new objects would not survive; drop it"
                    .into(),
            )
        } else if let Some(column) =
            of_v1.find(|it| writes.iter().any(|code| code.mentions_column(it)))
        {
            Some(format!("goes by {column}, which new rows will not get; change or drop it"))
        } else {
            (self.plan.dedup.mechanism.history_table_suffix().is_some() && !is_ours).then(|| {
                format!("must erase from the history table too, so {} must own it", self.plan.owner)
            })
        }
    }

    async fn record_procedure(&mut self, procedure: &StoredProcedure) -> Result<PurgeProcedure> {
        let StoredProcedure { name, argument_types, body } = procedure.clone();
        let (signature, owner) = (format!("{name}({argument_types})"), &self.plan.owner);
        let ddl = catalog::ddl(self.client, "PROCEDURE", &signature).await?;
        let grants = self.grants_on("PROCEDURE", &signature).await?;
        if grants.owner.as_ref().and_then(Grantee::as_role) != Some(owner) {
            let text = format!(
                "the procedure {signature} writes to the table and must be replaced, which would take \
                 it from its owner; give it to {owner}"
            );
            self.refuse("tasks", text);
        } else if rewrite::replacement_of_a_procedure(&ddl, &body).is_none() {
            self.refuse(
                "tasks",
                format!("the definition of the procedure {signature} cannot be read"),
            );
        }
        self.require_retargetable(&body, &name);
        Ok(PurgeProcedure { name, argument_types, body, ddl })
    }

    fn require_retargetable(&mut self, code: &str, object: &ObjectName) {
        let Names { table, raw, .. } = Names::of(self.plan);
        if Code::new(&rewrite::retarget(code, object, &table, &raw.name), object).writes(&table) {
            let text = format!(
                "{object} names the table in a way that cannot be pointed at {}; write the name \
                 straight after DELETE FROM or UPDATE",
                raw.name
            );
            self.refuse("tasks", text);
        }
    }
}
