//! What happens when something other than a crash gets in the way.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use rstest::rstest;

use super::tap::{Meddle, Reply, Tap, tapped};
use super::world::{World, yes};
use super::{estates, promises};
use crate::controller::ApplyOptions;
use crate::error::Error;
use crate::journal::Phase;
use crate::kinds::dedup;
use crate::ledger::{Event, Ledger, LedgerError};
use crate::sandbox::Session;
use crate::warehouse::{Request, Rows, Warehouse};

#[rstest]
#[case::table_replaced(
    Phase::Baseline,
    "CREATE OR REPLACE TABLE ORDERS (A INT)",
    "SHOP.SALES.ORDERS"
)]
#[case::column_added(Phase::Suspend, "ALTER TABLE ORDERS ADD COLUMN EXTRA INT", "EXTRA")]
#[case::pipe_redefined(
    Phase::Suspend,
    "CREATE OR REPLACE PIPE ORDERS_PIPE AS COPY INTO ORDERS FROM @ORDERS_STAGE",
    "ORDERS_PIPE"
)]
#[case::marker_dropped(Phase::Suspend, "DROP TABLE ORDERS_CUTOVER", "ORDERS_CUTOVER")]
#[case::name_squatted(dedup::phase::RAW, "CREATE TABLE ORDERS_WINNERS (A INT)", "ORDERS_WINNERS")]
#[case::raw_replaced(dedup::phase::RAW, "CREATE OR REPLACE TABLE ORDERS_RAW (A INT)", "ORDERS_RAW")]
#[case::view_replaced(
    dedup::phase::BUILD,
    "CREATE OR REPLACE VIEW ORDERS AS SELECT 1 AS A",
    "SHOP.SALES.ORDERS"
)]
#[case::view_dropped(dedup::phase::BUILD, "DROP VIEW ORDERS", "nothing")]
#[tokio::test]
#[ignore = "slow"]
async fn resume_changes_nothing_in_a_state_that_it_cannot_identify(
    #[case] until: Phase,
    #[case] meddling: &str,
    #[case] named: &str,
) {
    let world = World::on_v1().await;
    world.apply_until(until).await;
    world.sql(meddling).await;
    let before = world.entries().await.len();
    let error = world.resume().await.unwrap_err();
    assert!(
        matches!(error, Error::Unidentified(_)) && error.to_string().contains(named),
        "{error}"
    );
    assert!(world.entries().await[before..].iter().all(|entry| entry.record.sql.is_none()));
}

#[tokio::test]
async fn rollback_drops_nothing_that_is_not_its_own() {
    let world = World::migrated().await;
    world.sql("CREATE OR REPLACE TABLE ORDERS_V1_ORACLE (PRECIOUS INT)").await;
    let before = promises::definitions(&world).await;
    assert!(matches!(world.rollback().await, Err(Error::Unidentified(_))));
    assert_eq!(promises::definitions(&world).await, before);

    world.sql("ALTER TABLE ORDERS_V1_ORACLE RENAME TO KEPT").await;
    world.rollback().await.unwrap();
    assert_eq!(world.state().await, Some(Phase::RolledBack));
}

#[tokio::test]
async fn rollback_brings_back_a_name_that_someone_dropped() {
    let world = World::migrated().await;
    world.sql("DROP VIEW ORDERS").await;
    world.rollback().await.unwrap();
    assert_eq!(
        promises::definitions(&world).await,
        promises::definitions(&World::on_v1().await).await
    );
}

#[tokio::test]
async fn a_stream_made_after_the_baseline_stops_the_rename() {
    let world = World::on_v1().await;
    world.apply_until(Phase::Suspend).await;
    world.sql("CREATE STREAM AUDIT ON TABLE ORDERS").await;
    assert!(
        matches!(world.resume().await, Err(Error::Refused(message)) if message.to_string().contains("AUDIT"))
    );
    world.sql("DROP STREAM AUDIT").await;
    world.resume().await.unwrap();
}

#[tokio::test]
async fn the_block_renames_back_when_its_second_rename_fails() {
    let world = Arc::new(World::on_v1().await);
    let controller =
        Meddle::controller(&world, "EXECUTE IMMEDIATE", "DROP VIEW ORDERS_BRIDGE").await;
    assert!(matches!(
        controller.apply(&world.plan, ApplyOptions::default(), &yes).await,
        Err(Error::Warehouse(_))
    ));
    promises::name_is_readable_and_shows_no_key_twice(&world).await;
    world.resume().await.unwrap();
    promises::journal_is_whole(&world).await;
}

#[tokio::test]
async fn grants_changed_along_the_way_are_the_ones_carried_over() {
    let world = World::on_v1().await;
    world.apply_until(Phase::Suspend).await;
    world.sql("GRANT REFERENCES ON TABLE ORDERS TO ROLE ANALYST").await;
    let granted_meanwhile = promises::public_shape(&world).await;
    world.resume().await.unwrap();
    assert_eq!(promises::public_shape(&world).await, granted_meanwhile);

    world.sql("REVOKE SELECT ON VIEW ORDERS FROM ROLE FINANCE").await;
    let revoked_meanwhile = promises::public_shape(&world).await;
    world.rollback().await.unwrap();
    assert_eq!(promises::public_shape(&world).await, revoked_meanwhile);
}

