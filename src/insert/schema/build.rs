//! Puts a new table's schema together, and refuses one that readers could not use.

use std::collections::{BTreeSet, HashMap};

use iceberg::spec::{
    ListType, MapType, NestedField, NestedFieldRef, PrimitiveType, Schema, StructType, Type,
    VariantType,
};

use crate::error::{Error, Result};
use crate::insert::design::Design;
use crate::insert::fields::walk;

/// Nested fields count too.
pub const MAX_FIELDS: usize = 1_000;

/// Stands for `json` until [`Numbering::field`] makes a field of it.
pub fn json() -> Type {
    Type::Variant(VariantType)
}

/// Makes fields, each with an id of its own.
#[derive(Clone, Default)]
pub struct Numbering {
    pub last: i32,
    /// The ids of the `json` fields.
    pub json: BTreeSet<i32>,
}

impl Numbering {
    pub fn field(&mut self, name: &str, mut kind: Type, is_required: bool) -> NestedFieldRef {
        self.last += 1;
        if kind == json() {
            self.json.insert(self.last);
            kind = PrimitiveType::String.into();
        }
        NestedField::new(self.last, name, kind, is_required).into()
    }

    pub fn list(&mut self, item: Type) -> Type {
        ListType::new(self.field("element", item, false)).into()
    }

    pub fn map(&mut self, key: Type, value: Type) -> Type {
        MapType::new(self.field("key", key, true), self.field("value", value, false)).into()
    }
}

/// `remedy` ends each refusal, and tells the user where to mend the columns.
pub fn build(columns: Vec<NestedFieldRef>, numbering: Numbering, remedy: &str) -> Result<Design> {
    let refuse = |cause: &str| Error::usage(format!("cannot make the table: {cause}; {remedy}"));
    let mut fields = 0;
    walk(&columns, 1, &mut |siblings, _| {
        fields += siblings.len();
        let mut seen = HashMap::new();
        for NestedField { name, .. } in siblings.iter().map(AsRef::as_ref) {
            // Trino and Spark cannot read a table that has such twins.
            if let Some(twin) = seen.insert(name.to_lowercase(), name) {
                return Err(refuse(&format!("`{twin}` and `{name}` are one name but for case")));
            } else if name.is_empty() {
                return Err(refuse("a column has an empty name"));
            }
        }
        match fields {
            0 => Err(refuse("it would have no column")),
            1..=MAX_FIELDS => Ok(()),
            _ => Err(refuse(&format!("it would be over the limit of {MAX_FIELDS} fields"))),
        }
    })?;
    let schema = Schema::builder().with_fields(columns).build();
    Ok(Design::unpartitioned(schema.map_err(|error| refuse(error.message()))?, numbering.json))
}

pub fn struct_of(fields: Vec<NestedFieldRef>) -> Type {
    StructType::new(fields).into()
}
