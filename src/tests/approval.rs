//! `--approve` runs what the reviewer saw, and nothing else.

use rstest::rstest;

use super::estates::{self, Estate};
use super::world::{World, yes};
use crate::controller::ApplyOptions;
use crate::error::{Error, Gate, Result};
use crate::journal::Phase;
use crate::kinds::dedup;

async fn digest(world: &World) -> String {
    world.preview().await.work.unwrap().digest
}

async fn apply(world: &World, digest: &str, until: Option<Phase>) -> Result<()> {
    let options = ApplyOptions { until, again: false, approved: vec![digest.to_owned()] };
    world.controller().await.apply(&world.plan, options, &yes).await
}

#[rstest]
#[case::intricate(estates::intricate())]
#[case::behind_a_view(estates::behind_a_view().planning("mechanism: hist_live"))]
#[tokio::test]
async fn an_approval_outlasts_loads_and_covers_every_statement(#[case] estate: Estate) {
    let world = World::build(&estate).await;
    let digest = digest(&world).await;
    world.stage("2026/orders_20261201.csv", "50,2026-12-01T00:00:00Z,placed,1.00,\n");
    apply(&world, &digest, Some(Phase::Suspend)).await.unwrap();
    // The paused pipe misses this file, so it is loaded by a statement with placeholders.
    world.sql("ALTER PIPE ORDERS_PIPE SET PIPE_EXECUTION_PAUSED = TRUE").await;
    world.stage("2026/orders_20261202.csv", "51,2026-12-02T00:00:00Z,placed,1.00,\n");
    apply(&world, &digest, None).await.unwrap();
    assert_eq!(world.state().await, Some(Phase::Observe));
    assert_eq!(world.entries().await[0].record.detail["approval"], digest);
}

#[rstest]
#[case::grant("GRANT INSERT ON TABLE ORDERS TO ROLE ANALYST")]
#[case::column("ALTER TABLE ORDERS ADD COLUMN EXTRA INT")]
#[case::task("ALTER TASK ORDERS_DEDUP_TASK SUSPEND")]
#[case::pipe("REVOKE MONITOR ON PIPE ORDERS_PIPE FROM ROLE FINANCE")]
#[tokio::test]
async fn a_change_since_the_review_refuses_the_start(#[case] change: &str) {
    let world = World::on_v1().await;
    let digest = digest(&world).await;
    world.sql(change).await;
    let error = apply(&world, &digest, None).await.unwrap_err();
    assert!(matches!(&error, Error::Gate(Gate::NotApproved)), "{error}");
    assert_eq!(world.state().await, None);
}

#[rstest]
#[case::before_the_rename(
    Phase::Suspend,
    "REVOKE MONITOR ON PIPE ORDERS_PIPE FROM ROLE FINANCE",
    "MONITOR"
)]
#[case::needing_new_sql(
    dedup::phase::BUILD,
    "GRANT REFERENCES ON TABLE ORDERS_RAW TO ROLE ANALYST",
    "REVOKE REFERENCES"
)]
#[tokio::test]
async fn a_change_part_way_stops_the_run_until_the_operator_vouches_for_it(
    #[case] until: Phase,
    #[case] change: &str,
    #[case] named: &str,
) {
    let world = World::on_v1().await;
    apply(&world, &digest(&world).await, Some(until)).await.unwrap();
    world.sql(change).await;
    let error = world.resume().await.unwrap_err();
    assert!(matches!(&error, Error::Refused(why) if why.to_string().contains(named)), "{error}");

    world.apply().await.unwrap();
    let entries = world.entries().await;
    assert!(entries.iter().any(|entry| entry.record.summary == "going on without the approval"));
}
