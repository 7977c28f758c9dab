//! Who holds the table's name, and the steps that point it at other rows.

use async_trait::async_trait;

use crate::catalog::{self, Scope};
use crate::engine::{Context, Probe, Step};
use crate::error::{Mismatch, Result};
use crate::journal::{StepName, named};
use crate::kinds::merge::Migration;
use crate::steps::governance::Protection;
use crate::steps::{Comments, Condition, View};
use crate::warehouse::{Client, Ident, ObjectName, list};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Holder {
    Nobody,
    /// The user's table.
    User,
    /// These three are our view, over the clone, the user's table or the dynamic table.
    Snapshot,
    Original,
    Merged,
}

impl Holder {
    /// These words are stored in the SQL of each view, and a later run knows the view by them.
    pub fn description(self) -> &'static str {
        match self {
            Self::Nobody => "nothing",
            Self::User => "the table that the baseline saw",
            Self::Snapshot => "a view of the snapshot",
            Self::Original => "a view of the original rows",
            Self::Merged => "a view of the merged rows",
        }
    }

    pub fn is_ours(self) -> bool {
        !matches!(self, Self::Nobody | Self::User)
    }
}

impl Migration {
    pub async fn holder(&self, client: &Client) -> Result<Holder> {
        let name = &self.names.table;
        let Some(object) = catalog::objects(client, Scope::Named(name)).await?.pop() else {
            return Ok(Holder::Nobody);
        };
        if self.original().is(&object) {
            return Ok(Holder::User);
        }
        let view = catalog::views(client, Scope::Named(name)).await?.pop();
        let is_marked =
            |it: &Holder| view.as_ref().is_some_and(|view| view.text.contains(&self.mark(*it)));
        let ours = [Holder::Snapshot, Holder::Original, Holder::Merged].into_iter().find(is_marked);
        let expected = "the table that the baseline saw, or this migration's view";
        ours.ok_or_else(|| Mismatch::new(name, expected, object).into())
    }

    pub fn mark(&self, view: Holder) -> String {
        format!("/* {}: {} */", self.stamp.as_str(), view.description())
    }

    /// Policies stack, and whatever the view reads has the table's own. So it gets only tags.
    pub fn protection_of_the_view(&self) -> Protection {
        let shape = self.shape();
        let tags =
            shape.protection.tags.iter().filter(|tag| !shape.masking_tags.contains(&tag.name));
        Protection { policies: Vec::new(), tags: tags.cloned().collect() }
    }

    pub fn view_statement(
        &self,
        name: &ObjectName,
        view: Holder,
        comments: &Comments,
        replaces: bool,
    ) -> String {
        let rows = match view {
            Holder::Snapshot => &self.names.snapshot,
            Holder::Merged => &self.names.dynamic_table,
            _ => &self.names.original,
        };
        let columns = list(self.shape().target.column_names());
        let query = &format!("SELECT {}\n{columns}\nFROM {rows}", self.mark(view));
        let protection = self.protection_of_the_view();
        let view = View { is_secure: self.shape().is_shared, protection, comments, query };
        if replaces { view.replace(name) } else { view.create(name) }
    }

    pub fn baseline_comments(&self) -> Comments {
        let target = &self.shape().target;
        Comments::of(target.object.comment.as_deref(), &target.columns)
    }

    pub async fn comments_on(&self, client: &Client, name: &ObjectName) -> Result<Comments> {
        self.baseline_comments().now_on(client, name, Ident::clone).await
    }
}

pub struct HeldBy(pub Migration, pub Holder);

#[async_trait]
impl Condition for HeldBy {
    async fn holds(&self, cx: Context<'_>) -> Result<bool> {
        Ok(self.0.holder(cx.client).await? == self.1)
    }
}

/// Makes the view that is about to take the table's name, with the table's present comments.
pub struct PrepareBridge(pub Migration);

#[async_trait]
impl Step for PrepareBridge {
    fn name(&self) -> StepName {
        named!("create", "create {}", self.0.names.bridge.name)
    }

    fn preview(&self) -> Vec<String> {
        vec![self.0.view_statement(
            &self.0.names.bridge,
            Holder::Snapshot,
            &self.0.baseline_comments(),
            false,
        )]
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let (client, migration, names) = (cx.client, &self.0, &self.0.names);
        let comments = migration.comments_on(client, &names.table).await?;
        let exists = migration.bridge().exists(client).await?;
        let is_ready = exists && migration.comments_on(client, &names.bridge).await? == comments;
        let statement =
            migration.view_statement(&names.bridge, Holder::Snapshot, &comments, exists);
        Ok(Probe::change((!is_ready).then_some(statement)))
    }
}

/// Replaces one of our views with the next. It does nothing unless the name has the first, so that a
/// resumed run does not undo a later step.
pub struct Show {
    pub migration: Migration,
    pub from: Holder,
    pub to: Holder,
}

impl Show {
    fn statement(&self, comments: &Comments) -> String {
        self.migration.view_statement(&self.migration.names.table, self.to, comments, true)
    }
}

#[async_trait]
impl Step for Show {
    fn name(&self) -> StepName {
        match self.to {
            Holder::Merged => named!("show_merged", "point the view at the dynamic table"),
            _ => named!("show_original", "point the view at the original rows"),
        }
    }

    fn preview(&self) -> Vec<String> {
        vec![self.statement(&self.migration.baseline_comments())]
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let migration = &self.migration;
        if migration.holder(cx.client).await? != self.from {
            return Ok(Probe::Done);
        }
        let comments = migration.comments_on(cx.client, &migration.names.table).await?;
        Ok(Probe::Change(vec![self.statement(&comments)]))
    }
}

/// Gives the table each comment that has been changed on our view, so that a rollback keeps it.
pub struct CarryCommentsBack(pub Migration);

#[async_trait]
impl Step for CarryCommentsBack {
    fn name(&self) -> StepName {
        named!("carry_comments_back", "give the table the view's comments")
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        if !self.0.holder(cx.client).await?.is_ours() {
            return Ok(Probe::Done);
        }
        let (baseline, names) = (self.0.baseline_comments(), &self.0.names);
        let changes =
            baseline.changes_to_carry(cx.client, [&names.table, &names.original], Ident::clone);
        Ok(Probe::change(changes.await?))
    }
}

/// Gives the name back to the user's table.
pub struct SwapOut(pub Migration);

#[async_trait]
impl Step for SwapOut {
    fn name(&self) -> StepName {
        named!("give_name_back", "give the name back")
    }

    fn preview(&self) -> Vec<String> {
        vec![self.0.handover().swap_out()]
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let is_ours = self.0.holder(cx.client).await?.is_ours();
        Ok(if is_ours { Probe::Change(self.preview()) } else { Probe::Done })
    }
}
