//! Dropping what a migration has made redundant, unless something still uses it.

use std::collections::BTreeSet;
use std::fmt::Display;

use async_trait::async_trait;
use chrono::{DateTime, Utc};

use super::{Owned, Stamp};
use crate::catalog::{self, Grantee, Kind, Scope, Users};
use crate::engine::{Context, Probe, Replay, Step};
use crate::error::Result;
use crate::journal::{StepName, kept, named};
use crate::secrets::masked;
use crate::warehouse::{Client, ObjectName, code, list};

pub enum Leftover {
    Task,
    Stream,
    /// With its name and argument types, and its DDL as the baseline saw it.
    Procedure {
        signature: String,
        ddl: String,
    },
    /// One of the user's tables, identified by its creation time. None if the baseline saw no table
    /// of the name.
    Table(Option<DateTime<Utc>>),
    /// One of the user's tables, where release 0.1.0 took the baseline and recorded nothing of it.
    UnrecordedTable,
    Owned(Owned),
}

/// Drops an object that the migration has made redundant. It keeps the object, and journals why, if
/// it is still used, belongs to another role, or is not the one that the baseline saw.
pub struct Discard {
    pub name: ObjectName,
    pub what: Leftover,
    /// When the baseline was taken. An object made later is not the one that the plan meant.
    pub baseline: DateTime<Utc>,
    /// Those who have been given its successor, and so do not need it.
    pub moved: Vec<Grantee>,
}

/// Journals, once, that an object is kept and why.
pub fn keep(replay: &Replay, what: impl Display, reason: &str) -> Result<Probe> {
    Probe::capture(replay, &kept(&what), format!("kept {what}: {reason}"), &reason.to_owned())
}

/// Whatever would break without the object of this name, of any kind.
pub async fn dependents(client: &Client, name: &ObjectName) -> Result<Vec<String>> {
    let users = Users::read(client, &name.database).await?;
    let naming = users.naming(name).into_iter().map(|(kind, user, _)| format!("the {kind} {user}"));
    let children = users.successors_of(name).into_iter();
    let streams = users.streams_on(std::slice::from_ref(name)).into_iter();
    let mut found: Vec<_> = naming
        .chain(children.map(|task| format!("the task {task}")))
        .chain(streams.map(|stream| format!("the stream {}", stream.name)))
        .collect();
    if catalog::table(client, name).await?.is_some() {
        let others =
            catalog::referencing_tables(client, name).await?.into_iter().filter(|it| it != name);
        found.extend(others.map(|table| format!("a foreign key of {table}")));
    }
    Ok(found)
}

impl Discard {
    /// As `DROP` and `SHOW GRANTS` name it.
    fn reference(&self) -> String {
        let name = &self.name;
        match &self.what {
            Leftover::Task => format!("TASK {name}"),
            Leftover::Stream => format!("STREAM {name}"),
            Leftover::Procedure { signature, .. } => format!("PROCEDURE {signature}"),
            Leftover::Table(_) | Leftover::UnrecordedTable => format!("TABLE {name}"),
            Leftover::Owned(object) => format!("{} {name}", object.kind),
        }
    }

    /// Whether it is the very object that the plan meant. None if there is none of its name.
    async fn is_the_same(&self, client: &Client) -> Result<Option<bool>> {
        let (named, is_old) = (Scope::Named(&self.name), |created_on| created_on <= self.baseline);
        Ok(match &self.what {
            Leftover::Task => {
                catalog::tasks(client, named).await?.pop().map(|task| is_old(task.created_on))
            }
            Leftover::Stream => {
                catalog::streams(client, named).await?.pop().map(|stream| is_old(stream.created_on))
            }
            Leftover::Procedure { signature, ddl } => {
                match catalog::ddl(client, "PROCEDURE", signature).await {
                    Err(error) if error.has_code(&[code::MISSING_OR_HIDDEN, code::MISSING]) => None,
                    found => Some(masked(&found?) == masked(ddl)),
                }
            }
            Leftover::Table(created_on) => catalog::objects(client, named).await?.pop().map(|it| {
                let is_a_migrations = it.comment.as_deref().and_then(Stamp::at_start_of).is_some();
                it.kind == Kind::Table && Some(it.created_on) == *created_on && !is_a_migrations
            }),
            // A table that has not been altered since the baseline had this name then.
            Leftover::UnrecordedTable => match catalog::objects(client, named).await?.pop() {
                Some(object) if object.kind == Kind::Table => {
                    Some(is_old(catalog::last_altered(client, &self.name).await?))
                }
                other => other.map(|_| false),
            },
            Leftover::Owned(object) => object.exists(client).await?.then_some(true),
        })
    }

    async fn reason_to_keep(&self, client: &Client) -> Result<Option<String>> {
        let reference = self.reference();
        let look = async {
            let grants = catalog::grants_on(client, &reference, &self.name.database).await;
            (dependents(client, &self.name).await, grants)
        };
        let (dependents, grants) = client.with_every_role(look).await;
        let (mut dependents, grants) = (dependents?, grants?);
        let grantees = grants.others.iter().map(|grant| &grant.grantee);
        let shares = grantees.filter(|grantee| {
            matches!(grantee, Grantee::Share(_) | Grantee::Other(_))
                && !self.moved.contains(grantee)
        });
        dependents.extend(shares.map(ToString::to_string));
        if !dependents.is_empty() {
            return Ok(Some(format!("it is still used by {}", list(dependents))));
        }
        let owners = BTreeSet::from_iter(&grants.owner);
        let is_foreign = catalog::roles_in_session(client, owners).await?.is_empty();
        Ok(is_foreign.then(|| format!("only its owner, {}, can drop it", list(&grants.owner))))
    }
}

#[async_trait]
impl Step for Discard {
    fn name(&self) -> StepName {
        named!("drop", "drop {}", self.reference())
    }

    fn preview(&self) -> Vec<String> {
        vec![format!("DROP {}", self.reference())]
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let reason = match cx.client.with_every_role(self.is_the_same(cx.client)).await? {
            None => return Ok(Probe::Done),
            Some(false) if matches!(self.what, Leftover::UnrecordedTable) => Some(
                "it has been altered since the baseline, so it may be another table".to_owned(),
            ),
            Some(false) => Some("it is not the one that the baseline saw".to_owned()),
            Some(true) => self.reason_to_keep(cx.client).await?,
        };
        match reason {
            Some(reason) => keep(cx.replay, self.reference(), &reason),
            None => Ok(Probe::Change(self.preview())),
        }
    }
}
