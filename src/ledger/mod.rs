//! The SQLite file that records what was meant, done and captured. `docs/ledger.md` has the format.

mod entry;
mod error;
mod export;
mod id;
mod lock;
pub mod released;
mod replayed;
mod row;
mod scripts;
#[cfg(test)]
mod tests;
mod verify;

use std::path::{Path, PathBuf};
use std::time::Duration;

use chrono::{DateTime, Utc};
use sqlx::sqlite::{SqliteConnectOptions, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{QueryBuilder, Sqlite, SqliteConnection, SqlitePool};
use uuid::Uuid;

pub use entry::{
    Actor, Entry, Event, Halt, LOAD_PHASE, Migration, NewEntry, REHEARSAL_PHASE, Standing,
};
pub use error::LedgerError;
pub use export::Lineage;
pub use id::{CLAIM, Id, LOADS_RUN, PAUSE_PIPES};
pub use verify::Verification;

use self::row::{StoredRow, time_text};
use crate::secrets;
use crate::warehouse::ObjectName;

type Result<T> = std::result::Result<T, LedgerError>;

/// As the first migration sets it.
const APPLICATION_ID: i64 = i32::from_be_bytes(*b"CUTO") as i64;

/// Each entry comes with the hash of the one before it, by which it can be verified.
const SELECT_ENTRIES: &str = "SELECT *, (SELECT hash FROM journal earlier WHERE earlier.seq = \
     journal.seq - 1) AS previous FROM journal";

#[derive(Clone)]
pub struct Ledger {
    pool: SqlitePool,
    path: PathBuf,
    lineage: Lineage,
}

enum Content {
    Nothing,
    Ledger,
}

#[derive(Default)]
pub struct Filter {
    pub table: Option<ObjectName>,
    pub migration: Option<Uuid>,
    pub since: Option<DateTime<Utc>>,
    pub until: Option<DateTime<Utc>>,
}

impl Ledger {
    /// Creates the ledger and its folder if they are missing.
    pub async fn open(path: &Path) -> Result<Self> {
        if let Some(folder) = path.parent() {
            std::fs::create_dir_all(folder).map_err(|error| LedgerError::io(path, &error))?;
        }
        let ledger = Self::connect(path).await?;
        ledger.identify().await?;
        let ledger = ledger.ready().await?;
        ledger.create_indexes().await.map(|()| ledger)
    }

    /// Opens a ledger without creating one. None if the file is missing or empty.
    pub async fn open_existing(path: &Path) -> Result<Option<Self>> {
        if !path.exists() {
            return Ok(None);
        }
        let ledger = Self::connect(path).await?;
        match ledger.identify().await? {
            Content::Nothing => Ok(None),
            Content::Ledger => ledger.ready().await.map(Some),
        }
    }

    async fn connect(path: &Path) -> Result<Self> {
        // SQLite's default rollback journal keeps the one file whole, so it can be copied as it is.
        // Deleting that journal is the commit, and only EXTRA syncs the deletion.
        let options = SqliteConnectOptions::new()
            .filename(path)
            .create_if_missing(true)
            .synchronous(SqliteSynchronous::Extra)
            .busy_timeout(Duration::from_secs(60));
        let pool = SqlitePoolOptions::new()
            .max_connections(1)
            .acquire_timeout(Duration::from_secs(120))
            .connect_with(options)
            .await;
        let pool = pool.map_err(|error| LedgerError::sqlite(path, error))?;
        Ok(Self { pool, path: path.to_owned(), lineage: Lineage::default() })
    }

    async fn ready(mut self) -> Result<Self> {
        self.upgrade().await?;
        self.lineage = self.with_path(Lineage::read(&self.pool).await)?;
        Ok(self)
    }

    /// Fails for another program's database.
    async fn identify(&self) -> Result<Content> {
        let identity = "SELECT application_id, (SELECT COUNT(*) FROM sqlite_schema WHERE tbl_name <> \
                 '_sqlx_migrations') FROM pragma_application_id";
        match self
            .with_path(sqlx::query_as::<_, (i64, i64)>(identity).fetch_one(&self.pool).await)?
        {
            (APPLICATION_ID, _) => Ok(Content::Ledger),
            (0, 0) => Ok(Content::Nothing),
            _ => Err(LedgerError::NotALedger(self.path.clone())),
        }
    }

    /// Writes only if a migration is due, so an auditor's read-only copy opens too.
    async fn upgrade(&self) -> Result<()> {
        let migrator = self.with_path(scripts::migrator().await)?;
        let latest = migrator.iter().map(|migration| migration.version).max();
        let applied = sqlx::query_scalar("SELECT MAX(version) FROM _sqlx_migrations")
            .fetch_one(&self.pool)
            .await
            .unwrap_or(None);
        if applied > latest {
            return Err(LedgerError::TooNew(self.path.clone()));
        }
        if applied < latest {
            let _alone = self.lock_for_upgrade().await?;
            self.with_path(migrator.run(&self.pool).await.map_err(Into::into))?;
        }
        Ok(())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn lineage(&self) -> &Lineage {
        &self.lineage
    }

    /// Durable once it returns.
    pub async fn append(&self, entry: NewEntry) -> Result<Entry> {
        let [entry] = self.append_together([entry]).await?;
        Ok(entry)
    }

    /// Appends all of the entries or none.
    pub async fn append_together<const N: usize>(
        &self,
        entries: [NewEntry; N],
    ) -> Result<[Entry; N]> {
        let appended = async {
            // Taking the write lock first keeps two writers from chaining to the same head.
            let mut transaction = self.pool.begin_with("BEGIN IMMEDIATE").await?;
            let mut rows = Vec::new();
            for entry in entries {
                rows.push(insert(&mut transaction, entry).await?);
            }
            transaction.commit().await.map(|()| rows)
        };
        let rows = self.with_path(appended.await)?;
        let entries = Vec::from_iter(rows.iter().filter_map(StoredRow::decode));
        entries.try_into().map_err(|_| self.tampered(rows[0].seq))
    }

    pub async fn is_empty(&self) -> Result<bool> {
        let query = sqlx::query_scalar("SELECT NOT EXISTS (SELECT 1 FROM journal)");
        self.with_path(query.fetch_one(&self.pool).await)
    }

    /// The account of its first migration.
    pub async fn account(&self) -> Result<Option<String>> {
        let first = sqlx::query_scalar(
            "SELECT account FROM journal WHERE migration IS NOT NULL ORDER BY seq LIMIT 1",
        );
        self.with_path(first.fetch_optional(&self.pool).await)
    }

    /// The latest migration of each table, by name.
    pub async fn migrations(&self) -> Result<Vec<Migration>> {
        self.standings(None).await
    }

    /// The tables that `insert` has loaded.
    pub async fn loaded_tables(&self) -> Result<Vec<ObjectName>> {
        let names = sqlx::query_scalar(
            "SELECT DISTINCT table_name FROM journal WHERE migration IS NULL AND phase = ?",
        );
        let names: Vec<String> =
            self.with_path(names.bind(LOAD_PHASE).fetch_all(&self.pool).await)?;
        Ok(names.iter().filter_map(|name| name.parse().ok()).collect())
    }

    /// Every migration of one table, oldest first.
    pub async fn migration_ids(&self, table: &ObjectName) -> Result<Vec<Uuid>> {
        let ids = sqlx::query_scalar(
            "SELECT migration FROM journal WHERE table_name = ? AND event = 'started' \
             AND migration IS NOT NULL ORDER BY seq",
        );
        let ids: Vec<String> =
            self.with_path(ids.bind(table.to_string()).fetch_all(&self.pool).await)?;
        Ok(ids.iter().filter_map(|id| id.parse().ok()).collect())
    }

    pub async fn migration(&self, table: &ObjectName) -> Result<Option<Migration>> {
        Ok(self.standings(Some(table)).await?.pop())
    }

    async fn standings(&self, table: Option<&ObjectName>) -> Result<Vec<Migration>> {
        let [is_a_claim, is_a_pause, is_a_restart] =
            [CLAIM, PAUSE_PIPES, LOADS_RUN].map(|step| row::is_of_step(&step));
        let after_a_restart = released::PHASE_AFTER_A_RESTART;
        let mut query = QueryBuilder::new(format!(
            "SELECT catalogue.seq, journal.table_name, migration, standing, at, \
             (SELECT MIN(at) FROM journal change WHERE change.migration = journal.migration \
             AND phase = 'suspend' AND event = 'intent' AND NOT {is_a_claim}) AS suspended_at, \
             (SELECT MIN(at) FROM journal pause WHERE pause.migration = journal.migration \
             AND {is_a_pause} AND seq > \
             (SELECT IFNULL(MAX(seq), 0) FROM journal run WHERE run.migration = journal.migration \
             AND ({is_a_restart} OR json_valid(standing) AND standing ->> 'state' \
             IN ('{after_a_restart}', 'observe', 'retired', 'rolled_back')))) \
             AS loads_stopped_since FROM catalogue LEFT JOIN journal USING (seq)"
        ));
        if let Some(table) = table {
            query.push(" WHERE catalogue.table_name = ").push_bind(table.to_string());
        }
        let rows = self.with_path(
            query.push(" ORDER BY catalogue.table_name").build().fetch_all(&self.pool).await,
        )?;
        rows.iter().map(|row| row::migration(row).map_err(|seq| self.tampered(seq))).collect()
    }

    /// The entries that match `filter`. A migration's are refused if edited, since SQL is rebuilt
    /// from them and run.
    pub async fn entries(&self, filter: &Filter) -> Result<Vec<Entry>> {
        self.entries_in(None, filter).await
    }

    pub async fn rehearsals(&self, table: &ObjectName) -> Result<Vec<Entry>> {
        let filter = Filter { table: Some(table.clone()), ..Filter::default() };
        self.entries_in(Some(REHEARSAL_PHASE), &filter).await
    }

    async fn entries_in(&self, phase: Option<&str>, filter: &Filter) -> Result<Vec<Entry>> {
        let mut query = QueryBuilder::new(format!("{SELECT_ENTRIES} WHERE TRUE"));
        let conditions = [
            (" AND table_name = ", filter.table.as_ref().map(ToString::to_string)),
            (" AND migration = ", filter.migration.map(|id| id.to_string())),
            (" AND phase = ", phase.map(str::to_owned)),
            (" AND at >= ", filter.since.map(time_text)),
            (" AND at <= ", filter.until.map(time_text)),
        ];
        for (condition, value) in conditions.into_iter().filter(|(_, value)| value.is_some()) {
            query.push(condition).push_bind(value);
        }
        self.fetch_entries(query, filter.migration.is_some()).await
    }

    /// With `verifies`, it fails on an entry that has been edited.
    async fn fetch_entries(
        &self,
        mut query: QueryBuilder<'_, Sqlite>,
        verifies: bool,
    ) -> Result<Vec<Entry>> {
        let rows =
            self.with_path(query.push(" ORDER BY seq").build().fetch_all(&self.pool).await)?;
        let decode = |row| {
            let stored = StoredRow::read(row);
            let previous: Option<&str> = sqlx::Row::try_get(row, "previous").unwrap_or_default();
            let trusted = !verifies || stored.follows(previous.unwrap_or_default());
            stored.decode().filter(|_| trusted).ok_or_else(|| self.tampered(stored.seq))
        };
        rows.iter().map(decode).collect()
    }

    /// The same for people to read, without the credentials that release 0.1.0 journalled.
    pub async fn entries_to_show(&self, filter: &Filter) -> Result<Vec<Entry>> {
        let mut entries = self.entries(filter).await?;
        for Entry { record, .. } in &mut entries {
            record.mask_its_words();
            secrets::mask_within(&mut record.detail);
        }
        Ok(entries)
    }

    fn with_path<T>(&self, result: sqlx::Result<T>) -> Result<T> {
        result.map_err(|error| LedgerError::sqlite(&self.path, error))
    }

    fn tampered(&self, seq: i64) -> LedgerError {
        LedgerError::Tampered { path: self.path.clone(), seq }
    }
}

/// Chains `entry` to the head of the journal.
async fn insert(connection: &mut SqliteConnection, mut entry: NewEntry) -> sqlx::Result<StoredRow> {
    entry.mask_its_words();
    let head = sqlx::query_as("SELECT seq, hash FROM journal ORDER BY seq DESC LIMIT 1");
    let (seq, previous): (i64, String) =
        head.fetch_optional(&mut *connection).await?.unwrap_or_default();
    let row = StoredRow::new(seq + 1, Utc::now(), &entry, &previous);
    row.insert(connection).await?;
    if entry.standing.is_some() {
        let point = sqlx::query("INSERT OR REPLACE INTO catalogue VALUES (?, ?)");
        point.bind(entry.table.to_string()).bind(row.seq).execute(connection).await?;
    }
    Ok(row)
}
