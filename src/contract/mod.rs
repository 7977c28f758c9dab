//! What a kind of migration must supply, and the list through which shared code reaches the kinds.
//!
//! A [`MigrationKind`] reads a [`Plan`]. The plan surveys its table, and with the baseline from
//! that survey it makes the `Playbook` that the engine runs. `docs/extending.md` goes through each
//! part.

mod plan;
mod schema;

use std::path::Path;
use std::sync::Arc;

pub use self::plan::{Plan, PlanFile};
pub use self::schema::SCHEMA_FILE;
use crate::journal::{Check, JournalError, Phase, Rules};
use crate::plan::{COMMON_KEYS, Common, Field, PlanError, Section, Source, read_text};

pub struct MigrationKind {
    /// Its name, its route and its checks.
    pub rules: Rules,
    /// What it does to a table, as a sentence that follows its name.
    pub purpose: &'static str,
    /// The keys that its plans may have besides the common ones.
    pub plan_keys: &'static [&'static str],
    /// The JSON Schema of those keys, for editors.
    pub plan_schema: &'static str,
    pub read_plan: PlanReader,
    /// The longest of the suffixes with which it names objects after the table.
    pub longest_suffix: &'static str,
    pub status_lines: &'static [StatusLine],
    /// Whether its plans implement [`Plan::propose_an_amendment`].
    pub has_amendments: bool,
}

impl MigrationKind {
    /// One of its plans, from the text that an amendment has stored.
    pub fn stored_plan(&'static self, text: &str) -> Result<PlanFile, PlanError> {
        Kinds(vec![self]).parse_plan("the amended plan (as stored in the ledger)", text)
    }
}

/// Reads a kind's own keys, once the common ones have been read.
pub type PlanReader = fn(&Section, Common) -> Result<Arc<dyn Plan>, PlanError>;

/// A warning that `status` gives for as long as a migration is in one of some phases.
pub struct StatusLine {
    pub phases: &'static [Phase],
    /// If set, the line is shown only after the first change in `suspend`, and this field of
    /// `status --json` gives the time of that change.
    pub since_field: Option<&'static str>,
    /// `{table}` stands for the table's name, and `{since}` for that time.
    pub text: &'static str,
}

#[derive(Clone)]
pub struct Kinds(pub Vec<&'static MigrationKind>);

impl Kinds {
    pub fn named(&self, name: &str) -> Result<&'static MigrationKind, JournalError> {
        let found = self.0.iter().copied().find(|kind| kind.rules.kind == name);
        found.ok_or_else(|| JournalError::unknown("kind of migration", name))
    }

    /// The checks of all kinds, each once.
    pub fn checks(&self) -> Vec<Check> {
        let mut checks = Vec::new();
        for check in self.0.iter().flat_map(|kind| kind.rules.checks) {
            if !checks.contains(check) {
                checks.push(*check);
            }
        }
        checks
    }

    pub fn read_plan(&self, path: &Path) -> Result<PlanFile, PlanError> {
        self.parse_plan(&path.display().to_string(), &read_text(path)?)
    }

    pub fn parse_plan(&self, origin: &str, text: &str) -> Result<PlanFile, PlanError> {
        let source = Source { origin, text };
        let yaml = source.parse()?;
        let root = Field::root(source, &yaml);
        let keys = root.section()?;
        let kind = self.kind_of(&keys)?;
        let plan = (kind.read_plan)(&keys, Common::read(&keys, kind.longest_suffix)?)?;
        Ok(PlanFile { origin: origin.to_owned(), text: text.to_owned(), kind, plan })
    }

    /// The version and kind decide which keys are valid, so a wrong one is reported before any
    /// unknown key. A missing one is reported after, since it may only be misspelt.
    fn kind_of(&self, plan: &Section) -> Result<&'static MigrationKind, PlanError> {
        let by_name: Vec<_> = self.0.iter().map(|kind| (kind.rules.kind, *kind)).collect();
        plan.optional("version", |version| version.keyword(&[("1", ())]))?;
        let given = plan.optional("kind", |kind| kind.keyword(&by_name))?;
        let possible = given.map_or(self.0.clone(), |kind| vec![kind]);
        let own_keys = possible.iter().flat_map(|kind| kind.plan_keys);
        plan.allow_only(&Vec::from_iter(COMMON_KEYS.iter().chain(own_keys).copied()))?;
        plan.required("version", "1")?;
        plan.required("kind", by_name.first().map_or("", |(name, _)| name))?.keyword(&by_name)
    }
}
