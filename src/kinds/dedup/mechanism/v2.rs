//! V2: a dynamic table of the winning rows.

use super::{COMMIT_TIME, Mechanism};
use crate::engine::Scan;
use crate::kinds::dedup::{Migration, phase};

pub struct StoredWinners;

impl Mechanism for StoredWinners {
    fn name(&self) -> &'static str {
        "v2"
    }

    fn dynamic_table_suffix(&self) -> &'static str {
        "_WINNERS"
    }

    fn needs_commit_times(&self) -> bool {
        false
    }

    fn stores_winners(&self) -> bool {
        true
    }

    fn dynamic_table_query(&self, migration: &Migration) -> String {
        migration.winning_rows(&migration.names.raw.to_string())
    }

    fn current_winners(&self, migration: &Migration) -> String {
        let winners = &migration.names.dynamic_table;
        match migration.baseline.shows_refresh_times {
            true => {
                format!("(\nSELECT {} FROM {winners}\n)", migration.winners_columns(COMMIT_TIME))
            }
            false => winners.to_string(),
        }
    }

    fn build_scans(&self, migration: &Migration) -> Vec<Scan> {
        let all = migration.baseline.shape.columns.len();
        vec![migration.scan(phase::BUILD, "the winners", &migration.names.raw, all)]
    }
}
