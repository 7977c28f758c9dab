//! The runner, which journals and resumes any step, and the replay of the journal that it relies
//! on.

mod approval;
mod health;
mod in_flight;
mod journal;
mod monitor;
mod playbook;
mod replay;
mod runner;
mod step;
mod verdicts;
mod way_back;

pub use approval::{fills_in, unapproved};
pub use health::Sample;
pub use journal::Journal;
pub use monitor::{Monitor, OnlyActivity, Progress, StopFlag};
pub use playbook::{Playbook, Revision, Scan, Summary};
pub use replay::{Bequest, Replay};
pub use runner::Runner;
pub use step::{Capture, Context, Probe, Step, Steps};
pub use way_back::WayBack;
