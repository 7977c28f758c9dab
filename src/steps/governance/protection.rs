//! The policies and tags of one table or view, and the clauses that declare them.

use serde::{Deserialize, Serialize};

use crate::catalog::{Policy, Tag, text};
use crate::warehouse::{Ident, list};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Protection {
    pub policies: Vec<Policy>,
    pub tags: Vec<Tag>,
}

impl Protection {
    pub fn is_empty(&self) -> bool {
        self.policies.is_empty() && self.tags.is_empty()
    }

    /// The clauses for one column or, for None, for the whole object.
    pub fn clauses(&self, column: Option<&Ident>) -> Vec<String> {
        let policies =
            self.policies.iter().filter(|it| it.column.as_ref() == column && !it.through_tag);
        let tags = self.tags.iter().filter(|tag| tag.column.as_ref() == column);
        let tags = Some(list(tags.map(Tag::assignment))).filter(|tags| !tags.is_empty());
        (policies.map(|policy| format!("WITH {}", policy.clause())))
            .chain(tags.map(|tags| format!("WITH TAG ({tags})")))
            .collect()
    }

    /// As much of it as applies to an object with only these columns.
    pub fn limited_to(mut self, columns: &[Ident]) -> Self {
        let applies =
            |column: &Option<Ident>| column.as_ref().is_none_or(|it| columns.contains(it));
        self.policies.retain(|policy| applies(&policy.column));
        self.tags.retain(|tag| applies(&tag.column));
        self
    }

    /// Whether the object with this DDL has more, which the session cannot see. The DDL has a clause
    /// for each policy and tag, even where it may not show the name.
    pub fn falls_short_of(&self, ddl: &str) -> bool {
        let unnamed_tags = text::tokens(ddl).into_iter().filter(|token| token.is("UNKNOWN_TAG"));
        text::policy_clauses(ddl) > self.policies.iter().filter(|it| !it.through_tag).count()
            || unnamed_tags.count() > self.tags.len()
    }
}
