//! A stream's JSON Schema, as the columns that it asks for.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::config::Config;
use super::message::Schema;
use crate::error::{Error, Result};
use crate::numeral::Numeral;
use crate::warehouse::Ident;

pub const EXTRACTED_AT: &str = "_sdc_extracted_at";
pub const BATCHED_AT: &str = "_sdc_batched_at";
pub const DELETED_AT: &str = "_sdc_deleted_at";

/// Leaves 20 digits before the point. A larger scale is how taps declare a number with no fixed
/// scale, which becomes a float.
const MAX_DECLARED_SCALE: i64 = 18;

/// PipelineWise shortens a name that would be this long.
const SHORTENED_LENGTH: usize = 255;
const SEPARATOR: &str = "__";

pub struct Field {
    /// The names that lead to it in a record: more than one if it is flattened.
    pub path: Vec<String>,
    /// Those names, joined.
    pub property: String,
    pub column: Ident,
    pub declared: Declared,
    pub is_key: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Declared {
    Text,
    Timestamp,
    Date,
    Time,
    Binary,
    Boolean,
    Decimal {
        scale: i64,
    },
    Float,
    /// More than one of text, numbers and booleans.
    Mixed,
    /// It has no type, so text stays text.
    Untyped,
    /// An object or an array, so a string is taken for its JSON text.
    Nested,
    /// Any JSON value, a string too.
    Json,
}

impl Declared {
    fn of(property: &Value) -> Self {
        let found: BTreeSet<_> = alternatives(property).into_iter().collect();
        let is_number = |it: &Self| matches!(it, Self::Decimal { .. } | Self::Float);
        match found.iter().collect::<Vec<_>>()[..] {
            // Only null, as a tap infers from a sample with no values.
            [] => Self::Text,
            // How tap-postgres declares a JSON column, which may hold a string.
            [Self::Nested] if has_types(property, &["array", "null", "object"]) => Self::Json,
            [only] => *only,
            [.., Self::Untyped | Self::Nested | Self::Json] => Self::Json,
            // Taps offer plain text beside a date-time as a matter of habit.
            [Self::Text, Self::Timestamp] => Self::Timestamp,
            [.., widest] if found.iter().all(is_number) => *widest,
            _ => Self::Mixed,
        }
    }

