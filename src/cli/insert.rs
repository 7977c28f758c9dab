//! `insert`.

use std::cell::Cell;
use std::collections::HashSet;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use indicatif::HumanCount;
use same_file::Handle;

use super::exit::Exit;
use super::globals::{Globals, not_blank};
use super::terminal::{Terminal, grid, print, print_json, tell, to_stdout};
use crate::error::{Error, Result};
use crate::insert::{
    Codec, Format, Journal, LONGEST_NAME, Load, PartitionBy, Place, Preview, Rejects, Report,
    Request, Source, Stop, TableName, Watcher,
};
use crate::ledger::Ledger;
use crate::warehouse::list;

const STDIN: &str = "-";
const SUCCESS: &[u8] = b"{\"status\": 1, \"message\": \"success\"}\n";

#[derive(clap::Args)]
pub struct Args {
    /// NAMESPACE.TABLE, in its exact case
    table: TableName,
    /// JSON Lines, a JSON array or one document; .gz and .zst are decompressed [default: stdin]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Take the documents from the array under this key of a wrapper object
    #[arg(long, value_name = "KEY")]
    records: Option<String>,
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
    /// Add columns and widen types as the documents need
    #[arg(long)]
    evolve: bool,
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
    /// Follow an endless feed, and commit this long after a document came, as in 30s or 5m
    #[arg(long, value_name = "DURATION", value_parser = interval)]
    commit_every: Option<Duration>,
}

fn interval(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text).map_err(|error| error.to_string())? {
        Duration::ZERO => Err("it must be longer than nothing".to_owned()),
        interval => Ok(interval),
    }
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
    let files = if args.files.is_empty() { vec![PathBuf::from(STDIN)] } else { args.files };
    let sources = sources(&files, args.errors.as_deref())?;
    let load_id = args.load_id.unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
    let follows_a_feed = args.commit_every.is_some() && args.preview.is_none();
    let request = Request {
        place: args.catalog.map_or(Ok(Place::Lake(args.lake)), Place::rest)?,
        table: args.table,
        source: list(sources.iter().map(|it| it.file_name().unwrap_or("stdin".to_owned()))),
        create: args.create,
        create_namespace: args.create_namespace,
        schema: args.schema,
        partitions: args.partition,
        format: args.format,
        codec: args.codec,
        load_id: load_id.clone(),
        evolves: args.evolve,
        records: args.records,
        commit_every: args.commit_every,
        preview: args.preview,
        stop: if follows_a_feed { stop_on_signal()? } else { Stop::default() },
    };
    // A feed's first documents are read in order to prepare, and a refusal after that loses them.
    let outlets = match follows_a_feed {
        true => Some(outlets(globals, args.errors.as_deref(), &load_id).await?),
        false => None,
    };
    let load = Load::prepare(request, sources).await?;
    if load.ignores_new_table_options() {
        tell("note: the table exists, so its own schema and partitioning apply");
    }
    if args.preview.is_some() {
        let preview = load.preview()?;
        if globals.json {
            print_json(&preview)
        } else {
            print_preview(&preview)
        }
        return Ok(Exit::refused_if(!preview.rejects.is_empty()));
    }
    let (rejects, journal) = match outlets {
        Some(outlets) => outlets,
        None => self::outlets(globals, args.errors.as_deref(), &load_id).await?,
    };
    let progress = Progress {
        terminal: Terminal::new(),
        prints_statuses: !globals.json && !args.quiet,
        draws: args.errors.is_some(),
        changes_told: Cell::new(0),
    };
    let report = load.run(&journal, rejects, &progress).await;
    progress.terminal.rest();
    let report = report?;
    if globals.json {
        print_json(&report);
    }
    tell(ending(&report, args.errors.as_deref()));
    Ok(Exit::refused_if(report.rejected > 0))
}

struct Progress {
    terminal: Arc<Terminal>,
    prints_statuses: bool,
    /// Not if rejects go to stderr, where they would be drawn over.
    draws: bool,
    changes_told: Cell<usize>,
}

impl Watcher for Progress {
    fn has_read(&self, documents: u64) {
        if self.draws {
            self.terminal.working(&format!("read {} documents", HumanCount(documents)));
        }
    }

