//! Whether the copy may have the name.

use async_trait::async_trait;
use serde_json::json;

use super::steps::name::Holder;
use super::tally::{Json, NATIVE};
use super::types::Mapping;
use super::{Conversion, Iceberg, KIND, check, survey};
use crate::catalog;
use crate::compare::{Comparison, Method};
use crate::engine::{Context, Probe, Step};
use crate::error::Result;
use crate::journal::{Check, Finding, Phase, StepName, named};
use crate::steps::governance::exemption;
use crate::warehouse::{Client, ObjectName, list};

const OF_METADATA: [Check; 2] = [Check::COLUMNS, check::METADATA];
const OF_ROWS: [Check; 3] = [Check::ROW_COUNT, Check::UNIQUE_KEYS, Check::DIFFERENCE];

/// Runs every check that applies to the conversion in its present state.
pub struct Validate(pub Iceberg);

#[async_trait]
impl Step for Validate {
    fn name(&self) -> StepName {
        named!("run_checks", "run the checks")
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let conversion = &self.0;
        cx.client.use_warehouse(conversion.plan.build_warehouse()).await?;
        let places = conversion.places_allowing_no_native(cx).await?;
        let mut others = Vec::new();
        if !conversion.plan.promotes() || places.holder == Holder::Copy {
            others.push(Check::READERS);
        }
        let mut nothing_to_compare = None;
        if cx.replay.phase() == Phase::Observe {
            others.extend([
                Check::DEPENDANTS,
                Check::PIPE,
                check::COMPANION,
                check::RECONCILIATION,
            ]);
            if !places.has_native || places.copy.is_none() {
                nothing_to_compare = Some("one of the two tables is gone".to_owned());
            } else if conversion.is_written_since_validation(cx).await? {
                let name = &conversion.names.table.name;
                nothing_to_compare = Some(format!("{name} has been written since validation"));
            }
        }
        let mut findings = Vec::new();
        if let Some(reason) = nothing_to_compare {
            let settled = OF_ROWS.into_iter().chain(OF_METADATA);
            findings.extend(settled.map(|id| Finding::not_applicable(id, &reason)));
        } else {
            let tables = conversion.table_names(cx).await?;
            findings.extend(conversion.judge_metadata(cx.client, &tables).await?);
            findings.extend(conversion.judge_rows(cx.client, &tables).await?);
        }
        findings.extend(conversion.run_checks(cx, &others).await?);
        KIND.rules.sort(&mut findings);
        Ok(Probe::judge(findings))
    }
}

/// Runs [`Validate`], unless it has already passed for this copy. After a pass the writers may be
/// running again, so the two tables may rightly differ.
pub struct ValidateOnce(pub Iceberg);

#[async_trait]
impl Step for ValidateOnce {
    fn name(&self) -> StepName {
        Validate(self.0.clone()).name()
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        match self.0.seal(cx.replay)? {
            Some(_) => Ok(Probe::Done),
            None => Validate(self.0.clone()).probe(cx).await,
        }
    }
}

/// Looks for new users of the table, and compares the two tables' columns and metadata again, just
/// before the swap. Days may have passed since validation.
pub struct RecheckBeforeSwap(pub Iceberg);

#[async_trait]
impl Step for RecheckBeforeSwap {
    fn name(&self) -> StepName {
        named!("compare_definitions", "compare the definitions once more")
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let hazards = survey::new_hazards(cx.client, &self.0.plan, &self.0.baseline);
        cx.client.with_every_role(hazards).await?.require_no_refusal()?;
        Ok(Probe::judge(
            self.0.judge_metadata(cx.client, &self.0.table_names(cx).await?).await?.into(),
        ))
    }
}

