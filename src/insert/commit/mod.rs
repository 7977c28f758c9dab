//! Commits rows and the schema that they need as one snapshot, which carries the load's id, so that
//! they land whole and once.

mod manifests;
mod name_mapping;
mod snapshot;
mod stamp;

use std::collections::HashMap;
use std::time::Duration;

use iceberg::spec::{DataFile, Schema};
use uuid::Uuid;

use self::manifests::Manifests;
use self::name_mapping::NAME_MAPPING;
pub use self::stamp::{Covered, Landed, Stamp, landed};
use super::catalog::{Catalog, Change, Failure, Table};
use super::cause::cause;
use super::design::{Design, JSON_FIELDS};
use super::properties::Rules;
use crate::error::Error;

/// A conflict only means that another writer committed first, so it is worth many tries.
const MAX_CONFLICTS: u32 = 200;
const MAX_FAILURES: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Data files of one design.
pub struct Batch {
    pub design: Design,
    pub files: Vec<DataFile>,
}

pub struct Commit<'a> {
    pub catalog: &'a dyn Catalog,
    /// The table as it was when the files were started.
    pub base: &'a Table,
    pub rules: &'a Rules,
    /// What the table's design is to become.
    pub design: &'a Design,
    /// None, to make an empty table.
    pub batches: &'a [Batch],
    pub stamp: &'a Stamp,
    /// The snapshot of the load's last part.
    pub follows: Option<i64>,
}

pub enum Outcome {
    /// With the snapshot, if there were rows.
    Landed(Table, Option<i64>),
    /// Another run has committed under this load's id.
    Overtaken(Landed),
    /// Another writer has made or changed the table, so that the files do not fit it.
    Outdated(Table),
    Refused(Error),
    /// It may have landed, or may yet.
    Unconfirmed(Error),
}

/// What the attempts so far have left open.
#[derive(Default)]
struct Attempts {
    /// The metadata files of each, by its snapshot.
    written: HashMap<i64, Vec<String>>,
    /// A request had no answer, and may land at any time.
    is_in_flight: bool,
    /// The table has not been read since a conflict, which a proxy reports when it repeats a
    /// request that has landed.
    is_unchecked: bool,
}

