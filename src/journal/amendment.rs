//! What ties an amendment's journal to that of the migration before it.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{CaptureKey, Captured, Finding, Waiver, named};

/// The amendment that has taken this migration's place. None once that has been rolled back.
pub const AMENDED_BY: CaptureKey<Option<Uuid>> = named!("amended_by", "amended by");

/// What an amendment takes over. It is in the amendment's first entry, so that its journal can be
/// replayed alone.
#[derive(Serialize, Deserialize)]
pub struct Inheritance {
    /// The migration that it amends.
    pub migration: Uuid,
    pub captures: Vec<Captured>,
    /// An amendment must not be a way round a check that has failed.
    pub findings: Vec<InheritedFinding>,
    pub waivers: Vec<Waiver<String>>,
}

#[derive(Serialize, Deserialize)]
pub struct InheritedFinding {
    pub finding: Finding<String>,
    pub is_from_a_sample: bool,
}
