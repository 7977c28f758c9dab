//! The options that every command takes, and what they open.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::sessions::Sessions;
use super::terminal::Terminal;
use crate::controller::Controller;
use crate::error::{Error, Result};
use crate::kinds;
use crate::ledger::{Ledger, Migration};
use crate::warehouse::{Client, Ident, ObjectName, list};

const DEFAULT_LEDGER: &str = ".cutover/ledger.db";

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Globals {
    /// A connection from Snowflake's connections.toml or config.toml [default: its default one]
    #[arg(long, global = true, value_name = "NAME")]
    pub connection: Option<String>,
    /// Use the embedded warehouse in this folder
    #[arg(long, global = true, value_name = "DIR")]
    pub sandbox: Option<PathBuf>,
    /// The SQLite file that holds the journal
    #[arg(long, global = true, value_name = "FILE", default_value = DEFAULT_LEDGER)]
    pub ledger: PathBuf,
    /// Who is acting, for the journal [default: the OS user]
    #[arg(long, global = true, value_name = "NAME", value_parser = not_blank)]
    pub operator: Option<String>,
    /// Print one JSON document on stdout
    #[arg(long, global = true)]
    pub json: bool,
    #[arg(skip)]
    pub sessions: Sessions,
    /// The name of the command that is running, and its flags.
    #[arg(skip)]
    pub typed: Vec<String>,
}

pub fn not_blank(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("it must not be blank") } else { Ok(text.to_owned()) }
}

impl Globals {
    pub fn operator(&self) -> String {
        self.operator.clone().unwrap_or_else(whoami::username)
    }

    pub async fn client(&self, terminal: &Arc<Terminal>) -> Result<Client> {
        let dir = match (&self.sandbox, &self.connection) {
            (Some(_), Some(_)) => {
                return Err(Error::usage("pass --connection or --sandbox, not both"));
            }
            (None, name) => return self.connect(name.as_deref(), terminal).await,
            (Some(dir), None) => dir,
        };
        // Only `sandbox` and `demo` make one: here a new, empty sandbox could only be a mistyped path.
        if !dir.is_dir() {
            return Err(Error::usage(format!("there is no sandbox in {}", dir.display()))
                .with_hint("make one with `cutover sandbox sql`"));
        }
        let client = Client::connect(Arc::new(self.sessions.sandbox(dir).await?.session())).await?;
        Ok(client.knowing(self.sessions.reporting_to(terminal)))
    }

    /// A session on the Snowflake connection `name`, or on the default one.
    pub async fn connect(&self, name: Option<&str>, terminal: &Arc<Terminal>) -> Result<Client> {
        let connections = self.sessions.reporting_to(terminal);
        Ok(Client::connect(connections.find(name)?).await?.knowing(connections))
    }

    pub async fn controller(&self, terminal: &Arc<Terminal>) -> Result<Controller> {
        self.controller_with(self.client(terminal).await?, terminal).await
    }

    pub async fn controller_with(
        &self,
        client: Client,
        terminal: &Arc<Terminal>,
    ) -> Result<Controller> {
        Ok(Controller {
            kinds: kinds::all(),
            stop: terminal.stop_on_ctrl_c(client.warehouse()),
            client,
            ledger: Ledger::open(&self.ledger).await?,
            operator: self.operator(),
            monitor: terminal.clone(),
        })
    }

    /// Another session for the same command.
    pub async fn controller_beside(
        &self,
        first: &Controller,
        terminal: &Arc<Terminal>,
    ) -> Result<Controller> {
        let client = self.client(terminal).await?;
        Ok(Controller {
            kinds: kinds::all(),
            stop: terminal.stop_on_ctrl_c(client.warehouse()),
            client,
            ledger: first.ledger.clone(),
            operator: first.operator.clone(),
            monitor: first.monitor.clone(),
        })
    }

    pub async fn existing_ledger(&self) -> Result<Ledger> {
        Ledger::open_existing(&self.ledger).await?.ok_or_else(|| {
            let path = self.ledger.display();
            Error::usage(format!("there is no ledger at {path}"))
                .with_hint("pass its path with --ledger")
        })
    }

    /// A command line that works as typed, with this run's warehouse and ledger.
    pub fn command(&self, words: &[&str]) -> String {
        let mut line = vec!["cutover".to_owned()];
        line.extend(words.iter().map(|word| shell_word(word)));
        line.extend(
            self.connection.iter().map(|name| format!("--connection {}", shell_word(name))),
        );
        let ledger = Some(&self.ledger).filter(|ledger| *ledger != Path::new(DEFAULT_LEDGER));
        for (flag, path) in [("--sandbox", self.sandbox.as_ref()), ("--ledger", ledger)] {
            line.extend(path.map(|path| format!("{flag} {}", shell_word(&path.to_string_lossy()))));
        }
        line.join(" ")
    }

    /// Whether `line`, made by [`Self::command`], is the command that is running.
    pub fn is_running(&self, line: &str) -> bool {
        let words = line.split(' ').skip(1).enumerate();
        let mut telling = words.filter(|(place, word)| *place == 0 || word.starts_with("--"));
        telling
            .all(|(_, word)| self.typed.iter().any(|typed| typed.split('=').next() == Some(word)))
    }

    /// What follows `next: ` where something stands in the way. A command that has just been refused
    /// is never offered as if it would now work.
    pub fn after_mending(&self, what: &str, line: &str) -> String {
        let then = if self.is_running(line) { "run this command again" } else { line };
        format!("mend {what}, then {then}")
    }
}

fn shell_word(word: &str) -> String {
    let plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "_-./:".contains(c));
    if plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// A table on the command line: its full name, or as much of its end as singles it out in the ledger.
pub fn find_table(text: &str, known: &[Migration]) -> Result<ObjectName> {
    find_among(text, known.iter().map(|migration| &migration.table))
}

pub fn find_among<'a>(
    text: &str,
    known: impl IntoIterator<Item = &'a ObjectName>,
) -> Result<ObjectName> {
    let parts = Ident::parse_path(text).map_err(|error| Error::usage(error.to_string()))?;
    if let Ok(name) = text.parse() {
        return Ok(name);
    }
    let ends_so = |table: &&ObjectName| {
        [&table.database, &table.schema, &table.name].map(Ident::clone).ends_with(&parts)
    };
    match known.into_iter().filter(ends_so).collect::<Vec<_>>().as_slice() {
        [table] => Ok((*table).clone()),
        [] => Err(Error::usage(format!("the ledger has no migration of {text}"))
            .with_hint("give the table as DATABASE.SCHEMA.NAME, and check --ledger")),
        several => Err(Error::usage(format!("{text} could be any of {}", list(several)))
            .with_hint("give its full name")),
    }
}
