//! Other people's views, dynamic tables, streams, tasks and shares through a `dedup` migration.

use std::sync::Arc;

use rstest::rstest;

use super::estates::{self, Estate};
use super::promises::{self, shown};
use super::tap::{Amend, Reply, tapped};
use super::world::{World, stopped_by};
use crate::controller;
use crate::journal::Check;
use crate::kinds;
use crate::warehouse::list;

fn estate() -> Estate {
    estates::plain().depended_on()
}

#[tokio::test]
async fn the_plan_says_what_will_happen_to_each() {
    let world = World::build(&estate()).await;
    assert_eq!(world.refusals().await, "");
    let fates = world.facts("dependant").await.join("\n");
    for expected in [
        "the view MART.S.AMOUNTS stays",
        "the dynamic table MART.S.TOTALS is redefined",
        "the stream MART.S.FEED follows the table to ORDERS_RAW",
        "the task SHOP.SALES.REPORT runs after ORDERS_DEDUP_TASK",
        "the task SHOP.SALES.FORGET is suspended until the switch",
        "the SHARE PARTNERS keeps ORDERS",
        "ROLE AUDIT must keep SELECT on ORDERS_RAW, duplicates and all, which is an exception to P4",
    ] {
        assert!(fates.contains(expected), "{expected} is not in\n{fates}");
    }
}

#[rstest]
#[tokio::test]
#[ignore = "slow"]
async fn they_work_after_retirement(#[values("v2", "v3", "hist_live")] mechanism: &str) {
    let plan = format!("mechanism: {mechanism}\nobserve: 0 seconds");
    let world = World::build(&estate().planning(&plan)).await;
    world.apply().await.unwrap();
    world.sign_off().await.unwrap();
    world.retire().await.unwrap();
    promises::dependants_can_read(&world, "retire").await;
    promises::dependants_work(&world).await;
    assert!(world.as_role("BI", "SELECT 1 FROM SHOP.SALES.ORDERS_RAW").await.is_err());
}

#[tokio::test]
async fn a_rollback_gives_them_their_definitions_back() {
    let world = World::build(&estate()).await;
    let definitions = async || {
        let table = world.lines("SELECT GET_DDL('DYNAMIC_TABLE', 'MART.S.TOTALS')").await;
        [table, promises::definitions(&world).await].concat()
    };
    let before = definitions().await;
    world.apply().await.unwrap();
    world.rollback().await.unwrap();
    assert_eq!(definitions().await, before);
    promises::dependants_work(&world).await;
}

#[rstest]
#[case::an_unnamed_task(
    "",
    "dependants: {dynamic_tables: [MART.S.TOTALS]}",
    "name it in `dependants.tasks`"
)]
#[case::a_standard_stream(
    "CREATE STREAM ALL_CHANGES ON TABLE ORDERS;",
    "",
    "name it in `dependants.streams`"
)]
#[case::a_purge_by_the_flag(
    "ALTER TASK FORGET SUSPEND; ALTER TASK FORGET MODIFY AS DELETE FROM ORDERS WHERE _IS_DUPLICATE;",
    "",
    "goes by _IS_DUPLICATE"
)]
#[tokio::test]
async fn what_would_break_is_refused(
    #[case] sql: &str,
    #[case] plan: &str,
    #[case] expected: &str,
) {
    let refusals = World::bare(&estate().then(sql).planning(plan)).await.refusals().await;
    assert!(refusals.contains(expected), "{refusals}");
}

#[tokio::test]
async fn a_standard_stream_that_the_plan_names_goes_on() {
    let named = "dependants: {streams: [ALL_CHANGES]}";
    let stream = "CREATE STREAM SHOP.SALES.ALL_CHANGES ON TABLE SHOP.SALES.ORDERS;";
    let world = World::build(&estates::plain().then(stream).planning(named)).await;
    world.apply().await.unwrap();
    world.stage("orders_20270101.csv", "9,2027-01-01,placed,1,\n");
    assert_eq!(world.lines("SELECT COUNT(*) FROM ALL_CHANGES").await, ["11"]);
}

