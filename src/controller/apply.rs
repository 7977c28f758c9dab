//! Starting a migration from a plan, or continuing the one that the plan started.

use serde_json::{Value, json};
use uuid::Uuid;

use super::preview::{Work, planned};
use super::record::Record;
use super::{Confirm, Controller, kinds};
use crate::engine::{APPROVAL, Error, Journal, Phase, Playbook, Progress, Result, Signal};
use crate::ledger::{Event, NewEntry};
use crate::plan::{Plan, PlanFile};
use crate::steps::Stamp;
use crate::survey::{Assessment, Level, Opening};
use crate::warehouse::list;

#[derive(Clone, Default)]
pub struct ApplyOptions {
    /// The last phase to run.
    pub until: Option<Phase>,
    /// Whether a table whose last migration has ended may be migrated anew.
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
        // The new digest is left out, so that nobody passes it on unread.
        Err(Error::Refused(
            "this is not what was approved: the plan, or the table's definitions or grants, have \
             changed since. Nothing was changed; run `plan` and have it reviewed again"
                .to_owned(),
        ))
    }

    fn require_a_phase_of(&self, migration: &dyn Playbook) -> Result<()> {
        let phases = migration.route().phases();
        match self.until.filter(|last| *last != Phase::Observe && !phases.contains(last)) {
            None => Ok(()),
            Some(last) => Err(Error::Usage(format!(
                "this plan has no phase `{last}`; give --until one of {}",
                list(phases)
            ))),
        }
    }
}

impl Controller {
    pub async fn apply(
        &self,
        file: &PlanFile,
        options: ApplyOptions,
        confirm: Confirm<'_>,
    ) -> Result<()> {
        let table = &file.plan.table;
        self.holding(table, "apply", async |journal| {
            let phase = journal.history.phase;
            let has_ended = journal.migration().is_some()
                && Record::read(&journal.history)?.makes_way_for(file, &journal.history, options.again)?;
            if journal.migration().is_none() || has_ended && (options.again || phase == Phase::Baseline) {
                return self.start(journal, file, &options, confirm).await;
            }
            match phase {
                _ if has_ended => Err(Error::Refused(format!(
                    "the last migration of {table} has ended in `{phase}`; pass --again to start anew"

                ))),
                Phase::RollingBack => {
                    Err(Error::Refused(format!("{table} is being rolled back; finish that first")))
                }
                _ => self.go_on(journal, file, &options, confirm).await,
            }
        })
        .await
    }

    async fn go_on(
        &self,
        journal: &mut Journal<'_>,
        file: &PlanFile,
        options: &ApplyOptions,
        confirm: Confirm<'_>,
    ) -> Result<()> {
        let (table, phase) = (&file.plan.table, journal.history.phase);
        let record = Record::read(&journal.history)?;
        record.require_same_plan(file)?;
        // The digest that it began under still holds, even if a later release prints another.
        let approval = match journal.history.approval()?.filter(|it| options.approved.contains(it))
        {
            None => options.approval_of(&Work::of(&file.plan, &record.baseline)?)?,
            same => same,
        };
        let migration = self.stored(journal).await?;
        options.require_a_phase_of(&*migration)?;
        match phase {
            Phase::Observe => return self.seated(journal, &*migration).await?.take_over().await,
            Phase::Retiring | Phase::Retired => return Ok(()),
            _ => {}
        }
        confirm(table, &format!("This continues the migration of {table} from `{phase}`."))?;
        if approval != journal.history.approval()? {
            let summary = match &approval {
                Some(digest) => format!("going on under the approval {digest}"),
                None => "going on without the approval".to_owned(),
            };
            let entry = journal.entry(Event::Captured, summary);
            journal.append(NewEntry { detail: json!({ APPROVAL: approval }), ..entry }).await?;
        }
        self.carry_on(journal, &*migration, options.until).await
    }

