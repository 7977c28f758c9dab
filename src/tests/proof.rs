//! P10: readers are switched only to rows that have passed their checks or been waived.

use std::sync::Arc;

use rstest::rstest;

use super::estates::{self, Estate};
use super::promises;
use super::tap::Meddle;
use super::world::{World, stopped_by};
use crate::error::Error;
use crate::journal::{Check, Phase, Status};
use crate::kinds::dedup;
use crate::kinds::dedup::check::{ORACLE, ORDER};
use crate::ledger::Event;

const RELOAD: &str = "5,2026-11-03T06:00:00Z,paid,5.00,\n";

/// Each file is loaded and flagged an hour after the one before, and has one row of the given order.
pub async fn loaded_in_turn(files: &[(&str, u32)]) -> World {
    let world = World::bare(&estates::plain()).await;
    for (amount, (name, order)) in (1..).zip(files) {
        world.stage(name, &format!("{order},2026-11-01,placed,{amount},\n"));
        world.run_v1().await;
        world.pass_minutes(60).await;
    }
    world
}

async fn total(world: &World) -> Vec<String> {
    let query = "SELECT SUM(AMOUNT) FROM SHOP.SALES.ORDERS WHERE NOT _IS_DUPLICATE";
    world.as_role("ANALYST", query).await.unwrap().lines()
}

async fn findings_of(world: &World, check: Check) -> Vec<String> {
    let entries = world.entries().await.into_iter().map(|entry| entry.record);
    let findings =
        entries.filter(|it| it.event == Event::Check && it.detail["id"] == check.to_string());
    findings.map(|entry| format!("{} {}", entry.phase, entry.summary)).collect()
}

#[rstest]
#[case::spark(&[("part-f3.csv", 1), ("part-0a.csv", 1)], &[ORACLE, ORDER])]
#[case::dms(&[("LOAD01.csv", 1), ("20261102.csv", 2)], &[ORDER])]
#[case::folders(&[("dt=1/part-9.csv", 1), ("dt=2/part-0.csv", 2)], &[ORDER])]
#[case::long_ago(&[("b.csv", 1), ("a.csv", 1), ("c.csv", 2)], &[ORACLE])]
#[tokio::test]
#[ignore = "slow"]
async fn a_wrong_order_stops_the_run_before_any_change(
    #[case] files: &[(&str, u32)],
    #[case] failing: &[Check],
) {
    let mut world = loaded_in_turn(files).await;
    let before = total(&world).await;
    assert_eq!(stopped_by(world.apply().await), failing);
    assert_eq!(stopped_by(world.resume().await), failing);
    assert!(world.entries().await.iter().all(|entry| entry.record.sql.is_none()));
    let order = &findings_of(&world, ORDER).await[0];
    assert!(
        !failing.contains(&ORDER) || files.iter().all(|(name, _)| order.contains(name)),
        "{order}"
    );

    world.amend_plan("order_by: [_INGESTED_AT DESC, _ID DESC]");
    world.apply().await.unwrap();
    assert_eq!(total(&world).await, before);
}

#[rstest]
#[case::out_of_turn(&[&["7.csv"][..], &["6.csv"]], &[])]
#[case::beside_a_higher_one(&[&["1.csv", "6.csv"][..]], &[ORDER])]
#[case::just_after_a_higher_one(&[&["6.csv"][..], &["1.csv"]], &[ORDER])]
#[tokio::test]
async fn the_last_batch_is_held_against_the_files_before_it(
    #[case] loads: &[&[&str]],
    #[case] failing: &[Check],
) {
    let world = loaded_in_turn(&[("5.csv", 5)]).await;
    for files in loads {
        files
            .iter()
            .for_each(|name| world.stage(name, &format!("{},2026-11-01,placed,1,\n", &name[..1])));
        world.run_v1().await;
    }
    assert_eq!(stopped_by(world.apply().await), failing);
}

