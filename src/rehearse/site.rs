//! A sandbox and a ledger in a temporary folder, which goes when the site does.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::TempDir;

use super::Snapshot;
use crate::error::{Error, Result};
use crate::sandbox::Sandbox;
use crate::warehouse::{
    Client, Effect, Ident, ObjectName, Request, Rows, Warehouse, WarehouseError,
};

pub struct Site {
    pub sandbox: Sandbox,
    /// Holds every role.
    pub admin: Client,
    dir: TempDir,
}

impl Site {
    pub async fn empty() -> Result<Self> {
        Self::open(tempfile::tempdir()).await
    }

    pub async fn restore(snapshot: &Snapshot) -> Result<Self> {
        Self::open(snapshot.restore()).await
    }

    async fn open(dir: io::Result<TempDir>) -> Result<Self> {
        let dir = dir.map_err(no_room)?;
        let sandbox = Sandbox::open(&dir.path().join("sandbox")).await?;
        Ok(Self { admin: Client::connect(Arc::new(sandbox.session())).await?, sandbox, dir })
    }

    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    pub fn ledger(&self) -> PathBuf {
        self.path().join("ledger.db")
    }

    pub fn snapshot(&self) -> Result<Snapshot> {
        Snapshot::of(self.path()).map_err(no_room)
    }

    /// Runs a query with the rights of `role` alone.
    pub async fn read_as(&self, role: &Ident, sql: &str) -> Result<Rows, WarehouseError> {
        self.run(&format!("USE ROLE {role}; USE SECONDARY ROLES NONE"), sql).await
    }

    /// Runs a statement in the schema of `home`, so that `role` owns what it makes.
    pub async fn change_as(
        &self,
        role: &Ident,
        home: &ObjectName,
        sql: &str,
    ) -> Result<Rows, WarehouseError> {
        self.run(&format!("USE ROLE {role}; USE SCHEMA {}", home.schema_path()), sql).await
    }

    async fn run(&self, setting: &str, sql: &str) -> Result<Rows, WarehouseError> {
        let session = self.sandbox.session();
        session.run_script(setting).await?;
        session.execute(Request { sql, effect: Effect::Change, tag: "" }).await
    }
}

pub fn no_room(error: io::Error) -> Error {
    let dir = std::env::temp_dir();
    let message = format!(
        "cannot keep the rehearsal's files in {} ({error}); point TMPDIR at a folder with room",
        dir.display()
    );
    WarehouseError::Unavailable(message).into()
}

/// Separates a warehouse's refusal (the inner error, as one line) from a failure to reach it.
pub fn answer<T>(result: Result<T, impl Into<Error>>) -> Result<Result<T, String>> {
    match result.map_err(Into::into) {
        Ok(value) => Ok(Ok(value)),
        Err(Error::Warehouse(WarehouseError::Sql(refusal))) => {
            let cause = refusal.message.trim_start_matches("SQL compilation error:");
            let words: Vec<_> = cause.split_whitespace().collect();
            Ok(Err(words.join(" ").trim_end_matches('.').to_owned()))
        }
        Err(error) => Err(error),
    }
}
