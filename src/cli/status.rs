//! `status`, and the line after every stop that says what to run next.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::Serialize;
use uuid::Uuid;

use super::exit::Exit;
use super::globals::{Globals, find_table};
use super::terminal::{grid, print, print_json, tell};
use crate::error::{Error, Result};
use crate::journal::Phase;
use crate::kinds;
use crate::ledger::{Halt, Ledger, Migration, Standing};
use crate::warehouse::ObjectName;

const RUNNING: &str = "running";

#[derive(clap::Args)]
pub struct Args {
    /// Default: every table in the ledger
    #[arg(value_name = "TABLE")]
    tables: Vec<String>,
}

#[derive(Serialize)]
pub struct Status {
    pub table: ObjectName,
    kind: String,
    pub state: String,
    pub blocked: Option<String>,
    pub activity: &'static str,
    since: DateTime<Utc>,
    /// None if the ledger has a kind or a phase that this version does not know.
    #[serde(skip)]
    pub phase: Option<Phase>,
    /// The field of every kind's status lines, with a time where the line holds.
    #[serde(flatten)]
    suspensions: BTreeMap<&'static str, Option<DateTime<Utc>>>,
    /// The first of the kind's status lines that holds.
    #[serde(skip)]
    pub warning: Option<String>,
    /// Since when the migration has had its pipes paused.
    loads_stopped_since: Option<DateTime<Utc>>,
    window_ends: Option<DateTime<Utc>>,
    signed_off: bool,
    /// Those of the last health sample.
    warnings: Vec<String>,
    /// The migration that this one amends, and to which `rollback` returns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub amends: Option<Uuid>,
    pub next: String,
}

impl Status {
    /// None if the ledger has no migration of the table.
    pub async fn read(
        globals: &Globals,
        ledger: &Ledger,
        table: &ObjectName,
    ) -> Result<Option<Self>> {
        Ok(ledger.migration(table).await?.map(|migration| Self::of(globals, ledger, migration)))
    }

    fn of(globals: &Globals, ledger: &Ledger, migration: Migration) -> Self {
        let Migration { table, standing, since, suspended_at, loads_stopped_since, .. } = migration;
        let Standing { kind, state, halt, window_ends, signed_off, warnings, amends } = standing;
        let (kinds, name) = (kinds::all(), table.to_string());
        let own_kind = kinds.named(&kind).ok();
        let phase = own_kind.and_then(|kind| kind.rules.route.phase(&state));
        let (activity, next) = match (phase, &halt) {
            (Some(Phase::Observe | Phase::Retired), Some(Halt::Unhealthy(_))) => {
                ("unhealthy", vec!["observe", &name])
            }
            (Some(Phase::Observe | Phase::Retired), Some(_)) => {
                ("blocked", vec!["validate", &name])
            }
            (Some(Phase::Observe), None) if signed_off => ("signed off", vec!["retire", &name]),
            (Some(Phase::Observe), None) if window_ends.is_some_and(|end| end <= Utc::now()) => {
                ("window over", vec!["sign-off", &name])
            }
            (Some(Phase::Observe), None) => ("migrated", vec!["observe", &name]),
            (Some(Phase::Retired), None) => ("finished", vec!["journal", &name]),
            (Some(Phase::RolledBack), _) => ("undone", vec!["apply", "PLAN", "--again"]),
            (_, None) if ledger.is_locked(&table) => (RUNNING, vec!["status", &name]),
            (_, None | Some(Halt::Interrupted)) => ("interrupted", vec!["resume", &name]),
            (_, Some(Halt::Until)) => ("stopped by --until", vec!["resume", &name]),
            (_, Some(Halt::Blocked(_) | Halt::Unhealthy(_))) => ("blocked", vec!["resume", &name]),
        };
        let line = own_kind.into_iter().flat_map(|kind| kind.status_lines).find(|line| {
            phase.is_some_and(|phase| line.phases.contains(&phase))
                && (line.since_field.is_none() || suspended_at.is_some())
        });
        let fields =
            kinds.0.iter().flat_map(|kind| kind.status_lines).filter_map(|line| line.since_field);
        let mut suspensions: BTreeMap<_, _> = fields.map(|field| (field, None)).collect();
        suspensions.extend(line.and_then(|line| Some((line.since_field?, suspended_at))));
        let warning = line.map(|line| {
            let since = suspended_at.map(to_the_second).unwrap_or_default();
            line.text.replace("{since}", &since).replace("{table}", &name)
        });
        let blocked = match halt {
            Some(Halt::Blocked(reason) | Halt::Unhealthy(reason)) => Some(reason),
            _ => None,
        };
        Self {
            table,
            kind,
            state,
            blocked,
            activity,
            since,
            phase,
            suspensions,
            warning,
            loads_stopped_since,
            window_ends,
            signed_off,
            warnings,
            amends,
            next: globals.command(&next),
        }
    }

