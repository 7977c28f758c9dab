//! What `plan` tells a reviewer, besides the SQL.

use super::checks::leading_term;
use super::{Migration, phase};
use crate::engine::{Scan, Summary};
use crate::journal::Phase;
use crate::warehouse::{ObjectName, list};

impl Migration {
    pub fn summarize(&self) -> Summary {
        Summary {
            goal: self.mechanism().to_string(),
            reason: self.plan.dedup.reason.clone(),
            pledge: None,
            rows: self.baseline.rows,
            bytes: self.baseline.bytes,
            facts: self.facts(),
            scans: self.scans(),
            shape: serde_json::json!(self.baseline.shape),
        }
    }

    fn facts(&self) -> Vec<(&'static str, String)> {
        let shape = &self.baseline.shape;
        let facts = [
            ("mechanism", self.plan.dedup.mechanism.to_string()),
            ("key", list(&shape.key)),
            ("order", list(&self.plan.dedup.order_by)),
            ("readers", list(&shape.readers)),
            ("task", list(shape.task.iter().map(|task| &task.name))),
            ("stream", list(shape.stream.iter().map(|stream| &stream.name))),
            ("procedure", list(shape.procedure.iter().map(|procedure| &procedure.name))),
            ("pipes", list(shape.pipes.iter().map(|pipe| pipe.name()))),
            ("builds on", self.plan.build_warehouse().to_string()),
            ("observe", humantime::format_duration(self.plan.observe).to_string()),
        ];
        facts
            .map(|(name, value)| (name, if value.is_empty() { "none".to_owned() } else { value }))
            .into()
    }

    /// A pass that reads this many of the columns of a table of about the raw table's size.
    pub fn scan(&self, phase: Phase, purpose: &str, table: &ObjectName, columns: usize) -> Scan {
        let all = self.baseline.shape.columns.len();
        let bytes = self.baseline.bytes / all as u64 * columns.min(all) as u64;
        Scan { phase, purpose: purpose.to_owned(), table: table.clone(), bytes }
    }

    /// How many columns it takes to rank the rows.
    pub fn ranking_columns(&self) -> usize {
        self.baseline.shape.key.len() + self.plan.dedup.order_by.len()
    }

    /// Each pass over the table, or over an object of about its size, if every check passes.
    fn scans(&self) -> Vec<Scan> {
        let (shape, names) = (&self.baseline.shape, &self.names);
        let (all, key, ranking) = (shape.columns.len(), shape.key.len(), self.ranking_columns());
        let (source, raw) = (&shape.source.name, &names.raw);
        let behind_the_view = match self.mechanism().stores_winners() {
            true => names.history.as_ref().unwrap_or(&names.dynamic_table),
            false => raw,
        };
        let mut scans = Vec::new();
        let mut scan = |phase, purpose: &str, table: &ObjectName, columns: usize| {
            scans.push(self.scan(phase, purpose, table, columns));
        };
        let reads = self.reads().names();

        scan(Phase::Baseline, "preconditions", source, 1);
        scan(Phase::Baseline, "v1_invariants, oracle", source, ranking + 3);
        let checks_the_order = leading_term(&self.plan, &shape.columns).is_some();
        if checks_the_order {
            scan(Phase::Baseline, "order", source, 2);
        }
        reads
            .iter()
            .for_each(|read| scan(Phase::Baseline, &format!("read_cost: {read}"), source, all));
        if checks_the_order {
            scan(phase::VIEW, "order", raw, 2);
        }
        scan(phase::VIEW, "difference, row_count, columns", raw, all);
        scan(phase::VIEW, "difference, row_count, columns", behind_the_view, all);
        scan(phase::VIEW, "unique_keys", behind_the_view, key + 1);
        if self.flag().is_some() {
            scan(phase::VIEW, "oracle: which keys to compare", raw, key);
            scan(phase::VIEW, "oracle: which keys to compare", &names.oracle, key + 1);
            scan(phase::VIEW, "oracle", &names.oracle, all);
            scan(phase::VIEW, "oracle", behind_the_view, all);
        }
        if self.plan.dedup.legacy.is_some() {
            scan(phase::VIEW, "legacy", behind_the_view, all);
        }
        reads.iter().for_each(|read| {
            scan(Phase::Validate, &format!("read_cost: {read}"), behind_the_view, all)
        });
        let build = scans.partition_point(|scan| scan.phase == Phase::Baseline);
        scans.splice(build..build, self.mechanism().build_scans(self));
        scans
    }
}
