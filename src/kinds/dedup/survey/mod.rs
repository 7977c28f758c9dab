//! Reads a table and all around it, to decide whether it can be migrated and to take its baseline.

mod access;
mod columns;
mod existing_view;
mod forecast;
mod governance;
mod neighbours;
mod other_tasks;
mod rollback;
mod switch;
mod task;
mod v1;
mod way_back;

pub use self::task::other_work_of;
use super::baseline::{Baseline, Shape};
use super::dependants::Neighbours;
use super::governance::Governance;
use super::legacy::LegacyTable;
use super::plan::DedupPlan;
use super::{Dedup, Migration, Names};
use crate::catalog::{self, Grantee, Kind, Object, Scope, Users};
use crate::error::Result;
use crate::survey::Assessment;
use crate::warehouse::{Client, ObjectName, list};

type Survey<'a> = crate::survey::Survey<'a, DedupPlan>;

/// Leaves the session acting as the plan's owner, if it can.
pub async fn assess(client: &Client, plan: &DedupPlan) -> Result<Assessment<Baseline>> {
    let mut survey = Survey::new(client, plan);
    client.set_only_looking(true);
    let is_owner = survey.become_the_owner().await?;
    let read = client.with_every_role(survey.read()).await;
    let baseline = survey.attempt("table", &format!("reading {}", plan.table), read)?.flatten();
    if let Some(baseline) = baseline.as_ref().filter(|_| is_owner) {
        let tested = survey.test_access(baseline).await;
        survey.attempt("privileges", "testing the owner's privileges", tested)?;
        survey.open_the_legacy_table(&baseline.shape).await?;
        survey.compile_the_reads().await?;
        survey.forecast(baseline).await?;
    }
    client.set_only_looking(false);
    Ok(survey.conclude(baseline))
}

/// Fails if the cutover would break something that has come to use the table since the baseline.
pub async fn refuse_new_hazards(client: &Client, migration: &Migration) -> Result<()> {
    let (plan, shape) = (&migration.plan, &migration.baseline.shape);
    let (mut survey, users) =
        (Survey::new(client, plan), Users::read(client, &plan.table.database).await?);
    survey.refuse_strangers(migration, &users).await?;
    survey.refuse_newcomers(migration, &users).await?;
    let mut expected = vec![(Kind::Table, &shape.source.name, shape.governance.table.clone())];
    expected.extend(
        shape.view.iter().map(|_| (Kind::View, &plan.table, shape.governance.view.clone())),
    );
    survey.refuse_other_protection(migration, &expected).await?;
    survey.require_no_refusal()
}