impl Commit<'_> {
    /// An attempt whose reply was lost may still land, yet trying again cannot commit twice. If the
    /// table is unchanged, both attempts require the same parent snapshot, so only one succeeds. If
    /// it has changed, the first attempt is either found in it or can no longer succeed.
    pub async fn send(&self) -> Outcome {
        let mut attempts = Attempts::default();
        let ended = self.keep_trying(&mut attempts).await;
        let may_land = attempts.is_in_flight || attempts.is_unchecked;
        let outcome = match ended {
            Ok(Outcome::Outdated(_)) if may_land => return self.unconfirmed("its schema changed"),
            Ok(Outcome::Refused(error)) if may_land => return self.unconfirmed(&error.to_string()),
            Err(cause) if may_land => return self.unconfirmed(&cause),
            Err(cause) => self.refused(&cause),
            Ok(outcome) => outcome,
        };
        if let Outcome::Landed(_, Some(snapshot)) = &outcome {
            attempts.written.remove(snapshot);
        }
        self.base.delete_unneeded(attempts.written.into_values().flatten().collect()).await;
        outcome
    }

    /// The error is the last attempt's cause.
    async fn keep_trying(&self, attempts: &mut Attempts) -> Result<Outcome, String> {
        let (mut conflicts, mut failures) = (0, 0);
        loop {
            match self.attempt(attempts).await {
                Ok(outcome) => return Ok(outcome),
                Err(Failure::Conflict) => {
                    (attempts.is_unchecked, conflicts) = (true, conflicts + 1);
                    if conflicts == MAX_CONFLICTS {
                        return Err("other writers came first every time".to_owned());
                    }
                }
                Err(
                    ref failure @ (Failure::Refused(ref error) | Failure::Unanswered(ref error)),
                ) => {
                    attempts.is_in_flight |= matches!(failure, Failure::Unanswered(_));
                    failures += 1;
                    if failures == MAX_FAILURES {
                        return Err(cause(error));
                    }
                }
            }
            // At random, so that writers who collided do not collide again.
            let longest = LONGEST_PAUSE.min(FIRST_PAUSE * (1 << (conflicts + 2 * failures).min(8)));
            tokio::time::sleep(longest * u32::from(Uuid::new_v4().as_bytes()[0]) / 256).await;
        }
    }

    async fn attempt(&self, attempts: &mut Attempts) -> Result<Outcome, Failure> {
        let table = match self.catalog.load(&self.base.name).await.map_err(Failure::Refused)? {
            Some(table) => table,
            None if self.base.is_staged() => self.base.clone(),
            None => return Ok(self.refused("the table was dropped or renamed during the load")),
        };
        attempts.is_unchecked = false;
        let found: Vec<_> = landed(&table, &self.stamp.load_id).collect();
        if let Some(own) = found.iter().find(|it| it.stamp == *self.stamp) {
            return Ok(Outcome::Landed(table, Some(own.snapshot)));
        }
        if let Some(newest) =
            found.into_iter().next().filter(|it| Some(it.snapshot) != self.follows)
        {
            return Ok(Outcome::Overtaken(newest));
        }
        if !self.base.is_staged() && table.metadata.uuid() != self.base.metadata.uuid() {
            return Ok(self.refused("the table was replaced during the load"));
        }
        let Some(mut change) = self.change_of_design(&table) else {
            return Ok(Outcome::Outdated(table));
        };
        let snapshot_id = (!self.batches.is_empty()).then(snapshot::new_id);
        if let Some(snapshot_id) = snapshot_id {
            let written = attempts.written.entry(snapshot_id).or_default();
            let manifests = Manifests { table: &table, snapshot_id, written };
            let schema =
                change.schema.as_ref().map_or(&**table.metadata.current_schema(), |it| &it.0);
            let snapshot = snapshot::write(self, manifests, schema.schema_id()).await;
            change.snapshot = Some(snapshot.map_err(Failure::Refused)?);
        }
        if change.is_empty() && !table.is_staged() {
            return Ok(Outcome::Landed(table, None));
        }
        let next = self.catalog.commit(&table, &change, self.rules).await?;
        if snapshot_id.is_some_and(|id| next.metadata.snapshot_by_id(id).is_none()) {
            let fault = "the catalog's answer lacks the snapshot";
            return Err(Failure::Unanswered(iceberg::Error::new(
                iceberg::ErrorKind::Unexpected,
                fault,
            )));
        }
        if self.rules.deletes_old_metadata {
            next.delete_unneeded(expired_metadata(&table, &next)).await;
        }
        Ok(Outcome::Landed(next, snapshot_id))
    }

    /// What `table` needs in order to take the files. None if it cannot take them.
    fn change_of_design(&self, table: &Table) -> Option<Change> {
        let (metadata, ours) = (&table.metadata, self.design);
        let (then, now) = (Design::of(&self.base.metadata), Design::of(metadata));
        let is_same_table = metadata.uuid() == self.base.metadata.uuid();
        let spec = metadata.partition_spec_by_id(ours.spec.spec_id())?;
        if spec.fields() != ours.spec.fields()
            || !is_same_table && metadata.location() != self.base.metadata.location()
        {
            return None;
        }
        if now.has_columns_of(ours)
            || is_same_table && then.has_columns_of(ours) && now.takes_rows_of(ours)
        {
            return Some(Change::default());
        }
        if !is_same_table || !now.has_columns_of(&then) || now.last_field_id != then.last_field_id {
            return None;
        }
        let mut change = Change::default();
        if now.schema.as_struct() != ours.schema.as_struct() {
            change.schema = Some((numbered_for(table, &ours.schema)?, ours.last_field_id));
            let (mapping, fields) =
                (metadata.properties().get(NAME_MAPPING), ours.schema.as_struct().fields());
            let mapping = mapping.and_then(|mapping| name_mapping::extended(mapping, fields));
            change.properties.extend(mapping.map(|mapping| (NAME_MAPPING.to_owned(), mapping)));
        }
        if now.json_fields != ours.json_fields {
            let ids: Vec<_> = ours.json_fields.iter().map(i32::to_string).collect();
            change.properties.insert(JSON_FIELDS.to_owned(), ids.join(","));
        }
        Some(change)
    }

    fn refused(&self, cause: &str) -> Outcome {
        let error = Error::other(format!("cannot commit to {}: {cause}", self.base.name));
        Outcome::Refused(error.with_hint("mend that, and run again"))
    }

    fn unconfirmed(&self, cause: &str) -> Outcome {
        Outcome::Unconfirmed(Error::other(format!(
            "the commit to {} was not confirmed: {cause}. It may have landed, so run again with \
             --load-id {}, which inserts no row twice",
            self.base.name, self.stamp.load_id
        )))
    }
}

/// With the id that a catalog gives it: that of the same schema, or else the next.
fn numbered_for(table: &Table, schema: &Schema) -> Option<Schema> {
    let known = || table.metadata.schemas_iter();
    let same = known().find(|it| it.as_struct() == schema.as_struct()).map(|it| it.schema_id());
    let id = same.or_else(|| known().map(|it| it.schema_id() + 1).max())?;
    schema.clone().into_builder().with_schema_id(id).build().ok()
}

/// The metadata files that a commit has dropped from the table's log.
fn expired_metadata(before: &Table, after: &Table) -> Vec<String> {
    let log = |table: &Table| -> Vec<String> {
        table.metadata.metadata_log().iter().map(|it| it.metadata_file.clone()).collect()
    };
    let (mut expired, kept) = (log(before), log(after));
    expired.retain(|file| !kept.contains(file) && after.metadata_file.as_ref() != Some(file));
    expired
}
