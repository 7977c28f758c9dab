//! The names by which code finds steps, captures and faults in the journal.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::secrets;

/// Loads count as stopped from an entry of the step `PAUSE_PIPES` until one of `LOADS_RUN`.
pub const PAUSE_PIPES: Id = Id::fixed("pause_pipes");
pub const LOADS_RUN: Id = Id::fixed("see_loads_run");
/// The step that keeps the marker up to date. It stops no writer.
pub const CLAIM: Id = Id::fixed("claim");

/// A class, and after a `:` each thing that it is about, as in `create:ORDERS_WINNERS`.
///
/// Ids are stored, so one that has been released must never change.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Id(Cow<'static, str>);

impl Id {
    pub const fn fixed(class: &'static str) -> Self {
        Self(Cow::Borrowed(class))
    }

    pub fn about(class: &str, subjects: &[impl AsRef<str>]) -> Self {
        let parts = std::iter::once(class).chain(subjects.iter().map(AsRef::as_ref));
        Self(parts.collect::<Vec<_>>().join(":").into())
    }

    pub fn class(&self) -> &str {
        self.0.split_once(':').map_or(&self.0, |(class, _)| class)
    }

    pub fn subjects(&self) -> &str {
        self.0.split_once(':').map_or("", |(_, subjects)| subjects)
    }

    pub fn masked(&self) -> Self {
        Self(secrets::masked(&self.0).into())
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
