//! Life after the cutover, as an operator and a CI job see it.

use crate::shell::{PLAN, Shell};

#[test]
#[ignore = "slow"]
fn plan_check_says_whether_anything_would_change() {
    let shell = Shell::with_estate();
    let check = || shell.run(&["plan", "orders.yaml", "--check"]);
    shell.write("orders.yaml", PLAN.replace("7 days", "0 seconds"));
    check().exits(3);
    shell.run(&["apply", "orders.yaml", "--yes"]).exits(0);
    check().exits(0).says("is as its plan says");
    shell.run(&["sign-off", "ORDERS"]).exits(0);
    shell.run(&["retire", "ORDERS", "--yes"]).exits(0);

    shell.query("LOADER", "ALTER TABLE SHOP.SALES.ORDERS_RAW ADD COLUMN CURRENCY VARCHAR(3)");
    assert_eq!(shell.run(&["observe", "--json"]).exits(0).json(), serde_json::json!([]));
    shell.run(&["observe", "--all"]).exits(3).says("next: cutover apply orders.yaml --again");
    check().exits(3).says("readers lack the column CURRENCY");
    shell.run(&["apply", "orders.yaml", "--yes"]).exits(0);
    check().exits(3);

    let preview = shell.run(&["plan", "orders.yaml", "--json"]).exits(0).json();
    let digest = preview[0]["digest"].as_str().unwrap();
    shell.run(&["apply", "orders.yaml", "--again", "--approve", digest]).exits(0);
    check().exits(0);
    shell
        .run(&["journal", "ORDERS", "--format", "markdown"])
        .exits(0)
        .says("Amended, under observation");
    shell.run(&["rollback", "ORDERS", "--yes"]).exits(0).says("the amendment is rolled back");
    assert_eq!(shell.status()["state"], "retired");
    let elsewhere = ["plan", "orders.yaml", "--check", "--ledger", "none.db"];
    shell.run(&elsewhere).exits(3).says("pass that migration's ledger");
}

#[test]
#[ignore = "slow"]
fn several_tables_are_validated_signed_off_and_retired_at_once() {
    let shell = Shell::with_several();
    let payments = PLAN.replace("ORDERS", "PAYMENTS").replace("readers: [ANALYST, FINANCE]", "");
    shell.write("orders.yaml", PLAN.replace("7 days", "0 seconds"));
    shell.write("payments.yaml", payments);
    shell.run(&["apply", "orders.yaml", "payments.yaml", "--yes", "--jobs", "2"]).exits(0);
    let both =
        |command: &[&str]| shell.run(&[command, &["ORDERS", "PAYMENTS", "--jobs", "2"]].concat());

    let reports = both(&["validate", "--json"]).exits(0).json();
    assert_eq!(reports[1]["checks"][0]["id"], "row_count");
    both(&["sign-off"]).exits(3).says("1 done, 1 failed");
    both(&["retire"]).exits(3).says("not confirmed");
    let reports = both(&["retire", "--yes", "--json"]).exits(3).json();
    assert_eq!([&reports[0]["state"], &reports[1]["state"]], ["retired", "observe"]);
}
