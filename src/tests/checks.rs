//! Every check fails when its fault is planted, and a waiver covers only what was seen.

use std::sync::Arc;

use rstest::rstest;

use super::estates;
use super::tap::Meddle;
use super::world::{World, stopped_by};
use crate::error::Error;
use crate::journal::{Check, Phase, Status};
use crate::kinds::dedup;

const COLUMNS: &str = "_ID, ORDER_ID, STATUS, AMOUNT, NOTE, _SOURCE_AT_LTZ_OLD, _FILENAME, _FILE_ROW_NUMBER, _INGESTED_AT, \
                       FALSE AS _IS_DUPLICATE, _DEDUP_FINISHED_AT, _SOURCE_AT_LTZ";

/// Replaces the view by one with `old` changed to `new` in its select list, and `tail` added.
fn view(old: &str, new: &str, tail: &str) -> String {
    let columns = COLUMNS.replacen(old, new, 1);
    format!(
        "CREATE OR REPLACE VIEW ORDERS COPY GRANTS COMMENT = 'One row per order event' AS SELECT {columns} FROM ORDERS_WINNERS {tail}"
    )
}

fn twice() -> String {
    format!("UNION ALL SELECT {COLUMNS} FROM ORDERS_WINNERS WHERE ORDER_ID = 2")
}

#[tokio::test]
async fn every_check_passes_where_there_is_no_fault() {
    let world = World::migrated().await;
    world.sql(&view("", "", "")).await;
    let findings = world.controller().await.validate(world.table()).await.unwrap();
    assert_eq!(findings.len(), 14);
    let moot = [dedup::check::LEGACY, Check::GOVERNANCE, Check::DEPENDANTS];
    for finding in findings.iter().filter(|finding| !moot.contains(&finding.id)) {
        assert_eq!(finding.status, Status::Passed, "{finding:?}");
        assert!(!finding.evidence.is_null(), "{finding:?}");
    }
}

