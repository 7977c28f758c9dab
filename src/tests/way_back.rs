//! Rolling a dedup migration back after other people have changed things.

use std::sync::Arc;

use async_trait::async_trait;
use rstest::rstest;

use super::tap::{Reply, Tap, tapped};
use super::world::{World, yes};
use super::{estates, promises};
use crate::error::Error;
use crate::journal::Phase;
use crate::kinds::dedup;
use crate::sandbox::Session;
use crate::warehouse::{Request, Warehouse};

const NEW_PIPE: &str = "CREATE PIPE US_PIPE AS COPY INTO ORDERS_RAW FROM @ORDERS_STAGE/us/";
const LOST_COLUMN: &str = "ALTER TABLE ORDERS_RAW DROP COLUMN NOTE";

#[rstest]
#[case::new_pipe(&[NEW_PIPE], &["US_PIPE"])]
#[case::edited_pipe(&["CREATE OR REPLACE PIPE ORDERS_PIPE AS COPY INTO ORDERS_RAW FROM @ORDERS_STAGE/us/"], &["ORDERS_PIPE"])]
#[case::dropped_pipe(&["DROP PIPE ORDERS_PIPE"], &["run `CREATE PIPE SHOP.SALES.ORDERS_PIPE"])]
#[case::new_owner(&["GRANT OWNERSHIP ON VIEW ORDERS TO ROLE FINANCE COPY CURRENT GRANTS"], &["belongs to ROLE FINANCE"])]
#[case::all_at_once(&[NEW_PIPE, LOST_COLUMN], &["US_PIPE", "lost the column NOTE"])]
#[tokio::test]
async fn a_refused_rollback_names_every_obstacle_and_changes_nothing(
    #[case] since: &[&str],
    #[case] obstacles: &[&str],
) {
    let world = World::migrated().await;
    world.sql(&since.join(";")).await;
    let before = world.entries().await.len();
    let error = world.rollback().await.unwrap_err().to_string();
    assert!(obstacles.iter().all(|obstacle| error.contains(obstacle)), "{error}");
    assert_eq!(world.state().await, Some(Phase::Observe));
    assert!(world.entries().await[before..].iter().all(|entry| entry.record.sql.is_none()));
}

#[tokio::test]
async fn a_revoke_stands_on_the_table_behind_an_existing_view() {
    let world = World::build(&estates::behind_a_view()).await;
    world.apply().await.unwrap();
    world.sql("REVOKE SELECT ON VIEW ORDERS FROM ROLE FINANCE").await;
    world.rollback().await.unwrap();
    for name in ["ORDERS", "ORDERS_RAW"] {
        let query = format!("SELECT 1 FROM SHOP.SALES.{name}");
        assert!(world.as_role("FINANCE", &query).await.is_err(), "{name}");
        assert!(world.as_role("ANALYST", &query).await.is_ok(), "{name}");
    }
}

#[tokio::test]
async fn a_new_comment_stands() {
    let world = World::migrated().await;
    world.sql("ALTER VIEW ORDERS SET COMMENT = 'it''s new'").await;
    world.rollback().await.unwrap();
    let shown = world.sql("SHOW TABLES LIKE 'ORDERS'").await;
    assert_eq!(shown.single().unwrap().optional("comment"), Some("it's new"));
}

#[tokio::test]
async fn rows_that_a_recreated_stream_lacks_keep_the_rollback_from_success() {
    let world = World::migrated().await;
    world.stage_folder("late");
    world
        .sql("CREATE OR REPLACE STREAM ORDERS_STREAM ON TABLE ORDERS_RAW APPEND_ONLY = TRUE")
        .await;
    let result = world.rollback().await;
    assert!(matches!(result, Err(Error::ChecksFailed(it)) if it == [dedup::check::UNFLAGGED]));
    world.waive(dedup::check::UNFLAGGED).await.unwrap();
    world.resume().await.unwrap();
    assert_eq!(world.state().await, Some(Phase::RolledBack));
}

