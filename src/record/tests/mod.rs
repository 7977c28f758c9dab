mod journal;

use chrono::TimeDelta;
use regex::Regex;
use rstest::rstest;
use serde_json::{Value, json};
use sqlx::ConnectOptions;
use sqlx::sqlite::SqliteConnectOptions;

use self::journal::Journal;
use super::write_final;
use crate::ledger::{Event, Filter};

const MARKUP: &str = "\"'></pre></title></svg><script>x</script> **b** [l](http://x) | `c`\n\
                      ```\n# h\n````\n- i\n\n<img src=x> &amp; \\";

#[track_caller]
fn assert_says(document: &str, texts: &[&str]) {
    for text in texts {
        assert!(document.contains(text), "no `{text}` in\n{document}");
    }
}

fn first_banner(markdown: &str) -> &str {
    markdown.lines().find(|line| line.starts_with('>')).unwrap().trim_matches(['>', ' ', '*'])
}

#[tokio::test]
async fn a_whole_migration_of_any_kind_is_told_in_both_formats() {
    let mut journal = Journal::started().await;
    journal.live_through_everything().await;
    let record = journal.record(Filter::default()).await;
    for document in [record.markdown(), record.html()] {
        assert_says(
            &document,
            &[
                "Migrated, signed off and retired; 1 check waived",
                "kind: glacier",
                "Going on unapproved, by",
                "1,234,567",
                "promote",
                "2 statements: 1 done, 1 not done",
                "took 1 min 1 s",
                "q-copy",
                "1 takeover, 1 crash, 2 resumes, 1 lost reply, 1 stop, 1 refusal",
                "Earlier runs that failed or were waived",
                "other keys",
                "2 samples, 1 unhealthy",
                "Objects that retirement kept",
                "DROP TABLE COPY;",
                record.chain.head.as_deref().unwrap(),
            ],
        );
    }
    let html = record.html();
    assert_eq!(html.matches("<svg").count(), 2);
    assert!(!Regex::new(r##"<script|<link|src=|href="[^#]|url\(|NaN"##).unwrap().is_match(&html));
}

/// Each line's leading mark and its number of cells, with fenced code left out as CommonMark would.
fn markdown_structure(markdown: &str) -> Vec<(String, usize)> {
    let escapes = Regex::new(r"\\.|&(lt|gt|amp);").unwrap();
    let (mut structure, mut fence) = (Vec::new(), None);
    for line in markdown.lines() {
        let backticks = line.trim_start().chars().take_while(|c| *c == '`').count();
        match fence {
            Some(opening) if backticks >= opening && backticks == line.trim().len() => fence = None,
            Some(_) => {}
            None if backticks >= 3 => fence = Some(backticks),
            None => {
                let line = escapes.replace_all(line, "x");
                assert!(!line.contains(['<', '[', '&']) && !line.contains("://"), "{line}");
                let mark = line.chars().take_while(|c| "#>-|* ".contains(*c)).collect();
                structure.push((mark, line.matches(['|', '*']).count()));
            }
        }
    }
    structure
}

#[tokio::test]
async fn markup_in_users_text_changes_no_structure() {
    let tags = Regex::new("</?[a-zA-Z][a-zA-Z0-9]*| [a-z-]+=\"").unwrap();
    let mut structures = Vec::new();
    for text in ["WORDS", MARKUP] {
        let mut journal = Journal::started_with(text).await;
        journal.live_through_everything().await;
        // A second migration and a refusal to start bring in the page of contents.
        journal.start().await;
        journal.block(text).await;
        journal.migration = None;
        journal.note(Event::Refused, text, Value::Null).await;
        let record = journal.record(Filter::default()).await;
        let (html, markdown) = (record.html(), record.markdown());
        assert_says(&markdown, &[&format!("`sql\n{text}\n`")]);
        assert_eq!(html.contains("&#60;script&#62;x"), text == MARKUP);
        let tags: Vec<_> = tags.find_iter(&html).map(|tag| tag.as_str().to_owned()).collect();
        structures.push((tags, markdown_structure(&markdown)));
    }
    assert_eq!(structures[0], structures[1]);
}

#[tokio::test]
async fn the_verdict_follows_the_migration() {
    let mut journal = Journal::started().await;
    let verdict = async |journal: &Journal| first_banner(&journal.markdown().await).to_owned();
    journal.enter("copy").await;
    journal.intend("COPY INTO T").await;
    assert_eq!(verdict(&journal).await, "Unfinished, in phase copy");
    assert_says(
        &journal.markdown().await,
        &["1 without an outcome", "cutover rollback 'D.S.WORDS'"],
    );
    journal.check("metadata", "failed", Value::Null).await;
    journal.block("a check failed").await;
    assert_eq!(verdict(&journal).await, "Unfinished, in phase copy; blocked; 1 check failed");
    journal.check("metadata", "passed", Value::Null).await;
    journal.enter("observe").await;
    assert_eq!(verdict(&journal).await, "Migrated, under observation");
    journal.sample(Some("pipe")).await;
    assert_eq!(verdict(&journal).await, "Migrated, under observation; 1 check failed; unhealthy");
    journal.check("refresh", "failed", Value::Null).await;
    journal.sample(None).await;
    assert_eq!(verdict(&journal).await, "Migrated, under observation");
    journal.sample(Some("pipe")).await;
    journal.enter("rolled_back").await;
    assert_eq!(verdict(&journal).await, "Rolled back");
    journal.block("the stream is stale").await;
    assert_eq!(verdict(&journal).await, "Rolled back; blocked");
}

#[tokio::test]
async fn a_period_holds_its_own_events_and_says_what_the_migration_is() {
    let mut journal = Journal::started().await;
    journal.change("SELECT 1", "q-before").await;
    journal.enter("copy").await;
    journal.change("SELECT 2", "q-within").await;
    journal.change("SELECT 3", "q-after").await;
    journal.enter("observe").await;
    let entries = journal.ledger.entries(&Filter::default()).await.unwrap();
    let period = |since, until| Filter { since: Some(since), until, ..Filter::default() };

    let record = journal.record(period(entries[5].at, Some(entries[5].at))).await.markdown();
    assert_eq!(first_banner(&record), "Unfinished, in phase copy");
    assert_says(
        &record,
        &["Started for a reason", "kind: glacier", "SELECT 2", "q-within", "5 earlier entries"],
    );
    assert_says(&record, &["After 3 later entries, the migration's state is now observe"]);
    assert!(!record.contains("q-before") && !record.contains("q-after"));

    let record = journal.record(period(entries[8].at + TimeDelta::seconds(1), None)).await;
    assert_eq!(first_banner(&record.markdown()), "No migration to show");
}

#[tokio::test]
async fn several_migrations_get_a_table_of_contents() {
    let mut journal = Journal::started().await;
    let first = journal.table.clone();
    journal.enter("rolled_back").await;
    journal.start().await;
    journal.enter("observe").await;
    journal.table = "D.S.OTHER".parse().unwrap();
    journal.migration = None;
    journal.note(Event::Refused, "the window has closed", Value::Null).await;
    journal.start().await;

    let all = journal.markdown().await;
    assert_eq!(first_banner(&all), "3 migrations");
    assert_says(
        &all,
        &["| 1 | D.S.WORDS |", "**Rolled back** |", "# Migration 3: D.S.OTHER", "has closed"],
    );
    let one = journal.record(Filter { table: Some(first), ..Filter::default() }).await.markdown();
    assert_eq!(first_banner(&one), "2 migrations");
    assert!(!one.contains("OTHER"));
}

#[tokio::test]
async fn a_spell_of_like_samples_is_one_row() {
    let mut journal = Journal::started().await;
    journal.enter("observe").await;
    let (pipe, refresh) = (Some("pipe"), Some("refresh"));
    for failing in [None, pipe, pipe, pipe, refresh, None, pipe, None] {
        journal.sample(failing).await;
    }
    let record = journal.markdown().await;
    let rows = Regex::new(r"\| (\d+ \| \w+): WORDS").unwrap();
    let rows: Vec<_> = rows.captures_iter(&record).map(|row| row[1].to_owned()).collect();
    assert_eq!(rows, ["3 | pipe", "1 | refresh", "1 | pipe"]);
    assert_says(&record, &["8 samples, 5 unhealthy (the last was healthy)"]);
}

#[tokio::test]
async fn among_years_of_days_the_faulty_ones_are_marked_and_listed() {
    let journal = Journal::started().await;
    let day = |number| {
        let verdict = if number == 700 { "other_payload" } else { "equal" };
        json!({ "day": format!("d{number}"), "rows": number, "legacy_rows": 9, "verdict": verdict })
    };
    journal.check("legacy", "failed", json!({ "days": Vec::from_iter((0..1000).map(day)) })).await;
    let record = journal.record(Filter::default()).await;
    assert_says(&record.markdown(), &["999 were equal", "| d700 | 700 | 9 | **other payload** |"]);
    assert!(!record.markdown().contains("d699"));
    assert_eq!(record.html().matches("band bad").count(), 1);
    assert_says(&record.html(), &["d699: 699 here, 9 in legacy, equal"]);
}

#[rstest]
#[tokio::test]
async fn details_of_any_shape_are_tolerated(
    #[values(Value::Null, json!("text"), json!([1]), json!({ "evidence": [[], {}], "facts": [1] }))]
    detail: Value,
) {
    use Event::*;
    let mut journal = Journal::started().await;
    journal.migration = Some(uuid::Uuid::new_v4());
    for event in [Started, Outcome, Intent, Captured, Check, Waiver, Health, SignOff, Stopped] {
        journal.note(event, "text", detail.clone()).await;
    }
    let record = journal.record(Filter { migration: journal.migration, ..Filter::default() }).await;
    for document in [record.markdown(), record.html()] {
        assert_says(&document, &["Unfinished, in phase baseline; unhealthy"]);
    }
}

#[rstest]
#[case("UPDATE journal SET operator = 'another' WHERE seq = 1", "Unverified: Migrated")]
#[case("DELETE FROM journal WHERE seq = 1", "Unverified: Migrated")]
#[case("UPDATE journal SET detail = '{' WHERE seq = 1", "entry 1 cannot be read")]
#[tokio::test]
async fn a_broken_chain_comes_before_the_verdict(#[case] tampering: &str, #[case] text: &str) {
    let mut journal = Journal::started().await;
    journal.enter("observe").await;
    let options = SqliteConnectOptions::new().filename(journal.ledger.path());
    let sql = format!(
        "DROP TRIGGER journal_is_never_updated; DROP TRIGGER journal_is_never_deleted; {tampering}"
    );
    let mut connection = options.connect().await.unwrap();
    sqlx::raw_sql(&sql).execute(&mut connection).await.unwrap();
    let record = journal.markdown().await;
    assert!(first_banner(&record).starts_with("The journal has been tampered with"));
    assert_says(&record, &[text, "chain broken"]);
}

#[tokio::test]
async fn the_final_record_is_of_one_migration_and_overwrites_nothing() {
    let mut journal = Journal::started_with(&format!("../{}", "é/".repeat(120))).await;
    journal.enter("rolled_back").await;
    journal.start().await;
    journal.enter("retired").await;
    let migration = journal.ledger.migration(&journal.table).await.unwrap().unwrap();
    let write = async || write_final(&journal.ledger, &migration).await.unwrap();
    let read = |path| std::fs::read_to_string(path).unwrap();

    let paths = write().await;
    let folder = journal.dir.path().join("records");
    let ending = format!("-{}-{}", migration.since.date_naive(), &migration.id.to_string()[..8]);
    for (path, extension) in paths.iter().zip(["html", "md"]) {
        assert_eq!(path.parent().unwrap(), folder);
        assert!(path.to_str().unwrap().ends_with(&format!("{ending}.{extension}")), "{path:?}");
        assert!(read(path).contains("Migrated and retired") && !read(path).contains("Rolled back"));
    }
    assert_eq!(write().await, paths);

    std::fs::write(&paths[1], "annotated").unwrap();
    let again = write().await;
    assert!(again[0].to_str().unwrap().ends_with("-2.html"));
    assert_eq!(read(&paths[1]), "annotated");
    assert_eq!(std::fs::read_dir(folder).unwrap().count(), 4);
}