#[rstest]
#[case::by_its_own_name(2, ORDER)]
#[case::with_an_oracle_that_passed(2, ORACLE)]
#[case::with_an_oracle_that_failed(1, ORACLE)]
#[tokio::test]
#[ignore = "slow"]
async fn one_waiver_accepts_a_backfill_and_later_it_only_warns(
    #[case] order: u32,
    #[case] waived: Check,
) {
    let world = loaded_in_turn(&[("2026.csv", 1), ("2025.csv", order)]).await;
    assert!(stopped_by(world.apply().await).contains(&ORDER));
    world.waive(waived).await.unwrap();
    world.resume().await.unwrap();
    let observation = world.observe().await;
    assert!(observation.sample.healthy && observation.failing.is_empty());
    assert!(observation.sample.warnings.concat().contains("2025.csv loses to"));
}

#[tokio::test]
async fn waiving_an_oracle_that_has_passed_covers_nothing() {
    let world = World::migrated().await;
    world.waive(ORACLE).await.unwrap();
    world.sql("UPDATE ORDERS_V1_ORACLE SET AMOUNT = 1 WHERE ORDER_ID = 5").await;
    assert_eq!(world.check(ORACLE).await.status, Status::Failed);
}

#[rstest]
#[case::by_its_stream(estates::deleting())]
#[case::by_its_last_run(estates::deleting()
    .replacing("WHERE ORDER_ID IN (SELECT ORDER_ID FROM SHOP.SALES.ORDERS_STREAM)", "")
    .replacing("WHEN SYSTEM$STREAM_HAS_DATA('SHOP.SALES.ORDERS_STREAM')", "")
    .then("DROP STREAM SHOP.SALES.ORDERS_STREAM;")
    .planning("v1: {task: ORDERS_DEDUP_TASK}"))]
#[tokio::test]
#[ignore = "slow"]
async fn the_rows_that_a_deleting_v1_left_are_the_oracle(#[case] estate: Estate) {
    let mut world = World::build(&estate.planning("key: [ORDER_ID]")).await;
    world.sql("EXECUTE TASK ORDERS_DEDUP_TASK").await;
    assert_eq!(stopped_by(world.apply().await), [ORACLE]);

    // V1 has yet to delete the row that this supersedes, and that is no fault.
    world.stage("orders_2027.csv", RELOAD);
    world.amend_plan("key: [ORDER_ID, _SOURCE_AT_LTZ]");
    world.apply_until(dedup::phase::RAW).await;
    assert_eq!(world.lines("SELECT COUNT(*) FROM ORDERS").await, ["7"]);
    world.resume().await.unwrap();
    assert_eq!(world.lines("SELECT AMOUNT FROM ORDERS WHERE ORDER_ID = 5").await, ["5.00"]);
    assert_eq!(world.check(ORACLE).await.status, Status::Passed);
}

#[rstest]
#[case("key: [ORDER_ID, _SOURCE_AT_LTZ, STATUS]", "V1's code partitions by")]
#[case("order_by: [_INGESTED_AT ASC, _ID DESC]", "V1's code orders by")]
#[tokio::test]
async fn what_the_rows_that_v1_left_cannot_show_is_read_from_its_code(
    #[case] plan: &str,
    #[case] why: &str,
) {
    let world = World::build(&estates::deleting().planning(plan)).await;
    assert_eq!(stopped_by(world.apply().await), [ORACLE]);
    assert!(findings_of(&world, ORACLE).await[0].contains(why));
}

#[tokio::test]
async fn rows_that_only_look_like_survivors_are_no_fault_and_hide_no_wrong_key() {
    let estate = estates::plain().replacing(DEFAULT[0], DEFAULT[1]).planning("key: [ORDER_ID]");
    let mut world = World::build(&estate).await;
    world.stage("orders_2027.csv", RELOAD);
    assert_eq!(stopped_by(world.apply().await), [dedup::check::V1_INVARIANTS]);
    world.waive(dedup::check::V1_INVARIANTS).await.unwrap();
    assert_eq!(stopped_by(world.resume().await), [ORACLE]);
    world.amend_plan("key: [ORDER_ID, _SOURCE_AT_LTZ]");
    world.apply().await.unwrap();
}