impl Survey<'_> {
    /// The names whose other users the cutover would disturb.
    fn affected(&self, source: &Object) -> Vec<ObjectName> {
        let mut names = vec![self.plan.table.clone(), source.name.clone()];
        names.dedup();
        names
    }

    async fn read(&mut self) -> Result<Option<Baseline>> {
        let (client, plan) = (self.client, self.plan);
        let taken_at = self.start_the_clock().await?;
        if self.refuse_another_migrations_view().await? {
            return Ok(None);
        }
        let Some(source) = self.find_source().await? else { return Ok(None) };
        let Some(table) =
            catalog::table(client, &source.name).await?.filter(|table| table.ordinary)
        else {
            self.refuse(
                "table",
                format!(
                    "{} is not an ordinary table, and `kind: dedup` migrates no other",
                    source.name
                ),
            );
            return Ok(None);
        };
        self.require_time_travel(&source.name, &table);
        let columns = catalog::columns(client, Kind::Table, &source.name).await?;
        let keys = catalog::keys(client, &source.name).await?;
        let view = if source.name == plan.table {
            None
        } else {
            Some(self.existing_view(&columns).await?)
        };
        let mut shape = Shape {
            transient: table.transient,
            change_tracking: table.change_tracking,
            row_timestamps: table.row_timestamps,
            grants: self.grants_on(Kind::Table, &source.name).await?,
            future_grants: catalog::future_grants(client, &source.name).await?,
            key: self.choose_key(&columns, &keys),
            readers: Vec::new(),
            task: None,
            stream: None,
            procedure: None,
            pipes: Vec::new(),
            cluster_by: table.cluster_by.clone(),
            governance: Governance::default(),
            is_shared: false,
            source,
            columns,
            keys,
            view,
        };
        shape.readers = self.choose_readers(&shape.reader_grants()).await?;
        self.judge_columns(&shape).await?;
        self.refuse_to_rename_clustering_columns(table.cluster_by.as_deref().unwrap_or_default());
        self.require_native_tables_by_default().await?;
        self.warn_of_metric_functions(&shape.source.name, "stay on the raw table").await?;

        shape.governance = self.read_governance(&shape).await?;
        let mut baseline = Baseline {
            taken_at,
            rows: table.rows,
            bytes: table.bytes,
            pipe_health: Vec::new(),
            retirees: Some(self.look_for_retirees().await?),
            v1_deletes: false,
            unlike_v1: Vec::new(),
            shows_refresh_times: false,
            neighbours: Neighbours::default(),
            is_search_optimized: table.search_optimization,
            descent: None,
            amendment: None,
            pipes_watched_since: Vec::new(),
            shape,
        };
        let users = Users::read(client, &plan.table.database).await;
        let users = self.attempt("dependents", "looking for what else uses the table", users)?;
        if let Some(users) = &users {
            self.record_users(&mut baseline, users).await?;
        }
        self.warn_of_writers(&baseline.shape);
        self.warn_of_the_flag(&baseline.shape, baseline.v1_deletes);
        baseline.shows_refresh_times = self.can_show_refresh_times(&baseline.shape);
        let migration = Dedup::unstarted(plan, baseline.clone())?;
        if let Some(users) = &users {
            self.refuse_strangers(&migration, users).await?;
        }
        self.judge_policies(&migration).await?;
        Ok(Some(baseline))
    }

    pub fn require_time_travel(&mut self, name: &ObjectName, table: &catalog::Table) {
        if table.retention_days == 0 {
            let fix = format!("ALTER TABLE {name} SET DATA_RETENTION_TIME_IN_DAYS = 1");
            let text = format!(
                "the table's retention is zero, and validation needs time travel; run `{fix}`"
            );
            self.refuse("retention", text);
        }
    }

    async fn record_users(&mut self, baseline: &mut Baseline, users: &Users) -> Result<()> {
        let shape = &mut baseline.shape;
        self.record_v1(shape, users).await?;
        baseline.pipe_health = self.record_pipes(shape, users).await?;
        baseline.v1_deletes = self.v1_deletes(shape, users);
        if baseline.v1_deletes {
            baseline.unlike_v1 = self.compare_with_v1s_code(shape, users);
        }
        baseline.neighbours = self.record_neighbours(shape, users).await?;
        self.warn_of_staleness(shape, users, baseline.taken_at);
        Ok(())
    }

    /// Finds the table that holds the rows, and refuses reserved names that are taken.
    async fn find_source(&mut self) -> Result<Option<Object>> {
        let names = Names::of(self.plan);
        let family = catalog::objects(self.client, Scope::Family(&names.table)).await?;
        let find = |name: &ObjectName| family.iter().find(|object| object.name == *name);
        let source = match (find(&names.table), find(&names.raw)) {
            (Some(view), Some(raw)) if view.kind == Kind::View => Some(raw),
            (Some(view), None) if view.kind == Kind::View => {
                self.refuse(
                    "table",
                    format!(
                        "{} is a view, and there is no {} below it to migrate",
                        names.table, names.raw.name
                    ),
                );
                None
            }
            (None, _) => {
                self.refuse(
                    "table",
                    format!("{} does not exist, or none of your roles can see it", names.table),
                );
                None
            }
            (table, _) => table,
        };
        for name in &names.internal() {
            if let Some(object) = find(name).filter(|object| Some(*object) != source) {
                self.refuse("names", format!("the migration needs the name {name}, which is taken by {object}; rename or drop that"));
            }
        }
        Ok(source.cloned())
    }

    /// A check that cannot run must be found before the cutover.
    pub async fn open_the_legacy_table(&mut self, shape: &Shape) -> Result<()> {
        let (client, plan) = (self.client, self.plan);
        if let Some(legacy) = &plan.dedup.legacy {
            let opened = LegacyTable::open(client, plan, legacy, shape).await;
            self.attempt("legacy", &format!("reading {}", legacy.table), opened)?;
        }
        Ok(())
    }

    fn warn_of_writers(&mut self, shape: &Shape) {
        let writing = shape.grants.others.iter().filter(|grant| grant.is_for_writing());
        let mut writers: Vec<&Grantee> = writing.map(|grant| &grant.grantee).collect();
        writers.dedup();
        if shape.view.is_none() && !writers.is_empty() {
            let (writers, raw) = (list(writers), Names::of(self.plan).raw);
            self.warn(
                "writers",
                format!(
                    "{writers} can write to the table and would be writing to a view; they keep \
                     their rights on {raw}, so point them there"
                ),
            );
        }
    }
}