    fn has_committed(&self, rows: u64, Report { table, schema_changes, .. }: &Report) {
        self.terminal.rest();
        if self.prints_statuses {
            to_stdout(|stdout| (0..rows).try_for_each(|_| stdout.write_all(SUCCESS)));
        }
        let told = self.changes_told.replace(schema_changes.len());
        schema_changes[told..].iter().for_each(|change| tell(format!("{table}: {change}")));
    }
}

/// Refuses what can be seen to be wrong before any of them is read.
fn sources(files: &[PathBuf], errors: Option<&Path>) -> Result<Vec<Source>> {
    // Opening a pipe to compare it could wait for ever.
    let identity = |path: &Path| path.is_file().then(|| Handle::from_path(path).ok()).flatten();
    let (errors_file, mut seen) = (errors.and_then(identity), HashSet::new());
    let stdin =
        files.iter().any(|it| it == Path::new(STDIN)).then(Handle::stdin).and_then(Result::ok);
    let source = |path: &PathBuf| {
        let (source, handle, real_path) = if path == Path::new(STDIN) {
            if io::stdin().is_terminal() {
                tell("reading documents from the terminal; end with Ctrl-D");
            }
            let handle = Handle::stdin().ok();
            let metadata = handle.as_ref().and_then(|it| it.as_file().metadata().ok());
            let is_live = !metadata.is_some_and(|it| it.is_file());
            (Source::Stdin { bytes: Box::new(io::stdin()), is_live }, handle, None)
        } else {
            path.metadata().map_err(|error| {
                Error::usage(format!("cannot read {}: {error}", path.display()))
                    .with_hint("give a file of JSON")
            })?;
            (Source::File(path.clone()), identity(path), path.canonicalize().ok())
        };
        if let Some(errors) = errors.filter(|_| handle.is_some() && handle == errors_file) {
            return Err(unfit_for_rejects(errors, "it is the input"));
        }
        let is_stdin_too = real_path.is_some() && handle.is_some() && handle == stdin;
        if is_stdin_too || !seen.insert(real_path.unwrap_or_else(|| path.clone())) {
            return Err(Error::usage(format!("{} is given twice", path.display()))
                .with_hint("give each file once, or its rows would be doubled"));
        }
        Ok(source)
    };
    files.iter().map(source).collect()
}

/// Where a load's rejects and journal entries go.
async fn outlets(
    globals: &Globals,
    errors: Option<&Path>,
    load_id: &str,
) -> Result<(Rejects<'static>, Journal)> {
    let rejects = match errors {
        Some(path) => Rejects::in_file(path, load_id).map_err(|it| unfit_for_rejects(path, it))?,
        None => Rejects::new(io::stderr(), load_id),
    };
    let ledger = Ledger::open(&globals.ledger).await?;
    Ok((rejects, Journal { ledger, operator: globals.operator() }))
}

fn unfit_for_rejects(path: &Path, fault: impl std::fmt::Display) -> Error {
    Error::usage(format!("cannot put rejects in {}: {fault}", path.display()))
        .with_hint("give --errors another file")
}

/// SIGTERM or Ctrl-C has the load commit what it has read. Ctrl-C after that ends it as a kill would.
fn stop_on_signal() -> Result<Stop> {
    let unheard = |error| Error::other(format!("cannot listen for signals: {error}"));
    #[cfg(unix)]
    let (mut terminated, mut interrupted) = {
        use tokio::signal::unix::{SignalKind, signal};
        (
            signal(SignalKind::terminate()).map_err(unheard)?,
            signal(SignalKind::interrupt()).map_err(unheard)?,
        )
    };
    #[cfg(windows)]
    let (mut terminated, mut interrupted) = {
        use tokio::signal::windows::{ctrl_break, ctrl_c};
        (ctrl_break().map_err(unheard)?, ctrl_c().map_err(unheard)?)
    };
    let stop = Stop::default();
    let flag = stop.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = terminated.recv() => {}
                _ = interrupted.recv() => if flag.load(Ordering::Relaxed) {
                    std::process::exit(Exit::Error as i32);
                },
            }
            flag.store(true, Ordering::Relaxed);
        }
    });
    Ok(stop)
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
        let file = reject.file.as_ref().map(|file| format!("{file}, ")).unwrap_or_default();
        tell(format!("{file}line {} would be rejected: {}", reject.line, reject.cause));
    }
    let effect = if *is_new { "make the table and insert" } else { "insert" };
    tell(format!("nothing was written; leave out --preview to {effect}"));
}