#[tokio::test]
async fn the_statement_in_a_refusal_is_all_that_the_owner_needs() {
    let world = World::build(&estate().planning("dependants: {tasks: [FORGET]}")).await;
    let refusal = world.refusals().await;
    let statement = refusal.split('`').nth(1).unwrap();
    world.as_role("BI", statement).await.unwrap();
    world.apply().await.unwrap();
    assert!(!list(world.entries().await.iter().flat_map(|it| &it.record.sql)).contains("TOTALS"));
    promises::dependants_work(&world).await;
}

#[tokio::test]
async fn a_dynamic_table_that_only_account_usage_shows_is_refused() {
    let world = Arc::new(World::build(&estate()).await);
    world.pass_minutes(4 * 60).await;
    let hide: fn(Reply) -> Reply = |reply| {
        reply.map(|mut rows| {
            rows.cells.clear();
            rows
        })
    };
    let tap = Arc::new(Amend("SHOW DYNAMIC TABLES IN ACCOUNT", hide));
    let client = tapped(&world, world.sandbox.session(), &tap).await.client;
    let preview = controller::preview(&kinds::all(), &client, None, &world.plan).await.unwrap();
    let notes = list(preview.preconditions);
    assert!(notes.contains("ACCOUNT_USAGE lists the dynamic table MART.S.TOTALS"), "{notes}");
}

#[tokio::test]
async fn a_view_that_stops_compiling_fails_the_check() {
    let world = World::build(&estate()).await;
    world.apply().await.unwrap();
    world.sql("CREATE OR REPLACE VIEW MART.S.LATEST AS SELECT 1 AS ORDER_ID").await;
    let finding = world.check(Check::DEPENDANTS).await;
    assert!(
        finding.detail.contains("the view MART.S.AMOUNTS does not compile"),
        "{}",
        finding.detail
    );
}

#[rstest]
#[case::a_task("ALTER TASK FORGET SUSPEND")]
#[case::a_dynamic_table("ALTER DYNAMIC TABLE MART.S.TOTALS SUSPEND")]
#[case::a_consumer("REVOKE SELECT ON TABLE ORDERS_RAW FROM ROLE AUDIT")]
#[tokio::test]
#[ignore = "slow"]
async fn observe_notices_one_that_has_stopped(#[case] sql: &str) {
    let world = World::build(&estate()).await;
    world.apply().await.unwrap();
    world.sql(sql).await;
    assert!(world.observe().await.failing.contains(&Check::DEPENDANTS));
}

#[tokio::test]
async fn a_dynamic_table_that_comes_during_the_build_stops_the_switch() {
    let world = World::on_v1().await;
    world.apply_until(kinds::dedup::phase::BUILD).await;
    let options = "TARGET_LAG = '1 hour' WAREHOUSE = LOAD_WH";
    world.sql(&format!("CREATE DYNAMIC TABLE LATE {options} AS SELECT ORDER_ID FROM ORDERS")).await;
    let error = world.resume().await.unwrap_err();
    assert!(error.to_string().contains("SHOP.SALES.LATE would stop refreshing"), "{error}");
    assert!(!promises::readers_are_switched(&world).await);
}

#[tokio::test]
async fn a_share_through_a_database_role_keeps_the_name() {
    let share = "USE ROLE ACCOUNTADMIN; CREATE DATABASE ROLE SHOP.OUTSIDE; CREATE SHARE PARTNERS;
        GRANT USAGE ON DATABASE SHOP TO SHARE PARTNERS; GRANT DATABASE ROLE SHOP.OUTSIDE TO SHARE PARTNERS;
        GRANT SELECT ON TABLE SHOP.SALES.ORDERS TO DATABASE ROLE SHOP.OUTSIDE;";
    let world = World::build(&estates::plain().then(share)).await;
    let is_secure_and_granted = async || {
        let grants = promises::grants(&world, "VIEW ORDERS").await.concat();
        shown(&world, "SHOW VIEWS LIKE 'ORDERS'", &["is_secure"]).await == ["true"]
            && grants.contains("OUTSIDE")
    };
    world.apply_until(kinds::dedup::phase::RAW).await;
    assert!(is_secure_and_granted().await);
    world.resume().await.unwrap();
    assert!(is_secure_and_granted().await);
    assert!(!promises::grants(&world, "TABLE ORDERS_RAW").await.concat().contains("OUTSIDE"));
}

