//! The marker table that tells every other ledger that a migration holds a table.

use async_trait::async_trait;
use chrono::{DateTime, Utc};

use super::{Owned, Stamp};
use crate::catalog::{self, Kind, Scope};
use crate::engine::{Capture, Context, Probe, Replay, Step};
use crate::error::{Error, Mismatch, Result};
use crate::journal::{CaptureKey, LostLedger, Phase, StepName, named};
use crate::ledger::{CLAIM, Lineage};
use crate::warehouse::{Client, Ident, ObjectName, literal};

const SUFFIX: &str = "_CUTOVER";
/// Parts of the marker's comment.
const REACHED: &str = ", reached ";
const AT_ENTRY: &str = " at entry ";
const RETIRING: &str = ", retiring";
const HELD_BY: &str = ", held by ";
const ABANDONED: &str = "abandoned by cutover";
/// The marker's former holder, and the id of the ledger that takes over.
const TAKEOVER: CaptureKey<[String; 2]> = named!("takeover", "takeover");

pub struct Marker;

/// What a marker says to a run that does not have its ledger.
pub struct Orphan {
    pub created_on: DateTime<Utc>,
    /// Whether its migration has been given up, so that another may take its place.
    pub abandoned: bool,
    /// The tasks and pipes that were running, and that its migration stops.
    pub stopped: Vec<ObjectName>,
}

impl Marker {
    pub fn name(table: &ObjectName) -> ObjectName {
        table.with_suffix(SUFFIX)
    }

    pub fn of(table: &ObjectName, stamp: &Stamp) -> Owned {
        Owned { name: Self::name(table), kind: Kind::Table, stamp: stamp.clone() }
    }

    pub fn abandon(table: &ObjectName) -> String {
        format!("ALTER TABLE {} SET COMMENT = '{ABANDONED}'", Self::name(table))
    }

    /// The marker of `table`, if some migration has made one.
    pub async fn orphan(client: &Client, table: &ObjectName) -> Result<Option<Orphan>> {
        let name = Self::name(table);
        let marker = catalog::objects(client, Scope::Named(&name)).await?.pop();
        let Some((created_on, comment)) = marker.and_then(|it| Some((it.created_on, it.comment?)))
        else {
            return Ok(None);
        };
        if comment != ABANDONED && Stamp::at_start_of(&comment).is_none() {
            return Ok(None);
        }
        let note =
            catalog::columns(client, Kind::Table, &name).await?.pop().and_then(|it| it.comment);
        let stopped = note.and_then(|note| serde_json::from_str(&note).ok()).unwrap_or_default();
        Ok(Some(Orphan { created_on, abandoned: comment == ABANDONED, stopped }))
    }

    /// Fails if a migration that the ledger does not know of holds `table`.
    pub async fn require_none(client: &Client, table: &ObjectName) -> Result<()> {
        let found = client
            .with_every_role(catalog::objects(client, Scope::Named(&Self::name(table))))
            .await;
        // A missing schema is for the preconditions to report.
        let comment = found.unwrap_or_default().pop().and_then(|marker| marker.comment);
        match comment.filter(|comment| Stamp::at_start_of(comment).is_some()) {
            Some(claim) => Err(unknown_claim(table, &claim).into()),
            None => Ok(()),
        }
    }
}

fn unknown_claim(table: &ObjectName, claim: &str) -> Mismatch {
    let found = format!(
        "{} says `{claim}`. Its ledger is lost or is elsewhere: find it and pass it with --ledger",
        Marker::name(table)
    );
    Mismatch::new(table, "no migration under way, since this ledger has none", found)
}

