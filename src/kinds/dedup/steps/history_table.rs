//! HIST/LIVE's history table: the winners among the rows from before the split, built once and
//! frozen.

use async_trait::async_trait;

use crate::catalog::Column;
use crate::compare::{Difference, Digest, fingerprint, same_values};
use crate::engine::{Context, Probe, Step};
use crate::error::{Error, Result};
use crate::journal::{CaptureKey, Check, Finding, Status, StepName, named};
use crate::kinds::dedup::mechanism::COMMIT_TIME;
use crate::kinds::dedup::{Dedup, Migration, check, names_of};
use crate::warehouse::{Client, ObjectName, list, literal};

/// A batch is the most work that a crash can lose, and each one costs a scan.
const ROWS_PER_BATCH: u64 = 250_000_000;
/// The digest of the finished table.
pub const FROZEN: CaptureKey<Digest> = named!("frozen_history", "frozen history");

impl Migration {
    pub fn history_batches(&self) -> u64 {
        let by_size = self.baseline.rows.div_ceil(ROWS_PER_BATCH).max(2);
        self.plan.dedup.history_batches.unwrap_or(by_size)
    }

    pub fn create_history_table(&self, name: &ObjectName) -> String {
        let columns =
            self.kept_columns().map(|column| format!("{} {}", column.name, column.data_type));
        format!(
            "CREATE {} {name} ({}, CUTOVER_BATCH NUMBER){} COMMENT = {}",
            self.baseline.shape.table_kind(),
            list(columns),
            self.clustering().map(|clause| format!(" {clause}")).unwrap_or_default(),
            literal(self.stamp.as_str())
        )
    }

    /// The raw rows from before the split. No later load can add to them.
    fn old_rows(&self) -> String {
        format!(
            "{} WHERE ({COMMIT_TIME} IS NULL OR {COMMIT_TIME} <= {})",
            self.names.raw,
            self.split()
        )
    }

    async fn history_digest(&self, client: &Client, name: &ObjectName) -> Result<Digest> {
        let columns: Vec<Column> = self.kept_columns().cloned().collect();
        Ok(fingerprint(client, &name.to_string(), &names_of(&columns)).await?)
    }

    /// Compares the history table with the winners from before the split.
    async fn reconcile_history(&self, client: &Client, table: &ObjectName) -> Result<Difference> {
        let columns: Vec<Column> = self.kept_columns().cloned().collect();
        let winners = format!("({})", self.winning_rows(&self.old_rows()));
        let comparison = self.comparison(client, [&table.to_string(), &winners], &columns);
        Ok(comparison.run(self.plan.dedup.difference).await?)
    }

    /// The statement that takes out of the history table what has been erased from the raw table.
    pub fn erase_from_history(&self) -> Option<String> {
        let is_same = same_values(&self.row_identity(), ["R", "H"]);
        let (table, identity) = (self.names.history.as_ref()?, list(self.row_identity()));
        Some(format!(
            "DELETE FROM {table} H WHERE NOT EXISTS (SELECT 1 FROM (SELECT {identity} FROM {}) AS R \
             WHERE {is_same})",
            self.old_rows()
        ))
    }

    /// Checks that the history table still holds the rows that it held when it was frozen, but for
    /// those that have been erased from the raw table too.
    pub async fn frozen_history(&self, cx: Context<'_>) -> Result<Finding> {
        const ID: Check = check::FROZEN_HISTORY;
        let Some(name) = &self.names.history else {
            return Ok(Finding::not_applicable(
                ID,
                format!("{} has no history table", self.mechanism()),
            ));
        };
        let frozen = cx.replay.captured(&FROZEN)?;
        let now = self.history_digest(cx.client, name).await?;
        let evidence = serde_json::json!({ "frozen": frozen, "now": now });
        let mut examined = format!("the {} rows of {}, against their digest", now.rows, name.name);
        let mut is_sound = frozen.as_ref() == Some(&now);
        if !is_sound && frozen.is_some() {
            examined += &format!(" and then against {}", self.names.raw.name);
            // A change that has been reconciled once does not cost another scan of the raw table.
            let last = cx.replay.finding(ID).filter(|last| last.status == Status::Passed);
            is_sound = last.is_some_and(|last| last.evidence == evidence)
                || self.reconcile_history(cx.client, name).await?.equal;
        }
        // The digest names the fault, so that a waiver covers this change and no later one.
        let fault = named!(
            "history_changed",
            "history has changed since it was frozen, to {}",
            serde_json::json!(now)
        );
        Ok(Finding::new(ID, examined, evidence).fault_if(!is_sound, fault))
    }
}

