//! The structure of a plan: sections of known keys, and lists.

use std::fmt::Display;

use super::PlanError;
use super::yaml::{Node, Source, Value};

/// A value that knows its key and its line, so that an error can name them.
pub struct Field<'a> {
    pub source: Source<'a>,
    pub node: &'a Node,
    /// Such as `v1.task`; empty for the plan itself.
    path: String,
}

impl<'a> Field<'a> {
    pub fn root(source: Source<'a>, node: &'a Node) -> Self {
        Self { source, node, path: String::new() }
    }

    pub fn error(&self, cause: impl Display) -> PlanError {
        match self.path.as_str() {
            "" => self.source.error(self.node, cause),
            path => self.source.error(self.node, format!("{path}: {cause}")),
        }
    }

    /// The error for a value of the wrong shape.
    pub fn expected(&self, shape: &str) -> PlanError {
        let found = match &self.node.value {
            Value::Null => "no value",
            Value::Text(_) | Value::Literal(_) => "a single value",
            Value::List(_) => "a list",
            Value::Map(_) => "a mapping",
        };
        self.error(format!("expected {shape}, but found {found}"))
    }

    pub fn section(&self) -> Result<Section<'_>, PlanError> {
        match &self.node.value {
            Value::Map(entries) => Ok(Section { field: self, entries }),
            _ => Err(self.expected("a mapping of `key: value` pairs")),
        }
    }

    /// A list in which nothing is repeated.
    pub fn list<T: PartialEq + Display>(
        &self,
        read: impl Fn(&Field) -> Result<T, PlanError>,
    ) -> Result<Vec<T>, PlanError> {
        let Value::List(nodes) = &self.node.value else {
            return Err(self.expected("a list such as [A, B]"));
        };
        let mut items = Vec::new();
        for node in nodes {
            let field = self.at(node);
            let item = read(&field)?;
            if items.contains(&item) {
                return Err(field.error(format!("{item} is listed twice; remove one")));
            }
            items.push(item);
        }
        Ok(items)
    }

    pub fn non_empty_list<T: PartialEq + Display>(
        &self,
        read: impl Fn(&Field) -> Result<T, PlanError>,
    ) -> Result<Vec<T>, PlanError> {
        let items = self.list(read)?;
        if items.is_empty() {
            return Err(self.error("the list is empty; fill it, or remove the key for the default"));
        }
        Ok(items)
    }

    fn at(&self, node: &'a Node) -> Self {
        Self { source: self.source, node, path: self.path.clone() }
    }
}

/// A mapping of keys to fields.
pub struct Section<'a> {
    field: &'a Field<'a>,
    entries: &'a [(Node, Node)],
}

impl<'a> Section<'a> {
    /// Refuses repeated and unknown keys.
    pub fn allow_only(&self, keys: &[&str]) -> Result<(), PlanError> {
        let mut seen = Vec::new();
        for (node, _) in self.entries {
            let field = self.field.at(node);
            let key = field.scalar("a key")?;

            if !keys.contains(&key) {
                return Err(field.error(format!("unknown key `{key}`; {}", suggest(key, keys))));
            }
            if seen.contains(&key) {
                return Err(field.error(format!("duplicate key `{key}`; keep only one")));
            }
            seen.push(key);
        }
        Ok(())
    }

    pub fn get(&self, key: &str) -> Option<Field<'a>> {
        let is_key = |node: &Node| matches!(&node.value, Value::Text(text) if text == key);
        let (_, node) = self.entries.iter().find(|(node, _)| is_key(node))?;
        let path = match self.field.path.as_str() {
            "" => key.to_owned(),
            parent => format!("{parent}.{key}"),
        };
        Some(Field { source: self.field.source, node, path })
    }

    pub fn required(&self, key: &str, example: &str) -> Result<Field<'a>, PlanError> {
        self.get(key)
            .ok_or_else(|| self.field.error(format!("missing key `{key}`; add `{key}: {example}`")))
    }

    pub fn optional<T>(
        &self,
        key: &str,
        read: impl FnOnce(&Field) -> Result<T, PlanError>,
    ) -> Result<Option<T>, PlanError> {
        self.get(key).map(|field| read(&field)).transpose()
    }
}

/// The nearest of the valid words, or all of them if none is near.
pub fn suggest(word: &str, valid: &[&str]) -> String {
    match similar::get_close_matches(word.to_lowercase().as_str(), valid, 1, 0.6).first() {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => format!("expected `{}`", valid.join("`, `")),
    }
}