/// Describes each table in the account that some migration holds.
pub async fn claimed_tables(client: &Client) -> Result<Vec<Mismatch>> {
    let rows = client.read(&format!("SHOW TABLES LIKE '%{SUFFIX}' IN ACCOUNT")).await?;
    let mut claims = Vec::new();
    for row in rows.iter() {
        let claim = row.optional("comment").filter(|comment| Stamp::at_start_of(comment).is_some());
        if let Some((claim, name)) = claim.zip(row.text("name")?.strip_suffix(SUFFIX)) {
            let table = ObjectName {
                database: row.ident("database_name")?,
                schema: row.ident("schema_name")?,
                name: Ident::exact(name),
            };
            claims.push(unknown_claim(&table, claim));
        }
    }
    Ok(claims)
}

/// Who is running a migration, and from which ledger.
#[derive(Clone)]
pub struct Claimant {
    /// Tells whoever finds the marker where the ledger is.
    pub description: String,
    pub ledger: Lineage,
}

impl Claimant {
    /// For the SQL of a migration that has not started.
    pub fn placeholder() -> Self {
        let ledger = Lineage { id: "<its id>".to_owned(), ancestors: Vec::new() };
        Self { description: "<operator and ledger>".to_owned(), ledger }
    }
}

/// Creates or updates the marker so that it names this ledger and its latest milestone, which keeps
/// other ledgers off the table. It may take the marker over from a ledger that this one was
/// exported from. Any other marker is an error.
pub struct Claim {
    pub marker: Owned,
    pub claimant: Claimant,
    /// The tasks and pipes to name in the marker, in case the ledger is lost while they are
    /// stopped.
    pub stopped: Vec<ObjectName>,
    /// The phase whose last step drops the marker, if all goes well.
    pub released_in: Phase,
    /// The comment that an amendment found on the marker of the migration before it.
    pub inherited: Option<String>,
}

impl Claim {
    pub fn new(marker: Owned, claimant: Claimant) -> Self {
        Self {
            marker,
            claimant,
            stopped: Vec::new(),
            released_in: Phase::Retiring,
            inherited: None,
        }
    }

    /// The marker's `CREATE`. It has no `IF NOT EXISTS`, so only one of two rival runs succeeds.
    fn create(&self) -> String {
        let note = match &self.stopped[..] {
            [] => String::new(),
            stopped => format!(" COMMENT {}", literal(serde_json::json!(stopped))),
        };
        let (name, comment) = (&self.marker.name, literal(self.comment("")));
        format!("CREATE TABLE {name} (UNUSED BOOLEAN{note}) COMMENT = {comment}")
    }

    fn update(&self, progress: &str) -> String {
        let comment = literal(self.comment(progress));
        format!("ALTER TABLE {} SET COMMENT = {comment}", self.marker.name)
    }

    fn comment(&self, progress: &str) -> String {
        let (stamp, Claimant { description, ledger }) =
            (self.marker.stamp.as_str(), &self.claimant);
        format!("{stamp}{progress}{HELD_BY}{description} ({})", ledger.id)
    }

    fn when_absent(&self, replay: &Replay) -> Result<Probe> {
        // A migration that drops its marker early does so only after opening its observation
        // window.
        let is_released =
            replay.reached().has_begun(self.released_in) && replay.window_ends().is_some();
        match replay.phase() {
            Phase::Baseline if self.inherited.is_none() => Ok(Probe::Change(vec![self.create()])),
            phase if !phase.is_reversible() || is_released => Ok(Probe::Done),
            _ => {
                let found = format!(
                    "nothing. If a colleague took over and has finished, use their ledger or a new \
                     one. If it was dropped by mistake, run `{}` as the owner",
                    self.create()
                );
                Err(self.marker.mismatch(found).into())
            }
        }
    }

