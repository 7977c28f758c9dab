//! Running a prepared load: its commits, and its entries in the journal.

use serde_json::{Value, json};
use tokio::task::block_in_place;
use uuid::Uuid;

use super::catalog::{self, Catalog, Table};
use super::commit::{self, Commit, Covered, Landed, Outcome, Stamp};
use super::design::Design;
use super::files::Files;
use super::input::Input;
use super::journal::Journal;
use super::load::Load;
use super::part::{KEPT_MIB, Part};
use super::properties::{Properties, Rules};
use super::rejects::Rejects;
use super::report::Report;
use super::request::Request;
use super::schema;
use crate::error::{Error, Result};
use crate::ledger::Event;

/// Is told how a load is getting on.
pub trait Watcher {
    fn has_read(&self, documents: u64);
    /// `report` counts these rows too.
    fn has_committed(&self, rows: u64, report: &Report);
}

struct Run<'a> {
    id: Uuid,
    request: &'a Request,
    journal: &'a Journal,
    watcher: &'a dyn Watcher,
    input: Input,
    rejects: Rejects<'a>,
    report: Report,
    /// The load's latest snapshot, which may be an earlier run's.
    last_snapshot: Option<i64>,
    /// A commit may have landed that the report lacks.
    is_in_doubt: bool,
}

impl Load {
    pub async fn run(
        self,
        journal: &Journal,
        rejects: Rejects<'_>,
        watcher: &dyn Watcher,
    ) -> Result<Report> {
        let (intent, detail) = self.intent();
        let Self { request, catalog, table, design, rules, input } = self;
        let (name, load_id) = (request.table.to_string(), request.load_id.clone());
        let mut run = Run {
            id: Uuid::new_v4(),
            request: &request,
            journal,
            watcher,
            input,
            rejects,
            report: Report { table: name, load_id, ..Report::default() },
            last_snapshot: None,
            is_in_doubt: false,
        };
        run.note(Event::Intent, intent, detail).await?;
        let loaded = async {
            let catalog = match catalog {
                Some(catalog) => catalog,
                None => request.place.open().await?,
            };
            let table = match table {
                Some(table) => table,
                None => catalog::stage(&*catalog, &request, &design, &rules).await?,
            };
            run.insert(&*catalog, table, &design).await
        };
        match loaded.await {
            Ok(()) => run.note_outcome("").await.map(|()| run.report),
            Err(error) => Err(run.stop(error).await),
        }
    }

    fn intent(&self) -> (String, Value) {
        let Request { table, load_id, source, place, .. } = &self.request;
        let (is_new, encoding) = (self.table.is_none(), self.rules.files.encoding);
        let detail = json!({
            "load_id": load_id, "table": table.to_string(), "source": source, "creates": is_new,
            "format": encoding.format.to_string(), "codec": encoding.codec.to_string(),
        });
        let new = if is_new { "the new table " } else { "" };
        (format!("load {load_id}: insert {source} into {new}{table} in {place}"), detail)
    }
}

