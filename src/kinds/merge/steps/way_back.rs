//! Handing the work back to the task: its table gets the rows that readers have, and its stream gets
//! just the changes that those rows lack.
//!
//! Replaying the task's own backlog would not do, since what a statement makes of several changes
//! depends on how they are batched.

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::name::Holder;
use crate::catalog::{self, Grant, Grants, REFRESH_MEMORY, Scope, Stream, refresh_history};
use crate::engine::{Capture, Context, Probe, Step};
use crate::error::{Error, Mismatch, Result};
use crate::journal::{CaptureKey, Finding, Status, StepName, named};
use crate::kinds::merge::sql::at_time;
use crate::kinds::merge::{Migration, check};
use crate::steps::refresh;
use crate::warehouse::{Client, instant, unless_refused};

const MOVE: CaptureKey<Move> = named!("stream_moved", "where the stream starts again");
const COPY_BACK: StepName = named!("copy_back", "give the table the rows that readers have");

/// A replacement of the task's stream that is about to be sent.
#[derive(Serialize, Deserialize)]
struct Move {
    /// None if the dynamic table has merged nothing.
    merged_until: Option<DateTime<Utc>>,
    /// By the server's clock. A stream that is older has not been moved.
    asked_at: DateTime<Utc>,
    /// Those that the stream had before any move.
    grants: Grants,
}

/// Where the stream stands, against the rows that readers have.
struct Position {
    merged_until: Option<DateTime<Utc>>,
    stream: Option<Stream>,
    last_move: Option<Move>,
    baseline_at: DateTime<Utc>,
}

impl Position {
    /// Whether the stream holds exactly the changes that readers lack.
    fn is_right(&self) -> bool {
        let Some(stream) = self.stream.as_ref().filter(|stream| !stream.stale) else {
            return false;
        };
        let last_move = self.last_move.as_ref().filter(|it| it.asked_at <= stream.created_on);
        match self.merged_until {
            None => last_move.is_some() || stream.created_on <= self.baseline_at,
            until => last_move.is_some_and(|it| it.merged_until == until),
        }
    }
}

impl Migration {
    /// The instant up to which readers have the changes. None if they have the table's own rows.
    pub async fn merged_until(&self, client: &Client) -> Result<Option<DateTime<Utc>>> {
        if self.holder(client).await? != Holder::Merged {
            return Ok(None);
        }
        // The backfill has a data timestamp too, and has none of the changes before it.
        let table = refresh::read(client, &self.dynamic_table()).await?;
        let sql = format!(
            "SELECT COUNT(*) AS REFRESHES FROM {} WHERE STATE = 'SUCCEEDED' AND REFRESH_TRIGGER <> 'CREATION'",
            refresh_history(&table.name)
        );
        if client.glance(&sql).await?.single()?.count("REFRESHES")? > 0 {
            return Ok(table.data_timestamp);
        }
        if client.now().await? - table.created_on < REFRESH_MEMORY {
            return Ok(None);
        }
        let has_refreshed =
            table.has_a_lag() || !self.compare_with_the_original(client).await?.equal;
        Ok(table.data_timestamp.filter(|_| has_refreshed))
    }

    async fn position(&self, cx: Context<'_>) -> Result<Position> {
        Ok(Position {
            merged_until: self.merged_until(cx.client).await?,
            stream: self.tasks_stream(cx.client).await?,
            last_move: cx.replay.captured(&MOVE)?,
            baseline_at: self.baseline.taken_at,
        })
    }

    pub async fn tasks_stream(&self, client: &Client) -> Result<Option<Stream>> {
        let found = catalog::streams(client, Scope::Named(&self.shape().stream.name));
        Ok(client.with_every_role(found).await?.pop())
    }

    /// Whether the account can still give the landing table's changes after `since`.
    pub async fn has_changes_since(
        &self,
        client: &Client,
        since: Option<DateTime<Utc>>,
    ) -> Result<bool> {
        let Some(since) = since else { return Ok(false) };
        let at = instant(since);
        let changes = self.shape().changes(&format!("{} END (TIMESTAMP => {at})", at_time(&at)));
        let read = client.glance(&format!("SELECT COUNT(*) FROM {changes}")).await;
        Ok(unless_refused(read)?.is_some())
    }

