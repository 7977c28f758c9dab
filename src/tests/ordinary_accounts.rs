//! What ordinary accounts have that the example lacks. Whatever could fail after the first change
//! is refused before it.

use std::sync::Arc;

use rstest::rstest;

use super::estates::{self, Estate};
use super::promises::shown;
use super::tap::{Amend, refusal, tapped, with_column};
use super::world::{World, yes};
use crate::controller::{self, ApplyOptions};
use crate::journal::{Check, Status};
use crate::kinds;
use crate::warehouse::list;

const INTEGRATIONS: &str = "USE ROLE ACCOUNTADMIN;
    CREATE NOTIFICATION INTEGRATION ARRIVALS ENABLED = TRUE TYPE = QUEUE
        NOTIFICATION_PROVIDER = GCP_PUBSUB GCP_PUBSUB_SUBSCRIPTION_NAME = 'projects/a/subscriptions/b';
    CREATE NOTIFICATION INTEGRATION FAULTS ENABLED = TRUE TYPE = QUEUE DIRECTION = OUTBOUND
        NOTIFICATION_PROVIDER = GCP_PUBSUB GCP_PUBSUB_TOPIC_NAME = 'projects/a/topics/b';
    CREATE TAG SHOP.SALES.TEAM;
    GRANT USAGE ON INTEGRATION ARRIVALS TO ROLE LOADER; GRANT USAGE ON INTEGRATION FAULTS TO ROLE LOADER;
    GRANT APPLY ON TAG SHOP.SALES.TEAM TO ROLE LOADER; GRANT MODIFY LOG EVENT LEVEL ON ACCOUNT TO ROLE LOADER;
    USE ROLE LOADER;
    CREATE STAGE";

/// Its pipe has an integration of each kind, a tag and a log level.
fn well_connected() -> Estate {
    estates::plain()
        .replacing("CREATE STAGE", INTEGRATIONS)
        .replacing(
            "AUTO_INGEST = TRUE",
            "AUTO_INGEST = TRUE INTEGRATION = 'ARRIVALS' ERROR_INTEGRATION = FAULTS",
        )
        .then(
            "ALTER PIPE SHOP.SALES.ORDERS_PIPE SET TAG SHOP.SALES.TEAM = 'sales';
             ALTER PIPE SHOP.SALES.ORDERS_PIPE SET LOG_EVENT_LEVEL = 'WARN'",
        )
}

/// Every note of `plan`, on an account whose replies are amended.
async fn notes_with(world: World, amend: Amend) -> String {
    let world = Arc::new(world);
    let controller = tapped(&world, world.sandbox.session(), &Arc::new(amend)).await;
    let preview = controller::preview(&kinds::all(), &controller.client, None, &world.plan).await;
    list(preview.unwrap().preconditions.iter().map(|note| format!("{:?} {note}", note.level)))
}

#[rstest]
#[case("USAGE ON INTEGRATION ARRIVALS")]
#[case("USAGE ON INTEGRATION FAULTS")]
#[case("APPLY ON TAG SHOP.SALES.TEAM")]
#[case("MODIFY LOG EVENT LEVEL ON ACCOUNT")]
#[tokio::test]
#[ignore = "slow"]
async fn recreating_a_pipe_takes_all_that_it_has_in_either_direction(#[case] privilege: &str) {
    let world = World::build(&well_connected()).await;
    let revoke = format!("USE ROLE ACCOUNTADMIN; REVOKE {privilege} FROM ROLE LOADER");
    let grant = format!("GRANT {privilege} TO ROLE LOADER");
    let pipe = async || {
        let tags = "SELECT TAG_VALUE FROM TABLE(SHOP.INFORMATION_SCHEMA.TAG_REFERENCES('ORDERS_PIPE', 'PIPE'))";
        let ddl = world.lines("SELECT GET_DDL('PIPE', 'ORDERS_PIPE')").await.concat();
        (world.lines(tags).await, ddl.split(" as ").next().unwrap().to_owned())
    };
    let before = pipe().await;
    assert_eq!(before.0, ["sales"]);

    world.sql(&revoke).await;
    assert!(world.refusals().await.contains(&grant), "{}", world.refusals().await);
    world.sql(&format!("USE ROLE ACCOUNTADMIN; {grant}")).await;
    world.apply().await.unwrap();
    assert_eq!(pipe().await, before);

    world.sql("ALTER PIPE ORDERS_PIPE SET TAG TEAM = 'finance'").await;
    let before = pipe().await;
    world.sql(&revoke).await;
    let refused = world.rollback().await.unwrap_err().to_string();
    assert!(refused.contains(&grant), "{refused}");
    world.sql(&format!("USE ROLE ACCOUNTADMIN; {grant}")).await;
    world.rollback().await.unwrap();
    assert_eq!(pipe().await, before);
}

