//! What a run knows of its migration, from replaying the journal's entries in order.

mod inheritance;

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::de::DeserializeOwned;
use serde_json::Value;
use uuid::Uuid;

pub use self::inheritance::Bequest;
use crate::error::Result;
use crate::journal::{
    APPROVAL, Basis, CaptureKey, Captured, Check, Detail, FILE_DECISIONS, FileDecision, Finding,
    Health, JournalError, LOST_LEDGER, Lifecycle, LostLedger, Named, Phase, REVISED_BASELINE,
    Reach, Rules, Signal, Started, Status, StepName, WINDOW_ENDS, Waiver, failed, failure_of,
};
use crate::ledger::{Entry, Event, Halt, Id, LOADS_RUN, Ledger, NewEntry, PAUSE_PIPES, released};

/// How much of an entry's hash the marker holds.
const HASH_DIGITS: usize = 12;

type Captures = BTreeMap<Id, Vec<Stored>>;

pub struct Replay {
    pub rules: &'static Rules,
    pub(super) lifecycle: Lifecycle,
    /// A change with an intent in the journal but no outcome.
    pub open_intent: Option<Intent>,
    /// Since when this migration has had a pipe paused, by the operator's clock. The ledger's
    /// catalogue works out the same for `status`, which replays nothing.
    pub loads_stopped_since: Option<DateTime<Utc>>,
    /// The start of the hash of each move and takeover, and of each capture that is a milestone.
    pub milestones: Vec<String>,
    pub lost_ledger: Option<LostLedger>,
    /// The digest that the run is held to. None where the operator vouches for it.
    pub approval: Option<String>,
    pub is_signed_off: bool,
    /// The migration that this one amends.
    pub amends: Option<Uuid>,
    /// The warnings of the last health sample.
    pub warnings: Vec<String>,
    basis: Option<Basis>,
    /// How often the migration has been resumed.
    run: u32,
    /// The run in which the present phase began.
    phase_began_in: u32,
    captures: Captures,
    /// The captures of the table's earlier migrations.
    earlier_captures: Captures,
    /// The steps that have sent a change, with the phases in which they did.
    sent: BTreeMap<Id, Vec<Phase>>,
    /// By the check's id, as are the waivers.
    findings: BTreeMap<&'static str, Found>,
    waivers: BTreeMap<&'static str, Waiver>,
}

/// A check's latest finding, and where it comes from.
struct Found {
    finding: Finding,
    is_from_a_sample: bool,
    phase: Phase,
    run: u32,
}

struct Stored {
    value: Value,
    /// By the operator's clock.
    at: DateTime<Utc>,
    run: u32,
}

impl Stored {
    fn read<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(T::deserialize(&self.value)?)
    }
}

#[derive(Clone)]
pub struct Intent {
    pub phase: Phase,
    pub step: StepName,
    pub sql: String,
    /// The Snowflake user who sent it, and in whose query history it is.
    pub user: String,
}

impl Default for Replay {
    fn default() -> Self {
        Self::new(&Rules::NONE)
    }
}

/// Taking entries in.
impl Replay {
    fn new(rules: &'static Rules) -> Self {
        Self {
            rules,
            lifecycle: Lifecycle::start(&rules.route),
            open_intent: None,
            loads_stopped_since: None,
            milestones: Vec::new(),
            lost_ledger: None,
            approval: None,
            is_signed_off: false,
            amends: None,
            warnings: Vec::new(),
            basis: None,
            run: 0,
            phase_began_in: 0,
            captures: Captures::new(),
            earlier_captures: Captures::new(),
            sent: BTreeMap::new(),
            findings: BTreeMap::new(),
            waivers: BTreeMap::new(),
        }
    }

    pub async fn read(ledger: &Ledger, migration: Uuid, rules: &'static Rules) -> Result<Self> {
        let mut entries = ledger.entries_to_replay(migration).await?;
        // Of the earlier samples, only one that ends a waiver has a lasting effect.
        let mut ends_of_waivers = Vec::new();
        for entry in entries.iter().filter(|entry| entry.record.event == Event::Waiver) {
            let waiver = Waiver::<String>::of(&entry.record)?;
            if let Some(check) = rules.check(&waiver.check)
                && waiver.of_check(check).is_of_a_check_that_could_not_run()
            {
                let end = ledger.first_sample_failing(migration, check.id, entry.seq).await?;
                ends_of_waivers.extend(end);
            }
        }
        entries.extend(ends_of_waivers);
        entries.sort_by_key(|entry| entry.seq);
        let mut replay = Self::new(rules);
        entries.iter().try_for_each(|entry| replay.absorb(entry)).map(|()| replay)
    }

