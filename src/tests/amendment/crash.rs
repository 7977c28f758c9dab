//! Amendments under the crash driver, and with a column arriving at every change.

use std::sync::Arc;

use rstest::rstest;

use super::{ADD_A_COLUMN, on};
use crate::journal::{Check, Phase};
use crate::rehearse::{Subject, Watch};
use crate::tests::crash::{Action, crash_points, is_chosen, run};
use crate::tests::estates::{self, Estate};
use crate::tests::promises;
use crate::tests::world::World;

/// Gives the definitions, for holding against those of a run that never crashed.
async fn assert_reached(world: &World, end: Phase) -> Vec<String> {
    assert_eq!(world.state().await, Some(end));
    promises::every_file_is_loaded_once(world).await;
    promises::readers_see_the_latest_rows(world).await;
    promises::journal_is_whole(world).await;
    assert_eq!(world.status().await.unwrap().alarm(), None);
    if world.is_governed_and_depended_on() {
        promises::dependants_work(&World::restore(&world.snapshot()).await).await;
    }
    let schedules =
        promises::shown(world, "SHOW DYNAMIC TABLES IN ACCOUNT", &["target_lag", "refresh_mode"])
            .await;
    [promises::definitions(world).await, schedules].concat()
}

#[rstest]
#[case::in_place(on("v2"), "target_lag: 1 minute", Phase::Observe)]
#[ignore = "slow"]
#[case::with_a_pause(on("v2"), "mechanism: hist_live", Phase::Observe)]
#[ignore = "slow"]
#[case::retired(estates::intricate().planning("mechanism: v3"), "mechanism: v2", Phase::Retired)]
#[ignore = "slow"]
#[case::governed(on("hist_live").governed().depended_on(), "mechanism: v2", Phase::Observe)]
#[tokio::test]
async fn the_promises_hold_wherever_an_amendment_is_killed(
    #[case] estate: Estate,
    #[case] edit: &str,
    #[case] start: Phase,
) {
    let mut world = World::migrated_from(&estate.planning("observe: 0 seconds")).await;
    if start == Phase::Retired {
        world.finish().await;
    }
    world.amend_plan(edit);
    let world = Arc::new(world);
    let before = assert_reached(&World::restore(&world.snapshot()).await, start).await;
    let forward = crash_points(&world, &world, Action::Apply).await;
    let amended = assert_reached(&world, Phase::Observe).await;
    let twin = Arc::new(World::restore(&world.snapshot()).await);
    let retiring = crash_points(&twin, &twin, Action::Retire).await;
    let retired = assert_reached(&twin, Phase::Retired).await;
    let backward = crash_points(&world, &world, Action::RollBack).await;
    assert_eq!(assert_reached(&world, start).await, before, "P6");
    assert_ne!(amended, before);

    let cases = [
        (&forward, Action::Resume, Phase::Observe, &amended),
        (&forward, Action::RollBack, start, &before),
        (&backward, Action::Resume, start, &before),
        (&retiring, Action::Resume, Phase::Retired, &retired),
    ];
    for (crashes, action, end, expected) in cases {
        for number in (0..crashes.len()).filter(|number| is_chosen(crashes, *number, action)) {
            println!("crash {number}, {}; then {action:?} to {end}", crashes[number].place);
            let world = Arc::new(World::restore(&crashes[number].snapshot).await);
            promises::status_and_history_agree_on_stopped_loads(&world).await;
            world.arrive().unwrap();
            world.sql("SELECT 1").await;
            run(&world, Watch::new(world.clone()), action).await;
            assert_eq!(assert_reached(&world, end).await, *expected);
        }
    }
}

/// The amendment finishes with the columns that it found, and the next one brings the latecomer.
#[tokio::test]
#[ignore = "slow"]
async fn a_column_may_arrive_wherever_an_amendment_is_killed() {
    let mut world = World::migrated().await;
    world.sql(ADD_A_COLUMN).await;
    world.amend_plan("mechanism: v3");
    let world = Arc::new(world);
    let crashes = crash_points(&world, &world, Action::Apply).await;
    let (mut phases, mut last) = (Vec::new(), None);
    for (number, crash) in crashes.iter().enumerate() {
        let world = World::restore(&crash.snapshot).await;
        let phase = world.state().await;
        if last.replace(phase) == Some(phase) && !is_chosen(&crashes, number, Action::Resume) {
            continue;
        }
        println!("crash {number}, {}", crash.place);
        phases.extend(phase.filter(|phase| !phases.contains(phase)));
        world.sql("ALTER TABLE ORDERS_RAW ADD COLUMN LATE NUMBER DEFAULT 7").await;
        world.resume().await.unwrap();
        assert_eq!(world.observe().await.failing.first(), Some(&Check::SCHEMA));
        world.apply().await.unwrap();
        world.assert_amended().await;
        let seen =
            world.as_role("ANALYST", "SELECT DISTINCT LATE, CURRENCY FROM SHOP.SALES.ORDERS");
        assert_eq!(seen.await.unwrap().lines(), ["7|NULL"]);
    }
    assert!(phases.len() >= 5, "{phases:?}");
}
