//! What any amendment records of the migration before it, and the steps that follow from that.

use std::time::Duration;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::refresh::{Schedule, SetSchedule};
use super::{Discard, DropOwned, Leftover, OpenWindow, Owned, Stamp};
use crate::catalog::{self, Kind, Scope};
use crate::engine::{Context, Probe, Step, Steps};
use crate::error::Result;
use crate::journal::{StepName, named};
use crate::steps;
use crate::warehouse::{ObjectName, literal};

/// Part of an amendment's baseline. `B` is its kind's type of baseline.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Amends<B> {
    /// The plan, baseline and stamp of the migration before it, to which a rollback returns.
    pub plan: String,
    pub baseline: Box<B>,
    pub stamp: Stamp,
    /// The comment of that migration's marker. None if it is retired, and so has none.
    pub marker: Option<String>,
    /// The earliest that the amendment's own window may end.
    pub window_ends: Option<DateTime<Utc>>,
    /// That of its dynamic table. None if that is gone.
    pub schedule: Option<Schedule>,
    /// How the warehouse differed from the plan, in words.
    pub changes: Vec<String>,
    /// False if it changes the objects in place.
    pub rebuilds: bool,
}

impl<B> Amends<B> {
    /// New objects are observed for as long as the plan says. No window ends sooner than it would have.
    pub fn open_window(&self, observe: Duration) -> OpenWindow {
        let length = if self.rebuilds { observe } else { Duration::ZERO };
        OpenWindow { length, not_before: self.window_ends }
    }

    pub fn set_schedule(&self, table: Owned, wanted: Schedule) -> Steps {
        let Some(found) = self.schedule.clone() else { return Steps::new() };
        steps![SetSchedule { table, found, wanted }]
    }

    /// A dynamic table that the amendment has resumed goes on running.
    pub fn restore_schedule(&self, table: Owned, set: Schedule) -> Steps {
        let Some(wanted) = self.schedule.clone() else { return Steps::new() };
        let wanted = Schedule { is_active: false, ..wanted };
        steps![SetSchedule { table, found: set, wanted }]
    }

    /// The last step of a rollback.
    pub fn release(&self, marker: Owned) -> Steps {
        match self.marker.clone() {
            Some(comment) => steps![HandBack { marker, comment }],
            None => steps![DropOwned(marker)],
        }
    }
}

/// Gives the marker back to the migration that was amended.
struct HandBack {
    marker: Owned,
    comment: String,
}

#[async_trait]
impl Step for HandBack {
    fn name(&self) -> StepName {
        named!("hand_back", "give the table back to the migration before")
    }

    fn preview(&self) -> Vec<String> {
        vec![format!("ALTER TABLE {} SET COMMENT = {}", self.marker.name, literal(&self.comment))]
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let found = catalog::objects(cx.client, Scope::Named(&self.marker.name)).await?.pop();
        let comment = found.and_then(|marker| marker.comment).unwrap_or_default();
        let is_ours = comment.contains(self.marker.stamp.as_str());
        Ok(if is_ours { Probe::Change(self.preview()) } else { Probe::Done })
    }
}

/// What the amendments of a table have made of its first migration.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Descent {
    /// The stamp of the first migration, and the time of its baseline.
    pub origin: Stamp,
    pub began_at: DateTime<Utc>,
    /// Whether what the first migration kept for a rollback has been retired.
    pub is_origin_retired: bool,
    /// The stamp on the objects that readers get. None for that of the migration itself.
    pub built_by: Option<Stamp>,
    /// The time of the baseline of the migration that built them.
    pub built_at: DateTime<Utc>,
    /// 1 if those objects have their usual names, and otherwise the number after each.
    pub generation: u32,
    /// The objects that amendments have replaced and kept, in the order in which to drop them.
    pub superseded: Vec<Owned>,
}

impl Descent {
    /// That of a migration that amends none.
    pub fn first(stamp: &Stamp, taken_at: DateTime<Utc>) -> Self {
        Self {
            origin: stamp.clone(),
            began_at: taken_at,
            is_origin_retired: false,
            built_by: None,
            built_at: taken_at,
            generation: 1,
            superseded: Vec::new(),
        }
    }

    /// That of an amendment which keeps the objects of this migration, whose stamp is `stamp`.
    pub fn keeping(&self, stamp: &Stamp, is_retired: bool) -> Self {
        Self {
            is_origin_retired: self.is_origin_retired || is_retired,
            built_by: Some(self.built_by.as_ref().unwrap_or(stamp).clone()),
            superseded: if is_retired { Vec::new() } else { self.superseded.clone() },
            ..self.clone()
        }
    }

    /// The same for an amendment that builds new objects beside the `old` ones.
    pub fn replacing(self, old: Vec<Owned>, generation: u32, built_at: DateTime<Utc>) -> Self {
        let superseded = [old, self.superseded].concat();
        Self { built_by: None, built_at, generation, superseded, ..self }
    }

    /// The steps that drop the superseded objects, unless others have come to use them.
    pub fn discard_the_superseded(&self) -> Steps {
        let discard = |object: &Owned| Discard {
            name: object.name.clone(),
            what: Leftover::Owned(object.clone()),
            baseline: self.built_at,
            moved: Vec::new(),
        };
        self.superseded.iter().flat_map(|object| steps![discard(object)]).collect()
    }

    pub fn superseded_names(&self) -> impl Iterator<Item = ObjectName> {
        self.superseded.iter().map(|object| object.name.clone())
    }

    /// What `plan` says of the superseded objects.
    pub fn facts(&self) -> impl Iterator<Item = (&'static str, String)> {
        self.superseded.iter().map(|Owned { name, kind, .. }| {
            let cost = if *kind == Kind::DynamicTable { ", and goes on refreshing" } else { "" };
            ("kept", format!("{} stays until retirement{cost}", name.name))
        })
    }
}

/// The name that an object has in this generation.
pub fn of_generation(name: ObjectName, generation: u32) -> ObjectName {
    if generation == 1 { name } else { name.with_suffix(&format!("_{generation}")) }
}
