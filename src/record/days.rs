//! The evidence of the `legacy` check: each day's rows here and in the account that is being left.

use askama::Template;
use indicatif::HumanCount;
use serde_json::Value;

use super::document::{Block, Tone, badge, figure};
use super::wording::{count, items, one_line, words};

/// The plot's part of the drawing.
const LEFT: f64 = 76.0;
const WIDTH: f64 = 676.0;
const FLOOR: f64 = 170.0;
const HEIGHT: f64 = 150.0;
const WIDEST_BAR: f64 = 26.0;
/// The least width of a faulty day's band, so that it shows in a chart of several years.
const THINNEST_BAND: f64 = 3.0;
const MOST_LABELS: usize = 8;
/// Beyond this, days that are equal are in the chart but not in the table.
const MOST_DAYS_LISTED: usize = 14;

#[derive(Template)]
#[template(path = "days.svg")]
pub struct DayChart {
    days: Vec<Day>,
}

struct Day {
    name: String,
    /// Here, and in the legacy table.
    rows: [u64; 2],
    verdict: String,
}

struct Column<'a> {
    day: &'a Day,
    centre: f64,
    heights: [f64; 2],
    is_labelled: bool,
}

/// The chart and its table, if there are any days.
pub fn exhibit(days: &Value) -> Vec<Block> {
    let days: Vec<_> = items(days).iter().map(Day::of).collect();
    if days.is_empty() {
        return Vec::new();
    }
    let mut listed: Vec<_> = days.iter().collect();
    let mut caption = format!("The rows of {}, on both sides.", count(days.len(), "day"));
    if days.len() > MOST_DAYS_LISTED {
        listed.retain(|day| day.tone() != Tone::Good);
        caption += &format!(" {} were equal, and are not listed.", days.len() - listed.len());
    }
    let rows = listed.into_iter().map(|day| {
        let [here, there] = day.rows.map(|rows| figure(HumanCount(rows)));
        [figure(&day.name), here, there, badge(day.tone(), words(&day.verdict))]
    });
    let table = Block::table(["Day", "Rows here", "Rows in legacy", "Verdict"], rows);
    vec![Block::DayChart(DayChart { days }), Block::Paragraph(caption), table]
}

impl Day {
    fn of(day: &Value) -> Self {
        Self {
            name: day["day"].as_str().unwrap_or("no day").to_owned(),
            rows: ["rows", "legacy_rows"].map(|side| day[side].as_u64().unwrap_or_default()),
            verdict: one_line(&day["verdict"]),
        }
    }

    fn tone(&self) -> Tone {
        match self.verdict.as_str() {
            "equal" => Tone::Good,
            "still_loading" => Tone::Neutral,
            _ => Tone::Bad,
        }
    }
}

impl DayChart {
    fn slot(&self) -> f64 {
        WIDTH / self.days.len() as f64
    }

    fn bar_width(&self) -> f64 {
        (self.slot() * 0.38).min(WIDEST_BAR)
    }

    fn band_width(&self) -> f64 {
        self.slot().max(THINNEST_BAND)
    }

    /// The count at the top of the axis: a round, even number.
    fn top(&self) -> u64 {
        let most = self.days.iter().flat_map(|day| day.rows).max().unwrap_or_default().max(1);
        let step = 10u64.pow(most.ilog10()).max(2);
        most.div_ceil(step).saturating_mul(step)
    }

    fn height_of(rows: u64, top: u64) -> f64 {
        HEIGHT * rows as f64 / top as f64
    }

    /// Each line's y and its label.
    fn grid(&self) -> [(f64, HumanCount); 3] {
        let top = self.top();
        [0, top / 2, top].map(|rows| (FLOOR - Self::height_of(rows, top), HumanCount(rows)))
    }

    fn columns(&self) -> Vec<Column<'_>> {
        let (top, every) = (self.top(), self.days.len().div_ceil(MOST_LABELS));
        let columns = self.days.iter().enumerate().map(|(index, day)| Column {
            day,
            centre: LEFT + self.slot() * (index as f64 + 0.5),
            heights: day.rows.map(|rows| Self::height_of(rows, top)),
            is_labelled: index % every == 0,
        });
        columns.collect()
    }
}
