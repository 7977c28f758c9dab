//! The example estate, from plan to rollback and back again.

use std::io::Write;

use serde_json::json;

use crate::shell::{ORDERS, Output, Shell};

#[test]
fn plan_shows_the_sql_and_changes_nothing() {
    let shell = Shell::with_estate();
    let plan = shell
        .run(&["plan", "orders.yaml"])
        .exits(0)
        .says("next: cutover apply orders.yaml --sandbox sb");
    let (summary, sql) = plan.stdout.split_at(plan.stdout.find("PHASE ").unwrap());
    insta::assert_snapshot!(sql);
    assert!(summary.starts_with("SHOP.SALES.ORDERS meets all preconditions.\nwarning: "));
    assert!(
        summary.contains("ORDER_ID, _SOURCE_AT_LTZ\n") && summary.contains("new rows get no flag")
    );
    assert!(!shell.path(".cutover").exists());
}

#[test]
fn apply_roll_back_and_apply_again_give_the_known_answers() {
    let shell = Shell::with_estate();
    shell
        .run(&["apply", "orders.yaml", "--yes", "--operator", "night shift"])
        .exits(0)
        .says("next: cutover observe");
    shell.assert_answers("10", ["7", "243.23"]);
    shell
        .run(&["sandbox", "sql", "--role", "analyst", "SELECT * FROM SHOP.SALES.ORDERS_V1_ORACLE"])
        .exits(1)
        .says("002003");
    let checks = shell.run(&["validate", ORDERS, "--json"]).exits(0).json();
    assert!(checks["checks"].as_array().unwrap().iter().all(|check| (check["status"] == "passed"
        || ["legacy", "governance", "dependants"].map(Into::into).contains(&check["id"]))
        && check["detail"].is_string()));

    // The dynamic table catches up by itself, within its lag.
    shell.stage("late");
    shell.query("LOADER", "SELECT 1");
    shell.run(&["sandbox", "advance", "5 minutes"]).exits(0);
    shell.assert_answers("15", ["10", "260.23"]);
    let entries =
        || shell.run(&["journal", "--format", "json"]).exits(0).json().as_array().unwrap().clone();
    let before = entries();
    assert_eq!(
        (&before[0]["operator"], &before[0]["table"], &before[0]["seq"]),
        (&json!("night shift"), &json!(ORDERS), &json!(1))
    );
    shell.run(&["apply", "orders.yaml"]).exits(0);
    assert_eq!(entries(), before);

    shell.run(&["rollback", "orders", "--yes", "--reason", "a drill"]).exits(0);
    assert_eq!(shell.status()["state"], "rolled_back");
    shell.query("LOADER", "EXECUTE TASK SHOP.SALES.ORDERS_DEDUP_TASK");
    assert_eq!(
        shell.query("ANALYST", "SELECT SUM(AMOUNT) FROM SHOP.SALES.ORDERS WHERE NOT _IS_DUPLICATE")
            [0][0],
        "234.23"
    );

    shell.run(&["apply", "orders.yaml", "--yes"]).exits(3).says("--again");
    shell
        .run(&["apply", "orders.yaml", "--yes", "--again"])
        .exits(3)
        .says("for example: ORDER_ID = '2'")
        .says("cutover waive SHOP.SALES.ORDERS --check oracle");
    assert!(shell.status()["blocked"].as_str().unwrap().contains("oracle"));
    shell
        .run(&[
            "waive",
            ORDERS,
            "--check",
            "oracle",
            "--evidence",
            "order 2 is a backfill",
            "--risk",
            "none known",
        ])
        .exits(0);
    shell.run(&["resume"]).exits(0);
    shell.assert_migrated_with_late_files();
    assert!(shell.status()["blocked"].is_null());
    shell
        .run(&["journal", ORDERS])
        .exits(0)
        .says("a drill")
        .says("order 2 is a backfill")
        .says("RENAME TO SHOP.SALES.ORDERS_RAW");
    shell.run(&["journal", "--verify"]).exits(0).says("intact");
    shell.run(&["journal", "--verify", "--head", &"0".repeat(64)]).exits(3);
    assert_eq!(
        shell.run(&["journal", "--until", "2020-01-01", "--json"]).exits(0).json(),
        json!([])
    );
}

#[test]
fn a_run_stopped_by_until_waits_to_be_named() {
    let shell = Shell::with_estate();
    shell
        .run(&["apply", "orders.yaml", "--yes", "--until", "raw"])
        .exits(0)
        .says("next: cutover resume SHOP.SALES.ORDERS --sandbox sb");
    shell.run(&["resume"]).exits(0);
    shell.run(&["status"]).exits(0).says("build").says("nobody has flagged new rows");
    shell.run(&["validate", ORDERS]).exits(3);
    shell.stage("late");
    shell.run(&["resume", "shop.sales.orders"]).exits(0);
    shell.assert_migrated_with_late_files();
}

#[test]
fn apply_asks_for_the_tables_name() {
    let shell = Shell::with_estate();
    let answer = |text: &str| {
        let mut child = shell
            .command(&["apply", "orders.yaml", "--until", "baseline"])
            .stdin(std::process::Stdio::piped())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
        Output::from(child.wait_with_output().unwrap())
    };
    answer("").exits(3).says("--yes");
    answer("yes\n").exits(3).says("not confirmed");
    assert!(shell.status().is_null());
    answer("orders\r\n").exits(0);
    assert_eq!(shell.status()["state"], "suspend");
}

#[test]
#[ignore = "slow"]
fn the_demo_ends_with_what_its_files_say() {
    let shell = Shell::empty();
    let demo =
        Output::from(shell.bare(&["demo", "kept", "--rows", "1000", "--json"]).output().unwrap())
            .exits(0)
            .json();
    assert_eq!(demo["before"]["rows"], 700);
    assert!(demo["after"]["loaded_rows"].as_u64().unwrap() > 1000);
    assert_eq!(demo["after"], demo["expected"]);
    let converted = &demo["conversion"]["after"];
    assert_eq!(converted["is_iceberg"], true);
    assert_eq!(
        converted["sights"][0],
        json!({ "role": "ANALYST", "rows": 2, "first_email": "***" })
    );
    assert_eq!(demo["merge"]["changed"], json!(["bolt 35", "nut 250", "screw 80"]));
    Output::from(shell.bare(&["demo", "kept"]).output().unwrap()).exits(2).says("not empty");
}
