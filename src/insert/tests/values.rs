//! No value is truncated, retyped or dropped.

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng, TestRunner};
use rstest::rstest;
use serde_json::json;

use super::*;
use crate::insert::input::Input;
use crate::insert::rows::{RowReader, UnknownKeys, number};
use crate::insert::schema;
use crate::iso_time;

/// The value as `--preview` shows it, or why it is rejected.
async fn read(kind: &str, value: &str, format: Format) -> Result<String, String> {
    let lake = Lake::new();
    let request = Request {
        format: Some(format),
        preview: Some(1),
        ..lake.declaring(json!({ "v": kind }).to_string())
    };
    let load = Load::prepare(request, stdin(format!("{{\"v\": {value}}}"))).await.unwrap();
    let mut preview = load.preview().unwrap();
    match preview.rejects.pop() {
        Some(reject) => Err(reject.cause),
        None => Ok(preview.rows[0][0].take().unwrap()),
    }
}

#[rstest]
#[case("long", "9223372036854775807", "9223372036854775807")]
#[case("long", "1.0", "1")]
#[case("long", "-12e3", "-12000")]
#[case("double", "1", "1.0")]
#[case("double", "0.10000000000000001", "0.1")]
#[case("float", "0.1", "0.1")]
#[case(
    "decimal(38, 2)",
    "123456789012345678901234567890123456.78",
    "123456789012345678901234567890123456.78"
)]
#[case("decimal(4, 2)", r#""-1.500""#, "-1.50")]
#[case("decimal(2, 2)", "0", "0.00")]
#[case("string", r#""a\u00e9\ud83d\ude00\"""#, "aé😀\"")]
#[case("date", r#""0001-01-01""#, "0001-01-01")]
#[case("time", r#""23:59:59.999999000""#, "23:59:59.999999")]
#[case("timestamp", r#""2027-01-09 22:00""#, "2027-01-09T22:00:00")]
#[case("timestamptz", r#""2027-01-09T22:00:00.5-05:30""#, "2027-01-10T03:30:00.500Z")]
#[case("timestamptz", r#""2027-01-09 22:00:00 +0100""#, "2027-01-09T21:00:00Z")]
#[case("binary", r#""AP8=""#, "00ff")]
#[case("list<struct<a: int>>", r#"[{"A": 1}, null, {}]"#, "[{a: 1}, null, {a: null}]")]
#[case("map<int, string>", r#"{"1": "x", "2": null}"#, "{1: x, 2: null}")]
#[tokio::test(flavor = "multi_thread")]
async fn a_value_that_fits_is_kept(#[case] kind: &str, #[case] value: &str, #[case] kept: &str) {
    assert_eq!(read(kind, value, Format::Parquet).await.as_deref(), Ok(kept));
}

#[rstest]
#[case("long", "1.5")]
#[case("long", "9223372036854775808")]
#[case("long", "1e999999999999")]
#[case("long", r#""12""#)]
#[case("int", "2147483648")]
#[case("int", "-2147483649")]
#[case("int", "6442450945")]
#[case("long", "27670116110564327425")]
#[case("double", "9007199254740993")]
#[case("double", "0.1234567890123456789")]
#[case("double", "1e400")]
#[case("double", "1e-400")]
#[case("float", "16777217")]
#[case("decimal(4, 2)", "1.005")]
#[case("decimal(4, 2)", "100")]
#[case("decimal(4, 2)", r#""1,5""#)]
#[case("boolean", "1")]
#[case("string", "12")]
#[case("string", "{}")]
#[case("date", r#""2027-02-30""#)]
#[case("date", r#""2027-01-09T22:00:00""#)]
#[case("time", r#""23:59:60""#)]
#[case("timestamp", r#""2027-01-09T22:00:00+01:00""#)]
#[case("timestamp", r#""2027-01-09T22:00:00.0000001""#)]
#[case("timestamp", r#""2027-01-0é22:00""#)]
#[case("timestamptz", r#""2027-01-09T22:00:00""#)]
#[case("uuid", r#""nope""#)]
#[case("fixed(3)", r#""AP8=""#)]
#[case("list<int>", "1")]
#[tokio::test(flavor = "multi_thread")]
async fn a_value_that_would_change_is_rejected(#[case] kind: &str, #[case] value: &str) {
    let cause = read(kind, value, Format::Parquet).await.unwrap_err();
    assert!(cause.starts_with("v: this ") && cause.contains("does not fit"), "{cause}");
}