#[tokio::test]
async fn a_task_that_was_resumed_meanwhile_is_suspended_before_the_build() {
    let world = World::on_v1().await;
    world.apply_until(dedup::phase::RAW).await;
    world.sql("ALTER TASK ORDERS_DEDUP_TASK RESUME").await;
    world.apply_until(dedup::phase::BUILD).await;
    promises::task_and_dynamic_table_are_not_both_active(&world).await;
}

#[tokio::test]
async fn a_task_that_was_suspended_stays_so_after_a_rollback() {
    let world = World::on_v1().await;
    world.sql("ALTER TASK ORDERS_DEDUP_TASK SUSPEND").await;
    let before = promises::definitions(&world).await;
    world.apply().await.unwrap();
    world.rollback().await.unwrap();
    assert_eq!(promises::definitions(&world).await, before);
}

/// The sandbox's tasks finish at once, so this one answers for a run that takes three polls.
struct SlowRun(AtomicU32);

#[async_trait]
impl Tap for SlowRun {
    async fn intercept(&self, _: &World, session: &Session, request: Request<'_>) -> Reply {
        let polls_left = self.0.load(Ordering::Relaxed);
        assert!(
            polls_left == 0 || !request.sql.contains("CLONE"),
            "the oracle was cloned under a running task"
        );
        if request.sql.contains("TASK_HISTORY") && polls_left > 0 {
            self.0.store(polls_left - 1, Ordering::Relaxed);
            return Ok(Rows {
                columns: vec!["RUNS".to_owned()],
                cells: vec![vec![Some("1".to_owned())]],
                query_id: None,
            });
        }
        session.execute(request).await
    }
}

#[rstest]
#[case::alone(estates::plain())]
#[case::in_a_graph(estates::plain().in_a_graph())]
#[tokio::test]
async fn the_clone_waits_for_a_run_in_flight(#[case] estate: estates::Estate) {
    let world = Arc::new(World::build(&estate).await);
    let controller = tapped(&world, world.sandbox.session(), &Arc::new(SlowRun(3.into()))).await;
    controller
        .apply(
            &world.plan,
            ApplyOptions { until: Some(Phase::Suspend), again: false, ..Default::default() },
            &yes,
        )
        .await
        .unwrap();
    assert_eq!(
        world.entries().await.iter().filter(|entry| entry.record.event == Event::Waited).count(),
        1
    );
}

#[tokio::test]
async fn rollback_over_a_stale_stream_says_what_is_left_and_claims_no_success() {
    let world = World::migrated().await;
    world.stage_folder("late");
    world.sql("SELECT 1").await;
    world.sandbox.advance_clock(Duration::from_secs(20 * 86_400)).await.unwrap();
    assert!(
        matches!(world.rollback().await, Err(Error::Refused(message)) if message.to_string().contains("stale"))
    );
    assert_eq!(world.state().await, Some(Phase::RollingBack));
    promises::every_file_is_loaded_once(&world).await;

    world.sql("CREATE OR REPLACE STREAM ORDERS_STREAM ON TABLE ORDERS APPEND_ONLY = TRUE").await;
    assert!(
        matches!(world.resume().await, Err(Error::ChecksFailed(it)) if it == [dedup::check::UNFLAGGED])
    );
    world.sql("CREATE OR REPLACE STREAM ORDERS_STREAM ON TABLE ORDERS APPEND_ONLY = TRUE SHOW_INITIAL_ROWS = TRUE").await;
    world.resume().await.unwrap();
    assert_eq!(world.state().await, Some(Phase::RolledBack));
    promises::v1_works(&world).await;
}

#[tokio::test]
async fn a_second_ledger_can_neither_start_nor_undo_a_migration() {
    let world = World::migrated().await;
    let before = promises::definitions(&world).await;
    let mut rival = world.controller().await;
    rival.ledger = Ledger::open(&world.path().join("other.db")).await.unwrap();
    let applied = rival.apply(&world.plan, ApplyOptions::default(), &yes).await;
    for result in [
        applied,
        rival.rollback(world.table(), None, &yes).await,
        rival.resume(world.table()).await,
    ] {
        let error = result.unwrap_err();
        assert!(
            matches!(error, Error::Unidentified(_)) && error.to_string().contains("ledger.db"),
            "{error}"
        );
    }
    assert_eq!(promises::definitions(&world).await, before);
}

#[tokio::test]
async fn a_ledger_from_another_sandbox_is_named_as_such() {
    let (migrated, other) = (World::migrated().await, World::build(&estates::plain()).await);
    let mut controller = other.controller().await;
    controller.ledger = migrated.ledger().await;
    let error = controller.rollback(other.table(), None, &yes).await.unwrap_err();
    assert!(error.to_string().contains("belongs to another account or sandbox"), "{error}");
    assert_eq!(migrated.state().await, Some(Phase::Observe));
}

#[tokio::test]
async fn a_table_takes_one_run_at_a_time() {
    let world = World::on_v1().await;
    let lock = world.ledger().await.lock(world.table(), "a colleague's run").await.unwrap();
    let error = world.apply().await.unwrap_err();
    assert!(
        matches!(&error, Error::Ledger(LedgerError::Held { holder, .. }) if holder == "a colleague's run")
    );
    drop(lock);
    world.apply_until(Phase::Baseline).await;
}
