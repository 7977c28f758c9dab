//! What `plan` tells a reviewer of an amendment, besides the SQL.

use super::Amendment;
use crate::engine::{Scan, Summary};
use crate::journal::Phase;
use crate::kinds::dedup::phase;

impl Amendment {
    pub(super) fn summarize(&self) -> Summary {
        const OF_V1: [&str; 3] = ["task", "stream", "procedure"];
        const OF_A_BUILD: [&str; 5] =
            ["builds on", "observe", "carried", "not carried", "dependant"];
        let mut summary = self.new.summarize();
        summary.facts.retain(|(name, _)| {
            !OF_V1.contains(name) && (self.rebuilds() || !OF_A_BUILD.contains(name))
        });
        let changes = self.record.amends.changes.iter().map(|change| ("change", change.clone()));
        summary.facts.splice(..0, changes);
        summary.facts.extend(self.new.descent.facts());
        summary.scans = if self.rebuilds() { self.scans(summary.scans) } else { Vec::new() };
        summary
    }

    /// Those of a first migration, with the count of changed rows in place of V1's verdicts.
    fn scans(&self, mut scans: Vec<Scan>) -> Vec<Scan> {
        let Self { old, new, .. } = self;
        scans.retain(|scan| !scan.purpose.contains("oracle"));
        if !old.ranks_as(new) {
            let columns = old.ranking_columns() + new.ranking_columns();
            let count = |phase| new.scan(phase, "changed_rows", &new.names.raw, columns);
            let validation = scans.partition_point(|scan| scan.phase != Phase::Validate);
            scans.insert(validation, count(phase::VIEW));
            scans.insert(1, count(Phase::Baseline));
        }
        scans
    }
}
