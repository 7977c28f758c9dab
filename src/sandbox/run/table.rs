//! Creating tables and changing their columns.

use std::borrow::Cow;

use super::create::{Site, labelled};
use super::{Run, iceberg};
use crate::sandbox::catalog::{
    Body, DynamicTable, Iceberg, Id, Kind, Object, Table, TableColumn, Tags,
};
use crate::sandbox::query::{ColumnDefault, DataType};
use crate::sandbox::refusal::{self, Result};
use crate::sandbox::syntax::ast::{
    ColumnChange, ColumnDefinition, Path, PolicyUse, TableChange, TableDefinition, TableSource,
    TagValues,
};
use crate::sandbox::syntax::{self, Options};
use crate::warehouse::Ident;

const NEXTVAL: &str = ".NEXTVAL";

impl Run<'_> {
    /// What a new table is a clone of, or like. A dynamic table will do once it has its rows.
    fn original(&self, path: &Path) -> Result<&Object> {
        let Ok(dynamic) = self.scope().find_with(&path.of(Kind::DynamicTable), "SELECT") else {
            return self.scope().find_with(&path.of(Kind::Table), "SELECT");
        };
        let is_initialized = dynamic.part::<DynamicTable>().data_timestamp.is_some();
        let refusal = || refusal::invalid(format!("dynamic table {path} is not initialized"));
        is_initialized.then_some(dynamic).ok_or_else(refusal)
    }

    pub(super) async fn create_table(
        &mut self,
        mut site: Site,
        definition: TableDefinition,
        options: &mut Options,
    ) -> Result<Id> {
        let TableDefinition { transient, columns, keys, cluster_by, source, .. } = definition;
        let transient = transient || self.catalog.is_transient(&self.catalog[site.parent]);
        let mut table = Table::default();
        let (mut cloned_files, mut comment, mut filling) = (Vec::new(), None, None);
        let mut tags = Tags::new();
        let is_clone = matches!(source, Some(TableSource::Clone(_)));
        match &source {
            Some(TableSource::Clone(path) | TableSource::Like(path)) => {
                let original = self.original(path)?;
                site.grants_from = Some(original.id);
                (table, tags) = (original.part::<Table>().clone(), original.tags.clone());
                if is_clone {
                    if table.iceberg.is_some() != definition.iceberg {
                        return Err(refusal::wrong_format(path, original.kind(), "CREATE"));
                    }
                    if table.transient && !transient {
                        return Err(refusal::invalid(
                            "a transient table's clone must be TRANSIENT",
                        ));
                    }
                    comment = original.comment.clone();
                    cloned_files = table.live().map(|slice| slice.file.clone()).collect();
                }
                table.slices.clear();
            }
            Some(TableSource::Query(sql)) => {
                self.scope().require_compute()?;
                let (query, reads) = self.bind_runnable(sql)?;
                if columns.is_empty() {
                    for column in labelled(&query, &[])? {
                        table.add_derived_column(column)?;
                    }
                }
                self.consume(&reads.streams, self.catalog.clock.now());
                filling = Some(query);
            }
            None if columns.is_empty() => return Err(refusal::syntax("a table needs a column")),
            None => {}
        }
        table.transient = transient;
        table.retention_days =
            table.retention_days.map(|days| if transient { days.min(1) } else { days });
        if !is_clone {
            let format = definition.iceberg.then(|| self.iceberg(site.parent, options));
            self.set_format(&mut table, format.transpose()?)?;
        }
        if transient && table.iceberg.as_ref().is_some_and(|it| it.volume.is_some()) {
            return Err(refusal::invalid(
                "a transient Iceberg table needs Snowflake's own storage",
            ));
        }
        columns.iter().try_for_each(|column| self.add_column(&mut table, column.clone()))?;
        iceberg::partition(&mut table, &definition.partition_by)?;

        let id = self.place(site, Body::Table(table))?;
        let object = self.catalog.edit(id);
        (object.comment, object.tags) = (comment, tags);
        let created_on = object.created_on;
        for file in cloned_files {
            object.part_mut::<Table>().add(file, created_on);
        }
        keys.into_iter().try_for_each(|key| self.add_key(id, key))?;
        if !cluster_by.is_empty() {
            self.cluster(id, cluster_by)?;
        }
        self.govern_columns(id, &columns)?;
        if let Some(policy) = &definition.row_access_policy {
            self.add_row_access_policy(id, policy)?;
        }
        self.scope().may_write(&self.catalog[id])?;
        if let Some(query) = filling {
            self.fill(id, query).await?;
        }
        Ok(id)
    }

    /// Makes a table, whose columns so far came from a query or another table, native or Iceberg.
    fn set_format(&self, table: &mut Table, format: Option<Iceberg>) -> Result<()> {
        for column in &mut table.columns {
            let Some(iceberg) = &format else {
                column.stored.narrow = None;
                continue;
            };
            if column.stored.narrow.is_none() {
                column.stored.data_type = column.stored.data_type.at_full_length();
            }
            self.fit_to_iceberg(iceberg, column)?;
        }
        table.iceberg = format;
        Ok(())
    }

    pub(super) fn add_column(&self, table: &mut Table, definition: ColumnDefinition) -> Result<()> {
        let ColumnDefinition { name, data_type, not_null, default, identity, .. } = definition;
        if table.rows() > 0 && (identity.is_some() || (not_null && default.is_none())) {
            let cause = format!("column {name} needs a constant default, since the table has rows");
            return Err(refusal::invalid(cause));
        }
        let (has_history, format) = (!table.slices.is_empty(), table.iceberg.clone());
        let column = table.add_column(name, data_type)?;
        column.comment = definition.comment;
        column.identity = identity;
        column.stored.narrow = definition.narrow;
        column.stored.collation = definition.collation;
        column.stored.opaque_type = definition.opaque_type;
        column.stored.nullable = !not_null;
        column.stored.default = match (default, identity) {
            (Some(_), Some(_)) => return Err(refusal::invalid("a column has only one default")),
            (Some(sql), None) if sql.to_uppercase().ends_with(NEXTVAL) && !has_history => {
                let name =
                    syntax::parse_reference(Kind::Sequence, &sql[..sql.len() - NEXTVAL.len()])?;
                let sequence = self.catalog.path_of(self.scope().find_with(&name, "USAGE")?);
                Some(ColumnDefault::Expression(sequence + NEXTVAL))
            }
            (Some(sql), None) => {
                if !suits_as_a_default(self.scope().evaluate(&sql, None)?.0.data_type, data_type) {
                    let message = format!(
                        "SQL compilation error: Default value data type does not match data type for column {}",
                        column.stored.name
                    );
                    return Err(refusal::data("002262", "42601", message));
                }
                let (value, _) = self.scope().evaluate(&sql, Some(data_type))?;
                column.stored.backfill = value.text.filter(|_| has_history);
                Some(ColumnDefault::Expression(sql))
            }
            (None, it) => {
                it.map(|it| ColumnDefault::AutoIncrement { next: it.start, step: it.increment })
            }
        };
        format.map_or(Ok(()), |iceberg| self.fit_to_iceberg(&iceberg, column))
    }

    /// Done once every column exists, since `USING` may name a later one.
    fn govern_columns(&mut self, id: Id, columns: &[ColumnDefinition]) -> Result<()> {
        columns.iter().try_for_each(|column| {
            self.govern_column(id, &column.name, column.masking_policy.as_ref(), &column.tags)
        })
    }

    pub(super) fn govern_column(
        &mut self,
        id: Id,
        name: &Ident,
        policy: Option<&PolicyUse>,
        tags: &TagValues,
    ) -> Result<()> {
        policy.iter().try_for_each(|policy| self.set_masking_policy(id, name, policy, false))?;
        self.tag_column(id, name, tags)
    }

    pub(super) fn cluster(&mut self, id: Id, expressions: Vec<String>) -> Result<()> {
        let object = &self.catalog[id];
        if !expressions.is_empty() {
            if object.iceberg().is_some_and(|it| !it.partition_by.is_empty()) {
                let message = "An Iceberg table cannot have both PARTITION BY and CLUSTER BY.";
                return Err(refusal::data("099207", "42601", message));
            }
            let sql =
                format!("SELECT {} FROM {}", expressions.join(", "), self.catalog.path_of(object));
            self.scope().as_owner_of(object).bind_query(&sql)?;
        }
        self.catalog.edit_part::<Table>(id).cluster_by = expressions;
        Ok(())
    }

    pub(super) async fn alter_table(&mut self, id: Id, change: TableChange) -> Result<()> {
        match change {
            TableChange::AddColumns { mut columns, keys, if_not_exists } => {
                let mut table = self.catalog[id].part::<Table>().clone();
                columns.retain(|column| !(if_not_exists && table.column(&column.name).is_ok()));
                columns.iter().try_for_each(|it| self.add_column(&mut table, it.clone()))?;
                *self.catalog.edit_part(id) = table;
                self.govern_columns(id, &columns)?;
                keys.into_iter().try_for_each(|key| self.add_key(id, key))?;
            }
            TableChange::DropColumns { columns, if_exists } => {
                for name in &columns {
                    if !if_exists || self.catalog[id].part::<Table>().column(name).is_ok() {
                        self.drop_column(id, name)?;
                    }
                }
            }
            TableChange::RenameColumn { from, to } => {
                let table = self.catalog.edit_part::<Table>(id);
                table.require_free(&to)?;
                require_unclustered(table, &from)?;
                table.column_mut(&from)?.stored.name = to;
            }
            TableChange::AlterColumns(changes) => {
                for (name, change) in changes {
                    self.alter_column(id, &name, change).await?;
                }
            }
            TableChange::AddKey(key) => self.add_key(id, key)?,
            TableChange::DropKey { key, cascade } => self.drop_key(id, &key, cascade)?,
            TableChange::SetRely { key, rely } => self.set_rely(id, &key, rely)?,
            TableChange::AddMetric { function, columns } => {
                let table = self.catalog.edit_part::<Table>(id);
                table.column_ids(&columns)?;
                let name = function.to_string().parse();
                table.metrics.push(
                    name.map_err(|_| refusal::unsupported("a metric without its full name"))?,
                );
            }
            TableChange::ClusterBy(expressions) => self.cluster(id, expressions)?,
            TableChange::AddRowAccessPolicy(policy) => self.add_row_access_policy(id, &policy)?,
            TableChange::DropRowAccessPolicy { policy, replacement } => {
                self.drop_row_access_policy(id, policy.as_ref())?;
                replacement.iter().try_for_each(|it| self.add_row_access_policy(id, it))?;
            }
        }
        Ok(())
    }

    fn drop_column(&mut self, id: Id, name: &Ident) -> Result<()> {
        let table = self.catalog.edit_part::<Table>(id);
        let column = table.column(name)?.stored.id;
        require_unclustered(table, name)?;
        let in_wider_key =
            table.keys.iter().any(|it| it.columns.len() > 1 && it.columns.contains(&column));
        if in_wider_key || table.depends_on(column) {
            let cause = format!("column {name} is used by a key, a policy or a partition");
            return Err(refusal::invalid(cause));
        }
        if table.columns.len() == 1 {
            return Err(refusal::invalid("a table's only column cannot be dropped"));
        }
        table.columns.retain(|it| it.stored.id != column);
        table.keys.retain(|key| key.columns != [column]);
        self.drop_foreign_keys_to(id, |columns| columns == [column]);
        Ok(())
    }

    async fn alter_column(&mut self, id: Id, name: &Ident, change: ColumnChange) -> Result<()> {
        let mut column = self.shape(id)?.column(name)?.clone();
        match change {
            ColumnChange::NotNull(not_null) => {
                if not_null {
                    self.require_no_nulls(id, name).await?;
                }
                column.stored.nullable = !not_null;
            }
            ColumnChange::Comment(comment) => column.comment = comment,
            ColumnChange::DropDefault => (column.stored.default, column.identity) = (None, None),
            ColumnChange::DataType(_) if self.catalog[id].iceberg().is_some() => {
                return Err(refusal::unsupported("a type change in an Iceberg table"));
            }
            ColumnChange::DataType(wider) => {
                require_wider(name, [column.stored.data_type, wider])?;
                column.stored.data_type = wider;
            }
            ColumnChange::SetMaskingPolicy { policy, force } => {
                return self.set_masking_policy(id, name, &policy, force);
            }
            ColumnChange::UnsetMaskingPolicy => return self.unset_masking_policy(id, name),
            ColumnChange::Tags(values) => return self.tag_column(id, name, &values),
        }
        self.edit_column(id, name, |old| *old = column)
    }

    /// The columns of a table or a view.
    pub(super) fn shape(&self, id: Id) -> Result<Cow<'_, Table>> {
        Ok(self.catalog[id].shape()?.unwrap_or_default())
    }

    pub(super) fn edit_column(
        &mut self,
        id: Id,
        name: &Ident,
        edit: impl FnOnce(&mut TableColumn),
    ) -> Result<()> {
        self.catalog.edit(id).edit_shape(|table| table.column_mut(name).map(edit))
    }

    /// The columns of a view or a dynamic table come from its query, so few changes apply.
    pub(super) async fn alter_derived(&mut self, id: Id, change: TableChange) -> Result<()> {
        let is_a_label = |(_, change): &(Ident, ColumnChange)| {
            !matches!(
                change,
                ColumnChange::NotNull(_) | ColumnChange::DropDefault | ColumnChange::DataType(_)
            )
        };
        let kind = self.catalog[id].kind();
        match &change {
            TableChange::AlterColumns(changes) if changes.iter().all(is_a_label) => {}
            TableChange::AddRowAccessPolicy(_) | TableChange::DropRowAccessPolicy { .. } => {}
            TableChange::ClusterBy(_) if kind == Kind::DynamicTable => {}
            _ => return Err(refusal::unsupported(format!("this ALTER {}", kind.keyword()))),
        }
        self.alter_table(id, change).await
    }
}

