//! Counting the rows that a new key, order or `deleted_when` takes from readers and gives them.

use async_trait::async_trait;
use serde_json::json;

use super::Amendment;
use crate::compare::first_rows;
use crate::engine::{Context, Probe, Step};
use crate::error::Result;
use crate::journal::{Check, Finding, Phase, StepName, named};
use crate::kinds::dedup::checks::check_order;
use crate::kinds::dedup::{Migration, check};
use crate::warehouse::{Client, tally};

const ID: Check = Check::CHANGED_ROWS;

/// Runs the checks that show what an amendment does on purpose, before its first change. It counts
/// the rows again before the switch, since loads go on.
pub struct CheckTheChange(pub Amendment);

#[async_trait]
impl Step for CheckTheChange {
    fn name(&self) -> StepName {
        named!("check_change", "count what the amendment changes")
    }

    fn only_looks(&self) -> bool {
        true
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let (client, Amendment { old, new, .. }) = (cx.client, &self.0);
        client.use_warehouse(new.plan.build_warehouse()).await?;
        // On a busy table each count would be higher than the one that was just waived.
        let rows = match cx.replay.waived_in_this_phase(ID) {
            Some(waived) => waived.clone(),
            None => Finding::or_could_not_run(ID, self.0.changed_rows(client).await)?,
        };
        let mut findings = vec![rows];
        if cx.replay.phase() == Phase::Baseline {
            findings.extend(self.0.harm_to_dependants());
            if old.order() != new.order() {
                let columns = &new.baseline.shape.columns;
                let order = check_order(client, &new.plan, &new.names.raw, columns).await;
                findings.push(Finding::or_could_not_run(check::ORDER, order)?);
            }
        }
        client.use_warehouse(&new.plan.warehouse).await?;
        Ok(Probe::judge(findings))
    }
}

impl Migration {
    /// The condition that a row of the raw table is one that readers are owed.
    fn is_owed(&self) -> String {
        format!("NOT ({} > 1{})", self.rank(""), self.or_is_a_delete())
    }
}

impl Amendment {
    /// Both rankings go over the raw table in one query, so that no load falls between them.
    async fn changed_rows(&self, client: &Client) -> Result<Finding> {
        let Self { old, new, .. } = self;
        if old.ranks_as(new) {
            return Ok(Finding::not_applicable(
                ID,
                "the key, order and `deleted_when` stay the same",
            ));
        }
        let rows = format!(
            "(SELECT *, {} AS CUTOVER_WAS, {} AS CUTOVER_IS FROM {})",
            old.is_owed(),
            new.is_owed(),
            new.names.raw
        );
        let tallies = ["CUTOVER_WAS", "CUTOVER_IS", "CUTOVER_WAS AND CUTOVER_IS"].map(tally);
        let [was, is, both] = &tallies;
        let query =
            format!("SELECT {was} AS OLD_ROWS, {is} AS NEW_ROWS, {both} AS SAME_ROWS FROM {rows}");
        let found = client.read(&query).await?;
        let count = |column| found.single()?.count(column);
        let (was, is, both) = (count("OLD_ROWS")?, count("NEW_ROWS")?, count("SAME_ROWS")?);
        let examined = format!("readers get {was} rows by the old plan, and {is} by the new");
        let evidence = json!({ "query": query, "query_id": found.query_id, "same": both });
        let mut finding = Finding::new(ID, examined, evidence)
            .fault_if(was + is == 0, named!("no_rows", "there are no rows to compare"))
            .faults(was - both, named!("rows_taken", "rows that readers lose"))
            .faults(is - both, named!("rows_given", "rows that readers gain"));
        if was.max(is) > both {
            let (key, fate) = (new.key(), "IFF(CUTOVER_IS, 'gained', 'lost') AS FATE");
            let sql = format!("SELECT {key}, {fate} FROM {rows} WHERE CUTOVER_WAS <> CUTOVER_IS");
            finding.samples = first_rows(client, &sql).await?;
        }
        Ok(finding)
    }

    fn harm_to_dependants(&self) -> Option<Finding> {
        let examined = "what the new columns do to the objects that read the table";
        let finding = Finding::new(Check::DEPENDANTS, examined, json!(self.record.threats));
        let faults = self.record.threats.iter().map(|threat| named!("would_break", "{}", threat));
        let finding = faults.fold(finding, |finding, fault| finding.fault_if(true, fault));
        (!self.record.threats.is_empty()).then_some(finding)
    }
}
