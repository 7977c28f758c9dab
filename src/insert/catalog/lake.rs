//! The embedded catalog: a SQLite file, with its tables' files beside it.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use iceberg::table::Table;
use iceberg::{Catalog, CatalogBuilder, ErrorKind};
use iceberg_catalog_sql::SqlCatalogBuilder;
use iceberg_storage_opendal::OpenDalResolvingStorageFactory;
use reqwest::Url;

use crate::error::{Error, Result};

pub const CATALOG: &str = "default";
pub const DATABASE: &str = "catalog.db";

pub async fn open(dir: &Path) -> iceberg::Result<Box<dyn Catalog>> {
    std::fs::create_dir_all(dir)?;
    let dir = dir.canonicalize()?;
    let database = Url::from_file_path(dir.join(DATABASE))
        .map_err(|()| iceberg::Error::new(ErrorKind::DataInvalid, "its path is not a URL's"))?;
    let builder = SqlCatalogBuilder::default()
        .uri(format!("sqlite://{}?mode=rwc", database.path()))
        .warehouse_location(format!("file://{}", dir.display()))
        .with_storage_factory(Arc::new(OpenDalResolvingStorageFactory::new()));
    Ok(Box::new(builder.load(CATALOG, HashMap::new()).await?))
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
    let location = Path::new(table.metadata().location().trim_start_matches("file://"));
    match location.ancestors().find(|folder| folder.join(DATABASE).exists()) {
        Some(home) if home.canonicalize().ok() != dir.canonicalize().ok() => {
            Err(Error::usage(format!(
                "{} is a copy, and the files of {} are in {}",
                dir.display(),
                table.identifier(),
                home.display()
            ))
            .with_hint("give that as --lake, or a new folder"))
        }
        _ => Ok(()),
    }
}
