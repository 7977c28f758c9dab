use super::*;
use crate::sandbox::Bucket;

const PAUSE: &str = "ALTER PIPE ORDERS_PIPE SET PIPE_EXECUTION_PAUSED = TRUE";
const RESUME: &str = "ALTER PIPE ORDERS_PIPE SET PIPE_EXECUTION_PAUSED = FALSE";

async fn status(estate: &Estate) -> String {
    let text = estate.value("SELECT SYSTEM$PIPE_STATUS('SHOP.SALES.ORDERS_PIPE')").await;
    let status: serde_json::Value = serde_json::from_str(&text).unwrap();
    format!("{} {}", status["executionState"].as_str().unwrap(), status["pendingFileCount"])
}

async fn history(estate: &Estate, table: &str) -> Vec<String> {
    let sql = format!(
        "SELECT STAGE_LOCATION || FILE_NAME, STATUS FROM TABLE(SHOP.INFORMATION_SCHEMA.COPY_HISTORY(
             TABLE_NAME => '{table}', START_TIME => DATEADD(HOUR, -1, CURRENT_TIMESTAMP())))"
    );
    estate.rows(&sql).await
}

async fn recreate(estate: &Estate) {
    let ddl = estate.value("SELECT GET_DDL('PIPE', 'SHOP.SALES.ORDERS_PIPE', TRUE)").await;
    estate.run(&ddl).await;
}

#[tokio::test]
async fn a_paused_pipe_queues_and_then_loads_in_name_order() {
    let estate = Estate::new().await;
    estate.run(PAUSE).await;
    estate.stage_order("b.csv", 2);
    assert_eq!(status(&estate).await, "PAUSED 1");
    estate.stage_order("a.csv", 1);
    assert_eq!(estate.orders().await, [""; 0]);
    estate.run(RESUME).await;
    let sql = "SELECT _FILENAME, RANK() OVER (ORDER BY _INGESTED_AT) FROM ORDERS ORDER BY 1";
    assert_eq!(estate.rows(sql).await, ["orders/a.csv 1", "orders/b.csv 2"]);
}

#[tokio::test]
async fn a_file_that_arrives_while_the_table_is_a_view_is_never_queued() {
    let estate = Estate::new().await;
    estate
        .run(&format!(
            "{PAUSE}; ALTER TABLE ORDERS RENAME TO RAW; CREATE VIEW ORDERS AS SELECT 1 A"
        ))
        .await;
    estate.stage_order("missed.csv", 1);
    assert_eq!(status(&estate).await, "STOPPED_MISSING_TABLE 0");
    estate.run(&format!("DROP VIEW ORDERS; ALTER TABLE RAW RENAME TO ORDERS; {RESUME}")).await;
    estate.stage_order("next.csv", 2);
    assert_eq!(estate.orders().await, ["2"]);
    estate.run("ALTER PIPE ORDERS_PIPE REFRESH").await;
    assert_eq!(estate.orders().await, ["1", "2"]);
}

#[tokio::test]
async fn a_recreated_pipe_forgets_its_queue_its_history_and_its_grants() {
    let estate = Estate::new().await;
    estate.stage_order("loaded.csv", 1);
    estate.run(PAUSE).await;
    let paused_at = estate.value("SELECT CURRENT_TIMESTAMP()").await;
    estate.stage_order("queued.csv", 2);
    recreate(&estate).await;
    assert_eq!(status(&estate).await, "RUNNING 0");
    assert_eq!(history(&estate, "ORDERS").await, [""; 0]);
    assert_eq!(estate.pick("SHOW GRANTS ON PIPE ORDERS_PIPE", "privilege").await, ["OWNERSHIP"]);

    let paused_at = paused_at.replacen(' ', "T", 1).replace(" +0000", "+00:00");
    estate.run(&format!("ALTER PIPE ORDERS_PIPE REFRESH MODIFIED_AFTER = '{paused_at}'")).await;
    assert_eq!(estate.orders().await, ["1", "2"]);
    estate.run("ALTER PIPE ORDERS_PIPE REFRESH").await;
    assert_eq!(estate.orders().await, ["1", "1", "2"]);
}

#[tokio::test]
async fn refresh_reaches_back_seven_days() {
    let estate = Estate::new().await;
    estate.stage_order("old.csv", 1);
    estate.wait(8 * DAY).await;
    estate.stage_order("new.csv", 2);
    recreate(&estate).await;
    assert_eq!(estate.rows("ALTER PIPE ORDERS_PIPE REFRESH").await, ["new.csv SENT"]);
}

#[tokio::test]
async fn a_running_pipe_can_fail_every_file_and_does_not_retry() {
    let estate = Estate::new().await;
    estate.run("ALTER TABLE ORDERS ALTER COLUMN _IS_DUPLICATE SET NOT NULL").await;
    estate.stage_order("a.csv", 1);
    assert_eq!(status(&estate).await, "RUNNING 0");
    estate.run("ALTER TABLE ORDERS ALTER COLUMN _IS_DUPLICATE DROP NOT NULL").await;
    estate.run("ALTER PIPE ORDERS_PIPE REFRESH; ALTER TABLE ORDERS RENAME TO RAW").await;
    assert_eq!(history(&estate, "RAW").await, ["s3://example-bucket/orders/a.csv Load failed"]);
}

