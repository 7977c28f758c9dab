//! The key `legacy`.

use crate::plan::{Field, PlanError};
use crate::warehouse::ObjectName;

const EIGHT_DIGITS: &str = r"\d{8}";

/// The same table in the account that is being left.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Legacy {
    pub connection: String,
    pub table: ObjectName,
    /// Finds the day in a file's name. Days must sort by time as text.
    pub day_pattern: String,
}

impl Legacy {
    pub(super) fn read(field: &Field, table: &ObjectName) -> Result<Self, PlanError> {
        let legacy = field.section()?;
        legacy.allow_only(&["connection", "table", "day_pattern"])?;
        let named = legacy.optional("table", |name| name.name(|text| table.resolve(text)))?;
        let day_pattern = legacy.optional("day_pattern", |field| field.regex(EIGHT_DIGITS))?;
        Ok(Self {
            connection: legacy.required("connection", "NAME")?.prose()?,
            table: named.unwrap_or_else(|| table.clone()),
            day_pattern: day_pattern.unwrap_or_else(|| EIGHT_DIGITS.to_owned()),
        })
    }
}
