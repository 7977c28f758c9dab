//! Plans as users write them, and the refusal of each mistake.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rstest::rstest;

use crate::contract::PlanFile;
use crate::kinds;
use crate::kinds::dedup::plan::DedupPlan;
use crate::plan::*;

const MINIMAL: &str = "\
version: 1
kind: dedup
table: SHOP.SALES.ORDERS
owner: LOADER
warehouse: LOAD_WH
operator: on-call
window: any
mechanism: v2
reason: reads dominate
target_lag: 5 minutes
observe: 7 days
";

/// The minimal plan with one key replaced where it stands, or added from line 12.
fn with(setting: &str) -> String {
    let key = setting.split_inclusive(':').next().unwrap();
    match MINIMAL.lines().find(|line| line.starts_with(key)) {
        Some(line) => MINIMAL.replace(line, setting),
        None => format!("{MINIMAL}{setting}\n"),
    }
}

fn parse(text: &str) -> PlanFile {
    kinds::all().parse_plan("p.yaml", text).unwrap()
}

fn read(bytes: &[u8]) -> Result<PlanFile, PlanError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    kinds::all().read_plan(file.path())
}

#[track_caller]
fn assert_refused(result: Result<PlanFile, PlanError>, line: usize, cause: &str) {
    let error = result.unwrap_err().to_string();
    assert!(error.contains(&format!(":{line}: ")) && error.contains(cause), "{error}");
}

#[rstest]
#[case("eventual: both", "unknown value `both`")]
#[case("iceberg_version: 4", "expected `2`, `3`")]
#[case("mechanism: v2", "unknown key `mechanism`")]
#[case("partition_by: [CREATED_AT]", "expected a mapping")]
#[case("partition_by: [{column: A, transform: week}]", "unknown value `week`")]
#[case("partition_by: [{column: A, transform: day, buckets: 4}]", "is for `transform: bucket`")]
#[case("partition_by: [{column: A, transform: bucket, buckets: 0}]", "above 0")]
#[case("partition_by: [{column: A}, {column: a, transform: IDENTITY}]", "listed twice")]
#[case("accept_loss: CREATED_AT", "expected a list")]
fn an_iceberg_plan_is_refused_at_the_bad_line(#[case] setting: &str, #[case] cause: &str) {
    let key = setting.split_inclusive(':').next().unwrap();
    let others =
        include_str!("../../plans/customers.yaml").lines().filter(|it| !it.starts_with(key));
    let text: String =
        [setting].into_iter().chain(others).map(|line| format!("{line}\n")).collect();
    assert_refused(kinds::all().parse_plan("p.yaml", &text), 1, cause);
}

