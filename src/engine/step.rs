//! Steps: the unit that is previewed, probed, journalled and resumed.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Serialize;
use serde_json::Value;

use super::{Finding, History, Result};
use crate::ledger::Event;
use crate::warehouse::Client;

/// One goal of a phase.
///
/// A step never acts and never remembers that it ran. The runner asks it what is left to do, does
/// that, and asks again until the answer is [`Probe::Done`]. A resumed run asks every step of its
/// phase afresh, so a step must stay done after the later steps of that phase have run.
#[async_trait]
pub trait Step: Send + Sync {
    /// Unique within its phase, and stable: the journal refers to a step by it.
    fn name(&self) -> String;

    /// What it would send if nothing changed after the baseline, with `<placeholders>` for the rest.
    fn preview(&self) -> Vec<String> {
        Vec::new()
    }

    /// Whether Ctrl-C may stop it between its changes, because each can take hours.
    fn can_stop_part_way(&self) -> bool {
        false
    }

    /// Whether readers or loads are waiting for it, so that no other change may come first.
    fn is_urgent(&self) -> bool {
        false
    }

    /// False for a step whose changes no reviewer can have been shown, or may hold up.
    fn needs_approval(&self) -> bool {
        !self.is_urgent()
    }

    /// Whether its changes are bookkeeping, which is journalled but not shown as progress.
    fn is_routine(&self) -> bool {
        false
    }

    /// Reads the warehouse. A state that it does not know is [`super::Error::Unidentified`].
    async fn probe(&self, cx: Context<'_>) -> Result<Probe>;
}

pub type Steps = Vec<Arc<dyn Step>>;

/// Builds [`Steps`] from steps of different types.
#[macro_export]
macro_rules! steps {
    ($($step:expr),* $(,)?) => {
        vec![$(std::sync::Arc::new($step) as std::sync::Arc<dyn $crate::engine::Step>),*]
    };
}

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub client: &'a Client,
    pub history: &'a History,
}

/// What a step needs next.
#[derive(Debug)]
pub enum Probe {
    Done,
    /// These statements: all of the step's if it is not done, fewer or others if it is partly done.
    Change(Vec<String>),
    /// Time, for the reason given.
    Wait(String),
    /// These in the ledger, before the warehouse forgets them, and then these statements with no
    /// further look.
    Record {
        captures: Vec<Capture>,
        then: Vec<String>,
    },
    /// A verdict on these findings, which ends the step.
    Judge(Vec<Finding>),
}

impl Probe {
    /// Done if there are no statements.
    pub fn change(statements: impl IntoIterator<Item = String>) -> Self {
        let statements: Vec<_> = statements.into_iter().collect();
        if statements.is_empty() { Self::Done } else { Self::Change(statements) }
    }

    /// Done if the ledger already has this value under `key`.
    pub fn capture(
        history: &History,
        key: &str,
        summary: String,
        value: &impl Serialize,
    ) -> Result<Self> {
        Ok(Capture::new(key, summary, value)?.unless_known(history))
    }

    pub fn is_done(&self) -> bool {
        matches!(self, Self::Done)
    }
}

/// One fact for the ledger.
#[derive(Debug)]
pub struct Capture {
    pub event: Event,
    pub key: String,
    pub summary: String,
    pub value: Value,
    /// The operator is shown its summary as a warning.
    pub is_warning: bool,
    /// The marker names it before the next change, so a ledger that lacks it is known to be behind.
    pub is_milestone: bool,
}

impl Capture {
    pub fn new(key: &str, summary: String, value: &impl Serialize) -> Result<Self> {
        Ok(Self {
            event: Event::Captured,
            key: key.to_owned(),
            summary,
            value: serde_json::to_value(value)?,
            is_warning: false,
            is_milestone: false,
        })
    }

    pub fn record(self) -> Probe {
        self.before(Vec::new())
    }

    pub fn before(self, statements: Vec<String>) -> Probe {
        Probe::Record { captures: vec![self], then: statements }
    }

    /// Done if the ledger already has this value under its key.
    pub fn unless_known(self, history: &History) -> Probe {
        let is_known = history.captures(&self.key).last().is_some_and(|it| it.value == self.value);
        if is_known { Probe::Done } else { self.record() }
    }
}
