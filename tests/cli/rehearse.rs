//! `rehearse`. A whole one takes minutes in a debug build, so `src/tests/rehearsal.rs` runs those.

use crate::connection::{Server, connected};
use crate::shell::{PLAN, Shell};

#[test]
fn a_plan_that_apply_would_refuse_is_not_rehearsed() {
    let shell = Shell::with_estate();
    shell.write("orders.yaml", format!("{PLAN}key: [NOPE]\n"));
    let refused = shell.run(&["rehearse", "orders.yaml", "--json"]).exits(3).says("no column NOPE");
    assert_eq!(refused.json()["exit_code"], 3);
    assert!(!shell.path(".cutover").exists());
    shell.run(&["rehearse", "orders.yaml", "--rows", "0"]).exits(2);
}

#[test]
#[ignore = "slow"]
fn plan_suggests_a_dress_rehearsal_until_one_has_passed() {
    let shell = Shell::with_estate();
    let scratch = "CREATE SCHEMA SHOP.SCRATCH; GRANT ALL ON SCHEMA SHOP.SCRATCH TO ROLE LOADER";
    shell.run(&["sandbox", "sql", scratch]).exits(0);
    let _server = Server::start(&shell);
    let run = |line: &str| connected(&shell, &Vec::from_iter(line.split(' ')), &[]);
    run("plan orders.yaml").exits(0).says("cutover rehearse orders.yaml --in DATABASE.SCHEMA");
    for bad in ["--in SCRATCH", "--in SHOP.SALES", "--in SHOP.SCRATCH --rows 5", "--report r.md"] {
        run(&format!("rehearse orders.yaml {bad}")).exits(2);
    }

    let report = run("rehearse orders.yaml --in shop.scratch --report r.md --json").exits(0).json();
    assert_eq!((&report["passed"], &report["results"][0]["id"]), (&true.into(), &"apply".into()));
    let written = std::fs::read_to_string(shell.path("r.md")).unwrap();
    assert!(written.contains("| `retire` |") && !written.contains("SHOP"), "{written}");
    let planned = run("plan orders.yaml").exits(0).says("Its dress rehearsal passed on");
    assert!(!planned.stderr.contains("--in"), "{}", planned.stderr);
}
