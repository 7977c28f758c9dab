//! What has happened since the conversion began that a rollback would stumble over, break or undo.

use super::plan::IcebergPlan;
use super::steps::name::{Holder, Places};
use super::{Conversion, phase, survey};
use crate::catalog::{self, Scope, Users};
use crate::engine::{Context, WayBack};
use crate::error::{Mismatch, Result};
use crate::journal::{Phase, Reach};
use crate::steps::Marker;
use crate::survey::{Needs, Survey};

impl Conversion {
    pub async fn look_at_the_way_back(&self, cx: Context<'_>) -> Result<WayBack> {
        let (mut way_back, mut survey) = (WayBack::default(), Survey::new(cx.client, &self.plan));
        let (names, reached) = (&self.names, cx.replay.reached());
        let all = [&names.table, &names.native, &names.iceberg, &Marker::name(&names.table)];
        if survey.require_control_of(&all.map(Clone::clone)).await?
            && let Some(places) = way_back.attempt(self.places(cx).await)?
        {
            way_back.mismatches.extend(self.sign_of_a_newer_ledger(&places, reached));
            if reached.has_finished(Phase::Baseline)
                && (self.plan.promotes() || !reached.has_finished(Phase::Validate))
            {
                self.look_at_the_writers(cx, &mut survey, &mut way_back).await?;
            }
            if places.holder == Holder::Copy {
                self.look_at_the_rows(cx, &mut way_back).await?;
                self.look_at_the_promoted_table(cx, &mut survey, &mut way_back).await?;
            }
        }
        survey.report_to(&mut way_back);
        Ok(way_back)
    }

    /// Looks at the copy for a sign that a newer ledger has gone further. The marker cannot always
    /// tell: a companion has none, and release 0.1.0 wrote no progress in it.
    fn sign_of_a_newer_ledger(&self, places: &Places, reached: Reach) -> Option<Mismatch> {
        let copy = places.copy.as_ref()?;
        let found = match self.plan.promotes() {
            true if places.holder == Holder::Copy && !reached.has_begun(phase::PROMOTE) => {
                "it has the name"
            }
            false if !self.is_marked(copy) && self.adopted().is_none() => {
                "its comment has lost the mark, as when a newer ledger retires the conversion and hands \
                 the copy over. If it is to go all the same, drop it yourself"
            }
            _ => return None,
        };
        Some(Mismatch::new(&copy.name, "a copy that is still this conversion's to drop", found))
    }

    async fn look_at_the_writers(
        &self,
        cx: Context<'_>,
        survey: &mut Survey<'_, IcebergPlan>,
        way_back: &mut WayBack,
    ) -> Result<()> {
        let (client, mut needs) = (cx.client, Needs::of(&self.plan));
        for feed in &self.feeds {
            if way_back.attempt(feed.record.find(client).await)?.is_some() {
                survey
                    .look_at_the_pipe(&feed.record, cx.replay.loads_stopped_since.is_some())
                    .await?;
                needs.add(format!("PIPE {}", feed.pipe()), &["OPERATE"]);
                needs.add_to_read_the_stage_of(&feed.record)?;
            }
        }
        for task in &self.baseline.shape.tasks {
            let Some(found) = catalog::tasks(client, Scope::Named(&task.name)).await?.pop() else {
                continue;
            };
            needs.add_to_operate(task, &self.plan.owner);
            if found.created_on != task.created_on
                && found.started
                && cx.replay.reached().has_begun(Phase::Observe)
            {
                let text = format!(
                    "{} has been made again, and cutover stops only the task that it saw; run `{}`, \
                     and resume it after the rollback",
                    task.name,
                    task.set(false)
                );
                survey.refuse("tasks", text);
            }
        }
        survey.require(needs).await
    }

    async fn look_at_the_promoted_table(
        &self,
        cx: Context<'_>,
        survey: &mut Survey<'_, IcebergPlan>,
        way_back: &mut WayBack,
    ) -> Result<()> {
        let (client, shape, table) = (cx.client, &self.baseline.shape, &self.names.table);
        client
            .with_every_role(survey::new_hazards(client, &self.plan, &self.baseline))
            .await?
            .report_to(way_back);
        let users = client.with_every_role(Users::read(client, &table.database)).await?;
        let is_known = |name| shape.tasks.iter().any(|task| task.name == name);
        for job in
            users.jobs.iter().filter(|job| job.task.started && !is_known(job.task.name.clone()))
        {
            if job.any_code(|code| code.writes(table)) {
                let name = &job.task.name;
                survey.warn(
                    "tasks",
                    format!("the new task {name} writes to the table, and is not stopped"),
                );
            }
        }
        for (kind, user, _) in users.naming(&self.names.native) {
            let text = format!(
                "the {kind} {user} uses {}, which gets its old name back",
                self.names.native
            );
            survey.warn("dependents", text);
        }
        let mut native = self.carried(&self.metadata(client, &self.names.native).await?);
        let copy = self.metadata(client, table).await?;
        // Its comment, grants and owner pass to the native table as they are.
        (native.comment, native.grants) = (copy.comment.clone(), copy.grants.clone());
        for fact in native.facts_missing_from(&copy).iter().filter(|fact| fact.alteration.is_some())
        {
            survey.warn(
                "metadata",
                format!("{table} has lost {}, and the native table may bring it back", fact.text),
            );
        }
        Ok(())
    }
}