#[rstest]
#[case::a_row_is_missing(Check::ROW_COUNT, view("", "", "WHERE ORDER_ID <> 2"), "rows too few: 1")]
#[case::a_row_is_extra(Check::ROW_COUNT, view("", "", &twice()), "rows too many: 1")]
#[case::both_sides_are_empty(
    Check::ROW_COUNT,
    "DELETE FROM ORDERS_RAW; ALTER DYNAMIC TABLE ORDERS_WINNERS REFRESH",
    "no rows"
)]
#[case::a_key_is_shown_twice(Check::UNIQUE_KEYS, view("", "", &twice()), "more than once: 1")]
#[case::a_type_differs(
    Check::COLUMNS,
    view("AMOUNT", "AMOUNT::FLOAT AS AMOUNT", ""),
    "was AMOUNT NUMBER(12,2) and is AMOUNT FLOAT"
)]
#[case::the_order_differs(
    Check::COLUMNS,
    view("_ID, ORDER_ID", "ORDER_ID, _ID", ""),
    "column 1 was _ID"
)]
#[case::the_comment_is_lost(Check::COLUMNS, view("", "", "").replace("One row", "A row"), "comment has changed")]
#[case::the_flag_is_true(Check::COLUMNS, view("FALSE", "TRUE", ""), "IS DISTINCT FROM FALSE: 7")]
#[case::finished_at_is_null(
    Check::COLUMNS,
    view("_DEDUP_FINISHED_AT", "NULL::TIMESTAMP_LTZ AS _DEDUP_FINISHED_AT", ""),
    "IS NULL: 7"
)]
#[case::one_cell_differs(
    Check::DIFFERENCE,
    view("NOTE", "IFF(ORDER_ID = 5, '', NOTE) AS NOTE", ""),
    "view lacks: 1"
)]
#[case::a_row_is_repeated(Check::DIFFERENCE, view("", "", &twice()), "no winner: 1")]
#[case::finished_at_moves(
    Check::DIFFERENCE,
    view("_DEDUP_FINISHED_AT", "CURRENT_TIMESTAMP() AS _DEDUP_FINISHED_AT", ""),
    "view lacks: 7"
)]
#[case::v1_kept_another_value(
    dedup::check::ORACLE,
    "UPDATE ORDERS_V1_ORACLE SET AMOUNT = 1 WHERE ORDER_ID = 2",
    "another reason: 1"
)]
#[case::a_key_is_lost(
    dedup::check::ORACLE,
    "DELETE FROM ORDERS_RAW WHERE ORDER_ID = 5; ALTER DYNAMIC TABLE ORDERS_WINNERS REFRESH",
    "another reason: 1"
)]
#[case::the_oracle_is_empty(dedup::check::ORACLE, "DELETE FROM ORDERS_V1_ORACLE", "compared 0")]
#[case::the_oracle_is_gone(dedup::check::ORACLE, "DROP TABLE ORDERS_V1_ORACLE", "is gone")]
#[case::the_oracle_is_the_view(
    dedup::check::ORACLE,
    "DROP TABLE ORDERS_V1_ORACLE; CREATE VIEW ORDERS_V1_ORACLE AS SELECT * FROM ORDERS",
    "could not run"
)]
#[case::refreshes_are_off(
    Check::REFRESH,
    "ALTER DYNAMIC TABLE ORDERS_WINNERS SUSPEND",
    "not scheduled"
)]
#[case::v1_runs_too(Check::REFRESH, "ALTER TASK ORDERS_DEDUP_TASK RESUME", "running beside it")]
#[case::refreshes_are_full(
    Check::REFRESH,
    "CREATE OR REPLACE DYNAMIC TABLE ORDERS_WINNERS TARGET_LAG = '5 minutes' WAREHOUSE = LOAD_WH REFRESH_MODE = FULL AS SELECT * FROM ORDERS_RAW",
    "incrementally"
)]
#[case::a_reader_is_locked_out(
    Check::READERS,
    "REVOKE USAGE ON SCHEMA SHOP.SALES FROM ROLE ANALYST",
    "ANALYST cannot read"
)]
#[case::a_grant_option_is_lost(
    Check::READERS,
    "REVOKE GRANT OPTION FOR SELECT ON VIEW ORDERS FROM ROLE FINANCE",
    "with the grant option"
)]
#[case::a_reader_holds_raw(
    Check::INTERNALS_DENIED,
    "GRANT SELECT ON TABLE ORDERS_RAW TO ROLE ANALYST",
    "ANALYST is not denied ORDERS_RAW"
)]
#[case::a_reader_inherits(
    Check::INTERNALS_DENIED,
    "USE ROLE ACCOUNTADMIN; GRANT ROLE LOADER TO ROLE FINANCE",
    "FINANCE is not denied ORDERS_WINNERS"
)]
#[case::the_pipe_is_paused(
    Check::PIPE,
    "ALTER PIPE ORDERS_PIPE SET PIPE_EXECUTION_PAUSED = TRUE",
    "not running"
)]
#[case::the_pipe_is_gone(Check::PIPE, "DROP PIPE ORDERS_PIPE", "no pipe; run `CREATE PIPE")]
#[case::the_query_fails(Check::UNIQUE_KEYS, "DROP DYNAMIC TABLE ORDERS_WINNERS", "could not run")]
#[tokio::test]
async fn a_planted_fault_fails_its_check(
    #[case] id: Check,
    #[case] fault: String,
    #[case] detail: &str,
) {
    let world = World::migrated().await;
    world.sql(&fault).await;
    let finding = world.check(id).await;
    assert_eq!(finding.status, Status::Failed, "{finding:?}");
    assert!(finding.detail.contains(detail), "{}", finding.detail);
}

