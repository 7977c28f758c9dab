//! An operator who types commands, reads what they print, and does no more than that says.

use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;

use regex::Regex;

use super::estate::{RIGHT_ORDER, TABLE, WRONG_ORDER};
use super::judge::{Verdict, violation};
use super::link::{Link, Switch};
use super::others::kind_of;
use super::run::Run;
use super::scenario::{Fate, HOUR};
use crate::cli::globals::Globals;
use crate::cli::observe::observe;
use crate::cli::report::{Ending, Report};
use crate::controller::{ApplyOptions, Controller};
use crate::error::{Error, Result};
use crate::journal::{Phase, failed};
use crate::tests::world::{World, globals, yes};

const MOST_COMMANDS: usize = 30;

static STATEMENT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("run `((?:create|[A-Z])[^`]*)`").unwrap());
static FILE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"s3://\S*\w").unwrap());

/// What one command did and printed.
#[derive(Clone, Default)]
pub struct Said {
    pub line: String,
    /// None if it was killed.
    pub exit: Option<u8>,
    pub error: String,
    pub warnings: String,
    /// The commands that it offers, without `cutover`.
    pub advice: Vec<String>,
    /// Apart from those that keep the marker up to date.
    pub changes: Vec<String>,
}

impl Said {
    fn offer(&self, text: &str) -> Option<&String> {
        self.advice.iter().find(|line| line.contains(text))
    }
}

async fn execute(world: &World, controller: &Controller, line: &str) -> Result<Ending> {
    let (table, words) = (world.table(), line.split(' ').collect::<Vec<_>>());
    let value = |flag| Some(words[words.iter().position(|word| *word == flag)? + 1]);
    if words.contains(&"--newer-ledger-lost") {
        controller.give_up_the_newer_ledger(table).await?;
    }
    let result = match words[0] {
        "apply" => {
            let until =
                value("--until").map(|phase| world.plan.kind.rules.route.phase(phase).unwrap());
            let options = ApplyOptions { until, again: true, ..Default::default() };
            let result = controller.apply(&world.plan, options, &yes).await;
            return Ok(Ending { plan: Some("PLAN".to_owned()), ..result.into() });
        }
        "resume" => controller.resume(table).await,
        "rollback" => controller.rollback(table, None, &yes).await,
        "files" => {
            let names = [words[3].to_owned()];
            controller.decide_on_files(table, &names, words[2] == "--load", None).await
        }
        "observe" => return observe(&globals(), controller, table).await,
        "sign-off" => controller.sign_off(table, None).await,
        "retire" => controller.retire(table, &yes).await,
        "validate" => match failed(&controller.validate(table).await?) {
            none if none.is_empty() => Ok(()),
            some => Err(Error::ChecksFailed(some)),
        },
        "waive" => {
            let check = world.plan.kind.rules.check(value("--check").unwrap()).unwrap();
            controller.waive(table, check, "a simulation", "none").await.map(drop)
        }
        other => panic!("the operator does not know `{other}`"),
    };
    Ok(result.into())
}

impl Run {
    pub async fn type_in(&mut self, line: &str, fate: Fate) -> Verdict<Said> {
        let before = self.world.state().await;
        let was_amending = self.is_amending().await;
        let switch = match line.split(' ').next() {
            _ if before == Some(Phase::RollingBack) => Switch::Back,
            Some("rollback") => Switch::Back,
            _ if was_amending || before.is_some_and(Phase::is_migrated) => Switch::ToAnAmendment,
            _ => Switch::FromV1,
        };
        let link = Link::new(&self.world.sandbox, fate, switch, self.estate.is_governed);
        let controller = Controller {
            monitor: link.clone(),
            stop: link.stop.clone(),
            ..self.world.controller_on(link.clone()).await
        };
        let ending = tokio::select! {
            ending = Box::pin(execute(&self.world, &controller, line)) => Some(ending),
            () = link.killed.notified() => None,
        };
        let mut changes = link.changes.lock().unwrap().clone();
        changes.retain(|sql| !sql.contains("_CUTOVER SET COMMENT"));
        let warnings = link.warnings.lock().unwrap().join("\n    ");
        let mut said = Said { line: line.to_owned(), warnings, changes, ..Said::default() };
        let mut advice = Vec::from_iter(self.world.status().await.map(|status| status.next));
        if let Some(ending) = ending {
            let globals =
                Globals { typed: line.split(' ').map(str::to_owned).collect(), ..globals() };
            let ending = ending.unwrap_or_else(|error| Err(error).into());
            let report = Report::of(&globals, &controller.ledger, self.world.table(), ending).await;
            (said.exit, advice) = (Some(report.exit() as u8), report.next_steps());
            said.error = report.message().unwrap_or_default();
        }
        for hint in &advice {
            let named = hint.split_once("cutover ").map(|(_, command)| command);
            if said.exit >= Some(3) && named == Some(line) {
                return violation("a hint names the command that was refused", hint);
            }
            let again = hint.ends_with("this command again").then_some(line);
            said.advice.extend(named.or(again).map(str::to_owned));
        }
        self.model.minute += link.minutes_waited.load(Relaxed);
        let Said { exit, error, warnings, changes, .. } = &said;
        self.story.push(format!(
            "  $ cutover {line}: exit {exit:?} after {} changes\n    {warnings}\n    {error}\n    {advice:?}",
            changes.len()
        ));
        if link.has_hung() {
            return violation("a command waits for good", line);
        }
        if let Some(fault) = link.unproven_switch.lock().unwrap().take() {
            return violation("readers are switched to rows that were not proven", fault);
        }
        if let Some(fault) = link.lapse.lock().unwrap().take() {
            return violation("a policy is missed, or met twice", fault);
        }
        self.judge_command(before, switch, &said).await?;
        self.last_said = Some(said.clone());
        Ok(said)
    }

