//! The mechanisms: what each stores, and how the view gets the winning rows from that.

mod hist_live;
mod v2;
mod v3;

use std::fmt;

use super::finished_at::REFRESHED_AT;
use super::{Dedup, Migration, Shape};
use crate::catalog::text::Code;
use crate::catalog::{Column, Kind};
use crate::engine::{Scan, Steps};
use crate::steps::Owned;
use crate::steps::refresh::lag_in_words;
use crate::warehouse::{Ident, list, literal};

pub const V2: &dyn Mechanism = &v2::StoredWinners;
pub const V3: &dyn Mechanism = &v3::StoredLosers;
pub const HIST_LIVE: &dyn Mechanism = &hist_live::HistLive;
pub const ALL: [&dyn Mechanism; 3] = [V2, V3, HIST_LIVE];

/// What has the policies that readers meet.
#[derive(Clone, Copy, PartialEq)]
pub enum Shield {
    RawTable,
    DynamicTable,
    View,
}

/// A way to show exactly the winners of the raw table, as its dynamic table last saw that table.
pub trait Mechanism: Sync {
    /// As a plan spells it.
    fn name(&self) -> &'static str;

    fn dynamic_table_suffix(&self) -> &'static str;

    /// None unless it keeps a table of frozen rows beside the dynamic table.
    fn history_table_suffix(&self) -> Option<&'static str> {
        None
    }

    /// Whether the raw table must have `ROW_TIMESTAMP` on.
    fn needs_commit_times(&self) -> bool;

    /// False if it stores something else, and the view reads the winners from the raw table.
    fn stores_winners(&self) -> bool;

    fn shield(&self) -> Shield;

    /// Whether its view has a subquery, which an incremental refresh downstream may not be able to
    /// follow.
    fn has_a_subquery(&self) -> bool {
        true
    }

    /// Why it cannot serve this table's key, if it cannot.
    fn objection_to_the_key(&self, _: &Shape) -> Option<&'static str> {
        None
    }

    /// What `build` does before it makes the dynamic table.
    fn preparation(&self, _: &Dedup) -> Steps {
        Steps::new()
    }

    fn dynamic_table_query(&self, migration: &Migration) -> String;

    /// Those that a dynamic table of winners has after the raw table's.
    fn extra_columns(&self, _: &Migration) -> Vec<Ident> {
        Vec::new()
    }

    /// What the view selects from.
    fn current_winners(&self, migration: &Migration) -> String;

    /// Each pass over a table that `build` makes.
    fn build_scans(&self, migration: &Migration) -> Vec<Scan>;
}

impl PartialEq for dyn Mechanism {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl fmt::Display for dyn Mechanism {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Debug for dyn Mechanism {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The only column that orders rows as their loads committed. Ids and ingest times do not: a load
/// can commit after another and carry lower ones. It is NULL for rows from before `ROW_TIMESTAMP`.
pub const COMMIT_TIME: &str = "METADATA$ROW_LAST_COMMIT_TIME";

impl Migration {
    pub fn mechanism(&self) -> &'static dyn Mechanism {
        self.plan.dedup.mechanism
    }

    pub fn dynamic_table(&self) -> Owned {
        self.owned(Kind::DynamicTable, &self.names.dynamic_table)
    }

    pub fn history_table(&self) -> Option<Owned> {
        self.names.history.as_ref().map(|name| self.owned(Kind::Table, name))
    }

    /// The mechanism's tables, in the order in which to drop them.
    pub fn stored_objects(&self) -> Vec<Owned> {
        [self.dynamic_table()].into_iter().chain(self.history_table()).collect()
    }

    /// Whether the migration turns `ROW_TIMESTAMP` on, and so a rollback turns it off.
    pub fn adds_row_timestamps(&self) -> bool {
        self.mechanism().needs_commit_times() && !self.baseline.shape.row_timestamps
    }

