//! `ALTER`: who may do what to which kind, renames, and properties.

use super::{Run, iceberg};
use crate::sandbox::catalog::{
    Body, Container, Id, Instant, Kind, OWNERSHIP, Object, Table, Warehouse,
};
use crate::sandbox::inspect;
use crate::sandbox::query::Answer;
use crate::sandbox::refusal::{self, Result, tolerate_missing};
use crate::sandbox::syntax::Options;
use crate::sandbox::syntax::ast::{
    Alteration, ColumnChange, Path, Reference, TableChange, TagChange,
};
use crate::warehouse::Ident;

const RETENTION: &str = "DATA_RETENTION_TIME_IN_DAYS";
const MAX_RETENTION_DAYS: u32 = 90;
/// Statements here run one at a time, whatever these say.
const WAREHOUSE_CAPACITY: &str = "WAREHOUSE_TYPE MIN_CLUSTER_COUNT MAX_CLUSTER_COUNT SCALING_POLICY \
    ENABLE_QUERY_ACCELERATION QUERY_ACCELERATION_MAX_SCALE_FACTOR MAX_CONCURRENCY_LEVEL \
    STATEMENT_QUEUED_TIMEOUT_IN_SECONDS STATEMENT_TIMEOUT_IN_SECONDS RESOURCE_CONSTRAINT GENERATION";

