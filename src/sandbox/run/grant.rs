//! `GRANT` and `REVOKE`.

use super::Run;
use crate::sandbox::catalog::{Body, Container, Grant, Id, Kind, OWNERSHIP, Object, Pipe, Task};
use crate::sandbox::refusal::{self, Result};
use crate::sandbox::scope::{Context, Scope};
use crate::sandbox::syntax::ast::{Access, CurrentGrants, Reference, Securables};

const MEMBERSHIP: &str = "USAGE";

impl Run<'_> {
    pub(super) fn grant(&mut self, access: &Access, grant_option: bool) -> Result<()> {
        let grantee = self.scope().find_unchecked(&access.grantee)?.id;
        let created_on = self.catalog.clock.tick();
        let grant =
            |privilege, grantor| Grant { privilege, grantee, grantor, grant_option, created_on };
        if let Securables::Future { kind, within } = &access.on {
            for privilege in privileges(access, *kind)? {
                self.grant_in_future(*kind, within, grant(privilege, None))?;
            }
            return Ok(());
        }
        for id in self.securables(&access.on)? {
            for privilege in privileges(access, self.catalog[id].kind())? {
                self.require_eligible(grantee, &self.catalog[id], &privilege)?;
                let grantor = self.grantor(&self.catalog[id], &privilege)?;
                add(&mut self.catalog.edit(id).grants, grant(privilege, grantor));
            }
        }
        Ok(())
    }

    fn grant_in_future(&mut self, kind: Kind, within: &Reference, grant: Grant) -> Result<()> {
        if self.catalog[grant.grantee].kind() == Kind::Share {
            return Err(refusal::invalid("future grants to a share are not allowed"));
        }
        let container = self.future_container(kind, within)?;
        self.require_eligible(grant.grantee, &self.catalog[container], &grant.privilege)?;
        let waiting = &mut self.catalog.edit_part::<Container>(container).future_grants;
        let same_privilege =
            |(on, it): &(Kind, Grant)| *on == kind && it.privilege == grant.privilege;
        waiting.retain(|it| !(same_privilege(it) && it.1.grantee == grant.grantee));
        if grant.privilege == OWNERSHIP && waiting.iter().any(same_privilege) {
            return Err(refusal::invalid(
                "another role holds the future OWNERSHIP; revoke it first",
            ));
        }
        waiting.push((kind, grant));
        Ok(())
    }

    fn future_container(&self, kind: Kind, within: &Reference) -> Result<Id> {
        let scope = self.scope();
        let container = scope.find(within)?;
        if ![Kind::Schema, within.kind].contains(&kind.container()) {
            return Err(refusal::invalid(format!("{} has no {}", within.path, kind.plural())));
        }
        let manages_schema = container.part::<Container>().managed_access && scope.owns(container);
        if manages_schema || scope.manages_grants() {
            return Ok(container.id);
        }
        Err(refusal::insufficient(within.kind, &container.name, "MANAGE GRANTS"))
    }

    /// The objects that exist now.
    fn securables(&self, on: &Securables) -> Result<Vec<Id>> {
        let scope = self.scope();
        Ok(match on {
            Securables::One(target) => match scope.find_any(target)? {
                view if view.kind() == Kind::View && target.kind == Kind::Table => vec![view.id],
                _ => vec![scope.find(target)?.id],
            },
            Securables::All { kind, within } => {
                let objects = self.catalog.within(scope.find(within)?.id, *kind).into_iter();
                objects.filter(|it| it.kind() == *kind && scope.sees(it)).map(|it| it.id).collect()
            }
            Securables::Future { .. } => Vec::new(),
        })
    }

    /// Whether it is a share, or a database role that a share holds.
    pub(super) fn is_shared(&self, grantee: Id) -> bool {
        let grantee = &self.catalog[grantee];
        let members = grantee.grants.iter().map(|grant| &self.catalog[grant.grantee]);
        members.chain([grantee]).any(|it| it.kind() == Kind::Share)
    }

    fn require_eligible(&self, grantee: Id, object: &Object, privilege: &str) -> Result<()> {
        let (is_shared, grantee) = (self.is_shared(grantee), &self.catalog[grantee]);
        let is_shareable = matches!(
            (object.kind(), privilege),
            (Kind::Database | Kind::Schema, "USAGE")
                | (Kind::Table | Kind::IcebergTable | Kind::View | Kind::DynamicTable, "SELECT")
        );
        let cause = match (grantee.kind(), &object.body) {
            (Kind::DatabaseRole, _)
                if self.catalog.lineage(object).all(|it| it.id != grantee.parent) =>
            {
                "a database role can be granted only what is in its own database"
            }
            (_, Body::View(view)) if is_shared && !view.secure => {
                "only a secure view can be shared"
            }
            (Kind::Share, _) if !is_shareable => "a share takes only USAGE and SELECT",
            _ => return Ok(()),
        };
        Err(refusal::invalid(cause))
    }

    /// The role in whose name the session may grant a privilege, preferring its primary role.
    fn grantor(&self, object: &Object, privilege: &str) -> Result<Option<Id>> {
        let authority = |scope: Scope| {
            let managed_by = self.catalog.get(object.parent).filter(|parent| {
                parent.try_part::<Container>().is_some_and(|it| it.managed_access)
            });
            let administered = managed_by.unwrap_or(object);
            if scope.owns(administered) || scope.manages_grants() {
                return Some(administered.owner);
            }
            let passes_on = |it: &&Grant| {
                it.grant_option && it.privilege == privilege && scope.is_active(it.grantee)
            };
            let option = object.grants.iter().find(passes_on).filter(|_| managed_by.is_none());
            option.map(|grant| Some(grant.grantee))
        };
        authority(self.scope().primary()).or_else(|| authority(self.scope())).ok_or_else(|| {
            let needed =
                "MANAGE GRANTS, or, outside a managed access schema, OWNERSHIP or a grant option";
            refusal::insufficient(object.kind(), &object.name, needed)
        })
    }

    pub(super) fn revoke(
        &mut self,
        access: &Access,
        only_option: bool,
        cascade: bool,
    ) -> Result<()> {
        let grantee = self.scope().find_unchecked(&access.grantee)?.id;
        if let Securables::Future { kind, within } = &access.on {
            let (container, privileges) =
                (self.future_container(*kind, within)?, privileges(access, *kind)?);
            self.catalog.edit_part::<Container>(container).future_grants.retain_mut(
                |(on, grant)| {
                    let named = on == kind
                        && grant.grantee == grantee
                        && privileges.contains(&grant.privilege);
                    grant.grant_option &= !named;
                    !named || only_option
                },
            );
        }
        for id in self.securables(&access.on)? {
            for privilege in privileges(access, self.catalog[id].kind())? {
                let (scope, object) = (self.scope(), &self.catalog[id]);
                let authority = self.grantor(object, &privilege)?;
                let mut grants = object.grants.clone();
                grants.retain_mut(|grant| {
                    // A role takes back only what it gave.
                    let ours = grant.grantor.is_some_and(|it| scope.is_active(it))
                        || grant.grantor == authority
                        || scope.manages_grants();
                    let named = ours && grant.grantee == grantee && grant.privilege == privilege;
                    grant.grant_option &= !named;
                    !named || only_option
                });
                if drop_dependents(&mut grants, grantee, &privilege, object.owner) && !cascade {
                    let cause =
                        format!("{} has passed {privilege} on; use CASCADE", access.grantee.path);
                    return Err(refusal::invalid(cause));
                }
                self.catalog.edit(id).grants = grants;
            }
        }
        Ok(())
    }

    pub(super) fn grant_ownership(
        &mut self,
        on: &Securables,
        to: &Reference,
        current: Option<CurrentGrants>,
    ) -> Result<()> {
        let owner = self.scope().find_unchecked(to)?.id;
        let created_on = self.catalog.clock.tick();
        if let Securables::Future { kind, within } = on {
            let privilege = OWNERSHIP.into();
            let grant =
                Grant { privilege, grantee: owner, grantor: None, grant_option: false, created_on };
            return self.grant_in_future(*kind, within, grant);
        }
        for id in self.securables(on)? {
            self.require_transferable(&self.catalog[id], owner, current)?;
            let object = self.catalog.edit(id);
            object.owner = Some(owner);
            if current == Some(CurrentGrants::Revoke) {
                object.grants.clear();
            }
            object.grants.iter_mut().for_each(|grant| grant.grantor = Some(owner));
            if let Body::Pipe(pipe) = &mut object.body {
                pipe.changed_owner = true;
            }
        }
        Ok(())
    }

    fn require_transferable(
        &self,
        object: &Object,
        to: Id,
        current: Option<CurrentGrants>,
    ) -> Result<()> {
        let scope = self.scope();
        self.require_eligible(to, object, OWNERSHIP)?;
        self.grantor(object, OWNERSHIP)?;
        let cause = match current {
            _ if object.owner.is_none() => "the account and its system roles have no owner",
            _ if object.try_part::<Task>().is_some_and(|task| task.started) => {
                "suspend the task first"
            }
            _ if object.try_part::<Pipe>().is_some_and(|it| it.paused != Some(true)) => {
                "pause the pipe first"
            }
            None if !object.grants.is_empty() && object.kind() != Kind::Role => {
                "it has grants; add COPY CURRENT GRANTS or REVOKE CURRENT GRANTS"
            }
            Some(CurrentGrants::Copy) if !scope.is_active(to) && !scope.manages_grants() => {
                return Err(refusal::insufficient(object.kind(), &object.name, "MANAGE GRANTS"));
            }
            _ => return Ok(()),
        };
        Err(refusal::invalid(format!("cannot transfer {}: {cause}", object.name)))
    }

    pub(super) fn grant_role(&mut self, role: &Reference, to: &Reference) -> Result<()> {
        let scope = self.scope();
        let (role, member) = (scope.find_unchecked(role)?, scope.find_unchecked(to)?);
        let grantor = self.grantor(role, OWNERSHIP)?;
        if member.kind() == Kind::DatabaseRole {
            self.require_eligible(member.id, role, MEMBERSHIP)?;
        }
        let inherited =
            scope.with(Context { role: role.id, secondary_roles: false, ..Context::login() });
        if member.id != Id::PUBLIC && inherited.is_active(member.id) {
            return Err(refusal::invalid(format!("{} would inherit from itself", role.name)));
        }
        let (role, grantee, created_on) = (role.id, member.id, self.catalog.clock.tick());
        let grant = Grant {
            privilege: MEMBERSHIP.into(),
            grantee,
            grantor,
            grant_option: false,
            created_on,
        };
        add(&mut self.catalog.edit(role).grants, grant);
        Ok(())
    }

    pub(super) fn revoke_role(&mut self, role: &Reference, from: &Reference) -> Result<()> {
        let scope = self.scope();
        let (role, member) = (scope.find_unchecked(role)?, scope.find_unchecked(from)?.id);
        self.grantor(role, OWNERSHIP)?;
        self.catalog.edit(role.id).grants.retain(|grant| grant.grantee != member);
        Ok(())
    }

    /// Removes a dropped role's grants. What it owned or granted passes to the session's role.
    pub(super) fn forget_grantee(&mut self, role: Id) {
        let names_role = |grant: &Grant| grant.grantee == role || grant.grantor == Some(role);
        let touched = self.catalog.objects().filter(|object| {
            let future =
                object.try_part::<Container>().into_iter().flat_map(|it| &it.future_grants);
            object.owner == Some(role)
                || object.grants.iter().chain(future.map(|it| &it.1)).any(names_role)
        });
        let heir = if self.context.role == role { Id::ACCOUNTADMIN } else { self.context.role };
        let inherit =
            |holder: &mut Option<Id>| *holder = holder.map(|it| if it == role { heir } else { it });
        for id in touched.map(|object| object.id).collect::<Vec<_>>() {
            let object = self.catalog.edit(id);
            inherit(&mut object.owner);
            object.grants.retain(|grant| grant.grantee != role);
            object.grants.iter_mut().for_each(|grant| inherit(&mut grant.grantor));
            if let Body::Database(container) | Body::Schema(container) = &mut object.body {
                container.future_grants.retain(|(_, grant)| grant.grantee != role);
            }
        }
    }
}

