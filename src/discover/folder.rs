//! The folder that drafts go into. Nothing in it is ever overwritten.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::contract::{Kinds, SCHEMA_FILE};
use crate::error::{Error, Result};
use crate::warehouse::ObjectName;

const MAX_STEM: usize = 120;

pub struct Folder {
    dir: PathBuf,
    plan_schema: String,
    /// The plans that were there already, under any name.
    planned: BTreeMap<ObjectName, PathBuf>,
}

impl Folder {
    /// It need not exist yet.
    pub fn at(dir: &Path, kinds: &Kinds) -> Result<Self> {
        let entries = match fs::read_dir(dir) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            entries => Some(entries.map_err(|error| unusable(dir, &error))?),
        };
        let paths = entries.into_iter().flatten().flatten().map(|entry| entry.path());
        let is_yaml = |path: &PathBuf| {
            path.is_file() && path.extension().is_some_and(|end| end == "yaml" || end == "yml")
        };
        let with_table =
            |path: PathBuf| Some((kinds.read_plan(&path).ok()?.plan.table.clone(), path));
        let planned = paths.filter(is_yaml).filter_map(with_table).collect();
        Ok(Self { dir: dir.to_owned(), plan_schema: kinds.plan_schema(), planned })
    }

    /// The table's plan, or whatever has the name that its draft would get.
    pub fn existing(&self, table: &ObjectName) -> Option<PathBuf> {
        let path = self.dir.join(file_name(table));
        self.planned.get(table).cloned().or(path.symlink_metadata().is_ok().then_some(path))
    }

    /// Saves a table's plan, with the schema that its first line points to.
    pub fn save(&self, table: &ObjectName, text: &str) -> Result<PathBuf> {
        fs::create_dir_all(&self.dir).map_err(|error| unusable(&self.dir, &error))?;
        let (schema, plan) = (self.dir.join(SCHEMA_FILE), self.dir.join(file_name(table)));
        match create(&schema, &self.plan_schema) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            created => created.map_err(|error| unusable(&schema, &error))?,
        }
        create(&plan, text).map_err(|error| unusable(&plan, &error))?;
        Ok(plan)
    }
}

fn create(path: &Path, text: &str) -> io::Result<()> {
    // The next run would keep half a file.
    File::create_new(path)?.write_all(text.as_bytes()).inspect_err(|_| _ = fs::remove_file(path))
}

fn unusable(path: &Path, error: &io::Error) -> Error {
    let path = path.display();
    Error::other(format!("cannot write to {path}: {error}"))
        .with_hint("choose another folder with --out")
}

/// Always in lower case, so that names differ on every file system. Where that would lose
/// something of the table's name, a hash of the name follows.
fn file_name(table: &ObjectName) -> String {
    let name = table.to_string();
    let is_safe = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let is_plain = name.len() <= MAX_STEM && name.chars().all(|c| is_safe(c) || c == '.');
    if is_plain {
        return format!("{}.yaml", name.to_ascii_lowercase());
    }
    let words: Vec<_> = name.split(|c| !is_safe(c)).filter(|word| !word.is_empty()).collect();
    let stem: String = words.join("_").to_ascii_lowercase().chars().take(MAX_STEM).collect();
    format!("{stem}_{}.yaml", hex::encode(&Sha256::digest(&name)[..6]))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn file_names_are_safe_and_distinct_in_any_case() {
        let long = format!("D.S.{}", "T".repeat(200));
        let tables = [
            "D.S.T",
            r#"D.S."t""#,
            r#"D.S."../../t""#,
            r#"D.S."t\""#,
            r#"D."S.T".U"#,
            r#"D.S."T.U""#,
            r#""é"."é"."é""#,
            &long,
            &format!("{long}U"),
        ];
        let names = BTreeSet::from(tables.map(|table| file_name(&table.parse().unwrap())));
        assert_eq!(names.len(), tables.len());
        assert!(names.contains("d.s.t.yaml"));
        let safe = regex::Regex::new(r"^[a-z0-9_][a-z0-9_.]{0,140}\.yaml$").unwrap();
        assert!(names.iter().all(|name| safe.is_match(name)), "{names:?}");
    }
}
