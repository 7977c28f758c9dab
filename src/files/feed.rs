//! One pipe's flow of files into the table, and the several names that each file goes by.

use chrono::{DateTime, SubsecRound, Utc};

use super::{NOTIFICATION_DELAY, PipeRecord};
use crate::catalog::{self, CopyStatement, Load, Loader, PipeStatus, StagedFile};
use crate::error::{Error, Mismatch, Result};
use crate::journal::Phase;
use crate::steps::Original;
use crate::warehouse::{Client, ObjectName};

#[derive(Clone)]
pub struct Feed {
    pub record: PipeRecord,
    /// The pipe's `COPY` once this phase is finished.
    pub copy: CopyStatement,
    /// The table whose load history is read. None means whichever table has the name in the `COPY`.
    pub table: Option<Original>,
    /// The plan's `files`.
    pub files: Option<String>,
    /// Whether another pipe brings rows from another stage, whose files may have the same names.
    pub has_a_rival_stage: bool,
    /// When the migration began, and how the pipe was then.
    pub baseline: DateTime<Utc>,
    pub status_at_baseline: PipeStatus,
    /// Whether an abandoned migration had left the pipe paused, since about `baseline`.
    pub was_left_paused: bool,
    /// The forward phase that restarts the pipe.
    pub restarted_in: Phase,
}

impl Feed {
    pub fn pipe(&self) -> &ObjectName {
        self.record.name()
    }

    /// Whether these pipes read more than one stage.
    pub fn are_rivals(pipes: &[PipeRecord]) -> Result<bool> {
        let copies = pipes.iter().map(PipeRecord::copy).collect::<Result<Vec<_>>>()?;
        Ok(copies.windows(2).any(|pair| pair[0].stage != pair[1].stage))
    }

    /// Adopts the `COPY` that someone else has given the pipe.
    pub(super) async fn follow_the_edit(&mut self, client: &Client) -> Result<()> {
        let (pipe, definition) = (self.pipe().clone(), self.record.find(client).await?.definition);
        let unreadable = || Mismatch::new(&pipe, "a COPY that cutover can read", "another");
        self.copy = CopyStatement::parse(&definition, &pipe).ok_or_else(unreadable)?;
        let url = catalog::stage_url(client, &self.copy.stage).await?;
        self.record.stage_url =
            url.ok_or_else(|| Mismatch::new(&self.copy.stage, "a stage", "none"))?;
        Ok(())
    }

    /// The time before which every staged file had been dealt with when the migration began.
    pub(super) fn since(&self) -> DateTime<Utc> {
        let queued = self.status_at_baseline.oldest_file_timestamp;
        earliest_pending(self.baseline, queued, self.record.pipe.created_on)
    }

    pub(super) async fn locate_table(&self, client: &Client) -> Result<ObjectName> {
        match &self.table {
            Some(table) => table.locate(client).await,
            None => Ok(self.copy.target.clone()),
        }
    }

    pub(super) fn is_not_running(&self, status: &PipeStatus) -> Error {
        let (pipe, state) = (self.pipe(), &status.execution_state);
        Error::refused(format!("{pipe} is {state}, so files may be waiting"))
            .with_hint("get it running")
    }

    pub(super) fn is_internal(&self) -> bool {
        self.record.stage_url.is_empty()
    }

    /// The path of a load's file below this feed's stage. None if it is another pipe's or stage's.
    pub(super) fn path_of(&self, load: &Load) -> Option<String> {
        if matches!(&load.loader, Loader::Pipe(pipe) if pipe.as_ref() != Some(self.pipe())) {
            return None;
        }
        if self.is_internal() {
            // An internal stage's location is opaque, except for the folders that the COPY named.
            let folders = self.copy.path.rfind('/').map_or("", |slash| &self.copy.path[..=slash]);
            let path =
                [&self.copy.path, folders].into_iter().find(|it| load.location.ends_with(it));
            return path.map(|path| format!("{path}{}", load.file));
        }
        let url = format!("{}{}", load.location, load.file);
        Some(url.strip_prefix(&self.record.stage_url)?.trim_start_matches('/').to_owned())
    }

    /// A file's name below the location in the `COPY`, as `REFRESH` takes it.
    pub(super) fn relative_name<'a>(&self, file: &'a StagedFile) -> &'a str {
        file.path.strip_prefix(&self.copy.path).unwrap_or(&file.path)
    }

    /// The same for `FILES`, where Snowflake puts no slash after a URL that lacks one.
    pub(super) fn name_for_copy<'a>(&self, file: &'a StagedFile) -> &'a str {
        let below_the_url = file.name.strip_prefix(&self.record.stage_url);
        let is_whole_stage = self.copy.path.is_empty() && !self.is_internal();
        below_the_url.filter(|_| is_whole_stage).unwrap_or_else(|| self.relative_name(file))
    }

    /// What `METADATA$FILENAME` says for a file: its path from the root of the bucket.
    pub(super) fn name_in_rows<'a>(&self, file: &'a StagedFile) -> &'a str {
        // An Azure URL names the storage account before the container.
        let root_parts = if file.name.starts_with("azure://") { 4 } else { 3 };
        let below_the_root = file.name.splitn(root_parts + 1, '/').nth(root_parts);
        below_the_root.filter(|_| !self.is_internal()).unwrap_or(&file.path)
    }
}

/// The staging time of the oldest file that a pipe may not have dealt with at `now`. A pipe is not
/// notified of files from before its creation.
pub(super) fn earliest_pending(
    now: DateTime<Utc>,
    oldest_queued: Option<DateTime<Utc>>,
    pipe_created_on: DateTime<Utc>,
) -> DateTime<Utc> {
    let oldest = oldest_queued.map_or(now, |queued| queued.min(now));
    (oldest - NOTIFICATION_DELAY).max(pipe_created_on).min(oldest).trunc_subsecs(0)
}
