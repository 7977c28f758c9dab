//! `diff`.

use serde_json::json;

use super::exit::Exit;
use super::globals::Globals;
use super::terminal::{Terminal, print, print_json, tell};
use crate::compare::{DiffError, Method, TableDifference, diff_tables};
use crate::error::{Error, Result};
use crate::warehouse::{Ident, ObjectName};

#[derive(clap::Args)]
pub struct Args {
    /// A table or view, as DATABASE.SCHEMA.NAME
    a: ObjectName,
    /// Another; a bare name is in A's schema
    b: String,
    /// The columns that pair a changed row with its other version [default: A's primary key]
    #[arg(long, value_name = "COL,...", value_delimiter = ',')]
    key: Vec<Ident>,
    /// Compare the rows themselves, with no hashing. Slower, and within one account only
    #[arg(long, conflicts_with = "b_connection")]
    exact: bool,
    /// Read B through this connection
    #[arg(long, value_name = "NAME")]
    b_connection: Option<String>,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Exit> {
    let (a, b) =
        (&args.a, args.a.resolve(&args.b).map_err(|error| Error::usage(error.to_string()))?);
    let terminal = Terminal::new();
    let client = globals.client(&terminal).await?;
    let other = match &args.b_connection {
        Some(name) => Some(globals.connect(Some(name), &terminal).await?),
        None => None,
    };
    let method = if args.exact { Method::Exact } else { Method::Digest };
    let sides = [(&client, a), (other.as_ref().unwrap_or(&client), &b)];
    terminal.working("compare the tables");
    let found = diff_tables(sides, &args.key, method).await;
    terminal.rest();
    let found = found.map_err(|error| match error {
        DiffError::Warehouse(error) => error.into(),
        other => Error::usage(other.to_string()),
    })?;
    if globals.json {
        print_json(&json!({
            "a": a,
            "b": b,
            "equal": found.is_equal(),
            "both_empty": found.are_both_empty(),
            "method": method,
            "key": found.key,
            "compared_columns": found.compared_columns,
            "column_faults": found.column_faults,
            "rows": found.rows.rows,
            "unmatched": found.rows.unmatched,
            "samples": found.rows.samples,
        }));
    } else {
        print_text([a, &b], &found);
    }
    Ok(Exit::refused_if(!found.is_equal()))
}

fn print_text([a, b]: [&ObjectName; 2], found: &TableDifference) {
    let (difference, columns) = (&found.rows, found.compared_columns.len());
    found.column_faults.iter().for_each(|fault| print(format!("column {fault}")));
    if columns == 0 {
        return print(format!("{a} (A) and {b} (B) have no column in common"));
    }
    print(format!("A: {a}, {} rows\nB: {b}, {} rows", difference.rows[0], difference.rows[1]));
    print(match (difference.equal, difference.unmatched) {
        _ if found.are_both_empty() => "both are empty, so no row was compared".to_owned(),
        (true, _) if found.is_equal() => format!("equal, in all {columns} columns"),
        (true, _) => format!("the rows are equal in the {columns} columns that both have"),
        (false, Some([in_a, in_b])) => {
            format!("different: {in_a} rows of A and {in_b} rows of B have no match, for example:")
        }
        (false, None) => "different, for example:".to_owned(),
    });
    difference
        .samples
        .iter()
        .for_each(|sample| print(format!("  {}", sample.describe(["A", "B"]))));
    if found.key.is_empty() && !difference.equal {
        tell("pass --key to see which columns of a row differ");
    }
}
