//! Numbered file names that a pipe's path and `PATTERN` let through.

use std::path::{Component, Path};
use std::sync::LazyLock;

use regex::Regex;

use crate::catalog::CopyStatement;
use crate::files::Selection;

/// Where the number goes. No path has this character.
const NUMBER: char = '\0';
const DIGITS: usize = 4;

#[derive(Clone)]
pub struct FileNames(String);

impl FileNames {
    /// None if no such names are found.
    pub fn for_pipe(copy: &CopyStatement) -> Option<Self> {
        let example = example(&copy.pattern().unwrap_or_else(|| r"made_up_\d+".to_owned()));
        let selection = Selection::new(copy, None).ok()?;
        let candidates = [format!("{}{example}", copy.path), example].map(Self);
        candidates.into_iter().filter(|names| names.0.contains(NUMBER)).find(|names| {
            let name = names.nth(1234);
            // The name is written below the stage's folder, and must not lead out of it.
            Path::new(&name).components().all(|part| matches!(part, Component::Normal(_)))
                && selection.includes(&name)
        })
    }

    pub fn nth(&self, number: u32) -> String {
        self.0.replace(NUMBER, &format!("{number:0DIGITS$}"))
    }
}

/// Text that `pattern` probably matches, with [`NUMBER`] wherever it leaves room for one.
fn example(pattern: &str) -> String {
    static GROUP: LazyLock<Regex> =
        LazyLock::new(|| compiled(r"\((?:\?i\)|(?:\?:)?([^()|]*)[^()]*\)[?*+]?)"));
    static ATOM: LazyLock<Regex> =
        LazyLock::new(|| compiled(r"(\\.|\[[^\]]*\]|.)(?:\{(\d{1,2})[^}]*\}|([*+?]))?"));
    // Of each group, from the inside out, the first alternative is kept.
    let mut flat = format!("({pattern})");
    while GROUP.is_match(&flat) {
        flat = GROUP.replace_all(&flat, "$1").into_owned();
    }
    let flat = flat.trim_start_matches('^').trim_end_matches('$');
    let atoms = ATOM.captures_iter(flat).map(|found| {
        let class = Regex::new(&found[1]).ok();
        let takes = |c: char| class.as_ref().is_some_and(|it| it.is_match(&c.to_string()));
        let count = found.get(2).and_then(|count| count.as_str().parse().ok());
        let times = match (count, found.get(3).map(|it| it.as_str())) {
            (Some(count), _) => count,
            (_, Some("*" | "+")) => DIGITS,
            (_, optional) => usize::from(optional.is_none()),
        };
        if times >= DIGITS && ('0'..='9').all(takes) {
            return format!("{}{NUMBER}", "0".repeat(times - DIGITS));
        }
        let mut choices = "1a".chars().chain(found[1].chars().rev()).chain(' '..='~');
        choices.find(|c| takes(*c)).map(String::from).unwrap_or_default().repeat(times)
    });
    atoms.collect()
}

fn compiled(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("@st/in/", Some("in/made_up_0007"))]
    #[case("@st/in/ PATTERN = '.*[.]csv(.gz)?'", Some("in/0007.csv1gz"))]
    #[case("@st PATTERN = '(2026|even)/.*'", Some("2026/0007"))]
    #[case(r"@st/eu/ PATTERN = '^\\d{2}/o_[0-9]{8}\\.json$'", Some("eu/11/o_00000007.json"))]
    #[case("@st PATTERN = 'latest[.]csv'", None)]
    #[case("@st/../out/", None)]
    fn names_fit_the_path_and_the_pattern(#[case] from: &str, #[case] name: Option<&str>) {
        let copy =
            CopyStatement::parse(&format!("COPY INTO t FROM {from}"), &"d.s.p".parse().unwrap());
        assert_eq!(FileNames::for_pipe(&copy.unwrap()).map(|names| names.nth(7)).as_deref(), name);
    }
}