#[rstest]
#[tokio::test]
#[ignore = "slow"]
async fn an_erasure_task_reaches_readers_and_keeps_the_checks_green(
    #[values("v2", "v3", "hist_live")] mechanism: &str,
) {
    let world = World::build(&estate().planning(&format!("mechanism: {mechanism}"))).await;
    world.apply().await.unwrap();
    world.sql("INSERT INTO MART.S.FORGOTTEN VALUES (2), (4); EXECUTE TASK FORGET").await;
    world.refresh().await;
    assert_eq!(
        world.lines("SELECT DISTINCT ORDER_ID FROM ORDERS ORDER BY 1").await,
        ["1", "3", "5"]
    );
    let all_pass = async || {
        let findings = world.controller().await.validate(world.table()).await.unwrap();
        assert_eq!(crate::journal::failed(&findings), []);
    };
    all_pass().await;
    world.sql("DELETE FROM ORDERS_V1_ORACLE WHERE ORDER_ID IN (2, 4)").await;
    all_pass().await;
    assert_eq!(stopped_by(world.rollback().await), []);
    assert_eq!(world.lines("SELECT COUNT(*) FROM ORDERS WHERE ORDER_ID IN (2, 4)").await, ["0"]);
}

#[tokio::test]
async fn a_procedure_that_purges_is_pointed_at_the_raw_table_and_back() {
    let purge = "USE SCHEMA SHOP.SALES; CREATE PROCEDURE PURGE() RETURNS VARCHAR LANGUAGE SQL AS
        $$ BEGIN DELETE FROM SHOP.SALES.ORDERS WHERE ORDER_ID = 1; RETURN 'done'; END $$;
        CREATE TASK FORGET WAREHOUSE = LOAD_WH SCHEDULE = '60 MINUTE' AS CALL PURGE();";
    let world =
        World::build(&estates::plain().then(purge).planning("dependants: {tasks: [FORGET]}")).await;
    let ddl = async || world.lines("SELECT GET_DDL('PROCEDURE', 'PURGE()')").await;
    let before = ddl().await;
    world.apply().await.unwrap();
    world.sql("CALL PURGE()").await;
    assert_eq!(world.lines("SELECT MIN(ORDER_ID) FROM ORDERS_RAW").await, ["2"]);
    world.rollback().await.unwrap();
    assert_eq!(ddl().await, before);
}

/// The statements are those of the manual.
#[rstest]
#[tokio::test]
#[ignore = "slow"]
async fn an_erasure_by_hand_keeps_the_checks_green(
    #[values("v2", "v3", "hist_live")] mechanism: &str,
) {
    let mut world = World::on_v1().await;
    world.amend_plan(&format!("mechanism: {mechanism}\nobserve: 0 seconds"));
    world.apply().await.unwrap();
    let history = (mechanism == "hist_live").then_some("ORDERS_HIST");
    for table in ["ORDERS_RAW", "ORDERS_V1_ORACLE"].into_iter().chain(history) {
        world.sql(&format!("DELETE FROM {table} WHERE ORDER_ID = 4")).await;
    }
    world.refresh().await;
    assert_eq!(world.lines("SELECT COUNT(*) FROM ORDERS WHERE ORDER_ID = 4").await, ["0"]);
    assert_eq!(world.observe().await.failing, []);
    world.sign_off().await.unwrap();
    world.retire().await.unwrap();
}

/// With a new owner, the dynamic table would store rows that the policies hide from its team.
#[tokio::test]
async fn another_teams_dynamic_table_keeps_its_owner() {
    let world =
        World::build(&estate().then("USE ROLE ACCOUNTADMIN; REVOKE ROLE BI FROM ROLE LOADER;"))
            .await;
    let refusals = world.refusals().await;
    assert!(refusals.contains("run `GRANT ROLE BI TO ROLE LOADER`"), "{refusals}");
    assert!(!refusals.contains("GRANT OWNERSHIP"), "{refusals}");
    world.sql("USE ROLE ACCOUNTADMIN; GRANT ROLE BI TO ROLE LOADER").await;
    world.apply().await.unwrap();
    assert_eq!(shown(&world, "SHOW DYNAMIC TABLES IN SCHEMA MART.S", &["owner"]).await, ["BI"]);
}
