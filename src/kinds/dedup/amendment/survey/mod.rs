//! Compares a migrated table with its plan, and takes the baseline of the amendment that mends it.

mod later;
mod rebuild;

use serde::Deserialize;

use super::{Amendment, Record};
use crate::catalog::{self, Kind, Scope, Users, text};
use crate::engine::{Bequest, fills_in};
use crate::error::{Mismatch, Result};
use crate::journal::{Check, TASK_USAGE};
use crate::kinds::dedup::baseline::Baseline;
use crate::kinds::dedup::key::RecordKey;
use crate::kinds::dedup::plan::DedupPlan;
use crate::kinds::dedup::steps::comments::CARRIED;
use crate::kinds::dedup::steps::history_table::FROZEN;
use crate::kinds::dedup::steps::name::{Holder, ViewSource};
use crate::kinds::dedup::{Dedup, check};
use crate::steps::governance::Protection;
use crate::steps::{Claimant, Reads, refresh};
use crate::survey::{Changes, Needs, Predecessor, Proposal};
use crate::warehouse::{Client, list};

type Survey<'a> = crate::survey::Survey<'a, DedupPlan>;

/// The checks whose failure new objects would mend.
const OF_STORED_ROWS: [Check; 4] =
    [Check::ROW_COUNT, Check::UNIQUE_KEYS, Check::DIFFERENCE, check::FROZEN_HISTORY];

/// `earlier` is the predecessor's plan. Leaves the session acting as the plan's owner, if it can.
pub async fn propose(
    client: &Client,
    [earlier, plan]: [&DedupPlan; 2],
    predecessor: &Predecessor<'_>,
) -> Result<Proposal> {
    let baseline = Baseline::deserialize(&predecessor.replay.basis()?.baseline)?;
    let baseline = Baseline { amendment: None, ..baseline };
    let old =
        Dedup::new(earlier.clone(), baseline, predecessor.stamp.clone(), Claimant::placeholder())?;
    let (mut survey, mut changes) = (Survey::new(client, plan), Changes::default());
    client.set_only_looking(true);
    let is_owner = survey.become_the_owner().await?;
    let read = client.with_every_role(survey.compare(&old, predecessor, &mut changes)).await;
    let amendment = survey.attempt("table", &format!("reading {}", plan.table), read)?.flatten();
    let mut bequest = Bequest::default();
    if let Some(amendment) = amendment.as_ref().filter(|_| is_owner) {
        let tested = survey.test_the_amendment(amendment).await;
        survey.attempt("privileges", "testing the owner's privileges", tested)?;
        bequest = amendment.bequest(predecessor)?;
    }
    client.set_only_looking(false);
    let baseline = amendment.map(|Amendment { new, record, .. }| Baseline {
        amendment: Some((*record).clone()),
        ..new.baseline.clone()
    });
    Ok(survey.propose(changes, baseline, bequest))
}

impl Amendment {
    fn bequest(
        &self,
        predecessor @ Predecessor { replay, .. }: &Predecessor<'_>,
    ) -> Result<Bequest> {
        let mut bequest = Bequest::default();
        bequest.outdated.extend([Check::DRIFT, Check::SCHEMA]);
        if !predecessor.is_retired() {
            bequest.add(replay, &TASK_USAGE)?;
        }
        if !self.rebuilds() {
            bequest.add(replay, &FROZEN)?;
            bequest.add(replay, &CARRIED)?;
            if !predecessor.is_retired() {
                Reads::hand_down(replay, &mut bequest)?;
            }
            return Ok(bequest);
        }
        bequest.outdated.extend([
            Check::ROW_COUNT,
            Check::UNIQUE_KEYS,
            Check::COLUMNS,
            Check::DIFFERENCE,
            Check::CHANGED_ROWS,
            Check::GOVERNANCE,
            Check::REFRESH,
            Check::READ_COST,
            check::FROZEN_HISTORY,
        ]);
        if !self.old.ranks_as(&self.new) {
            bequest.outdated.extend([check::ORACLE, check::ORDER]);
        }
        Ok(bequest)
    }
}

