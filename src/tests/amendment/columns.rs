//! Columns that come, go and widen, and the pipes that are edited for them.

use rstest::rstest;

use super::{ADD_A_COLUMN, on};
use crate::journal::{Check, Phase};
use crate::tests::estates::{self, Estate, Loading};
use crate::tests::promises;
use crate::tests::world::{World, stopped_by};

const MASK_IT: &str = "ALTER TABLE ORDERS_RAW MODIFY COLUMN CURRENCY SET MASKING POLICY INITIAL";

impl World {
    async fn columns(&self) -> Vec<String> {
        promises::shown(self, "DESCRIBE VIEW ORDERS", &["name", "type"]).await
    }

    /// Has the pipe fill `CURRENCY` too.
    async fn edit_the_pipe(&self) {
        let copy = promises::shown(self, "SHOW PIPES LIKE 'ORDERS_PIPE'", &["definition"]).await;
        let copy = copy[0].replacen("(ORDER_ID", "(CURRENCY, ORDER_ID", 1).replacen(
            "$1,",
            "'EUR', $1,",
            1,
        );
        self.pass_minutes(90).await;
        self.sql(&format!("CREATE OR REPLACE PIPE ORDERS_PIPE AUTO_INGEST = TRUE AS {copy}")).await;
    }
}

#[rstest]
#[tokio::test]
#[ignore = "slow"]
async fn a_new_column_reaches_readers_with_its_comment_policy_and_tag(
    #[values("v2", "v3", "hist_live")] mechanism: &str,
) {
    let estate = on(mechanism).governed().then("USE ROLE ACCOUNTADMIN; REVOKE SELECT ON FUTURE TABLES IN SCHEMA SHOP.SALES FROM ROLE ANALYST");
    let world = World::migrated_from(&estate).await;
    world
        .sql(&format!(
            "{ADD_A_COLUMN}; UPDATE ORDERS_RAW SET CURRENCY = 'EUR'; {MASK_IT};
         ALTER TABLE ORDERS_RAW MODIFY COLUMN CURRENCY SET TAG PII = 'money'"
        ))
        .await;
    let sample = world.observe().await.sample;
    let schema = sample.checks.iter().find(|finding| finding.id == Check::SCHEMA).unwrap();
    assert!(schema.detail.contains("readers lack the column CURRENCY VARCHAR"));
    assert!(schema.detail.contains("plan.yaml --again"), "{}", schema.detail);

    world.apply().await.unwrap();
    world.assert_amended().await;
    for (role, value) in [("ANALYST", "EUR"), ("TRAINEE", "#E")] {
        let seen = world.as_role(role, "SELECT DISTINCT CURRENCY FROM SHOP.SALES.ORDERS").await;
        assert_eq!(seen.unwrap().lines(), [value]);
    }
    promises::policies_hold(&world, "the amendment").await;
    let comments = promises::shown(&world, "DESCRIBE VIEW ORDERS", &["comment"]).await;
    assert_eq!(comments.last().unwrap(), "ISO 4217");
    let tag = "SELECT SYSTEM$GET_TAG('PII', 'ORDERS.CURRENCY', 'COLUMN'), SYSTEM$GET_TAG('PII', 'ORDERS.NOTE', 'COLUMN')";
    assert_eq!(world.lines(tag).await, ["money|note"]);

    world.rollback().await.unwrap();
    promises::policies_hold(&world, "its rollback").await;
    assert!(world.observe().await.failing.contains(&Check::SCHEMA));
}

#[rstest]
#[tokio::test]
#[ignore = "slow"]
async fn a_dropped_column_leaves_the_view_and_must_be_back_for_a_rollback(
    #[values("v2", "v3", "hist_live")] mechanism: &str,
) {
    let world = World::migrated_from(&on(mechanism)).await;
    world.sql("ALTER TABLE ORDERS_RAW DROP COLUMN _SOURCE_AT_LTZ_OLD").await;
    assert_eq!(world.changes().await, ["the raw table has lost the column _SOURCE_AT_LTZ_OLD"]);
    world.apply().await.unwrap();
    world.assert_amended().await;
    assert!(!world.columns().await.concat().contains("_OLD"));

    world.pass_minutes(10).await;
    let refusal = world.rollback().await.unwrap_err().to_string();
    assert!(refusal.contains("needs the column _SOURCE_AT_LTZ_OLD TIMESTAMP_NTZ"), "{refusal}");
    world.sql("ALTER TABLE ORDERS_RAW ADD COLUMN _SOURCE_AT_LTZ_OLD TIMESTAMP_NTZ").await;
    world.rollback().await.unwrap();
    promises::readers_see_the_latest_rows(&world).await;
}

