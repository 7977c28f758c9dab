//! An object that is not as a migration expects.

use std::fmt;

use super::{Error, Result};

/// One difference between what a migration expects of an object and what is there.
#[derive(Debug)]
pub struct Mismatch {
    pub subject: String,
    pub expected: String,
    pub found: String,
}

impl Mismatch {
    pub fn new(
        subject: impl fmt::Display,
        expected: impl fmt::Display,
        found: impl fmt::Display,
    ) -> Self {
        Self {
            subject: subject.to_string(),
            expected: expected.to_string(),
            found: found.to_string(),
        }
    }

    /// One error that lists the mismatches of all these results, unless one has another error.
    pub fn gather(results: Vec<Result<()>>) -> Result<()> {
        let mut mismatches = Vec::new();
        for result in results {
            match result {
                Err(Error::Unidentified(found)) => mismatches.extend(found),
                other => other?,
            }
        }
        if mismatches.is_empty() { Ok(()) } else { Err(Error::Unidentified(mismatches)) }
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "\n  {}\n    expected: {}\n    found:    {}",
            self.subject, self.expected, self.found
        )
    }
}

impl From<Mismatch> for Error {
    fn from(mismatch: Mismatch) -> Self {
        Self::Unidentified(vec![mismatch])
    }
}
