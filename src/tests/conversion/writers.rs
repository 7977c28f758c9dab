//! Stopping the writers, and what happens when one does not stop.

use std::sync::Arc;

use rstest::rstest;

use super::assert_refused;
use crate::controller::ApplyOptions;
use crate::error::Error;
use crate::journal::{Check, Phase, failed};
use crate::kinds::iceberg;
use crate::tests::tap::Meddle;
use crate::tests::world::{World, yes};

const LATE_ROW: &str = "INSERT INTO CUSTOMERS (REGION, CUSTOMER_ID) VALUES ('EU', 77)";

async fn ids(world: &World) -> Vec<String> {
    world.lines("SELECT CUSTOMER_ID FROM CUSTOMERS ORDER BY 1").await
}

#[rstest]
#[case("iceberg", "in-")]
#[case("native", "n-i")]
#[tokio::test]
async fn writers_stop_for_the_copy_and_lose_no_file(#[case] mode: &str, #[case] names: &str) {
    let mut world = World::with_customers().await;
    world.amend_plan(&format!("eventual: {mode}"));
    world.stage_customer(10);
    world.apply_until(iceberg::phase::COPY).await;
    assert_eq!(world.writers_run().await, [false; 2]);
    world.stage_customer(11);
    world.resume().await.unwrap();

    assert_eq!((world.three_names().await.as_str(), world.writers_run().await), (names, [true; 2]));
    assert_eq!(ids(&world).await, ["1", "2", "3", "10", "11"]);
    let word = "their word that whatever else writes to the table, as ROLE FINANCE, ROLE LOADER, is stopped";
    assert!(world.entries().await.iter().any(|entry| entry.record.summary.contains(word)));
    assert!(world.observe().await.sample.healthy);
}

#[tokio::test]
async fn a_graph_of_writers_stays_stopped_and_is_put_back() {
    let world = World::with_customers().await;
    world.sql("ALTER TASK CLOSE_ACCOUNTS SUSPEND;
               CREATE TASK TIDY WAREHOUSE = LOAD_WH AFTER CLOSE_ACCOUNTS AS DELETE FROM CUSTOMERS WHERE FALSE;
               CREATE TASK IDLE WAREHOUSE = LOAD_WH AFTER CLOSE_ACCOUNTS AS DELETE FROM CUSTOMERS WHERE FALSE;
               ALTER TASK TIDY RESUME; ALTER TASK CLOSE_ACCOUNTS RESUME").await;
    let states =
        async || crate::tests::promises::shown(&world, "SHOW TASKS", &["name", "state"]).await;
    let before = states().await;
    world.apply_until(Phase::Suspend).await;
    assert_eq!(states().await.iter().filter(|task| task.ends_with("started")).count(), 1);
    world.resume().await.unwrap();
    assert_eq!(states().await, before);
}

#[rstest]
#[case::during_the_fill("INSERT OVERWRITE INTO SHOP.SALES.CUSTOMERS_ICEBERG", false)]
#[case::before_the_checks("AS ALL_KEYS", true)]
#[case::just_before_the_swap("EXECUTE IMMEDIATE", true)]
#[tokio::test]
async fn a_stale_copy_is_never_left_under_the_name(
    #[case] before: &'static str,
    #[case] is_stale: bool,
) {
    let world = Arc::new(World::with_customers().await);
    let controller = Meddle::controller(&world, before, LATE_ROW).await;
    let result = controller.apply(&world.plan, ApplyOptions::default(), &yes).await;
    assert_eq!(result.is_err(), is_stale, "{result:?}");
    assert_eq!(world.three_names().await, if is_stale { "n-i" } else { "in-" });
    assert_eq!(ids(&world).await, ["1", "2", "3", "77"]);

    if let Err(Error::ChecksFailed(_)) = result {
        world.waive(Check::DIFFERENCE).await.unwrap();
        assert_refused(world.resume().await, "the copy is stale");
    }
    world.resume().await.unwrap();
    assert_eq!(world.three_names().await, "in-");
    assert_eq!(ids(&world).await, ["1", "2", "3", "77"]);
}

#[tokio::test]
async fn an_update_that_keeps_the_count_is_found_and_one_that_changes_nothing_is_let_by() {
    let world = World::with_customers().await;
    world.apply_until(Phase::Validate).await;
    world.sql("UPDATE CUSTOMERS SET CREDIT = 5 WHERE CUSTOMER_ID = 2").await;
    assert_refused(world.resume().await, "the copy is stale");
    world.apply_until(Phase::Validate).await;
    world.sql("UPDATE CUSTOMERS SET CREDIT = CREDIT").await;
    world.resume().await.unwrap();
    assert_eq!(world.sights().await[0][1], "2|EU|***|5.00");
}

#[tokio::test]
async fn writes_on_both_sides_of_the_swap_are_both_kept() {
    let world = Arc::new(World::with_customers().await);
    let both = "INSERT INTO CUSTOMERS_NATIVE (REGION, CUSTOMER_ID) VALUES ('EU', 77);
                INSERT INTO CUSTOMERS (REGION, CUSTOMER_ID) VALUES ('EU', 78)";
    let controller =
        Meddle::controller(&world, "COMMIT_TIME('SHOP.SALES.CUSTOMERS_NATIVE')", both).await;
    assert_refused(
        controller.apply(&world.plan, ApplyOptions::default(), &yes).await,
        "a fresh copy would lose that",
    );
    assert_refused(world.resume().await, "a fresh copy would lose that");
    assert_refused(world.rollback().await, "has writes that it lacks");
    assert_eq!((ids(&world).await.len(), world.writers_run().await), (4, [true; 2]));
    assert_eq!(world.lines("SELECT MAX(CUSTOMER_ID) FROM CUSTOMERS_ICEBERG").await, ["78"]);
}

#[tokio::test]
async fn sign_off_needs_a_write_and_a_reconciliation_and_only_retire_drops_the_native_table() {
    let world = World::converted().await;
    let failing = |result| match result {
        Err(Error::ChecksFailed(ids)) => ids,
        other => panic!("{other:?}"),
    };
    world.pass_days(7).await;
    assert_eq!(failing(world.sign_off().await), [iceberg::check::WRITTEN]);
    assert!(world.observe().await.sample.healthy);
    world.sql("DELETE FROM CUSTOMERS WHERE CUSTOMER_ID = 3").await;
    assert_eq!(failing(world.sign_off().await), [iceberg::check::RECONCILIATION]);
    world.waive(iceberg::check::RECONCILIATION).await.unwrap();
    world.sign_off().await.unwrap();
    assert_eq!(world.three_names().await, "in-");

    world.sql("DELETE FROM CUSTOMERS").await;
    assert_eq!(failing(world.retire().await), [iceberg::check::RECONCILIATION]);
    world.waive(iceberg::check::RECONCILIATION).await.unwrap();
    world.sql("UPDATE CUSTOMERS_NATIVE SET CREDIT = 0").await;
    assert_eq!(failed(&world.observe().await.sample.checks), [iceberg::check::COMPANION]);
    assert_eq!(failing(world.retire().await), [iceberg::check::COMPANION]);
    world.waive(iceberg::check::COMPANION).await.unwrap();
    world.retire().await.unwrap();
    assert_eq!(world.three_names().await, "i--");
}

#[tokio::test]
async fn a_table_that_nobody_writes_is_signed_off_by_a_waiver() {
    let world = World::converted().await;
    world.pass_days(7).await;
    world.observe().await;
    world.waive(iceberg::check::WRITTEN).await.unwrap();
    world.sign_off().await.unwrap();
}
