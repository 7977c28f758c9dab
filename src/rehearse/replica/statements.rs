//! The statements that make a replica, wherever it is made.

use super::content::values;
use super::row_generator::{self, Draft, MADE_UP_PREFIX, RowGenerator};
use crate::catalog::{Column, ExistingView, Grants, Key, Object};
use crate::warehouse::{ObjectName, list, literal};

/// How many rows each made-up key has.
const VERSIONS: [u32; 6] = [1, 2, 3, 1, 2, 1];

pub type Cells = Vec<Option<String>>;

/// A real table's definition.
pub struct Source<'a> {
    pub object: &'a Object,
    /// What follows `CREATE`.
    pub kind: &'a str,
    pub columns: &'a [Column],
    pub keys: &'a [Key],
    pub grants: &'a Grants,
    pub change_tracking: bool,
    pub row_timestamps: bool,
}

impl Source<'_> {
    /// Those that make a table like it under `name`, from its columns' `definitions`.
    pub fn statements(&self, name: &ObjectName, definitions: &[String]) -> Vec<String> {
        let mut statements = vec![format!(
            "CREATE {} {name} ({}) CHANGE_TRACKING = {}{}",
            self.kind,
            list(definitions),
            self.change_tracking,
            commented(" COMMENT = ", self.object.comment.as_ref())
        )];
        let mut alterations: Vec<_> =
            self.keys.iter().map(|key| format!("ADD {}", key.declaration())).collect();
        // A primary key has made its columns NOT NULL.
        let is_keyed = |it: &&Column| self.keys.iter().any(|key| key.columns.contains(&it.name));
        let loose = self.columns.iter().filter(is_keyed).filter(|column| column.nullable);
        alterations.extend(loose.map(|it| format!("ALTER COLUMN {} DROP NOT NULL", it.name)));
        alterations.extend(self.row_timestamps.then(|| "SET ROW_TIMESTAMP = TRUE".to_owned()));
        statements.extend(alterations.iter().map(|it| format!("ALTER TABLE {name} {it}")));
        statements
    }
}

/// `default` is the clause that gives it one, with a space before it.
pub fn column_definition(column: &Column, default: &str) -> String {
    let null = if column.nullable { "" } else { " NOT NULL" };
    let comment = commented(" COMMENT ", column.comment.as_ref());
    format!("{} {}{default}{null}{comment}", column.name, column.data_type)
}

pub fn constant_default(column: &Column) -> String {
    let constant = literal(row_generator::value(column, 0).replace(MADE_UP_PREFIX, ""));
    format!(" DEFAULT {}", row_generator::typed(constant, column))
}

pub fn create_view(name: &ObjectName, view: &ExistingView, query: &str) -> String {
    let labels = view.columns.iter().map(|column| {
        format!("{}{}", column.name, commented(" COMMENT ", column.comment.as_ref()))
    });
    format!(
        "CREATE {}VIEW {name} ({}){} AS {query}",
        if view.secure { "SECURE " } else { "" },
        list(labels),
        commented(" COMMENT = ", view.comment.as_ref()),
    )
}

/// Inserts a few made-up rows, some of which share a key.
pub fn first_rows(table: &ObjectName, generator: &RowGenerator) -> String {
    let columns: Vec<_> = generator.filled().cloned().collect();
    let keys = VERSIONS.into_iter().zip(0..).flat_map(|(count, key)| (0..count).map(move |_| key));
    let rows = keys.zip(0..).map(|(key, serial)| {
        columns.iter().map(|column| generator.value(column, Draft { key, serial })).collect()
    });
    insert(table, &columns, &rows.collect::<Vec<_>>())
}

pub fn insert(table: &ObjectName, columns: &[Column], rows: &[Cells]) -> String {
    let names = list(columns.iter().map(|column| &column.name));
    let cells =
        columns.iter().zip(1..).map(|(it, n)| row_generator::typed(format!("COLUMN{n}"), it));
    format!("INSERT INTO {table} ({names}) SELECT {} FROM VALUES {}", list(cells), values(rows))
}

fn commented(keyword: &str, comment: Option<&String>) -> String {
    comment.map(|comment| format!("{keyword}{}", literal(comment))).unwrap_or_default()
}
