//! An estate of several tables, from first look to the final record.

use serde_json::{Value, json};

use crate::several::RETURNS;
use crate::shell::{ORDERS, Output, PLAN, Shell, estate_file};

fn field(reports: &Value, name: &str) -> Vec<Value> {
    reports.as_array().unwrap().iter().map(|report| report[name].clone()).collect()
}

fn discovered() -> Shell {
    let shell = Shell::with_several();
    shell.run(&["discover", "SHOP.SALES", "--out", "plans"]).exits(0);
    shell
}

#[test]
#[ignore = "slow"]
fn an_estate_goes_from_discovery_to_retirement() {
    let shell = discovered();
    let planned = shell.run(&["plan", "plans"]).exits(0);
    let digest = planned.stderr.split_whitespace().last().unwrap();
    let applied = shell.run(&["apply", "plans", "--jobs", "3", "--approve", digest, "--json"]);
    assert_eq!(field(&applied.exits(0).says("4 done").json(), "state"), ["observe"; 4]);

    let observed = shell.run(&["observe", "--json"]).exits(0).json();
    assert_eq!(field(&observed, "healthy"), [true; 4]);
    shell.run(&["sign-off", ORDERS]).exits(3).says("lasts until");
    shell.run(&["sandbox", "advance", "7 days"]).exits(0);
    shell.run(&["observe", ORDERS]).exits(0).says("6 days left").says("next: cutover sign-off");
    shell.run(&["retire", ORDERS, "--yes"]).exits(3).says("not signed off");
    for table in [ORDERS, "payments", "stock", RETURNS] {
        shell.run(&["sign-off", table, "--reason", "a quiet week"]).exits(0).says("cutover retire");
        shell.run(&["retire", table]).exits(3).says("cannot be rolled back");
        let retired = shell.run(&["retire", table, "--yes", "--json"]).exits(0).json();
        let record =
            std::fs::read_to_string(shell.path(retired[0]["records"][0].as_str().unwrap()));
        assert!(record.unwrap().contains("a quiet week"));
    }

    assert_eq!(field(&shell.run(&["status", "--json"]).json(), "state"), ["retired"; 4]);
    for what in ["TASKS", "STREAMS", "TABLES LIKE '%ORACLE'", "TABLES LIKE '%CUTOVER'"] {
        assert_eq!(shell.query("LOADER", &format!("SHOW {what} IN SCHEMA SHOP.SALES")), json!([]));
    }
    shell.assert_answers("10", ["7", "243.23"]);
    shell.run(&["rollback", ORDERS, "--yes"]).exits(3);
    shell.run(&["journal", "--verify"]).exits(0);
}

#[test]
#[ignore = "slow"]
fn a_fleet_takes_plans_of_every_kind() {
    let shell = Shell::with_estate();
    for script in ["customers.sql", "stock.sql"] {
        shell.run(&["sandbox", "sql", "--file", estate_file(script).to_str().unwrap()]).exits(0);
    }
    shell.run(&["discover", "SHOP", "--out", "plans"]).exits(0);
    shell.write("plans/customers.yaml", include_str!("../../plans/customers.yaml"));
    shell.run(&["apply", "plans", "--jobs", "3", "--yes"]).exits(0).says("3 done");
    assert_eq!(field(&shell.run(&["observe", "--json"]).exits(0).json(), "healthy"), [true; 3]);
}

#[test]
fn one_tables_failure_stops_no_other_and_the_worst_code_wins() {
    let shell = discovered();
    shell.query("LOADER", "CREATE TABLE SHOP.SALES.ORDERS_WINNERS (A INT)");
    shell.query(
        "LOADER",
        "CREATE TABLE SHOP.SALES.STOCK_CUTOVER (A INT) COMMENT = 'cutover migration 67e55044-10b1-426f-9247-bb680e5fe0c8'",
    );
    shell.run(&["apply", "plans", "--jobs", "2"]).exits(3).says("type 4 when asked");
    let run =
        shell.run(&["apply", "plans", "--jobs", "2", "--yes", "--until", "suspend", "--json"]);
    let run = run.exits(4).says("2 done, 2 failed").says("error: SHOP.SALES.ORDERS: preconditions");
    assert_eq!(json!(field(&run.json(), "state")), json!([null, "raw", null, "raw"]));
}

#[test]
#[ignore = "slow"]
fn tables_whose_tasks_share_a_graph_take_turns() {
    let shell = Shell::with_several();
    shell.query(
        "LOADER",
        "USE SCHEMA SHOP.SALES;
         CREATE TASK NIGHTLY WAREHOUSE = LOAD_WH SCHEDULE = '60 MINUTE' AS SELECT 1;
         CREATE OR REPLACE TASK ORDERS_DEDUP_TASK WAREHOUSE = LOAD_WH AFTER NIGHTLY AS CALL ORDERS_DEDUP();
         CREATE OR REPLACE TASK STOCK_TASK WAREHOUSE = LOAD_WH AFTER NIGHTLY AS CALL STOCK_DEDUP('nightly');
         ALTER TASK ORDERS_DEDUP_TASK RESUME; ALTER TASK STOCK_TASK RESUME; ALTER TASK NIGHTLY RESUME",
    );
    shell.run(&["discover", "SHOP.SALES", "--out", "plans"]).exits(0);
    shell.run(&["apply", "plans", "--jobs", "4", "--yes", "--until", "suspend"]).exits(0);
    let mut turns = field(&shell.run(&["journal", "--json"]).json(), "table");
    turns.retain(|table| table == ORDERS || table == "SHOP.SALES.STOCK");
    turns.dedup();
    assert_eq!(turns.len(), 2);
}

#[test]
fn plans_that_touch_one_object_are_refused_before_any_runs() {
    let shell = Shell::with_estate();
    let other = |table: &str, more: &str| PLAN.replace(ORDERS, table) + more;
    for (plan, object) in [
        (other("shop.sales.orders", ""), "touch SHOP.SALES.ORDERS;"),
        (other("SHOP.SALES.ORDERS_RAW", ""), "touch SHOP.SALES.ORDERS_RAW"),
        (other("SHOP.SALES.REFUNDS", "retire_also: [ORDERS]"), "touch SHOP.SALES.ORDERS;"),
    ] {
        shell.write("other.YML", plan);
        shell.run(&["apply", ".", "--yes"]).exits(2).says(object);
    }
    shell.run(&["apply", "sb", "--yes"]).exits(2).says("holds no .yaml");
    assert!(shell.status().is_null());
}

#[test]
fn a_colleague_takes_over_from_an_export() {
    let shell = Shell::with_estate();
    shell.run(&["apply", "orders.yaml", "--yes", "--until", "raw"]).exits(0);
    Output::from(shell.bare(&["ledger", "export", "relief.db"]).output().unwrap()).exits(0);
    shell.run(&["ledger", "export", "relief.db"]).exits(2).says("exists");
    shell.run(&["ledger", "export", "nowhere/relief.db"]).exits(1).says("cannot export");
    shell.run(&["resume", ORDERS, "--ledger", "relief.db", "--operator", "relief"]).exits(0);
    shell.run(&["journal", "--ledger", "relief.db"]).exits(0).says("takeover");
    shell.run(&["resume", ORDERS]).exits(4).says("out of date");
    assert!(shell.status()["blocked"].as_str().unwrap().contains("held by relief"));
}
