//! Whether the dynamic table starts as the table was, and the table stays as it was left.

use async_trait::async_trait;
use serde_json::json;

use crate::catalog::{self, Column, Kind, Scope};
use crate::compare::{Comparison, Difference, Digest, fingerprint};
use crate::engine::{Capture, Context, Probe, Step};
use crate::error::Result;
use crate::journal::{CaptureKey, Check, Finding, StepName, named};
use crate::kinds::merge::{Migration, check};
use crate::warehouse::{Client, Ident, ObjectName, list};

pub const ORIGINAL_ROWS: CaptureKey<Digest> =
    named!("original_rows", "digest of the original rows");

pub fn describe(columns: &[Column]) -> String {
    list(columns.iter().map(|column| format!("{} {}", column.name, column.data_type)))
}

impl Migration {
    /// Empty if the table has none.
    pub(super) fn primary_key(&self) -> &[Ident] {
        self.shape().target.keys.iter().find(|key| key.primary).map_or(&[], |key| &key.columns)
    }

    pub async fn compare_with_the_original(&self, client: &Client) -> Result<Difference> {
        self.compare_with(client, &self.names.original).await
    }

    async fn compare_with(&self, client: &Client, table: &ObjectName) -> Result<Difference> {
        let sides = [&self.names.dynamic_table, table].map(ToString::to_string);
        let columns = &self.shape().target.columns;
        let comparison =
            Comparison::within(client, [&sides[0], &sides[1]], columns, self.primary_key());
        Ok(comparison.run(self.plan.difference).await?)
    }

    /// Compares the dynamic table with its `backfill`.
    pub async fn difference(&self, client: &Client, backfill: &ObjectName) -> Result<Finding> {
        let found = self.compare_with(client, backfill).await?;
        let ([new, old], [extra, missing]) = (found.rows, found.unmatched.unwrap_or_default());
        let examined =
            format!("{new} rows of the dynamic table against {old} of the table, in every column");
        let samples =
            found.samples.iter().map(|it| it.describe(["the dynamic table", "the table"]));
        let evidence = json!({ "method": self.plan.difference, "rows": found.rows, "query_ids": found.query_ids });
        Ok(Finding {
            samples: samples.collect(),
            ..Finding::new(Check::DIFFERENCE, examined, evidence)
        }
        .fault_if(found.rows == [0, 0], named!("no_rows", "there are no rows to compare"))
        .fault_if(
            !found.equal && extra + missing == 0,
            named!("rows_moved", "the rows changed while they were compared"),
        )
        .faults(extra, named!("rows_added", "rows that the table lacks"))
        .faults(missing, named!("rows_lacking", "rows that the dynamic table lacks")))
    }

    pub(super) async fn columns(&self, client: &Client) -> Result<Finding> {
        let expected = &self.shape().target.columns;
        let examined = format!("{} columns, with their order and types", expected.len());
        let mut finding =
            Finding::new(Check::COLUMNS, examined, json!({ "columns": describe(expected) }));
        for (kind, name) in
            [(Kind::Table, &self.names.dynamic_table), (Kind::View, &self.names.table)]
        {
            let found = describe(&catalog::columns(client, kind, name).await?);
            let differs = found != describe(expected);
            finding =
                finding.fault_if(differs, named!("other_columns", "{} has {}", name.name, found));
        }
        Ok(finding)
    }

    /// Snowflake documents that a backfill brings its policies only for other dynamic tables.
    pub(super) async fn governance(&self, client: &Client) -> Result<Finding> {
        const ID: Check = Check::GOVERNANCE;
        let (names, mut owed) = (&self.names, self.shape().protection.policies.clone());
        let read = async {
            // One that has been attached to the table since is meant for its readers too.
            if self.has_the_original(client).await? {
                owed.extend(catalog::policies(client, Kind::Table, &names.original).await?);
            }
            Result::<_>::Ok(
                catalog::policies(client, Kind::DynamicTable, &names.dynamic_table).await?,
            )
        };
        let found = client.with_every_role(read).await?;
        owed.sort();
        owed.dedup();
        if owed.is_empty() {
            return Ok(Finding::not_applicable(ID, "the table has no policy"));
        }
        let examined =
            format!("the table's {} policies on {}", owed.len(), names.dynamic_table.name);
        let lacking = owed.iter().filter(|policy| !found.contains(policy));
        Ok(lacking.fold(
            Finding::new(ID, examined, json!({ "policies": found })),
            |finding, policy| {
                finding.fault_if(true, named!("policy_lacking", "it lacks the {}", policy))
            },
        ))
    }

    async fn has_the_original(&self, client: &Client) -> Result<bool> {
        let found = catalog::objects(client, Scope::Named(&self.names.original)).await?;
        Ok(found.iter().any(|object| self.original().is(object)))
    }

    async fn original_rows(&self, client: &Client) -> Result<Digest> {
        let columns = self.shape().target.column_names();
        Ok(fingerprint(client, &self.names.original.to_string(), &columns).await?)
    }

    /// A rollback overwrites the original and a retirement drops it, so a write to it would be lost.
    pub async fn check_the_original(&self, cx: Context<'_>) -> Result<Finding> {
        const ID: Check = check::ORIGINAL;
        let name = &self.names.original.name;
        if !self.has_the_pipeline(cx.replay) || !self.has_the_original(cx.client).await? {
            return Ok(Finding::not_applicable(ID, format!("{name} is gone, or retired")));
        }
        let Some(then) = cx.replay.captured(&ORIGINAL_ROWS)? else {
            return Ok(Finding::inconclusive(
                ID,
                named!("original_unrecorded", "this ledger has no digest of its rows"),
            ));
        };
        let now = self.original_rows(cx.client).await?;
        let examined =
            format!("{} rows of {name}, against the {} at the switch", now.rows, then.rows);
        let fault = named!(
            "original_written",
            "someone has changed them, and readers do not get that change"
        );
        Ok(Finding::new(ID, examined, json!({ "then": then, "now": now }))
            .fault_if(now != then, fault))
    }
}

/// Records a digest of the table's rows before they are compared, so that any later write shows.
pub struct RecordTheOriginal(pub Migration);

#[async_trait]
impl Step for RecordTheOriginal {
    fn name(&self) -> StepName {
        named!("record_original", "record a digest of the table's rows")
    }

    fn only_looks(&self) -> bool {
        true
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        if cx.replay.has_just_captured(&ORIGINAL_ROWS) {
            return Ok(Probe::Done);
        }
        let digest = self.0.original_rows(cx.client).await?;
        let summary = format!("recorded a digest of {} rows", digest.rows);
        Ok(Capture::new(&ORIGINAL_ROWS, summary, &digest)?.record())
    }
}
