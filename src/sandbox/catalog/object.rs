//! What every object has, and the kinds that need little more.
//!
//! These types are the stored format: a new field needs a serde default.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    DynamicTable, Iceberg, Instant, Integration, Kind, Parameter, Pipe, Stage, Stream, Table, Tag,
    Tags, Task, Volume,
};
use crate::sandbox::query::{Collation, Column, DataType};
use crate::sandbox::refusal::{self, Result};
use crate::sandbox::stage::FileFormat;
use crate::warehouse::Ident;

pub const OWNERSHIP: &str = "OWNERSHIP";

/// An object's identity, which survives a rename and is never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Id(pub(super) i64);

impl Id {
    pub const ACCOUNT: Self = Self(0);
    pub const ACCOUNTADMIN: Self = Self(1);
    pub const PUBLIC: Self = Self(2);
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Object {
    pub id: Id,
    pub parent: Id,
    pub name: Ident,
    /// Only the account and its system roles have none.
    pub owner: Option<Id>,
    pub created_on: Instant,
    pub altered_on: Instant,
    pub comment: Option<String>,
    /// On a role, `USAGE` is membership.
    pub grants: Vec<Grant>,
    #[serde(default)]
    pub tags: Tags,
    #[serde(default)]
    pub parameters: BTreeMap<Parameter, String>,
    /// Properties that change nothing here and are only shown, each as SQL.
    #[serde(default)]
    pub properties: BTreeMap<String, String>,
    pub body: Body,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grant {
    pub privilege: String,
    pub grantee: Id,
    pub grantor: Option<Id>,
    pub grant_option: bool,
    pub created_on: Instant,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    Account(Account),
    Role,
    DatabaseRole,
    Share,
    Warehouse(Warehouse),
    Database(Container),
    Schema(Container),
    Table(Table),
    View(View),
    DynamicTable(DynamicTable),
    Stage(Stage),
    FileFormat(FileFormat),
    Pipe(Pipe),
    Stream(Stream),
    Task(Task),
    Procedure(Procedure),
    MaskingPolicy { text: String },
    RowAccessPolicy { text: String },
    Tag(Tag),
    ExternalVolume(Volume),
    Integration(Integration),
    Sequence(Sequence),
}

impl Body {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Account(_) => Kind::Account,
            Self::Role => Kind::Role,
            Self::DatabaseRole => Kind::DatabaseRole,
            Self::Share => Kind::Share,
            Self::Warehouse(_) => Kind::Warehouse,
            Self::Database(_) => Kind::Database,
            Self::Schema(_) => Kind::Schema,
            Self::Table(Table { iceberg: Some(_), .. }) => Kind::IcebergTable,
            Self::Table(_) => Kind::Table,
            Self::View(_) => Kind::View,
            Self::DynamicTable(_) => Kind::DynamicTable,
            Self::Stage(_) => Kind::Stage,
            Self::FileFormat(_) => Kind::FileFormat,
            Self::Pipe(_) => Kind::Pipe,
            Self::Stream(_) => Kind::Stream,
            Self::Task(_) => Kind::Task,
            Self::Procedure(_) => Kind::Procedure,
            Self::MaskingPolicy { .. } => Kind::MaskingPolicy,
            Self::RowAccessPolicy { .. } => Kind::RowAccessPolicy,
            Self::Tag(_) => Kind::Tag,
            Self::ExternalVolume(_) => Kind::ExternalVolume,
            Self::Integration(_) => Kind::Integration,
            Self::Sequence(_) => Kind::Sequence,
        }
    }
}

impl Object {
    pub fn kind(&self) -> Kind {
        self.body.kind()
    }

    pub fn try_part<P: Part>(&self) -> Option<&P> {
        P::of(&self.body)
    }

    /// The details of an object that was looked up by its kind.
    pub fn part<P: Part>(&self) -> &P {
        self.try_part().expect("the object was looked up by its kind")
    }

    pub fn part_mut<P: Part>(&mut self) -> &mut P {
        P::of_mut(&mut self.body).expect("the object was looked up by its kind")
    }

    pub fn iceberg(&self) -> Option<&Iceberg> {
        self.try_part::<Table>()?.iceberg.as_ref()
    }

