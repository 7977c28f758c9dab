//! The privileges that a migration and its rollback need, and whose rights the statement runs with.

use super::Survey;
use crate::catalog::{Grantee, Kind, Policy};
use crate::error::Result;
use crate::kinds::merge::baseline::{Baseline, Shape};
use crate::kinds::merge::plan::MergePlan;
use crate::steps::Dependants;
use crate::survey::Needs;

impl Shape {
    /// Those of a rollback, which makes the stream again. A migration needs them all too.
    pub fn needs_to_go_back(&self, plan: &MergePlan, has_a_stream: bool) -> Needs {
        let (mut needs, stream) = (Needs::of(plan), &self.stream.name);
        needs.add_to_reach(stream);
        needs.add(format!("SCHEMA {}", stream.schema_path()), &["CREATE STREAM"]);
        if has_a_stream {
            needs.add(format!("STREAM {stream}"), &["OWNERSHIP"]);
        }
        needs.add_to_reach(self.landing.name());
        needs.add(format!("TABLE {}", self.landing.name()), &["SELECT"]);
        needs
    }

    /// To make a dynamic table of this shape, and put the view over it.
    pub fn add_to_build(&self, needs: &mut Needs, dependants: &Dependants) {
        let schema = format!("SCHEMA {}", self.target.name().schema_path());
        needs.add(schema, &["CREATE VIEW", "CREATE DYNAMIC TABLE", "CREATE STREAM"]);
        for source in self.sources() {
            needs.add_to_reach(source.name());
            needs.add(format!("TABLE {}", source.name()), &["SELECT"]);
        }
        needs.add_to_redefine(dependants);
        needs.add_to_carry(&self.protection);
    }
}

impl Survey<'_> {
    /// Runs as the owner alone.
    pub async fn test_access(
        &mut self,
        Baseline { shape, dependants, .. }: &Baseline,
    ) -> Result<()> {
        let plan = self.plan;
        self.require_ownership_of(vec![(&plan.table, &shape.target.grants)], &shape.future_grants);
        let mut needs = shape.needs_to_go_back(plan, true);
        shape.add_to_build(&mut needs, dependants);
        needs.add_to_operate(&shape.task, &plan.owner);
        self.require(needs).await?;
        self.require_the_same_sight(shape).await?;
        self.warn_of_untestable(&shape.readers).await
    }

    pub async fn policies_that_the_statement_meets(
        &mut self,
        shape: &Shape,
    ) -> Result<Vec<Policy>> {
        let sources = Vec::from_iter(shape.sources().map(|source| (Kind::Table, source.name())));
        let of_sources = self.client.with_every_role(self.protections(&sources)).await?;
        let of_sources = of_sources.into_iter().flat_map(|it| it.policies);
        Ok(of_sources.chain(shape.protection.policies.clone()).collect())
    }

    /// A policy could show the refreshes other rows than it showed the task.
    async fn require_the_same_sight(&mut self, shape: &Shape) -> Result<()> {
        let (owner, policies) =
            (&self.plan.owner, self.policies_that_the_statement_meets(shape).await?);
        let mut runners = shape.procedures.iter().map(|it| &it.grants).chain([&shape.task.grants]);
        let stranger = runners
            .find_map(|it| it.owner.clone().filter(|it| *it != Grantee::Role(owner.clone())));
        if let Some((policy, runner)) = policies.first().zip(stranger) {
            let text = format!(
                "the statement runs as {runner} and would run as {owner}, to whom the {policy} may show \
                 other rows; make {owner} the owner of the task and its procedures, and let it run"
            );
            self.refuse("visibility", text);
        }
        self.require_an_exempt_owner(policies).await
    }
}
