//! Writing a prepared load: its table, its files, its commit and its journal entries.

use std::io::Write;

use iceberg::table::Table;
use iceberg::{Catalog, TableCreation};
use serde_json::{Value, json};
use uuid::Uuid;

use super::commit::{self, Landed, Stamp};
use super::files::Files;
use super::journal::Journal;
use super::load::{Load, Target};
use super::pipeline::Pipeline;
use super::report::Report;
use super::{catalog, rejects};
use crate::error::{Error, Result};
use crate::ledger::Event;

impl Load {
    /// Calls `progress` with the number of documents read so far.
    pub async fn run(
        mut self,
        journal: &Journal,
        rejects: impl Write,
        progress: impl Fn(u64),
    ) -> Result<Report> {
        let run = Uuid::new_v4();
        let load_id = self.request.load_id.clone().unwrap_or_else(|| run.to_string());
        let mut report =
            Report { table: self.request.table.to_string(), load_id, ..Report::default() };
        let (intent, detail) = self.intent(&report);
        self.append_entry(journal, Event::Intent, intent, detail).await?;
        if let Err(error) = self.insert(run, &mut report, rejects, progress).await {
            // The journal is not given the error, which may quote a row's value in a file's path.
            let summary = format!("load {} stopped with an error", report.load_id);
            self.append_entry(
                journal,
                Event::Stopped,
                summary,
                json!({ "load_id": report.load_id }),
            )
            .await?;
            return Err(error);
        }
        let outcome = format!("load {}: {}", report.load_id, report.summary());
        match self.append_entry(journal, Event::Outcome, outcome.clone(), json!(report)).await {
            Ok(()) => Ok(report),
            Err(error) => {
                Err(Error::other(format!("{outcome}, but the journal lacks that: {error}")))
            }
        }
    }

    fn intent(&self, report: &Report) -> (String, Value) {
        let (Report { table, load_id, .. }, request) = (report, &self.request);
        let is_new = matches!(self.target, Target::New { .. });
        let detail = json!({
            "load_id": load_id, "table": table, "source": request.source, "creates": is_new,
            "format": self.encoding.format.to_string(), "codec": self.encoding.codec.to_string(),
        });
        let new = if is_new { "the new table " } else { "" };
        (
            format!(
                "load {load_id}: insert {} into {new}{table} in {}",
                request.source, request.place
            ),
            detail,
        )
    }

    async fn append_entry(
        &self,
        to: &Journal,
        event: Event,
        summary: String,
        detail: Value,
    ) -> Result<()> {
        to.append((&self.request.place, &self.request.table), event, summary, detail).await
    }

    async fn insert(
        &mut self,
        run: Uuid,
        report: &mut Report,
        mut rejects: impl Write,
        progress: impl Fn(u64),
    ) -> Result<()> {
        let catalog = self.request.place.open().await?;
        let table = self.table(&*catalog).await?;
        if let Some(earlier) = commit::find(&table, &report.load_id) {
            tokio::task::block_in_place(|| self.input.chunks().try_for_each(|it| it.map(drop)))?;
            return self.report_earlier_run(earlier, report);
        }
        let files = Files::new(table, self.encoding, run);
        let written = tokio::task::block_in_place(|| {
            Pipeline::new(&files)?.run(self.input.chunks(), |parsed| {
                report.inserted += parsed.rows as u64;
                report.rejected += parsed.rejects.len() as u64;
                progress(report.inserted + report.rejected);
                rejects::write(&parsed.rejects, &mut rejects)
            })
        });
        let written = match written {
            Ok(written) if written.is_empty() => return Ok(()),
            Ok(written) => written,
            Err(error) => {
                files.discard().await;
                return Err(error);
            }
        };
        let (load_id, input) = (report.load_id.clone(), self.input.digest());
        let stamp = Stamp { load_id, run, input, rejected: report.rejected };
        // After an error the files stay: the commit may have landed.
        let landed = commit::append(&*catalog, &files.table, &written, &stamp).await?;
        if landed.stamp.run != run {
            files.discard().await;
            return self.report_earlier_run(landed, report);
        }
        (report.files, report.snapshot) = (written.len(), Some(landed.snapshot.to_string()));
        Ok(())
    }

    async fn table(&self, catalog: &dyn Catalog) -> Result<Table> {
        let (schema, spec) = match &self.target {
            Target::Existing(table) => return Ok((**table).clone()),
            Target::New { schema, spec } => (schema, spec),
        };
        let name = &self.request.table;
        let creation = TableCreation::builder()
            .name(name.0.name().to_owned())
            .schema((**schema).clone())
            .partition_spec(spec.clone().into_unbound())
            .properties(self.encoding.properties())
            .build();
        catalog::create(catalog, name, creation, self.request.create_namespace).await
    }

    /// For a load id that another run has committed. It compares digests, so call it only once
    /// the whole input has been read.
    fn report_earlier_run(
        &self,
        Landed { stamp, snapshot }: Landed,
        report: &mut Report,
    ) -> Result<()> {
        if stamp.input != self.input.digest() {
            return Err(Error::usage(format!(
                "the load id {} was used for other documents, in snapshot {snapshot}; no row was \
                 inserted, so give these an id of their own",
                stamp.load_id
            )));
        }
        (report.inserted, report.rejected) = (0, stamp.rejected);
        (report.snapshot, report.already_loaded) = (Some(snapshot.to_string()), true);
        Ok(())
    }
}
