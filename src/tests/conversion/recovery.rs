//! What an earlier attempt has left, with its ledger and without.

use rstest::rstest;

use super::assert_refused;
use crate::error::Error;
use crate::kinds::iceberg;
use crate::tests::world::World;

const VACATE: &str = "ALTER TABLE CUSTOMERS RENAME TO CUSTOMERS_NATIVE";

fn lose_the_ledger(world: &World) {
    std::fs::remove_file(world.path().join("ledger.db")).unwrap();
}

/// Each of the three names holds a one-row table of the kind given, made by someone else.
async fn with_names(names: &str, mode: &str) -> World {
    let mut world = World::with_customers().await;
    world.amend_plan(&format!(
        "table: SHOP.SALES.T\neventual: {mode}\npartition_by: []\naccept_loss: []"
    ));
    for (name, kind) in
        ["T", "T_NATIVE", "T_ICEBERG"].iter().zip(names.chars()).filter(|(_, kind)| *kind != '-')
    {
        let kind = if kind == 'i' { "ICEBERG TABLE" } else { "TABLE" };
        world
            .sql(&format!(
                "CREATE {kind} {name} (A DATE); INSERT INTO {name} VALUES ('2026-01-01')"
            ))
            .await;
    }
    world
}

#[rstest]
#[tokio::test]
#[ignore = "slow"]
async fn every_combination_of_the_three_names(
    #[values('-', 'n', 'i')] table: char,
    #[values('-', 'n', 'i')] native: char,
    #[values('-', 'n', 'i')] iceberg: char,
    #[values("native", "iceberg")] mode: &str,
) {
    let names = String::from_iter([table, native, iceberg]);
    let world = with_names(&names, mode).await;
    let (result, after) = (world.apply().await, world.three_names().await);
    match names.as_str() {
        "n--" | "-n-" | "-ni" => {
            result.unwrap();
            assert_eq!(after, if mode == "native" { "n-i" } else { "in-" });
            assert_eq!(world.lines("SELECT * FROM T").await, ["2026-01-01"]);
            return;
        }
        "n-i" => assert_refused(result, "SHOP.SALES.T_ICEBERG, which is taken by an Iceberg table"),
        _ if table == 'i' => result.unwrap(),
        _ => assert!(matches!(result, Err(Error::Unidentified(found)) if found.len() == 3)),
    }
    assert_eq!(after, names);
    assert!(world.entries().await.iter().all(|entry| entry.record.sql.is_none()));
}

#[tokio::test]
async fn a_strangers_copy_that_does_not_validate_is_neither_promoted_nor_dropped() {
    let world = with_names("-ni", "iceberg").await;
    world.sql("UPDATE T_ICEBERG SET A = '2026-01-02'").await;
    assert_refused(world.apply().await, "the copy is stale");
    assert_refused(world.resume().await, "cutover did not make it");
    world.rollback().await.unwrap();
    assert_eq!(world.three_names().await, "n-i");
    assert_eq!(world.lines("SELECT * FROM T_ICEBERG").await, ["2026-01-02"]);
}

#[tokio::test]
async fn our_own_stale_copy_is_not_promoted_but_made_again() {
    let mut world = World::with_customers().await;
    world.amend_plan("eventual: native");
    world.apply().await.unwrap();
    world.sql(&format!("UPDATE CUSTOMERS SET CREDIT = 999; {VACATE}")).await;
    lose_the_ledger(&world);
    world.amend_plan("eventual: iceberg");
    assert_refused(world.apply().await, "the copy is stale");
    world.resume().await.unwrap();
    assert_eq!(world.lines("SELECT MIN(CREDIT) FROM CUSTOMERS").await, ["999.00"]);
}

#[tokio::test]
async fn a_strangers_copy_gets_the_governance_that_it_lacks() {
    let world = World::with_customers().await;
    let sights = world.sights().await;
    world.sql(&format!(
        "CREATE ICEBERG TABLE CUSTOMERS_ICEBERG (REGION VARCHAR, CUSTOMER_ID NUMBER(38, 0), EMAIL VARCHAR, CREDIT NUMBER(12, 2),
             PREFERENCES VARCHAR, CREATED_AT TIMESTAMP_LTZ(6), PRIMARY KEY (CUSTOMER_ID, REGION));
         INSERT INTO CUSTOMERS_ICEBERG SELECT REGION, CUSTOMER_ID, EMAIL, CREDIT, TO_JSON(PREFERENCES), CREATED_AT FROM CUSTOMERS;
         {VACATE}"
    )).await;
    world.apply().await.unwrap();
    assert_eq!((world.three_names().await.as_str(), world.sights().await), ("in-", sights));
}

#[rstest]
#[tokio::test]
#[ignore = "slow"]
async fn a_half_done_swap_is_finished_and_loses_no_file(
    #[values(("native", "n-i"), ("iceberg", "in-"))] mode: (&str, &str),
    #[values(true, false)] has_ledger: bool,
    #[values(true, false)] has_copy: bool,
) {
    let mut world = World::with_customers().await;
    world.amend_plan(&format!("eventual: {}", mode.0));
    world.apply_until(iceberg::phase::COPY).await;
    world.stage_customer(10);
    world.sql(VACATE).await;
    // No pipe queues a file while its table is missing.
    world.stage_customer(11);
    world.sql(if has_copy { "SELECT 1" } else { "DROP TABLE CUSTOMERS_ICEBERG" }).await;
    if !has_ledger {
        lose_the_ledger(&world);
    }
    world.apply().await.unwrap();
    assert_eq!(
        (world.three_names().await.as_str(), world.writers_run().await),
        (mode.1, [true; 2])
    );
    assert_eq!(
        world.lines("SELECT CUSTOMER_ID FROM CUSTOMERS ORDER BY 1").await,
        ["1", "2", "3", "10", "11"]
    );
}

#[tokio::test]
async fn a_conversion_under_another_ledger_is_left_alone_until_it_is_given_up() {
    let world = World::with_customers().await;
    world.apply_until(iceberg::phase::COPY).await;
    lose_the_ledger(&world);
    let error = world.apply().await.unwrap_err();
    let text = error.to_string();
    assert!(matches!(error, Error::Unidentified(_)), "{text}");
    world.sql(text.split('`').find(|it| it.starts_with("ALTER TABLE")).unwrap()).await;
    world.apply().await.unwrap();
    assert_eq!((world.three_names().await.as_str(), world.writers_run().await), ("in-", [true; 2]));
}

#[tokio::test]
async fn our_own_companion_is_replaced_until_retirement_hands_it_over() {
    let mut world = World::with_customers().await;
    world.amend_plan("eventual: native\nobserve: 0 seconds");
    world.apply().await.unwrap();
    lose_the_ledger(&world);
    world.stage_customer(10);
    world.apply().await.unwrap();
    assert_eq!(world.lines("SELECT COUNT(*) FROM CUSTOMERS_ICEBERG").await, ["4"]);

    world.sign_off().await.unwrap();
    world.retire().await.unwrap();
    assert_eq!(world.three_names().await, "n-i");
    assert_refused(world.apply().await, "is not cutover's");
}
