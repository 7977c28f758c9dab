//! Bringing an object's grants to exactly what they should be.

use async_trait::async_trait;

use super::{Original, Owned};
use crate::catalog::{self, FutureGrant, Grant, Grantee, Kind, Scope};
use crate::engine::{Context, Probe, Replay, Step};
use crate::error::{Error, Result};
use crate::journal::{CaptureKey, StepName, named};
use crate::warehouse::{Client, Ident, ObjectName};

const READERS: CaptureKey<Vec<Grant>> = named!("readers", "readers");
/// The key of the grants for reading that were taken from the raw table.
const TAKEN: CaptureKey<Vec<Grant>> = named!("readers_taken", "readers of the raw table");

/// Records who may read the name now, so that whatever takes the name next gets today's grants and
/// not the baseline's.
pub struct CaptureReaders(pub ObjectName);

pub fn captured_readers(replay: &Replay) -> Result<Option<Vec<Grant>>> {
    replay.captured(&READERS)
}

/// Those who could read the name at the baseline or later, and can no longer.
fn former_readers(replay: &Replay, baseline: &[Grant]) -> Result<Vec<Grant>> {
    let records = replay.captures(&READERS)?;
    let present = records.last().map_or(baseline, Vec::as_slice);
    let ever = records.iter().flatten().chain(baseline);
    Ok(ever.filter(|grant| !present.iter().any(|held| covers(held, grant))).cloned().collect())
}

#[async_trait]
impl Step for CaptureReaders {
    fn name(&self) -> StepName {
        named!("record_readers", "record the readers")
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let name = &self.0;
        let Some(object) = catalog::objects(cx.client, Scope::Named(name)).await?.pop() else {
            return Ok(Probe::Done);
        };
        let grants =
            catalog::grants_on(cx.client, &format!("{} {name}", object.kind), &name.database)
                .await?
                .for_reading();
        if let Some(Grant { grantee, .. }) =
            grants.iter().find(|grant| matches!(grant.grantee, Grantee::Other(_)))
        {
            return Err(Error::refused(format!(
                "{name} is granted to {grantee}, which cannot be carried over"
            ))
            .with_hint("revoke that grant"));
        }
        Probe::capture(
            cx.replay,
            &READERS,
            format!("recorded {} grants for reading", grants.len()),
            &grants,
        )
    }
}

pub enum Securable {
    Original(Original),
    /// Skipped while it does not exist.
    Owned(Owned),
    /// Whatever has this name, which an earlier step has identified.
    Named(Kind, ObjectName),
}

impl Securable {
    fn expected(&self) -> (Kind, &ObjectName) {
        match self {
            Self::Original(table) => (Kind::Table, &table.names[0]),
            Self::Owned(object) => (object.kind, &object.name),
            Self::Named(kind, name) => (*kind, name),
        }
    }

    async fn locate(&self, client: &Client) -> Result<Option<ObjectName>> {
        Ok(match self {
            Self::Original(table) => Some(table.locate(client).await?),
            Self::Owned(object) => object.exists(client).await?.then(|| object.name.clone()),
            Self::Named(_, name) => Some(name.clone()),
        })
    }
}

pub enum Wanted {
    Exactly(Vec<Grant>),
    /// No grant for reading, but that `keepers` keep theirs and the `lent` ones are made. Writers keep
    /// theirs too. What it takes is saved for [`Wanted::Restored`].
    NoReaders {
        keepers: Vec<Grantee>,
        lent: Vec<Grant>,
    },
    /// The grants for reading that [`CaptureReaders`] last saw, or else these.
    CapturedReaders(Vec<Grant>),
    /// The grants that the table holds, plus the name's readers if it `takes_the_name`, or else
    /// plus those that [`Wanted::NoReaders`] took from it. A role that has since lost its grant on
    /// the name gets nothing back, and the `lent` grants end.
    Restored {
        takes_the_name: bool,
        on_the_name: Vec<Grant>,
        on_the_table: Vec<Grant>,
        lent: Vec<Grant>,
    },
    /// The grants that an earlier step saved under this key. With none saved, it is left alone.
    AsSaved {
        key: CaptureKey<Vec<Grant>>,
        baseline: Vec<Grant>,
    },
}

/// Grants and revokes until the object holds exactly the `wanted` grants. It starts from what is
/// held, because grants follow a renamed table and future grants land on every new object.
pub struct SetGrants {
    pub name: StepName,
    pub on: Securable,
    pub wanted: Wanted,
    /// What the object will hold when this step's turn comes, for the preview.
    pub expected: Vec<Grant>,
}

impl SetGrants {
    /// The step that revokes every grant on one of our objects. Future grants land on every new
    /// object, including ours.
    pub fn hiding(object: Owned, future: &[FutureGrant]) -> Self {
        Self {
            name: named!("hide", "revoke the grants on {}", object.name.name),
            expected: FutureGrant::on(object.kind, future),
            on: Securable::Owned(object),
            wanted: Wanted::Exactly(Vec::new()),
        }
    }

