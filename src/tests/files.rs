//! Which files a gap has cost, and which it has not.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rstest::rstest;

use super::tap::{Reply, Tap, tapped};
use super::world::{World, yes};
use super::{estates, promises};
use crate::controller::ApplyOptions;
use crate::error::{Error, Result};
use crate::journal::{Check, Phase, Status};
use crate::ledger::Event;
use crate::sandbox::{Bucket, Session};
use crate::warehouse::{Request, Warehouse, WarehouseError};

const ROW: &str = "9,2027-01-01T00:00:00Z,placed,1.00,\n";

/// Loses the connection before each statement that holds this text.
struct CutOff(&'static str);

#[async_trait]
impl Tap for CutOff {
    async fn intercept(&self, _: &World, session: &Session, request: Request<'_>) -> Reply {
        if request.sql.contains(self.0) {
            return Err(WarehouseError::Unavailable("cut off".to_owned()));
        }
        session.execute(request).await
    }
}

async fn with_an_open_gap(world: World) -> Arc<World> {
    cut_off_before("CREATE OR REPLACE PIPE", world).await
}

async fn cut_off_before(statement: &'static str, world: World) -> Arc<World> {
    let world = Arc::new(world);
    let controller = tapped(&world, world.sandbox.session(), &Arc::new(CutOff(statement))).await;
    controller.apply(&world.plan, ApplyOptions::default(), &yes).await.unwrap_err();
    world
}

async fn loading_statements(world: &World) -> Vec<String> {
    let intents =
        world.entries().await.into_iter().filter(|entry| entry.record.event == Event::Intent);
    intents
        .filter_map(|entry| entry.record.sql)
        .filter(|sql| sql.starts_with("COPY") || sql.contains("REFRESH PREFIX"))
        .collect()
}

/// The names of the files that have stopped a run.
#[track_caller]
fn unknown(result: Result<()>) -> Vec<String> {
    let Err(Error::UnknownFiles(files)) = result else { panic!("{result:?}") };
    files.iter().map(|it| it.file.rsplit('/').next().unwrap().to_owned()).collect()
}

/// How often the table has [`ROW`].
async fn times_loaded(world: &World, table: &str) -> String {
    world.lines(&format!("SELECT COUNT(*) FROM {table} WHERE ORDER_ID = 9")).await.concat()
}

async fn set_bucket(world: &World, bucket: Bucket) {
    world.sandbox.set_bucket(&"SHOP.SALES.ORDERS_STAGE".parse().unwrap(), bucket).await.unwrap();
}

#[tokio::test]
async fn a_gap_older_than_a_refresh_can_reach_is_closed_with_copy() {
    let world = with_an_open_gap(World::on_v1().await).await;
    world.stage_folder("late");
    world.stage("it's odd/orders_20270101_0000.csv", ROW);
    world.sql("SELECT 1").await;
    world.sandbox.advance_clock(Duration::from_secs(20 * 86_400)).await.unwrap();
    world.resume().await.unwrap();
    promises::every_file_is_loaded_once(&world).await;
    assert_eq!(loading_statements(&world).await.len(), 1);
}

#[tokio::test]
async fn a_missed_file_whose_name_starts_a_loaded_one_does_not_reload_it() {
    let world = World::on_v1().await;
    world.stage("orders_20270101_0000.csv.2", ROW);
    let world = with_an_open_gap(world).await;
    world.stage("orders_20270101_0000.csv", ROW);
    assert_eq!(unknown(world.resume().await), ["orders_20270101_0000.csv"]);
    world.pass_minutes(61).await;
    world.resume().await.unwrap();
    promises::every_file_is_loaded_once(&world).await;
}

#[tokio::test]
async fn files_that_left_no_rows_under_the_old_pipe_are_not_loaded_again() {
    let world = World::on_v1().await;
    world.apply_until(Phase::Suspend).await;
    world.stage("empty.csv", "");
    world.stage("broken.csv", "not,a,row\n");
    world.stage("purged.csv", ROW);
    world.sql("DELETE FROM ORDERS WHERE ORDER_ID = 9").await;
    assert!(matches!(world.resume().await, Err(Error::ChecksFailed(it)) if it == [Check::PIPE]));
    assert!(world.check(Check::PIPE).await.detail.contains("failed to load: 1"));
    world.rollback().await.unwrap();
    assert_eq!(loading_statements(&world).await, [""; 0]);
}

#[tokio::test]
async fn files_outside_the_pipes_pattern_stay_unloaded() {
    let estate =
        estates::plain().replacing("FILE_FORMAT = (", "PATTERN = '.*[.]csv' FILE_FORMAT = (");
    let world = with_an_open_gap(World::build(&estate).await).await;
    world.stage("notes.txt", ROW);
    world.stage_folder("late");
    world.resume().await.unwrap();
    assert_eq!(world.lines("SELECT COUNT(*), SUM(AMOUNT) FROM ORDERS").await, ["10|260.23"]);
    assert_eq!(loading_statements(&world).await.len(), 2);
}

#[tokio::test]
async fn the_gap_closes_on_an_internal_stage_with_bare_names_and_no_file_column() {
    let estate = estates::plain()
        .replacing(" URL = 's3://example-bucket/orders/'", "")
        .replacing("CREATE PIPE", "USE SCHEMA SHOP.SALES; CREATE PIPE")
        .replacing("COPY INTO SHOP.SALES.ORDERS", "copy into orders")
        .replacing("@SHOP.SALES.ORDERS_STAGE", "@orders_stage")
        .replacing("METADATA$FILENAME", "SPLIT_PART(METADATA$FILENAME, '/', -1)");
    let world = with_an_open_gap(World::build(&estate).await).await;
    world.stage_folder("late");
    world.resume().await.unwrap();
    promises::every_file_is_loaded_once(&world).await;
    world.rollback().await.unwrap();
    promises::every_file_is_loaded_once(&world).await;
}

#[tokio::test]
async fn a_pattern_is_read_below_the_pipes_path() {
    let estate = estates::plain()
        .replacing("@SHOP.SALES.ORDERS_STAGE", "@SHOP.SALES.ORDERS_STAGE/2026/11/")
        .replacing("FILE_FORMAT = (", "PATTERN = 'orders_.*' FILE_FORMAT = (");
    let world = with_an_open_gap(World::build(&estate).await).await;
    world.stage("2026/11/orders_20270101_0000.csv", ROW);
    world.resume().await.unwrap();
    assert_eq!(times_loaded(&world, "ORDERS_RAW").await, "1");
}

#[tokio::test]
async fn a_file_of_the_same_name_in_another_bucket_proves_nothing() {
    let pipe = World::on_v1().await.lines("SELECT GET_DDL('PIPE', 'ORDERS_PIPE')").await.concat();
    let estate = estates::plain()
        .then("CREATE STAGE SHOP.SALES.US_STAGE URL = 's3://another-bucket/orders/'; USE SCHEMA SHOP.SALES;")
        .then(&pipe.replace("ORDERS_PIPE", "US_PIPE").replace("ORDERS_STAGE", "US_STAGE"));
    let world = with_an_open_gap(World::build(&estate).await).await;
    world.stage("same.csv", ROW);
    let other = world.sandbox.stage_dir(&"SHOP.SALES.US_STAGE".parse().unwrap());
    std::fs::create_dir_all(&other).unwrap();
    std::fs::copy(world.stage_dir().join("same.csv"), other.join("same.csv")).unwrap();
    world.resume().await.unwrap();
    assert_eq!(times_loaded(&world, "ORDERS_RAW").await, "2");
}

#[tokio::test]
async fn a_late_notification_does_not_load_a_missed_file_again() {
    let estate =
        estates::plain().replacing("FILE_FORMAT = (", "PATTERN = '.*[.]csv' FILE_FORMAT = (");
    let world = World::build(&estate).await;
    set_bucket(&world, Bucket { notify_after: Duration::from_mins(30), ..Bucket::default() }).await;
    world.stage("z.csv", ROW);
    world.stage("z.csv.done", "");
    world.apply().await.unwrap();
    assert_eq!(times_loaded(&world, "ORDERS_RAW").await, "1");
    world.pass_minutes(60).await;
    assert_eq!(times_loaded(&world, "ORDERS_RAW").await, "1");
}

#[tokio::test]
async fn what_was_loaded_and_left_no_rows_is_neither_overdue_nor_loaded_weeks_later() {
    let estate = estates::plain()
        .then("ALTER TABLE SHOP.SALES.ORDERS SET DATA_RETENTION_TIME_IN_DAYS = 60;");
    let world = World::build(&estate).await;
    world.apply().await.unwrap();
    world.stage("quiet.csv", "");
    world.stage("erased.csv", ROW);
    world.sql("DELETE FROM ORDERS_RAW WHERE ORDER_ID = 9").await;
    world.pass_days(15).await;
    assert!(world.observe().await.sample.healthy);
    world.rollback().await.unwrap();
    assert_eq!(loading_statements(&world).await, [""; 0]);
}

#[tokio::test]
async fn a_pipe_without_auto_ingest_is_owed_only_what_it_had_queued() {
    let world = World::bare(&estates::plain().replacing("AUTO_INGEST = TRUE", "")).await;
    world.stage_folder("files");
    world.sql("ALTER PIPE ORDERS_PIPE REFRESH").await;
    world.run_v1().await;
    world.apply().await.unwrap();
    world.stage("draft.csv", ROW);
    world.pass_minutes(120).await;
    assert!(world.observe().await.sample.healthy);

    world.stage("submitted.csv", ROW);
    world.sql("ALTER PIPE ORDERS_PIPE SET PIPE_EXECUTION_PAUSED = TRUE; ALTER PIPE ORDERS_PIPE REFRESH PREFIX = 'sub'").await;
    world.rollback().await.unwrap();
    let files = world.lines("SELECT _FILENAME FROM ORDERS WHERE ORDER_ID = 9").await;
    assert_eq!(files, ["orders/submitted.csv"]);
}

#[tokio::test]
async fn a_bare_refresh_of_the_new_pipe_is_warned_of_and_noticed() {
    let notes = World::on_v1().await.preview().await.preconditions;
    assert!(notes.iter().any(|note| note.text.contains("forget the files that it has loaded")));
    let world = World::migrated().await;
    world.sql("ALTER PIPE ORDERS_PIPE REFRESH").await;
    assert!(world.check(Check::PIPE).await.detail.contains("has loaded twice: 3"));
}

#[tokio::test]
async fn an_event_filter_stops_the_baseline_until_the_plan_has_it() {
    let mut world = World::on_v1().await;
    set_bucket(&world, Bucket { suffix: ".csv".to_owned(), ..Bucket::default() }).await;
    world.stage("old.txt", ROW);
    world.sql("SELECT 1").await;
    world.pass_minutes(120).await;
    for plan in ["", "files: 'nothing'"] {
        world.amend_plan(plan);
        let result = world.apply().await;
        assert!(matches!(result, Err(Error::ChecksFailed(it)) if it == [Check::FILES]));
    }
    world.amend_plan("files: '.*[.]csv'");
    let world = with_an_open_gap(world).await;
    world.stage("new.txt", ROW);
    world.stage_folder("late");
    world.resume().await.unwrap();
    assert_eq!(world.lines("SELECT COUNT(*), SUM(AMOUNT) FROM ORDERS").await, ["10|260.23"]);
}

/// The new pipe ran for weeks before cutover looked again, so it may have loaded the file.
#[rstest]
#[case::loaded(true, "1")]
#[case::skipped(false, "0")]
#[tokio::test]
#[ignore = "slow"]
async fn an_unknown_file_waits_for_the_operators_word(#[case] load: bool, #[case] times: &str) {
    let world = with_an_open_gap(World::on_v1().await).await;
    world.stage("doubtful.csv", ROW);
    let pipe = World::migrated().await.lines("SELECT GET_DDL('PIPE', 'ORDERS_PIPE')").await;
    world.sql(&pipe.concat()).await;
    world.stage_folder("late");
    world.sql("SELECT 1").await;
    world.pass_days(15).await;
    for _ in 0..2 {
        assert!(unknown(world.resume().await).contains(&"doubtful.csv".to_owned()));
    }
    let (controller, names) = (world.controller().await, ["doubtful.csv".to_owned()]);
    controller.decide_on_files(world.table(), &names, load, None).await.unwrap();
    world.resume().await.unwrap();
    assert_eq!(times_loaded(&world, "ORDERS_RAW").await, times);
    assert_eq!(world.check(Check::PIPE).await.status, Status::Passed);
}

#[tokio::test]
async fn a_gap_lasts_until_the_pipe_really_runs() {
    let world = cut_off_before("PAUSED = FALSE", World::with_customers().await).await;
    world.pass_minutes(120).await;
    world.stage_customer(10);
    world.sql("SELECT 1").await;
    world.pass_days(15).await;
    world.resume().await.unwrap();
    assert_eq!(world.lines("SELECT COUNT(*) FROM CUSTOMERS WHERE CUSTOMER_ID = 10").await, ["1"]);
}

#[tokio::test]
async fn a_file_that_a_rollback_gave_to_the_old_pipe_is_warned_of_by_the_next_migration() {
    let world = World::on_v1().await;
    world.pass_minutes(120).await;
    set_bucket(&world, Bucket { notify_after: Duration::from_mins(30), ..Bucket::default() }).await;
    world.stage("z.csv", ROW);
    let world = cut_off_before("EXECUTE IMMEDIATE", world).await;
    world.rollback().await.unwrap();
    world.apply_until(Phase::Baseline).await;
    let entries = world.entries().await;
    let warning = entries.iter().find(|it| it.record.summary.contains("still on its way"));
    assert!(warning.unwrap().record.summary.ends_with("/z.csv"));
}
