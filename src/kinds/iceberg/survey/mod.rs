//! Reads a table and all around it, to decide whether it can be converted and to take its baseline.

mod access;
mod columns;
mod dependants;
mod writers;

use super::Names;
use super::baseline::{Baseline, Companion, Profile, Shape};
use super::plan::IcebergPlan;
use super::steps::name::is_marked;
use crate::catalog::{self, Kind, Object, Scope, Users};
use crate::error::Result;
use crate::secrets::masked;
use crate::steps::governance::Metadata;
use crate::steps::{Dependants, Marker};
use crate::survey::Assessment;
use crate::warehouse::{Client, Ident};

type Survey<'a> = crate::survey::Survey<'a, IcebergPlan>;

/// Snowflake's own storage, which needs no volume and no grant.
pub const MANAGED_STORAGE: &str = "SNOWFLAKE_MANAGED";

/// Leaves the session acting as the plan's owner, if it can. With `adopts`, an Iceberg table under
/// the copy's name is taken for the copy.
pub async fn assess(
    client: &Client,
    plan: &IcebergPlan,
    adopts: bool,
) -> Result<Assessment<Baseline>> {
    let mut survey = Survey::new(client, plan);
    let is_owner = survey.become_the_owner().await?;
    let read = client.with_every_role(survey.read(adopts)).await;
    let mut baseline = survey.attempt("table", &format!("reading {}", plan.table), read)?.flatten();
    if let Some(baseline) = baseline.as_mut().filter(|_| is_owner) {
        let tested = survey.test_access(&mut baseline.shape).await;
        survey.attempt("privileges", "testing the owner's privileges", tested)?;
        let profiled = survey.profile(&baseline.shape).await;
        baseline.profile =
            survey.attempt("table", "profiling the rows", profiled)?.unwrap_or_default();
        baseline.shape.key_has_nulls = baseline.profile.null_keys > 0;
    }
    Ok(survey.conclude(baseline))
}

/// Refuses whatever has come to use the table since the baseline, and would not survive a swap.
pub async fn new_hazards<'a>(
    client: &'a Client,
    plan: &'a IcebergPlan,
    Baseline { shape, dependants, .. }: &Baseline,
) -> Result<Survey<'a>> {
    let (mut survey, users) =
        (Survey::new(client, plan), Users::read(client, &plan.table.database).await?);
    let sources = dependants.with_views(std::slice::from_ref(&plan.table));
    survey.refuse_followers(&users, &sources);
    survey.refuse_materialized_views(&users, &sources);
    survey.refuse_readers_of_other_types(shape, &users, dependants).await?;
    survey.refuse_new_pipes(shape, &users).await?;
    Ok(survey)
}

