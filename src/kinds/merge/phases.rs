//! Each phase as a list of steps.

use std::sync::Arc;

use super::checks::{Checks, Occasion, RecordTheOriginal};
use super::steps::guards::{Identify, KeepIfEdited, StillAsSurveyed};
use super::steps::name::{CarryCommentsBack, HeldBy, Holder, PrepareBridge, Show, SwapOut};
use super::steps::start::{CreateStart, DropStart, SetLag};
use super::steps::way_back::{CheckTheWayBack, CopyBack, MoveTheStream};
use super::{Migration, phase};
use crate::catalog::{self, FutureGrant, Kind};
use crate::engine::Steps;
use crate::journal::{Phase, Reach, named};
use crate::steps;
use crate::steps::refresh::catch_up;
use crate::steps::{
    CaptureReaders, CarryOwner, Create, Discard, DropOwned, Leftover, MeasureTask, OpenWindow,
    Owned, Reclaim, RequireOwner, RestoreName, Securable, SetGrants, SetTaskState, SwapIn, Wanted,
    WithRootSuspended, only_while,
};
use crate::warehouse::ObjectName;

impl Migration {
    pub(super) fn forward(&self, phase: Phase) -> Steps {
        let work = match phase {
            Phase::Baseline => steps![
                self.reads(),
                MeasureTask(Some(self.shape().task.name.clone())),
                self.claim_step(),
                self.hide(self.marker()),
            ],
            Phase::Suspend => {
                [self.baseline.dependants.redefine(false), steps![self.set_task(false)]].concat()
            }
            phase::RAW => self.move_the_table_aside(),
            phase::BUILD => self.build(),
            phase::VIEW => self.switch(),
            Phase::Validate => steps![
                Checks(self.clone(), Occasion::Validation),
                self.definitions(),
                OpenWindow::of(self.plan.observe),
            ],
            Phase::Observe => Steps::new(),
            _ => return Steps::new(),
        };
        [self.opening(phase, phase == phase::RAW), work].concat()
    }

    /// `Identify` is first, so that an outdated copy of the ledger stops before it takes the marker over.
    fn opening(&self, phase: Phase, swaps_names: bool) -> Steps {
        let mut steps = steps![Identify { migration: self.clone(), phase }];
        if swaps_names {
            steps.extend(steps![RestoreName(self.handover())]);
        }
        if phase != Phase::Baseline {
            steps.extend(steps![Reclaim(self.claim_step())]);
        }
        steps
    }

    fn set_task(&self, started: bool) -> SetTaskState {
        SetTaskState { task: self.shape().task.clone(), started }
    }

    pub(super) fn hide(&self, object: Owned) -> SetGrants {
        SetGrants::hiding(object, &self.shape().future_grants)
    }

    /// Once the name is a view, no run of the task can succeed, so the table and the stream stay in step.
    fn move_the_table_aside(&self) -> Steps {
        let shape = self.shape();
        let prepare = steps![
            RequireOwner(self.plan.common.clone()),
            StillAsSurveyed(self.clone()),
            CaptureReaders(self.names.table.clone()),
            Create { object: self.snapshot(), sql: self.create_snapshot() },
            self.hide(self.snapshot()),
            PrepareBridge(self.clone()),
            SetGrants {
                name: named!("grant_bridge", "give the bridge the readers' grants"),
                on: Securable::Owned(self.bridge()),
                wanted: Wanted::CapturedReaders(shape.target.grants.for_reading()),
                expected: FutureGrant::on(Kind::View, &shape.future_grants),
            },
        ];
        let hand_over = steps![
            SwapIn(self.handover()),
            Show { migration: self.clone(), from: Holder::Snapshot, to: Holder::Original },
            DropOwned(self.snapshot()),
        ];
        [only_while(HeldBy(self.clone(), Holder::User), prepare), hand_over].concat()
    }

    fn build(&self) -> Steps {
        let sql = self.create_dynamic_table(&self.names.original, &self.names.start);
        steps![
            CreateStart(self.clone()),
            Create { object: self.dynamic_table(), sql },
            self.hide(self.dynamic_table()),
        ]
    }

