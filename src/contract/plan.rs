//! A plan of any kind, and the text that it came from.

use std::any::Any;
use std::fmt::{self, Debug};
use std::ops::Deref;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use similar::TextDiff;

use super::{Kinds, MigrationKind};
use crate::engine::Playbook;
use crate::error::Result;
use crate::plan::{Common, PlanError};
use crate::steps::{Claimant, Marker, Stamp};
use crate::survey::{Assessment, Opening, Predecessor, Proposal};
use crate::warehouse::{Client, ObjectName};

/// What one table's migration is to do, with every default filled in that needs no warehouse.
#[async_trait(?Send)]
pub trait Plan: Deref<Target = Common> + Comparable + Debug + Send + Sync {
    /// Every object that the plan alone shows its migration to create, change or drop. Two plans
    /// that share one may not run together.
    fn footprint(&self) -> Vec<ObjectName>;

    /// Whether its migration leaves the table as it was, and only puts a copy beside it.
    fn only_copies(&self) -> bool {
        false
    }

    /// Looks for traces of a migration that this ledger does not know, and fails if they forbid a
    /// start.
    async fn opening(&self, client: &Client) -> Result<Opening> {
        Marker::require_none(client, &self.table).await.map(|()| Opening::default())
    }

    /// Checks the preconditions, and takes the baseline that the ledger will store. Changes
    /// nothing.
    async fn assess(&self, client: &Client, opening: &Opening) -> Result<Assessment<Value>>;

    /// Compares the migrated table with this plan, and takes the baseline of an amendment if they
    /// differ. None for a kind that has no amendments. Changes nothing.
    async fn propose_an_amendment(
        &self,
        _: &Client,
        _earlier: &PlanFile,
        _: &Predecessor<'_>,
    ) -> Result<Option<Proposal>> {
        Ok(None)
    }

    /// The migration. It must follow from the arguments alone, so that every run builds the same
    /// steps.
    fn playbook(
        &self,
        baseline: &Value,
        stamp: Stamp,
        claimant: Claimant,
    ) -> Result<Box<dyn Playbook>>;
}

/// Lets plans of any two kinds be compared. Deriving `PartialEq` gives it.
pub trait Comparable: Any {
    fn equals(&self, other: &dyn Any) -> bool;
}

impl<T: Any + PartialEq> Comparable for T {
    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }
}

impl PartialEq for dyn Plan {
    fn eq(&self, other: &Self) -> bool {
        Comparable::equals(self, other)
    }
}

#[derive(Clone)]
pub struct PlanFile {
    /// Where the text is from, for messages.
    pub origin: String,
    pub text: String,
    pub kind: &'static MigrationKind,
    pub plan: Arc<dyn Plan>,
}

impl PlanFile {
    /// The plan as its kind's own type.
    ///
    /// # Panics
    /// If `P` is another kind's. Shared code hands a kind only the plans that it has read itself.
    pub fn plan_as<P: Plan>(&self) -> &P {
        (&*self.plan as &dyn Any).downcast_ref().expect("the plan is of this kind")
    }

    /// A plan of the same kind and origin, from other text.
    pub fn with_text(&self, text: &str) -> Result<Self, PlanError> {
        Kinds(vec![self.kind]).parse_plan(&self.origin, text)
    }

    pub fn means_the_same_as(&self, other: &Self) -> bool {
        *self.plan == *other.plan
    }

    /// A unified diff of the two texts, unless they mean the same.
    pub fn difference_from(&self, earlier: &PlanFile) -> Option<String> {
        (!self.means_the_same_as(earlier)).then(|| {
            TextDiff::from_lines(&earlier.unix_text(), &self.unix_text())
                .unified_diff()
                .header(&earlier.origin, &self.origin)
                .to_string()
        })
    }

    fn unix_text(&self) -> String {
        self.text.lines().flat_map(|line| [line, "\n"]).collect()
    }
}

impl Debug for PlanFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.plan.fmt(f)
    }
}
