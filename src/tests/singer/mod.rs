//! Singer streams into the sandbox.

mod batches;
mod input;
mod pipelinewise;
mod rejects;
mod tables;
mod values;
mod versions;

use std::io::{Cursor, Write};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::error::{Error, Result};
use crate::sandbox::{Sandbox, Session};
use crate::singer::{Config, Target};
use crate::warehouse::{Client, Request, Rows, Warehouse, WarehouseError};

/// An account with the database `D`, and the config of a target that loads into `D.S`.
struct Account {
    _dir: TempDir,
    sandbox: Sandbox,
    config: Value,
    log: Log,
}

/// The statements, states and notices of the latest load, in order.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    fn push(&self, entry: String) {
        self.0.lock().unwrap().push(entry);
    }

    fn starting_with(&self, starts: &[&str]) -> Vec<String> {
        let mut entries = self.0.lock().unwrap().clone();
        entries.retain(|entry| starts.iter().any(|start| entry.starts_with(start)));
        entries
    }
}

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.push(String::from_utf8_lossy(bytes).into_owned());
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

struct Logged(Session, Log);

#[async_trait]
impl Warehouse for Logged {
    async fn execute(&self, request: Request<'_>) -> Result<Rows, WarehouseError> {
        let rows = self.0.execute(request).await?;
        self.1.push(request.sql.to_owned());
        Ok(rows)
    }
}

fn config(changes: &Value) -> Result<Config> {
    let mut keys =
        json!({"dbname": "d", "default_target_schema": "s"}).as_object().unwrap().clone();
    keys.extend(changes.as_object().unwrap().clone());
    Config::new("config.json", keys)
}

impl Account {
    async fn new(config: Value) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let sandbox = Sandbox::open(dir.path()).await.unwrap();
        let account = Self { _dir: dir, sandbox, config, log: Log::default() };
        account.rows("CREATE WAREHOUSE W; CREATE DATABASE D; CREATE SCHEMA D.S").await;
        account
    }

    async fn load(&self, lines: &[String]) -> Result<()> {
        self.load_bytes(lines.join("\n").into_bytes()).await
    }

    async fn load_bytes(&self, input: Vec<u8>) -> Result<()> {
        self.log.0.lock().unwrap().clear();
        let client = Client::connect(Arc::new(Logged(self.sandbox.session(), self.log.clone())));
        let (client, config) = (client.await?, config(&self.config)?);
        let (mut states, tell) = (self.log.clone(), |notice| self.log.push(notice));
        Target::new(&client, &config, &mut states, &tell).load(Cursor::new(input)).await
    }

    /// Each row as its cells between bars.
    async fn rows(&self, script: &str) -> Vec<String> {
        let rows = self.sandbox.session().run_script(script).await.unwrap();
        let text = |cell: &Option<String>| cell.clone().unwrap_or("NULL".to_owned());
        rows.cells.iter().map(|row| row.iter().map(text).collect::<Vec<_>>().join("|")).collect()
    }

    async fn stored(&self) -> Vec<String> {
        self.rows("SELECT ID, V FROM D.S.T ORDER BY ID").await
    }

    async fn is_iceberg(&self) -> bool {
        !self.rows("SHOW ICEBERG TABLES LIKE 'T' IN SCHEMA D.S").await.is_empty()
    }
}

fn schema_of(stream: &str, properties: Value, key: &[&str]) -> String {
    let schema = json!({"properties": properties});
    json!({"type": "SCHEMA", "stream": stream, "schema": schema, "key_properties": key}).to_string()
}

/// The stream `t`, with the key `id` and this property as `v`.
fn schema(v: Value) -> String {
    schema_of("t", json!({"id": {"type": "integer"}, "v": v}), &["id"])
}

fn text_schema() -> String {
    schema(json!({"type": ["null", "string"]}))
}

fn record_of(stream: &str, record: impl std::fmt::Display) -> String {
    format!(r#"{{"type": "RECORD", "stream": "{stream}", "record": {record}}}"#)
}

fn record(id: u32, v: &str) -> String {
    record_of("t", json!({"id": id, "v": v}))
}

fn state(at: u32) -> String {
    json!({"type": "STATE", "value": {"at": at}}).to_string()
}

#[track_caller]
fn assert_refused(result: Result<()>, words: &str) {
    assert!(
        matches!(&result, Err(Error::Refused(cause)) if cause.to_string().contains(words)),
        "{result:?}"
    );
}

#[track_caller]
fn assert_bad_usage(result: Result<()>, words: &str) {
    assert!(
        matches!(&result, Err(Error::Usage(cause)) if cause.to_string().contains(words)),
        "{result:?}"
    );
}
