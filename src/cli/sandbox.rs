//! `sandbox`.

use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;

use super::exit::Exit;
use super::globals::Globals;
use super::terminal::{grid, print, print_json};
use crate::error::{Error, Result};
use crate::sandbox::{Bucket, Sandbox};
use crate::warehouse::{Ident, ObjectName};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run Snowflake SQL, and print the last statement's result
    Sql(SqlArgs),
    /// Speak Snowflake's driver protocol on 127.0.0.1, behind a password made at start
    Serve {
        /// 0 picks a free one
        #[arg(long, value_name = "N", default_value_t = 0)]
        port: u16,
    },
    /// Move the sandbox's clock on, so that tasks come due and streams go stale
    Advance {
        /// Such as "5 minutes" or "15 days"
        #[arg(value_parser = humantime::parse_duration)]
        duration: Duration,
    },
    /// Make a stage's storage less kind: late or filtered notifications, and slow loads
    Bucket(BucketArgs),
}

#[derive(clap::Args)]
pub struct BucketArgs {
    /// As DATABASE.SCHEMA.NAME. An option that is left out goes back to its default
    stage: ObjectName,
    /// How long a file's notification takes to reach the pipes
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = humantime::parse_duration)]
    notify_after: Duration,
    /// How long a pipe's load of a file is in progress
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = humantime::parse_duration)]
    load_time: Duration,
    /// Notify only the paths below the stage that start with this
    #[arg(long, value_name = "TEXT")]
    prefix: Option<String>,
    /// Notify only the paths that end with this
    #[arg(long, value_name = "TEXT")]
    suffix: Option<String>,
}

#[derive(clap::Args)]
pub struct SqlArgs {
    /// One or more statements [default: standard input]
    #[arg(conflicts_with = "file", allow_hyphen_values = true)]
    sql: Option<String>,
    /// Read the statements from this file
    #[arg(long, value_name = "F")]
    file: Option<PathBuf>,
    /// Run as this role alone, without secondary roles
    #[arg(long, value_name = "R")]
    role: Option<Ident>,
}

pub async fn run(globals: &Globals, command: Command) -> Result<Exit> {
    let dir = globals
        .sandbox
        .as_ref()
        .ok_or_else(|| Error::usage("say which sandbox with --sandbox DIR"))?;
    match command {
        Command::Sql(args) => {
            let script = args.script()?;
            let session = Sandbox::open(dir).await?.session();
            if let Some(role) = &args.role {
                session.run_script(&format!("USE ROLE {role}; USE SECONDARY ROLES NONE")).await?;
            }
            let rows = session.run_script(&script).await?;
            if globals.json {
                print_json(&json!({ "columns": rows.columns, "rows": rows.cells }));
            } else {
                let cells = rows
                    .cells
                    .iter()
                    .map(|row| row.iter().map(|cell| cell.as_deref().unwrap_or("NULL")).collect());
                print(grid(&rows.columns, cells));
            }
        }
        Command::Serve { port } => {
            super::serve::run(globals, &Sandbox::open(dir).await?, port).await?
        }
        Command::Bucket(BucketArgs { stage, notify_after, load_time, prefix, suffix }) => {
            let [prefix, suffix] = [prefix, suffix].map(Option::unwrap_or_default);
            let bucket = Bucket { notify_after, load_time, prefix, suffix };
            Sandbox::open(dir).await?.set_bucket(&stage, bucket).await?;
            if globals.json {
                print_json(&json!({ "stage": stage }));
            }
        }
        Command::Advance { duration } => {
            Sandbox::open(dir).await?.advance_clock(duration).await?;
            if globals.json {
                print_json(&json!({ "advanced_seconds": duration.as_secs() }));
            }
        }
    }
    Ok(Exit::Done)
}

impl SqlArgs {
    fn script(&self) -> Result<String> {
        let mut bytes = Vec::new();
        let (origin, read) = match (&self.sql, &self.file) {
            (Some(sql), _) => return Ok(sql.clone()),
            (None, Some(file)) => (
                file.display().to_string(),
                std::fs::File::open(file).and_then(|mut file| file.read_to_end(&mut bytes)),
            ),
            (None, None) => ("standard input".to_owned(), std::io::stdin().read_to_end(&mut bytes)),
        };
        read.map_err(|error| Error::usage(format!("cannot read {origin}: {error}")))?;
        match encoding_rs::UTF_8.decode(&bytes) {
            (text, _, false) => Ok(text.into_owned()),
            (_, _, true) => {
                Err(Error::usage(format!("{origin} is not UTF-8 text"))
                    .with_hint("save it as UTF-8"))
            }
        }
    }
}