    /// Takes in what an earlier migration of the table captured, whatever its kind was.
    pub(super) async fn inherit(&mut self, ledger: &Ledger, earlier: Uuid) -> Result<()> {
        for entry in ledger.captures(earlier).await? {
            let captured = Captured::of(&entry.record)?;
            let (id, value) = captured.id_and_value()?;
            let stored = Stored { value: value.clone(), at: entry.at, run: 0 };
            self.earlier_captures.entry(id).or_default().push(stored);
        }
        Ok(())
    }

    /// Takes in the next entry. Live and resumed runs both get their state through this alone.
    pub fn absorb(&mut self, Entry { record, at, hash, .. }: &Entry) -> Result<()> {
        let is_a_milestone = self.absorb_content(record, *at)?;
        if is_a_milestone {
            self.milestones.push(hash.chars().take(HASH_DIGITS).collect());
        }
        let phase = self.phase();
        if record.step_id == Some(PAUSE_PIPES) {
            self.loads_stopped_since.get_or_insert(*at);
        } else if record.step_id == Some(LOADS_RUN)
            || phase.is_at_rest()
            || phase.name() == released::PHASE_AFTER_A_RESTART
        {
            self.loads_stopped_since = None;
        }
        Ok(())
    }

    /// Takes in all of an entry that does not depend on its place in the ledger, and says whether
    /// the entry is a milestone.
    pub(super) fn absorb_content(&mut self, entry: &NewEntry, at: DateTime<Utc>) -> Result<bool> {
        let mut is_a_milestone = matches!(entry.event, Event::Transition | Event::Takeover);
        if let Some(standing) = &entry.standing {
            self.move_to(self.phase_named(&standing.state)?, entry.event)?;
        }
        match entry.event {
            Event::Started => {
                let started = Started::of(entry)?;
                (self.basis, self.approval) = (started.migration, started.approval);
                started.amends.map_or(Ok(()), |inheritance| self.take_over(inheritance, at))?;
            }
            Event::Captured | Event::Takeover => {
                let captured = Captured::of(entry)?;
                is_a_milestone |= captured.milestone;
                self.keep(&captured, at)?;
            }
            Event::Intent => self.open(entry)?,
            Event::Outcome => self.open_intent = None,
            Event::Check => self.note(Finding::of(entry)?, false)?,
            Event::Health => {
                let Health { checks, warnings, .. } = Health::of(entry)?;
                checks.into_iter().try_for_each(|finding| self.note(finding, true))?;
                self.warnings = warnings;
            }
            Event::Waiver => self.accept(Waiver::of(entry)?),
            Event::SignOff => self.is_signed_off = true,
            Event::Resumed => self.run += 1,
            Event::Transition => self.phase_began_in = self.run,
            Event::Waited | Event::Stopped | Event::Refused | Event::Rehearsed => {}
        }
        Ok(is_a_milestone)
    }

    /// Fails unless an entry of this event could have taken the lifecycle to `next`.
    fn move_to(&mut self, next: Phase, event: Event) -> Result<()> {
        let signals: &[Signal] = match event {
            Event::Transition => {
                &[Signal::Finished, Signal::RollBack, Signal::Retire, Signal::GoBack]
            }
            _ if next == self.phase() => return Ok(()),
            Event::Takeover => &[Signal::FoundRetiring],
            _ => &[],
        };
        let mut moves = signals.iter().filter_map(|signal| self.lifecycle.after(*signal));
        let illegal = JournalError::IllegalMove { from: self.phase(), to: next };
        self.lifecycle = moves.find(|moved| moved.phase() == next).ok_or(illegal)?;
        Ok(())
    }

    fn phase_named(&self, name: &str) -> Result<Phase> {
        Ok(self.rules.route.phase(name).ok_or_else(|| JournalError::unknown("phase", name))?)
    }

    fn check_named(&self, id: &str) -> Result<Check> {
        Ok(self.rules.check(id).ok_or_else(|| JournalError::unknown("check", id))?)
    }

    /// `waive` takes the checks of every kind, and another kind's has no effect.
    fn accept(&mut self, waiver: Waiver<String>) {
        if let Some(check) = self.rules.check(&waiver.check) {
            self.waivers.insert(check.id, waiver.of_check(check));
        }
    }

