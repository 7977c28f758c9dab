//! Measuring a table, and the mechanism that its figures call for. `docs/discover.md` has the rule.

use indicatif::{HumanBytes, HumanCount};

use crate::discover::Figures;
use crate::kinds::dedup::key::RecordKey;
use crate::kinds::dedup::mechanism::{self, Mechanism};
use crate::warehouse::{Client, ObjectName, WarehouseError};

/// Below this, a second copy of the winners costs too little to be worth an anti-join on each read.
const SMALL_BYTES: u64 = 50 << 30;
/// From this size on, a first build in one statement would lose too much work if it failed.
const HUGE_BYTES: u64 = 1 << 40;
const HUGE_ROWS: u64 = 5_000_000_000;
const FEW_DUPLICATES_PERCENT: f64 = 10.0;

/// Counts by key, since V1's flags can be behind or wrong. None without a key or without rows.
pub async fn duplicate_percent(
    client: &Client,
    table: &ObjectName,
    key: &RecordKey,
) -> Result<Option<f64>, WarehouseError> {
    if key.is_empty() {
        return Ok(None);
    }
    let sql = format!(
        "SELECT SUM(CUTOVER_ROWS) AS TOTAL, SUM(CUTOVER_ROWS - 1) AS LOSERS \
         FROM (SELECT COUNT(*) AS CUTOVER_ROWS FROM {table} GROUP BY {key})"
    );
    let rows = client.read(&sql).await?;
    let (total, losers) = (rows.single()?.count("TOTAL")?, rows.single()?.count("LOSERS")?);
    Ok((total > 0).then(|| 100.0 * losers as f64 / total as f64))
}

impl Figures {
    /// The mechanism and the reason for it. HIST/LIVE cannot batch a key that has a collation.
    pub fn recommend(&self, can_batch: bool) -> (&'static dyn Mechanism, String) {
        let (small, few) = (HumanBytes(SMALL_BYTES), FEW_DUPLICATES_PERCENT);
        let is_huge = self.bytes >= HUGE_BYTES || self.rows >= HUGE_ROWS;
        let (mechanism, why) = match self.duplicate_percent {
            _ if is_huge && can_batch => (
                mechanism::HIST_LIVE,
                format!(
                    "From {} or {} rows, history is built in batches that can be resumed",
                    HumanBytes(HUGE_BYTES),
                    HumanCount(HUGE_ROWS)
                ),
            ),
            _ if self.bytes < SMALL_BYTES => {
                (mechanism::V2, format!("Under {small}, the winners are cheap to store"))
            }
            Some(percent) if percent < few => (
                mechanism::V3,
                format!("From {small} with under {few}% duplicates, only the losers are stored"),
            ),
            Some(_) => (
                mechanism::V2,
                format!(
                    "From {few}% duplicates, storing the winners spares each read an anti-join"
                ),
            ),
            None => (mechanism::V2, "Stored winners suit any share of duplicates".to_owned()),
        };
        let share = match self.duplicate_percent {
            Some(percent) => format!("{percent:.1}% duplicates"),
            None => "duplicates not measured".to_owned(),
        };
        let (rows, bytes) = (HumanCount(self.rows), HumanBytes(self.bytes));
        (mechanism, format!("{rows} rows, {bytes}, {share}. {why}."))
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(10, SMALL_BYTES - 1, Some(0.0), true, mechanism::V2)]
    #[case(10, SMALL_BYTES, Some(9.9), true, mechanism::V3)]
    #[case(10, SMALL_BYTES, Some(10.0), true, mechanism::V2)]
    #[case(10, SMALL_BYTES, None, true, mechanism::V2)]
    #[case(10, HUGE_BYTES, Some(1.0), true, mechanism::HIST_LIVE)]
    #[case(HUGE_ROWS, SMALL_BYTES, Some(50.0), true, mechanism::HIST_LIVE)]
    #[case(10, HUGE_BYTES, Some(1.0), false, mechanism::V3)]
    fn size_and_share_choose_the_mechanism(
        #[case] rows: u64,
        #[case] bytes: u64,
        #[case] duplicate_percent: Option<f64>,
        #[case] can_batch: bool,
        #[case] mechanism: &'static dyn Mechanism,
    ) {
        assert_eq!(Figures { rows, bytes, duplicate_percent }.recommend(can_batch).0, mechanism);
    }
}
