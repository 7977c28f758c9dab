//! Where each policy and tag goes, so that every row meets each policy exactly once.
//!
//! Nothing is ever taken off the raw table. Policies stack, so a view that reads the raw table or
//! its clone gets none of theirs. Stored winners hold what the owner reads, and so need them again.

use serde::{Deserialize, Serialize};

use super::mechanism::Shield;
use super::steps::name::ViewSource;
use super::{Migration, names_of};
use crate::catalog::{Kind, Policy, Tag};
use crate::steps::governance::Protection;
use crate::warehouse::ObjectName;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Governance {
    /// Of the table that holds the rows.
    pub table: Protection,
    /// Of the user's own view over it.
    pub view: Protection,
    /// The table's tags that bring a masking policy, and so go only where its policies go.
    pub masking_tags: Vec<ObjectName>,
}

impl Governance {
    pub fn is_empty(&self) -> bool {
        self.table.is_empty() && self.view.is_empty()
    }

    pub fn policies(&self) -> Vec<Policy> {
        [&self.table.policies[..], &self.view.policies].concat()
    }

    /// What the `table` and any `view` over it have, each with its holder.
    pub fn by_holder<'a>(
        &'a self,
        table: &'a ObjectName,
        view: &'a ObjectName,
    ) -> impl Iterator<Item = ((Kind, &'a ObjectName), &'a Protection)> {
        let all = [((Kind::Table, table), &self.table), ((Kind::View, view), &self.view)];
        all.into_iter().filter(|(_, protection)| !protection.is_empty())
    }

    /// The table's policies, with the tags that bring some of them.
    pub fn shield(&self) -> Protection {
        Protection { policies: self.table.policies.clone(), tags: self.tags(true) }
    }

    fn tags(&self, that_mask: bool) -> Vec<Tag> {
        let tags = self.table.tags.iter();
        tags.filter(|tag| self.masking_tags.contains(&tag.name) == that_mask).cloned().collect()
    }
}

impl Migration {
    pub fn governance(&self) -> &Governance {
        &self.baseline.shape.governance
    }

    pub fn protection_of_the_view(&self, source: ViewSource) -> Protection {
        let (shape, governance) = (&self.baseline.shape, self.governance());
        let mut protection = match shape.view {
            Some(_) => governance.view.clone(),
            None => Protection { policies: Vec::new(), tags: governance.tags(false) },
        };
        if source == ViewSource::Winners && self.mechanism().shield() == Shield::View {
            let shield = governance.shield().limited_to(&names_of(shape.public_columns()));
            protection.policies.extend(shield.policies);
            protection.tags.extend(shield.tags);
        }
        protection
    }

    pub fn protection_of_the_dynamic_table(&self) -> Protection {
        match self.mechanism().shield() {
            Shield::DynamicTable => self.governance().shield().limited_to(&self.stored_columns()),
            _ => Protection::default(),
        }
    }
}
