//! How a migration stands, in a line, with whatever speaks against it.

use super::document::{Banner, Tone};
use super::story::{Story, is_healthy};
use super::wording::{count, time};
use crate::journal::{Phase, Status};
use crate::ledger::{Event, Halt};
use crate::warehouse::list;

/// `is_verified` says whether the journal's chain is intact.
pub fn of(story: &Story, is_verified: bool) -> Banner {
    let (tone, headline, meaning) = outcome(story);
    let mut banner = Banner { tone, headline, lines: vec![meaning.to_owned()] };
    for (tone, label, explanation) in reservations(story) {
        banner.tone = banner.tone.max(tone);
        banner.headline += &format!("; {label}");
        banner.lines.push(explanation);
    }
    if !is_verified {
        banner.tone = Tone::Bad;
        banner.headline = format!("Unverified: {}", banner.headline);
    }
    banner
}

fn outcome(story: &Story) -> (Tone, String, &'static str) {
    let is_signed = story.latest(Event::SignOff).is_some();
    let (tone, headline, meaning) = match story.phase() {
        Some(Phase::Observe | Phase::Retired) if story.amended_by().is_some() => (
            Tone::Good,
            "Migrated, then replaced by an amendment",
            "A later migration has taken this one's place, with all that it kept for a rollback.",
        ),
        Some(Phase::Observe | Phase::Retired) if story.start().only_copies() => (
            Tone::Good,
            if is_signed { "Copied and signed off" } else { "Copied" },
            "A validated copy was put beside the table, which keeps its name.",
        ),
        Some(Phase::Retired) => (
            Tone::Good,
            if is_signed { "Migrated, signed off and retired" } else { "Migrated and retired" },
            "The migration is complete, and can no longer be rolled back.",
        ),
        Some(Phase::Retiring) => (
            Tone::Caution,
            "Migrated; retirement is unfinished",
            "The old objects are being dropped, so it can no longer be rolled back.",
        ),
        Some(Phase::Observe) => (
            Tone::Good,
            if is_signed { "Migrated and signed off" } else { "Migrated, under observation" },
            "The old objects are still there, for a rollback.",
        ),
        Some(Phase::RolledBack) => (Tone::Neutral, "Rolled back", "The migration was undone."),
        Some(Phase::RollingBack) => {
            (Tone::Caution, "Rollback is unfinished", "The migration is not yet undone.")
        }
        _ => {
            let meaning = "The migration has not been through all of its phases.";
            return (Tone::Caution, format!("Unfinished, in phase {}", story.state()), meaning);
        }
    };
    let verb = if story.start().amends.is_some() { "Amended" } else { "Migrated" };
    (tone, headline.replace("Migrated", verb), meaning)
}

/// Each has a tone, a label for the headline, and a sentence.
fn reservations(story: &Story) -> Vec<(Tone, String, String)> {
    let mut found = Vec::new();
    if let Some(Halt::Blocked(cause)) = story.standing().and_then(|standing| standing.halt.as_ref())
    {
        found.push((Tone::Bad, "blocked".to_owned(), format!("It is blocked: {cause}")));
    }
    let strangers = story.unlisted_approvers();
    if !strangers.is_empty() {
        let explanation = format!("Not among the plan's approvers: {}.", list(strangers));
        found.push((Tone::Bad, "not approved".to_owned(), explanation));
    }
    // Checks and samples are of the new objects, which a rollback has taken away.
    if story.phase() == Some(Phase::RolledBack) {
        return found;
    }
    for (status, tone) in [(Status::Failed, Tone::Bad), (Status::Waived, Tone::Caution)] {
        // An amendment mends a failure or takes it over, and then answers for it.
        let is_handed_on = status == Status::Failed && story.amended_by().is_some();
        let checks = if is_handed_on { Vec::new() } else { story.checks_that(status) };
        if !checks.is_empty() {
            let label = format!("{} {status}", count(checks.len(), "check"));
            found.push((tone, label, format!("Checks {status}: {}.", list(checks))));
        }
    }
    let last_sample = story.latest(Event::Health).filter(|_| story.amended_by().is_none());
    if let Some(sample) = last_sample.filter(|sample| !is_healthy(sample)) {
        let explanation = format!("The last health sample, of {}, was unhealthy.", time(sample.at));
        found.push((Tone::Bad, "unhealthy".to_owned(), explanation));
    }
    found
}
