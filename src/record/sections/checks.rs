//! What the checks found, what they found it from, and what was waived.

use crate::journal::{Detail, Status, Waiver};
use crate::ledger::{Entry, Event};
use crate::record::days;
use crate::record::document::{Block, Text, Tone, badge, code, fact, figure, plain, quiet};
use crate::record::outline::outline;
use crate::record::story::{Run, Story};
use crate::record::wording::{tally, time, words};
use crate::warehouse::list;

pub fn summary(story: &Story) -> Vec<Text> {
    let mut counts = tally(story.last_runs().iter().map(Run::status));
    if counts.is_empty() {
        return vec![plain("None has run")];
    }
    counts.sort_by_key(|(status, _)| tone(*status));
    let counted = |(status, times): (Status, _)| {
        badge(tone(status), format!("{times} {}", words(&status.to_string())))
    };
    counts.into_iter().map(counted).collect()
}

fn tone(status: Status) -> Tone {
    match status {
        Status::Passed => Tone::Good,
        Status::NotApplicable => Tone::Neutral,
        Status::Waived => Tone::Caution,
        Status::Failed => Tone::Bad,
    }
}

fn result(run: &Run) -> Text {
    badge(tone(run.status()), words(&run.status().to_string()))
}

pub fn results(story: &Story) -> Vec<Block> {
    let table = |runs: &[Run]| {
        let row = |run: &Run| {
            [code(run.check()), result(run), plain(&run.finding.detail), figure(time(run.entry.at))]
        };
        Block::table(["Check", "Result", "Finding", "Time"], runs.iter().map(row))
    };
    let latest = story.last_runs();
    // Earlier samples are in the section on health.
    let mut earlier: Vec<_> = story.events(Event::Check).flat_map(Run::all_in).collect();
    earlier.retain(|run| {
        story.is_in_period(run.entry)
            && tone(run.status()) > Tone::Neutral
            && latest.iter().all(|last| last.entry.seq != run.entry.seq)
    });
    let mut blocks = vec![table(&latest)];
    blocks.extend(table(&earlier).titled("Earlier runs that failed or were waived"));
    blocks
}

pub fn waivers(story: &Story) -> Vec<Block> {
    let waiver = |entry: &Entry| {
        let waiver = Waiver::<String>::of(&entry.record).ok()?;
        let covers =
            match list(waiver.covers.iter().map(|(fault, count)| format!("{fault}: {count}"))) {
                nothing if nothing.is_empty() => "Not running the check at all".to_owned(),
                faults => faults,
            };
        Some([
            Block::subheading(waiver.check),
            Block::Facts(vec![
                fact("Waived by", signature(entry)),
                fact("Covers", [plain(covers)]),
                fact("Evidence", [plain(waiver.evidence)]),
                fact("Risk", [plain(waiver.risk)]),
            ]),
        ])
    };
    let inherited = story.start().amends.into_iter().flat_map(|inheritance| inheritance.waivers);
    let inherited =
        inherited.map(|it| format!("{}, by {}: {}", it.check, it.operator, it.evidence));
    let mut blocks = Vec::from_iter(story.events(Event::Waiver).filter_map(waiver).flatten());
    blocks.extend(Block::List(inherited.collect()).titled("Taken over from the amended migration"));
    blocks
}

pub fn signature(entry: &Entry) -> [Text; 2] {
    [plain(&entry.record.actor.operator), quiet(format!("on {}", time(entry.at)))]
}

/// The evidence from each check's last run that has any. A later run may have none because the
/// check could not run.
pub fn evidence(story: &Story) -> Vec<Block> {
    let with_evidence = |last: &Run| {
        let mut runs = story.entries.iter().flat_map(|entry| Run::all_in(entry));
        runs.rfind(|run| run.check() == last.check() && !run.finding.evidence.is_null())
    };
    story.last_runs().iter().filter_map(with_evidence).flat_map(exhibit).collect()
}

fn exhibit(run: Run) -> Vec<Block> {
    let mut evidence = run.finding.evidence.clone();
    let days = days::exhibit(&evidence["days"]);
    if !days.is_empty() {
        evidence["days"].take();
    }
    let source = quiet(format!("in entry {}, on {}", run.entry.seq, time(run.entry.at)));
    let result = fact("Result", [result(&run), source]);
    let mut blocks = outline(&evidence);
    match blocks.first_mut() {
        Some(Block::Facts(facts)) => facts.insert(0, result),
        _ => blocks.insert(0, Block::Facts(vec![result])),
    }
    [Block::subheading(run.check())].into_iter().chain(blocks).chain(days).collect()
}
