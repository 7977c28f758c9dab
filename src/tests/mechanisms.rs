//! V3 and HIST/LIVE show exactly what V2 would, however loads and refreshes interleave.

use std::collections::BTreeMap;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rstest::rstest;

use super::estates;
use super::tap::Meddle;
use super::world::World;
use crate::controller::ApplyOptions;
use crate::error::Error;
use crate::journal::{Check, Status};
use crate::kinds::dedup;
use crate::warehouse::list;

async fn migrated(plan: &str) -> World {
    let mut world = World::on_v1().await;
    world.amend_plan(plan);
    world.apply().await.unwrap();
    world
}

#[rstest]
#[tokio::test]
#[ignore = "slow"]
async fn the_estate_has_its_known_answers(
    #[values("v2", "v3", "hist_live")] mechanism: &str,
    #[values("digest", "exact")] method: &str,
) {
    let world = migrated(&format!("mechanism: {mechanism}\ndifference: {method}")).await;
    let totals = async |reader| {
        world
            .as_role(reader, "SELECT COUNT(*), SUM(AMOUNT) FROM SHOP.SALES.ORDERS")
            .await
            .unwrap()
            .lines()
    };
    world.stage_folder("late");
    assert_eq!(totals("ANALYST").await, ["7|243.23"], "late rows must wait for a refresh");
    assert_eq!(world.check(Check::DIFFERENCE).await.status, Status::Passed);
    world.refresh().await;
    assert_eq!([totals("ANALYST").await, totals("FINANCE").await], [["10|260.23"]; 2]);
    let findings = world.controller().await.validate(world.table()).await.unwrap();
    assert!(findings.iter().all(|finding| finding.status != Status::Failed), "{findings:?}");
}

#[derive(Clone, Debug)]
struct Row {
    /// The nullable half of the key is a day, or NULL.
    key: (u8, Option<u8>),
    file: u8,
    ingested: u8,
    /// Ids are unique, and come in no order.
    id: (u8, usize),
}

#[derive(Clone, Debug)]
enum Happening {
    Load(Vec<Row>),
    Refresh,
}

/// Few values of each, so that keys collide and ranks tie.
fn load() -> impl Strategy<Value = Vec<Row>> {
    let row = (0..3_u8, proptest::option::of(1..3_u8), 0..3_u8, 0..3_u8, 1..100_u8);
    let row = row.prop_map(|(order, day, file, ingested, id)| Row {
        key: (order, day),
        file,
        ingested,
        id: (id, 0),
    });
    proptest::collection::vec(row, 1..5)
}

/// Every row loaded, from which the winners follow in plain Rust.
#[derive(Default)]
struct Model(Vec<Row>);

impl Model {
    async fn load(&mut self, world: &World, table: &str, rows: Vec<Row>) {
        let mut values = Vec::new();
        for mut row in rows {
            row.id.1 = self.0.len();
            let day = row.key.1.map_or("NULL".to_owned(), |day| format!("'2026-01-0{day}'"));
            // The folder sorts against the file's name, which alone must count.
            values.push(format!(
                "({}, {}, {day}, '{}/orders_{}.csv', 1, '2020-01-01 0{}:00:00')",
                Self::id(&row),
                100 + row.key.0,
                9 - row.file,
                row.file,
                row.ingested
            ));
            self.0.push(row);
        }
        let columns = "_ID, ORDER_ID, _SOURCE_AT_LTZ, _FILENAME, _FILE_ROW_NUMBER, _INGESTED_AT";
        world.sql(&format!("INSERT INTO {table} ({columns}) VALUES {}", list(values))).await;
    }

    fn id(row: &Row) -> usize {
        usize::from(row.id.0) * 1000 + row.id.1
    }

