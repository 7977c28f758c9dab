//! What the operator should know now about the weeks after the cutover.

use chrono::{DateTime, Utc};

use super::Survey;
use crate::catalog::{self, Kind, Object, Scope, Users};
use crate::error::Result;
use crate::kinds::dedup::baseline::Shape;

impl Survey<'_> {
    pub fn warn_of_staleness(&mut self, shape: &Shape, users: &Users, now: DateTime<Utc>) {
        let Some(name) = shape.stream.as_ref().map(|stream| &stream.name) else { return };
        let stream = users.streams.iter().find(|stream| stream.name == *name);
        let Some(deadline) = stream.and_then(|stream| stream.stale_after) else { return };
        if (deadline - now).to_std().unwrap_or_default() < self.plan.observe {
            let text = format!(
                "the window outlasts V1's stream {name}, which goes stale on {}; a later rollback \
                 leaves work to do by hand. Shorten `observe`, or raise the table's \
                 MAX_DATA_EXTENSION_TIME_IN_DAYS",
                deadline.date_naive()
            );
            self.warn("observe", text);
        }
    }

    /// Finds the tables in `retire_also` now, so that a misspelt name is noticed before retirement.
    pub async fn look_for_retirees(&mut self) -> Result<Vec<Object>> {
        let mut retirees = Vec::new();
        for name in &self.plan.dedup.retire_also {
            let found = catalog::objects(self.client, Scope::Named(name)).await;
            let found = self.attempt("retire_also", &format!("looking for {name}"), found)?;
            match found.map(|objects| objects.into_iter().find(|it| it.kind == Kind::Table)) {
                Some(None) => self.warn(
                    "retire_also",
                    format!("there is no table {name}, so none will be dropped"),
                ),
                found => retirees.extend(found.flatten()),
            }
        }
        Ok(retirees)
    }
}
