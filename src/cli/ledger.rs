//! `ledger`.

use std::path::PathBuf;

use serde_json::json;

use super::exit::Exit;
use super::globals::Globals;
use super::terminal::{print, print_json, tell};
use crate::error::{Error, Result};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a consistent copy, for a colleague to take over or an auditor to read
    Export {
        /// A file that does not exist yet
        file: PathBuf,
    },
}

pub async fn run(globals: &Globals, Command::Export { file }: Command) -> Result<Exit> {
    let (ledger, name) = (globals.existing_ledger().await?, file.display().to_string());
    if file.exists() {
        return Err(Error::usage(format!("{name} exists, and may be a ledger"))
            .with_hint("name a new file"));
    }
    let found = ledger.export(&file).await?.verify(None).await?;
    if globals.json {
        print_json(
            &json!({ "file": name, "entries": found.entries, "head": found.head, "faults": found.faults }),
        );
    } else {
        let head = found.head.as_deref().unwrap_or("none");
        print(format!("exported {} entries to {name}, head {head}", found.entries));
    }
    let theirs = Globals { ledger: file, ..globals.clone() };
    if !found.faults.is_empty() {
        tell(format!(
            "the journal has been tampered with; see `{}`",
            theirs.command(&["journal", "--verify"])
        ));
        return Ok(Exit::Refused);
    }
    tell(format!(
        "next: a colleague takes a table over with `{}`; this ledger is then refused for it",
        theirs.command(&["resume", "TABLE"])
    ));
    Ok(Exit::Done)
}
