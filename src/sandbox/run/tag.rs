//! Changing tags, and setting them on objects and columns.

use super::Run;
use crate::sandbox::catalog::{Id, Kind, Tag, Tags};
use crate::sandbox::policies;
use crate::sandbox::refusal::{self, Result};
use crate::sandbox::syntax::ast::{Path, TagChange, TagValues};
use crate::warehouse::{Ident, literal};

const MAX_VALUE_LENGTH: usize = 256;

impl Run<'_> {
    pub(super) fn tag_object(&mut self, id: Id, values: &TagValues) -> Result<()> {
        self.catalog.edit(id).tags = self.retagged(self.catalog[id].tags.clone(), values)?;
        Ok(())
    }

    pub(super) fn tag_column(&mut self, id: Id, name: &Ident, values: &TagValues) -> Result<()> {
        let tags = self.shape(id)?.column(name)?.tags.clone();
        let tags = self.retagged(tags, values)?;
        self.edit_column(id, name, |column| column.tags = tags)
    }

    fn retagged(&self, mut tags: Tags, values: &TagValues) -> Result<Tags> {
        for (path, value) in values {
            let tag = self.applicable(Kind::Tag, path)?;
            tags.remove(&tag.id);
            let Some(value) = value else { continue };
            let allowed = &tag.part::<Tag>().allowed_values;
            if !allowed.is_empty() && !allowed.contains(value) {
                let cause = format!("{} is not among the values of tag {path}", literal(value));
                return Err(refusal::bad_value(cause));
            }
            if value.chars().count() > MAX_VALUE_LENGTH {
                let cause = format!("a tag's value has {MAX_VALUE_LENGTH} characters at most");
                return Err(refusal::bad_value(cause));
            }
            tags.insert(tag.id, value.clone());
        }
        Ok(tags)
    }

    pub(super) fn alter_tag(&mut self, id: Id, change: TagChange) -> Result<()> {
        let mut tag = self.catalog[id].part::<Tag>().clone();
        match change {
            TagChange::Allow(values) => {
                tag.allowed_values.retain(|value| !values.contains(value));
                tag.allowed_values.extend(values);
            }
            TagChange::Disallow(values) => tag.allowed_values.retain(|it| !values.contains(it)),
            TagChange::AllowAny => tag.allowed_values.clear(),
            TagChange::SetPolicies { policies, force } => {
                policies.iter().try_for_each(|path| self.add_policy(&mut tag, path, force))?;
            }
            TagChange::UnsetPolicies(policies) => {
                for path in policies {
                    let policy = self.policy_for_tag(&path)?;
                    tag.masking_policies.retain(|id| *id != policy);
                }
            }
        }
        *self.catalog.edit_part(id) = tag;
        Ok(())
    }

    fn add_policy(&self, tag: &mut Tag, path: &Path, force: bool) -> Result<()> {
        let policy = self.policy_for_tag(path)?;
        let returns = policies::definition(&self.catalog[policy])?.returns;
        let is_rival = |id: &mut Id| {
            let other = self.catalog.get(*id).and_then(|it| policies::definition(it).ok());
            other.is_some_and(|other| other.returns.is_like(returns))
        };
        if tag.masking_policies.extract_if(.., is_rival).count() > 0 && !force {
            return Err(refusal::invalid("the tag has a policy for that type; use FORCE"));
        }
        tag.masking_policies.push(policy);
        Ok(())
    }

    /// `APPLY` on the one policy is not enough here.
    fn policy_for_tag(&self, path: &Path) -> Result<Id> {
        let policy = self.applicable(Kind::MaskingPolicy, path)?;
        if !self.scope().applies_any(Kind::MaskingPolicy) {
            let needed = "APPLY MASKING POLICY on the account";
            return Err(refusal::insufficient(Kind::MaskingPolicy, path, needed));
        }
        Ok(policy.id)
    }
}
