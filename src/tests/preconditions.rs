//! What is refused before any change.

use rstest::rstest;

use super::promises::definitions;
use super::world::World;
use crate::engine::fills_in;
use crate::error::{Error, Gate};
use crate::journal::Phase;
use crate::ledger::Event;
use crate::survey::Level;

async fn notes(world: &World, level: Level) -> Vec<String> {
    world
        .preview()
        .await
        .preconditions
        .iter()
        .filter(|note| note.level == level)
        .map(ToString::to_string)
        .collect()
}

#[rstest]
#[case::window(
    "",
    "window: {from: 2020-01-01T00:00:00Z, until: 2020-01-02T00:00:00Z}",
    "window: it is"
)]
#[case::no_table("", "table: SHOP.SALES.ORDER_", "table: SHOP.SALES.ORDER_ does not exist")]
#[case::no_schema("", "table: SHOP.NOWHERE.ORDERS", "table: reading")]
#[case::no_role("", "owner: NOBODY", "owner: using the role")]
#[case::no_warehouse("", "warehouse: NOWHERE", "warehouse: using the warehouse")]
#[case::name_taken(
    "USE ROLE ACCOUNTADMIN; CREATE TABLE ORDERS_WINNERS (A INT)",
    "",
    "names: the migration needs the name SHOP.SALES.ORDERS_WINNERS"
)]
#[case::raw_taken(
    "CREATE TABLE ORDERS_RAW (A INT)",
    "",
    "names: the migration needs the name SHOP.SALES.ORDERS_RAW"
)]
#[case::cannot_create(
    "REVOKE CREATE DYNAMIC TABLE ON SCHEMA SHOP.SALES FROM ROLE LOADER",
    "",
    "GRANT CREATE DYNAMIC TABLE ON SCHEMA"
)]
#[case::cannot_resume(
    "USE ROLE ACCOUNTADMIN; REVOKE EXECUTE TASK ON ACCOUNT FROM ROLE LOADER",
    "",
    "GRANT EXECUTE TASK ON ACCOUNT"
)]
#[case::not_the_owner("", "owner: SYSADMIN", "ROLE LOADER has OWNERSHIP of SHOP.SALES.ORDERS,")]
#[case::old_key(
    "",
    "key: [ORDER_ID, _SOURCE_AT_LTZ_OLD]",
    "key: _SOURCE_AT_LTZ_OLD was renamed aside"
)]
#[case::unknown_key("", "key: [ORDER_NO]", "key: the table has no column ORDER_NO")]
#[case::no_key("ALTER TABLE ORDERS DROP PRIMARY KEY", "", "key: the table has no primary key")]
#[case::old_order(
    "",
    "order_by: [_SOURCE_AT_LTZ_OLD DESC, _ID DESC]",
    "order_by: _SOURCE_AT_LTZ_OLD was renamed aside"
)]
#[case::order_may_tie(
    "",
    "order_by: [_INGESTED_AT DESC]",
    "order_by: the order must end in a unique column"
)]
#[case::ids_repeat("UPDATE ORDERS SET _ID = 1 WHERE ORDER_ID = 5", "", "_ID, which is not unique")]
#[case::order_does_not_run(
    "",
    "order_by: [NO_SUCH_FUNCTION(_FILENAME), _ID]",
    "order_by: running the plan's"
)]
#[case::other_stream(
    "USE ROLE ACCOUNTADMIN; CREATE STREAM AUDIT ON TABLE ORDERS",
    "",
    "streams: the stream SHOP.SALES.AUDIT"
)]
#[case::dynamic_table_through_a_view(
    "CREATE VIEW PAID AS SELECT ORDER_ID FROM ORDERS; CREATE DYNAMIC TABLE REPORT TARGET_LAG = '1 hour' WAREHOUSE = LOAD_WH AS SELECT * FROM PAID",
    "",
    "the dynamic table SHOP.SALES.REPORT would stop refreshing"
)]
#[case::other_task(
    "CREATE TASK PURGE WAREHOUSE = LOAD_WH SCHEDULE = '60 MINUTE' AS DELETE FROM orders WHERE AMOUNT < 0",
    "",
    "tasks: the task SHOP.SALES.PURGE"
)]
#[case::two_v1_tasks(
    "CREATE TASK AGAIN WAREHOUSE = LOAD_WH SCHEDULE = '60 MINUTE' AS CALL ORDERS_DEDUP()",
    "",
    "v1: V1's task could be any of"
)]
#[case::unknown_task("", "v1: {task: NO_TASK}", "v1: the plan names the task SHOP.SALES.NO_TASK")]
#[case::unlisted_pipe(
    "CREATE PIPE SPARE AS COPY INTO ORDERS FROM @ORDERS_STAGE/spare/",
    "v1: {pipes: [ORDERS_PIPE]}",
    "pipes: the pipe SHOP.SALES.SPARE"
)]
#[case::paused_pipe(
    "ALTER PIPE ORDERS_PIPE SET PIPE_EXECUTION_PAUSED = TRUE",
    "",
    "ORDERS_PIPE is PAUSED"
)]
#[case::masking(
    "USE ROLE ACCOUNTADMIN; CREATE MASKING POLICY HIDE AS (V VARCHAR) RETURNS VARCHAR -> '*'; ALTER TABLE ORDERS ALTER COLUMN NOTE SET MASKING POLICY HIDE",
    "",
    "run `GRANT APPLY ON MASKING POLICY SHOP.SALES.HIDE TO ROLE LOADER`"
)]
#[case::row_policy(
    "USE ROLE ACCOUNTADMIN; CREATE ROW ACCESS POLICY FEW AS (V NUMBER) RETURNS BOOLEAN -> V < 3; ALTER TABLE ORDERS ADD ROW ACCESS POLICY FEW ON (ORDER_ID)",
    "",
    "ROW ACCESS POLICY SHOP.SALES.FEW"
)]
#[case::managed_access(
    "USE ROLE ACCOUNTADMIN; ALTER SCHEMA SHOP.SALES ENABLE MANAGED ACCESS",
    "",
    "schema: the schema has managed access"
)]
#[case::future_owner(
    "USE ROLE ACCOUNTADMIN; GRANT OWNERSHIP ON FUTURE VIEWS IN SCHEMA SHOP.SALES TO ROLE FINANCE",
    "",
    "schema: a future grant gives OWNERSHIP"
)]
#[case::no_retention(
    "ALTER TABLE ORDERS SET DATA_RETENTION_TIME_IN_DAYS = 0",
    "",
    "retention: the table's retention is zero"
)]
#[case::foreign_key(
    "CREATE TABLE LINES (A NUMBER, B TIMESTAMP_NTZ, FOREIGN KEY (A, B) REFERENCES ORDERS (ORDER_ID, _SOURCE_AT_LTZ_OLD))",
    "",
    "foreign key of SHOP.SALES.LINES"
)]
#[case::no_reader("", "readers: [PUBLIC]", "readers: PUBLIC cannot read the table even now")]
#[case::aside_name_taken(
    "ALTER TABLE ORDERS ADD COLUMN _IS_DUPLICATE_OLD BOOLEAN",
    "rename_aside: [_IS_DUPLICATE]",
    "that name is taken"
)]
#[tokio::test]
async fn is_refused(#[case] setup: &str, #[case] plan: &str, #[case] refusal: &str) {
    let mut world = World::on_v1().await;
    if !setup.is_empty() {
        world.sql(setup).await;
    }
    world.amend_plan(plan);
    let refusals = notes(&world, Level::Refusal).await;
    assert!(refusals.iter().any(|note| note.contains(refusal)), "{refusals:#?}");
}

