//! The rules that must hold after each command, and once all has come to rest.

use std::fmt;
use std::time::Duration;

use super::estate::{Kind, TABLE};
use super::link::Switch;
use super::model::{Row, Times, winners};
use super::operator::Said;
use super::others::{kind_of, live_table};
use super::run::Run;
use super::scenario::{DAY, HOUR, Meddling};
use crate::journal::Phase;
use crate::tests::promises::shown;
use crate::tests::world::World;
use crate::warehouse::Rows;

pub struct Violation {
    pub rule: &'static str,
    detail: String,
}

pub type Verdict<T = ()> = Result<T, Violation>;

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.rule, self.detail)
    }
}

pub fn violation<T>(rule: &'static str, detail: impl fmt::Display) -> Verdict<T> {
    Err(Violation { rule, detail: detail.to_string() })
}

fn require(holds: bool, rule: &'static str, detail: impl fmt::Display) -> Verdict {
    if holds { Ok(()) } else { violation(rule, detail) }
}

fn pairs(rows: &Rows) -> Vec<Row> {
    let mut pairs: Vec<_> =
        rows.iter().map(|row| (row.count("ITEM").unwrap(), row.count("SERIAL").unwrap())).collect();
    pairs.sort_unstable();
    pairs
}

async fn stored_rows(world: &World) -> Option<Vec<Row>> {
    let (_, table) = live_table(world).await?;
    Some(pairs(&world.sql(&format!("SELECT ITEM, SERIAL FROM {table}")).await))
}

async fn is_running(world: &World, pipe: &str) -> bool {
    world.lines(&format!("SELECT SYSTEM$PIPE_STATUS('{pipe}')")).await.concat().contains("RUNNING")
}

impl Run {
    pub async fn judge_stored_rows(&mut self) -> Verdict {
        let Some(stored) = stored_rows(&self.world).await else { return Ok(()) };
        if let Some((rule, row)) = self.model.fault_in(&stored, false) {
            return violation(rule, row);
        }
        self.model.note_what_is_stored(&stored);
        Ok(())
    }

    pub async fn judge_command(
        &mut self,
        before: Option<Phase>,
        switch: Switch,
        said: &Said,
    ) -> Verdict {
        let after = self.world.state().await;
        self.take_note_of(said, before != after && before.is_none_or(|it| !it.is_reversible()));
        self.judge_stored_rows().await?;
        let stopped = self.stopped_pipes().await;
        if !stopped.is_empty() && !self.is_ledger_behind {
            let alarm = self.world.status().await.and_then(|status| status.alarm());
            let is_said = alarm.is_some_and(|it| it.starts_with("loads are stopped since"))
                && (said.error.is_empty() || said.error.starts_with("loads are stopped since"));
            require(is_said, "loads are stopped and `status` does not say so", stopped.concat())?;
        }
        if said.exit >= Some(2) {
            self.judge_refusal([before, after], said, &stopped).await?;
        }
        self.judge_the_pipe_check(said)?;
        self.judge_the_switch(switch, said).await?;
        let is_unfinished = !stopped.is_empty() || after == Some(Phase::RollingBack);
        let has_passed = said.line.starts_with("observe") && said.exit == Some(0);
        require(
            !(has_passed && is_unfinished),
            "`observe` passes over a stopped table",
            &said.line,
        )?;
        let has_come_to_rest =
            (before != after || !said.changes.is_empty()) && after.is_some_and(Phase::is_at_rest);
        if said.exit == Some(0) && has_come_to_rest { self.judge_at_rest().await } else { Ok(()) }
    }

    /// What the operator has been warned of is no longer cutover's to prevent.
    fn take_note_of(&mut self, said: &Said, is_a_new_migration: bool) {
        if is_a_new_migration || said.line.contains("--check pipe") {
            self.failing_file_at = None;
        }
        let starts_it = |sql: &String| sql.contains("REPLACE PIPE") || sql.contains("PAUSED = F");
        if said.changes.iter().any(|sql| sql.contains("PIPE_0") && starts_it(sql)) {
            self.meddlings.retain(|it| *it != Meddling::PausePipe);
        }
        let warnings: Vec<_> = said.warnings.lines().filter(|it| it.contains("again")).collect();
        let deliveries = self.model.deliveries.iter_mut().filter(|it| !it.url.is_empty());
        for warned in deliveries.filter(|it| warnings.iter().any(|line| line.contains(&it.url))) {
            for times in warned.rows.values_mut() {
                *times = match *times {
                    Times::Once => Times::OnceOrTwice,
                    Times::Never if warned.seen_at.is_some() => Times::AtMostOnce,
                    other => other,
                };
            }
        }
    }

