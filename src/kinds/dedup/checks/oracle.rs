//! Whether the view keeps the rows that V1 kept.
//!
//! A key is compared only if V1 had processed all its rows, and it has had no row since. V1's
//! survivors are the rows that it did not flag or, where there is no flag, all that it left.

use serde_json::{Value, json};

use super::{Sides, tally};
use crate::catalog::Column;
use crate::compare::Comparison;
use crate::engine::{Context, Replay};
use crate::error::Result;
use crate::journal::{Check, Fault, Finding, named};
use crate::kinds::dedup::{Migration, check, phase};
use crate::warehouse::{Client, list};

const ID: Check = check::ORACLE;

/// How many keys or rows were compared, how many keys differ, and how many of those a backfill
/// explains.
pub struct Tally {
    pub compared: u64,
    pub differing: u64,
    pub reordered: u64,
}

impl Tally {
    /// Turns the counts into a finding. Its classes of fault are the same before and after the
    /// first change, so one waiver serves for both.
    pub fn judge(&self, examined: String, mut evidence: Value) -> Finding {
        let Self { compared, differing, reordered } = *self;
        for (name, count) in
            [("compared", compared), ("differing", differing), ("reordered", reordered)]
        {
            evidence[name] = count.into();
        }
        Finding::new(ID, examined, evidence)
            .fault_if(compared == 0, named!("no_key_compared", "there is no such key"))
            .faults(
                reordered,
                named!(
                    "reordered",
                    "reordered keys, where V1 kept a later-ingested row from an older file"
                ),
            )
            .faults(
                differing.saturating_sub(reordered),
                named!(
                    "other_survivor",
                    "keys whose row differs from V1's survivor for another reason"
                ),
            )
    }
}

impl Migration {
    pub(super) async fn oracle_agrees(&self, cx: Context<'_>, sides: Sides) -> Result<Finding> {
        let (client, oracle) = (cx.client, &self.names.oracle);
        // Without a flag, the clone cannot tell a key that V1 had yet to process from a wrong key.
        // Only the baseline's check could.
        let is_key_unproven = cx.replay.finding(ID).is_none_or(|it| it.has(&self.no_flag()));
        if self.flag().is_none() && is_key_unproven {
            return Ok(self.no_record_of_survivors());
        }
        if !self.oracle().exists(client).await? {
            return Ok(Finding::inconclusive(ID, named!("oracle_gone", "{} is gone", oracle)));
        }
        let is_purged = !self.neighbours().purges.is_empty() && cx.replay.is_past(phase::VIEW);
        let survivors = format!("{oracle} WHERE {}", self.survives());
        let comparison = Comparison {
            ignored_keys: Some(self.keys_beyond_v1(&sides, is_purged)),
            ..self.comparison(client, [&survivors, &sides.view], &self.payload())
        };
        let found = comparison.run(self.plan.dedup.difference).await?;
        let [differing, reordered] = match &found.differing_rows {
            Some(rows) => self.classify(client, rows).await?,
            None => [0, 0],
        };
        let compared = found.rows[0];
        let examined = format!(
            "compared {compared} survivors in {}, of the keys that V1 had fully processed and that got no row since",
            oracle.name
        );
        let evidence =
            json!({ "data_timestamp": sides.data_timestamp, "query_ids": found.query_ids });
        let samples =
            found.samples.iter().map(|sample| sample.describe(["V1", "the view"])).collect();
        Ok(Finding {
            samples,
            ..Tally { compared, differing, reordered }.judge(examined, evidence)
        }
        .fault_if(
            !found.equal && differing == 0,
            named!("rows_moved", "the rows changed while they were compared"),
        ))
    }

    /// Whether the baseline's `oracle` finding is final. Without a flag, the clone can add nothing
    /// to it that is worth four scans.
    pub fn has_settled_the_oracle(&self, replay: &Replay) -> bool {
        self.flag().is_none() && replay.finding(ID).is_some() && !replay.failing().contains(&ID)
    }