#[tokio::test]
async fn refusals_come_all_at_once_change_nothing_and_are_journalled() {
    let mut world = World::on_v1().await;
    world.sql("CREATE TABLE ORDERS_BRIDGE (A INT); CREATE STREAM AUDIT ON TABLE ORDERS; REVOKE CREATE VIEW ON SCHEMA SHOP.SALES FROM ROLE LOADER").await;
    world.amend_plan("order_by: [_INGESTED_AT]");
    let before = definitions(&world).await;
    let Err(Error::Gate(gate @ Gate::Preconditions(_))) = world.apply().await else {
        panic!("it was not refused")
    };
    let message = gate.to_string();
    for topic in ["names:", "streams:", "privileges:", "order_by:"] {
        assert!(message.contains(topic), "{message}");
    }
    assert_eq!(definitions(&world).await, before);
    assert_eq!(
        world.entries().await.iter().map(|entry| entry.record.event).collect::<Vec<_>>(),
        [Event::Refused]
    );
    assert_eq!(world.state().await, None);
}

#[tokio::test]
async fn look_alike_names_and_mere_readers_are_no_obstacle_and_writers_are_listed() {
    let world = World::on_v1().await;
    world
        .sql(
            "CREATE TABLE ORDERSXRAW (A INT); CREATE TABLE \"orders_raw\" (A INT); CREATE STREAM OTHER ON TABLE ORDERSXRAW;
             CREATE TASK REPORT WAREHOUSE = LOAD_WH SCHEDULE = '60 MINUTE' AS INSERT INTO ORDERSXRAW SELECT ORDER_ID FROM ORDERS;
             GRANT UPDATE ON TABLE ORDERS TO ROLE FINANCE",
        )
        .await;
    assert_eq!(notes(&world, Level::Refusal).await, [""; 0]);
    assert!(
        notes(&world, Level::Warning)
            .await
            .iter()
            .any(|note| note.starts_with("writers: ROLE FINANCE can write"))
    );
}

