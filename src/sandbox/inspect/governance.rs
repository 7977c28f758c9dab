//! What a role is shown of policies and tags, and of where they are set.

use serde_json::json;

use super::history::Arguments;
use super::report::Report;
use crate::sandbox::catalog::{Catalog, Kind, Object, Table, Tag, Tagging, type_family};
use crate::sandbox::policies::{self, Attachment};
use crate::sandbox::query::{Answer, DataType, Value};
use crate::sandbox::refusal::{self, Result};
use crate::sandbox::scope::Scope;
use crate::sandbox::syntax::ast::{Path, Reference};
use crate::sandbox::syntax::parse_reference;
use crate::warehouse::{Ident, list};

pub fn describe_policy(scope: &Scope, target: &Reference) -> Result<Answer> {
    let object = match scope.applies_any(target.kind) {
        true => scope.find_unchecked(target)?,
        false => scope.find_with(target, "APPLY")?,
    };
    let policy = policies::definition(object)?;
    let parameters = policy.parameters.iter();
    let parameters = parameters.map(|it| format!("{} {}", it.name, type_family(it.data_type)));
    Ok(Report::of([object])
        .column("name", |it| &it.name)
        .fixed("signature", &format!("({})", list(parameters)))
        .fixed("return_type", &policy.returns.to_string())
        .fixed("body", &policy.body)
        .finish())
}

struct PolicyReference<'a> {
    object: &'a Object,
    attachment: Attachment<'a>,
    status: &'static str,
}

impl PolicyReference<'_> {
    fn is_shown(&self, scope: &Scope) -> bool {
        let policy = self.attachment.policy;
        scope.applies_any(policy.kind())
            || (scope.owns(self.object) && scope.holds(policy, "APPLY"))
    }
}

fn references_of<'a>(catalog: &'a Catalog, object: &'a Object) -> Result<Vec<PolicyReference<'a>>> {
    let (attachments, table) = (policies::attachments(catalog, object)?, object.shape()?);
    let table = table.unwrap_or_default();
    let statuses: Vec<_> = attachments.iter().map(|it| it.status(&table, &attachments)).collect();
    let pairs = attachments.into_iter().zip(statuses);
    Ok(pairs.map(|(attachment, status)| PolicyReference { object, attachment, status }).collect())
}

fn references_on_entity<'a>(
    scope: &Scope<'a>,
    arguments: &mut Arguments,
) -> Result<Vec<PolicyReference<'a>>> {
    let domain = arguments.required("REF_ENTITY_DOMAIN")?.to_uppercase();
    if domain == "TAG" {
        let tag = parse_reference(Kind::Tag, arguments.required("REF_ENTITY_NAME")?)?;
        return references_on_tag(scope.catalog, scope.find_unchecked(&tag)?);
    }
    if !["TABLE", "VIEW"].contains(&domain.as_str()) {
        return Err(refusal::unsupported(format!("policies on the domain {domain}")));
    }
    let name = parse_reference(Kind::Table, arguments.required("REF_ENTITY_NAME")?)?;
    let object = scope.find_any(&name)?;
    let references = references_of(scope.catalog, object)?;
    if scope.owns(object)
        && !references.is_empty()
        && !references.iter().any(|it| it.is_shown(scope))
    {
        let needed = "APPLY on the policies that protect it";
        return Err(refusal::insufficient(object.kind(), &object.name, needed));
    }
    Ok(references)
}

fn references_on_tag<'a>(
    catalog: &'a Catalog,
    tag: &'a Object,
) -> Result<Vec<PolicyReference<'a>>> {
    let policies = tag.part::<Tag>().masking_policies.iter().filter_map(|id| catalog.get(*id));
    let reference = |policy| {
        let (definition, columns) = (policies::definition(policy)?, Vec::new());
        let attachment = Attachment { policy, definition, columns, tag: Some(tag) };
        Ok(PolicyReference { object: tag, attachment, status: policies::ACTIVE })
    };
    policies.map(reference).collect()
}

fn references_to_policy<'a>(scope: &Scope<'a>, name: &str) -> Result<Vec<PolicyReference<'a>>> {
    let find = |kind| scope.find(&parse_reference(kind, name)?);
    let policy = find(Kind::MaskingPolicy).or_else(|_| find(Kind::RowAccessPolicy))?;
    let mut references = Vec::new();
    for object in scope.catalog.objects() {
        references.extend(references_of(scope.catalog, object)?);
    }
    references.retain(|it| it.attachment.policy.id == policy.id);
    Ok(references)
}

pub fn policy_references(scope: &Scope, arguments: &mut Arguments) -> Result<Answer> {
    let mut references = match arguments.text("POLICY_NAME") {
        Some(name) => references_to_policy(scope, name)?,
        None => references_on_entity(scope, arguments)?,
    };
    references.retain(|it| it.is_shown(scope));
    let conditions = |it: &PolicyReference| {
        let names = list(it.attachment.conditions().iter().map(|name| json!(name.as_str())));
        (!names.is_empty()).then(|| format!("[ {names} ]"))
    };
    let (policy, entity, tag) = (
        ["POLICY_DB", "POLICY_SCHEMA", "POLICY_NAME"],
        ["REF_DATABASE_NAME", "REF_SCHEMA_NAME", "REF_ENTITY_NAME"],
        ["TAG_DATABASE", "TAG_SCHEMA", "TAG_NAME"],
    );
    let catalog = scope.catalog;
    Ok(Report::of(&references)
        .with(|report| name(catalog, report, policy, |it| Some(it.attachment.policy)))
        .column("POLICY_KIND", |it| it.attachment.policy.kind().label())
        .with(|report| name(catalog, report, entity, |it| Some(it.object)))
        .column("REF_ENTITY_DOMAIN", |it| it.object.kind().label())
        .column("REF_COLUMN_NAME", |it| it.attachment.masked())
        .column("REF_ARG_COLUMN_NAMES", conditions)
        .with(|report| name(catalog, report, tag, |it| it.attachment.tag))
        .column("POLICY_STATUS", |it| it.status)
        .finish())
}

