//! After the cutover: health samples, the sign-off, and what retirement left.

use std::collections::BTreeSet;

use super::checks::signature;
use crate::journal::{Captured, Detail, Phase, SignOff, Status, kept};
use crate::ledger::{Entry, Event};
use crate::record::document::{Block, Fact, Text, Tone, badge, fact, figure, plain, quiet};
use crate::record::story::{Run, Story, health_of, is_healthy};
use crate::record::wording::{count, one_line, time};
use crate::warehouse::list;

fn samples<'a>(story: &Story<'a>) -> Vec<&'a Entry> {
    story.events(Event::Health).filter(|sample| story.is_in_period(sample)).collect()
}

pub fn health_summary(story: &Story) -> Vec<Text> {
    let samples = samples(story);
    let Some(last) = samples.last() else { return vec![plain("No sample")] };
    let taken = count(samples.len(), "sample");
    let counts = match samples.iter().filter(|sample| !is_healthy(sample)).count() {
        0 => format!("{taken}, none unhealthy"),
        unhealthy => format!("{taken}, {unhealthy} unhealthy"),
    };
    vec![plain(counts), quiet(format!("(the last was {})", condition(last).text))]
}

fn condition(sample: &Entry) -> Text {
    if is_healthy(sample) { badge(Tone::Good, "healthy") } else { badge(Tone::Bad, "unhealthy") }
}

/// There may be thousands of samples, so a spell in which the same checks fail is one row.
pub fn health(story: &Story) -> Vec<Block> {
    let samples = samples(story);
    let (Some(first), Some(last)) = (samples.first(), samples.last()) else { return Vec::new() };
    let mut blocks = vec![Block::Facts(vec![
        fact("Taken", health_summary(story).into_iter().take(1)),
        fact("First", [figure(time(first.at)), condition(first)]),
        fact("Last", [figure(time(last.at)), condition(last)]),
    ])];

    let symptoms =
        |sample| (is_healthy(sample), Vec::from_iter(failures(sample).map(|run| run.check())));
    let spells = samples.chunk_by(|a, b| symptoms(a) == symptoms(b));
    let spells = spells.filter(|spell| !is_healthy(spell[0])).map(|spell| {
        let (first, last) = (spell[0], spell[spell.len() - 1]);
        let found: Vec<_> =
            failures(first).map(|run| format!("{}: {}", run.check(), run.finding.detail)).collect();
        let found = if found.is_empty() { first.record.summary.clone() } else { found.join("\n") };
        [figure(time(first.at)), figure(time(last.at)), figure(spell.len()), plain(found)]
    });
    let spells = Block::table(["From", "To", "Samples", "The first of them found"], spells);
    blocks.extend(spells.titled("Unhealthy samples"));

    let warnings = health_of(last).map(|health| health.warnings).unwrap_or_default();
    blocks.extend(Block::List(warnings).titled("Warnings in the last sample"));
    blocks
}

fn failures(sample: &Entry) -> impl Iterator<Item = Run<'_>> {
    Run::all_in(sample).filter(|run| run.status() == Status::Failed)
}

pub fn sign_off_summary(story: &Story) -> Vec<Text> {
    story.latest(Event::SignOff).map_or(vec![plain("Nobody")], |entry| signature(entry).into())
}

/// None unless the plan names approvers.
pub fn approvers(story: &Story) -> Option<Fact> {
    let approvers = Some(story.start().approvers).filter(|it| !it.is_empty())?;
    let users = BTreeSet::from_iter(story.approvals().map(|entry| &entry.record.actor.user));
    let verdict = match story.unlisted_approvers().is_empty() {
        _ if users.is_empty() => [badge(Tone::Neutral, "not needed yet"), quiet("")],
        true => {
            [badge(Tone::Good, "met"), quiet(format!("only {} waived or signed off", list(users)))]
        }
        false => {
            [badge(Tone::Bad, "not met"), quiet(format!("{} waived or signed off", list(users)))]
        }
    };
    Some(fact(
        "Approvers",
        [plain(list(approvers))]
            .into_iter()
            .chain(verdict.into_iter().filter(|it| !it.text.is_empty())),
    ))
}

pub fn conclusion(story: &Story) -> Vec<Block> {
    let mut facts = Vec::new();
    for entry in story.events(Event::SignOff) {
        let reason = SignOff::of(&entry.record).ok().and_then(|it| it.sign_off.reason);
        facts.push(fact("Signed off by", signature(entry)));
        facts.push(fact("Reason", [plain(reason.as_deref().unwrap_or("None given"))]));
    }
    let retirement = story.entries.iter().find(|entry| {
        entry.record.standing.as_ref().is_some_and(|now| now.state == Phase::Retired.name())
    });
    facts.extend(retirement.map(|entry| fact("Retired by", signature(entry))));
    let kept = story.events(Event::Captured).filter(|it| it.record.phase == Phase::Retiring.name());
    let kept = kept.filter_map(kept_object);
    let mut blocks = vec![Block::Facts(facts)];
    blocks.extend(Block::List(kept.collect()).titled("Objects that retirement kept"));
    blocks
}

/// The object that this capture says was kept, with the reason.
fn kept_object(entry: &Entry) -> Option<String> {
    let captured = Captured::of(&entry.record).ok()?;
    let (id, reason) = captured.id_and_value().ok()?;
    (id.class() == kept("").id.class()).then(|| format!("{}: {}", id.subjects(), one_line(reason)))
}
