//! What has happened since an amendment's baseline that its switch, or its rollback, would harm.

use super::Survey;
use super::rebuild::threats;
use crate::catalog::{self, Kind, Policy, Users};
use crate::engine::{Context, Step, WayBack};
use crate::error::Result;
use crate::journal::Phase;
use crate::kinds::dedup::amendment::Amendment;
use crate::kinds::dedup::amendment::phases::NEW_VIEW;
use crate::kinds::dedup::amendment::steps::Identify;
use crate::kinds::dedup::mechanism::Shield;
use crate::kinds::dedup::schema::ColumnChange;
use crate::kinds::dedup::steps::name::ViewSource;
use crate::kinds::dedup::{Migration, names_of, phase};
use crate::steps::governance::Protection;
use crate::steps::refresh;
use crate::survey::Needs;
use crate::warehouse::Client;

impl Amendment {
    pub async fn refuse_what_the_switch_would_harm(&self, client: &Client) -> Result<()> {
        let (Self { old, new, record }, mut survey) = (self, Survey::new(client, &self.new.plan));
        let (name, raw, shape) = (&new.names.table, &new.names.raw, &new.baseline.shape);
        let changes = new.column_changes(&new.raw_columns(client).await?);
        for change in changes.iter().filter(|it| !matches!(it, ColumnChange::Added(_))) {
            survey.refuse("columns", format!("{change}; roll back, and apply the plan again"));
        }
        let mut found = survey.protections(&[(Kind::Table, raw), (Kind::View, name)]).await?;
        let [of_the_view, of_the_table] = [(); 2].map(|()| found.pop().unwrap_or_default());
        let of_the_table = of_the_table.limited_to(&names_of(&shape.columns));
        survey.refuse_other_policies(raw, &shape.governance.table, &of_the_table);
        survey.refuse_changes_to_the_view(&record.old_protection, &of_the_view);
        survey.refuse_to_lose_policies(old, shape).await?;
        survey.shares_of(Kind::View, name, new.has_secure_views()).await?;
        let users = Users::followers(client).await?;
        survey.refuse_new_copies(new, &users).await?;
        survey.refuse_streams_on_the_view(&users);
        survey.require_no_refusal()
    }

    pub async fn look_at_the_way_back(&self, cx: Context<'_>) -> Result<WayBack> {
        let (mut way_back, mut survey) =
            (WayBack::default(), Survey::new(cx.client, &self.new.plan));
        if !cx.replay.reached().has_begun(phase::RAW) {
            return Ok(way_back);
        }
        let names = [self.new.internals().names, vec![self.new.names.table.clone()]].concat();
        let identify = Identify { amendment: self.clone(), phase: Phase::RollingBack };
        // Only objects that have been identified can be examined more closely.
        if survey.require_control_of(&names).await?
            && way_back.attempt(identify.probe(cx).await)?.is_some()
        {
            survey.look_back(self).await?;
        }
        survey.report_to(&mut way_back);
        Ok(way_back)
    }

    pub async fn refuse_what_going_back_would_harm(&self, client: &Client) -> Result<()> {
        let mut survey = Survey::new(client, &self.new.plan);
        survey.look_back(self).await?;
        survey.require_no_refusal()
    }
}

impl Survey<'_> {
    async fn look_back(&mut self, amendment: &Amendment) -> Result<()> {
        let (client, Amendment { old, new, record }) = (self.client, amendment);
        let mut needs = Needs::of(self.plan);
        if !amendment.rebuilds() {
            needs.add_to_refresh_as(record.amends.schedule.as_ref());
            return self.require(needs).await;
        }
        let users = client.with_every_role(Users::read(client, &new.names.table.database)).await?;
        let tasks = record.tasks.iter().map(|it| it.task.name.clone());
        let ours = new.internals().names.into_iter().chain(tasks).chain([new.names.table.clone()]);
        self.look_at_the_users_of(&new.names.stored(), &users, &Vec::from_iter(ours)).await?;
        if new.holder(client).await? != NEW_VIEW {
            return Ok(());
        }
        for column in old.lost_columns(client).await? {
            let text = format!(
                "the old view needs {column}, which {} has lost; put it back",
                old.names.raw
            );
            self.refuse("columns", text);
        }
        if let Some(history) = old.history_table()
            && !history.exists(client).await?
        {
            let text =
                format!("{} is gone; to return to hist_live, amend the plan instead", history.name);
            self.refuse("table", text);
        }
        self.refuse_streams_on_the_view(&users);
        threats([new, old], &users).into_iter().for_each(|threat| self.warn("dependents", threat));
        client.with_every_role(self.look_at_the_protection(amendment)).await?;
        let grants = self.grants_on(Kind::View, &new.names.table).await?;
        self.require_ownership_of(vec![(&new.names.table, &grants)], &[]);
        needs.add_to_refresh_as(record.amends.schedule.as_ref());
        needs.add_to_carry(&record.old_protection);
        self.require(needs).await
    }

    /// Refuses each policy that readers meet now, and would not behind the old view.
    async fn look_at_the_protection(&mut self, amendment: &Amendment) -> Result<()> {
        let (client, Amendment { old, new, record }) = (self.client, amendment);
        let name = &new.names.table;
        let view = self.protections(&[(Kind::View, name)]).await?.pop().unwrap_or_default();
        // A column that has been put back is in none of the new objects.
        let mut put_back = catalog::policies(client, Kind::Table, &old.names.raw).await?;
        put_back.retain(|policy| policy.columns().any(|it| new.column(it).is_none()));
        let now = [view.policies, new.policies_behind_the_view(client).await?, put_back].concat();
        let then =
            [record.old_protection.policies.clone(), old.policies_behind_the_view(client).await?]
                .concat();
        let shown = names_of(old.baseline.shape.public_columns());
        let Protection { policies, tags } =
            Protection { policies: now, tags: view.tags }.limited_to(&shown);
        for policy in policies.iter().filter(|policy| !then.contains(policy)) {
            let fits = policy.columns().all(|it| old.column(it).is_some());
            let advice = match old.mechanism().shield() {
                Shield::DynamicTable if fits => {
                    format!("attach it to {} too, or take it off", old.names.dynamic_table)
                }
                Shield::RawTable => format!("attach it to {} too, or take it off", old.names.raw),
                _ => "take it off, and put it back afterwards".to_owned(),
            };
            self.refuse("policies", format!("readers would lose the {policy}; {advice}"));
        }
        let declared = new.protection_of_the_view(ViewSource::Winners).tags;
        for tag in tags.iter().filter(|tag| !declared.contains(tag)) {
            self.warn("tags", format!("{name} has gained the {tag}; set it again afterwards"));
        }
        Ok(())
    }
}

impl Migration {
    /// The policies that its view's rows have met already, or will once the dynamic table is revived.
    async fn policies_behind_the_view(&self, client: &Client) -> Result<Vec<Policy>> {
        let table = self.dynamic_table();
        Ok(match self.mechanism().shield() {
            Shield::View => Vec::new(),
            Shield::RawTable => catalog::policies(client, Kind::Table, &self.names.raw).await?,
            _ if !table.exists(client).await? || refresh::has_failed(client, &table).await? => {
                self.protection_of_the_dynamic_table().policies
            }
            _ => catalog::policies(client, Kind::DynamicTable, &table.name).await?,
        })
    }
}
