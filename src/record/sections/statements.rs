//! Every change that was sent, with its outcome, among what was captured and waited for.

use chrono::TimeDelta;

use crate::journal::{Detail, Outcome, OutcomeResult};
use crate::ledger::{Entry, Event};
use crate::record::document::{Block, Style, Text, Tone, badge, code, plain, quiet};
use crate::record::story::Story;
use crate::record::wording::{count, duration, tally, time};
use crate::warehouse::list;

/// An intent with its outcome, or an entry that stands alone.
struct Line<'a> {
    entry: &'a Entry,
    outcome: Option<&'a Entry>,
}

/// A change that straddles the start of the period belongs to it.
fn lines<'a>(story: &Story<'a>) -> Vec<Line<'a>> {
    let mut lines: Vec<Line> = Vec::new();
    // An outcome found after a crash may come some entries after its intent.
    let mut open = None;
    for &entry in &story.entries {
        match entry.record.event {
            Event::Intent => {
                open = Some(lines.len());
                lines.push(Line { entry, outcome: None });
            }
            Event::Outcome => match open.take() {
                Some(intent) => lines[intent].outcome = Some(entry),
                None => lines.push(Line { entry, outcome: Some(entry) }),
            },
            Event::Captured | Event::Waited => lines.push(Line { entry, outcome: None }),
            _ => {}
        }
    }
    lines.retain(|line| story.is_in_period(line.outcome.unwrap_or(line.entry)));
    lines
}

pub fn summary(story: &Story) -> [Text; 1] {
    let results: Vec<_> = lines(story).iter().filter_map(Line::result).collect();
    let sent = count(results.len(), "statement");
    let counts = tally(results);
    [plain(match counts.as_slice() {
        [] => "None".to_owned(),
        [(result, 2..)] => format!("{sent}, all {result}"),
        _ => format!("{sent}: {}", list(counts.iter().map(|(result, n)| format!("{n} {result}")))),
    })]
}

pub fn log(story: &Story) -> Vec<Block> {
    let mut blocks = Vec::new();
    for phase in lines(story).chunk_by(|a, b| a.entry.record.phase == b.entry.record.phase) {
        blocks.push(Block::subheading(format!("Phase {}", phase[0].entry.record.phase)));
        blocks.extend(phase.iter().map(Line::block));
    }
    blocks
}

impl Line<'_> {
    fn detail(&self) -> Option<Outcome> {
        self.outcome.map(|entry| Outcome::of(&entry.record).unwrap_or_default())
    }

    /// None for what is not a change.
    fn result(&self) -> Option<String> {
        let is_an_intent = self.entry.record.event == Event::Intent;
        let result = self.detail().map(|outcome| outcome.result.to_string());
        result.or(is_an_intent.then(|| "without an outcome".to_owned()))
    }

    fn block(&self) -> Block {
        let Entry { seq, at, record, .. } = self.entry;
        let when = format!("Entry {seq}, {}", time(*at));
        let Some(sql) = &record.sql else {
            return Block::Paragraph(format!("{when}: {}", record.summary));
        };
        let mut caption = vec![Style::Strong.of(&record.summary)];
        let tone = match self.detail().map(|outcome| outcome.result) {
            Some(OutcomeResult::Done) => Tone::Good,
            Some(OutcomeResult::Failed) => Tone::Bad,
            _ => Tone::Caution,
        };
        caption.extend(self.result().map(|result| badge(tone, result)));
        let mut particulars = vec![when];
        let mut query = None;
        if let Some((entry, outcome)) = self.outcome.zip(self.detail()) {
            let took = outcome.milliseconds.and_then(TimeDelta::try_milliseconds);
            particulars.extend(took.map(|took| format!("took {}", duration(took))));
            if outcome.probed || outcome.result != OutcomeResult::Done {
                particulars.push(entry.record.summary.clone());
            }
            query = outcome.query_id;
        }
        particulars.extend(query.iter().map(|_| "query".to_owned()));
        caption.push(quiet(list(particulars)));
        caption.extend(query.map(code));
        Block::Listing { caption, language: "sql", code: sql.clone() }
    }
}
