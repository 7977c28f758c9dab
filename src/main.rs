//! A declarative, resumable migration controller for Snowflake tables.
//!
//! Modules import only from those listed after them in `docs/architecture.md`.

mod catalog;
mod cli;
mod compare;
mod contract;
mod controller;
mod demo;
mod discover;
mod engine;
mod error;
mod files;
mod fleet;
#[cfg(feature = "lake")]
mod insert;
#[cfg_attr(not(feature = "lake"), allow(dead_code))]
mod iso_time;
mod journal;
mod kinds;
mod ledger;
#[cfg_attr(not(feature = "lake"), allow(dead_code))]
mod numeral;
mod plan;
mod record;
mod rehearse;
mod sandbox;
mod secrets;
mod singer;
mod steps;
mod survey;
#[cfg(test)]
mod tests;
mod warehouse;

#[tokio::main]
async fn main() -> std::process::ExitCode {
    cli::run().await
}
