//! Appends one table's entries to the ledger, each signed with who acted.

use serde_json::{Value, json};
use tokio::time::Instant;
use uuid::Uuid;

use super::{Capture, Replay};
use crate::error::Result;
use crate::journal::{
    AMENDED_BY, Detail, Outcome, OutcomeResult, Phase, Rules, Started, StepName, failure_of,
};
use crate::ledger::{Actor, Event, Halt, Ledger, NewEntry, Standing};
use crate::warehouse::{Client, ObjectName, WarehouseError};

pub struct Journal<'a> {
    ledger: &'a Ledger,
    pub client: &'a Client,
    operator: &'a str,
    pub table: ObjectName,
    /// None until a migration starts: a refusal to start one belongs to the table alone.
    pub migration: Option<Uuid>,
    pub replay: Replay,
    last_event: Option<Event>,
}

impl NewEntry {
    pub fn in_step(self, step: &StepName) -> Self {
        Self { step: Some(step.to_string()), step_id: Some(step.id.clone()), ..self }
    }
}

impl<'a> Journal<'a> {
    pub fn new(
        ledger: &'a Ledger,
        client: &'a Client,
        operator: &'a str,
        table: &ObjectName,
    ) -> Self {
        Self {
            ledger,
            client,
            operator,
            table: table.clone(),
            migration: None,
            replay: Replay::default(),
            last_event: None,
        }
    }

    /// Turns to the migration `id`, and replays what is recorded of it.
    pub async fn open(&mut self, id: Uuid, rules: &'static Rules) -> Result<()> {
        self.migration = Some(id);
        self.replay = Replay::read(self.ledger, id, rules).await?;
        for earlier in self.ledger.migration_ids(&self.table).await? {
            if earlier != id {
                self.replay.inherit(self.ledger, earlier).await?;
            }
        }
        Ok(())
    }

    /// Turns to a new migration, and journals its start. An amendment is noted in the journal of the
    /// migration that it amends, too.
    pub async fn start(
        &mut self,
        id: Uuid,
        rules: &'static Rules,
        started: &Started,
        summary: String,
    ) -> Result<()> {
        let note = Capture::new(&AMENDED_BY, format!("amended by the migration {id}"), &Some(id))?;
        let note = self.entry_of_capture(&note);
        self.open(id, rules).await?;
        self.replay.amends = started.amends.as_ref().map(|inheritance| inheritance.migration);
        let standing = self.standing(Phase::Baseline, None);
        let start = NewEntry { standing, ..self.entry_of(started, summary) };
        if self.replay.amends.is_none() {
            return self.append(start).await;
        }
        let [_, start] = self.ledger.append_together([note, start]).await?;
        self.replay.absorb(&start)
    }

    /// Journals a move. The end of an amendment's rollback puts the migration before it back in the
    /// catalogue, in the same transaction, so that the table is never taken for unmigrated.
    pub async fn move_to(&mut self, next: Phase, summary: String) -> Result<()> {
        let standing = self.standing(next, None);
        let transition = NewEntry { standing, ..self.entry(Event::Transition, summary) };
        let Some(amended) = self.replay.amends.filter(|_| next == Phase::RolledBack) else {
            return self.append(transition).await;
        };
        let mut earlier = Self::new(self.ledger, self.client, self.operator, &self.table);
        earlier.open(amended, self.replay.rules).await?;
        let note = Capture::new(&AMENDED_BY, "its amendment is rolled back".to_owned(), &None)?;
        let standing = earlier.standing(earlier.replay.phase(), earlier.replay.halt());
        let note = NewEntry { standing, ..earlier.entry_of_capture(&note) };
        let [transition, _] = self.ledger.append_together([transition, note]).await?;
        self.replay.absorb(&transition)
    }

    /// Whether this run's last entry says why it ended.
    pub fn has_recorded_a_stop(&self) -> bool {
        self.last_event == Some(Event::Stopped)
    }