impl Run<'_> {
    pub(super) async fn alter(
        &mut self,
        target: &Reference,
        if_exists: bool,
        change: Alteration,
    ) -> Result<Answer> {
        let found = self.alterable(target, &change);
        let Some(id) = tolerate_missing(found, if_exists)? else { return Ok(inspect::done()) };
        match (target.kind, change) {
            (Kind::Pipe, Alteration::Refresh(options)) => return self.refresh_pipe(id, options),
            (Kind::DynamicTable, Alteration::Refresh(options)) => {
                options.finish("the refresh")?;
                return self.refresh_by_hand(id).await;
            }
            (
                Kind::Table
                | Kind::IcebergTable
                | Kind::View
                | Kind::DynamicTable
                | Kind::Tag
                | Kind::MaskingPolicy
                | Kind::RowAccessPolicy,
                Alteration::Rename(to),
            ) => self.rename(id, &to)?,
            (Kind::Table | Kind::IcebergTable, Alteration::Swap(other)) => self.swap(id, &other)?,
            (_, Alteration::Set(options)) => self.set_properties(id, options)?,
            (_, Alteration::Tags(values)) => self.tag_object(id, &values)?,
            (_, Alteration::Tag(change)) => self.alter_tag(id, change)?,
            (_, Alteration::PolicyBody(body)) => self.set_policy_body(id, body)?,
            (Kind::Task, Alteration::Suspend) => self.suspend_task(id)?,
            (Kind::Task, Alteration::Resume) => self.resume_task(id)?,
            (Kind::DynamicTable, Alteration::Suspend) => self.set_suspended(id, true),
            (Kind::DynamicTable, Alteration::Resume) => self.set_suspended(id, false),
            (Kind::Schema, Alteration::ManagedAccess(managed)) => {
                self.catalog.edit_part::<Container>(id).managed_access = managed;
            }
            (Kind::Table | Kind::IcebergTable, Alteration::Table(change)) => {
                self.alter_table(id, change).await?
            }
            (Kind::View | Kind::DynamicTable, Alteration::Table(change)) => {
                self.alter_derived(id, change).await?
            }
            (Kind::Task, Alteration::TaskBody(body)) => self.editable_task(id)?.body = body,
            (Kind::Task, Alteration::TaskCondition(condition)) => {
                self.editable_task(id)?.condition = condition;
            }
            (kind, _) => {
                return Err(refusal::unsupported(format!("this ALTER {}", kind.keyword())));
            }
        }
        self.catalog.edit(id).altered_on = self.catalog.clock.tick();
        Ok(inspect::done())
    }

    /// The object, if the session may make this change to it.
    fn alterable(&self, target: &Reference, change: &Alteration) -> Result<Id> {
        let scope = self.scope();
        if target.kind == Kind::Account && scope.is_active(Id::ACCOUNTADMIN) {
            return Ok(Id::ACCOUNT);
        }
        let is_governor = applied_kind(change).is_some_and(|kind| scope.applies_any(kind));
        let object =
            if is_governor { scope.find_unchecked(target)? } else { scope.find_any(target)? };
        let defaults_to_iceberg = self.catalog.defaults_to_iceberg(object);
        match object.kind() {
            Kind::Table if defaults_to_iceberg => {
                return Err(refusal::invalid(format!(
                    "{} is not an Iceberg table, and DEFAULT_METADATA_WRITE_FORMAT is ICEBERG",
                    object.name
                )));
            }
            Kind::IcebergTable if defaults_to_iceberg && target.kind == Kind::Table => {}
            found if found == target.kind => {}
            found if found.covers(target.kind) || target.kind.covers(found) => {
                return Err(refusal::wrong_format(&object.name, found, "ALTER"));
            }
            found => return Err(refusal::wrong_kind(found, target.kind)),
        }
        if !is_governor {
            scope.require(object, privilege_for(target.kind, change))?;
            if let Some(volume) = object.iceberg().and_then(|it| it.volume) {
                scope.require(&self.catalog[volume], "USAGE")?;
            }
        }
        Ok(object.id)
    }

    /// The statement does not say whether the column is a table's or a view's.
    pub(super) async fn comment_on_column(
        &mut self,
        table: &Path,
        if_exists: bool,
        column: Ident,
        comment: String,
    ) -> Result<Answer> {
        let kind = self.scope().find_any(&table.of(Kind::Table)).map_or(Kind::Table, Object::kind);
        // As for the table itself, an Iceberg table takes only `ALTER ICEBERG TABLE`.
        let kind = if kind == Kind::IcebergTable { Kind::Table } else { kind };
        let change =
            TableChange::AlterColumns(vec![(column, ColumnChange::Comment(Some(comment)))]);
        self.alter(&table.of(kind), if_exists, Alteration::Table(change)).await
    }

    /// An unqualified new name is in the session's schema, not the object's.
    fn rename(&mut self, id: Id, to: &Path) -> Result<()> {
        let (scope, mut object) = (self.scope(), self.catalog[id].clone());
        let kind = object.kind();
        let (schema, name) = scope.locate(&to.of(kind))?;
        scope.require(schema, &format!("CREATE {}", kind.keyword()))?;
        if self.catalog.child(schema.id, kind, &name, "").is_some() {
            return Err(refusal::exists(to));
        }
        (object.parent, object.name) = (schema.id, name);
        self.catalog.put(object);
        Ok(())
    }

    fn swap(&mut self, id: Id, other: &Path) -> Result<()> {
        let mut first = self.catalog[id].clone();
        let mut second = self.scope().find_owned(&other.of(Kind::Table))?.clone();
        if first.kind() != second.kind() {
            return Err(refusal::invalid(
                "SWAP WITH cannot exchange a native and an Iceberg table",
            ));
        }
        std::mem::swap(&mut first.parent, &mut second.parent);
        std::mem::swap(&mut first.name, &mut second.name);
        self.catalog.put(first);
        self.catalog.put(second);
        Ok(())
    }

    /// Applies the properties that `CREATE` and `ALTER ... SET` share.
    pub(super) fn set_properties(&mut self, id: Id, mut options: Options) -> Result<()> {
        let now = self.catalog.clock.tick();
        let object = self.catalog.edit(id);
        let kind = object.kind();
        options.assign("COMMENT", &mut object.comment)?;
        match &mut object.body {
            Body::Warehouse(warehouse) => {
                options.keep(WAREHOUSE_CAPACITY, &mut object.properties);
                set_on_warehouse(warehouse, &mut options)?
            }
            Body::FileFormat(format) => *format = format.amended(std::mem::take(&mut options))?,
            Body::Stage(_) => self.set_on_stage(id, &mut options)?,
            Body::Integration(_) => self.set_on_integration(id, &mut options)?,
            Body::Account(_) => self.set_parameters(id, &mut options)?,
            Body::ExternalVolume(it) => {
                it.allow_writes = options.get("ALLOW_WRITES")?.unwrap_or(it.allow_writes);
            }
            Body::Database(it) | Body::Schema(it) => {
                set_retention(&mut it.retention_days, MAX_RETENTION_DAYS, &mut options)?;
                self.set_parameters(id, &mut options)?;
            }
            Body::Table(table) => set_on_table(table, &mut options, now)?,
            Body::Pipe(_) => self.set_on_pipe(id, &mut options, now)?,
            Body::DynamicTable(_) => self.set_on_dynamic_table(id, &mut options)?,
            Body::Task(_) => self.set_on_task(id, &mut options)?,
            _ => {}
        }
        options.finish(&format!("the {}", kind.keyword().to_lowercase()))
    }
}