#[rstest]
#[case::structured_column(
    "ALTER TABLE ORDERS ADD COLUMN SIZES MAP(VARCHAR, NUMBER)",
    "",
    "columns: SIZES is MAP("
)]
#[case::clustering_column(
    "ALTER TABLE ORDERS CLUSTER BY (ORDER_ID, TO_DATE(_dedup_finished_at))",
    "rename_aside: [_DEDUP_FINISHED_AT]",
    "_DEDUP_FINISHED_AT is part of the clustering key"
)]
#[case::iceberg_by_default(
    "USE ROLE ACCOUNTADMIN; ALTER DATABASE SHOP SET DEFAULT_METADATA_WRITE_FORMAT = ICEBERG",
    "",
    "SET DEFAULT_METADATA_WRITE_FORMAT = SNOWFLAKE"
)]
#[tokio::test]
async fn is_refused(#[case] setup: &str, #[case] plan: &str, #[case] refusal: &str) {
    let mut world = World::on_v1().await;
    world.sql(setup).await;
    world.amend_plan(plan);
    assert!(world.refusals().await.contains(refusal), "{}", world.refusals().await);
}

#[rstest]
#[case::pipe_with_a_computed_target(
    Amend("SHOW PIPES", |reply| with_column(reply, "definition", |copy| {
        copy.replacen("SHOP.SALES.ORDERS ", "IDENTIFIER('SHOP.SALES.ORDERS') ", 1)
    })),
    "Refusal pipes: the COPY statement of SHOP.SALES.ORDERS_PIPE has a form"
)]
#[case::pipe_with_no_text(
    Amend("SHOW PIPES", |reply| with_column(reply, "definition", |_| String::new())),
    "Refusal pipes: the COPY statement"
)]
#[case::hidden_dynamic_table(
    Amend("SHOW DYNAMIC TABLES", |reply| with_column(reply, "text", |_| String::new())),
    "GRANT MONITOR ON DYNAMIC TABLE SHOP.SALES.TOTALS"
)]
#[case::no_forecast(
    Amend("EXPLAIN CHANGES", |_| refusal("001003", "42000")),
    "Warning refresh: the account cannot say"
)]
#[case::full_refresh(
    Amend("EXPLAIN CHANGES", |reply| with_column(reply, "effects", |it| it.replace("INCREMENTAL", "FULL"))),
    "Refusal refresh: the account says that the dynamic table would not refresh incrementally"
)]
#[case::incremental_refused(
    Amend("REFRESH_MODE = INCREMENTAL", |_| refusal("091905", "42601")),
    "would not refresh incrementally (the account says no)"
)]
#[case::views_do_not_compile(
    Amend("EXPLAIN WITH", |_| refusal("000904", "42000")),
    "Refusal views: the new views do not compile"
)]
#[case::views_unexplained(
    Amend("EXPLAIN WITH", |_| refusal("000002", "0A000")),
    "Warning views: the account cannot say"
)]
#[tokio::test]
async fn what_the_account_answers_is_heeded(#[case] amend: Amend, #[case] note: &str) {
    let world = World::on_v1().await;
    let unrelated = "CREATE TABLE OTHER (A INT);
        CREATE DYNAMIC TABLE TOTALS TARGET_LAG = '1 hour' WAREHOUSE = LOAD_WH AS SELECT A FROM OTHER";
    world.sql(unrelated).await;
    let notes = notes_with(world, amend).await;
    assert!(notes.contains(note), "{notes}");
}

#[rstest]
#[tokio::test]
async fn the_account_can_answer_for_every_mechanism(
    #[values("v2", "v3", "hist_live")] mechanism: &str,
) {
    let world =
        World::bare(&estates::intricate().planning(&format!("mechanism: {mechanism}"))).await;
    let notes = list(world.preview().await.preconditions);
    assert!(!notes.contains("refresh:") && !notes.contains("views:"), "{notes}");
}

#[tokio::test]
async fn a_policy_that_only_the_ddl_shows_is_refused() {
    let world = World::on_v1().await;
    let policy = "CREATE ROW ACCESS POLICY FEW AS (V NUMBER) RETURNS BOOLEAN -> V < 3;
                  ALTER TABLE ORDERS ADD ROW ACCESS POLICY FEW ON (ORDER_ID)";
    world.sql(policy).await;
    let notes = notes_with(world, Amend("POLICY_REFERENCES", |_| Ok(Default::default()))).await;
    assert!(notes.contains("Refusal policies:"), "{notes}");
}

#[tokio::test]
async fn metric_functions_are_listed() {
    let world = World::on_v1().await;
    world
        .sql("ALTER TABLE ORDERS ADD DATA METRIC FUNCTION SNOWFLAKE.CORE.NULL_COUNT ON (NOTE)")
        .await;
    let notes = list(world.preview().await.preconditions);
    assert!(notes.contains("SNOWFLAKE.CORE.NULL_COUNT are not carried"), "{notes}");
}

