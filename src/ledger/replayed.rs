//! The entries that a run needs, found without reading those that a cron job piles up.

use sqlx::QueryBuilder;
use uuid::Uuid;

use super::{Entry, Event, Ledger, Result, SELECT_ENTRIES};
use crate::warehouse::list;

/// Indexes are no part of the format, so that a read-only ledger without these still opens.
const INDEXES: &str = "\
    CREATE INDEX IF NOT EXISTS journal_by_event ON journal (migration, event); \
    CREATE INDEX IF NOT EXISTS journal_starts ON journal (table_name, event) WHERE event = 'started'";

/// The events of which every entry counts.
const LASTING: [Event; 10] = [
    Event::Started,
    Event::Resumed,
    Event::Captured,
    Event::Intent,
    Event::Outcome,
    Event::Waited,
    Event::Waiver,
    Event::SignOff,
    Event::Takeover,
    Event::Transition,
];

impl Ledger {
    pub(super) async fn create_indexes(&self) -> Result<()> {
        self.with_path(sqlx::raw_sql(INDEXES).execute(&self.pool).await.map(drop))
    }

    /// The migration's entries, without the samples, findings and stops that later ones replace.
    pub async fn entries_to_replay(&self, migration: Uuid) -> Result<Vec<Entry>> {
        let of = format!("FROM journal WHERE migration = '{migration}' AND event");
        let lasting = list(LASTING.map(|event| format!("'{event}'")));
        self.trusted_entries(format!(
            "SELECT seq {of} IN ({lasting}) \
             UNION ALL SELECT MAX(seq) {of} = 'health' \
             UNION ALL SELECT MAX(seq) {of} = 'stopped' \
             UNION ALL SELECT MAX(seq) {of} = 'check' GROUP BY IIF(json_valid(detail), detail ->> 'id', seq)"
        ))
        .await
    }

    pub async fn captures(&self, migration: Uuid) -> Result<Vec<Entry>> {
        self.trusted_entries(format!(
            "SELECT seq FROM journal WHERE migration = '{migration}' AND event = 'captured'"
        ))
        .await
    }

    /// The first health sample after the entry `after` in which `check` failed.
    pub async fn first_sample_failing(
        &self,
        migration: Uuid,
        check: &'static str,
        after: i64,
    ) -> Result<Option<Entry>> {
        let found = self.trusted_entries(format!(
            "SELECT seq FROM journal WHERE migration = '{migration}' AND event = 'health' AND seq > {after} \
             AND instr(summary, '{check}') AND EXISTS (SELECT 1 FROM json_each(detail, '$.checks') \
             WHERE value ->> 'id' = '{check}' AND value ->> 'status' = 'failed') ORDER BY seq LIMIT 1"
        ));
        Ok(found.await?.pop())
    }

    /// The entries whose numbers the query `numbers` gives.
    async fn trusted_entries(&self, numbers: String) -> Result<Vec<Entry>> {
        let query = QueryBuilder::new(format!("{SELECT_ENTRIES} WHERE seq IN ({numbers})"));
        self.fetch_entries(query, true).await
    }
}
