//! The example estate's migration and rollback, held to its known answers.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use regex::{Captures, Regex};

use super::account::estate_script;
use super::scratch::{Scratch, in_scratch};
use crate::catalog::{self, Kind, Scope};
use crate::contract::PlanFile;
use crate::controller::{ApplyOptions, Controller};
use crate::engine::{Monitor, Progress, StopFlag};
use crate::journal::Phase;
use crate::kinds;
use crate::ledger::Ledger;
use crate::tests::estates;
use crate::tests::world::{HEADER, files_in, lines, yes};
use crate::warehouse::{ObjectName, list, literal};

const LATE: &str = "2026/11/orders_20261104_0900.csv";
const LAST: &str = "2026/11/orders_20261105_0900.csv";
const BACKFILL: &str = "backfill/orders_20261031_2300.csv";

#[tokio::test]
async fn the_estate_migrates_and_rolls_back() {
    in_scratch(async |scratch| {
        let (orders, raw) = (scratch.name("ORDERS"), scratch.name("ORDERS_RAW"));
        create_v1(scratch).await;
        // One at a time: V1 goes by ingest time, and a pipe loads its queue in any order.
        for (path, rows) in files_in(&fixture("files")).iter().zip(["4", "7", "10"]) {
            stage_fixture(scratch, "files", path.to_str().unwrap()).await;
            load(scratch, path.to_str().unwrap(), &orders, rows).await;
        }
        run_v1(scratch).await;
        assert_readers_see(scratch, "7|243.23").await;
        let before = shape(scratch).await;

        let controller = controller(scratch).await;
        let options =
            ApplyOptions { until: Some(Phase::Suspend), again: false, ..Default::default() };
        controller.apply(&plan(scratch), options, &yes).await.unwrap();
        stage_fixture(scratch, "late", LATE).await;
        queue(scratch, LATE).await;
        controller.resume(&orders).await.unwrap();
        let migration = controller.ledger.migration(&orders).await.unwrap().unwrap();
        assert_eq!(migration.standing.state, "observe");
        assert_eq!(scratch.lines(&format!("SELECT COUNT(*) FROM {raw}")).await, ["13"]);

        stage_fixture(scratch, "late", BACKFILL).await;
        load(scratch, BACKFILL, &raw, "15").await;
        let winners = scratch.name("ORDERS_WINNERS");
        scratch.run(&format!("ALTER DYNAMIC TABLE {winners} REFRESH")).await;
        assert_readers_see(scratch, "10|260.23").await;

        // The rollback has a file to find too. It has no amount, so the known sum holds.
        scratch.stage(LAST, &format!("{HEADER}8,2026-11-05T05:00:00Z,placed,,\n")).await;
        queue(scratch, LAST).await;
        controller.rollback(&orders, None, &yes).await.unwrap();
        controller.client.warehouse().close().await;
        assert_eq!(scratch.lines(&format!("SELECT COUNT(*) FROM {orders}")).await, ["16"]);
        assert_eq!(shape(scratch).await, before);
        run_v1(scratch).await;
        // V1 prefers the backfill, which came last.
        assert_readers_see(scratch, "11|234.23").await;
    })
    .await;
}

/// Without `AUTO_INGEST`, which would need notifications from the user's bucket.
async fn create_v1(scratch: &Scratch) {
    let account = &scratch.account;
    let names = r"@SHOP\.SALES\.ORDERS_STAGE|SHOP\.SALES\.(\w+)|LOAD_WH|FINANCE|AUTO_INGEST = TRUE";
    let adapt = |found: &Captures| match (&found[0], found.get(1)) {
        (_, Some(name)) => scratch.name(name.as_str()).to_string(),
        ("LOAD_WH", _) => account.warehouse.to_string(),
        ("FINANCE", _) => account.readers[0].to_string(),
        ("AUTO_INGEST = TRUE", _) => String::new(),
        _ => scratch.location(),
    };
    scratch.run(&Regex::new(names).unwrap().replace_all(estate_script().1, adapt)).await;
    // The estate's future grant takes MANAGE GRANTS, so the schema may not have it.
    for reader in &account.readers[1..] {
        scratch
            .run(&format!("GRANT SELECT ON TABLE {} TO ROLE {reader}", scratch.name("ORDERS")))
            .await;
    }
}

