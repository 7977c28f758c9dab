//! Loads into a temporary lake, read back with the `iceberg` crate. `tests/interop` has the
//! readers that we did not write.

mod commits;
mod documents;
mod files;
mod rest;
mod schemas;
mod values;

use std::io::Cursor;

use futures::TryStreamExt;
use iceberg::spec::DataFile;
use iceberg::table::Table;
use serde_json::Value;
use tempfile::TempDir;

use super::*;
use crate::error::{Error, Result};
use crate::ledger::Ledger;

struct Lake(TempDir);

struct Loaded {
    report: Report,
    rejects: Vec<Value>,
}

impl Loaded {
    /// Each as `LINE: CAUSE`.
    fn causes(&self) -> Vec<String> {
        let cause = |it: &Value| format!("{}: {}", it["line"], it["cause"].as_str().unwrap());
        self.rejects.iter().map(cause).collect()
    }
}

impl Lake {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn request(&self) -> Request {
        Request {
            place: Place::Lake(self.0.path().join("lake")),
            table: "db.t".parse().unwrap(),
            source: "a test".to_owned(),
            create: true,
            create_namespace: true,
            schema: None,
            partitions: Vec::new(),
            format: None,
            codec: None,
            load_id: None,
        }
    }

    fn declaring(&self, schema: impl AsRef<[u8]>) -> Request {
        let file = self.0.path().join("schema.json");
        std::fs::write(&file, schema).unwrap();
        Request { schema: Some(file), ..self.request() }
    }

    async fn try_insert(&self, request: Request, input: impl AsRef<[u8]>) -> Result<Loaded> {
        let load = Load::prepare(request, Cursor::new(input.as_ref().to_vec())).await?;
        let ledger = Ledger::open(&self.0.path().join("ledger.db")).await?;
        let mut rejects = Vec::new();
        let journal = Journal { ledger, operator: "tester".to_owned() };
        let report = load.run(&journal, &mut rejects, drop).await?;
        let rejects = serde_json::Deserializer::from_slice(&rejects).into_iter();
        Ok(Loaded { report, rejects: rejects.map(Result::unwrap).collect() })
    }

    async fn insert(&self, request: Request, input: impl AsRef<[u8]>) -> Loaded {
        self.try_insert(request, input).await.unwrap()
    }

    /// The message of a usage error that has made nothing.
    async fn refusal(&self, request: Request, input: impl AsRef<[u8]>) -> String {
        let error = self.try_insert(request, input).await.err().unwrap();
        assert!(matches!(error, Error::Usage(_)), "{error}");
        assert!(!self.0.path().join("lake").exists());
        error.to_string()
    }

    async fn table(&self) -> Table {
        let Request { place, table, .. } = self.request();
        place.find(&table).await.unwrap().ok().unwrap()
    }

    /// In the order of their JSON text. Nulls are left out.
    async fn rows(&self) -> Vec<Value> {
        let scan = self.table().await.scan().build().unwrap();
        let batches: Vec<_> = scan.to_arrow().await.unwrap().try_collect().await.unwrap();
        let mut writer = arrow::json::LineDelimitedWriter::new(Vec::new());
        batches.iter().for_each(|batch| writer.write(batch).unwrap());
        let text = String::from_utf8(writer.into_inner()).unwrap();
        let mut lines: Vec<_> = text.lines().collect();
        lines.sort_unstable();
        lines.into_iter().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    async fn files(&self) -> Vec<DataFile> {
        let table = self.table().await;
        let snapshot = table.metadata().current_snapshot().unwrap();
        let mut files = Vec::new();
        for listed in table.manifest_list_reader(snapshot).load().await.unwrap().entries() {
            let manifest = table.manifest_reader().read(listed).await.unwrap();
            files.extend(manifest.entries().iter().map(|entry| entry.data_file().clone()));
        }
        files
    }

    /// Whether or not a commit names them.
    fn files_on_disk(&self) -> usize {
        std::fs::read_dir(self.0.path().join("lake/db/t/data")).map_or(0, Iterator::count)
    }
}

fn partitioned(request: Request, by: &[&str]) -> Request {
    Request { partitions: by.iter().map(|it| it.parse().unwrap()).collect(), ..request }
}

fn lines(documents: impl IntoIterator<Item = Value>) -> String {
    documents.into_iter().map(|document| format!("{document}\n")).collect()
}