/// Snowflake lengthens a text and changes a number's precision, and converts nothing.
fn require_wider(column: &Ident, [old, new]: [DataType; 2]) -> Result<()> {
    use DataType::{Number, Varchar};
    match (old, new) {
        _ if old == new => Ok(()),
        (Varchar(length), Varchar(longer)) if length < longer => Ok(()),
        (Number { precision, scale }, Number { precision: other, scale: same })
            if scale == same =>
        {
            if precision < other {
                Ok(())
            } else {
                Err(refusal::unsupported("a lower precision"))
            }
        }
        _ => {
            Err(refusal::invalid(format!("cannot change column {column} from type {old} to {new}")))
        }
    }
}

/// Between timestamps, Snowflake goes by the types and not by the value.
fn suits_as_a_default(default: DataType, column: DataType) -> bool {
    use DataType::{TimestampLtz as Ltz, TimestampNtz as Ntz, TimestampTz as Tz};
    match (default, column) {
        (Tz(_), Ntz(_) | Ltz(_)) => true,
        (Ntz(given) | Ltz(given) | Tz(given), Ntz(room) | Ltz(room) | Tz(room)) => {
            given == room || given < room && default.is_like(column)
        }
        _ => true,
    }
}

/// Snowflake neither renames nor drops a column of the clustering key.
fn require_unclustered(table: &Table, column: &Ident) -> Result<()> {
    for expression in &table.cluster_by {
        if syntax::mentions(expression, column)? {
            return Err(refusal::invalid(format!("column {column} belongs to the clustering key")));
        }
    }
    Ok(())
}
