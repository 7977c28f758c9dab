//! Statements, parsed. Queries and expressions stay as the text that was written.

use std::fmt;

use super::options::Options;
use crate::sandbox::catalog::{Identity, KeyKind, Kind, Procedure, Transform};
use crate::sandbox::query::{Collation, Column, DataType, Narrow};
use crate::warehouse::{Ident, ObjectName, list};

#[derive(Clone, Debug)]
pub struct Statement {
    pub text: String,
    pub command: Command,
}

#[derive(Clone, Debug)]
pub enum Command {
    Query(String),
    /// `EXECUTE USING POLICY_CONTEXT(CURRENT_ROLE => 'role') AS query`.
    QueryAsIf {
        role: Ident,
        query: String,
    },
    Explain(String),
    ExplainChanges(Box<Create>),
    /// `INSERT`, `UPDATE`, `DELETE` or `MERGE`.
    Dml(String),
    Truncate {
        table: Path,
        if_exists: bool,
    },
    Copy(CopyInto),
    Unload {
        location: Location,
        query: String,
        options: Options,
    },
    Remove(Location),
    List {
        location: Location,
        options: Options,
    },
    Use(Reference),
    UseSecondaryRoles {
        all: bool,
    },
    AlterSession(Options),
    Create(Box<Create>),
    Alter {
        target: Reference,
        if_exists: bool,
        change: Alteration,
    },
    CommentOnColumn {
        table: Path,
        if_exists: bool,
        column: Ident,
        comment: String,
    },
    Drop {
        target: Reference,
        if_exists: bool,
    },
    Grant {
        access: Access,
        with_grant_option: bool,
    },
    Revoke {
        access: Access,
        only_grant_option: bool,
        cascade: bool,
    },
    GrantOwnership {
        on: Securables,
        to: Reference,
        current_grants: Option<CurrentGrants>,
    },
    GrantRole {
        role: Reference,
        to: Reference,
    },
    RevokeRole {
        role: Reference,
        from: Reference,
    },
    Show(Show),
    Describe(Reference),
    Call {
        procedure: Path,
        arguments: Vec<String>,
    },
    ExecuteTask(Path),
    Block(Block),
    /// A new variable. Without a type it has its value's.
    Declare {
        name: Ident,
        data_type: Option<DataType>,
        value: Option<String>,
    },
    Assign {
        name: Ident,
        value: String,
    },
    SelectInto {
        query: String,
        names: Vec<Ident>,
    },
    /// Each condition with its statements. `ELSE` has the condition `TRUE`.
    If(Vec<(String, Vec<Statement>)>),
    /// `EXECUTE IMMEDIATE` of an expression.
    Execute(String),
    Nothing,
    Return(String),
    Raise,
    /// `CALL SYSTEM$WAIT(seconds)`.
    Wait(std::time::Duration),
    Begin,
    Commit,
    Rollback,
}

/// A name of one or more parts, as written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path(pub Vec<Ident>);

impl Path {
    pub fn of(&self, kind: Kind) -> Reference {
        Reference { kind, path: self.clone(), arguments: Vec::new() }
    }
}

impl From<&Ident> for Path {
    fn from(name: &Ident) -> Self {
        Self(vec![name.clone()])
    }
}

impl From<&ObjectName> for Path {
    fn from(name: &ObjectName) -> Self {
        Self(vec![name.database.clone(), name.schema.clone(), name.name.clone()])
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Ident::to_string).collect::<Vec<_>>().join("."))
    }
}

/// An object as a statement names it.
#[derive(Clone, Debug)]
pub struct Reference {
    pub kind: Kind,
    pub path: Path,
    /// What tells procedures of one name apart.
    pub arguments: Vec<DataType>,
}

impl Reference {
    pub const ACCOUNT: Self =
        Self { kind: Kind::Account, path: Path(Vec::new()), arguments: Vec::new() };
}

#[derive(Clone, Debug)]
pub struct Block {
    pub statements: Vec<Statement>,
    /// The statements of `EXCEPTION WHEN OTHER THEN`.
    pub handler: Option<Vec<Statement>>,
}

