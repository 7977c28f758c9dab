//! What a migration's first entry holds: the plan, the baseline and the way back.

use indicatif::{HumanBytes, HumanCount};
use serde_json::Value;

use super::checks::signature;
use crate::journal::{APPROVAL, Captured, Detail, Phase, PlannedStep};
use crate::ledger::{Entry, Event};
use crate::record::document::{Block, Style, code, fact, plain, quiet};
use crate::record::outline::outline;
use crate::record::story::Story;
use crate::record::wording::{capitalised, time};

pub fn plan(story: &Story) -> Vec<Block> {
    let start = story.start();
    let Some(basis) = start.migration else { return Vec::new() };
    let mut blocks = vec![Block::Listing {
        caption: vec![plain("As read from"), code(basis.plan_file)],
        language: "yaml",
        code: basis.plan,
    }];
    if let Some(digest) = start.digest {
        let approval = match start.approval {
            Some(approved) => vec![plain("Started with the reviewed digest"), code(approved)],
            None => vec![plain("Not started with a reviewed digest")],
        };
        let mut facts = vec![fact("Digest", [code(digest)]), fact("Approval", approval)];
        let changes = story.events(Event::Captured).filter(|entry| is_an_approval(entry));
        facts.extend(changes.map(|entry| {
            let change = plain(format!("{}, by", capitalised(&entry.record.summary)));
            fact("Later", [change].into_iter().chain(signature(entry)))
        }));
        blocks.push(Block::Facts(facts));
    }
    blocks.extend(Block::List(start.warnings).titled("Warnings at the start"));
    blocks
}

fn is_an_approval(entry: &Entry) -> bool {
    Captured::of(&entry.record)
        .is_ok_and(|it| it.id_and_value().is_ok_and(|(id, _)| id == APPROVAL.id))
}

fn baseline_of(story: &Story) -> Value {
    story.start().migration.map(|basis| basis.baseline).unwrap_or_default()
}

pub fn baseline(story: &Story) -> Vec<Block> {
    let baseline = baseline_of(story);
    let figures = [
        ("Taken", baseline["taken_at"].as_str().and_then(|at| at.parse().ok()).map(time)),
        ("Rows", baseline["rows"].as_u64().map(|rows| HumanCount(rows).to_string())),
        ("Size", baseline["bytes"].as_u64().map(|bytes| HumanBytes(bytes).to_string())),
    ];
    let figures = figures.into_iter().filter_map(|(name, value)| Some(fact(name, [plain(value?)])));
    let choices = story
        .start()
        .facts
        .into_iter()
        .map(|(name, value)| fact(capitalised(&name), [plain(value)]));
    vec![Block::Facts(figures.chain(choices).collect())]
}

pub fn definitions(story: &Story) -> Vec<Block> {
    outline(&baseline_of(story)["shape"])
}

pub fn rollback(story: &Story) -> Vec<Block> {
    let mut blocks = vec![match story.phase() {
        Some(Phase::Retiring | Phase::Retired) => {
            Block::paragraph("Retirement has ended the possibility of a rollback.")
        }
        _ if story.amended_by().is_some() => {
            Block::paragraph("It can be rolled back only after its amendment has been.")
        }
        Some(Phase::RolledBack) => {
            Block::paragraph("What the rollback sent is among the statements.")
        }
        _ => Block::Listing {
            caption: vec![plain("To undo the migration from wherever it stands")],
            language: "sh",
            code: format!(
                "cutover rollback '{}'",
                story.table().to_string().replace('\'', r"'\''")
            ),
        },
    }];
    let steps = story.start().rollback_sql;
    if !steps.is_empty() {
        blocks.push(Block::paragraph(
            "This SQL was prepared at the start, to undo the finished migration. A rollback fills \
             in its placeholders, and skips what is already so.",
        ));
    }
    blocks.extend((1..).zip(steps).map(|(number, step): (usize, PlannedStep)| Block::Listing {
        caption: vec![quiet(format!("Step {number}")), Style::Strong.of(step.step)],
        language: "sql",
        code: step.sql.into_iter().map(|sql| sql + ";\n").collect(),
    }));
    blocks
}
