//! Documents as rows of a schema. A document becomes a row whole and exactly, or is rejected.

mod column;
mod json;
mod limits;
mod members;
mod misfit;
pub mod number;
mod plain;
mod scalars;

use arrow::array::RecordBatch;
use arrow::datatypes::Fields;
use iceberg::arrow::schema_to_arrow_schema;
use jiter::{Jiter, Peek};

use self::json::Json;
use self::members::Members;
pub use self::misfit::Misfit;
use super::design::Design;
use super::fields::{MAX_DEPTH, check_writable};
use super::files::Format;
use super::input::{Document, Extent, MAX_DOCUMENT_MIB};
use super::rejects::Reject;
use crate::error::Result;

/// What becomes of a key that has no column.
#[derive(Clone, Copy, PartialEq)]
pub enum UnknownKeys {
    Rejected,
    /// The column will be added with its first value, and be null in the rows before it.
    SkippedIfNull,
    /// For finding out whether the other values fit. Such rows are never written.
    Skipped,
}

impl UnknownKeys {
    pub fn when(evolves: bool) -> Self {
        if evolves { Self::SkippedIfNull } else { Self::Rejected }
    }
}

pub struct RowReader {
    design: Design,
    arrow_fields: Fields,
    format: Format,
    unknown_keys: UnknownKeys,
}

impl RowReader {
    pub fn new(design: &Design, format: Format, unknown_keys: UnknownKeys) -> Result<Self> {
        check_writable(&design.schema)?;
        let arrow_fields = schema_to_arrow_schema(&design.schema)?.fields;
        Ok(Self { design: design.clone(), arrow_fields, format, unknown_keys })
    }

    pub fn read<'a>(
        &self,
        documents: impl ExactSizeIterator<Item = Document<'a>>,
    ) -> Result<(RecordBatch, Vec<Reject>)> {
        let described = self.design.schema.as_struct().fields();
        let mut columns = Members::new(described, &self.arrow_fields, self, 1);
        columns.columns.iter_mut().for_each(|column| column.reserve(documents.len()));
        let (mut rows, mut rejects) = (0, Vec::new());
        for (index, document) in documents.enumerate() {
            match read_row(&mut columns, &document, rows) {
                Ok(()) => rows += 1,
                Err(misfit) => {
                    columns.truncate(rows);
                    let cause = check_form(&document).err().unwrap_or(misfit);
                    rejects.push(Reject::new(index, &document, cause));
                }
            }
        }
        Ok((column::finish_all(columns.columns, None)?.into(), rejects))
    }
}

fn read_row(columns: &mut Members, document: &Document, row: usize) -> Result<(), Misfit> {
    let mut json = open(document)?;
    columns.read(&mut json, row)?;
    if json.rest().is_empty() { Ok(()) } else { Ok(json.finish()?) }
}

/// Checks what holds for every table: valid JSON, an object, and within the limits. Such a fault is
/// reported in preference to a value that does not fit its column.
pub fn check_form(document: &Document) -> Result<(), Misfit> {
    let mut json = open(document)?;
    skip(&mut json, Peek::Object, 1)?;
    Ok(json.finish()?)
}

fn open<'a>(document: &Document<'a>) -> Result<Json<'a>, Misfit> {
    match document.extent {
        Extent::Whole => {}
        Extent::Oversized => {
            return Err(Misfit::new(format!(
                "the document is over the size limit of {MAX_DOCUMENT_MIB} MiB; only its opening is shown"
            )));
        }
        Extent::Interrupted => {
            return Err(Misfit::new("the load was stopped before the rest of the document came"));
        }
    }
    let mut json = Json::new(document.text);
    match json.peek()? {
        Peek::Object => Ok(json),
        _ => Err(Misfit::new("the document is not a JSON object")),
    }
}

fn skip(json: &mut Jiter, next: Peek, depth: usize) -> Result<(), Misfit> {
    match next {
        Peek::Object | Peek::Array if depth > MAX_DEPTH => {
            return Err(Misfit::new(format!(
                "the document is over the depth limit of {MAX_DEPTH} levels"
            )));
        }
        Peek::Object => {
            let mut has_member = json.known_object()?.is_some();
            while has_member {
                let next = json.peek()?;
                skip(json, next, depth + 1)?;
                has_member = json.next_key()?.is_some();
            }
        }
        Peek::Array => {
            let mut item = json.known_array()?;
            while let Some(next) = item {
                skip(json, next, depth + 1)?;
                item = json.array_step()?;
            }
        }
        // `known_skip` would let bytes pass that are not UTF-8.
        Peek::String => _ = json.known_str()?,
        _ => json.known_skip(next)?,
    }
    Ok(())
}
