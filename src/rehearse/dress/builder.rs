//! Makes a table's replica in a scratch schema. Every object belongs to the plan's owner.

use std::collections::BTreeSet;

use serde_yaml::{Mapping, Value};

use super::arrivals::Feed;
use super::{Behaviour, Scratch};
use crate::catalog::{self, Column, ExistingView, Grant, Grantee, Kind, Policy, Tag};
use crate::contract::PlanFile;
use crate::error::{Error, Result};
use crate::rehearse::plan_edit::PlanEdit;
use crate::rehearse::replica::stand_ins::Holder;
use crate::rehearse::replica::statements::{
    column_definition, constant_default, create_view, first_rows,
};
use crate::rehearse::replica::{RowGenerator, Source};
use crate::rehearse::{Gap, KindPromises, answer};
use crate::steps::governance::Protection;
use crate::steps::{Dependants, ReadAttempt, TaskRecord, try_reading};
use crate::warehouse::{Ident, ObjectName, list};

/// The longest interval that Snowflake takes, so that no task of a rehearsal ever runs.
const NEVER: &str = "SCHEDULE = '11520 MINUTE'";

pub struct ReplicaBuilder<'a> {
    pub scratch: &'a Scratch,
    /// The real plan.
    pub file: &'a PlanFile,
    pub gaps: Vec<Gap>,
    /// What the plan relies on, and Snowflake does not document.
    pub behaviours: Vec<Behaviour>,
    /// A statement that does the work of the table's own automation, until that is suspended.
    pub upkeep: Option<String>,
    pub(super) feeds: Vec<Feed>,
    keys: PlanEdit,
}

pub struct DressReplica {
    pub(super) plan: PlanFile,
    pub(super) kind: Box<dyn KindPromises>,
    pub(super) gaps: Vec<Gap>,
    pub(super) behaviours: Vec<Behaviour>,
    pub(super) upkeep: Option<String>,
    pub(super) feeds: Vec<Feed>,
}

impl<'a> ReplicaBuilder<'a> {
    pub(super) fn new(scratch: &'a Scratch, file: &'a PlanFile) -> Result<Self> {
        let scale =
            Gap::new("scale", "the replica has a few made-up rows, so cost and time say nothing");
        let mut builder = Self {
            scratch,
            file,
            gaps: vec![scale],
            behaviours: vec![Behaviour::a_rename_keeps_the_creation_time()],
            upkeep: None,
            feeds: Vec::new(),
            keys: PlanEdit::for_a_replica(file)?,
        };
        builder.amend("table", builder.name().to_string());
        builder.omit("read_cost", "the plan's own reads and limit were left out");
        builder.omit("files", "the replica's stages have only its own files");
        Ok(builder)
    }

    /// What the replica has in place of the real table's name.
    pub fn name(&self) -> ObjectName {
        self.scratch.name("TABLE")
    }

    pub fn amend(&mut self, key: &str, value: impl Into<Value>) {
        self.keys.set(key, value);
    }

    /// Takes a key out of the plan, and lists that if it was there.
    pub fn omit(&mut self, key: &str, consequence: &str) {
        if self.keys.remove(key) {
            self.gaps.push(Gap::new(format!("`{key}`"), consequence));
        }
    }

    /// Runs statements until the account refuses one, and then lists `subject` as not reproduced.
    pub async fn optional(&mut self, subject: impl ToString, statements: &[String]) -> Result<()> {
        for sql in statements {
            if let Err(why) = answer(self.scratch.run(sql).await)? {
                self.gaps.push(Gap::new(subject, why));
                break;
            }
        }
        Ok(())
    }

    /// Gives the columns as the replica has them.
    pub async fn table(&mut self, name: &ObjectName, source: &Source<'_>) -> Result<Vec<Column>> {
        let definitions: Vec<_> = source.columns.iter().map(|it| self.column(it)).collect();
        for sql in source.statements(name, &definitions) {
            self.scratch.run(&sql).await?;
        }
        self.grant(format!("TABLE {name}"), &source.grants.others).await?;
        Ok(catalog::columns(self.scratch.client(), Kind::Table, name).await?)
    }

