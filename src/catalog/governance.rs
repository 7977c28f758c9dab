//! The policies and tags on a table.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::grants::shown_name;
use super::{Kind, Result, full_name, unexpected};
use crate::warehouse::{Client, Ident, ObjectName, Rows, list, literal};

const TAG_NAME: [&str; 3] = ["TAG_DATABASE", "TAG_SCHEMA", "TAG_NAME"];

/// A policy, as it is attached to one table.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Policy {
    /// As SQL names it, such as `MASKING POLICY`.
    pub kind: String,
    pub name: ObjectName,
    /// The column that it masks.
    pub column: Option<Ident>,
    /// The other columns that it is given.
    pub arguments: Vec<Ident>,
    /// Whether a tag brings it, and so carries it to any table with that tag.
    pub through_tag: bool,
}

impl Policy {
    pub const MASKING: &str = "MASKING POLICY";
    pub const ROW_ACCESS: &str = "ROW ACCESS POLICY";

    pub fn can_be_carried(&self) -> bool {
        [Self::MASKING, Self::ROW_ACCESS].contains(&self.kind.as_str())
    }

    /// Every column that it masks or is given.
    pub fn columns(&self) -> impl Iterator<Item = &Ident> {
        self.column.iter().chain(&self.arguments)
    }

    /// What follows `WITH`, `SET` or `ADD` to attach it.
    pub fn clause(&self) -> String {
        let (kind, name, arguments) = (&self.kind, &self.name, list(&self.arguments));
        match &self.column {
            _ if arguments.is_empty() => format!("{kind} {name}"),
            Some(column) => format!("{kind} {name} USING ({column}, {arguments})"),
            None => format!("{kind} {name} ON ({arguments})"),
        }
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.clause())?;
        self.column.iter().try_for_each(|column| write!(f, " on {column}"))
    }
}

/// Those that the session's roles can see, sorted.
pub async fn policies(client: &Client, kind: Kind, name: &ObjectName) -> Result<Vec<Policy>> {
    let domain = if kind == Kind::View { "VIEW" } else { "TABLE" };
    let mut policies = Vec::new();
    for row in references(client, name, domain).await?.iter() {
        let column = row.optional("REF_COLUMN_NAME").map(Ident::exact);
        let arguments: Vec<String> =
            serde_json::from_str(row.optional("REF_ARG_COLUMN_NAMES").unwrap_or("[]"))
                .map_err(unexpected)?;
        let arguments = arguments.iter().map(|argument| shown_name(argument));
        policies.push(Policy {
            kind: row.text("POLICY_KIND")?.replace('_', " "),
            name: full_name(row, ["POLICY_DB", "POLICY_SCHEMA", "POLICY_NAME"])?,
            arguments: arguments.filter(|argument| Some(argument) != column.as_ref()).collect(),
            column,
            through_tag: row.optional("TAG_NAME").is_some(),
        });
    }
    policies.sort();
    Ok(policies)
}

async fn references(client: &Client, name: &ObjectName, domain: &str) -> Result<Rows> {
    let sql = format!(
        "SELECT * FROM TABLE({}.INFORMATION_SCHEMA.POLICY_REFERENCES(REF_ENTITY_NAME => {}, \
         REF_ENTITY_DOMAIN => '{domain}'))",
        name.database,
        literal(name)
    );
    client.recall(&sql).await
}

/// Whether `tag` has a policy. A role may see one only as it applies to `table`, and a column's own
/// policy hides it there, so both are asked.
pub async fn masks(client: &Client, tag: &ObjectName, table: &ObjectName) -> Result<bool> {
    let is_brought = |row| full_name(row, TAG_NAME).is_ok_and(|name| name == *tag);
    Ok(references(client, table, "TABLE").await?.iter().any(is_brought)
        || !references(client, tag, "TAG").await?.cells.is_empty())
}

/// The names of a policy's arguments, any masked value first, and its body.
pub async fn policy_rule(client: &Client, policy: &Policy) -> Result<(Vec<Ident>, String)> {
    let rows = client.recall(&format!("DESCRIBE {} {}", policy.kind, policy.name)).await?;
    let row = rows.single()?;
    let signature = super::text::tokens(row.text("signature")?);
    let after_a_break = signature
        .windows(2)
        .filter(|pair| pair[1].depth == 1 && (pair[0].is("(") || pair[0].is(",")));
    let arguments = after_a_break.map(|pair| pair[1].text.parse().map_err(unexpected));
    Ok((arguments.collect::<Result<_>>()?, row.text("body")?.to_owned()))
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Tag {
    pub name: ObjectName,
    pub value: String,
    pub column: Option<Ident>,
}

impl Tag {
    pub fn assignment(&self) -> String {
        format!("{} = {}", self.name, literal(&self.value))
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TAG {}", self.assignment())?;
        self.column.iter().try_for_each(|column| write!(f, " on {column}"))
    }
}

/// Those set on the table or its columns, sorted. Any table beside it inherits the others too.
pub async fn tags(client: &Client, table: &ObjectName) -> Result<Vec<Tag>> {
    let own = tags_at(table, "TAG_REFERENCES", "TABLE", "TABLE");
    let of_columns = tags_at(table, "TAG_REFERENCES_ALL_COLUMNS", "TABLE", "COLUMN");
    read_tags(client, &format!("{own} UNION ALL {of_columns}")).await
}

/// Those that any table or view beside `table` has, from its schema, database or account.
pub async fn inherited_tags(client: &Client, table: &ObjectName) -> Result<Vec<Tag>> {
    let levels = ["SCHEMA", "DATABASE", "ACCOUNT"];
    let queries = levels.map(|level| tags_at(table, "TAG_REFERENCES", "TABLE", level));
    read_tags(client, &queries.join(" UNION ALL ")).await
}

pub async fn pipe_tags(client: &Client, pipe: &ObjectName) -> Result<Vec<Tag>> {
    read_tags(client, &tags_at(pipe, "TAG_REFERENCES", "PIPE", "PIPE")).await
}

fn tags_at(object: &ObjectName, function: &str, domain: &str, level: &str) -> String {
    format!(
        "SELECT TAG_DATABASE, TAG_SCHEMA, TAG_NAME, TAG_VALUE, COLUMN_NAME \
         FROM TABLE({}.INFORMATION_SCHEMA.{function}({}, '{domain}')) WHERE LEVEL = '{level}'",
        object.database,
        literal(object)
    )
}

async fn read_tags(client: &Client, query: &str) -> Result<Vec<Tag>> {
    let mut tags = Vec::new();
    for row in client.recall(query).await?.iter() {
        tags.push(Tag {
            name: full_name(row, TAG_NAME)?,
            value: row.optional("TAG_VALUE").unwrap_or_default().to_owned(),
            column: row.optional("COLUMN_NAME").map(Ident::exact),
        });
    }
    tags.sort();
    Ok(tags)
}

/// The data metric functions that measure a table.
pub async fn metric_functions(client: &Client, table: &ObjectName) -> Result<Vec<ObjectName>> {
    let columns = ["METRIC_DATABASE_NAME", "METRIC_SCHEMA_NAME", "METRIC_NAME"];
    let sql = format!(
        "SELECT DISTINCT {} FROM TABLE({}.INFORMATION_SCHEMA.DATA_METRIC_FUNCTION_REFERENCES(\
         REF_ENTITY_NAME => {}, REF_ENTITY_DOMAIN => 'TABLE')) ORDER BY 1, 2, 3",
        list(columns),
        table.database,
        literal(table)
    );
    client.recall(&sql).await?.iter().map(|row| full_name(row, columns)).collect()
}
