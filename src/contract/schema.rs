//! The JSON Schema by which editors complete and check plans, put together from each kind's part.

use serde_json::{Value, json};

use super::Kinds;
use crate::plan::COMMON_KEYS;

/// Its name in a folder of plans.
pub const SCHEMA_FILE: &str = "plan.schema.json";

impl Kinds {
    pub fn plan_schema(&self) -> String {
        let parse = |text| serde_json::from_str::<Value>(text).expect("the schema is valid JSON");
        let mut schema = parse(include_str!("common.schema.json"));
        let (mut names, mut purposes, mut cases) = (Vec::new(), String::new(), Vec::new());
        for kind in &self.0 {
            let (name, mut own) = (kind.rules.kind, parse(kind.plan_schema));
            // A kind lists the common keys too, so that it can refuse all others.
            COMMON_KEYS.iter().for_each(|key| own["properties"][key] = true.into());
            own["additionalProperties"] = false.into();
            schema["definitions"][name] = own;
            cases.push(json!({
                "if": { "required": ["kind"], "properties": { "kind": in_any_case(&[name]) } },
                "then": { "$ref": format!("#/definitions/{name}") },
            }));
            purposes += &format!(" {name} {}", kind.purpose);
            names.push(name);
        }
        schema["allOf"] = cases.into();
        schema["properties"]["kind"] = json!({
            "description": format!("The kind of migration.{purposes}"),
            "anyOf": [{ "enum": names }, in_any_case(&names)],
        });
        format!("{schema:#}\n")
    }
}

fn in_any_case(words: &[&str]) -> Value {
    let letter = |c: char| format!("[{}{c}]", c.to_ascii_uppercase());
    let words: Vec<String> = words.iter().map(|word| word.chars().map(letter).collect()).collect();
    json!({ "type": "string", "pattern": format!("^({})$", words.join("|")) })
}