    /// A default that draws on a sequence would use up production's numbers.
    fn column(&mut self, column: &Column) -> String {
        let (default, stand_in) = match column.default.as_deref() {
            None => (String::new(), None),
            Some(real) if real.starts_with("IDENTITY") => (" AUTOINCREMENT".to_owned(), None),
            Some(_) if column.is_generated_id() => {
                (" AUTOINCREMENT".to_owned(), Some("an identity"))
            }
            Some(real) if real.to_uppercase().contains("NEXTVAL") => {
                (constant_default(column), Some("a constant"))
            }
            Some(real) => (format!(" DEFAULT {real}"), None),
        };
        self.gaps.extend(stand_in.map(|it| {
            Gap::new(
                format!("the column {}", column.name),
                format!("{it} stood in for its sequence"),
            )
        }));
        column_definition(column, &default)
    }

    pub async fn cluster_by(&mut self, table: &ObjectName, key: Option<&str>) -> Result<()> {
        let statement = key.map(|key| format!("ALTER TABLE {table} CLUSTER BY ({key})"));
        self.optional("the clustering key", statement.as_slice()).await
    }

    pub async fn view(&mut self, view: &ExistingView, query: &str) -> Result<()> {
        self.scratch.run(&create_view(&self.name(), view, query)).await?;
        self.grant(format!("VIEW {}", self.name()), &view.grants.others).await
    }

    pub async fn make_up_rows(&self, table: &ObjectName, generator: &RowGenerator) -> Result<()> {
        self.scratch.run(&first_rows(table, generator)).await
    }

    /// A task that runs `body`, in the same state as `real` and below a root if that is.
    pub async fn task(&mut self, label: &str, real: &TaskRecord, body: &str) -> Result<ObjectName> {
        let (scratch, name) = (self.scratch, self.scratch.name(label));
        let create = |name: &ObjectName, trigger: &str, body: &str| {
            format!("CREATE TASK {name} WAREHOUSE = {} {trigger} AS {body}", scratch.warehouse)
        };
        let (root, mut trigger) = (name.with_suffix("_ROOT"), NEVER.to_owned());
        if real.root.is_some() {
            scratch.run(&create(&root, NEVER, "SELECT 1")).await?;
            trigger = format!("AFTER {root}");
        }
        scratch.run(&create(&name, &trigger, body)).await?;
        let is_root_started = real.root.as_ref().is_some_and(|root| root.started);
        let started =
            [(&name, real.started), (&root, is_root_started)].into_iter().filter(|it| it.1);
        let resume: Vec<_> = started.map(|(task, _)| format!("ALTER TASK {task} RESUME")).collect();
        self.optional(format!("the state of {}", real.name), &resume).await?;
        self.gaps
            .push(Gap::new(format!("the task {}", real.name), "a stand-in ran none of its code"));
        Ok(name)
    }

    /// A task with nothing to do, after the stand-in `parent` for the running task `real`.
    pub async fn successor(&mut self, parent: &ObjectName, real: &TaskRecord) -> Result<()> {
        let (name, warehouse) = (self.scratch.name("SUCCESSOR"), &self.scratch.warehouse);
        let root = parent.with_suffix(if real.root.is_some() { "_ROOT" } else { "" });
        let mut statements = vec![
            format!("ALTER TASK {root} SUSPEND"),
            format!("CREATE TASK {name} WAREHOUSE = {warehouse} AFTER {parent} AS SELECT 1"),
            format!("ALTER TASK {name} RESUME"),
        ];
        let is_started = real.root.as_ref().is_none_or(|root| root.started);
        statements.extend(is_started.then(|| format!("ALTER TASK {root} RESUME")));
        self.optional(format!("the tasks after {}", real.name), &statements).await
    }

    /// Makes one view and one dynamic table over the replica if the table has any, and names that
    /// dynamic table and the `tasks` in the plan.
    pub async fn dependants(&mut self, real: &Dependants, tasks: &[ObjectName]) -> Result<()> {
        let (scratch, mut tables) = (self.scratch, Vec::new());
        let count = format!("AS SELECT COUNT(*) AS N FROM {}", self.name());
        if !real.views.is_empty() {
            let sql = format!("CREATE VIEW {} {count}", scratch.name("READER"));
            self.optional("the views over it", &[sql]).await?;
        }
        if !real.dynamic_tables.is_empty() {
            let (name, warehouse) = (scratch.name("DOWNSTREAM"), &scratch.warehouse);
            let options = format!("TARGET_LAG = DOWNSTREAM WAREHOUSE = {warehouse}");
            let sql = format!("CREATE DYNAMIC TABLE {name} {options} {count}");
            self.optional("the dynamic tables over it", &[sql]).await?;
            tables.push(name);
        }
        if !real.fates.is_empty() {
            self.gaps.push(Gap::new("the dependants", "a plain one of each kind stood in"));
        }
        let named = [("dynamic_tables", &tables[..]), ("tasks", tasks)].into_iter();
        let named = named.filter(|(_, names)| !names.is_empty()).map(|(key, names)| {
            (key.into(), Vec::from_iter(names.iter().map(ToString::to_string)).into())
        });
        self.amend("dependants", Mapping::from_iter(named));
        Ok(())
    }

