//! Each phase of an amendment as a list of steps.

use super::Amendment;
use super::steps::{
    CompareWithTheSnapshot, CountChangedRows, Fork, Identify, IsUnscheduled, IsUnswitched,
    SafeToSwitch, Switch,
};
use crate::engine::Steps;
use crate::journal::{Phase, Reach};
use crate::kinds::merge::checks::{Checks, Occasion};
use crate::kinds::merge::steps::start::{DropStart, SetLag};
use crate::kinds::merge::{Migration, phase};
use crate::steps;
use crate::steps::refresh::{ResumeRefreshing, Schedule, catch_up};
use crate::steps::{CaptureReaders, Create, DropOwned, Reclaim, RequireOwner, only_while};

impl Migration {
    fn schedule(&self) -> Schedule {
        Schedule::new(self.plan.target_lag, &self.plan.warehouse)
    }
}

impl Amendment {
    pub(super) fn forward(&self, phase: Phase) -> Steps {
        let (new, amends) = (&self.new, &self.amends);
        let work = match (phase, amends.rebuilds) {
            (Phase::Baseline, _) => self.take_baseline(),
            (phase::BUILD, true) => self.build(),
            (phase::BUILD, false) => amends.set_schedule(new.dynamic_table(), new.schedule()),
            (phase::VIEW, true) => self.switch(),
            (Phase::Validate, rebuilds) => {
                let occasion = if rebuilds { Occasion::Validation } else { Occasion::InPlace };
                let validate = steps![
                    Checks(new.clone(), occasion),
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
        if self.amends.rebuilds {
            steps.extend(steps![CountChangedRows(self.clone()), new.reads()]);
        }
        steps.extend(steps![CaptureReaders(new.names.table.clone()), self.claim_step()]);
        if self.amends.marker.is_none() {
            steps.extend(steps![new.hide(new.marker())]);
        }
        steps
    }

    /// The lag comes after the comparison, and so shows a resumed run that there has been one.
    fn build(&self) -> Steps {
        let (new, names) = (&self.new, &self.new.names);
        let sql = new.create_dynamic_table(&names.snapshot, &names.start);
        let start = steps![
            Fork(self.clone()),
            new.hide(new.snapshot()),
            Create { object: new.dynamic_table(), sql },
            new.hide(new.dynamic_table()),
            CompareWithTheSnapshot(new.clone()),
        ];
        let tidy = steps![SetLag(new.clone()), DropStart(new.clone()), DropOwned(new.snapshot())];
        [
            new.baseline.dependants.redefine(false),
            only_while(IsUnscheduled(new.clone()), start),
            tidy,
        ]
        .concat()
    }

    /// Every run repeats the checks until the switch, so that it never relies on an old result.
    fn switch(&self) -> Steps {
        let new = &self.new;
        let switch = steps![
            Checks(new.clone(), Occasion::BesideTheOld),
            SafeToSwitch { amendment: self.clone(), goes_back: false },
            RequireOwner(new.plan.common.clone()),
            CaptureReaders(new.names.table.clone()),
            Switch(new.clone()),
        ];
        let switch = [catch_up(new.dynamic_table(), phase::VIEW), switch].concat();
        only_while(IsUnswitched(new.clone()), switch)
    }

    /// Each step looks at what is there, so one list serves wherever the amendment stopped.
    pub(super) fn rollback(&self, reached: Reach) -> Steps {
        let Self { old, new, amends } = self;
        let mut steps = self.opening(Phase::RollingBack);
        if reached.has_begun(phase::VIEW) && amends.rebuilds {
            let switch = [
                steps![ResumeRefreshing(old.dynamic_table())],
                catch_up(old.dynamic_table(), Phase::RollingBack),
                steps![
                    SafeToSwitch { amendment: self.clone(), goes_back: true },
                    Switch(old.clone())
                ],
            ];
            steps.extend(only_while(IsUnswitched(old.clone()), switch.concat()));
        }
        match amends.rebuilds {
            _ if !reached.has_begun(phase::BUILD) => {}
            false => steps.extend(amends.restore_schedule(new.dynamic_table(), new.schedule())),
            true => {
                let table = DropOwned(new.dynamic_table());
                steps.extend(steps![table, DropStart(new.clone()), DropOwned(new.snapshot())]);
                steps.extend(new.baseline.dependants.redefine(true));
            }
        }
        [steps, amends.release(new.marker())].concat()
    }
}
