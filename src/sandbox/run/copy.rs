//! Loading staged files into a table, for `COPY INTO` and for pipes, and `LIST`.

use std::collections::BTreeSet;
use std::fs;

use chrono::TimeDelta;

use super::Run;
use crate::sandbox::catalog::{
    Failure, FormatChoice, Id, Instant, Kind, Load, Object, Record, Stage, Table,
};
use crate::sandbox::inspect::{self, Report};
use crate::sandbox::query::{self, Answer, Change, Outcome, Query, StagedFile};
use crate::sandbox::refusal::{self, Result};
use crate::sandbox::scope::Scope;
use crate::sandbox::stage::{self, FileFormat, Pattern};
use crate::sandbox::syntax::ast::{CopyInto, Location, Path};
use crate::sandbox::syntax::{self, Options};
use crate::warehouse::{Ident, SqlError};

const BULK_MEMORY: TimeDelta = TimeDelta::days(64);
const MAX_NAMED_FILES: usize = 1_000;

/// A compiled `COPY`.
pub(super) struct Loader {
    pub table: Id,
    pub stage: Id,
    pub prefix: String,
    columns: Vec<Ident>,
    select: String,
    format: FileFormat,
    /// How many fields a record must have, where there is no select list.
    width: Option<usize>,
}

impl Loader {
    /// Takes `FILE_FORMAT` from the statement's options and leaves the rest.
    pub fn compile(scope: &Scope, copy: &mut CopyInto) -> Result<Self> {
        let table = scope.find_with(&copy.table.of(Kind::Table), "INSERT")?;
        scope.may_write(table)?;
        let stage = readable_stage(scope, &copy.location)?;
        let choice = format_choice(scope, &mut copy.options)?;
        let format = match choice.or_else(|| stage.part::<Stage>().format.clone()) {
            Some(FormatChoice::Inline(format)) => format,
            Some(FormatChoice::Named(id)) => {
                let dropped =
                    || refusal::missing(Kind::FileFormat, format!("of stage {}", stage.name));
                scope.catalog.get(id).ok_or_else(dropped)?.part::<FileFormat>().clone()
            }
            None => FileFormat::from_options(&mut Options::default())?,
        };
        let width = match copy.columns.len() {
            0 => table.part::<Table>().columns.len(),
            named => named,
        };
        let positions = || (1..=width).map(|position| format!("${position}")).collect();
        let mut items: Vec<String> = copy.select.clone().unwrap_or_else(positions);
        if matches!(format, FileFormat::Json { .. }) {
            if copy.select.is_none() && width > 1 {
                return Err(refusal::invalid("JSON gives one column; load others with a SELECT"));
            }
            items = items.iter().map(|item| syntax::fields_as_json(item)).collect::<Result<_>>()?;
        }
        let alias = copy.alias.as_ref().map(Ident::to_string).unwrap_or_default();
        let loader = Self {
            table: table.id,
            stage: stage.id,
            prefix: copy.location.prefix.clone(),
            columns: copy.columns.clone(),
            select: format!("SELECT {} FROM @STAGE {alias}", items.join(", ")),
            format,
            width: copy.select.is_none().then_some(width),
        };
        let empty =
            StagedFile { name: String::new(), modified_at: stage.created_on, records: Vec::new() };
        match loader.bind(scope, &empty) {
            Err(error) if !is_bad_file(&error) => Err(error),
            _ => Ok(loader),
        }
    }

    fn bind(&self, scope: &Scope, file: &StagedFile) -> Result<Change> {
        let target = scope.version(&scope.catalog[self.table], |_| false);
        let (change, reads) = scope.bind_staged(Some(file), |names| {
            let query = Query::bind(&*query::parse_query(&self.select)?, names)?;
            Change::insert(query, &target, &self.columns, names)
        })?;
        match reads.tables[..] {
            [] => Ok(change),
            _ => Err(refusal::invalid("a COPY transformation cannot read a table")),
        }
    }
}