    fn winners(&self) -> Vec<String> {
        let mut best = BTreeMap::new();
        for row in &self.0 {
            let rank = (row.file, row.ingested, Self::id(row));
            let top = best.entry(row.key).or_insert(rank);
            *top = rank.max(*top);
        }
        let mut ids: Vec<_> = best.into_values().map(|(.., id)| id).collect();
        ids.sort_unstable();
        ids.iter().map(ToString::to_string).collect()
    }
}

async fn follows_the_model(mechanism: &str, history: Vec<Row>, happenings: Vec<Happening>) {
    let (mut world, mut model) = (World::on_v1().await, Model::default());
    world.amend_plan(&format!("mechanism: {mechanism}"));
    model.load(&world, "ORDERS", history).await;
    world.apply_until(dedup::phase::VIEW).await;
    let mut expected = model.winners();
    for happening in happenings {
        match happening {
            Happening::Load(rows) => model.load(&world, "ORDERS_RAW", rows).await,
            Happening::Refresh => {
                world.refresh().await;
                expected = model.winners();
            }
        }
        assert_eq!(
            world.lines("SELECT _ID FROM ORDERS WHERE ORDER_ID >= 100 ORDER BY 1").await,
            expected
        );
    }
}

proptest! {
    #![proptest_config(Config { cases: 6, rng_seed: RngSeed::Fixed(4), failure_persistence: None, max_shrink_iters: 20, ..Config::default() })]

    #[test]
    #[ignore = "slow"]
    fn the_view_is_the_winners_as_of_the_last_refresh(
        history in load(),
        happenings in proptest::collection::vec(prop_oneof![3 => load().prop_map(Happening::Load), 2 => Just(Happening::Refresh)], 20),
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        for mechanism in ["v3", "hist_live"] {
            runtime.block_on(follows_the_model(mechanism, history.clone(), happenings.clone()));
        }
    }
}

#[tokio::test]
async fn reading_hist_live_ranks_nothing_and_leaves_the_raw_table_alone() {
    let world = migrated("mechanism: hist_live").await;
    assert!(!world.lines("SELECT GET_DDL('VIEW', 'ORDERS')").await[0].contains("ROW_NUMBER()"));
    let plan = world.sql("EXPLAIN SELECT * FROM ORDERS").await;
    let mut scanned: Vec<_> = plan.iter().filter_map(|row| row.optional("objects")).collect();
    scanned.sort_unstable();
    assert_eq!(
        scanned,
        ["SHOP.SALES.ORDERS_HIST", "SHOP.SALES.ORDERS_LIVE", "SHOP.SALES.ORDERS_LIVE"]
    );
}

#[rstest]
#[tokio::test]
async fn row_timestamps_that_were_already_on_are_used_and_stay_on(
    #[values("v3", "hist_live")] mechanism: &str,
) {
    let estate = estates::plain().then("ALTER TABLE SHOP.SALES.ORDERS SET ROW_TIMESTAMP = TRUE;");
    let world = World::build(&estate.planning(&format!("mechanism: {mechanism}"))).await;
    world.apply().await.unwrap();
    world.stage_folder("late");
    world.refresh().await;
    assert_eq!(world.lines("SELECT COUNT(*), SUM(AMOUNT) FROM ORDERS").await, ["10|260.23"]);
    world.rollback().await.unwrap();
    assert_eq!(
        world.lines("SELECT COUNT(METADATA$ROW_LAST_COMMIT_TIME) FROM ORDERS").await,
        ["15"]
    );
}

#[tokio::test]
async fn history_that_does_not_reconcile_is_never_frozen_or_shown() {
    let mut world = World::on_v1().await;
    world.amend_plan("mechanism: hist_live\nhistory_batches: 20");
    let world = Arc::new(world);
    let tampering = Meddle::controller(
        &world,
        "AS CUTOVER_SIDE",
        "UPDATE ORDERS_HIST SET AMOUNT = 0 WHERE ORDER_ID = 2",
    )
    .await;
    let stopped = tampering.apply(&world.plan, ApplyOptions::default(), &super::world::yes).await;
    assert!(
        matches!(&stopped, Err(Error::Refused(why)) if why.to_string().contains("1 rows that are no winner")),
        "{stopped:?}"
    );
    assert!(world.lines("SHOW DYNAMIC TABLES").await.is_empty());

    world.sql("DELETE FROM ORDERS_HIST").await;
    world.resume().await.unwrap();
    assert_eq!(world.lines("SELECT COUNT(*), SUM(AMOUNT) FROM ORDERS").await, ["7|243.23"]);
}

