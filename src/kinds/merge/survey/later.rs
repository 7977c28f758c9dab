//! What has happened since the baseline that the cutover, or a rollback, would break or undo.

use super::Survey;
use crate::catalog::{self, Grantee, Kind, Scope, Users};
use crate::engine::{Context, Step, WayBack, unapproved};
use crate::error::Result;
use crate::journal::Phase;
use crate::kinds::merge::Migration;
use crate::kinds::merge::checks::describe;
use crate::kinds::merge::pipeline::Pipeline;
use crate::kinds::merge::steps::guards::Identify;
use crate::steps::refresh;
use crate::warehouse::{ObjectName, list};

const START_OVER: &str = "undo that, or roll back and apply the plan again";

impl Migration {
    /// Fails with all that has come up since the baseline, and that the cutover would harm.
    pub async fn refuse_what_has_come_up(&self, cx: Context<'_>) -> Result<()> {
        let (client, shape, name) = (cx.client, self.shape(), &self.names.table);
        let (mut survey, table) =
            (Survey::new(client, &self.plan), self.original().locate(client).await?);
        self.require_the_same_stream(client).await?;
        let grants = survey.grants_on(Kind::Table, &table).await?;
        if cx.replay.approval.is_some() && table == *name && grants != shape.target.grants {
            let (then, now) = (list(&shape.target.grants.others), list(&grants.others));
            return Err(unapproved(&format!("{name} granted [{then}], and now grants [{now}]")));
        }
        survey.refuse_other_columns(self, &table, START_OVER).await?;

        let users = Users::read(client, &name.database).await?;
        let pipeline =
            Pipeline::read(client, &users, (name, &shape.target.columns), self.plan.named()).await;
        if let Some(now) = survey.attempt("pipeline", "reading the task", pipeline)?
            && (&now.statement, &now.tasks_statement) != (&shape.statement, &shape.tasks_statement)
        {
            survey
                .refuse("pipeline", format!("the task's statement has been edited; {START_OVER}"));
        }
        if users.job(&shape.task.name).is_some_and(|job| job.task.started) {
            let text = format!("someone has resumed the task; run `{}`", shape.task.set(false));
            survey.refuse("tasks", text);
        }
        survey.refuse_other_users(shape, &users);
        survey.refuse_stored_copies(&self.baseline.dependants, &users, false).await?;

        let now = survey.protections(&[(Kind::Table, &table)]).await?.pop().unwrap_or_default();
        survey.refuse_other_policies(&table, &shape.protection, &now);
        let holder = if table == *name { Kind::Table } else { Kind::View };
        survey.shares_of(holder, name, shape.is_shared).await?;
        if holder == Kind::View {
            survey.look_before_the_switch(self).await?;
        }
        survey.require_no_refusal()
    }

    pub(in crate::kinds::merge) async fn look_at_the_way_back(
        &self,
        cx: Context<'_>,
    ) -> Result<WayBack> {
        let (mut way_back, mut survey) = (WayBack::default(), Survey::new(cx.client, &self.plan));
        if cx.replay.reached().phase == Phase::Baseline {
            return Ok(way_back);
        }
        let names = [self.names.internal(), vec![self.names.table.clone()]].concat();
        let identify = Identify { migration: self.clone(), phase: Phase::RollingBack };
        // Only objects that have been identified can be examined more closely.
        if survey.require_control_of(&names).await?
            && way_back.attempt(identify.probe(cx).await)?.is_some()
        {
            survey.look_back(self).await?;
            way_back.findings = self.check_the_way_back(cx).await?;
        }
        survey.report_to(&mut way_back);
        Ok(way_back)
    }

    pub async fn refuse_what_a_rollback_would_break(&self, cx: Context<'_>) -> Result<()> {
        let mut survey = Survey::new(cx.client, &self.plan);
        survey.look_back(self).await?;
        survey.require_no_refusal()
    }
}

