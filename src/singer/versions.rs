//! Whether an ACTIVATE_VERSION asks to delete rows. Incremental taps send it too, to no effect.

use std::collections::BTreeSet;

use serde_json::Value;

/// What a run has seen of one stream.
#[derive(Default)]
pub struct Versions {
    table_had_rows: bool,
    has_records: bool,
    of_records: BTreeSet<String>,
    /// An activation came before any record, and only what follows can show its meaning.
    is_undecided: bool,
}

pub enum Activation {
    /// Every row of the table is of this version, and from this run.
    First,
    Harmless,
    Replacement,
}

/// What is known besides the messages of the stream.
pub struct Signs<'a> {
    pub has_bookmark_properties: bool,
    /// That of the table's first load.
    pub table_version: Option<&'a str>,
    pub last_state: Option<&'a str>,
}

impl Versions {
    pub fn new(table_had_rows: bool) -> Self {
        Self { table_had_rows, ..Self::default() }
    }

    pub fn activate(&mut self, version: &str, signs: &Signs) -> Activation {
        let has_no_other = self.of_records.iter().all(|seen| seen == version);
        let goes_on = signs.table_version == Some(version)
            || signs.last_state.is_some_and(|state| resumes_by_key(state, version));
        if has_no_other && !self.table_had_rows {
            Activation::First
        } else if has_no_other && goes_on || signs.has_bookmark_properties && !self.has_records {
            Activation::Harmless
        } else if self.has_records {
            Activation::Replacement
        } else {
            self.is_undecided = true;
            Activation::Harmless
        }
    }

    /// Says whether the record shows that the run is a replacement. A tap that gives its records no
    /// version cannot mean to delete by version.
    pub fn note_record(&mut self, version: Option<&str>) -> bool {
        self.has_records = true;
        self.of_records.extend(version.map(str::to_owned));
        std::mem::take(&mut self.is_undecided) && version.is_some()
    }

    /// For the end of a run. A full-table tap whose source is empty still writes a STATE, and a
    /// tap of a stream that had no news writes none.
    pub fn asks_to_empty(&self, had_state: bool) -> bool {
        self.is_undecided && had_state
    }
}

/// Whether the state has a bookmark of this version that holds a replication key's value.
fn resumes_by_key(state: &str, version: &str) -> bool {
    let (Ok(state), Ok(version)) = (state.parse::<Value>(), version.parse::<Value>()) else {
        return false;
    };
    let mut bookmarks = state["bookmarks"].as_object().into_iter().flat_map(|it| it.values());
    bookmarks.any(|it| it["version"] == version && !it["replication_key_value"].is_null())
}
