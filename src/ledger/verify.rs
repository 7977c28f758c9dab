//! Walks the hash chain.

use std::collections::BTreeMap;

use futures::TryStreamExt;

use super::row::StoredRow;
use super::{Ledger, Result};

#[derive(Debug, Default)]
pub struct Verification {
    pub entries: u64,
    pub head: Option<String>,
    pub faults: Vec<String>,
}

impl Ledger {
    /// `head` is a hash that was noted earlier. Without it, a careful removal of the last entries
    /// cannot be detected.
    pub async fn verify(&self, head: Option<&str>) -> Result<Verification> {
        self.with_path(self.walk(head).await)
    }

    async fn walk(&self, head: Option<&str>) -> sqlx::Result<Verification> {
        // One transaction, so that a run appending meanwhile is not taken for tampering.
        let mut transaction = self.pool.begin().await?;
        let catalogue: Vec<(String, i64)> = sqlx::query_as("SELECT table_name, seq FROM catalogue")
            .fetch_all(&mut *transaction)
            .await?;
        let mut found = Verification::default();
        let mut standings = BTreeMap::new();
        let (mut last_seq, mut unseen_head) = (0, head);
        let mut rows = sqlx::query("SELECT * FROM journal ORDER BY seq").fetch(&mut *transaction);
        while let Some(row) = rows.try_next().await? {
            let stored = StoredRow::read(&row);
            if stored.seq != last_seq + 1 {
                found.faults.push(format!(
                    "entry {} follows entry {last_seq}: entries were removed or renumbered",
                    stored.seq
                ));
            } else if !stored.follows(found.head.as_deref().unwrap_or_default()) {
                found.faults.push(format!("entry {} was edited, moved or inserted", stored.seq));
            }
            if let Some(entry) = stored.decode().filter(|entry| entry.record.standing.is_some()) {
                standings.insert(entry.record.table.to_string(), entry.seq);
            }
            unseen_head.take_if(|head| head.trim().eq_ignore_ascii_case(&stored.hash));
            (last_seq, found.entries, found.head) =
                (stored.seq, found.entries + 1, Some(stored.hash));
        }
        if BTreeMap::from_iter(catalogue) != standings {
            found.faults.push(
                "the catalogue disagrees with the journal: one was edited, or the last \
                 entries were removed"
                    .to_owned(),
            );
        }
        found.faults.extend(unseen_head.map(|head| {
            format!("no entry has the hash {head}: the journal was cut short or rewritten")
        }));
        Ok(found)
    }
}
