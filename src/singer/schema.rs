//! A stream's JSON Schema, as the columns that it asks for.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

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

pub struct Field {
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
    Json,
}

impl Declared {
    fn of(property: &Value) -> Self {
        let found: BTreeSet<_> = alternatives(property).into_iter().collect();
        let is_number = |it: &Self| matches!(it, Self::Decimal { .. } | Self::Float);
        match found.iter().collect::<Vec<_>>()[..] {
            // Only null, as a tap infers from a sample with no values.
            [] => Self::Text,
            [.., Self::Json] => Self::Json,
            // Taps offer plain text beside a date-time as a matter of habit.
            [only] | [Self::Text, only @ Self::Timestamp] => *only,
            [.., widest] if found.iter().all(is_number) => *widest,
            _ => Self::Mixed,
        }
    }

    pub fn sql_type(self, is_iceberg: bool) -> String {
        let digits = if is_iceberg { 6 } else { 9 };
        match self {
            Self::Json if !is_iceberg => "VARIANT".to_owned(),
            Self::Text | Self::Mixed | Self::Json => "VARCHAR".to_owned(),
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
        _ => Declared::Json,
    };
    names.iter().filter(|name| *name != "null").map(declared).collect()
}

/// In order of name, as PipelineWise makes them.
pub fn fields(schema: &Schema, with_metadata: bool) -> Result<Vec<Field>> {
    let unusable =
        |cause: String| Error::usage(format!("the SCHEMA of `{}` {cause}", schema.stream));
    let mut declared: BTreeMap<&str, Declared> = (schema.json_schema["properties"].as_object())
        .filter(|properties| !properties.is_empty())
        .ok_or_else(|| unusable("has no `properties`; select some in the tap".to_owned()))?
        .iter()
        .map(|(name, property)| (name.as_str(), Declared::of(property)))
        .collect();
    if let Some(key) = schema.key.iter().find(|key| !declared.contains_key(key.as_str())) {
        return Err(unusable(format!("has no property for its key `{key}`; select it in the tap")));
    }
    if with_metadata {
        declared.entry(EXTRACTED_AT).or_insert(Declared::Timestamp);
        declared.entry(BATCHED_AT).or_insert(Declared::Timestamp);
        declared.insert(DELETED_AT, Declared::Text);
    }
    let mut fields = Vec::<Field>::new();
    for (property, declared) in declared {
        let column = identifier(property)?;
        if let Some(twin) = fields.iter().find(|field| field.column == column) {
            return Err(unusable(format!(
                "has `{}` and `{property}`, which are both the column {column}; rename one in the tap",
                twin.property
            )));
        }
        let is_key = schema.key.iter().any(|key| key == property);
        fields.push(Field { property: property.to_owned(), column, declared, is_key });
    }
    Ok(fields)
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
