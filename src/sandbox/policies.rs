//! Which masking and row access policies protect a table, directly or through its tags.

use super::catalog::{Body, Catalog, Kind, Object, Table, TableColumn, Tag};
use super::query::DataType;
use super::refusal::{self, Result};
use super::syntax::{self, ast::Policy};
use crate::warehouse::Ident;

/// One policy on one table.
pub struct Attachment<'a> {
    pub policy: &'a Object,
    pub definition: Policy,
    /// The columns that its parameters stand for. A masking policy masks the first.
    pub columns: Vec<Ident>,
    /// The tag that brings it, unless it was set on the column.
    pub tag: Option<&'a Object>,
}

impl Attachment<'_> {
    pub fn masked(&self) -> Option<&Ident> {
        self.columns.first().filter(|_| self.policy.kind() == Kind::MaskingPolicy)
    }

    /// The columns that it reads and does not mask.
    pub fn conditions(&self) -> &[Ident] {
        &self.columns[usize::from(self.masked().is_some())..]
    }

    /// The `POLICY_STATUS` of `POLICY_REFERENCES`. Only tags can bring a policy that does not fit.
    pub fn status(&self, table: &Table, all: &[Self]) -> &'static str {
        let fits = |(name, parameter): (&Ident, &DataType)| {
            table.column(name).is_ok_and(|column| column.stored.data_type.is_like(*parameter))
        };
        let parameters = self.definition.parameters.iter().map(|it| &it.data_type);
        if all.iter().any(|it| it.masked() == self.masked() && it.policy.id != self.policy.id) {
            "MULTIPLE_MASKING_POLICY_ASSIGNED_TO_THE_COLUMN"
        } else if self.columns.iter().any(|name| table.column(name).is_err()) {
            "COLUMN_IS_MISSING_FOR_SECONDARY_ARG"
        } else if !self.columns.iter().zip(parameters).all(fits) {
            "COLUMN_DATATYPE_MISMATCH_FOR_SECONDARY_ARG"
        } else {
            ACTIVE
        }
    }
}

pub const ACTIVE: &str = "ACTIVE";

pub fn definition(policy: &Object) -> Result<Policy> {
    match &policy.body {
        Body::MaskingPolicy { text } | Body::RowAccessPolicy { text } => syntax::parse_policy(text),
        _ => Err(refusal::wrong_kind(policy.kind(), Kind::MaskingPolicy)),
    }
}

/// The row access policy first, and then the masking policies in column order.
pub fn attachments<'a>(catalog: &'a Catalog, object: &Object) -> Result<Vec<Attachment<'a>>> {
    let Some(table) = object.shape()? else { return Ok(Vec::new()) };
    let mut attachments = Vec::new();
    if let Some((id, columns)) = &table.row_access_policy
        && let Some(policy) = catalog.get(*id)
    {
        let columns = table.column_names(columns).into_iter().cloned().collect();
        attachments.push(Attachment {
            policy,
            definition: definition(policy)?,
            columns,
            tag: None,
        });
    }
    for column in &table.columns {
        for (policy, tag) in masking_policies(catalog, object, column) {
            let definition = definition(policy)?;
            let masks = |data_type: DataType| data_type.is_like(column.stored.data_type);
            if tag.is_some() && !masks(definition.returns) {
                continue;
            }
            // Without `USING`, the parameters after the first find their columns by name.
            let conditions = match &column.masking_conditions[..] {
                [] => definition.parameters.iter().skip(1).map(|it| &it.name).collect(),
                ids => table.column_names(ids),
            };
            let columns = [&column.stored.name].into_iter().chain(conditions).cloned().collect();
            attachments.push(Attachment { policy, definition, columns, tag });
        }
    }
    Ok(attachments)
}

/// The column's own policy, or failing that those of its tags, each with its tag.
fn masking_policies<'a>(
    catalog: &'a Catalog,
    object: &Object,
    column: &TableColumn,
) -> Vec<(&'a Object, Option<&'a Object>)> {
    if let Some(policy) = column.masking_policy.and_then(|id| catalog.get(id)) {
        return vec![(policy, None)];
    }
    let taggings = catalog.taggings(object, Some(column));
    let tags = taggings.iter().map(|tagging| &catalog[tagging.tag.id]);
    tags.flat_map(|tag| {
        let policies = tag.part::<Tag>().masking_policies.iter();
        policies.filter_map(move |id| Some((catalog.get(*id)?, Some(tag))))
    })
    .collect()
}

/// Refuses policies that do not fit the table's columns, or one another.
pub fn require_coherent(object: &Object, attachments: &[Attachment]) -> Result<()> {
    let Some(table) = object.shape()? else { return Ok(()) };
    for attachment in attachments {
        let is_masked = |name: &&Ident| attachments.iter().any(|it| it.masked() == Some(*name));
        let cause = match attachment.conditions().iter().find(is_masked) {
            Some(name) => format!("its argument {name} is a masked column"),
            None => match attachment.status(&table, attachments) {
                ACTIVE => continue,
                status => status.to_lowercase().replace('_', " "),
            },
        };
        let (policy, table) = (&attachment.policy.name, &object.name);
        return Err(refusal::invalid(format!("policy {policy} cannot protect {table}: {cause}")));
    }
    Ok(())
}
