//! Whether the owner may do all that a conversion needs, and sees the table as it is stored.

use super::{MANAGED_STORAGE, Survey};
use crate::catalog::{self, Grantee, Kind};
use crate::error::Result;
use crate::kinds::iceberg::baseline::Shape;
use crate::kinds::iceberg::types::Mapping;
use crate::steps::governance::exemption;
use crate::survey::Needs;
use crate::warehouse::list;

impl Survey<'_> {
    /// Refuses protection that could not be put on the copy.
    pub fn judge_governance(&mut self, shape: &Shape) {
        let (metadata, plan) = (&shape.metadata, self.plan);
        if metadata.protection().falls_short_of(&shape.ddl) {
            let text = format!(
                "the table has a policy or tag that your roles cannot see, so the copy would lack it; \
                 grant {} APPLY on it",
                plan.owner
            );
            self.refuse("policies", text);
        }
        let mappings = Mapping::of_supported(&metadata.columns, plan.version);
        for policy in &metadata.policies {
            if !policy.can_be_carried() {
                self.refuse(
                    "policies",
                    format!("the {policy} is of a kind that cutover does not carry over"),
                );
            }
            let sees = |it: &&Mapping| policy.columns().any(|name| name == it.name());
            for mapping in mappings.iter().filter(sees).filter(|mapping| mapping.alters_the_type())
            {
                let (name, target) = (mapping.name(), &mapping.target);
                let text = format!(
                    "the {policy} would not take {name} as {target}; change the column's type first"
                );
                self.refuse("policies", text);
            }
        }
    }

    /// Runs as the owner alone.
    pub async fn test_access(&mut self, shape: &mut Shape) -> Result<()> {
        self.require_ownership(shape).await?;
        self.require(self.needs(shape)?).await?;
        self.require_the_volume_for_the_owner(shape).await?;
        for policy in
            exemption::masking_policies_in_effect(self.client, &shape.metadata.policies).await?
        {
            let text = format!(
                "the {policy} cannot be shown to leave values as they are for {}, and a copy would \
                 keep them masked for good; exempt that role by a condition on the role alone",
                self.plan.owner
            );
            self.refuse("visibility", text);
        }
        shape.readers = self.choose_readers(&shape.metadata.grants.others).await?;
        for (role, problem) in self.untestable(&shape.readers).await? {
            self.warn("readers", format!("{problem}, so only its grants will be checked"));
            shape.readers.retain(|reader| *reader != role);
        }
        Ok(())
    }

    /// Requires the plan's owner to be the table's owner, or to inherit that role. The copy is then
    /// given to the table's owner.
    async fn require_ownership(&mut self, shape: &Shape) -> Result<()> {
        let (plan, actual) = (self.plan, &shape.metadata.grants.owner);
        if catalog::roles_in_session(self.client, actual.iter().collect()).await?.is_empty() {
            let text = format!(
                "{} has OWNERSHIP of {}, and the plan's owner {} does not inherit that; change one or \
                 the other",
                list(actual),
                plan.table,
                plan.owner
            );
            self.refuse("privileges", text);
        }
        let rightful = [Some(Grantee::Role(plan.owner.clone())), actual.clone()];
        for future in shape
            .future_grants
            .iter()
            .filter(|it| matches!(it.kind, Kind::Table | Kind::IcebergTable))
        {
            let (kind, taker) = (future.kind, &future.grant.grantee);
            if future.grant.privilege == "OWNERSHIP" && !rightful.contains(&Some(taker.clone())) {
                self.refuse(
                    "schema",
                    format!("a future grant gives OWNERSHIP of every new {kind} to {taker}"),
                );
            }
        }
        Ok(())
    }

    /// Requires the table's owner to have use of the volume. An Iceberg table reaches its files
    /// with its owner's rights, whoever reads it.
    async fn require_the_volume_for_the_owner(&mut self, shape: &Shape) -> Result<()> {
        let (client, volume) = (self.client, &shape.external_volume);
        let Some(owner) = shape.source.owner.as_ref().filter(|it| **it != self.plan.owner) else {
            return Ok(());
        };
        if !self.has_a_volume(shape) {
            return Ok(());
        }
        let on = format!("EXTERNAL VOLUME {volume}");
        let grants = client.with_every_role(self.grants_on("EXTERNAL VOLUME", volume)).await?;
        let held = catalog::roles_in_session(client, grants.holders("USAGE").collect());
        if client.as_role(owner, held).await??.is_empty() {
            let text =
                format!("{owner} will own the copy; run `GRANT USAGE ON {on} TO ROLE {owner}`");
            self.refuse("privileges", text);
        }
        Ok(())
    }

    fn has_a_volume(&self, shape: &Shape) -> bool {
        shape.external_volume.as_str() != MANAGED_STORAGE
            && self.notes.iter().all(|note| note.topic != "external_volume")
    }

    fn needs(&self, shape: &Shape) -> Result<Needs> {
        let (mut needs, plan) = (Needs::of(self.plan), self.plan);
        needs.add(format!("SCHEMA {}", plan.table.schema_path()), &["CREATE ICEBERG TABLE"]);
        if self.has_a_volume(shape) {
            needs.add(format!("EXTERNAL VOLUME {}", shape.external_volume), &["USAGE"]);
        }
        needs.add_to_carry(&shape.metadata.protection());
        for pipe in &shape.pipes {
            needs.add(format!("PIPE {}", pipe.name()), &["OPERATE"]);
            needs.add_to_read_the_stage_of(pipe)?;
        }
        shape.tasks.iter().for_each(|task| needs.add_to_operate(task, &plan.owner));
        Ok(needs)
    }
}
