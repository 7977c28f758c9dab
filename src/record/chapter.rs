//! One migration's part of a record: the verdict and a summary first, then the sections behind
//! them.

use super::document::{Banner, Block, Fact, Style, code, fact, plain, quiet};
use super::sections::{SECTIONS, checks, events, observation, statements};
use super::story::{Story, last_standing};
use super::timeline::Timeline;
use super::verdict;
use super::wording::{capitalised, count, time};
use crate::ledger::Event;

pub struct Chapter<'a> {
    pub story: Story<'a>,
    is_verified: bool,
}

impl<'a> Chapter<'a> {
    pub fn of(story: Story<'a>, is_verified: bool) -> Self {
        Self { story, is_verified }
    }

    pub fn anchor(&self) -> String {
        format!("m-{}", self.story.id)
    }

    pub fn verdict(&self) -> Banner {
        verdict::of(&self.story, self.is_verified)
    }

    /// `seal` is added to the summary. It is given when the record has no page of contents to hold
    /// it.
    pub fn blocks(&self, seal: Option<Fact>) -> Vec<Block> {
        let (mut links, mut sections) = (Vec::new(), Vec::new());
        for (number, (title, compose)) in SECTIONS.iter().enumerate() {
            let mut content = compose(&self.story);
            content.retain(|block| !block.is_empty());
            if content.is_empty() {
                continue;
            }
            let (text, anchor) = ((*title).to_owned(), format!("{}-{number}", self.anchor()));
            links.push(Style::Link(anchor.clone()).of(title));
            sections.push(Block::Heading { level: 2, text, anchor: Some(anchor) });
            sections.extend(content);
        }
        let summary = self.summary().into_iter().chain(seal).collect();
        let mut blocks = vec![Block::Banner(self.verdict()), Block::Facts(summary)];
        blocks.extend(self.outside_the_period());
        blocks.extend(Timeline::of(&self.story).map(Block::Timeline));
        blocks.push(Block::Contents(links));
        blocks.extend(sections);
        blocks
    }

    fn summary(&self) -> Vec<Fact> {
        let story = &self.story;
        let mut facts = vec![fact("Migration", [plain(story.kind()), code(story.id)])];
        if let Some(start) = story.latest(Event::Started) {
            let (operator, at) = (&start.record.actor.operator, time(start.at));
            facts.push(fact("Purpose", [plain(capitalised(&start.record.summary))]));
            facts.push(fact("Started by", [plain(operator), quiet(format!("on {at}"))]));
        }
        let amends = story.start().amends.map(|inheritance| inheritance.migration);
        facts.extend(amends.map(|id| fact("Amends", [code(id)])));
        facts.extend(story.amended_by().map(|id| fact("Amended by", [code(id)])));
        facts.extend([
            fact("Changes", statements::summary(story)),
            fact("Checks", checks::summary(story)),
            fact("Interruptions", events::summary(story)),
            fact("Health", observation::health_summary(story)),
            fact("Signed off by", observation::sign_off_summary(story)),
        ]);
        facts.extend(observation::approvers(story));
        facts
    }

    fn outside_the_period(&self) -> Vec<Block> {
        let story = &self.story;
        let mut notes = Vec::new();
        let earlier = story.entries.len() - story.period().count();
        if earlier > 0 {
            notes.push(format!(
                "This migration began before the period, with {}. Its plan, baseline, timeline, \
                 latest checks, waivers and sign-off are shown whatever their date. Actions, \
                 interruptions, statements and health samples are those of the period.",
                count(earlier, "earlier entry")
            ));
        }
        if !story.after_period.is_empty() {
            notes.push(format!(
                "The verdict is as of the period's end. After {}, the migration's state is now {}.",
                count(story.after_period.len(), "later entry"),
                last_standing(&story.after_period).map_or(story.state(), |now| &now.state)
            ));
        }
        notes.into_iter().map(Block::Paragraph).collect()
    }
}
