//! Pipes, with their stages and file formats. Each is kept as close to the real one as will load a
//! made-up file.

use std::fs;

use super::feeds::{Feeds, Loaded, Supply};
use super::file_names::FileNames;
use super::layout::{self, Layout, option};
use super::{Replicator, RowGenerator};
use crate::catalog::{self, CopyStatement};
use crate::error::{Error, Result};
use crate::files::PipeRecord;
use crate::rehearse::site::{answer, no_room};
use crate::rehearse::{Gap, Promise};
use crate::warehouse::{ObjectName, list, literal};

/// Tries pipes out on one table.
struct PipeTester<'a> {
    table: &'a ObjectName,
    generator: &'a RowGenerator,
    /// The number of the last file tried. A pipe ignores a name that it has seen.
    last_file: u32,
}

/// A way to feed a pipe, or why there is none.
type Tried = Result<Supply, String>;

impl Replicator<'_> {
    /// Leaves a few more rows in `table`, and the stages empty.
    pub async fn pipes(
        &mut self,
        records: &[PipeRecord],
        table: &ObjectName,
        generator: &RowGenerator,
    ) -> Result<Feeds> {
        if records.is_empty() {
            let gap = Gap::new("loads", "no pipe loads the table, so no row arrived meanwhile");
            self.gaps.push(gap.leaving_untested(Promise::P1));
        }
        let mut bench = PipeTester { table, generator, last_file: 10 };
        let mut tried = Vec::new();
        for record in records {
            tried.push(self.pipe(&mut bench, record).await?);
        }
        let mut supplies = Vec::new();
        for (record, tried) in records.iter().zip(tried) {
            // Try each again, since a pipe that was made later may take this one's files too.
            let tried = match tried {
                Ok(supply) => self.try_loading(&mut bench, supply).await?,
                failed => failed,
            };
            supplies.push(match tried {
                Ok(supply) => supply,
                Err(why) => self.stand_in(&mut bench, record, &why).await?,
            });
            self.grant(format!("PIPE {}", record.name()), &record.grants.others).await?;
            self.set_parameters(record).await?;
        }
        let copies = records.iter().map(PipeRecord::copy).collect::<Result<Vec<_>>>()?;
        let mut columns: Vec<_> = copies.iter().map(CopyStatement::file_name_column).collect();
        columns.dedup();
        let file_column = if let [only] = &columns[..] { only.clone() } else { None };
        Ok(Feeds { supplies, file_column, repeats_keys: true })
    }

    /// The real pipe, or else its `COPY` with a plain file format and no other setting.
    async fn pipe(&mut self, bench: &mut PipeTester<'_>, record: &PipeRecord) -> Result<Tried> {
        let (name, copy) = (record.name(), record.copy()?);
        self.make_room(self.owner(), name).await?;
        self.stage(&copy.stage, &record.stage_url).await?;
        let format = self.file_format(&copy).await?;
        let Some(layout) = Layout::new(&copy, &format, bench.generator) else {
            let kind = option(&format, "TYPE").unwrap_or_default();
            return Ok(Err(format!("no {kind} file can be made up")));
        };
        let Some(names) = FileNames::for_pipe(&copy) else {
            return Ok(Err("no names were found that fit its path and PATTERN".to_owned()));
        };
        let plain_format = layout.plain_format();
        let supply = Supply { stage: copy.stage.clone(), names, layout };
        let why = match self.try_pipe(bench, name, &record.ddl, supply.clone()).await? {
            Ok(supply) => return Ok(Ok(supply)),
            Err(why) => why,
        };
        let Some(layout) = Layout::new(&copy, plain_format, bench.generator) else {
            return Ok(Err(why));
        };
        let ddl = auto_ingesting(name, &copy.reading(plain_format));
        let tried = self.try_pipe(bench, name, &ddl, Supply { layout, ..supply }).await?;
        if tried.is_ok() {
            let detail = format!(
                "{why}; it kept its columns, select list, path and pattern, with {plain_format} \
                 and AUTO_INGEST as its only settings"
            );
            self.gaps.push(Gap::new(format!("the settings of the pipe {name}"), detail));
        }
        Ok(tried)
    }

    /// A pipe of the same name that loads plain CSV from a stage of its own.
    async fn stand_in(
        &mut self,
        bench: &mut PipeTester<'_>,
        record: &PipeRecord,
        why: &str,
    ) -> Result<Supply> {
        let (name, real, generator) = (record.name(), record.copy()?, bench.generator);
        let stage = name.with_suffix("_STAND_IN");
        self.stage(&stage, &format!("s3://stand-in/{}/", bench.last_file)).await?;
        let definition = format!(
            "COPY INTO {} ({}) FROM (SELECT {} FROM @{stage})",
            bench.table,
            list(generator.filled().map(|column| &column.name)),
            list(layout::select_list(generator.filled(), real.file_name_column().as_ref())),
        );
        let failed = |cause: &str| {
            Error::other(format!(
                "the sandbox can run neither {name} ({why}) nor a stand-in for it ({cause})"
            ))
            .with_hint("try the plan on a clone in your account instead")
        };
        let supply = CopyStatement::parse(&definition, name).and_then(|copy| {
            let (names, layout) = (FileNames::for_pipe(&copy)?, Layout::new(&copy, "", generator)?);
            Some(Supply { stage, names, layout })
        });
        let supply = supply.ok_or_else(|| failed("its COPY cannot be read"))?;
        let tried = self.try_pipe(bench, name, &auto_ingesting(name, &definition), supply).await?;
        let detail = format!("{why}; a pipe that loads plain CSV stood in");
        self.gaps.push(Gap::new(format!("the pipe {name}"), detail).leaving_untested(Promise::P1));
        tried.map_err(|cause| failed(&cause))
    }

    async fn try_pipe(
        &self,
        bench: &mut PipeTester<'_>,
        name: &ObjectName,
        ddl: &str,
        supply: Supply,
    ) -> Result<Tried> {
        let tried = match self.attempt(self.owner(), name, ddl).await? {
            Some(why) => Err(why),
            None => self.try_loading(bench, supply).await?,
        };
        if tried.is_err() {
            self.run(&format!("DROP PIPE IF EXISTS {name}")).await?;
        }
        Ok(tried)
    }

    async fn try_loading(&self, bench: &mut PipeTester<'_>, supply: Supply) -> Result<Tried> {
        let before = Loaded::read(&self.site, bench.table, None).await?;
        bench.last_file += 1;
        let file = supply.stage(&self.site, bench.last_file, None)?;
        let after = Loaded::read(&self.site, bench.table, None).await?;
        fs::remove_file(file).map_err(no_room)?;
        Ok(match after {
            _ if after == before.plus(1) => Ok(supply),
            _ if after == before => Err("it did not load a made-up file".to_owned()),
            _ => Err("another pipe loads its made-up files too".to_owned()),
        })
    }

    async fn stage(&mut self, name: &ObjectName, url: &str) -> Result<()> {
        self.make_room(self.owner(), name).await?;
        let create = format!("CREATE STAGE IF NOT EXISTS {name}");
        let located = format!("{create} URL = {}", literal(url));
        if !url.is_empty()
            && let Some(why) = self.attempt(self.owner(), name, &located).await?
        {
            let detail = format!("{why}; an internal stage stood in");
            self.gaps.push(Gap::new(format!("the stage {name}"), detail));
        }
        Ok(self.site.change_as(self.owner(), name, &create).await.map(drop)?)
    }

    /// The options of the file format that `copy` reads. A named one is copied, if it can be.
    async fn file_format(&mut self, copy: &CopyStatement) -> Result<String> {
        let inline = copy.file_format();
        let named = ["FORMAT_NAME", "FILE_FORMAT"].iter().find_map(|key| option(inline, key));
        let Some(name) = named.and_then(|name| name.parse::<ObjectName>().ok()) else {
            return Ok(inline.to_owned());
        };
        self.make_room(self.owner(), &name).await?;
        let (ddl, refusal) = match answer(catalog::ddl(self.real, "FILE_FORMAT", &name).await)? {
            Ok(ddl) => {
                let refusal = self.attempt(self.owner(), &name, &ddl).await?;
                (ddl, refusal)
            }
            Err(why) => (String::new(), Some(why)),
        };
        self.gaps.extend(refusal.map(|why| Gap::new(format!("the file format {name}"), why)));
        Ok(ddl)
    }

    async fn set_parameters(&mut self, record: &PipeRecord) -> Result<()> {
        let name = record.name();
        for (key, value) in &record.parameters {
            let sql = format!("ALTER PIPE {name} SET {key} = {}", literal(value));
            let refusal = self.attempt(self.owner(), name, &sql).await?;
            self.gaps.extend(refusal.map(|why| Gap::new(format!("{key} on {name}"), why)));
        }
        Ok(())
    }
}

fn auto_ingesting(name: &ObjectName, copy: &impl std::fmt::Display) -> String {
    format!("CREATE OR REPLACE PIPE {name} AUTO_INGEST = TRUE AS {copy}")
}
