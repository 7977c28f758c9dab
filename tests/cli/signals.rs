//! Real signals, sent to the real process.

use std::io::{BufRead, BufReader, Read};
use std::process::Command;

use rstest::rstest;

use crate::shell::{ORDERS, Shell};

/// Signals the command once its progress shows `line`. Returns its exit code and remaining stderr.
fn signal_at(shell: &Shell, args: &[&str], line: &str, signal: &str) -> (Option<i32>, String) {
    let mut child = shell.command(args).spawn().unwrap();
    let mut stderr = BufReader::new(child.stderr.take().unwrap());
    assert!(
        (&mut stderr).lines().any(|shown| shown.unwrap().contains(line)),
        "it never showed `{line}`"
    );
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -{signal} {}", child.id())])
            .status()
            .unwrap()
            .success()
    );
    let mut rest = String::new();
    stderr.read_to_string(&mut rest).unwrap();
    (child.wait().unwrap().code(), rest)
}

#[rstest]
#[case("ORDERS: suspend")]
#[case("pause the pipes")]
#[case("recreate ORDERS_PIPE")]
#[ignore = "slow"]
fn a_killed_run_resumes(#[case] line: &str) {
    let shell = Shell::with_estate();
    assert_eq!(signal_at(&shell, &["apply", "orders.yaml", "--yes"], line, "KILL").0, None);
    assert_eq!(shell.status()["activity"], "interrupted");
    shell.stage("late");
    shell.run(&["resume"]).exits(0);
    shell.assert_migrated_with_late_files();
    shell.run(&["journal", "--verify"]).exits(0);
}

#[test]
fn ctrl_c_stops_between_steps_and_says_what_to_run() {
    let shell = Shell::with_estate();
    let (code, said) =
        signal_at(&shell, &["apply", "orders.yaml", "--yes"], "ORDERS: suspend", "INT");
    assert_eq!(code, Some(1));
    assert!(said.contains("next: cutover resume SHOP.SALES.ORDERS"), "{said}");
    let journal = shell.run(&["journal", "--json"]).json();
    let events: Vec<_> =
        journal.as_array().unwrap().iter().map(|entry| entry["event"].as_str().unwrap()).collect();
    let count = |event| events.iter().filter(|found| **found == event).count();
    assert_eq!((events.last(), count("intent")), (Some(&"stopped"), count("outcome")));
    shell.run(&["rollback", ORDERS, "--yes"]).exits(0);
}

#[test]
fn ctrl_c_during_the_pause_leaves_the_pipe_running() {
    let shell = Shell::with_estate();
    let (code, _) = signal_at(&shell, &["apply", "orders.yaml", "--yes"], "pause the pipes", "INT");
    assert_eq!(code, Some(1));
    let status = shell.query("LOADER", "SELECT SYSTEM$PIPE_STATUS('SHOP.SALES.ORDERS_PIPE')");
    assert!(status[0][0].as_str().unwrap().contains("RUNNING"), "{status}");
    assert!(shell.status()["loads_stopped_since"].is_null());
}
