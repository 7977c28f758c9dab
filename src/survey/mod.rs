//! What every kind of migration looks at before it starts.
//!
//! A survey changes nothing, and goes on after a refusal so that the operator sees them all at
//! once.

mod access;
mod amendment;
mod automation;
mod dependants;
mod downstream;
mod governance;
mod surroundings;
mod way_back;

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Deref;

use chrono::{DateTime, Utc};
use serde::Serialize;
use serde_json::{Value, json};

pub use self::access::Needs;
pub use self::amendment::{Changes, Predecessor, Proposal};
use crate::catalog::{self, Grants};
use crate::error::{Error, Result};
use crate::plan::Common;
use crate::secrets;
use crate::warehouse::{Client, WarehouseError};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Refusal,
    Warning,
}

#[derive(Clone, Debug, Serialize)]
pub struct Note {
    pub level: Level,
    pub topic: &'static str,
    pub text: String,
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.topic, self.text)
    }
}

/// What has to happen before a survey, where an earlier attempt has left its traces.
#[derive(Default)]
pub struct Opening {
    /// Statements that give the table its name back.
    pub repairs: Vec<String>,
    /// Why there is nothing to do after those.
    pub verdict: Option<String>,
    /// Whether the copy that the attempt has left is to be used.
    pub adopts: bool,
}

pub struct Assessment<Baseline> {
    /// Refusals first.
    pub notes: Vec<Note>,
    /// None if too little could be read to say what would be done.
    pub baseline: Option<Baseline>,
}

impl<Baseline: Serialize> Assessment<Baseline> {
    /// With the baseline as the ledger will hold it.
    pub fn stored(self) -> Assessment<Value> {
        Assessment { notes: self.notes, baseline: self.baseline.map(|baseline| json!(baseline)) }
    }
}

/// Each kind adds its own methods, for its own type of plan.
pub struct Survey<'a, P> {
    pub client: &'a Client,
    pub plan: &'a P,
    pub notes: Vec<Note>,
}

impl<'a, P: Deref<Target = Common>> Survey<'a, P> {
    pub fn new(client: &'a Client, plan: &'a P) -> Self {
        Self { client, plan, notes: Vec::new() }
    }

    /// Whether the session now acts as the plan's owner.
    pub async fn become_the_owner(&mut self) -> Result<bool> {
        let (owner, client) = (&self.plan.owner, self.client);
        let doing = format!("using the role {owner}");
        Ok(self.attempt("owner", &doing, client.act_as(owner).await)?.is_some())
    }

    /// Turns to the plan's warehouse, and gives the server's time, which must be in the window.
    pub async fn start_the_clock(&mut self) -> Result<DateTime<Utc>> {
        let (client, plan) = (self.client, self.plan);
        self.attempt(
            "warehouse",
            &format!("using the warehouse {}", plan.warehouse),
            client.use_warehouse(&plan.warehouse).await,
        )?;
        let taken_at = client.now().await?;
        if !plan.window.contains(taken_at) {
            self.refuse(
                "window",
                format!(
                    "it is {taken_at}, outside the plan's window ({}); wait for it, or change it",
                    plan.window
                ),
            );
        }
        Ok(taken_at)
    }

    /// Ends the survey, and refuses a baseline that holds a credential. Code that is only recorded
    /// has been masked by now, so any credential that is left would have to be sent again.
    pub fn conclude<B: Serialize>(mut self, baseline: Option<B>) -> Assessment<B> {
        if self.client.has_only_one_role() {
            let role = self.client.role();
            let text = format!(
                "this sign-in has no role but {role}, so a task, stream, pipe or dynamic table that \
                 {role} cannot see has not been looked at; run `plan` once as a user who sees them all"
            );
            self.warn("dependents", text);
        }
        let exposed = BTreeSet::from_iter(secrets::lines_with_one(&json!(baseline)));
        for line in &exposed {
            let text = format!(
                "`{line}` holds a credential. The migration or its rollback would have to send that \
                 text again, and the journal may not hold it; take the credential out"
            );
            self.refuse("credentials", text);
        }
        let baseline = baseline.filter(|_| exposed.is_empty());
        self.notes.sort_by_key(|note| note.level);
        Assessment { notes: self.notes, baseline }
    }

    /// Fails if anything was refused. Use it for a second look, after the migration has started.
    pub fn require_no_refusal(self) -> Result<()> {
        let refusals = self.notes.iter().filter(|note| note.level == Level::Refusal);
        match refusals.map(|note| format!("\n  {note}")).collect::<String>() {
            none if none.is_empty() => Ok(()),
            some => Err(Error::refused(format!("since the baseline, this has come up:{some}"))),
        }
    }

    pub fn refuse(&mut self, topic: &'static str, text: impl Into<String>) {
        self.notes.push(Note { level: Level::Refusal, topic, text: text.into() });
    }

    /// Whether anything is refused that waiting for the window would not mend.
    pub fn is_refused_for_good(&self) -> bool {
        self.notes.iter().any(|note| note.level == Level::Refusal && note.topic != "window")
    }

    pub fn has_refused(&self, topic: &str) -> bool {
        self.notes.iter().any(|note| note.topic == topic && note.level == Level::Refusal)
    }

    pub fn warn(&mut self, topic: &'static str, text: impl Into<String>) {
        self.notes.push(Note { level: Level::Warning, topic, text: text.into() });
    }

    /// Turns a refusal by the warehouse into one of ours, so that the survey can go on.
    pub fn attempt<T>(
        &mut self,
        topic: &'static str,
        doing: &str,
        result: Result<T, impl Into<Error>>,
    ) -> Result<Option<T>> {
        match result.map_err(Into::into) {
            Ok(value) => return Ok(Some(value)),
            Err(error @ Error::Warehouse(WarehouseError::Sql(_))) => {
                self.refuse(topic, format!("{doing} failed: {}", error.without_values()))
            }
            Err(Error::Refused(reason)) => self.refuse(topic, reason.to_string()),
            Err(error) => return Err(error),
        }
        Ok(None)
    }

    pub async fn grants_on(
        &self,
        kind: impl fmt::Display,
        name: impl fmt::Display,
    ) -> Result<Grants> {
        Ok(catalog::grants_on(self.client, &format!("{kind} {name}"), &self.plan.table.database)
            .await?)
    }
}