pub fn metric_references(scope: &Scope, arguments: &mut Arguments) -> Result<Answer> {
    arguments.required("REF_ENTITY_DOMAIN")?;
    let object =
        scope.find_any(&parse_reference(Kind::Table, arguments.required("REF_ENTITY_NAME")?)?)?;
    Ok(Report::of(object.try_part::<Table>().into_iter().flat_map(|table| &table.metrics))
        .column("METRIC_DATABASE_NAME", |metric| &metric.database)
        .column("METRIC_SCHEMA_NAME", |metric| &metric.schema)
        .column("METRIC_NAME", |metric| &metric.name)
        .finish())
}

/// An object's database, schema and name, as three columns. Those that it lacks are NULL.
pub fn name<'a, T: Copy>(
    catalog: &'a Catalog,
    report: Report<T>,
    columns: [&str; 3],
    object: impl Fn(T) -> Option<&'a Object>,
) -> Report<T> {
    let holder = |item, kind| catalog.lineage(object(item)?).skip(1).find(|it| it.kind() == kind);
    report
        .column(columns[0], |item| Some(&holder(item, Kind::Database)?.name))
        .column(columns[1], |item| Some(&holder(item, Kind::Schema)?.name))
        .column(columns[2], |item| Some(&object(item)?.name))
}

/// The object that a function names with a domain, and the column if the domain is `COLUMN`.
fn tagged<'a>(scope: &Scope<'a>, name: &str, domain: &str) -> Result<(&'a Object, Option<Ident>)> {
    if domain.eq_ignore_ascii_case("COLUMN") {
        let Path(mut parts) = parse_reference(Kind::Table, name)?.path;
        let column = parts.pop();
        return Ok((scope.find_any(&Path(parts).of(Kind::Table))?, column));
    }
    let kind = Kind::NAMED.into_iter().find(|kind| kind.keyword().eq_ignore_ascii_case(domain));
    let kind = kind.filter(|kind| *kind == kind.namespace());
    let kind = kind.ok_or_else(|| {
        refusal::bad_value(format!("the domain '{domain}'; all that has columns is a TABLE"))
    })?;
    Ok((scope.find_any(&parse_reference(kind, name)?)?, None))
}

pub fn tag_references(
    scope: &Scope,
    arguments: &mut Arguments,
    all_columns: bool,
) -> Result<Answer> {
    let catalog = scope.catalog;
    let (object, column) = tagged(scope, arguments.positional()?, arguments.positional()?)?;
    let table = object.shape()?.unwrap_or_default();
    let columns = match column {
        _ if all_columns => table.columns.iter().map(Some).collect(),
        Some(name) => vec![Some(table.column(&name)?)],
        None => vec![None],
    };
    let rows = columns.into_iter().flat_map(|column| {
        catalog.taggings(object, column).into_iter().map(move |tagging| (column, tagging))
    });
    let domain = |it: Option<&Object>| it.map_or("COLUMN", |it| it.kind().namespace().keyword());
    let (tag, entity) = (
        ["TAG_DATABASE", "TAG_SCHEMA", "TAG_NAME"],
        ["OBJECT_DATABASE", "OBJECT_SCHEMA", "OBJECT_NAME"],
    );
    Ok(Report::of(rows)
        .with(|report| name(catalog, report, tag, |(_, it)| Some(it.tag)))
        .column("TAG_VALUE", |(_, it)| it.value)
        .column("APPLY_METHOD", |(column, Tagging { set_on, .. })| {
            let is_own = set_on.is_none_or(|it| it.id == object.id && column.is_none());
            if is_own { "MANUAL" } else { "INHERITED" }
        })
        .column("LEVEL", |(_, it)| domain(it.set_on))
        .with(|report| name(catalog, report, entity, |_| Some(object)))
        .column("DOMAIN", |(column, _)| domain(column.is_none().then_some(object)))
        .column("COLUMN_NAME", |(column, _)| column.map(|it| &it.stored.name))
        .finish())
}

/// `SYSTEM$GET_TAG`.
pub fn tag_value(scope: &Scope, tag: &str, name: &str, domain: &str) -> Result<Value> {
    let tag = parse_reference(Kind::Tag, tag)?;
    let (tag, (object, column)) = (scope.find_unchecked(&tag)?, tagged(scope, name, domain)?);
    let table = object.shape()?.unwrap_or_default();
    let column = column.map(|name| Table::column(&table, &name)).transpose()?;
    let tagging = scope.catalog.taggings(object, column).into_iter().find(|it| it.tag.id == tag.id);
    Ok(Value { data_type: DataType::TEXT, text: tagging.map(|it| it.value.to_owned()) })
}
