//! The promises in the README, as far as they are the same for every kind of migration.

use std::fs;
use std::sync::Arc;

use super::facts::Facts;
use super::plan_edit::PlanEdit;
use super::replica::MADE_UP_PREFIX;
use super::site::{answer, no_room};
use super::trial::{Action, OPERATOR, Rehearsal, Trial, yes};
use super::{Promise, Reader, Snapshot, Watch, WrongSetting};
use crate::catalog::{self, Object, Scope};
use crate::contract::PlanFile;
use crate::controller::ApplyOptions;
use crate::engine::Replay;
use crate::error::{Error, Result};
use crate::journal::{Check, Phase, Status};
use crate::ledger::{Event, Filter, Ledger};
use crate::warehouse::list;

pub async fn name_is_readable(trial: &Trial, after: &str) -> Result<()> {
    let query = format!("SELECT * FROM {} LIMIT 1", trial.table());
    for role in trial.replica().readers.iter().map(|reader| &reader.role) {
        let refusal = answer(trial.site.read_as(role, &query).await)?.err();
        let fault = refusal.map(|why| format!("after `{after}`, {role} cannot read: {why}"));
        trial.note(Promise::P2, fault);
    }
    Ok(())
}

pub async fn policies_hold(trial: &Trial, after: &str) -> Result<()> {
    for Reader { role, never_gets, .. } in &trial.replica().readers {
        for sign in never_gets {
            let query = format!("SELECT 1 FROM {} WHERE {sign} LIMIT 1", trial.table());
            let has_lapsed = answer(trial.site.read_as(role, &query).await)?
                .is_ok_and(|rows| !rows.cells.is_empty());
            let fault = format!("after `{after}`, a policy lets {role} get rows where {sign}");
            trial.note(Promise::P4, has_lapsed.then_some(fault));
        }
    }
    Ok(())
}

/// Tests P10: if readers have been switched, the checks have passed or been waived.
pub async fn switch_is_proven(trial: &Trial, after: &str) -> Result<()> {
    let kind = &trial.replica().kind;
    if kind.has_switched(&trial.site.admin).await? {
        let ledger = Ledger::open(&trial.site.ledger()).await?;
        let lacking = unproven(&ledger, &trial.replica().plan, kind.proof()).await?;
        let fault = format!("after `{after}`, readers have rows that lack {}", list(&lacking));
        trial.note(Promise::P10, (!lacking.is_empty()).then_some(fault));
    }
    Ok(())
}

/// Those of `checks` that have neither passed nor been waived in the latest migration of the plan's
/// table.
pub async fn unproven(ledger: &Ledger, file: &PlanFile, checks: &[Check]) -> Result<Vec<Check>> {
    let Some(migration) = ledger.migration(&file.plan.table).await? else {
        return Ok(checks.to_vec());
    };
    let replay = Replay::read(ledger, migration.id, &file.kind.rules).await?;
    let is_unproven = |id: &Check| replay.finding(*id).is_none_or(|it| it.status == Status::Failed);
    Ok(checks.iter().copied().filter(is_unproven).collect())
}

/// Tests all that must hold once a migration has come to rest in `end`. Gives what is there, unless
/// that is too broken to be read.
pub async fn at_rest(trial: &Trial, end: Phase) -> Result<Option<Facts>> {
    let inspected = async {
        let facts = Facts::all(&trial.site.admin, trial.table()).await?;
        inspect(trial, end).await.map(|()| facts)
    };
    let unreadable = |why: &String| {
        trial.note(Promise::P2, Some(format!("what is there in `{end}` cannot be read: {why}")))
    };
    Ok(answer(inspected.await)?.inspect_err(unreadable).ok())
}

async fn inspect(trial: &Trial, end: Phase) -> Result<()> {
    every_file_is_loaded_once(trial, end).await?;
    let shape = Facts::public(&trial.site.admin, trial.replica()).await?;
    trial.note(Promise::P4, shape.departure_from(&trial.rehearsal.public_shape));
    if end != Phase::RolledBack && trial.replica().kind.hides_its_objects() {
        internals_are_hidden(trial).await?;
    }
    journal_is_whole(trial).await?;
    if end == Phase::RolledBack {
        return trial.replica().kind.after_a_rollback(trial).await;
    }
    for (promise, fault) in trial.replica().kind.judge_the_rows(&trial.site.admin).await? {
        trial.note(promise, fault);
    }
    Ok(())
}

async fn every_file_is_loaded_once(trial: &Trial, end: Phase) -> Result<()> {
    let (feeds, table) = (&trial.replica().feeds, trial.replica().kind.loaded_table(end));
    let expected = feeds.expected(&trial.site, trial.rehearsal.loaded_at_first)?;
    let found = feeds.loaded(&trial.site, &table).await?;
    let fault =
        (found != expected).then(|| format!("{table} holds {found}, and should hold {expected}"));
    if end == Phase::RolledBack {
        trial.note(Promise::P6, fault.clone());
    }
    trial.note(Promise::P1, fault);
    Ok(())
}

/// The replica has no other table, so all but the bystanders named after it are the migration's.
async fn internals(trial: &Trial) -> Result<Vec<Object>> {
    let mut objects = catalog::objects(&trial.site.admin, Scope::Family(trial.table())).await?;
    objects
        .retain(|it| it.name != *trial.table() && !trial.replica().bystanders.contains(&it.name));
    Ok(objects)
}

