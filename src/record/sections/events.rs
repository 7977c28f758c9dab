//! Who acted, what they decided, and what got in the way.

use crate::journal::{Detail, Phase, Waiver};
use crate::ledger::{Entry, Event};
use crate::record::document::{Block, Text, Tone, badge, figure, plain};
use crate::record::story::Story;
use crate::record::wording::{count, tally, time};
use crate::warehouse::list;

pub fn summary(story: &Story) -> [Text; 1] {
    let kinds = tally(story.interruptions().iter().map(|interruption| interruption.kind));
    let counts = list(kinds.iter().map(|(kind, times)| count(*times, kind)));
    [plain(if counts.is_empty() { "None" } else { &counts })]
}

pub fn actions(story: &Story) -> Vec<Block> {
    let actions = story.period().filter_map(|entry| {
        let operator = plain(&entry.record.actor.operator);
        Some([figure(entry.seq), figure(time(entry.at)), operator, plain(action(entry)?)])
    });
    let actors = tally(story.period().map(|entry| &entry.record.actor));
    let actors = actors.iter().map(|(actor, entries)| {
        [
            plain(&actor.operator),
            plain(&actor.user),
            plain(&actor.role),
            plain(&actor.account),
            plain(&actor.host),
            figure(&actor.version),
            figure(entries),
        ]
    });
    vec![
        Block::table(["Entry", "Time", "Operator", "Action"], actions),
        Block::subheading("Identities"),
        Block::table(["Operator", "User", "Role", "Account", "Host", "Version", "Entries"], actors),
    ]
}

/// What an operator decided or brought about, unlike the steps that follow from it.
fn action(entry: &Entry) -> Option<String> {
    let record = &entry.record;
    let standing = record.standing.as_ref();
    let is_action = match record.event {
        Event::Waiver => {
            return Some(format!("waived {}", Waiver::<String>::of(record).ok()?.check));
        }
        Event::Started | Event::Resumed | Event::Takeover | Event::SignOff => true,
        Event::Transition => {
            standing.is_some_and(|now| Phase::beyond_the_route(&now.state).is_some())
        }
        // The end of a command that halted nothing, such as `validate`.
        Event::Stopped => standing.is_none_or(|now| now.halt.is_none()),
        _ => false,
    };
    is_action.then(|| record.summary.clone())
}

pub fn interruptions(story: &Story) -> Vec<Block> {
    let rows = story.interruptions().into_iter().map(|interruption| {
        let entry = interruption.entry;
        [
            figure(entry.seq),
            figure(time(entry.at)),
            plain(&entry.record.actor.operator),
            figure(&entry.record.phase),
            badge(Tone::Neutral, interruption.kind),
            plain(interruption.account),
        ]
    });
    vec![Block::table(["Entry", "Time", "Operator", "Phase", "Kind", "What happened"], rows)]
}
