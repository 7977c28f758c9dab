//! Telling whether a table is on V1.

use crate::catalog::{self, Column, Job, Key, Kind, Object};
use crate::discover::Inventory;
use crate::error::{Error, Result};
use crate::kinds::dedup::plan::Columns;
use crate::warehouse::{Client, Ident, ObjectName};

/// A table that bears the marks of V1.
pub struct Suspect<'a> {
    /// The name that readers use.
    pub table: &'a ObjectName,
    pub source: &'a Object,
    pub columns: Vec<Column>,
    pub keys: Vec<Key>,
    pub flag: Ident,
    /// The task that deduplicates it, where there is exactly one.
    pub job: Option<&'a Job>,
    pub pipes: Vec<ObjectName>,
}

impl<'a> Suspect<'a> {
    /// Refuses a table that no task deduplicates, unless it has the flag and a pipe.
    pub async fn find(
        inventory: &'a Inventory,
        client: &Client,
        table: &'a ObjectName,
        source: &'a Object,
    ) -> Result<Self> {
        let not_v1 = |why: &str| Err(Error::refused(format!("not V1: {why}")));
        let names = [table.clone(), source.name.clone()];
        let (pipes, streams) =
            (inventory.users.pipes_into(&names), inventory.users.streams_on(&names));
        let mut jobs = Vec::from_iter(&inventory.users.jobs);
        jobs.retain(|job| job.any_code(|code| code.writes(&source.name)));
        if jobs.is_empty() && pipes.is_empty() {
            return not_v1("no task writes to it and no pipe loads it");
        }
        let columns = catalog::columns(client, Kind::Table, &source.name).await?;
        let flag = find_flag(&columns, &jobs);
        jobs.retain(|job| job.deduplicates(&source.name, &flag, &streams));
        let is_v1 = if columns.iter().any(|column| column.name == flag) {
            !jobs.is_empty() || !pipes.is_empty()
        } else {
            // This table has no flag, so a flag in the task's code is another table's, and this may
            // be just the task's log. Require that the task reads a stream on it.
            jobs.iter().any(|job| streams.iter().any(|stream| job.consumes(&stream.name)))
        };
        if !is_v1 {
            return not_v1("no task deduplicates it");
        }
        Ok(Self {
            keys: catalog::keys(client, &source.name).await?,
            job: jobs.pop().filter(|_| jobs.is_empty()),
            pipes: pipes.into_iter().map(|pipe| pipe.name.clone()).collect(),
            table,
            source,
            columns,
            flag,
        })
    }

    pub fn has(&self, name: &Ident) -> bool {
        self.columns.iter().any(|column| column.name == *name)
    }
}

/// The flag column: the usual name, unless the table instead has exactly one BOOLEAN with `DUP` in
/// its name that a writer uses.
fn find_flag(columns: &[Column], writers: &[&Job]) -> Ident {
    let usual = Columns::default().duplicate_flag;
    let is_likely = |column: &&Column| {
        let is_used = |job: &&Job| job.any_code(|code| code.mentions_column(&column.name));
        column.name == usual
            || column.data_type == "BOOLEAN"
                && column.name.as_str().to_uppercase().contains("DUP")
                && writers.iter().any(is_used)
    };
    match Vec::from_iter(columns.iter().filter(is_likely))[..] {
        [only] => only.name.clone(),
        _ => usual,
    }
}
