//! What `apply`, `rollback` and `retire` would do, from the very steps that they run.

use chrono::{DateTime, Utc};
use serde::Serialize;
use serde_json::Value;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::amend::Upkeep;
use super::stored_plan::StoredPlan;
use super::{rehearsals, require_same_account};
use crate::contract::{Kinds, PlanFile};
use crate::engine::{Playbook, Replay, Summary};
use crate::error::{Error, Result};
use crate::journal::{Phase, PlannedStep, Reach, Route};
use crate::ledger::Ledger;
use crate::steps::{Claimant, Stamp};
use crate::survey::{Assessment, Level, Note, Opening, Proposal};
use crate::warehouse::{Client, ObjectName, list};

#[derive(Serialize)]
pub struct Preview {
    pub table: ObjectName,
    /// Where its migration stands, if it has started. Unless there are `changes`, the rest is then
    /// from the stored baseline.
    pub state: Option<Phase>,
    /// How the migrated table differs from the plan. None if it has not been compared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes: Option<Vec<String>>,
    /// Whether `apply --again` would leave the table as it is.
    pub is_up_to_date: bool,
    pub preconditions: Vec<Note>,
    /// Why there is no survey: nothing is left to do, or the table must first get its name back.
    pub instead: Option<String>,
    /// When a dress rehearsal of this very work passed, if the migration has not started.
    pub rehearsed_at: Option<DateTime<Utc>>,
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
    /// A hash of the SQL above and of the table's definitions and grants.
    pub digest: String,
}

impl Preview {
    pub fn is_refused(&self) -> bool {
        self.preconditions.iter().any(|note| note.level == Level::Refusal)
    }

    pub fn amends(&self) -> bool {
        self.changes.as_ref().is_some_and(|changes| !changes.is_empty())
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
pub async fn preview(
    kinds: &Kinds,
    client: &Client,
    ledger: Option<&Ledger>,
    file: &PlanFile,
) -> Result<Preview> {
    let table = file.plan.table.clone();
    let _memory = client.remember_about(&table);
    let blank = Preview {
        table,
        state: None,
        changes: None,
        is_up_to_date: false,
        preconditions: Vec::new(),
        instead: None,
        rehearsed_at: None,
        work: None,
    };
    if let Some((id, replay)) = latest(kinds, client, ledger, file).await? {
        let (stored, state) = (StoredPlan::read(kinds, &replay)?, Some(replay.phase()));
        let as_started = || Work::of(&stored.file, &replay.basis()?.baseline).map(Some);
        match Upkeep::of(kinds, client, file, (id, &replay)).await {
            Ok(Upkeep::Amendment(Proposal { changes, assessment, .. })) => {
                let Assessment { notes: preconditions, baseline } = assessment;
                let is_up_to_date = changes.is_empty();
                let work = match baseline {
                    _ if is_up_to_date => as_started()?,
                    baseline => baseline.map(|baseline| Work::of(file, &baseline)).transpose()?,
                };
                let changes = Some(changes);
                return Ok(Preview { state, changes, is_up_to_date, preconditions, work, ..blank });
            }
            Ok(Upkeep::None) if !stored.makes_way_for(file, false) => {
                stored.require_the_same(file)?;
                let is_up_to_date = replay.phase().is_migrated();
                return Ok(Preview { state, is_up_to_date, work: as_started()?, ..blank });
            }
            Ok(Upkeep::None | Upkeep::Released) => {}
            // The stored SQL is most needed when others have been at the objects.
            Err(error @ Error::Unidentified(_)) => {
                let note = Note { level: Level::Refusal, topic: "table", text: error.to_string() };
                return Ok(Preview {
                    state,
                    preconditions: vec![note],
                    work: as_started()?,
                    ..blank
                });
            }
            Err(error) => return Err(error),
        }
    }
    let opening = file.plan.opening(client).await?;
    let instead = match &opening {
        Opening { repairs, verdict, .. } if repairs.is_empty() => verdict.clone(),
        Opening { repairs, .. } => Some(format!(
            "{} has lost its name, and `apply` will first restore it by: {}",
            blank.table,
            list(repairs)
        )),
    };
    if instead.is_some() {
        return Ok(Preview { instead, is_up_to_date: opening.repairs.is_empty(), ..blank });
    }
    let Assessment { notes, baseline } = file.plan.assess(client, &opening).await?;
    let work = baseline.map(|baseline| Work::of(file, &baseline)).transpose()?;
    let mut rehearsed_at = None;
    if let Some((ledger, work)) = ledger.zip(work.as_ref()) {
        let passed = rehearsals::passed(ledger, client, &blank.table, &work.digest).await?;
        rehearsed_at = passed.map(|entry| entry.at);
    }
    Ok(Preview { preconditions: notes, rehearsed_at, work, ..blank })
}

/// The table's latest migration, apart from an amendment that this plan would replace.
async fn latest(
    kinds: &Kinds,
    client: &Client,
    ledger: Option<&Ledger>,
    file: &PlanFile,
) -> Result<Option<(Uuid, Replay)>> {
    let Some(ledger) = ledger else { return Ok(None) };
    require_same_account(client, ledger).await?;
    let Some(latest) = ledger.migration(&file.plan.table).await? else { return Ok(None) };
    let rules = &kinds.named(&latest.standing.kind)?.rules;
    let replay = Replay::read(ledger, latest.id, rules).await?;
    Ok(Some(match StoredPlan::read(kinds, &replay)?.amendment_replaced_by(file) {
        Some(amended) => (amended, Replay::read(ledger, amended, rules).await?),
        None => (latest.id, replay),
    }))
}

impl Work {
    /// The result depends on the definitions and grants, and not on who asks or when.
    pub(super) fn of(file: &PlanFile, baseline: &Value) -> Result<Self> {
        let route = &file.kind.rules.route;
        let playbook =
            file.plan.playbook(baseline, Stamp::placeholder(), Claimant::placeholder())?;
        let [forward, rollback, retirement] =
            [route.phases, &[Phase::RollingBack], &[Phase::Retiring]]
                .map(|phases| planned(&*playbook, route, phases));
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
pub(super) fn planned(
    playbook: &dyn Playbook,
    route: &'static Route,
    phases: &[Phase],
) -> Vec<PlannedStep> {
    let of_phase = |&phase: &Phase| {
        let steps = playbook.steps(phase, Reach { route, phase: Phase::Observe }).into_iter();
        steps.map(move |step| PlannedStep {
            phase: phase.to_string(),
            step: step.name().to_string(),
            sql: step.preview(),
        })
    };
    phases.iter().flat_map(of_phase).filter(|step| !step.sql.is_empty()).collect()
}
