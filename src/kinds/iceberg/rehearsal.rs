//! A native table's replica, and how the promises read for a conversion.

use async_trait::async_trait;
use serde_json::Value;

use super::baseline::Shape;
use super::plan::IcebergPlan;
use super::survey::{MANAGED_STORAGE, assess};
use super::{Baseline, Mapping, check};
use crate::catalog::{self, Column, Kind, Scope};
use crate::contract::PlanFile;
use crate::error::Result;
use crate::journal::{Check, Phase};
use crate::plan::Expression;
use crate::rehearse::dress::{DressReplica, ReplicaBuilder};
use crate::rehearse::replica::{Replicator, RowGenerator, Source};
use crate::rehearse::{Gap, KindPromises, Promise, Rehearsable, Replica, cleared};
use crate::warehouse::{Client, ObjectName};

pub struct Rehearsal;

#[async_trait(?Send)]
impl Rehearsable for Rehearsal {
    async fn replicate(
        &self,
        real: &Client,
        file: &PlanFile,
        rows: Option<u32>,
    ) -> Result<Replica> {
        let plan: &IcebergPlan = file.plan_as();
        let (Baseline { shape, rows: size, dependants, .. }, closed_window) =
            cleared(assess(real, plan, false).await?)?;
        let (table, metadata) = (&plan.table, &shape.metadata);
        let mut replicator = Replicator::new(real, file, size).await?;
        replicator.gaps.extend(closed_window);
        let unkeyed = Gap::new("deduplication", "a conversion has none");
        replicator.gaps.push(unkeyed.leaving_untested(Promise::P3));
        if !plan.promotes() {
            let unswitched = Gap::new("the switch", "readers stay on the native table");
            replicator.gaps.push(unswitched.leaving_untested(Promise::P10));
        }
        replicator.amend("external_volume", shape.external_volume.to_string());
        if shape.external_volume.as_str() != MANAGED_STORAGE {
            replicator.volume(&shape.external_volume).await?;
        }

        let key = Vec::from_iter(metadata.primary_key().iter().map(Expression::column));
        let all = Vec::from_iter(metadata.columns.iter().map(|it| Expression::column(&it.name)));
        let sample = rows.map(|rows| (rows, if key.is_empty() { &all[..] } else { &key[..] }));
        let columns = replicator.table(&source(&shape), sample).await?;
        let generator = RowGenerator { columns, key, left_alone: Vec::new(), file: None };
        if rows.is_none() {
            replicator.make_up_rows(table, &generator).await?;
        }
        let feeds = replicator.pipes(&shape.pipes, table, &generator).await?;
        replicator.cluster_by(table, metadata.cluster_by.as_deref()).await?;
        replicator.idle_writers(&shape.tasks, table).await?;
        replicator.governance((Kind::Table, table), &metadata.protection()).await?;
        replicator.dependants(&dependants).await?;
        replicator.finish(&shape.readers, &shape.future_grants, feeds, Box::new(plan.clone())).await
    }

    async fn dress(&self, builder: ReplicaBuilder<'_>, baseline: &Value) -> Result<DressReplica> {
        super::dress::build(builder, baseline).await
    }
}

pub fn source(Shape { source, metadata, .. }: &Shape) -> Source<'_> {
    Source {
        object: source,
        kind: "TABLE",
        columns: &metadata.columns,
        keys: &metadata.keys,
        grants: &metadata.grants,
        change_tracking: false,
        row_timestamps: false,
    }
}

#[async_trait]
impl KindPromises for IcebergPlan {
    fn loaded_table(&self, _: Phase) -> ObjectName {
        self.table.clone()
    }

    fn break_a_check(&self) -> (String, Check) {
        let (suffix, check) = match self.promotes() {
            true => ("_NATIVE", check::RECONCILIATION),
            false => ("_ICEBERG", check::COMPANION),
        };
        (format!("TRUNCATE TABLE {}", self.table.with_suffix(suffix)), check)
    }

    async fn has_switched(&self, admin: &Client) -> Result<bool> {
        let holder = catalog::objects(admin, Scope::Named(&self.table)).await?.pop();
        Ok(holder.is_some_and(|object| object.kind == Kind::IcebergTable))
    }

    fn proof(&self) -> &'static [Check] {
        &[Check::ROW_COUNT, Check::UNIQUE_KEYS, Check::COLUMNS, Check::DIFFERENCE]
    }

    fn lasting_type(&self, column: &Column) -> String {
        Mapping::of(column, self.version).map_or_else(|| column.data_type.clone(), |it| it.target)
    }

    fn hides_its_objects(&self) -> bool {
        false
    }

    fn waived_at_sign_off(&self) -> Option<Check> {
        Some(check::WRITTEN)
    }
}
