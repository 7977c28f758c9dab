//! Recording one table's grants, for another table to be given.

use async_trait::async_trait;

use crate::catalog::{self, Grant, Kind};
use crate::engine::{Context, Probe, Step};
use crate::error::Result;
use crate::journal::{CaptureKey, StepName, named};
use crate::warehouse::ObjectName;

/// Records the grants that a table holds now, so that a later step can give them to its successor.
pub struct SaveGrants {
    pub table: ObjectName,
    pub kind: Kind,
    /// Whether a grant can pass from one table to the other.
    pub is_portable: fn(&Grant) -> bool,
    /// Grants that only the successor can hold, and that it is to keep.
    pub besides: Vec<Grant>,
}

impl SaveGrants {
    pub const KEY: CaptureKey<Vec<Grant>> = named!("grants_on_name", "grants on the name");
}

#[async_trait]
impl Step for SaveGrants {
    fn name(&self) -> StepName {
        named!("save_grants", "record the grants")
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let Self { table, kind, is_portable, besides } = self;
        let held =
            catalog::grants_on(cx.client, &format!("{kind} {table}"), &table.database).await?;
        let grants =
            Vec::from_iter(held.others.into_iter().filter(is_portable).chain(besides.clone()));
        Probe::capture(cx.replay, &Self::KEY, format!("recorded {} grants", grants.len()), &grants)
    }
}
