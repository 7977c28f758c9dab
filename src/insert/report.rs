//! What a load did.

use serde::Serialize;

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub table: String,
    pub load_id: String,
    pub inserted: u64,
    pub rejected: u64,
    pub files: usize,
    /// As text, since JSON readers round numbers this long. None if no row was accepted.
    pub snapshot: Option<String>,
    /// An earlier run landed this load id. `rejected` and `snapshot` are that run's.
    pub already_loaded: bool,
}

impl Report {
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
            Some(id) => format!("inserted {} into {table} as snapshot {id}", rows(inserted)),
            None => format!("inserted no row into {table}"),
        };
        if *rejected == 0 { done } else { format!("{done}, and rejected {}", rows(rejected)) }
    }
}
