//! What a file must look like for a pipe to load made-up rows from it.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::RowGenerator;
use super::row_generator::Draft;
use crate::catalog::{Column, CopyStatement, text};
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
    Csv { header_lines: usize, between_fields: String, after_record: String },
    Json,
}

impl Layout {
    /// `format` holds the options of a file format. None if it is neither CSV nor JSON.
    pub fn new(copy: &CopyStatement, format: &str, generator: &RowGenerator) -> Option<Self> {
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
        // Key columns go first, since a field that columns share gets the first one's value.
        fields.sort_by_key(|field| !generator.key.contains(&field.column.name));
        let or = |key, default: &str| option(format, key).unwrap_or_else(|| default.to_owned());
        let has_paths = fields.iter().any(|field| !field.path.is_empty());
        let format =
            match or("TYPE", if has_paths { "JSON" } else { "CSV" }).to_uppercase().as_str() {
                "CSV" => Format::Csv {
                    header_lines: or("SKIP_HEADER", "0").parse::<u16>().ok()?.into(),
                    between_fields: or("FIELD_DELIMITER", ","),
                    after_record: or("RECORD_DELIMITER", "\n"),
                },
                "JSON" => Format::Json,
                _ => return None,
            };
        Some(Self { generator: generator.clone(), fields, format })
    }

    /// Its `TYPE`, as an option of a file format.
    pub fn plain_format(&self) -> &'static str {
        match self.format {
            Format::Csv { .. } => "TYPE = CSV",
            Format::Json => "TYPE = JSON",
        }
    }

    pub fn file(&self, rows: &[Draft]) -> String {
        match &self.format {
            Format::Csv { header_lines, between_fields, after_record } => {
                let records = rows.iter().map(|row| self.cells(*row).join(between_fields));
                let records: String = records.map(|record| record + after_record).collect();
                "header\n".repeat(*header_lines) + &records
            }
            Format::Json => rows.iter().map(|row| format!("{}\n", self.document(*row))).collect(),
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
        let mut document = json!({});
        for field in self.fields.iter().filter(|field| !field.path.is_empty()) {
            let slot = field.path.iter().fold(&mut document, |parent, step| {
                if !parent.is_object() {
                    *parent = json!({});
                }
                &mut parent[step]
            });
            if slot.is_null() {
                let text = self.generator.value(&field.column, row);
                let nested = text.as_ref().filter(|_| field.column.is_semi_structured());
                *slot = nested.and_then(|text| text.parse().ok()).unwrap_or_else(|| text.into());
            }
        }
        document
    }
}

/// The value after `key =` or `key =>`, without its quotes.
pub fn option(options: &str, key: &str) -> Option<String> {
    let tokens = text::tokens(options);
    let start = tokens.windows(2).position(|pair| pair[0].is(key) && pair[1].is("="))?;
    let value = tokens[start + 2..].iter().find(|token| !token.is(">"))?.text;
    Some(text::string_value(value).unwrap_or_else(|| value.to_owned()))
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
