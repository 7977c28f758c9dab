//! Files that cutover cannot vouch for, and a ledger that is behind.

use crate::shell::{ORDERS, PLAN, Shell};

const APPLY: [&str; 3] = ["apply", "orders.yaml", "--yes"];

fn stage(shell: &Shell, name: &str, order: u32) {
    let rows = format!("header\n{order},2027-01-01T00:00:00Z,placed,1.00,\n");
    shell.write(&format!("sb/stages/SHOP.SALES.ORDERS_STAGE/{name}"), rows);
}

fn new_orders(shell: &Shell, table: &str) -> serde_json::Value {
    shell.query("LOADER", &format!("SELECT ORDER_ID FROM {table} WHERE ORDER_ID > 100 ORDER BY 1"))
}

#[test]
fn a_filtered_bucket_needs_files_in_the_plan() {
    let shell = Shell::with_estate();
    shell.run(&["sandbox", "bucket", "SHOP.SALES.ORDERS_STAGE", "--suffix", ".csv"]).exits(0);
    stage(&shell, "notes.txt", 101);
    shell.query("LOADER", "SELECT 1");
    shell.run(&["sandbox", "advance", "2h"]).exits(0);
    shell.run(&APPLY).exits(3).says("notes.txt").says("set `files` in the plan");
    shell.write("orders.yaml", format!("{PLAN}files: '*.csv'\n"));
    shell.run(&APPLY).exits(2).says("regular expression");
    shell.write("orders.yaml", format!("{PLAN}files: '.*[.]csv'\n"));
    shell.run(&APPLY).exits(0);
}

#[test]
#[ignore = "slow"]
fn an_older_copy_rolls_back_once_the_operator_has_decided_on_its_unknown_files() {
    let (shell, ledger) = (Shell::with_estate(), ".cutover/ledger.db");
    shell.run(&["sandbox", "advance", "2h"]).exits(0);
    shell.run(&[&APPLY[..], &["--until", "suspend"]].concat()).exits(0);
    std::fs::copy(shell.path(ledger), shell.path("backup.db")).unwrap();
    shell.run(&["resume", ORDERS]).exits(0);
    stage(&shell, "wanted.csv", 101);
    stage(&shell, "erased.csv", 102);
    shell.query("LOADER", "DELETE FROM SHOP.SALES.ORDERS_RAW WHERE ORDER_ID > 100");
    shell.run(&["sandbox", "advance", "13d 23h 30m"]).exits(0);
    std::fs::copy(shell.path("backup.db"), shell.path(ledger)).unwrap();

    shell.run(&["rollback", ORDERS, "--yes"]).exits(4).says("--newer-ledger-lost");
    shell.run(&["rollback", ORDERS, "--yes", "--newer-ledger-lost"]).exits(3).says("wanted.csv");
    shell.run(&["files", ORDERS, "--load", "other.csv"]).exits(2).says("is not among");
    shell.run(&["files", ORDERS, "--skip", "erased.csv", "--reason", "on request"]).exits(0);
    let listed = shell.run(&["files", ORDERS, "--json"]).exits(0).json();
    let decisions = listed["files"].as_array().unwrap().iter().map(|it| it["decision"].as_str());
    assert_eq!(decisions.collect::<Vec<_>>(), [Some("skip"), None]);
    shell.run(&["resume", ORDERS]).exits(3).says("wanted.csv");
    shell.run(&["files", ORDERS, "--load"]).exits(0);
    shell.run(&["resume", ORDERS]).exits(0);
    assert_eq!(new_orders(&shell, ORDERS), serde_json::json!([["101"]]));
    shell.run(&["journal"]).says("1 files are to be left out: on request");
}