#[rstest]
#[case("1900-01-01T00:00:00", true)]
#[case("1900-01-01T00:00:00.000001", false)]
#[case("1900-01-01T00:00:00.000999", false)]
#[case("1900-01-01T00:00:00.001", true)]
#[case("1969-12-31T23:59:59", true)]
#[case("1969-12-31T23:59:59.001", false)]
#[case("1969-12-31T23:59:59.999999", false)]
#[case("1969-12-31T23:59:59.000999", false)]
#[case("1970-01-01T00:00:00", true)]
#[case("1970-01-01T00:00:00.000001", true)]
#[tokio::test(flavor = "multi_thread")]
async fn orc_rejects_the_times_that_it_would_shift(#[case] time: &str, #[case] fits: bool) {
    let value = format!("\"{time}\"");
    assert_eq!(read("timestamp", &value, Format::Orc).await.is_ok(), fits);
    assert!(read("timestamp", &value, Format::Avro).await.is_ok());
}

#[rstest]
#[case("map<string, int>", r#"{"a": 1, "b": 2, "\u0061": 3}"#, "v.a")]
#[case("map<int, int>", r#"{"1": 1, "2": 2, "01": 3}"#, "v.01")]
#[tokio::test(flavor = "multi_thread")]
async fn a_map_has_each_key_once(#[case] kind: &str, #[case] value: &str, #[case] key: &str) {
    let cause = read(kind, value, Format::Parquet).await.unwrap_err();
    assert_eq!(cause, format!("{key}: it is given twice"));
}

