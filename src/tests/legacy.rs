//! The `legacy` check, against a second sandbox.

use rstest::rstest;

use super::estates;
use super::world::World;
use crate::error::Error;
use crate::journal::{Finding, Status};
use crate::kinds::dedup;

/// A migrated table, and its twin on V1 in another account. Both have a newest day, the 4th.
async fn accounts() -> (World, World) {
    let (mut here, there) = (World::on_v1().await, World::build(&estates::plain()).await);
    for world in [&here, &there] {
        world.stage("orders_20261104_0900.csv", "50,2026-11-04T00:00:00Z,placed,1.00,\n");
        world.run_v1().await;
    }
    // Each account gives out its own ids, and has its own folders.
    there.sql("UPDATE ORDERS SET _ID = _ID + 500, _FILENAME = 'old/' || _FILENAME").await;
    here.amend_plan("legacy: {connection: old_account}");
    here.neighbour = Some(there.sandbox.clone());
    here.apply().await.unwrap();
    (here, there)
}

async fn legacy(world: &World) -> Finding {
    world.refresh().await;
    world.check(dedup::check::LEGACY).await
}

#[tokio::test]
async fn equal_days_pass_and_the_days_left_out_are_named() {
    let (here, there) = accounts().await;
    let finding = legacy(&here).await;
    assert_eq!(finding.status, Status::Passed);
    assert!(finding.detail.starts_with("compared 7 rows in 3 days"), "{}", finding.detail);
    assert!(finding.detail.ends_with("still loading: 20261104"), "{}", finding.detail);

    there.sql("UPDATE ORDERS SET _IS_DUPLICATE = NULL WHERE CONTAINS(_FILENAME, '20261103')").await;
    let finding = legacy(&here).await;
    assert_eq!(finding.status, Status::Passed, "{}", finding.detail);
    assert!(finding.detail.ends_with("still loading: 20261103, 20261104"), "{}", finding.detail);
}

#[rstest]
#[tokio::test]
#[ignore = "slow"]
async fn a_correction_that_only_one_side_has_yet_is_no_fault(
    #[values(true, false)] we_are_ahead: bool,
) {
    let (here, there) = accounts().await;
    let key = here.lines("SELECT _SOURCE_AT_LTZ FROM ORDERS WHERE ORDER_ID = 5").await.remove(0);
    let ahead = if we_are_ahead { &here } else { &there };
    ahead.stage("orders_20261105_0900.csv", &format!("5,{key},corrected,9.00,\n"));
    there.run_v1().await;
    let finding = legacy(&here).await;
    assert_eq!(finding.status, Status::Passed, "{}", finding.detail);
    assert!(finding.detail.ends_with("still loading: 20261104, 20261105"), "{}", finding.detail);
}

#[rstest]
#[case::a_missing_day(
    "DELETE FROM ORDERS WHERE CONTAINS(_FILENAME, '20261102')",
    "days that the legacy table lacks: 1 (20261102)",
    "only in the view"
)]
#[case::an_extra_day(
    "INSERT INTO ORDERS (ORDER_ID, _FILENAME, _FILE_ROW_NUMBER, _INGESTED_AT, _IS_DUPLICATE) VALUES (60, 'orders_20261001.csv', 1, '2026-10-01', FALSE)",
    "days that only the legacy table has: 1 (20261001)",
    "ORDER_ID = '60', _SOURCE_AT_LTZ = NULL: only in legacy"
)]
#[case::a_missing_key(
    "UPDATE ORDERS SET _IS_DUPLICATE = TRUE WHERE ORDER_ID = 5",
    "days with other keys: 1",
    "ORDER_ID = '5'"
)]
#[case::another_file(
    "UPDATE ORDERS SET _FILENAME = REPLACE(_FILENAME, '0900', '0800') WHERE ORDER_ID = 5",
    "the same key from another file or row: 1",
    "_FILENAME is 'orders_2026110"
)]
#[case::another_row(
    "UPDATE ORDERS SET _FILE_ROW_NUMBER = 99 WHERE ORDER_ID = 5",
    "another file or row: 1",
    "and '99' in legacy"
)]
#[case::one_cell(
    "UPDATE ORDERS SET NOTE = 'top-secret' WHERE ORDER_ID = 5",
    "another payload: 1",
    "and 'top-secret' in legacy"
)]
#[case::nothing_there(
    "DELETE FROM ORDERS",
    "days that the legacy table lacks: 4",
    "only in the view"
)]
#[tokio::test]
#[ignore = "slow"]
async fn a_planted_fault_is_located(
    #[case] fault: &str,
    #[case] detail: &str,
    #[case] sample: &str,
) {
    let (here, there) = accounts().await;
    there.sql(fault).await;
    let finding = here.check(dedup::check::LEGACY).await;
    assert_eq!(finding.status, Status::Failed);
    assert!(finding.detail.contains(detail), "{}", finding.detail);
    let shown = here.samples.lock().unwrap().join("\n");
    assert!(shown.contains(sample), "{shown}");
    assert!(!serde_json::to_string(&here.entries().await).unwrap().contains("top-secret"));
}

#[tokio::test]
async fn a_legacy_account_that_is_gone_fails_the_check_and_can_be_waived() {
    let (mut here, _there) = accounts().await;
    here.neighbour = None;
    assert!(legacy(&here).await.detail.contains("`old_account` cannot be used"));
    here.waive(dedup::check::LEGACY).await.unwrap();
    assert_eq!(legacy(&here).await.status, Status::Waived);
}

#[rstest]
#[case("DROP TABLE ORDERS", "does not exist in `old_account`")]
#[case("ALTER TABLE ORDERS DROP COLUMN NOTE", "lacks NOTE VARCHAR")]
#[tokio::test]
async fn a_legacy_table_that_cannot_be_compared_is_refused_before_any_change(
    #[case] fault: &str,
    #[case] cause: &str,
) {
    let (mut here, there) = (World::on_v1().await, World::build(&estates::plain()).await);
    there.sql(fault).await;
    here.amend_plan("legacy: {connection: old_account}");
    here.neighbour = Some(there.sandbox.clone());
    assert!(matches!(here.apply().await, Err(Error::Gate(why)) if why.to_string().contains(cause)));
    here.neighbour = Some(here.sandbox.clone());
    assert!(
        matches!(here.apply().await, Err(Error::Gate(why)) if why.to_string().contains("compared with itself"))
    );
    assert_eq!(here.state().await, None);
}

#[tokio::test]
async fn a_pattern_that_finds_no_day_does_not_pass() {
    let (mut here, there) = (World::on_v1().await, World::build(&estates::plain()).await);
    here.amend_plan(r"legacy: {connection: old_account, day_pattern: '\d{4}-\d\d-\d\d'}");
    here.neighbour = Some(there.sandbox.clone());
    assert!(
        matches!(here.apply().await, Err(Error::ChecksFailed(failed)) if failed == [dedup::check::LEGACY])
    );
}
