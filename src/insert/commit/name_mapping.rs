//! The property by which readers find the columns of imported files, which have no field ids.

use iceberg::spec::NestedFieldRef;
use serde_json::{Value, json};

use crate::insert::fields::children;

pub const NAME_MAPPING: &str = "schema.name-mapping.default";

/// `mapping` with an entry for each of `fields` that it lacks. None if it is not a mapping.
pub fn extended(mapping: &str, fields: &[NestedFieldRef]) -> Option<String> {
    let mut mapping: Value = mapping.parse().ok()?;
    extend(&mut mapping, fields).map(|()| mapping.to_string())
}

fn extend(mapping: &mut Value, fields: &[NestedFieldRef]) -> Option<()> {
    let entries = mapping.as_array_mut()?;
    for field in fields {
        if !entries.iter().any(|entry| entry["field-id"] == field.id) {
            // A column that was dropped or renamed gives the name up.
            for names in entries.iter_mut().filter_map(|it| it.get_mut("names")?.as_array_mut()) {
                names.retain(|name| *name != field.name);
            }
            entries.push(json!({ "field-id": field.id, "names": [field.name] }));
        }
        if field.field_type.is_nested() {
            let entry = entries.iter_mut().find(|entry| entry["field-id"] == field.id)?;
            let inner = entry.as_object_mut()?.entry("fields").or_insert(json!([]));
            extend(inner, &children(&field.field_type))?;
        }
    }
    Some(())
}
