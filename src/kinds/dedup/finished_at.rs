//! The finished-at column. Consumers use it to read what is new since their last run, so it must
//! say when a row became readable.

use super::Migration;
use super::baseline::Shape;
use super::plan::DedupPlan;
use crate::catalog::Column;
use crate::warehouse::{Ident, instant, list};

/// When the refresh that brought a row was committed, among the columns of the current winners.
pub const REFRESHED_AT: &str = "CUTOVER_REFRESHED_AT";

/// Why the view's column cannot say when a row became readable, if it cannot.
pub fn obstacle(plan: &DedupPlan, column: &Column) -> Option<String> {
    let mechanism = plan.dedup.mechanism;
    if plan.dedup.finished_at.is_some() {
        Some("the plan's `finished_at` fills it".to_owned())
    } else if !mechanism.stores_winners() {
        Some(format!("{mechanism} stores no winner that could keep that time"))
    } else {
        (!column.is_a_timestamp()).then(|| "it is not a timestamp".to_owned())
    }
}

/// None unless readers see one.
pub fn column<'a>(plan: &DedupPlan, shape: &'a Shape) -> Option<&'a Column> {
    shape.public_columns().iter().find(|column| column.name == plan.dedup.columns.finished_at)
}

impl Migration {
    /// An expression for when a row that V1 did not finish became readable. It is never before
    /// `switch`, since readers cannot see the first build's rows until then.
    pub fn readable_at(&self, switch: &str) -> String {
        format!("GREATEST(COALESCE({REFRESHED_AT}, {switch}), {switch})")
    }

    /// The view's expression for the column. It is never NULL, and uses only stored values so that
    /// it does not change between reads.
    pub fn finished_at(&self, column: &Column, readable_at: &str) -> String {
        let dedup = &self.plan.dedup;
        let mut candidates: Vec<_> = dedup.finished_at.iter().map(ToString::to_string).collect();
        candidates.push(column.name.to_string());
        if self.baseline.shows_refresh_times {
            candidates.push(readable_at.to_owned());
        } else {
            let ingested_at = self.column(&dedup.columns.ingested_at);
            candidates.extend(ingested_at.map(|column| column.name.to_string()));
            if ingested_at.is_none_or(|column| column.nullable) {
                candidates.push(instant(self.baseline.shape.source.created_on));
            }
        }
        let candidates = list(candidates.into_iter().map(|value| column.cast(value)));
        column.cast(format!("COALESCE({candidates})"))
    }

    /// The other columns that the view's column may show the value of.
    pub fn sources_of_finished_at(&self) -> Vec<Ident> {
        let dedup = &self.plan.dedup;
        let planned = dedup.finished_at.iter().flat_map(|expression| expression.columns());
        let fallback = (!self.baseline.shows_refresh_times).then_some(&dedup.columns.ingested_at);
        let is_shown = self.shows(&dedup.columns.finished_at);
        planned.chain(fallback).filter(|_| is_shown).cloned().collect()
    }

    /// The rows of `view`, with every refresh's time made the baseline's, since the raw table
    /// cannot say what it should be. V1's own times and NULLs stay as they are.
    pub fn without_refresh_times(&self, view: &str) -> String {
        let shape = &self.baseline.shape;
        let Some(finished_at) =
            column(&self.plan, shape).filter(|_| self.baseline.shows_refresh_times)
        else {
            return view.to_owned();
        };
        let values = shape.public_columns().iter().map(|Column { name, .. }| {
            match *name == finished_at.name {
                true => format!("LEAST({name}, {}) AS {name}", finished_at.cast(self.split())),
                false => name.to_string(),
            }
        });
        format!("(SELECT {} FROM {view})", list(values))
    }
}
