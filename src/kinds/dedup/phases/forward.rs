//! The forward phases, each as a list of steps.

use crate::catalog::{Column, Key, Kind};
use crate::engine::Steps;
use crate::files::{
    CompareWithLoadHistory, LoadMissed, PausePipes, RecreatePipe, RequireSettled, RetagPipe,
    start_pipes,
};
use crate::journal::{Phase, named};
use crate::kinds::dedup::checks::{CheckThePlan, Checks, Occasion, WarnOfTheOrder};
use crate::kinds::dedup::steps::guards::{Identify, RequireUnchangedSinceBaseline, SafeToSwitch};
use crate::kinds::dedup::steps::name::{HeldBy, Holder, PointViewAt, PrepareView, ViewSource};
use crate::kinds::dedup::steps::reliance::DistrustTheKey;
use crate::kinds::dedup::{Dedup, Migration, is_aside, phase};
use crate::steps;
use crate::steps::refresh::{SetWarehouse, catch_up};
use crate::steps::{
    AfterAStop, CaptureReaders, Create, DropOwned, MeasureTask, OpenWindow, Owned, Reclaim,
    RenameColumns, RequireOwner, RestoreName, Securable, SetGrants, SetKeys, SetProperty, SwapIn,
    Wanted, only_while,
};
use crate::warehouse::Ident;

impl Dedup {
    pub fn forward(&self, phase: Phase) -> Steps {
        let work = match phase {
            Phase::Baseline => self.take_baseline(),
            Phase::Suspend => {
                let clone = self.create_oracle(&self.baseline.shape.source.name);
                let clone = self.create_internal(self.oracle(), clone);
                [self.neighbours().dependants.redefine(false), self.suspend_tasks(), clone].concat()
            }
            phase::RAW => self.establish_raw(),
            phase::BUILD => self.build(),
            phase::VIEW => self.publish_view(),
            Phase::Validate => {
                let checks = Checks(self.clone(), Occasion::AfterTheSwitch);
                let validate =
                    steps![checks, self.definitions(), OpenWindow::of(self.plan.observe)];
                [catch_up(self.dynamic_table(), phase), validate].concat()
            }
            Phase::Observe => Steps::new(),
            _ => return Steps::new(),
        };
        [self.opening(phase, phase == phase::RAW), work].concat()
    }

    /// The steps that open a phase. `Identify` is first, so that an outdated copy of the ledger
    /// stops before it takes the marker over.
    pub fn opening(&self, phase: Phase, swaps_names: bool) -> Steps {
        let mut steps = steps![Identify { migration: self.clone(), phase }];
        if swaps_names {
            steps.extend(steps![RestoreName(self.handover())]);
        }
        if phase != Phase::Baseline {
            steps.extend(steps![Reclaim(self.claim_step())]);
        }
        steps
    }

    fn take_baseline(&self) -> Steps {
        let pipes = self.baseline.shape.pipes.iter().zip(&self.copies);
        let replaced = pipes.filter(|(_, [before, after])| before != after);
        let replaced = replaced.map(|(pipe, _)| pipe.name().clone()).collect();
        steps![
            CheckThePlan(self.clone()),
            CompareWithLoadHistory { feeds: self.feeds(false), replaced },
            self.reads(),
            MeasureTask(self.baseline.shape.task.as_ref().map(|task| task.name.clone())),
            self.claim_step(),
            self.hide(self.marker()),
        ]
    }

    pub fn create_internal(&self, object: Owned, sql: String) -> Steps {
        steps![Create { object: object.clone(), sql }, self.hide(object)]
    }

    pub fn hide(&self, object: Owned) -> SetGrants {
        SetGrants::hiding(object, &self.baseline.shape.future_grants)
    }

