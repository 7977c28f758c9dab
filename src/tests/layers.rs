//! Which module may use which, and that only a kind's own folder knows of it.

use std::collections::BTreeSet;
use std::path::Path;

use regex::Regex;
use rstest::rstest;

use super::world::files_in;
use crate::journal::Phase;
use crate::kinds;

/// A module may use those on later lines, and no other.
const LAYERS: &[&[&str]] = &[
    &["cli"],
    &["demo"],
    &["kinds"],
    &["discover", "rehearse", "fleet", "record"],
    &["controller"],
    &["contract"],
    &["survey"],
    &["files"],
    &["steps"],
    &["engine"],
    &["insert", "singer"],
    &["error"],
    &["journal"],
    &["plan", "ledger", "compare"],
    &["catalog", "sandbox"],
    &["warehouse"],
    &["numeral", "secrets", "iso_time"],
];

/// The files that may name a kind, besides its own.
const EXEMPT: &[&str] = &[
    "kinds/mod.rs",
    // These show one kind or another, and `copy-native-to-iceberg` is a command for one.
    "demo/",
    "cli/demo.rs",
    "cli/pipelinewise.rs",
    // It describes what old ledgers hold.
    "ledger/released.rs",
    // Here, Iceberg is a table format.
    "insert/",
    "singer/",
    "sandbox/",
];

/// Each file under `src` but the tests, with its code and no comment.
pub fn sources() -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let paths = files_in(&root).into_iter().map(|path| path.to_str().unwrap().replace('\\', "/"));
    let paths = paths.filter(|path| path.ends_with(".rs") && !path.contains("tests"));
    let read = |path: String| {
        let text = std::fs::read_to_string(root.join(&path)).unwrap();
        let lines = text.lines().take_while(|line| *line != "mod tests {");
        let code = lines.filter(|line| !line.trim_start().starts_with("//"));
        (path, code.collect::<Vec<_>>().join("\n"))
    };
    paths.map(read).collect()
}

fn layer_of(module: &str) -> usize {
    let layer = LAYERS.iter().position(|layer| layer.contains(&module));
    layer.unwrap_or_else(|| panic!("add `{module}` to LAYERS"))
}

/// What the file at `path` uses from its own layer or a higher one.
fn upward_uses(path: &str, code: &str) -> BTreeSet<String> {
    let module = path.split(['/', '.']).next().unwrap();
    let uses = Regex::new(r"\bcrate::(\w+)").unwrap();
    let used = uses.captures_iter(code).map(|found| found[1].to_owned());
    used.filter(|used| used != module && layer_of(used) <= layer_of(module)).collect()
}

/// Finds a kind's module, its name in quotes, and those of its phases and checks that are its own.
fn mentions_of_kinds() -> Vec<(&'static str, Regex)> {
    let all = kinds::all().0;
    let of_kind = |rules: &'static crate::journal::Rules| {
        let others = || all.iter().map(|kind| &kind.rules).filter(|it| it.kind != rules.kind);
        let phases = rules.route.phases.iter().filter(|phase| matches!(phase, Phase::Own(_)));
        let phases = phases.filter(|it| others().all(|other| !other.route.phases.contains(it)));
        let checks = rules.checks.iter().filter(|it| !is_a_shared_check(it.id));
        let checks = checks.filter(|it| others().all(|other| !other.checks.contains(it)));
        let words: Vec<_> = phases.map(|it| it.name()).chain(checks.map(|it| it.id)).collect();
        let (kind, words) = (rules.kind, words.join("|"));
        let pattern = format!(
            r#"kinds::(\{{[^}}]*)?{kind}\b|"{kind}"|(==|!=|Own\(|check\(|phase\() ?"({words})""#
        );
        (kind, Regex::new(&pattern).unwrap())
    };
    all.iter().map(|kind| of_kind(&kind.rules)).collect()
}

fn is_a_shared_check(id: &str) -> bool {
    include_str!("../journal/check.rs").contains(&format!("\"{id}\""))
}

#[test]
fn imports_run_down_the_layers() {
    for (path, code) in sources().iter().filter(|(path, _)| path != "main.rs") {
        assert_eq!(upward_uses(path, code), BTreeSet::new(), "in {path}");
    }
}

#[test]
fn no_code_names_a_kind_outside_its_folder() {
    let mut sources = sources();
    sources.retain(|(path, _)| !EXEMPT.iter().any(|exempt| path.starts_with(exempt)));
    for (kind, mention) in mentions_of_kinds() {
        for (path, code) in sources.iter().filter(|it| !it.0.starts_with(&format!("kinds/{kind}/")))
        {
            assert_eq!(mention.find(code).map(|found| found.as_str()), None, "in {path}");
        }
    }
}

#[rstest]
#[case("use crate::kinds::dedup::phase;")]
#[case("use crate::kinds::{self, iceberg};")]
#[case(r#"if standing.kind == "iceberg" {"#)]
#[case(r#"if finding.id == "oracle" {"#)]
#[case(r#"replay.is_past(Phase::Own("promote"))"#)]
fn this_would_be_noticed_in_shared_code(#[case] code: &str) {
    assert!(mentions_of_kinds().iter().any(|(_, mention)| mention.is_match(code)));
}

#[test]
fn an_import_from_above_would_be_noticed() {
    let code = "use crate::engine::Step; use crate::error::Error; use crate::singer::Config;";
    assert_eq!(upward_uses("singer/mod.rs", code), BTreeSet::from(["engine".to_owned()]));
}
