//! A V1 table's replica in a scratch schema. One statement that follows the plan stands in for V1.

use serde::Deserialize;
use serde_json::Value;

use super::plan::DedupPlan;
use super::rehearsal::{Flags, deduplication, generator, source};
use super::{Baseline, Dedup, Migration, names_of};
use crate::error::Result;
use crate::rehearse::dress::{DressReplica, ReplicaBuilder};
use crate::warehouse::{ObjectName, list, literal};

pub async fn build(mut builder: ReplicaBuilder<'_>, baseline: &Value) -> Result<DressReplica> {
    let plan: &DedupPlan = builder.file.plan_as();
    let real = Dedup::unstarted(plan, Baseline::deserialize(baseline)?)?;
    let shape = &real.baseline.shape;
    builder.behaviours.extend(real.behaviours());
    builder.omit("legacy", "the legacy table was not copied, so the check `legacy` was not run");
    builder.omit("retire_also", "those tables were not copied, so `retire` did not drop them");

    let table = builder.name().with_suffix(if shape.view.is_some() { "_RAW" } else { "" });
    let generator = generator(plan, shape, builder.table(&table, &source(shape)).await?);
    builder.cluster_by(&table, shape.cluster_by.as_deref()).await?;
    if let Some(view) = &shape.view {
        let filter = real.existing_filter(&plan.dedup.columns.duplicate_flag).unwrap_or_default();
        let columns = list(names_of(&view.columns));
        builder.view(view, &format!("SELECT {columns} FROM {table}{filter}")).await?;
    }
    builder.make_up_rows(&table, &generator).await?;
    builder.pipes(&shape.pipes, &table, &generator).await?;
    real.stand_in_for_v1(&mut builder, &table).await?;
    let name = builder.name();
    for (holder, own) in shape.governance.by_holder(&table, &name) {
        builder.governance(holder, own).await?;
    }
    real.stand_in_for_neighbours(&mut builder, &table).await?;

    let file = builder.plan().await?;
    let flags = Flags::new(file.plan_as(), shape, table);
    Ok(builder.finish(file, Box::new(flags)))
}

impl Migration {
    /// Makes a task, a procedure and a stream where V1 has them, and names them in the plan.
    async fn stand_in_for_v1(
        &self,
        builder: &mut ReplicaBuilder<'_>,
        table: &ObjectName,
    ) -> Result<()> {
        let (shape, scratch) = (&self.baseline.shape, builder.scratch);
        let mut body = self.deduplicate(table);
        builder.upkeep = Some(body.clone());
        let mut parts = serde_yaml::Mapping::new();
        if shape.stream.is_some() {
            let stream = scratch.name("STREAM");
            scratch
                .run(&format!("CREATE STREAM {stream} ON TABLE {table} APPEND_ONLY = TRUE"))
                .await?;
            parts.insert("stream".into(), stream.to_string().into());
        }
        if shape.procedure.is_some() {
            let procedure = format!("{}()", scratch.name("PROCEDURE"));
            let code = literal(format!("BEGIN {body}; RETURN 'done'; END"));
            scratch
                .run(&format!(
                    "CREATE PROCEDURE {procedure} RETURNS VARCHAR LANGUAGE SQL AS {code}"
                ))
                .await?;
            body = format!("CALL {procedure}");
            parts.insert("procedure".into(), procedure.into());
        }
        if let Some(task) = &shape.task {
            let stand_in = builder.task("TASK", task, &body).await?;
            if self.neighbours().v1_code.is_some() {
                builder.successor(&stand_in, task).await?;
            }
            parts.insert("task".into(), stand_in.to_string().into());
        }
        builder.amend("v1", parts);
        Ok(())
    }

    async fn stand_in_for_neighbours(
        &self,
        builder: &mut ReplicaBuilder<'_>,
        table: &ObjectName,
    ) -> Result<()> {
        let (neighbours, mut purges) = (self.neighbours(), Vec::new());
        if !neighbours.streams.is_empty() {
            let stream = builder.scratch.name("OTHER_STREAM");
            let sql = format!("CREATE STREAM {stream} ON TABLE {table} APPEND_ONLY = TRUE");
            builder.optional("other teams' streams", &[sql]).await?;
        }
        if let Some(purge) = neighbours.purges.first() {
            let body = format!("DELETE FROM {table} WHERE FALSE");
            purges.push(builder.task("PURGE", &purge.task, &body).await?);
        }
        builder.dependants(&neighbours.dependants, &purges).await
    }

    fn deduplicate(&self, table: &ObjectName) -> String {
        let is_a_loser = format!("{} > 1{}", self.rank(""), self.or_is_a_delete());
        let flag = self.flag().map(|flag| &flag.name);
        deduplication(table, flag, &self.row_identity(), &is_a_loser)
    }
}