    /// Apart from one that someone else has paused.
    async fn stopped_pipes(&self) -> Vec<String> {
        let paused_by_others = usize::from(self.meddlings.contains(&Meddling::PausePipe));
        let mut stopped = Vec::new();
        for pipe in self.estate.pipes.iter().skip(paused_by_others) {
            stopped.extend((!is_running(&self.world, &pipe.name()).await).then(|| pipe.name()));
        }
        stopped
    }

    /// A rollback may also restore all else and say what is left.
    async fn judge_refusal(
        &self,
        [before, after]: [Option<Phase>; 2],
        said: &Said,
        stopped: &[String],
    ) -> Verdict {
        const RULE: &str = "a refused command has changed something";
        if before != after && after == Some(Phase::RollingBack) {
            let had_a_view = self.estate.has_a_view() || self.is_amending().await;
            let original = if had_a_view { "VIEW" } else { "TABLE" };
            let is_back = kind_of(&self.world, TABLE).await == Some(original)
                && kind_of(&self.world, &format!("{TABLE}_BRIDGE")).await.is_none();
            return require(
                is_back && stopped.is_empty() && said.exit == Some(3),
                RULE,
                &said.error,
            );
        }
        // A run that is under way may be stopped by a later step, after its earlier ones.
        let is_under_way = before != after || after.is_some_and(|phase| !phase.is_at_rest());
        let is_a_refused_rollback =
            said.line.starts_with("rollback") && after != Some(Phase::RollingBack);
        let may_change = is_under_way && !is_a_refused_rollback;
        require(may_change || said.changes.is_empty(), RULE, &said.error)
    }

