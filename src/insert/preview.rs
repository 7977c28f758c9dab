//! What a load would write.

use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use serde::Serialize;

use super::design::Design;
use super::input::Chunk;
use super::rejects::Reject;
use super::rows::RowReader;
use super::schema::describe;
use crate::error::Result;

#[derive(Serialize)]
pub struct Preview {
    pub is_new: bool,
    pub schema: Vec<Column>,
    /// Each as `COLUMN:TRANSFORM`.
    pub partitions: Vec<String>,
    pub rows: Vec<Vec<Option<String>>>,
    pub rejects: Vec<Reject>,
}

/// Its JSON can be given back as `--schema`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Column {
    pub column_name: String,
    pub data_type: String,
    pub nullable: bool,
}

impl Preview {
    pub fn of(Design { schema, spec, json_fields, .. }: &Design, is_new: bool) -> Self {
        let columns = schema.as_struct().fields().iter().map(|field| Column {
            column_name: field.name.clone(),
            data_type: describe(field, json_fields),
            nullable: !field.required,
        });
        let partitions = spec.fields().iter().map(|field| {
            let column = schema.name_by_field_id(field.source_id).unwrap_or(&field.name);
            format!("{column}:{}", field.transform)
        });
        let (schema, partitions) = (columns.collect(), partitions.collect());
        Self { is_new, schema, partitions, rows: Vec::new(), rejects: Vec::new() }
    }

    /// Adds what the first `count` documents would become.
    pub fn read(
        mut self,
        reader: &RowReader,
        mut chunks: impl Iterator<Item = Chunk>,
        count: usize,
    ) -> Result<Self> {
        while let wanted @ 1.. = count - self.rows.len() - self.rejects.len()
            && let Some(chunk) = chunks.next()
        {
            let (rows, rejects) = reader.read(chunk.documents().take(wanted))?;
            self.rows.extend(cells(&rows)?);
            self.rejects.extend(rejects);
        }
        Ok(self)
    }
}

fn cells(rows: &RecordBatch) -> Result<Vec<Vec<Option<String>>>> {
    let options = FormatOptions::new().with_null("null");
    let mut cells = vec![Vec::new(); rows.num_rows()];
    for column in rows.columns() {
        let formatter = ArrayFormatter::try_new(column, &options)?;
        for (row, cells) in cells.iter_mut().enumerate() {
            cells.push(column.is_valid(row).then(|| formatter.value(row).to_string()));
        }
    }
    Ok(cells)
}
