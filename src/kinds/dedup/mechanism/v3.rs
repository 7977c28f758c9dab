//! V3: a dynamic table of the losing rows' ids, which the view takes away from the raw table.

use super::{COMMIT_TIME, Mechanism, Shield};
use crate::engine::Scan;
use crate::kinds::dedup::{Migration, phase};
use crate::warehouse::list;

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

    fn shield(&self) -> Shield {
        Shield::RawTable
    }

    fn stores_winners(&self) -> bool {
        false
    }

    /// The watermark is in the same table as the losers, because two dynamic tables can be read at
    /// different refreshes, and one that ran ahead would let duplicates through.
    fn dynamic_table_query(&self, migration: &Migration) -> String {
        let identity = loser_columns(migration);
        let ids = list(identity.iter().map(|(value, name)| format!("{value} AS {name}")));
        let nulls = list(identity.iter().map(|(_, name)| format!("NULL AS {name}")));
        let last_resort = match migration.identities_can_repeat() {
            true => format!(", {COMMIT_TIME} DESC NULLS LAST"),
            false => String::new(),
        };
        format!(
            "SELECT {ids}, NULL::TIMESTAMP_LTZ AS COVERED_THROUGH\nFROM {raw}\nQUALIFY {} > 1{}\n\
             UNION ALL\nSELECT {nulls}, MAX({COMMIT_TIME}) AS COVERED_THROUGH\nFROM {raw}",
            migration.rank(&last_resort),
            migration.or_is_a_delete(),
            raw = migration.names.raw,
        )
    }

    fn current_winners(&self, migration: &Migration) -> String {
        let (raw, losers) = (&migration.names.raw, &migration.names.dynamic_table);
        let is_same = loser_columns(migration).into_iter().map(|(value, name)| match &*value {
            COMMIT_TIME => format!("EQUAL_NULL(L.{name}, R.{value})"),
            _ => format!("L.{name} = R.{value}"),
        });
        format!(
            "(\nSELECT {}\nFROM {raw} AS R\n\
             WHERE (R.{COMMIT_TIME} IS NULL OR R.{COMMIT_TIME} <= (SELECT MAX(COVERED_THROUGH) FROM {losers}))\n\
             AND NOT EXISTS (SELECT 1 FROM {losers} AS L WHERE {})\n)",
            migration.stored_values(),
            Vec::from_iter(is_same).join(" AND ")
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

/// Each value that identifies a loser, with its name in the dynamic table. Where a file's name can
/// come again, its commit time keeps one load's loser from hiding the other's winner.
fn loser_columns(migration: &Migration) -> Vec<(String, &'static str)> {
    let identity = migration.row_identity().into_iter().map(|column| column.to_string());
    let load = migration.identities_can_repeat().then(|| COMMIT_TIME.to_owned());
    identity.chain(load).zip(["LOSER", "LOSER_ROW", "LOSER_LOAD"]).collect()
}
