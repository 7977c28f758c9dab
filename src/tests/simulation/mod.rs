//! Migrations in a world that goes on: files, time, other people, kills and old ledgers.
//!
//! A seed picks a [`scenario`]. [`run`] plays it, and then has an [`operator`] follow the printed
//! advice to an end. The [`model`] says what is right, and the [`judge`] compares.
//!
//! `CUTOVER_SEEDS=0..1000` runs a range. `CUTOVER_SEEDS=17` replays one seed, prints its story and
//! shrinks it if it fails.

mod estate;
mod judge;
mod link;
mod model;
mod operator;
mod others;
mod run;
mod scenario;

use std::num::NonZero;
use std::ops::Range;
use std::sync::Mutex;

use self::judge::Violation;
use self::run::Run;
use self::scenario::{Event, Scenario};

const EVERYDAY_SEEDS: Range<u64> = 0..4;
const STACK_BYTES: usize = 16 << 20;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("CUTOVER_SEEDS") else { return EVERYDAY_SEEDS };
    let number = |text: &str| text.parse::<u64>().expect("CUTOVER_SEEDS is N or N..M");
    match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    }
}

/// What went wrong, if anything, and all that was done and said.
fn play(scenario: &Scenario) -> (Option<Violation>, Vec<String>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let mut run = Run::start(scenario.estate.clone()).await;
        (Box::pin(run.play(scenario)).await.err(), run.story)
    })
}

/// Leaves out every stretch of events without which the scenario still `fails`.
fn shrink(mut scenario: Scenario, fails: impl Fn(&Scenario) -> bool) -> Scenario {
    for stretch in [4, 1] {
        for start in (0..scenario.events.len()).step_by(stretch).rev() {
            let mut shorter = scenario.clone();
            shorter.events.drain(start..(start + stretch).min(scenario.events.len()));
            if fails(&shorter) {
                scenario = shorter;
            }
        }
    }
    scenario
}

fn explain(seed: u64, violation: &Violation) -> String {
    let fails = |it: &Scenario| play(it).0.is_some_and(|found| found.rule == violation.rule);
    let shrunk = shrink(Scenario::of(seed), fails);
    format!("seed {seed} shrinks to {shrunk}\n{}", play(&shrunk).1.join("\n"))
}

#[test]
fn no_row_is_lost_doubled_or_destroyed() {
    let (count, waiting) = (seeds().count(), Mutex::new(seeds()));
    let failures = Mutex::new(Vec::new());
    let work = || {
        while let Some(seed) = { waiting.lock().unwrap().next() } {
            let scenario = Scenario::of(seed);
            let (violation, story) = play(&scenario);
            if count == 1 {
                println!("{scenario}\n{}", story.join("\n"));
            }
            if let Some(violation) = violation {
                println!("seed {seed}: {violation}");
                failures.lock().unwrap().push((seed, violation));
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, NonZero::get) {
            std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).unwrap();
        }
    });
    let failures = failures.into_inner().unwrap();
    println!("{} of {count} seeds pass", count - failures.len());
    if let ([(seed, violation)], 1) = (&failures[..], count) {
        std::thread::scope(|scope| {
            let show = || println!("{}", explain(*seed, violation));
            std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, show).unwrap();
        });
    }
    assert!(failures.is_empty(), "replay and shrink a seed with CUTOVER_SEEDS=N");
}

#[test]
fn the_seeds_that_ci_plays_load_every_kind_of_table_in_every_way() {
    let estates = (0..40).map(|seed| Scenario::of(seed).estate);
    let pairs = estates.flat_map(|it| {
        it.pipes.into_iter().map(move |pipe| (it.kind.is_dedup(), pipe.loading as u8))
    });
    assert_eq!(std::collections::BTreeSet::from_iter(pairs).len(), 8);
}

#[test]
fn the_seeds_that_ci_plays_amend_in_every_way() {
    let events = (0..40).flat_map(|seed| Scenario::of(seed).events);
    let edits = events.filter_map(|it| if let Event::Edit(line) = it { Some(line) } else { None });
    assert_eq!(std::collections::BTreeSet::from_iter(edits).len(), 5);
}

#[test]
fn shrinking_keeps_only_the_events_that_a_failure_needs() {
    let scenario = Scenario::of(1);
    let needed = [scenario.events[2].clone(), scenario.events[7].clone()];
    let shrunk = shrink(scenario, |it| needed.iter().all(|event| it.events.contains(event)));
    assert_eq!(shrunk.events.len(), 2);
}
