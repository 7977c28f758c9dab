//! Finding and making tables, in the embedded lake or a REST catalog.

mod lake;
mod name;
pub mod pyiceberg;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use iceberg::table::Table;
use iceberg::{Catalog, CatalogBuilder, ErrorKind, NamespaceIdent, TableCreation};
use iceberg_catalog_rest::RestCatalogBuilder;
use iceberg_storage_opendal::OpenDalResolvingStorageFactory;

pub use self::name::{LONGEST_NAME, TableName};
use super::cause::cause;
use crate::error::{Error, Result};
use crate::warehouse::list;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);

/// The catalog that holds the table.
pub enum Place {
    Lake(PathBuf),
    /// By its name in PyIceberg's settings.
    Rest(String),
}

/// The part of a name that was not found, with the names that exist in its place.
pub enum Missing {
    Namespace(Vec<String>),
    Table(Vec<String>),
}

impl Place {
    pub fn catalog_name(&self) -> &str {
        match self {
            Self::Lake(_) => lake::CATALOG,
            Self::Rest(name) => name,
        }
    }

    /// Only reads: a lake that does not exist is not created.
    pub async fn find(&self, name: &TableName) -> Result<Result<Table, Missing>> {
        if let Self::Lake(dir) = self
            && !dir.join(lake::DATABASE).exists()
        {
            return lake::check_path(dir).map(|()| Err(Missing::Namespace(Vec::new())));
        }
        let found = look_up(&*self.open().await?, name).await.map_err(|it| self.unusable(&it))?;
        if let (Self::Lake(dir), Ok(table)) = (self, &found) {
            lake::check_is_not_a_copy(dir, table)?;
        }
        Ok(found)
    }

    pub async fn open(&self) -> Result<Box<dyn Catalog>> {
        let opened = match self {
            Self::Lake(dir) => lake::open(dir).await,
            Self::Rest(name) => open_rest(name, pyiceberg::properties(name)?).await,
        };
        opened.map_err(|error| self.unusable(&error))
    }

    fn unusable(&self, error: &iceberg::Error) -> Error {
        let next = match self {
            Self::Lake(_) => "check --lake, its permissions, and that it was not moved",
            Self::Rest(_) => "check its settings in .pyiceberg.yaml",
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
            Self::Rest(name) => write!(f, "the catalog {name}"),
        }
    }
}

pub async fn open_rest(
    name: &str,
    settings: pyiceberg::Properties,
) -> iceberg::Result<Box<dyn Catalog>> {
    let builder = RestCatalogBuilder::default()
        .with_client(reqwest::Client::builder().timeout(REQUEST_TIMEOUT).build()?)
        .with_storage_factory(Arc::new(OpenDalResolvingStorageFactory::new()));
    Ok(Box::new(builder.load(name, settings).await?))
}

async fn look_up(
    catalog: &dyn Catalog,
    name: &TableName,
) -> iceberg::Result<Result<Table, Missing>> {
    match catalog.load_table(&name.0).await {
        Err(error)
            if matches!(error.kind(), ErrorKind::TableNotFound | ErrorKind::NamespaceNotFound) => {}
        loaded => return loaded.map(Ok),
    }
    let sorted = |mut names: Vec<String>| {
        names.sort();
        names
    };
    let namespace = name.0.namespace();
    if catalog.namespace_exists(namespace).await? {
        let tables = catalog.list_tables(namespace).await?.into_iter();
        let names = tables.map(|table| TableName(table).to_string());
        return Ok(Err(Missing::Table(sorted(names.collect()))));
    }
    let mut parent = namespace.parent();
    if let Some(named) = &parent
        && !catalog.namespace_exists(named).await?
    {
        parent = None;
    }
    let siblings = catalog.list_namespaces(parent.as_ref()).await?;
    Ok(Err(Missing::Namespace(sorted(siblings.iter().map(|it| it.join(".")).collect()))))
}

/// If another writer makes the namespace or the table first, theirs is used.
pub async fn create(
    catalog: &dyn Catalog,
    name: &TableName,
    table: TableCreation,
    with_namespace: bool,
) -> Result<Table> {
    let failed = |error| {
        Error::other(format!("cannot make {name}: {}", cause(&error)))
            .with_hint("check that you may create tables and write files there")
    };
    let levels = name.0.namespace();
    for depth in (1..=levels.len()).filter(|_| with_namespace) {
        let namespace = NamespaceIdent::from_strs(&levels[..depth])?;
        if let Err(error) = catalog.create_namespace(&namespace, HashMap::new()).await
            && !catalog.namespace_exists(&namespace).await.unwrap_or(false)
        {
            return Err(failed(error));
        }
    }
    match catalog.create_table(levels, table).await {
        Ok(table) => Ok(table),
        Err(error) => catalog.load_table(&name.0).await.map_err(|_| failed(error)),
    }
}