#[tokio::test]
async fn a_pipe_whose_copy_no_longer_compiles_keeps_its_queue() {
    let estate = Estate::new().await;
    estate.run("ALTER TABLE ORDERS RENAME COLUMN NOTE TO REMARK").await;
    estate.stage_order("a.csv", 1);
    assert_eq!(status(&estate).await, "STALLED_COMPILATION_ERROR 1");
    estate.run("ALTER TABLE ORDERS RENAME COLUMN REMARK TO NOTE").await;
    assert_eq!(estate.orders().await, ["1"]);
}

#[tokio::test]
async fn copy_loads_again_what_a_pipe_loaded_and_refresh_skips_what_copy_loaded() {
    let estate = Estate::new().await;
    estate.stage_order("a.csv", 1);
    estate.run(&estate.pick("SHOW PIPES", "definition").await.concat()).await;
    assert_eq!(estate.orders().await, ["1", "1"]);
    recreate(&estate).await;
    assert_eq!(estate.rows("ALTER PIPE ORDERS_PIPE REFRESH").await, [""; 0]);
}

async fn set_bucket(estate: &Estate, bucket: Bucket) {
    estate.sandbox.set_bucket(&"SHOP.SALES.ORDERS_STAGE".parse().unwrap(), bucket).await.unwrap();
}

#[tokio::test]
async fn a_late_notification_goes_to_whichever_pipe_is_there_by_then() {
    let estate = Estate::new().await;
    set_bucket(&estate, Bucket { notify_after: 5 * MINUTE, ..Bucket::default() }).await;
    estate.stage_order("a.csv", 1);
    assert_eq!(status(&estate).await, "RUNNING 0");
    estate.run("ALTER PIPE ORDERS_PIPE REFRESH").await;
    recreate(&estate).await;
    estate.wait(6 * MINUTE).await;
    assert_eq!(estate.orders().await, ["1", "1"]);
}

#[tokio::test]
async fn an_event_filter_holds_back_notifications_but_not_a_refresh() {
    let estate = Estate::new().await;
    set_bucket(&estate, Bucket { suffix: ".csv".to_owned(), ..Bucket::default() }).await;
    estate.stage_order("a.csv", 1);
    estate.stage_order("b.tmp", 2);
    assert_eq!(estate.orders().await, ["1"]);
    assert_eq!(estate.rows("ALTER PIPE ORDERS_PIPE REFRESH").await, ["b.tmp SENT"]);
}

#[tokio::test]
async fn a_load_in_progress_outlasts_a_pause_but_not_its_pipe() {
    let estate = Estate::new().await;
    set_bucket(&estate, Bucket { load_time: MINUTE, ..Bucket::default() }).await;
    estate.stage_order("a.csv", 1);
    estate.run(PAUSE).await;
    let loading = ["s3://example-bucket/orders/a.csv Load in progress"];
    assert_eq!(history(&estate, "ORDERS").await, loading);
    assert_eq!(status(&estate).await, "PAUSED 1");
    estate.wait(2 * MINUTE).await;
    estate.run(RESUME).await;
    estate.stage_order("b.csv", 2);
    recreate(&estate).await;
    estate.wait(2 * MINUTE).await;
    assert_eq!(estate.orders().await, ["1"]);
}

#[tokio::test]
async fn a_pipe_paused_for_two_weeks_drops_its_queue_and_must_be_forced() {
    let estate = Estate::new().await;
    estate.run(PAUSE).await;
    estate.stage_order("a.csv", 1);
    estate.wait(15 * DAY).await;
    assert_eq!(status(&estate).await, "PAUSED 0");
    let force = "SELECT SYSTEM$PIPE_FORCE_RESUME('ORDERS_PIPE'";
    estate.refuses(&[(RESUME, "stale"), (&format!("{force})"), "stale")]).await;
    estate.run(&format!("{force}, 'staleness_check_override')")).await;
    assert_eq!((status(&estate).await.as_str(), estate.orders().await.len()), ("RUNNING 0", 0));
}

#[tokio::test]
async fn a_pipe_matches_its_pattern_below_the_path_in_its_from() {
    let estate = Estate::new().await;
    estate
        .run(
            "CREATE TABLE T (A INT); CREATE FILE FORMAT F TYPE = CSV SKIP_HEADER = 1;
             CREATE PIPE P AUTO_INGEST = TRUE AS (COPY INTO T FROM (
                 SELECT $1 FROM @ORDERS_STAGE/in/ (FILE_FORMAT => 'F', PATTERN => 'a.*')))",
        )
        .await;
    estate.stage_order("in/a.csv", 1);
    estate.stage_order("in/b.csv", 2);
    assert_eq!(estate.rows("SELECT A FROM T").await, ["1"]);
}

#[tokio::test]
async fn files_joins_a_name_to_the_url_with_nothing_between() {
    let estate = Estate::new().await;
    estate
        .run("CREATE OR REPLACE STAGE ORDERS_STAGE URL = 's3://b/orders'; CREATE TABLE T (A INT)")
        .await;
    estate.stage("a.csv", "1");
    estate.refuses(&[("COPY INTO T FROM @ORDERS_STAGE FILES = ('a.csv')", "ordersa.csv")]).await;
    estate.run("COPY INTO T FROM @ORDERS_STAGE FILES = ('/a.csv')").await;
    assert_eq!(history(&estate, "T").await, ["s3://b/orders/a.csv Loaded"]);
    estate.run("TRUNCATE TABLE T").await;
    assert_eq!(history(&estate, "T").await, [""; 0]);
}
