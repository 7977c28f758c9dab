//! The comments that readers see on the name, which pass to whatever takes it next.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::name::{Holder, ViewSource};
use crate::catalog::{self, Column, Kind, Scope};
use crate::engine::{Capture, Context, Probe, Replay, Step};
use crate::error::Result;
use crate::journal::{CaptureKey, StepName, named};
use crate::kinds::dedup::{Dedup, Migration};
use crate::secrets;
use crate::warehouse::{Client, Ident, ObjectName, WarehouseError, literal};

/// The key of the comments that the latest view was made with, where they are not the baseline's.
const CARRIED: CaptureKey<Comments> = named!("carried_comments", "comments on the name");

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Comments {
    pub on_the_name: Option<String>,
    /// One for each column that readers see, in their order.
    pub on_columns: Vec<(Ident, Option<String>)>,
}

impl Comments {
    /// These comments with any credentials masked, so that the journal may hold them.
    pub fn masked(&self) -> Self {
        let mask = |comment: &Option<String>| comment.as_deref().map(secrets::masked);
        Self {
            on_the_name: mask(&self.on_the_name),
            on_columns: self.on_columns.iter().map(|(name, it)| (name.clone(), mask(it))).collect(),
        }
    }
}

impl Migration {
    pub fn baseline_comments(&self) -> Comments {
        let shape = &self.baseline.shape;
        let columns = shape.public_columns().iter();
        Comments {
            on_the_name: shape.public_comment().map(str::to_owned),
            on_columns: columns.map(|it| (it.name.clone(), it.comment.clone())).collect(),
        }
    }

    /// The comments that our view should have, masked.
    pub fn carried_comments(&self, replay: &Replay) -> Result<Comments> {
        Ok(replay.captured(&CARRIED)?.unwrap_or_else(|| self.baseline_comments()).masked())
    }

    /// Runs `statement`, which makes a view with `comments`. Changed comments are journalled first.
    pub fn record_comments_then(
        &self,
        comments: &Comments,
        statement: String,
        replay: &Replay,
    ) -> Result<Probe> {
        let comments = &comments.masked();
        if *comments == self.carried_comments(replay)? {
            return Ok(Probe::Change(vec![statement]));
        }
        let summary = "a comment has changed since the baseline, and is carried over".to_owned();
        Ok(Capture::new(&CARRIED, summary, comments)?.before(vec![statement]))
    }

    /// The comments that a new view of `source` takes over from the name. A comment that was
    /// changed on the table after it became `X_RAW` is taken too, unless it was also changed on the
    /// name.
    pub async fn comments_for(&self, client: &Client, source: ViewSource) -> Result<Comments> {
        let mut comments = self.comments_on(client, &self.names.table).await?;
        if source != ViewSource::Winners || self.baseline.shape.view.is_some() {
            return Ok(comments);
        }
        let (raw, baseline) =
            (self.comments_on(client, &self.names.raw).await?, self.baseline_comments());
        if comments.on_the_name == baseline.on_the_name {
            comments.on_the_name = raw.on_the_name;
        }
        for (own, of_the_table) in comments.on_columns.iter_mut().zip(raw.on_columns) {
            if baseline.on_columns.contains(own) {
                *own = of_the_table;
            }
        }
        Ok(comments)
    }

    /// The comments of the object that has this name. The baseline's stand in for any that cannot
    /// be read.
    pub async fn comments_on(&self, client: &Client, name: &ObjectName) -> Result<Comments> {
        let mut comments = self.baseline_comments();
        let Some(object) = catalog::objects(client, Scope::Named(name)).await?.pop() else {
            return Ok(comments);
        };
        comments.on_the_name = object.comment;
        let columns = match catalog::columns(client, object.kind, name).await {
            // A view whose source is gone cannot be described.
            Err(WarehouseError::Sql(_)) if object.kind == Kind::View => Vec::new(),
            columns => columns?,
        };
        for (name, comment) in &mut comments.on_columns {
            if let Some(column) = self.find_column(&columns, name) {
                comment.clone_from(&column.comment);
            }
        }
        Ok(comments)
    }

    /// The column of this name, whether or not it has been renamed aside.
    fn find_column<'a>(&self, columns: &'a [Column], name: &Ident) -> Option<&'a Column> {
        columns.iter().find(|column| column.name == *name || column.name == self.raw_name(name))
    }
}

/// Gives the table each comment that has been changed on our view since the baseline, so that a
/// rollback does not lose the change.
pub struct CarryCommentsBack(pub Dedup);

#[async_trait]
impl Step for CarryCommentsBack {
    fn name(&self) -> StepName {
        named!("carry_comments_back", "give the table the view's comments")
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let (client, migration, raw) = (cx.client, &self.0, &self.0.names.raw);
        if !matches!(migration.holder(client).await?, Holder::Ours(_)) {
            return Ok(Probe::Done);
        }
        let (view, baseline) = (
            migration.comments_on(client, &migration.names.table).await?,
            migration.baseline_comments(),
        );
        if view == baseline {
            return Ok(Probe::Done);
        }
        let table = migration.comments_on(client, raw).await?;
        let mut changes = Vec::new();
        if ![&baseline, &table].iter().any(|it| it.on_the_name == view.on_the_name) {
            let comment = view.on_the_name.as_ref().map(literal);
            changes.push(
                comment.map_or("UNSET COMMENT".to_owned(), |it| format!("SET COMMENT = {it}")),
            );
        }
        let columns = catalog::columns(client, Kind::Table, raw).await?;
        let is_new =
            |it: &&_| ![&baseline, &table].iter().any(|other| other.on_columns.contains(it));
        for (name, comment) in view.on_columns.iter().filter(is_new) {
            let change = comment.as_ref().map(|it| format!("COMMENT {}", literal(it)));
            let change = change.unwrap_or("UNSET COMMENT".to_owned());
            let column = migration.find_column(&columns, name);
            changes.extend(column.map(|column| format!("ALTER COLUMN {} {change}", column.name)));
        }
        Ok(Probe::change(changes.iter().map(|change| format!("ALTER TABLE {raw} {change}"))))
    }
}