#[tokio::test]
async fn the_build_warehouse_builds_and_the_plans_own_refreshes() {
    let mut world = World::on_v1().await;
    world.sql("USE ROLE ACCOUNTADMIN; CREATE WAREHOUSE BIG_WH").await;
    world.amend_plan("build_warehouse: big_wh");
    assert!(
        matches!(world.apply().await, Err(Error::Gate(why)) if why.to_string().contains("GRANT USAGE ON WAREHOUSE BIG_WH"))
    );
    world.sql("USE ROLE ACCOUNTADMIN; GRANT USAGE ON WAREHOUSE BIG_WH TO ROLE LOADER").await;
    world.apply().await.unwrap();

    let history = "SELECT QUERY_TEXT FROM TABLE(SHOP.INFORMATION_SCHEMA.QUERY_HISTORY(RESULT_LIMIT => 10000))";
    let statements = world.lines(history).await;
    let warehouse_of = |text: &str| {
        let earlier =
            statements.iter().skip_while(|sql| !sql.contains(text) || sql.contains("QUERY_TEXT"));
        earlier.filter_map(|sql| sql.strip_prefix("USE WAREHOUSE ")).next().unwrap()
    };
    assert_eq!(warehouse_of("\nWAREHOUSE = BIG_WH\n"), "BIG_WH");
    assert_eq!(warehouse_of("AS CUTOVER_SIDE"), "BIG_WH");
    assert_eq!(warehouse_of("HASH_AGG(*)"), "LOAD_WH");
    assert_eq!(
        world.sql("SHOW DYNAMIC TABLES").await.single().unwrap().optional("warehouse"),
        Some("LOAD_WH")
    );
}

#[rstest]
#[tokio::test]
#[ignore = "slow"]
async fn plan_lists_the_very_scans_that_a_migration_makes(
    #[values("v2", "v3", "hist_live")] mechanism: &str,
) {
    let mut world = World::on_v1().await;
    world.amend_plan(&format!("mechanism: {mechanism}"));
    let mut planned: Vec<_> = world
        .preview()
        .await
        .work
        .unwrap()
        .summary
        .scans
        .iter()
        .map(|scan| scan.table.to_string())
        .collect();
    world.apply().await.unwrap();

    let mut made = Vec::new();
    let history = "SELECT QUERY_ID FROM TABLE(SHOP.INFORMATION_SCHEMA.QUERY_HISTORY(RESULT_LIMIT => 10000)) \
                   WHERE BYTES_SCANNED > 0 AND NOT ENDSWITH(QUERY_TEXT, ' LIMIT 1') AND NOT CONTAINS(QUERY_TEXT, 'DISTINCT CUTOVER_BATCH')";
    for id in world.lines(history).await {
        let stats = format!(
            "SELECT GET(OPERATOR_ATTRIBUTES, 'table_name')::VARCHAR FROM TABLE(GET_QUERY_OPERATOR_STATS('{id}'))"
        );
        made.extend(world.lines(&stats).await);
    }
    // The preview's own precondition was a scan too. It also reads one row, as does `apply`'s.
    planned.extend(std::iter::repeat_n(world.table().to_string(), 3));
    // The small tables are not listed.
    made.retain(|table| !table.ends_with("_LOSERS") && !table.ends_with("_LIVE"));
    planned.sort();
    made.sort();
    assert_eq!(made, planned);
}
