//! Health samples, and the gates that rest on them.

use rstest::rstest;

use super::estates;
use super::world::World;
use crate::error::Error;
use crate::journal::{Check, Phase, failed};
use crate::kinds::dedup;
use crate::ledger::Halt;

async fn halt(world: &World) -> Option<Halt> {
    world.ledger().await.migration(world.table()).await.unwrap().unwrap().standing.halt
}

#[rstest]
#[case::suspended("ALTER DYNAMIC TABLE ORDERS_WINNERS SUSPEND", &[Check::REFRESH], "not scheduled")]
#[case::v1_resumed("ALTER TASK ORDERS_DEDUP_TASK RESUME", &[Check::REFRESH], "V1's task")]
#[case::paused("ALTER PIPE ORDERS_PIPE SET PIPE_EXECUTION_PAUSED = TRUE", &[Check::PIPE], "PAUSED")]
#[case::lag_changed("ALTER DYNAMIC TABLE ORDERS_WINNERS SET TARGET_LAG = '1 hour'", &[Check::DRIFT], "1 hour")]
#[case::column_added("ALTER TABLE ORDERS_RAW ADD COLUMN EXTRA INT", &[Check::SCHEMA, Check::DRIFT], "\n    + ORDERS_RAW has the column EXTRA")]
#[case::pipe_granted("GRANT OPERATE ON PIPE ORDERS_PIPE TO ROLE ANALYST", &[Check::DRIFT], "OPERATE")]
#[case::reader_lost("REVOKE SELECT ON VIEW ORDERS FROM ROLE ANALYST", &[Check::READERS, Check::DRIFT], "\n    - ORDERS grants SELECT to ROLE ANALYST")]
#[case::raw_exposed("GRANT SELECT ON TABLE ORDERS_RAW TO ROLE ANALYST", &[Check::INTERNALS_DENIED, Check::DRIFT], "ORDERS_RAW")]
#[case::dropped("DROP DYNAMIC TABLE ORDERS_WINNERS", &[Check::UNIQUE_KEYS, Check::REFRESH, Check::READERS, Check::DRIFT], "could not run")]
#[tokio::test]
async fn a_sample_names_each_fault(
    #[case] fault: &str,
    #[case] ids: &[Check],
    #[case] named: &str,
) {
    let world = World::migrated().await;
    world.sql(fault).await;
    let observation = world.observe().await;
    let checks = &observation.sample.checks;
    assert_eq!(failed(checks), ids);
    assert!(checks.iter().any(|check| check.detail.contains(named)), "{checks:#?}");
    assert!(!observation.sample.healthy && matches!(halt(&world).await, Some(Halt::Unhealthy(_))));
}

#[tokio::test]
async fn a_table_that_has_fallen_behind_is_unhealthy_until_it_catches_up() {
    let world = World::migrated().await;
    world.sql("ALTER DYNAMIC TABLE ORDERS_WINNERS SUSPEND").await;
    world.pass_days(1).await;
    assert!(
        world
            .observe()
            .await
            .sample
            .checks
            .iter()
            .any(|it| it.detail.contains("twice its target lag"))
    );
    world.sql("ALTER DYNAMIC TABLE ORDERS_WINNERS RESUME").await;
    assert!(world.observe().await.sample.healthy);
    assert_eq!(halt(&world).await, None);
}

#[tokio::test]
async fn a_waiver_of_drift_covers_no_later_change() {
    let world = World::migrated().await;
    world.sql("GRANT REFERENCES ON VIEW ORDERS TO ROLE ANALYST").await;
    assert!(!world.observe().await.sample.healthy);
    world.waive(Check::DRIFT).await.unwrap();
    assert!(world.observe().await.sample.healthy);
    world.sql("GRANT REFERENCES ON VIEW ORDERS TO ROLE FINANCE").await;
    assert!(!world.observe().await.sample.healthy);
}

#[tokio::test]
async fn a_change_to_frozen_history_is_found() {
    let world = World::build(&estates::plain().planning("mechanism: hist_live")).await;
    world.apply().await.unwrap();
    world.stage_folder("late");
    assert!(world.observe().await.sample.healthy);
    world.sql("UPDATE ORDERS_HIST SET AMOUNT = AMOUNT + 1 WHERE ORDER_ID = 1").await;
    assert_eq!(failed(&world.observe().await.sample.checks), [dedup::check::FROZEN_HISTORY]);
}

#[tokio::test]
async fn the_stream_counts_down_and_a_stale_one_only_warns() {
    let world = World::migrated().await;
    for (days, left, warning) in [(0, 13, None), (12, 1, Some("soon")), (3, 0, Some("is stale"))] {
        world.pass_days(days).await;
        let observation = world.observe().await;
        assert!(observation.sample.healthy);
        assert_eq!(observation.sample.stream.unwrap().days_left, left);
        let warnings = observation.sample.warnings.concat();
        assert!(warning.map_or(warnings.is_empty(), |text| warnings.contains(text)), "{warnings}");
    }
    world.sign_off().await.unwrap();
}

#[rstest]
#[case("13 days", false)]
#[case("15 days", true)]
#[tokio::test]
async fn plan_warns_when_the_window_outlasts_the_stream(#[case] window: &str, #[case] warns: bool) {
    let mut world = World::on_v1().await;
    world.amend_plan(&format!("observe: {window}"));
    let notes = world.preview().await.preconditions;
    assert_eq!(notes.iter().any(|note| note.text.contains("outlasts")), warns);
}

#[tokio::test]
async fn retiring_early_unsigned_or_unhealthy_is_refused() {
    let world = World::migrated().await;
    let refused = |result, saying| matches!(result, Err(why @ Error::Gate(_)) if why.to_string().contains(saying));
    let unhealthy =
        |result| matches!(result, Err(Error::ChecksFailed(ids)) if ids == [Check::REFRESH]);
    let (harm, mend) =
        ("ALTER DYNAMIC TABLE ORDERS_WINNERS SUSPEND", "ALTER DYNAMIC TABLE ORDERS_WINNERS RESUME");

    world.pass_days(6).await;
    assert!(refused(world.sign_off().await, "lasts until"));
    world.pass_days(1).await;
    assert!(world.observe().await.window_is_over);
    assert!(refused(world.retire().await, "not signed off"));
    world.sql(harm).await;
    assert!(unhealthy(world.sign_off().await));
    world.sql(mend).await;
    world.sign_off().await.unwrap();
    world.sql(harm).await;
    assert!(unhealthy(world.retire().await));
    assert_eq!(world.state().await, Some(Phase::Observe));

    world.sql(mend).await;
    world.retire().await.unwrap();
    assert!(refused(world.rollback().await, "retired"));
}

#[tokio::test]
async fn a_healthy_sample_does_not_make_up_for_a_failed_validation() {
    let world = World::migrated().await;
    world.pass_days(7).await;
    world.sql("UPDATE ORDERS_V1_ORACLE SET AMOUNT = 0").await;
    world.check(dedup::check::ORACLE).await;
    assert!(world.observe().await.sample.healthy);
    assert!(matches!(halt(&world).await, Some(Halt::Blocked(_))));
    assert!(
        matches!(world.sign_off().await, Err(Error::ChecksFailed(ids)) if ids == [dedup::check::ORACLE])
    );
}