    /// The columns of a table, or those of a view as if it were one.
    pub fn shape(&self) -> Result<Option<Cow<'_, Table>>> {
        let Some(view) = self.try_part::<View>() else {
            return Ok(self.try_part().map(Cow::Borrowed));
        };
        let row_access_policy = view.row_access_policy.clone();
        let mut table = Table { row_access_policy, ..Table::default() };
        for column in &view.columns {
            table.add_derived_column(column.clone())?;
        }
        Ok(Some(Cow::Owned(table)))
    }

    /// Changes the comments, policies or tags of what [`Self::shape`] gives.
    pub fn edit_shape<T>(&mut self, edit: impl FnOnce(&mut Table) -> Result<T>) -> Result<T> {
        if self.kind() != Kind::View {
            return edit(self.part_mut());
        }
        let mut table = self.shape()?.unwrap_or_default().into_owned();
        let result = edit(&mut table)?;
        let view = self.part_mut::<View>();
        view.row_access_policy = table.row_access_policy;
        for (own, edited) in view.columns.iter_mut().zip(table.columns) {
            (own.comment, own.tags) = (edited.comment, edited.tags);
            own.masking_policy = edited.masking_policy;
            own.masking_conditions = edited.masking_conditions;
        }
        Ok(result)
    }

    /// What tells a procedure from others of its name. Empty for every other kind.
    pub fn signature(&self) -> String {
        let parameters = self.try_part::<Procedure>().into_iter().flat_map(|it| &it.parameters);
        signature(parameters.map(|parameter| parameter.data_type))
    }
}

pub fn signature(types: impl IntoIterator<Item = DataType>) -> String {
    types.into_iter().map(type_family).collect::<Vec<_>>().join(", ")
}

/// A type's name without its sizes.
pub fn type_family(data_type: DataType) -> String {
    data_type.to_string().chars().take_while(|&c| c != '(').collect()
}

/// The details that some kinds of object carry.
pub trait Part {
    fn of(body: &Body) -> Option<&Self>;
    fn of_mut(body: &mut Body) -> Option<&mut Self>;
}

macro_rules! parts {
    ($($part:ty: $pattern:pat => $binding:ident;)*) => {$(
        impl Part for $part {
            fn of(body: &Body) -> Option<&Self> {
                if let $pattern = body { Some($binding) } else { None }
            }

            fn of_mut(body: &mut Body) -> Option<&mut Self> {
                if let $pattern = body { Some($binding) } else { None }
            }
        }
    )*};
}

parts! {
    Account: Body::Account(it) => it;
    Warehouse: Body::Warehouse(it) => it;
    Container: Body::Database(it) | Body::Schema(it) => it;
    Table: Body::Table(it) | Body::DynamicTable(DynamicTable { table: it, .. }) => it;
    View: Body::View(it) => it;
    DynamicTable: Body::DynamicTable(it) => it;
    Stage: Body::Stage(it) => it;
    FileFormat: Body::FileFormat(it) => it;
    Pipe: Body::Pipe(it) => it;
    Stream: Body::Stream(it) => it;
    Task: Body::Task(it) => it;
    Procedure: Body::Procedure(it) => it;
    Tag: Body::Tag(it) => it;
    Volume: Body::ExternalVolume(it) => it;
    Integration: Body::Integration(it) => it;
    Sequence: Body::Sequence(it) => it;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Account {
    pub locator: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Warehouse {
    pub size: Option<String>,
    pub auto_suspend: Option<u32>,
}

/// A database or a schema.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Container {
    pub managed_access: bool,
    #[serde(default)]
    pub transient: bool,
    pub retention_days: Option<u32>,
    pub future_grants: Vec<(Kind, Grant)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct View {
    /// The whole `CREATE` statement.
    pub text: String,
    pub query: String,
    pub secure: bool,
    pub columns: Vec<ViewColumn>,
    /// A column's id is its position.
    #[serde(default)]
    pub row_access_policy: Option<(Id, Vec<u32>)>,
}

impl View {
    /// A `SELECT *` view breaks when its source gains or loses a column.
    pub fn require_width(&self, name: &Ident, produced: usize) -> Result<()> {
        let declared = self.columns.len();
        if declared == produced {
            return Ok(());
        }
        let message = format!(
            "View definition for '{name}' declared {declared} column(s), but view query produces \
             {produced} column(s). Recreate the view."
        );
        Err(refusal::data("002057", "42601", message))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ViewColumn {
    pub name: Ident,
    pub data_type: DataType,
    #[serde(default)]
    pub collation: Option<Collation>,
    pub comment: Option<String>,
    #[serde(default)]
    pub masking_policy: Option<Id>,
    #[serde(default)]
    pub masking_conditions: Vec<u32>,
    #[serde(default)]
    pub tags: Tags,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sequence {
    pub next: i64,
    pub step: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Procedure {
    pub parameters: Vec<Column>,
    pub returns: DataType,
    pub as_caller: bool,
    pub body: String,
    #[serde(default)]
    pub foreign: Option<Foreign>,
}

/// What there is to know of a procedure that the sandbox stores but cannot run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Foreign {
    /// Why not.
    pub feature: String,
    pub language: String,
    /// All from its arguments to its `AS`, as written.
    pub heading: String,
}
