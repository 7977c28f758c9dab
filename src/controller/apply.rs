//! Starting a migration from a plan, or continuing the one that the plan started.

use chrono::SubsecRound;
use serde_json::Value;
use uuid::Uuid;

use super::amend::Upkeep;
use super::preview::{Work, planned};
use super::stored_plan::StoredPlan;
use super::{Confirm, Controller, rehearsals};
use crate::contract::{Plan, PlanFile};
use crate::engine::{Capture, Journal, Progress, Summary};
use crate::error::{Error, Gate, Result};
use crate::journal::{
    APPROVAL, Basis, Inheritance, Phase, Route, Signal, Started, StepName, named,
};
use crate::ledger::{Entry, Event};
use crate::plan::Window;
use crate::steps::Stamp;
use crate::survey::{Assessment, Level};
use crate::warehouse::{ObjectName, list};

#[derive(Clone, Default)]
pub struct ApplyOptions {
    /// The last phase to run.
    pub until: Option<Phase>,
    /// Whether a migrated table may be amended, and one whose last migration has ended migrated anew.
    pub again: bool,
    /// The digests that a reviewer has approved. With none, the operator vouches for the run.
    pub approved: Vec<String>,
}

impl ApplyOptions {
    /// The digest that the run is held to, if any.
    fn approval_of(&self, work: &Work) -> Result<Option<String>> {
        if self.approved.is_empty() || self.approved.contains(&work.digest) {
            return Ok(self.approved.first().map(|_| work.digest.clone()));
        }
        Err(Gate::NotApproved.into())
    }

    fn require_a_phase_of(&self, Route { phases, .. }: &Route) -> Result<()> {
        match self.until.filter(|last| *last != Phase::Observe && !phases.contains(last)) {
            None => Ok(()),
            Some(last) => Err(Error::usage(format!("this plan has no phase `{last}`"))
                .with_hint(format!("give --until one of {}", list(*phases)))),
        }
    }
}

impl Controller {
    pub async fn apply(
        &self,
        file: &PlanFile,
        mut options: ApplyOptions,
        confirm: Confirm<'_>,
    ) -> Result<()> {
        let table = &file.plan.table;
        self.with_table_locked(table, "apply", async |journal| {
            if journal.migration.is_some()
                && let Some(amended) =
                    StoredPlan::read(&self.kinds, &journal.replay)?.amendment_replaced_by(file)
            {
                self.end_an_unbegun_migration(journal).await?;
                journal.open(amended, journal.replay.rules).await?;
                options.again = true;
            }
            if let Some(id) = journal.migration.filter(|_| options.again) {
                match Upkeep::of(&self.kinds, &self.client, file, (id, &journal.replay)).await? {
                    Upkeep::Amendment(proposal) => {
                        return self.amend(journal, file, proposal, &options, confirm).await;
                    }
                    Upkeep::Released => return self.start(journal, file, &options, confirm).await,
                    Upkeep::None => {}
                }
            }
            let phase = journal.replay.phase();
            let has_ended = journal.migration.is_some()
                && StoredPlan::read(&self.kinds, &journal.replay)?
                    .makes_way_for(file, options.again);
            if journal.migration.is_none()
                || has_ended && (options.again || phase == Phase::Baseline)
            {
                return self.start(journal, file, &options, confirm).await;
            }
            match phase {
                _ if has_ended => Err(Gate::HasEnded(table.clone(), phase).into()),
                Phase::RollingBack => Err(Gate::RollingBack(table.clone()).into()),
                _ => self.reapply(journal, file, &options, confirm).await,
            }
        })
        .await
    }

    /// Continues the migration that this plan has already started.
    async fn reapply(
        &self,
        journal: &mut Journal<'_>,
        file: &PlanFile,
        options: &ApplyOptions,
        confirm: Confirm<'_>,
    ) -> Result<()> {
        let (table, phase) = (&file.plan.table, journal.replay.phase());
        StoredPlan::read(&self.kinds, &journal.replay)?.require_the_same(file)?;
        // Keep the digest that the run began under, even if a later release prints another.
        let approval =
            match journal.replay.approval.clone().filter(|it| options.approved.contains(it)) {
                None => options.approval_of(&Work::of(file, &journal.replay.basis()?.baseline)?)?,
                same => same,
            };
        let migration = self.stored(journal).await?;
        options.require_a_phase_of(&file.kind.rules.route)?;
        match phase {
            Phase::Observe => {
                return self.runner_as_owner(journal, &*migration).await?.take_over().await;
            }
            Phase::Retiring | Phase::Retired => return Ok(()),
            _ => {}
        }
        confirm(table, &format!("This continues the migration of {table} from `{phase}`."))?;
        if approval != journal.replay.approval {
            let summary = match &approval {
                Some(digest) => format!("going on under the approval {digest}"),
                None => "going on without the approval".to_owned(),
            };
            journal
                .append(journal.entry_of_capture(&Capture::new(&APPROVAL, summary, &approval)?))
                .await?;
        }
        self.resume_run(journal, &*migration, options.until).await
    }

    async fn start(
        &self,
        journal: &mut Journal<'_>,
        file: &PlanFile,
        options: &ApplyOptions,
        confirm: Confirm<'_>,
    ) -> Result<()> {
        let (plan, table) = (&*file.plan, &file.plan.table);
        let opening = plan.opening(&self.client).await?;
        self.repair(journal, plan, &opening.repairs, options, confirm).await?;
        if let Some(verdict) = opening.verdict {
            self.monitor.report(table, Progress::Warning(&verdict));
            return journal.append(journal.entry(Event::Stopped, verdict)).await;
        }
        self.monitor.report(table, Progress::Working("check the preconditions"));
        let survey =
            self.require_preconditions(table, plan.assess(&self.client, &opening).await?)?;
        self.begin(journal, file, survey, None, options, confirm).await
    }

