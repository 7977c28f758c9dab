//! What the journal holds.

use std::fmt;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use super::Id;
use crate::secrets;
use crate::warehouse::ObjectName;

/// The phase of every entry that `insert` makes.
pub const LOAD_PHASE: &str = "load";

/// The phase of a dress rehearsal's entry.
pub const REHEARSAL_PHASE: &str = "rehearsal";

#[derive(Clone, Debug, Serialize)]
pub struct Entry {
    pub seq: i64,
    pub at: DateTime<Utc>,
    #[serde(flatten)]
    pub record: NewEntry,
    pub hash: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct NewEntry {
    pub table: ObjectName,
    /// None for a refusal to start one, a rehearsal and a load.
    pub migration: Option<Uuid>,
    pub phase: String,
    pub event: Event,
    /// The step's words, for people. Code goes by `step_id`.
    pub step: Option<String>,
    pub step_id: Option<Id>,
    pub sql: Option<String>,
    /// For people; `detail` is for programs.
    pub summary: String,
    pub detail: Value,
    /// Where the migration stands from this entry on, if that has changed.
    pub standing: Option<Standing>,
    #[serde(flatten)]
    pub actor: Actor,
}

impl NewEntry {
    /// Masks all but `detail`, from which a run may have to rebuild its statements.
    pub(super) fn mask_its_words(&mut self) {
        let halt = self.standing.as_mut().and_then(|standing| standing.halt.as_mut());
        let reason = halt.and_then(|halt| match halt {
            Halt::Blocked(reason) | Halt::Unhealthy(reason) => Some(reason),
            Halt::Until | Halt::Interrupted => None,
        });
        for text in self.sql.iter_mut().chain(reason).chain([&mut self.summary]) {
            *text = secrets::masked(text);
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Actor {
    pub operator: String,
    pub account: String,
    pub user: String,
    pub role: String,
    pub host: String,
    pub version: String,
}

impl Actor {
    /// With no Snowflake login.
    pub fn on_this_host(operator: &str) -> Self {
        Self {
            operator: operator.to_owned(),
            account: String::new(),
            user: String::new(),
            role: String::new(),
            host: whoami::fallible::hostname().unwrap_or_else(|_| "unknown".to_owned()),
            version: env!("CARGO_PKG_VERSION").to_owned(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Started,
    Resumed,
    Captured,
    Intent,
    Outcome,
    Waited,
    Check,
    Waiver,
    Health,
    SignOff,
    Takeover,
    Transition,
    Stopped,
    Refused,
    Rehearsed,
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    pub kind: String,
    pub state: String,
    /// None while it runs, at rest, and after a crash.
    pub halt: Option<Halt>,
    /// The end of the observation window, once that is open.
    #[serde(default)]
    pub window_ends: Option<DateTime<Utc>>,
    #[serde(default)]
    pub signed_off: bool,
    /// The warnings of the last health sample, while the migration is observed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// The migration that this one amends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub amends: Option<Uuid>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Halt {
    /// It went as far as `--until` asked.
    Until,
    Interrupted,
    Blocked(String),
    /// The last health sample has a fault.
    Unhealthy(String),
}

/// A line of the catalogue.
#[derive(Clone, Debug)]
pub struct Migration {
    pub id: Uuid,
    pub table: ObjectName,
    pub standing: Standing,
    pub since: DateTime<Utc>,
    /// When `suspend` made its first change.
    pub suspended_at: Option<DateTime<Utc>>,
    pub loads_stopped_since: Option<DateTime<Utc>>,
}