#[test]
fn the_default_order_follows_the_named_columns() {
    let plan = parse(&with(r#"columns: {file: '"Path"', id: seq}"#));
    assert_eq!(
        plan.plan_as::<DedupPlan>()
            .dedup
            .order_by
            .iter()
            .map(OrderTerm::to_string)
            .collect::<Vec<_>>(),
        [
            r#"SPLIT_PART("Path", '/', -1) DESC NULLS LAST"#,
            "_INGESTED_AT DESC NULLS LAST",
            "SEQ DESC NULLS LAST"
        ]
    );
}

#[test]
fn bare_names_mean_the_schema_of_the_table() {
    let setting = r#"v1: {task: t, procedure: '"p(x)" (varchar,number)', pipes: [in_.p]}"#;
    let v1 = parse(&with(setting)).plan_as::<DedupPlan>().dedup.v1.clone();
    assert_eq!(v1.task.unwrap().to_string(), "SHOP.SALES.T");
    assert_eq!(v1.stream, None);
    assert_eq!(v1.procedure.unwrap().to_string(), r#"SHOP.SALES."p(x)"(VARCHAR, NUMBER)"#);
    assert_eq!(v1.pipes.unwrap()[0].to_string(), "SHOP.IN_.P");
}

#[rstest]
#[case("2027-01-09T21:59:59Z", false)]
#[case("2027-01-09T22:00:00Z", true)]
#[case("2027-01-10T02:00:00Z", false)]
fn a_window_includes_only_its_start(#[case] at: &str, #[case] inside: bool) {
    let text = with("window: {from: 2027-01-09T23:00:00+01:00, until: 2027-01-10 02:00:00Z}");
    let window = parse(&text).plan.window;
    assert_eq!(window.to_string(), "2027-01-09T22:00:00Z until 2027-01-10T02:00:00Z");
    assert_eq!(window.contains(at.parse().unwrap()), inside);
}

#[rstest]
#[case("version: 2", 1, "expected `1`")]
#[case("table: ORDERS", 3, "DATABASE.SCHEMA.NAME")]
#[case(r#"table: "Shop".SALES.ORDERS"#, 3, "inside single ones")]
#[case(&format!("table: A.B.{}", "C".repeat(246)), 3, "_V1_ORACLE")]
#[case(r#"owner: "Loader""#, 4, r#"write '"Loader"'"#)]
#[case(r#"owner: "my role""#, 4, "YAML removes outer double quotes")]
#[case("owner: true", 4, "single quotes")]
#[case("warehouse:", 5, "found no value")]
#[case("operator: ' '", 6, "blank")]
#[case("operator: 1.50", 6, "single quotes")]
#[case("window: tonight", 7, "`any` or")]
#[case("window:\n  from: 2027-01-09T22:00:00", 8, "time zone")]
#[case("window:\n  from: 2027-01-09T22:00:00Z\n  until: 2027-01-09T22:00:00Z", 9, "never open")]
#[case("window:\n\tfrom: x", 8, "not tabs")]
#[case("mechanism: V4", 8, "unknown value `v4`")]
#[case("reason: because: reads", 9, "in quotes")]
#[case("target_lag: 59 seconds", 10, "60 seconds")]
#[case("target_lag: 300", 10, "a number and a unit")]
#[case("observe: 1M", 11, "minutes or months")]
#[case("observe: 99999999999999999999 days", 11, "at most 3650 days")]
#[case("observe: 11 years", 11, "at most 3650 days")]
#[case("raeders: [A]", 12, "did you mean `readers`?")]
#[case("legacy: {}", 12, "missing key `connection`")]
#[case("legacy: {connection: old, day_pattern: '('}", 12, "no regular expression")]
#[case("history_batches: 4", 12, "v2 has no history")]
#[case("retire_also: [orders_raw]", 12, "one of the migration's own names")]
#[case("difference: fuzzy", 12, "unknown value `fuzzy`")]
#[case("read_cost: {max_ratio: 0}", 12, "a number above 0")]
#[case("read_cost: {reads: [DELETE FROM T]}", 12, "expected one SELECT")]
#[case("read_cost: {reads: ['SELECT 1) ; DROP TABLE T; SELECT (1']}", 12, "expected one SELECT")]
#[case("read_cost: {reads: ['SELECT SYSTEM$ABORT_SESSION(1)']}", 12, "use a plain read")]
#[case("readers: ANALYST", 12, "expected a list")]
#[case("readers:\n- A\n- loader", 14, "is the owner")]
#[case("key: []", 12, "empty")]
#[case("key:\n- a\n- A", 14, "listed twice")]
#[case("key: [A]\nkey: [B]", 13, "duplicate key `key`")]
#[case("order_by: [a, A DESC]", 12, "listed twice")]
#[case("order_by: [1 DESC]", 12, "names no column")]
#[case("order_by: [NVL(A, B) DESC]", 12, "split it at a comma")]
#[case("v1:\n  task: T\n  pipe: [P]", 14, "v1: unknown key `pipe`; did you mean `pipes`?")]
#[case("v1: {procedure: P(VARCHAR, NUMBER)}", 12, "holds a comma")]
#[case("v1: {procedure: 'P(); DROP TABLE T; CALL P()'}", 12, "argument types")]
#[case("columns:\n  id: X\n  file_row: _filename", 14, "also the `file` column")]
#[case("finished_at: SYSDATE()", 12, "between reads")]
#[case("rename_aside: [_ID]", 12, "remove _ID")]
#[case("---\nversion: 1", 13, "second YAML document")]
fn a_bad_setting_is_named_with_its_line(
    #[case] setting: &str,
    #[case] line: usize,
    #[case] cause: &str,
) {
    assert_refused(kinds::all().parse_plan("p.yaml", &with(setting)), line, cause);
}

#[rstest]
#[case(b"", 1, "empty")]
#[case(b"# to do\n", 1, "empty")]
#[case(b"- version: 1\n", 1, "expected a mapping")]
#[case(b"# orders\nversion: 1\nkind: dedup\n", 2, "missing key `table`")]
#[case(b"version: 1\nKind: dedup\n", 2, "did you mean `kind`?")]
#[case(b"version: 1\nreason: caf\xe9\n", 2, "not valid UTF-8")]
#[case(b"v\0e\0r\0", 1, "control character")]
#[case(&[b'#'; MAX_BYTES + 1], 1, "64 KiB")]
fn a_bad_file_is_named_with_a_line(#[case] bytes: &[u8], #[case] line: usize, #[case] cause: &str) {
    assert_refused(read(bytes), line, cause);
}

#[test]
fn aliases_cannot_exhaust_memory() {
    let text = format!("a: &a {}\nb: [{}]", "x".repeat(30_000), "*a,".repeat(10_000));
    assert_refused(read(text.as_bytes()), 1, "aliases expand too far");
}

#[rstest]
#[case::byte_order_mark(format!("\u{feff}{MINIMAL}").into_bytes())]
#[case::utf_16(format!("\u{feff}{MINIMAL}").encode_utf16().flat_map(u16::to_le_bytes).collect())]
#[case::crlf(MINIMAL.replace('\n', "\r\n").into_bytes())]
#[case::lower_case(MINIMAL.to_lowercase().into_bytes())]
#[case::comment(format!("---\n# reviewed\n{MINIMAL}").into_bytes())]
#[case::yaml_quotes(with(r#"owner: "loader""#).into_bytes())]
#[case::keyword(with("kind: DEDUP").into_bytes())]
#[case::unit(with("target_lag: 300 SECONDS").into_bytes())]
#[case::default_column(with("columns: {id: _id}").into_bytes())]
#[case::default_order(with(
    r#"order_by: ["split_part(_filename,'/',-1) desc", _INGESTED_AT DESC NULLS LAST, _id desc]"#
).into_bytes())]
fn another_spelling_is_the_same_plan(#[case] bytes: Vec<u8>) {
    assert_eq!(read(&bytes).unwrap().difference_from(&parse(MINIMAL)), None);
}

