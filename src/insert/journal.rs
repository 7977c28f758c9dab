//! A load's entries in the ledger. They belong to no migration.

use serde_json::Value;

use super::catalog::{Place, TableName};
use crate::error::Result;
use crate::ledger::{Actor, Event, LOAD_PHASE, Ledger, NewEntry};
use crate::warehouse::{Ident, ObjectName};

pub struct Journal {
    pub ledger: Ledger,
    pub operator: String,
}

impl Journal {
    pub async fn append(
        &self,
        (place, name): (&Place, &TableName),
        event: Event,
        summary: String,
        detail: Value,
    ) -> Result<()> {
        // In upper case, as `cutover journal` reads a name. The summary keeps the exact case.
        let ident = |part: &str| part.parse().unwrap_or_else(|_| Ident::exact(part));
        let table = ObjectName {
            database: ident(place.catalog_name()),
            schema: ident(&name.namespace()),
            name: ident(name.0.name()),
        };
        let entry = NewEntry {
            table,
            migration: None,
            phase: LOAD_PHASE.to_owned(),
            event,
            step: None,
            step_id: None,
            sql: None,
            summary,
            detail,
            standing: None,
            actor: Actor::on_this_host(&self.operator),
        };
        Ok(self.ledger.append(entry).await.map(drop)?)
    }
}