fn privileges(access: &Access, kind: Kind) -> Result<Vec<String>> {
    let Some(named) = &access.privileges else {
        return Ok(kind.privileges().iter().map(|&privilege| privilege.to_owned()).collect());
    };
    let is_future = matches!(access.on, Securables::Future { .. });
    let is_known = |it: &str| kind.privileges().contains(&it) || (is_future && it == OWNERSHIP);
    match named.iter().find(|privilege| !is_known(privilege)) {
        Some(native)
            if kind == Kind::IcebergTable && Kind::Table.privileges().contains(&&**native) =>
        {
            Err(refusal::invalid(format!("an Iceberg table has no privilege {native}")))
        }
        Some(unknown) => {
            Err(refusal::unsupported(format!("the privilege {unknown} on {}", kind.plural())))
        }
        None => Ok(named.clone()),
    }
}

/// Granting again can add a grant option, and never removes one.
fn add(grants: &mut Vec<Grant>, new: Grant) {
    let identity = |it: &Grant| (it.grantee, it.grantor, it.privilege.clone());
    match grants.iter_mut().find(|old| identity(old) == identity(&new)) {
        Some(old) => old.grant_option |= new.grant_option,
        None => grants.push(new),
    }
}

/// Removes what `role` passed on, if it may no longer do so. True if there was any.
fn drop_dependents(grants: &mut Vec<Grant>, role: Id, privilege: &str, owner: Option<Id>) -> bool {
    let holds_option =
        |it: &Grant| it.grantee == role && it.privilege == privilege && it.grant_option;
    if owner == Some(role) || grants.iter().any(holds_option) {
        return false;
    }
    let passed_on = |it: &mut Grant| it.grantor == Some(role) && it.privilege == privilege;
    let dependents: Vec<_> = grants.extract_if(.., passed_on).collect();
    for dependent in &dependents {
        drop_dependents(grants, dependent.grantee, privilege, owner);
    }
    !dependents.is_empty()
}