#[tokio::test]
async fn an_order_that_fails_after_a_waiver_of_the_oracle_is_a_new_finding() {
    let world = loaded_in_turn(&[("b.csv", 1), ("a.csv", 1), ("c.csv", 2)]).await;
    assert_eq!(stopped_by(world.apply().await), [ORACLE]);
    world.waive(ORACLE).await.unwrap();
    world.stage("0.csv", "3,2026-11-01,placed,1,\n");
    assert_eq!(stopped_by(world.resume().await), [ORDER]);
}

#[tokio::test]
async fn a_file_that_shows_a_wrong_order_during_the_build_is_warned_of_before_the_switch() {
    let world = loaded_in_turn(&[("LOAD01.csv", 1), ("LOAD02.csv", 2)]).await;
    world.apply_until(dedup::phase::BUILD).await;
    world.stage("2026.csv", "1,2026-11-01,paid,9,\n");
    world.resume().await.unwrap();
    let mut entries = world.entries().await.into_iter().map(|entry| entry.record);
    assert!(entries.any(|it| it.phase == "view" && it.summary.contains("2026.csv loses to")));
}

#[rstest]
#[case("order_by: [STATUS DESC]", "must end in a unique column")]
#[case("order_by: [NO_SUCH(STATUS), _ID]", "NO_SUCH")]
#[tokio::test]
async fn the_order_is_tested_on_a_table_without_a_flag(#[case] order: &str, #[case] why: &str) {
    let refusals = World::build(&estates::without_a_flag().planning(order)).await.refusals().await;
    assert!(refusals.contains(why), "{refusals}");
}

#[rstest]
#[case::a_row_is_lost("v2", "DELETE FROM ORDERS_RAW WHERE ORDER_ID = 5", &[ORACLE])]
#[case::history_is_edited("hist_live", "UPDATE ORDERS_HIST SET AMOUNT = 0", &[Check::DIFFERENCE, ORACLE])]
#[case::ids_repeat("v3", "UPDATE ORDERS_RAW SET _ID = 1", &[Check::ROW_COUNT, Check::DIFFERENCE, ORACLE])]
#[case::refreshes_are_off("v2", "ALTER DYNAMIC TABLE ORDERS_WINNERS SUSPEND", &[Check::REFRESH])]
#[tokio::test]
#[ignore = "slow"]
async fn a_fault_in_the_build_switches_nobody_however_often_it_is_resumed(
    #[case] mechanism: &str,
    #[case] fault: &str,
    #[case] failing: &[Check],
) {
    let mut world = World::on_v1().await;
    world.amend_plan(&format!("mechanism: {mechanism}"));
    let on_v1 = promises::definitions(&world).await;
    world.apply_until(dedup::phase::BUILD).await;
    world.sql(fault).await;
    for _ in 0..2 {
        let stopped = stopped_by(world.resume().await);
        assert!(failing.iter().all(|check| stopped.contains(check)), "{stopped:?}");
        assert!(!promises::readers_are_switched(&world).await);
    }
    assert!(world.as_role("ANALYST", "SELECT 1 FROM SHOP.SALES.ORDERS_UNCHECKED").await.is_err());
    world.rollback().await.unwrap();
    assert_eq!(promises::definitions(&world).await, on_v1);
}

#[tokio::test]
async fn a_proof_is_made_once_and_does_not_outlast_a_stop() {
    let world = World::migrated().await;
    assert!(
        matches!(&findings_of(&world, Check::DIFFERENCE).await[..], [only] if only.starts_with("view"))
    );

    let world = World::on_v1().await;
    world.apply_until(dedup::phase::VIEW).await;
    world.sql("DELETE FROM ORDERS_RAW WHERE ORDER_ID = 5").await;
    assert_eq!(stopped_by(world.resume().await), [ORACLE]);
}

const POLICY: &str =
    "CREATE ROW ACCESS POLICY P AS (V NUMBER) RETURNS BOOLEAN -> CURRENT_ROLE() = 'LOADER';
                      ALTER TABLE ORDERS_RAW ADD ROW ACCESS POLICY P ON (ORDER_ID)";

