//! Whether the copy serves its readers and writers, and whether the native table may go.

use async_trait::async_trait;
use serde_json::json;

use super::tally::{COPY, Json, NATIVE, Tally};
use super::{Conversion, Iceberg, check};
use crate::catalog::{self, Grant, Kind};
use crate::engine::{Context, Probe, Sample, Step};
use crate::error::{Mismatch, Result};
use crate::files::check_pipes;
use crate::journal::{Check, Finding, Phase, StepName, Waiver, named};
use crate::steps::governance::SaveGrants;
use crate::steps::{ReadTrials, WatchedDefinitions, check_readers};
use crate::warehouse::{Client, ObjectName, list};

/// The table is an ordinary one by then, and its definition is its owner's business.
pub const AFTER_RETIREMENT: &[Check] = &[Check::READERS, Check::DEPENDANTS, Check::PIPE];

/// Runs the given checks, and stops the run if one fails.
pub struct RequireChecks(pub Iceberg, pub &'static [Check]);

#[async_trait]
impl Step for RequireChecks {
    fn name(&self) -> StepName {
        named!("check", "check {}", list(self.1))
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        Ok(Probe::judge(self.0.run_checks(cx, self.1).await?))
    }
}

/// Checks that the native table has not been written since validation, before it is dropped. A
/// retirement may be resumed long after the health sample that let it start.
pub struct NativeUnwritten(pub Iceberg);

#[async_trait]
impl Step for NativeUnwritten {
    fn name(&self) -> StepName {
        named!("look_for_writes", "look for writes to {}", self.0.names.native.name)
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        if catalog::table(cx.client, &self.0.names.native).await?.is_none() {
            return Ok(Probe::Done);
        }
        RequireChecks(self.0.clone(), &[check::COMPANION]).probe(cx).await
    }
}

impl Conversion {
    /// The side that keeps or takes the name, and the side that should stay as it was validated.
    fn live_and_frozen(&self) -> [usize; 2] {
        if self.plan.promotes() { [COPY, NATIVE] } else { [NATIVE, COPY] }
    }

    /// Whether the table that has the name has been written since validation.
    pub async fn is_written_since_validation(&self, cx: Context<'_>) -> Result<bool> {
        let [live, _] = self.live_and_frozen();
        self.is_written(cx.client, &self.names.table, live, &self.sealed(cx)?).await
    }

    fn sealed(&self, cx: Context<'_>) -> Result<Tally> {
        let unsealed =
            || Mismatch::new(&self.names.iceberg, "a validated copy", "none in the ledger");
        Ok(self.seal(cx.replay)?.ok_or_else(unsealed)?)
    }

    pub fn definitions(&self) -> WatchedDefinitions {
        let names = &self.names;
        match self.plan.promotes() {
            true => WatchedDefinitions {
                relations: vec![names.table.clone(), names.native.clone()],
                pipes: self.feeds.iter().map(|feed| feed.record.name().clone()).collect(),
            },
            false => {
                WatchedDefinitions { relations: vec![names.iceberg.clone()], pipes: Vec::new() }
            }
        }
    }

    pub async fn take_sample(&self, cx: Context<'_>) -> Result<Sample> {
        if cx.replay.phase() == Phase::Retired {
            return Ok(Sample {
                checks: self.run_checks(cx, AFTER_RETIREMENT).await?,
                ..Sample::default()
            });
        }
        let routine =
            [Check::READERS, Check::DEPENDANTS, Check::PIPE, Check::DRIFT, check::COMPANION];
        let mut checks = self.run_checks(cx, &routine).await?;
        checks.push(Finding::not_applicable(
            check::WRITTEN,
            "only `sign-off` and `retire` ask for it",
        ));
        Ok(Sample { checks, ..Sample::default() })
    }

    pub async fn run_checks(&self, cx: Context<'_>, ids: &[Check]) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        for &id in ids {
            findings.push(match cx.replay.waiver(id).and_then(Waiver::skipped_finding) {
                Some(skipped) => skipped,
                None => Finding::or_could_not_run(id, self.check(id, cx).await)?,
            });
        }
        Ok(findings)
    }

    async fn check(&self, id: Check, cx: Context<'_>) -> Result<Finding> {
        match id {
            Check::READERS => self.readers(cx).await,
            Check::PIPE => check_pipes(cx, &self.feeds).await,
            Check::DRIFT => self.definitions().drift(cx).await,
            check::COMPANION => self.companion(cx).await,
            Check::DEPENDANTS if self.plan.promotes() => {
                self.baseline.dependants.check(cx.client).await
            }
            check::WRITTEN if self.plan.promotes() => self.written(cx).await,
            check::RECONCILIATION if self.plan.promotes() => {
                self.reconcile(cx.client, &self.table_names(cx).await?).await
            }
            _ => Ok(Finding::not_applicable(id, "the copy is not promoted")),
        }
    }

    async fn readers(&self, cx: Context<'_>) -> Result<Finding> {
        // Retirement must not drop the native table while some other object has the name.
        if self.places_allowing_no_native(cx).await?.copy.is_none() {
            return Err(
                Mismatch::new(&self.names.iceberg, "this conversion's copy", "nothing").into()
            );
        }
        let copy = if self.plan.promotes() { &self.names.table } else { &self.names.iceberg };
        let mut owed: Vec<Grant> = cx.replay.captured(&SaveGrants::KEY)?.unwrap_or_default();
        owed.retain(Grant::is_for_reading);
        let (roles, trials) = (&self.baseline.shape.readers, ReadTrials::of(vec![copy.clone()]));
        check_readers(cx.client, Kind::IcebergTable, copy, &owed, roles, &trials).await
    }

    /// Checks that the table without the name is unwritten, since readers would never see a write
    /// to it.
    async fn companion(&self, cx: Context<'_>) -> Result<Finding> {
        let ([_, frozen], seal) = (self.live_and_frozen(), self.sealed(cx)?);
        let (table, then) = (&self.table_names(cx).await?[frozen], &seal.sides[frozen]);
        let examined = format!("the {} rows of {}, against their digest", then.rows, table.name);
        let is_written = self.is_written(cx.client, table, frozen, &seal).await?;
        Ok(Finding::new(check::COMPANION, examined, json!(then))
            .fault_if(is_written, named!("written", "it has been written since validation")))
    }

    async fn written(&self, cx: Context<'_>) -> Result<Finding> {
        let is_written = self.is_written_since_validation(cx).await?;
        let examined = format!("the rows of {}, against those promoted", self.names.table.name);
        Ok(Finding::new(check::WRITTEN, examined, json!({ "written": is_written }))
            .fault_if(!is_written, named!("unwritten", "no writer has changed them yet")))
    }

    /// Checks whether dropping the native table would lose rows.
    async fn reconcile(&self, client: &Client, tables: &[ObjectName; 2]) -> Result<Finding> {
        const ID: Check = check::RECONCILIATION;
        let tally = self.tally(client, tables, Json::AsWritten).await?;
        let ([native, copy], [gone, new]) =
            (tables.each_ref().map(|it| &it.name), tally.unmatched_keys);
        if tally.sides[NATIVE].rows + tally.hidden_rows() == 0 {
            return Ok(Finding::not_applicable(ID, format!("{native} is empty")));
        }
        let unit = if self.key().is_empty() { "distinct rows" } else { "keys" };
        let (old, changed) = (tally.keys - new, tally.keys_with_other_rows);
        let examined = format!(
            "the {old} {unit} of {native}, against {copy}, where {new} are new and {changed} have changed"
        );
        Ok(Finding::new(ID, examined, json!(tally))
            .faults(gone, named!("gone_from_copy", "{} that {} no longer has", unit, copy))
            .faults(
                tally.hidden_rows(),
                named!("hidden_rows", "rows that a policy hides from the owner"),
            ))
    }
}
