//! Every phase of a conversion, as a list of steps.

use super::checks::{RecheckBeforeSwap, ValidateOnce};
use super::observe::{NativeUnwritten, RequireChecks};
use super::steps::copy::{
    CompleteCopyMetadata, CreateCopy, Fill, Pledge, RemakeCopy, RequireDisposable, Unmark,
};
use super::steps::name::{HeldBy, Holder, Identify, RestoreName};
use super::steps::promote::{ConfirmPromotion, Promote, RequireCurrent, Seal};
use super::steps::rollback::{CarryBack, CompleteNative, Demote, DropCopy, ReportLoss};
use super::{Iceberg, phase};
use crate::catalog::{FutureGrant, Grant, Kind};
use crate::engine::{Context, Steps};
use crate::error::Result;
use crate::files::{CompareWithLoadHistory, LoadMissed, PausePipes, RequireSettled, start_pipes};
use crate::journal::{Check, Phase, Reach, named};
use crate::steps;
use crate::steps::governance::SaveGrants;
use crate::steps::{
    CarryOwner, Discard, DropOwned, Leftover, NoteStoppedTasks, OpenWindow, Reclaim, Securable,
    SetGrants, SetTaskState, UnlessStopped, Wanted, only_while,
};
use crate::warehouse::Ident;

impl Iceberg {
    pub fn phase(&self, phase: Phase, reached: Reach) -> Steps {
        let (marker, promotes) = (self.claim_step().marker, self.plan.promotes());
        let work = match phase {
            Phase::Baseline => {
                let hide = SetGrants::hiding(marker, &self.baseline.shape.future_grants);
                return steps![
                    Identify(self.clone()),
                    RequireDisposable(self.clone()),
                    CompareWithLoadHistory { feeds: self.feeds.clone(), replaced: Vec::new() },
                    self.claim_step(),
                    hide,
                ];
            }
            // The empty copy comes first, so that an account which refuses it has stopped nobody.
            Phase::Suspend => {
                [steps![CreateCopy(self.clone()), Pledge(self.pledge())], self.stop_writers()]
                    .concat()
            }
            phase::COPY => self.copy(),
            Phase::Validate if promotes => self.validate(),
            Phase::Validate => [self.validate(), self.finish(), steps![DropOwned(marker)]].concat(),
            phase::PROMOTE if promotes => [self.promote(), self.finish()].concat(),
            phase::PROMOTE | Phase::Observe => Steps::new(),
            Phase::RollingBack => self.rollback(reached),
            Phase::Retiring if promotes => {
                let (name, baseline) = (self.names.native.clone(), self.baseline.taken_at);
                let what = Leftover::Table(Some(self.baseline.shape.source.created_on));
                let moved = self.carried_grants().into_iter().map(|it| it.grantee).collect();
                steps![
                    RequireChecks(self.clone(), &[Check::READERS, Check::PIPE]),
                    NativeUnwritten(self.clone()),
                    Discard { name, what, baseline, moved },
                    DropOwned(marker),
                ]
            }
            Phase::Retiring => steps![Unmark(self.clone())],
            _ => return Steps::new(),
        };
        let opening = steps![RestoreName(self.clone()), Identify(self.clone())];
        // The native table may be gone by now, and the checks then say so.
        let is_late = matches!(phase, Phase::Observe | Phase::Retiring);
        let opening = if is_late { Steps::new() } else { opening };
        [opening, steps![Reclaim(self.claim_step())], work].concat()
    }

    fn stop_writers(&self) -> Steps {
        let tasks = self.baseline.shape.tasks.iter().cloned();
        let tasks =
            tasks.flat_map(|task| steps![UnlessStopped(SetTaskState { task, started: false })]);
        tasks.chain(self.pause_pipes()).collect()
    }

    fn pause_pipes(&self) -> Steps {
        steps![PausePipes { feeds: self.feeds.clone(), during: Steps::new() }]
    }

    /// The steps that restart the pipes and tasks. Roots go last, since a child can be resumed only
    /// while its root is suspended.
    fn restart_writers(&self) -> Steps {
        let tasks = self.baseline.shape.tasks.iter().rev().filter(|task| task.started).cloned();
        let tasks =
            tasks.flat_map(|task| steps![UnlessStopped(SetTaskState { task, started: true })]);
        let gaps = self.feeds.iter().flat_map(|feed| steps![LoadMissed::new(feed.clone())]);
        let settled = steps![RequireSettled(self.feeds.clone())];
        start_pipes(&self.feeds, true).into_iter().chain(tasks).chain(gaps).chain(settled).collect()
    }

    /// The steps that restart the pipes, or none while a copy is being made or checked, since a
    /// load would make it stale.
    pub async fn restart_the_pipes_if_safe(&self, cx: Context<'_>) -> Result<Steps> {
        let has_no_copy_to_spoil = matches!(cx.replay.phase(), Phase::Suspend | Phase::RollingBack)
            || self.is_promoted(cx.replay)?;
        let is_safe = has_no_copy_to_spoil && self.places(cx).await?.holder != Holder::Nobody;
        Ok(if is_safe { start_pipes(&self.feeds, true) } else { Steps::new() })
    }

