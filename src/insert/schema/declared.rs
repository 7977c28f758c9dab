//! A `--schema` file: column descriptors, or flat maps of names to types.

use std::path::Path;

use iceberg::spec::NestedFieldRef;
use serde_yaml::{Mapping, Value};

use super::build::{Numbering, build};
use super::type_name;
use crate::error::{Error, Result};
use crate::insert::design::Design;
use crate::insert::settings::read_settings;

const DESCRIPTOR_KEYS: [&str; 3] = ["columnName", "dataType", "nullable"];
const FORMS: &str = r#"give {"id": "long"}, or documents such as {"columnName": "id", "dataType": "long", "nullable": false}"#;

pub fn read(path: &Path) -> Result<Design> {
    let mut numbering = Numbering::default();
    let columns = columns(&read_settings(path)?, &mut numbering)
        .map_err(|fault| Error::usage(format!("{}: {fault}", path.display())))?;
    build(columns, numbering, &format!("mend {}", path.display()))
}

fn columns(text: &str, numbering: &mut Numbering) -> Result<Vec<NestedFieldRef>, String> {
    let mut columns = Vec::new();
    // Unlike serde_json's own values, these keep their keys in order and refuse a repeated one.
    for value in serde_json::Deserializer::from_str(text).into_iter::<Value>() {
        let documents = match value.map_err(|error| format!("{error}; {FORMS}"))? {
            Value::Sequence(documents) => documents,
            document => vec![document],
        };
        for document in &documents {
            let document = document.as_mapping().ok_or(format!("expected an object; {FORMS}"))?;
            for Declared { name, kind, is_required } in declarations(document)? {
                let kind = type_name::parse(kind, numbering)
                    .map_err(|fault| format!("column `{name}`: {fault}"))?;
                columns.push(numbering.field(name, kind, is_required));
            }
        }
    }
    Ok(columns)
}

struct Declared<'a> {
    name: &'a str,
    kind: &'a str,
    is_required: bool,
}

fn declarations(document: &Mapping) -> Result<Vec<Declared<'_>>, String> {
    let get = |wanted: &str| {
        let is_wanted =
            |key: &Value| key.as_str().is_some_and(|it| it.eq_ignore_ascii_case(wanted));
        document.iter().find(|(key, _)| is_wanted(key)).map(|(_, value)| value)
    };
    let Some(name) = get("columnName") else {
        return document.iter().map(|(name, kind)| declared(name, Some(kind), None)).collect();
    };
    let is_known = |key: &&str| DESCRIPTOR_KEYS.iter().any(|it| it.eq_ignore_ascii_case(key));
    if let Some(other) = document.keys().filter_map(Value::as_str).find(|key| !is_known(key)) {
        return Err(format!("`{other}` has no meaning beside `columnName`; {FORMS}"));
    }
    Ok(vec![declared(name, get("dataType"), get("nullable"))?])
}

fn declared<'a>(
    name: &'a Value,
    kind: Option<&'a Value>,
    nullable: Option<&Value>,
) -> Result<Declared<'a>, String> {
    let name = name.as_str().ok_or(format!("a column's name is not a string; {FORMS}"))?;
    let kind = kind.and_then(Value::as_str);
    let kind = kind.ok_or(format!("column `{name}` has no type name; {FORMS}"))?;
    let is_required = match nullable {
        None | Some(Value::Null) => false,
        Some(Value::Bool(nullable)) => !nullable,
        Some(_) => return Err(format!("column `{name}`: `nullable` takes true or false")),
    };
    Ok(Declared { name, kind, is_required })
}