impl Survey<'_> {
    async fn refuse_other_columns(
        &mut self,
        migration: &Migration,
        table: &ObjectName,
        advice: &str,
    ) -> Result<()> {
        let now = describe(&catalog::columns(self.client, Kind::Table, table).await?);
        let then = describe(&migration.shape().target.columns);
        if now != then {
            self.refuse(
                "columns",
                format!("{table} had the columns {then}, and now has {now}; {advice}"),
            );
        }
        Ok(())
    }

    async fn look_before_the_switch(&mut self, migration: &Migration) -> Result<()> {
        let (client, name) = (self.client, &self.plan.table);
        let (then, now) =
            (migration.protection_of_the_view(), self.protections(&[(Kind::View, name)]).await?);
        now.iter().for_each(|now| self.refuse_changes_to_the_view(&then, now));
        let built_at = refresh::read(client, &migration.dynamic_table()).await?.data_timestamp;
        if !migration.has_changes_since(client, built_at).await? {
            let text = "the dynamic table has waited longer than the landing table's retention, and could \
                        not refresh; roll back, and apply the plan again";
            self.refuse("retention", text);
        }
        Ok(())
    }

    async fn look_back(&mut self, migration: &Migration) -> Result<()> {
        let (client, shape, task) = (self.client, migration.shape(), &migration.shape().task);
        let mut needs =
            shape.needs_to_go_back(self.plan, migration.tasks_stream(client).await?.is_some());
        match client.with_every_role(catalog::tasks(client, Scope::Named(&task.name))).await?.pop()
        {
            Some(_) => needs.add_to_operate(task, &self.plan.owner),
            None => self.refuse(
                "tasks",
                format!("the task {} is gone; as its owner, run `{}`", task.name, task.ddl),
            ),
        }
        self.require(needs).await?;
        if migration.holder(client).await?.is_ours() {
            client.with_every_role(self.look_at_what_goes(migration)).await?;
        }
        if migration.merged_until(client).await?.is_some() {
            self.look_at_the_copy(migration).await?;
        }
        Ok(())
    }

    /// Looks for what would be lost with the view and the dynamic table.
    async fn look_at_what_goes(&mut self, migration: &Migration) -> Result<()> {
        let (client, names, name) = (self.client, &migration.names, &self.plan.table);
        let users = Users::read(client, &name.database).await?;
        let ours = [names.internal(), vec![name.clone()]].concat();
        self.look_at_the_users_of(&names.internal(), &users, &ours).await?;
        for stream in users.streams_on(&ours) {
            let text = format!(
                "the stream {} would not survive the rollback with its changes; drop it",
                stream.name
            );
            self.refuse("streams", text);
        }
        let grants = self.grants_on(Kind::View, name).await?;
        for grant in grants.others.iter().filter(|grant| matches!(grant.grantee, Grantee::Other(_)))
        {
            self.refuse(
                "shares",
                format!("{name} grants {grant}, which cannot be carried back; revoke that"),
            );
        }
        let mut policies = catalog::policies(client, Kind::View, name).await?;
        if migration.dynamic_table().exists(client).await? {
            policies
                .extend(catalog::policies(client, Kind::DynamicTable, &names.dynamic_table).await?);
        }
        let kept = catalog::policies(client, Kind::Table, &names.original).await?;
        for policy in policies.iter().filter(|policy| !kept.contains(policy)) {
            let text = format!(
                "{name} gives its readers the {policy}, which they would lose; attach it to {} too",
                names.original
            );
            self.refuse("policies", text);
        }
        let tags = catalog::tags(client, name).await?;
        for tag in tags.iter().filter(|tag| !migration.shape().protection.tags.contains(tag)) {
            self.warn("tags", format!("{name} has gained the {tag}; set it again afterwards"));
        }
        Ok(())
    }

    /// Looks for what would stop the dynamic table's rows from reaching the table as they are.
    async fn look_at_the_copy(&mut self, migration: &Migration) -> Result<()> {
        let (client, names) = (self.client, &migration.names);
        self.refuse_other_columns(migration, &names.original, "undo that").await?;
        let mut policies = Vec::new();
        for table in [&names.dynamic_table, &names.original] {
            policies.extend(
                client.with_every_role(catalog::policies(client, Kind::Table, table)).await?,
            );
        }
        self.require_an_exempt_owner(policies).await?;
        let columns = catalog::columns(client, Kind::Table, &names.original).await?;
        for column in columns.chunks(1) {
            if let Ok(rows @ 1..) = migration.count_forbidden_nulls(client, column).await {
                let (table, name) = (&names.original, &column[0].name);
                let text = format!(
                    "{rows} rows have no {name}; run `ALTER TABLE {table} ALTER COLUMN {name} DROP NOT NULL`"
                );
                self.refuse("columns", text);
            }
        }
        Ok(())
    }
}
