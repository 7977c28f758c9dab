//! What a migration makes of tables of different shapes.

use rstest::rstest;

use super::world::World;
use super::{estates, promises};
use crate::error::Error;
use crate::journal::{Check, Phase, Status};
use crate::kinds::dedup;

async fn primary_key(world: &World, table: &str) -> Vec<String> {
    let rows = world.sql(&format!("SHOW PRIMARY KEYS IN TABLE {table}")).await;
    rows.iter().map(|row| row.text("column_name").unwrap().to_owned()).collect()
}

#[tokio::test]
async fn the_primary_key_moves_to_the_live_column_which_still_takes_null() {
    let world = World::migrated().await;
    assert_eq!(primary_key(&world, "ORDERS_RAW").await, ["ORDER_ID", "_SOURCE_AT_LTZ"]);
    world.stage("orders_20270101_0000.csv", "9,,placed,1.00,\n9,,placed,2.00,\n");
    world.sql("ALTER DYNAMIC TABLE ORDERS_WINNERS REFRESH").await;
    assert_eq!(world.lines("SELECT AMOUNT FROM ORDERS WHERE ORDER_ID = 9").await, ["2.00"]);
}

/// The orders that a consumer gets, which reads all that was finished since it last ran.
async fn read_on(world: &World, last_run: &mut String) -> Vec<String> {
    let query = format!(
        "SELECT ORDER_ID FROM ORDERS WHERE NOT _IS_DUPLICATE AND _DEDUP_FINISHED_AT > '{last_run}'::TIMESTAMP_LTZ"
    );
    let orders = world.lines(&query).await;
    *last_run = world.lines("SELECT CURRENT_TIMESTAMP()").await.concat();
    orders
}

#[rstest]
#[case("mechanism: v2")]
#[case("mechanism: hist_live\nrename_aside: [_DEDUP_FINISHED_AT]")]
#[tokio::test]
#[ignore = "slow"]
async fn a_consumer_that_reads_since_its_last_run_gets_each_row_once(#[case] plan: &str) {
    let (mut world, mut last_run) = (World::on_v1().await, "2000-01-01".to_owned());
    world.amend_plan(plan);
    assert!(world.preview().await.preconditions.iter().all(|note| note.topic != "finished_at"));
    assert_eq!(read_on(&world, &mut last_run).await.len(), 7);
    let load = |order| {
        world
            .stage(&format!("orders_2027_{order}.csv"), &format!("{order},2027-01-01,placed,1,\n"));
    };

    world.apply_until(Phase::Suspend).await;
    load(100);
    world.apply_until(dedup::phase::BUILD).await;
    assert_eq!(read_on(&world, &mut last_run).await, [""; 0]);
    world.resume().await.unwrap();
    assert_eq!(read_on(&world, &mut last_run).await, ["100"]);
    for order in [101, 102] {
        load(order);
        assert_eq!(read_on(&world, &mut last_run).await, [""; 0]);
        world.refresh().await;
        assert_eq!(read_on(&world, &mut last_run).await, [order.to_string()]);
    }
    assert_eq!(world.check(Check::DIFFERENCE).await.status, Status::Passed);
}

#[tokio::test]
async fn with_v3_finished_at_is_v1s_value_or_else_the_ingest_time_and_plan_says_so() {
    let mut world = World::on_v1().await;
    world.amend_plan("mechanism: v3");
    assert!(world.preview().await.preconditions.iter().any(|note| note.topic == "finished_at"));
    world.apply().await.unwrap();
    world.stage_folder("late");
    world.refresh().await;
    let query = "SELECT COUNT(*), SUM(IFF(V._DEDUP_FINISHED_AT = R._DEDUP_FINISHED_AT, 1, 0)), SUM(IFF(V._DEDUP_FINISHED_AT = R._INGESTED_AT, 1, 0)) \
                 FROM ORDERS V JOIN ORDERS_RAW R ON V._ID = R._ID";
    assert_eq!(world.lines(query).await, ["10|6|4"]);
}

#[tokio::test]
async fn the_plan_may_choose_the_order_and_finished_at() {
    let mut world = World::on_v1().await;
    world.amend_plan(
        "order_by: [_INGESTED_AT DESC, _ID DESC]\nfinished_at: DATEADD(day, 1, _SOURCE_AT_LTZ)",
    );
    world.stage_folder("late");
    world.apply().await.unwrap();
    let query = "SELECT SUM(AMOUNT), MAX(_DEDUP_FINISHED_AT) FROM ORDERS";
    assert_eq!(world.lines(query).await, ["234.23|2026-11-05 05:01:00.000 +0000"]);
}