    fn keep(&mut self, captured: &Captured, at: DateTime<Utc>) -> Result<()> {
        let (id, value) = captured.id_and_value()?;
        let stored = Stored { value: value.clone(), at, run: self.run };
        if id == APPROVAL.id {
            self.approval = stored.read()?;
        } else if let Some(basis) = self.basis.as_mut().filter(|_| id == REVISED_BASELINE.id) {
            basis.baseline = value.clone();
        } else if id == LOST_LEDGER.id {
            let lost: LostLedger = stored.read()?;
            self.phase_named(&lost.reached)?;
            self.lost_ledger = Some(lost);
        }
        self.captures.entry(id).or_default().push(stored);
        Ok(())
    }

    fn open(&mut self, intent: &NewEntry) -> Result<()> {
        let (phase, words) =
            (self.phase_named(&intent.phase)?, intent.step.clone().unwrap_or_default());
        let id = intent.step_id.clone().ok_or_else(|| JournalError::unknown("step", &words))?;
        self.sent.entry(id.clone()).or_default().push(phase);
        self.open_intent = Some(Intent {
            phase,
            step: Named::new(id, words),
            sql: intent.sql.clone().unwrap_or_default(),
            user: intent.actor.user.clone(),
        });
        Ok(())
    }

    fn note(&mut self, finding: Finding<String>, is_from_a_sample: bool) -> Result<()> {
        let check = self.check_named(&finding.id)?;
        // Once a sample has failed, an earlier waiver no longer excuses a check that cannot run.
        if is_from_a_sample && finding.status == Status::Failed {
            let lasting = self.waivers.remove(check.id).and_then(|waiver| waiver.of_seen_faults());
            self.waivers.extend(lasting.map(|waiver| (check.id, waiver)));
        }
        let (finding, phase, run) = (finding.of_check(check), self.phase(), self.run);
        self.findings.insert(check.id, Found { finding, is_from_a_sample, phase, run });
        Ok(())
    }
}

/// Where the migration stands.
impl Replay {
    pub fn phase(&self) -> Phase {
        self.lifecycle.phase()
    }

    /// How far forward it has come, by this ledger or by a newer one that is lost.
    pub fn reached(&self) -> Reach {
        let own = self.lifecycle.reach();
        let lost = self.lost_ledger.as_ref().and_then(|lost| own.route.phase(&lost.reached));
        Reach { phase: lost.filter(|phase| !own.has_begun(*phase)).unwrap_or(own.phase), ..own }
    }

    /// Whether its present phase comes after `phase`. A rollback's phases come after none.
    pub fn is_past(&self, phase: Phase) -> bool {
        self.rules.route.comes_before(phase, self.phase())
    }

    pub fn times_gone_back(&self) -> u32 {
        self.lifecycle.times_gone_back()
    }

    pub fn basis(&self) -> Result<&Basis> {
        Ok(self.basis.as_ref().ok_or(JournalError::NoStart)?)
    }

    /// The phases in which this step has sent a change.
    pub fn sent_in(&self, step: &Id) -> &[Phase] {
        self.sent.get(step).map_or(&[], Vec::as_slice)
    }

    /// Whether it stopped in `baseline` before its first change.
    pub fn is_unbegun(&self) -> bool {
        self.phase() == Phase::Baseline && self.sent.is_empty()
    }

    /// By the server's clock. None until validation has passed.
    pub fn window_ends(&self) -> Option<DateTime<Utc>> {
        self.captured(&WINDOW_ENDS).ok()?
    }
}

/// What it has captured.
impl Replay {
    /// The latest value under `key`.
    pub fn captured<T: DeserializeOwned>(&self, key: &CaptureKey<T>) -> Result<Option<T>> {
        self.latest(&key.id).map(Stored::read).transpose()
    }

    pub fn has_captured<T>(&self, key: &CaptureKey<T>) -> bool {
        self.captures.contains_key(&key.id)
    }

    /// Whether `key` has been captured since the last stop, during which anything could have
    /// changed.
    pub fn has_just_captured<T>(&self, key: &CaptureKey<T>) -> bool {
        self.latest(&key.id).is_some_and(|stored| stored.run == self.run)
    }

    /// Whether the latest value under its key is this very one.
    pub(super) fn already_has(&self, captured: &Captured) -> bool {
        let is_latest = |(id, value)| self.latest(&id).map(|stored| &stored.value) == Some(value);
        captured.id_and_value().is_ok_and(is_latest)
    }

    /// Every value under `key`, oldest first.
    pub fn captures<T: DeserializeOwned>(&self, key: &CaptureKey<T>) -> Result<Vec<T>> {
        self.captures.get(&key.id).into_iter().flatten().map(Stored::read).collect()
    }

