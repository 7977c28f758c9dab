//! JSON of any shape, laid out for reading: values as facts, arrays as tables, SQL as listings.

use serde_json::Value;

use super::document::{Block, fact, plain};
use super::wording::{capitalised, one_line, words};

/// The fields that hold SQL.
const SQL: [&str; 4] = ["ddl", "definition", "query", "sql"];

pub fn outline(value: &Value) -> Vec<Block> {
    let mut blocks = Vec::new();
    lay_out("", value, &mut blocks);
    blocks
}

/// `title` names the value by the fields that lead to it.
fn lay_out(title: &str, value: &Value, blocks: &mut Vec<Block>) {
    let mut put = |block: Block| {
        if !block.is_empty() && !title.is_empty() {
            blocks.push(Block::Heading { level: 4, text: title.to_owned(), anchor: None });
        }
        blocks.push(block);
    };
    match value {
        Value::Object(fields) => {
            let filled = fields.iter().filter(|(_, value)| !one_line(value).is_empty());
            let (small, large): (Vec<_>, Vec<_>) = filled.partition(|field| is_cell(*field));
            let facts = small.iter().map(|(name, value)| fact(label(name), [plain(cell(value))]));
            put(Block::Facts(facts.collect()));
            for (name, value) in large {
                let title = if title.is_empty() {
                    label(name)
                } else {
                    format!("{title}: {}", words(name))
                };
                lay_out(&title, value, blocks);
            }
        }
        Value::Array(rows) if rows.iter().all(is_row) => put(table(rows)),
        Value::Array(items) if items.len() == 1 => lay_out(title, &items[0], blocks),
        Value::Array(items) if !is_flat(value) => {
            for (index, item) in items.iter().enumerate() {
                lay_out(&format!("{title} ({} of {})", index + 1, items.len()), item, blocks);
            }
        }
        Value::Null => {}
        // A value with no parts gets here only if it is SQL, which is too large for a cell.
        _ if !title.is_empty() => {
            let caption = vec![plain(title)];
            blocks.push(Block::Listing { caption, language: "sql", code: one_line(value) });
        }
        _ => put(Block::Paragraph(one_line(value))),
    }
}

fn is_cell((name, value): (&String, &Value)) -> bool {
    is_flat(value) && !SQL.contains(&name.as_str())
}

/// Whether it holds neither SQL nor a list of records.
fn is_flat(value: &Value) -> bool {
    match value {
        Value::Array(items) => !items.iter().any(Value::is_object),
        Value::Object(fields) => fields.iter().all(is_cell),
        _ => true,
    }
}

fn is_row(value: &Value) -> bool {
    value.is_object() && is_flat(value)
}

fn label(name: &str) -> String {
    capitalised(&words(name))
}

/// A line for each field, if it has fields.
fn cell(value: &Value) -> String {
    let Value::Object(fields) = value else { return one_line(value) };
    let filled = fields.iter().filter(|(_, value)| !one_line(value).is_empty());
    let lines = filled.map(|(name, value)| format!("{}: {}", words(name), one_line(value)));
    lines.collect::<Vec<_>>().join(",\n")
}

/// With the name first and cells of several lines last, and no column that every row leaves empty.
fn table(rows: &[Value]) -> Block {
    let mut names: Vec<_> = rows.iter().filter_map(Value::as_object).flatten().collect();
    names.retain(|(_, value)| !one_line(value).is_empty());
    names.sort_by_key(|(name, _)| *name);
    names.dedup_by_key(|(name, _)| *name);
    names.sort_by_key(|(name, value)| (*name != "name", value.is_object()));
    let cells = |row: &Value| names.iter().map(|(name, _)| plain(cell(&row[*name]))).collect();
    Block::Table {
        columns: names.iter().map(|(name, _)| label(name)).collect(),
        rows: rows.iter().filter(|_| !names.is_empty()).map(cells).collect(),
    }
}