impl Conversion {
    async fn judge_metadata(
        &self,
        client: &Client,
        [native, copy]: &[ObjectName; 2],
    ) -> Result<[Finding; 2]> {
        let (old, new) = (self.metadata(client, native).await?, self.metadata(client, copy).await?);
        let (wanted, count) = (self.carried(&old), self.mappings.len());
        let examined = format!("{count} columns, with their order and types, all read unmasked");
        let types = self.mappings.iter().map(|it| format!("{} {}", it.name(), it.target));
        let mut columns =
            Finding::new(Check::COLUMNS, examined, json!({ "columns": types.collect::<Vec<_>>() }));
        let typed = |column: &catalog::Column| format!("{} {}", column.name, column.data_type);
        let baseline = &self.baseline.shape.metadata.columns;
        let is_altered = !old.columns.iter().map(typed).eq(baseline.iter().map(typed));
        columns = columns.fault_if(
            is_altered,
            named!(
                "native_columns_changed",
                "the native table's columns have changed since the baseline"
            ),
        );
        for position in 0..count.max(new.columns.len()) {
            let (mapping, found) = (self.mappings.get(position), new.columns.get(position));
            let is_right = mapping
                .zip(found)
                .is_some_and(|(it, found)| *it.name() == found.name && it.is_met_by(found));
            let should =
                mapping.map_or("absent".to_owned(), |it| format!("{} {}", it.name(), it.target));
            let is = found.map_or("absent".to_owned(), typed);
            columns = columns.fault_if(
                !is_right,
                named!(
                    "wrong_column",
                    "column {} should be {} and is {}",
                    position + 1,
                    should,
                    is
                ),
            );
        }
        // A mask on both tables would make a masked copy compare as equal.
        let policies = [&old.policies[..], &self.baseline.shape.metadata.policies].concat();
        for policy in exemption::masking_policies_in_effect(client, &policies).await? {
            columns = columns
                .fault_if(true, named!("masked", "the {} may mask what the owner reads", policy));
        }

        let facts: Vec<_> = wanted.facts().into_iter().map(|fact| fact.text).collect();
        let examined = format!(
            "{} facts of nullability, keys, comments, grants, tags and policies",
            facts.len()
        );
        let lacking = wanted
            .facts_missing_from(&new)
            .into_iter()
            .map(|fact| named!("fact_lacking", "the copy lacks {}", fact.text));
        let extra = new
            .facts_missing_from(&wanted)
            .into_iter()
            .map(|fact| named!("fact_extra", "only the copy has {}", fact.text));
        let metadata = Finding::new(check::METADATA, examined, json!({ "facts": facts }));
        Ok([
            columns,
            lacking.chain(extra).fold(metadata, |finding, fault| finding.fault_if(true, fault)),
        ])
    }

    /// The checks `row_count`, `unique_keys` and `difference`, from one pass over each table.
    async fn judge_rows(&self, client: &Client, tables: &[ObjectName; 2]) -> Result<Vec<Finding>> {
        let tally = match self.tally(client, tables, Json::AsWritten).await {
            Ok(tally) => tally,
            Err(error) => {
                let unrun = Finding::or_could_not_run(Check::ROW_COUNT, Err(error))?;
                return Ok(OF_ROWS.map(|id| Finding { id, ..unrun.clone() }).into());
            }
        };
        let ([native, copy], [missing, extra]) =
            (tally.sides.each_ref().map(|it| it.rows), tally.unmatched_keys);
        let row_count = Finding::new(
            Check::ROW_COUNT,
            format!("{native} rows in the native table, {copy} in the copy"),
            json!(tally),
        )
        .faults(native.saturating_sub(copy), named!("too_few_rows", "rows too few"))
        .faults(copy.saturating_sub(native), named!("too_many_rows", "rows too many"))
        .faults(
            tally.hidden_rows(),
            named!("hidden_rows", "rows that a policy hides from the owner"),
        );
        if tally.keys == 0 {
            let empty = |id| Finding::not_applicable(id, "the table is empty");
            return Ok(vec![row_count, empty(Check::UNIQUE_KEYS), empty(Check::DIFFERENCE)]);
        }
        let evidence = json!({ "query_id": tally.query_id });
        let keys = match self.key() {
            [] => Finding::not_applicable(Check::UNIQUE_KEYS, "the table has no primary key"),
            key => Finding::new(
                Check::UNIQUE_KEYS,
                format!("{} keys of ({}), each on both sides", tally.keys, list(key)),
                evidence.clone(),
            )
            .faults(missing, named!("missing_keys", "keys that the copy lacks"))
            .faults(extra, named!("extra_keys", "keys that only the copy has")),
        };
        let mut difference = Finding::new(
            Check::DIFFERENCE,
            format!("every value of {native} rows, after conversion"),
            evidence,
        )
        .faults(missing, named!("missing_rows", "rows that the copy lacks"))
        .faults(extra, named!("rows_only_in_copy", "rows that only the copy has"))
        .faults(tally.keys_with_other_rows, named!("differing_keys", "keys whose rows differ"));
        for (what, count) in &tally.unaccepted_losses {
            difference = difference.faults(
                *count,
                named!("unaccepted_loss", "{}, which `accept_loss` does not list", what),
            );
        }
        if !tally.is_equal() {
            difference.samples = self.differing_rows(client, tables).await?;
        }
        Ok(vec![row_count, keys, difference])
    }

    async fn differing_rows(
        &self,
        client: &Client,
        [native, copy]: &[ObjectName; 2],
    ) -> Result<Vec<String>> {
        let names = self.mappings.iter().map(Mapping::name);
        let values = self.values(NATIVE, Json::AsWritten).into_iter().zip(names);
        let values = list(values.map(|(value, name)| format!("{value} AS {name}")));
        let sides = [format!("(SELECT {values} FROM {native})"), copy.to_string()];
        let columns = self
            .mappings
            .iter()
            .map(|it| catalog::Column { data_type: it.target.clone(), ..it.column.clone() });
        let comparison = Comparison::within(
            client,
            [&sides[0], &sides[1]],
            &columns.collect::<Vec<_>>(),
            self.key(),
        );
        let samples = comparison.run(Method::Digest).await?.samples;
        Ok(samples.iter().map(|sample| sample.describe(["the native table", "the copy"])).collect())
    }
}