    /// Every value that the table's earlier migrations have under `key`, oldest first.
    pub fn earlier_captures<T: DeserializeOwned>(&self, key: &CaptureKey<T>) -> Result<Vec<T>> {
        self.earlier_captures.get(&key.id).into_iter().flatten().map(Stored::read).collect()
    }

    /// Every value that the table's earlier migrations have under a key of the same class as `key`,
    /// whatever its subject.
    pub fn earlier_captures_like<T: DeserializeOwned>(
        &self,
        key: &CaptureKey<T>,
    ) -> Result<Vec<T>> {
        let alike = self.earlier_captures.iter().filter(|(id, _)| id.class() == key.id.class());
        alike.flat_map(|(_, all)| all).map(Stored::read).collect()
    }

    /// Every value that any migration of the table has under `key`, with its time, oldest first.
    pub fn dated_captures<T: DeserializeOwned>(
        &self,
        key: &CaptureKey<T>,
    ) -> Result<Vec<(DateTime<Utc>, T)>> {
        let all = [&self.earlier_captures, &self.captures].map(|captures| captures.get(&key.id));
        all.into_iter().flatten().flatten().map(|stored| Ok((stored.at, stored.read()?))).collect()
    }

    /// The operator's decisions on files, oldest first, including those in the table's earlier
    /// migrations.
    pub fn file_decisions(&self) -> Result<Vec<FileDecision>> {
        Ok(self.dated_captures(&FILE_DECISIONS)?.into_iter().flat_map(|(_, batch)| batch).collect())
    }

    fn latest(&self, id: &Id) -> Option<&Stored> {
        self.captures.get(id)?.last()
    }
}

/// What its checks have found.
impl Replay {
    pub fn finding(&self, check: Check) -> Option<&Finding> {
        self.findings.get(check.id).map(|found| &found.finding)
    }

    pub fn has_sent_in_this_phase(&self, step: &Id) -> bool {
        self.sent_in(step).contains(&self.phase())
    }

    /// Whether the present phase has begun since the last stop.
    pub fn has_just_begun_its_phase(&self) -> bool {
        self.phase_began_in == self.run
    }

    /// Whether `check` has run in `phase` since the last stop.
    pub fn has_just_checked(&self, check: Check, phase: Phase) -> bool {
        self.findings.get(check.id).is_some_and(|it| (it.phase, it.run) == (phase, self.run))
    }

    /// The latest finding of `check`, if it is from the present phase and a waiver covers it.
    pub fn waived_in_this_phase(&self, check: Check) -> Option<&Finding> {
        let found = self.findings.get(check.id).filter(|found| found.phase == self.phase())?;
        Some(&found.finding).filter(|it| self.judged((*it).clone()).status == Status::Waived)
    }

    pub fn waiver(&self, check: Check) -> Option<&Waiver> {
        self.waivers.get(check.id).or_else(|| self.waivers.get(check.also_waived_with?.id))
    }

    pub fn judged(&self, finding: Finding) -> Finding {
        let waiver = self.waiver(finding.id);
        finding.with_waiver(waiver)
    }

    /// The latest findings with faults that a waiver of `check` would cover.
    pub fn faults_for_a_waiver_of(&self, check: Check) -> impl Iterator<Item = &Finding> {
        self.latest_findings().filter(move |finding| {
            (finding.id == check || finding.id.also_waived_with == Some(&check))
                && matches!(finding.status, Status::Failed | Status::Waived)
        })
    }

    /// The checks whose latest finding is a failure that no waiver covers.
    pub fn failing(&self) -> Vec<Check> {
        let judged = self.latest_findings().map(|finding| self.judged(finding.clone()));
        failed(&judged.collect::<Vec<_>>())
    }

    /// The failing checks that show something to be wrong, and not just that it is too early.
    pub fn faults(&self) -> Vec<Check> {
        self.failing().into_iter().filter(|check| !check.is_about_timing).collect()
    }

    /// What stands against an observed migration, if anything.
    pub fn halt(&self) -> Option<Halt> {
        let faults = Some(self.faults()).filter(|faults| !faults.is_empty())?;
        let halt = match faults.iter().all(|check| self.findings[check.id].is_from_a_sample) {
            true => Halt::Unhealthy,
            false => Halt::Blocked,
        };
        Some(halt(failure_of(&faults)))
    }

    fn latest_findings(&self) -> impl Iterator<Item = &Finding> {
        self.rules.checks.iter().filter_map(|check| self.finding(*check))
    }
}
