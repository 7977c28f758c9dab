//! A stored procedure's name, which in Snowflake includes its argument types.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::plan::{Field, PlanError};
use crate::warehouse::ObjectName;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Procedure {
    pub name: ObjectName,
    /// Such as `VARCHAR, NUMBER`; empty if it takes none.
    pub argument_types: String,
}

impl Procedure {
    pub fn read(field: &Field, table: &ObjectName) -> Result<Self, PlanError> {
        let name = field.name(|text| table.resolve(split_signature(text).0))?;
        let argument_types = argument_types(split_signature(field.text()?).1).ok_or_else(|| {
            field.error(
                "expected argument types without lengths, as in P() or 'P(VARCHAR, NUMBER)'; \
                 quote the value if it holds a comma",
            )
        })?;
        Ok(Self { name, argument_types })
    }
}

impl fmt::Display for Procedure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({})", self.name, self.argument_types)
    }
}

/// Splits before the first parenthesis that is not part of a quoted name.
fn split_signature(text: &str) -> (&str, &str) {
    let after_quotes = text.rfind('"').unwrap_or(0);
    match text[after_quotes..].find('(') {
        Some(offset) => text.split_at(after_quotes + offset),
        None => (text, "()"),
    }
}

fn argument_types(parenthesised: &str) -> Option<String> {
    let list = parenthesised.strip_prefix('(')?.strip_suffix(')')?;
    if list.trim().is_empty() {
        return Some(String::new());
    }
    let types: Option<Vec<String>> = list.split(',').map(type_name).collect();
    Some(types?.join(", "))
}

fn type_name(text: &str) -> Option<String> {
    let name = text.split_whitespace().collect::<Vec<_>>().join(" ").to_ascii_uppercase();
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == ' ');
    is_plain.then_some(name)
}
