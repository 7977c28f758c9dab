//! One migration's entries, as they stood at the end of the period.

use std::collections::{BTreeSet, HashMap};

use chrono::{DateTime, Utc};
use uuid::Uuid;

use crate::journal::{
    AMENDED_BY, Captured, Detail, Finding, Health, Outcome, Phase, Started, Status,
};
use crate::ledger::{Entry, Event, Filter, Halt, Standing};
use crate::warehouse::ObjectName;

pub struct Story<'a> {
    pub id: Uuid,
    /// From its start to the end of the period. At least one is in the period.
    pub entries: Vec<&'a Entry>,
    pub after_period: Vec<&'a Entry>,
    since: Option<DateTime<Utc>>,
}

/// What a check found, in an entry of its own or in a health sample.
pub struct Run<'a> {
    pub entry: &'a Entry,
    pub finding: Finding<String>,
}

pub struct Interruption<'a> {
    pub entry: &'a Entry,
    pub kind: &'static str,
    pub account: String,
}

impl<'a> Story<'a> {
    /// The migrations with an entry in the period, in the order in which they started.
    pub fn all(entries: &'a [Entry], period: &Filter) -> Vec<Self> {
        let mut stories = HashMap::new();
        for entry in entries {
            let Some(id) = entry.record.migration else { continue };
            let story = stories.entry(id).or_insert_with(|| Self {
                id,
                entries: Vec::new(),
                after_period: Vec::new(),
                since: period.since,
            });
            match period.until {
                Some(until) if entry.at > until => story.after_period.push(entry),
                _ => story.entries.push(entry),
            }
        }
        let mut stories: Vec<_> =
            stories.into_values().filter(|story| story.period().next().is_some()).collect();
        stories.sort_by_key(|story| story.first().seq);
        stories
    }

    pub fn first(&self) -> &'a Entry {
        self.entries[0]
    }

    pub fn last(&self) -> &'a Entry {
        self.entries[self.entries.len() - 1]
    }

    pub fn table(&self) -> &'a ObjectName {
        &self.first().record.table
    }

    pub fn is_in_period(&self, entry: &Entry) -> bool {
        self.since.is_none_or(|since| entry.at >= since)
    }

    pub fn period(&self) -> impl Iterator<Item = &'a Entry> {
        self.entries.iter().copied().filter(|entry| self.is_in_period(entry))
    }

    /// In the period or before it.
    pub fn events(&self, event: Event) -> impl DoubleEndedIterator<Item = &'a Entry> {
        self.entries.iter().copied().filter(move |entry| entry.record.event == event)
    }

    pub fn latest(&self, event: Event) -> Option<&'a Entry> {
        self.events(event).next_back()
    }

    /// The detail of its first entry: the plan, the baseline and the way back.
    pub fn start(&self) -> Started {
        self.latest(Event::Started)
            .and_then(|entry| Started::of(&entry.record).ok())
            .unwrap_or_default()
    }

    /// Its waivers and sign-offs.
    pub fn approvals(&self) -> impl Iterator<Item = &'a Entry> {
        self.events(Event::Waiver).chain(self.events(Event::SignOff))
    }

    /// The users who have waived or signed off, though the plan names approvers and they are none.
    pub fn unlisted_approvers(&self) -> BTreeSet<&'a String> {
        let approvers = self.start().approvers;
        let users = self.approvals().map(|entry| &entry.record.actor.user);
        users.filter(|user| !approvers.is_empty() && !approvers.contains(user)).collect()
    }

    /// The amendment that has taken its place, if one has.
    pub fn amended_by(&self) -> Option<Uuid> {
        let latest = self.events(Event::Captured).rev().find_map(|entry| {
            let captured = Captured::of(&entry.record).ok()?;
            let (id, value) = captured.id_and_value().ok()?;
            (id == AMENDED_BY.id).then(|| value.as_str()?.parse().ok())
        });
        latest.flatten()
    }

    pub fn standing(&self) -> Option<&'a Standing> {
        last_standing(&self.entries)
    }

    pub fn kind(&self) -> &'a str {
        self.standing().map_or("unknown", |standing| &standing.kind)
    }

    pub fn state(&self) -> &'a str {
        self.standing().map_or(&self.last().record.phase, |standing| &standing.state)
    }

    /// None while it is on its kind's own route.
    pub fn phase(&self) -> Option<Phase> {
        Phase::beyond_the_route(self.state())
    }

    /// The last run of each check, in the order in which they first ran.
    pub fn last_runs(&self) -> Vec<Run<'a>> {
        let mut latest: Vec<Run> = Vec::new();
        for run in self.entries.iter().flat_map(|entry| Run::all_in(entry)) {
            match latest.iter_mut().find(|seen| seen.finding.id == run.finding.id) {
                Some(seen) => *seen = run,
                None => latest.push(run),
            }
        }
        latest
    }

    /// The checks whose last run ended with `status`.
    pub fn checks_that(&self, status: Status) -> Vec<String> {
        self.last_runs().iter().filter(|run| run.status() == status).map(Run::check).collect()
    }

    /// Those in the period.
    pub fn interruptions(&self) -> Vec<Interruption<'a>> {
        let mut found = Vec::new();
        let mut has_halted = false;
        for &entry in &self.entries {
            let record = &entry.record;
            let halt = record.standing.as_ref().map(|standing| standing.halt.as_ref());
            let mut note = |kind, account: &str| {
                found.push(Interruption { entry, kind, account: account.to_owned() });
            };
            match (record.event, halt.flatten()) {
                (Event::Stopped, Some(Halt::Until)) => note("planned stop", &record.summary),
                (Event::Stopped, Some(_)) => note("stop", &record.summary),
                (Event::Resumed, _) => {
                    if !has_halted {
                        note("crash", "the run before this one ended without recording why");
                    }
                    note("resume", &record.summary);
                }
                (Event::Outcome, _) if Outcome::of(record).is_ok_and(|outcome| outcome.probed) => {
                    let step = record.step.as_deref().unwrap_or("a change");
                    note("lost reply", &format!("{step}: {}", record.summary));
                }
                (Event::Takeover, _) => note("takeover", &record.summary),
                (Event::Refused, _) => note("refusal", &record.summary),
                _ => {}
            }
            has_halted = halt.map_or(has_halted, |halt| halt.is_some());
        }
        found.retain(|interruption| self.is_in_period(interruption.entry));
        found
    }
}

impl<'a> Run<'a> {
    pub fn all_in(entry: &'a Entry) -> impl DoubleEndedIterator<Item = Self> {
        let findings = match entry.record.event {
            Event::Check => Vec::from_iter(Finding::of(&entry.record)),
            Event::Health => health_of(entry).map(|health| health.checks).unwrap_or_default(),
            _ => Vec::new(),
        };
        findings.into_iter().map(move |finding| Self { entry, finding })
    }

    pub fn check(&self) -> String {
        self.finding.id.clone()
    }

    pub fn status(&self) -> Status {
        self.finding.status
    }
}

pub fn health_of(sample: &Entry) -> Option<Health<String>> {
    Health::of(&sample.record).ok()
}

pub fn last_standing<'a>(entries: &[&'a Entry]) -> Option<&'a Standing> {
    entries.iter().rev().find_map(|entry| entry.record.standing.as_ref())
}

/// Whether the sample says that it is healthy. One that does not say counts as unhealthy.
pub fn is_healthy(sample: &Entry) -> bool {
    health_of(sample).is_some_and(|health| health.healthy)
}

pub fn short_id(migration: Uuid) -> String {
    format!("{:08x}", migration.as_fields().0)
}