    fn wanted(&self, held: &[Grant], replay: &Replay) -> Result<Vec<Grant>> {
        let writers = held.iter().filter(|grant| !grant.is_for_reading()).cloned();
        Ok(match &self.wanted {
            Wanted::Exactly(grants) => grants.clone(),
            Wanted::NoReaders { keepers, lent } => {
                let kept =
                    held.iter().filter(|it| it.is_for_reading() && keepers.contains(&it.grantee));
                writers.chain(kept.chain(lent).cloned()).collect()
            }
            Wanted::AsSaved { key, baseline } => replay.captured(key)?.unwrap_or(baseline.clone()),
            Wanted::CapturedReaders(baseline) => {
                writers.chain(captured_readers(replay)?.unwrap_or(baseline.clone())).collect()
            }
            Wanted::Restored { takes_the_name, on_the_name, on_the_table, lent } => {
                let former = former_readers(replay, on_the_name)?;
                let is_kept = |grant: &&Grant| !former.iter().any(|lost| covers(grant, lost));
                let mut wanted: Vec<_> = match takes_the_name {
                    true => captured_readers(replay)?.unwrap_or(on_the_name.clone()),
                    false => replay.captured(&TAKEN)?.unwrap_or(on_the_table.clone()),
                };
                wanted.retain(|grant| *takes_the_name || is_kept(&grant));
                let held = held.iter().filter(|grant| !lent.contains(grant));
                wanted.extend(held.filter(|it| !takes_the_name || is_kept(it)).cloned());
                wanted
            }
        })
    }

    fn statements(&self, name: &ObjectName, held: &[Grant], wanted: &[Grant]) -> Vec<String> {
        let on = format!("{} {name}", self.on.expected().0);
        let granted =
            wanted.iter().filter(|grant| !held.iter().any(|has| covers(has, grant))).map(|grant| {
                let option = if grant.grant_option { " WITH GRANT OPTION" } else { "" };
                format!("GRANT {} ON {on} TO {}{option}", grant.privilege, grant.grantee)
            });
        // CASCADE, because a role may have passed the privilege on.
        let revoked =
            held.iter().filter(|has| !wanted.iter().any(|grant| covers(grant, has))).map(|has| {
                let only_the_option = wanted.iter().any(|grant| covers(has, grant));
                let option = if only_the_option { "GRANT OPTION FOR " } else { "" };
                let cascade =
                    if matches!(has.grantee, Grantee::Share(_)) { "" } else { " CASCADE" };
                format!("REVOKE {option}{} ON {on} FROM {}{cascade}", has.privilege, has.grantee)
            });
        granted.chain(revoked).collect()
    }
}

fn covers(wider: &Grant, narrower: &Grant) -> bool {
    wider.grantee == narrower.grantee
        && wider.privilege == narrower.privilege
        && wider.grant_option >= narrower.grant_option
}

#[async_trait]
impl Step for SetGrants {
    fn name(&self) -> StepName {
        self.name.clone()
    }

    fn preview(&self) -> Vec<String> {
        let wanted = self.wanted(&self.expected, &Replay::default()).unwrap_or_default();
        self.statements(self.on.expected().1, &self.expected, &wanted)
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        if matches!(&self.wanted, Wanted::AsSaved { key, .. } if !cx.replay.has_captured(key)) {
            return Ok(Probe::Done);
        }
        let Some(name) = self.on.locate(cx.client).await? else { return Ok(Probe::Done) };
        let held = catalog::grants_on(
            cx.client,
            &format!("{} {name}", self.on.expected().0),
            &name.database,
        )
        .await?;
        if matches!(self.wanted, Wanted::NoReaders { .. }) && !cx.replay.has_captured(&TAKEN) {
            let summary = format!("recorded who could read {}", name.name);
            // Release 0.1.0 may have revoked some without recording them. The baseline's grants are
            // used then.
            if cx.replay.sent_in(&self.name.id).is_empty() {
                return Probe::capture(cx.replay, &TAKEN, summary, &held.for_reading());
            }
        }
        let wanted = self.wanted(&held.others, cx.replay)?;
        Ok(Probe::change(self.statements(&name, &held.others, &wanted)))
    }
}

/// Gives a table the owner of whatever has the name, so that a transfer of ownership is not lost.
pub struct CarryOwner {
    pub name: ObjectName,
    pub to: Securable,
    /// An owner that is not carried over, because cutover itself made it the name's owner.
    pub unless: Option<Ident>,
    /// The owner that it is expected to give, for the preview.
    pub expected: Option<Ident>,
}

impl CarryOwner {
    fn statement(&self, table: &ObjectName, owner: &Ident) -> String {
        let kind = self.to.expected().0;
        format!("GRANT OWNERSHIP ON {kind} {table} TO ROLE {owner} COPY CURRENT GRANTS")
    }
}

#[async_trait]
impl Step for CarryOwner {
    fn name(&self) -> StepName {
        named!("carry_owner", "give {} the owner of {}", self.to.expected().1.name, self.name.name)
    }

    fn preview(&self) -> Vec<String> {
        self.expected.iter().map(|owner| self.statement(self.to.expected().1, owner)).collect()
    }

    async fn probe(&self, cx: Context<'_>) -> Result<Probe> {
        let owner_of = async |name| {
            let found = catalog::objects(cx.client, Scope::Named(name)).await?.pop();
            Ok::<_, Error>(found.and_then(|object| object.owner))
        };
        let owner = owner_of(&self.name).await?.filter(|owner| Some(owner) != self.unless.as_ref());
        let Some((owner, table)) = owner.zip(self.to.locate(cx.client).await?) else {
            return Ok(Probe::Done);
        };
        let differs = owner_of(&table).await?.as_ref() != Some(&owner);
        Ok(Probe::change(differs.then(|| self.statement(&table, &owner))))
    }
}