    /// Attaches look-alikes, since a real policy or tag would gain a reference to the replica.
    pub async fn governance(
        &mut self,
        (kind, name): (Kind, &ObjectName),
        Protection { policies, tags }: &Protection,
    ) -> Result<()> {
        let (scratch, owner) = (self.scratch, std::slice::from_ref(&self.file.plan.owner));
        let holder = Holder::read(scratch.client(), kind, name).await?;
        for (policy, number) in policies.iter().zip(1..) {
            let own =
                Policy { name: scratch.name(&format!("{kind}_POLICY{number}")), ..policy.clone() };
            self.optional(format!("the {policy}"), &holder.policy(&own, owner)).await?;
        }
        for (tag, number) in tags.iter().zip(1..) {
            let own = Tag { name: scratch.name(&format!("{kind}_TAG{number}")), ..tag.clone() };
            self.optional(format!("the {tag}"), &holder.tag(&own)).await?;
        }
        if !policies.is_empty() {
            let subject = format!("the policies of the {}", kind.to_string().to_lowercase());
            self.gaps.push(Gap::new(subject, "ones that hide from all but the owner stood in"));
        }
        Ok(())
    }

    pub(super) async fn grant(&mut self, on: String, grants: &[Grant]) -> Result<()> {
        for grant @ Grant { grantee, privilege, grant_option } in grants {
            let subject = format!("the grant of {grant}");
            if !matches!(grantee, Grantee::Role(_)) {
                self.gaps.push(Gap::new(subject, "only grants to account roles are copied"));
                continue;
            }
            let option = if *grant_option { " WITH GRANT OPTION" } else { "" };
            let sql = format!("GRANT {privilege} ON {on} TO {grantee}{option}");
            self.optional(subject, &[sql]).await?;
        }
        Ok(())
    }

    /// Leaves the replica only those readers that can reach the scratch schema.
    async fn keep_able_readers(&mut self) -> Result<()> {
        let (client, name) = (self.scratch.client(), self.name());
        let kind = catalog::relation(client, &name).await?.map_or(Kind::Table, |it| it.0);
        let grants = catalog::grants_on(client, &format!("{kind} {name}"), &name.database).await?;
        let granted = grants.others.iter().filter(|grant| grant.privilege == "SELECT");
        let granted: Vec<_> = granted.filter_map(|grant| grant.grantee.as_role()).collect();
        let listed = self.file.plan.readers.iter().flatten();
        let mut unable = BTreeSet::new();
        for role in BTreeSet::from_iter(listed.clone().chain(granted.iter().copied())) {
            let can_read = match try_reading(client, role, &[&name]).await? {
                ReadAttempt::Ran { refusals } => refusals.iter().all(Option::is_none),
                ReadAttempt::Impossible(_) => false,
                ReadAttempt::TiedToTheOwner => true,
            };
            unable.extend((!can_read).then_some(role));
        }
        for role in granted.iter().filter(|role| unable.contains(*role)) {
            self.scratch.run(&format!("REVOKE SELECT ON {kind} {name} FROM ROLE {role}")).await?;
        }
        match Vec::from_iter(listed.filter(|role| !unable.contains(role)).map(Ident::to_string)) {
            none if none.is_empty() => _ = self.keys.remove("readers"),
            able => self.amend("readers", able),
        }
        if !unable.is_empty() {
            let detail = format!("they need USAGE on {} and its database", self.scratch.schema());
            self.gaps.push(Gap::new(format!("reading as {}", list(unable)), detail));
        }
        Ok(())
    }

    /// The plan for the replica, once that is made.
    pub async fn plan(&mut self) -> Result<PlanFile> {
        self.keep_able_readers().await?;
        let plan = self.keys.finish()?;
        match plan.plan.footprint().iter().find(|name| !self.scratch.owns(name)) {
            None => Ok(plan),
            Some(real) => Err(Error::other(format!(
                "the replica's plan would change {real}, so it was not run"
            ))
            .with_hint("report this as a bug")),
        }
    }

    pub fn finish(self, plan: PlanFile, kind: Box<dyn KindPromises>) -> DressReplica {
        let Self { gaps, behaviours, upkeep, feeds, .. } = self;
        DressReplica { plan, kind, gaps, behaviours, upkeep, feeds }
    }
}
