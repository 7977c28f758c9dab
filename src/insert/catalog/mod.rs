//! Finding and making tables, in the embedded lake or a REST catalog.

mod lake;
mod name;
pub mod pyiceberg;
mod rest;
mod table;

use std::path::PathBuf;

use async_trait::async_trait;
use iceberg::{NamespaceIdent, TableCreation, TableIdent};

use self::lake::Lake;
pub use self::name::{LONGEST_NAME, TableName};
use self::rest::Rest;
pub use self::table::{Change, Table};
use super::cause::cause;
use super::design::Design;
use super::properties::Rules;
use super::request::Request;
use crate::error::{Error, Result};
use crate::warehouse::list;

#[async_trait]
pub trait Catalog: Send + Sync {
    async fn has_namespace(&self, namespace: &NamespaceIdent) -> iceberg::Result<bool>;
    async fn namespaces(
        &self,
        parent: Option<&NamespaceIdent>,
    ) -> iceberg::Result<Vec<NamespaceIdent>>;
    async fn tables(&self, namespace: &NamespaceIdent) -> iceberg::Result<Vec<TableIdent>>;
    async fn create_namespace(&self, namespace: &NamespaceIdent) -> iceberg::Result<()>;
    async fn load(&self, name: &TableName) -> iceberg::Result<Option<Table>>;
    /// Settles a new table's metadata, for its first commit to make it.
    async fn stage(&self, name: &TableName, table: TableCreation) -> iceberg::Result<Table>;
    /// Makes the change if `table` is still the current version, and gives the next.
    async fn commit(&self, table: &Table, change: &Change, rules: &Rules)
    -> Result<Table, Failure>;
}

/// Why an attempt to commit did not succeed.
pub enum Failure {
    /// Another writer came first.
    Conflict,
    /// It was never sent, or was turned down.
    Refused(iceberg::Error),
    /// It may have landed.
    Unanswered(iceberg::Error),
}

/// The catalog that holds the table.
pub enum Place {
    Lake(PathBuf),
    /// With its name in PyIceberg's settings, and those settings.
    Rest(String, pyiceberg::Properties),
}

/// The part of a name that was not found, with the names that exist in its place.
pub enum Missing {
    Namespace(Vec<String>),
    Table(Vec<String>),
}

impl Place {
    pub fn rest(name: String) -> Result<Self> {
        pyiceberg::properties(&name).map(|settings| Self::Rest(name, settings))
    }

    pub fn catalog_name(&self) -> &str {
        match self {
            Self::Lake(_) => lake::CATALOG,
            Self::Rest(name, _) => name,
        }
    }

    /// Only reads: a lake that does not exist is not created.
    pub async fn open_existing(&self) -> Result<Option<Box<dyn Catalog>>> {
        match self {
            Self::Lake(dir) if !dir.join(lake::DATABASE).exists() => {
                lake::check_path(dir).map(|()| None)
            }
            _ => self.open().await.map(Some),
        }
    }

    pub async fn open(&self) -> Result<Box<dyn Catalog>> {
        let unusable = |error| self.unusable(&error);
        Ok(match self {
            Self::Lake(dir) => Box::new(Lake::open(dir).await.map_err(unusable)?),
            Self::Rest(_, settings) => {
                Box::new(Rest::open(settings.clone()).await.map_err(unusable)?)
            }
        })
    }

    pub async fn find(
        &self,
        catalog: Option<&dyn Catalog>,
        name: &TableName,
    ) -> Result<Result<Table, Missing>> {
        let Some(catalog) = catalog else { return Ok(Err(Missing::Namespace(Vec::new()))) };
        let found = look_up(catalog, name).await.map_err(|error| self.unusable(&error))?;
        if let (Self::Lake(dir), Ok(table)) = (self, &found) {
            lake::check_is_not_a_copy(dir, table)?;
        }
        Ok(found)
    }

    fn unusable(&self, error: &iceberg::Error) -> Error {
        let next = match self {
            Self::Lake(_) => "check --lake, its permissions, and that it was not moved",
            Self::Rest(..) => "check its settings in .pyiceberg.yaml",
        };
        Error::other(format!("cannot use {self}: {}; {next}", cause(error)))
    }

    pub fn not_found(&self, name: &TableName, missing: &Missing) -> Error {
        let (what, others, flags) = match missing {
            Missing::Namespace(others) => {
                (format!("namespace {}", name.namespace()), others, "--create-namespace --create")
            }
            Missing::Table(others) => (format!("table {name}"), others, "--create"),
        };
        let others = if others.is_empty() { "none".to_owned() } else { list(others) };
        Error::usage(format!("{self} has no {what} (it has {others})"))
            .with_hint(format!("mend the name, or pass {flags} to make it"))
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Lake(dir) => write!(f, "the lake {}", dir.display()),
            Self::Rest(name, _) => write!(f, "the catalog {name}"),
        }
    }
}

async fn look_up(
    catalog: &dyn Catalog,
    name: &TableName,
) -> iceberg::Result<Result<Table, Missing>> {
    if let Some(table) = catalog.load(name).await? {
        return Ok(Ok(table));
    }
    let sorted = |mut names: Vec<String>| {
        names.sort();
        names
    };
    let namespace = name.0.namespace();
    if catalog.has_namespace(namespace).await? {
        let tables = catalog.tables(namespace).await?.into_iter();
        let names = tables.map(|table| TableName(table).to_string());
        return Ok(Err(Missing::Table(sorted(names.collect()))));
    }
    let mut parent = namespace.parent();
    if let Some(named) = &parent
        && !catalog.has_namespace(named).await?
    {
        parent = None;
    }
    let siblings = catalog.namespaces(parent.as_ref()).await?;
    Ok(Err(Missing::Namespace(sorted(siblings.iter().map(|it| it.join(".")).collect()))))
}

/// If another writer makes the namespace or the table first, theirs is used.
pub async fn stage(
    catalog: &dyn Catalog,
    request: &Request,
    design: &Design,
    rules: &Rules,
) -> Result<Table> {
    let name = &request.table;
    let failed = |error| {
        Error::other(format!("cannot make {name}: {}", cause(&error)))
            .with_hint("check that you may create tables and write files there")
    };
    let levels = name.0.namespace();
    for depth in (1..=levels.len()).filter(|_| request.create_namespace) {
        let namespace = NamespaceIdent::from_strs(&levels[..depth])?;
        if let Err(error) = catalog.create_namespace(&namespace).await
            && !catalog.has_namespace(&namespace).await.unwrap_or(false)
        {
            return Err(failed(error));
        }
    }
    let table = TableCreation::builder()
        .name(name.0.name().to_owned())
        .schema((*design.schema).clone())
        .partition_spec(design.spec.clone().into_unbound())
        .properties(rules.for_new_table())
        .build();
    match catalog.stage(name, table).await {
        Ok(table) => Ok(Table { is_new: true, ..table }),
        Err(error) => catalog.load(name).await.ok().flatten().ok_or_else(|| failed(error)),
    }
}

/// The table as it is now, with fresh credentials. If that cannot be had, the next commit finds
/// out why.
pub async fn refresh(catalog: &dyn Catalog, table: Table) -> Table {
    match catalog.load(&table.name).await {
        Ok(Some(now)) if now.metadata.uuid() == table.metadata.uuid() => {
            Table { is_new: table.is_new, ..now }
        }
        _ => table,
    }
}
