//! The phases of a migration, and the route that a kind takes through them.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::ledger::Standing;

/// The first phase of a migration that is not finished. Only a [`Route`] gives phases an order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Looks, and claims the table. Every route starts here.
    Baseline,
    /// Stops what must not run during the migration.
    Suspend,
    Validate,
    /// A phase that one kind has defined for itself.
    Own(&'static str),
    Observe,
    Retiring,
    Retired,
    RollingBack,
    RolledBack,
}

impl Phase {
    /// The phases that follow every route, if all goes well.
    const AFTER_THE_ROUTE: [Self; 3] = [Self::Observe, Self::Retiring, Self::Retired];
    const OF_A_ROLLBACK: [Self; 2] = [Self::RollingBack, Self::RolledBack];

    pub fn name(self) -> &'static str {
        match self {
            Self::Baseline => "baseline",
            Self::Suspend => "suspend",
            Self::Validate => "validate",
            Self::Own(name) => name,
            Self::Observe => "observe",
            Self::Retiring => "retiring",
            Self::Retired => "retired",
            Self::RollingBack => "rolling_back",
            Self::RolledBack => "rolled_back",
        }
    }

    /// The phase of this name, if it is one that no route lists because every kind has it.
    pub fn beyond_the_route(name: &str) -> Option<Self> {
        Self::AFTER_THE_ROUTE.into_iter().chain(Self::OF_A_ROLLBACK).find(|it| it.name() == name)
    }

    /// Whether `apply` works through it.
    pub fn is_on_the_route(self) -> bool {
        matches!(self, Self::Baseline | Self::Suspend | Self::Validate | Self::Own(_))
    }

    /// Whether there is nothing to run until an operator decides.
    pub fn is_at_rest(self) -> bool {
        matches!(self, Self::Observe | Self::Retired | Self::RolledBack)
    }

    /// Whether readers have the new objects, and all work on them is done.
    pub fn is_migrated(self) -> bool {
        matches!(self, Self::Observe | Self::Retired)
    }

    /// Whether a rollback can start from it.
    pub fn is_reversible(self) -> bool {
        self.is_on_the_route() || self == Self::Observe
    }
}

impl Standing {
    /// [`Phase::is_at_rest`], which can be told without knowing the migration's kind.
    pub fn is_at_rest(&self) -> bool {
        Phase::beyond_the_route(&self.state).is_some_and(Phase::is_at_rest)
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Serialize for Phase {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(self.name())
    }
}

/// The way that one kind of migration takes to `observe`.
#[derive(Debug)]
pub struct Route {
    /// What `apply` works through, in order, from [`Phase::Baseline`] on.
    pub phases: &'static [Phase],
    pub going_back: Option<GoingBack>,
}

/// Where a migration starts over if its work turns out to be stale.
#[derive(Debug)]
pub struct GoingBack {
    pub from: &'static [Phase],
    pub to: Phase,
}

impl Route {
    /// Any phase that a migration on this route can be in.
    pub fn phase(&self, name: &str) -> Option<Phase> {
        let listed = self.phases.iter().copied().find(|phase| phase.name() == name);
        listed.or_else(|| Phase::beyond_the_route(name))
    }

    /// False if either is a phase of a rollback, which has no place in the order.
    pub fn comes_before(&self, earlier: Phase, later: Phase) -> bool {
        later != earlier && self.onwards_from(earlier).any(|phase| phase == later)
    }

    pub(super) fn phase_after(&self, phase: Phase) -> Option<Phase> {
        self.onwards_from(phase).nth(1)
    }

    fn onwards_from(&self, start: Phase) -> impl Iterator<Item = Phase> {
        let all = self.phases.iter().copied().chain(Phase::AFTER_THE_ROUTE);
        all.skip_while(move |phase| *phase != start)
    }
}

/// How far forward a migration has come, and so how much a rollback has to undo.
#[derive(Clone, Copy, Debug)]
pub struct Reach {
    pub route: &'static Route,
    pub phase: Phase,
}

impl Reach {
    pub fn has_begun(self, phase: Phase) -> bool {
        self.phase == phase || self.has_finished(phase)
    }

    pub fn has_finished(self, phase: Phase) -> bool {
        self.route.comes_before(phase, self.phase)
    }
}
