//! What a file must look like for a pipe to load made-up rows from it.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::RowGenerator;
use super::content::Content;
use super::row_generator::{Draft, slot};
use crate::catalog::text::option;
use crate::catalog::{Column, CopyStatement};
use crate::warehouse::Ident;

/// `$2` or `$1:a.b`, but not the `$1` in a name.
static FIELD: LazyLock<Regex> = LazyLock::new(|| {
    let step = r#"(?:\w+|"[^"]+")"#;
    Regex::new(&format!(r"\B\$([1-9]\d{{0,3}})(?::({step}(?:[.:]{step})*))?"))
        .expect("the pattern is valid")
});

#[derive(Clone)]
pub struct Layout {
    generator: RowGenerator,
    fields: Vec<Field>,
    format: Format,
    is_zipped: bool,
}

#[derive(Clone)]
struct Field {
    /// From 1.
    position: usize,
    /// Within a JSON document.
    path: Vec<String>,
    column: Column,
}

#[derive(Clone)]
enum Format {
    Csv {
        header: Vec<String>,
        between_fields: String,
        after_record: String,
    },
    Json,
    /// With text in every column.
    Parquet,
}

impl Layout {
    /// `format` holds the options of a file format. None if no file of its type can be made up.
    pub fn new(copy: &CopyStatement, format: &str, generator: &RowGenerator) -> Option<Self> {
        let mut fields = match copy.loads_by_name() {
            true => named_fields(copy, generator),
            false => selected_fields(copy, generator)?,
        };
        let names = fields.iter().map(|field| field.column.name.as_str().to_owned());
        let names: Vec<_> = names.collect();
        // Key columns go first, since a field that columns share gets the first one's value.
        fields.sort_by_key(|field| !generator.is_in_the_key(&field.column.name));
        let or = |key, default: &str| option(format, key).unwrap_or_else(|| default.to_owned());
        let has_paths = !copy.loads_by_name() && fields.iter().any(|it| !it.path.is_empty());
        let is_zipped = or("COMPRESSION", "").eq_ignore_ascii_case("GZIP");
        let format = match or("TYPE", if has_paths { "JSON" } else { "CSV" })
            .to_uppercase()
            .as_str()
        {
            "CSV" => {
                let between_fields = or("FIELD_DELIMITER", ",");
                let skipped = or("SKIP_HEADER", "0").parse::<u16>().ok()?;
                let mut header = vec!["header".to_owned(); skipped.into()];
                header.extend(copy.loads_by_name().then(|| names.join(&between_fields)));
                Format::Csv { header, between_fields, after_record: or("RECORD_DELIMITER", "\n") }
            }
            "JSON" => Format::Json,
            "PARQUET" => Format::Parquet,
            _ => return None,
        };
        Some(Self { generator: generator.clone(), fields, format, is_zipped })
    }

    /// The simplest options of a file format that suit the same `COPY` as `format` does.
    pub fn plain_format(copy: &CopyStatement, format: &str) -> &'static str {
        let selects_paths = FIELD.captures_iter(&copy.to_string()).any(|it| it.get(2).is_some());
        let is_csv =
            option(format, "TYPE").map_or(!selects_paths, |it| it.eq_ignore_ascii_case("CSV"));
        if is_csv && !copy.loads_by_name() { "TYPE = CSV" } else { "TYPE = JSON" }
    }

    pub fn file(&self, rows: &[Draft]) -> Content {
        let (rows, is_zipped) = (rows.iter().copied(), self.is_zipped);
        match &self.format {
            Format::Csv { header, between_fields, after_record } => {
                let records = rows.map(|row| self.cells(row).join(between_fields));
                let lines = header.iter().cloned().chain(records).collect();
                Content::Text { lines, ending: after_record.clone(), is_zipped }
            }
            Format::Json => {
                let lines = rows.map(|row| self.document(row).to_string()).collect();
                Content::Text { lines, ending: "\n".to_owned(), is_zipped }
            }
            Format::Parquet => Content::parquet(rows.map(|row| self.document(row))),
        }
    }

    fn cells(&self, row: Draft) -> Vec<String> {
        let width = self.fields.iter().map(|field| field.position).max().unwrap_or(1);
        let cell = |position| {
            let field = self.fields.iter().find(|field| field.position == position)?;
            self.generator.value(&field.column, row)
        };
        (1..=width).map(|position| cell(position).unwrap_or_default()).collect()
    }

    fn document(&self, row: Draft) -> Value {
        let is_whole = |field: &&Field| field.path.is_empty() && field.column.is_semi_structured();
        let whole = self.fields.iter().find(is_whole);
        let whole = whole.and_then(|field| self.generator.value(&field.column, row)?.parse().ok());
        let mut document = whole.filter(Value::is_object).unwrap_or_else(|| json!({}));
        for field in self.fields.iter().filter(|field| !field.path.is_empty()) {
            let slot = slot(&mut document, field.path.iter().map(String::as_str));
            if slot.is_null() {
                let text = self.generator.value(&field.column, row);
                let nested = text.as_ref().filter(|_| field.column.is_semi_structured());
                *slot = nested.and_then(|text| text.parse().ok()).unwrap_or_else(|| text.into());
            }
        }
        document
    }
}

/// The fields that the select list reads, or else one for each column.
fn selected_fields(copy: &CopyStatement, generator: &RowGenerator) -> Option<Vec<Field>> {
    let names: Vec<_> = generator.columns.iter().map(|column| column.name.clone()).collect();
    let mut fields = Vec::new();
    for (name, value) in copy.assignments(&names) {
        let column = generator.columns.iter().find(|column| column.name == name)?;
        fields.extend(FIELD.captures_iter(&value).filter_map(|found| {
            let steps = found.get(2).into_iter().flat_map(|it| it.as_str().split(['.', ':']));
            let path = steps.map(|step| step.trim_matches('"').to_owned()).collect();
            Some(Field { position: found[1].parse().ok()?, path, column: column.clone() })
        }));
    }
    Some(fields)
}

/// One for each column that the `COPY` does not fill itself, since a load by name uses no default.
fn named_fields(copy: &CopyStatement, generator: &RowGenerator) -> Vec<Field> {
    let columns = generator.columns.iter().filter(|column| !copy.fills(&column.name));
    let field = |(column, position): (&Column, _)| Field {
        position,
        path: vec![column.name.as_str().to_owned()],
        column: column.clone(),
    };
    columns.zip(1..).map(field).collect()
}

/// A select list that loads `columns` from plain CSV, and the file's name into `file_column`.
pub fn select_list<'a>(
    columns: impl Iterator<Item = &'a Column>,
    file_column: Option<&Ident>,
) -> impl Iterator<Item = String> {
    columns.zip(1..).map(move |(column, position)| match Some(&column.name) == file_column {
        true => "METADATA$FILENAME".to_owned(),
        false => super::row_generator::typed(format!("${position}"), column),
    })
}
