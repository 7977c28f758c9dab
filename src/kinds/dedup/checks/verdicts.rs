//! V1's verdict on each row, and one scan that counts those verdicts beside the plan's.

use serde_json::Value;

use super::{evidence, tally};
use crate::catalog;
use crate::error::Result;
use crate::kinds::dedup::{Migration, names_of};
use crate::warehouse::{Client, Rows, instant, list};

pub struct Verdicts {
    /// The table's rows. `CUTOVER_KEPT` is V1's verdict, or NULL where it has none yet. `CUTOVER_A`
    /// is 1 for its survivors and `CUTOVER_B` for the plan's winners among the same rows.
    pub rows: String,
    counts: Rows,
    pub evidence: Value,
}

impl Verdicts {
    pub fn count(&self, name: &str) -> Result<u64> {
        Ok(self.counts.single()?.count(name)?)
    }
}

impl Migration {
    pub async fn count_verdicts(&self, client: &Client) -> Result<Verdicts> {
        let rows = self.beside_the_plan(&self.with_v1s_verdicts(client).await?);
        let ingested_at = self.column(&self.plan.dedup.columns.ingested_at);
        let ingested_at =
            ingested_at.map_or("NULL::TIMESTAMP_LTZ".to_owned(), |it| it.name.to_string());
        let [survivor, winner] = ["A", "B"]
            .map(|side| format!("MAX(IFF(CUTOVER_{side} > 0, {}, NULL))", self.likeness()));
        let per_key = format!(
            "SELECT COUNT(*) AS V1_ROWS, {} AS V1_LOSERS, {} AS V1_SURVIVORS, \
             MAX(IFF(NOT CUTOVER_KEPT, {ingested_at}, NULL)) > MAX(IFF(CUTOVER_KEPT, {ingested_at}, NULL)) AS HAS_LATER_LOSER, \
             SUM(CUTOVER_B) AS WINNERS, SUM(CUTOVER_A) <> SUM(CUTOVER_B) OR {survivor} <> {winner} AS DIFFERS, \
             {} AS IS_REORDERED FROM {rows} GROUP BY {}",
            tally("NOT CUTOVER_KEPT"),
            tally("CUTOVER_KEPT"),
            self.is_reordered(),
            self.key()
        );
        let tallies = [
            ("V1_LOSERS + V1_SURVIVORS > 0", "PROCESSED_KEYS"),
            ("V1_SURVIVORS > 1", "SEVERAL_SURVIVORS"),
            ("V1_SURVIVORS = 0 AND WINNERS > 0", "NO_SURVIVOR"),
            ("HAS_LATER_LOSER", "LATER_LOSER"),
            ("DIFFERS", "DIFFERING"),
            ("DIFFERS AND IS_REORDERED", "REORDERED"),
        ];
        let query = format!(
            "SELECT SUM(V1_ROWS) AS TOTAL, SUM(V1_LOSERS) AS DUPLICATES, SUM(V1_SURVIVORS) AS SURVIVORS, \
             SUM(V1_ROWS - V1_LOSERS - V1_SURVIVORS) AS UNPROCESSED, COUNT(*) AS ALL_KEYS, {} FROM ({per_key})",
            list(tallies.map(|(condition, name)| format!("{} AS {name}", tally(condition))))
        );
        let counts = client.read(&query).await?;
        Ok(Verdicts { rows, evidence: evidence(&query, &counts)?, counts })
    }

    /// A value that two rows of a key share only if readers could not tell them apart.
    fn likeness(&self) -> String {
        let unique = Some(self.row_identity()).filter(|it| it.iter().all(|name| self.shows(name)));
        format!("HASH({})", list(unique.unwrap_or_else(|| names_of(&self.payload()))))
    }

    /// The table's rows, with V1's verdict as `CUTOVER_KEPT`. Where an unprocessed row looks like a
    /// survivor, it is recognised by V1's stream, or else by its load time.
    async fn with_v1s_verdicts(&self, client: &Client) -> Result<String> {
        let shape = &self.baseline.shape;
        let (mut rows, mut is_new) = (format!("{} AS T", shape.source.name), None);
        match &shape.stream {
            _ if !self.must_hide_reloads() => {}
            Some(stream) => {
                let identity = self.row_identity();
                let renamed =
                    || identity.iter().zip(0..).map(|(id, n)| (id, format!("CUTOVER_NEW{n}")));
                let is_same =
                    Vec::from_iter(renamed().map(|(id, new)| format!("T.{id} = S.{new}")));
                rows += &format!(
                    " LEFT JOIN (SELECT DISTINCT {} FROM {} WHERE METADATA$ACTION = 'INSERT' \
                     AND NOT METADATA$ISUPDATE) AS S ON {}",
                    list(renamed().map(|(id, new)| format!("{id} AS {new}"))),
                    stream.name,
                    is_same.join(" AND ")
                );
                is_new = Some("S.CUTOVER_NEW0 IS NOT NULL".to_owned());
            }
            None => is_new = self.loaded_since_v1_ran(client).await?,
        }
        let kept =
            is_new.map_or(self.survives(), |it| format!("IFF({it}, NULL, {})", self.survives()));
        Ok(format!("(SELECT T.*, {kept} AS CUTOVER_KEPT FROM {rows})"))
    }

    /// The condition that a row was loaded after V1's last successful run, if the table and the
    /// task's runs can tell.
    async fn loaded_since_v1_ran(&self, client: &Client) -> Result<Option<String>> {
        let ingested_at =
            self.column(&self.plan.dedup.columns.ingested_at).filter(|it| it.is_a_timestamp());
        let Some((task, column)) = self.baseline.shape.task.as_ref().zip(ingested_at) else {
            return Ok(None);
        };
        let ran_at = catalog::last_success(client, &task.name).await?;
        Ok(ran_at.map(|at| format!("{} > {}", column.name, instant(at))))
    }

    /// Ranks the rows that V1 has processed, as the plan would.
    fn beside_the_plan(&self, verdicts: &str) -> String {
        let (key, order) = (self.key(), list(self.order()));
        let place = format!(
            "ROW_NUMBER() OVER (PARTITION BY {key} ORDER BY CUTOVER_KEPT IS NULL, {order})"
        );
        let wins =
            format!("CUTOVER_KEPT IS NOT NULL AND NOT ({place} > 1{})", self.or_is_a_delete());
        format!(
            "(SELECT *, IFF(CUTOVER_KEPT, 1, 0) AS CUTOVER_A, IFF({wins}, 1, 0) AS CUTOVER_B FROM {verdicts})"
        )
    }
}
