//! `files`.

use serde_json::json;

use super::exit::Exit;
use super::globals::{Globals, find_table, not_blank};
use super::status::{Status, to_the_second};
use super::terminal::{Terminal, grid, print, print_json, tell};
use crate::controller::listed_files;
use crate::engine::Replay;
use crate::error::{Error, Result};
use crate::kinds;

#[derive(clap::Args)]
pub struct Args {
    table: String,
    /// Have `resume` load these files [default: all that are undecided]
    #[arg(long, value_name = "FILE", num_args = 0.., group = "decision")]
    load: Option<Vec<String>>,
    /// Have `resume` leave these files out [default: all that are undecided]
    #[arg(long, value_name = "FILE", num_args = 0.., group = "decision")]
    skip: Option<Vec<String>>,
    /// Why, for the journal
    #[arg(long, value_name = "TEXT", value_parser = not_blank, requires = "decision")]
    reason: Option<String>,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Exit> {
    let ledger = globals.existing_ledger().await?;
    let table = find_table(&args.table, &ledger.migrations().await?)?;
    let Some(migration) = ledger.migration(&table).await? else {
        return Err(Error::usage(format!("the ledger has no migration of {table}"))
            .with_hint("check the name and --ledger"));
    };
    if let Some(names) = args.load.as_ref().or(args.skip.as_ref()) {
        let controller = globals.controller(&Terminal::new()).await?;
        controller
            .decide_on_files(&table, names, args.load.is_some(), args.reason.as_deref())
            .await?;
    }
    let kind = kinds::all().named(&migration.standing.kind)?;
    let files = listed_files(&Replay::read(&ledger, migration.id, &kind.rules).await?)?;
    let word = |decision: &Option<bool>| decision.map(|load| if load { "load" } else { "skip" });
    if globals.json {
        let lines = files.iter().map(|(file, decision)| {
            let mut line = json!(file);
            line["decision"] = json!(word(decision));
            line
        });
        print_json(&json!({ "table": table, "files": lines.collect::<Vec<_>>() }));
    } else if files.is_empty() {
        tell(format!("no file of {table} is unknown"));
    } else {
        let rows = files.iter().map(|(it, decision)| {
            let decision = word(decision).unwrap_or("-").to_owned();
            vec![it.file.clone(), to_the_second(it.staged_at), decision, it.reason.clone()]
        });
        print(grid(&["FILE", "STAGED", "DECISION", "WHY IT IS UNKNOWN"], rows));
    }
    if files.iter().any(|(_, decision)| decision.is_none()) {
        decision_hints(globals, &table.to_string()).iter().for_each(tell);
    } else if let Some(status) = Status::read(globals, &ledger, &table).await? {
        tell(format!("next: {}", status.next));
    }
    Ok(Exit::Done)
}

pub fn decision_hints(globals: &Globals, table: &str) -> [String; 2] {
    let command = globals.command(&["files", table]);
    [
        format!("  to load some or all of them: {command} --load [FILE]..."),
        format!("  to leave them out: {command} --skip [FILE]..."),
    ]
}
