//! The state machine that every kind of migration shares. It holds a migration's phase.
//!
//! A live run and a replay both move it, so the journal can hold no move that a run could not make.

use statig::blocking::InitializedStateMachine;
use statig::prelude::*;

use super::{Phase, Reach, Route};

#[derive(Clone, Copy, Debug)]
pub enum Signal {
    /// Every step of the phase is done.
    Finished,
    RollBack,
    Retire,
    /// The work so far is stale, and must be done again.
    GoBack,
    /// A newer ledger, now lost, had already begun to retire the migration.
    FoundRetiring,
}

#[derive(Clone)]
pub struct Lifecycle(InitializedStateMachine<Progress>);

impl Lifecycle {
    pub fn start(route: &'static Route) -> Self {
        let progress = Progress { route, furthest: Phase::Baseline, times_gone_back: 0 };
        Self(progress.uninitialized_state_machine().init())
    }

    pub fn phase(&self) -> Phase {
        match self.0.state() {
            State::Applying { phase } => *phase,
            State::Observing {} => Phase::Observe,
            State::Retiring {} => Phase::Retiring,
            State::Retired {} => Phase::Retired,
            State::RollingBack {} => Phase::RollingBack,
            State::RolledBack {} => Phase::RolledBack,
        }
    }

    /// The present phase, or the one that a rollback started from.
    pub fn reach(&self) -> Reach {
        Reach { route: self.0.route, phase: self.0.furthest }
    }

    pub fn times_gone_back(&self) -> u32 {
        self.0.times_gone_back
    }

    /// The lifecycle once it has taken `signal`. None if its phase does not take it.
    pub fn after(&self, signal: Signal) -> Option<Self> {
        let mut next = self.clone();
        next.0.handle(&signal);
        (next.phase() != self.phase()).then_some(next)
    }
}

#[derive(Clone)]
struct Progress {
    route: &'static Route,
    furthest: Phase,
    times_gone_back: u32,
}

#[state_machine(initial = "State::applying(Phase::Baseline)", state(derive(Clone)))]
impl Progress {
    #[state(superstate = "reversible")]
    fn applying(&mut self, phase: &Phase, event: &Signal) -> Outcome<State> {
        match (event, &self.route.going_back) {
            (Signal::Finished, _) => match self.route.phase_after(*phase) {
                Some(next) if next.is_on_the_route() => self.enter(next, State::applying(next)),
                _ => self.enter(Phase::Observe, State::observing()),
            },
            (Signal::GoBack, Some(back)) if back.from.contains(phase) => {
                self.times_gone_back += 1;
                self.enter(back.to, State::applying(back.to))
            }
            _ => Super,
        }
    }

    #[state(superstate = "reversible")]
    fn observing(&mut self, event: &Signal) -> Outcome<State> {
        match event {
            Signal::Retire => self.enter(Phase::Retiring, State::retiring()),
            _ => Super,
        }
    }

    #[superstate(superstate = "unretired")]
    fn reversible(event: &Signal) -> Outcome<State> {
        match event {
            Signal::RollBack => Transition(State::rolling_back()),
            _ => Super,
        }
    }

    #[state(superstate = "unretired")]
    fn rolling_back(event: &Signal) -> Outcome<State> {
        match event {
            Signal::Finished => Transition(State::rolled_back()),
            _ => Super,
        }
    }

    #[state(superstate = "unretired")]
    fn rolled_back() -> Outcome<State> {
        Super
    }

    #[superstate]
    fn unretired(&mut self, event: &Signal) -> Outcome<State> {
        match event {
            Signal::FoundRetiring => self.enter(Phase::Retiring, State::retiring()),
            _ => Handled,
        }
    }

    #[state]
    fn retiring(&mut self, event: &Signal) -> Outcome<State> {
        match event {
            Signal::Finished => self.enter(Phase::Retired, State::retired()),
            _ => Handled,
        }
    }

    #[state]
    fn retired() -> Outcome<State> {
        Handled
    }

    /// Moves to `phase`, and sets `furthest`. A rollback's moves do not use this, so that
    /// `furthest` stays where it was.
    fn enter(&mut self, phase: Phase, state: State) -> Outcome<State> {
        self.furthest = phase;
        Transition(state)
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::Signal::*;
    use super::*;
    use crate::journal::GoingBack;

    const FREEZE: Phase = Phase::Own("freeze");
    const THAW: Phase = Phase::Own("thaw");
    static ROUTE: Route = Route {
        phases: &[Phase::Baseline, FREEZE, THAW],
        going_back: Some(GoingBack { from: &[THAW], to: FREEZE }),
    };

    fn after(signals: &[Signal]) -> Option<Lifecycle> {
        signals.iter().try_fold(Lifecycle::start(&ROUTE), |now, signal| now.after(*signal))
    }

    /// Each case gives where `Finished`, `RollBack`, `Retire` and `GoBack` lead, with `-` for
    /// nowhere.
    #[rstest]
    #[case(&[], "freeze rolling_back - -")]
    #[case(&[Finished], "thaw rolling_back - -")]
    #[case(&[Finished, Finished], "observe rolling_back - freeze")]
    #[case(&[Finished, Finished, Finished], "- rolling_back retiring -")]
    #[case(&[Finished, Finished, Finished, Retire], "retired - - -")]
    #[case(&[FoundRetiring, Finished], "- - - -")]
    #[case(&[RollBack], "rolled_back - - -")]
    #[case(&[RollBack, Finished], "- - - -")]
    fn a_phase_takes_these_signals_alone(#[case] so_far: &[Signal], #[case] leads_to: &str) {
        let now = after(so_far).unwrap();
        let next = [Finished, RollBack, Retire, GoBack].map(|signal| now.after(signal));
        assert_eq!(next.map(|it| it.map_or("-", |it| it.phase().name())).join(" "), leads_to);
    }

    #[test]
    fn a_rollback_keeps_the_reach_and_going_back_does_not() {
        let undone = after(&[Finished, Finished, RollBack, Finished]).unwrap().reach();
        assert!(undone.has_finished(FREEZE) && undone.has_begun(THAW));
        assert!(!undone.has_finished(THAW) && !undone.has_begun(Phase::RollingBack));
        let again = after(&[Finished, Finished, GoBack]).unwrap();
        assert_eq!((again.reach().phase, again.times_gone_back()), (FREEZE, 1));
    }
}
