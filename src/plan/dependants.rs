//! The key `dependants`: other people's objects that the migration may change or disturb.

use super::{Field, PlanError};
use crate::warehouse::ObjectName;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NamedDependants {
    /// Standard streams that may lose the updates of the flag.
    pub streams: Vec<ObjectName>,
    /// Those that may be redefined and rebuilt.
    pub dynamic_tables: Vec<ObjectName>,
    /// Those that write to the table, and may be pointed at the raw table.
    pub tasks: Vec<ObjectName>,
}

impl NamedDependants {
    pub(super) fn read(field: &Field, table: &ObjectName) -> Result<Self, PlanError> {
        let section = field.section()?;
        section.allow_only(&["streams", "dynamic_tables", "tasks"])?;
        let names = |key| {
            let read = |list: &Field| list.list(|item| item.name(|text| table.resolve(text)));
            section.optional(key, read).map(Option::unwrap_or_default)
        };
        Ok(Self {
            streams: names("streams")?,
            dynamic_tables: names("dynamic_tables")?,
            tasks: names("tasks")?,
        })
    }

    /// Those whose definitions the migration may change.
    pub fn changed(&self) -> impl Iterator<Item = &ObjectName> {
        self.dynamic_tables.iter().chain(&self.tasks)
    }
}
