//! A primary key's `RELY`. A dynamic table takes such a key as each row's identity, and miscounts
//! without an error where it repeats, as it does in the raw table.

use async_trait::async_trait;

use crate::catalog::{self, Key};
use crate::engine::{Context, Probe, Step};
use crate::error::Result;
use crate::journal::{StepName, named};
use crate::kinds::dedup::{Dedup, Migration};
use crate::warehouse::ObjectName;

impl Migration {
    /// The primary key, if it is `RELY`, outlasts `raw`, and lacks the column that is unique.
    pub fn misleading_key<'a>(&self, keys: &'a [Key]) -> Option<&'a Key> {
        let key = keys.iter().find(|key| key.primary && key.rely)?;
        let is_sound = matches!(&self.row_identity()[..], [id] if key.columns.contains(id));
        (!is_sound && !self.key_changes().0.contains(key)).then_some(key)
    }
}

fn alter(table: &ObjectName, key: &Key, property: &str) -> String {
    format!("ALTER TABLE {table} ALTER CONSTRAINT {} {property}", key.name)
}

/// Turns `RELY` off, before the dynamic table is made.
pub struct DistrustTheKey(pub Dedup);

impl DistrustTheKey {
    fn statement(&self, keys: &[Key]) -> Option<String> {
        self.0.misleading_key(keys).map(|key| alter(&self.0.names.raw, key, "NORELY"))
    }
}

#[async_trait]
impl Step for DistrustTheKey {
    fn name(&self) -> StepName {
        named!("distrust_key", "turn the primary key's RELY off")
    }

    fn preview(&self) -> Vec<String> {
        Vec::from_iter(self.statement(&self.0.baseline.shape.keys))
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let keys = catalog::keys_of_kind(cx.client, &self.0.names.raw, true).await?;
        Ok(Probe::change(self.statement(&keys)))
    }
}

/// Turns `RELY` back on, once the dynamic table is gone, unless the key has been changed meanwhile.
pub struct TrustTheKeyAgain(pub Dedup);

#[async_trait]
impl Step for TrustTheKeyAgain {
    fn name(&self) -> StepName {
        named!("trust_key", "turn the primary key's RELY on again")
    }

    fn preview(&self) -> Vec<String> {
        let shape = &self.0.baseline.shape;
        let key = self.0.misleading_key(&shape.keys);
        Vec::from_iter(key.map(|key| alter(&shape.source.name, key, "RELY")))
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let shape = &self.0.baseline.shape;
        let present = catalog::keys_of_kind(cx.client, &shape.source.name, true).await?;
        let was_relied_on =
            |key: &Key| !key.rely && shape.keys.contains(&Key { rely: true, ..key.clone() });
        Ok(if present.iter().any(was_relied_on) {
            Probe::change(self.preview())
        } else {
            Probe::Done
        })
    }
}