    pub fn sql_type(self, is_iceberg: bool) -> String {
        let digits = if is_iceberg { 6 } else { 9 };
        match self {
            Self::Untyped | Self::Nested | Self::Json if !is_iceberg => "VARIANT".to_owned(),
            Self::Text | Self::Mixed | Self::Untyped | Self::Nested | Self::Json => {
                "VARCHAR".to_owned()
            }
            Self::Timestamp => format!("TIMESTAMP_NTZ({digits})"),
            Self::Date => "DATE".to_owned(),
            Self::Time => format!("TIME({digits})"),
            Self::Binary => "BINARY".to_owned(),
            Self::Boolean => "BOOLEAN".to_owned(),
            Self::Decimal { scale } => format!("NUMBER(38, {scale})"),
            // Iceberg's own `float` has 32 bits.
            Self::Float => "DOUBLE".to_owned(),
        }
    }
}

/// What a property may be, other than null.
fn alternatives(property: &Value) -> Vec<Declared> {
    let names = match (&property["type"], property.get("anyOf").or(property.get("oneOf"))) {
        (Value::Null, Some(Value::Array(choices))) => {
            return choices.iter().flat_map(alternatives).collect();
        }
        (Value::Array(names), _) => names.as_slice(),
        (name, _) => std::slice::from_ref(name),
    };
    let declared = |name: &Value| match (name.as_str(), property["format"].as_str()) {
        (Some("string"), Some("date-time")) => Declared::Timestamp,
        (Some("string"), Some("date")) => Declared::Date,
        (Some("string"), Some("time")) => Declared::Time,
        (Some("string"), Some("binary")) => Declared::Binary,
        (Some("string"), _) => Declared::Text,
        (Some("boolean"), _) => Declared::Boolean,
        (Some("integer"), _) => Declared::Decimal { scale: 0 },
        (Some("number"), _) => Numeral::parse(&property["multipleOf"].to_string())
            .map(|step| step.scale())
            .filter(|scale| *scale <= MAX_DECLARED_SCALE)
            .map_or(Declared::Float, |scale| Declared::Decimal { scale }),
        (Some("object" | "array"), _) => Declared::Nested,
        (None, _) => Declared::Untyped,
        _ => Declared::Json,
    };
    names.iter().filter(|name| *name != "null").map(declared).collect()
}

fn has_types(property: &Value, wanted: &[&str]) -> bool {
    let types = &property["type"];
    wanted.iter().all(|it| {
        types == it || types.as_array().is_some_and(|all| all.iter().any(|name| name == it))
    })
}

/// In order of name, as PipelineWise makes them. `with_deletions` adds `_sdc_deleted_at`.
pub fn fields(schema: &Schema, config: &Config, with_deletions: bool) -> Result<Vec<Field>> {
    let unusable =
        |cause: String| Error::usage(format!("the SCHEMA of `{}` {cause}", schema.stream));
    let mut declared = BTreeMap::new();
    flatten(&schema.json_schema, &[], config.flattening_levels, &mut declared);
    if declared.is_empty() {
        return Err(unusable("has no `properties`; select some in the tap".to_owned()));
    }
    let path = |name: &str| vec![name.to_owned()];
    if config.metadata_columns {
        declared.entry(path(EXTRACTED_AT)).or_insert(Declared::Timestamp);
        declared.entry(path(BATCHED_AT)).or_insert(Declared::Timestamp);
        declared.insert(path(DELETED_AT), Declared::Text);
    } else if with_deletions && !declared.keys().any(|it| it[0].eq_ignore_ascii_case(DELETED_AT)) {
        declared.insert(path(DELETED_AT), Declared::Mixed);
    }
    let mut fields = Vec::<Field>::new();
    for (path, declared) in declared {
        let property = joined(&path);
        let column = identifier(&property)?;
        if let Some(twin) = fields.iter().find(|field| field.column == column) {
            return Err(unusable(format!(
                "has `{}` and `{}`, which are both the column {column}; rename one in the tap",
                twin.path.join("."),
                path.join(".")
            )));
        }
        let is_key = schema.key.contains(&property);
        fields.push(Field { path, property, column, declared, is_key });
    }
    if let Some(key) = schema.key.iter().find(|key| !fields.iter().any(|it| it.property == **key)) {
        return Err(unusable(format!("has no property for its key `{key}`; select it in the tap")));
    }
    fields.sort_by(|a, b| a.property.cmp(&b.property));
    Ok(fields)
}

/// Finds the properties of the object at `path`, down to `levels` more objects. An object that
/// declares no properties stays whole.
fn flatten(
    object: &Value,
    path: &[String],
    levels: u32,
    found: &mut BTreeMap<Vec<String>, Declared>,
) {
    for (name, property) in object["properties"].as_object().into_iter().flatten() {
        let path = [path, std::slice::from_ref(name)].concat();
        let has_properties = property["properties"].as_object().is_some_and(|it| !it.is_empty());
        if levels > 0 && has_properties && has_types(property, &["object"]) {
            flatten(property, &path, levels - 1, found);
        } else {
            found.insert(path, Declared::of(property));
        }
    }
}

/// As PipelineWise names the column: while the name is too long, one more part is abbreviated.
fn joined(path: &[String]) -> String {
    let mut parts = path.to_vec();
    for index in (0..parts.len()).filter(|_| path.len() > 1) {
        if parts.join(SEPARATOR).chars().count() >= SHORTENED_LENGTH {
            parts[index] = abbreviated(&parts[index]);
        }
    }
    parts.join(SEPARATOR)
}

/// What is not a small letter in the name's camel case, or else its first three letters.
fn abbreviated(name: &str) -> String {
    let (mut letters, mut initials) = (name.chars().peekable(), String::new());
    initials.extend(letters.next().into_iter().flat_map(char::to_uppercase));
    while let Some(letter) = letters.next() {
        match letters.next_if(|_| letter == '_') {
            Some(initial) => initials.extend(initial.to_uppercase()),
            None => initials.extend((!letter.is_ascii_lowercase()).then_some(letter)),
        }
    }
    let short =
        if initials.chars().count() > 1 { initials } else { name.chars().take(3).collect() };
    short.to_lowercase()
}

/// A tap's name for a table or a column, in upper case and otherwise as it is.
pub fn identifier(name: &str) -> Result<Ident> {
    let ident = Ident::exact(name.to_uppercase());
    if name.is_empty() || ident.is_too_long() {
        return Err(Error::usage(format!(
            "`{name}` cannot name a table or a column, which takes 1 to 255 characters"
        ))
        .with_hint("rename it in the tap"));
    }
    Ok(ident)
}
