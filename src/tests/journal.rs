//! A run finds its way in the journal by ids, and refuses a journal that no run could have written.

use std::collections::BTreeSet;

use regex::Regex;
use rstest::rstest;
use serde_json::json;

use super::layers::sources;
use super::world::World;
use crate::engine::Replay;
use crate::error::Error;
use crate::journal::{CaptureKey, JournalError, named};
use crate::kinds::dedup::phase;
use crate::ledger::{Event, Filter, NewEntry, PAUSE_PIPES, Standing, released};

async fn entries(world: &World) -> Vec<NewEntry> {
    let entries = world.ledger().await.entries(&Filter::default()).await.unwrap();
    entries.into_iter().map(|entry| entry.record).collect()
}

/// Appends a copy of the last entry that has a standing, as `edit` leaves it.
async fn forge(world: &World, edit: impl FnOnce(&mut NewEntry)) {
    let mut entry = entries(world).await.into_iter().rfind(|it| it.standing.is_some()).unwrap();
    edit(&mut entry);
    world.ledger().await.append(entry).await.unwrap();
}

async fn replay(world: &World) -> Replay {
    let ledger = world.ledger().await;
    let migration = ledger.migration(world.table()).await.unwrap().unwrap();
    Replay::read(&ledger, migration.id, &world.plan.kind.rules).await.unwrap()
}

#[rstest]
#[case::skipping_a_phase(Event::Transition, "retired")]
#[case::backwards(Event::Transition, "raw")]
#[case::on_the_spot(Event::Transition, "observe")]
#[case::with_no_transition(Event::Stopped, "retiring")]
#[case::by_a_takeover(Event::Takeover, "rolled_back")]
#[tokio::test]
async fn an_illegal_move_is_refused(#[case] event: Event, #[case] state: &str) {
    let world = World::migrated().await;
    forge(&world, |entry| {
        let standing = entry.standing.take().map(|it| Standing { state: state.to_owned(), ..it });
        let detail = json!({ "capture_id": "takeover", "takeover": null });
        *entry = NewEntry { event, standing, detail, ..entry.clone() };
    })
    .await;
    let forged = entries(&world).await.len();
    let error = world.rollback().await.unwrap_err();
    assert!(matches!(error, Error::Journal(JournalError::IllegalMove { .. })), "{error}");
    assert_eq!(entries(&world).await.len(), forged);
}

#[rstest]
#[case::another_kinds_phase(Event::Transition, "promote", json!(null))]
#[case::a_capture(Event::Captured, "observe", json!({ "words that nothing wrote": 1 }))]
#[case::a_check(Event::Check, "observe", json!({ "id": "new", "status": "failed", "detail": "" }))]
#[tokio::test]
async fn what_this_version_does_not_know_is_not_passed_over(
    #[case] event: Event,
    #[case] state: &str,
    #[case] detail: serde_json::Value,
) {
    let world = World::migrated().await;
    forge(&world, |entry| {
        let standing = entry.standing.take().map(|it| Standing { state: state.to_owned(), ..it });
        *entry = NewEntry { event, standing, detail, ..entry.clone() };
    })
    .await;
    let error = world.rollback().await.unwrap_err();
    assert!(matches!(error, Error::Journal(JournalError::Unknown { .. })), "{error}");
    assert_eq!(error.hint().as_deref(), Some("upgrade cutover"));
}

#[tokio::test]
async fn a_released_step_that_is_gone_is_no_obstacle() {
    let world = World::migrated().await;
    forge(&world, |entry| {
        (entry.event, entry.standing, entry.detail) = (Event::Intent, None, json!(null));
        (entry.step, entry.step_id) = (Some("give the copy its owner".to_owned()), None);
    })
    .await;
    assert!(replay(&world).await.open_intent.is_some());
    world.rollback().await.unwrap();
}

#[tokio::test]
async fn steps_and_captures_are_found_under_other_words() {
    const COUNT: CaptureKey<u32> = named!("count", "the words of today");
    let world = World::on_v1().await;
    world.apply_until(crate::journal::Phase::Suspend).await;
    forge(&world, |entry| {
        (entry.event, entry.standing) = (Event::Captured, None);
        entry.detail = json!({ "capture_id": "count", "the words of yesterday": 7 });
    })
    .await;
    forge(&world, |entry| {
        (entry.event, entry.detail) = (Event::Intent, json!(null));
        (entry.step, entry.step_id) = (Some("hold the loads".to_owned()), Some(PAUSE_PIPES));
    })
    .await;
    let replay = replay(&world).await;
    assert_eq!(replay.captured(&COUNT).unwrap(), Some(7));
    assert_eq!(replay.sent_in(&PAUSE_PIPES), [phase::RAW]);
    let listed = world.ledger().await.migration(world.table()).await.unwrap().unwrap();
    assert!(replay.loads_stopped_since.is_some());
    assert_eq!(listed.loads_stopped_since, replay.loads_stopped_since);
}

/// The class of every id in the source, with its number of subjects.
fn ids_in_the_source() -> BTreeSet<(String, usize)> {
    let named = Regex::new(r#"named!\(\s*"(\w+)",\s*"([^"]*)"|Id::fixed\("(\w+)"\)"#).unwrap();
    let mut ids = BTreeSet::new();
    for (_, code) in sources() {
        ids.extend(named.captures_iter(&code).map(|found| match found.get(3) {
            Some(class) => (class.as_str().to_owned(), 0),
            None => (found[1].to_owned(), found[2].matches("{}").count()),
        }));
    }
    ids
}

#[test]
fn the_code_still_has_every_id_that_a_released_sentence_stands_for() {
    let ids = ids_in_the_source();
    for (words, class) in released::all() {
        assert!(ids.contains(&(class.to_owned(), words.matches("{}").count())), "{class}: {words}");
    }
}

/// New ids may join the snapshot. One that changes or goes would be lost to migrations in flight.
#[test]
fn no_id_changes() {
    let ids = ids_in_the_source().into_iter().map(|(class, n)| class + &":_".repeat(n));
    insta::assert_snapshot!(ids.collect::<Vec<_>>().join("\n"));
}