fn plan(scratch: &Scratch) -> PlanFile {
    let account = &scratch.account;
    let yaml = |name: &dyn ToString| serde_json::json!(name.to_string());
    let lines = format!(
        "table: {}\nowner: {}\nwarehouse: {}\nreaders: [{}]",
        yaml(&scratch.name("ORDERS")),
        yaml(&account.owner),
        yaml(&account.warehouse),
        list(account.readers.iter().map(|reader| yaml(reader)))
    );
    kinds::all().parse_plan("orders.yaml", &estates::amend(&estates::plain().plan, &lines)).unwrap()
}

struct Quiet;

impl Monitor for Quiet {
    fn report(&self, _: &ObjectName, _: Progress<'_>) {}
}

async fn controller(scratch: &Scratch) -> Controller {
    Controller {
        kinds: kinds::all(),
        client: scratch.account.connect().await,
        ledger: Ledger::open(&scratch.account.dir.path().join("ledger.db")).await.unwrap(),
        operator: "the live suite".to_owned(),
        monitor: Arc::new(Quiet),
        stop: StopFlag::default(),
    }
}

fn fixture(folder: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("plans/estate").join(folder)
}

async fn stage_fixture(scratch: &Scratch, folder: &str, path: &str) {
    scratch.stage(path, &std::fs::read_to_string(fixture(folder).join(path)).unwrap()).await;
}

/// Tells the pipe of one file, as a notification would, and waits until `table` has `rows`.
async fn load(scratch: &Scratch, path: &str, table: &ObjectName, rows: &str) {
    let pipe = scratch.name("ORDERS_PIPE");
    scratch.run(&format!("ALTER PIPE {pipe} REFRESH PREFIX = {}", literal(path))).await;
    scratch.wait_for(&format!("SELECT COUNT(*) FROM {table}"), rows).await;
}

/// Leaves a file in the queue, which the pipe loses when it is replaced.
async fn queue(scratch: &Scratch, path: &str) {
    let pipe = scratch.name("ORDERS_PIPE");
    scratch.run(&format!("ALTER PIPE {pipe} SET PIPE_EXECUTION_PAUSED = TRUE")).await;
    scratch.run(&format!("ALTER PIPE {pipe} REFRESH PREFIX = {}", literal(path))).await;
    let status = format!("PARSE_JSON(SYSTEM$PIPE_STATUS({}))", literal(&pipe));
    scratch.wait_for(&format!("SELECT {status}:pendingFileCount::NUMBER"), "1").await;
}

async fn run_v1(scratch: &Scratch) {
    scratch.run(&format!("EXECUTE TASK {}", scratch.name("ORDERS_DEDUP_TASK"))).await;
    let orders = scratch.name("ORDERS");
    scratch
        .wait_for(&format!("SELECT COUNT(*) FROM {orders} WHERE _IS_DUPLICATE IS NULL"), "0")
        .await;
}

async fn assert_readers_see(scratch: &Scratch, count_and_sum: &str) {
    let orders = scratch.name("ORDERS");
    let query = format!("SELECT COUNT(*), SUM(AMOUNT) FROM {orders} WHERE NOT _IS_DUPLICATE");
    for reader in &scratch.account.readers {
        // A session of its own: a failure must leave the one that cleans up as the owner.
        let client = scratch.account.connect().await;
        client.act_as(reader).await.unwrap();
        client.use_warehouse(&scratch.account.warehouse).await.unwrap();
        let rows = client.read(&query).await.unwrap_or_else(|error| panic!("{reader}: {error}"));
        client.warehouse().close().await;
        assert_eq!(lines(&rows), [count_and_sum], "as {reader}");
    }
}

/// What a rollback must put back, and the objects of which it must leave no more.
async fn shape(scratch: &Scratch) -> String {
    let (client, orders) = (&scratch.client, scratch.name("ORDERS"));
    let family = Scope::Family(&orders);
    let objects = catalog::objects(client, family).await.unwrap();
    let objects: Vec<_> = objects.iter().map(|object| (&object.name, object.kind)).collect();
    let columns = catalog::columns(client, Kind::Table, &orders).await.unwrap();
    let keys = catalog::keys(client, &orders).await.unwrap();
    let pipe = catalog::pipes(client, family).await.unwrap().remove(0).definition;
    let started = catalog::tasks(client, family).await.unwrap()[0].started;
    format!("{objects:?}\n{columns:?}\n{keys:?}\n{pipe}\ntask started: {started}")
}
