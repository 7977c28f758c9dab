//! JSON documents into an Iceberg table. `docs/insert.md` has the rules.
//!
//! [`Load::prepare`] settles the table's shape and refuses what it can, changing nothing. The load
//! is then previewed or run.

mod catalog;
mod cause;
mod commit;
mod design;
mod evolve;
mod fields;
mod files;
mod input;
mod journal;
mod load;
mod part;
mod partition;
mod pipeline;
mod preview;
mod properties;
mod rejects;
mod report;
mod request;
mod rows;
mod run;
mod schema;
mod settings;
mod sorter;
#[cfg(test)]
mod tests;

pub use self::catalog::{LONGEST_NAME, Place, TableName};
pub use self::files::{Codec, Format};
pub use self::input::{Source, Stop};
pub use self::journal::Journal;
pub use self::load::Load;
pub use self::partition::PartitionBy;
pub use self::preview::Preview;
pub use self::rejects::Rejects;
pub use self::report::Report;
pub use self::request::Request;
pub use self::run::Watcher;