#[rstest]
#[case::repeats("(ORDER_ID, _FILE_ROW_NUMBER)", "false")]
#[case::unique("(_ID)", "true")]
#[tokio::test]
#[ignore = "slow"]
async fn a_key_is_relied_on_only_while_it_holds(#[case] columns: &str, #[case] migrated: &str) {
    let mut world = World::on_v1().await;
    world
        .sql(&format!(
            "ALTER TABLE ORDERS DROP PRIMARY KEY; ALTER TABLE ORDERS ADD PRIMARY KEY {columns} RELY"
        ))
        .await;
    world.amend_plan("key: [ORDER_ID, _SOURCE_AT_LTZ]");
    let rely = async |table| {
        shown(&world, &format!("SHOW PRIMARY KEYS IN TABLE {table}"), &["rely"]).await.remove(0)
    };
    world.apply().await.unwrap();
    assert_eq!(rely("ORDERS_RAW").await, migrated);
    world.rollback().await.unwrap();
    assert_eq!(rely("ORDERS").await, "true");
}

#[tokio::test]
async fn a_key_that_snowflake_named_is_never_added_under_that_name() {
    let world = World::build(&estates::plain().replacing("CONSTRAINT ORDERS_PK ", "")).await;
    let key = async || shown(&world, "SHOW PRIMARY KEYS IN TABLE ORDERS", &["column_name"]).await;
    let before = key().await;
    world.apply().await.unwrap();
    world.rollback().await.unwrap();
    assert_eq!(key().await, before);
    let sent = list(world.entries().await.into_iter().filter_map(|entry| entry.record.sql));
    assert!(sent.contains("ADD PRIMARY KEY") && !sent.contains("SYS_CONSTRAINT"), "{sent}");
}

#[tokio::test]
async fn a_collated_key_and_a_long_text_migrate() {
    let estate = estates::plain()
        .replacing("ORDER_ID NUMBER(38, 0)", "ORDER_ID VARCHAR(9) COLLATE 'en-ci'")
        .replacing("NOTE VARCHAR,", "NOTE VARCHAR(134217728),");
    let world = World::build(&estate).await;
    world.apply().await.unwrap();
    assert_eq!(world.check(Check::READ_COST).await.status, Status::Passed);
    let view = world.lines("SELECT GET_DDL('VIEW', 'ORDERS')").await.concat();
    assert!(view.contains("CAST(NOTE AS VARCHAR(134217728))"), "{view}");
}

#[rstest]
#[case::within_the_week(2)]
#[case::beyond_it(8)]
#[tokio::test]
#[ignore = "slow"]
async fn a_long_lag_is_healthy(#[case] days: u64) {
    let mut world = World::on_v1().await;
    world.amend_plan("target_lag: 20 days");
    world.apply().await.unwrap();
    world.pass_days(days).await;
    let finding = world.check(Check::REFRESH).await;
    assert_eq!(finding.status, Status::Passed, "{}", finding.detail);
}

#[tokio::test]
async fn a_conversion_casts_a_timestamps_default() {
    let world = World::with_customers().await;
    let table = "CREATE TABLE EVENTS (N INT, AT TIMESTAMP_LTZ DEFAULT CURRENT_TIMESTAMP()) CLUSTER BY (to_date(AT))";
    world.sql(table).await;
    let mut world = world;
    world.amend_plan("table: SHOP.SALES.EVENTS\naccept_loss: [AT]\npartition_by: []");
    world.apply().await.unwrap();
    assert_eq!(
        world.lines("INSERT INTO EVENTS (N) VALUES (1); SELECT COUNT(AT) FROM EVENTS").await,
        ["1"]
    );
}

#[tokio::test]
async fn a_copy_that_the_account_refuses_stops_no_writer() {
    let world = Arc::new(World::with_customers().await);
    let refuse = Arc::new(Amend("CREATE ICEBERG TABLE", |_| refusal("091385", "42601")));
    let controller = tapped(&world, world.sandbox.session(), &refuse).await;
    assert!(controller.apply(&world.plan, ApplyOptions::default(), &yes).await.is_err());
    let sent = list(world.entries().await.into_iter().filter_map(|entry| entry.record.sql));
    assert!(!sent.contains("SUSPEND") && !sent.contains("PAUSED"), "{sent}");
}

#[rstest]
#[case::inline("CREATE STAGE S", "FILE_FORMAT = (TYPE = JSON)")]
#[case::named("CREATE STAGE S; CREATE FILE FORMAT F TYPE = JSON", "FILE_FORMAT = F")]
#[case::the_stages("CREATE STAGE S FILE_FORMAT = (TYPE = PARQUET)", "")]
#[case::named_by_the_stage("CREATE FILE FORMAT F TYPE = JSON; CREATE STAGE S FILE_FORMAT = F", "")]
#[tokio::test]
async fn documents_cannot_be_piped_into_text(#[case] stage: &str, #[case] format: &str) {
    let mut world = World::with_customers().await;
    let pipe = format!("CREATE PIPE P AS COPY INTO EVENTS FROM @S {format}");
    world.sql(&format!("{stage}; CREATE TABLE EVENTS (V VARIANT); {pipe}")).await;
    world.amend_plan("table: SHOP.SALES.EVENTS\naccept_loss: []\npartition_by: []");
    assert!(
        world.refusals().await.contains("set `iceberg_version: 3`"),
        "{}",
        world.refusals().await
    );
    world.amend_plan("iceberg_version: 3");
    assert_eq!(world.refusals().await, "");
}