    /// Asks the operator, journals the start and runs. An amendment comes with what it takes over, and
    /// what it changes.
    pub(super) async fn begin(
        &self,
        journal: &mut Journal<'_>,
        file: &PlanFile,
        (baseline, warnings): (Value, Vec<String>),
        amendment: Option<(Inheritance, Vec<String>)>,
        options: &ApplyOptions,
        confirm: Confirm<'_>,
    ) -> Result<()> {
        let (plan, table) = (&*file.plan, &file.plan.table);
        let (amends, changes) = amendment.unzip();
        let changes = changes.map(|changes| changes.join("; "));
        let work = Work::of(file, &baseline)?;
        let (approval, mut summary) = (options.approval_of(&work)?, work.summary);
        let rehearsal = rehearsals::passed(&self.ledger, &self.client, table, &work.digest).await?;
        summary.facts.extend(rehearsal.map(|Entry { at, seq, record, .. }| {
            let (at, operator) = (at.trunc_subsecs(0), record.actor.operator);
            ("dress rehearsal", format!("passed on {at}, run by {operator} (entry {seq})"))
        }));
        let id = Uuid::new_v4();
        let migration = plan.playbook(&baseline, Stamp::of(id), self.claimant())?;
        options.require_a_phase_of(&file.kind.rules.route)?;
        self.stop.check()?;
        let mut question = match &changes {
            Some(changes) => format!("This amends {table} ({} rows): {changes}.", summary.rows),
            None => format!("This migrates {table} ({} rows) to {}.", summary.rows, summary.goal),
        };
        question
            .extend(summary.pledge.take().map(|it| format!(" Going on is your word that {it}.")));
        confirm(table, &question)?;
        // Check the window again, since the operator may have taken a long time to answer.
        if plan.window != Window::Any && !plan.window.contains(self.client.now().await?) {
            return Err(Gate::WindowClosed(plan.window).into());
        }

        let started = Started {
            migration: Some(Basis {
                plan_file: file.origin.clone(),
                plan: file.text.clone(),
                baseline,
            }),
            warnings,
            facts: std::mem::take(&mut summary.facts)
                .into_iter()
                .map(|(name, value)| (name.to_owned(), value))
                .collect(),
            rollback_sql: planned(&*migration, &file.kind.rules.route, &[Phase::RollingBack]),
            digest: Some(work.digest),
            approval,
            only_copies: Some(plan.only_copies()),
            approvers: plan.approvers.iter().map(|user| user.as_str().to_owned()).collect(),
            amends,
        };
        self.end_an_unbegun_migration(journal).await?;
        let (Summary { goal, reason, .. }, operator) = (summary, &plan.operator);
        let summary = match changes {
            Some(changes) => format!("started an amendment for {operator}: {changes}"),
            None => format!("started a migration to {goal} for {operator}: {reason}"),
        };
        journal.start(id, &file.kind.rules, &started, summary).await?;
        self.runner(journal, &*migration).run(options.until).await
    }

    /// Ends a migration that stopped before its first change, so that an edited plan can replace
    /// it.
    async fn end_an_unbegun_migration(&self, journal: &mut Journal<'_>) -> Result<()> {
        if journal.migration.is_none() || !journal.replay.is_unbegun() {
            return Ok(());
        }
        let unbegun = self.stored(journal).await?;
        let mut runner = self.runner(journal, &*unbegun);
        runner.signal(Signal::RollBack, "rolling back: the plan was edited".to_owned()).await?;
        runner.signal(Signal::Finished, "nothing had been changed".to_owned()).await
    }

    /// Gives the table its name back. Readers have no table, so this waits for no window or
    /// precondition.
    async fn repair(
        &self,
        journal: &mut Journal<'_>,
        plan: &dyn Plan,
        repairs: &[String],
        options: &ApplyOptions,
        confirm: Confirm<'_>,
    ) -> Result<()> {
        const STEP: StepName = named!("restore_name", "restore the name");
        if repairs.is_empty() {
            return Ok(());
        }
        let lost =
            format!("{} has lost its name to a conversion that stopped half way", plan.table);
        if !options.approved.is_empty() {
            return Err(Gate::RepairNotApproved(plan.table.clone()).into());
        }
        confirm(&plan.table, &format!("{lost}. This gives it back to the native table."))?;
        self.client.act_as(&plan.owner).await?;
        for sql in repairs {
            journal.send(&STEP, sql.clone()).await?;
        }
        self.monitor.report(&plan.table, Progress::Did(&STEP.words));
        Ok(())
    }

    /// The baseline and the warnings, if every precondition is met.
    pub(super) fn require_preconditions(
        &self,
        table: &ObjectName,
        Assessment { notes, baseline }: Assessment<Value>,
    ) -> Result<(Value, Vec<String>)> {
        let [refusals, warnings] = [Level::Refusal, Level::Warning].map(|level| {
            let of_level = notes.iter().filter(|note| note.level == level);
            of_level.map(ToString::to_string).collect::<Vec<_>>()
        });
        for warning in &warnings {
            self.monitor.report(table, Progress::Warning(warning));
        }
        match baseline {
            Some(baseline) if refusals.is_empty() => Ok((baseline, warnings)),
            _ => Err(Gate::Preconditions(refusals).into()),
        }
    }
}