    async fn start(
        &self,
        journal: &mut Journal<'_>,
        file: &PlanFile,
        options: &ApplyOptions,
        confirm: Confirm<'_>,
    ) -> Result<()> {
        let (plan, table) = (&file.plan, &file.plan.table);
        let opening = kinds::opening(&self.client, plan).await?;
        self.repair(journal, plan, &opening.repairs, options, confirm).await?;
        if let Some(verdict) = opening.verdict {
            self.monitor.report(table, Progress::Warning(&verdict));
            return journal.append(journal.entry(Event::Stopped, verdict)).await;
        }
        let (baseline, warnings) = self.clear_to_start(plan, &opening).await?;
        let work = Work::of(plan, &baseline)?;
        let (approval, summary) = (options.approval_of(&work)?, work.summary);
        let id = Uuid::new_v4();
        let migration = kinds::playbook(plan, &baseline, Stamp::of(id), self.claimant())?;
        options.require_a_phase_of(&*migration)?;
        self.stop.check()?;
        let mut question =
            format!("This migrates {table} ({} rows) to {}.", summary.rows, summary.goal);
        question.extend(summary.pledge.map(|it| format!(" Going on is your word that {it}.")));
        confirm(table, &question)?;
        // The question may have stood open for a long time.
        if !plan.window.contains(self.client.now().await?) {
            return Err(Error::Refused(format!("the plan's window ({}) has closed", plan.window)));
        }

        let record = Record { plan_file: file.origin.clone(), plan: file.text.clone(), baseline };
        let mut detail = record.to_detail();
        detail["warnings"] = json!(warnings);
        detail["facts"] = json!(summary.facts);
        detail["rollback_sql"] = json!(planned(&*migration, &[Phase::RollingBack]));
        detail["digest"] = json!(work.digest);
        detail[APPROVAL] = json!(approval);
        self.end_an_unbegun_migration(journal).await?;
        journal.open(id, plan.kind()).await?;
        let (goal, reason) = (summary.goal, summary.reason);
        let summary = format!("started a migration to {goal} for {}: {reason}", plan.operator);
        let (entry, standing) =
            (journal.entry(Event::Started, summary), journal.standing(Phase::Baseline, None));
        journal.append(NewEntry { detail, standing, ..entry }).await?;
        self.runner(journal, &*migration).run(options.until).await
    }

    /// One that stopped before its first change has nothing to undo, and an edited plan replaces it.
    async fn end_an_unbegun_migration(&self, journal: &mut Journal<'_>) -> Result<()> {
        if journal.migration().is_none() || !journal.history.is_unbegun() {
            return Ok(());
        }
        let unbegun = self.stored(journal).await?;
        let mut runner = self.runner(journal, &*unbegun);
        runner.signal(Signal::RollBack, "rolling back: the plan was edited".to_owned()).await?;
        runner.signal(Signal::Finished, "nothing had been changed".to_owned()).await
    }

    /// Readers are without the table, so this waits for no window and no precondition.
    async fn repair(
        &self,
        journal: &mut Journal<'_>,
        plan: &Plan,
        repairs: &[String],
        options: &ApplyOptions,
        confirm: Confirm<'_>,
    ) -> Result<()> {
        const STEP: &str = "restore the name";
        if repairs.is_empty() {
            return Ok(());
        }
        let lost =
            format!("{} has lost its name to a conversion that stopped half way", plan.table);
        if !options.approved.is_empty() {
            return Err(Error::Refused(format!(
                "{lost}, which nobody approved; apply it with --yes"
            )));
        }
        confirm(&plan.table, &format!("{lost}. This gives it back to the native table."))?;
        self.client.act_as(&plan.owner).await?;
        for sql in repairs {
            journal.send(STEP, sql.clone()).await?;
        }
        self.monitor.report(&plan.table, Progress::Did(STEP));
        Ok(())
    }

    /// The baseline and the warnings, if no precondition is against the plan.
    async fn clear_to_start(&self, plan: &Plan, opening: &Opening) -> Result<(Value, Vec<String>)> {
        self.monitor.report(&plan.table, Progress::Working("check the preconditions"));
        let Assessment { notes, baseline } = kinds::assess(&self.client, plan, opening).await?;
        let [refusals, warnings] = [Level::Refusal, Level::Warning].map(|level| {
            let of_level = notes.iter().filter(|note| note.level == level);
            of_level.map(ToString::to_string).collect::<Vec<_>>()
        });
        for warning in &warnings {
            self.monitor.report(&plan.table, Progress::Warning(warning));
        }
        match baseline {
            Some(baseline) if refusals.is_empty() => Ok((baseline, warnings)),
            _ => Err(Error::Refused(format!(
                "preconditions are not met, and nothing was changed:\n  {}",
                refusals.join("\n  ")
            ))),
        }
    }
}
