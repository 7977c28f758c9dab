//! What the ledger knows of one pipe: its loads, its gaps, and how far back that is complete.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use chrono::{DateTime, SubsecRound, Utc};
use serde::{Deserialize, Serialize};

use super::look::{Load, Look};
use super::{Feed, HISTORY_DEPTH, LISTING_GRAIN, NOTIFICATION_DELAY, PIPE_MEMORY};
use crate::catalog::LoadStatus;
use crate::engine::{Capture, Context, Replay};
use crate::error::Result;
use crate::journal::{CaptureKey, Phase, UnknownFile, named};
use crate::ledger::PAUSE_PIPES;

/// The log is a list of these, and a capture adds some.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Note {
    Looked(Box<Look>),
    /// A gap opens, for the files staged from this time on.
    Opened(DateTime<Utc>),
    /// The pipe takes files again.
    Ended(DateTime<Utc>),
    /// These paths are about to be loaded by `COPY`.
    Copying(Vec<String>),
    /// These are about to be given to the pipe by name.
    Submitting(Vec<String>),
    /// The unknown files that are left. All else in the gaps is accounted for, so an empty list
    /// settles the gaps for good.
    Left(Vec<UnknownFile>),
}

/// A time in which cutover had the pipe stopped.
pub struct Gap {
    pub from: DateTime<Utc>,
    /// None while it is open.
    pub until: Option<DateTime<Utc>>,
    /// The queues that the pipe lost during the gap, each as last seen.
    pub lost_queues: Vec<Queue>,
}

/// All that the account says of a queue.
pub struct Queue {
    pub at: DateTime<Utc>,
    pub length: u64,
    pub oldest_path: Option<String>,
}

impl Gap {
    pub fn span(&self) -> RangeInclusive<DateTime<Utc>> {
        self.from..=self.until.unwrap_or(DateTime::<Utc>::MAX_UTC)
    }
}

pub struct Log<'a> {
    pub feed: &'a Feed,
    /// By path, oldest first. Earlier migrations' are among them.
    loads: BTreeMap<String, Vec<Load>>,
    /// The paths that release 0.1.0 recorded as processed, and when it last did.
    released: BTreeMap<String, DateTime<Utc>>,
    /// Whether release 0.1.0 saved this migration's loads, as it did just before it replaced a
    /// pipe.
    has_released_loads: bool,
    pub copied: BTreeSet<String>,
    pub submitted: BTreeSet<String>,
    /// The paths that the latest look saw being loaded.
    pub loading: BTreeSet<String>,
    /// The gaps that are not settled yet.
    pub gaps: Vec<Gap>,
    pub left: Vec<UnknownFile>,
    /// The latest look, without its loads.
    pub latest: Option<Look>,
    pub last_seen_running: Option<DateTime<Utc>>,
    /// Every load since this time is in `loads`.
    complete_since: DateTime<Utc>,
    /// Every load that brought rows since this time is in `loads`. An unchanged table shows that
    /// there were no such loads.
    rows_complete_since: DateTime<Utc>,
    unsaved: Vec<Note>,
}

impl<'a> Log<'a> {
    pub fn read(feed: &'a Feed, replay: &Replay) -> Result<Self> {
        let (key, released_key) = (key(feed), released_key(feed));
        let mut log = Self {
            feed,
            loads: BTreeMap::new(),
            released: BTreeMap::new(),
            has_released_loads: replay.has_captured(&released_key),
            copied: BTreeSet::new(),
            submitted: BTreeSet::new(),
            loading: BTreeSet::new(),
            gaps: Vec::new(),
            left: Vec::new(),
            latest: None,
            last_seen_running: None,
            complete_since: DateTime::<Utc>::MAX_UTC,
            rows_complete_since: DateTime::<Utc>::MAX_UTC,
            unsaved: Vec::new(),
        };
        for (at, paths) in replay.dated_captures(&released_key)? {
            log.released.extend(paths.into_iter().map(|path| (path, at)));
        }
        for note in replay.earlier_captures(&key)?.into_iter().flatten() {
            match note {
                Note::Looked(look) if look.location == Look::location_of(feed) => {
                    log.add_loads(look.loads)
                }
                Note::Copying(_) | Note::Submitting(_) => log.take_in(note),
                _ => {}
            }
        }
        replay.captures(&key)?.into_iter().flatten().for_each(|note| log.take_in(note));
        if log.has_an_unrecorded_gap(replay) {
            log.note(Note::Opened(feed.since()));
        }
        Ok(log)
    }

    /// Takes a look and notes it. Its loads go into the log, and are left out of the returned look.
    pub async fn look(&mut self, cx: Context<'_>) -> Result<Look> {
        let since = self.latest.as_ref().map(|look| look.at - NOTIFICATION_DELAY);
        let mut look = Look::take(self.feed, cx, since).await?;
        let loading = look.loads.extract_if(.., |load| load.status == LoadStatus::InProgress);
        self.loading = loading.map(|load| load.path).collect();
        look.loads.retain(|load| !self.loads_of(&load.path).contains(load));
        let loads = std::mem::take(&mut look.loads);
        self.note(Note::Looked(Look { loads, ..look.clone() }.into()));
        Ok(look)
    }

    pub fn note(&mut self, note: Note) {
        self.unsaved.push(note.clone());
        self.take_in(note);
    }

    /// All that has been noted since the log was read.
    pub fn save(self, summary: String) -> Result<Capture> {
        Capture::new(&key(self.feed), summary, &self.unsaved)
    }

    pub fn has_an_open_gap(&self) -> bool {
        self.gaps.last().is_some_and(|gap| gap.until.is_none())
    }

    pub fn loads_of(&self, path: &str) -> &[Load] {
        self.loads.get(path).map_or(&[], Vec::as_slice)
    }

