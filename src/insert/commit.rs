//! Commits a load as one snapshot that carries the load's id, so that it lands whole and once.

use std::collections::HashMap;
use std::time::Duration;

use iceberg::spec::{DataFile, Snapshot};
use iceberg::table::Table;
use iceberg::transaction::{ApplyTransactionAction, Transaction};
use iceberg::util::snapshot::ancestors_of;
use iceberg::{Catalog, ErrorKind};
use uuid::Uuid;

use super::cause::cause;
use super::pinned::PinnedCatalog;
use crate::error::{Error, Result};

const LOAD_ID: &str = "cutover.load-id";
const RUN_ID: &str = "cutover.run-id";
const INPUT: &str = "cutover.input";
const REJECTED: &str = "cutover.rejected";

/// A conflict only means that another writer committed first, so it is worth many tries.
const MAX_CONFLICTS: u32 = 200;
const MAX_FAILURES: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// What a snapshot's summary says of the load that made it.
#[derive(Clone, Debug)]
pub struct Stamp {
    pub load_id: String,
    pub run: Uuid,
    /// The digest of its documents.
    pub input: String,
    pub rejected: u64,
}

pub struct Landed {
    pub stamp: Stamp,
    pub snapshot: i64,
}

impl Stamp {
    fn properties(&self) -> HashMap<String, String> {
        HashMap::from([
            (LOAD_ID.to_owned(), self.load_id.clone()),
            (RUN_ID.to_owned(), self.run.to_string()),
            (INPUT.to_owned(), self.input.clone()),
            (REJECTED.to_owned(), self.rejected.to_string()),
        ])
    }

    fn of(snapshot: &Snapshot) -> Option<Self> {
        let get = |key| snapshot.summary().additional_properties.get(key);
        Some(Self {
            load_id: get(LOAD_ID)?.clone(),
            run: get(RUN_ID)?.parse().ok()?,
            input: get(INPUT)?.clone(),
            rejected: get(REJECTED)?.parse().ok()?,
        })
    }
}

/// The snapshot with this load id. One that a rollback of the table has undone does not count.
pub fn find(table: &Table, load_id: &str) -> Option<Landed> {
    let metadata = table.metadata_ref();
    ancestors_of(&metadata, metadata.current_snapshot_id()?).find_map(|snapshot| {
        let stamp = Stamp::of(&snapshot).filter(|stamp| stamp.load_id == load_id)?;
        Some(Landed { stamp, snapshot: snapshot.snapshot_id() })
    })
}

/// Gives the snapshot of this load id, which may be another run's.
///
/// An attempt whose reply was lost may still land, yet trying again cannot commit twice. If the
/// table is unchanged, both attempts require the same parent snapshot, so only one succeeds. If it
/// has changed, the first attempt is either found in it or can no longer succeed.
pub async fn append(
    catalog: &dyn Catalog,
    written_for: &Table,
    files: &[DataFile],
    stamp: &Stamp,
) -> Result<Landed> {
    let (mut conflicts, mut failures) = (0, 0);
    loop {
        let error = match attempt(catalog, written_for, files, stamp).await {
            Ok(landed) => return Ok(landed),
            Err(error) => error,
        };
        match error.kind() {
            ErrorKind::CatalogCommitConflicts => conflicts += 1,
            _ => failures += 1,
        }
        if conflicts == MAX_CONFLICTS || failures == MAX_FAILURES {
            return Err(Error::other(format!(
                "the commit to {} was not confirmed: {}. It may have landed, so run again with \
                 --load-id {}, which inserts no row twice",
                written_for.identifier(),
                cause(&error),
                stamp.load_id
            )));
        }
        // At random, so that writers who collided do not collide again.
        let longest = LONGEST_PAUSE.min(FIRST_PAUSE * (1 << (conflicts + 2 * failures).min(8)));
        tokio::time::sleep(longest * u32::from(Uuid::new_v4().as_bytes()[0]) / 256).await;
    }
}

async fn attempt(
    catalog: &dyn Catalog,
    written_for: &Table,
    files: &[DataFile],
    stamp: &Stamp,
) -> iceberg::Result<Landed> {
    let table = catalog.load_table(written_for.identifier()).await?;
    if let Some(landed) = find(&table, &stamp.load_id) {
        return Ok(landed);
    }
    let invalid = |fault: &str| iceberg::Error::new(ErrorKind::DataInvalid, fault);
    if table.metadata().uuid() != written_for.metadata().uuid() {
        return Err(invalid("the table was replaced during the load"));
    }
    let transaction = Transaction::new(&table);
    let append = transaction
        .fast_append()
        // The load id already prevents duplicates, and this check reads every manifest.
        .with_check_duplicate(false)
        .set_snapshot_properties(stamp.properties())
        .add_data_files(files.iter().cloned());
    let table =
        append.apply(transaction)?.commit(&PinnedCatalog { catalog, table: &table }).await?;
    find(&table, &stamp.load_id).ok_or_else(|| invalid("the catalog's answer lacks the snapshot"))
}
