//! What every kind looks at before it amends a migration.

use std::ops::Deref;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use serde::Serialize;
use serde_json::Value;

use super::{Assessment, Survey};
use crate::catalog::{self, Kind, Scope, Users};
use crate::engine::{Bequest, Context, Replay};
use crate::error::Result;
use crate::journal::{Check, Phase, Status};
use crate::plan::Common;
use crate::steps::refresh::{self, Schedule};
use crate::steps::{Amends, Marker, Owned, Stamp, WatchedDefinitions};
use crate::warehouse::{ObjectName, list};

/// A migration that is in `observe` or retired, and that a plan may amend.
pub struct Predecessor<'a> {
    pub stamp: Stamp,
    pub replay: &'a Replay,
}

impl Predecessor<'_> {
    pub fn is_retired(&self) -> bool {
        self.replay.phase() == Phase::Retired
    }
}

/// How a migrated table differs from its plan, and the amendment that would mend that.
pub struct Proposal {
    /// In words. With none, there is nothing to amend and no baseline.
    pub changes: Vec<String>,
    pub assessment: Assessment<Value>,
    pub bequest: Bequest,
}

/// The ways in which a table differs from its plan.
#[derive(Default)]
pub struct Changes {
    pub words: Vec<String>,
    /// Whether one of them cannot be mended in place.
    pub rebuilds: bool,
    /// By how much the plan lengthens the observation that is under way.
    longer_window: TimeDelta,
}

impl Changes {
    pub fn in_place(&mut self, change: String) {
        self.words.push(change);
    }

    pub fn by_rebuilding(&mut self, change: String) {
        self.rebuilds = true;
        self.words.push(change);
    }

    /// Notes that the plan's `key` is now `wanted`, if readers get `present`.
    pub fn of_a_definition(&mut self, key: &str, [present, wanted]: [String; 2]) {
        if present != wanted {
            self.by_rebuilding(format!("`{key}` is {present}, and the plan says {wanted}"));
        }
    }

    /// Notes a key that decides only how the table is checked.
    pub fn of_a_setting(&mut self, key: &str, differs: bool) {
        if differs {
            self.in_place(format!("the plan's `{key}` has been edited"));
        }
    }
}