#[derive(Clone, Debug)]
pub struct Create {
    pub target: Reference,
    pub or_replace: bool,
    pub or_alter: bool,
    pub if_not_exists: bool,
    pub copy_grants: bool,
    pub tags: TagValues,
    pub options: Options,
    pub definition: Definition,
}

#[derive(Clone, Debug)]
pub enum Definition {
    /// A kind that its properties describe in full.
    Plain,
    /// A database or a schema.
    Container {
        managed_access: bool,
        transient: bool,
    },
    Sequence(Identity),
    Table(TableDefinition),
    View {
        secure: bool,
        derivation: Derivation,
    },
    DynamicTable {
        transient: bool,
        derivation: Derivation,
    },
    CustomDynamicTable(CustomRefresh),
    Pipe {
        copy: String,
    },
    Stream {
        table: Path,
        start: Option<Start>,
    },
    Task {
        after: Vec<Path>,
        condition: Option<String>,
        body: String,
    },
    Procedure(Procedure),
    Policy(Policy),
    Tag {
        allowed_values: Vec<String>,
    },
}

/// A masking or row access policy. It displays as the text in which it is stored.
#[derive(Clone, Debug)]
pub struct Policy {
    pub parameters: Vec<Column>,
    pub returns: DataType,
    pub body: String,
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parameters = self.parameters.iter().map(|it| format!("{} {}", it.name, it.data_type));
        write!(f, "({}) returns {} -> {}", list(parameters), self.returns, self.body)
    }
}

/// A policy, and the columns of its `ON` or `USING`.
#[derive(Clone, Debug)]
pub struct PolicyUse {
    pub policy: Path,
    pub columns: Vec<Ident>,
}

/// A value of `None` unsets its tag.
pub type TagValues = Vec<(Path, Option<String>)>;

#[derive(Clone, Debug, Default)]
pub struct TableDefinition {
    pub transient: bool,
    pub columns: Vec<ColumnDefinition>,
    pub keys: Vec<KeyDefinition>,
    pub cluster_by: Vec<String>,
    pub iceberg: bool,
    pub partition_by: Vec<(Transform, Ident)>,
    pub row_access_policy: Option<PolicyUse>,
    pub source: Option<TableSource>,
}

#[derive(Clone, Debug)]
pub enum TableSource {
    Clone(Path),
    Like(Path),
    Query(String),
}

#[derive(Clone, Debug)]
pub struct ColumnDefinition {
    pub name: Ident,
    pub data_type: DataType,
    pub narrow: Option<Narrow>,
    pub collation: Option<Collation>,
    pub opaque_type: Option<String>,
    pub not_null: bool,
    pub default: Option<String>,
    pub identity: Option<Identity>,
    pub comment: Option<String>,
    pub masking_policy: Option<PolicyUse>,
    pub tags: TagValues,
}

#[derive(Clone, Debug)]
pub struct KeyDefinition {
    pub name: Option<Ident>,
    pub kind: KeyKind,
    pub columns: Vec<Ident>,
    pub references: Option<(Path, Vec<Ident>)>,
    pub rely: bool,
}

/// What defines a view or a dynamic table.
#[derive(Clone, Debug)]
pub struct Derivation {
    pub columns: Vec<ColumnLabel>,
    pub cluster_by: Vec<String>,
    pub row_access_policy: Option<PolicyUse>,
    pub query: String,
}

/// A dynamic table that is refreshed by a statement of its own.
#[derive(Clone, Debug)]
pub struct CustomRefresh {
    pub transient: bool,
    pub columns: Vec<ColumnDefinition>,
    pub cluster_by: Vec<String>,
    pub backfill: Option<Path>,
    pub start: Option<Start>,
    pub statement: String,
}

/// Where the tracking of changes begins.
#[derive(Clone, Debug)]
pub enum Start {
    /// An expression for the instant.
    Timestamp(String),
    Stream(Path),
}

