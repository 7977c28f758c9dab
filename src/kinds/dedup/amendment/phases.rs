//! Each phase of an amendment as a list of steps.

use super::changed_rows::CheckTheChange;
use super::steps::{
    CheckTheOldRows, Identify, Revive, SafeToGoBack, SafeToSwitch, ShowTheOldView, WarnOfNewColumns,
};
use super::{Amendment, Repointed};
use crate::engine::{Step, Steps};
use crate::files::{
    CompareWithLoadHistory, Feed, LoadMissed, PausePipes, RequireSettled, start_pipes,
};
use crate::journal::{Phase, Reach};
use crate::kinds::dedup::checks::{Checks, Occasion};
use crate::kinds::dedup::steps::history_table::MendHistoryTable;
use crate::kinds::dedup::steps::name::{HeldBy, Holder, ViewSource};
use crate::kinds::dedup::{Migration, phase};
use crate::steps;
use crate::steps::refresh::{ResumeRefreshing, Schedule, catch_up};
use crate::steps::{
    CaptureReaders, DropOwned, HasSent, NoteStoppedTasks, Reclaim, RequireOwner, SetTaskCode,
    SetTaskState, TaskExists, UnlessStopped, only_while,
};

/// The view that the amendment found, and its own.
pub const OLD_VIEW: Holder = Holder::User;
pub const NEW_VIEW: Holder = Holder::Ours(ViewSource::Winners);

impl Migration {
    fn schedule(&self) -> Schedule {
        Schedule::new(self.plan.dedup.target_lag, &self.plan.warehouse)
    }
}

impl Amendment {
    pub(super) fn forward(&self, phase: Phase) -> Steps {
        let (new, amends) = (&self.new, &self.record.amends);
        let work = match (phase, self.rebuilds()) {
            (Phase::Baseline, _) => self.take_baseline(),
            (phase::RAW, _) if self.pauses() => self.turn_commit_times_on(),
            (phase::BUILD, true) => {
                [new.neighbours().dependants.redefine(false), new.build_the_mechanism()].concat()
            }
            (phase::BUILD, false) => amends.set_schedule(new.dynamic_table(), new.schedule()),
            (phase::VIEW, true) => self.publish_view(),
            (Phase::Validate, rebuilds) => {
                let occasion = if rebuilds { Occasion::AfterTheSwitch } else { Occasion::InPlace };
                let validate = steps![
                    Checks(new.clone(), occasion),
                    WarnOfNewColumns(new.clone()),
                    new.definitions(),
                    amends.open_window(new.plan.observe),
                ];
                [catch_up(new.dynamic_table(), phase), validate].concat()
            }
            (Phase::Observe, _) => Steps::new(),
            _ => return Steps::new(),
        };
        [self.opening(phase), work].concat()
    }

    pub(super) fn opening(&self, phase: Phase) -> Steps {
        let mut steps = steps![Identify { amendment: self.clone(), phase }];
        if phase != Phase::Baseline {
            steps.extend(steps![Reclaim(self.claim_step())]);
        }
        steps
    }

    fn take_baseline(&self) -> Steps {
        let (new, mut steps) = (&self.new, Steps::new());
        if self.rebuilds() {
            steps.extend(steps![CheckTheChange(self.clone())]);
        }
        if self.pauses() {
            steps.extend(steps![CompareWithLoadHistory {
                feeds: self.feeds(),
                replaced: Vec::new()
            }]);
        }
        if self.rebuilds() && self.has_a_sound_old_view() {
            steps.extend(steps![new.reads()]);
        }
        steps.extend(steps![CaptureReaders(new.names.table.clone()), self.claim_step()]);
        if self.record.amends.marker.is_none() {
            steps.extend(steps![new.hide(new.marker())]);
        }
        steps
    }

    /// False if the old view may not compile, since it has lost its dynamic table or a column.
    pub(super) fn has_a_sound_old_view(&self) -> bool {
        self.record.amends.schedule.is_some()
            && self.old.kept_columns().all(|column| self.new.column(&column.name).is_some())
    }

    /// The pipes' feeds from the amendment's own baseline on.
    fn feeds(&self) -> Vec<Feed> {
        let baseline = self.new.baseline.taken_at;
        let feeds = self.new.feeds(true).into_iter().zip(self.record.pipe_health.clone());
        feeds
            .map(|(feed, status_at_baseline)| Feed { baseline, status_at_baseline, ..feed })
            .collect()
    }

    /// No load may be under way, so that every later row has its commit time.
    fn turn_commit_times_on(&self) -> Steps {
        let work = steps![self.new.set_row_timestamps(true)];
        let pause = steps![PausePipes { feeds: self.feeds(), during: work.clone() }];
        [pause, work, self.restart_the_pipes(), steps![RequireSettled(self.feeds())]].concat()
    }

