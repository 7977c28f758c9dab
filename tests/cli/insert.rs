//! `insert` as a process: its output, writers side by side, signals and `kill -9`.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::TryStreamExt;
use iceberg::{Catalog, CatalogBuilder, TableIdent};
use serde_json::{Value, json};

use crate::shell::{Output, Shell};

const CREATE: [&str; 2] = ["--create", "--create-namespace"];

fn command(shell: &Shell, args: &[&str]) -> Command {
    shell.bare(&[&["insert"], args].concat())
}

fn insert(shell: &Shell, args: &[&str]) -> Output {
    command(shell, args).output().unwrap().into()
}

fn numbers(range: std::ops::Range<i64>) -> String {
    range.map(|n| format!("{{\"n\": {n}, \"odd\": {}}}\n", n % 2 == 1)).collect()
}

/// The column `n` of `db.t`, sorted.
#[tokio::main]
async fn stored(shell: &Shell) -> Vec<i64> {
    let catalog = iceberg_catalog_sql::SqlCatalogBuilder::default()
        .uri(format!("sqlite://{}", shell.path(".cutover/lake/catalog.db").display()))
        .with_storage_factory(Arc::new(iceberg::io::LocalFsStorageFactory));
    let catalog = catalog.load("default", Default::default()).await.unwrap();
    let table = catalog.load_table(&TableIdent::from_strs(["db", "t"]).unwrap()).await.unwrap();
    let scan = table.scan().select(["n"]).build().unwrap();
    let batches: Vec<_> = scan.to_arrow().await.unwrap().try_collect().await.unwrap();
    let columns = batches.iter().map(|it| arrow::array::Int64Array::from(it.column(0).to_data()));
    let mut values: Vec<_> = columns.flat_map(|column| column.values().to_vec()).collect();
    values.sort_unstable();
    values
}

#[test]
fn good_rows_land_bad_ones_are_kept_and_the_journal_has_the_load() {
    let shell = Shell::empty();
    shell.write("in.jsonl", "{\"n\": 1}\n{\"n\": \"PRIVATE\"}\n{\"n\": 3}\n");
    let mut from_stdin =
        command(&shell, &[&["db.t", "--errors", "bad.jsonl"], &CREATE[..]].concat());
    let output = from_stdin.stdin(File::open(shell.path("in.jsonl")).unwrap()).output().unwrap();
    let output = Output::from(output).exits(3).says("inserted 2 rows into db.t").says("bad.jsonl");
    assert_eq!(output.stdout, "{\"status\": 1, \"message\": \"success\"}\n".repeat(2));
    let reject: Value = std::fs::read_to_string(shell.path("bad.jsonl")).unwrap().parse().unwrap();
    assert_eq!((&reject["line"], &reject["document"]), (&json!(2), &json!("{\"n\": \"PRIVATE\"}")));

    let quiet = insert(&shell, &["db.t", "in.jsonl", "--quiet"]).exits(3).says("\"line\":2");
    assert_eq!(quiet.stdout, "");
    let report = insert(&shell, &["db.t", "in.jsonl", "--json", "--load-id", "third"]).json();
    assert_eq!((&report["inserted"], &report["load_id"]), (&json!(2), &json!("third")));
    insert(&shell, &["db.t", "in.jsonl", "--errors", "./in.jsonl"])
        .exits(2)
        .says("it is the input");
    let mut redirected = command(&shell, &["db.t", "--errors", "in.jsonl"]);
    redirected.stdin(File::open(shell.path("in.jsonl")).unwrap());
    assert_eq!(redirected.output().unwrap().status.code(), Some(2));
    assert_eq!(stored(&shell), [1, 1, 1, 3, 3, 3]);

    let journal = shell.run(&["journal", "db.t", "--json"]).exits(0);
    assert!(!journal.stdout.contains("PRIVATE"));
    assert_eq!(
        (&journal.json()[5]["event"], &journal.json()[5]["detail"]),
        (&json!("outcome"), &report)
    );
    shell.run(&["journal", "--verify"]).exits(0).says("6 entries");
    shell.run(&["journal", "--format", "markdown"]).exits(0).says("# Loads").says("load third");
}

#[test]
fn a_wrong_name_lists_the_right_ones_and_a_preview_writes_nothing() {
    let shell = Shell::empty();
    shell.write("in.jsonl", numbers(0..5));
    let preview = [&["db.t", "in.jsonl", "--preview", "2", "--partition", "n:BUCKET"], &CREATE[..]];
    let shown = insert(&shell, &preview.concat()).exits(0).stdout;
    let expected = "Column  Type     Nullable\nn       long     yes\nodd     boolean  yes\n\n\
                    Partitioned by n:bucket[16]\n\nn  odd\n0  false\n1  true\n";
    assert_eq!(shown, expected);
    insert(&shell, &["db.t", "in.jsonl", "--create"])
        .exits(2)
        .says("has no namespace db (it has none)");
    assert!(!shell.path(".cutover").exists());
    insert(&shell, &[&["db.t", "in.jsonl"], &CREATE[..]].concat()).exits(0);
    insert(&shell, &["db.T", "in.jsonl"]).exits(2).says("has no table db.T (it has db.t)");
    insert(&shell, &["bd.t", "in.jsonl", "--create"]).exits(2).says("no namespace bd (it has db)");
    insert(&shell, &["db.t", "in.jsonl", "--catalog", "prod"]).exits(2).says("no catalog `prod`");
}