    fn establish_raw(&self) -> Steps {
        let shape = &self.baseline.shape;
        let mut prepare = steps![
            RequireOwner(self.plan.common.clone()),
            RequireUnchangedSinceBaseline(self.clone()),
            CaptureReaders(self.names.table.clone())
        ];
        let mut while_paused = Steps::new();
        if shape.view.is_none() {
            let grant = SetGrants {
                name: named!("grant_bridge", "give the bridge the readers' grants"),
                on: Securable::Owned(self.bridge()),
                wanted: Wanted::CapturedReaders(shape.reader_grants()),
                expected: self.future_grants(Kind::View),
            };
            // It shows the clone, since `X_RAW` does not exist yet.
            let bridge = PrepareView {
                migration: self.clone(),
                view: self.bridge(),
                source: ViewSource::Oracle,
            };
            prepare.extend(only_while(HeldBy(self.clone(), &[Holder::User]), steps![bridge]));
            prepare.extend(steps![grant]);
            while_paused.extend(steps![SwapIn(self.handover())]);
        }
        let renames = self.aside_renames();
        if shape.view.is_some() && !renames.is_empty() {
            while_paused.extend(steps![self.show(ViewSource::Oracle, &[Holder::User])]);
        }
        if !renames.is_empty() {
            while_paused.extend(steps![RenameColumns {
                name: named!("rename_aside", "rename columns aside"),
                table: self.original(),
                renames
            }]);
        }
        if !while_paused.is_empty() {
            while_paused
                .extend(steps![self.show(ViewSource::Raw, &[Holder::Ours(ViewSource::Oracle)])]);
        } else if self.must_hide_reloads() {
            prepare.extend(steps![self.show(ViewSource::Raw, &[Holder::User])]);
        }
        let (drop, add) = self.key_changes();
        let nullable =
            self.columns_to_loosen().iter().map(|column| self.raw_name(&column.name)).collect();
        let name = named!("move_keys", "re-point the keys, and let unfilled columns be NULL");
        while_paused.extend(steps![SetKeys { name, table: self.original(), drop, add, nullable }]);
        // Turn it on while no load is under way, so that every later row has its commit time.
        if self.adds_row_timestamps() {
            while_paused.extend(steps![self.set_row_timestamps(true)]);
        }
        [prepare, self.around_pipes(while_paused, true), steps![RequireSettled(self.feeds(true))]]
            .concat()
    }

    pub fn set_row_timestamps(&self, wanted: bool) -> SetProperty {
        SetProperty {
            table: self.original(),
            property: "ROW_TIMESTAMP",
            read: |table| table.row_timestamps,
            wanted,
        }
    }

    fn build(&self) -> Steps {
        // Someone may have resumed the task, and it must never run beside the dynamic table.
        let mut steps = self.suspend_tasks();
        steps.extend(only_while(AfterAStop, steps![SafeToSwitch(self.clone())]));
        [steps, self.build_the_mechanism()].concat()
    }

    pub fn build_the_mechanism(&self) -> Steps {
        [
            steps![DistrustTheKey(self.clone())],
            self.mechanism().preparation(self),
            self.create_internal(self.dynamic_table(), self.create_dynamic_table()),
            self.leave_the_build_warehouse(),
        ]
        .concat()
    }

    pub fn leave_the_build_warehouse(&self) -> Steps {
        let (table, warehouse) = (self.dynamic_table(), self.plan.warehouse.clone());
        match *self.plan.build_warehouse() == warehouse {
            true => Steps::new(),
            false => steps![SetWarehouse { table, warehouse }],
        }
    }

    /// Pauses the pipes, runs `work`, aims the pipes at the migrated table or back at the original,
    /// and loads what they missed meanwhile.
    pub fn around_pipes(&self, mut work: Steps, migrated: bool) -> Steps {
        let feeds = self.feeds(migrated);
        let mut after = Steps::new();
        for (feed, copies) in feeds.iter().zip(&self.copies) {
            let from = copies[usize::from(!migrated)].clone();
            if from != feed.copy {
                let recreate = RecreatePipe::new(feed.clone(), from);
                after.extend(steps![recreate.regrant(self.future_grants(Kind::Pipe))]);
                work.extend(steps![recreate]);
            }
        }
        after.extend(start_pipes(&feeds, true));
        after.extend(feeds.iter().flat_map(|feed| steps![RetagPipe(feed.record.clone())]));
        after.extend(feeds.iter().flat_map(|feed| steps![LoadMissed::new(feed.clone())]));
        [steps![PausePipes { feeds, during: work.clone() }], work, after].concat()
    }