    /// Every run repeats the checks until the switch, so that it never relies on an old result.
    fn switch(&self) -> Steps {
        let prove = steps![
            RecordTheOriginal(self.clone()),
            Checks(self.clone(), Occasion::Validation),
            StillAsSurveyed(self.clone()),
            RequireOwner(self.plan.common.clone()),
            CaptureReaders(self.names.table.clone()),
        ];
        let switch = steps![
            Show { migration: self.clone(), from: Holder::Original, to: Holder::Merged },
            SetGrants {
                name: named!(
                    "revoke_readers",
                    "revoke the readers' grants on {}",
                    self.names.original.name
                ),
                on: Securable::Original(self.original()),
                wanted: Wanted::NoReaders { keepers: Vec::new(), lent: Vec::new() },
                expected: self.shape().target.grants.others.clone(),
            },
        ];
        // The lag is set after a refresh, so that a rollback can take it for proof of one.
        let refresh = catch_up(self.dynamic_table(), phase::VIEW);
        let schedule = steps![SetLag(self.clone()), DropStart(self.clone())];
        [only_while(HeldBy(self.clone(), Holder::Original), prove), switch, refresh, schedule]
            .concat()
    }

    /// Each step looks at what is there, so one list serves wherever the migration stopped.
    pub(super) fn rollback(&self, reached: Reach) -> Steps {
        let mut steps = self.opening(Phase::RollingBack, reached.has_begun(phase::RAW));
        if reached.has_finished(Phase::Baseline) {
            steps.extend(steps![
                CheckTheWayBack(self.clone()),
                MoveTheStream(self.clone()),
                CopyBack(self.clone())
            ]);
            if reached.has_begun(phase::RAW) {
                steps.extend(self.give_the_name_back());
            }
            steps.extend(steps![
                DropOwned(self.bridge()),
                DropOwned(self.snapshot()),
                DropOwned(self.dynamic_table()),
                DropStart(self.clone()),
                self.set_task(self.shape().task.started),
            ]);
            steps.extend(self.baseline.dependants.redefine(true));
        }
        steps.extend(steps![DropOwned(self.marker())]);
        steps
    }

    fn give_the_name_back(&self) -> Steps {
        let readers = self.shape().target.grants.for_reading();
        steps![
            CaptureReaders(self.names.table.clone()),
            SetGrants {
                name: named!("restore_readers", "give the table its readers back"),
                on: Securable::Original(self.original()),
                wanted: Wanted::Restored {
                    takes_the_name: true,
                    on_the_name: readers.clone(),
                    on_the_table: readers,
                    lent: Vec::new(),
                },
                expected: Vec::new(),
            },
            CarryCommentsBack(self.clone()),
            CarryOwner {
                name: self.names.table.clone(),
                to: Securable::Original(self.original()),
                unless: Some(self.plan.owner.clone()),
                expected: None,
            },
            SwapOut(self.clone()),
        ]
    }

    pub(super) fn retirement(&self) -> Steps {
        [self.opening(Phase::Retiring, false), self.discard_the_old()].concat()
    }

    /// The steps that drop all that this migration, and those that it amends, have kept.
    pub(super) fn discard_the_old(&self) -> Steps {
        [
            steps![Checks(self.clone(), Occasion::Retirement)],
            self.descent.discard_the_superseded(),
            if self.descent.is_origin_retired { Steps::new() } else { self.discard_the_pipeline() },
            steps![DropOwned(self.marker())],
        ]
        .concat()
    }

    /// Each object is dropped before those that it uses, so whatever is still in use is another's.
    fn discard_the_pipeline(&self) -> Steps {
        let shape = self.shape();
        let discard = |name: &ObjectName, what| Discard {
            name: name.clone(),
            what,
            baseline: self.descent.began_at,
            moved: Vec::new(),
        };
        let task = KeepIfEdited {
            task: shape.task.clone(),
            drop: discard(&shape.task.name, Leftover::Task),
        };
        let mut steps =
            steps![WithRootSuspended { task: shape.task.clone(), step: Arc::new(task) }];
        for procedure in &shape.procedures {
            let (signature, ddl) = (procedure.name.clone(), procedure.ddl.clone());
            if let Some(name) = catalog::procedure_name(&signature) {
                steps.extend(steps![discard(&name, Leftover::Procedure { signature, ddl })]);
            }
        }
        steps.extend(steps![
            discard(&shape.stream.name, Leftover::Stream),
            discard(&self.names.original, Leftover::Table(Some(shape.target.object.created_on))),
        ]);
        steps
    }
}
