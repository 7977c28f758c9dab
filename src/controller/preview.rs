//! What `apply`, `rollback` and `retire` would do, from the very steps that they run.

use serde::Serialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::record::Record;
use super::{kinds, require_same_account};
use crate::engine::{Journal, Phase, Playbook, Result, Summary};
use crate::ledger::Ledger;
use crate::plan::{Plan, PlanFile};
use crate::steps::{Claimant, Stamp};
use crate::survey::{Assessment, Level, Note, Opening};
use crate::warehouse::{Client, ObjectName, list};

#[derive(Serialize)]
pub struct Preview {
    pub table: ObjectName,
    /// Where its migration stands, if it has started. The rest is then from the stored baseline.
    pub state: Option<Phase>,
    pub preconditions: Vec<Note>,
    /// Why there is no survey: nothing is left to do, or the table must first get its name back.
    pub instead: Option<String>,
    #[serde(flatten)]
    pub work: Option<Work>,
}

#[derive(Serialize)]
pub struct Work {
    #[serde(flatten)]
    pub summary: Summary,
    pub scanned_bytes: u64,
    pub forward: Vec<PlannedStep>,
    pub rollback: Vec<PlannedStep>,
    pub retirement: Vec<PlannedStep>,
    /// Of the SQL above and of the table's definitions and grants.
    pub digest: String,
}

#[derive(Serialize)]
pub struct PlannedStep {
    pub phase: Phase,
    pub step: String,
    pub sql: Vec<String>,
}

impl Preview {
    pub fn is_refused(&self) -> bool {
        self.preconditions.iter().any(|note| note.level == Level::Refusal)
    }

    /// One digest that approves all of these together, in any order.
    pub fn joint_digest(previews: &[Self]) -> Option<String> {
        let digests = previews.iter().map(|preview| Some(preview.work.as_ref()?.digest.as_str()));
        let mut digests: Vec<_> = digests.collect::<Option<_>>()?;
        digests.sort_unstable();
        Some(hex::encode(Sha256::digest(digests.join(" "))))
    }
}

/// Changes neither the warehouse nor the ledger.
pub async fn preview(client: &Client, ledger: Option<&Ledger>, file: &PlanFile) -> Result<Preview> {
    let table = file.plan.table.clone();
    let blank =
        Preview { table, state: None, preconditions: Vec::new(), instead: None, work: None };
    if let Some((phase, record)) = started(client, ledger, file).await? {
        let work = Some(Work::of(&file.plan, &record.baseline)?);
        return Ok(Preview { state: Some(phase), work, ..blank });
    }
    let opening = kinds::opening(client, &file.plan).await?;
    let instead = match &opening {
        Opening { repairs, verdict, .. } if repairs.is_empty() => verdict.clone(),
        Opening { repairs, .. } => Some(format!(
            "{} has lost its name, and `apply` will first restore it by: {}",
            blank.table,
            list(repairs)
        )),
    };
    if instead.is_some() {
        return Ok(Preview { instead, ..blank });
    }
    let Assessment { notes, baseline } = kinds::assess(client, &file.plan, &opening).await?;
    let work = baseline.map(|baseline| Work::of(&file.plan, &baseline)).transpose()?;
    Ok(Preview { preconditions: notes, work, ..blank })
}

/// The migration that this plan has started, unless the table is free for another.
async fn started(
    client: &Client,
    ledger: Option<&Ledger>,
    file: &PlanFile,
) -> Result<Option<(Phase, Record)>> {
    let Some(ledger) = ledger else { return Ok(None) };
    require_same_account(client, ledger).await?;
    let Some(latest) = ledger.migration(&file.plan.table).await? else { return Ok(None) };
    let history = Journal::history(ledger, latest.id).await?;
    let record = Record::read(&history)?;
    if record.makes_way_for(file, &history, false)? {
        return Ok(None);
    }
    record.require_same_plan(file)?;
    Ok(Some((history.phase, record)))
}

impl Work {
    /// The same whoever asks and whenever, while the definitions and grants are the same.
    pub(super) fn of(plan: &Plan, baseline: &Value) -> Result<Self> {
        let playbook =
            kinds::playbook(plan, baseline, Stamp::placeholder(), Claimant::placeholder())?;
        let forward = planned(&*playbook, &playbook.route().phases());
        let rollback = planned(&*playbook, &[Phase::RollingBack]);
        let retirement = planned(&*playbook, &[Phase::Retiring]);
        let summary = playbook.summary();
        let approved = serde_json::to_vec(&(&forward, &rollback, &retirement, &summary.shape))?;
        Ok(Self {
            scanned_bytes: summary.scans.iter().map(|scan| scan.bytes).sum(),
            digest: hex::encode(Sha256::digest(approved)),
            summary,
            forward,
            rollback,
            retirement,
        })
    }
}

/// The steps of these phases that have SQL to show.
pub(super) fn planned(playbook: &dyn Playbook, phases: &[Phase]) -> Vec<PlannedStep> {
    let of_phase = |&phase: &Phase| {
        let steps = playbook.steps(phase, Phase::Observe).into_iter();
        steps.map(move |step| PlannedStep { phase, step: step.name(), sql: step.preview() })
    };
    phases.iter().flat_map(of_phase).filter(|step| !step.sql.is_empty()).collect()
}