    fn copy(&self) -> Steps {
        let future = FutureGrant::on(Kind::IcebergTable, &self.baseline.shape.future_grants);
        let owner = self.baseline.shape.source.owner.clone().filter(|it| *it != self.plan.owner);
        [steps![RemakeCopy(self.clone())], self.mirror(future, owner), steps![Fill(self.clone())]]
            .concat()
    }

    /// The steps that give the copy the native table's present metadata. `grants` and `new_owner`
    /// are for the preview: what the copy is expected to hold, and the owner to give it.
    fn mirror(&self, grants: Vec<Grant>, new_owner: Option<Ident>) -> Steps {
        steps![
            CompleteCopyMetadata(self.clone()),
            SaveGrants {
                table: self.names.table.clone(),
                kind: Kind::Table,
                is_portable: self.plan.carries(),
                besides: Vec::new()
            },
            SetGrants {
                name: named!("grant_copy", "give the copy the table's grants"),
                on: Securable::Named(Kind::IcebergTable, self.names.iceberg.clone()),
                wanted: Wanted::AsSaved { key: SaveGrants::KEY, baseline: self.carried_grants() },
                expected: grants,
            },
            CarryOwner {
                name: self.names.table.clone(),
                to: Securable::Named(Kind::IcebergTable, self.names.iceberg.clone()),
                unless: None,
                expected: new_owner,
            },
        ]
    }

    fn carried_grants(&self) -> Vec<Grant> {
        self.carried(&self.baseline.shape.metadata).grants.others
    }

    fn validate(&self) -> Steps {
        let checks =
            steps![RequireCurrent(self.clone()), ValidateOnce(self.clone()), Seal(self.clone())];
        [self.mirror(self.carried_grants(), None), checks].concat()
    }

    fn promote(&self) -> Steps {
        // Someone may have resumed a pipe, which would drop the files that come during the swap.
        let swap = [
            steps![RecheckBeforeSwap(self.clone())],
            self.pause_pipes(),
            steps![Promote(self.clone())],
        ]
        .concat();
        let afterwards = steps![
            ConfirmPromotion(self.clone()),
            Unmark(self.clone()),
            RequireChecks(self.clone(), &[Check::READERS]),
        ];
        [
            self.only_while(
                Holder::Native,
                [self.mirror(self.carried_grants(), None), swap].concat(),
            ),
            afterwards,
        ]
        .concat()
    }

    fn finish(&self) -> Steps {
        let mut steps = self.restart_writers();
        if self.plan.promotes() {
            steps.extend(steps![RequireChecks(self.clone(), &[Check::DEPENDANTS])]);
        }
        [steps, steps![self.definitions(), OpenWindow::of(self.plan.observe)]].concat()
    }

    fn rollback(&self, reached: Reach) -> Steps {
        let mut steps = Steps::new();
        if reached.has_begun(Phase::Observe) {
            steps.extend(steps![NoteStoppedTasks(self.baseline.shape.tasks.clone())]);
        }
        if self.plan.promotes() {
            let undo = [self.stop_writers(), self.demote()].concat();
            steps.extend(self.only_while(Holder::Copy, undo));
        }
        // Once a companion is validated, the writers and the marker are no longer ours.
        let holds_the_table = self.plan.promotes() || !reached.has_finished(Phase::Validate);
        if holds_the_table && reached.has_finished(Phase::Baseline) {
            steps.extend(self.restart_writers());
        }
        steps.extend(steps![ReportLoss(self.clone()), DropCopy(self.clone())]);
        if holds_the_table {
            steps.extend(steps![DropOwned(self.claim_step().marker)]);
        }
        steps
    }

    /// The steps that give the native table the name back. It gets the copy's present grants, so
    /// that a revoke since the promotion is kept.
    fn demote(&self) -> Steps {
        let baseline = self.baseline.shape.metadata.grants.others.clone();
        let besides = baseline.iter().filter(|grant| !grant.fits_iceberg()).cloned().collect();
        steps![
            CarryBack(self.clone()),
            CompleteNative(self.clone()),
            SaveGrants {
                table: self.names.table.clone(),
                kind: Kind::IcebergTable,
                is_portable: Grant::fits_iceberg,
                besides
            },
            SetGrants {
                name: named!("grant_native", "give the native table the copy's grants"),
                on: Securable::Original(self.original()),
                expected: baseline.clone(),
                wanted: Wanted::AsSaved { key: SaveGrants::KEY, baseline },
            },
            CarryOwner {
                name: self.names.table.clone(),
                to: Securable::Original(self.original()),
                unless: None,
                expected: None,
            },
            Demote(self.clone()),
        ]
    }

    fn only_while(&self, holder: Holder, steps: Steps) -> Steps {
        only_while(HeldBy(self.clone(), holder), steps)
    }
}
