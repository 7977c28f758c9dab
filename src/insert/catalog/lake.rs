//! The embedded catalog: a SQLite file, with its tables' files beside it.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use flate2::read::{GzEncoder, MultiGzDecoder};
use iceberg::spec::TableMetadataBuilder;
use iceberg::{Catalog as _, CatalogBuilder, ErrorKind, MetadataLocation, NamespaceIdent};
use iceberg::{TableCreation, TableIdent};
use iceberg_catalog_sql::{SqlCatalog, SqlCatalogBuilder};
use iceberg_storage_opendal::OpenDalResolvingStorageFactory;
use reqwest::Url;
use sqlx::SqlitePool;
use sqlx::sqlite::SqliteConnectOptions;

use super::table::{Change, Table, file_io};
use super::{Catalog, Failure, TableName};
use crate::error::{Error, Result};
use crate::insert::properties::Rules;

pub const CATALOG: &str = "default";
pub const DATABASE: &str = "catalog.db";
const GZIPPED: [&str; 2] = [".gz.metadata.json", ".metadata.json.gz"];
const THE_TABLE: &str = "catalog_name = ?1 AND table_namespace = ?2 AND table_name = ?3";

pub struct Lake {
    dir: PathBuf,
    /// Makes the database, and keeps its namespaces.
    names: SqlCatalog,
    database: SqlitePool,
}

impl Lake {
    pub async fn open(dir: &Path) -> iceberg::Result<Self> {
        std::fs::create_dir_all(dir)?;
        let dir = dir.canonicalize()?;
        let url = Url::from_file_path(dir.join(DATABASE))
            .map_err(|()| iceberg::Error::new(ErrorKind::DataInvalid, "its path is not a URL's"))?;
        let names = SqlCatalogBuilder::default()
            .uri(format!("sqlite://{}?mode=rwc", url.path()))
            .warehouse_location(format!("file://{}", dir.display()))
            .with_storage_factory(Arc::new(OpenDalResolvingStorageFactory::new()));
        let options = SqliteConnectOptions::new().filename(dir.join(DATABASE));
        let names = names.load(CATALOG, HashMap::new()).await?;
        Ok(Self { dir, names, database: SqlitePool::connect_lazy_with(options) })
    }

    async fn metadata_file(&self, name: &TableName) -> iceberg::Result<Option<String>> {
        let query = format!("SELECT metadata_location FROM iceberg_tables WHERE {THE_TABLE}");
        let query = sqlx::query_scalar(&query).bind(CATALOG).bind(name.namespace());
        query.bind(name.0.name()).fetch_optional(&self.database).await.map_err(database_failed)
    }

    /// Writes the metadata that `change` leads to. No reader sees it yet.
    async fn write_next(
        table: &Table,
        change: &Change,
        rules: &Rules,
    ) -> iceberg::Result<(String, Table)> {
        let json = change.applied_to(table, rules.old_metadata_files);
        let mut next = Table::new(&table.name, json, None, table.io.clone())?;
        let file = match table.metadata_file.as_deref().map(str::parse::<MetadataLocation>) {
            Some(Ok(last)) => last.with_next_version().try_with_new_metadata(&next.metadata)?,
            _ => MetadataLocation::try_new_with_metadata(&next.metadata)?,
        };
        let (file, mut bytes) = (file.to_string(), serde_json::to_vec(&*next.json)?);
        if is_gzipped(&file) {
            let text = std::mem::take(&mut bytes);
            GzEncoder::new(&text[..], flate2::Compression::default()).read_to_end(&mut bytes)?;
        }
        table.io.new_output(&file)?.write(bytes.into()).await?;
        next.metadata_file = Some(file.clone());
        Ok((file, next))
    }
}

#[async_trait]
impl Catalog for Lake {
    async fn has_namespace(&self, namespace: &NamespaceIdent) -> iceberg::Result<bool> {
        self.names.namespace_exists(namespace).await
    }

    async fn namespaces(
        &self,
        parent: Option<&NamespaceIdent>,
    ) -> iceberg::Result<Vec<NamespaceIdent>> {
        self.names.list_namespaces(parent).await
    }

    async fn tables(&self, namespace: &NamespaceIdent) -> iceberg::Result<Vec<TableIdent>> {
        self.names.list_tables(namespace).await
    }

