//! Another mechanism, key, order or `deleted_when`.

use rstest::rstest;

use super::on;
use crate::journal::{Check, Phase};
use crate::tests::world::{World, stopped_by};
use crate::tests::{estates, promises};

const ROWS: &str = "SELECT COUNT(*) FROM ORDERS";

/// The amendment is rolled back in one world, and then the migration. In a twin both are retired.
#[rstest]
#[case("v2", "v3", &["ORDERS_LOSERS"])]
#[case("v3", "hist_live", &["ORDERS_HIST", "ORDERS_LIVE"])]
#[case("hist_live", "v2", &["ORDERS_WINNERS"])]
#[case("v3", "v2", &["ORDERS_WINNERS"])]
#[case("hist_live", "v3", &["ORDERS_LOSERS"])]
#[case("v2", "hist_live", &["ORDERS_HIST", "ORDERS_LIVE"])]
#[tokio::test]
#[ignore = "slow"]
async fn each_mechanism_changes_to_each_other(
    #[case] from: &str,
    #[case] to: &str,
    #[case] objects: &[&str],
) {
    let mut world = World::build(&on(from)).await;
    let (shape, on_v1) =
        (promises::public_shape(&world).await, promises::definitions(&world).await);
    world.apply().await.unwrap();
    let migrated = promises::definitions(&world).await;
    world.amend_plan(&format!("mechanism: {to}"));
    assert_eq!(world.changes().await, [format!("`mechanism` is {from}, and the plan says {to}")]);
    world.apply().await.unwrap();
    world.stage_folder("late");
    world.assert_amended().await;
    assert_eq!(promises::public_shape(&world).await, shape, "P4");
    promises::internals_are_hidden(&world).await;

    let twin = World::restore(&world.snapshot()).await;
    twin.finish().await;
    let mut left = [&["ORDERS", "ORDERS_RAW"], objects].concat();
    left.sort_unstable();
    assert_eq!(twin.family().await, left);
    assert_eq!(promises::shown(&twin, "SHOW TASKS", &["name"]).await, [""; 0]);

    world.rollback().await.unwrap();
    assert_eq!(world.lines(ROWS).await, ["10"], "the old view is fresh");
    assert_eq!(promises::definitions(&world).await, migrated, "P6");
    assert_eq!(world.observe().await.failing, []);
    world.rollback().await.unwrap();
    assert_eq!(promises::definitions(&world).await, on_v1, "P6");
    promises::v1_works(&world).await;
    promises::journal_is_whole(&world).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn a_retired_table_is_amended_and_rolls_back_to_being_retired() {
    let estate = estates::plain().planning("rename_aside: [_IS_DUPLICATE, _DEDUP_FINISHED_AT]");
    let mut world = World::migrated_from(&estate).await;
    world.finish().await;
    let retired = promises::definitions(&world).await;
    world.amend_plan("mechanism: hist_live");
    world.apply().await.unwrap();
    world.assert_amended().await;
    assert!(world.sign_off().await.unwrap_err().to_string().contains("window"));

    world.rollback().await.unwrap();
    assert_eq!(world.state().await, Some(Phase::Retired));
    assert_eq!(promises::definitions(&world).await, retired);
    assert!(world.rollback().await.unwrap_err().to_string().contains("is retired"));
}

#[tokio::test]
#[ignore = "slow"]
async fn amendments_stack_and_unwind_one_at_a_time() {
    let mut world = World::migrated().await;
    let mut earlier = Vec::new();
    for edit in ["mechanism: v3", "target_lag: 1 hour", "mechanism: v2"] {
        earlier.push(promises::definitions(&world).await);
        world.amend_plan(edit);
        world.apply().await.unwrap();
        world.assert_amended().await;
    }
    let twin = World::restore(&world.snapshot()).await;
    twin.finish().await;
    assert_eq!(twin.family().await, ["ORDERS", "ORDERS_RAW", "ORDERS_WINNERS_2"]);

    for definitions in earlier.into_iter().rev() {
        world.rollback().await.unwrap();
        assert_eq!(promises::definitions(&world).await, definitions);
        assert_eq!(world.observe().await.failing, []);
    }
}

/// Order 3 has two events, and is the only one that was cancelled.
#[rstest]
#[case::key("key: [STATUS]", "rows that readers lose")]
#[case::order("order_by: [_ID ASC]", "rows that readers gain: 3")]
#[case::deletes("deleted_when: STATUS = 'paid'", "rows that readers lose")]
#[tokio::test]
#[ignore = "slow"]
async fn rows_that_change_on_purpose_are_counted_and_need_a_waiver(
    #[case] edit: &str,
    #[case] fault: &str,
) {
    const IDS: &str = "SELECT _ID FROM ORDERS ORDER BY 1";
    let mut world = World::migrated().await;
    let (before, definitions) = (world.lines(IDS).await, promises::definitions(&world).await);
    world.amend_plan(edit);
    assert_eq!(stopped_by(world.apply().await), [Check::CHANGED_ROWS]);
    assert_eq!(promises::definitions(&world).await, definitions);
    let finding = world.check(Check::CHANGED_ROWS).await;
    assert!(finding.detail.contains(fault), "{}", finding.detail);

    world.waive(Check::CHANGED_ROWS).await.unwrap();
    world.resume().await.unwrap();
    let after = world.lines(IDS).await;
    let lost = before.iter().filter(|id| !after.contains(id)).count() as u64;
    assert_eq!(finding.faults["rows that readers lose"], lost);
    world.rollback().await.unwrap();
    assert_eq!(world.lines(IDS).await, before);
}

#[tokio::test]
#[ignore = "slow"]
async fn rows_that_would_change_are_counted_again_before_the_switch() {
    let mut world = World::migrated().await;
    world.amend_plan("deleted_when: STATUS = 'erased'");
    world.apply_until(Phase::Own("build")).await;
    world.stage("orders_20270101.csv", "77,2027-01-01,erased,1,\n");
    assert_eq!(stopped_by(world.resume().await), [Check::CHANGED_ROWS]);

    // A busy table must not outrun its waiver.
    world.waive(Check::CHANGED_ROWS).await.unwrap();
    world.stage("orders_20270102.csv", "78,2027-01-01,erased,1,\n");
    world.resume().await.unwrap();
    assert_eq!(world.lines(ROWS).await, ["7"]);
}

#[tokio::test]
#[ignore = "slow"]
async fn a_corrected_plan_replaces_an_amendment_that_has_changed_nothing() {
    let mut world = World::migrated().await;
    world.amend_plan("key: [STATUS]");
    assert_eq!(stopped_by(world.apply().await), [Check::CHANGED_ROWS]);
    world.amend_plan("key: [ORDER_ID, _SOURCE_AT_LTZ]\ntarget_lag: 1 hour");
    assert_eq!(world.changes().await.len(), 1);
    world.apply().await.unwrap();
    world.assert_amended().await;
    world.rollback().await.unwrap();
    world.rollback().await.unwrap();
    assert_eq!(world.state().await, Some(Phase::RolledBack));
}

#[rstest]
#[case::dropped("DROP DYNAMIC TABLE ORDERS_WINNERS")]
#[case::suspended("ALTER DYNAMIC TABLE ORDERS_WINNERS SUSPEND")]
#[tokio::test]
#[ignore = "slow"]
async fn a_rollback_brings_the_old_dynamic_table_back_to_life(#[case] meddling: &str) {
    let mut world = World::migrated().await;
    world.amend_plan("mechanism: v3");
    world.apply().await.unwrap();
    world.sql(meddling).await;
    world.stage_folder("late");
    world.rollback().await.unwrap();
    assert_eq!(world.lines(ROWS).await, ["10"]);
    assert_eq!(world.observe().await.failing, []);
}

#[tokio::test]
#[ignore = "slow"]
async fn a_dynamic_table_that_is_gone_is_built_again() {
    let world = World::migrated().await;
    world.sql("DROP DYNAMIC TABLE ORDERS_WINNERS").await;
    assert_eq!(world.changes().await, ["ORDERS_WINNERS is gone"]);
    world.apply().await.unwrap();
    world.assert_amended().await;
}

#[rstest]
#[case::erased("DELETE FROM ORDERS_RAW WHERE ORDER_ID = 1")]
#[case::winners_erased(
    "DELETE FROM ORDERS_RAW WHERE _ID IN (SELECT _ID FROM ORDERS WHERE ORDER_ID < 3)"
)]
#[case::history_edited("UPDATE ORDERS_HIST SET AMOUNT = -1")]
#[tokio::test]
#[ignore = "slow"]
async fn a_rollback_to_a_history_table_changes_no_row_for_readers(#[case] meddling: &str) {
    const ALL: &str = "SELECT _ID, AMOUNT FROM ORDERS ORDER BY 1";
    let mut world = World::migrated_from(&on("hist_live")).await;
    world.amend_plan("mechanism: v2");
    world.apply().await.unwrap();
    world.sql(meddling).await;
    world.refresh().await;
    let rows = world.lines(ALL).await;
    world.rollback().await.unwrap();
    assert_eq!(world.lines(ALL).await, rows);
    assert_eq!(world.observe().await.failing, []);
}

#[tokio::test]
#[ignore = "slow"]
async fn rows_that_have_failed_a_check_are_built_again() {
    let world = World::migrated_from(&on("hist_live")).await;
    world.finish().await;
    world.sql("DELETE FROM ORDERS_RAW WHERE ORDER_ID = 1").await;
    world.refresh().await;
    world.check(Check::DIFFERENCE).await;
    assert!(world.changes().await.concat().contains("`difference` has failed"));
    world.apply().await.unwrap();
    assert_eq!(world.lines("SELECT COUNT(*) FROM ORDERS WHERE ORDER_ID = 1").await, ["0"]);
    assert_eq!(world.changes().await, [""; 0]);
}