#[test]
fn a_change_of_meaning_is_shown_without_line_ending_noise() {
    let edited = parse(&with("observe: 0 seconds").replace('\n', "\r\n"));
    let difference = edited.difference_from(&parse(MINIMAL)).unwrap();
    let changes: Vec<_> =
        difference.lines().skip(2).filter(|line| line.starts_with(['-', '+'])).collect();
    assert_eq!(changes, ["-observe: 7 days", "+observe: 0 seconds"]);
}

#[test]
fn the_example_in_the_manual_is_a_valid_plan() {
    let manual = include_str!("../../docs/plans.md");
    let example = manual.split("```").nth(1).unwrap().strip_prefix("yaml").unwrap();
    assert_eq!(parse(example).plan.table.to_string(), "SHOP.SALES.ORDERS");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_slip_gives_a_plan_or_a_line(
        at in 0..MINIMAL.len(),
        slip in r#"[a1é:,'"&*!|#{}\[\]\t\n -]{1,4}"#,
    ) {
        let mut text = MINIMAL.to_owned();
        text.insert_str(at, &slip);
        if let Err(error) = kinds::all().parse_plan("p.yaml", &text) {
            let line: usize = error.to_string().split(':').nth(1).unwrap().parse().unwrap();
            prop_assert!((1..=text.lines().count() + 1).contains(&line), "{error}");
        }
    }
}