#[rstest]
#[tokio::test]
#[ignore = "slow"]
async fn a_widened_column_is_as_wide_for_readers(
    #[values("v2", "v3", "hist_live")] mechanism: &str,
) {
    const STATUS: &str = "SELECT STATUS FROM ORDERS WHERE ORDER_ID = 77";
    let world = World::migrated_from(&on(mechanism)).await;
    world.sql("ALTER TABLE ORDERS_RAW ALTER COLUMN STATUS SET DATA TYPE VARCHAR(40)").await;
    let long = "x".repeat(30);
    world.stage("orders_20270101.csv", &format!("77,2027-01-01,{long},1.00,\n"));
    world.apply().await.unwrap();
    world.assert_amended().await;
    assert!(world.columns().await.contains(&"STATUS|VARCHAR(40)".to_owned()));
    assert_eq!(world.lines(STATUS).await, [&*long]);

    world.pass_minutes(10).await;
    world.rollback().await.unwrap();
    assert_eq!(world.lines(STATUS).await, [&*long]);
}

#[tokio::test]
#[ignore = "slow"]
async fn a_column_that_a_pipe_has_evolved_reaches_readers() {
    let estate = estates::plain()
        .loading(Loading::ByName)
        .then("ALTER TABLE SHOP.SALES.ORDERS SET ENABLE_SCHEMA_EVOLUTION = TRUE");
    let world = World::bare(&estate).await;
    let stage = |name: &str, text: &str| {
        crate::rehearse::snapshot::write(&world.stage_dir().join(name), text).unwrap()
    };
    stage("a.csv", "_id,order_id,_source_at_ltz,amount\n1,1,2027-01-01,5\n");
    world.run_v1().await;
    world.apply().await.unwrap();
    world.finish().await;
    stage("b.csv", "_id,order_id,_source_at_ltz,amount,channel\n2,2,2027-01-01,6,web\n");
    assert_eq!(world.observe().await.failing, [Check::SCHEMA]);
    world.apply().await.unwrap();
    assert_eq!(world.lines("SELECT CHANNEL FROM ORDERS ORDER BY _ID").await, ["NULL", "web"]);
}

#[rstest]
#[case::plain(estates::plain())]
#[case::with_columns_aside(estates::plain().planning("rename_aside: [_IS_DUPLICATE]").replacing("_INGESTED_AT\n)", "_INGESTED_AT, _IS_DUPLICATE\n)").replacing("START_SCAN_TIME\n", "START_SCAN_TIME, NULL\n"))]
#[tokio::test]
#[ignore = "slow"]
async fn a_pipe_that_is_edited_for_the_column_is_accepted_and_goes_back_to_v1(
    #[case] estate: Estate,
) {
    let world = World::migrated_from(&estate).await;
    world.sql(ADD_A_COLUMN).await;
    world.edit_the_pipe().await;
    world.stage("orders_20270101.csv", "77,2027-01-01,placed,1.00,\n");
    assert!(world.changes().await.contains(&"the pipe ORDERS_PIPE has been edited".to_owned()));
    world.apply().await.unwrap();
    world.assert_amended().await;
    World::restore(&world.snapshot()).await.finish().await;

    world.rollback().await.unwrap();
    world.rollback().await.unwrap();
    world.stage("orders_20270102.csv", "78,2027-01-01,placed,1.00,\n");
    promises::every_file_is_loaded_once(&world).await;
    promises::v1_works(&world).await;
    assert_eq!(world.lines("SELECT COUNT(CURRENCY) FROM ORDERS").await, ["2"]);
}

#[tokio::test]
#[ignore = "slow"]
async fn a_pipe_that_is_edited_half_way_through_the_migration_does_not_bar_its_rollback() {
    let world = World::on_v1().await;
    world.apply_until(Phase::Own("build")).await;
    world.sql(ADD_A_COLUMN).await;
    world.edit_the_pipe().await;
    world.resume().await.unwrap_err();
    world.rollback().await.unwrap();
    world.stage("orders_20270101.csv", "77,2027-01-01,placed,1.00,\n");
    world.run_v1().await;
    world.apply().await.unwrap();
    assert_eq!(world.lines("SELECT COUNT(CURRENCY) FROM ORDERS").await, ["1"]);
}

