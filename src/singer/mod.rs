//! A Singer target: a tap's messages in, merged rows and acknowledged states out.

mod batch;
mod cell;
mod config;
mod message;
mod rejects;
mod schema;
mod stream;
mod table;
mod versions;

use std::collections::BTreeMap;
use std::io::{Read, Write};

use tokio::time::{Instant, timeout_at};

pub use self::config::Config;
use self::message::{Message, Record, Schema};
use self::rejects::Rejects;
use self::stream::{History, Stream};
use self::table::Table;
use self::versions::{Activation, Signs};
use crate::error::{Error, Result};
use crate::warehouse::{Client, list};

pub struct Target<'a> {
    client: &'a Client,
    config: &'a Config,
    states: &'a mut dyn Write,
    tell: &'a dyn Fn(String),
    streams: BTreeMap<String, Stream>,
    /// The versions that were activated before their stream's SCHEMA.
    early_versions: BTreeMap<String, String>,
    last_state: Option<String>,
    /// The last STATE waits for rows from before it to be stored.
    holds_state: bool,
    rejects: Option<Rejects>,
    /// When to store the waiting rows even if no batch is full.
    deadline: Option<Instant>,
}

impl<'a> Target<'a> {
    pub fn new(
        client: &'a Client,
        config: &'a Config,
        states: &'a mut dyn Write,
        tell: &'a dyn Fn(String),
    ) -> Self {
        Self {
            client,
            config,
            states,
            tell,
            streams: BTreeMap::new(),
            early_versions: BTreeMap::new(),
            last_state: None,
            holds_state: false,
            rejects: None,
            deadline: None,
        }
    }

    /// Stops at the first error and stores nothing more, so the last STATE echoed is where to resume.
    pub async fn load(mut self, input: impl Read + Send + 'static) -> Result<()> {
        self.client.set_tag("cutover singer".to_owned());
        self.rejects = self.config.rejects_file.as_deref().map(Rejects::open).transpose()?;
        let mut lines = message::lines(input);
        loop {
            let next = match self.deadline {
                None => Some(lines.recv().await),
                // A timeout alone would never fire while lines keep coming.
                Some(deadline) if deadline <= Instant::now() => None,
                Some(deadline) => timeout_at(deadline, lines.recv()).await.ok(),
            };
            match next {
                None => self.flush().await?,
                Some(None) => return self.finish().await,
                Some(Some((line, text))) => {
                    let taken = async { self.take(line, &text?).await };
                    taken.await.map_err(|error| with_line(line, error))?;
                }
            }
        }
    }

    async fn take(&mut self, line: u64, text: &str) -> Result<()> {
        match Message::parse(text)? {
            Message::Schema(schema) => self.declare(schema).await,
            Message::Record(record) => self.add(line, text, &record).await,
            Message::ActivateVersion { stream, version } => self.activate(stream, version).await,
            Message::State(None) => Ok(()),
            Message::State(Some(state)) => {
                (self.last_state, self.holds_state) = (Some(state.to_owned()), true);
                self.echo_state()
            }
        }
    }

    async fn declare(&mut self, schema: Schema) -> Result<()> {
        let name = schema.stream.clone();
        if let Some(stream) = self.streams.get(&name) {
            if stream.schema == schema {
                return Ok(());
            }
            self.flush().await?;
        }
        let destination = self.config.destination(&name)?;
        let shares_the_table =
            |it: &&Stream| it.table.name == destination.table && it.schema.stream != name;
        if let Some(other) = self.streams.values().find(shares_the_table) {
            return Err(Error::refused(format!(
                "the streams `{}` and `{name}` would overwrite each other's rows in {}",
                other.schema.stream, destination.table
            ))
            .with_hint("rename one, or part them with `schema_mapping`"));
        }
        let history = self.streams.remove(&name).map(|earlier| earlier.history);
        self.open(schema, history).await?;
        match self.early_versions.remove(&name) {
            Some(version) => self.activate(name, version).await,
            None => Ok(()),
        }
    }

    async fn open(&mut self, schema: Schema, history: Option<History>) -> Result<()> {
        let (name, destination) = (schema.stream.clone(), self.config.destination(&schema.stream)?);
        let stream =
            Stream::open(self.client, self.config, &destination, schema, history, self.tell);
        self.streams.insert(name, stream.await?);
        Ok(())
    }

