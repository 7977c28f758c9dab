//! Whole migrations against the sandbox, in process. `tests/cli` drives the binary instead.

mod approval;
mod checks;
mod comparison;
mod conversion;
mod crash;
mod estates;
mod files;
mod handover;
mod legacy;
mod live;
mod mechanisms;
mod observation;
mod preconditions;
mod promises;
mod recovery;
mod rehearsal;
mod retirement;
mod shapes;
mod simulation;
mod singer;
mod tap;
mod wire;
mod world;

/// Whether to run every case of the crash and fault matrices, and not a share of them.
fn is_full_matrix() -> bool {
    std::env::var("CUTOVER_CRASH_MATRIX").is_ok_and(|value| value == "full")
}
