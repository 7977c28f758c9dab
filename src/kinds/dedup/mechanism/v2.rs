//! V2: a dynamic table of the winning rows.

use super::{COMMIT_TIME, Mechanism, Shield};
use crate::engine::Scan;
use crate::kinds::dedup::{Migration, phase};
use crate::warehouse::{Ident, list};

const IS_A_DELETE: &str = "CUTOVER_IS_A_DELETE";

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

    fn shield(&self) -> Shield {
        Shield::DynamicTable
    }

    fn has_a_subquery(&self) -> bool {
        false
    }

    fn stores_winners(&self) -> bool {
        true
    }

    /// A delete record is stored with a mark. A filter here would lose the fast refresh, and one in
    /// the view would test values that a policy has masked.
    fn dynamic_table_query(&self, migration: &Migration) -> String {
        let mark = migration.is_a_delete().map(|it| format!("{it} AS {IS_A_DELETE}"));
        let values = list([migration.stored_values()].into_iter().chain(mark));
        migration.top_ranked(&values, &migration.names.raw.to_string())
    }

    fn extra_columns(&self, migration: &Migration) -> Vec<Ident> {
        Vec::from_iter(migration.is_a_delete().map(|_| Ident::exact(IS_A_DELETE)))
    }

    fn current_winners(&self, migration: &Migration) -> String {
        let (winners, columns) =
            (&migration.names.dynamic_table, migration.winners_columns(COMMIT_TIME));
        match migration.is_a_delete() {
            Some(_) => format!("(\nSELECT {columns} FROM {winners} WHERE NOT {IS_A_DELETE}\n)"),
            None if migration.baseline.shows_refresh_times => {
                format!("(\nSELECT {columns} FROM {winners}\n)")
            }
            None => winners.to_string(),
        }
    }

    fn build_scans(&self, migration: &Migration) -> Vec<Scan> {
        let all = migration.baseline.shape.columns.len();
        vec![migration.scan(phase::BUILD, "the winners", &migration.names.raw, all)]
    }
}
