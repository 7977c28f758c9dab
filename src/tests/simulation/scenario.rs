//! What a seed picks: an estate, and the things that happen to it.

use std::fmt;

use twox_hash::XxHash64;

use super::estate::{Estate, Kind, OTHER_STATEMENT, Pipe};
use crate::tests::estates::Loading;

pub const HOUR: u64 = 60;
pub const DAY: u64 = 24 * HOUR;

#[derive(Clone)]
pub struct Scenario {
    pub estate: Estate,
    pub events: Vec<Event>,
    /// Whether the operator at last tries to roll back, or to retire.
    pub ends_by_undoing: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// A file of one name arrives in every pipe's bucket.
    File(File),
    Minutes(u64),
    Other(Meddling),
    /// The operator puts this line in the plan.
    Edit(&'static str),
    Command(Command, Fate),
    /// The operator follows the printed advice until the last command's work is done.
    Persist,
    CopyLedger,
    /// The ledger is lost, and the copy takes its place.
    RestoreLedger,
    /// A colleague runs this from the copy.
    FromTheCopy(Command),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum File {
    Fresh,
    Empty,
    Failing,
    NotifiedAfterMinutes(u64),
    /// New rows, under the name of the oldest file that has been loaded.
    ReusedName,
    /// A fresh file, beside one that is not meant for the pipe and whose name starts the same.
    WithSidecar,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Meddling {
    Grant,
    Revoke,
    NewOwner,
    Comment,
    NewColumn,
    NewPolicy,
    NewPipe,
    EditPipe,
    PausePipe,
    NewStream,
    RecreateStream,
    Insert,
    Erase,
    DropKeptTable,
    DropTask,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    /// With the phase for `--until`.
    Apply(Option<&'static str>),
    Resume,
    Rollback,
    Observe,
    Validate,
    SignOff,
    Retire,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Finishes,
    KilledBefore(Moment),
    KilledAfter(Moment),
    KilledBetweenRenames,
    CtrlC(Moment),
    StatementFails(Moment),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    Change(u64),
    /// The first change that holds this text.
    At(&'static str),
}

struct Dice {
    seed: u64,
    throws: u64,
}

impl Dice {
    fn below(&mut self, bound: u64) -> u64 {
        self.throws += 1;
        XxHash64::oneshot(self.seed, &self.throws.to_le_bytes()) % bound
    }

    fn one_in(&mut self, bound: u64) -> bool {
        self.below(bound) == 0
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize].clone()
    }

    fn is_for_a_pipeline(&self) -> bool {
        self.seed % 5 == 3
    }

    fn estate(&mut self) -> Estate {
        use Kind::*;
        let kind =
            self.pick(&[V2, V2, V3, HistLive, Conversion, Conversion, Conversion, Companion]);
        let kind = if self.is_for_a_pipeline() { Merge } else { kind };
        let pipes = (0..self.pick(&[0, 1, 1, 1, 2, 2])).map(|number| self.pipe(number)).collect();
        Estate {
            kind,
            pipes,
            is_governed: self.seed % 3 == 2,
            is_behind_a_view: self.one_in(4),
            renames_aside: self.one_in(3),
            starts_with_a_wrong_order: self.one_in(6),
        }
    }

    fn pipe(&mut self, number: usize) -> Pipe {
        let auto_ingest = !self.one_in(5);
        Pipe {
            number,
            path: self.pick(&["", "in/"]),
            pattern: self.pick(&[None, None, Some(".*[.]csv"), Some("part_.*[.]csv")]),
            stores_file_name: !self.one_in(3),
            auto_ingest,
            has_event_filter: auto_ingest && self.one_in(6),
            is_slow: self.one_in(5),
            url_ends_in_slash: !self.one_in(5),
            loading: self.pick(&[Loading::Csv, Loading::Gzip, Loading::Parquet, Loading::ByName]),
        }
    }

    fn fate(&mut self) -> Fate {
        let moment = match self.one_in(3) {
            true => Moment::Change(self.below(28)),
            false if self.is_for_a_pipeline() => Moment::At(self.pick(&[
                "EXECUTE IMMEDIATE",
                "CREATE DYNAMIC TABLE",
                "the merged rows",
                "_MERGED REFRESH",
                "REPLACE STREAM",
                "_MERGED SUSPEND",
                "INSERT OVERWRITE",
            ])),
            false => Moment::At(self.pick(&[
                "PAUSED = TRUE",
                "PAUSED = TRUE",
                "EXECUTE IMMEDIATE",
                "EXECUTE IMMEDIATE",
                "REPLACE PIPE",
                "PAUSED = FALSE",
                "REFRESH PREFIX",
                "INSERT OVERWRITE",
            ])),
        };
        match self.below(12) {
            0 => Fate::KilledBefore(moment),
            1..=3 => Fate::KilledAfter(moment),
            4 => Fate::KilledBetweenRenames,
            5 => Fate::CtrlC(moment),
            6 => Fate::StatementFails(moment),
            _ => Fate::Finishes,
        }
    }

    fn meddling(&mut self) -> Meddling {
        use Meddling::*;
        self.pick(&[
            Grant,
            Revoke,
            NewOwner,
            Comment,
            NewColumn,
            NewPolicy,
            NewPipe,
            EditPipe,
            PausePipe,
            NewStream,
            RecreateStream,
            Insert,
            Insert,
            Erase,
            Erase,
            DropKeptTable,
            DropTask,
        ])
    }

    /// Something that is not the operator's doing.
    fn happening(&mut self) -> Event {
        use File::*;
        let late = NotifiedAfterMinutes(self.pick(&[5, 50]));
        match self.below(11) {
            0..=3 => Event::File(self.pick(&[
                Fresh,
                Fresh,
                Empty,
                Failing,
                late,
                ReusedName,
                WithSidecar,
            ])),
            4..=6 => {
                Event::Minutes(self.pick(&[3, 30, 2 * HOUR, DAY, 8 * DAY, 15 * DAY, 22 * DAY]))
            }
            _ => Event::Other(self.meddling()),
        }
    }

    fn happenings(&mut self, at_most: u64) -> Vec<Event> {
        (0..=self.below(at_most)).map(|_| self.happening()).collect()
    }

    /// A command and, while it lies stopped, more happenings.
    fn attempt(&mut self, command: Command) -> Vec<Event> {
        let fate = self.fate();
        let is_cut_short = fate != Fate::Finishes || matches!(command, Command::Apply(Some(_)));
        let mut events = vec![Event::Command(command, fate)];
        events.extend(self.one_in(3).then_some(Event::CopyLedger));
        if is_cut_short {
            events.extend(self.happenings(4));
        }
        events.extend((!self.one_in(6)).then_some(Event::Persist));
        events
    }

    fn apply(&mut self, kind: Kind) -> Command {
        let phases: &[_] = match kind.has_a_task() {
            true => &["baseline", "suspend", "raw", "build", "view"],
            false => &["suspend", "copy", "validate"],
        };
        Command::Apply(self.one_in(3).then(|| self.pick(phases)))
    }

    fn edit(&mut self, kind: Kind) -> Event {
        let lag = "target_lag: 10 minutes";
        Event::Edit(match kind {
            Kind::Merge => self.pick(&[lag, OTHER_STATEMENT, OTHER_STATEMENT]),
            _ => self.pick(&[lag, "mechanism: v2", "mechanism: v3", "mechanism: hist_live"]),
        })
    }

    /// A column arrives before the amendment, wherever it has stopped, or not at all.
    fn amendment(&mut self, kind: Kind) -> Vec<Event> {
        let mut events = if self.one_in(4) { self.retirement() } else { Vec::new() };
        let (edit, apply) = (self.edit(kind), self.apply(kind));
        let mut attempt = [vec![edit], self.attempt(apply)].concat();
        if let Some(place) = self.pick(&[None, Some(0), Some(2), Some(2)]) {
            attempt.insert(place, Event::Other(Meddling::NewColumn));
        }
        events.extend(attempt.into_iter().chain(self.happenings(3)));
        events.push(Event::Command(Command::Observe, Fate::Finishes));
        if self.one_in(2) {
            events.extend(self.attempt(Command::Rollback));
        }
        events
    }

    fn retirement(&mut self) -> Vec<Event> {
        let ready = [Event::Minutes(2 * HOUR), Event::Command(Command::SignOff, Fate::Finishes)];
        [ready.into(), self.attempt(Command::Retire)].concat()
    }

    fn events(&mut self, kind: Kind) -> Vec<Event> {
        use Command::*;
        // With dice of their own, amendments leave the rest of a seed's story as it is.
        let mut upkeep = Self { seed: self.seed, throws: 1 << 32 };
        let mut events = self.happenings(3);
        for _ in 0..self.pick(&[1, 1, 2]) {
            let apply = self.apply(kind);
            events.extend(self.attempt(apply));
            events.extend(self.happenings(6));
            events.push(match self.below(8) {
                0 => Event::RestoreLedger,
                1 => Event::FromTheCopy(self.pick(&[Resume, Rollback])),
                2 => Event::Command(Validate, Fate::Finishes),
                _ => Event::Command(Observe, Fate::Finishes),
            });
            for _ in 0..upkeep.pick(&[0, 0, 1, 2]) * u8::from(kind.has_a_task()) {
                events.extend(upkeep.amendment(kind));
            }
            if self.one_in(5) {
                events.extend(self.retirement());
            } else {
                events.extend(self.attempt(Rollback));
            }
            events.extend(self.one_in(6).then_some(Event::FromTheCopy(Rollback)));
            events.push(self.happening());
        }
        if self.one_in(3) {
            events.extend([Event::Command(Apply(None), Fate::Finishes), Event::Persist]);
            events.extend(self.happenings(4));
        }
        events
    }
}

impl Scenario {
    pub fn of(seed: u64) -> Self {
        let mut dice = Dice { seed, throws: 0 };
        let estate = dice.estate();
        Self { events: dice.events(estate.kind), ends_by_undoing: dice.one_in(3), estate }
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}, with the events {:?}", self.estate, self.events)
    }
}
