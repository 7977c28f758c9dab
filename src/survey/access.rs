//! Whether the owner may do all that a migration and its rollback need, and who the readers are.

use std::collections::BTreeSet;
use std::ops::Deref;

use super::Survey;
use crate::catalog::{self, FutureGrant, Grant, Grantee, Grants, Policy};
use crate::error::Result;
use crate::files::PipeRecord;
use crate::plan::Common;
use crate::steps::governance::Protection;
use crate::steps::refresh::Schedule;
use crate::steps::{Dependants, ReadAttempt, TaskRecord, readers_behind, try_reading};
use crate::warehouse::{Ident, ObjectName, list};

const ACCOUNT: &str = "ACCOUNT";

/// Privileges that the owner must hold, itself or through a role that it inherits.
pub struct Needs(Vec<Need>);

#[derive(PartialEq)]
struct Need {
    on: String,
    privilege: &'static str,
    /// A privilege on the account that would do instead.
    or_else: Option<&'static str>,
}

impl Needs {
    /// Those of any migration: to use its warehouses and schema, and to create its marker.
    pub fn of(plan: &Common) -> Self {
        let mut needs = Self(Vec::new());
        needs.add(format!("WAREHOUSE {}", plan.warehouse), &["USAGE"]);
        needs.add(format!("WAREHOUSE {}", plan.build_warehouse()), &["USAGE"]);
        needs.add_to_reach(&plan.table);
        needs.add(format!("SCHEMA {}", plan.table.schema_path()), &["CREATE TABLE"]);
        needs
    }

    pub fn add(&mut self, on: String, privileges: &[&'static str]) {
        for privilege in privileges {
            self.push(Need { on: on.clone(), privilege, or_else: None });
        }
    }

    pub fn add_to_read_the_stage_of(&mut self, pipe: &PipeRecord) -> Result<()> {
        let privilege = if pipe.stage_url.is_empty() { "READ" } else { "USAGE" };
        self.add(format!("STAGE {}", pipe.copy()?.stage), &[privilege]);
        Ok(())
    }

    /// To replace a pipe, and give the new one all that the old one has.
    pub fn add_to_recreate(&mut self, pipe: &PipeRecord) {
        self.add(format!("SCHEMA {}", pipe.name().schema_path()), &["CREATE PIPE"]);
        for integration in pipe.integrations() {
            self.add(format!("INTEGRATION {integration}"), &["USAGE"]);
        }
        for tag in &pipe.tags {
            self.add_to_apply("TAG", &tag.name, "APPLY TAG");
        }
        if pipe.parameters.contains_key("LOG_EVENT_LEVEL") {
            self.add(ACCOUNT.to_owned(), &["MODIFY LOG EVENT LEVEL"]);
        }
    }

    pub fn add_to_operate(&mut self, task: &TaskRecord, owner: &Ident) {
        for task in std::iter::once(task).chain(task.root.as_deref()) {
            self.add_to_reach(&task.name);
            self.add(format!("TASK {}", task.name), &["OPERATE"]);
            // Without this privilege the task could be suspended but never resumed.
            if task.started && task.grants.owner == Some(Grantee::Role(owner.clone())) {
                self.add(ACCOUNT.to_owned(), &["EXECUTE TASK"]);
            }
        }
    }

    /// To give a dynamic table this schedule, if there is one.
    pub fn add_to_refresh_as(&mut self, schedule: Option<&Schedule>) {
        schedule.iter().for_each(|it| self.add(format!("WAREHOUSE {}", it.warehouse), &["USAGE"]));
    }

    pub fn add_to_redefine(&mut self, dependants: &Dependants) {
        for table in dependants.dynamic_tables.iter().filter(|it| it.redefinition.is_some()) {
            self.add_to_reach(&table.name);
            self.add(format!("DYNAMIC TABLE {}", table.name), &["OWNERSHIP"]);
            self.add(format!("SCHEMA {}", table.name.schema_path()), &["CREATE DYNAMIC TABLE"]);
        }
    }

    /// To attach these policies and tags to a new object.
    pub fn add_to_carry(&mut self, protection: &Protection) {
        for policy in protection.policies.iter().filter(|policy| !policy.through_tag) {
            let is_mask = policy.kind == Policy::MASKING;
            let account_wide =
                if is_mask { "APPLY MASKING POLICY" } else { "APPLY ROW ACCESS POLICY" };
            self.add_to_apply(&policy.kind, &policy.name, account_wide);
        }
        for tag in &protection.tags {
            self.add_to_apply("TAG", &tag.name, "APPLY TAG");
        }
    }

    /// To name `object` in a statement.
    pub fn add_to_reach(&mut self, object: &ObjectName) {
        self.add(format!("DATABASE {}", object.database), &["USAGE"]);
        self.add(format!("SCHEMA {}", object.schema_path()), &["USAGE"]);
    }

    fn add_to_apply(&mut self, kind: &str, name: &ObjectName, account_wide: &'static str) {
        self.add_to_reach(name);
        let on = format!("{kind} {name}");
        self.push(Need { on, privilege: "APPLY", or_else: Some(account_wide) });
    }

    fn push(&mut self, need: Need) {
        if !self.0.contains(&need) {
            self.0.push(need);
        }
    }

    /// The objects whose grants decide whether the needs are met.
    fn objects(&self) -> BTreeSet<&str> {
        let account = self.0.iter().filter_map(|need| need.or_else.map(|_| ACCOUNT));
        self.0.iter().map(|need| need.on.as_str()).chain(account).collect()
    }
}

impl<P: Deref<Target = Common>> Survey<'_, P> {
    pub async fn choose_readers(&mut self, grants: &[Grant]) -> Result<Vec<Ident>> {
        if let Some(listed) = &self.plan.readers {
            return Ok(listed.clone());
        }
        let doing = "finding the roles to test, which the plan can list in `readers` instead,";
        let found = readers_behind(self.client, grants, &self.plan.owner).await;
        let found = self.attempt("readers", doing, found)?.unwrap_or_default();
        Ok(found.iter().filter_map(Grantee::as_role).cloned().collect())
    }