/// A column of a view or dynamic table, whose type comes from the query.
#[derive(Clone, Debug)]
pub struct ColumnLabel {
    pub name: Ident,
    pub comment: Option<String>,
    pub masking_policy: Option<PolicyUse>,
    pub tags: TagValues,
}

#[derive(Clone, Debug)]
pub enum Alteration {
    Rename(Path),
    Swap(Path),
    /// Both `SET` and `UNSET`.
    Set(Options),
    Suspend,
    Resume,
    Refresh(Options),
    ManagedAccess(bool),
    Table(TableChange),
    Tags(TagValues),
    Tag(TagChange),
    PolicyBody(String),
    TaskBody(String),
    /// `None` is `REMOVE WHEN`.
    TaskCondition(Option<String>),
}

#[derive(Clone, Debug)]
pub enum TagChange {
    Allow(Vec<String>),
    Disallow(Vec<String>),
    AllowAny,
    SetPolicies { policies: Vec<Path>, force: bool },
    UnsetPolicies(Vec<Path>),
}

#[derive(Clone, Debug)]
pub enum TableChange {
    AddColumns {
        columns: Vec<ColumnDefinition>,
        keys: Vec<KeyDefinition>,
        if_not_exists: bool,
    },
    DropColumns {
        columns: Vec<Ident>,
        if_exists: bool,
    },
    RenameColumn {
        from: Ident,
        to: Ident,
    },
    AlterColumns(Vec<(Ident, ColumnChange)>),
    AddKey(KeyDefinition),
    DropKey {
        key: KeySelector,
        cascade: bool,
    },
    SetRely {
        key: KeySelector,
        rely: bool,
    },
    AddMetric {
        function: Path,
        columns: Vec<Ident>,
    },
    ClusterBy(Vec<String>),
    AddRowAccessPolicy(PolicyUse),
    /// A `policy` of `None` is `DROP ALL`.
    DropRowAccessPolicy {
        policy: Option<Path>,
        replacement: Option<PolicyUse>,
    },
}

#[derive(Clone, Debug)]
pub enum ColumnChange {
    NotNull(bool),
    Comment(Option<String>),
    DropDefault,
    DataType(DataType),
    SetMaskingPolicy { policy: PolicyUse, force: bool },
    UnsetMaskingPolicy,
    Tags(TagValues),
}

#[derive(Clone, Debug)]
pub enum KeySelector {
    Primary,
    Named(Ident),
    Unique(Vec<Ident>),
}

/// What a `GRANT` gives or a `REVOKE` takes.
#[derive(Clone, Debug)]
pub struct Access {
    /// `None` is `ALL PRIVILEGES`.
    pub privileges: Option<Vec<String>>,
    pub on: Securables,
    pub grantee: Reference,
}

#[derive(Clone, Debug)]
pub enum Securables {
    One(Reference),
    All { kind: Kind, within: Reference },
    Future { kind: Kind, within: Reference },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CurrentGrants {
    Copy,
    Revoke,
}

#[derive(Clone, Debug)]
pub enum Show {
    /// A `kind` of `None` is `SHOW OBJECTS`.
    Objects {
        kind: Option<Kind>,
        like: Option<String>,
        within: Option<Reference>,
    },
    GrantsOn(Reference),
    GrantsTo(Reference),
    GrantsOf(Reference),
    FutureGrants(Reference),
    Keys {
        kind: KeyKind,
        table: Path,
    },
    Parameters {
        like: Option<String>,
        of: Reference,
    },
}

/// `@stage/prefix`.
#[derive(Clone, Debug)]
pub struct Location {
    pub stage: Path,
    pub prefix: String,
}

#[derive(Clone, Debug)]
pub struct CopyInto {
    pub table: Path,
    pub columns: Vec<Ident>,
    /// The select list of `FROM (SELECT ... FROM @stage alias)`.
    pub select: Option<Vec<String>>,
    pub alias: Option<Ident>,
    pub location: Location,
    pub options: Options,
}
