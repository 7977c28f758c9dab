//! A migrated pipeline takes a new lag, warehouse or statement.

use rstest::rstest;

use super::{ROWS, RUN_THE_TASK, governed};
use crate::journal::{Check, Phase};
use crate::tests::promises;
use crate::tests::world::{World, stopped_by};

/// Unlike the task's, it adds to a product's units.
pub const ADDING: &str = "statement: MERGE INTO STOCK T USING (SELECT DOC:sku::VARCHAR AS SKU, \
    SUM(DOC:units::NUMBER) AS UNITS FROM STOCK_CHANGES GROUP BY 1) C ON T.SKU = C.SKU \
    WHEN MATCHED THEN UPDATE SET UNITS = T.UNITS + C.UNITS \
    WHEN NOT MATCHED THEN INSERT (SKU, UNITS) VALUES (C.SKU, C.UNITS)";

/// A statement that is untried, or that leaves other rows, goes ahead only on the operator's word.
async fn waive_and_amend(world: &mut World) {
    world.amend_plan(ADDING);
    assert_eq!(stopped_by(world.apply().await), [Check::CHANGED_ROWS]);
    world.waive(Check::CHANGED_ROWS).await.unwrap();
    world.resume().await.unwrap();
}

async fn bolts(world: &World) -> String {
    world.pass_minutes(10).await;
    world.lines(ROWS).await.swap_remove(0)
}

#[tokio::test]
async fn a_lag_changes_in_place_and_back() {
    let mut world = World::merged().await;
    let lag = async |world: &World| {
        promises::shown(world, "SHOW DYNAMIC TABLES", &["name", "target_lag"]).await
    };
    world.amend_plan("target_lag: 1 hour");
    world.apply().await.unwrap();
    assert_eq!(lag(&world).await, ["STOCK_MERGED|1 hour"]);
    assert_eq!((world.changes().await, world.observe().await.failing), (vec![], vec![]));
    world.rollback().await.unwrap();
    assert_eq!(lag(&world).await, ["STOCK_MERGED|5 minutes"]);
    assert_eq!(world.observe().await.failing, []);
}

#[tokio::test]
async fn a_new_statement_takes_each_later_change_and_a_rollback_undoes_its_effect() {
    let mut world = World::merged().await;
    world.land(4, "bolt", 1).await;
    waive_and_amend(&mut world).await;
    assert_eq!(world.lines(ROWS).await[0], "bolt|41", "the change that was waiting");
    world.land(5, "bolt", 2).await;
    assert_eq!(bolts(&world).await, "bolt|43");
    assert_eq!((world.changes().await, world.observe().await.failing), (vec![], vec![]));

    let twin = World::restore(&world.snapshot()).await;
    twin.finish().await;
    assert_eq!(twin.family().await, ["STOCK", "STOCK_FEED", "STOCK_MERGED_2"]);

    world.land(6, "bolt", 3).await;
    world.rollback().await.unwrap();
    assert_eq!(world.lines(ROWS).await[0], "bolt|3");
    assert_eq!(world.observe().await.failing, []);
    world.rollback().await.unwrap();
    world.land(7, "bolt", 4).await;
    world.sql(RUN_THE_TASK).await;
    assert_eq!(world.state().await, Some(Phase::RolledBack));
    assert_eq!(world.lines(ROWS).await, ["bolt|4", "nut|250", "washer|12"]);
}

#[tokio::test]
#[ignore = "slow"]
async fn rows_that_the_statement_would_have_left_otherwise_need_a_waiver() {
    let mut world = World::merged().await;
    world.land(4, "bolt", 1).await;
    assert_eq!(bolts(&world).await, "bolt|1");
    world.observe().await;
    world.finish().await;
    world.land(5, "bolt", 2).await;
    assert_eq!(bolts(&world).await, "bolt|2");

    waive_and_amend(&mut world).await;
    world.land(6, "bolt", 5).await;
    assert_eq!(bolts(&world).await, "bolt|7");
}

#[tokio::test]
#[ignore = "slow"]
async fn the_new_dynamic_table_has_the_old_ones_policies() {
    let mut world = World::bare(&governed()).await;
    world.apply().await.unwrap();
    waive_and_amend(&mut world).await;
    assert_eq!(world.as_role("ANALYST", ROWS).await.unwrap().lines(), ["bolt|-1", "washer|-1"]);
}

#[tokio::test]
#[ignore = "slow"]
async fn a_rollback_is_refused_if_the_old_table_has_missed_changes_for_good() {
    let mut world = World::merged().await;
    waive_and_amend(&mut world).await;
    world.sql("ALTER DYNAMIC TABLE STOCK_MERGED SUSPEND; DROP STREAM STOCK_CHANGES").await;
    world.land(4, "bolt", 1).await;
    world.pass_days(3).await;
    let refusal = world.rollback().await.unwrap_err().to_string();
    assert!(refusal.contains("STOCK_MERGED is gone or cannot refresh"), "{refusal}");
    assert_eq!(bolts(&world).await, "bolt|41");
}

#[rstest]
#[case(
    "statement: INSERT INTO STOCK (SKU) SELECT DOC:sku::VARCHAR FROM STOCK_FEED",
    "does not read"
)]
#[case("statement: INSERT INTO STOCK (COLOUR) SELECT DOC:sku FROM STOCK_CHANGES", "does not take")]
#[case(
    "statement: INSERT INTO STOCK (SKU) SELECT CURRENT_USER() FROM STOCK_CHANGES",
    "CURRENT_USER"
)]
#[tokio::test]
async fn a_statement_that_could_not_refresh_is_refused(#[case] edit: &str, #[case] cause: &str) {
    let mut world = World::merged().await;
    world.amend_plan(edit);
    let refusal = world.apply().await.unwrap_err().to_string();
    assert!(refusal.contains(cause), "{refusal}");
    assert!(world.status().await.unwrap().amends.is_none());
}