    /// `text` is the whole message.
    async fn add(&mut self, line: u64, text: &str, record: &Record<'_>) -> Result<()> {
        let tell = self.tell;
        let stream = self.stream_of(record)?;
        if stream.history.versions.note_record(record.version) {
            stream.table.decline_replacement(tell)?;
        }
        if stream.lacks_column_for_deletion(record) {
            self.flush().await?;
            if let Some(Stream { schema, history, .. }) = self.streams.remove(&record.stream) {
                self.open(schema, Some(History { has_deletions: true, ..history })).await?;
            }
        }
        let row = match (self.stream_of(record)?.row(line, record), &mut self.rejects) {
            (Err(Error::Refused(problem)), Some(rejects)) => {
                return rejects.add(line, &record.stream, &problem.cause, text);
            }
            (row, _) => row?,
        };
        let stream = self.stream_of(record)?;
        if !stream.batch.has_room_for(&row) {
            self.flush().await?;
        }
        let stream = self.stream_of(record)?;
        stream.batch.push(line, &row);
        if stream.batch.is_full() {
            return self.flush().await;
        }
        self.deadline = self.deadline.or_else(|| Instant::now().checked_add(self.config.wait?));
        Ok(())
    }

    fn stream_of(&mut self, record: &Record<'_>) -> Result<&mut Stream> {
        self.streams.get_mut(&record.stream).ok_or_else(|| {
            Error::usage(format!("a RECORD of `{}` comes before its SCHEMA", record.stream))
                .with_hint("send the tap's output from its start")
        })
    }

    async fn activate(&mut self, name: String, version: String) -> Result<()> {
        let Some(Stream { schema, table, history, .. }) = self.streams.get_mut(&name) else {
            self.early_versions.insert(name, version);
            return Ok(());
        };
        let comment = table.comment(self.client).await?;
        let signs = Signs {
            has_bookmark_properties: schema.is_incremental,
            table_version: comment.version(),
            last_state: self.last_state.as_deref(),
        };
        match history.versions.activate(&version, &signs) {
            Activation::First => {
                table.keep_version(self.client, comment, &version, self.tell).await
            }
            Activation::Harmless => Ok(()),
            Activation::Replacement => table.decline_replacement(self.tell),
        }
    }

    /// Stores every stream's rows, because a STATE covers all streams.
    async fn flush(&mut self) -> Result<()> {
        for stream in self.streams.values_mut() {
            stream.batch.store(self.client).await?;
        }
        self.deadline = None;
        self.echo_state()
    }

    fn echo_state(&mut self) -> Result<()> {
        let is_stored = self.streams.values().all(|stream| stream.batch.is_empty());
        let Some(state) = self.last_state.as_ref().filter(|_| self.holds_state && is_stored) else {
            return Ok(());
        };
        self.holds_state = false;
        writeln!(self.states, "{state}").and_then(|()| self.states.flush()).map_err(|error| {
            Error::other(format!("cannot write a STATE to stdout ({error})"))
                .with_hint("check what reads it")
        })
    }

    async fn finish(mut self) -> Result<()> {
        for name in self.early_versions.keys() {
            let table = Table::find(self.client, &self.config.destination(name)?.table).await?;
            if let Some(table) = table
                && table.has_rows(self.client).await?
            {
                table.decline_replacement(self.tell)?;
            }
        }
        for Stream { table, history, .. } in self.streams.values() {
            if history.versions.asks_to_empty(self.last_state.is_some()) {
                table.decline_replacement(self.tell)?;
            }
        }
        self.flush().await?;
        for Stream { table, history: History { records, rounded, .. }, .. } in self.streams.values()
        {
            (self.tell)(format!("{}: records loaded: {records}", table.name));
            if !rounded.is_empty() {
                let all: u64 = rounded.values().sum();
                let each =
                    list(rounded.iter().map(|(column, count)| format!("{count} in {column}")));
                (self.tell)(format!("{}: values rounded: {all} ({each})", table.name));
            }
        }
        match self.rejects {
            Some(Rejects { path, count: count @ 1.., .. }) => Err(Error::refused(format!(
                "records set aside in {}: {count}; all the others are stored",
                path.display()
            ))
            .with_hint("correct them at the source, and have the tap send them again")),
            _ => Ok(()),
        }
    }
}

/// Adds the line's number to an error that the line caused. The others come from the warehouse
/// or the terminal.
fn with_line(line: u64, mut error: Error) -> Error {
    if let Error::Usage(problem) | Error::Refused(problem) = &mut error {
        problem.cause = format!("line {line}: {}", problem.cause);
    }
    error
}