    pub fn create_dynamic_table(&self) -> String {
        let lag = lag_in_words(self.plan.dedup.target_lag);
        let query = self.mechanism().dynamic_table_query(self);
        let row_timestamps =
            if self.baseline.shows_refresh_times { "ROW_TIMESTAMP = TRUE\n" } else { "" };
        let (protection, clustering) = (self.protection_of_the_dynamic_table(), self.clustering());
        let declared = self.stored_columns().into_iter().map(|column| {
            [vec![column.to_string()], protection.clauses(Some(&column))].concat().join(" ")
        });
        let columns = match protection.is_empty() && clustering.is_none() {
            true => String::new(),
            false => format!(" ({})", list(declared)),
        };
        let line = |clause: &String| format!("{clause}\n");
        format!(
            "CREATE {}DYNAMIC TABLE {}{columns}\nTARGET_LAG = '{lag}'\nWAREHOUSE = {}\n\
             REFRESH_MODE = INCREMENTAL\nINITIALIZE = ON_CREATE\n{}{row_timestamps}COMMENT = {}\n\
             {}AS\n{query}",
            if self.baseline.shape.transient { "TRANSIENT " } else { "" },
            self.names.dynamic_table,
            self.plan.build_warehouse(),
            String::from_iter(clustering.iter().map(line)),
            literal(self.stamp.as_str()),
            String::from_iter(protection.clauses(None).iter().map(line)),
        )
    }

    /// The clause that clusters stored winners as the table is. They have no flag to be clustered by.
    pub fn clustering(&self) -> Option<String> {
        let key = self.baseline.shape.cluster_by.as_ref()?;
        let flag = &self.plan.dedup.columns.duplicate_flag;
        let uses_the_flag = Code::new(key, &self.names.table).mentions_column(flag);
        (self.mechanism().stores_winners() && !uses_the_flag).then(|| format!("CLUSTER BY ({key})"))
    }

    /// The columns of a dynamic table of winners.
    pub fn stored_columns(&self) -> Vec<Ident> {
        let kept = self.kept_columns().map(|column| column.name.clone());
        kept.chain(self.mechanism().extra_columns(self)).collect()
    }

    /// The columns to select from stored winners. `refreshed_at` is when the row became readable.
    fn winners_columns(&self, refreshed_at: &str) -> String {
        let names = list(self.kept_columns().map(|column| &column.name));
        match self.baseline.shows_refresh_times {
            true => format!("{names}, {refreshed_at} AS {REFRESHED_AT}"),
            false => names,
        }
    }

    /// The top-ranked row of each key in `raw`, with its columns under their public names. Only a
    /// top-level `QUALIFY ROW_NUMBER() = 1` refreshes by Snowflake's fast path.
    pub fn winning_rows(&self, raw: &str) -> String {
        self.top_ranked(&self.stored_values(), raw)
    }

    fn top_ranked(&self, values: &str, raw: &str) -> String {
        format!("SELECT {values}\nFROM {raw}\nQUALIFY {} = 1", self.rank(""))
    }

    /// What follows `FROM` for the rows that readers are owed, if the raw table is `raw`.
    pub fn owed_rows(&self, raw: &str) -> String {
        self.without_deletes(format!("({})", self.winning_rows(raw)))
    }

    /// The time of the baseline, which separates the history table's rows from the live ones.
    pub fn split(&self) -> String {
        self.stamp
            .at_run_time(crate::warehouse::instant(self.descent.built_at), "time of the baseline")
    }

    /// Every column but the flag, which the view makes up.
    pub fn kept_columns(&self) -> impl Iterator<Item = &Column> {
        let flag = &self.plan.dedup.columns.duplicate_flag;
        self.baseline.shape.columns.iter().filter(move |column| column.name != *flag)
    }

    /// Those columns as the raw table holds them, under their public names.
    pub fn stored_values(&self) -> String {
        list(self.kept_columns().map(|column| aliased(self.raw_name(&column.name), &column.name)))
    }
}

pub fn aliased(stored: Ident, public: &Ident) -> String {
    if stored == *public { stored.to_string() } else { format!("{stored} AS {public}") }
}
