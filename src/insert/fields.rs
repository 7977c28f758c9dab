//! The fields of a schema at every depth, and which of them can be written.

use iceberg::spec::{NestedFieldRef, PrimitiveType, Schema, Type};

use crate::error::{Error, Result};

/// The document itself is the first level.
pub const MAX_DEPTH: usize = 32;

pub fn check_writable(schema: &Schema) -> Result<()> {
    walk(schema.as_struct().fields(), 1, &mut |siblings, depth| {
        for field in siblings {
            let fault = match &*field.field_type {
                Type::Variant(_)
                | Type::Primitive(PrimitiveType::TimestampNs | PrimitiveType::TimestamptzNs) => {
                    format!("has the type {}", field.field_type)
                }
                Type::Struct(members) if members.fields().is_empty() => "has no field".to_owned(),
                _ if field.write_default.is_some() => "has a default".to_owned(),
                _ if depth > MAX_DEPTH => format!("is nested deeper than {MAX_DEPTH} levels"),
                _ => continue,
            };
            return Err(Error::usage(format!(
                "the column `{}` {fault}, which `insert` cannot write",
                schema.name_by_field_id(field.id).unwrap_or(&field.name)
            ))
            .with_hint("use another writer for this table"));
        }
        Ok(())
    })
}

/// Calls `visit` with each group of sibling fields and its depth.
pub fn walk(
    siblings: &[NestedFieldRef],
    depth: usize,
    visit: &mut impl FnMut(&[NestedFieldRef], usize) -> Result<()>,
) -> Result<()> {
    visit(siblings, depth)?;
    let mut nested = siblings.iter().filter(|field| field.field_type.is_nested());
    nested.try_for_each(|field| walk(&children(&field.field_type), depth + 1, visit))
}

pub fn children(kind: &Type) -> Vec<NestedFieldRef> {
    match kind {
        Type::Struct(members) => members.fields().to_vec(),
        Type::List(list) => vec![list.element_field.clone()],
        Type::Map(map) => vec![map.key_field.clone(), map.value_field.clone()],
        Type::Primitive(_) | Type::Variant(_) => Vec::new(),
    }
}
