//! A JSON parser that can step over text which was read without it.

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

    pub fn rest(&self) -> &'a [u8] {
        &self.text[self.parser.current_index()..]
    }

    /// `rest` is the end of [`Self::rest`]. The positions in later errors count from its start.
    pub fn skip_to(&mut self, rest: &'a [u8]) {
        *self = Self::new(rest);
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
