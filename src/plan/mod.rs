//! Reading a plan's YAML with errors that name the line, and the keys that every kind of plan has.

mod dependants;
mod error;
mod expression;
mod field;
mod file;
mod read_cost;
mod scalar;
mod time;
mod yaml;

use std::collections::BTreeSet;
use std::time::Duration;

pub use dependants::NamedDependants;
pub use error::PlanError;
pub use expression::{Expression, ExpressionError, OrderTerm};
pub use field::{Field, Section};
#[cfg(test)]
pub use file::MAX_BYTES;
pub use file::read_text;
pub use read_cost::ReadCost;
pub use time::{Window, target_lag};
pub use yaml::Source;

use crate::warehouse::{Ident, ObjectName};

pub const COMMON_KEYS: &[&str] = &[
    "version",
    "kind",
    "table",
    "owner",
    "warehouse",
    "operator",
    "window",
    "observe",
    "readers",
    "approvers",
    "build_warehouse",
    "files",
    "dependants",
];

/// The keys of every kind of plan.
#[derive(Clone, Debug, PartialEq)]
pub struct Common {
    pub table: ObjectName,
    /// The role that creates and owns every new object.
    pub owner: Ident,
    pub warehouse: Ident,
    pub operator: String,
    pub window: Window,
    pub observe: Duration,
    /// The roles to test. `None` is every role that holds `SELECT`.
    pub readers: Option<Vec<Ident>>,
    /// The Snowflake users who may waive and sign off. Anyone may if there are none.
    pub approvers: BTreeSet<Ident>,
    build_warehouse: Option<Ident>,
    pub read_cost: ReadCost,
    /// A regular expression for the paths that the pipes are told of, where that is not all of them.
    pub files: Option<String>,
    pub dependants: NamedDependants,
}

impl Common {
    /// The warehouse for the first build and for validation.
    pub fn build_warehouse(&self) -> &Ident {
        self.build_warehouse.as_ref().unwrap_or(&self.warehouse)
    }

    /// `longest_suffix` is the longest that the plan's kind adds to the table's name.
    pub fn read(plan: &Section, longest_suffix: &str) -> Result<Self, PlanError> {
        let table = read_table(&plan.required("table", "DATABASE.SCHEMA.TABLE")?, longest_suffix)?;
        let owner = plan.required("owner", "ROLE")?.ident()?;
        Ok(Self {
            warehouse: plan.required("warehouse", "WAREHOUSE")?.ident()?,
            operator: plan.required("operator", "who answers for the cutover")?.prose()?,
            window: Window::read(&plan.required("window", "any")?)?,
            observe: time::duration(&plan.required("observe", "7 days")?)?,
            readers: plan.optional("readers", |readers| read_readers(readers, &owner))?,
            approvers: plan
                .optional("approvers", |users| users.non_empty_list(|user| user.ident()))?
                .into_iter()
                .flatten()
                .collect(),
            build_warehouse: plan.optional("build_warehouse", |name| name.ident())?,
            read_cost: plan.optional("read_cost", ReadCost::read)?.unwrap_or_default(),
            files: plan.optional("files", |field| field.regex(".*[.]csv"))?,
            dependants: plan
                .optional("dependants", |field| NamedDependants::read(field, &table))?
                .unwrap_or_default(),
            table,
            owner,
        })
    }
}

fn read_table(field: &Field, suffix: &str) -> Result<ObjectName, PlanError> {
    let table: ObjectName = field.name(str::parse)?;
    if table.name.with_suffix(suffix).is_too_long() {
        return Err(field.error(format!(
            "the name leaves no room for the suffix {suffix} within Snowflake's 255 \
             characters; rename the table first"
        )));
    }
    Ok(table)
}

fn read_readers(field: &Field, owner: &Ident) -> Result<Vec<Ident>, PlanError> {
    field.non_empty_list(|item| match item.ident()? {
        reader if reader == *owner => Err(item.error(format!(
            "{owner} is the owner, which keeps the internal objects that readers must lose; \
             remove it from the list"
        ))),
        reader => Ok(reader),
    })
}