    /// The checks `backlog` and `original`, as far as the rollback still depends on them.
    pub async fn check_the_way_back(&self, cx: Context<'_>) -> Result<Vec<Finding>> {
        let (position, shape) = (self.position(cx).await?, self.shape());
        let since = position.merged_until;
        let is_readable = position.is_right() || self.has_changes_since(cx.client, since).await?;
        let start = since.map_or("the task's last run".to_owned(), |since| since.to_string());
        let examined = format!("the changes to {} since {start}", shape.landing.name());
        let fault = named!(
            "backlog_lost",
            "the account no longer gives them; a waiver lets the task go on without them, for you to merge by hand"
        );
        let backlog = Finding::new(check::BACKLOG, examined, json!({ "merged_until": since }));
        let mut findings = vec![backlog.fault_if(!is_readable, fault)];
        if since.is_some() && cx.replay.sent_in(&COPY_BACK.id).is_empty() {
            let original = self.check_the_original(cx).await?;
            // If the rows are the same by now, the copy overwrites nothing.
            let is_moot = original.status == Status::Failed
                && self.compare_with_the_original(cx.client).await?.equal;
            findings.extend((!is_moot).then_some(original));
        }
        Ok(findings)
    }
}

/// Repeats the checks that let the rollback begin, since it may be resumed days later.
pub struct CheckTheWayBack(pub Migration);

#[async_trait]
impl Step for CheckTheWayBack {
    fn name(&self) -> StepName {
        named!("check_way_back", "check that no change is lost")
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        if cx.replay.has_just_begun_its_phase() {
            return Ok(Probe::Done);
        }
        self.0.refuse_what_a_rollback_would_break(cx).await?;
        Ok(Probe::judge(self.0.check_the_way_back(cx).await?))
    }
}

/// Stops the refreshes, and makes the task's stream again at the last one's data timestamp.
///
/// The stream comes first. It keeps its changes for weeks, and those of a suspended dynamic table
/// expire with the landing table's retention.
pub struct MoveTheStream(pub Migration);

impl MoveTheStream {
    fn replace(&self, at: &str, old: Option<&Stream>) -> String {
        let shape = self.0.shape();
        let grants = if old.is_some() { " COPY GRANTS" } else { "" };
        let definition =
            shape.stream_definition(at, old.and_then(|stream| stream.comment.as_deref()));
        format!("CREATE OR REPLACE STREAM {}{grants} {definition}", shape.stream.name)
    }

    fn suspend(&self) -> Vec<String> {
        refresh::StopRefreshing(self.0.dynamic_table()).preview()
    }

    async fn grants(&self, client: &Client) -> Result<Grants> {
        let name = &self.0.shape().stream.name;
        Ok(catalog::grants_on(client, &format!("STREAM {name}"), &name.database).await?)
    }

    async fn move_it(&self, cx: Context<'_>, position: Position) -> Result<Probe> {
        let (client, Position { merged_until, stream, last_move, .. }) = (cx.client, position);
        let at = match self.0.has_changes_since(client, merged_until).await? {
            true => merged_until.map(|since| at_time(&instant(since))).unwrap_or_default(),
            false if cx.replay.waiver(check::BACKLOG).is_none() => {
                return Ok(Probe::judge(self.0.check_the_way_back(cx).await?));
            }
            // Someone else's new stream holds more of the changes than another would.
            false if merged_until.is_none() && stream.as_ref().is_some_and(|it| !it.stale) => {
                return Ok(Probe::Done);
            }
            false => String::new(),
        };
        let grants = match (last_move, &stream) {
            (Some(earlier), _) => earlier.grants,
            (None, Some(_)) => self.grants(client).await?,
            (None, None) => self.0.shape().stream.grants.clone(),
        };
        let summary =
            format!("{} is to hold the changes that readers lack", self.0.shape().stream.name.name);
        let capture = Move { merged_until, asked_at: client.now().await?, grants };
        Ok(Capture::new(&MOVE, summary, &capture)?.before(vec![self.replace(&at, stream.as_ref())]))
    }

