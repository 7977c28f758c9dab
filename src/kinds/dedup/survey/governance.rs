//! The table's policies, tags and shares, and which of them cannot be carried safely.

use super::Survey;
use crate::catalog::{Kind, Policy};
use crate::error::Result;
use crate::kinds::dedup::baseline::Shape;
use crate::kinds::dedup::governance::Governance;
use crate::kinds::dedup::mechanism::Shield;
use crate::kinds::dedup::{Migration, names_of};
use crate::steps::governance::Protection;
use crate::warehouse::{Ident, ObjectName};

impl Survey<'_> {
    pub async fn read_governance(&mut self, shape: &Shape) -> Result<Governance> {
        let table = &shape.source.name;
        let mut objects = vec![(Kind::Table, table)];
        objects.extend(shape.view.iter().map(|_| (Kind::View, &self.plan.table)));
        let mut found = self.protections(&objects).await?.into_iter();
        let mut governance = Governance {
            table: found.next().unwrap_or_default(),
            view: found.next().unwrap_or_default(),
            masking_tags: Vec::new(),
        };
        governance.masking_tags = self.masking_tags(table, &governance.table).await?;
        Ok(governance)
    }

    pub async fn judge_policies(&mut self, migration: &Migration) -> Result<()> {
        let policies = migration.governance().policies();
        for policy in &policies {
            self.judge_policy(policy).await?;
            if let Some(objection) =
                objection(migration, policy).filter(|_| policy.can_be_carried())
            {
                self.refuse("policies", format!("the {policy} {objection}"));
            }
        }
        self.judge_unshielded_tables(migration);
        Ok(())
    }

    /// A table without policies must never be readable, and a future grant lands before any revoke.
    fn judge_unshielded_tables(&mut self, migration: &Migration) {
        let (policies, names) = (&migration.governance().table.policies, &migration.names);
        let is_unshielded = |policy: &Policy| match migration.mechanism().shield() {
            Shield::DynamicTable => false,
            Shield::RawTable => policy.column.is_none(),
            Shield::View => true,
        };
        if !policies.iter().any(is_unshielded) {
            return;
        }
        let future = migration.future_grants(Kind::DynamicTable);
        for grant in future.iter().filter(|grant| grant.privilege == "SELECT") {
            let text = format!(
                "a future grant would let {} read {}, which has no policy, until it is revoked; \
                 revoke that future grant, or use v2",
                grant.grantee, names.dynamic_table.name
            );
            self.refuse("policies", text);
        }
        if let Some(history) = &names.history {
            let text = format!(
                "the policies go on the view, so any role that inherits {} can read {} and {} without \
                 them",
                self.plan.owner, history.name, names.dynamic_table.name
            );
            self.warn("policies", text);
        }
    }

    /// Refuses any policy that these objects have gained or lost, and any new tag on a view.
    pub async fn refuse_other_protection(
        &mut self,
        migration: &Migration,
        expected: &[(Kind, &ObjectName, Protection)],
    ) -> Result<()> {
        let objects = Vec::from_iter(expected.iter().map(|(kind, name, _)| (*kind, *name)));
        for ((kind, name, then), now) in expected.iter().zip(self.protections(&objects).await?) {
            // Release 0.1.0 did not record the tags of the user's own view.
            let is_unrecorded = migration.baseline.shape.view.is_some() && then.tags.is_empty();
            match *kind == Kind::View && !is_unrecorded {
                true => self.refuse_changes_to_the_view(then, &now),
                false => self.refuse_other_policies(name, then, &now),
            }
        }
        Ok(())
    }
}

/// Why the new objects would not give readers what this policy does, as words that follow its name.
fn objection(migration: &Migration, policy: &Policy) -> Option<String> {
    let (dedup, shape) = (&migration.plan.dedup, &migration.baseline.shape);
    let (roles, shield) = (&dedup.columns, migration.mechanism().shield());
    let masks_any =
        |columns: &[Ident]| policy.column.as_ref().is_some_and(|it| columns.contains(it));
    let is_of_the_table = shape.governance.table.policies.contains(policy);
    if let Some(column) =
        policy.columns().find(|it| [&roles.duplicate_flag, &roles.finished_at].contains(it))
    {
        return Some(format!("uses {column}, which only V1 writes; take it off that column"));
    }
    if masks_any(&migration.sources_of_finished_at()) {
        return Some(format!(
            "masks a column that the view would fill {} from; set `finished_at` to use another",
            roles.finished_at
        ));
    }
    if is_of_the_table && shield == Shield::RawTable && masks_any(&migration.row_identity()) {
        let text =
            "masks what v3's view finds the losers by, so readers would get duplicates; use v2";
        return Some(text.to_owned());
    }
    let has_an_interim_view = migration.must_hide_reloads() && !migration.is_amended();
    if is_of_the_table && has_an_interim_view && masks_any(&migration.deciding_columns()) {
        return Some(
            "masks a column that decides which row wins. V1 leaves no mark on a new row, so until the \
             switch a view must rank the rows as each reader sees them, and would hide the wrong ones; \
             mask that column on a view over the table instead"
                .to_owned(),
        );
    }
    let shown = names_of(shape.public_columns());
    let is_shown = policy.column.as_ref().is_none_or(|column| shown.contains(column));
    let clashes = |own: &Policy| {
        own.column.is_none() && policy.column.is_none()
            || own.columns().any(|it| policy.columns().any(|other| it == other))
    };
    let fits = policy.columns().all(|it| shown.contains(it))
        && !shape.governance.view.policies.iter().any(clashes);
    (is_of_the_table && shield == Shield::View && is_shown && !fits).then(|| {
        "must go on the view under hist_live, which lacks its columns or has a policy on them; use v2"
            .to_owned()
    })
}