/// Inserts the batches that the history table lacks. All rows of a key are in one batch, and an
/// `INSERT` is atomic, so a batch is there whole or not at all.
pub struct FillHistoryTable {
    pub migration: Dedup,
    pub table: ObjectName,
}

impl FillHistoryTable {
    fn rows_of(&self, batch: &str, batches: &str) -> String {
        let key = self.migration.key();
        format!("{} AND MOD(ABS(HASH({key})), {batches}) = {batch}", self.migration.old_rows())
    }

    fn insert(&self, batch: &str, batches: &str) -> String {
        let winners = self.migration.winning_rows(&self.rows_of(batch, batches));
        format!(
            "INSERT INTO {}\nSELECT *, {batch} AS CUTOVER_BATCH FROM (\n{winners}\n)",
            self.table
        )
    }
}

#[async_trait]
impl Step for FillHistoryTable {
    fn name(&self) -> StepName {
        named!("fill", "fill {}", self.table.name)
    }

    fn preview(&self) -> Vec<String> {
        vec![self.insert("<each batch>", "<number of batches>")]
    }

    fn can_stop_part_way(&self) -> bool {
        true
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        if cx.replay.has_captured(&FROZEN) {
            return Ok(Probe::Done);
        }
        let present =
            cx.client.read(&format!("SELECT DISTINCT CUTOVER_BATCH FROM {}", self.table)).await?;
        let present: Vec<_> = present.cells.into_iter().flatten().flatten().collect();
        let batches = self.migration.history_batches();
        for batch in
            (0..batches).map(|batch| batch.to_string()).filter(|batch| !present.contains(batch))
        {
            let batches = batches.to_string();
            let any_row =
                format!("SELECT 1 AS FOUND FROM {} LIMIT 1", self.rows_of(&batch, &batches));

            if !cx.client.read(&any_row).await?.cells.is_empty() {
                return Ok(Probe::Change(vec![self.insert(&batch, &batches)]));
            }
        }
        Ok(Probe::Done)
    }
}

/// Checks that the history table holds exactly the winners from before the split, and records its
/// digest. Only an erasure writes to it afterwards, and the digest shows any later change.
pub struct FreezeHistoryTable {
    pub migration: Dedup,
    pub table: ObjectName,
}

#[async_trait]
impl Step for FreezeHistoryTable {
    fn name(&self) -> StepName {
        named!("freeze", "reconcile and freeze {}", self.table.name)
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        if cx.replay.has_captured(&FROZEN) {
            return Ok(Probe::Done);
        }
        let Self { migration, table } = self;
        let found = migration.reconcile_history(cx.client, table).await?;
        if !found.equal {
            let [extra, missing] = found.unmatched.unwrap_or_default();
            return Err(Error::refused(format!("{table} does not match the raw table: it has {extra} rows that are no winner and lacks \
                 {missing}")).with_hint(format!("Find out who changed either, then run `DELETE FROM {table}` to have it built again")));
        }
        let digest = migration.history_digest(cx.client, table).await?;
        let summary = format!(
            "{} holds exactly the {} winners from before the split, and is frozen",
            table.name, digest.rows
        );
        Probe::capture(cx.replay, &FROZEN, summary, &digest)
    }
}

/// Fills a history table afresh if old rows have been erased or edited while nobody read it.
pub struct MendHistoryTable(pub Dedup);

#[async_trait]
impl Step for MendHistoryTable {
    fn name(&self) -> StepName {
        named!("mend_history", "bring the old history up to the raw table")
    }

    fn preview(&self) -> Vec<String> {
        let winners = self.0.winning_rows(&self.0.old_rows());
        let refill = |table| {
            format!(
                "INSERT OVERWRITE INTO {table}\nSELECT *, 0 AS CUTOVER_BATCH FROM (\n{winners}\n)"
            )
        };
        self.0.names.history.iter().map(refill).collect()
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let Some(table) = &self.0.names.history else { return Ok(Probe::Done) };
        let is_sound = self.0.reconcile_history(cx.client, table).await?.equal;
        Ok(if is_sound { Probe::Done } else { Probe::Change(self.preview()) })
    }
}
