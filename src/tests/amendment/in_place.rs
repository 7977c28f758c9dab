//! A new lag or warehouse, and the keys that no amendment can change.

use rstest::rstest;

use crate::journal::{Check, Phase};
use crate::tests::promises;
use crate::tests::world::{World, stopped_by};

const NEW_WAREHOUSE: &str =
    "USE ROLE ACCOUNTADMIN; CREATE WAREHOUSE SMALL; GRANT USAGE ON WAREHOUSE SMALL TO ROLE LOADER";

async fn schedule(world: &World) -> Vec<String> {
    let columns = ["name", "created_on", "target_lag", "warehouse", "scheduling_state"];
    promises::shown(world, "SHOW DYNAMIC TABLES", &columns).await
}

#[tokio::test]
async fn a_lag_and_a_warehouse_change_without_a_build_or_a_new_window() {
    let mut world = World::migrated_from(&super::on("hist_live")).await;
    world.sql(NEW_WAREHOUSE).await;
    world.pass_days(8).await;
    let before = schedule(&world).await;
    world.amend_plan("target_lag: 1 hour\nwarehouse: SMALL");
    assert_eq!(world.changes().await.len(), 2);
    world.apply().await.unwrap();
    world.assert_amended().await;
    assert_eq!(schedule(&world).await, [before[0].replace("5 minutes|LOAD_WH", "1 hour|SMALL")]);
    let validation = world.controller().await.validate(world.table()).await.unwrap();
    assert!(validation.iter().all(|finding| finding.faults.is_empty()), "{validation:?}");
    world.sign_off().await.unwrap();

    world.rollback().await.unwrap();
    assert_eq!(schedule(&world).await, before);
    assert_eq!(world.observe().await.failing, []);
}

#[tokio::test]
async fn an_amendment_does_not_shorten_the_window() {
    let mut world = World::migrated().await;
    world.amend_plan("target_lag: 1 hour\nobserve: 0 seconds");
    world.apply().await.unwrap();
    assert!(world.sign_off().await.unwrap_err().to_string().contains("window"));
}

#[tokio::test]
#[ignore = "slow"]
async fn a_schedule_that_others_have_changed_goes_back_to_the_plans() {
    let world = World::migrated().await;
    world.finish().await;
    let before = schedule(&world).await;
    let alter = "ALTER DYNAMIC TABLE ORDERS_WINNERS";
    world.sql(&format!("{alter} SET TARGET_LAG = DOWNSTREAM; {alter} SUSPEND")).await;
    assert_eq!(world.observe().await.failing, [Check::REFRESH, Check::DRIFT]);
    world.apply().await.unwrap();
    assert_eq!(schedule(&world).await, before);
    world.sign_off().await.unwrap();
    world.retire().await.unwrap();
    assert_eq!(world.family().await, ["ORDERS", "ORDERS_RAW", "ORDERS_WINNERS"]);
}

#[tokio::test]
async fn a_failed_check_stands_through_an_amendment_in_place() {
    let mut world = World::migrated_from(&super::on("hist_live")).await;
    world.sql("DELETE FROM ORDERS_V1_ORACLE").await;
    world.pass_days(8).await;
    assert!(!world.check(crate::kinds::dedup::check::ORACLE).await.faults.is_empty());
    world.amend_plan("target_lag: 1 hour");
    world.apply().await.unwrap();
    assert_eq!(stopped_by(world.sign_off().await), [crate::kinds::dedup::check::ORACLE]);
}

#[rstest]
#[case("owner: SYSADMIN")]
#[case("rename_aside: [_IS_DUPLICATE]")]
#[case("retire_also: [ORDERS_BACKUP]")]
#[case("columns: {id: ORDER_ID}")]
#[tokio::test]
async fn a_key_that_is_settled_is_refused(#[case] edit: &str) {
    let mut world = World::migrated().await;
    world.amend_plan(edit);
    let refusal = world.apply().await.unwrap_err().to_string();
    let key = edit.split(':').next().unwrap();
    assert!(refusal.contains(&format!("{key}: no amendment can change")), "{refusal}");
    assert!(world.status().await.unwrap().amends.is_none());
}

#[tokio::test]
async fn a_plan_that_differs_only_in_words_amends_nothing() {
    let mut world = World::migrated().await;
    world.finish().await;
    world.amend_plan(
        "reason: other words\nwindow: {from: 2020-01-01T00:00:00Z, until: 2020-01-02T00:00:00Z}",
    );
    assert!(world.compare().await.is_up_to_date);
    world.apply().await.unwrap();
    assert_eq!(world.state().await, Some(Phase::Retired));
}

#[tokio::test]
async fn a_ledger_from_before_an_amendment_changes_nothing() {
    let mut world = World::migrated().await;
    let ledger = world.path().join("ledger.db");
    let old = std::fs::read(&ledger).unwrap();
    world.amend_plan("target_lag: 1 hour");
    world.apply().await.unwrap();
    std::fs::write(&ledger, old).unwrap();
    world.amend_plan("target_lag: 2 hours");
    for refusal in [world.rollback().await, world.apply().await] {
        let refusal = refusal.unwrap_err().to_string();
        assert!(refusal.contains("another migration holds the table"), "{refusal}");
    }
}

#[tokio::test]
async fn a_longer_observation_moves_the_end_of_the_window() {
    let mut world = World::migrated().await;
    world.amend_plan("observe: 9 days");
    world.apply().await.unwrap();
    world.pass_days(8).await;
    assert!(world.sign_off().await.is_err());
    world.pass_days(1).await;
    world.sign_off().await.unwrap();
}
