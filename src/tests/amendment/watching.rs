//! Samples after retirement, how much of the journal they read, and who may approve.

use rstest::rstest;

use super::ADD_A_COLUMN;
use crate::journal::{Check, Phase, failed};
use crate::ledger::{Event, Filter};
use crate::record::Record;
use crate::tests::estates;
use crate::tests::world::World;

async fn assert_healthy_after_retirement(world: &World) {
    world.finish().await;
    assert_eq!(world.observe().await.failing, []);
    let findings = world.controller().await.validate(world.table()).await.unwrap();
    assert_eq!(failed(&findings), [], "{findings:?}");
    assert!(findings.iter().any(|finding| finding.id == Check::READERS));
    assert_eq!(world.status().await.unwrap().activity, "finished");
}

#[tokio::test]
#[ignore = "slow"]
async fn a_retired_table_is_sampled_and_validated_without_v1() {
    let estate = estates::plain().governed().planning("rename_aside: [_IS_DUPLICATE]");
    let world = World::migrated_from(&estate).await;
    assert_healthy_after_retirement(&world).await;

    world
        .sql("GRANT SELECT ON VIEW ORDERS TO ROLE SYSADMIN; COMMENT ON VIEW ORDERS IS 'Edited'")
        .await;
    assert_eq!(world.observe().await.failing, []);
    world.sql(ADD_A_COLUMN).await;
    assert_eq!(world.observe().await.failing, [Check::SCHEMA]);
    assert_eq!(world.status().await.unwrap().activity, "unhealthy");
    world.waive(Check::SCHEMA).await.unwrap();
    assert_eq!(world.observe().await.failing, []);
    assert_eq!(world.state().await, Some(Phase::Retired));
}

#[tokio::test]
async fn a_retired_pipeline_is_sampled_and_validated() {
    let world = World::merged().await;
    world.land(4, "bolt", 41).await;
    world.pass_minutes(10).await;
    world.observe().await;
    assert_healthy_after_retirement(&world).await;
    world.sql("ALTER DYNAMIC TABLE STOCK_MERGED SUSPEND").await;
    assert_eq!(world.observe().await.failing, [Check::REFRESH]);
}

#[tokio::test]
#[ignore = "slow"]
async fn a_run_reads_no_more_entries_after_more_samples_validations_and_refusals() {
    let world = World::migrated().await;
    let (ledger, mut counts) = (world.ledger().await, Vec::new());
    let migration = ledger.migration(world.table()).await.unwrap().unwrap().id;
    for _ in 0..2 {
        world.observe().await;
        world.check(Check::READERS).await;
        world.sign_off().await.unwrap_err();
        counts.push(ledger.entries_to_replay(migration).await.unwrap().len());
    }
    assert_eq!(counts[0], counts[1]);
}

#[tokio::test]
#[ignore = "slow"]
async fn a_waiver_that_a_sample_has_ended_stays_ended_after_later_samples() {
    let world = World::migrated().await;
    let rename = |from, to| format!("ALTER TABLE ORDERS_{from} RENAME TO ORDERS_{to}");
    let hide_the_raw_table = async || drop(world.sql(&rename("RAW", "AWAY")).await);
    hide_the_raw_table().await;
    world.observe().await;
    world.waive(Check::SCHEMA).await.unwrap();
    world.observe().await;
    world.sql(&rename("AWAY", "RAW")).await;
    world.observe().await;

    let ledger = world.ledger().await;
    let migration = ledger.migration(world.table()).await.unwrap().unwrap().id;
    let replay = crate::engine::Replay::read(&ledger, migration, &world.plan.kind.rules).await;
    assert!(replay.unwrap().waiver(Check::SCHEMA).is_none());
}

#[rstest]
#[case::listed("approvers: [sandbox, other]", true)]
#[case::unlisted("approvers: [other]", false)]
#[tokio::test]
#[ignore = "slow"]
async fn only_an_approver_waives_signs_off_or_changes_the_approvers(
    #[case] key: &str,
    #[case] is_allowed: bool,
) {
    let mut world = World::migrated_from(&estates::plain().planning(key)).await;
    world.sql("GRANT SELECT ON VIEW ORDERS TO ROLE SYSADMIN").await;
    world.pass_days(8).await;
    world.observe().await;
    let mut results = vec![world.waive(Check::DRIFT).await, world.sign_off().await];
    let record = Record::read(&world.ledger().await, Filter::default(), None).await.unwrap();
    assert_eq!(record.markdown().contains("only SANDBOX waived or signed off"), is_allowed);
    world.amend_plan("approvers: [sandbox]");
    results.push(world.apply().await);

    let refusals = results.into_iter().filter_map(Result::err).map(|error| error.to_string());
    let refusals = refusals.filter(|text| text.contains("approvers (OTHER) may")).count();
    assert_eq!(refusals, if is_allowed { 0 } else { 3 });
    let is_signed = world.entries().await.iter().any(|it| it.record.event == Event::SignOff);
    assert_eq!(is_signed, is_allowed);
}

#[tokio::test]
async fn a_rollback_is_no_way_round_the_approvers() {
    let mut world = World::migrated().await;
    world.amend_plan("approvers: [other]");
    world.apply().await.unwrap();
    let refusal = world.rollback().await.unwrap_err().to_string();
    assert!(refusal.contains("approvers (OTHER) may roll back"), "{refusal}");
}
