//! What a load did.

use serde::Serialize;

use super::commit::Landed;

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub table: String,
    pub load_id: String,
    pub inserted: u64,
    /// With those of the parts that an earlier run committed.
    pub rejected: u64,
    pub files: usize,
    pub commits: u64,
    /// What `--evolve` did, as in "added tier string".
    pub schema_changes: Vec<String>,
    /// The last. As text, since JSON readers round numbers this long. None if no row was accepted.
    pub snapshot: Option<String>,
    /// An earlier run landed this load id. `rejected` and `snapshot` are that run's.
    pub already_loaded: bool,
}

impl Report {
    /// Makes this the report of a load that another run has landed.
    pub(super) fn repeat(&mut self, landed: &Landed) {
        (self.rejected, self.already_loaded) = (landed.stamp.rejected, true);
        self.snapshot = Some(landed.snapshot.to_string());
    }

    pub fn summary(&self) -> String {
        let Self { table, inserted, rejected, .. } = self;
        let rows =
            |count: &u64| if *count == 1 { "1 row".to_owned() } else { format!("{count} rows") };
        let done = match &self.snapshot {
            Some(id) if self.already_loaded => {
                format!(
                    "inserted nothing: an earlier run put this load in {table} as snapshot {id}"
                )
            }
            Some(id) if self.commits > 1 => format!(
                "inserted {} into {table} in {} snapshots, the last of them {id}",
                rows(inserted),
                self.commits
            ),
            Some(id) => format!("inserted {} into {table} as snapshot {id}", rows(inserted)),
            None => format!("inserted no row into {table}"),
        };
        if *rejected == 0 { done } else { format!("{done}, and rejected {}", rows(rejected)) }
    }
}
