//! The keys of an `iceberg` plan.

use std::fmt;
use std::sync::Arc;

use crate::contract::Plan;
use crate::plan::{Common, Field, PlanError, Section};
use crate::warehouse::Ident;

pub const KEYS: &[&str] = &[
    "eventual",
    "external_volume",
    "base_location",
    "iceberg_version",
    "partition_by",
    "accept_loss",
];

const USUAL_BUCKETS: u32 = 16;

#[derive(Clone, Debug, PartialEq)]
pub struct IcebergPlan {
    pub common: Common,
    pub eventual: Eventual,
    /// `None` is the schema's default.
    pub external_volume: Option<Ident>,
    pub base_location: Option<String>,
    pub version: u8,
    pub partition_by: Vec<Partition>,
    /// The columns whose values may lose digits or offsets. `None` is all of them.
    pub accept_loss: Option<Vec<Ident>>,
}

/// Which table has the name in the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Eventual {
    Native,
    Iceberg,
}

impl std::ops::Deref for IcebergPlan {
    type Target = Common;

    fn deref(&self) -> &Common {
        &self.common
    }
}

impl IcebergPlan {
    pub fn promotes(&self) -> bool {
        self.eventual == Eventual::Iceberg
    }

    pub fn accepts_loss_in(&self, column: &Ident) -> bool {
        self.accept_loss.as_ref().is_none_or(|columns| columns.contains(column))
    }

    pub fn read(plan: &Section, common: Common) -> Result<Arc<dyn Plan>, PlanError> {
        let modes = [("iceberg", Eventual::Iceberg), ("native", Eventual::Native)];
        let version = plan.optional("iceberg_version", |it| it.keyword(&[("2", 2), ("3", 3)]))?;
        let accept_loss = plan.optional("accept_loss", |field| match field.text() {
            Ok(word) if word.eq_ignore_ascii_case("all") => Ok(None),
            _ => field.list(|column| column.ident()).map(Some),
        })?;
        Ok(Arc::new(Self {
            common,
            eventual: plan.required("eventual", "iceberg")?.keyword(&modes)?,
            external_volume: plan.optional("external_volume", |name| name.ident())?,
            base_location: plan.optional("base_location", |path| path.prose())?,
            version: version.unwrap_or(2),
            partition_by: plan
                .optional("partition_by", |list| list.list(Partition::read))?
                .unwrap_or_default(),
            accept_loss: accept_loss.unwrap_or(Some(Vec::new())),
        }))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Partition {
    pub column: Ident,
    pub transform: Transform,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transform {
    Identity,
    Year,
    Month,
    Day,
    Hour,
    Bucket(u32),
}

impl Partition {
    fn read(field: &Field) -> Result<Self, PlanError> {
        let section = field.section()?;
        section.allow_only(&["column", "transform", "buckets"])?;
        let buckets = section.optional("buckets", |field| {
            let count = field.scalar("a number")?.parse::<i32>().ok().filter(|count| *count > 0);
            count
                .map(i32::unsigned_abs)
                .ok_or_else(|| field.error("expected a whole number above 0"))
        })?;
        let transforms = [
            ("identity", Transform::Identity),
            ("year", Transform::Year),
            ("month", Transform::Month),
            ("day", Transform::Day),
            ("hour", Transform::Hour),
            ("bucket", Transform::Bucket(buckets.unwrap_or(USUAL_BUCKETS))),
        ];
        let transform = section.optional("transform", |word| word.keyword(&transforms))?;
        let transform = transform.unwrap_or(Transform::Identity);
        if buckets.is_some() && !matches!(transform, Transform::Bucket(_)) {
            return Err(field.error("`buckets` is for `transform: bucket`; remove it"));
        }
        Ok(Self { column: section.required("column", "COLUMN")?.ident()?, transform })
    }
}

/// As `PARTITION BY` takes it.
impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let column = &self.column;
        match self.transform {
            Transform::Identity => write!(f, "{column}"),
            Transform::Year => write!(f, "YEAR({column})"),
            Transform::Month => write!(f, "MONTH({column})"),
            Transform::Day => write!(f, "DAY({column})"),
            Transform::Hour => write!(f, "HOUR({column})"),
            Transform::Bucket(count) => write!(f, "BUCKET({count}, {column})"),
        }
    }
}