    /// Runs as the owner alone.
    pub async fn require(&mut self, mut needs: Needs) -> Result<()> {
        const MANAGE: &str = "MANAGE GRANTS";
        if self.is_managed_by_another().await? {
            needs.add(ACCOUNT.to_owned(), &[MANAGE]);
        }
        // One listing settles most needs. The rest may be met through another role.
        if let Ok(held) = catalog::direct_grants(self.client, &self.plan.owner).await {
            let is_held = |need: &Need| {
                let mut on_it = held.iter().filter(|(_, on)| *on == need.on);
                on_it.any(|(privilege, _)| [need.privilege, "OWNERSHIP"].contains(&&**privilege))
            };
            needs.0.retain(|need| !is_held(need));
        }
        let granted = self.grants_deciding(&needs).await?;
        let holders = |on: &str, privilege: &'static str| {
            let grants = granted.iter().find(|(object, _)| *object == on);
            grants.map(|(_, grants)| grants.holders(privilege).collect::<Vec<_>>())
        };
        let candidates = |need: &Need| {
            let instead = need.or_else.and_then(|privilege| holders(ACCOUNT, privilege));
            Some([holders(&need.on, need.privilege)?, instead.unwrap_or_default()].concat())
        };
        let all = needs.0.iter().filter_map(candidates).flatten().collect();
        let ours = catalog::roles_in_session(self.client, all).await?;
        let is_unmet = |need: &&Need| {
            candidates(need).is_some_and(|roles| roles.iter().all(|role| !ours.contains(role)))
        };
        let owner = &self.plan.owner;
        for Need { on, privilege, .. } in needs.0.iter().filter(is_unmet) {
            if *privilege == MANAGE {
                let text = format!(
                    "the schema has managed access and {owner} does not own it, so {owner} could not \
                     give readers their grants"
                );
                self.refuse("schema", text);
            } else if let ("OWNERSHIP", Some([theirs])) =
                (*privilege, holders(on, privilege).as_deref())
            {
                // A transfer would have the object run with the rights of the plan's owner.
                let text = format!(
                    "{owner} must act as the owner of {on}; run `GRANT {theirs} TO ROLE {owner}`"
                );
                self.refuse("privileges", text);
            } else {
                let grant = format!("GRANT {privilege} ON {on} TO ROLE {owner}");
                self.refuse("privileges", format!("{owner} lacks a privilege; run `{grant}`"));
            }
        }
        Ok(())
    }

    /// Refuses for each object whose grants cannot be read, and leaves it out.
    async fn grants_deciding<'n>(&mut self, needs: &'n Needs) -> Result<Vec<(&'n str, Grants)>> {
        let (client, database) = (self.client, &self.plan.table.database);
        let read_all = async {
            let mut all = Vec::new();
            for on in needs.objects() {
                all.push((on, catalog::grants_on(client, on, database).await));
            }
            all
        };
        let mut granted = Vec::new();
        for (on, grants) in client.with_every_role(read_all).await {
            let grants =
                self.attempt("privileges", &format!("reading the grants on {on}"), grants)?;
            granted.extend(grants.map(|grants| (on, grants)));
        }
        Ok(granted)
    }

    async fn is_managed_by_another(&self) -> Result<bool> {
        let schema =
            self.client.with_every_role(catalog::schema(self.client, &self.plan.table)).await?;
        let Some(schema) = schema.filter(|schema| schema.managed_access) else { return Ok(false) };
        let owner = schema.owner.map(Grantee::Role);
        Ok(catalog::roles_in_session(self.client, owner.iter().collect::<BTreeSet<_>>())
            .await?
            .is_empty())
    }

    /// Requires the plan's owner to own already whatever it will replace, since it will own the
    /// replacement.
    pub fn require_ownership_of(
        &mut self,
        objects: Vec<(&ObjectName, &Grants)>,
        future_grants: &[FutureGrant],
    ) {
        let owner = Grantee::Role(self.plan.owner.clone());
        for (name, grants) in
            objects.into_iter().filter(|(_, grants)| grants.owner.as_ref() != Some(&owner))
        {
            let actual =
                grants.owner.as_ref().map_or("another role".to_owned(), ToString::to_string);
            let text = format!(
                "{actual} has OWNERSHIP of {name}, and the plan's owner is {}; change one or the other",
                self.plan.owner
            );
            self.refuse("privileges", text);
        }
        for future in future_grants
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

    pub async fn warn_of_untestable(&mut self, readers: &[Ident]) -> Result<()> {
        for (_, problem) in self.untestable(readers).await? {
            let advice = "mend that, or list the roles to test in `readers`";
            self.warn("readers", format!("{problem}, so `readers` will fail; {advice}"));
        }
        Ok(())
    }

    /// The roles that cannot be shown to read the table now, each with the reason. One that the
    /// plan lists is refused instead, since it would fail the checks after the cutover.
    pub async fn untestable(&mut self, readers: &[Ident]) -> Result<Vec<(Ident, String)>> {
        let mut untestable = Vec::new();
        for role in readers {
            let problem = match try_reading(self.client, role, &[&self.plan.table]).await? {
                ReadAttempt::TiedToTheOwner => {
                    let text = format!(
                        "this sign-in is tied to {}, so the tests of {} will go by grants alone",
                        self.plan.owner,
                        list(readers)
                    );
                    self.warn("readers", text);
                    break;
                }
                ReadAttempt::Impossible(why) => {
                    format!("you cannot use the role {role} to test it ({why})")
                }
                ReadAttempt::Ran { refusals } => match refusals.into_iter().flatten().next() {
                    Some(refusal) => {
                        format!("{role} cannot read the table even now ({})", refusal.message)
                    }
                    None => continue,
                },
            };
            if self.plan.readers.is_some() {
                self.refuse(
                    "readers",
                    format!("{problem}; mend that, or take it out of `readers`"),
                );
            } else {
                untestable.push((role.clone(), problem));
            }
        }
        Ok(untestable)
    }
}
