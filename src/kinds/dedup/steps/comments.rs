//! The comments that readers see on the name, which pass to whatever takes it next.

use async_trait::async_trait;

use super::name::{Holder, ViewSource};
use crate::engine::{Capture, Context, Probe, Replay, Step};
use crate::error::Result;
use crate::journal::{CaptureKey, StepName, named};
use crate::kinds::dedup::{Dedup, Migration};
use crate::steps::Comments;
use crate::warehouse::{Client, Ident, ObjectName};

/// The key of the comments that the latest view was made with, where they are not the baseline's.
pub const CARRIED: CaptureKey<Comments> = named!("carried_comments", "comments on the name");

impl Migration {
    pub fn baseline_comments(&self) -> Comments {
        Comments::of(self.baseline.shape.public_comment(), self.baseline.shape.public_columns())
    }

    /// The comments of the object that has this name, whether or not its columns are renamed aside.
    pub async fn comments_on(&self, client: &Client, name: &ObjectName) -> Result<Comments> {
        self.baseline_comments().now_on(client, name, |column| self.raw_name(column)).await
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
        let (view, baseline) = (&migration.names.table, migration.baseline_comments());
        let stored_as = |column: &Ident| migration.raw_name(column);
        Ok(Probe::change(baseline.changes_to_carry(client, [view, raw], stored_as).await?))
    }
}
