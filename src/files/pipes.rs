//! Pausing, replacing and starting pipes, with a note in the log before each.

use std::collections::BTreeMap;

use async_trait::async_trait;
use chrono::{DateTime, Utc};

use super::feed::earliest_pending;
use super::log::{Log, Note};
use super::look::Look;
use super::{Feed, HISTORY_DEPTH, PIPE_MEMORY};
use crate::catalog::{self, CopyStatement, Grant, Kind};
use crate::engine::{Capture, Context, Phase, Probe, Result, Step, Steps};
use crate::ledger::{LOADS_RUN, PAUSE_PIPES};
use crate::steps;
use crate::steps::{Securable, SetGrants, Wanted};
use crate::warehouse::{ObjectName, literal};

const PAUSED: &str = "PIPE_EXECUTION_PAUSED";

type Parameters = BTreeMap<String, String>;

fn set_parameter(pipe: &ObjectName, key: &str, value: &str) -> String {
    format!("ALTER PIPE {pipe} SET {key} = {value}")
}

fn is_paused(parameters: &Parameters) -> bool {
    parameters.get(PAUSED).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

/// Pauses the pipes for as long as any of the steps in `during` has work left. With none, for good.
pub struct PausePipes {
    pub feeds: Vec<Feed>,
    pub during: Steps,
}

#[async_trait]
impl Step for PausePipes {
    fn name(&self) -> String {
        PAUSE_PIPES.to_owned()
    }

    fn preview(&self) -> Vec<String> {
        self.feeds.iter().map(|feed| set_parameter(feed.pipe(), PAUSED, "TRUE")).collect()
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        for step in &self.during {
            if !step.probe(cx).await?.is_done() {
                return self.pause(cx).await;
            }
        }
        if self.during.is_empty() { self.pause(cx).await } else { Ok(Probe::Done) }
    }
}

impl PausePipes {
    async fn pause(&self, cx: Context<'_>) -> Result<Probe> {
        let (mut captures, mut then, mut is_loading) = (Vec::new(), Vec::new(), false);
        for feed in &self.feeds {
            let (name, mut log) = (&feed.pipe().name, Log::read(feed, cx.history)?);
            let was_seen_paused = cx.history.loads_stopped_since.is_some()
                && log.latest.as_ref().is_some_and(|look| !look.status.is_running());
            let look = log.look(cx).await?;
            let is_paused = is_paused(&catalog::pipe_parameters(cx.client, feed.pipe()).await?);
            then.extend((!is_paused).then(|| set_parameter(feed.pipe(), PAUSED, "TRUE")));
            is_loading |= !log.loading.is_empty();
            if !log.has_an_open_gap() {
                let from = start_of_the_gap(&log, &look);
                log.note(Note::Opened(from));
                let summary = format!("files staged for {name} from {from} on are in a gap");
                captures.push(Capture { is_milestone: true, ..log.save(summary)? });
            } else if !is_paused {
                captures.push(log.save(format!("{name} is running, and its gap is still open"))?);
            } else if log.loading.is_empty() && !was_seen_paused {
                captures.push(log.save(format!("{name} is paused, and loads nothing"))?);
            }
        }
        Ok(match captures.is_empty() && then.is_empty() {
            true if is_loading => {
                Probe::Wait("waiting for a load that began before the pause".into())
            }
            true => Probe::Done,
            false => Probe::Record { captures, then },
        })
    }
}

/// A pipe that is already stopped has queued all since then, unless that was too long ago or it is
/// stopped in a way that queues nothing. The gap then goes back to when it last ran.
fn start_of_the_gap(log: &Log<'_>, look: &Look) -> DateTime<Utc> {
    let Look { at, status, pipe_created_on, .. } = look;
    let last_ran = last_known_to_run(log, look);
    let has_queued_all = status.execution_state == "PAUSED" && *at - last_ran < HISTORY_DEPTH;
    let stopped_at = if status.is_running() || has_queued_all { *at } else { last_ran };
    earliest_pending(stopped_at, status.oldest_file_timestamp, *pipe_created_on)
}

fn last_known_to_run(log: &Log<'_>, look: &Look) -> DateTime<Utc> {
    let signs = [log.last_seen_running, look.status.last_ingested_timestamp];
    signs.into_iter().flatten().fold(log.feed.baseline.max(look.pipe_created_on), DateTime::max)
}

/// `statement`, once the ledger has the load history that it puts out of reach.
pub async fn before_a_swap(feeds: &[Feed], cx: Context<'_>, statement: String) -> Result<Probe> {
    let mut captures = Vec::new();
    for feed in feeds {
        captures.push(save_load_history(feed, cx).await?);
    }
    Ok(Probe::Record { captures, then: vec![statement] })
}

async fn save_load_history(feed: &Feed, cx: Context<'_>) -> Result<Capture> {
    let mut log = Log::read(feed, cx.history)?;
    log.look(cx).await?;
    log.save(format!("recorded what {} has loaded and queued", feed.pipe().name))
}

/// Replaces a pipe that has the `COPY` in `from` by one that has the feed's.
///
/// Replacing a pipe wipes its queue, its load history, its grants and its parameters. So this saves
/// them first, and knows by the `COPY` never to do it twice.
pub struct RecreatePipe {
    pub feed: Feed,
    pub from: CopyStatement,
}

impl RecreatePipe {
    /// Gives the new pipe the grants of its predecessor, and no others.
    pub fn regrant(&self, future_grants: Vec<Grant>) -> SetGrants {
        let pipe = self.feed.pipe();
        SetGrants {
            name: format!("restore the grants on {}", pipe.name),
            on: Securable::Named(Kind::Pipe, pipe.clone()),
            wanted: Wanted::AsSaved {
                key: grants_key(pipe),
                baseline: self.feed.record.grants.others.clone(),
            },
            expected: future_grants,
        }
    }
}

fn grants_key(pipe: &ObjectName) -> String {
    format!("grants on {pipe}")
}

fn parameters_key(pipe: &ObjectName) -> String {
    format!("parameters of {pipe}")
}

#[async_trait]
impl Step for RecreatePipe {
    fn name(&self) -> String {
        format!("recreate {}", self.feed.pipe().name)
    }

    fn preview(&self) -> Vec<String> {
        vec![self.feed.record.replace_with(&self.feed.copy)]
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let (Feed { record, copy, .. }, pipe) = (&self.feed, self.feed.pipe());
        if record.identify(cx.client, &[&self.from, copy]).await? == *copy {
            return Ok(Probe::Done);
        }
        let mut captures = Vec::new();
        // A pipe that an unfinished `raw` made may not have these yet: the earlier record holds.
        if cx.history.phase == Phase::Raw || cx.history.reached > Phase::Raw {
            let grants =
                catalog::grants_on(cx.client, &format!("PIPE {pipe}"), &pipe.database).await?;
            let parameters = catalog::pipe_parameters(cx.client, pipe).await?;
            let summary = |what| format!("recorded the {what} {}", pipe.name);
            captures.push(Capture::new(&grants_key(pipe), summary("grants on"), &grants.others)?);
            captures.push(Capture::new(
                &parameters_key(pipe),
                summary("parameters of"),
                &parameters,
            )?);
        }
        let statement = record.as_it_is_now(cx.client).await?.replace_with(copy);
        captures.push(save_load_history(&self.feed, cx).await?);
        Ok(Probe::Record { captures, then: vec![statement] })
    }
}

/// Starts these pipes. With `are_all`, it also ends the time for which `status` says that loads
/// are stopped.
pub fn start_pipes(feeds: &[Feed], are_all: bool) -> Steps {
    let starts = feeds.iter().flat_map(|feed| steps![StartPipe(feed.clone())]);
    starts.chain(steps![SeeLoadsRun(feeds.to_vec())].into_iter().filter(|_| are_all)).collect()
}

/// Lets a pipe run, and gives a new one the parameters of its predecessor.
struct StartPipe(Feed);

impl StartPipe {
    fn restore(&self, wanted: &Parameters, present: &Parameters) -> Vec<String> {
        let lost = wanted.iter().filter(|(key, _)| *key != PAUSED && !present.contains_key(*key));
        lost.map(|(key, value)| set_parameter(self.0.pipe(), key, &literal(value))).collect()
    }

    fn resume(&self) -> String {
        set_parameter(self.0.pipe(), PAUSED, "FALSE")
    }
}

#[async_trait]
impl Step for StartPipe {
    fn name(&self) -> String {
        format!("start {}, if it is paused", self.0.pipe().name)
    }

    fn preview(&self) -> Vec<String> {
        [self.restore(&self.0.record.parameters, &Parameters::new()), vec![self.resume()]].concat()
    }

    fn is_urgent(&self) -> bool {
        true
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let (feed, pipe) = (&self.0, self.0.pipe());
        let present = catalog::pipe_parameters(cx.client, pipe).await?;
        let mut log = Log::read(feed, cx.history)?;
        if !is_paused(&present)
            || !log.has_an_open_gap() && cx.history.loads_stopped_since.is_none()
        {
            let is_new = !cx.history.captures(&grants_key(pipe)).is_empty();
            let saved = cx.history.captured(&parameters_key(pipe))?;
            let wanted = saved.or(is_new.then(|| feed.record.parameters.clone()));
            return Ok(Probe::change(self.restore(&wanted.unwrap_or_default(), &present)));
        }
        let look = log.look(cx).await?;
        // Its queue has begun to expire, and the gap's files are loaded by name after this.
        let statement = match look.at - last_known_to_run(&log, &look) > PIPE_MEMORY {
            true => format!(
                "SELECT SYSTEM$PIPE_FORCE_RESUME({}, 'staleness_check_override')",
                literal(pipe)
            ),
            false => self.resume(),
        };
        // This is noted ahead of the statement. If a run dies between the two, the next moves it on.
        log.note(Note::Ended(look.at));
        Ok(log
            .save(format!("the gap of {} ends at {}", pipe.name, look.at))?
            .before(vec![statement]))
    }
}

struct SeeLoadsRun(Vec<Feed>);

#[async_trait]
impl Step for SeeLoadsRun {
    fn name(&self) -> String {
        LOADS_RUN.to_owned()
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let Some(since) = cx.history.loads_stopped_since else { return Ok(Probe::Done) };
        for feed in &self.0 {
            let status = catalog::pipe_status(cx.client, feed.pipe()).await?;
            if !status.is_running() {
                return Err(feed.is_not_running(&status));
            }
        }
        Ok(Capture::new("loads had stopped at", "loads run again".to_owned(), &since)?.record())
    }
}
