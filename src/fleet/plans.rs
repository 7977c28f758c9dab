//! Reading a command's plans, all before any runs, so that a bad one stops it before any change.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::contract::{Kinds, PlanFile};
use crate::error::{Error, Result};

/// A folder stands for the YAML files directly in it, by name.
pub fn read_plans(kinds: &Kinds, paths: &[PathBuf]) -> Result<Vec<PlanFile>> {
    let mut files = Vec::new();
    for path in paths {
        for path in if path.is_dir() { plans_in(path)? } else { vec![path.clone()] } {
            files.push(kinds.read_plan(&path)?);
        }
    }
    refuse_overlaps(&files)?;
    Ok(files)
}

fn plans_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_plan = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        !name.starts_with('.') && (name.ends_with(".yaml") || name.ends_with(".yml"))
    };
    let listed =
        folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<_> = listed
        .map_err(|error| Error::usage(format!("cannot read {}: {error}", folder.display())))?;
    paths.retain(is_plan);
    paths.sort();
    if paths.is_empty() {
        let folder = folder.display();
        return Err(Error::usage(format!("{folder} holds no .yaml or .yml file"))
            .with_hint("check the path"));
    }
    Ok(paths)
}

fn refuse_overlaps(files: &[PlanFile]) -> Result<()> {
    let mut owners = HashMap::new();
    for (index, file) in files.iter().enumerate() {
        for name in std::iter::once(file.plan.table.clone()).chain(file.plan.footprint()) {
            let first = *owners.entry(name.clone()).or_insert(index);
            if first != index {
                return Err(Error::usage(format!(
                    "{} and {} both touch {name}",
                    files[first].origin, file.origin
                ))
                .with_hint("give only one of them, or change one"));
            }
        }
    }
    Ok(())
}
