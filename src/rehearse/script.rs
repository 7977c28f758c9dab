//! The order of a rehearsal: each command once without a crash, and then from every crash point.

use std::num::NonZero;
use std::sync::{Arc, OnceLock};

use futures::StreamExt;
use tokio::runtime::Handle;

use super::facts::Facts;
use super::report::Evidence;
use super::site::{Site, no_room};
use super::trial::{Action, Rehearsal, Trial};
use super::{Crash, Options, Promise, Replica, Report, Snapshot, Subject, Watch, promises};
use crate::engine::Progress;
use crate::error::{Error, Result};
use crate::journal::{Check, Detail, Finding, Phase, Status};
use crate::ledger::{Event, Filter, Ledger};
use crate::warehouse::WarehouseError;

/// Where a run should come to rest.
struct End {
    phase: Phase,
    facts: Facts,
}

/// A command that was watched to its end.
struct Run {
    crashes: Vec<Crash>,
    snapshot: Snapshot,
    end: Arc<End>,
}

struct Script {
    rehearsal: Arc<Rehearsal>,
    /// As before the migration.
    untouched: Arc<End>,
    crashes: usize,
    stops: Vec<String>,
}

pub async fn perform(replica: Replica, options: Options) -> Result<Report> {
    let (site, table) = (Site::restore(&replica.snapshot).await?, replica.plan.plan.table.clone());
    let untouched = End { phase: Phase::RolledBack, facts: Facts::all(&site.admin, &table).await? };
    let rehearsal = Arc::new(Rehearsal {
        public_shape: Facts::public(&site.admin, &replica).await?,
        loaded_at_first: replica
            .feeds
            .loaded(&site, &replica.kind.loaded_table(untouched.phase))
            .await?,
        evidence: Evidence::default(),
        waived: OnceLock::new(),
        replica,
        options,
    });
    let mut script = Script {
        rehearsal: rehearsal.clone(),
        untouched: Arc::new(untouched),
        crashes: 0,
        stops: rehearsal.replica.stops.clone(),
    };
    let cut_short = (!script.play().await?).then_some("the migration did not reach `observe`");
    let Rehearsal { replica, evidence, .. } = &*rehearsal;
    Ok(Report {
        table,
        real_rows: replica.real_rows,
        crashes: script.crashes,
        promises: evidence.verdicts(&replica.gaps, cut_short),
        stops: script.stops,
        not_reproduced: replica.gaps.clone(),
    })
}

impl Script {
    /// False if even the uninterrupted `apply` did not finish.
    async fn play(&mut self) -> Result<bool> {
        let (start, untouched) = (self.rehearsal.replica.snapshot.clone(), self.untouched.clone());
        let Some(applied) = self.watch(&start, "apply", Action::Apply, Phase::Observe).await?
        else {
            return Ok(false);
        };
        let migrated = &applied.snapshot;
        let undone = self.watch(migrated, "rollback", Action::RollBack, Phase::RolledBack).await?;
        let retired = self.watch(migrated, "retire", Action::Retire, Phase::Retired).await?;
        self.tell(Progress::Working(
            "plant strangers, blind a check, spoil the plan and edit the ledger",
        ));
        promises::test_failure_promises(&self.rehearsal, migrated).await?;

        self.kill("apply", &applied.crashes, Action::Resume, &applied.end).await?;
        if let Some(undone) = undone {
            self.kill("apply", &applied.crashes, Action::RollBack, &untouched).await?;
            self.kill("rollback", &undone.crashes, Action::Resume, &untouched).await?;
        }
        if let Some(retired) = retired {
            self.kill("retire", &retired.crashes, Action::Resume, &retired.end).await?;
        }
        Ok(true)
    }

    /// Runs a command without a crash. None if it stopped, or left the sandbox too broken to read.
    async fn watch(
        &mut self,
        from: &Snapshot,
        command: &str,
        action: Action,
        phase: Phase,
    ) -> Result<Option<Run>> {
        self.tell(Progress::Working(command));
        let trial = Trial::open(&self.rehearsal, from, format!("in `{command}`")).await?;
        trial.arrive()?;
        let watch = Watch::recording(trial.clone());
        let controller = trial.controller(watch.clone()).await?;
        let outcome = split_command_error(trial.act(&controller, action).await)?;
        if action == Action::Apply {
            self.stops.extend(failed_checks(&trial, &controller.ledger).await?);
        }
        match outcome {
            Ok(waived) => self.rehearsal.waived.get_or_init(|| waived),
            Err(error) => {
                self.stops.push(format!("`{command}` stops: {error}"));
                return Ok(None);
            }
        };
        let (crashes, snapshot) = (watch.crashes().map_err(no_room)?, trial.site.snapshot()?);
        let Some(facts) = promises::at_rest(&trial, phase).await? else { return Ok(None) };
        if phase == Phase::RolledBack {
            trial.note(Promise::P6, facts.departure_from(&self.untouched.facts));
        }
        self.tell(Progress::Did(&format!("ran `{command}`: {} crash points", crashes.len())));
        Ok(Some(Run { crashes, snapshot, end: Arc::new(End { phase, facts }) }))
    }