    /// Fails if this ledger is behind the one that the marker names, unless the operator has
    /// declared that one lost.
    fn require_current(&self, comment: &str, replay: &Replay) -> Result<()> {
        let (progress, holder) = comment.split_once(HELD_BY).unwrap_or_default();
        let is_retiring = progress.ends_with(RETIRING);
        let progress = progress.trim_end_matches(RETIRING).split_once(REACHED);
        let (reached, entry) = progress.and_then(|(_, it)| it.split_once(AT_ENTRY)).unzip();
        let Lineage { id, ancestors } = &self.claimant.ledger;
        let is_current = ancestors.iter().chain([id]).any(|id| is_held_by(holder, id))
            && entry.is_none_or(|entry| replay.milestones.iter().any(|known| known == entry))
            && (!is_retiring || replay.phase() == Phase::Retiring);
        if is_current || replay.lost_ledger.as_ref().is_some_and(|lost| lost.marker == comment) {
            return Ok(());
        }
        let furthest = Some(self.released_in).filter(|phase| phase.is_on_the_route());
        let reached = reached.and_then(|name| replay.rules.route.phase(name)).or(furthest);
        let reached = reached.unwrap_or(Phase::Observe).to_string();
        let newer = LostLedger { marker: comment.to_owned(), reached, is_retiring };
        Err(Error::OutOfDate { marker: self.marker.name.clone(), newer: Box::new(newer) })
    }
}

fn is_held_by(holder: &str, ledger: &str) -> bool {
    holder.ends_with(&format!("({ledger})"))
}

/// How far the ledger has come, in the marker's words. Empty until the ledger has a milestone.
fn progress(replay: &Replay) -> String {
    let Some(entry) = replay.milestones.last() else { return String::new() };
    let retiring = if replay.phase() == Phase::Retiring { RETIRING } else { "" };
    format!("{REACHED}{}{AT_ENTRY}{entry}{retiring}", replay.reached().phase)
}

#[async_trait]
impl Step for Claim {
    fn name(&self) -> StepName {
        StepName::fixed(CLAIM, "claim the table")
    }

    fn preview(&self) -> Vec<String> {
        vec![if self.inherited.is_some() { self.update("") } else { self.create() }]
    }

    fn needs_approval(&self) -> bool {
        false
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let Owned { name, kind, stamp } = &self.marker;
        let Some(found) = catalog::objects(cx.client, Scope::Named(name)).await?.pop() else {
            return self.when_absent(cx.replay);
        };
        let comment = found.comment.clone().filter(|_| found.kind == *kind).unwrap_or_default();
        if comment == ABANDONED && cx.replay.phase() == Phase::Baseline {
            let replace = self.create().replacen("CREATE", "CREATE OR REPLACE", 1);
            return Ok(Probe::Change(vec![replace]));
        }
        match cx.replay.phase() {
            _ if self.inherited.as_ref() != Some(&comment) => {}
            Phase::Baseline => return Ok(Probe::Change(vec![self.update("")])),
            Phase::RollingBack => return Ok(Probe::Done),
            _ => {}
        }
        if !comment.contains(stamp.as_str()) {
            return Err(match Stamp::at_start_of(&comment).is_some() {
                true => Error::HeldByAnother { marker: name.clone(), comment },
                false => self.marker.mismatch(found).into(),
            });
        }
        self.require_current(&comment, cx.replay)?;
        let (said, holder) = comment.split_once(HELD_BY).unwrap_or_default();
        let (id, progress) = (&self.claimant.ledger.id, progress(cx.replay));
        if !is_held_by(holder, id) {
            let summary = format!("{} took over from {holder}", self.claimant.description);
            let takeover = Capture::new(&TAKEOVER, summary, &[holder.to_owned(), id.clone()])?;
            let takeover = takeover.into_takeover().unless_known(cx.replay);
            if !takeover.is_done() {
                return Ok(takeover);
            }
        } else if said.ends_with(&progress) {
            return Ok(Probe::Done);
        }
        Ok(Probe::Change(vec![self.update(&progress)]))
    }
}

/// Keeps the marker up to date in a later phase. It is a [`Claim`] that has no preview and is not
/// shown as progress.
pub struct Reclaim(pub Claim);

#[async_trait]
impl Step for Reclaim {
    fn name(&self) -> StepName {
        self.0.name()
    }

    fn needs_approval(&self) -> bool {
        false
    }

    fn is_routine(&self) -> bool {
        true
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        self.0.probe(cx).await
    }
}
