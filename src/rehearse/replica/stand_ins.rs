//! Policies and tags for a replica. A real policy may read anything, so a plain one stands in.

use crate::catalog::{self, Column, Kind, Policy, Tag};
use crate::error::Result;
use crate::warehouse::{Client, Ident, ObjectName, list, literal};

/// A table or view that is to get policies and tags.
pub struct Holder<'a> {
    kind: Kind,
    name: &'a ObjectName,
    columns: Vec<Column>,
}

impl<'a> Holder<'a> {
    pub async fn read(client: &Client, kind: Kind, name: &'a ObjectName) -> Result<Self> {
        Ok(Self { kind, name, columns: catalog::columns(client, kind, name).await? })
    }

    /// The statements that create `policy` and attach it. It hides about half of the rows, or marks
    /// each text and empties any other value, for every role but the `exempt`.
    pub fn policy(&self, policy: &Policy, exempt: &[Ident]) -> [String; 2] {
        let types = Vec::from_iter(self.seen_by(policy).map(Column::base_type));
        let parameters = list(types.iter().enumerate().map(|(n, it)| format!("A{n} {it}")));
        let roles = list(exempt.iter().map(|role| literal(role.as_str())));
        let is_exempt = format!("CURRENT_ROLE() IN ({roles})");
        let (result, attach) = match (&policy.column, types.first()) {
            (Some(column), Some(&it)) => {
                let masked = if it == "VARCHAR" { "LEFT('#' || A0, LENGTH(A0))" } else { "NULL" };
                let result = format!("{it} -> IFF({is_exempt}, A0, {masked})");
                (result, format!("ALTER COLUMN {column} SET"))
            }
            _ => (format!("BOOLEAN -> {is_exempt} OR NOT {}", is_hidden("A0")), "ADD".to_owned()),
        };
        let Policy { kind, name, .. } = policy;
        [
            format!("CREATE {kind} IF NOT EXISTS {name} AS ({parameters}) RETURNS {result}"),
            format!("ALTER {} {} {attach} {}", self.kind, self.name, policy.clause()),
        ]
    }

    /// Conditions that a row meets if the stand-in for `policy` has missed it, or has met it twice.
    pub fn signs_of_a_lapse(&self, policy: &Policy) -> Vec<String> {
        let Some(first @ Column { name, .. }) = self.seen_by(policy).next() else {
            return Vec::new();
        };
        match (&policy.column, first.base_type()) {
            (None, _) => vec![is_hidden(name)],
            (_, "VARCHAR") => vec![format!("{name} NOT LIKE '#%'"), format!("{name} LIKE '##%'")],
            _ => vec![format!("{name} IS NOT NULL")],
        }
    }

    /// The statements that create `tag` and set it.
    pub fn tag(&self, tag: &Tag) -> [String; 2] {
        let column = list(tag.column.iter().map(|column| format!("ALTER COLUMN {column} ")));
        [
            format!("CREATE TAG IF NOT EXISTS {}", tag.name),
            format!("ALTER {} {} {column}SET TAG {}", self.kind, self.name, tag.assignment()),
        ]
    }

    fn seen_by(&self, policy: &Policy) -> impl Iterator<Item = &Column> {
        policy.columns().filter_map(|name| self.columns.iter().find(|it| it.name == *name))
    }
}

fn is_hidden(value: impl std::fmt::Display) -> String {
    format!("(MOD(HASH({value}), 2) <> 0)")
}