fn privilege_for(kind: Kind, change: &Alteration) -> &'static str {
    match (kind, change) {
        (_, Alteration::Set(options)) if options.has("COMMENT") => OWNERSHIP,
        (Kind::Pipe | Kind::DynamicTable, Alteration::Set(_)) => "OPERATE",
        (Kind::Warehouse, Alteration::Set(_)) => "MODIFY",
        (_, Alteration::Suspend | Alteration::Resume | Alteration::Refresh(_)) => "OPERATE",
        _ => OWNERSHIP,
    }
}

/// The kind of policy or tag that a change applies, if it does nothing else.
fn applied_kind(change: &Alteration) -> Option<Kind> {
    let of_column = |(_, change): &(Ident, ColumnChange)| match change {
        ColumnChange::SetMaskingPolicy { .. } | ColumnChange::UnsetMaskingPolicy => {
            Some(Kind::MaskingPolicy)
        }
        ColumnChange::Tags(_) => Some(Kind::Tag),
        _ => None,
    };
    match change {
        Alteration::Tags(_) => Some(Kind::Tag),
        Alteration::Tag(TagChange::SetPolicies { .. } | TagChange::UnsetPolicies(_)) => {
            Some(Kind::MaskingPolicy)
        }
        Alteration::Table(
            TableChange::AddRowAccessPolicy(_) | TableChange::DropRowAccessPolicy { .. },
        ) => Some(Kind::RowAccessPolicy),
        Alteration::Table(TableChange::AlterColumns(changes)) => {
            changes.iter().map(of_column).reduce(|a, b| a.filter(|_| a == b))?
        }
        _ => None,
    }
}

fn set_on_warehouse(warehouse: &mut Warehouse, options: &mut Options) -> Result<()> {
    options.assign("WAREHOUSE_SIZE", &mut warehouse.size)?;
    options.assign("AUTO_SUSPEND", &mut warehouse.auto_suspend)?;
    // A warehouse that resumes by itself serves a query whether or not it was suspended.
    options.choice("AUTO_RESUME", &["TRUE"])?;
    options.get::<bool>("INITIALLY_SUSPENDED").map(drop)
}

fn set_retention(days: &mut Option<u32>, limit: u32, options: &mut Options) -> Result<()> {
    options.assign(RETENTION, days)?;
    match days {
        Some(days) if *days > limit => {
            Err(refusal::bad_value(format!("{RETENTION} is at most {limit} here")))
        }
        _ => Ok(()),
    }
}

pub(super) fn set_on_storage(table: &mut Table, options: &mut Options) -> Result<()> {
    let limit = if table.transient { 1 } else { MAX_RETENTION_DAYS };
    set_retention(&mut table.retention_days, limit, options)
}

fn set_on_table(table: &mut Table, options: &mut Options, now: Instant) -> Result<()> {
    set_on_storage(table, options)?;
    options.switch("ENABLE_SCHEMA_EVOLUTION", &mut table.evolves)?;
    if let Some(iceberg) = &mut table.iceberg {
        table.tracked_since.get_or_insert(now);
        return iceberg::set_on_iceberg(iceberg, options);
    }
    let mut tracked = table.tracked_since.is_some();
    options.switch("CHANGE_TRACKING", &mut tracked)?;
    table.tracked_since = tracked.then(|| table.tracked_since.unwrap_or(now));
    options.switch("ROW_TIMESTAMP", &mut table.row_timestamps)?;
    if !table.row_timestamps {
        table.slices.iter_mut().for_each(|slice| slice.file.committed_at = None);
    }
    Ok(())
}