#[tokio::test]
async fn the_window_gates_starting_but_not_resuming_or_rolling_back() {
    let mut world = World::on_v1().await;
    let until = chrono::Utc::now() + chrono::TimeDelta::hours(1);
    world.amend_plan(&format!(
        "window: {{from: 2020-01-01T00:00:00Z, until: '{}'}}",
        until.to_rfc3339()
    ));
    world.apply_until(Phase::Suspend).await;
    world.sandbox.advance_clock(std::time::Duration::from_secs(2 * 3600)).await.unwrap();
    world.resume().await.unwrap();
    world.rollback().await.unwrap();
    assert!(
        matches!(world.apply().await, Err(Error::Gate(gate)) if gate.to_string().contains("window"))
    );
}

#[tokio::test]
async fn the_preview_is_what_runs() {
    let world = World::on_v1().await;
    let work = world.preview().await.work.unwrap();
    world.apply().await.unwrap();
    world.rollback().await.unwrap();
    let entries = world.entries().await;
    // The marker's comment and the missed files are known only at run time.
    let is_fixed = |sql: &&String| !sql.contains("held by") && !sql.contains("missed file");
    let intents = entries.iter().filter(|entry| entry.record.event == Event::Intent);
    let sent: Vec<_> =
        intents.filter_map(|entry| entry.record.sql.as_ref()).filter(is_fixed).cloned().collect();
    let previewed =
        work.forward.iter().chain(&work.rollback).flat_map(|step| &step.sql).filter(is_fixed);
    let previewed: Vec<_> = previewed.collect();
    assert!(sent.len() > 20);
    let mut remaining = previewed.iter();
    for sql in &sent {
        assert!(
            remaining.any(|planned| fills_in(planned, sql)),
            "not previewed, or not in this order: {sql}"
        );
    }
}

#[tokio::test]
async fn the_digest_follows_grants_but_not_rows() {
    let world = World::on_v1().await;
    let digest = async || world.preview().await.work.unwrap().digest;
    let first = digest().await;
    world.stage_folder("late");
    assert_eq!(digest().await, first);
    world.sql("GRANT UPDATE ON TABLE ORDERS TO ROLE FINANCE").await;
    assert_ne!(digest().await, first);
}

#[tokio::test]
async fn a_privilege_may_come_through_a_database_role() {
    let world = World::on_v1().await;
    world
        .sql(
            "USE ROLE ACCOUNTADMIN; CREATE DATABASE ROLE SHOP.BUILDER; GRANT DATABASE ROLE SHOP.BUILDER TO ROLE LOADER;
             REVOKE CREATE VIEW ON SCHEMA SHOP.SALES FROM ROLE LOADER;
             GRANT CREATE VIEW ON SCHEMA SHOP.SALES TO DATABASE ROLE SHOP.BUILDER",
        )
        .await;
    let preview = world.preview().await;
    assert!(!preview.is_refused(), "{:?}", preview.preconditions);
}
