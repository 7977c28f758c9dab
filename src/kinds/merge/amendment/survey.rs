//! Compares a migrated pipeline with its plan, and looks for what an amendment would harm.

use serde::Deserialize;

use super::Amendment;
use super::steps::{FORKED_AT, Identify};
use crate::catalog::{self, Kind, Scope, Users};
use crate::engine::{Bequest, Context, Step, WayBack};
use crate::error::{Error, Mismatch, Result};
use crate::journal::{Check, Phase, TASK_USAGE};
use crate::kinds::merge::baseline::{Baseline, Shape};
use crate::kinds::merge::checks::ORIGINAL_ROWS;
use crate::kinds::merge::pipeline::Statement;
use crate::kinds::merge::plan::MergePlan;
use crate::kinds::merge::{Migration, Names, check, phase};
use crate::steps::{Claimant, Reads, refresh};
use crate::survey::{Changes, Needs, Predecessor, Proposal};
use crate::warehouse::Client;

type Survey<'a> = crate::survey::Survey<'a, MergePlan>;

/// `earlier` is the predecessor's plan. Leaves the session acting as the plan's owner, if it can.
pub async fn propose(
    client: &Client,
    [earlier, plan]: [&MergePlan; 2],
    predecessor: &Predecessor<'_>,
) -> Result<Proposal> {
    let baseline = Baseline::deserialize(&predecessor.replay.basis()?.baseline)?;
    let (baseline, stamp) = (Baseline { amends: None, ..baseline }, predecessor.stamp.clone());
    let old = Migration::new(earlier, baseline, stamp, Claimant::placeholder());
    let (mut survey, mut changes) = (Survey::new(client, plan), Changes::default());
    client.set_only_looking(true);
    let is_owner = survey.become_the_owner().await?;
    let read = client.with_every_role(survey.compare(&old, predecessor, &mut changes)).await;
    let baseline = survey.attempt("table", &format!("reading {}", plan.table), read)?.flatten();
    if let Some(baseline) = baseline.as_ref().filter(|_| is_owner) {
        let tested = match changes.rebuilds {
            true => survey.test_a_rebuild(&old, baseline).await,
            false => survey.require(Needs::of(plan)).await,
        };
        survey.attempt("privileges", "testing the owner's privileges", tested)?;
    }
    client.set_only_looking(false);
    let bequest = bequest(predecessor, changes.rebuilds)?;
    Ok(survey.propose(changes, baseline, bequest))
}

fn bequest(
    predecessor @ Predecessor { replay, .. }: &Predecessor<'_>,
    rebuilds: bool,
) -> Result<Bequest> {
    let mut bequest = Bequest::default();
    bequest.outdated.push(Check::DRIFT);
    if !predecessor.is_retired() {
        bequest.add(replay, &TASK_USAGE)?;
        bequest.add(replay, &ORIGINAL_ROWS)?;
    }
    if rebuilds {
        let of_the_table = [Check::COLUMNS, Check::DIFFERENCE, Check::REFRESH, Check::READ_COST];
        bequest.outdated.extend(of_the_table);
        bequest.outdated.extend([Check::CHANGED_ROWS, check::STATEMENT, check::CHANGES]);
    } else {
        bequest.add(replay, &FORKED_AT)?;
    }
    if !rebuilds && !predecessor.is_retired() {
        Reads::hand_down(replay, &mut bequest)?;
    }
    Ok(bequest)
}