#[tokio::test]
#[ignore = "slow"]
async fn an_amendment_hides_no_file_that_the_pipe_has_failed() {
    let mut world = World::migrated().await;
    world.stage("orders_20270101.csv", "not a number,2027-01-01,placed,1.00,\n");
    world.pass_minutes(120).await;
    world.amend_plan("target_lag: 1 hour");
    assert_eq!(stopped_by(world.apply().await), [Check::PIPE]);
}

#[tokio::test]
#[ignore = "slow"]
async fn a_view_that_the_new_column_would_break_is_named_before_any_change() {
    let world = World::migrated().await;
    world.sql(&format!("CREATE VIEW EVERYTHING AS SELECT * FROM ORDERS; {ADD_A_COLUMN}")).await;
    assert_eq!(stopped_by(world.apply().await), [Check::DEPENDANTS]);
    world.sql("SELECT * FROM EVERYTHING").await;

    world.waive(Check::DEPENDANTS).await.unwrap();
    assert_eq!(stopped_by(world.resume().await), [Check::DEPENDANTS]);
    world.sql("CREATE OR REPLACE VIEW EVERYTHING AS SELECT * FROM ORDERS").await;
    world.resume().await.unwrap();
    world.assert_amended().await;
}

#[tokio::test]
#[ignore = "slow"]
async fn no_policy_is_lost_by_an_amendment_or_its_rollback() {
    const MASK: &str = "CREATE MASKING POLICY HIDE AS (V VARCHAR) RETURNS VARCHAR -> IFF(CURRENT_ROLE() = 'LOADER', V, '#')";
    let set = |table| format!("ALTER {table} MODIFY COLUMN NOTE SET MASKING POLICY HIDE");
    let mut world = World::migrated().await;
    world.sql(&format!("{MASK}; {}", set("DYNAMIC TABLE ORDERS_WINNERS"))).await;
    world.amend_plan("mechanism: v3");
    assert!(world.apply().await.unwrap_err().to_string().contains("which readers would lose"));

    world.sql(&set("TABLE ORDERS_RAW")).await;
    world.apply().await.unwrap();
    world.sql("ALTER DYNAMIC TABLE ORDERS_WINNERS MODIFY COLUMN NOTE UNSET MASKING POLICY").await;
    assert!(world.rollback().await.unwrap_err().to_string().contains("readers would lose the"));
    let notes = world.as_role("ANALYST", "SELECT DISTINCT NOTE FROM SHOP.SALES.ORDERS").await;
    assert_eq!(notes.unwrap().lines(), ["#"]);
}

#[rstest]
#[case(
    "ALTER VIEW ORDERS MODIFY COLUMN STATUS SET MASKING POLICY M",
    "MODIFY COLUMN STATE SET MASKING POLICY M"
)]
#[ignore = "slow"]
#[case(
    "ALTER DYNAMIC TABLE ORDERS_WINNERS MODIFY COLUMN STATUS SET MASKING POLICY M",
    "MODIFY COLUMN STATE SET MASKING POLICY M"
)]
#[ignore = "slow"]
#[case(
    "ALTER VIEW ORDERS ADD ROW ACCESS POLICY R ON (STATUS)",
    "ADD ROW ACCESS POLICY R ON (STATE)"
)]
#[tokio::test]
async fn a_renamed_column_does_not_escape_its_policy(#[case] guard: &str, #[case] remedy: &str) {
    let world = World::migrated().await;
    world.sql(&format!(
        "CREATE MASKING POLICY M AS (V VARCHAR) RETURNS VARCHAR -> IFF(CURRENT_ROLE() = 'ANALYST', NULL, V);
         CREATE ROW ACCESS POLICY R AS (V VARCHAR) RETURNS BOOLEAN -> CURRENT_ROLE() <> 'ANALYST';
         {guard}; ALTER TABLE ORDERS_RAW RENAME COLUMN STATUS TO STATE"
    )).await;
    let refusal = world.apply().await.unwrap_err().to_string();
    assert!(refusal.contains("has lost STATUS; if that column was renamed"), "{refusal}");
    world.sql(&format!("ALTER TABLE ORDERS_RAW {remedy}")).await;
    world.apply().await.unwrap();
    let seen = world.as_role("ANALYST", "SELECT COUNT(STATE) FROM SHOP.SALES.ORDERS").await;
    assert_eq!(seen.unwrap().lines(), ["0"]);
}
