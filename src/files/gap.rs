//! Loading each file that was missed during a gap, once, and stopping for unknown files.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, PoisonError};

use async_trait::async_trait;
use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};

use super::inventory::{Fate, File, Inventory};
use super::log::{Log, Note};
use super::look::Look;
use super::{FILES_PER_STATEMENT, Feed, LISTING_GRAIN, NOTIFICATION_DELAY};
use crate::catalog::StagedFile;
use crate::engine::{Context, Probe, Step};
use crate::error::{Error, Result};
use crate::journal::{StepName, UNKNOWN_FILES, UnknownFile, named};
use crate::warehouse::literal;

/// The 7 days that `REFRESH` reaches back, less a margin.
const REFRESH_REACH: TimeDelta = TimeDelta::hours(7 * 24 - 1);
/// How long a file that `REFRESH` has queued may take to show in the pipe's status or load history.
const QUEUEING_TIME: TimeDelta = TimeDelta::seconds(30);

const REFUSED_BY_THE_PIPE: &str = "the pipe does not take it, so it may have loaded it before";
const REFUSED_BY_COPY: &str = "`COPY` does not take it, so it may have been loaded before";
const TOO_YOUNG: &str = "it is owed, but a REFRESH would also load a file whose name starts the same, \
    and a COPY could be followed by its late notification. An hour after its staging, `resume` loads it";

#[derive(Clone, Copy, PartialEq)]
enum Route {
    /// By `REFRESH`. The pipe then ignores a late notification, and skips a file that it has loaded
    /// before.
    Pipe,
    Copy,
}

enum Next {
    Send(Route),
    Wait,
    GiveUp(&'static str),
}

/// What one run has asked for. A queued file takes a moment to show, and must not be asked for
/// twice.
#[derive(Default)]
struct Requests {
    started_at: Option<DateTime<Utc>>,
    sent: BTreeMap<String, (Route, DateTime<Utc>)>,
    has_finished: bool,
}

/// Loads every owed file, and notes the unknown ones for [`RequireSettled`]. A pipe does not catch
/// up by itself on files that it missed while cutover had it stopped.
pub struct LoadMissed {
    feed: Feed,
    requests: Mutex<Requests>,
}

impl LoadMissed {
    pub fn new(feed: Feed) -> Self {
        Self { feed, requests: Mutex::default() }
    }

    fn refresh(&self, name: &str, staged_after: &str) -> String {
        let (pipe, name, staged_after) = (self.feed.pipe(), literal(name), literal(staged_after));
        format!("ALTER PIPE {pipe} REFRESH PREFIX = {name} MODIFIED_AFTER = {staged_after}")
    }

    fn statements(&self, piped: &[&StagedFile], copied: &[&StagedFile]) -> Vec<String> {
        let refreshes = piped.iter().map(|file| {
            let after =
                (file.staged_at - LISTING_GRAIN).to_rfc3339_opts(SecondsFormat::Secs, false);
            self.refresh(self.feed.relative_name(file), &after)
        });
        let copies = copied.chunks(FILES_PER_STATEMENT).map(|batch| {
            self.feed.copy.of_files(batch.iter().map(|it| self.feed.name_for_copy(it))).to_string()
        });
        refreshes.chain(copies).collect()
    }

    fn next_for(
        &self,
        file: &File,
        requests: &Requests,
        look: &Look,
        risky: &BTreeSet<&str>,
    ) -> Next {
        let StagedFile { path, staged_at, .. } = &file.staged;
        match requests.sent.get(path) {
            Some((Route::Copy, _)) => return Next::GiveUp(REFUSED_BY_COPY),
            Some((_, at)) if look.at - *at < QUEUEING_TIME => return Next::Wait,
            Some((_, at)) if !look.status.has_drained(*at + QUEUEING_TIME) => return Next::Wait,
            Some(_) if file.operator_said_load => return Next::Send(Route::Copy),
            Some(_) => return Next::GiveUp(REFUSED_BY_THE_PIPE),
            None => {}
        }
        let age = look.at - *staged_at;
        let may_be_notified = age < NOTIFICATION_DELAY && self.feed.record.auto_ingests();
        let pipe_may_know_it = look.pipe_created_on <= *staged_at && age < REFRESH_REACH;
        match (may_be_notified || pipe_may_know_it, risky.contains(path.as_str())) {
            (true, false) => Next::Send(Route::Pipe),
            _ if may_be_notified && !file.operator_said_load => Next::GiveUp(TOO_YOUNG),
            _ => Next::Send(Route::Copy),
        }
    }

