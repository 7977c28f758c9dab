//! Made-up files that keep arriving, and the count of what they should have loaded.
//!
//! The stages are the only state, so that a snapshot holds all of it.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use super::file_names::FileNames;
use super::layout::Layout;
use super::row_generator::Draft;
use crate::error::Result;
use crate::rehearse::site::{Site, no_room};
use crate::rehearse::snapshot::{files_in, write};
use crate::warehouse::{Ident, ObjectName};

const ROWS_PER_FILE: u64 = 2;
/// The number of the first file to arrive. It is above the numbers of the table's first made-up
/// rows, and of the files that pipes are tried with.
const FIRST_ARRIVAL: u32 = 500;

/// How to make a file for one pipe.
#[derive(Clone)]
pub struct Supply {
    pub stage: ObjectName,
    pub names: FileNames,
    pub layout: Layout,
}

pub struct Feeds {
    pub(super) supplies: Vec<Supply>,
    /// The column in which every pipe puts the file's name.
    pub(super) file_column: Option<Ident>,
    pub(super) repeats_keys: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Loaded {
    rows: u64,
    /// Files are counted too, so that a lost file and one loaded twice do not cancel out.
    files: Option<u64>,
}

impl Supply {
    /// Stages a file with a new key and then `other_key`, or another new one. Gives its path.
    pub fn stage(&self, site: &Site, number: u32, other_key: Option<u32>) -> Result<PathBuf> {
        let (first, second) = (2 * number, 2 * number + 1);
        let rows = [
            Draft { key: first, serial: first },
            Draft { key: other_key.unwrap_or(second), serial: second },
        ];
        let path = site.sandbox.stage_dir(&self.stage).join(self.names.nth(number));
        write(&path, self.layout.file(&rows)).map_err(no_room)?;
        Ok(path)
    }
}

impl Feeds {
    pub fn repeat_no_key(&mut self) {
        self.repeats_keys = false;
    }

    /// Stages a file for the next pipe in turn. All of one pipe's files share a key.
    pub fn arrive(&self, site: &Site) -> Result<()> {
        let count = self.staged(site)?;
        let Some((supply, turn)) = self.supplies.iter().zip(1..).cycle().nth(count as usize) else {
            return Ok(());
        };
        let shared_key = self.repeats_keys.then_some(2 * FIRST_ARRIVAL - turn);
        supply.stage(site, FIRST_ARRIVAL + count, shared_key).map(drop)
    }

    pub async fn loaded(&self, site: &Site, table: &ObjectName) -> Result<Loaded> {
        Loaded::read(site, table, self.file_column.as_ref()).await
    }

    /// What a table should hold by now, if it held `at_first` when the stages were empty.
    pub fn expected(&self, site: &Site, at_first: Loaded) -> Result<Loaded> {
        Ok(at_first.plus(self.staged(site)?.into()))
    }

    fn staged(&self, site: &Site) -> Result<u32> {
        let mut count = 0;
        for stage in self.supplies.iter().map(|supply| &supply.stage).collect::<BTreeSet<_>>() {
            count += files_in(&site.sandbox.stage_dir(stage)).map_err(no_room)?.len() as u32;
        }
        Ok(count)
    }
}

impl Loaded {
    pub(super) async fn read(
        site: &Site,
        table: &ObjectName,
        file: Option<&Ident>,
    ) -> Result<Self> {
        let files = file.map(|column| format!(", COUNT(DISTINCT {column}) AS FILES"));
        let sql = format!("SELECT COUNT(*) AS N{} FROM {table}", files.unwrap_or_default());
        let rows = site.admin.read(&sql).await?;
        let row = rows.single()?;
        Ok(Self { rows: row.count("N")?, files: file.map(|_| row.count("FILES")).transpose()? })
    }

    pub(super) fn plus(self, files: u64) -> Self {
        Self { rows: self.rows + files * ROWS_PER_FILE, files: self.files.map(|old| old + files) }
    }
}

impl fmt::Display for Loaded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} rows", self.rows)?;
        self.files.iter().try_for_each(|files| write!(f, " from {files} files"))
    }
}