async fn internals_are_hidden(trial: &Trial) -> Result<()> {
    for Object { name, .. } in internals(trial).await? {
        let query = format!("SELECT 1 FROM {name} LIMIT 1");
        let holds_the_rows = name == trial.replica().kind.loaded_table(Phase::Observe);
        let may_read = |it: &Reader| it.inherits_owner || it.is_a_keeper && holds_the_rows;
        for reader in trial.replica().readers.iter().filter(|reader| !may_read(reader)) {
            let read = answer(trial.site.read_as(&reader.role, &query).await)?;
            trial.note(Promise::P4, read.ok().map(|_| format!("{} can read {name}", reader.role)));
        }
    }
    Ok(())
}

async fn journal_is_whole(trial: &Trial) -> Result<()> {
    let ledger = Ledger::open(&trial.site.ledger()).await?;
    let mut faults = ledger.verify(None).await?.faults;
    let entries = ledger.entries(&Filter::default()).await?;
    let sql_of =
        |event| entries.iter().filter(move |it| it.record.event == event).map(|it| &it.record.sql);
    if !sql_of(Event::Intent).eq(sql_of(Event::Outcome)) {
        faults.push("the intents and the outcomes do not pair up".to_owned());
    }
    if serde_json::to_string(&entries)?.contains(MADE_UP_PREFIX) {
        faults.push("the journal holds a made-up cell's value".to_owned());
    }
    trial.note(Promise::P9, faults.into_iter().next());
    Ok(())
}

/// Tests P7 to P10. They are about what goes wrong, so each test damages the table or the plan.
pub async fn test_failure_promises(rehearsal: &Arc<Rehearsal>, migrated: &Snapshot) -> Result<()> {
    let trial = Trial::open(rehearsal, migrated, "with the ledger edited").await?;
    for object in internals(&trial).await? {
        if object.name != rehearsal.replica.kind.loaded_table(Phase::Observe) {
            let story = format!("rolled back with another's table as {}", object.name.name);
            a_stranger_is_left_alone(&Trial::open(rehearsal, migrated, story).await?, &object)
                .await?;
        }
    }
    a_blind_check_fails(&*Trial::open(rehearsal, migrated, "with nothing to compare").await?)
        .await?;
    a_wrong_plan_switches_nobody(rehearsal).await?;
    tampering_shows(&trial).await
}

async fn a_wrong_plan_switches_nobody(rehearsal: &Arc<Rehearsal>) -> Result<()> {
    let replica = &rehearsal.replica;
    // If the check has failed on the plan itself, it may well pass on the opposite of that plan.
    let is_in_doubt = |wrong: &WrongSetting| {
        rehearsal.waived.get().is_some_and(|it| it.contains(&wrong.found_by))
    };
    let Some(WrongSetting { key, value, .. }) =
        replica.kind.wrong_setting().filter(|it| !is_in_doubt(it))
    else {
        return Ok(());
    };
    let mut edit = PlanEdit::for_a_replica(&replica.plan)?;
    edit.set(key, value);
    let plan = edit.finish()?;
    let trial = Trial::open(rehearsal, &replica.snapshot, format!("with a wrong `{key}`")).await?;
    let controller = trial.controller(Arc::new(trial.site.sandbox.session())).await?;
    let mut ended = Box::pin(controller.apply(&plan, ApplyOptions::default(), &yes)).await;
    if matches!(ended, Err(Error::ChecksFailed(_))) {
        ended = Box::pin(controller.resume(trial.table())).await;
    }
    if let Err(Error::Interrupted) = ended {
        return ended;
    }
    let has_switched = replica.kind.has_switched(&trial.site.admin).await?;
    trial.note(Promise::P10, has_switched.then(|| "readers were switched".to_owned()));
    Ok(())
}

async fn a_stranger_is_left_alone(
    trial: &Arc<Trial>,
    Object { kind, name, .. }: &Object,
) -> Result<()> {
    let (site, owner) = (&trial.site, &trial.replica().plan.plan.owner);
    site.change_as(owner, name, &format!("DROP {kind} {name}")).await?;
    site.change_as(owner, name, &format!("CREATE TABLE {name} (NOT_OURS BOOLEAN)")).await?;
    let watch = Watch::recording(trial.clone());
    let controller = trial.controller(watch.clone()).await?;
    let fault = match trial.act(&controller, Action::RollBack).await {
        Err(Error::Unidentified(_)) => {
            let last_change = watch.crashes().map_err(no_room)?.pop();
            last_change.map(|change| format!("it stopped only {}", change.place))
        }
        Err(Error::Interrupted) => return Err(Error::Interrupted),
        Err(error) => Some(format!("it went on, and then failed: {error}")),
        Ok(_) => Some("it went on to the end".to_owned()),
    };
    trial.note(Promise::P7, fault);
    Ok(())
}

async fn a_blind_check_fails(trial: &Trial) -> Result<()> {
    let (break_a_check, id) = trial.replica().kind.break_a_check();
    trial.site.admin.change(&break_a_check).await?;
    let controller = trial.controller(Arc::new(trial.site.sandbox.session())).await?;
    let findings = controller.validate(trial.table()).await?;
    let passed = findings.iter().any(|it| it.id == id && it.status == Status::Passed);
    trial.note(Promise::P8, passed.then(|| format!("`{id}` passed after `{break_a_check}`")));
    Ok(())
}

/// Edits the file itself, since SQLite would refuse an `UPDATE`.
async fn tampering_shows(trial: &Trial) -> Result<()> {
    let path = trial.site.ledger();
    let operator = regex::bytes::Regex::new(OPERATOR).expect("the pattern is valid");
    let honest = fs::read(&path).map_err(no_room)?;
    fs::write(&path, operator.replace_all(&honest, OPERATOR.to_uppercase().as_bytes()))
        .map_err(no_room)?;
    let unnoticed = Ledger::open(&path).await?.verify(None).await?.faults.is_empty();
    trial.note(Promise::P9, unnoticed.then(|| "the journal still verifies".to_owned()));
    Ok(())
}
