//! Runs any step the same way: probe, journal the intent, execute, journal the outcome.

use std::collections::HashSet;
use std::time::Duration;

use tokio::time::Instant;
use tracing::instrument;

use super::{
    Capture, Context, Journal, Monitor, Playbook, Probe, Progress, Step, StopFlag, approval,
    in_flight,
};
use crate::error::{Error, Mismatch, Result};
use crate::journal::{Outcome, OutcomeResult, Phase, Signal, StepName, failed};
use crate::ledger::{CLAIM, Event, Halt, NewEntry};
use crate::secrets::masked;
use crate::warehouse::{WarehouseError, code};

/// How long one step may wait before it hands the decision back to the operator.
const PATIENCE: Duration = Duration::from_secs(60 * 60);
/// How many replies one run may lose before it stops for the operator.
const LOST_REPLIES: u32 = 3;
/// The most captures that one step may make in a row. More means that what it reads keeps changing.
const MOST_CAPTURES: u32 = 50;
const LONGEST_POLL: Duration = Duration::from_secs(10);

pub struct Runner<'a, 'j> {
    pub journal: &'a mut Journal<'j>,
    pub playbook: &'a dyn Playbook,
    pub monitor: &'a dyn Monitor,
    pub stop: &'a StopFlag,
}

impl Runner<'_, '_> {
    /// Works through the phases until the migration is at rest, or `until` is finished.
    /// However it stops, the journal says why.
    pub async fn run(&mut self, until: Option<Phase>) -> Result<()> {
        let result = self.advance(until).await.map_err(|error| match error {
            Error::Warehouse(error)
                if error.has_code(&[code::CANCELLED]) && self.stop.check().is_err() =>
            {
                Error::Interrupted
            }
            other => other,
        });
        if let Err(error) = &result {
            self.restart_loads_after(error).await;
        }
        self.journal_the_end(result).await
    }

    /// Runs a migration that has stopped, unless another ledger holds its table by now.
    pub async fn resume(&mut self, until: Option<Phase>) -> Result<()> {
        if let refused @ Err(_) = self.require_claim().await {
            return self.journal_the_end(refused).await;
        }
        let phase = self.journal.replay.phase();
        let resumed = self.journal.entry(Event::Resumed, format!("resumed in {phase}"));
        let standing = self.journal.standing(phase, None);
        self.journal.append(NewEntry { standing, ..resumed }).await?;
        self.run(until).await
    }

    async fn journal_the_end(&mut self, result: Result<()>) -> Result<()> {
        let phase = self.journal.replay.phase();
        let (halt, summary) = match &result {
            Ok(()) if phase.is_at_rest() => return Ok(()),
            Ok(()) => (Halt::Until, format!("stopped before {phase}, as asked")),
            Err(error @ Error::Interrupted) => (Halt::Interrupted, error.to_string()),
            Err(error) => (Halt::Blocked(error.without_values()), error.without_values()),
        };
        let standing = self.journal.standing(phase, Some(halt));
        let journalled = self
            .journal
            .append(NewEntry { standing, ..self.journal.entry(Event::Stopped, summary) })
            .await;
        result.and(journalled)
    }

