//! Whole migrations against the sandbox, in process. `tests/cli` drives the binary instead.

mod amendment;
mod approval;
mod change_records;
mod checks;
mod comparison;
mod conversion;
mod crash;
mod credentials;
mod dependants;
mod estates;
mod files;
mod gates;
mod governance;
mod handover;
mod journal;
mod layers;
mod legacy;
mod mechanisms;
mod merge;
mod observation;
mod ordinary_accounts;
mod plan_schema;
mod plans;
mod preconditions;
mod promises;
mod proof;
mod recovery;
mod rehearsal;
mod retirement;
mod round_trips;
mod shapes;
mod simulation;
mod singer;
mod smallest_kind;
mod tap;
mod v1_task;
mod way_back;
mod wire;
pub mod world;

/// One in this many cases of the crash and fault matrices is run.
fn one_case_in() -> u64 {
    match std::env::var("CUTOVER_CRASH_MATRIX").as_deref() {
        Ok("full") => 1,
        Ok(number) => number.parse().expect("CUTOVER_CRASH_MATRIX is `full` or a number"),
        Err(_) => 100,
    }
}
