//! The files that have stopped a run, and the operator's decision on each.

use super::Controller;
use crate::engine::{Capture, Replay};
use crate::error::{Error, Gate, Result};
use crate::journal::{FILE_DECISIONS, FileDecision, UNKNOWN_FILES, UnknownFile};
use crate::warehouse::{ObjectName, list};

/// The files that the last run listed, each with the latest decision on it: true to load it.
pub fn listed_files(replay: &Replay) -> Result<Vec<(UnknownFile, Option<bool>)>> {
    let (files, decisions): (Vec<UnknownFile>, _) =
        (replay.captured(&UNKNOWN_FILES)?.unwrap_or_default(), replay.file_decisions()?);
    let decided = |file: UnknownFile| {
        let decision = decisions.iter().rfind(|decision| decision.file == file);
        (file, decision.map(|decision| decision.load))
    };
    Ok(files.into_iter().map(decided).collect())
}

impl Controller {
    /// Journals that the listed files with these names, or else all that are undecided, are to be
    /// loaded or left out. The next `resume` acts on it.
    pub async fn decide_on_files(
        &self,
        table: &ObjectName,
        names: &[String],
        load: bool,
        reason: Option<&str>,
    ) -> Result<()> {
        self.with_table_locked(table, "files", async |journal| {
            let migration = self.stored(journal).await?;
            self.runner_as_owner(journal, &*migration).await?;
            let listed = listed_files(&journal.replay)?;
            let undecided = listed.iter().filter(|(_, decision)| decision.is_none());
            let mut files: Vec<_> =
                undecided.filter(|_| names.is_empty()).map(|(file, _)| file).collect();
            for name in names {
                files.extend(find(&listed, name)?);
            }
            if files.is_empty() {
                return Err(Gate::NoUndecidedFile(table.clone()).into());
            }
            let summary = format!(
                "{} files are to be {}: {}",
                files.len(),
                if load { "loaded" } else { "left out" },
                reason.unwrap_or("no reason given")
            );
            let decisions = files.into_iter().map(|file| FileDecision { file: file.clone(), load });
            let capture = Capture::new(&FILE_DECISIONS, summary, &decisions.collect())?;
            journal.append(journal.entry_of_capture(&capture)).await
        })
        .await
    }
}

/// The file whose name is `name` or ends in it, once for each pipe that lists it.
fn find<'a>(listed: &'a [(UnknownFile, Option<bool>)], name: &str) -> Result<Vec<&'a UnknownFile>> {
    let files = listed.iter().map(|(file, _)| file);
    let found: Vec<_> =
        files.filter(|it| it.file == name || it.file.ends_with(&format!("/{name}"))).collect();
    match found.first() {
        None => Err(Error::usage(format!("{name} is not among the unknown files"))
            .with_hint("see `cutover files`")),
        Some(first) if found.iter().all(|other| other.file == first.file) => Ok(found),
        Some(_) => Err(Error::usage(format!(
            "{name} could be any of {}",
            list(found.iter().map(|it| &it.file))
        ))
        .with_hint("give its whole name")),
    }
}