    pub fn no_record_of_survivors(&self) -> Finding {
        Finding::inconclusive(ID, self.no_flag())
    }

    fn no_flag(&self) -> Fault {
        let flag = &self.plan.dedup.columns.duplicate_flag;
        named!("no_flag", "the table has no {}, so V1 left no record of its survivors", flag)
    }

    /// The condition on a row that V1 kept. It is NULL for one that V1 is known not to have
    /// processed.
    pub fn survives(&self) -> String {
        self.flag().map_or("TRUE".to_owned(), |flag| format!("NOT {}", flag.name))
    }

    /// The columns that readers see and V1 does not write.
    pub fn payload(&self) -> Vec<Column> {
        let (roles, mut payload) =
            (&self.plan.dedup.columns, self.baseline.shape.public_columns().to_vec());
        payload
            .retain(|column| ![&roles.duplicate_flag, &roles.finished_at].contains(&&column.name));
        payload
    }

    /// The keys with an unprocessed row in the oracle, or with more rows now than then. Where a task
    /// purges the raw table, those with fewer are among them too.
    fn keys_beyond_v1(&self, sides: &Sides, is_purged: bool) -> String {
        let (key, parts) = (list(self.key().names()), self.key().selected());
        let (survives, differs) = (self.survives(), if is_purged { "<>" } else { ">" });
        // Here an unprocessed row looks like a survivor, so look for keys with two survivors.
        let is_reloaded = match self.flag().is_none() || self.loads_set_the_flag() {
            true => format!(" OR {} > 1", tally("CUTOVER_SURVIVES")),
            false => String::new(),
        };
        format!(
            "SELECT {key} FROM (SELECT {parts}, -1 AS CUTOVER_GAIN, {survives} AS CUTOVER_SURVIVES FROM {} \
             UNION ALL SELECT {parts}, 1 AS CUTOVER_GAIN, FALSE AS CUTOVER_SURVIVES FROM {}) \
             GROUP BY {key} HAVING SUM(CUTOVER_GAIN) {differs} 0 OR BOOLOR_AGG(CUTOVER_SURVIVES IS NULL){is_reloaded}",
            self.names.oracle, sides.raw
        )
    }

    /// Whether a backfill explains why a key differs: V1 went by ingest time, and the plan's order
    /// goes by the file's name. `CUTOVER_A` counts V1's rows of the key, and `CUTOVER_B` the
    /// plan's.
    pub fn is_reordered(&self) -> String {
        let roles = &self.plan.dedup.columns;
        if !self.shows(&roles.file) || !self.shows(&roles.ingested_at) {
            return "FALSE".to_owned();
        }
        let (file, ingested_at) =
            (format!("SPLIT_PART({}, '/', -1)", roles.file), roles.ingested_at.to_string());
        let [v1_at, v1_file, view_at, view_file] =
            [("A", &ingested_at), ("A", &file), ("B", &ingested_at), ("B", &file)]
                .map(|(side, value)| format!("MAX(IFF(CUTOVER_{side} > 0, {value}, NULL))"));
        format!(
            "SUM(CUTOVER_A) = 1 AND SUM(CUTOVER_B) = 1 AND {v1_at} >= {view_at} AND {v1_file} < {view_file}"
        )
    }

    /// Counts the keys that differ, and those of them that are reordered.
    async fn classify(&self, client: &Client, differing_rows: &str) -> Result<[u64; 2]> {
        let sql = format!(
            "SELECT COUNT(*) AS DIFFERING, {} AS REORDERED FROM (SELECT {} AS \
             IS_REORDERED FROM {differing_rows} GROUP BY {})",
            tally("IS_REORDERED"),
            self.is_reordered(),
            list(self.key().names())
        );
        let rows = client.read(&sql).await?;
        Ok([rows.single()?.count("DIFFERING")?, rows.single()?.count("REORDERED")?])
    }
}
