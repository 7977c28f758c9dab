//! Keeping others' edits of a pipe through a rollback, as when it has been taught a new column.

use serde_json::json;

use super::Dedup;
use crate::catalog::{self, CopyStatement, Scope};
use crate::engine::Revision;
use crate::error::Result;
use crate::secrets::masked;
use crate::warehouse::{Client, list};

impl Dedup {
    /// The baseline as if each pipe had had its present `COPY` all along. A pipe that reads other files,
    /// or has a credential that would have to be sent again, stays a mismatch.
    pub async fn with_the_pipes_edits(&self, client: &Client) -> Result<Option<Revision>> {
        let (mut baseline, mut edited) = (self.baseline.clone(), Vec::new());
        for (number, [before, after]) in self.copies.iter().enumerate() {
            let record = &self.baseline.shape.pipes[number];
            let found = catalog::pipes(client, Scope::Named(record.name())).await?.pop();
            let Some(text) = found.map(|pipe| pipe.definition) else { continue };
            let Some(now) = CopyStatement::parse(&masked(&text), record.name()) else { continue };
            let is_sendable = before == after || masked(&text) == text;
            if [before, after].contains(&&now) || !now.has_the_files_of(before) || !is_sendable {
                continue;
            }
            let Some(original) = now.redirected_back(before, &self.plan.dedup.rename_aside) else {
                continue;
            };
            let mut revised = baseline.clone();
            revised.shape.pipes[number].pipe.definition = original.to_string();
            let migration = Self::unstarted(&self.plan, revised.clone());
            if migration.is_ok_and(|migration| migration.copies[number].contains(&now)) {
                baseline = revised;
                edited.push(record.name());
            }
        }
        let summary = format!("the rollback keeps the edit of {}", list(&edited));
        Ok((!edited.is_empty()).then(|| Revision { summary, baseline: json!(baseline) }))
    }
}