    /// An entry in the present phase, for an event that has no detail.
    pub fn entry(&self, event: Event, summary: impl Into<String>) -> NewEntry {
        let login = &self.client.login;
        NewEntry {
            table: self.table.clone(),
            migration: self.migration,
            phase: self.replay.phase().to_string(),
            event,
            step: None,
            step_id: None,
            sql: None,
            summary: summary.into(),
            detail: Value::Null,
            standing: None,
            actor: Actor {
                account: login.account.clone(),
                user: login.user.clone(),
                role: self.client.role().as_str().to_owned(),
                ..Actor::on_this_host(self.operator)
            },
        }
    }

    /// An entry in the present phase, for the event that `detail` describes.
    pub fn entry_of<D: Detail>(&self, detail: &D, summary: impl Into<String>) -> NewEntry {
        NewEntry { detail: json!(detail), ..self.entry(D::EVENT, summary) }
    }

    pub fn entry_of_capture(&self, capture: &Capture) -> NewEntry {
        NewEntry { event: capture.event, ..self.entry_of(&capture.detail, &capture.summary) }
    }

    /// Journals the intent, executes, and journals the outcome.
    pub async fn send(&mut self, step: &StepName, sql: String) -> Result<()> {
        let intent = self.entry(Event::Intent, step.to_string()).in_step(step);
        self.append(NewEntry { sql: Some(sql.clone()), ..intent }).await?;
        let started = Instant::now();
        let result = self.client.change(&sql).await;
        let milliseconds = started.elapsed().as_millis().try_into().ok();
        let failed = Outcome { result: OutcomeResult::Failed, ..Outcome::default() };
        let (summary, outcome) = match &result {
            Ok(rows) => {
                let (result, query_id) = (OutcomeResult::Done, rows.query_id.clone());
                (
                    result.to_string(),
                    Outcome { result, query_id, milliseconds, ..Outcome::default() },
                )
            }
            // The intent stays open, and the next run resolves it.
            Err(WarehouseError::OutcomeUnknown(_)) => return Ok(result.map(drop)?),
            Err(error @ WarehouseError::Sql(refusal)) => (
                format!("failed: {}", error.without_values()),
                Outcome {
                    query_id: refusal.query_id.clone(),
                    milliseconds,
                    code: Some(refusal.code.clone()),
                    sql_state: Some(refusal.sql_state.clone()),
                    ..failed
                },
            ),
            Err(error) => (format!("failed: {error}"), failed),
        };
        let outcome = self.entry_of(&outcome, summary).in_step(step);
        self.append(NewEntry { sql: Some(sql), ..outcome }).await?;
        Ok(result.map(drop)?)
    }

    pub fn standing(&self, phase: Phase, halt: Option<Halt>) -> Option<Standing> {
        let replay = &self.replay;
        self.migration.map(|_| Standing {
            kind: replay.rules.kind.to_owned(),
            state: phase.to_string(),
            halt,
            window_ends: replay.window_ends(),
            signed_off: replay.is_signed_off,
            warnings: if phase.is_migrated() { replay.warnings.clone() } else { Vec::new() },
            amends: replay.amends,
        })
    }

    /// Appends `entry` to a migration at rest, with the standing that results from it.
    pub async fn append_and_restate(&mut self, entry: NewEntry) -> Result<()> {
        self.replay.absorb_content(&entry, chrono::Utc::now())?;
        let standing = self.standing(self.replay.phase(), self.replay.halt());
        self.append(NewEntry { standing, ..entry }).await
    }

    /// Journals the end of a run of checks on an observed migration, with the resulting standing.
    pub async fn record_standing(&mut self, done: &str) -> Result<()> {
        let summary = match self.replay.faults() {
            none if none.is_empty() => format!("{done}: no check failed"),
            some => format!("{done}: {}", failure_of(&some)),
        };
        self.append_and_restate(self.entry(Event::Stopped, summary)).await
    }

    pub async fn append(&mut self, entry: NewEntry) -> Result<()> {
        self.last_event = Some(entry.event);
        self.replay.absorb(&self.ledger.append(entry).await?)
    }
}
