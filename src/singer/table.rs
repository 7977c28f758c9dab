//! A stream's table: made if it is missing, given the columns it lacks, and otherwise left as it is.

use std::collections::BTreeSet;

use super::config::Destination;
use super::schema::{Declared, Field};
use crate::catalog::{self, Column, Kind, Scope};
use crate::error::{Error, Result};
use crate::warehouse::{Client, Ident, ObjectName, WarehouseError, code, list, literal};

/// Starts the comment of an Iceberg table whose first load had a version.
const VERSION_COMMENT: &str = "Singer version ";

pub struct Comment(Option<String>);

impl Comment {
    /// That of the table's first load, if it was kept here.
    pub fn version(&self) -> Option<&str> {
        self.0.as_deref()?.strip_prefix(VERSION_COMMENT)
    }
}

pub struct Table {
    pub name: ObjectName,
    kind: Kind,
    columns: Vec<Column>,
}

impl Table {
    pub async fn find(client: &Client, name: &ObjectName) -> Result<Option<Self>> {
        let found = match catalog::relation(client, name).await {
            Err(error) if is_missing(&error) => None,
            found => found?,
        };
        match found {
            None => Ok(None),
            Some((kind @ (Kind::Table | Kind::IcebergTable), columns)) => {
                Ok(Some(Self { name: name.clone(), kind, columns }))
            }
            Some((kind, _)) => {
                Err(Error::refused(format!("{name} is a {kind}, which takes no rows"))
                    .with_hint("send the stream to another schema"))
            }
        }
    }

    pub async fn prepare(
        client: &Client,
        destination: &Destination<'_>,
        fields: &[Field],
        iceberg_create: bool,
        tell: &dyn Fn(String),
    ) -> Result<Self> {
        let name = &destination.table;
        let Some(mut table) = Self::find(client, name).await? else {
            let kind = create(client, destination, iceberg_create, fields).await?;
            tell(format!("{name}: created ({kind})"));
            let columns = catalog::columns(client, Kind::Table, name).await?;
            return Ok(Self { name: name.clone(), kind, columns });
        };
        table.check_key(client, fields).await?;
        let new: Vec<_> = fields.iter().filter(|field| table.column(field).is_err()).collect();
        if !new.is_empty() {
            let added = list(new.iter().map(|field| definition(field, table.kind)));
            change(client, &format!("ALTER {} {name} ADD COLUMN {added}", table.kind)).await?;
            tell(format!("{name}: added {added}"));
            table.columns = catalog::columns(client, Kind::Table, name).await?;
        }
        Ok(table)
    }

    pub fn column(&self, field: &Field) -> Result<&Column> {
        self.columns.iter().find(|column| column.name == field.column).ok_or_else(|| {
            Error::other(format!("{} has lost its column {}", self.name, field.column))
                .with_hint("run again")
        })
    }

    pub fn has_column(&self, name: &Ident) -> bool {
        self.columns.iter().any(|column| column.name == *name)
    }

    /// Whether a text column holds a string without JSON's quotes.
    pub async fn has_bare_text(&self, client: &Client, column: &Column) -> Result<bool> {
        let Self { name: table, .. } = self;
        let bare =
            format!("SELECT 1 FROM {table} WHERE TRY_PARSE_JSON({}) IS NULL LIMIT 1", column.name);
        Ok(column.base_type() == "VARCHAR" && !client.read(&bare).await?.cells.is_empty())
    }

    pub async fn comment(&self, client: &Client) -> Result<Comment> {
        let object = catalog::objects(client, Scope::Named(&self.name)).await?.pop();
        Ok(Comment(object.and_then(|object| object.comment)))
    }

    /// Only where a replacement would stop a later run, and never over someone else's comment.
    pub async fn keep_version(
        &self,
        client: &Client,
        present: Comment,
        version: &str,
        tell: &dyn Fn(String),
    ) -> Result<()> {
        let (Self { kind, name, .. }, comment) = (self, format!("{VERSION_COMMENT}{version}"));
        let is_free = |it: String| it.starts_with(VERSION_COMMENT) && it != comment;
        if *kind == Kind::IcebergTable && present.0.is_none_or(is_free) {
            match client
                .change(&format!("ALTER {kind} {name} SET COMMENT = {}", literal(&comment)))
                .await
            {
                Err(WarehouseError::Sql(refusal)) => {
                    tell(format!(
                        "warning: cannot keep the version in the comment of {name}: {refusal}"
                    ));
                }
                changed => drop(changed?),
            }
        }
        Ok(())
    }