    /// What must be said before anything else.
    pub fn alarm(&self) -> Option<String> {
        let since = to_the_second(self.loads_stopped_since?);
        Some(format!("loads are stopped since {since} for {}", self.table))
    }

    /// Why cron should hear of a migration that has not come to rest. None while a run is at it.
    pub fn trouble(&self) -> Option<String> {
        let Self { table, state, phase, .. } = self;
        let has_changed_something = !matches!(phase, None | Some(Phase::Baseline | Phase::Suspend))
            || self.loads_stopped_since.is_some()
            || self.warning.is_some();
        match &self.blocked {
            _ if self.activity == RUNNING || phase.is_some_and(Phase::is_at_rest) => None,
            Some(reason) => Some(format!("{table} is blocked in `{state}`: {reason}")),
            None if has_changed_something => Some(format!("{table} has been left in `{state}`")),
            None => None,
        }
    }
}

pub fn to_the_second(at: DateTime<Utc>) -> String {
    at.to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
}

pub async fn run(globals: &Globals, args: Args) -> Result<Exit> {
    let ledger = Ledger::open_existing(&globals.ledger).await?;
    let mut migrations = match &ledger {
        Some(ledger) => ledger.migrations().await?,
        None => Vec::new(),
    };
    let tables =
        args.tables.iter().map(|text| find_table(text, &migrations)).collect::<Result<Vec<_>>>()?;
    if let Some(unknown) =
        tables.iter().find(|table| migrations.iter().all(|migration| migration.table != **table))
    {
        return Err(Error::no_migration(&globals.ledger, unknown));
    }
    migrations.retain(|migration| tables.is_empty() || tables.contains(&migration.table));
    let statuses: Vec<_> = (migrations.into_iter().zip(ledger.iter().cycle()))
        .map(|(migration, ledger)| Status::of(globals, ledger, migration))
        .collect();
    if globals.json {
        print_json(&statuses);
    } else if statuses.is_empty() {
        tell(format!(
            "{} has no migrations; start with `{}`",
            globals.ledger.display(),
            globals.command(&["plan", "PLAN"])
        ));
    } else {
        print_text(&statuses);
    }
    Ok(Exit::Done)
}

fn print_text(statuses: &[Status]) {
    statuses.iter().filter_map(Status::alarm).for_each(|alarm| print(format!("{alarm}\n")));
    let rows = statuses.iter().map(|status| {
        let Status { table, kind, state, activity, since, next, .. } = status;
        vec![
            table.to_string(),
            if status.amends.is_some() { format!("{kind}, amended") } else { kind.clone() },
            state.clone(),
            (*activity).to_owned(),
            to_the_second(*since),
            next.clone(),
        ]
    });
    print(grid(&["TABLE", "KIND", "STATE", "ACTIVITY", "SINCE", "NEXT"], rows));
    for status in statuses {
        status
            .blocked
            .iter()
            .for_each(|reason| print(format!("\n{} is blocked: {reason}", status.table)));
        status.warning.iter().for_each(|warning| print(format!("\nwarning: {warning}")));
        for warning in &status.warnings {
            print(format!("\nwarning, from the last sample of {}: {warning}", status.table));
        }
    }
}