impl Survey<'_> {
    async fn read(&mut self, adopts: bool) -> Result<Option<Baseline>> {
        let (client, name) = (self.client, &self.plan.table);
        let taken_at = self.start_the_clock().await?;
        let family = catalog::objects(client, Scope::Family(name)).await?;
        let source = family.iter().find(|object| object.name == *name).cloned();
        let Some((source, table)) =
            source.zip(catalog::table(client, name).await?).filter(|(_, it)| it.ordinary)
        else {
            self.refuse(
                "table",
                format!("{name} is no ordinary native table that your roles can see"),
            );
            return Ok(None);
        };
        let properties = [
            (table.transient, "being transient"),
            (table.change_tracking, "change tracking"),
            (table.row_timestamps, "row timestamps"),
            (table.schema_evolution, "schema evolution"),
            (table.search_optimization, "search optimization"),
        ];
        let orphan = Marker::orphan(client, name).await?;
        if orphan.is_none()
            && let Some(object) = family.iter().find(|it| it.name == Marker::name(name))
        {
            self.refuse_taken(object);
        }
        let mut shape = Shape {
            ddl: masked(&catalog::ddl(client, "TABLE", name).await?),
            metadata: Metadata::read(client, name, |table| table.comment.clone()).await?,
            retention_days: table.retention_days,
            properties: properties
                .iter()
                .filter(|(on, _)| *on)
                .map(|(_, it)| (*it).to_owned())
                .collect(),
            key_has_nulls: false,
            referenced_by: catalog::referencing_tables(client, name).await?,
            future_grants: catalog::future_grants(client, name).await?,
            external_volume: self.choose_volume().await?,
            companion: self.judge_companion(&family, &source, adopts),
            readers: Vec::new(),
            tasks: Vec::new(),
            pipes: Vec::new(),
            source,
        };
        self.judge_columns(&shape);
        self.judge_governance(&shape);
        self.require_native_tables_by_default().await?;
        self.warn_of_metric_functions(name, "stay on the native table").await?;

        let (users, mut pipe_health) = (Users::read(client, &name.database).await, Vec::new());
        let mut dependants = Dependants::default();
        if let Some(users) =
            self.attempt("dependents", "looking for what else uses the table", users)?
        {
            let stopped = orphan.as_ref().map_or(&[][..], |orphan| &orphan.stopped);
            if let Some(Companion::Stale(stale)) = &shape.companion {
                self.refuse_followers(&users, std::slice::from_ref(&stale.name));
                self.refuse_materialized_views(&users, std::slice::from_ref(&stale.name));
            }
            self.record_writing_tasks(&mut shape, &users, stopped).await?;
            pipe_health = self.record_loading_pipes(&mut shape, &users, stopped).await?;
            dependants = self.record_dependants(&shape, &users).await?;
        }
        self.judge_lost_defaults(&shape)?;
        self.refuse_documents_into_text(&shape).await?;
        Ok(Some(Baseline {
            taken_at,
            writers_ran_until: orphan.map_or(taken_at, |orphan| orphan.created_on),
            rows: table.rows,
            bytes: table.bytes,
            profile: Profile::default(),
            pipe_health,
            dependants,
            shape,
        }))
    }

    fn judge_companion(
        &mut self,
        family: &[Object],
        source: &Object,
        adopts: bool,
    ) -> Option<Companion> {
        let name = Names::of(self.plan).iceberg;
        let object = family.iter().find(|object| object.name == name)?.clone();
        if object.kind == Kind::IcebergTable && adopts {
            self.warn(
                "names",
                format!("{name} is from an earlier attempt, and is promoted if it validates"),
            );
            return Some(Companion::Adopted(object));
        }
        if !is_marked(&object, source) {
            self.refuse_taken(&object);
            return None;
        }
        self.warn("names", format!("{name} is an earlier conversion's copy, and will be replaced"));
        Some(Companion::Stale(object))
    }

    fn refuse_taken(&mut self, object: &Object) {
        let text = format!(
            "the conversion needs the name {}, which is taken by {object} that is not cutover's; \
             rename or drop that",
            object.name
        );
        self.refuse("names", text);
    }

    /// Chooses the external volume. A default catalog other than Snowflake only gets a warning,
    /// since the `CREATE` names the catalog itself.
    async fn choose_volume(&mut self) -> Result<Ident> {
        let (client, table) = (self.client, &self.plan.table);
        let catalog = catalog::schema_parameter(client, table, "CATALOG").await?;
        if let Some(other) = catalog.filter(|it| !it.eq_ignore_ascii_case("snowflake")) {
            self.warn(
                "catalog",
                format!(
                    "the schema's default catalog is {other}, and the copy's will be Snowflake"
                ),
            );
        }
        let default = catalog::schema_parameter(client, table, "EXTERNAL_VOLUME").await?;
        let default = default.map(|name| name.parse().unwrap_or_else(|_| Ident::exact(name)));
        let Some(volume) = self.plan.external_volume.clone().or(default) else {
            let text = format!(
                "the schema has no default external volume; set `external_volume` in the plan \
                 ({MANAGED_STORAGE} is Snowflake's own storage), or run \
                 `ALTER DATABASE {} SET EXTERNAL_VOLUME = name`",
                table.database
            );
            self.refuse("external_volume", text);
            return Ok(Ident::exact(MANAGED_STORAGE));
        };
        if volume.as_str() == MANAGED_STORAGE && self.plan.base_location.is_some() {
            self.refuse(
                "base_location",
                "Snowflake's own storage takes none; remove it from the plan",
            );
        }
        if volume.as_str() != MANAGED_STORAGE {
            match catalog::volume_allows_writes(client, &volume).await? {
                Some(true) => {}
                Some(false) => self.refuse(
                    "external_volume",
                    format!("{volume} is read-only; set its ALLOW_WRITES"),
                ),
                None => self.refuse(
                    "external_volume",
                    format!("there is no external volume {volume} that your roles can see"),
                ),
            }
        }
        Ok(volume)
    }
}