    /// The steps that check the finished view and switch readers to it. Every run repeats the
    /// checks until the switch, so that it never relies on an old result.
    fn publish_view(&self) -> Steps {
        const UNSWITCHED: &[Holder] = &[Holder::User, Holder::Ours(ViewSource::Raw)];
        let prove = [self.prove_the_view(), steps![SafeToSwitch(self.clone())]].concat();
        let switch = steps![
            RequireOwner(self.plan.common.clone()),
            CaptureReaders(self.names.table.clone()),
            self.show(ViewSource::Winners, UNSWITCHED),
            DropOwned(self.unchecked()),
            SetGrants {
                name: named!(
                    "revoke_readers",
                    "revoke the readers' grants on {}",
                    self.names.raw.name
                ),
                on: Securable::Original(self.original()),
                wanted: Wanted::NoReaders {
                    keepers: self.neighbours().keepers.clone(),
                    lent: self.lent_grants(),
                },
                expected: self.baseline.shape.grants.others.clone(),
            },
        ];
        // Refresh first: readers see every loaded row until the switch, and a stale dynamic table
        // would take recent rows away from them.
        let refresh = catch_up(self.dynamic_table(), phase::VIEW);
        let prove = only_while(HeldBy(self.clone(), UNSWITCHED), prove);
        [refresh, prove, switch, self.hand_the_tasks_over()].concat()
    }

    /// The steps that make the finished view under another name, and check it there.
    pub fn prove_the_view(&self) -> Steps {
        steps![
            PrepareView {
                migration: self.clone(),
                view: self.unchecked(),
                source: ViewSource::Winners
            },
            self.hide(self.unchecked()),
            WarnOfTheOrder(self.clone()),
            Checks(self.clone(), Occasion::BeforeTheSwitch),
        ]
    }

    pub fn show(&self, source: ViewSource, replacing: &'static [Holder]) -> PointViewAt {
        PointViewAt { migration: self.clone(), source, replacing }
    }
}

impl Migration {
    pub fn aside_renames(&self) -> Vec<(Ident, Ident)> {
        self.plan
            .dedup
            .rename_aside
            .iter()
            .map(|column| (column.clone(), self.raw_name(column)))
            .collect()
    }

    /// Whether the column ends up as `*_OLD` with no pipe writing it.
    fn is_abandoned(&self, column: &Ident) -> bool {
        let stored = self.raw_name(column);
        is_aside(&stored) && !self.copies.iter().any(|[_, after]| after.fills(&stored))
    }

    /// The keys to drop and to add. A primary key that names a `*_OLD` column moves to the plan's
    /// key.
    pub fn key_changes(&self) -> (Vec<Key>, Vec<Key>) {
        let shape = &self.baseline.shape;
        let is_stale = |key: &&Key| {
            key.columns.iter().any(|column| {
                if key.primary { is_aside(column) } else { self.is_abandoned(column) }
            })
        };
        let drop: Vec<_> = shape.keys.iter().filter(is_stale).cloned().collect();
        // Never RELY: the raw table holds each key many times.
        let add = drop
            .iter()
            .filter(|key| key.primary)
            .filter_map(|key| {
                Some(Key { columns: shape.key.as_columns()?, rely: false, ..key.clone() })
            })
            .collect();
        (drop, add)
    }

    /// The columns that must allow NULL afterwards: the abandoned ones, and those that allowed it
    /// before a new key implied NOT NULL.
    pub fn columns_to_loosen(&self) -> Vec<&Column> {
        let (_, added) = self.key_changes();
        let is_keyed = |column: &Column| added.iter().any(|key| key.columns.contains(&column.name));
        let columns = self.baseline.shape.columns.iter();
        columns
            .filter(|column| {
                if column.nullable { is_keyed(column) } else { self.is_abandoned(&column.name) }
            })
            .collect()
    }
}
