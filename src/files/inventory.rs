//! What became of each file in a pipe's location.

use std::collections::BTreeMap;

use super::log::{Gap, Log, Queue};
use super::look::Load;
use super::{FILES_PER_STATEMENT, HISTORY_DEPTH, PIPE_MEMORY, Selection};
use crate::catalog::{self, LoadStatus, StagedFile};
use crate::engine::Context;
use crate::error::Result;
use crate::journal::FileDecision;
use crate::warehouse::{Client, list, literal};

const NO_HISTORY: &str = "the load history does not reach back to it, so it may have been loaded";
const MAYBE_QUEUED: &str = "the pipe has lost files from its queue, and this may be one of them";
const MAYBE_ANOTHERS: &str = "a file of its name was loaded, which may be another one";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Loaded,
    Loading,
    Failed,
    /// Outside the pipe's selection, never submitted to it, or left out by the operator.
    NotThePipes,
    /// The pipe had processed its name within the time for which it remembers one.
    Ignored,
    /// Not loaded, because cutover had the pipe stopped.
    Owed,
    /// Possibly missed while cutover had the pipe stopped, with the reason for the doubt.
    Unknown(&'static str),
    /// In no gap: the pipe should take it by itself, and has not.
    Missing,
    /// In no gap, and from a time for which the load history is lost.
    Untraced,
}

pub struct File {
    pub staged: StagedFile,
    pub fate: Fate,
    /// Whether the operator has said to load it.
    pub operator_said_load: bool,
    /// Whether a row of the table has its name. None if that was not asked, or cannot be.
    pub is_named_by_a_row: Option<bool>,
}

pub struct Inventory {
    pub selection: Selection,
    /// Every file in the location, whether or not it is for the pipe.
    pub files: Vec<File>,
}

/// Whether the pipe would have loaded a file but for a gap.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
enum Missed {
    Maybe,
    Surely,
}

impl Inventory {
    /// Gives each staged file its fate. `log` must have a fresh look.
    pub async fn take(log: &Log<'_>, cx: Context<'_>) -> Result<Self> {
        let feed = log.feed;
        let listing =
            catalog::staged_files(cx.client, &feed.copy.location(), &feed.record.stage_url).await?;
        let piped = log.all_loads().flatten().filter(|load| load.by_the_pipe);
        let piped: Vec<_> = piped.map(|load| load.path.as_str()).collect();
        let selection = Selection::new(&feed.copy, feed.files.as_deref())?.learning_from(&piped);
        let mut decisions = cx.replay.file_decisions()?;
        decisions.retain(|decision| decision.file.pipe == *feed.pipe());
        let decisions: BTreeMap<_, _> = (decisions.iter())
            .map(|FileDecision { file, load }| ((file.file.as_str(), file.staged_at), *load))
            .collect();

        let selected: Vec<_> = listing.iter().filter(|it| selection.includes(&it.path)).collect();
        let costs = costs(log, &selected);
        let files = listing.iter().map(|staged| {
            let decision = decisions.get(&(staged.name.as_str(), staged.staged_at));
            let fate = match (recorded_fate(log, staged), decision) {
                _ if !selection.includes(&staged.path) => Fate::NotThePipes,
                (Some(fate), _) => fate,
                (None, Some(true)) => Fate::Owed,
                (None, Some(false)) => Fate::NotThePipes,
                (None, None) => unrecorded_fate(log, staged, costs.get(staged.path.as_str())),
            };
            let operator_said_load = decision == Some(&true);
            File { staged: staged.clone(), fate, operator_said_load, is_named_by_a_row: None }
        });
        Ok(Self { files: files.collect(), selection })
    }

    pub fn with_fate(&self, fate: Fate) -> impl Iterator<Item = &File> {
        self.files.iter().filter(move |file| file.fate == fate)
    }

    /// Looks in the table for the rows of the `doubtful` files. A row proves a load only if it has
    /// the file's name, no other stage can have a file of that name, and it was read after this
    /// version was staged.
    pub async fn look_for_rows(
        &mut self,
        log: &Log<'_>,
        client: &Client,
        doubtful: impl Fn(&File) -> bool,
    ) -> Result<()> {
        let feed = log.feed;
        let Some(column) = feed.copy.file_name_column() else { return Ok(()) };
        let read_at = feed.copy.load_time_column().filter(|_| !feed.has_a_rival_stage);
        let mut doubtful: Vec<_> = self.files.iter_mut().filter(|file| doubtful(file)).collect();
        for batch in doubtful.chunks_mut(FILES_PER_STATEMENT) {
            let names = list(batch.iter().map(|file| literal(feed.name_in_rows(&file.staged))));
            let latest = read_at.as_ref().map_or("NULL".to_owned(), |at| format!("MAX({at})"));
            let sql = format!(
                "SELECT {column} AS FILE_NAME, {latest}::TIMESTAMP_LTZ AS READ_AT FROM {} \
                 WHERE {column} IN ({names}) GROUP BY {column}",
                feed.locate_table(client).await?
            );
            let rows = client.read(&sql).await?;
            let found: BTreeMap<_, _> = (rows.iter())
                .map(|row| (row.optional("FILE_NAME"), row.timestamp("READ_AT").ok()))
                .collect();
            for file in batch {
                let read_at = found.get(&Some(feed.name_in_rows(&file.staged)));
                file.is_named_by_a_row = Some(read_at.is_some());
                if read_at.copied().flatten().is_some_and(|at| at >= file.staged.staged_at) {
                    file.fate = Fate::Loaded;
                }
            }
        }
        Ok(())
    }
}