#[test]
fn whatever_a_program_prints_of_a_double_or_a_time_reads_back() {
    let seeded = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let double = prop::num::f64::NORMAL | prop::num::f64::SUBNORMAL;
    let inputs = (double, -60_000_000_000_000_000..250_000_000_000_000_000_i64, -1_000..1_000);
    let check = |(double, micros, minutes): (f64, i64, i32)| {
        prop_assert_eq!(number::double(json!(double).to_string().as_bytes()), Some(double));
        prop_assert_eq!(number::double(format!("{double:.16e}").as_bytes()), Some(double));
        let offset = chrono::FixedOffset::east_opt(minutes * 60).unwrap();
        let moment = chrono::DateTime::from_timestamp_micros(micros).unwrap();
        prop_assert_eq!(
            iso_time::instant(moment.with_timezone(&offset).to_rfc3339().as_bytes()),
            Some(micros)
        );
        Ok(())
    };
    TestRunner::new_with_rng(ProptestConfig::default(), seeded).run(&inputs, check).unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_row_that_fails_half_way_leaves_nothing_behind() {
    let lake = Lake::new();
    let schema = r#"{"columnName": "id", "dataType": "int", "nullable": false}
        {"s": "struct<tags: list<string>, m: map<string, int>>", "text": "string"}"#;
    let first = json!({ "id": 1, "s": { "tags": ["a"], "m": { "k": 1 } }, "text": "one" });
    let last = json!({ "id": 2, "s": { "tags": ["b", "c"], "m": { "l": 2 } }, "text": "two" });
    let input = [
        &first.to_string(),
        r#"{"text": "x", "id": 3, "s": {"m": {"x": 1}, "tags": ["x", 5]}}"#,
        r#"{"text": "x", "s": {"tags": ["x"], "m": {"x": 1, "x": 2}}}"#,
        r#"{"text": "x", "s": {"tags": ["x"]}}"#,
        r#"{"id": 3, "text": "x", "TEXT": "y"}"#,
        r#"{"id": 3, "s": {"extra": 1}}"#,
        r#"{"id": 3} {"id": 4}"#,
        &last.to_string().replace("\"id\"", "\"ID\""),
    ];
    let loaded = lake.insert(lake.declaring(schema), input.join("\n")).await;
    assert_eq!(
        loaded.causes(),
        [
            "2: s.tags.element: this number does not fit the type string, which takes a string",
            "3: s.m.x: it is given twice",
            "4: id: it is required, but missing or null",
            "5: text: it is given twice",
            "6: s.extra: the table has no such column",
            "7: not valid JSON: trailing characters, at byte 11",
        ]
    );
    assert_eq!(lake.rows().await, [first, last]);
}

#[test]
fn a_document_reads_the_same_whatever_came_before_it() {
    let lake = Lake::new();
    let request = lake.declaring(r#"{"a": "int", "ab": "int", "s": "struct<a: int, ab: int>"}"#);
    let design = schema::declared(&request.schema.unwrap()).unwrap();
    let reader = RowReader::new(&design, Format::Parquet, UnknownKeys::SkippedIfNull).unwrap();
    let read = |input: String| {
        let chunks = Input::new(stdin(input), None, Stop::default()).next().into_iter();
        let preview = Preview::of(&design, true).read(&reader, chunks, usize::MAX).unwrap();
        (preview.rows, Vec::from_iter(preview.rejects.into_iter().map(|it| it.cause)))
    };
    let member = r#""(a|A|ab|x)": ?([1-3]|null)"#;
    let member = format!(r#"({member}|"s":\{{({member}([,{{]{member})?)?\}})"#);
    let document =
        prop::string::string_regex(&format!(r"\{{{member}((,|, |\{{){member}){{0,2}}\}}"));
    let check = |documents: Vec<String>| {
        let (rows, causes): (Vec<_>, Vec<_>) = documents.iter().cloned().map(read).unzip();
        prop_assert_eq!(read(documents.join("\n")), (rows.concat(), causes.concat()));
        Ok(())
    };
    let seeded = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let mut runner = TestRunner::new_with_rng(ProptestConfig::with_cases(64), seeded);
    runner.run(&prop::collection::vec(document.unwrap(), 20), check).unwrap();
}

/// The first document of a chunk goes through the parser, and a repeat of it takes the short cut.
#[rstest]
#[case("long", r"-?[0-9]{0,20}(\.0|e1|\.|x)?")]
#[case("int", r"-?(21474836[45][0-9]|0[0-9]?)")]
#[case("double", r"-?[0-9]{0,9}(\.[0-9]{0,9})?([eE]-?[0-9]|x)?")]
#[case("boolean", "(true|false|tru|null)e?")]
#[case("string", r#""[a-c !#é\x1f\x7f"\\]{0,3}[a-c]{0,20}["\\\x01é]?""#)]
#[case("timestamptz", r#""2024-0[0-3]-[23][089]T2[34]:00(:59\.5)?(Z|\+01)?""#)]
fn a_plain_value_is_read_as_the_parser_reads_it(#[case] kind: &str, #[case] values: &str) {
    let lake = Lake::new();
    let request = lake.declaring(json!({ "v": kind, "w": "int" }).to_string());
    let design = schema::declared(&request.schema.unwrap()).unwrap();
    let reader = RowReader::new(&design, Format::Parquet, UnknownKeys::Rejected).unwrap();
    let check = |(value, end): (String, &str)| {
        let input = format!("{{\"v\": {value}{end}\n").repeat(2);
        let chunk = Input::new(stdin(input), None, Stop::default()).next().unwrap();
        let (rows, rejects) = reader.read(chunk.documents()).unwrap();
        match &rejects[..] {
            [] => prop_assert_eq!(rows.slice(0, 1), rows.slice(1, 1)),
            rejects => prop_assert!(rejects.len() == 2 && rejects[0].cause == rejects[1].cause),
        }
        Ok(())
    };
    let ends = prop::sample::select(&["}", r#", "w": 123456}"#]);
    let seeded = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let mut runner = TestRunner::new_with_rng(ProptestConfig::with_cases(500), seeded);
    runner.run(&(prop::string::string_regex(values).unwrap(), ends), check).unwrap();
}
