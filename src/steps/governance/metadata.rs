//! All that a table has besides its rows and types.

use serde::{Deserialize, Serialize};

use super::Protection;
use crate::catalog::{
    self, Column, Grants, Key, Kind, Object, Policy, Scope, Tag, UNSIZED_BINARY, UNSIZED_TEXT, text,
};
use crate::error::{Mismatch, Result};
use crate::warehouse::{Client, Ident, ObjectName, list, literal};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Metadata {
    pub columns: Vec<Column>,
    pub keys: Vec<Key>,
    pub comment: Option<String>,
    pub cluster_by: Option<String>,
    pub grants: Grants,
    pub policies: Vec<Policy>,
    pub tags: Vec<Tag>,
}

/// One thing that is true of a table.
pub struct Fact {
    pub text: String,
    /// What it is compared by: its text, less what Snowflake may spell in another way.
    gist: String,
    /// What follows `ALTER TABLE name` to make it so, where that can be done afterwards.
    pub alteration: Option<String>,
}

impl Metadata {
    pub async fn read(
        client: &Client,
        name: &ObjectName,
        comment_of: impl Fn(&Object) -> Option<String>,
    ) -> Result<Self> {
        let object = catalog::objects(client, Scope::Named(name)).await?.pop();
        let object = object.ok_or_else(|| Mismatch::new(name, "a table", "nothing"))?;
        let (kind, table) = (object.kind, catalog::table(client, name).await?);
        Ok(Self {
            columns: catalog::columns(client, kind, name).await?,
            keys: catalog::keys(client, name).await?,
            comment: comment_of(&object),
            cluster_by: table.and_then(|table| table.cluster_by),
            grants: catalog::grants_on(client, &format!("{kind} {name}"), &name.database).await?,
            policies: catalog::policies(client, Kind::Table, name).await?,
            tags: catalog::tags(client, name).await?,
        })
    }

    pub fn protection(&self) -> Protection {
        Protection { policies: self.policies.clone(), tags: self.tags.clone() }
    }

    pub fn column(&self, name: &Ident) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == *name)
    }

    /// Empty if it has none.
    pub fn primary_key(&self) -> &[Ident] {
        self.keys.iter().find(|key| key.primary).map_or(&[], |key| &key.columns)
    }

    pub fn facts(&self) -> Vec<Fact> {
        let mut facts = Vec::new();
        let fact = |text: String, alteration| Fact { gist: text.clone(), text, alteration };
        for column in &self.columns {
            let (name, on_it) = (&column.name, |change| Some(alter_column(&column.name, change)));
            if !column.nullable {
                facts.push(fact(format!("NOT NULL on {name}"), on_it("SET NOT NULL".to_owned())));
            }
            if let Some(comment) = column.comment.as_ref().map(literal) {
                let text = format!("the comment {comment} on {name}");
                facts.push(fact(text, on_it(format!("COMMENT {comment}"))));
            }
            facts.extend(column.default.iter().map(|it| Fact {
                gist: format!("the default {} on {name}", text::gist(it)),
                ..fact(format!("the default {it} on {name}"), None)
            }));
            facts.extend(limit(column).map(|it| fact(format!("the limit {it} on {name}"), None)));
        }
        for key in &self.keys {
            let kind = if key.primary { "primary" } else { "unique" };
            let rely = if key.rely { " RELY" } else { "" };
            facts.push(fact(format!("the {kind} key ({}){rely}", list(&key.columns)), None));
        }
        if let Some(comment) = self.comment.as_ref().map(literal) {
            facts.push(fact(
                format!("the comment {comment}"),
                Some(format!("SET COMMENT = {comment}")),
            ));
        }
        facts.extend(self.cluster_by.iter().map(|key| Fact {
            gist: format!("clustering by {}", text::gist(key)),
            ..fact(format!("clustering by ({key})"), None)
        }));
        for policy in &self.policies {
            let alteration = match &policy.column {
                Some(column) => alter_column(column, format!("SET {}", policy.clause())),
                None => format!("ADD {}", policy.clause()),
            };
            facts.push(fact(
                format!("the {policy}"),
                Some(alteration).filter(|_| !policy.through_tag),
            ));
        }
        for tag in &self.tags {
            let set = format!("SET TAG {}", tag.assignment());
            let on_column = tag.column.as_ref().map(|column| alter_column(column, set.clone()));
            facts.push(fact(format!("the {tag}"), on_column.or(Some(set))));
        }
        facts.extend(self.grants.owner.iter().map(|it| fact(format!("the owner {it}"), None)));
        facts.extend(self.grants.others.iter().map(|it| fact(format!("the grant of {it}"), None)));
        facts
    }

    /// The facts of this table that are not so of `other`.
    pub fn facts_missing_from(&self, other: &Self) -> Vec<Fact> {
        let (mut facts, theirs) = (self.facts(), other.facts());
        facts.retain(|fact| theirs.iter().all(|their| their.gist != fact.gist));
        facts
    }
}

fn alter_column(column: &Ident, change: String) -> String {
    format!("ALTER COLUMN {column} {change}")
}

/// Its type, if that has a length or a collation.
fn limit(column: &Column) -> Option<&str> {
    let unsized_length = match column.base_type() {
        "VARCHAR" => UNSIZED_TEXT,
        "BINARY" => UNSIZED_BINARY,
        _ => return None,
    };
    let is_short = column.size().is_some_and(|length| length < unsized_length);
    (is_short || column.parsed_type().is_collated).then_some(&column.data_type)
}

pub fn set_comment(kind: Kind, table: &ObjectName, comment: Option<String>) -> String {
    match comment {
        Some(comment) => format!("ALTER {kind} {table} SET COMMENT = {}", literal(comment)),
        None => format!("ALTER {kind} {table} UNSET COMMENT"),
    }
}
