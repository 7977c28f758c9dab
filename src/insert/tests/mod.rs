//! Loads into a temporary lake, read back with the `iceberg` crate. `tests/interop` has the
//! readers that we did not write.

mod commits;
mod documents;
mod evolution;
mod feeds;
mod files;
mod mock;
mod properties;
mod rest;
mod schemas;
mod values;

use std::io::Cursor;
use std::path::PathBuf;

use futures::TryStreamExt;
use iceberg::spec::DataFile;
use iceberg::table::{StaticTable, Table};
use serde_json::Value;
use tempfile::TempDir;

use super::catalog::{self, Change};
use super::properties::{Properties, Rules};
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

impl Watcher for () {
    fn has_read(&self, _: u64) {}
    fn has_committed(&self, _: u64, _: &Report) {}
}

fn stdin(input: impl AsRef<[u8]>) -> Vec<Source> {
    vec![Source::Stdin { bytes: Box::new(Cursor::new(input.as_ref().to_vec())), is_live: false }]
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
            load_id: uuid::Uuid::new_v4().to_string(),
            evolves: false,
            records: None,
            commit_every: None,
            preview: None,
            stop: Stop::default(),
        }
    }

    fn named(&self, load_id: &str) -> Request {
        Request { load_id: load_id.to_owned(), ..self.request() }
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let file = self.0.path().join(name);
        std::fs::write(&file, contents).unwrap();
        file
    }

    fn declaring(&self, schema: impl AsRef<[u8]>) -> Request {
        Request { schema: Some(self.write("schema.json", schema)), ..self.request() }
    }

    async fn journal(&self) -> Journal {
        let ledger = Ledger::open(&self.0.path().join("ledger.db")).await.unwrap();
        Journal { ledger, operator: "tester".to_owned() }
    }

    async fn run(&self, load: Load, watcher: &dyn Watcher) -> Result<Loaded> {
        let mut listed = Vec::new();
        let rejects = Rejects::new(&mut listed, &load.request.load_id);
        let report = load.run(&self.journal().await, rejects, watcher).await?;
        let rejects = serde_json::Deserializer::from_slice(&listed).into_iter();
        Ok(Loaded { report, rejects: rejects.map(Result::unwrap).collect() })
    }

    async fn try_load(&self, request: Request, sources: Vec<Source>) -> Result<Loaded> {
        self.run(Load::prepare(request, sources).await?, &()).await
    }

    async fn try_insert(&self, request: Request, input: impl AsRef<[u8]>) -> Result<Loaded> {
        self.try_load(request, stdin(input)).await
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

    async fn stored(&self) -> Option<catalog::Table> {
        let Request { place, table, .. } = self.request();
        place.open().await.unwrap().load(&table).await.unwrap()
    }

    async fn table(&self) -> Table {
        let catalog::Table { metadata, name, io, .. } = self.stored().await.unwrap();
        StaticTable::from_metadata((*metadata).clone(), name.0, io).await.unwrap().into_table()
    }

    /// As another engine would.
    async fn set_properties(&self, properties: &[(&str, &str)]) {
        let properties = properties.iter().map(|(key, value)| (key.to_string(), value.to_string()));
        let change = Change { properties: properties.collect(), ..Change::default() };
        let rules = Rules::of(Properties(&Default::default()), None, None).unwrap();
        let catalog = self.request().place.open().await.unwrap();
        assert!(catalog.commit(&self.stored().await.unwrap(), &change, &rules).await.is_ok());
    }

    /// Each as `NAME TYPE`.
    async fn columns(&self) -> Vec<String> {
        let design = design::Design::of(&self.stored().await.unwrap().metadata);
        let columns = Preview::of(&design, false).schema.into_iter();
        columns.map(|column| format!("{} {}", column.column_name, column.data_type)).collect()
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
        self.count_in("data", "")
    }

    fn count_in(&self, folder: &str, ending: &str) -> usize {
        let files = std::fs::read_dir(self.0.path().join("lake/db/t").join(folder));
        let names = files.into_iter().flatten().map(|file| file.unwrap().file_name());
        names.filter(|name| name.to_string_lossy().ends_with(ending)).count()
    }
}

fn partitioned(request: Request, by: &[&str]) -> Request {
    Request { partitions: by.iter().map(|it| it.parse().unwrap()).collect(), ..request }
}

fn lines(documents: impl IntoIterator<Item = Value>) -> String {
    documents.into_iter().map(|document| format!("{document}\n")).collect()
}
