//! What a snapshot's summary says of the load that made it.

use iceberg::spec::Snapshot;
use iceberg::util::snapshot::ancestors_of;
use uuid::Uuid;

use crate::insert::catalog::Table;
use crate::insert::input::Position;

const LOAD_ID: &str = "cutover.load-id";
const RUN_ID: &str = "cutover.run-id";
const INPUT: &str = "cutover.input";
const REJECTED: &str = "cutover.rejected";
/// These two are only in the snapshots of a load that commits in parts.
const DOCUMENTS: &str = "cutover.documents";
const FIRST_DOCUMENT: &str = "cutover.first-document";

#[derive(Clone, Debug, PartialEq)]
pub struct Stamp {
    pub load_id: String,
    pub run: Uuid,
    pub extent: Covered,
    /// From the load's start.
    pub rejected: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Covered {
    /// The whole input, which has this digest.
    All(u64),
    UpTo(Position),
}

pub struct Landed {
    pub stamp: Stamp,
    pub snapshot: i64,
}

impl Stamp {
    pub fn summary(&self) -> impl Iterator<Item = (String, String)> {
        let hex = |digest: u64| format!("{digest:016x}");
        let mut entries = vec![
            (LOAD_ID, self.load_id.clone()),
            (RUN_ID, self.run.to_string()),
            (REJECTED, self.rejected.to_string()),
        ];
        match self.extent {
            Covered::All(digest) => entries.push((INPUT, hex(digest))),
            Covered::UpTo(position) => entries.extend([
                (INPUT, hex(position.digest)),
                (DOCUMENTS, position.documents.to_string()),
                (FIRST_DOCUMENT, hex(position.first_digest)),
            ]),
        }
        entries.into_iter().map(|(key, value)| (key.to_owned(), value))
    }

    fn of(snapshot: &Snapshot) -> Option<Self> {
        let get = |key| snapshot.summary().additional_properties.get(key);
        let digest = |key| u64::from_str_radix(get(key)?, 16).ok();
        let extent = match get(DOCUMENTS) {
            None => Covered::All(digest(INPUT)?),
            Some(count) => Covered::UpTo(Position {
                documents: count.parse().ok()?,
                digest: digest(INPUT)?,
                first_digest: digest(FIRST_DOCUMENT)?,
            }),
        };
        let (load_id, run) = (get(LOAD_ID)?.clone(), get(RUN_ID)?.parse().ok()?);
        Some(Self { load_id, run, extent, rejected: get(REJECTED)?.parse().ok()? })
    }
}

/// The snapshots of this load, the newest first. One that a rollback of the table has undone does
/// not count.
pub fn landed(table: &Table, load_id: &str) -> impl Iterator<Item = Landed> {
    let head = table.metadata.current_snapshot_id();
    head.into_iter().flat_map(|head| ancestors_of(&table.metadata, head)).filter_map(move |it| {
        let stamp = Stamp::of(&it).filter(|stamp| stamp.load_id == load_id)?;
        Some(Landed { stamp, snapshot: it.snapshot_id() })
    })
}
