//! A catalog for one attempt to commit.
//!
//! The `iceberg` crate reloads a table and retries by itself, so it could commit on top of a
//! snapshot that nobody has searched for the load's id. Here it can only commit on the one given.

use std::collections::HashMap;

use async_trait::async_trait;
use iceberg::table::Table;
use iceberg::{
    Catalog, Error, ErrorKind, Namespace, NamespaceIdent, Result, TableCommit, TableCreation,
    TableIdent,
};

type Properties = HashMap<String, String>;

#[derive(Debug)]
pub struct PinnedCatalog<'a> {
    pub catalog: &'a dyn Catalog,
    pub table: &'a Table,
}

fn not_for_a_commit<T>() -> Result<T> {
    Err(Error::new(ErrorKind::FeatureUnsupported, "a commit only loads and updates its table"))
}

#[async_trait]
impl Catalog for PinnedCatalog<'_> {
    async fn load_table(&self, _: &TableIdent) -> Result<Table> {
        Ok(self.table.clone())
    }

    async fn update_table(&self, commit: TableCommit) -> Result<Table> {
        self.catalog.update_table(commit).await.map_err(|error| error.with_retryable(false))
    }

    async fn list_namespaces(&self, _: Option<&NamespaceIdent>) -> Result<Vec<NamespaceIdent>> {
        not_for_a_commit()
    }
    async fn create_namespace(&self, _: &NamespaceIdent, _: Properties) -> Result<Namespace> {
        not_for_a_commit()
    }
    async fn get_namespace(&self, _: &NamespaceIdent) -> Result<Namespace> {
        not_for_a_commit()
    }
    async fn namespace_exists(&self, _: &NamespaceIdent) -> Result<bool> {
        not_for_a_commit()
    }
    async fn update_namespace(&self, _: &NamespaceIdent, _: Properties) -> Result<()> {
        not_for_a_commit()
    }
    async fn drop_namespace(&self, _: &NamespaceIdent) -> Result<()> {
        not_for_a_commit()
    }
    async fn list_tables(&self, _: &NamespaceIdent) -> Result<Vec<TableIdent>> {
        not_for_a_commit()
    }
    async fn create_table(&self, _: &NamespaceIdent, _: TableCreation) -> Result<Table> {
        not_for_a_commit()
    }
    async fn drop_table(&self, _: &TableIdent) -> Result<()> {
        not_for_a_commit()
    }
    async fn purge_table(&self, _: &TableIdent) -> Result<()> {
        not_for_a_commit()
    }
    async fn table_exists(&self, _: &TableIdent) -> Result<bool> {
        not_for_a_commit()
    }
    async fn rename_table(&self, _: &TableIdent, _: &TableIdent) -> Result<()> {
        not_for_a_commit()
    }
    async fn register_table(&self, _: &TableIdent, _: String) -> Result<Table> {
        not_for_a_commit()
    }
}