impl Survey<'_> {
    /// Notes the `changes`, and gives the amendment if there are any.
    async fn compare(
        &mut self,
        old: &Dedup,
        predecessor: &Predecessor<'_>,
        changes: &mut Changes,
    ) -> Result<Option<Amendment>> {
        let (client, plan, names) = (self.client, self.plan, &old.names);
        let holder = old.holder(client).await?;
        if holder != Holder::Ours(ViewSource::Winners) {
            return Err(
                Mismatch::new(&names.table, "this migration's view", holder.description()).into()
            );
        }
        old.original().locate(client).await?;
        let taken_at = self.start_the_clock().await?;
        let lag = (&old.dynamic_table(), plan.dedup.target_lag);
        let schedule = self.compare_with_the_plan((&old.plan, predecessor), lag, changes).await?;
        self.compare_the_settings(old, predecessor.is_retired(), changes);
        let key = self.compare_the_objects(old, changes).await?;
        for check in
            predecessor.replay.failing().into_iter().filter(|it| OF_STORED_ROWS.contains(it))
        {
            changes.by_rebuilding(format!("`{check}` has failed on the rows that readers get"));
        }
        let users = Users::read(client, &plan.table.database).await?;
        compare_the_pipes(client, old, &users, changes).await?;
        if changes.words.is_empty() {
            return Ok(None);
        }

        let amends = self
            .record_the_predecessor(predecessor, old.baseline.clone(), schedule, changes)
            .await?;
        let size = catalog::table(client, &names.raw).await?;
        let mut baseline = Baseline {
            taken_at,
            rows: size.as_ref().map_or(0, |table| table.rows),
            bytes: size.as_ref().map_or(0, |table| table.bytes),
            descent: Some(old.descent.keeping(&predecessor.stamp, predecessor.is_retired())),
            ..old.baseline.clone()
        };
        let mut record = Record {
            amends,
            old_protection: Protection::default(),
            pipe_health: Vec::new(),
            tasks: Vec::new(),
            threats: Vec::new(),
        };
        self.record_the_pipes(old, &users, &mut baseline, &mut record).await?;
        let readers = self.grants_on(Kind::View, &names.table).await?.for_reading();
        baseline.shape.readers = self.choose_readers(&readers).await?;
        if changes.rebuilds {
            baseline.shape.key = key;
            self.prepare_a_rebuild(old, &users, &mut baseline, &mut record).await?;
        }
        self.warn_of_drift(old.definitions(), predecessor).await?;
        Amendment::new(Dedup::unstarted(plan, baseline)?, record).map(Some)
    }

    fn compare_the_settings(&mut self, old: &Dedup, is_retired: bool, changes: &mut Changes) {
        let (then, now) = (&old.plan.dedup, &self.plan.dedup);
        let has_retired = is_retired || old.descent.is_origin_retired;
        let drops_nothing_more = has_retired && now.retire_also.is_empty();
        let retires_others = now.retire_also != then.retire_also && !drops_nothing_more;
        self.refuse_an_edit("retire_also", retires_others, changes);
        self.refuse_an_edit("rename_aside", now.rename_aside != then.rename_aside, changes);
        self.refuse_an_edit("columns", now.columns != then.columns, changes);
        changes.of_a_setting("difference", now.difference != then.difference);
        changes.of_a_setting("legacy", now.legacy != then.legacy && !has_retired);
        let or_none = |it: Option<String>| it.unwrap_or("none".to_owned());
        let both = [then, now];
        changes.of_a_definition("mechanism", both.map(|it| it.mechanism.to_string()));
        changes.of_a_definition("order_by", both.map(|it| list(&it.order_by)));
        let deleted_when = both.map(|it| it.deleted_when.as_ref().map(ToString::to_string));
        changes.of_a_definition("deleted_when", deleted_when.map(or_none));
        let finished_at = both.map(|it| it.finished_at.as_ref().map(ToString::to_string));
        changes.of_a_definition("finished_at", finished_at.map(or_none));
    }

    /// Compares the raw table with what readers get of it, and gives the key that the plan means.
    async fn compare_the_objects(
        &mut self,
        old: &Dedup,
        changes: &mut Changes,
    ) -> Result<RecordKey> {
        let (client, names) = (self.client, &old.names);
        let columns = old.raw_columns(client).await?;
        let keys = catalog::keys_of_kind(client, &names.raw, true).await?;
        let key = match self.plan.dedup.key.is_none() && keys.is_empty() {
            true if old.plan.dedup.key.is_none() => old.key().clone(),
            _ => self.choose_key(&columns, &keys),
        };
        changes.of_a_definition("key", [old.key(), &key].map(ToString::to_string));
        for change in old.column_changes(&columns) {
            changes.by_rebuilding(change.to_string());
        }
        let view = catalog::views(client, Scope::Named(&names.table)).await?.pop();
        let query = old.view_query_at(ViewSource::Winners, "<time of the switch>");
        if !has_the_query(&view.map(|view| view.text).unwrap_or_default(), "VIEW", &query) {
            changes
                .by_rebuilding(format!("{} has another query than the plan's", names.table.name));
        }
        if !old.dynamic_table().exists(client).await? {
            return Ok(key);
        }
        let (table, name) =
            (refresh::read(client, &old.dynamic_table()).await?, &names.dynamic_table.name);
        if !has_the_query(&table.text, "TABLE", &old.mechanism().dynamic_table_query(old)) {
            changes.by_rebuilding(format!("{name} has another query than the plan's"));
        } else if !table.is_active() && refresh::has_failed(client, &old.dynamic_table()).await? {
            changes.by_rebuilding(format!("{name} has stopped after refreshes that failed"));
        }
        let policies = catalog::policies(client, Kind::Table, &names.raw).await?;
        for policy in old.bypassed(client, policies).await? {
            changes.by_rebuilding(format!("{} has gained the {policy}", names.raw.name));
        }
        Ok(key)
    }

    /// Records every pipe as it is now. One that reads the same files as before is still checked
    /// from the migration's start, so that an amendment hides no missed file.
    async fn record_the_pipes(
        &mut self,
        old: &Dedup,
        users: &Users,
        baseline: &mut Baseline,
        record: &mut Record,
    ) -> Result<()> {
        let (feeds, mut watched) = (old.feeds(true), Vec::new());
        baseline.shape.pipes.clear();
        for pipe in users.pipes_into(std::slice::from_ref(&old.names.raw)) {
            let (doing, read) =
                (format!("reading the pipe {}", pipe.name), self.record_pipe(pipe).await);
            let Some((pipe, status)) = self.attempt("pipes", &doing, read)? else { continue };
            let copy = pipe.copy()?;
            let feed =
                feeds.iter().find(|it| it.pipe() == pipe.name() && it.copy.has_the_files_of(&copy));
            watched.push(match feed {
                Some(feed) => (feed.baseline, feed.status_at_baseline.clone()),
                None => (baseline.taken_at, status.clone()),
            });
            record.pipe_health.push(status);
            baseline.shape.pipes.push(pipe.without_credentials());
        }
        (baseline.pipes_watched_since, baseline.pipe_health) = watched.into_iter().unzip();
        Ok(())
    }

    /// Runs as the owner alone.
    async fn test_the_amendment(&mut self, amendment: &Amendment) -> Result<()> {
        match amendment.rebuilds() {
            true => self.test_a_rebuild(amendment).await,
            false => self.require(Needs::of(self.plan)).await,
        }
    }
}

/// Whether the statement that made an object has `query`, whatever stands in its placeholders.
fn has_the_query(statement: &str, kind: &str, query: &str) -> bool {
    text::options_and_body(statement, kind).is_some_and(|(_, body)| fills_in(query, body))
}

async fn compare_the_pipes(
    client: &Client,
    old: &Dedup,
    users: &Users,
    changes: &mut Changes,
) -> Result<()> {
    let (feeds, raw) = (old.feeds(true), &old.names.raw);
    let pipes = users.pipes_into(std::slice::from_ref(raw));
    for name in pipes.iter().map(|pipe| &pipe.name) {
        match feeds.iter().find(|feed| feed.pipe() == name) {
            Some(feed) if feed.record.has_one_of(client, &[&feed.copy]).await? => {}
            Some(_) => changes.in_place(format!("the pipe {} has been edited", name.name)),
            None => changes.in_place(format!("the pipe {} is new", name.name)),
        }
    }
    for feed in feeds.iter().filter(|feed| pipes.iter().all(|pipe| pipe.name != *feed.pipe())) {
        changes.in_place(format!("the pipe {} no longer loads {}", feed.pipe().name, raw.name));
    }
    Ok(())
}
