//! Which of the files in a pipe's location are meant for it.

use regex::Regex;

use crate::catalog::CopyStatement;
use crate::error::{Error, Result};

/// The part of a path that a pipe matches its `PATTERN` against.
#[derive(Clone, Copy, PartialEq)]
enum Reading {
    /// As Snowflake documents it.
    BelowThePath,
    /// As an older text of its documentation had it.
    BelowTheStage,
}

pub struct Selection {
    /// The path in the `COPY`'s `FROM`.
    path: String,
    pattern: Option<Regex>,
    reading: Reading,
    /// The plan's `files`.
    files: Option<Regex>,
}

impl Selection {
    pub fn new(copy: &CopyStatement, files: Option<&str>) -> Result<Self> {
        let whole = |pattern: &str| {
            Regex::new(&format!("^(?:{pattern})$")).map_err(|_| {
                Error::refused(format!(
                    "cutover cannot evaluate the pattern `{pattern}`, so it could not tell which \
                     files are owed"
                ))
            })
        };
        Ok(Self {
            path: copy.path.clone(),
            pattern: copy.pattern().as_deref().map(whole).transpose()?,
            reading: Reading::BelowThePath,
            files: files.map(whole).transpose()?,
        })
    }

    /// Chooses the reading of `PATTERN` that matches all that the pipe has `loaded`. If none does,
    /// the plan's `files` decides alone.
    pub(super) fn learning_from(mut self, loaded: &[&str]) -> Self {
        let explains = |reading: &Reading| loaded.iter().all(|path| self.matches(*reading, path));
        match [Reading::BelowThePath, Reading::BelowTheStage].into_iter().find(explains) {
            Some(reading) => self.reading = reading,
            None if self.files.is_some() => self.pattern = None,
            None => {}
        }
        self
    }

    pub fn includes(&self, path: &str) -> bool {
        let is_listed =
            |files: &Regex| files.is_match(path) || files.is_match(self.below_the_path(path));
        self.is_refreshed(path) && self.files.as_ref().is_none_or(is_listed)
    }

    /// Whether a `REFRESH` would queue it, which no event filter prevents.
    pub(super) fn is_refreshed(&self, path: &str) -> bool {
        path.starts_with(&self.path) && !path.ends_with('/') && self.matches(self.reading, path)
    }

    fn matches(&self, reading: Reading, path: &str) -> bool {
        let part = if reading == Reading::BelowThePath { self.below_the_path(path) } else { path };
        self.pattern.as_ref().is_none_or(|pattern| pattern.is_match(part))
    }

    /// Only whole folders are cut off.
    fn below_the_path<'a>(&self, path: &'a str) -> &'a str {
        let folders = self.path.rfind('/').map_or("", |slash| &self.path[..=slash]);
        let below_a_folder = path.strip_prefix(&self.path).and_then(|rest| rest.strip_prefix('/'));
        below_a_folder.or(path.strip_prefix(folders)).unwrap_or(path)
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::as_documented("a.*", None, &[], [true, false])]
    #[case::below_the_stage("in/a.*", None, &["in/a0"], [true, false])]
    #[case::with_nothing_to_go_by("in/a.*", None, &[], [false, false])]
    #[case::narrowed_by_the_plan(".*", Some("b.*"), &["in/b0"], [false, true])]
    #[case::narrowed_by_a_whole_path(".*", Some("in/a.*"), &[], [true, false])]
    #[case::left_to_the_plan("bucket/in/a.*", Some("a.*"), &["in/a0"], [true, false])]
    fn the_pipes_own_loads_settle_how_its_pattern_is_read(
        #[case] pattern: &str,
        #[case] files: Option<&str>,
        #[case] loaded: &[&str],
        #[case] included: [bool; 2],
    ) {
        let copy = format!("COPY INTO t FROM @st/in/ PATTERN = '{pattern}'");
        let copy = CopyStatement::parse(&copy, &"d.s.p".parse().unwrap()).unwrap();
        let selection = Selection::new(&copy, files).unwrap().learning_from(loaded);
        assert_eq!(["in/a1", "in/b1"].map(|path| selection.includes(path)), included);
    }
}
