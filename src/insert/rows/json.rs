//! A JSON parser that can step over text which it has parsed before.

use std::ops::{Deref, DerefMut};

use jiter::Jiter;

pub struct Json<'a> {
    text: &'a [u8],
    parser: Jiter<'a>,
}

impl<'a> Json<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { text, parser: Jiter::new(text) }
    }

    /// Skips `known` if it comes next, and says whether it did. The positions in later errors then
    /// count from its end.
    pub fn step_over(&mut self, known: &[u8]) -> bool {
        let rest = self.text[self.parser.current_index()..].strip_prefix(known);
        rest.map(|rest| *self = Self::new(rest)).is_some()
    }
}

impl<'a> Deref for Json<'a> {
    type Target = Jiter<'a>;

    fn deref(&self) -> &Jiter<'a> {
        &self.parser
    }
}

impl DerefMut for Json<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.parser
    }
}