#[tokio::test]
async fn a_column_renamed_aside_leaves_the_pipe_and_rollback_says_what_it_cannot_restore() {
    let estate = estates::plain()
        .replacing("_DEDUP_FINISHED_AT TIMESTAMP_LTZ", "_DEDUP_FINISHED_AT TIMESTAMP_LTZ NOT NULL")
        .replacing(
            "_FILE_ROW_NUMBER, _INGESTED_AT\n",
            "_FILE_ROW_NUMBER, _INGESTED_AT, _DEDUP_FINISHED_AT\n",
        )
        .replacing("METADATA$START_SCAN_TIME", "METADATA$START_SCAN_TIME, METADATA$START_SCAN_TIME")
        .planning("rename_aside: [_DEDUP_FINISHED_AT]");
    let world = World::build(&estate).await;
    let before = promises::definitions(&world).await;
    world.apply().await.unwrap();
    world.stage_folder("late");
    assert_eq!(
        world.lines("SELECT COUNT(*), COUNT(_DEDUP_FINISHED_AT_OLD) FROM ORDERS_RAW").await,
        ["15|10"]
    );

    assert!(
        matches!(world.rollback().await, Err(Error::Refused(message)) if message.to_string().contains("5 rows loaded since"))
    );
    world.run_v1().await;
    world.resume().await.unwrap();
    assert_eq!(promises::definitions(&world).await, before);
}

#[tokio::test]
async fn an_existing_view_keeps_its_pipe_and_gets_its_own_query_back() {
    let world = World::build(&estates::behind_a_view()).await;
    let before = promises::definitions(&world).await;
    world.apply().await.unwrap();
    let sent: String =
        world.entries().await.into_iter().filter_map(|entry| entry.record.sql).collect();
    assert!(!sent.contains("RENAME") && !sent.contains("REPLACE PIPE"));
    promises::readers_see_the_latest_rows(&world).await;
    world.rollback().await.unwrap();
    assert_eq!(promises::definitions(&world).await, before);
    assert!(
        world.lines("SELECT GET_DDL('VIEW', 'ORDERS')").await[0].contains("IS DISTINCT FROM TRUE")
    );
}

#[rstest]
#[case(r#""Mixed Case""#)]
#[case(r#""x""; DROP TABLE t; --""#)]
#[case(r#""a.b'c\d%*/""#)]
#[case(r#""café ☕""#)]
#[tokio::test]
#[ignore = "slow"]
async fn a_hostile_name_stays_a_name(#[case] name: &str) {
    let plan = format!("table: 'SHOP.SALES.{}'", name.replace('\'', "''"));
    let estate =
        estates::plain().named(name).replacing("NOTE", "\"no\"\"te); --\"").planning(&plan);
    let world = World::build(&estate).await;
    let (shape, before) =
        (promises::public_shape(&world).await, promises::definitions(&world).await);
    world.apply().await.unwrap();
    world.stage_folder("late");
    promises::readers_see_the_latest_rows(&world).await;
    assert_eq!(promises::public_shape(&world).await, shape);
    world.rollback().await.unwrap();
    assert_eq!(promises::definitions(&world).await, before);
}

#[tokio::test]
async fn a_name_may_hold_the_quotes_of_a_block() {
    let mut world = World::on_v1().await;
    world.sql("CREATE TRANSIENT TABLE A$$B (_ID INT, K INT, _IS_DUPLICATE BOOLEAN); INSERT INTO A$$B VALUES (1, 1, TRUE), (2, 1, FALSE)").await;
    world.amend_plan("table: SHOP.SALES.A$$B\nkey: [K]\norder_by: [_ID DESC]\nreaders: [ANALYST]");
    world.apply().await.unwrap();
    assert_eq!(world.lines("SELECT * FROM A$$B").await, ["2|1|false"]);
    assert_eq!(world.check(Check::PIPE).await.status, crate::journal::Status::NotApplicable);
    world.rollback().await.unwrap();
    assert_eq!(world.state().await, Some(Phase::RolledBack));
}
