//! HIST/LIVE: a frozen table of the old rows' winners, and a dynamic table for the keys loaded
//! since.

use super::{COMMIT_TIME, Mechanism, Shield};
use crate::catalog::{Column, Kind};
use crate::compare::same_values;
use crate::engine::{Scan, Steps};
use crate::kinds::dedup::steps::history_table::{FillHistoryTable, FreezeHistoryTable};
use crate::kinds::dedup::{Dedup, Migration, Shape, phase};
use crate::steps;
use crate::steps::of_generation;
use crate::warehouse::{ObjectName, list};

const HISTORY_SUFFIX: &str = "_HIST";

pub struct HistLive;

fn history_table(migration: &Migration) -> ObjectName {
    of_generation(migration.names.table.with_suffix(HISTORY_SUFFIX), migration.descent.generation)
}

impl Mechanism for HistLive {
    fn name(&self) -> &'static str {
        "hist_live"
    }

    fn dynamic_table_suffix(&self) -> &'static str {
        "_LIVE"
    }

    fn history_table_suffix(&self) -> Option<&'static str> {
        Some(HISTORY_SUFFIX)
    }

    fn needs_commit_times(&self) -> bool {
        true
    }

    /// On the tables, a mask would spoil the join on the key, and hiding a live row would bring back
    /// the one that it has superseded.
    fn shield(&self) -> Shield {
        Shield::View
    }

    fn stores_winners(&self) -> bool {
        true
    }

    fn objection_to_the_key(&self, shape: &Shape) -> Option<&'static str> {
        let is_collated_key =
            |it: &Column| shape.key.columns().contains(&it.name) && it.parsed_type().is_collated;
        shape.columns.iter().any(is_collated_key).then_some(
            "history is batched by a hash of the key, which ignores the key's collation; use v2 or v3",
        )
    }

    fn preparation(&self, migration: &Dedup) -> Steps {
        let table = history_table(migration);
        let create = migration.create_internal(
            migration.owned(Kind::Table, &table),
            migration.create_history_table(&table),
        );
        let fill = FillHistoryTable { migration: migration.clone(), table: table.clone() };
        [create, steps![fill, FreezeHistoryTable { migration: migration.clone(), table }]].concat()
    }

    /// The winner of every key that has had a row since the split. The history table's row is
    /// ranked with the new ones, since a backfill arrives late but ranks low. The view then has
    /// nothing to rank.
    fn dynamic_table_query(&self, migration: &Migration) -> String {
        let (raw, key) = (&migration.names.raw, migration.key());
        let live = format!("{raw} WHERE {COMMIT_TIME} > {}", migration.split());
        format!(
            "SELECT {}\nFROM (\nSELECT {}, TRUE AS CUTOVER_LIVE FROM {live}\nUNION ALL\n\
             SELECT {}, FALSE AS CUTOVER_LIVE FROM {} AS H\nINNER JOIN (SELECT DISTINCT {} FROM {live}) AS K ON {}\n)\nQUALIFY {} = 1",
            list(migration.kept_columns().map(|column| &column.name)),
            migration.stored_values(),
            list(migration.kept_columns().map(|column| format!("H.{}", column.name))),
            key.added_to(history_table(migration)),
            key.selected(),
            same_values(&key.names(), ["H", "K"]),
            // A row that was updated after the split ties with its own frozen copy.
            migration.rank(", CUTOVER_LIVE DESC"),
        )
    }

    fn current_winners(&self, migration: &Migration) -> String {
        let (live, key) = (&migration.names.dynamic_table, migration.key());
        migration.without_deletes(format!(
            "(\nSELECT {} FROM {live}\nUNION ALL\nSELECT {} FROM {} AS H\n\
             WHERE NOT EXISTS (SELECT 1 FROM {} AS L WHERE {})\n)",
            migration.winners_columns(COMMIT_TIME),
            migration.winners_columns("NULL"),
            key.added_to(history_table(migration)),
            key.added_to(live),
            same_values(&key.names(), ["L", "H"]),
        ))
    }

    fn build_scans(&self, migration: &Migration) -> Vec<Scan> {
        let (raw, history) = (&migration.names.raw, &history_table(migration));
        let (all, key) = (migration.baseline.shape.columns.len(), migration.key().columns().len());
        let scan =
            |purpose: &str, table, columns| migration.scan(phase::BUILD, purpose, table, columns);
        let batches = 1..=migration.history_batches();
        let fill = batches.map(|batch| scan(&format!("history, batch {batch}"), raw, all));
        let rest = [
            scan("reconciling history", raw, all),
            scan("reconciling history", history, all),
            scan("freezing history", history, all),
            scan("the live rows", raw, all),
            scan("the live keys", raw, key),
            scan("their rows in history", history, all),
        ];
        fill.chain(rest).collect()
    }
}
