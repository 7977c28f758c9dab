//! A REST catalog's settings, from where PyIceberg keeps them.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use serde_yaml::Value;

use crate::error::{Error, Result};
use crate::insert::settings::read_settings;
use crate::warehouse::list;

const FILE: &str = ".pyiceberg.yaml";

pub type Properties = HashMap<String, String>;

pub fn properties(name: &str) -> Result<Properties> {
    let home = std::env::var_os("PYICEBERG_HOME").map(PathBuf::from);
    let folders = [home, dirs::home_dir(), Some(PathBuf::from("."))];
    let file = folders.into_iter().flatten().map(|it| it.join(FILE)).find(|it| it.is_file());
    let variables = std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let text = file.as_deref().map(read_settings).transpose()?.unwrap_or_default();
    resolve(name, &text, variables).map_err(|fault| {
        let origin = file.map_or_else(
            || format!("no {FILE} is in $PYICEBERG_HOME, the home folder or this one"),
            |file| file.display().to_string(),
        );
        Error::usage(format!("{origin}: {fault}"))
    })
}

/// No message quotes a value, which may be a secret.
pub fn resolve(
    name: &str,
    yaml: &str,
    variables: impl Iterator<Item = (String, String)>,
) -> Result<Properties, String> {
    let merged = |mut document: Value| document.apply_merge().map(|()| document);
    let document = serde_yaml::from_str(yaml).and_then(merged).map_err(|error| {
        let line = error.location().map_or(1, |location| location.line());
        format!("line {line} is not valid YAML, or repeats a key; mend it")
    })?;
    let mut settings = BTreeMap::new();
    flatten(&document, "", &mut settings);
    for (variable, value) in variables {
        if let Some(key) = variable.to_lowercase().strip_prefix("pyiceberg_") {
            settings.insert(key.replace("__", ".").replace('_', "-"), value);
        }
    }
    let prefix = format!("catalog.{}.", name.to_lowercase());
    let own = settings.iter().filter_map(|(key, value)| Some((key.strip_prefix(&prefix)?, value)));
    let properties: Properties = own.map(|(key, value)| (key.to_owned(), value.clone())).collect();
    if properties.is_empty() {
        let mut names: Vec<_> = settings
            .keys()
            .filter_map(|key| key.strip_prefix("catalog.")?.split('.').next())
            .collect();
        names.dedup();
        let choice =
            if names.is_empty() { String::new() } else { format!(", or use {}", list(names)) };
        return Err(format!("there is no catalog `{name}`; add it under `catalog:`{choice}"));
    }
    check(properties).map_err(|fault| format!("the catalog `{name}` {fault}"))
}

/// `s3: {endpoint: …}` and `s3.endpoint: …` are one setting, in any case.
fn flatten(value: &Value, key: &str, settings: &mut BTreeMap<String, String>) {
    let Value::Mapping(members) = value else {
        return settings.extend(scalar(value).map(|text| (key.to_owned(), text)));
    };
    for (name, value) in members {
        let name = scalar(name).unwrap_or_default().to_lowercase();
        flatten(value, format!("{key}.{name}").trim_start_matches('.'), settings);
    }
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Bool(flag) => Some(flag.to_string()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// Refuses a kind of catalog or login that cutover lacks.
fn check(properties: Properties) -> Result<Properties, &'static str> {
    let is = |key: &str, wanted| properties.get(key).map(|it| it.eq_ignore_ascii_case(wanted));
    let is_http = properties.get("uri").is_some_and(|uri| uri.starts_with("http"));
    if is("type", "rest") == Some(false) || !is_http {
        return Err("is not a REST catalog; give it an http or https `uri`, or use --lake");
    }
    if is("rest.sigv4-enabled", "true") == Some(true) || properties.contains_key("auth.type") {
        return Err("asks for SigV4 or `auth:`, which cutover lacks; use `token` or `credential`");
    }
    Ok(properties)
}
