//! Writes a change as new files. A file that loses no row is never touched.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::arrow::array::{BooleanArray, RecordBatch, UInt32Array};
use datafusion::arrow::compute::{filter_record_batch, take_record_batch};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::logical_expr::LogicalPlan;
use futures::TryStreamExt;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use uuid::Uuid;

use super::scan::{self, Meter};
use super::stored::StoredRows;
use crate::sandbox::query::error::{self, Result};
use crate::sandbox::query::source::{DataFile, Table};
use crate::sandbox::query::value::{Datum, Reader};
use crate::sandbox::query::{Outcome, Replacement};

/// Bounds the memory that a file takes to write, and what one updated row costs to rewrite.
const ROWS_PER_FILE: u64 = 500_000;
/// The action, file and position that come before the values in each row of a change.
const LEADING_COLUMNS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Insert,
    Update,
    Delete,
}

/// What happens when a join finds one stored row twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RepeatedMatch {
    /// As in UPDATE and DELETE.
    FirstWins,
    /// As in MERGE, unless every match deletes the row.
    Fails,
}

pub async fn write(
    plan: &LogicalPlan,
    meters: &[Arc<Meter>],
    table: &Table,
    repeated_match: RepeatedMatch,
    replaced: Option<StoredRows>,
    directory: &Path,
) -> Result<Outcome> {
    let fields = table
        .columns
        .iter()
        .map(|column| Field::new(column.id.to_string(), column.data_type.arrow(), true));
    let mut writer = Writer {
        table,
        repeated_match,
        replaced,
        schema: Schema::new(fields.collect::<Vec<_>>()).into(),
        output: Output { directory, written: Vec::new() },
        inserted: Draft::default(),
        touched: BTreeMap::new(),
        outcome: Outcome::default(),
    };
    let mut batches = super::stream(plan, meters).await?;
    while let Some(batch) = batches.try_next().await? {
        writer.apply(&batch)?;
    }
    writer.finish()
}

struct Writer<'a> {
    table: &'a Table,
    repeated_match: RepeatedMatch,
    /// The rows that the inserted ones take the place of, if any.
    replaced: Option<StoredRows>,
    schema: SchemaRef,
    output: Output<'a>,
    inserted: Draft,
    /// By index in the table's list of files.
    touched: BTreeMap<usize, Touched>,
    outcome: Outcome,
}

struct Touched {
    /// What happened to each row of the file.
    actions: Vec<Option<Action>>,
    updated: Draft,
}

impl Writer<'_> {
    fn apply(&mut self, batch: &RecordBatch) -> Result<()> {
        let leading = |index| Reader::new(batch.column(index));
        let (actions, files, positions) = (leading(0)?, leading(1)?, leading(2)?);
        let mut inserted = Vec::new();
        let mut updated = BTreeMap::<usize, Vec<u32>>::new();
        for row in 0..batch.num_rows() {
            let Datum::Exact(action) = actions.get(row) else { continue };
            let action = [Action::Insert, Action::Update, Action::Delete][action as usize];
            if action == Action::Insert {
                inserted.push(row as u32);
                continue;
            }
            let file = files.get(row).exact() as usize;
            if self.claim(file, positions.get(row).exact() as usize, action)?
                && action == Action::Update
            {
                updated.entry(file).or_default().push(row as u32);
            }
        }
        for (file, rows) in updated {
            let rows = self.checked_values(batch, rows)?;
            self.touch(file).updated.append(&rows)?;
        }
        let mut inserted = self.checked_values(batch, inserted)?;
        if let Some(stored) = &mut self.replaced {
            inserted = stored.new_among(&inserted)?;
        }
        self.outcome.rows_inserted += inserted.num_rows() as u64;
        self.inserted.append(&inserted)?;
        if self.inserted.rows >= ROWS_PER_FILE {
            self.outcome.inserted.extend(self.output.save(std::mem::take(&mut self.inserted))?);
        }
        Ok(())
    }

    fn touch(&mut self, file: usize) -> &mut Touched {
        let rows = self.table.files[file].rows as usize;
        self.touched
            .entry(file)
            .or_insert_with(|| Touched { actions: vec![None; rows], updated: Draft::default() })
    }

    /// Records an action on a stored row, unless an earlier one took the row.
    fn claim(&mut self, file: usize, position: usize, action: Action) -> Result<bool> {
        let (table, repeated_match) = (self.table, self.repeated_match);
        let slot = self.touch(file).actions.get_mut(position);
        let slot =
            slot.ok_or_else(|| error::file(&table.files[file].path, "it has too many rows"))?;
        match (*slot, action) {
            (None, _) => *slot = Some(action),
            (Some(Action::Delete), Action::Delete) => return Ok(false),
            _ if repeated_match == RepeatedMatch::FirstWins => return Ok(false),
            _ => {
                return Err(error::data(
                    "100090",
                    "42P18",
                    "Duplicate row detected during DML action",
                ));
            }
        }
        match action {
            Action::Delete => self.outcome.rows_deleted += 1,
            _ => self.outcome.rows_updated += 1,
        }
        Ok(true)
    }

    fn checked_values(&self, batch: &RecordBatch, rows: Vec<u32>) -> Result<RecordBatch> {
        let values = batch.columns()[LEADING_COLUMNS..].to_vec();
        let mut values =
            RecordBatch::try_new(self.schema.clone(), values).map_err(error::internal)?;
        if rows.len() < values.num_rows() {
            values =
                take_record_batch(&values, &UInt32Array::from(rows)).map_err(error::internal)?;
        }
        for (column, array) in self.table.columns.iter().zip(values.columns()) {
            if !column.nullable && array.null_count() > 0 {
                let cause = format!("NULL result in a non-nullable column {}", column.name);
                return Err(error::data("100072", "22000", cause));
            }
        }
        Ok(values)
    }

    fn finish(mut self) -> Result<Outcome> {
        for (file, position) in self.replaced.take().into_iter().flat_map(StoredRows::unpaired) {
            self.claim(file, position, Action::Delete)?;
        }
        self.outcome.inserted.extend(self.output.save(self.inserted)?);
        for (index, touched) in self.touched {
            let original = &self.table.files[index];
            let kept = self.output.save(untouched_rows(&original.path, &touched.actions)?)?;
            self.outcome.replaced.push(Replacement {
                original: original.path.clone(),
                kept: kept.map(|kept| DataFile { committed_at: original.committed_at, ..kept }),
                updated: self.output.save(touched.updated)?,
            });
        }
        self.output.keep()?;
        Ok(self.outcome)
    }
}

