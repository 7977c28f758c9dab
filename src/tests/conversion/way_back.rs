//! Ending a conversion after time has passed, others have changed things, or a ledger is behind.

use rstest::rstest;

use crate::controller::Controller;
use crate::error::{Error, Gate};
use crate::journal::{Check, Phase};
use crate::kinds::iceberg;
use crate::tests::world::{World, yes};

const NEW_CUSTOMER: &str = "INSERT INTO CUSTOMERS (REGION, CUSTOMER_ID) VALUES ('EU', 10)";

async fn times_stored(world: &World, id: u32) -> String {
    world.lines(&format!("SELECT COUNT(*) FROM CUSTOMERS WHERE CUSTOMER_ID = {id}")).await.concat()
}

async fn with_an_export(world: &World) -> Controller {
    let ledger = world.ledger().await.export(&world.path().join("old.db")).await.unwrap();
    Controller { ledger, ..world.controller().await }
}

#[rstest]
#[case::at_once(0)]
#[case::over_an_hour_later(75)]
#[tokio::test]
#[ignore = "slow"]
async fn a_file_that_the_dropped_copy_loaded_is_not_loaded_by_the_next_conversion(
    #[case] minutes: u64,
) {
    let world = World::converted().await;
    world.stage_customer(10);
    world.rollback().await.unwrap();
    world.apply_until(iceberg::phase::COPY).await;
    world.pass_minutes(minutes).await;
    world.resume().await.unwrap();
    assert_eq!(times_stored(&world, 10).await, "1");
}

#[tokio::test]
async fn a_file_that_outlasts_the_queue_of_a_paused_pipe_is_loaded() {
    let world = World::with_customers().await;
    world.apply_until(Phase::Validate).await;
    world.stage_customer(10);
    assert_eq!(times_stored(&world, 10).await, "0");
    world.pass_days(15).await;
    world.resume().await.unwrap();
    assert_eq!(times_stored(&world, 10).await, "1");
}

#[tokio::test]
async fn an_erasure_from_both_tables_does_not_block_the_rollback() {
    let world = World::converted().await;
    world.sql("DELETE FROM CUSTOMERS WHERE CUSTOMER_ID = 2; DELETE FROM CUSTOMERS_NATIVE WHERE CUSTOMER_ID = 2").await;
    world.rollback().await.unwrap();
    assert_eq!([world.three_names().await, times_stored(&world, 2).await], ["n--", "0"]);
}

#[tokio::test]
async fn a_write_to_the_native_table_is_overwritten_only_under_waivers() {
    let world = World::converted().await;
    world.sql("DELETE FROM CUSTOMERS WHERE CUSTOMER_ID = 1; DELETE FROM CUSTOMERS_NATIVE WHERE CUSTOMER_ID = 2").await;
    let Err(Error::ChecksFailed(checks)) = world.rollback().await else { panic!("it went ahead") };
    assert_eq!(checks, [iceberg::check::COMPANION, iceberg::check::RECONCILIATION]);
    assert_eq!((world.state().await, world.writers_run().await), (Some(Phase::Observe), [true; 2]));
    for check in checks {
        world.waive(check).await.unwrap();
    }
    world.rollback().await.unwrap();
    assert_eq!([times_stored(&world, 1).await, times_stored(&world, 2).await], ["0", "1"]);
}

#[tokio::test]
async fn a_new_owner_and_a_suspended_task_stand() {
    let world = World::converted().await;
    world.sql("ALTER TASK CLOSE_ACCOUNTS SUSPEND; USE ROLE ACCOUNTADMIN; CREATE ROLE CRM; GRANT ROLE CRM TO ROLE LOADER;
               GRANT USAGE ON EXTERNAL VOLUME LAKE TO ROLE CRM;
               GRANT OWNERSHIP ON ICEBERG TABLE CUSTOMERS TO ROLE CRM COPY CURRENT GRANTS").await;
    world.rollback().await.unwrap();
    let shown = world.sql("SHOW TABLES LIKE 'CUSTOMERS'").await;
    assert_eq!(shown.single().unwrap().optional("owner"), Some("CRM"));
    assert_eq!(world.writers_run().await, [false, true]);
}

#[tokio::test]
async fn waivers_finish_a_conversion_whose_native_table_is_gone() {
    let world = World::converted().await;
    world.sql(&format!("{NEW_CUSTOMER}; DROP TABLE CUSTOMERS_NATIVE")).await;
    world.pass_days(8).await;
    assert!(world.rollback().await.is_err());
    for check in [Check::DRIFT, iceberg::check::COMPANION, iceberg::check::RECONCILIATION] {
        let result = world.sign_off().await;
        assert!(
            matches!(&result, Err(Error::ChecksFailed(it)) if it.contains(&check)),
            "{result:?}"
        );
        world.waive(check).await.unwrap();
    }
    world.sign_off().await.unwrap();
    world.retire().await.unwrap();
    assert_eq!([world.three_names().await, times_stored(&world, 10).await], ["i--", "1"]);
}

#[tokio::test]
async fn an_older_ledger_is_refused_and_when_overruled_still_carries_every_write_back() {
    let world = World::with_customers().await;
    world.apply_until(Phase::Validate).await;
    let (old, table) = (with_an_export(&world).await, world.table());
    world.resume().await.unwrap();
    world.sql(&format!("{NEW_CUSTOMER}; DELETE FROM CUSTOMERS WHERE CUSTOMER_ID = 2")).await;
    let sights = world.sights().await;
    assert!(matches!(old.rollback(table, None, &yes).await, Err(Error::OutOfDate { .. })));

    old.give_up_the_newer_ledger(table).await.unwrap();
    assert!(matches!(old.resume(table).await, Err(Error::Gate(Gate::BehindTheLostLedger(_)))));
    old.rollback(table, None, &yes).await.unwrap();
    assert_eq!((world.three_names().await.as_str(), world.sights().await), ("n--", sights));
}

#[tokio::test]
async fn an_older_ledger_does_not_drop_a_companion_that_has_been_handed_over() {
    let mut world = World::with_customers().await;
    world.amend_plan("eventual: native\nobserve: 0 seconds");
    world.apply().await.unwrap();
    let old = with_an_export(&world).await;
    world.sign_off().await.unwrap();
    world.retire().await.unwrap();
    assert!(matches!(old.rollback(world.table(), None, &yes).await, Err(Error::Unidentified(_))));
    assert_eq!(world.three_names().await, "n-i");
}
