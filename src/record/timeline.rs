//! How long a migration spent in each phase. As a template it is a chart, in inline SVG.

use askama::Template;
use chrono::{DateTime, Utc};

use super::document::{Block, code, figure, plain};
use super::story::Story;
use super::wording::{duration, time};
use crate::journal::Phase;
use crate::ledger::Entry;

/// The bars' part of the drawing.
const LEFT: f64 = 250.0;
const WIDTH: f64 = 440.0;
const ROW_HEIGHT: usize = 21;
/// The fixed width of the bar for observation. Drawn to scale, its weeks would leave no room for
/// the other phases.
const RESTING_WIDTH: f64 = 70.0;
const THINNEST: f64 = 2.0;

#[derive(Template)]
#[template(path = "timeline.svg")]
pub struct Timeline {
    stays: Vec<Stay>,
}

struct Stay {
    phase: String,
    start: DateTime<Utc>,
    /// For the phase that it is still in, the time of the last entry.
    end: DateTime<Utc>,
    is_open: bool,
    interruptions: Vec<DateTime<Utc>>,
}

struct Bar<'a> {
    stay: &'a Stay,
    x: f64,
    y: usize,
    width: f64,
    marks: Vec<f64>,
}

impl Timeline {
    pub fn of(story: &Story) -> Option<Self> {
        let state_of = |entry: &Entry| Some(entry.record.standing.as_ref()?.state.clone());
        let mut moves: Vec<_> =
            story.entries.iter().filter_map(|entry| Some((state_of(entry)?, *entry))).collect();
        moves.dedup_by(|later, earlier| later.0 == earlier.0);
        let interruptions = story.interruptions();
        let mut stays = Vec::new();
        for (index, (phase, entered)) in moves.iter().enumerate() {
            if [Phase::Retired.name(), Phase::RolledBack.name()].contains(&phase.as_str()) {
                continue;
            }
            let left = moves.get(index + 1).map(|(_, entry)| *entry);
            let span = entered.seq..left.map_or(i64::MAX, |entry| entry.seq);
            let within = interruptions.iter().filter(|found| span.contains(&found.entry.seq));
            stays.push(Stay {
                phase: phase.clone(),
                start: entered.at,
                // Operators' clocks may disagree.
                end: left.unwrap_or(story.last()).at.max(entered.at),
                is_open: left.is_none(),
                interruptions: within.map(|found| found.entry.at).collect(),
            });
        }
        (!stays.is_empty()).then_some(Self { stays })
    }

    pub fn as_table(&self) -> Block {
        let rows = self
            .stays
            .iter()
            .map(|stay| [code(&stay.phase), figure(stay.began()), plain(stay.took())]);
        Block::table(["Phase", "Began", "Took"], rows)
    }

    fn height(&self) -> usize {
        self.stays.len() * ROW_HEIGHT
    }

    fn is_interrupted(&self) -> bool {
        self.stays.iter().any(|stay| !stay.interruptions.is_empty())
    }

    fn has_rested(&self) -> bool {
        self.stays.iter().any(Stay::is_resting)
    }

    fn bars(&self) -> Vec<Bar<'_>> {
        let (resting, working): (Vec<_>, Vec<_>) =
            self.stays.iter().partition(|stay| stay.is_resting());
        let room = WIDTH - resting.len() as f64 * RESTING_WIDTH - working.len() as f64 * THINNEST;
        let working_seconds: f64 = working.iter().map(|stay| stay.seconds_until(stay.end)).sum();
        let mut x = LEFT;
        let mut bars = Vec::new();
        for (row, stay) in self.stays.iter().enumerate() {
            let seconds = stay.seconds_until(stay.end);
            let width = match stay.is_resting() {
                true => RESTING_WIDTH,
                false => THINNEST + room * share(seconds, working_seconds),
            };
            let marks = stay.interruptions.iter();
            let marks = marks.map(|at| x + width * share(stay.seconds_until(*at), seconds));
            bars.push(Bar { stay, x, y: row * ROW_HEIGHT, width, marks: marks.collect() });
            x += width;
        }
        bars
    }
}

impl Stay {
    fn is_resting(&self) -> bool {
        self.phase == Phase::Observe.name()
    }

    fn seconds_until(&self, at: DateTime<Utc>) -> f64 {
        (at - self.start).as_seconds_f64()
    }

    fn began(&self) -> String {
        time(self.start)
    }

    fn took(&self) -> String {
        if self.is_open { "not ended".to_owned() } else { duration(self.end - self.start) }
    }
}

fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { (part / whole).clamp(0.0, 1.0) } else { 0.0 }
}
