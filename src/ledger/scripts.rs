//! The scripts in `migrations/`, which bring a ledger's tables up to date.

use futures::future::BoxFuture;
use sqlx::error::BoxDynError;
use sqlx::migrate::{Migration, MigrationSource, MigrationType, Migrator};

/// Oldest first, and numbered from 1.
const SCRIPTS: [(&str, &str); 2] = [
    ("journal", include_str!("../../migrations/0001_journal.sql")),
    ("handover", include_str!("../../migrations/0002_handover.sql")),
];

pub async fn migrator() -> sqlx::Result<Migrator> {
    Ok(Migrator::new(Embedded).await?)
}

#[derive(Debug)]
struct Embedded;

impl MigrationSource<'static> for Embedded {
    fn resolve(self) -> BoxFuture<'static, Result<Vec<Migration>, BoxDynError>> {
        let scripts = SCRIPTS.into_iter().zip(1..).map(|((name, sql), version)| {
            Migration::new(version, name.into(), MigrationType::Simple, sql.into(), false)
        });
        Box::pin(std::future::ready(Ok(scripts.collect())))
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[tokio::test]
    async fn every_script_in_the_folder_is_embedded() {
        let listed = |migrator: Migrator| -> Vec<_> {
            let facts = |it: &Migration| {
                (it.version, it.description.to_string(), it.checksum.to_vec(), it.no_tx)
            };
            migrator.iter().map(facts).collect()
        };
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("migrations");
        assert_eq!(listed(migrator().await.unwrap()), listed(Migrator::new(folder).await.unwrap()));
    }
}