impl Run<'_> {
    /// `planned` is the design that was asked for, in case `table` was staged for it.
    async fn insert(
        &mut self,
        catalog: &dyn Catalog,
        mut table: Table,
        planned: &Design,
    ) -> Result<()> {
        if let Some(earlier) = commit::landed(&table, &self.request.load_id).next()
            && !block_in_place(|| self.go_on_from(earlier))?
        {
            return Ok(());
        }
        loop {
            let has_documents = block_in_place(|| self.input.has_more());
            if self.request.commit_every.is_some() && has_documents {
                table = catalog::refresh(catalog, table).await;
            }
            if has_documents || table.is_new && self.input.position().documents == 0 {
                table = self.insert_part(catalog, table, planned).await?;
            }
            if !has_documents {
                break;
            }
        }
        self.input.check()?;
        if self.input.is_cut_short {
            return Err(Error::other("the load was stopped before the end of its files")
                .with_hint(format!(
                    "run it again with --load-id {} to go on",
                    self.request.load_id
                )));
        }
        Ok(())
    }

    /// Reads what an earlier run of this load has committed, and says whether more follows.
    fn go_on_from(&mut self, earlier: Landed) -> Result<bool> {
        let is_same = match earlier.stamp.extent {
            Covered::UpTo(position) => self.input.resume_after(position)?,
            // To compare it, a feed would have to be read for ever.
            Covered::All(_) if self.request.commit_every.is_some() && self.input.is_live() => {
                return Err(Error::usage(format!(
                    "the load {} has ended, with snapshot {}, so no feed can go on from it",
                    earlier.stamp.load_id, earlier.snapshot
                ))
                .with_hint("give new documents an id of their own"));
            }
            Covered::All(digest) => {
                while self.input.next().is_some() {}
                self.input.check()?;
                self.input.position().digest == digest
            }
        };
        if !is_same {
            return Err(used_for_others(&earlier));
        }
        let has_more = self.input.has_more();
        if !has_more {
            self.input.check()?;
            self.report.repeat(&earlier);
        }
        (self.report.rejected, self.last_snapshot) =
            (earlier.stamp.rejected, Some(earlier.snapshot));
        Ok(has_more || self.input.is_cut_short)
    }

    /// Gives the table as it is afterwards.
    async fn insert_part(
        &mut self,
        catalog: &dyn Catalog,
        mut table: Table,
        planned: &Design,
    ) -> Result<Table> {
        loop {
            let Request { format, codec, .. } = *self.request;
            let rules = Rules::of(Properties(table.metadata.properties()), format, codec)?;
            let design = match table.is_new {
                true => planned.as_made_in(&table.metadata),
                false => Design::of(&table.metadata),
            };
            let files = Files::new(&table, &rules.files);
            let part = match block_in_place(|| self.write(&files, design.clone())) {
                Ok(part) if part.rows > 0 || self.input.position().documents == 0 => part,
                nothing => {
                    files.discard().await;
                    self.input.end_part();
                    return nothing.map(|_| table);
                }
            };
            let stamp = self.stamp();
            let commit = Commit {
                catalog,
                base: &table,
                rules: &rules,
                design: &part.design,
                batches: &part.batches,
                stamp: &stamp,
                follows: self.last_snapshot,
            };
            let outcome = commit.send().await;
            if !matches!(outcome, Outcome::Landed(..) | Outcome::Unconfirmed(_)) {
                files.discard().await;
            }
            match outcome {
                Outcome::Landed(next, snapshot) => {
                    self.input.end_part();
                    if let Some(snapshot) = snapshot {
                        self.count(&part, &design, snapshot).await?;
                    }
                    return Ok(next);
                }
                Outcome::Outdated(next) => {
                    self.input.put_back(part.kept.ok_or_else(|| outdated(&table))?);
                    table = next;
                }
                Outcome::Overtaken(other) => return self.give_way(&other, &stamp).map(|()| table),
                Outcome::Refused(error) => return Err(error),
                Outcome::Unconfirmed(error) => {
                    self.is_in_doubt = true;
                    return Err(error);
                }
            }
        }
    }

    /// Writes the part's files and then lists its rejects, which leaves only the commit to do.
    fn write(&mut self, files: &Files, design: Design) -> Result<Part> {
        let Self { request, input, rejects, report, watcher, .. } = self;
        let mut accepted = report.inserted;
        let part = Part::write(files, design, request.evolves, input, |rows, found| {
            (accepted, report.rejected) = (accepted + rows, report.rejected + found.len() as u64);
            watcher.has_read(accepted + report.rejected);
            rejects.hold(found)
        })?;
        if request.commit_every.is_none() || input.position().documents == 0 {
            input.check()?;
        }
        rejects.list().map(|()| part)
    }

    fn stamp(&self) -> Stamp {
        let position = self.input.position();
        Stamp {
            load_id: self.request.load_id.clone(),
            run: self.id,
            extent: match self.request.commit_every.is_some() || self.last_snapshot.is_some() {
                true => Covered::UpTo(position),
                false => Covered::All(position.digest),
            },
            // A rerun has the whole of a document that a stop has cut off.
            rejected: self.report.rejected.saturating_sub(self.input.has_cut_document.into()),
        }
    }

    /// Adds a part that has landed to the report. `before` is the design that it started with.
    async fn count(&mut self, part: &Part, before: &Design, snapshot: i64) -> Result<()> {
        let report = &mut self.report;
        report.inserted += part.rows;
        report.files += part.batches.iter().map(|batch| batch.files.len()).sum::<usize>();
        report.commits += 1;
        report.snapshot = Some(snapshot.to_string());
        report.schema_changes.extend(schema::changes(before, &part.design));
        self.last_snapshot = Some(snapshot);
        self.watcher.has_committed(part.rows, &self.report);
        match self.request.commit_every {
            Some(_) => self.note_outcome("so far ").await,
            None => Ok(()),
        }
    }

    /// For when another run has committed under this load's id meanwhile.
    fn give_way(&mut self, other: &Landed, own: &Stamp) -> Result<()> {
        match own.extent {
            Covered::UpTo(_) => Err(Error::other(format!(
                "the table has the load {} up to snapshot {}, which is not where this run left it, so \
                 it was rolled back or another run is committing",
                own.load_id, other.snapshot
            ))
            .with_hint("run the load again, once, to go on from there")),
            Covered::All(_) if own.extent != other.stamp.extent => Err(used_for_others(other)),
            Covered::All(_) => {
                self.report.repeat(other);
                Ok(())
            }
        }
    }

    async fn note(&self, event: Event, summary: String, detail: Value) -> Result<()> {
        let Request { place, table, .. } = self.request;
        self.journal.append((place, table), event, summary, detail).await
    }

    async fn note_outcome(&self, when: &str) -> Result<()> {
        let outcome = format!("load {}: {when}{}", self.report.load_id, self.report.summary());
        let noted = self.note(Event::Outcome, outcome.clone(), json!(self.report)).await;
        noted.map_err(|error| {
            Error::other(format!("{outcome}, but the journal lacks that: {error}"))
        })
    }

    /// Journals the stop, and has the error say what was inserted.
    async fn stop(&self, error: Error) -> Error {
        let Report { load_id, inserted, .. } = &self.report;
        // The journal is not given the error, which may quote a row's value in a file's path.
        let summary = format!("load {load_id} stopped with an error");
        let noted = self.note(Event::Stopped, summary, json!({ "load_id": load_id })).await;
        let unnoted = noted.err().map(|it| format!("; the journal lacks this stop: {it}"));
        let done = match inserted {
            0 if self.is_in_doubt => String::new(),
            0 => "; no row was inserted".to_owned(),
            _ => format!("; before that, the load {}", self.report.summary()),
        };
        let extend = |mut problem: crate::error::Problem| {
            problem.cause = format!("{}{done}{}", problem.cause, unnoted.unwrap_or_default());
            problem
        };
        match error {
            Error::Usage(problem) if *inserted == 0 => Error::Usage(extend(problem)),
            Error::Usage(problem) | Error::Other(problem) => Error::Other(extend(problem)),
            other => other,
        }
    }
}

fn used_for_others(Landed { stamp, snapshot }: &Landed) -> Error {
    Error::usage(format!(
        "the load id {} was used for other documents, in snapshot {snapshot}",
        stamp.load_id
    ))
    .with_hint("give these an id of their own")
}

fn outdated(table: &Table) -> Error {
    Error::other(format!(
        "another writer made {} or changed its schema meanwhile, and over {KEPT_MIB} MiB of \
         documents cannot be written a second time",
        table.name
    ))
    .with_hint("run again")
}
