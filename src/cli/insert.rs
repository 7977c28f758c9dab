//! `insert`.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};

use indicatif::HumanCount;
use same_file::Handle;

use super::exit::Exit;
use super::globals::{Globals, not_blank};
use super::terminal::{Terminal, grid, print, print_json, tell, to_stdout};
use crate::error::{Error, Result};
use crate::insert::{
    Codec, Format, Journal, LONGEST_NAME, Load, PartitionBy, Place, Preview, Report, Request,
    TableName,
};
use crate::ledger::Ledger;
use crate::warehouse::list;

const SUCCESS: &[u8] = b"{\"status\": 1, \"message\": \"success\"}\n";

#[derive(clap::Args)]
pub struct Args {
    /// NAMESPACE.TABLE, in its exact case
    table: TableName,
    /// JSON Lines or a JSON array [default: stdin]
    file: Option<PathBuf>,
    /// The embedded catalog and its files
    #[arg(long, value_name = "DIR", default_value = ".cutover/lake")]
    lake: PathBuf,
    /// A REST catalog from .pyiceberg.yaml, in place of the lake
    #[arg(long, value_name = "NAME", conflicts_with = "lake", value_parser = short_name)]
    catalog: Option<String>,
    /// Make the table if it is missing
    #[arg(long)]
    create: bool,
    /// Make its namespace too
    #[arg(long)]
    create_namespace: bool,
    /// A new table's columns, in JSON [default: inferred from the documents]
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
    /// Partition a new table by identity, year, month, day, hour or bucket; repeatable
    #[arg(long, value_name = "COLUMN[:TRANSFORM]")]
    partition: Vec<PartitionBy>,
    /// [default: the table's own, else parquet]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// ORC has no gzip, and Avro no lz4 [default: the table's own, else snappy]
    #[arg(long, ignore_case = true)]
    codec: Option<Codec>,
    /// Add rejected rows to this file, as JSON Lines [default: stderr]
    #[arg(long, value_name = "FILE")]
    errors: Option<PathBuf>,
    /// Print no status line for each row
    #[arg(long)]
    quiet: bool,
    /// Show the schema and what the first N documents become, and write nothing
    #[arg(long, value_name = "N")]
    preview: Option<usize>,
    /// Name the load, so that running it again inserts no row twice
    #[arg(long, value_name = "ID", value_parser = short_name)]
    load_id: Option<String>,
}

fn short_name(text: &str) -> Result<String, String> {
    match text.len() {
        ..=LONGEST_NAME => Ok(not_blank(text)?),
        _ => Err(format!("it has at most {LONGEST_NAME} bytes")),
    }
}

pub async fn run(globals: &Globals, args: Args) -> Result<Exit> {
    if globals.connection.is_some() || globals.sandbox.is_some() {
        return Err(Error::usage("`insert` writes to an Iceberg catalog, not through Snowflake")
            .with_hint("use --lake or --catalog, or `cutover singer` for a table in Snowflake"));
    }
    let file = args.file.filter(|file| file != Path::new("-"));
    let request = Request {
        place: args.catalog.map_or(Place::Lake(args.lake), Place::Rest),
        table: args.table,
        source: file.as_ref().map_or("stdin".to_owned(), |file| file.display().to_string()),
        create: args.create,
        create_namespace: args.create_namespace,
        schema: args.schema,
        partitions: args.partition,
        format: args.format,
        codec: args.codec,
        load_id: args.load_id,
    };
    let load = Load::prepare(request, documents(file.as_deref())?).await?;
    if load.ignores_new_table_options() {
        tell("note: the table exists, so its own schema and partitioning apply");
    }
    if let Some(documents) = args.preview {
        let preview = load.preview(documents)?;
        if globals.json {
            print_json(&preview)
        } else {
            print_preview(&preview)
        }
        return Ok(Exit::refused_if(!preview.rejects.is_empty()));
    }
    let rejects = rejects(args.errors.as_deref(), file.as_deref())?;
    let journal =
        Journal { ledger: Ledger::open(&globals.ledger).await?, operator: globals.operator() };
    let terminal = Terminal::new();
    let progress = |read| {
        // Rejects on stderr would be drawn over.
        if args.errors.is_some() {
            terminal.working(&format!("read {} documents", HumanCount(read)));
        }
    };
    let report = load.run(&journal, rejects, progress).await;
    terminal.rest();
    let report = report?;
    if globals.json {
        print_json(&report);
    } else if !args.quiet {
        to_stdout(|stdout| (0..report.inserted).try_for_each(|_| stdout.write_all(SUCCESS)));
    }
    tell(ending(&report, args.errors.as_deref()));
    Ok(Exit::refused_if(report.rejected > 0))
}

fn documents(file: Option<&Path>) -> Result<Box<dyn Read + Send>> {
    let Some(path) = file else {
        if io::stdin().is_terminal() {
            tell("reading documents from the terminal; end with Ctrl-D");
        }
        return Ok(Box::new(io::stdin()));
    };
    let file = File::open(path).map_err(|error| {
        Error::usage(format!("cannot read {}: {error}", path.display()))
            .with_hint("give a file of JSON")
    })?;
    Ok(Box::new(file))
}

/// Added to, since the file may hold the only copy of an earlier load's rejects.
fn rejects(file: Option<&Path>, input: Option<&Path>) -> Result<Box<dyn Write>> {
    let Some(path) = file else { return Ok(Box::new(io::stderr())) };
    let refuse = |fault| {
        Error::usage(format!("cannot put rejects in {}: {fault}", path.display()))
            .with_hint("give --errors another file")
    };
    // Opening a pipe to compare it could wait for ever.
    let identity = |path: &Path| path.is_file().then(|| Handle::from_path(path).ok()).flatten();
    let input = input.map_or_else(|| Handle::stdin().ok(), identity);
    if input.is_some() && input == identity(path) {
        return Err(refuse("it is the input".to_owned()));
    }
    let file = File::options().create(true).append(true).open(path);
    Ok(Box::new(file.map_err(|error| refuse(error.to_string()))?))
}

fn ending(report: &Report, errors: Option<&Path>) -> String {
    let next = match errors {
        _ if report.rejected == 0 => String::new(),
        _ if report.already_loaded => "; that run listed them".to_owned(),
        Some(file) => format!("; mend those in {} and insert them as a new load", file.display()),
        None => "; mend those above and insert them as a new load".to_owned(),
    };
    format!("{}{next}", report.summary())
}

fn print_preview(Preview { is_new, schema, partitions, rows, rejects }: &Preview) {
    let columns = schema.iter().map(|column| {
        let nulls = if column.nullable { "yes" } else { "no" };
        vec![column.column_name.as_str(), &column.data_type, nulls]
    });
    print(grid(&["Column", "Type", "Nullable"], columns));
    if !partitions.is_empty() {
        print(format!("\nPartitioned by {}", list(partitions)));
    }
    let names: Vec<_> = schema.iter().map(|column| &column.column_name).collect();
    let cells =
        rows.iter().map(|row| row.iter().map(|it| it.as_deref().unwrap_or("NULL")).collect());
    print(format!("\n{}", grid(&names, cells)));
    for reject in rejects {
        tell(format!("line {} would be rejected: {}", reject.line, reject.cause));
    }
    let effect = if *is_new { "make the table and insert" } else { "insert" };
    tell(format!("nothing was written; leave out --preview to {effect}"));
}