#[rstest]
#[case::row_policy(POLICY, "SHOP.SALES.P")]
#[case::mask(
    "CREATE MASKING POLICY M AS (V VARCHAR) RETURNS VARCHAR -> V;
     ALTER TABLE ORDERS_RAW ALTER COLUMN NOTE SET MASKING POLICY M",
    "SHOP.SALES.M"
)]
#[case::tag("CREATE TAG T; ALTER VIEW ORDERS SET TAG T = 'pii'", "SHOP.SALES.T")]
#[case::column("ALTER TABLE ORDERS_RAW ADD COLUMN EXTRA DATE", "gained the column EXTRA DATE")]
#[case::dynamic_table(
    "CREATE DYNAMIC TABLE D TARGET_LAG = DOWNSTREAM WAREHOUSE = LOAD_WH AS SELECT AMOUNT FROM ORDERS",
    "the dynamic table SHOP.SALES.D"
)]
#[tokio::test]
#[ignore = "slow"]
async fn a_change_as_late_as_the_checks_stops_the_switch(
    #[case] change: &'static str,
    #[case] why: &str,
) {
    let world = Arc::new(World::on_v1().await);
    world.apply_until(dedup::phase::BUILD).await;
    let controller = Meddle::controller(&world, "DYNAMIC_TABLE_REFRESH_HISTORY", change).await;
    let error = controller.resume(world.table()).await.unwrap_err();
    assert!(matches!(&error, Error::Refused(text) if text.to_string().contains(why)), "{error}");
    assert!(!promises::readers_are_switched(&world).await);
}

#[tokio::test]
async fn a_policy_put_on_the_raw_table_after_the_switch_is_never_taken_as_normal() {
    let world = World::on_v1().await;
    world.apply_until(dedup::phase::VIEW).await;
    world.sql(POLICY).await;
    assert_eq!(stopped_by(world.resume().await), [Check::INTERNALS_DENIED]);
}

#[tokio::test]
async fn comments_changed_during_the_build_reach_the_new_view() {
    let world = World::on_v1().await;
    world.apply_until(dedup::phase::RAW).await;
    let changes = "ALTER VIEW ORDERS SET COMMENT = 'on the name'; ALTER TABLE ORDERS_RAW SET COMMENT = 'below';
                   ALTER TABLE ORDERS_RAW ALTER COLUMN NOTE COMMENT 'free text'";
    world.sql(changes).await;
    world.resume().await.unwrap();
    let shape = promises::public_shape(&world).await.join("\n");
    assert!(shape.ends_with("on the name") && shape.contains("|free text"), "{shape}");
}

const DEFAULT: [&str; 2] = ["_IS_DUPLICATE BOOLEAN", "_IS_DUPLICATE BOOLEAN DEFAULT FALSE"];

#[rstest]
#[case::default(estates::plain().replacing(DEFAULT[0], DEFAULT[1]))]
#[case::renamed_aside(estates::plain().replacing(DEFAULT[0], DEFAULT[1]).planning("rename_aside: [_IS_DUPLICATE]"))]
#[case::behind_a_view(estates::behind_a_view().replacing(DEFAULT[0], DEFAULT[1]))]
#[case::set_by_the_pipe(estates::plain()
    .replacing("_INGESTED_AT\n)", "_INGESTED_AT, _IS_DUPLICATE\n)")
    .replacing("START_SCAN_TIME", "START_SCAN_TIME, FALSE"))]
#[tokio::test]
#[ignore = "slow"]
async fn a_row_that_arrives_as_a_survivor_shows_no_key_twice(#[case] estate: Estate) {
    let world = World::build(&estate).await;
    let on_v1 = promises::definitions(&world).await;
    let reload = |number| {
        world.stage(&format!("orders_2027_{number}.csv"), RELOAD);
    };
    world.apply_until(Phase::Baseline).await;
    reload(1);
    world.apply_until(dedup::phase::RAW).await;
    reload(2);
    promises::name_is_readable_and_shows_no_key_twice(&world).await;
    assert_eq!(world.lines("SELECT COUNT(*) FROM ORDERS WHERE NOT _IS_DUPLICATE").await, ["7"]);
    world.resume().await.unwrap();
    world.rollback().await.unwrap();
    assert_eq!(promises::definitions(&world).await, on_v1);
}