    /// The statements that give the new stream the old one's grants and owner.
    async fn regrant(&self, client: &Client, wanted: &Grants) -> Result<Vec<String>> {
        let (name, held) = (&self.0.shape().stream.name, self.grants(client).await?);
        let lacking = wanted.others.iter().filter(|grant| !held.others.contains(grant));
        let grants = lacking.map(|Grant { grantee, privilege, grant_option }| {
            let option = if *grant_option { " WITH GRANT OPTION" } else { "" };
            format!("GRANT {privilege} ON STREAM {name} TO {grantee}{option}")
        });
        let owner = wanted.owner.iter().filter(|_| wanted.owner != held.owner);
        let transfer =
            owner.map(|it| format!("GRANT OWNERSHIP ON STREAM {name} TO {it} COPY CURRENT GRANTS"));
        Ok(grants.chain(transfer).collect())
    }
}

#[async_trait]
impl Step for MoveTheStream {
    fn name(&self) -> StepName {
        named!("move_stream", "move {} to where the refreshes end", self.0.shape().stream.name.name)
    }

    fn preview(&self) -> Vec<String> {
        let create = self.replace(&at_time("<last data timestamp>"), None);
        [vec![create.replacen(" ON TABLE", " COPY GRANTS ON TABLE", 1)], self.suspend()].concat()
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let (client, migration) = (cx.client, &self.0);
        let position = migration.position(cx).await?;
        if !position.is_right() {
            return self.move_it(cx, position).await;
        }
        if migration.holder(client).await? == Holder::Merged {
            let table = refresh::read(client, &migration.dynamic_table()).await?;
            if table.is_active() {
                return Ok(Probe::Change(self.suspend()));
            }
            if refresh::is_executing(client, &table.name).await? {
                return Ok(Probe::Wait(format!(
                    "waiting for {} to finish its refresh",
                    table.name
                )));
            }
            client.forget();
            let position = migration.position(cx).await?;
            if !position.is_right() {
                return self.move_it(cx, position).await;
            }
        }
        match position.last_move {
            Some(Move { grants, .. }) => Ok(Probe::change(self.regrant(client, &grants).await?)),
            None => Ok(Probe::Done),
        }
    }
}

/// Overwrites the table with the dynamic table's rows, in one statement.
pub struct CopyBack(pub Migration);

#[async_trait]
impl Step for CopyBack {
    fn name(&self) -> StepName {
        COPY_BACK
    }

    fn preview(&self) -> Vec<String> {
        vec![self.0.copy_back()]
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let (client, migration) = (cx.client, &self.0);
        if migration.merged_until(client).await?.is_none() {
            return Ok(Probe::Done);
        }
        let is_copied = migration.compare_with_the_original(client).await?.equal;
        if !migration.position(cx).await?.is_right() {
            let table = &migration.names.dynamic_table;
            return Err(Error::refused(format!(
                "someone has refreshed {table} during the rollback"
            ))
            .with_hint("let nobody do that again, and resume"));
        }
        Ok(if is_copied { Probe::Done } else { Probe::Change(self.preview()) })
    }
}

impl Migration {
    /// Fails unless the task's stream is the one that the baseline saw, and can still be read.
    pub async fn require_the_same_stream(&self, client: &Client) -> Result<()> {
        let name = &self.shape().stream.name;
        match self.tasks_stream(client).await? {
            Some(stream) if stream.stale => {
                Err(Error::refused(format!("the stream {name} has gone stale"))
                    .with_hint("roll back"))
            }
            Some(stream) if stream.created_on <= self.descent.began_at => Ok(()),
            other => {
                let found = if other.is_some() { "a newer one" } else { "nothing" };
                Err(Mismatch::new(name, "the stream that the baseline saw", found).into())
            }
        }
    }
}
