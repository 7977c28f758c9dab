//! Defining masking and row access policies, and attaching them.

use super::Run;
use crate::sandbox::catalog::{Body, Id, Kind, OWNERSHIP, Object, Table, Tag, type_family};
use crate::sandbox::policies;
use crate::sandbox::query::{Answer, DataType};
use crate::sandbox::refusal::{self, Result};
use crate::sandbox::scope::Context;
use crate::sandbox::syntax::ast::{Path, Policy, PolicyUse};
use crate::warehouse::{Ident, list};

impl Run<'_> {
    /// Compiles a policy as its owner would run it.
    pub(super) fn policy_body(&self, kind: Kind, policy: &Policy, owner: Context) -> Result<Body> {
        let Some(first) = policy.parameters.first() else {
            return Err(refusal::syntax("a policy needs a parameter"));
        };
        let expected =
            if kind == Kind::MaskingPolicy { first.data_type } else { DataType::Boolean };
        let family = type_family(expected);
        if !policy.returns.is_like(expected) {
            return Err(refusal::invalid(format!("this policy must return {family}")));
        }
        let parameters = policy.parameters.iter();
        let row = list(parameters.map(|it| format!("NULL::{} AS {}", it.data_type, it.name)));
        let sql = format!("SELECT CAST({} AS {family}) FROM (SELECT {row})", policy.body);
        self.scope().with(owner).bind_query(&sql)?;
        let text = policy.to_string();
        Ok(match kind {
            Kind::MaskingPolicy => Body::MaskingPolicy { text },
            _ => Body::RowAccessPolicy { text },
        })
    }

    pub(super) fn set_policy_body(&mut self, id: Id, body: String) -> Result<()> {
        let object = &self.catalog[id];
        let policy = Policy { body, ..policies::definition(object)? };
        let owner = Context::owner_of(self.catalog, object, self.context.compute.clone());
        self.catalog.edit(id).body = self.policy_body(object.kind(), &policy, owner)?;
        Ok(())
    }

    /// Runs a query with the session's rights, and with the policies that `role` would meet.
    pub(super) async fn query_as_if(&mut self, role: &Ident, sql: &str) -> Result<Answer> {
        self.catalog.clock.tick();
        let query = {
            let scope = self.scope();
            let role = scope.find_unchecked(&Path::from(role).of(Kind::Role))?.id;
            let reader = Context { role, secondary_roles: false, ..self.context.clone() };
            let (query, reads) = scope.bind_query_for(&scope.with(reader), sql)?;
            scope.may_read(&reads)?;
            reads.named.iter().try_for_each(|id| scope.require(&self.catalog[*id], OWNERSHIP))?;
            reads.policies.iter().try_for_each(|id| self.require_applicable(Some(*id)))?;
            query
        };
        let answer = query.fetch().await?;
        self.scans.extend(answer.scans.iter().cloned());
        Ok(answer)
    }

    /// A policy or a tag that the session may put on objects.
    pub(super) fn applicable(&self, kind: Kind, path: &Path) -> Result<&Object> {
        let scope = self.scope();
        match scope.applies_any(kind) {
            true => scope.find_unchecked(&path.of(kind)),
            false => scope.find_with(&path.of(kind), "APPLY"),
        }
    }

    pub(super) fn set_masking_policy(
        &mut self,
        id: Id,
        name: &Ident,
        used: &PolicyUse,
        force: bool,
    ) -> Result<()> {
        let policy = self.applicable(Kind::MaskingPolicy, &used.policy)?;
        let table = self.shape(id)?;
        if table.column(name)?.masking_policy.is_some() && !force {
            return Err(refusal::invalid(format!("column {name} already has a masking policy")));
        }
        let mut columns = used.columns.clone();
        if columns.is_empty() {
            let named = policies::definition(policy)?.parameters.into_iter().skip(1);
            columns = [name.clone()].into_iter().chain(named.map(|it| it.name)).collect();
        }
        if columns[0] != *name {
            return Err(refusal::invalid(format!("USING must start with the column {name}")));
        }
        let (policy, conditions) = (policy.id, arguments(&table, policy, &columns)?.split_off(1));
        self.edit_column(id, name, |column| {
            (column.masking_policy, column.masking_conditions) = (Some(policy), conditions);
        })?;
        self.require_coherent_policies(id)
    }

    pub(super) fn unset_masking_policy(&mut self, id: Id, name: &Ident) -> Result<()> {
        self.require_applicable(self.shape(id)?.column(name)?.masking_policy)?;
        self.edit_column(id, name, |column| {
            (column.masking_policy, column.masking_conditions) = (None, Vec::new());
        })
    }

    pub(super) fn add_row_access_policy(&mut self, id: Id, used: &PolicyUse) -> Result<()> {
        let policy = self.applicable(Kind::RowAccessPolicy, &used.policy)?;
        let attached = (policy.id, arguments(&*self.shape(id)?, policy, &used.columns)?);
        if self
            .catalog
            .edit(id)
            .edit_shape(|it| Ok(it.row_access_policy.replace(attached)))?
            .is_some()
        {
            return Err(refusal::invalid("a table has one row access policy at most"));
        }
        self.require_coherent_policies(id)
    }

    /// Drops the policy that is named, or whichever there is.
    pub(super) fn drop_row_access_policy(&mut self, id: Id, named: Option<&Path>) -> Result<()> {
        let attached = self.catalog.edit(id).edit_shape(|it| Ok(it.row_access_policy.take()))?;
        let attached = attached.map(|(policy, _)| policy);
        match named {
            Some(path) if attached != Some(self.applicable(Kind::RowAccessPolicy, path)?.id) => {
                Err(refusal::invalid(format!("policy {path} is not attached")))
            }
            _ => self.require_applicable(attached),
        }
    }

    fn require_applicable(&self, policy: Option<Id>) -> Result<()> {
        match policy.and_then(|id| self.catalog.get(id)) {
            Some(it) if !self.scope().applies_any(it.kind()) => self.scope().require(it, "APPLY"),
            _ => Ok(()),
        }
    }

    /// What tags bring is left to fail when the table is read.
    fn require_coherent_policies(&self, id: Id) -> Result<()> {
        let mut direct = policies::attachments(self.catalog, &self.catalog[id])?;
        direct.retain(|it| it.tag.is_none());
        policies::require_coherent(&self.catalog[id], &direct)
    }

    pub(super) fn is_attached(&self, policy: Id) -> bool {
        let mut shapes = self.catalog.objects().filter_map(|it| it.shape().ok().flatten());
        let on_tag = |it: &Object| it.part::<Tag>().masking_policies.contains(&policy);
        shapes.any(|it| it.policies().any(|id| id == policy))
            || self.catalog.all(Kind::Tag).any(on_tag)
    }
}

/// The ids of the columns that are given to a policy, whose types must be those of its parameters.
fn arguments(table: &Table, policy: &Object, columns: &[Ident]) -> Result<Vec<u32>> {
    let parameters = policies::definition(policy)?.parameters;
    if parameters.len() != columns.len() {
        let cause = format!("policy {} takes {} columns", policy.name, parameters.len());
        return Err(refusal::invalid(cause));
    }
    for (parameter, name) in parameters.iter().zip(columns) {
        let found = table.column(name)?.stored.data_type;
        if !found.is_like(parameter.data_type) {
            return Err(refusal::invalid(format!(
                "column {name} is {found}, which does not match the {} of policy {}",
                type_family(parameter.data_type),
                policy.name
            )));
        }
    }
    table.column_ids(columns)
}
