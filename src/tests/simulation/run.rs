//! One scenario being played: the clock, the files and the ledger's copies.

use std::fs;
use std::time::Duration;

use super::estate::{Estate, Pipe, TABLE};
use super::judge::Verdict;
use super::model::{Delivery, Model, Times};
use super::operator::Said;
use super::scenario::{Command, DAY, Event, Fate, File, HOUR, Meddling, Scenario};
use crate::rehearse::snapshot;
use crate::tests::world::World;

/// How long a pipe remembers a name, and a day more.
const FORGOTTEN_AFTER: u64 = 15 * DAY;

pub struct Run {
    pub estate: Estate,
    pub world: World,
    pub model: Model,
    pub story: Vec<String>,
    /// Others' changes that are still in place, and that the operator can have undone.
    pub meddlings: Vec<Meddling>,
    /// Whether anything has happened that `pipe` may rightly report.
    pub pipe_may_fail: bool,
    /// When a file that cannot be loaded was staged under this migration.
    pub failing_file_at: Option<u64>,
    /// Whether the ledger in use may lack what a newer one knew.
    pub is_ledger_behind: bool,
    pub has_dropped_v1s_task: bool,
    pub last_said: Option<Said>,
    /// Each ledger that a copy has replaced, oldest first.
    lost_ledgers: Vec<Vec<u8>>,
}

impl Run {
    pub async fn start(estate: Estate) -> Self {
        let world = World::bare(&estate.definition()).await;
        for pipe in &estate.pipes {
            world.sandbox.set_bucket(&pipe.stage(), pipe.bucket(Duration::ZERO)).await.unwrap();
        }
        let mut run = Self {
            estate,
            world,
            model: Model::new(),
            story: Vec::new(),
            meddlings: Vec::new(),
            pipe_may_fail: false,
            failing_file_at: None,
            is_ledger_behind: false,
            has_dropped_v1s_task: false,
            last_said: None,
            lost_ledgers: Vec::new(),
        };
        run.pass(1).await;
        run.meddle(Meddling::Insert).await;
        run.insert_two_versions().await;
        run.arrive(File::WithSidecar).await;
        run.pass(2 * HOUR).await;
        run
    }

    /// Of an item that gets no more, so that V1's flags always speak for it.
    async fn insert_two_versions(&mut self) {
        for _ in 0..2 {
            let row = (1, self.model.deliveries.len() as u64);
            let table = self.estate.source();
            self.world.sql(&format!("INSERT INTO {table} (ITEM, SERIAL) VALUES {row:?}")).await;
            self.model.deliver(String::new(), &[row], Times::Once);
        }
    }

    pub async fn play(&mut self, scenario: &Scenario) -> Verdict {
        for event in &scenario.events {
            self.story.push(format!("minute {}: {event:?}", self.model.minute));
            self.happen(event).await?;
            self.judge_stored_rows().await?;
        }
        self.story.push("the operator brings it to an end".to_owned());
        self.reach_an_end(scenario.ends_by_undoing).await?;
        self.judge_at_rest().await
    }

    async fn happen(&mut self, event: &Event) -> Verdict {
        let [ledger, copy, newer] =
            ["ledger.db", "copy.db", "newer.db"].map(|name| self.world.path().join(name));
        match event {
            Event::File(file) => self.arrive(*file).await,
            Event::Minutes(minutes) => self.let_time_pass(*minutes).await,
            Event::Other(meddling) => self.meddle(*meddling).await,
            Event::Edit(line) => self.world.amend_plan(line),
            Event::Command(command, fate) => drop(self.command(command, *fate).await?),
            Event::Persist => self.persist().await?,
            Event::CopyLedger => drop(fs::copy(ledger, copy)),
            Event::RestoreLedger | Event::FromTheCopy(_) if !copy.exists() => {}
            Event::RestoreLedger => self.go_back_to_the_copy(),
            Event::FromTheCopy(command) => {
                let was_behind = self.is_ledger_behind;
                fs::copy(&ledger, &newer).unwrap();
                self.go_back_to_the_copy();
                // A copy that has changed something holds the table from then on.
                if self.command(command, Fate::Finishes).await?.changes.is_empty() {
                    fs::copy(newer, ledger).unwrap();
                    (self.is_ledger_behind, self.last_said) = (was_behind, None);
                }
            }
        }
        Ok(())
    }

    /// A copy from before a migration began cannot end it, so the operator has to find its ledger.
    pub async fn find_the_ledger_named_in(&mut self, message: &str) {
        for lost in self.lost_ledgers.iter().rev() {
            fs::write(self.world.path().join("ledger.db"), lost).unwrap();
            let migration = self.world.ledger().await.migration(self.world.table()).await.unwrap();
            if migration.is_some_and(|it| message.contains(&it.id.to_string())) {
                return self.story.push("  the operator finds the ledger".to_owned());
            }
        }
        panic!("no ledger has had the migration in: {message}")
    }