    fn decide(&self, mut log: Log<'_>, look: &Look, inventory: &Inventory) -> Result<Probe> {
        let mut requests = self.requests.lock().unwrap_or_else(PoisonError::into_inner);
        let started_at = *requests.started_at.get_or_insert(look.at);
        let pipe = self.feed.pipe();
        let risky = unsafe_to_refresh(&log, look, inventory);
        let (mut piped, mut copied, mut left, mut waiting) =
            (Vec::new(), Vec::new(), Vec::new(), 0);
        for file in &inventory.files {
            let next = match file.fate {
                Fate::Loading
                    if log.gaps.iter().any(|gap| gap.span().contains(&file.staged.staged_at)) =>
                {
                    Next::Wait
                }
                // It may be in the queue, which the account does not list.
                Fate::Owed | Fate::Unknown(_) if !look.status.has_drained(started_at) => Next::Wait,
                Fate::Owed => self.next_for(file, &requests, look, &risky),
                Fate::Unknown(reason) => Next::GiveUp(reason),
                _ => continue,
            };
            match next {
                Next::Send(Route::Pipe) => piped.push(&file.staged),
                Next::Send(Route::Copy) => copied.push(&file.staged),
                Next::Wait => waiting += 1,
                Next::GiveUp(reason) => left.push(unknown(&self.feed, file, reason)),
            }
        }
        for (files, route) in [(&piped, Route::Pipe), (&copied, Route::Copy)] {
            requests.sent.extend(files.iter().map(|file| (file.path.clone(), (route, look.at))));
        }
        let count = piped.len() + copied.len();
        if count > 0 {
            let paths = |files: &[&StagedFile]| files.iter().map(|it| it.path.clone()).collect();
            log.note(Note::Copying(paths(&copied)));
            log.note(Note::Submitting(paths(&piped)));
            let summary = format!("{} has missed {count} files", pipe.name);
            return Ok(log.save(summary)?.before(self.statements(&piped, &copied)));
        }
        if waiting > 0 {
            return Ok(Probe::Wait(format!("waiting for {pipe} to load {waiting} files")));
        }
        requests.has_finished = true;
        let summary = match left.len() {
            0 => format!("every file that {} could have missed is accounted for", pipe.name),
            count => format!("{count} files of {} are unknown", pipe.name),
        };
        log.note(Note::Left(left));
        Ok(log.save(summary)?.record())
    }
}

fn unknown(feed: &Feed, file: &File, reason: &str) -> UnknownFile {
    let rows = match file.is_named_by_a_row {
        Some(true) => "; some rows have its name",
        Some(false) => "; no row has its name",
        None => "",
    };
    UnknownFile {
        pipe: feed.pipe().clone(),
        file: file.staged.name.clone(),
        staged_at: file.staged.staged_at,
        reason: format!("{reason}{rows}"),
    }
}

/// The owed files whose name, as a `PREFIX`, would also queue a file that must not be loaded.
fn unsafe_to_refresh<'a>(
    log: &Log<'_>,
    look: &Look,
    inventory: &'a Inventory,
) -> BTreeSet<&'a str> {
    let is_harmful = |file: &&File| {
        let mut loads = log.loads_of(&file.staged.path).iter();
        let is_remembered = loads.any(|load| load.by_the_pipe && load.at > look.pipe_created_on);
        let is_wanted = matches!(file.fate, Fate::Owed | Fate::Loading | Fate::Missing);
        inventory.selection.is_refreshed(&file.staged.path) && !is_remembered && !is_wanted
    };
    let harmful: BTreeMap<_, _> = (inventory.files.iter().filter(is_harmful))
        .map(|file| (file.staged.path.as_str(), file.staged.staged_at))
        .collect();
    let owed = inventory.with_fate(Fate::Owed).map(|file| &file.staged);
    let is_unsafe = |file: &&StagedFile| {
        let later = harmful.range(file.path.as_str()..);
        let mut namesakes = later.take_while(|(path, _)| path.starts_with(&file.path));
        namesakes.any(|(_, staged_at)| *staged_at >= file.staged_at - LISTING_GRAIN)
    };
    owed.filter(is_unsafe).map(|file| file.path.as_str()).collect()
}

#[async_trait]
impl Step for LoadMissed {
    fn name(&self) -> StepName {
        named!("load_missed", "load the files that {} missed", self.feed.pipe().name)
    }

    fn preview(&self) -> Vec<String> {
        vec![
            self.refresh("<each recent missed file>", "<just before it was staged>"),
            self.feed.copy.of_files(["<the other missed files>"]).to_string(),
        ]
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let mut log = Log::read(&self.feed, cx.replay)?;
        if log.gaps.is_empty() || self.requests.lock().is_ok_and(|it| it.has_finished) {
            return Ok(Probe::Done);
        }
        let look = log.look(cx).await?;
        if !look.status.is_running() {
            return Err(self.feed.is_not_running(&look.status));
        }
        if log.has_an_open_gap() {
            log.note(Note::Ended(look.at));
            return Ok(log.save(format!("{} takes files again", self.feed.pipe().name))?.record());
        }
        let mut inventory = Inventory::take(&log, cx).await?;
        let is_doubtful = |file: &File| matches!(file.fate, Fate::Owed | Fate::Unknown(_));
        inventory
            .look_for_rows(&log, cx.client, |it| is_doubtful(it) && !it.operator_said_load)
            .await?;
        self.decide(log, &look, &inventory)
    }
}

/// Stops the run while any of these feeds has an unknown file, as noted by [`LoadMissed`]. Only the
/// operator can decide whether to load such a file.
pub struct RequireSettled(pub Vec<Feed>);

#[async_trait]
impl Step for RequireSettled {
    fn name(&self) -> StepName {
        named!("require_settled", "look for unknown files")
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let mut files = Vec::new();
        for feed in &self.0 {
            files.extend(Log::read(feed, cx.replay)?.left);
        }
        if cx.replay.captured(&UNKNOWN_FILES)?.unwrap_or_default() != files {
            let summary = format!("{} files are for the operator to load or skip", files.len());
            return Probe::capture(cx.replay, &UNKNOWN_FILES, summary, &files);
        }
        if files.is_empty() { Ok(Probe::Done) } else { Err(Error::UnknownFiles(files)) }
    }
}
