//! What new objects must have of the raw table and the old view, and who is affected by the switch.

use super::Survey;
use crate::catalog::text::Code;
use crate::catalog::{self, Column, ExistingView, Kind, Scope, TaskCode, Users, text};
use crate::error::{Error, Result};
use crate::kinds::dedup::amendment::{Amendment, Record, Repointed};
use crate::kinds::dedup::baseline::{Baseline, Shape};
use crate::kinds::dedup::governance::Governance;
use crate::kinds::dedup::mechanism::Shield;
use crate::kinds::dedup::plan::{DedupPlan, Settings};
use crate::kinds::dedup::{Dedup, Migration, Names, finished_at, names_of};
use crate::steps::governance::Protection;
use crate::survey::Needs;
use crate::warehouse::{Ident, ObjectName, list};

impl Survey<'_> {
    /// Brings `baseline`, which starts as the old migration's, up to the table as it is now.
    pub(super) async fn prepare_a_rebuild(
        &mut self,
        old: &Dedup,
        users: &Users,
        baseline: &mut Baseline,
        record: &mut Record,
    ) -> Result<()> {
        let plan = self.plan;
        let names = |generation| Names::of_generation(plan, generation).stored();
        let reserved = old.internals().names;
        let generation = self.free_generation(names, &reserved).await?;
        baseline.descent = (baseline.descent.take())
            .map(|descent| descent.replacing(old.stored_objects(), generation, baseline.taken_at));
        self.read_the_tables(old, &mut baseline.shape).await?;
        record.old_protection = self.read_the_protection(old, &mut baseline.shape).await?;
        self.judge_the_columns(&baseline.shape).await?;
        baseline.shows_refresh_times = self.can_show_refresh_times(&baseline.shape);
        self.warn_of_new_times(baseline);
        self.record_the_dependants(old, users, baseline).await?;
        let new = Dedup::unstarted(plan, baseline.clone())?;
        self.judge_policies(&new).await?;
        record.tasks = self.record_the_tasks([old, &new], users).await?;
        record.threats = threats([old, &new], users);
        for threat in &record.threats {
            self.warn("dependents", format!("{threat}, so `dependants` will need a waiver"));
        }
        Ok(())
    }

    async fn read_the_tables(&mut self, old: &Migration, shape: &mut Shape) -> Result<()> {
        let (client, Names { table: name, raw, unchecked, .. }) = (self.client, &old.names);
        let hidden = || Error::refused(format!("{name} or {raw} is hidden from all of your roles"));
        let table = catalog::table(client, raw).await?.ok_or_else(hidden)?;
        self.require_time_travel(raw, &table);
        for object in catalog::objects(client, Scope::Named(unchecked)).await? {
            self.refuse(
                "names",
                format!("the amendment needs the name {unchecked}; drop {object}"),
            );
        }
        let view = catalog::views(client, Scope::Named(name)).await?.pop().ok_or_else(hidden)?;
        let (_, query) = text::options_and_body(&view.text, "VIEW").ok_or_else(hidden)?;
        let comments = old.comments_on(client, name).await?;
        let columns = old.raw_columns(client).await?;

        // Readers keep their columns in their order, with the view's comments, and the new come last.
        let kept = comments.on_columns.into_iter().filter_map(|(name, comment)| {
            let column = columns.iter().find(|column| column.name == name)?;
            Some(Column { comment, ..column.clone() })
        });
        let added = columns.iter().filter(|column| old.column(&column.name).is_none());
        shape.view = Some(ExistingView {
            ddl: view.text.clone(),
            query: query.to_owned(),
            filter: None,
            secure: view.secure,
            comment: comments.on_the_name,
            columns: kept.chain(added.cloned()).collect(),
            grants: self.grants_on(Kind::View, name).await?,
        });
        shape.source =
            catalog::objects(client, Scope::Named(raw)).await?.pop().ok_or_else(hidden)?;
        (shape.columns, shape.keys) = (columns, catalog::keys(client, raw).await?);
        (shape.row_timestamps, shape.cluster_by) = (table.row_timestamps, table.cluster_by);
        shape.grants = self.grants_on(Kind::Table, raw).await?;
        shape.future_grants = catalog::future_grants(client, raw).await?;
        shape.is_shared = !self.shares_of(Kind::View, name, view.secure).await?.is_empty();
        Ok(())
    }

    /// Sorts the policies and tags into the raw table's and the view's own. Gives all that the view has.
    async fn read_the_protection(
        &mut self,
        old: &Migration,
        shape: &mut Shape,
    ) -> Result<Protection> {
        let Governance { table, view: found, masking_tags } = self.read_governance(shape).await?;
        let shown = names_of(shape.public_columns());
        let own = self.without_lost_columns(old, (&old.names.table, found.clone()), shape, &table);
        let mut own = own.limited_to(&shown);
        if old.mechanism().shield() == Shield::View {
            own.policies.retain(|policy| !table.policies.contains(policy));
            own.tags.retain(|tag| !(masking_tags.contains(&tag.name) && table.tags.contains(tag)));
        }
        let new_tags = table.clone().limited_to(&shown).tags.into_iter().filter(|tag| {
            !masking_tags.contains(&tag.name) && !old.governance().table.tags.contains(tag)
        });
        for tag in new_tags {
            own.tags.retain(|it| (&it.name, &it.column) != (&tag.name, &tag.column));
            own.tags.push(tag);
        }
        shape.governance = Governance { table, view: own, masking_tags };
        self.refuse_to_lose_policies(old, shape).await.map(|()| found)
    }

    /// Refuses each policy that readers meet on the old dynamic table, and that the raw table lacks.
    pub(super) async fn refuse_to_lose_policies(
        &mut self,
        old: &Migration,
        shape: &Shape,
    ) -> Result<()> {
        let (names, table) = (&old.names, old.dynamic_table());
        if !table.exists(self.client).await? {
            return Ok(());
        }
        let policies = catalog::policies(self.client, Kind::DynamicTable, &table.name).await?;
        let (found, of_raw) = (Protection { policies, tags: Vec::new() }, &shape.governance.table);
        let found = self.without_lost_columns(old, (&table.name, found), shape, of_raw);
        for policy in found.policies.iter().filter(|it| !of_raw.policies.contains(it)) {
            let text = format!(
                "{} has the {policy}, which readers would lose; attach it to {} too, or take it off",
                table.name, names.raw
            );
            self.refuse("policies", text);
        }
        Ok(())
    }

    /// Leaves out the policies of `object` that name a column which the raw table has lost. A rename
    /// looks like one column lost and one added, so the policy must then be found `of_raw`'s new ones.
    fn without_lost_columns(
        &mut self,
        old: &Migration,
        (object, mut found): (&ObjectName, Protection),
        shape: &Shape,
        of_raw: &Protection,
    ) -> Protection {
        let (present, raw) = (names_of(&shape.columns), &old.names.raw);
        let is_new = |column: &Ident| old.column(column).is_none();
        let mut heirs =
            Vec::from_iter(of_raw.policies.iter().filter(|it| it.columns().any(is_new)));
        found.policies.retain(|policy| {
            let Some(lost) = policy.columns().find(|it| !present.contains(it)) else { return true };
            let is_dropped = policy.column.as_ref() == Some(lost) && !present.iter().any(is_new);
            match heirs.iter().position(|heir| heir.name == policy.name) {
                Some(heir) => drop(heirs.remove(heir)),
                None if is_dropped => {}
                None => self.refuse("policies", format!(
                    "{object} has the {policy}, and {raw} has lost {lost}; if that column was \
                     renamed, attach the policy to {raw} for the new name, and otherwise take it off"
                )),
            }
            false
        });
        found
    }

    /// The columns in `rename_aside` have been renamed already, so that needs no judging.
    async fn judge_the_columns(&mut self, shape: &Shape) -> Result<()> {
        let dedup = Settings { rename_aside: Vec::new(), ..self.plan.dedup.clone() };
        let plan = DedupPlan { dedup, ..self.plan.clone() };
        let mut survey = Survey::new(self.client, &plan);
        survey.judge_columns(shape).await?;
        self.notes.extend(survey.notes);
        Ok(())
    }

    fn warn_of_new_times(&mut self, baseline: &Baseline) {
        let column = finished_at::column(self.plan, &baseline.shape);
        if let Some(Column { name, .. }) = column.filter(|_| baseline.shows_refresh_times) {
            let text = format!(
                "{name} becomes the time of the switch in every row that V1 did not finish, so a consumer \
                 that reads by it gets those rows once more"
            );
            self.warn("finished_at", text);
        }
    }

    async fn record_the_dependants(
        &mut self,
        old: &Migration,
        users: &Users,
        baseline: &mut Baseline,
    ) -> Result<()> {
        let (name, own) = (std::slice::from_ref(&self.plan.table), old.internals().names);
        let mut found = self.find_views(users, name, &own).await?;
        let in_full = self.plan.dedup.mechanism.has_a_subquery();
        self.record_dynamic_tables(&mut found, users, in_full).await?;
        self.refuse_streams_on_the_view(users);
        found.running_tasks = old.neighbours().dependants.running_tasks.clone();
        found.running_tasks.retain(|task| users.job(task).is_some_and(|job| job.task.started));
        found
            .fates
            .extend(found.running_tasks.iter().map(|it| format!("the task {it} goes on running")));
        baseline.neighbours.dependants = found;
        Ok(())
    }

    /// Finds the tasks that the migration gave code which names the old objects, and that still have it.
    async fn record_the_tasks(
        &mut self,
        [old, new]: [&Dedup; 2],
        users: &Users,
    ) -> Result<Vec<Repointed>> {
        let mut tasks = Vec::new();
        for ((task, [_, from]), (_, [_, to])) in old.handovers().into_iter().zip(new.handovers()) {
            let Some(job) = users.job(&task.name).filter(|_| from.body != to.body) else {
                continue;
            };
            if job.task.code.body == from.body {
                let codes =
                    [job.task.code.clone(), TaskCode { body: to.body, ..job.task.code.clone() }];
                tasks.push(Repointed { task: self.record_task(&job.task, users).await?, codes });
            } else {
                let text = format!(
                    "{} has been edited since the migration, so it is left as it is; give it this body \
                     after the switch, with your edits: `{}`",
                    task.name, to.body
                );
                self.warn("tasks", text);
            }
        }
        let ours = Vec::from_iter(tasks.iter().map(|it| it.task.name.clone()));
        self.warn_of_the_users_of(
            &old.names.stored(),
            users,
            &[old.internals().names, ours].concat(),
        );
        Ok(tasks)
    }

    /// Runs as the owner alone.
    pub(super) async fn test_a_rebuild(&mut self, amendment: &Amendment) -> Result<()> {
        let (Amendment { new, record, .. }, plan) = (amendment, self.plan);
        let shape = &new.baseline.shape;
        let mut owned: Vec<(&ObjectName, _)> = vec![(&shape.source.name, &shape.grants)];
        owned.extend(shape.view.iter().map(|view| (&plan.table, &view.grants)));
        let mut needs = Needs::of(plan);
        needs.add(
            format!("SCHEMA {}", plan.table.schema_path()),
            &["CREATE VIEW", "CREATE DYNAMIC TABLE"],
        );
        needs.add_to_redefine(&new.neighbours().dependants);
        needs.add_to_carry(&shape.governance.table);
        needs.add_to_carry(&record.old_protection);
        for Repointed { task, .. } in &record.tasks {
            needs.add_to_operate(task, &plan.owner);
            needs.add(format!("TASK {}", task.name), &["OWNERSHIP"]);
        }
        for (pipe, status) in
            shape.pipes.iter().zip(&record.pipe_health).filter(|_| amendment.pauses())
        {
            owned.push((pipe.name(), &pipe.grants));
            needs.add_to_read_the_stage_of(pipe)?;
            self.require_a_running_pipe(pipe.name(), status);
        }
        self.require_ownership_of(owned, &shape.future_grants);
        self.require(needs).await?;
        self.require_an_exempt_owner(shape.governance.policies()).await?;
        if amendment.has_a_sound_old_view() {
            self.warn_of_untestable(&shape.readers).await?;
            self.compile_the_reads().await?;
        }
        if !new.descent.is_origin_retired {
            self.open_the_legacy_table(shape).await?;
        }
        self.forecast(&new.baseline).await
    }
}

/// How others' objects would break if readers got the columns of `to` in place of those of `from`.
pub fn threats([from, to]: [&Dedup; 2], users: &Users) -> Vec<String> {
    let [then, now] = [from, to].map(|it| names_of(it.baseline.shape.public_columns()));
    let lost_by = |code: &Code| -> Vec<&Ident> {
        then.iter().filter(|it| !now.contains(it) && code.mentions_column(it)).collect()
    };
    let threat = |(kind, name, code): (&str, &ObjectName, Code)| match lost_by(&code) {
        lost if !lost.is_empty() => Some(format!(
            "the {kind} {name} uses {}, which readers will no longer have",
            list(lost)
        )),
        _ if kind == "view" && then != now && code.selects_all() => {
            Some(format!("the view {name} selects `*`, and will fail until it is made again"))
        }
        _ => None,
    };
    users.naming(&from.names.table).into_iter().filter_map(threat).collect()
}