    /// Resumes or rolls back from each crash point, on every core.
    async fn kill(
        &mut self,
        command: &str,
        crashes: &[Crash],
        then: Action,
        end: &Arc<End>,
    ) -> Result<()> {
        let sequel = if then == Action::Resume { "resumed" } else { "rolled back" };
        let rehearsal = &self.rehearsal;
        let cases = crashes.iter().step_by(rehearsal.options.stride).map(|crash| {
            let story = format!("`{command}` killed {}, and {sequel}", crash.place);
            let (rehearsal, snapshot, end) =
                (rehearsal.clone(), crash.snapshot.clone(), end.clone());
            // A thread of its own, because a controller's futures are not `Send`.
            tokio::task::spawn_blocking(move || {
                Handle::current().block_on(async {
                    recover(Trial::open(&rehearsal, &snapshot, story).await?, then, &end).await
                })
            })
        });
        let (count, cores) = (cases.len(), std::thread::available_parallelism());
        let mut ended = futures::stream::iter(cases).buffered(cores.map_or(1, NonZero::get));
        // Every case is awaited, so that each has removed its folder before an error is returned.
        let mut result = Ok(());
        for done in 0..count {
            let doing = format!("`{command}` killed and {sequel}: {done} of {count}");
            self.tell(Progress::Working(&doing));
            if let Some(case) = ended.next().await {
                result =
                    result.and(case.map_err(|error| Error::other(error.to_string())).flatten());
            }
        }
        result?;
        self.crashes += count;
        self.tell(Progress::Did(&format!("killed `{command}` {count} times, and {sequel}")));
        Ok(())
    }

    fn tell(&self, progress: Progress<'_>) {
        self.rehearsal.options.monitor.report(&self.rehearsal.replica.plan.plan.table, progress);
    }
}

async fn recover(trial: Arc<Trial>, action: Action, end: &End) -> Result<()> {
    // This file comes while the client is dead.
    trial.arrive()?;
    let controller = trial.controller(Watch::new(trial.clone())).await?;
    let promise = if action == Action::Resume { Promise::P5 } else { Promise::P6 };
    if let Err(error) = split_command_error(trial.act(&controller, action).await)? {
        trial.note(promise, Some(error.to_string()));
        return Ok(());
    }
    let state = controller.ledger.migration(trial.table()).await?.map(|it| it.standing.state);
    let facts = promises::at_rest(&trial, end.phase).await?;
    let fault = match (state.filter(|state| *state != end.phase.to_string()), facts) {
        (Some(state), _) => Some(format!("it ended in `{state}`")),
        (None, Some(facts)) => facts.departure_from(&end.facts),
        (None, None) => Some("what it left cannot be read".to_owned()),
    };
    trial.note(promise, fault);
    Ok(())
}

/// Sets a command's own failure apart from one of the rehearsal around it.
fn split_command_error(result: Result<Vec<Check>>) -> Result<Result<Vec<Check>>> {
    match result {
        Err(error @ (Error::Interrupted | Error::Warehouse(WarehouseError::Unavailable(_)))) => {
            Err(error)
        }
        result => Ok(result),
    }
}

/// What each check that failed had found.
async fn failed_checks(trial: &Trial, ledger: &Ledger) -> Result<Vec<String>> {
    let entries = ledger.entries(&Filter::default()).await?.into_iter().map(|entry| entry.record);
    let mut stops = Vec::new();
    for entry in entries.filter(|entry| entry.event == Event::Check) {
        let Finding { id, status, .. } = Finding::<String>::of(&entry)?;
        let check = trial.replica().plan.kind.rules.check(&id);
        if status == Status::Failed && !check.is_some_and(|it| trial.replica().kind.is_moot(it)) {
            stops.push(format!("`apply` stops at a check: {}", entry.summary));
        }
    }
    Ok(stops)
}
