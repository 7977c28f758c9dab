//! Whether readers can read the view, and nothing behind it.

use serde_json::json;

use crate::catalog::{self, Grantee, Kind, Object, Policy, Scope};
use crate::engine::Context;
use crate::error::Result;
use crate::journal::{Check, Finding, named};
use crate::kinds::dedup::mechanism::Shield;
use crate::kinds::dedup::{Migration, check, phase};
use crate::steps::{ReadAttempt, ReadTrials, captured_readers, check_readers, how_tested};
use crate::warehouse::{Client, Ident, ObjectName, list};

impl Migration {
    /// Of the name and, with `of_internals`, of all that readers must not reach.
    pub(super) async fn read_trials(
        &self,
        client: &Client,
        of_internals: bool,
    ) -> Result<ReadTrials> {
        let mut objects = vec![self.names.table.clone()];
        if of_internals {
            objects.extend(self.internals(client).await?.into_iter().map(|object| object.name));
        }
        Ok(ReadTrials::of(objects))
    }

    /// "Does not exist or not authorized" proves a denial only for what the owner can see.
    async fn internals(&self, client: &Client) -> Result<Vec<Object>> {
        let names = self.names.internal();
        let mut internals = catalog::objects(client, Scope::Family(&self.names.table)).await?;
        internals.retain(|object| names.contains(&object.name));
        Ok(internals)
    }

    pub(super) async fn readers(&self, cx: Context<'_>, trials: &ReadTrials) -> Result<Finding> {
        let (shape, name) = (&self.baseline.shape, &self.names.table);
        let owed = captured_readers(cx.replay)?.unwrap_or_else(|| shape.reader_grants());
        check_readers(cx.client, Kind::View, name, &owed, &shape.readers, trials).await
    }

    pub(super) async fn internals_denied(
        &self,
        cx: Context<'_>,
        trials: &ReadTrials,
    ) -> Result<Finding> {
        const ID: Check = check::INTERNALS_DENIED;
        if !cx.replay.is_past(phase::VIEW) {
            return Ok(Finding::not_applicable(
                ID,
                "readers keep the raw table until the view is in place",
            ));
        }
        let internals = self.internals(cx.client).await?;
        let internal_names: Vec<_> = internals.iter().map(|object| &object.name).collect();

        let readers = &self.baseline.shape.readers;
        let mut attempts = Vec::new();
        for role in readers {
            let is_internal = |name: &ObjectName| *name != self.names.table;
            attempts.push((role, trials.by(cx.client, role, is_internal).await?));
        }
        let examined = format!(
            "the grants on {}; {}",
            list(internal_names.iter().map(|name| &name.name)),
            how_tested("tried", readers, cx.client)
        );
        let mut finding =
            Finding::new(ID, examined, json!({ "objects": internal_names, "roles": readers }))
                .fault_if(
                    internals.is_empty(),
                    named!("no_internals", "the owner sees none of the internal objects"),
                );
        for object in &internals {
            let on = format!("{} {}", object.kind, object.name);
            let grants = catalog::grants_on(cx.client, &on, &object.name.database).await?;
            let entitled = self.entitled_to(&object.name);
            for grantee in grants.holders("SELECT").filter(|it| !entitled.contains(it)) {
                finding = finding.fault_if(
                    true,
                    named!("holds_select", "{} holds SELECT on {}", grantee, object.name.name),
                );
            }
        }
        let policies = catalog::policies(cx.client, Kind::Table, &self.names.raw).await?;
        for policy in self.bypassed(cx.client, policies).await? {
            let raw = &self.names.raw.name;
            let fault = named!(
                "policy_bypassed",
                "{} has the {}, and the dynamic table gets round it for every reader",
                raw,
                policy
            );
            finding = finding.fault_if(true, fault);
        }
        let (owner, keepers) = (Grantee::Role(self.plan.owner.clone()), &self.neighbours().keepers);
        if !keepers.is_empty() {
            finding.detail += &format!("; {} may keep {}", list(keepers), self.names.raw.name);
        }
        for (role, attempt) in attempts {
            match attempt {
                ReadAttempt::TiedToTheOwner => {}
                ReadAttempt::Impossible(why) => {
                    finding = finding.fault_if(
                        true,
                        named!("reader_untested", "{} could not be tested: {}", role, why),
                    )
                }
                ReadAttempt::Ran { refusals }
                    if self.plan.readers.is_none()
                        && refusals.iter().any(Option::is_none)
                        && inherits(cx.client, role, std::slice::from_ref(&owner)).await? =>
                {
                    finding.detail +=
                        &format!("; {role} inherits the owner, so nothing can be kept from it");
                }
                ReadAttempt::Ran { refusals } => {
                    for (name, refusal) in trials.objects().iter().skip(1).zip(refusals) {
                        let is_sound = refusal.is_some_and(|refusal| refusal.denied)
                            || *name == self.names.raw
                                && inherits(cx.client, role, keepers).await?;
                        finding = finding.fault_if(
                            !is_sound,
                            named!("not_denied", "{} is not denied {}", role, name.name),
                        );
                    }
                }
            }
        }
        Ok(finding)
    }

    fn entitled_to(&self, object: &ObjectName) -> Vec<Grantee> {
        let keepers = self.neighbours().keepers.iter().filter(|_| *object == self.names.raw);
        keepers.cloned().chain([Grantee::Role(self.plan.owner.clone())]).collect()
    }

    /// Those of the raw table's `policies` that are new, and that readers do not meet either.
    async fn bypassed(&self, client: &Client, mut policies: Vec<Policy>) -> Result<Vec<Policy>> {
        policies.retain(|policy| !self.governance().table.policies.contains(policy));
        let holder = match self.mechanism().shield() {
            Shield::DynamicTable => (Kind::DynamicTable, &self.names.dynamic_table),
            Shield::View => (Kind::View, &self.names.table),
            Shield::RawTable => return Ok(policies),
        };
        if !policies.is_empty() {
            let met = catalog::policies(client, holder.0, holder.1).await?;
            policies.retain(|policy| !met.contains(policy));
        }
        Ok(policies)
    }
}

/// A role reads whatever a role below it does, whatever we revoke.
async fn inherits(client: &Client, role: &Ident, any_of: &[Grantee]) -> Result<bool> {
    if any_of.is_empty() {
        return Ok(false);
    }
    let held = client.as_role(role, catalog::roles_in_session(client, any_of.iter().collect()));
    Ok(!held.await??.is_empty())
}
