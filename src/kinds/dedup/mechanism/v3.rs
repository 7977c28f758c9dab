//! V3: a dynamic table of the losing rows' ids, which the view takes away from the raw table.

use super::{COMMIT_TIME, Mechanism};
use crate::engine::Scan;
use crate::kinds::dedup::{Migration, phase};

pub struct StoredLosers;

impl Mechanism for StoredLosers {
    fn name(&self) -> &'static str {
        "v3"
    }

    fn dynamic_table_suffix(&self) -> &'static str {
        "_LOSERS"
    }

    fn needs_commit_times(&self) -> bool {
        true
    }

    fn stores_winners(&self) -> bool {
        false
    }

    /// The watermark is in the same table as the losers, because two dynamic tables can be read at
    /// different refreshes, and one that ran ahead would let duplicates through.
    fn dynamic_table_query(&self, migration: &Migration) -> String {
        format!(
            "SELECT {} AS LOSER, NULL::TIMESTAMP_LTZ AS COVERED_THROUGH\nFROM {raw}\nQUALIFY {} > 1\n\
             UNION ALL\nSELECT NULL AS LOSER, MAX({COMMIT_TIME}) AS COVERED_THROUGH\nFROM {raw}",
            migration.row_identity(),
            migration.rank(""),
            raw = migration.names.raw,
        )
    }

    fn current_winners(&self, migration: &Migration) -> String {
        let (raw, losers) = (&migration.names.raw, &migration.names.dynamic_table);
        format!(
            "(\nSELECT {}\nFROM {raw} AS R\n\
             WHERE (R.{COMMIT_TIME} IS NULL OR R.{COMMIT_TIME} <= (SELECT MAX(COVERED_THROUGH) FROM {losers}))\n\
             AND NOT EXISTS (SELECT 1 FROM {losers} AS L WHERE L.LOSER = R.{})\n)",
            migration.stored_values(),
            migration.row_identity()
        )
    }

    fn build_scans(&self, migration: &Migration) -> Vec<Scan> {
        let scans = [("the losers", migration.ranking_columns()), ("the watermark", 1)];
        scans
            .map(|(purpose, columns)| {
                migration.scan(phase::BUILD, purpose, &migration.names.raw, columns)
            })
            .into()
    }
}