impl Survey<'_> {
    /// Notes the `changes`, and gives the amendment's baseline if there are any.
    async fn compare(
        &mut self,
        old: &Migration,
        predecessor: &Predecessor<'_>,
        changes: &mut Changes,
    ) -> Result<Option<Baseline>> {
        let (client, plan, table) = (self.client, self.plan, old.dynamic_table());
        if !old.is_shown(client).await? {
            return Err(
                Mismatch::new(&plan.table, "this migration's view", "something else").into()
            );
        }
        let taken_at = self.start_the_clock().await?;
        let schedule = self
            .compare_with_the_plan((&old.plan, predecessor), (&table, plan.target_lag), changes)
            .await?;
        if schedule.is_none() {
            let cause = format!("only {} had the merged rows", table.name);
            return Err(Error::refused(cause)
                .with_hint(format!("run `UNDROP DYNAMIC TABLE {}`", table.name)));
        }
        changes.of_a_setting("difference", plan.difference != old.plan.difference);
        let statement = self.wanted_statement(old, changes)?;
        if changes.words.is_empty() {
            return Ok(None);
        }

        let amends = self
            .record_the_predecessor(predecessor, old.baseline.clone(), schedule, changes)
            .await?;
        let size = catalog::table(client, &table.name).await?;
        let mut baseline = Baseline {
            taken_at,
            rows: size.as_ref().map_or(old.baseline.rows, |table| table.rows),
            bytes: size.as_ref().map_or(old.baseline.bytes, |table| table.bytes),
            descent: Some(old.descent.keeping(&predecessor.stamp, predecessor.is_retired())),
            amends: Some(amends),
            ..old.baseline.clone()
        };
        let readers = self.grants_on(Kind::View, &plan.table).await?.for_reading();
        baseline.shape.readers = self.choose_readers(&readers).await?;
        if changes.rebuilds {
            self.prepare_a_rebuild(old, statement, &mut baseline).await?;
            self.warn_of_wrong_rows(predecessor);
        }
        self.warn_of_drift(old.definitions(), predecessor).await?;
        Ok(Some(baseline))
    }

    /// A plan that gives no statement means the task's.
    fn wanted_statement(&self, old: &Migration, changes: &mut Changes) -> Result<Statement> {
        let Shape { statement, tasks_statement, target, stream, .. } = old.shape();
        let wanted = match self.plan.statement.clone() {
            Some(given) => given.with_defaults(&target.columns),
            None => Ok(tasks_statement.as_ref().unwrap_or(statement).clone()),
        };
        if wanted.as_ref() == Ok(statement) {
            return Ok(statement.clone());
        }
        changes.by_rebuilding("the refreshes run another statement than the plan's".to_owned());
        let wanted = wanted.and_then(|it| it.objection().map_or(Ok(it), Err));
        match wanted.map_err(|fault| Error::refused(format!("the plan's statement {fault}")))? {
            wanted if wanted.sources.contains(&stream.name) => Ok(wanted),
            _ => Err(Error::refused(format!("the plan's statement does not read {}", stream.name))
                .with_hint("take the changes from that name, even if the stream has been retired")),
        }
    }

    /// The new dynamic table starts with the old one's rows, right or wrong.
    fn warn_of_wrong_rows(&mut self, predecessor: &Predecessor<'_>) {
        let finding = predecessor.replay.finding(check::STATEMENT);
        if let Some(finding) = finding.filter(|finding| !finding.faults.is_empty()) {
            let text =
                format!("the new table keeps the rows of which this was found: {}", finding.detail);
            self.warn("statement", text);
        }
    }

    async fn prepare_a_rebuild(
        &mut self,
        old: &Migration,
        statement: Statement,
        baseline: &mut Baseline,
    ) -> Result<()> {
        let (client, name, names) = (self.client, &self.plan.table, &old.names);
        let own = old.internals().names;
        let numbered = |generation| vec![Names::of_generation(name, generation).dynamic_table];
        let generation = self.free_generation(numbered, &own).await?;
        baseline.descent = (baseline.descent.take()).map(|descent| {
            descent.replacing(vec![old.dynamic_table()], generation, baseline.taken_at)
        });
        self.refuse_taken_names(&[names.snapshot.clone(), names.start.clone()]).await?;

        let shape = &mut baseline.shape;
        shape.landing = self.read_table(shape.landing.name()).await?.0;
        shape.lookups =
            self.read_the_lookups(&statement, [&shape.stream.name, shape.landing.name()]).await?;
        let replaced = std::mem::replace(&mut shape.statement, statement);
        shape.tasks_statement.get_or_insert(replaced);
        shape.protection.policies =
            catalog::policies(client, Kind::DynamicTable, &names.dynamic_table).await?;
        shape.future_grants = catalog::future_grants(client, name).await?;
        self.require_enough_history(shape);

        let users = Users::read(client, &name.database).await?;
        let mut dependants = self.find_views(&users, std::slice::from_ref(name), &own).await?;
        self.record_dynamic_tables(&mut dependants, &users, false).await?;
        self.warn_of_the_users_of(std::slice::from_ref(&names.dynamic_table), &users, &own);
        self.look_at_the_view(old, &users).await?;
        baseline.dependants = dependants;
        Ok(())
    }

    /// Refuses whatever would be lost as the view is replaced.
    async fn look_at_the_view(&mut self, shown: &Migration, users: &Users) -> Result<()> {
        let name = &self.plan.table;
        for now in self.protections(&[(Kind::View, name)]).await? {
            self.refuse_changes_to_the_view(&shown.protection_of_the_view(), &now);
        }
        let view = catalog::views(self.client, Scope::Named(name)).await?.pop();
        if view.is_some_and(|view| view.secure && !shown.shape().is_shared) {
            self.refuse(
                "table",
                format!("{name} has been made secure, and its successor would not be"),
            );
        }
        self.refuse_streams_on_the_view(users);
        Ok(())
    }

    /// Runs as the owner alone.
    async fn test_a_rebuild(&mut self, old: &Migration, baseline: &Baseline) -> Result<()> {
        let (client, plan, shape) = (self.client, self.plan, &baseline.shape);
        let grants = self.grants_on(Kind::View, &plan.table).await?;
        self.require_ownership_of(vec![(&plan.table, &grants)], &shape.future_grants);
        let mut needs = Needs::of(plan);
        shape.add_to_build(&mut needs, &baseline.dependants);
        self.require(needs).await?;
        let policies = self.policies_that_the_statement_meets(shape).await?;
        self.require_an_exempt_owner(policies).await?;
        self.warn_of_untestable(&shape.readers).await?;
        let merged_until = refresh::read(client, &old.dynamic_table()).await?.data_timestamp;
        if !old.has_changes_since(client, merged_until).await? {
            let text = format!(
                "the account no longer has the changes since the last refresh of {}",
                old.names.dynamic_table
            );
            self.refuse("retention", text);
        }
        if self.is_refused_for_good() {
            return Ok(());
        }
        self.forecast(&Migration::unstarted(plan, baseline.clone()).dynamic_table_from("")).await
    }

    /// Looks at what readers would lose by going from the dynamic table of `from` to that of `to`.
    async fn look_at_the_switch(&mut self, [from, to]: [&Migration; 2]) -> Result<()> {
        let (client, [from_table, to_table]) =
            (self.client, [from, to].map(|it| &it.names.dynamic_table));
        let kept = catalog::policies(client, Kind::DynamicTable, to_table).await?;
        for policy in catalog::policies(client, Kind::DynamicTable, from_table).await? {
            if !kept.contains(&policy) {
                let text = format!("readers would lose the {policy}; attach it to {to_table} too");
                self.refuse("policies", text);
            }
        }
        self.look_at_the_view(from, &Users::followers(client).await?).await
    }

    async fn look_back_at_the_amendment(&mut self, amendment: &Amendment) -> Result<()> {
        let (client, Amendment { old, new, amends }) = (self.client, amendment);
        let mut needs = Needs::of(self.plan);
        needs.add_to_refresh_as(amends.schedule.as_ref());
        if !amends.rebuilds {
            return self.require(needs).await;
        }
        let users = client.with_every_role(Users::read(client, &self.plan.table.database)).await?;
        let ours = [new.internals().names, vec![self.plan.table.clone()]].concat();
        self.look_at_the_users_of(std::slice::from_ref(&new.names.dynamic_table), &users, &ours)
            .await?;
        if !new.is_shown(client).await? {
            return Ok(());
        }
        let table = old.dynamic_table();
        let can_refresh = table.exists(client).await? && {
            let merged_until = refresh::read(client, &table).await?.data_timestamp;
            !refresh::has_failed(client, &table).await?
                && old.has_changes_since(client, merged_until).await?
        };
        if !can_refresh {
            let text = format!(
                "{} is gone or cannot refresh, so readers would lose the changes since; get it refreshing, \
                 or amend the plan back to the old statement",
                table.name
            );
            self.refuse("refresh", text);
            return Ok(());
        }
        client.with_every_role(self.look_at_the_switch([new, old])).await?;
        self.require(needs).await
    }
}

impl Amendment {
    pub async fn refuse_what_the_switch_would_harm(
        &self,
        client: &Client,
        goes_back: bool,
    ) -> Result<()> {
        let (mut survey, mut ends) = (Survey::new(client, &self.new.plan), [&self.old, &self.new]);
        ends.rotate_left(goes_back.into());
        survey.look_at_the_switch(ends).await?;
        survey.require_no_refusal()
    }

    pub async fn look_at_the_way_back(&self, cx: Context<'_>) -> Result<WayBack> {
        let (mut way_back, mut survey) =
            (WayBack::default(), Survey::new(cx.client, &self.new.plan));
        if !cx.replay.reached().has_begun(phase::BUILD) {
            return Ok(way_back);
        }
        let names = [self.new.internals().names, vec![self.new.names.table.clone()]].concat();
        let identify = Identify { amendment: self.clone(), phase: Phase::RollingBack };
        // Only objects that have been identified can be examined more closely.
        if survey.require_control_of(&names).await?
            && way_back.attempt(identify.probe(cx).await)?.is_some()
        {
            survey.look_back_at_the_amendment(self).await?;
        }
        survey.report_to(&mut way_back);
        Ok(way_back)
    }
}
