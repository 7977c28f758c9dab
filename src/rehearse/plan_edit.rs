//! The operator's plan, as it is rehearsed.

use serde_yaml::{Mapping, Value};

use crate::contract::PlanFile;
use crate::error::{Error, Result};

pub struct PlanEdit {
    file: PlanFile,
    keys: Mapping,
}

impl PlanEdit {
    /// The plan with no window to wait for, before or after, and no approver.
    pub fn for_a_replica(file: &PlanFile) -> Result<Self> {
        let keys = serde_yaml::from_str(&file.text).map_err(unwritable)?;
        let mut edit = Self { file: file.clone(), keys };
        edit.set("window", "any");
        edit.set("observe", "0 seconds");
        edit.remove("approvers");
        Ok(edit)
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.keys.insert(key.into(), value.into());
    }

    /// Whether the plan had the key.
    pub fn remove(&mut self, key: &str) -> bool {
        self.keys.remove(key).is_some()
    }

    pub fn finish(&self) -> Result<PlanFile> {
        Ok(self.file.with_text(&serde_yaml::to_string(&self.keys).map_err(unwritable)?)?)
    }
}

fn unwritable(error: serde_yaml::Error) -> Error {
    Error::other(format!("the plan cannot be adapted for a replica ({error})"))
        .with_hint("simplify its YAML")
}
