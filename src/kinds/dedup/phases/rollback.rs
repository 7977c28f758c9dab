//! The steps of a rollback. They are not the forward steps reversed: each looks at what is there,
//! so one list serves wherever the migration stopped.

use crate::engine::Steps;
use crate::files::RequireSettled;
use crate::journal::{Phase, Reach, named};
use crate::kinds::dedup::steps::comments::CarryCommentsBack;
use crate::kinds::dedup::steps::guards::RequireNoOtherUsers;
use crate::kinds::dedup::steps::name::{HeldBy, Holder, RemakeOracle, SwapOut, ViewSource};
use crate::kinds::dedup::steps::reliance::TrustTheKeyAgain;
use crate::kinds::dedup::steps::restart::{RequireFlaggable, RequireV1, StopTracking};
use crate::kinds::dedup::{Dedup, phase};
use crate::steps;
use crate::steps::refresh::StopRefreshing;
use crate::steps::{
    CaptureReaders, CarryOwner, DropOwned, NoteStoppedTasks, RenameColumns, RestoreNotNull,
    Securable, SetGrants, SetKeys, Wanted, only_while,
};

impl Dedup {
    pub fn rollback(&self, reached: Reach) -> Steps {
        let mut steps = self.opening(Phase::RollingBack, reached.has_begun(phase::RAW));
        if reached.has_finished(Phase::Baseline) {
            if reached.has_begun(phase::RAW) {
                steps.extend(self.restore_table(reached));
            }
            steps.extend(
                [self.bridge(), self.unchecked()]
                    .into_iter()
                    .chain(self.stored_objects())
                    .chain([self.oracle()])
                    .flat_map(|object| steps![DropOwned(object)]),
            );
            steps.extend(self.restart_v1(reached));
            steps.extend(self.neighbours().dependants.redefine(true));
        }
        steps.extend(steps![DropOwned(self.marker())]);
        steps
    }

    fn restore_table(&self, reached: Reach) -> Steps {
        let shape = &self.baseline.shape;
        let mut first =
            steps![RequireNoOtherUsers(self.clone()), CaptureReaders(self.names.table.clone())];
        if reached.has_finished(phase::VIEW) {
            let purges = self.neighbours().purges.iter().map(|purge| purge.task.clone());
            first.extend(steps![NoteStoppedTasks(purges.collect())]);
        }
        if reached.has_begun(phase::VIEW) {
            let switched = HeldBy(self.clone(), &[Holder::Ours(ViewSource::Winners)]);
            first.extend(only_while(switched, self.take_the_tasks_back()));
        }
        first.extend(steps![StopRefreshing(self.dynamic_table())]);
        let takes_the_name = shape.view.is_none();
        if takes_the_name || reached.has_begun(phase::VIEW) {
            first.extend(steps![SetGrants {
                name: named!("restore_readers", "give the table its readers back"),
                on: Securable::Original(self.original()),
                wanted: Wanted::Restored {
                    takes_the_name,
                    on_the_name: shape.reader_grants(),
                    on_the_table: shape.grants.for_reading(),
                    lent: self.lent_grants(),
                },
                expected: Vec::new(),
            }]);
        }
        if takes_the_name {
            let owner = CarryOwner {
                name: self.names.table.clone(),
                to: Securable::Original(self.original()),
                unless: Some(self.plan.owner.clone()),
                expected: None,
            };
            first.extend(steps![CarryCommentsBack(self.clone()), owner]);
        }

        let mut while_paused = Steps::new();
        let renames: Vec<_> =
            self.aside_renames().into_iter().map(|(name, aside)| (aside, name)).collect();
        if !renames.is_empty() {
            // A view of the raw table names the columns, and would break as they are renamed.
            let over_raw: &[Holder] = match self.mechanism().stores_winners() {
                false => &[Holder::Ours(ViewSource::Raw), Holder::Ours(ViewSource::Winners)],
                true => &[Holder::Ours(ViewSource::Raw)],
            };
            let oracle = RemakeOracle { migration: self.clone(), replacing: over_raw };
            first.extend(steps![
                oracle,
                SetGrants { expected: Vec::new(), ..self.hide(self.oracle()) }
            ]);
            while_paused.extend(steps![
                self.show(ViewSource::Oracle, over_raw),
                RenameColumns {
                    name: named!("rename_back", "rename columns back"),
                    table: self.original(),
                    renames
                },
            ]);
        }
        let (add, drop) = self.key_changes();
        // Either key, the old or the new, may have made its columns NOT NULL.
        let keyed = shape
            .columns
            .iter()
            .filter(|column| add.iter().chain(&drop).any(|key| key.columns.contains(&column.name)));
        let loosened = self.columns_to_loosen();
        let nullable = keyed
            .filter(|column| column.nullable || loosened.contains(column))
            .map(|column| column.name.clone())
            .collect();
        while_paused.extend(steps![
            SetKeys {
                name: named!("restore_keys", "restore the keys"),
                table: self.original(),
                drop,
                add,
                nullable
            },
            SwapOut(self.clone()),
        ]);
        [first, self.around_pipes(while_paused, false)].concat()
    }

    /// The steps that restart V1. Those that may need the operator's help are last, so that all
    /// else is restored by then.
    fn restart_v1(&self, reached: Reach) -> Steps {
        let shape = &self.baseline.shape;
        let mut steps = Steps::new();
        if reached.has_begun(phase::BUILD) && self.misleading_key(&shape.keys).is_some() {
            steps.extend(steps![TrustTheKeyAgain(self.clone())]);
        }
        if reached.has_begun(phase::BUILD) && !shape.change_tracking {
            steps.extend(steps![StopTracking(self.original())]);
        }
        if reached.has_begun(phase::RAW) && self.adds_row_timestamps() {
            steps.extend(steps![self.set_row_timestamps(false)]);
        }
        steps.extend(steps![RequireV1(self.clone()), RequireFlaggable(self.clone())]);
        steps.extend(self.restart_tasks());
        let loosened = self.columns_to_loosen();
        let columns = loosened
            .iter()
            .filter(|column| !column.nullable)
            .map(|column| column.name.clone())
            .collect();
        steps.extend(steps![
            RequireSettled(self.feeds(false)),
            RestoreNotNull { table: self.original(), columns }
        ]);
        steps
    }
}