    pub async fn has_rows(&self, client: &Client) -> Result<bool> {
        Ok(!client.read(&format!("SELECT 1 FROM {} LIMIT 1", self.name)).await?.cells.is_empty())
    }

    /// No table is ever replaced. An Iceberg table stops the run, and a native one gets a warning,
    /// because PipelineWise carries on there too.
    pub fn decline_replacement(&self, tell: &dyn Fn(String)) -> Result<()> {
        let request = format!("ACTIVATE_VERSION asks to replace all of {}", self.name);
        if self.kind == Kind::IcebergTable {
            return Err(Error::refused(format!(
                "{request}, and cutover does not replace an Iceberg table; replicate the stream \
                 incrementally, or empty the table yourself and run again"
            )));
        }
        tell(format!("warning: {request}; rows that the source no longer has are kept"));
        Ok(())
    }

    /// A merge on another key would overwrite rows that are distinct, or repeat rows that are not.
    async fn check_key(&self, client: &Client, fields: &[Field]) -> Result<()> {
        let wanted: BTreeSet<_> =
            fields.iter().filter(|field| field.is_key).map(|field| &field.column).collect();
        match catalog::keys(client, &self.name).await?.iter().find(|key| key.primary) {
            Some(key) if key.columns.iter().collect::<BTreeSet<_>>() != wanted => {
                Err(Error::refused(format!(
                    "the stream's key is ({}) and the primary key of {} is ({})",
                    list(wanted),
                    self.name,
                    list(&key.columns)
                ))
                .with_hint("change one to match the other"))
            }
            _ => Ok(()),
        }
    }
}

async fn create(
    client: &Client,
    destination: &Destination<'_>,
    iceberg_create: bool,
    fields: &[Field],
) -> Result<Kind> {
    let (name, schema) = (&destination.table, destination.table.schema_path());
    let found = catalog::schema(client, name).await.map_err(|error| match is_missing(&error) {
        true => Error::refused(format!(
            "the database {} does not exist, or {} may not use it",
            name.database,
            client.role()
        ))
        .with_hint("check `dbname` and `role`"),
        false => error.into(),
    })?;
    if found.is_none() {
        change(client, &format!("CREATE SCHEMA IF NOT EXISTS {schema}")).await?;
        grant(client, destination, &format!("USAGE ON SCHEMA {schema}")).await?;
    }
    let is_iceberg = iceberg_create || catalog::creates_iceberg_tables(client, name).await?;
    let kind = if is_iceberg { Kind::IcebergTable } else { Kind::Table };
    let mut elements: Vec<_> = fields.iter().map(|field| definition(field, kind)).collect();
    let key: Vec<_> = fields.iter().filter(|field| field.is_key).collect();
    // Iceberg takes no float as a key. The merge does not need the constraint.
    let has_float_key = is_iceberg && key.iter().any(|field| field.declared == Declared::Float);
    if !key.is_empty() && !has_float_key {
        elements.push(format!("PRIMARY KEY ({})", list(key.iter().map(|field| &field.column))));
    }
    let managed = if is_iceberg { " CATALOG = 'SNOWFLAKE'" } else { "" };
    change(client, &format!("CREATE {kind} {name} ({}){managed}", list(elements))).await?;
    grant(client, destination, &format!("SELECT ON {kind} {name}")).await?;
    Ok(kind)
}

/// Grants are made only on creation. A later run would not repeat one that fails, so the error
/// asks the user to make it.
async fn grant(client: &Client, destination: &Destination<'_>, privilege: &str) -> Result<()> {
    for role in destination.readers {
        client.change(&format!("GRANT {privilege} TO ROLE {role}")).await.map_err(|error| {
            Error::other(format!("cannot grant {privilege} to {role}: {error}")).with_hint(format!(
                "grant it to {} yourself, and run again",
                list(destination.readers)
            ))
        })?;
    }
    Ok(())
}

async fn change(client: &Client, sql: &str) -> Result<()> {
    client.change(sql).await.map(drop).map_err(|error| {
        let role = client.role();
        Error::other(format!("`{sql}` failed: {error}"))
            .with_hint(format!("check what {role} may do, and run again"))
    })
}

fn definition(field: &Field, kind: Kind) -> String {
    format!("{} {}", field.column, field.declared.sql_type(kind == Kind::IcebergTable))
}

fn is_missing(error: &WarehouseError) -> bool {
    error.has_code(&[code::MISSING, code::MISSING_OR_HIDDEN])
}