    async fn judge_the_switch(&self, switch: Switch, said: &Said) -> Verdict {
        if said.changes.iter().all(|sql| switch.proof_before(sql).is_none()) {
            return Ok(());
        }
        require(
            !self.runs_the_wrong_order().await,
            "readers are switched to a wrong order",
            &said.line,
        )?;
        let has = |meddling| self.meddlings.contains(&meddling);
        let shown = self.world.shown_dynamic_table().await.map(|it| it.to_string());
        let (domain, guarded) = match shown.unwrap_or_default() {
            losers if losers.contains("_LOSERS") => ("TABLE", format!("{TABLE}_RAW")),
            live if live.contains("_LIVE") => ("VIEW", TABLE.to_owned()),
            other => ("TABLE", other),
        };
        let policies = format!(
            "SELECT POLICY_NAME FROM TABLE(INFORMATION_SCHEMA.POLICY_REFERENCES(
                 REF_ENTITY_NAME => '{guarded}', REF_ENTITY_DOMAIN => '{domain}'))"
        );
        let gets_round =
            has(Meddling::NewPolicy) && self.world.lines(&policies).await != ["OPEN_DOOR"];
        require(!gets_round, "the switch gets round a policy", &said.line)?;
        // An amendment may leave a latecomer to the next one, if it says so.
        let is_owed = has(Meddling::NewColumn)
            && !self.estate.has_a_view()
            && match switch {
                Switch::FromV1 => true,
                Switch::ToAnAmendment => {
                    self.estate.kind.is_dedup()
                        && said.exit == Some(0)
                        && !said.warnings.contains("EXTRA")
                }
                Switch::Back => false,
            };
        let is_shown = self.world.try_sql(&format!("SELECT EXTRA FROM {TABLE}")).await.is_ok();
        require(is_shown || !is_owed, "the switch leaves a column out", &said.line)
    }

    fn judge_the_pipe_check(&self, said: &Said) -> Verdict {
        let has_failed = said.warnings.lines().any(|line| line.trim().starts_with("pipe: "));
        let is_excused = self.pipe_may_fail || self.is_ledger_behind;
        require(!has_failed || is_excused, "`pipe` fails for no reason", &said.warnings)?;
        let age = self.failing_file_at.map(|at| self.model.minute - at);
        let must_fail = said.line.starts_with("observe")
            && self.estate.kind != Kind::Merge
            && age.is_some_and(|age| (HOUR..13 * DAY).contains(&age));
        require(!must_fail || said.exit != Some(0), "`pipe` passes over a failed file", &said.line)
    }

    /// Looks at a copy of the world in which two more hours have passed.
    pub async fn judge_at_rest(&self) -> Verdict {
        let world = World::restore(&self.world.snapshot()).await;
        if self.meddlings.contains(&Meddling::PausePipe) {
            world.sql("ALTER PIPE PIPE_0 SET PIPE_EXECUTION_PAUSED = FALSE").await;
        }
        for _ in 0..2 {
            world.sandbox.advance_clock(Duration::from_hours(1)).await.unwrap();
        }
        let stored = stored_rows(&world).await.unwrap_or_default();
        if let Some((rule, row)) = self.model.fault_in(&stored, true) {
            return violation(rule, row);
        }
        self.judge_what_others_did(&world).await?;
        // A view reads with its owner's rights, and its new owner was given none.
        let _ = world
            .try_sql(&format!("GRANT OWNERSHIP ON VIEW {TABLE} TO ROLE LOADER COPY CURRENT GRANTS"))
            .await;
        let (filter, expected) = match self.estate.kind.is_dedup() {
            true => ("_IS_DUPLICATE = FALSE", winners(&stored)),
            false => ("TRUE", stored),
        };
        let query = format!("SELECT ITEM, SERIAL FROM {TABLE} WHERE {filter}");
        for reader in &self.model.readers {
            let seen = world.as_role(reader, &query).await.map(|rows| pairs(&rows));
            let is_right = seen.as_ref().is_ok_and(|seen| *seen == expected);
            require(is_right, "a reader's rows are wrong", format!("{reader} has {seen:?}"))?;
        }
        if self.estate.is_governed { self.judge_the_dependants(&world).await } else { Ok(()) }
    }

    async fn judge_the_dependants(&self, world: &World) -> Verdict {
        const RULE: &str = "a dependant has stopped working";
        let items = async |from: &str| {
            let query = format!("SELECT DISTINCT ITEM FROM {from} ORDER BY 1");
            world.try_sql(&query).await.map(|rows| rows.lines()).map_err(|it| it.to_string())
        };
        let _ = world.try_sql("ALTER DYNAMIC TABLE TALLY REFRESH").await;
        for dependant in ["ITEMS", "TALLY"] {
            let found = items(dependant).await;
            require(found == items(TABLE).await, RULE, format!("{dependant} has {found:?}"))?;
        }
        let has_a_graph = self.estate.kind.is_dedup() && !self.has_dropped_v1s_task;
        for task in ["FORGET"].iter().chain(["V1_TASK", "REPORT"].iter().filter(|_| has_a_graph)) {
            let state = shown(world, &format!("SHOW TASKS LIKE '{task}'"), &["state"]).await;
            require(state == ["started"], RULE, task)?;
        }
        let streams = shown(world, "SHOW STREAMS LIKE 'FEED'", &["table_name"]).await;
        let live = live_table(world).await.map(|(_, name)| name);
        require(streams.iter().all(|on| Some(on) == live.as_ref()), RULE, "FEED")?;
        if self.estate.has_a_view() {
            return Ok(());
        }
        let shared = shown(world, "SHOW GRANTS TO SHARE PARTNERS", &["name"]).await;
        require(shared.iter().any(|name| name == TABLE), RULE, "PARTNERS")
    }

    async fn judge_what_others_did(&self, world: &World) -> Verdict {
        const RULE: &str = "another's change is undone without a word";
        for role in &self.model.revoked {
            for table in [TABLE.to_owned(), format!("{TABLE}_RAW")] {
                let read = world.as_role(role, &format!("SELECT 1 FROM {table}")).await;
                require(read.is_err(), RULE, format!("{role} reads {table}"))?;
            }
        }
        let name = shown(world, "SHOW OBJECTS LIKE 'EVENTS'", &["owner", "comment"]).await.concat();
        let expected =
            format!("{}|{}", self.model.owner, self.model.comment.as_deref().unwrap_or("-"));
        require(name == expected, RULE, format!("the name has {name}, not {expected}"))?;
        let has_a_new_pipe = self.meddlings.contains(&Meddling::NewPipe);
        require(
            !has_a_new_pipe || is_running(world, "PIPE_NEW").await,
            RULE,
            "PIPE_NEW has stopped",
        )
    }
}
