//! The policies, tags and shares of a table that becomes a view, and which cannot be carried safely.

use std::ops::Deref;

use super::Survey;
use crate::catalog::text::{self, Code};
use crate::catalog::{self, Grantee, Kind, Policy};
use crate::error::Result;
use crate::plan::Common;
use crate::steps::governance::{Protection, exemption};
use crate::warehouse::ObjectName;

/// Through a view, these describe the view's owner and not the reader.
const OF_THE_INVOKER: [&str; 3] = ["INVOKER_ROLE", "IS_GRANTED_TO_INVOKER_ROLE", "INVOKER_SHARE"];

impl<P: Deref<Target = Common>> Survey<'_, P> {
    /// Refuses each object that has a policy or tag which the session cannot see.
    pub async fn protections(
        &mut self,
        objects: &[(Kind, &ObjectName)],
    ) -> Result<Vec<Protection>> {
        let (client, mut all) = (self.client, Vec::new());
        for (&(kind, name), ddl) in objects.iter().zip(catalog::ddls(client, objects).await?) {
            let policies = catalog::policies(client, kind, name).await;
            let policies = self.attempt("policies", "looking for policies", policies)?;
            let tags = match text::has_governance(&ddl) {
                true => catalog::tags(client, name).await?,
                false => Vec::new(),
            };
            let protection = Protection { policies: policies.unwrap_or_default(), tags };
            if protection.falls_short_of(&ddl) {
                let text = format!(
                    "{name} has a policy or tag that is hidden from you, so it could not be carried; \
                     grant {} APPLY on it",
                    self.plan.owner
                );
                self.refuse("policies", text);
            }
            all.push(protection);
        }
        Ok(all)
    }

    /// The table's tags that bring a masking policy. It refuses those that a view would inherit.
    pub async fn masking_tags(
        &mut self,
        table: &ObjectName,
        protection: &Protection,
    ) -> Result<Vec<ObjectName>> {
        let (client, mut found) = (self.client, Vec::new());
        if protection.policies.is_empty() {
            return Ok(found);
        }
        let (own, inherited) = (&protection.tags, catalog::inherited_tags(client, table).await?);
        for tag in own.iter().chain(&inherited).map(|tag| &tag.name) {
            if !found.contains(tag) && catalog::masks(client, tag, table).await? {
                found.push(tag.clone());
            }
        }
        for tag in inherited.iter().filter(|tag| found.contains(&tag.name)) {
            let text = format!(
                "the tag {} brings a masking policy from the schema or above, so it would mask the \
                 view as well, and readers would get values masked twice; set it on the tables instead",
                tag.name
            );
            self.refuse("policies", text);
        }
        Ok(found)
    }

    /// Refuses a policy that would not work as it does now from behind a view.
    pub async fn judge_policy(&mut self, policy: &Policy) -> Result<()> {
        if !policy.can_be_carried() {
            let text = format!("the {policy} is of a kind that cutover does not carry over");
            self.refuse("policies", text);
            return Ok(());
        }
        let rule = catalog::policy_rule(self.client, policy).await;
        let rule = self.attempt("policies", &format!("reading the {policy}"), rule)?;
        let body = Code::new(&rule.unwrap_or_default().1, &policy.name);
        for function in OF_THE_INVOKER.iter().filter(|function| body.has(function)) {
            let text = format!(
                "the {policy} uses {function}, which behind a view describes the view's owner \
                     and not the reader; use IS_ROLE_IN_SESSION or CURRENT_ROLE instead"
            );
            self.refuse("policies", text);
        }
        Ok(())
    }

    /// Runs as the owner alone.
    pub async fn require_an_exempt_owner(&mut self, mut policies: Vec<Policy>) -> Result<()> {
        policies.retain(Policy::can_be_carried);
        for policy in exemption::policies_that_a_refresh_may_meet(self.client, &policies).await? {
            let text = format!(
                "the {policy} cannot be shown to hide nothing from {}, and every reader would get \
                 what that role's refreshes store; exempt it by a condition on the role alone",
                self.plan.owner
            );
            self.refuse("visibility", text);
        }
        Ok(())
    }

    pub fn refuse_other_policies(
        &mut self,
        name: &ObjectName,
        then: &Protection,
        now: &Protection,
    ) {
        for (change, these, others) in [("gained", now, then), ("lost", then, now)] {
            for policy in these.policies.iter().filter(|it| !others.policies.contains(it)) {
                let text = format!(
                    "{name} has {change} the {policy}, and the new objects have not; undo that, \
                         or roll back and apply the plan again"
                );
                self.refuse("policies", text);
            }
        }
    }

    /// Refuses what the view under the table's name has gained or lost, since it is about to be replaced.
    pub fn refuse_changes_to_the_view(&mut self, then: &Protection, now: &Protection) {
        let name = &self.plan.table;
        self.refuse_other_policies(name, then, now);
        for tag in now.tags.iter().filter(|tag| !then.tags.contains(tag)) {
            let text = format!(
                "{name} has the {tag}, which would go as that view is replaced; unset it until then"
            );
            self.refuse("tags", text);
        }
    }

    /// The shares that hold `name`. Only those of a secure view, or of a table that will have secure
    /// views in its place, `can_follow`.
    pub async fn shares_of(
        &mut self,
        kind: Kind,
        name: &ObjectName,
        can_follow: bool,
    ) -> Result<Vec<Grantee>> {
        let grants = self.grants_on(kind, name).await?;
        let refusal =
            |stuck| format!("{name} is granted to {stuck}, which would lose it; revoke that first");
        self.shares_behind(&grants.others, can_follow, refusal).await
    }
}
