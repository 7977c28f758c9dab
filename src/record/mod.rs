//! The journal as a document for an auditor. `docs/record.md` says what is in it.
//!
//! Entries are sorted into one story for each migration and composed into a [`Document`] of plain
//! text, which either format can write. Kinds, their phases and their checks are only names here,
//! and baselines and evidence only JSON, so that any kind of migration has a record.

mod chapter;
mod cover;
mod days;
mod document;
mod files;
mod html;
mod markdown;
mod outline;
mod sections;
mod story;
#[cfg(test)]
mod tests;
mod timeline;
mod verdict;
mod wording;

use chrono::{DateTime, Utc};

pub use files::write_final;

use self::cover::Cover;
use self::document::Document;
use crate::error::Result;
use crate::ledger::{Entry, Filter, Ledger, LedgerError, Verification};

pub struct Record {
    scope: Filter,
    ledger_id: String,
    /// Includes entries outside the period, which say what a migration is and what became of it.
    entries: Vec<Entry>,
    dated: DateTime<Utc>,
    /// Of the whole journal, whatever the scope.
    pub chain: Verification,
}

impl Record {
    /// A journal that was tampered with still has a record, which says so.
    pub async fn read(ledger: &Ledger, scope: Filter, noted_head: Option<&str>) -> Result<Self> {
        let read = ledger
            .entries_to_show(&Filter { table: scope.table.clone(), ..Filter::default() })
            .await;
        // After the read, so that the head vouches for every entry shown.
        let mut chain = ledger.verify(noted_head).await?;
        let mut entries = match read {
            Err(LedgerError::Tampered { seq, .. }) => {
                chain.faults.push(format!("entry {seq} cannot be read, so no entry is shown"));
                Vec::new()
            }
            read => read?,
        };
        entries.retain(|entry| scope.migration.is_none_or(|id| entry.record.migration == Some(id)));
        Ok(Self {
            scope,
            ledger_id: ledger.lineage().id.clone(),
            entries,
            dated: Utc::now(),
            chain,
        })
    }

    pub fn html(&self) -> String {
        html::render(&self.document())
    }

    pub fn markdown(&self) -> String {
        markdown::render(&self.document())
    }

    fn document(&self) -> Document {
        Cover::of(self).document()
    }
}
