//! Telling our objects, and the user's table, from anything else of the same name.

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::catalog::{self, Kind, Object, Scope};
use crate::engine::{Context, Probe, Step};
use crate::error::{Mismatch, Result};
use crate::journal::{StepName, named};
use crate::warehouse::{Client, ObjectName, list};

/// The words that mark an object as one migration's: in a table's comment, or in a view's SQL,
/// since a view's comment belongs to its readers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stamp(String);

impl Stamp {
    const PREFIX: &str = "cutover migration ";

    pub fn of(migration: Uuid) -> Self {
        Self(format!("{}{migration}", Self::PREFIX))
    }

    /// For the SQL of a migration that has not started.
    pub fn placeholder() -> Self {
        Self(format!("{}<migration id>", Self::PREFIX))
    }

    /// The stamp that `text` starts with. The prefix without a migration id does not count, since
    /// anyone may write those words.
    pub fn at_start_of(text: &str) -> Option<Self> {
        let id = text.strip_prefix(Self::PREFIX)?.get(..uuid::fmt::Hyphenated::LENGTH)?;
        id.parse().ok().map(Self::of)
    }

    /// The first stamp in `text`, such as a view's SQL.
    pub fn within(text: &str) -> Option<Self> {
        text.match_indices(Self::PREFIX).find_map(|(start, _)| Self::at_start_of(&text[start..]))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// `value`, or the placeholder `<name>` if the migration has not started and so cannot know it.
    pub fn at_run_time(&self, value: String, name: &str) -> String {
        if *self == Self::placeholder() { format!("<{name}>") } else { value }
    }
}

/// The table being migrated, under whichever of its names it has now.
#[derive(Clone, Debug)]
pub struct Original {
    /// The first is the one that previews use.
    pub names: [ObjectName; 2],
    pub created_on: DateTime<Utc>,
}

impl Original {
    pub fn is(&self, object: &Object) -> bool {
        object.kind == Kind::Table
            && object.created_on == self.created_on
            && self.names.contains(&object.name)
    }

    pub async fn locate(&self, client: &Client) -> Result<ObjectName> {
        for name in &self.names {
            if catalog::objects(client, Scope::Named(name))
                .await?
                .iter()
                .any(|object| self.is(object))
            {
                return Ok(name.clone());
            }
        }
        Err(Mismatch::new(list(&self.names), self.description(), "no such table under either name")
            .into())
    }

    pub fn description(&self) -> String {
        format!("the table created {}", self.created_on)
    }
}

/// An object that this migration creates.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Owned {
    pub name: ObjectName,
    pub kind: Kind,
    pub stamp: Stamp,
}

impl Owned {
    /// Whether it exists. Something else under its name is an error, never a yes.
    pub async fn exists(&self, client: &Client) -> Result<bool> {
        Ok(self.marks(client).await?.is_some())
    }

    /// The comment or SQL that holds its stamp, if it exists.
    pub async fn marks(&self, client: &Client) -> Result<Option<String>> {
        let Some(object) = catalog::objects(client, Scope::Named(&self.name)).await?.pop() else {
            return Ok(None);
        };
        let marks = match object.kind {
            Kind::View => {
                catalog::views(client, Scope::Named(&self.name)).await?.pop().map(|view| view.text)
            }
            _ => object.comment.clone(),
        };
        match marks {
            Some(marks) if object.kind == self.kind && marks.contains(self.stamp.as_str()) => {
                Ok(Some(marks))
            }
            _ => Err(self.mismatch(object).into()),
        }
    }

    /// Fails if something else has its name, or if it `is_required` and missing.
    pub async fn identify(&self, client: &Client, is_required: bool) -> Result<()> {
        match self.exists(client).await? {
            false if is_required => Err(self.mismatch("nothing").into()),
            _ => Ok(()),
        }
    }

    pub fn mismatch(&self, found: impl std::fmt::Display) -> Mismatch {
        let kind = self.kind.to_string().to_lowercase();
        Mismatch::new(&self.name, format!("a {kind} marked `{}`", self.stamp.as_str()), found)
    }
}

/// Creates one of the migration's own objects, unless it exists. Anything else under its name stops
/// the run.
pub struct Create {
    pub object: Owned,
    pub sql: String,
}

#[async_trait]
impl Step for Create {
    fn name(&self) -> StepName {
        named!("create", "create {}", self.object.name.name)
    }

    fn preview(&self) -> Vec<String> {
        vec![self.sql.clone()]
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        Ok(if self.object.exists(cx.client).await? {
            Probe::Done
        } else {
            Probe::Change(self.preview())
        })
    }
}

/// Drops one of the migration's own objects, if it exists. Anything else under its name stops the
/// run.
pub struct DropOwned(pub Owned);

#[async_trait]
impl Step for DropOwned {
    fn name(&self) -> StepName {
        named!("drop", "drop {}", self.0.name.name)
    }

    fn preview(&self) -> Vec<String> {
        vec![format!("DROP {} {}", self.0.kind, self.0.name)]
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        Ok(if self.0.exists(cx.client).await? {
            Probe::Change(self.preview())
        } else {
            Probe::Done
        })
    }
}
