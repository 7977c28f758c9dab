//! From a YAML file to a plan that is complete, consistent and safe to turn into SQL.

mod checks;
mod dedup;
mod error;
mod expression;
mod field;
mod file;
mod iceberg;
mod procedure;
mod scalar;
#[cfg(test)]
mod tests;
mod time;
mod yaml;

use std::ops::Deref;
use std::time::Duration;

pub use checks::{Legacy, ReadCost};
pub use dedup::{Columns, DedupPlan, Mechanism};
pub use error::PlanError;
pub use expression::{Expression, OrderTerm};
pub use file::PlanFile;
pub use iceberg::{Eventual, IcebergPlan, Partition, Transform};
pub use procedure::Procedure;
pub use time::Window;

use crate::warehouse::{Ident, ObjectName};
use field::{Field, Section};

const KEYS: &[&str] = &[
    "version",
    "kind",
    "table",
    "owner",
    "warehouse",
    "operator",
    "window",
    "observe",
    "readers",
    "build_warehouse",
    "files",
];

/// The longest of the suffixes that name a table's helper objects.
const LONGEST_SUFFIX: &str = "_V1_ORACLE";

/// What one table's migration is to do, with every default filled in that needs no warehouse.
#[derive(Clone, Debug, PartialEq)]
pub enum Plan {
    Dedup(Box<DedupPlan>),
    Iceberg(Box<IcebergPlan>),
}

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
    build_warehouse: Option<Ident>,
    pub read_cost: ReadCost,
    /// A regular expression for the paths that the pipes are told of, where that is not all of them.
    pub files: Option<String>,
}

impl Deref for Plan {
    type Target = Common;

    fn deref(&self) -> &Common {
        match self {
            Self::Dedup(plan) => plan,
            Self::Iceberg(plan) => plan,
        }
    }
}

impl Plan {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Dedup(_) => "dedup",
            Self::Iceberg(_) => "iceberg",
        }
    }

    #[cfg(test)]
    pub fn as_dedup(&self) -> &DedupPlan {
        match self {
            Self::Dedup(plan) => plan,
            Self::Iceberg(_) => panic!("it is an iceberg plan"),
        }
    }

    fn read(root: &Field) -> Result<Self, PlanError> {
        let plan = root.section()?;
        Ok(match read_kind(&plan)? {
            Kind::Dedup => Self::Dedup(DedupPlan::read(&plan, Common::read(&plan)?)?.into()),
            Kind::Iceberg => Self::Iceberg(IcebergPlan::read(&plan, Common::read(&plan)?)?.into()),
        })
    }
}

impl Common {
    /// The warehouse for the first build and for validation.
    pub fn build_warehouse(&self) -> &Ident {
        self.build_warehouse.as_ref().unwrap_or(&self.warehouse)
    }

    fn read(plan: &Section) -> Result<Self, PlanError> {
        let table = read_table(&plan.required("table", "DATABASE.SCHEMA.TABLE")?)?;
        let owner = plan.required("owner", "ROLE")?.ident()?;
        Ok(Self {
            warehouse: plan.required("warehouse", "WAREHOUSE")?.ident()?,
            operator: plan.required("operator", "who answers for the cutover")?.prose()?,
            window: Window::read(&plan.required("window", "any")?)?,
            observe: time::duration(&plan.required("observe", "7 days")?)?,
            readers: plan.optional("readers", |readers| read_readers(readers, &owner))?,
            build_warehouse: plan.optional("build_warehouse", |name| name.ident())?,
            read_cost: plan.optional("read_cost", ReadCost::read)?.unwrap_or_default(),
            files: plan.optional("files", |field| field.regex(".*[.]csv"))?,
            table,
            owner,
        })
    }
}

#[derive(Clone, Copy)]
enum Kind {
    Dedup,
    Iceberg,
}

/// The version and kind decide which keys are valid, so a wrong one is reported before any unknown
/// key. A missing one is reported after, since it may only be misspelt.
fn read_kind(plan: &Section) -> Result<Kind, PlanError> {
    let kinds = [("dedup", Kind::Dedup), ("iceberg", Kind::Iceberg)];
    plan.optional("version", |version| version.keyword(&[("1", ())]))?;
    plan.allow_only(&match plan.optional("kind", |kind| kind.keyword(&kinds))? {
        Some(Kind::Dedup) => [KEYS, dedup::KEYS].concat(),
        Some(Kind::Iceberg) => [KEYS, iceberg::KEYS].concat(),
        None => [KEYS, dedup::KEYS, iceberg::KEYS].concat(),
    })?;
    plan.required("version", "1")?;
    plan.required("kind", "dedup")?.keyword(&kinds)
}

fn read_table(field: &Field) -> Result<ObjectName, PlanError> {
    let table: ObjectName = field.name(str::parse)?;
    if table.name.with_suffix(LONGEST_SUFFIX).is_too_long() {
        return Err(field.error(format!(
            "the name leaves no room for the suffix {LONGEST_SUFFIX} within Snowflake's 255 \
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
