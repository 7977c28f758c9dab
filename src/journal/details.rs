//! The `detail` of each event that has one. `docs/ledger.md` lists the fields.
//!
//! [`Finding`] and [`Waiver`] are two more. They are read back with the check's id as a `String`,
//! which only the migration's kind can turn into a [`Check`].

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use chrono::{DateTime, Utc};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{CaptureKey, Check, Compute, Finding, Inheritance, JournalError, Waiver, named};
use crate::ledger::{Event, Id, NewEntry, released};
use crate::warehouse::ObjectName;

/// The approved digest. It is None where the operator vouches for the run.
pub const APPROVAL: CaptureKey<Option<String>> = named!("approval", "approval");
/// The end of the observation window, by the server's clock.
pub const WINDOW_ENDS: CaptureKey<DateTime<Utc>> = named!("window_ends", "window_ends");
/// The operator's word that a newer ledger is lost.
pub const LOST_LEDGER: CaptureKey<LostLedger> = named!("lost_ledger", "newer ledger lost");

/// The baseline with the changes of others that a rollback is to keep. It replaces the first entry's.
pub const REVISED_BASELINE: CaptureKey<Value> = named!("revised_baseline", "revised baseline");

/// The reason why an object was not dropped.
pub fn kept(object: impl Display) -> CaptureKey<String> {
    named!("kept", "kept {}", object)
}

pub trait Detail: Serialize {
    const EVENT: Event;

    fn of(entry: &NewEntry) -> Result<Self, JournalError>
    where
        Self: DeserializeOwned,
    {
        Ok(Self::deserialize(&entry.detail)?)
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Started {
    pub migration: Option<Basis>,
    pub warnings: Vec<String>,
    /// What the survey found and chose, by name.
    pub facts: Vec<(String, String)>,
    pub rollback_sql: Vec<PlannedStep>,
    pub digest: Option<String>,
    pub approval: Option<String>,
    /// Read it with [`Self::only_copies`], since released ledgers lack it.
    pub only_copies: Option<bool>,
    /// The plan's, for the record to hold each waiver and sign-off against.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub approvers: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub amends: Option<Inheritance>,
}

/// All that is needed to finish or undo a migration.
#[derive(Clone, Serialize, Deserialize)]
pub struct Basis {
    pub plan_file: String,
    pub plan: String,
    /// Only the migration's kind knows its type.
    pub baseline: Value,
}

#[derive(Serialize, Deserialize)]
pub struct PlannedStep {
    #[serde(default)]
    pub phase: String,
    pub step: String,
    pub sql: Vec<String>,
}

impl Started {
    /// Whether the migration leaves the table as it was, and puts a copy beside it.
    pub fn only_copies(&self) -> bool {
        self.only_copies.unwrap_or_else(|| released::only_copies(&self.facts))
    }
}

/// One value that the journal keeps. A takeover has the same form.
#[derive(Debug, Serialize, Deserialize)]
pub struct Captured {
    capture_id: Option<Id>,
    /// Whether the marker must name this entry before the next change.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub milestone: bool,
    /// The value, under the words of its key.
    #[serde(flatten)]
    value: BTreeMap<String, Value>,
}

impl Captured {
    pub fn new<T: Serialize>(key: &CaptureKey<T>, value: &T) -> Result<Self, JournalError> {
        let value = [(key.words.to_string(), serde_json::to_value(value)?)].into();
        Ok(Self { capture_id: Some(key.id.clone()), milestone: false, value })
    }

    /// Fails if the key's words map to no id, since a run must not mistake the value for missing.
    pub fn id_and_value(&self) -> Result<(Id, &Value), JournalError> {
        let (words, value) = self.value.first_key_value().unzip();
        let words = words.map_or("", String::as_str);
        let id = self.capture_id.clone().or_else(|| released::capture(words));
        id.zip(value).ok_or_else(|| JournalError::unknown("capture", words))
    }
}

/// What the marker said of a ledger that had gone further than this one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LostLedger {
    pub marker: String,
    /// The name of a phase.
    pub reached: String,
    pub is_retiring: bool,
}

/// What became of a statement.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    pub result: OutcomeResult,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub query_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub milliseconds: Option<i64>,
    /// Snowflake's code for its refusal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sql_state: Option<String>,
    /// Whether no reply was recorded, so that a later look at the warehouse gave the result.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub probed: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OutcomeResult {
    Done,
    Failed,
    #[serde(rename = "not done")]
    NotDone,
    #[serde(rename = "partly done")]
    PartlyDone,
    #[default]
    Unknown,
}

impl Display for OutcomeResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One look at an observed migration.
#[derive(Serialize, Deserialize)]
pub struct Health<C = Check> {
    pub healthy: bool,
    pub checks: Vec<Finding<C>>,
    /// Problems that are not the new objects' fault, such as a rollback that has become harder.
    pub warnings: Vec<String>,
    pub stream: Option<StreamLife>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compute: Option<Compute>,
}

/// How long the stream that a rollback needs will last.
#[derive(Serialize, Deserialize)]
pub struct StreamLife {
    pub name: ObjectName,
    pub stale_after: DateTime<Utc>,
    /// Whole days.
    pub days_left: i64,
    /// What reads the stream, as the terminal calls it.
    #[serde(skip)]
    pub reader: &'static str,
}

#[derive(Serialize, Deserialize)]
pub struct SignOff {
    pub sign_off: Signature,
}

#[derive(Serialize, Deserialize)]
pub struct Signature {
    #[serde(default)]
    pub operator: String,
    pub reason: Option<String>,
}

/// A dress rehearsal on the account.
#[derive(Serialize, Deserialize)]
pub struct Rehearsed {
    pub passed: bool,
    /// That of the plan and the real table, as `plan` shows it.
    pub digest: String,
    /// The scratch schema.
    pub schema: String,
    /// What became of each command and behaviour, by its id.
    pub results: BTreeMap<String, String>,
}

impl Detail for Rehearsed {
    const EVENT: Event = Event::Rehearsed;
}

impl Detail for Started {
    const EVENT: Event = Event::Started;
}

impl Detail for Captured {
    const EVENT: Event = Event::Captured;
}

impl Detail for Outcome {
    const EVENT: Event = Event::Outcome;
}

impl<C: Serialize> Detail for Finding<C> {
    const EVENT: Event = Event::Check;
}

impl<C: Serialize> Detail for Waiver<C> {
    const EVENT: Event = Event::Waiver;
}

impl<C: Serialize> Detail for Health<C> {
    const EVENT: Event = Event::Health;
}

impl Detail for SignOff {
    const EVENT: Event = Event::SignOff;
}
