//! What `plan` and the record tell a reviewer, besides the SQL.

use super::types::Mapping;
use super::{Conversion, phase};
use crate::catalog::text;
use crate::engine::{Scan, Summary};
use crate::journal::Phase;
use crate::warehouse::{ObjectName, list};

impl Conversion {
    pub fn summarize(&self) -> Summary {
        let (baseline, names) = (&self.baseline, &self.names);
        let (goal, reason) = match self.plan.promotes() {
            true => ("Iceberg", format!("the native table is kept as {}", names.native.name)),
            false => ("an Iceberg companion", "the native table keeps its name".to_owned()),
        };
        let scan = |phase, purpose: &str, table: &ObjectName| Scan {
            phase,
            purpose: purpose.to_owned(),
            table: table.clone(),
            bytes: baseline.bytes,
        };
        Summary {
            goal: goal.to_owned(),
            reason,
            pledge: Some(self.pledge()),
            rows: baseline.rows,
            bytes: baseline.bytes,
            facts: self.facts(),
            scans: vec![
                scan(Phase::Baseline, "counts, key coverage and losses", &names.table),
                scan(phase::COPY, "the copy", &names.table),
                scan(Phase::Validate, "row_count, unique_keys, difference", &names.table),
                scan(Phase::Validate, "row_count, unique_keys, difference", &names.iceberg),
            ],
            shape: serde_json::json!(baseline.shape),
        }
    }

    /// What the operator vouches for, since a role's sessions cannot be stopped from here.
    pub fn pledge(&self) -> String {
        let grants = &self.baseline.shape.metadata.grants;
        let granted = grants.others.iter().filter(|grant| grant.is_for_writing());
        let mut roles: Vec<_> = granted.map(|grant| &grant.grantee).chain(&grants.owner).collect();
        roles.dedup();
        format!("whatever else writes to the table, as {}, is stopped", list(roles))
    }

    fn facts(&self) -> Vec<(&'static str, String)> {
        let (plan, shape, profile) = (&self.plan, &self.baseline.shape, &self.baseline.profile);
        let key = match self.key() {
            [] => String::new(),
            key => format!(
                "{}: {} distinct, {} with a NULL",
                list(key),
                profile.distinct_keys,
                profile.null_keys
            ),
        };
        let settings = [
            ("eventual", if plan.promotes() { "iceberg" } else { "native" }.to_owned()),
            ("storage", format!("version {} on {}", plan.version, shape.external_volume)),
            ("partitions", list(&plan.partition_by)),
            ("key", key),
            ("readers", list(&shape.readers)),
            ("tasks", list(shape.tasks.iter().map(|task| &task.name))),
            ("pipes", list(shape.pipes.iter().map(|pipe| pipe.name()))),
            ("policies", list(&shape.metadata.policies)),
            ("tags", list(&shape.metadata.tags)),
            ("observe", humantime::format_duration(plan.observe).to_string()),
        ];
        let or_none = |value: String| if value.is_empty() { "none".to_owned() } else { value };
        let mut facts: Vec<_> = settings.map(|(name, value)| (name, or_none(value))).into();
        facts.extend(self.mappings.iter().map(|mapping| ("column", self.describe(mapping))));
        facts.extend(self.baseline.dependants.facts());
        facts.extend(self.not_carried().into_iter().map(|what| ("not carried", what)));
        let gained = self.carried(&shape.metadata).facts_missing_from(&shape.metadata);
        facts.extend(
            gained.into_iter().map(|fact| ("added", format!("{}, for the key", fact.text))),
        );
        facts
    }

    fn describe(&self, mapping: &Mapping) -> String {
        let (name, from, to) = (mapping.name(), &mapping.column.data_type, &mapping.target);
        let losses = self.baseline.profile.losses.get(name).into_iter().flatten();
        let losses: String =
            losses.map(|(what, count)| format!("; {count} values lose {what}")).collect();
        format!("{name} {from} -> {to}{losses}")
    }

    fn not_carried(&self) -> Vec<String> {
        let shape = &self.baseline.shape;
        let lost = shape.metadata.facts_missing_from(&self.carried(&shape.metadata));
        let mut lost: Vec<_> = lost.into_iter().map(|fact| fact.text).collect();
        for pair in text::tokens(&shape.ddl).windows(2) {
            if pair[0].is("REFERENCES") {
                lost.push(format!("the foreign key to {}", pair[1].text));
            } else if pair[0].is("CHECK") && pair[1].is("(") {
                lost.push("a CHECK constraint".to_owned());
            }
        }
        lost.extend(
            shape.referenced_by.iter().map(|table| format!("the foreign key from {table}")),
        );
        lost.extend(shape.properties.iter().cloned());
        lost.push("its time travel and load history".to_owned());
        lost
    }
}