    fn restart_the_pipes(&self) -> Steps {
        let feeds = self.feeds();
        let load = feeds.iter().flat_map(|feed| steps![LoadMissed::new(feed.clone())]);
        start_pipes(&feeds, true).into_iter().chain(load).collect()
    }

    /// Whether it stopped in the phase that pauses the pipes.
    pub(super) fn may_owe_files(&self, reached: Reach) -> bool {
        self.pauses() && reached.phase == phase::RAW
    }

    fn publish_view(&self) -> Steps {
        let new = &self.new;
        let guards = steps![CheckTheChange(self.clone()), SafeToSwitch(self.clone())];
        let prove = [new.prove_the_view(), guards].concat();
        let switch = steps![
            RequireOwner(new.plan.common.clone()),
            CaptureReaders(new.names.table.clone()),
            new.show(ViewSource::Winners, &[OLD_VIEW]),
            DropOwned(new.unchecked()),
        ];
        [
            catch_up(new.dynamic_table(), phase::VIEW),
            only_while(HeldBy(new.clone(), &[OLD_VIEW]), prove),
            switch,
            self.repoint_the_tasks(false),
        ]
        .concat()
    }

    fn repoint_the_tasks(&self, goes_back: bool) -> Steps {
        let objects = if goes_back { &self.old } else { &self.new };
        let v1 = objects.baseline.shape.task.as_ref().map(|task| &task.name);
        let mut steps = Steps::new();
        for Repointed { task, mut codes } in self.record.tasks.clone() {
            codes.rotate_left(goes_back.into());
            let [from, to] = codes;
            let set = |started| SetTaskState { task: task.clone(), started };
            let mut own = steps![set(false), SetTaskCode { task: task.clone(), from, to }];
            if Some(&task.name) == v1 {
                own.extend(objects.let_v1s_task_refresh());
            }
            if task.started {
                own.extend(steps![UnlessStopped(set(true))]);
            }
            steps.extend(only_while(TaskExists(task.name), own));
        }
        steps
    }

    /// Each step looks at what is there, so one list serves wherever the amendment stopped.
    pub(super) fn rollback(&self, reached: Reach) -> Steps {
        let (new, amends) = (&self.new, &self.record.amends);
        let work = match (reached.has_finished(Phase::Baseline), self.rebuilds()) {
            (false, _) => Steps::new(),
            (true, false) => amends.restore_schedule(new.dynamic_table(), new.schedule()),
            (true, true) => self.undo_the_rebuild(reached),
        };
        [self.opening(Phase::RollingBack), work, amends.release(new.marker())].concat()
    }

    fn undo_the_rebuild(&self, reached: Reach) -> Steps {
        let (new, mut steps) = (&self.new, Steps::new());
        if self.may_owe_files(reached) {
            steps.extend(self.restart_the_pipes());
        }
        if reached.has_finished(phase::VIEW) {
            let tasks = self.record.tasks.iter().map(|it| it.task.clone());
            steps.extend(steps![NoteStoppedTasks(tasks.collect())]);
        }
        if reached.has_begun(phase::VIEW) {
            steps.extend(only_while(HeldBy(new.clone(), &[NEW_VIEW]), self.switch_back()));
            steps.extend(self.repoint_the_tasks(true));
        }
        let objects = [new.unchecked()].into_iter().chain(new.stored_objects());
        steps.extend(objects.flat_map(|object| steps![DropOwned(object)]));
        if self.pauses() {
            steps.extend(steps![new.set_row_timestamps(false)]);
        }
        steps.extend(new.neighbours().dependants.redefine(true));
        if self.may_owe_files(reached) {
            steps.extend(steps![RequireSettled(self.feeds())]);
        }
        steps
    }

    /// Readers go back only to rows that are fresh and have been checked.
    fn switch_back(&self) -> Steps {
        let (old, revive) = (&self.old, Revive(self.old.clone()));
        let settle = [steps![old.hide(old.dynamic_table())], old.leave_the_build_warehouse()];
        let settle = only_while(HasSent(revive.name().id), settle.concat());
        let switch = steps![
            CheckTheOldRows(old.clone()),
            SafeToGoBack(self.clone()),
            ShowTheOldView(self.clone())
        ];
        [
            steps![MendHistoryTable(old.clone()), revive],
            settle,
            steps![ResumeRefreshing(old.dynamic_table())],
            catch_up(old.dynamic_table(), Phase::RollingBack),
            switch,
        ]
        .concat()
    }
}