    /// Follows the advice until the migration is at rest, or the advice repeats itself.
    pub async fn persist(&mut self) -> Verdict {
        for _ in 0..MOST_COMMANDS {
            let Some(said) = self.last_said.clone() else { break };
            let is_at_rest = self.world.state().await.is_none_or(Phase::is_at_rest);
            if said.exit == Some(0) && is_at_rest {
                break;
            }
            if said.offer("--check files").is_some() && !self.world.plan.text.contains("files:") {
                self.world.amend_plan("files: '.*[.]csv'");
                self.type_in("apply PLAN", Fate::Finishes).await?;
                continue;
            }
            if said.offer("--check oracle").is_some() && self.runs_the_wrong_order().await {
                self.world.amend_plan(RIGHT_ORDER);
                self.type_in("apply PLAN", Fate::Finishes).await?;
                continue;
            }
            if said.error.contains("another migration holds the table") {
                self.find_the_ledger_named_in(&said.error).await;
                self.type_in(&said.line, Fate::Finishes).await?;
                continue;
            }
            let has_acted = self.act_on(&said).await?;
            let line = match said.advice.first() {
                _ if said.offer("plan ").is_some() => said.line.clone(),
                Some(offered) if !is_at_rest || said.offer("-lost").is_some() => offered.clone(),
                _ => said.line.clone(),
            };
            let is_pointless = !has_acted && said.exit > Some(1) && line == said.line;
            if is_pointless
                || self.type_in(&line, Fate::Finishes).await?.error == said.error
                    && !has_acted
                    && said.exit > Some(1)
            {
                break;
            }
        }
        Ok(())
    }

    pub async fn is_amending(&self) -> bool {
        self.world.status().await.is_some_and(|status| status.amends.is_some())
    }

    pub async fn runs_the_wrong_order(&self) -> bool {
        let entries = self.world.entries().await.into_iter().map(|entry| entry.record);
        let mut plans =
            entries.filter_map(|it| Some(it.detail["migration"]["plan"].as_str()?.to_owned()));
        plans.next_back().is_some_and(|plan| plan.contains(WRONG_ORDER))
    }

    /// Does what a stop asks for, besides running the next command. False if it asks for nothing.
    async fn act_on(&mut self, said: &Said) -> Verdict<bool> {
        let text = format!("{}\n{}", said.error, said.warnings);
        if matches!(said.exit, None | Some(0 | 1)) && !said.error.contains("SQL") {
            return Ok(false);
        }
        if said.offer("--skip").is_some() {
            for file in FILE.find_iter(&said.error).map(|found| found.as_str()) {
                let flag = if self.model.is_owed(file) { "--load" } else { "--skip" };
                self.type_in(&format!("files {TABLE} {flag} {file}"), Fate::Finishes).await?;
            }
            return Ok(true);
        }
        if text.contains("to mend that, run `cutover apply")
            && self.type_in("apply PLAN --again", Fate::Finishes).await?.exit == Some(0)
        {
            return Ok(true);
        }
        let mut has_acted = false;
        for meddling in self.meddlings.clone() {
            if meddling.subject().is_some_and(|subject| text.contains(subject)) {
                has_acted |= self.undo(meddling).await;
            }
        }
        // A missing marker may be a colleague's doing, and then it must not be made again.
        let statements = STATEMENT.captures_iter(&text).map(|found| found[1].to_owned());
        let statements: Vec<_> = statements.filter(|sql| !sql.contains("_CUTOVER")).collect();
        if has_acted {
            return Ok(true);
        }
        for sql in &statements {
            has_acted |= self.world.try_sql(sql).await.is_ok();
            self.story.push(format!("  the operator runs {sql}"));
        }
        for waiver in
            said.advice.iter().filter(|it| it.starts_with("waive") && statements.is_empty())
        {
            has_acted |= self.type_in(waiver, Fate::Finishes).await?.exit == Some(0);
        }
        Ok(has_acted)
    }

    /// Whether the ledger and the warehouse agree that no migration is under way, or the ledger is
    /// one that a finished migration has left behind.
    async fn has_ended(&self) -> bool {
        let state = self.world.state().await;
        let is_held = kind_of(&self.world, &format!("{TABLE}_CUTOVER")).await.is_some();
        let is_over = matches!(state, None | Some(Phase::Retired | Phase::RolledBack));
        !is_held && (is_over || self.is_ledger_behind) || is_over && self.is_ledger_behind
    }

    /// Tries one way out and, where that is refused for good, the other.
    pub async fn reach_an_end(&mut self, by_undoing: bool) -> Verdict {
        for undoing in [by_undoing, !by_undoing, by_undoing] {
            // One rollback for each amendment that a scenario can hold, and one more.
            let route: &[_] = if undoing {
                &["rollback"; 7]
            } else {
                &["resume", "validate", "sign-off", "retire"]
            };
            for command in route {
                if self.has_ended().await {
                    return Ok(());
                }
                let is_blocked =
                    self.world.status().await.is_some_and(|it| it.activity == "blocked");
                match *command {
                    "validate" if !is_blocked => continue,
                    "sign-off" => self.pass(2 * HOUR).await,
                    _ => {}
                }
                let was_amending = self.is_amending().await;
                self.type_in(&format!("{command} {TABLE}"), Fate::Finishes).await?;
                self.persist().await?;
                if undoing && !was_amending {
                    break;
                }
            }
        }
        if self.has_ended().await {
            return Ok(());
        }
        violation("the advice leads to no end", self.last_said.take().unwrap_or_default().error)
    }
}
