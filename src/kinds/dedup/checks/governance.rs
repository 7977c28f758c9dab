//! Whether each reader gets, through the new view, what the policies let it get before.

use serde::Serialize;
use serde_json::json;

use super::Sides;
use crate::catalog::{self, Kind};
use crate::error::Result;
use crate::journal::{Check, Finding, named};
use crate::kinds::dedup::steps::name::ViewSource;
use crate::kinds::dedup::{Migration, names_of};
use crate::steps::governance::exemption;
use crate::warehouse::{Client, Ident, ObjectName, list, literal};

const ID: Check = Check::GOVERNANCE;

/// What one role gets, before and after.
#[derive(Serialize)]
struct Sight {
    role: Ident,
    rows: u64,
    /// The rows, masked as it gets them, that it could not get before.
    unseen: u64,
    /// V1's survivors that it got before, and no longer gets.
    gone: u64,
    query_id: Option<String>,
}

impl Migration {
    /// The part that reads no rows: the policies are where they should be, and spare the owner.
    pub(super) async fn policies_in_place(
        &self,
        client: &Client,
        view: &ObjectName,
    ) -> Result<Finding> {
        let policies = self.governance().policies();
        let holders = [
            (Kind::Table, &self.names.raw, self.governance().table.clone()),
            (Kind::DynamicTable, &self.names.dynamic_table, self.protection_of_the_dynamic_table()),
            (Kind::View, view, self.protection_of_the_view(ViewSource::Winners)),
        ];
        let examined = format!("where the {} policies are attached", policies.len());
        let mut finding = Finding::new(ID, examined, json!({ "policies": policies }));
        for (kind, name, owed) in holders.into_iter().filter(|it| !it.2.policies.is_empty()) {
            let found = client.with_every_role(catalog::policies(client, kind, name)).await?;
            for policy in owed.policies.iter().filter(|policy| !found.contains(policy)) {
                let holder = kind.to_string().to_lowercase();
                let fault = named!("policy_lacking", "the {} lacks the {}", holder, policy);
                finding = finding.fault_if(true, fault);
            }
        }
        for policy in exemption::policies_that_a_refresh_may_meet(client, &policies).await? {
            let fault = named!("owner_not_exempt", "the {} may not spare the owner", policy);
            finding = finding.fault_if(true, fault);
        }
        Ok(finding)
    }

    /// Adds each reader's rows to `finding`. No reader may read the new view yet, so the account
    /// simulates each, and `PUBLIC` stands for all other roles.
    ///
    /// Loads have moved both sides since V1 stopped. So the owner, who sees every row, sets the
    /// allowance, and no reader may gain or lose more rows than the owner does.
    pub(super) async fn compare_readers(
        &self,
        client: &Client,
        sides: Sides,
        mut finding: Finding,
        is_switched: bool,
    ) -> Result<Finding> {
        let flag = &self.plan.dedup.columns.duplicate_flag;
        // Only the user's view has its own policies, and the switch replaces that view.
        let (before, kind, name, flag) = match self.governance().view.policies.is_empty() {
            true => (sides.raw, Kind::Table, &self.names.raw, self.raw_name(flag)),
            false if is_switched => return Ok(finding),
            false => (self.names.table.to_string(), Kind::View, &self.names.table, flag.clone()),
        };
        // Retirement may have dropped the flag, and an amendment's view may have new columns.
        let present = names_of(&catalog::columns(client, kind, name).await?);
        let mut columns = names_of(&self.payload());
        columns.retain(|column| present.contains(column));
        let flag = present.contains(&flag).then_some(flag);
        let query = before_and_after([&before, &sides.view], &columns, flag);
        let (mut sights, public) = (Vec::new(), Ident::exact("PUBLIC"));
        let readers = self.baseline.shape.readers.iter().filter(|role| **role != public);
        for role in readers.chain([&public]) {
            let context = format!("POLICY_CONTEXT(CURRENT_ROLE => {})", literal(role.as_str()));
            sights.push(sight(client, role, &format!("EXECUTE USING {context} AS {query}")).await?);
        }
        let owner = sight(client, &self.plan.owner, &query).await?;
        let rows = list(sights.iter().map(|it| format!("{} gets {}", it.role, it.rows)));
        finding.detail += &format!("; of {} rows {rows}, each compared with before", owner.rows);
        finding =
            finding.fault_if(owner.rows == 0, named!("no_rows", "there are no rows to compare"));
        for Sight { role, unseen, gone, .. } in &sights {
            finding = finding
                .faults(
                    unseen.saturating_sub(owner.unseen),
                    named!("rows_revealed", "rows that {} did not get in that form before", role),
                )
                .faults(
                    gone.saturating_sub(owner.gone),
                    named!("rows_withheld", "rows that {} no longer gets", role),
                );
        }
        finding.evidence["readers"] = json!(sights);
        finding.evidence["owner"] = json!(owner);
        Ok(finding)
    }
}

/// It groups by a hash of whole rows, since a reader's keys and ids may be masked.
fn before_and_after([before, after]: [&str; 2], columns: &[Ident], flag: Option<Ident>) -> String {
    let row = format!("HASH({})", list(columns));
    let kept = flag.map_or("1".to_owned(), |flag| format!("IFF(NOT {flag}, 1, 0)"));
    format!(
        "SELECT SUM(SHOWN) AS SHOWN_ROWS, SUM(GREATEST(SHOWN - LOADED, 0)) AS UNSEEN, \
             SUM(GREATEST(KEPT - SHOWN, 0)) AS GONE FROM (\
             SELECT SUM(IS_LOADED) AS LOADED, SUM(IS_KEPT) AS KEPT, SUM(IS_SHOWN) AS SHOWN FROM (\
             SELECT {row} AS CUTOVER_ROW, 1 AS IS_LOADED, {kept} AS IS_KEPT, 0 AS IS_SHOWN FROM {before} \
             UNION ALL SELECT {row}, 0, 0, 1 FROM {after}) GROUP BY CUTOVER_ROW)"
    )
}

async fn sight(client: &Client, role: &Ident, sql: &str) -> Result<Sight> {
    let rows = client.read(sql).await?;
    let row = rows.single()?;
    Ok(Sight {
        role: role.clone(),
        rows: row.count("SHOWN_ROWS")?,
        unseen: row.count("UNSEEN")?,
        gone: row.count("GONE")?,
        query_id: rows.query_id.clone(),
    })
}