impl<P: Deref<Target = Common>> Survey<'_, P> {
    /// Refuses a table that is migrated already, by a migration that this ledger does not have.
    pub async fn refuse_another_migrations_view(&mut self) -> Result<bool> {
        let (client, name) = (self.client, &self.plan.table);
        let family = catalog::objects(client, Scope::Family(name)).await?;
        if !family.iter().any(|object| object.name == *name && object.kind == Kind::View) {
            return Ok(false);
        }
        let view = catalog::views(client, Scope::Named(name)).await?.pop();
        let Some(stamp) = view.and_then(|view| Stamp::within(&view.text)) else { return Ok(false) };
        let text = format!(
            "{name} is the view of `{}`, which this ledger cannot amend; pass that migration's ledger with --ledger",
            stamp.as_str()
        );
        self.refuse("table", text);
        Ok(true)
    }

    /// Ends the survey. A table that could not be read never counts as being up to its plan.
    pub fn propose<B: Serialize>(
        self,
        Changes { mut words, .. }: Changes,
        baseline: Option<B>,
        bequest: Bequest,
    ) -> Proposal {
        if words.is_empty() && self.is_refused_for_good() {
            words.push("it could not be compared with the plan".to_owned());
        }
        let mut assessment = self.conclude(baseline).stored();
        assessment.notes.retain(|_| !words.is_empty());
        Proposal { changes: words, assessment, bequest }
    }

    /// Compares the keys of every kind with the `earlier` plan's, and the dynamic table's schedule with
    /// the plan's. Gives that schedule, unless the table is gone.
    pub async fn compare_with_the_plan(
        &mut self,
        (earlier, predecessor): (&Common, &Predecessor<'_>),
        (table, lag): (&Owned, Duration),
        changes: &mut Changes,
    ) -> Result<Option<Schedule>> {
        let plan = self.plan;
        self.refuse_an_edit("owner", plan.owner != earlier.owner, changes);
        changes.of_a_setting("readers", plan.readers != earlier.readers);
        changes.of_a_setting("approvers", plan.approvers != earlier.approvers);
        changes.of_a_setting("files", plan.files != earlier.files);
        changes.of_a_setting("read_cost", plan.read_cost != earlier.read_cost);
        if !predecessor.is_retired() && plan.observe > earlier.observe {
            changes.in_place("the plan's `observe` is longer".to_owned());
            changes.longer_window =
                TimeDelta::from_std(plan.observe - earlier.observe).unwrap_or(TimeDelta::MAX);
        }
        if !table.exists(self.client).await? {
            changes.by_rebuilding(format!("{} is gone", table.name.name));
            return Ok(None);
        }
        let found = Schedule::of(&refresh::read(self.client, table).await?);
        let wanted = Schedule::new(lag, &plan.warehouse);
        for difference in found.differences_from(&wanted) {
            changes.in_place(format!("{} {difference}", table.name.name));
        }
        Ok(Some(found))
    }

    /// Refuses a new value for a key that is settled once a table is migrated.
    pub fn refuse_an_edit(&mut self, key: &'static str, differs: bool, changes: &mut Changes) {
        changes.of_a_setting(key, differs);
        if differs {
            self.refuse(key, "no amendment can change this key; put its old value back");
        }
    }

    /// Records what a rollback of the amendment returns to.
    pub async fn record_the_predecessor<B>(
        &mut self,
        predecessor: &Predecessor<'_>,
        baseline: B,
        schedule: Option<Schedule>,
        changes: &Changes,
    ) -> Result<Amends<B>> {
        let (table, replay) = (&self.plan.table, predecessor.replay);
        if predecessor.is_retired() {
            Marker::require_none(self.client, table).await?;
            self.require_native_tables_by_default().await?;
        }
        let marker = catalog::objects(self.client, Scope::Named(&Marker::name(table))).await?.pop();
        if let Some(other) = marker.as_ref().filter(|_| predecessor.is_retired()) {
            let text =
                format!("the amendment needs the name {}; rename or drop {other}", other.name);
            self.refuse("names", text);
        }
        Ok(Amends {
            plan: replay.basis()?.plan.clone(),
            baseline: baseline.into(),
            stamp: predecessor.stamp.clone(),
            marker: marker.and_then(|marker| marker.comment),
            window_ends: replay.window_ends().map(|ends| {
                ends.checked_add_signed(changes.longer_window).unwrap_or(DateTime::<Utc>::MAX_UTC)
            }),
            schedule,
            changes: changes.words.clone(),
            rebuilds: changes.rebuilds,
        })
    }

    /// An amendment records the definitions afresh, so the operator must see what it accepts.
    pub async fn warn_of_drift(
        &mut self,
        definitions: WatchedDefinitions,
        predecessor: &Predecessor<'_>,
    ) -> Result<()> {
        let cx = Context { client: self.client, replay: predecessor.replay };
        let drift = definitions.drift(cx).await.ok();
        if let Some(drift) = drift.filter(|drift| drift.status == Status::Failed) {
            let facts = list(drift.faults.keys());
            self.warn(
                Check::DRIFT.id,
                format!("these changes will no longer count as drift: {facts}"),
            );
        }
        Ok(())
    }

    /// The first generation in which none of the `names` is taken or `reserved`.
    pub async fn free_generation(
        &self,
        names: impl Fn(u32) -> Vec<ObjectName>,
        reserved: &[ObjectName],
    ) -> Result<u32> {
        let family = catalog::objects(self.client, Scope::Family(&self.plan.table)).await?;
        let taken = Vec::from_iter(family.iter().map(|object| &object.name).chain(reserved));
        let is_free = |generation: &u32| names(*generation).iter().all(|it| !taken.contains(&it));
        Ok((1..).find(is_free).unwrap_or(1))
    }

    /// Warns of others' objects that read one of the `old` ones directly, and so miss the amendment.
    pub fn warn_of_the_users_of(&mut self, old: &[ObjectName], users: &Users, ours: &[ObjectName]) {
        let table = &self.plan.table;
        for name in old {
            let others = users.naming(name).into_iter();
            for (kind, user, _) in others.filter(|it| it.1 != table && !ours.contains(it.1)) {
                let text = format!(
                    "the {kind} {user} uses {name}, which is replaced; point it at {table}"
                );
                self.warn("dependents", text);
            }
        }
    }

    pub fn refuse_streams_on_the_view(&mut self, users: &Users) {
        let name = &self.plan.table;
        let views = users.with_views_over(vec![name.clone()]);
        for stream in users.streams_on(&views) {
            let text = format!(
                "the stream {} reads {name}, and would go stale as that view is replaced; drop it",
                stream.name
            );
            self.refuse("streams", text);
        }
    }
}
