//! The binary, as an operator runs it.

mod bad_input;
mod connection;
mod conversion;
mod diff;
mod discover;
mod estate;
mod files;
mod formats;
mod gates;
#[cfg(feature = "lake")]
mod insert;
mod lifecycle;
mod record;
mod rehearse;
mod several;
mod shell;
#[cfg(unix)]
mod signals;
mod singer;
mod stopped;
mod transcripts;
mod upkeep;
