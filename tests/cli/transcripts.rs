//! The exit code, stdout and stderr of the main commands and refusals, word for word.
//!
//! After a change that is meant, `INSTA_UPDATE=always cargo test transcripts` writes them anew.

use regex::Regex;

use crate::shell::{PLAN, Shell, estate_file};

/// What differs from run to run, and what stands in for it.
const VARYING: &[(&str, &str)] = &[
    (r"\b[0-9a-f]{64}\b", "<hash>"),
    (r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", "<id>"),
    (r"-\d{4}-\d\d-\d\d-[0-9a-f]{8}\.", "-<day>-<id>."),
    (r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d+)?(Z| UTC)?", "<time>"),
    (r"\d+(\.\d+)? (B|KiB)\b", "<size>"),
    (r"\d+ (ms|s behind)", "<duration>"),
    // Files that are staged together load in no fixed order.
    (r"\S*orders_\d{8}_\d{4}\.csv", "<file>"),
    // Columns are as wide as the values that have just been replaced.
    (r"(\S) {2,}", "$1  "),
];

struct Transcript {
    shell: Shell,
    text: String,
}

impl Transcript {
    fn on(shell: Shell) -> Self {
        Self { shell, text: String::new() }
    }

    fn run(&mut self, line: &str) {
        let words: Vec<_> = line.split(' ').collect();
        let output = self.shell.run(&[&words[..], &["--operator", "on-call"]].concat());
        self.text += &format!("$ cutover {line}\nexit {}\n", output.code.unwrap());
        // The SQL that `plan` prints has snapshots of its own.
        let stdout = output.stdout.split("-- Forward").next().unwrap();
        for (name, text) in [("stdout", stdout), ("stderr", &output.stderr)] {
            self.text.extend(
                text.lines().map(|line| format!("{name}| {line}").trim_end().to_owned() + "\n"),
            );
        }
        self.text += "\n";
    }

    fn finish(self) -> String {
        VARYING.iter().fold(self.text, |text, (pattern, stand_in)| {
            Regex::new(pattern).unwrap().replace_all(&text, *stand_in).into_owned()
        })
    }
}

#[test]
fn a_dedup_migration_from_plan_to_retirement() {
    let mut it = Transcript::on(Shell::with_estate());
    it.shell.write("orders.yaml", PLAN.replace("7 days", "0 seconds"));
    for line in ["discover SHOP.SALES", "plan orders.yaml", "apply orders.yaml --yes --until raw"] {
        it.run(line);
    }
    // A status reads this machine's clock, which must not reach the window's end during the test.
    it.shell.run(&["sandbox", "advance", "1h"]).exits(0);
    for line in [
        "status",
        "observe",
        "resume ORDERS",
        "validate ORDERS",
        "observe",
        "retire ORDERS --yes",
        "sign-off ORDERS",
        "status --json",
        "retire ORDERS --yes",
        "rollback ORDERS --yes",
        "journal --verify",
    ] {
        it.run(line);
    }
    insta::assert_snapshot!(it.finish());
}

#[test]
fn a_pipeline_from_the_discovery_of_its_database_to_a_rollback() {
    let mut it = Transcript::on(Shell::with_estate());
    it.shell
        .run(&["sandbox", "sql", "--file", estate_file("stock.sql").to_str().unwrap()])
        .exits(0);
    for line in [
        "discover SHOP",
        "plan plans/shop.sales.stock.yaml",
        "apply plans/shop.sales.stock.yaml --yes --until build",
        "status",
        "resume STOCK",
        "observe STOCK",
        "rollback STOCK --yes",
    ] {
        it.run(line);
    }
    insta::assert_snapshot!(it.finish());
}

#[test]
fn a_conversion_and_its_rollback() {
    let mut it = Transcript::on(Shell::with_estate());
    it.shell.write("customers.yaml", include_str!("../../plans/customers.yaml"));
    it.shell
        .run(&["sandbox", "sql", "--file", estate_file("customers.sql").to_str().unwrap()])
        .exits(0);
    for line in [
        "plan customers.yaml",
        "apply customers.yaml --yes --until raw",
        "apply customers.yaml --yes --until copy",
        "status --json",
        "resume CUSTOMERS",
        "observe",
        "sign-off CUSTOMERS",
        "rollback CUSTOMERS --yes",
        "apply customers.yaml --yes",
    ] {
        it.run(line);
    }
    insta::assert_snapshot!(it.finish());
}

#[test]
fn refusals() {
    let mut it = Transcript::on(Shell::with_estate());
    it.shell.write("typo.yaml", PLAN.replace("mechanism:", "mechanisn:"));
    it.shell.write("edited.yaml", PLAN.replace("7 days", "8 days"));
    for line in [
        "status",
        "journal",
        "plan typo.yaml",
        "apply orders.yaml --until nowhere",
        "apply orders.yaml",
        &format!("apply orders.yaml --approve {}", "0".repeat(64)),
        "rollback SHOP.SALES.ORDERS --yes --json",
    ] {
        it.run(line);
    }

    it.shell.query("LOADER", "CREATE TABLE SHOP.SALES.ORDERS_BRIDGE (A INT)");
    it.run("apply orders.yaml --yes");
    it.shell.query("LOADER", "DROP TABLE SHOP.SALES.ORDERS_BRIDGE");

    it.shell.query("LOADER", "UPDATE SHOP.SALES.ORDERS SET _IS_DUPLICATE = FALSE");
    for line in [
        "apply orders.yaml --yes",
        "status",
        "waive ORDERS --check row_count --evidence seen --risk none",
        "waive ORDERS --check pipe --evidence seen --risk none",
        "waive ORDERS --check v1_invariants --evidence seen --risk none",
        "sign-off ORDERS",
        "resume",
        "waive ORDERS --check oracle --evidence seen --risk none",
        "apply orders.yaml --yes --until suspend",
        "apply edited.yaml --yes",
    ] {
        it.run(line);
    }

    it.shell.query("LOADER", "CREATE TABLE SHOP.SALES.ORDERS_WINNERS (A INT)");
    it.run("resume ORDERS");
    insta::assert_snapshot!(it.finish());
}