    async fn advance(&mut self, until: Option<Phase>) -> Result<()> {
        let mut lost_replies = 0;
        // The operator may have been asked a question since the last look.
        self.journal.client.forget();
        let replay = &self.journal.replay;
        let is_new = replay.phase() == Phase::Baseline && replay.has_just_begun_its_phase();
        if !is_new {
            self.recover().await?;
        }
        loop {
            let phase = self.journal.replay.phase();
            if phase == Phase::Observe
                || until.is_some_and(|last| self.journal.replay.is_past(last))
            {
                return self.update_the_marker().await;
            }
            if phase.is_at_rest() {
                return Ok(());
            }
            self.report(Progress::Phase(phase));
            match self.work_through(phase).await {
                Ok(()) => self.signal(Signal::Finished, format!("{phase} is finished")).await?,
                // Never just resend the change. Go on with the phase as after a crash.
                Err(Error::Warehouse(WarehouseError::OutcomeUnknown(cause)))
                    if lost_replies < LOST_REPLIES =>
                {
                    lost_replies += 1;
                    self.report(Progress::Warning(&cause));
                    self.recover().await?;
                }
                Err(Error::GoBack { reason, at_once }) => {
                    self.signal(Signal::GoBack, reason.clone()).await?;
                    if !at_once {
                        return Err(Error::refused(reason));
                    }
                    self.report(Progress::Warning(&reason));
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Fails if the table is in the hands of a ledger that this one may not take over from.
    pub async fn require_claim(&self) -> Result<()> {
        self.probe(&*self.playbook.claim()).await.map(drop)
    }

    /// Brings the marker up to date. Boxed, because it is recursive: `perform` calls this before a
    /// change, and this calls `perform`.
    async fn update_the_marker(&mut self) -> Result<()> {
        Box::pin(self.perform(&*self.playbook.claim())).await
    }

    /// Leaves the pipes running where that is safe. A failure here must not hide the first error,
    /// and the journal then still says that loads are stopped.
    async fn restart_loads_after(&mut self, error: &Error) {
        let replay = &self.journal.replay;
        let is_cut_off = matches!(error, Error::Warehouse(WarehouseError::Unavailable(_)));
        if replay.loads_stopped_since.is_none() || replay.open_intent.is_some() || is_cut_off {
            return;
        }
        let (playbook, monitor, stop) = (self.playbook, self.monitor, StopFlag::default());
        let mut runner = Runner { journal: &mut *self.journal, playbook, monitor, stop: &stop };
        let restart = async {
            for step in playbook.restart_loads(runner.context()).await? {
                runner.perform(&*step).await?;
            }
            Ok::<_, Error>(())
        };
        if let Err(error) = Box::pin(restart).await {
            self.report(Progress::Warning(&format!("the pipes could not be restarted: {error}")));
        }
    }

    /// Ctrl-C waits for a brief pause to end, since stopping inside it would leave loads stopped.
    fn check_for_a_stop(&self) -> Result<()> {
        let is_paused = self.journal.replay.loads_stopped_since.is_some();
        if is_paused && self.playbook.pauses_briefly() { Ok(()) } else { self.stop.check() }
    }

    /// Takes an observed migration over for this ledger, if needed. In other phases a run does
    /// that.
    pub async fn take_over(&mut self) -> Result<()> {
        self.journal.client.forget();
        self.require_claim().await?;
        self.resolve_open_intent().await?;
        self.work_through(Phase::Observe).await
    }

    #[instrument(name = "phase", skip_all, fields(name = %phase))]
    async fn work_through(&mut self, phase: Phase) -> Result<()> {
        self.journal.client.use_warehouse(self.playbook.warehouse(phase)).await?;
        for step in self.playbook.steps(phase, self.journal.replay.reached()) {
            self.check_for_a_stop()?;
            self.perform(&*step).await?;
        }
        Ok(())
    }

    async fn recover(&mut self) -> Result<()> {
        self.wait_for_running_statements().await?;
        self.journal.client.forget();
        self.resolve_open_intent().await
    }

    /// Moves the state machine, and journals the move.
    pub async fn signal(&mut self, signal: Signal, summary: String) -> Result<()> {
        let phase = self.journal.replay.phase();
        let next = self.journal.replay.lifecycle.after(signal).map(|lifecycle| lifecycle.phase());
        let next = next
            .ok_or_else(|| Error::refused(format!("a migration in {phase} cannot go that way")))?;
        self.journal.move_to(next, summary).await
    }

    #[instrument(name = "step", skip_all, fields(id = %step.name().id))]
    pub async fn perform(&mut self, step: &dyn Step) -> Result<()> {
        let name = step.name();
        let mut sent = HashSet::new();
        let (mut waiting_since, mut captured) = (None, 0);
        loop {
            self.report(Progress::Working(&name.words));
            match self.probe(step).await? {
                Probe::Done => break,
                Probe::Conclude { captures, findings } => {
                    self.capture(&name, &captures).await?;
                    match failed(&self.record(&name, findings).await?) {
                        none if none.is_empty() => break,
                        failed => return Err(Error::ChecksFailed(failed)),
                    }
                }
                Probe::Wait(reason)
                    if waiting_since.is_some_and(|since: Instant| since.elapsed() > PATIENCE) =>
                {
                    return Err(Error::refused(format!(
                        "gave up after {} of {reason}",
                        humantime::format_duration(PATIENCE)
                    )));
                }
                Probe::Wait(reason) => self.wait(&name, &reason, &mut waiting_since).await?,
                Probe::Record { captures, then } if then.is_empty() => {
                    captured += 1;
                    if captured > MOST_CAPTURES {
                        return Err(Error::refused(format!(
                            "`{name}` has found something new {MOST_CAPTURES} times in a row"
                        ))
                        .with_hint("stop whatever keeps changing it, and resume"));
                    }
                    self.capture(&name, &captures).await?;
                    // A step's first capture is part of its work, which Ctrl-C lets it finish.
                    if captured > 1 {
                        self.check_for_a_stop()?;
                    }
                }
                Probe::Record { captures, then } => {
                    self.require_approval(step, &then)?;
                    self.capture(&name, &captures).await?;
                    self.change(step, then, &mut sent).await?;
                }
                Probe::Change(statements) => {
                    self.require_approval(step, &statements)?;
                    self.change(step, statements, &mut sent).await?;
                }
            }
        }
        if !sent.is_empty() && !step.is_routine() {
            self.report(Progress::Did(&name.words));
        }
        Ok(())
    }

    fn require_approval(&self, step: &dyn Step, statements: &[String]) -> Result<()> {
        let replay = &self.journal.replay;
        statements.iter().try_for_each(|sql| approval::require_approved(replay, step, sql))
    }

    pub(super) async fn capture(&mut self, step: &StepName, captures: &[Capture]) -> Result<()> {
        for capture in captures {
            self.journal.append(self.journal.entry_of_capture(capture).in_step(step)).await?;
            let shown = if capture.is_warning { Progress::Warning } else { Progress::Did };
            self.report(shown(&capture.summary));
        }
        Ok(())
    }

    /// `sent` is what the step has sent so far in this run. Nothing is sent twice.
    async fn change(
        &mut self,
        step: &dyn Step,
        statements: Vec<String>,
        sent: &mut HashSet<String>,
    ) -> Result<()> {
        let name = step.name();
        // A colleague may have taken over since the last change.
        if step.is_urgent() {
            self.require_claim().await?;
        } else if name.id != CLAIM {
            self.update_the_marker().await?;
        }
        self.tag(&name);
        for sql in statements {
            if !sent.insert(sql.clone()) {
                let expected = format!("the effect of `{sql}`");
                return Err(Mismatch::new(&name, expected, "none, though it succeeded").into());
            }
            self.journal.send(&name, sql).await?;
        }
        if step.can_stop_part_way() { self.stop.check() } else { Ok(()) }
    }

    pub(super) async fn probe(&self, step: &dyn Step) -> Result<Probe> {
        self.tag(&step.name());
        self.journal.client.set_only_looking(step.only_looks());
        step.probe(self.context()).await
    }

    pub(super) fn tag(&self, step: &StepName) {
        let migration = self.journal.migration.unwrap_or_default();
        self.journal.client.set_tag(in_flight::tag(
            migration,
            self.journal.replay.phase(),
            &step.words,
        ));
    }

    pub(super) fn context(&self) -> Context<'_> {
        Context { client: self.journal.client, replay: &self.journal.replay }
    }

    /// Gives an outcome to an intent that a dead run left open, by asking its step what is left to
    /// do.
    async fn resolve_open_intent(&mut self) -> Result<()> {
        let Some(intent) = self.journal.replay.open_intent.clone() else { return Ok(()) };
        let steps = self.playbook.steps(intent.phase, self.journal.replay.reached());
        let probe = match steps.iter().find(|step| step.name().id == intent.step.id) {
            Some(step) => Some(self.probe(&**step).await),
            None => None,
        };
        let result = match probe {
            Some(Err(error @ Error::Warehouse(WarehouseError::Unavailable(_)))) => {
                return Err(error);
            }
            Some(Ok(Probe::Done | Probe::Conclude { .. })) => OutcomeResult::Done,
            Some(Ok(Probe::Change(left) | Probe::Record { then: left, .. }))
                if left.iter().any(|sql| masked(sql) == masked(&intent.sql)) =>
            {
                OutcomeResult::NotDone
            }
            Some(Ok(_)) => OutcomeResult::PartlyDone,
            Some(Err(_)) | None => OutcomeResult::Unknown,
        };
        let summary = format!("no reply was recorded; found {result}");
        self.report(Progress::Did(&format!("{}: {summary}", intent.step)));
        let detail = Outcome { result, probed: true, ..Outcome::default() };
        let outcome = NewEntry {
            phase: intent.phase.to_string(),
            sql: Some(intent.sql),
            ..self.journal.entry_of(&detail, summary).in_step(&intent.step)
        };
        self.journal.append(outcome).await
    }

    pub(super) async fn wait(
        &mut self,
        step: &StepName,
        reason: &str,
        since: &mut Option<Instant>,
    ) -> Result<()> {
        if since.is_none() {
            self.journal.append(self.journal.entry(Event::Waited, reason).in_step(step)).await?;
            self.report(Progress::Did(reason));
        }
        let waited = since.get_or_insert_with(Instant::now).elapsed();

        self.report(Progress::Working(reason));
        tokio::time::sleep((waited / 4).clamp(Duration::from_millis(100), LONGEST_POLL)).await;
        self.journal.client.forget();
        self.stop.check()
    }

    pub(super) fn report(&self, progress: Progress<'_>) {
        self.monitor.report(&self.journal.table, progress);
    }
}
