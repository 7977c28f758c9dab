//! The privileges that a dedup migration needs.

use super::Survey;
use crate::catalog::{Grantee, Grants};
use crate::error::Result;
use crate::kinds::dedup::baseline::{Baseline, Shape};
use crate::survey::Needs;
use crate::warehouse::ObjectName;

impl Survey<'_> {
    /// Runs as the owner alone.
    pub async fn test_access(&mut self, baseline: &Baseline) -> Result<()> {
        let shape = &baseline.shape;
        self.require_ownership(shape);
        self.require(self.needs(baseline)?).await?;
        self.require_an_exempt_owner(shape).await?;
        for (_, problem) in self.untestable(&shape.readers).await? {
            let advice = "mend that, or list the roles to test in `readers`";
            self.warn("readers", format!("{problem}, so `readers` will fail; {advice}"));
        }
        Ok(())
    }

    /// Requires the plan's owner to own already whatever it will replace, since it will own the
    /// replacement.
    fn require_ownership(&mut self, shape: &Shape) {
        let owner = Grantee::Role(self.plan.owner.clone());
        let mut objects: Vec<(&ObjectName, &Grants)> = vec![(&shape.source.name, &shape.grants)];
        objects.extend(shape.view.iter().map(|view| (&self.plan.table, &view.grants)));
        objects.extend(shape.pipes.iter().map(|record| (record.name(), &record.grants)));
        for (name, grants) in
            objects.into_iter().filter(|(_, grants)| grants.owner.as_ref() != Some(&owner))
        {
            let actual =
                grants.owner.as_ref().map_or("another role".to_owned(), ToString::to_string);
            self.refuse("privileges", format!("{actual} has OWNERSHIP of {name}, and the plan's owner is {}; change one or the other", self.plan.owner));
        }
        for future in shape
            .future_grants
            .iter()
            .filter(|future| future.grant.privilege == "OWNERSHIP" && future.grant.grantee != owner)
        {
            let (kind, taker) = (future.kind, &future.grant.grantee);
            self.refuse(
                "schema",
                format!(
                    "a future grant gives OWNERSHIP of every new {kind} to {taker}, so the \
                     migration would lose its own objects"
                ),
            );
        }
    }

    fn needs(&self, Baseline { shape, neighbours, .. }: &Baseline) -> Result<Needs> {
        let (mut needs, schema) = (Needs::of(self.plan), self.plan.table.schema_path());
        needs.add(format!("SCHEMA {schema}"), &["CREATE VIEW", "CREATE DYNAMIC TABLE"]);
        for pipe in &shape.pipes {
            // A pipe that already loads the raw table may stay as it is.
            if shape.view.is_none() || !self.plan.dedup.rename_aside.is_empty() {
                needs.add_to_recreate(pipe);
            }
            needs.add_to_read_the_stage_of(pipe)?;
        }
        shape.task.iter().for_each(|task| needs.add_to_operate(task, &self.plan.owner));
        neighbours.purges.iter().for_each(|it| needs.add_to_operate(&it.task, &self.plan.owner));
        let v1 = shape.task.iter().filter(|_| neighbours.v1_code.is_some());
        for task in v1.chain(neighbours.purges.iter().map(|purge| &purge.task)) {
            needs.add(format!("TASK {}", task.name), &["OWNERSHIP"]);
        }
        for procedure in &neighbours.procedures {
            needs.add_to_reach(&procedure.name);
            needs.add(format!("SCHEMA {}", procedure.name.schema_path()), &["CREATE PROCEDURE"]);
        }
        for table in
            neighbours.dependants.dynamic_tables.iter().filter(|it| it.redefinition.is_some())
        {
            needs.add_to_reach(&table.name);
            needs.add(format!("DYNAMIC TABLE {}", table.name), &["OWNERSHIP"]);
            needs.add(format!("SCHEMA {}", table.name.schema_path()), &["CREATE DYNAMIC TABLE"]);
        }
        needs.add_to_carry(&shape.governance.table);
        needs.add_to_carry(&shape.governance.view);
        if let Some(stream) = &shape.stream {
            needs.add(format!("STREAM {}", stream.name), &["SELECT"]);
        }
        Ok(needs)
    }
}