    fn go_back_to_the_copy(&mut self) {
        self.lost_ledgers.extend(fs::read(self.world.path().join("ledger.db")));
        fs::copy(self.world.path().join("copy.db"), self.world.path().join("ledger.db")).unwrap();
        (self.is_ledger_behind, self.failing_file_at, self.last_said) = (true, None, None);
    }

    pub async fn command(&mut self, command: &Command, fate: Fate) -> Verdict<Said> {
        let line = match command {
            Command::Apply(None) => "apply PLAN --again".to_owned(),
            Command::Apply(Some(phase)) => format!("apply PLAN --again --until {phase}"),
            Command::SignOff => format!("sign-off {TABLE}"),
            other => format!("{other:?} {TABLE}").to_lowercase(),
        };
        self.type_in(&line, fate).await
    }

    pub async fn pass(&mut self, minutes: u64) {
        self.world.sandbox.advance_clock(Duration::from_mins(minutes)).await.unwrap();
        self.world.sql("SELECT 1").await;
        self.model.minute += minutes;
    }

    /// Nobody leaves their own pause on for days, and a bucket with a filter has a use for it.
    async fn let_time_pass(&mut self, minutes: u64) {
        if minutes < DAY {
            return self.pass(minutes).await;
        }
        self.undo(Meddling::PausePipe).await;
        self.pass(minutes - 2 * HOUR).await;
        for pipe in self.estate.pipes.clone().iter().filter(|pipe| pipe.has_event_filter) {
            let name = format!("manifest_{}.txt", self.model.deliveries.len());
            self.stage(pipe, &name, File::Fresh, Times::Never).await;
        }
        self.pass(2 * HOUR).await;
    }

    async fn arrive(&mut self, file: File) {
        let name = format!("part_{:03}.csv", self.model.deliveries.len());
        for pipe in &self.estate.pipes.clone() {
            match file {
                File::ReusedName => self.reuse_a_name(pipe).await,
                _ => self.stage(pipe, &name, file, Times::Once).await,
            }
            if file == File::WithSidecar {
                let times = if pipe.takes_only_csv() { Times::Never } else { Times::Once };
                self.stage(pipe, &format!("{name}.done"), File::Fresh, times).await;
            }
        }
        self.pipe_may_fail |= matches!(file, File::Failing | File::NotifiedAfterMinutes(_));
    }

    async fn reuse_a_name(&mut self, pipe: &Pipe) {
        let (folder, deliveries) =
            (format!("{}/{}", pipe.url(), pipe.path), &self.model.deliveries);
        let used_once = deliveries.iter().find_map(|old| {
            // A submission is by prefix, and would take a longer name along.
            let is_alike = |it: &&Delivery| match pipe.auto_ingest {
                true => it.url == old.url,
                false => it.url.starts_with(&old.url),
            };
            let is_unique = deliveries.iter().filter(is_alike).count() == 1;
            Some((old.url.strip_prefix(&folder)?.to_owned(), old.seen_at.filter(|_| is_unique)?))
        });
        let Some((name, seen_at)) = used_once else { return };
        let is_forgotten = self.model.minute - seen_at >= FORGOTTEN_AFTER;
        let times = if is_forgotten { Times::Once } else { Times::AtMostOnce };
        self.pipe_may_fail |= !is_forgotten;
        self.stage(pipe, &name, File::Fresh, times).await;
    }

    async fn stage(&mut self, pipe: &Pipe, name: &str, file: File, mut times: Times) {
        let rows = if file == File::Empty { Vec::new() } else { self.model.next_rows() };
        let bytes = pipe.file(&rows, file == File::Failing);
        let (sandbox, stage) = (&self.world.sandbox, pipe.stage());
        let delay = if let File::NotifiedAfterMinutes(minutes) = file { minutes } else { 0 };
        sandbox.set_bucket(&stage, pipe.bucket(Duration::from_mins(delay))).await.unwrap();
        snapshot::write(&sandbox.stage_dir(&stage).join(pipe.path).join(name), bytes).unwrap();
        sandbox.set_bucket(&stage, pipe.bucket(Duration::ZERO)).await.unwrap();

        // A submission that is refused is for its sender to repeat.
        let submit = format!("ALTER PIPE {} REFRESH PREFIX = '{name}'", pipe.name());
        if !pipe.auto_ingest && times != Times::Never && self.world.try_sql(&submit).await.is_err()
        {
            times = Times::Never;
        }
        if file == File::Failing {
            let is_sure_to_fail = pipe.auto_ingest && self.world.state().await.is_some();
            self.failing_file_at = is_sure_to_fail.then_some(self.model.minute);
            times = Times::Never;
        }
        self.model.deliver(format!("{}/{}{name}", pipe.url(), pipe.path), &rows, times);
    }
}