fn untouched_rows(path: &Path, actions: &[Option<Action>]) -> Result<Draft> {
    let mut kept = Draft::default();
    if actions.iter().all(Option::is_some) {
        return Ok(kept);
    }
    let mut is_kept = actions.iter().map(|action| Some(action.is_none()));
    for batch in scan::open(path)?.build().map_err(|cause| error::file(path, cause))? {
        let batch = batch.map_err(|cause| error::file(path, cause))?;
        let mask: BooleanArray = is_kept.by_ref().take(batch.num_rows()).collect();
        kept.append(&filter_record_batch(&batch, &mask).map_err(error::internal)?)?;
    }
    Ok(kept)
}

/// A file that is being encoded in memory, so that a change to many files holds none open.
#[derive(Default)]
struct Draft {
    encoder: Option<ArrowWriter<Vec<u8>>>,
    rows: u64,
}

impl Draft {
    fn append(&mut self, batch: &RecordBatch) -> Result<()> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let encoder = match &mut self.encoder {
            Some(encoder) => encoder,
            empty => {
                // No scan reads statistics, and dictionaries and compression cost more time than they save.
                let properties = WriterProperties::builder()
                    .set_dictionary_enabled(false)
                    .set_statistics_enabled(EnabledStatistics::None);
                let encoder =
                    ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build()));
                empty.insert(encoder.map_err(error::internal)?)
            }
        };
        self.rows += batch.num_rows() as u64;
        encoder.write(batch).map_err(error::internal)
    }
}

/// The files written so far. They are removed unless the whole change succeeds.
struct Output<'a> {
    directory: &'a Path,
    written: Vec<PathBuf>,
}

impl Output<'_> {
    fn save(&mut self, draft: Draft) -> Result<Option<DataFile>> {
        let Some(encoder) = draft.encoder else { return Ok(None) };
        let content = encoder.into_inner().map_err(error::internal)?;
        let path = self.directory.join(format!("{}.parquet", Uuid::new_v4()));
        self.written.push(path.clone());
        File::create_new(&path)
            .and_then(|mut file| file.write_all(&content).and_then(|()| file.sync_all()))
            .map_err(|cause| error::file(&path, cause))?;
        Ok(Some(DataFile {
            path,
            rows: draft.rows,
            bytes: content.len() as u64,
            committed_at: None,
        }))
    }

    fn keep(mut self) -> Result<()> {
        // A new file's name is durable only once its directory is synced.
        if cfg!(unix) && !self.written.is_empty() {
            let synced = File::open(self.directory).and_then(|directory| directory.sync_all());
            synced.map_err(|cause| error::file(self.directory, cause))?;
        }
        self.written.clear();
        Ok(())
    }
}

impl Drop for Output<'_> {
    fn drop(&mut self) {
        for path in &self.written {
            if let Err(cause) = fs::remove_file(path) {
                tracing::debug!(path = %path.display(), %cause, "an unused file was left behind");
            }
        }
    }
}
