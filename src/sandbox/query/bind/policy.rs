//! Row access and masking policies, put between a table and whatever reads it.

use super::Binder;
use super::expression::Expressions;
use super::relation::{Field, Relation, Scope, Visibility};
use crate::sandbox::query::error::{self, Result};
use crate::sandbox::query::source::Policy;
use crate::sandbox::query::typed::Typed;
use crate::sandbox::query::types::DataType;
use crate::warehouse::Ident;

/// The internal column that keeps a masked one's stored value, for an UPDATE to write back.
pub fn unmasked(column: &Ident) -> String {
    format!("UNMASKED {column}")
}

impl Binder<'_> {
    pub(super) fn protect(self, mut rows: Relation, policies: &[Policy]) -> Result<Relation> {
        if policies.is_empty() {
            return Ok(rows);
        }
        // Snowflake refreshes incrementally under a policy on roles, or one that hides nothing.
        let obstacle = self.findings.obstacle_to_incremental_refresh.get();
        let mut fields = rows.scope.fields.clone();
        for policy in policies {
            let arguments = arguments(policy, &rows.scope)?;
            let owner = Binder::new(&*policy.resolver, self.findings);
            let Some(masked) = &policy.masked else {
                let visible = Expressions::new(owner, &arguments).row_filter(&policy.body)?;
                rows = rows.filter(visible)?;
                continue;
            };
            let Some(index) = rows.scope.fields.iter().position(|field| field.name == *masked)
            else {
                return Err(error::invalid_identifier(masked));
            };
            let stored = rows.scope.fields[index].value.clone();
            let shown = owner.scalar(&arguments, &policy.body)?;
            fields[index].value = in_place_of(shown, stored.data_type)?;
            let kept = Field::new(Ident::exact(unmasked(masked)), stored);
            fields.push(Field { visibility: Visibility::Internal, ..kept });
        }
        self.findings.obstacle_to_incremental_refresh.set(obstacle);
        self.project(rows.plan, fields)
    }
}

fn arguments(policy: &Policy, table: &Scope) -> Result<Scope> {
    let argument = |(parameter, column): &(Ident, Ident)| {
        let field = table.find(&[], column)?.ok_or_else(|| error::invalid_identifier(column))?;
        Ok(Field::new(parameter.clone(), field.value.clone()))
    };
    let fields = policy.arguments.iter().map(argument).collect::<Result<_>>()?;
    Ok(Scope { fields, is_open_ended: false })
}

/// A mask has its column's type, but may be longer than the text that it hides.
fn in_place_of(mask: Typed, column: DataType) -> Result<Typed> {
    match (mask.data_type, column) {
        (DataType::Varchar(shown), DataType::Varchar(stored)) if shown > stored => Ok(mask),
        _ => mask.cast(column),
    }
}
