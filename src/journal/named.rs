//! Steps, captures and faults each have an id for code and words for people.
//!
//! A run finds earlier entries by id alone, so the words can change under a migration in flight.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use crate::ledger::Id;

pub struct Named<What> {
    pub id: Id,
    pub words: Cow<'static, str>,
    what: PhantomData<fn() -> What>,
}

/// Its id is unique within a phase.
pub type StepName = Named<OfAStep>;
/// A class of fault. A waiver covers a count of each.
pub type Fault = Named<OfAFault>;
/// Where the journal keeps values of the type `T`.
pub type CaptureKey<T> = Named<OfACapture<T>>;

pub enum OfAStep {}
pub enum OfAFault {}
pub struct OfACapture<T>(PhantomData<T>);

/// Makes a [`Named`] from the class of its id, its words, and the subjects that fill their `{}`.
///
/// `named!("create", "create {}", table)` has the id `create:ORDERS`. The subjects are part of the
/// id in the order given, so keep that order when you reword.
macro_rules! named {
    ($class:literal, $words:literal $(,)?) => {
        $crate::journal::Named::fixed($crate::ledger::Id::fixed($class), $words)
    };
    ($class:literal, $words:literal, $($subject:expr),+ $(,)?) => {
        $crate::journal::Named::new(
            $crate::ledger::Id::about($class, &[$($subject.to_string()),+]),
            // `concat!` stops the words from capturing a variable inline, which the id would then
            // lack.
            format!(concat!($words), $($subject),+),
        )
    };
}
pub(crate) use named;

impl<What> Named<What> {
    pub const fn fixed(id: Id, words: &'static str) -> Self {
        Self { id, words: Cow::Borrowed(words), what: PhantomData }
    }

    pub fn new(id: Id, words: String) -> Self {
        Self { id, words: words.into(), what: PhantomData }
    }
}

impl<What> Clone for Named<What> {
    fn clone(&self) -> Self {
        Self { id: self.id.clone(), words: self.words.clone(), what: PhantomData }
    }
}

impl<What> fmt::Display for Named<What> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.words)
    }
}
