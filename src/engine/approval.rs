//! Restricting a run to the SQL that a reviewer saw.

use std::sync::LazyLock;

use regex::Regex;

use super::{Replay, Step};
use crate::error::{Error, Result};

/// Fails if the run is held to an approval that does not cover `sql`. This applies to the forward
/// phases only, since a rollback must never wait for a reviewer.
pub fn require_approved(replay: &Replay, step: &dyn Step, sql: &str) -> Result<()> {
    if !replay.phase().is_on_the_route()
        || !step.needs_approval()
        || replay.approval.is_none()
        || step.preview().iter().any(|shown| fills_in(shown, sql))
    {
        return Ok(());
    }
    Err(unapproved(&format!("`{sql}` is now needed, and the reviewer did not see it")))
}

pub fn unapproved(change: &str) -> Error {
    Error::refused(format!("definitions or grants have changed since the approval: {change}"))
        .with_hint("Undo that change, or go on without an approval by `apply --yes`")
}

/// Whether `sql` is `shown`, with any values in place of its `<placeholders>`.
pub fn fills_in(shown: &str, sql: &str) -> bool {
    static PLACEHOLDER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("<[a-z]+( [a-z]+)+>").expect("the pattern is valid"));
    let pieces = || PLACEHOLDER.split(shown).map(regex::escape).collect::<Vec<_>>();
    shown == sql
        || Regex::new(&format!("(?s)^{}$", pieces().join(".*")))
            .is_ok_and(|pattern| pattern.is_match(sql))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    #[rstest]
    #[case("COPY FILES = ('<the missed files>')", "COPY FILES = ('a', 'b')", true)]
    #[case("COPY FILES = ('<the missed files>')", "COPY FILES = ('a') FORCE = TRUE", false)]
    #[case("SELECT a <b OR c> d", "SELECT a = d", false)]
    #[case("GRANT SELECT ON V TO ROLE A", "GRANT SELECT ON V TO ROLE AB", false)]
    fn only_placeholders_may_differ(#[case] shown: &str, #[case] sql: &str, #[case] same: bool) {
        assert_eq!(super::fills_in(shown, sql), same);
    }
}
