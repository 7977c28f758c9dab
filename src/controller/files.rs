//! The files that have stopped a run, and the operator's word on each.

use serde_json::json;

use super::Controller;
use crate::engine::{
    Error, FILE_DECISIONS, FileDecision, History, Result, UNKNOWN_FILES, UnknownFile,
};
use crate::ledger::{Event, NewEntry};
use crate::warehouse::{ObjectName, list};

/// The files that the last run listed, each with the latest decision on it: true to load it.
pub fn listed_files(history: &History) -> Result<Vec<(UnknownFile, Option<bool>)>> {
    let (files, decisions): (Vec<UnknownFile>, _) =
        (history.captured(UNKNOWN_FILES)?.unwrap_or_default(), history.file_decisions()?);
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
        self.holding(table, "files", async |journal| {
            let migration = self.stored(journal).await?;
            self.seated(journal, &*migration).await?;
            let listed = listed_files(&journal.history)?;
            let undecided = listed.iter().filter(|(_, decision)| decision.is_none());
            let mut files: Vec<_> =
                undecided.filter(|_| names.is_empty()).map(|(file, _)| file).collect();
            for name in names {
                files.extend(find(&listed, name)?);
            }
            if files.is_empty() {
                return Err(Error::Refused(format!(
                    "no file of {table} is waiting for a decision"
                )));
            }
            let summary = format!(
                "{} files are to be {}: {}",
                files.len(),
                if load { "loaded" } else { "left out" },
                reason.unwrap_or("no reason given")
            );
            let decisions = files.into_iter().map(|file| FileDecision { file: file.clone(), load });
            let detail = json!({ FILE_DECISIONS: decisions.collect::<Vec<_>>() });
            journal.append(NewEntry { detail, ..journal.entry(Event::Captured, summary) }).await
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
        None => {
            Err(Error::Usage(format!("{name} is not among the unknown files; see `cutover files`")))
        }
        Some(first) if found.iter().all(|other| other.file == first.file) => Ok(found),
        Some(_) => Err(Error::Usage(format!(
            "{name} could be any of {}; give its whole name",
            list(found.iter().map(|it| &it.file))
        ))),
    }
}