    async fn create_namespace(&self, namespace: &NamespaceIdent) -> iceberg::Result<()> {
        self.names.create_namespace(namespace, HashMap::new()).await.map(drop)
    }

    async fn load(&self, name: &TableName) -> iceberg::Result<Option<Table>> {
        let io = file_io(HashMap::new());
        while let Some(file) = self.metadata_file(name).await? {
            let json = match io.new_input(&file)?.read().await {
                Ok(bytes) if is_gzipped(&file) => {
                    serde_json::from_reader(std::io::BufReader::new(MultiGzDecoder::new(&*bytes)))?
                }
                Ok(bytes) => serde_json::from_slice(&bytes)?,
                // A later commit has deleted that file.
                Err(_) if self.metadata_file(name).await?.as_ref() != Some(&file) => continue,
                Err(error) => return Err(error),
            };
            return Table::new(name, json, Some(file), io).map(Some);
        }
        Ok(None)
    }

    async fn stage(&self, name: &TableName, table: TableCreation) -> iceberg::Result<Table> {
        let namespace = self.names.get_namespace(name.0.namespace()).await?;
        let folder = namespace.properties().get("location").cloned().unwrap_or_else(|| {
            format!("file://{}/{}", self.dir.display(), namespace.name().join("/"))
        });
        let table = TableCreation { location: Some(format!("{folder}/{}", table.name)), ..table };
        let metadata = TableMetadataBuilder::from_table_creation(table)?.build()?.metadata;
        Table::new(name, serde_json::to_value(metadata)?, None, file_io(HashMap::new()))
    }

    async fn commit(
        &self,
        table: &Table,
        change: &Change,
        rules: &Rules,
    ) -> Result<Table, Failure> {
        let (file, next) =
            Self::write_next(table, change, rules).await.map_err(Failure::Refused)?;
        let statement = match table.is_staged() {
            true => "INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name, \
                     metadata_location, previous_metadata_location) VALUES (?1, ?2, ?3, ?4, ?5) \
                     ON CONFLICT DO NOTHING"
                .to_owned(),
            false => format!(
                "UPDATE iceberg_tables SET metadata_location = ?4, previous_metadata_location = ?5 \
                 WHERE {THE_TABLE} AND metadata_location = ?5"
            ),
        };
        let swap = sqlx::query(&statement).bind(CATALOG).bind(table.name.namespace());
        let swap = swap.bind(table.name.0.name()).bind(&file).bind(&table.metadata_file);
        let done = swap.execute(&self.database).await;
        if done.map_err(|error| Failure::Unanswered(database_failed(error)))?.rows_affected() == 0 {
            table.delete_unneeded(vec![file]).await;
            return Err(Failure::Conflict);
        }
        Ok(next)
    }
}

fn is_gzipped(file: &str) -> bool {
    GZIPPED.iter().any(|ending| file.ends_with(ending))
}

fn database_failed(error: sqlx::Error) -> iceberg::Error {
    iceberg::Error::new(ErrorKind::Unexpected, "its database failed").with_source(error)
}

/// Iceberg puts a path in a URL unescaped, where readers take `#` or `?` for the path's end.
pub fn check_path(dir: &Path) -> Result<()> {
    match std::path::absolute(dir) {
        Ok(dir) if dir.to_string_lossy().contains(['#', '?']) => {
            Err(Error::usage(format!("readers could not open a lake in {}", dir.display()))
                .with_hint("give --lake a path with no # or ?"))
        }
        _ => Ok(()),
    }
}

/// Iceberg's paths are absolute, so a copy of a lake would write into the original.
pub fn check_is_not_a_copy(dir: &Path, table: &Table) -> Result<()> {
    let location = Path::new(table.metadata.location().trim_start_matches("file://"));
    match location.ancestors().find(|folder| folder.join(DATABASE).exists()) {
        Some(home) if home.canonicalize().ok() != dir.canonicalize().ok() => {
            Err(Error::usage(format!(
                "{} is a copy, and the files of {} are in {}",
                dir.display(),
                table.name,
                home.display()
            ))
            .with_hint("give that as --lake, or a new folder"))
        }
        _ => Ok(()),
    }
}