/// SQLSTATE class 22 is about data, as opposed to the statement.
fn is_bad_file(error: &SqlError) -> bool {
    error.sql_state.starts_with("22")
}

fn readable_stage<'a>(scope: &Scope<'a>, location: &Location) -> Result<&'a Object> {
    let stage = scope.find(&location.stage.of(Kind::Stage))?;
    let privilege = if stage.part::<Stage>().url.is_some() { "USAGE" } else { "READ" };
    scope.require(stage, privilege).map(|()| stage)
}

/// Takes `FILE_FORMAT`, in any of its spellings.
pub(super) fn format_choice(scope: &Scope, options: &mut Options) -> Result<Option<FormatChoice>> {
    let named = |path: Path| {
        Ok(FormatChoice::Named(scope.find_with(&path.of(Kind::FileFormat), "USAGE")?.id))
    };
    let Some(mut inner) = options.take_nested("FILE_FORMAT") else {
        return options.get("FILE_FORMAT")?.map(named).transpose();
    };
    let choice = match inner.get("FORMAT_NAME")? {
        Some(path) => named(path)?,
        None => FormatChoice::Inline(FileFormat::from_options(&mut inner)?),
    };
    inner.finish("the file format").map(|()| Some(choice))
}

impl Run<'_> {
    /// Loads one file whole or not at all. Gives its history entry, and why it failed if it did.
    pub(super) async fn load_file(
        &mut self,
        loader: &Loader,
        path: &str,
        received_at: Option<Instant>,
    ) -> (Load, Option<SqlError>) {
        self.catalog.clock.tick();
        let stage = &self.catalog[loader.stage];
        let sighting = stage.part::<Stage>().files.get(path).cloned();
        let (location, file_name) = stage::history_name(stage, &loader.prefix, path);
        let mut rows_parsed = 0;
        let outcome = self.read_and_write(loader, path, &mut rows_parsed).await;
        let error = outcome.map(|outcome| self.commit_rows(loader.table, outcome, false)).err();
        let (size, md5) = sighting.map(|it| (it.size, it.md5)).unwrap_or_default();
        let load = Load {
            table: loader.table,
            location,
            file_name,
            size,
            md5,
            received_at,
            loaded_at: self.catalog.clock.tick(),
            rows_parsed,
            error: error.as_ref().map(Failure::from),
        };
        (load, error)
    }

    async fn read_and_write(
        &self,
        loader: &Loader,
        path: &str,
        rows_parsed: &mut u64,
    ) -> Result<Outcome> {
        let stage = &self.catalog[loader.stage];
        let not_found = || {
            let message =
                format!("Remote file '{}' was not found.", stage::listed_name(stage, path));
            refusal::data("100112", "22000", message)
        };
        // Only a path that was seen in the stage is opened, so none can lead out of it.
        let sighting = stage.part::<Stage>().files.get(path).ok_or_else(not_found)?;
        let bytes = fs::read(self.folder.stage(&self.catalog.name_of(stage)).join(path));
        let records = loader.format.records(&bytes.map_err(|_| not_found())?, loader.width)?;
        *rows_parsed = records.len() as u64;
        let name = stage::bucket_path(stage, path);
        let file = StagedFile { name, modified_at: sighting.modified_at, records };
        let change = loader.bind(&self.scope(), &file)?;
        self.write(change).await
    }

    pub(super) async fn copy_into(&mut self, mut copy: CopyInto) -> Result<Answer> {
        let loader = Loader::compile(&self.scope(), &mut copy)?;
        self.scope().require_compute()?;
        let mut options = copy.options;
        let skip_bad_files =
            options.choice("ON_ERROR", &["SKIP_FILE", "ABORT_STATEMENT"])? == Some("SKIP_FILE");
        let paths = self.files_to_copy(&loader, &mut options)?;
        options.finish("the COPY")?;

        let mut loads = Vec::new();
        for path in paths {
            match self.load_file(&loader, &path, None).await {
                (_, Some(error)) if !(skip_bad_files && is_bad_file(&error)) => {
                    return Err(SqlError {
                        message: format!("{} File '{path}'", error.message),
                        ..error
                    });
                }
                (load, _) => {
                    self.catalog.record(loader.table, Record::Load(load.clone()));
                    loads.push(load);
                }
            }
        }
        if loads.is_empty() {
            return Ok(inspect::status("Copy executed with 0 files processed."));
        }
        Ok(Report::of(&loads)
            .column("file", Load::listed_name)
            .column("status", |load| if load.error.is_some() { "LOAD_FAILED" } else { "LOADED" })
            .column("rows_parsed", |load| load.rows_parsed)
            .column("rows_loaded", Load::rows_loaded)
            .column("error_limit", |_| 1)
            .column("errors_seen", |load| u64::from(load.error.is_some()))
            .column("first_error", |load| load.error.as_ref().map(|error| &error.message))
            .nulls("first_error_line first_error_character first_error_column_name")
            .finish())
    }

    fn files_to_copy(&self, loader: &Loader, options: &mut Options) -> Result<BTreeSet<String>> {
        let stage = &self.catalog[loader.stage];
        let files = &stage.part::<Stage>().files;
        let pattern = Pattern::new(options.get::<String>("PATTERN")?.as_deref())?;
        let mut paths: BTreeSet<_> = match options.get::<Vec<String>>("FILES")? {
            Some(names) if names.is_empty() || names.len() > MAX_NAMED_FILES => {
                return Err(refusal::bad_value(format!(
                    "FILES takes 1 to {MAX_NAMED_FILES} names"
                )));
            }
            Some(names) => {
                let paths = names.iter().map(|name| stage::named_path(stage, &loader.prefix, name));
                paths.collect::<Result<_>>()?
            }
            None => (files.keys())
                .filter(|path| path.starts_with(&loader.prefix))
                .filter(|path| pattern.matches(&stage::bucket_path(stage, path)))
                .cloned()
                .collect(),
        };
        if options.get("FORCE")? != Some(true) {
            let loaded = self.bulk_loaded(loader.table);
            paths.retain(|path| {
                let name = stage::listed_name(stage, path);
                files.get(path).is_none_or(|file| !loaded.contains(&(name, file.md5.as_str())))
            });
        }
        Ok(paths)
    }

    /// The name and MD5 of each file that `COPY` remembers loading into a table. It does not know
    /// what a pipe loaded.
    pub(super) fn bulk_loaded(&self, table: Id) -> BTreeSet<(String, &str)> {
        let truncated_at = self.catalog[table].part::<Table>().truncated_at;
        let since = truncated_at.max(Some(self.catalog.clock.now() - BULK_MEMORY));
        let loads =
            self.catalog.loads(table).filter(|it| it.error.is_none() && Some(it.loaded_at) > since);
        loads.map(|load| (load.listed_name(), load.md5.as_str())).collect()
    }

    pub(super) fn list(&self, location: &Location, mut options: Options) -> Result<Answer> {
        let stage = readable_stage(&self.scope(), location)?;
        let pattern = Pattern::new(options.get::<String>("PATTERN")?.as_deref())?;
        options.finish("the LIST")?;
        let files = stage.part::<Stage>().files.iter().filter(|(path, _)| {
            path.starts_with(&location.prefix) && pattern.matches(&stage::bucket_path(stage, path))
        });
        Ok(Report::of(files)
            .column("name", |(path, _)| stage::listed_name(stage, path))
            .column("size", |(_, file)| file.size)
            .column("md5", |(_, file)| &file.md5)
            .column("last_modified", |(_, file)| {
                file.modified_at.format("%a, %-d %b %Y %T GMT").to_string()
            })
            .finish())
    }
}
