//! One copy of the replica, the commands that are run on it, and the noting of their results.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use futures::future::LocalBoxFuture;

use super::facts::Facts;
use super::replica::Loaded;
use super::report::{Evidence, Promise};
use super::site::Site;
use super::{Options, Replica, Snapshot, Subject, promises};
use crate::contract::Kinds;
use crate::controller::{ApplyOptions, Controller};
use crate::engine::{Monitor, Progress};
use crate::error::{Error, Result};
use crate::journal::Check;
use crate::ledger::Ledger;
use crate::sandbox::Sandbox;
use crate::warehouse::{Client, ObjectName, Warehouse};

pub const OPERATOR: &str = "rehearsal-operator";

/// What all the trials of a rehearsal share.
pub struct Rehearsal {
    pub replica: Replica,
    pub options: Options,
    pub evidence: Evidence,
    /// What readers could tell of the name before the migration.
    pub public_shape: Facts,
    pub loaded_at_first: Loaded,
    /// The checks that failed in the uninterrupted run. No other check may fail in any other run.
    pub waived: OnceLock<Vec<Check>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Apply,
    Resume,
    RollBack,
    Retire,
}

pub struct Trial {
    pub rehearsal: Arc<Rehearsal>,
    pub site: Site,
    /// Which run this is, in words.
    story: String,
}

impl Trial {
    pub async fn open(
        rehearsal: &Arc<Rehearsal>,
        snapshot: &Snapshot,
        story: impl Into<String>,
    ) -> Result<Arc<Self>> {
        rehearsal.options.stop.check()?;
        let site = Site::restore(snapshot).await?;
        Ok(Arc::new(Self { rehearsal: rehearsal.clone(), site, story: story.into() }))
    }

    pub fn replica(&self) -> &Replica {
        &self.rehearsal.replica
    }

    pub fn table(&self) -> &ObjectName {
        &self.replica().plan.plan.table
    }

    /// Counts one check of a promise, which has held if there is no fault.
    pub fn note(&self, promise: Promise, fault: Option<String>) {
        let fault = fault.map(|fault| format!("{fault} ({})", self.story));
        self.rehearsal.evidence.record(promise, fault);
    }

    pub async fn controller(&self, warehouse: Arc<dyn Warehouse>) -> Result<Controller> {
        let options = &self.rehearsal.options;
        Ok(Controller {
            kinds: Kinds(vec![self.replica().plan.kind]),
            client: Client::connect((options.link)(warehouse)).await?,
            ledger: Ledger::open(&self.site.ledger()).await?,
            operator: OPERATOR.to_owned(),
            monitor: Arc::new(Unwatched),
            stop: options.stop.clone(),
        })
    }

    /// Runs `action` as an operator who waives every failed check that may be waived, and returns
    /// the waived checks.
    pub async fn act(&self, controller: &Controller, action: Action) -> Result<Vec<Check>> {
        let mut result = self.command(controller, action).await;
        let (mut waived, allowed) = (Vec::new(), self.rehearsal.waived.get());
        // A retirement that is refused has not begun, so there would be nothing to resume.
        while let Err(Error::ChecksFailed(failed)) = &result
            && action != Action::Retire
            && failed.iter().all(|id| {
                id.can_be_waived()
                    && !waived.contains(id)
                    && (self.replica().kind.is_moot(*id)
                        || allowed.is_none_or(|it| it.contains(id)))
            })
        {
            for id in failed {
                controller.waive(self.table(), *id, "a rehearsal", "none").await?;
            }
            waived.extend(failed);
            result = self.command(controller, Action::Resume).await;
        }
        result.map(|()| waived)
    }

    /// Boxed, because in a debug build these futures would fill their callers' stack frames.
    fn command<'a>(
        &'a self,
        controller: &'a Controller,
        action: Action,
    ) -> LocalBoxFuture<'a, Result<()>> {
        let (table, plan) = (self.table(), &self.replica().plan);
        match action {
            Action::Apply => Box::pin(controller.apply(plan, ApplyOptions::default(), &yes)),
            Action::Resume => Box::pin(controller.resume(table)),
            Action::RollBack => Box::pin(controller.rollback(table, None, &yes)),
            Action::Retire => Box::pin(async {
                if let Some(check) = self.replica().kind.waived_at_sign_off() {
                    controller.waive(table, check, "a rehearsal", "none").await?;
                }
                controller.sign_off(table, None).await?;
                controller.retire(table, &yes).await
            }),
        }
    }
}

#[async_trait]
impl Subject for Trial {
    fn folder(&self) -> &Path {
        self.site.path()
    }

    fn sandbox(&self) -> &Sandbox {
        &self.site.sandbox
    }

    fn arrive(&self) -> Result<()> {
        self.replica().feeds.arrive(&self.site)
    }

    async fn inspect(&self, after: &str) -> Result<()> {
        promises::name_is_readable(self, after).await?;
        promises::policies_hold(self, after).await?;
        promises::switch_is_proven(self, after).await?;
        self.replica().kind.between_requests(self, after).await
    }
}

pub fn yes(_: &ObjectName, _: &str) -> Result<()> {
    Ok(())
}

/// A monitor that reports nothing, since the operator is told only of whole runs.
struct Unwatched;

impl Monitor for Unwatched {
    fn report(&self, _: &ObjectName, _: Progress<'_>) {}
}