#[rstest]
#[case("UPDATE ORDERS SET _IS_DUPLICATE = FALSE WHERE ORDER_ID = 2", "more than one survivor: 1")]
#[case("UPDATE ORDERS SET _IS_DUPLICATE = TRUE WHERE ORDER_ID = 5", "no survivor: 1")]
#[case(
    "UPDATE ORDERS SET _IS_DUPLICATE = NOT _IS_DUPLICATE WHERE ORDER_ID = 2",
    "ingested after the survivor: 1"
)]
#[case("DELETE FROM ORDERS", "the table is empty")]
#[tokio::test]
async fn unsound_flags_stop_the_run_before_any_change(#[case] fault: &str, #[case] detail: &str) {
    let world = World::on_v1().await;
    world.sql(fault).await;
    assert!(
        matches!(world.apply().await, Err(Error::ChecksFailed(failed)) if failed == [dedup::check::V1_INVARIANTS])
    );
    let entries = world.entries().await;
    assert!(entries.iter().all(|entry| entry.record.sql.is_none()));
    assert!(
        entries.iter().any(|entry| entry.record.summary.contains(detail)),
        "no entry says `{detail}`"
    );
}

#[tokio::test]
async fn a_file_that_fails_to_load_fails_the_pipe_check_and_leaves_no_value_in_the_journal() {
    let world = World::migrated().await;
    world.stage("orders_20270101_0000.csv", "8,2027-01-01T00:00:00Z,placed,top-secret,\n");
    assert!(world.check(Check::PIPE).await.detail.contains("failed to load: 1"));
    world.sql(&view("NOTE", "IFF(NOTE = 'café', NOTE::NUMBER::VARCHAR, NOTE) AS NOTE", "")).await;
    assert!(world.check(Check::DIFFERENCE).await.detail.contains("could not run"));
    let journal = serde_json::to_string(&world.entries().await).unwrap();
    assert!(!journal.contains("top-secret") && !journal.contains("café"));
}

#[tokio::test]
async fn a_read_that_got_dearer_than_the_plan_allows_fails_read_cost() {
    let mut world = World::on_v1().await;
    world.amend_plan("read_cost: {max_ratio: 2.5, reads: [SELECT SUM(AMOUNT) FROM orders]}");
    world.apply().await.unwrap();
    let finding = world.check(Check::READ_COST).await;
    let reads = finding.evidence["reads"].as_array().unwrap();
    let names: Vec<_> = reads.iter().map(|read| read["read"].as_str().unwrap()).collect();
    assert_eq!(names, ["full scan", "key look-up", "recent range", "the plan's read 1"]);
    assert!(reads.iter().all(|read| read["before"]["bytes"].as_u64() > Some(0)
        && read["after"]["bytes"].as_u64() > Some(0)));

    world.sql("CREATE TABLE BALLAST AS SELECT UUID_STRING() || UUID_STRING() AS U FROM TABLE(GENERATOR(ROWCOUNT => 45000))").await;
    world.sql(&view("", "", "WHERE (SELECT MAX(U) FROM BALLAST) IS NOT NULL")).await;
    let finding = world.check(Check::READ_COST).await;
    assert_eq!(finding.status, Status::Failed);
    assert!(
        finding.detail.contains("key look-up costs over 2.5 times what it did"),
        "{}",
        finding.detail
    );
}

#[tokio::test]
async fn a_file_lost_with_a_queue_fails_the_pipe_check() {
    let world = World::migrated().await;
    let ddl = world.lines("ALTER PIPE ORDERS_PIPE SET PIPE_EXECUTION_PAUSED = TRUE; SELECT GET_DDL('PIPE', 'ORDERS_PIPE')").await;
    world.stage_folder("late");
    world.sql(&ddl[0]).await;
    world.pass_minutes(11).await;
    assert!(world.check(Check::PIPE).await.detail.contains("has not loaded: 2"));
}

