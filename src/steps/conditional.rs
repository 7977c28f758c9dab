//! Steps that are wanted only for a while, and so stay done once a later step has moved things on.

use std::sync::Arc;

use async_trait::async_trait;

use crate::engine::{Context, Probe, Step, Steps};
use crate::error::Result;
use crate::journal::StepName;
use crate::ledger::Id;

#[async_trait]
pub trait Condition: Send + Sync + 'static {
    async fn holds(&self, cx: Context<'_>) -> Result<bool>;
}

/// Each of `steps` counts as done whenever `condition` does not hold.
pub fn only_while(condition: impl Condition, steps: Steps) -> Steps {
    let condition: Arc<dyn Condition> = Arc::new(condition);
    steps
        .into_iter()
        .map(|step| Arc::new(While { condition: condition.clone(), step }) as _)
        .collect()
}

/// Runs `step` while `condition` holds, and otherwise counts as done. This keeps a resumed run from
/// repeating work that a later step has superseded.
struct While {
    condition: Arc<dyn Condition>,
    step: Arc<dyn Step>,
}

#[async_trait]
impl Step for While {
    fn name(&self) -> StepName {
        self.step.name()
    }

    fn preview(&self) -> Vec<String> {
        self.step.preview()
    }

    fn can_stop_part_way(&self) -> bool {
        self.step.can_stop_part_way()
    }

    fn is_urgent(&self) -> bool {
        self.step.is_urgent()
    }

    fn needs_approval(&self) -> bool {
        self.step.needs_approval()
    }

    fn is_routine(&self) -> bool {
        self.step.is_routine()
    }

    fn only_looks(&self) -> bool {
        self.step.only_looks()
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        match self.condition.holds(cx).await? {
            true => self.step.probe(cx).await,
            false => Ok(Probe::Done),
        }
    }
}

/// Holds if the run has stopped at some time since the phase before this one ended.
pub struct AfterAStop;

#[async_trait]
impl Condition for AfterAStop {
    async fn holds(&self, cx: Context<'_>) -> Result<bool> {
        Ok(!cx.replay.has_just_begun_its_phase())
    }
}

/// Holds once the step with this id has sent a change in the present phase.
pub struct HasSent(pub Id);

#[async_trait]
impl Condition for HasSent {
    async fn holds(&self, cx: Context<'_>) -> Result<bool> {
        Ok(cx.replay.has_sent_in_this_phase(&self.0))
    }
}
