//! The errors of the `iceberg` and `arrow` crates, as messages for a user.

use crate::error::Error;

/// Some of `iceberg`'s messages go on to print a whole schema, or every header of a reply.
const LONGEST_CAUSE: usize = 400;

/// The error's own message and its root cause, on one line.
pub fn cause(error: &iceberg::Error) -> String {
    let beneath = std::iter::successors(std::error::Error::source(error), |it| it.source()).last();
    let text = beneath
        .map_or_else(|| error.message().to_owned(), |it| format!("{}: {it}", error.message()));
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(LONGEST_CAUSE) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}

impl From<iceberg::Error> for Error {
    fn from(error: iceberg::Error) -> Self {
        Self::other(format!("cannot write the table's files: {}", cause(&error)))
            .with_hint("check the storage's settings, permissions and free space, and run again")
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(error: arrow::error::ArrowError) -> Self {
        iceberg::Error::from(error).into()
    }
}