#[tokio::test]
async fn rows_that_the_dynamic_table_has_not_seen_yet_are_no_fault() {
    let world = World::migrated().await;
    world.stage_folder("late");
    assert_eq!(world.check(Check::DIFFERENCE).await.status, Status::Passed);
    // The refresh lands after the data timestamp is read, and before the comparison.
    let world = Arc::new(world);
    let controller =
        Meddle::controller(&world, "AS CUTOVER_SIDE", "ALTER DYNAMIC TABLE ORDERS_WINNERS REFRESH")
            .await;
    let findings = controller.validate(world.table()).await.unwrap();
    assert!(findings.iter().all(|finding| finding.status != Status::Failed), "{findings:?}");
    assert!(findings[0].detail.starts_with("10 rows in the view"));
}

#[tokio::test]
async fn a_reordered_key_stops_the_run_until_it_is_waived_and_a_worse_finding_fails_again() {
    let world = World::on_v1().await;
    world.stage_folder("late");
    world.run_v1().await;
    assert_eq!(
        world.lines("SELECT SUM(AMOUNT) FROM ORDERS WHERE NOT _IS_DUPLICATE").await,
        ["234.23"]
    );
    assert_eq!(stopped_by(world.apply().await), [dedup::check::ORACLE, dedup::check::ORDER]);
    let finding = world.check(dedup::check::ORACLE).await;
    assert!(finding.detail.contains("from an older file: 1;"), "{}", finding.detail);

    world.waive(dedup::check::ORACLE).await.unwrap();
    world.resume().await.unwrap();
    assert_eq!(world.state().await, Some(Phase::Observe));
    assert_eq!(world.check(dedup::check::ORACLE).await.status, Status::Waived);
    world.sql("UPDATE ORDERS_V1_ORACLE SET AMOUNT = 1 WHERE ORDER_ID = 7").await;
    assert_eq!(world.check(dedup::check::ORACLE).await.status, Status::Failed);
}

#[tokio::test]
async fn a_waiver_needs_a_finding_unless_it_spares_the_full_comparison() {
    let world = World::on_v1().await;
    world.apply_until(dedup::phase::BUILD).await;
    for check in [Check::ROW_COUNT, Check::UNIQUE_KEYS, Check::COLUMNS, dedup::check::LEGACY] {
        assert!(matches!(world.waive(check).await, Err(Error::Gate(_))), "{check}");
    }
    world.waive(Check::DIFFERENCE).await.unwrap();
    let findings = world.controller().await.validate(world.table()).await.unwrap();
    let statuses: Vec<_> = findings
        .iter()
        .filter(|finding| finding.status != Status::Passed && finding.id != dedup::check::LEGACY)
        .map(|finding| (finding.id, finding.status))
        .collect();
    assert_eq!(
        statuses,
        [
            (Check::DIFFERENCE, Status::Waived),
            (Check::GOVERNANCE, Status::NotApplicable),
            (Check::DEPENDANTS, Status::NotApplicable),
            (Check::INTERNALS_DENIED, Status::NotApplicable),
            (Check::READ_COST, Status::NotApplicable)
        ]
    );
}

#[tokio::test]
async fn without_a_flag_keys_with_several_rows_need_a_waiver() {
    let world = World::build(&estates::without_a_flag()).await;
    assert!(
        matches!(world.apply().await, Err(Error::ChecksFailed(failed)) if failed == [dedup::check::ORACLE])
    );
    world.waive(dedup::check::ORACLE).await.unwrap();
    world.stage(
        "orders_20261201_0000.csv",
        "7,2026-11-01T00:00:00Z,placed,0.00,\n".repeat(2).as_str(),
    );
    world.resume().await.unwrap();
    assert_eq!(world.lines("SELECT COUNT(*), SUM(AMOUNT) FROM ORDERS").await, ["8|243.23"]);
    assert_eq!(world.sql("SELECT * FROM ORDERS").await.columns.len(), 11);
    assert_eq!(world.check(dedup::check::ORACLE).await.status, Status::Waived);
}
