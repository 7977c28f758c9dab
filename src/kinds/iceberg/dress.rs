//! A native table's replica in a scratch schema, and what its conversion relies on that Snowflake
//! does not document.

use serde::Deserialize;
use serde_json::Value;

use super::Baseline;
use super::plan::IcebergPlan;
use super::rehearsal::source;
use super::types::Mapping;
use crate::catalog::{self, Kind, text};
use crate::error::Result;
use crate::plan::Expression;
use crate::rehearse::dress::{Behaviour, DressReplica, ReplicaBuilder, Scratch};
use crate::rehearse::replica::RowGenerator;
use crate::warehouse::{Ident, ObjectName, list, literal};

pub async fn build(mut builder: ReplicaBuilder<'_>, baseline: &Value) -> Result<DressReplica> {
    let (plan, Baseline { shape, dependants, .. }): (&IcebergPlan, _) =
        (builder.file.plan_as(), Baseline::deserialize(baseline)?);
    let (table, metadata) = (builder.name(), &shape.metadata);
    let storage = Storage { volume: shape.external_volume.clone(), version: plan.version };
    builder
        .behaviours
        .extend(storage.behaviours(&Mapping::of_supported(&metadata.columns, plan.version)));
    builder.amend("external_volume", shape.external_volume.to_string());
    builder.omit("base_location", "Snowflake chose another folder for the replica's files");

    let columns = builder.table(&table, &source(&shape)).await?;
    let key = metadata.primary_key().iter().map(Expression::column).collect();
    let generator = RowGenerator { columns, key, left_alone: Vec::new(), file: None };
    builder.make_up_rows(&table, &generator).await?;
    builder.pipes(&shape.pipes, &table, &generator).await?;
    builder.governance((Kind::Table, &table), &metadata.protection()).await?;
    builder.cluster_by(&table, metadata.cluster_by.as_deref()).await?;
    for (task, number) in shape.tasks.iter().zip(1..) {
        builder
            .task(&format!("TASK{number}"), task, &format!("DELETE FROM {table} WHERE FALSE"))
            .await?;
    }
    builder.dependants(&dependants, &[]).await?;
    let file = builder.plan().await?;
    let promises = Box::new(file.plan_as::<IcebergPlan>().clone());
    Ok(builder.finish(file, promises))
}

#[derive(Clone)]
struct Storage {
    volume: Ident,
    version: u8,
}

impl Storage {
    fn behaviours(&self, mappings: &[Mapping]) -> Vec<Behaviour> {
        let mut all = vec![
            self.behaviour(
                "iceberg_rename_keeps_creation_time",
                "an Iceberg table keeps its creation time when it is renamed",
                "A INT",
                async |scratch, _| scratch.rename_keeping_its_creation_time("ICEBERG TABLE").await,
            ),
            self.behaviour(
                "write_moves_last_commit",
                "every write to an Iceberg table moves its last commit time",
                "A INT",
                a_write_shows,
            ),
        ];
        if mappings.iter().any(|it| it.column.is_a_timestamp()) {
            all.push(self.behaviour(
                "microseconds_are_kept",
                "an Iceberg table keeps a time's microseconds, and rounds none",
                "A TIMESTAMP_NTZ(6)",
                microseconds_are_kept,
            ));
        }
        if mappings.iter().any(Mapping::becomes_text) {
            all.push(self.behaviour(
                "json_survives_text",
                "a VARIANT that is stored as JSON text reads back as it was",
                "A VARCHAR",
                json_survives,
            ));
        }
        if self.version < 3 && mappings.iter().any(|it| it.column.default.is_some()) {
            all.push(self.behaviour(
                "default_reads_back",
                "a timestamp's default is taken with a cast, and reads back",
                "A TIMESTAMP_LTZ(6) DEFAULT CAST(CURRENT_TIMESTAMP() AS TIMESTAMP_LTZ(6))",
                the_default_reads_back,
            ));
        }
        all
    }

    /// One whose `test` is given an empty Iceberg table of one `column`.
    fn behaviour(
        &self,
        id: &'static str,
        claim: &'static str,
        column: &'static str,
        test: impl AsyncFnOnce(&Scratch, &ObjectName) -> Result<()> + 'static,
    ) -> Behaviour {
        let (volume, version) = (literal(&self.volume), self.version);
        Behaviour::new(id, claim, async move |scratch| {
            let table = scratch.name("T");
            let sql = format!(
                "CREATE ICEBERG TABLE {table} ({column}) EXTERNAL_VOLUME = {volume} \
                 CATALOG = 'SNOWFLAKE' ICEBERG_VERSION = {version}"
            );
            scratch.run(&sql).await?;
            test(scratch, &table).await
        })
    }
}

/// That is how a finished fill, and a write by someone else, are told.
async fn a_write_shows(scratch: &Scratch, table: &ObjectName) -> Result<()> {
    let mut tokens = vec![catalog::last_change(scratch.client(), table).await?];
    for write in
        [format!("INSERT OVERWRITE INTO {table} SELECT 1"), format!("UPDATE {table} SET A = 2")]
    {
        scratch.run(&write).await?;
        tokens.push(catalog::last_change(scratch.client(), table).await?);
    }
    tokens.dedup();
    Behaviour::expect(tokens.len(), 3)
}

async fn microseconds_are_kept(scratch: &Scratch, table: &ObjectName) -> Result<()> {
    let time = "'2001-02-03 04:05:06.123456789'::TIMESTAMP_NTZ";
    let cut = format!("CAST(DATE_TRUNC(MICROSECOND, {time}) AS TIMESTAMP_NTZ(6))");
    scratch.run(&format!("INSERT INTO {table} SELECT {cut}")).await?;
    let fraction = scratch.lines(&format!("SELECT DATE_PART(NANOSECOND, A) FROM {table}")).await?;
    Behaviour::expect(fraction, ["123456000"])
}

async fn json_survives(scratch: &Scratch, table: &ObjectName) -> Result<()> {
    let value = r#"PARSE_JSON('{"b": [1.5, null, "é"], "a": 12345678901234567890}')"#;
    scratch.run(&format!("INSERT INTO {table} SELECT TO_JSON({value})")).await?;
    let same =
        format!("SELECT COUNT(*) FROM {table} WHERE TO_JSON(PARSE_JSON(A)) = TO_JSON({value})");
    Behaviour::expect(scratch.lines(&same).await?, ["1"])
}

async fn the_default_reads_back(scratch: &Scratch, table: &ObjectName) -> Result<()> {
    let columns = catalog::columns(scratch.client(), Kind::IcebergTable, table).await?;
    let defaults = columns.iter().filter_map(|column| column.default.as_deref());
    Behaviour::expect(list(defaults.map(text::gist)), "CURRENT_TIMESTAMP")
}