#[tokio::test]
async fn a_rollback_does_without_the_oracle() {
    let estate = estates::plain().planning("mechanism: v3\nrename_aside: [_IS_DUPLICATE]");
    let world = World::build(&estate).await;
    world.apply().await.unwrap();
    world.sql("DROP TABLE ORDERS_V1_ORACLE").await;
    world.rollback().await.unwrap();
    promises::v1_works(&world).await;
}

#[tokio::test]
async fn retirement_keeps_an_old_table_that_has_taken_a_listed_name() {
    let estate = estates::plain()
        .then("CREATE TABLE SHOP.SALES.BACKUP (A INT); CREATE TABLE SHOP.SALES.INVOICES AS SELECT 42 AS A;")
        .planning("retire_also: [SHOP.SALES.BACKUP]\nobserve: 0 seconds");
    let world = World::build(&estate).await;
    world.apply().await.unwrap();
    world.sql("DROP TABLE BACKUP; ALTER TABLE INVOICES RENAME TO BACKUP").await;
    world.sign_off().await.unwrap();
    world.retire().await.unwrap();
    assert_eq!(world.lines("SELECT A FROM BACKUP").await, ["42"]);
}

/// Has the warehouse refuse every statement that starts with this.
struct Refuse(&'static str);

#[async_trait]
impl Tap for Refuse {
    async fn intercept(&self, _: &World, session: &Session, request: Request<'_>) -> Reply {
        let sql = if request.sql.starts_with(self.0) { "SELECT NOTHING" } else { request.sql };
        session.execute(Request { sql, ..request }).await
    }
}

#[rstest]
#[case::before_the_rename("EXECUTE IMMEDIATE", "RUNNING")]
#[case::after_it("CREATE OR REPLACE PIPE", "STOPPED")]
#[tokio::test]
#[ignore = "slow"]
async fn an_error_restarts_the_pipe_or_status_says_that_loads_are_stopped(
    #[case] refused: &'static str,
    #[case] state: &str,
) {
    let world = Arc::new(World::on_v1().await);
    let controller = tapped(&world, world.sandbox.session(), &Arc::new(Refuse(refused))).await;
    controller.apply(&world.plan, Default::default(), &yes).await.unwrap_err();
    let status = world.lines("SELECT SYSTEM$PIPE_STATUS('SHOP.SALES.ORDERS_PIPE')").await.concat();
    assert_eq!(status.contains("RUNNING"), state == "RUNNING", "{status}");
    assert_eq!(world.status().await.unwrap().alarm().is_some(), state == "STOPPED");

    world.stage_folder("late");
    world.resume().await.unwrap();
    promises::every_file_is_loaded_once(&world).await;
    assert_eq!(world.status().await.unwrap().alarm(), None);
}

#[tokio::test]
async fn a_pipe_made_while_the_rollback_lay_stopped_is_not_stranded() {
    let world = Arc::new(World::migrated().await);
    let swap = Arc::new(Refuse("EXECUTE IMMEDIATE"));
    let controller = tapped(&world, world.sandbox.session(), &swap).await;
    controller.rollback(world.table(), None, &yes).await.unwrap_err();
    world.sql(NEW_PIPE).await;
    assert!(world.resume().await.unwrap_err().to_string().contains("US_PIPE"));
    world.sql("DROP PIPE US_PIPE").await;
    world.resume().await.unwrap();
    assert_eq!(world.state().await, Some(Phase::RolledBack));
}

#[tokio::test]
async fn v1_catches_up_though_its_stream_was_about_to_go_stale() {
    let world = World::migrated().await;
    world.stage_folder("late");
    world.pass_days(8).await;
    world.rollback().await.unwrap();
    world.pass_days(8).await;
    assert_eq!(world.lines("SELECT COUNT(*) FROM ORDERS WHERE _IS_DUPLICATE IS NULL").await, ["0"]);
}
