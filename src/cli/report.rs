//! How a command ended for one table, and what to run next.

use serde_json::{Value, json};

use super::exit::Exit;
use super::files::decision_hints;
use super::globals::Globals;
use super::status::Status;
use super::terminal::{print, tell};
use crate::error::{Error, Result};
use crate::journal::{Check, Phase};
use crate::ledger::Ledger;
use crate::warehouse::ObjectName;

/// What there is to say of one table, besides where it stands.
#[derive(Default)]
pub struct Ending {
    /// The plan that it was run from.
    pub plan: Option<String>,
    pub error: Option<Error>,
    /// More for the terminal, and the same for `--json`.
    pub lines: Vec<String>,
    pub fields: serde_json::Map<String, Value>,
    /// What to run next, if the warehouse has told more than the ledger can.
    pub next: Option<String>,
}

impl From<Result<()>> for Ending {
    fn from(result: Result<()>) -> Self {
        Self { error: result.err(), ..Self::default() }
    }
}

pub struct Report<'a> {
    globals: &'a Globals,
    table: &'a ObjectName,
    status: Option<Status>,
    ending: Ending,
}

impl<'a> Report<'a> {
    pub async fn of(
        globals: &'a Globals,
        ledger: &Ledger,
        table: &'a ObjectName,
        mut ending: Ending,
    ) -> Self {
        let status = Status::read(globals, ledger, table).await.unwrap_or_else(|error| {
            ending.error.get_or_insert(error);
            None
        });
        Self { globals, table, status, ending }
    }

    /// The error, behind whatever is more urgent than its cause.
    pub fn message(&self) -> Option<String> {
        let error = self.ending.error.as_ref()?;
        Some(match self.status.as_ref().and_then(Status::alarm) {
            Some(alarm) => format!("{alarm}: {error}"),
            None => error.to_string(),
        })
    }

    pub fn exit(&self) -> Exit {
        self.ending.error.as_ref().map_or(Exit::Done, Exit::from)
    }

    /// In a fleet, errors name their table, and only a table that failed gets advice.
    pub fn show(&self, alone: bool) {
        let Self { globals, table, status, ending } = self;
        let subject = if alone { String::new() } else { format!("{table}: ") };
        self.message().iter().for_each(|error| tell(format!("error: {subject}{error}")));
        if !globals.json {
            status.iter().for_each(|it| print(format!("{table}: {} ({})", it.state, it.activity)));
            ending.lines.iter().for_each(print);
        }
        let alarm = status.as_ref().and_then(Status::alarm).filter(|_| ending.error.is_none());
        let warnings =
            alarm.into_iter().chain(status.as_ref().and_then(|status| status.warning.clone()));
        warnings.for_each(|warning| tell(format!("warning: {warning}")));
        if alone || ending.error.is_some() {
            self.next_steps().iter().for_each(tell);
        }
    }

    pub fn next_steps(&self) -> Vec<String> {
        let (globals, plan) = (self.globals, self.ending.plan.as_deref());
        let Some(status) = &self.status else {
            if self.ending.error.is_none() {
                return Vec::new();
            }
            let words = plan.map_or(vec!["status"], |plan| vec!["plan", plan]);
            return vec![format!("next: {}", globals.command(&words))];
        };
        let table = self.table.to_string();
        let phase = status.phase;
        if let Some(way_out) = self.way_without_the_newer_ledger() {
            return vec![
                "next: use the newer ledger, with --ledger".to_owned(),
                format!("  or, if it is lost: {way_out}"),
            ];
        }
        let (can_roll_back, rollback) =
            (phase.is_some_and(Phase::is_reversible), globals.command(&["rollback", &table]));
        let is_refused = |line: &str| self.exit() >= Exit::Refused && globals.is_running(line);
        // A rollback that is refused leaves the state as it was, and is still what the operator wants.
        let is_undo_refused = can_roll_back && is_refused(&rollback);
        let is_turned_away = matches!(self.ending.error, Some(Error::Gate(_)));
        let next = match (plan, phase) {
            (Some(plan), Some(Phase::RolledBack)) => {
                let again = globals.command(&["apply", plan, "--again"]);
                if is_refused(&again) { globals.command(&["plan", plan]) } else { again }
            }
            // An edited plan was to replace the stored one, with which `resume` would go on.
            (Some(plan), Some(Phase::Baseline)) if is_turned_away => {
                globals.command(&["plan", plan])
            }
            (Some(plan), Some(Phase::Observe | Phase::Retired)) if is_turned_away => {
                globals.command(&["plan", plan])
            }
            _ if is_undo_refused => rollback.clone(),
            _ => self.ending.next.clone().unwrap_or_else(|| status.next.clone()),
        };
        let is_the_cure = self.ending.next.is_some();
        let mut lines = vec![match is_refused(&next) || status.blocked.is_some() && !is_the_cure {
            true => format!("next: {}", globals.after_mending("the cause", &next)),
            false => format!("next: {next}"),
        }];
        match &self.ending.error {
            Some(Error::ChecksFailed(checks)) => {
                let edit = "  or correct the plan and apply it again";
                lines.extend((phase == Some(Phase::Baseline)).then(|| edit.to_owned()));
                lines.extend(waiver_hints(globals, &table, checks))
            }
            Some(Error::UnknownFiles(_)) => lines.extend(decision_hints(globals, &table)),
            _ => {}
        }
        if is_undo_refused {
            lines.push(format!("  or keep it: {}", status.next));
        } else if can_roll_back {
            let what = if status.amends.is_some() { "the amendment" } else { "it" };
            lines.push(format!("  or undo {what}: {rollback}"));
        }
        lines
    }

    /// None unless the command was refused because a newer ledger holds the table.
    fn way_without_the_newer_ledger(&self) -> Option<String> {
        match self.ending.error.as_ref()? {
            Error::OutOfDate { newer, .. } => {
                let command = if newer.is_retiring { "retire" } else { "rollback" };
                Some(self.globals.command(&[
                    command,
                    &self.table.to_string(),
                    "--newer-ledger-lost",
                ]))
            }
            Error::HeldByAnother { .. } => {
                Some("see \"The ledger\" in docs/recovery.md".to_owned())
            }
            _ => None,
        }
    }

    pub fn into_json(self) -> Value {
        let unstarted = || json!({ "table": self.table, "state": null });
        let mut report = self.status.as_ref().map_or_else(unstarted, |status| json!(status));
        let error = self.message().map(|message| ("error".to_owned(), json!(message)));
        let hint = self.ending.error.as_ref().map(|error| ("hint".to_owned(), json!(error.hint())));
        let Ending { fields, next, .. } = self.ending;
        let next = next.map(|next| ("next".to_owned(), json!(next)));
        for (field, value) in fields.into_iter().chain(error).chain(hint).chain(next) {
            report[field] = value;
        }
        report
    }
}

pub fn waiver_hints(globals: &Globals, table: &str, failed: &[Check]) -> Vec<String> {
    let hint = |check: &Check| {
        let waive = globals.command(&["waive", table, "--check", &check.to_string()]);
        format!("  or accept it: {waive} --evidence TEXT --risk TEXT")
    };
    failed.iter().filter(|check| check.can_be_waived()).map(hint).collect()
}
