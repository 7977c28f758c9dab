//! What `plan` tells a reviewer, besides the SQL.

use super::checks::leading_term;
use super::mechanism::Shield;
use super::steps::name::ViewSource;
use super::{Migration, phase};
use crate::engine::{Scan, Summary};
use crate::journal::Phase;
use crate::steps::governance::Protection;
use crate::warehouse::{Ident, ObjectName, list};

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
            ("key", shape.key.to_string()),
            ("order", list(&self.plan.dedup.order_by)),
            ("readers", list(&shape.readers)),
            ("task", list(shape.task.iter().map(|task| &task.name))),
            ("stream", list(shape.stream.iter().map(|stream| &stream.name))),
            ("procedure", list(shape.procedure.iter().map(|procedure| &procedure.name))),
            ("pipes", list(shape.pipes.iter().map(|pipe| pipe.name()))),
            ("builds on", self.plan.build_warehouse().to_string()),
            ("observe", humantime::format_duration(self.plan.observe).to_string()),
        ];
        let or_none = |value: String| if value.is_empty() { "none".to_owned() } else { value };
        let mut facts = Vec::from(facts.map(|(name, value)| (name, or_none(value))));
        facts.extend(
            self.plan.dedup.deleted_when.iter().map(|it| ("deleted", format!("when {it}"))),
        );
        facts.extend(self.carried().into_iter().map(|what| ("carried", what)));
        facts.extend(self.neighbours().dependants.facts());
        facts.extend(self.not_carried().into_iter().map(|what| ("not carried", what)));
        facts
    }

    /// Each policy, tag and storage setting that a new object gets, with that object.
    fn carried(&self) -> Vec<String> {
        let (names, shape) = (&self.names, &self.baseline.shape);
        let mut holders = vec![
            (&names.dynamic_table, self.protection_of_the_dynamic_table()),
            (&names.table, self.protection_of_the_view(ViewSource::Winners)),
        ];
        if self.mechanism().shield() == Shield::RawTable {
            holders.push((&names.raw, self.governance().shield()));
        }
        let mut carried = Vec::new();
        for (holder, Protection { policies, tags }) in holders {
            carried.extend(policies.iter().map(|it| format!("the {it}, by {}", holder.name)));
            carried.extend(tags.iter().map(|it| format!("the {it}, by {}", holder.name)));
        }
        let stored = list(names.history.iter().chain([&names.dynamic_table]).map(|it| &it.name));
        carried.extend(self.clustering().map(|clause| format!("{clause}, by {stored}")));
        carried.extend(shape.transient.then(|| format!("being transient, by {stored}")));
        carried
    }

    /// What the name has now, and only the raw table will have.
    fn not_carried(&self) -> Vec<String> {
        let (shape, mut lost) = (&self.baseline.shape, Vec::new());
        if shape.view.is_none() {
            lost.push(
                "its keys, defaults, NOT NULL and time travel, which a view cannot have".into(),
            );
            let on_the_view = self.protection_of_the_view(ViewSource::Winners).tags;
            let tags = shape.governance.table.tags.iter().filter(|it| !on_the_view.contains(it));
            lost.extend(
                tags.map(|tag| format!("the {tag} to the view, where it would mask again")),
            );
        }
        if self.mechanism().stores_winners() {
            let key = shape.cluster_by.iter().filter(|_| self.clustering().is_none());
            lost.extend(
                key.map(|key| format!("clustering by ({key}), since winners have no flag")),
            );
            lost.extend(
                self.baseline.is_search_optimized.then(|| "search optimization".to_owned()),
            );
        }
        lost
    }

    /// A pass that reads this many of the columns of a table of about the raw table's size.
    pub fn scan(&self, phase: Phase, purpose: &str, table: &ObjectName, columns: usize) -> Scan {
        let all = self.baseline.shape.columns.len();
        let bytes = self.baseline.bytes / all as u64 * columns.min(all) as u64;
        Scan { phase, purpose: purpose.to_owned(), table: table.clone(), bytes }
    }

    /// How many columns it takes to rank the rows.
    pub fn ranking_columns(&self) -> usize {
        self.key().columns().len() + self.plan.dedup.order_by.len()
    }

    /// Each pass over the table, or over an object of about its size, if every check passes.
    fn scans(&self) -> Vec<Scan> {
        let (shape, names) = (&self.baseline.shape, &self.names);
        let (all, key, ranking) =
            (shape.columns.len(), shape.key.columns().len(), self.ranking_columns());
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
        if !shape.governance.policies().is_empty() {
            for role in
                shape.readers.iter().chain([&self.plan.owner]).map(Ident::as_str).chain(["PUBLIC"])
            {
                scan(phase::VIEW, &format!("governance: {role}"), raw, all);
                scan(phase::VIEW, &format!("governance: {role}"), behind_the_view, all);
            }
        }
        reads.iter().for_each(|read| {
            scan(Phase::Validate, &format!("read_cost: {read}"), behind_the_view, all)
        });
        let build = scans.partition_point(|scan| scan.phase == Phase::Baseline);
        scans.splice(build..build, self.mechanism().build_scans(self));
        scans
    }
}
