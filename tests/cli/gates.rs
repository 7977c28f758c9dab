//! What cron and scripts are told, where something is wrong or output is lost.

use crate::shell::{ORDERS, Output, Shell};

#[test]
#[ignore = "slow"]
fn observe_reports_a_table_that_was_left_half_way_and_status_repeats_a_warning() {
    let shell = Shell::with_estate();
    let apply = |until| shell.run(&["apply", "orders.yaml", "--yes", "--until", until]).exits(0);
    apply("baseline");
    shell.run(&["observe"]).exits(0).says("was not sampled");
    apply("raw");
    let report = shell.run(&["observe", "--json"]).exits(3).says("nobody has flagged").json();
    assert_eq!((&report[0]["state"], &report[0]["healthy"]), (&"build".into(), &false.into()));

    shell.query("LOADER", "ALTER TABLE SHOP.SALES.ORDERS_RAW ADD COLUMN EXTRA DATE");
    shell
        .run(&["resume", ORDERS])
        .exits(3)
        .says("next: mend the cause, then run this command again");
    shell.run(&["observe"]).exits(3).says("is blocked in `build`").says("then cutover resume");
    shell.query("LOADER", "ALTER TABLE SHOP.SALES.ORDERS_RAW DROP COLUMN EXTRA");
    shell.run(&["resume"]).exits(0);

    shell.run(&["sandbox", "advance", "20 days"]).exits(0);
    shell.run(&["observe"]).exits(0);
    shell.run(&["status"]).exits(0).says("ORDERS_STREAM is stale");
    let refused = shell.run(&["rollback", ORDERS, "--yes"]).exits(3);
    assert!(!refused.stderr.contains("cutover rollback"), "{}", refused.stderr);
    shell.run(&["observe"]).exits(3).says("`rolling_back`");
}

#[test]
fn an_empty_or_missing_ledger_does_not_verify_and_is_left_as_it_is() {
    let shell = Shell::with_estate();
    let verify =
        |more: &[&str]| shell.run(&[&["journal", "--verify", "--ledger", "l.db"], more].concat());
    verify(&[]).exits(2).says("no ledger");
    assert!(!shell.path("l.db").exists());
    for content in ["S", ""] {
        shell.write("l.db", content);
        verify(&[]).exits(3).says("is empty");
        verify(&["--format", "html"]).exits(3);
        assert_eq!(std::fs::read_to_string(shell.path("l.db")).unwrap(), content);
    }
    shell.run(&["resume", "--ledger", "l.db"]).exits(0);
    verify(&[]).exits(3).says("is empty");
}

#[test]
#[cfg(target_os = "linux")]
fn output_that_cannot_be_written_is_an_error() {
    let shell = Shell::with_estate();
    shell.write("rows.jsonl", "{\"a\": 1}\n");
    let insert =
        ["insert", "n.t", "rows.jsonl", "--lake", "lake", "--create-namespace", "--create"];
    let commands = [&["--help"][..], &["schema"], &["plan", "orders.yaml", "--json"]];
    for args in commands.into_iter().chain(cfg!(feature = "lake").then_some(&insert[..])) {
        let full = std::fs::File::create("/dev/full").unwrap();
        let mut command = if args[0] == "plan" { shell.command(args) } else { shell.bare(args) };
        Output::from(command.stdout(full).output().unwrap())
            .exits(1)
            .says("cannot write to stdout");
    }
}

#[test]
#[cfg(not(feature = "lake"))]
fn a_build_without_the_lake_says_how_to_get_insert() {
    let shell = Shell::with_estate();
    let mut command = shell.bare(&["insert", "--create", "n.t", "rows.jsonl"]);
    Output::from(command.output().unwrap()).exits(2).says("without --no-default-features");
}

#[test]
fn a_reader_that_has_gone_is_no_error() {
    let (shell, (reader, closed)) = (Shell::with_estate(), std::io::pipe().unwrap());
    drop(reader);
    let mut command = shell.command(&["plan", "orders.yaml"]);
    command.env("RUST_LOG", "cutover=debug").stdout(closed.try_clone().unwrap()).stderr(closed);
    assert_eq!(command.status().unwrap().code(), Some(0));
}