/// Whether `load` is certainly of this feed's stage. A `COPY` from an internal stage does not say
/// which stage, so if there is a rival one, only cutover's own `COPY`s count.
fn is_from_this_stage(log: &Log<'_>, load: &Load) -> bool {
    let is_ambiguous = log.feed.is_internal() && log.feed.has_a_rival_stage;
    load.by_the_pipe || !is_ambiguous || log.copied.contains(&load.path)
}

/// The file's fate, if the recorded loads show it. A load is of this version of the file only if it
/// ended after the version was staged.
fn recorded_fate(log: &Log<'_>, StagedFile { path, staged_at, .. }: &StagedFile) -> Option<Fate> {
    let has_failed = |load: &&Load| match load.status {
        LoadStatus::Partial => !log.feed.copy.loads_files_in_part(),
        status => status == LoadStatus::Failed,
    };
    let loads = log.loads_of(path).iter().filter(|load| is_from_this_stage(log, load));
    let (since, before): (Vec<_>, Vec<_>) = loads.partition(|load| load.at >= *staged_at);
    let remembered = before.iter().rfind(|it| it.by_the_pipe && *staged_at - it.at < PIPE_MEMORY);
    Some(match remembered {
        _ if log.loading.contains(path) => Fate::Loading,
        _ if !since.iter().all(has_failed) => Fate::Loaded,
        _ if !since.is_empty() => Fate::Failed,
        // The pipe remembers a failed name, so it does not load a corrected file either.
        Some(load) if has_failed(load) => Fate::Failed,
        Some(_) => Fate::Ignored,
        None if log.is_in_a_released_record(path, *staged_at) == Some(true) => Fate::Loaded,
        None => return None,
    })
}

fn unrecorded_fate(log: &Log<'_>, file: &StagedFile, cost: Option<&Missed>) -> Fate {
    let has_a_namesake = log.is_in_a_released_record(&file.path, file.staged_at).is_some()
        || log.loads_of(&file.path).iter().any(|load| load.at >= file.staged_at);
    match cost {
        Some(_) if has_a_namesake => Fate::Unknown(MAYBE_ANOTHERS),
        Some(Missed::Surely) if log.has_every_row_for(file.staged_at) => Fate::Owed,
        Some(Missed::Surely) => Fate::Unknown(NO_HISTORY),
        Some(Missed::Maybe) => Fate::Unknown(MAYBE_QUEUED),
        None if !log.feed.record.auto_ingests() => Fate::NotThePipes,
        None if log.is_complete_for(file.staged_at) && !has_a_namesake => Fate::Missing,
        None => Fate::Untraced,
    }
}

/// The files that may have been missed in the unsettled gaps, by path.
fn costs<'a>(log: &Log<'_>, files: &[&'a StagedFile]) -> BTreeMap<&'a str, Missed> {
    let mut costs = BTreeMap::new();
    for gap in &log.gaps {
        let by_time = files.iter().filter_map(|file| Some((*file, cost_by_time(log, gap, file)?)));
        let queued = gap.lost_queues.iter().flat_map(|queue| cost_of_queue(log, gap, queue, files));
        for (file, cost) in by_time.chain(queued) {
            let known = costs.entry(file.path.as_str()).or_insert(cost);
            *known = cost.max(*known);
        }
    }
    costs
}

/// Whether the file was missed in `gap`, going by when it was staged. Without `AUTO_INGEST` a pipe
/// loads only submitted files, but a submission may have expired unseen in a long gap.
fn cost_by_time(log: &Log<'_>, gap: &Gap, file: &StagedFile) -> Option<Missed> {
    let may_have_expired = gap.until.is_some_and(|end| end - file.staged_at > HISTORY_DEPTH);
    match log.feed.record.auto_ingests() {
        _ if !gap.span().contains(&file.staged_at) => None,
        true => Some(Missed::Surely),
        false => may_have_expired.then_some(Missed::Maybe),
    }
}

/// The files that were, or may have been, in a lost queue. The account gives only its length and
/// its oldest file, so the rest are inferred from the files not loaded by then.
fn cost_of_queue<'a>(
    log: &Log<'_>,
    gap: &Gap,
    queue: &Queue,
    files: &[&'a StagedFile],
) -> Vec<(&'a StagedFile, Missed)> {
    let was_waiting = |file: &&StagedFile| {
        let is_processed = |load: &Load| (file.staged_at..=queue.at).contains(&load.at);
        file.staged_at <= queue.at && !log.loads_of(&file.path).iter().any(is_processed)
    };
    let waiting: Vec<_> = files.iter().copied().filter(was_waiting).collect();
    let oldest = queue.oldest_path.as_ref().and_then(|path| {
        let alike =
            waiting.iter().filter(|file| format!("/{}", file.name).ends_with(&format!("/{path}")));
        alike.min_by_key(|file| file.name.len())
    });
    let (known, mut others): (Vec<_>, Vec<_>) = waiting.iter().copied().partition(|file| {
        oldest.is_some_and(|it| it.path == file.path)
            || cost_by_time(log, gap, file) == Some(Missed::Surely)
    });
    let unnamed = queue.length.saturating_sub(known.len() as u64);
    others.retain(|file| {
        unnamed > 0 && (log.is_complete_for(file.staged_at) || gap.span().contains(&file.staged_at))
    });
    let cost = if others.len() as u64 == unnamed { Missed::Surely } else { Missed::Maybe };
    let known = known.into_iter().map(|file| (file, Missed::Surely));
    known.chain(others.into_iter().map(|file| (file, cost))).collect()
}