#[test]
fn a_file_that_is_missing_or_given_twice_is_refused_before_any_is_read() {
    let shell = Shell::empty();
    shell.write("in.jsonl", numbers(0..1));
    for (other, cause) in [("./in.jsonl", "is given twice"), ("no.jsonl", "cannot read no.jsonl")] {
        insert(&shell, &[&["db.t", "in.jsonl", other], &CREATE[..]].concat()).exits(2).says(cause);
    }
    let mut redirected = command(&shell, &["db.t", "in.jsonl", "-"]);
    redirected.stdin(File::open(shell.path("in.jsonl")).unwrap());
    Output::from(redirected.output().unwrap()).exits(2).says("is given twice");
    assert!(!shell.path(".cutover").exists());
}

#[cfg(unix)]
#[test]
fn a_feed_is_acknowledged_as_it_is_committed_and_sigterm_ends_it_well() {
    let shell = Shell::empty();
    let mut feed = command(&shell, &[&["db.t", "--commit-every", "10ms"], &CREATE[..]].concat());
    let mut feed = feed.stdin(Stdio::piped()).spawn().unwrap();
    let mut documents = feed.stdin.take().unwrap();
    let mut statuses = BufReader::new(feed.stdout.take().unwrap()).lines();
    for n in 0..2 {
        documents.write_all(numbers(n..n + 1).as_bytes()).unwrap();
        assert!(statuses.next().unwrap().unwrap().contains("success"));
        assert_eq!(stored(&shell), Vec::from_iter(0..=n));
    }
    Command::new("sh").arg("-c").arg(format!("kill {}", feed.id())).status().unwrap();
    Output::from(feed.wait_with_output().unwrap()).exits(0).says("2 rows into db.t in 2 snapshots");
    shell.run(&["journal", "--verify"]).exits(0).says("4 entries");
}

#[test]
#[ignore = "slow"]
fn four_writers_make_one_table_and_lose_no_commit() {
    let shell = Shell::empty();
    std::thread::scope(|scope| {
        for writer in 0..4 {
            let shell = &shell;
            scope.spawn(move || {
                for load in (writer * 8..).take(8) {
                    let file = format!("{load}.jsonl");
                    shell.write(&file, numbers(load * 10..load * 10 + 10));
                    insert(shell, &[&["db.t", &file], &CREATE[..]].concat()).exits(0);
                }
            });
        }
    });
    assert_eq!(stored(&shell), Vec::from_iter(0..320));
    shell.run(&["journal", "--verify"]).exits(0).says("64 entries");
}

#[test]
#[ignore = "slow"]
fn killed_at_any_time_it_leaves_a_whole_table_and_its_rerun_doubles_nothing() {
    const KILLS: i64 = 24;
    const ROWS: i64 = 500;
    let shell = Shell::empty();
    shell.write("in.jsonl", numbers(0..ROWS));
    let started = Instant::now();
    insert(&shell, &[&["db.t", "in.jsonl", "--partition", "odd"], &CREATE[..]].concat()).exits(0);
    // Only spreads the kills over a run. Each of them must pass, wherever it falls.
    let whole_run: Duration = started.elapsed();
    for kill in 1..=KILLS {
        shell.write("in.jsonl", numbers(kill * ROWS..(kill + 1) * ROWS) + "oops");
        let (id, parts) = (kill.to_string(), ["--commit-every", "1h"]);
        let args = ["db.t", "in.jsonl", "--load-id", &id, "--errors", "bad.jsonl"];
        let args = [&args[..], if kill % 2 == 0 { &parts[..] } else { &[] }].concat();
        let mut run = command(&shell, &args).spawn().unwrap();
        std::thread::sleep(whole_run * kill as u32 / KILLS as u32);
        run.kill().unwrap();
        let is_acknowledged = !run.wait_with_output().unwrap().stdout.is_empty();
        let landed = stored(&shell).len() as i64 - kill * ROWS;
        assert!(landed == ROWS || landed == 0 && !is_acknowledged, "{landed} rows of load {kill}");
        insert(&shell, &args).exits(3);
        let rejects = std::fs::read_to_string(shell.path("bad.jsonl")).unwrap();
        assert_eq!(rejects.lines().count() as i64, kill);
    }
    assert_eq!(stored(&shell), Vec::from_iter(0..(KILLS + 1) * ROWS));
    shell.run(&["journal", "--verify"]).exits(0);
}
