//! What `retire` drops, and what it must keep.

use std::sync::Arc;

use rstest::rstest;

use super::estates::{self, Estate};
use super::promises;
use super::tap::Meddle;
use super::world::{World, yes};
use crate::error::{Error, Gate};
use crate::journal::Phase;

async fn signed_off(estate: Estate) -> World {
    let world = World::build(&estate.planning("observe: 0 seconds")).await;
    world.apply().await.unwrap();
    world.sign_off().await.unwrap();
    world
}

async fn names(world: &World, what: &str) -> Vec<String> {
    let rows = world.sql(&format!("SHOW {what} IN SCHEMA SHOP.SALES")).await;
    rows.iter().map(|row| row.text("name").unwrap().to_owned()).collect()
}

async fn kept(world: &World) -> Vec<String> {
    let summaries = world.entries().await.into_iter().map(|entry| entry.record.summary);
    summaries.filter(|summary| summary.starts_with("kept ")).collect()
}

#[tokio::test]
async fn retirement_leaves_only_the_new_mechanism() {
    let old = "USE ROLE LOADER; CREATE TABLE SHOP.SALES.SURVIVORS (A INT);";
    let world =
        signed_off(estates::intricate().then(old).planning("retire_also: [SURVIVORS]")).await;
    world.retire().await.unwrap();

    assert_eq!(world.state().await, Some(Phase::Retired));
    assert_eq!(names(&world, "OBJECTS").await, ["ORDERS", "ORDERS_RAW", "ORDERS_WINNERS"]);
    assert_eq!(names(&world, "STREAMS").await, [""; 0]);
    assert_eq!(world.lines("SELECT COUNT(*) FROM SHOP.INFORMATION_SCHEMA.PROCEDURES").await, ["0"]);
    let definitions = promises::definitions(&world).await.join("\n");
    assert!(definitions.contains("NIGHTLY|started") && !definitions.contains("ORDERS_DEDUP_TASK"));
    assert!(!definitions.contains("_IS_DUPLICATE_OLD"));
    assert_eq!(
        kept(&world).await,
        [
            "kept COLUMN SHOP.SALES.ORDERS_RAW._DEDUP_FINISHED_AT_OLD: it is still used by the view SHOP.SALES.ORDERS"
        ]
    );
    world.stage_folder("late");
    promises::every_file_is_loaded_once(&world).await;
    promises::readers_see_the_latest_rows(&world).await;

    let entries = world.entries().await.len();
    world.retire().await.unwrap();
    world.apply().await.unwrap();
    assert_eq!(world.entries().await.len(), entries);
}

#[rstest]
#[case::a_shared_procedure(
    "CREATE TASK OTHER WAREHOUSE = LOAD_WH SCHEDULE = '5 MINUTE' AS CALL ORDERS_DEDUP()",
    &["PROCEDURE SHOP.SALES.ORDERS_DEDUP(): it is still used by the task SHOP.SALES.OTHER",
      "STREAM SHOP.SALES.ORDERS_STREAM: it is still used by the procedure SHOP.SALES.ORDERS_DEDUP"]
)]
#[case::a_task_with_a_child(
    "CREATE TASK REPORT WAREHOUSE = LOAD_WH AFTER ORDERS_DEDUP_TASK AS SELECT 1",
    &["TASK SHOP.SALES.ORDERS_DEDUP_TASK: it is still used by the task SHOP.SALES.REPORT", "PROCEDURE", "STREAM"]
)]
#[case::a_procedure_given_another_table(
    "CREATE TABLE REFUNDS (_IS_DUPLICATE BOOLEAN);
     CREATE OR REPLACE PROCEDURE ORDERS_DEDUP() RETURNS VARCHAR LANGUAGE SQL AS $$ BEGIN UPDATE REFUNDS SET _IS_DUPLICATE = FALSE; END; $$",
    &["it also deduplicates SHOP.SALES.REFUNDS", "not the one that the baseline saw", "STREAM"]
)]
#[case::views_over_the_leftovers(
    "CREATE VIEW ON_OLD AS SELECT * FROM SURVIVORS; CREATE VIEW ON_ORACLE AS SELECT 1 AS A FROM ORDERS_V1_ORACLE;
     CREATE VIEW ON_RAW AS SELECT * FROM ORDERS_RAW",
    &["_IS_DUPLICATE_OLD: it is still used by the view SHOP.SALES.ON_RAW", "SHOP.SALES.ON_OLD", "SHOP.SALES.ON_ORACLE"]
)]
#[case::a_table_replaced("CREATE OR REPLACE TABLE SURVIVORS (PRECIOUS INT)", &["SURVIVORS: it is not the one"])]
#[case::another_roles_table(
    "GRANT OWNERSHIP ON TABLE SURVIVORS TO ROLE FINANCE COPY CURRENT GRANTS",
    &["SURVIVORS: only its owner, ROLE FINANCE, can drop it"]
)]
#[tokio::test]
#[ignore = "slow"]
async fn what_is_still_in_use_is_kept(#[case] use_it: &str, #[case] reasons: &[&str]) {
    static SIGNED_OFF: tokio::sync::OnceCell<crate::rehearse::Snapshot> =
        tokio::sync::OnceCell::const_new();
    let estate = (estates::plain().then("CREATE TABLE SHOP.SALES.SURVIVORS (A INT);"))
        .planning("retire_also: [SURVIVORS]\nrename_aside: [_IS_DUPLICATE]");
    let world =
        World::restore(SIGNED_OFF.get_or_init(async || signed_off(estate).await.snapshot()).await)
            .await;
    world.sql(use_it).await;
    world.retire().await.unwrap();

    let kept = kept(&world).await;
    assert_eq!(kept.len(), reasons.len(), "{kept:#?}");
    let dropped: Vec<_> =
        world.entries().await.into_iter().filter_map(|entry| entry.record.sql).collect();
    for (kept, reason) in kept.iter().zip(reasons) {
        assert!(kept.contains(reason), "{kept}");
        let name = kept.split(':').next().and_then(|object| object.rsplit('.').next()).unwrap();
        assert!(!dropped.iter().any(|sql| sql.contains("DROP") && sql.ends_with(name)), "{name}");
    }
}

#[tokio::test]
async fn an_interrupted_retirement_goes_on_only_while_healthy_and_closes_older_ledgers() {
    let world = Arc::new(signed_off(estates::plain()).await);
    let backup = world.path().join("backup.db");
    std::fs::copy(world.path().join("ledger.db"), &backup).unwrap();
    let harm = "DROP TASK ORDERS_DEDUP_TASK; ALTER DYNAMIC TABLE ORDERS_WINNERS SUSPEND";
    let controller = Meddle::controller(&world, "DROP TASK", harm).await;
    assert!(matches!(controller.retire(world.table(), &yes).await, Err(Error::Warehouse(_))));
    assert_eq!(world.state().await, Some(Phase::Retiring));

    assert!(matches!(world.resume().await, Err(Error::ChecksFailed(_))));
    assert_eq!(names(&world, "STREAMS").await, ["ORDERS_STREAM"]);
    assert!(matches!(world.rollback().await, Err(Error::Gate(Gate::PastReturn(..)))));
    let mut restored = world.controller().await;
    restored.ledger = crate::ledger::Ledger::open(&backup).await.unwrap();
    assert!(matches!(
        restored.rollback(world.table(), None, &yes).await,
        Err(Error::OutOfDate { .. })
    ));

    world.sql("ALTER DYNAMIC TABLE ORDERS_WINNERS RESUME").await;
    world.resume().await.unwrap();
    assert_eq!(world.state().await, Some(Phase::Retired));
}
