//! A Singer target: a tap's messages in, merged rows and acknowledged states out.

mod batch;
mod cell;
mod config;
mod message;
mod schema;
mod stream;
mod table;

use std::collections::BTreeMap;
use std::io::{Read, Write};

use tokio::time::{Instant, timeout_at};

pub use self::config::Config;
use self::message::{Message, Record, Schema};
use self::stream::Stream;
use self::table::Table;
use crate::error::{Error, Result};
use crate::warehouse::Client;

pub struct Target<'a> {
    client: &'a Client,
    config: &'a Config,
    states: &'a mut dyn Write,
    tell: &'a dyn Fn(String),
    streams: BTreeMap<String, Stream>,
    /// The versions that were activated before their stream's SCHEMA.
    early_versions: BTreeMap<String, String>,
    /// The latest STATE, while rows from before it are still to be stored.
    held_state: Option<String>,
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
        let (streams, early_versions) = Default::default();
        let (held_state, deadline) = (None, None);
        Self { client, config, states, tell, streams, early_versions, held_state, deadline }
    }

    /// Stops at the first error and stores nothing more, so the last STATE echoed is where to resume.
    pub async fn load(mut self, input: impl Read + Send + 'static) -> Result<()> {
        self.client.set_tag("cutover singer".to_owned());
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
            Message::Record(record) => self.add(line, &record).await,
            Message::ActivateVersion { stream, version } => self.activate(stream, version),
            Message::State(None) => Ok(()),
            Message::State(Some(state)) => {
                self.held_state = Some(state.to_owned());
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
        let earlier = self.streams.remove(&name);
        let stream =
            Stream::open(self.client, self.config, &destination, schema, earlier, self.tell);
        self.streams.insert(name.clone(), stream.await?);
        self.early_versions.remove(&name).map_or(Ok(()), |version| self.activate(name, version))
    }

    async fn add(&mut self, line: u64, record: &Record<'_>) -> Result<()> {
        let stream = self.stream_of(record)?;
        let row = stream.row(line, record)?;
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

    fn activate(&mut self, name: String, version: String) -> Result<()> {
        match self.streams.get(&name) {
            Some(stream) if stream.would_lose_rows_to(&version) => {
                stream.table.decline_replacement(self.tell)
            }
            Some(_) => Ok(()),
            None => {
                self.early_versions.insert(name, version);
                Ok(())
            }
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
        let Some(state) = self.held_state.take_if(|_| is_stored) else { return Ok(()) };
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
        self.flush().await?;
        for stream in self.streams.values() {
            (self.tell)(format!("{}: records loaded: {}", stream.table.name, stream.records()));
        }
        Ok(())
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
