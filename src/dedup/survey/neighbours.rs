//! Which of the table's other users the cutover would break.

use super::{Names, Survey};
use crate::catalog::{self, Grantee, Job, Kind, Pipe, Users};
use crate::dedup::baseline::Shape;
use crate::dedup::{footprint, names_of};
use crate::engine::Result;
use crate::plan::DedupPlan;
use crate::warehouse::{Client, ObjectName, code, list};

/// The tables that a task writes to, apart from the plan's own.
#[derive(Default)]
pub struct OtherTables {
    /// Those with a duplicate flag.
    pub deduplicated: Vec<ObjectName>,
    plain: Vec<ObjectName>,
}

pub async fn other_tables_of(
    client: &Client,
    plan: &DedupPlan,
    users: &Users,
    task: &ObjectName,
) -> Result<OtherTables> {
    let (own, flag) = (footprint(plan), &plan.dedup.columns.duplicate_flag);
    let jobs = users.jobs.iter().filter(|job| job.task.name == *task);
    let written: Vec<_> = jobs.flat_map(Job::written).filter(|name| !own.contains(name)).collect();
    let mut others = OtherTables::default();
    for table in written {
        match catalog::columns(client, Kind::Table, &table).await {
            // Not every word after INTO or UPDATE is a table.
            Err(error) if error.has_code(&[code::MISSING_OR_HIDDEN, code::MISSING]) => {}
            Err(error) => return Err(error.into()),
            Ok(columns) if names_of(&columns).contains(flag) => others.deduplicated.push(table),
            Ok(_) => others.plain.push(table),
        }
    }
    Ok(others)
}

impl Survey<'_> {
    /// Refuses whatever uses the table and is not V1's, and whatever a view cannot carry.
    pub(super) async fn refuse_hazards(&mut self, shape: &Shape, users: &Users) -> Result<()> {
        let (raw, affected) = (Names::of(self.plan).raw, self.affected(&shape.source));
        let v1_stream = shape.stream.as_ref().map(|stream| &stream.name);
        for stream in
            users.streams_on(&affected).into_iter().filter(|stream| Some(&stream.name) != v1_stream)
        {
            self.refuse(
                "streams",
                format!(
                    "the stream {} would follow the table to {raw} and yield duplicates; drop \
                     it, or name it in `v1` if it is V1's",
                    stream.name
                ),
            );
        }
        for derived in users.derived_from(&affected).iter().filter(|derived| derived.stores_rows) {
            let (kind, name) = (derived.kind, derived.name);
            self.refuse(
                "dynamic_tables",
                format!(
                    "the {kind} {name} reads the table, and cannot read a view over a dynamic \
                     table; move or drop it first"
                ),
            );
        }
        let v1_task = shape.task.as_ref().map(|task| &task.name);
        if let Some(task) = v1_task {
            let others = other_tables_of(self.client, self.plan, users, task).await?;
            for table in others.plain {
                self.warn("tasks", format!("the task also writes to {table}, which stops with it"));
            }
            for table in others.deduplicated {
                let text = format!(
                    "the task {task} also deduplicates {table}, which would stop with it; give each \
                     table a task of its own"
                );
                self.refuse("tasks", text);
            }
        }
        for job in users.jobs.iter().filter(|job| Some(&job.task.name) != v1_task) {
            if job.any_code(|code| affected.iter().any(|table| code.writes(table))) {
                self.refuse(
                    "tasks",
                    format!(
                        "the task {} writes to the table, which becomes a view; change or drop \
                         it, or name it in `v1` if it is V1's",
                        job.task.name
                    ),
                );
            }
        }
        // A pipe that the baseline could not read has been refused already.
        let accounted = |pipe: &&Pipe| shape.pipes.iter().any(|record| *record.name() == pipe.name);
        if !self.has_refused("pipes") {
            for pipe in users.pipes_into(&affected).into_iter().filter(|pipe| !accounted(pipe)) {
                self.refuse(
                    "pipes",
                    format!(
                        "the pipe {} loads the table but is not among V1's, and would stop; add \
                         it to `v1.pipes`",
                        pipe.name
                    ),
                );
            }
        }
        for name in &affected {
            let kind = if *name == shape.source.name { Kind::Table } else { Kind::View };
            self.refuse_governance(kind, name, shape).await?;
        }
        Ok(())
    }

    async fn refuse_governance(
        &mut self,
        kind: Kind,
        name: &ObjectName,
        shape: &Shape,
    ) -> Result<()> {
        let mut strangers: Vec<_> = self
            .grants_on(kind, name)
            .await?
            .others
            .into_iter()
            .map(|grant| grant.grantee)
            .collect();
        strangers.retain(|grantee| matches!(grantee, Grantee::Other(_)));
        strangers.dedup();
        if !strangers.is_empty() {
            self.refuse(
                "shares",
                format!(
                    "{name} is granted to {}, and only grants to roles can be carried over; \
                     revoke that first",
                    list(strangers)
                ),
            );
        }
        let referenced = catalog::policies(self.client, kind, name).await;
        let referenced = self.attempt("policies", "looking for policies", referenced)?;
        let mut policies: Vec<_> = referenced.iter().flatten().map(ToString::to_string).collect();
        // Either source can miss some: one needs APPLY privileges, the other skips tag-based masking.
        if policies.is_empty() {
            policies.extend(
                shape
                    .columns
                    .iter()
                    .chain(shape.public_columns())
                    .find_map(|column| column.policy.clone()),
            );
        }
        if !policies.is_empty() {
            self.refuse("policies", format!("{name} has a masking or row access policy ({}), and a dynamic table would store what its owner sees for every reader", list(policies)));
        }
        Ok(())
    }
}
