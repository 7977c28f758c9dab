//! `insert` beside PyIceberg, each as a measured process. `docs/benchmarks.md` has the figures.
//!
//! It uses the Python tools that `tests/interop/run` installs.

mod support;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;

use chrono::DateTime;
use serde_json::Value;
use twox_hash::XxHash3_64;

use support::{Run, measure, median};

const SIZES: [u64; 2] = [1_000_000, 10_000_000];
const REPEATS: usize = 5;
const COMMITS: usize = 1_000;
/// So many commits in a row have one merge of manifests among them.
const COMMITS_AVERAGED: usize = 16;
const MOST_MEMORY: u64 = 256_000_000;
const SCHEMA: &str = r#"{"id": "long", "customer": "long", "status": "string", "amount": "double",
    "quantity": "int", "gift": "boolean", "note": "string", "at": "timestamptz"}"#;

/// Over 24 months in no order, for 5,000 customers.
fn write_documents(path: &Path, count: u64) {
    let mut file = BufWriter::new(File::create(path).unwrap());
    for id in 0..count {
        let any = |seed, below| XxHash3_64::oneshot_with_seed(seed, &id.to_le_bytes()) % below;
        let status = ["placed", "paid", "shipped", "returned"][any(0, 4) as usize];
        let at = DateTime::from_timestamp(1_735_689_600 + any(1, 730 * 86_400) as i64, 0).unwrap();
        writeln!(
            file,
            r#"{{"id": {id}, "customer": {}, "status": "{status}", "amount": {}.{:02}, "quantity": {}, "gift": {}, "note": "order {:012x}", "at": "{at:?}"}}"#,
            any(2, 5_000),
            any(3, 1_000),
            any(4, 100),
            any(5, 20),
            any(6, 10) == 0,
            any(7, 1 << 48),
        )
        .unwrap();
    }
    file.into_inner().unwrap().sync_all().unwrap();
}

/// Runs in a folder of its own. Both programs print how many rows they inserted.
fn load(mut command: Command, count: u64) -> Run {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("schema.json"), SCHEMA).unwrap();
    let run = measure(&mut command, dir.path());
    assert_eq!(
        run.code,
        Some(0),
        "{}",
        std::fs::read_to_string(dir.path().join("stderr")).unwrap()
    );
    assert_eq!(run.stdout.parse::<Value>().unwrap()["inserted"], count);
    run
}

fn cutover(input: &Path, partition: Option<&str>) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cutover"));
    command.args(["insert", "db.t"]).arg(input);
    command.args(["--create", "--create-namespace", "--schema", "schema.json", "--json"]);
    command.args(partition.map(|by| format!("--partition={by}")));
    command
}

fn pyiceberg(input: &Path, by_month: bool) -> Command {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let python = root.join("target/interop/venv/bin/python");
    assert!(python.exists(), "PyIceberg is not installed; run tests/interop/run first");
    let mut command = Command::new(python);
    command.arg(root.join("benches/pyiceberg_insert.py")).arg(input);
    command.args(by_month.then_some("--by-month"));
    command
}

/// Prints the median times and the highest peak, and gives the wall time.
fn summarise(name: &str, runs: &[Run]) -> f64 {
    let wall = median(runs.iter().map(|run| run.wall).collect());
    let cpu = median(runs.iter().map(|run| run.cpu).collect());
    let peak = runs.iter().map(|run| run.peak_bytes).max().unwrap();
    println!("  {name:<10} {wall:6.2} s  {cpu:6.2} s of CPU  {:5} MB", peak / 1_000_000);
    wall
}

/// Loads one row at a time into one table.
fn commit_often(input: &Path) {
    write_documents(input, 1);
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("schema.json"), SCHEMA).unwrap();
    let mut seconds = Vec::new();
    for commit in 1..=COMMITS {
        let run = measure(&mut cutover(input, None), dir.path());
        assert_eq!(run.code, Some(0));
        seconds.push(run.wall.as_secs_f64());
        if [10, 300, COMMITS].contains(&commit) {
            let files = std::fs::read_dir(dir.path().join(".cutover/lake/db/t/metadata")).unwrap();
            let bytes: u64 = files.map(|file| file.unwrap().metadata().unwrap().len()).sum();
            println!("{commit} commits leave {:.1} MB of metadata", bytes as f64 / 1e6);
        }
    }
    for last in [10 + COMMITS_AVERAGED / 2, 300, COMMITS] {
        let first = last - COMMITS_AVERAGED;
        let mean = seconds[first..last].iter().sum::<f64>() / COMMITS_AVERAGED as f64;
        println!("commits {} to {last} take {:.0} ms each", first + 1, mean * 1e3);
    }
}

fn main() {
    let dir = tempfile::tempdir().unwrap();
    let input = dir.path().join("documents.jsonl");
    commit_often(&input);
    let mut peaks = Vec::new();
    for count in SIZES {
        write_documents(&input, count);
        for partition in [None, Some("at:month")] {
            println!("{count} documents, {}", partition.unwrap_or("plain"));
            // In turns, so that a busy spell slows both.
            let (mut ours, mut evolving, mut theirs) = (Vec::new(), Vec::new(), Vec::new());
            for _ in 0..REPEATS {
                ours.push(load(cutover(&input, partition), count));
                let mut with_evolve = cutover(&input, partition);
                with_evolve.arg("--evolve");
                evolving.push(load(with_evolve, count));
                theirs.push(load(pyiceberg(&input, partition.is_some()), count));
            }
            let (theirs, plain) = (summarise("PyIceberg", &theirs), summarise("cutover", &ours));
            let extra = 100.0 * (summarise("--evolve", &evolving) / plain - 1.0);
            println!("  {:.1} times as fast; --evolve takes {extra:+.0}%", theirs / plain);
            peaks.extend(ours.iter().chain(&evolving).map(|run| run.peak_bytes));
        }
        println!("{count} documents, 5,000 partitions");
        let scattered = [load(cutover(&input, Some("customer")), count)];
        summarise("cutover", &scattered);
        peaks.push(scattered[0].peak_bytes);
    }
    assert!(peaks.iter().all(|peak| *peak < MOST_MEMORY), "a peak is over 256 MB");
}