    pub fn all_loads(&self) -> impl Iterator<Item = &Vec<Load>> {
        self.loads.values()
    }

    /// Whether the lack of a load proves that a file staged at this time was never loaded.
    pub fn is_complete_for(&self, staged_at: DateTime<Utc>) -> bool {
        staged_at >= self.complete_since.trunc_subsecs(0)
    }

    /// Whether the lack of a load proves at least that the file brought no rows, so that loading it
    /// duplicates none.
    pub fn has_every_row_for(&self, staged_at: DateTime<Utc>) -> bool {
        staged_at >= self.rows_complete_since.trunc_subsecs(0)
    }

    /// Whether release 0.1.0 recorded this path as processed: this version of it, or one so
    /// shortly before that the pipe would have ignored this one.
    pub fn is_in_a_released_record(&self, path: &str, staged_at: DateTime<Utc>) -> Option<bool> {
        self.released.get(path).map(|recorded_at| staged_at <= *recorded_at + PIPE_MEMORY)
    }

    /// Whether files may have been missed in a pause that the log has no note of: release 0.1.0
    /// stopped during the pause, or a lost ledger made it. Such a gap goes back to the migration's
    /// start.
    fn has_an_unrecorded_gap(&self, replay: &Replay) -> bool {
        if replay.lost_ledger.is_some() {
            return self.latest.as_ref().is_none_or(|look| !look.is_after_a_loss);
        }
        let paused_in = replay.sent_in(&PAUSE_PIPES);
        let has_stopped_it = !paused_in.is_empty() || self.has_released_loads;
        self.latest.is_none()
            && (self.feed.was_left_paused
                || has_stopped_it && !replay.reached().has_finished(self.feed.restarted_in)
                || paused_in.contains(&Phase::RollingBack))
    }

    fn take_in(&mut self, note: Note) {
        match note {
            Note::Looked(look) => self.take_in_a_look(*look),
            Note::Opened(from) => {
                self.gaps.push(Gap { from, until: None, lost_queues: Vec::new() });
            }
            Note::Ended(at) => self.gaps.last_mut().into_iter().for_each(|it| it.until = Some(at)),
            Note::Copying(paths) => self.copied.extend(paths),
            Note::Submitting(paths) => self.submitted.extend(paths),
            Note::Left(files) => {
                self.gaps.retain(|_| !files.is_empty());
                self.left = files;
            }
        }
    }

    fn take_in_a_look(&mut self, mut look: Look) {
        self.add_loads(std::mem::take(&mut look.loads));
        let had_a_loss = self.latest.as_ref().is_some_and(|it| it.is_after_a_loss);
        let earlier = self.latest.take().filter(|_| had_a_loss == look.is_after_a_loss);
        let lacking = self.load_that_the_history_lacks(&look);
        if let Some(earlier) = earlier {
            let blind_until =
                look.blind_until(&earlier).max(lacking).unwrap_or(DateTime::<Utc>::MIN_UTC);
            self.complete_since = self.complete_since.max(blind_until);
            if !look.has_the_same_rows_as(&earlier) {
                self.rows_complete_since = self.rows_complete_since.max(blind_until);
            }
            self.follow_the_queue(&earlier, &look);
        } else {
            let reach = match (look.is_after_a_loss, self.has_released_loads) {
                // The lost ledger may have erased load history by replacing a pipe or dropping a
                // table.
                (true, _) => look.at + LISTING_GRAIN,
                (_, true) => look.at - HISTORY_DEPTH,
                _ => look.reach(),
            };
            self.complete_since = lacking.into_iter().fold(reach, DateTime::max);
            self.rows_complete_since = self.complete_since;
        }
        self.last_seen_running =
            look.status.is_running().then_some(look.at).or(self.last_seen_running);
        self.latest = Some(look);
    }

    /// Notes a queue that was lost since `earlier`. A new pipe has none of the old one's queue, and
    /// ends the gap because it starts out running.
    fn follow_the_queue(&mut self, earlier: &Look, look: &Look) {
        let Some(gap) = self.gaps.last_mut().filter(|gap| gap.until.is_none()) else { return };
        let is_replaced = look.pipe_created_on != earlier.pipe_created_on;
        if is_replaced || look.at - earlier.at > HISTORY_DEPTH {
            gap.lost_queues.push(Queue {
                at: earlier.at,
                length: earlier.status.pending_file_count,
                oldest_path: earlier.status.oldest_pending_file_path.clone(),
            });
        }
        gap.until = is_replaced.then_some(look.pipe_created_on);
    }

    /// The time of the last load in the pipe's status, if the load history lacks that file. A
    /// `TRUNCATE` or a dropped table has then erased part of the load history.
    fn load_that_the_history_lacks(&self, look: &Look) -> Option<DateTime<Utc>> {
        let name = look.status.last_ingested_file_path.as_ref()?.rsplit('/').next()?;
        let mut paths = self.loads.keys().chain(self.released.keys());
        let is_known = paths.any(|path| path.rsplit('/').next() == Some(name));
        look.status.last_ingested_timestamp.filter(|_| !is_known).map(|at| at + LISTING_GRAIN)
    }

    fn add_loads(&mut self, loads: Vec<Load>) {
        for load in loads {
            let of_its_path = self.loads.entry(load.path.clone()).or_default();
            of_its_path.insert(of_its_path.partition_point(|it| it.at <= load.at), load);
        }
    }
}

fn key(feed: &Feed) -> CaptureKey<Vec<Note>> {
    named!("pipe_log", "files of {}", feed.pipe())
}

/// Only release 0.1.0 wrote this: the paths in the pipe's load history.
fn released_key(feed: &Feed) -> CaptureKey<Vec<String>> {
    named!("processed_files", "files processed by {}", feed.pipe())
}
