//! What a load is asked to do.

use std::path::PathBuf;
use std::time::Duration;

use super::catalog::{Missing, Place, TableName};
use super::files::{Codec, Format};
use super::input::Stop;
use super::partition::PartitionBy;
use crate::error::{Error, Result};

pub struct Request {
    pub place: Place,
    pub table: TableName,
    /// Where the documents are from, for the journal.
    pub source: String,
    pub create: bool,
    pub create_namespace: bool,
    pub schema: Option<PathBuf>,
    pub partitions: Vec<PartitionBy>,
    pub format: Option<Format>,
    pub codec: Option<Codec>,
    pub load_id: String,
    pub evolves: bool,
    /// The key of the array of documents, in a wrapper object.
    pub records: Option<String>,
    pub commit_every: Option<Duration>,
    /// How many documents to show, if the load is only previewed.
    pub preview: Option<usize>,
    pub stop: Stop,
}

impl Request {
    pub(super) fn check_may_create(&self, missing: &Missing) -> Result<()> {
        let lacks_namespace = matches!(missing, Missing::Namespace(_)) && !self.create_namespace;
        if lacks_namespace || !self.create {
            return Err(self.place.not_found(&self.table, missing));
        }
        if !self.table.is_fit_for_a_path() {
            return Err(Error::usage(format!(
                "cannot make {}, as its name becomes a path",
                self.table
            ))
            .with_hint("keep to letters, digits, spaces, _, - and $"));
        }
        Ok(())
    }
}
