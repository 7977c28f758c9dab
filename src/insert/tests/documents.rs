//! Files as users save them, and documents past the limits.

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng, TestRunner};
use rstest::rstest;
use serde_json::json;

use super::*;
use crate::insert::fields::MAX_DEPTH;
use crate::insert::input::{BLOCK_BYTES, Input, MAX_DOCUMENT_MIB};

fn cut(input: impl Into<Vec<u8>>) -> Result<Vec<(u64, String)>> {
    cut_records(input, None)
}

fn cut_records(input: impl Into<Vec<u8>>, key: Option<&str>) -> Result<Vec<(u64, String)>> {
    let mut input = Input::new(stdin(input.into()), key.map(str::to_owned), Stop::default());
    let mut found = Vec::new();
    while let Some(chunk) = input.next() {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        found.extend(chunk.documents().map(|it| (it.line, text(it.text))));
    }
    input.check().map(|()| found)
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[rstest]
#[case::clean("{\"a\":\"é\"}\n{}\n", [1, 2])]
#[case::no_last_line_end("{\"a\":\"é\"}\n{}", [1, 2])]
#[case::bom_crlf_and_blank_lines("\u{feff}\r\n{\"a\":\"é\"}\r\n \t\r\n{}\r\n\r\n", [2, 4])]
#[case::joined_files("\u{feff}{\"a\":\"é\"}\r\n\u{feff}{}\r\n", [1, 2])]
#[case::utf16(utf16("\u{feff}{\"a\":\"é\"}\r\n{}"), [1, 2])]
#[case::array("[{\"a\":\"é\"},{}]", [1, 1])]
#[case::array_over_lines("\u{feff}\n [\r\n  {\"a\":\"é\"},\r\n\r\n  {}\r\n]\r\n", [3, 5])]
fn any_layout_gives_the_same_documents(#[case] input: impl Into<Vec<u8>>, #[case] at: [u64; 2]) {
    let expected = [(at[0], "{\"a\":\"é\"}".to_owned()), (at[1], "{}".to_owned())];
    assert_eq!(cut(input).unwrap(), expected);
}

#[rstest]
#[case("[{\"a\":1},\n{\"a\":", "at line 2 its closing bracket is missing")]
#[case("[1]\n{\"a\":1}", "at line 2 text follows its closing bracket")]
#[case("[{\"a\":\"x},\n{}]", "at line 1 a string is not closed")]
#[case("{\n  \"a\": [\n    {\"a\": oops}\n  ]\n}", "is not valid JSON (expected value at line 3")]
#[case("{\"data\": [\n{\"a\":1},\n{\"a\":2},\n]}", "around line 3 is spread")]
#[case("{\n\"a\":1}\n{\n\"a\":", "at line 4 its closing bracket is missing")]
#[case("{\n\"a\":1}\nend", "at line 3 there is text that is not an object")]
#[case("{}\n{ \"parent\":\n  {\"a\": 1}\n, \"a\": 2 }", "around line 2 is spread")]
fn a_layout_that_hides_the_documents_is_refused(#[case] input: &str, #[case] cause: &str) {
    let error = cut(input).unwrap_err().to_string();
    assert!(error.contains(cause), "{error}");
}

#[test]
fn a_document_over_several_lines_is_one() {
    let first =
        format!("{{\"data\": [\r\n{{\"a\":\"}}{}\"}},\r\n{{}}\r\n]}}", " ".repeat(BLOCK_BYTES));
    let found = cut(format!("\u{feff}\n{first}\r\n\u{feff}{{\n}}{{}}\n")).unwrap();
    assert_eq!(found, [(2, first), (6, "{\n}".to_owned()), (7, "{}".to_owned())]);
}

#[rstest]
#[case(r#"{"Records":[{"a":1},{}]}"#, [1, 1])]
#[case("{\"Records\": [{\"a\":1}]}\n{\"Records\": []}{\"Records\": [{}]}", [1, 2])]
#[case(
    "{\"x\": \"Records\", \"y\": [1], \"z\": {\"Records\": [2]},\n\"Rec\\u006frds\":\n[{\"a\":1},\n{}], \"w\": [3]}",
    [3, 4]
)]
fn records_are_taken_out_of_their_wrapper(#[case] input: &str, #[case] at: [u64; 2]) {
    let expected = [(at[0], "{\"a\":1}".to_owned()), (at[1], "{}".to_owned())];
    assert_eq!(cut_records(input, Some("Records")).unwrap(), expected);
}

#[rstest]
#[case(r#"{"records": [{}]}"#, "has no array under that key")]
#[case(r#"{"Records": [{}]} {"Records": {"a": [1]}}"#, "has no array under that key")]
#[case("[{}]", "there is text that is not an object")]
#[case(r#"{"Records": [{}]"#, "its closing bracket is missing")]
fn a_wrapper_without_its_records_is_refused(#[case] input: &str, #[case] cause: &str) {
    let error = cut_records(input, Some("Records")).unwrap_err().to_string();
    assert!(error.contains(cause) && error.contains("under `Records`"), "{error}");
}

fn gzipped(text: &str) -> Vec<u8> {
    let (mut encoder, mut bytes) =
        (flate2::read::GzEncoder::new(text.as_bytes(), Default::default()), Vec::new());
    std::io::Read::read_to_end(&mut encoder, &mut bytes).unwrap();
    bytes
}

#[tokio::test(flavor = "multi_thread")]
async fn several_files_are_one_load_and_a_reject_names_its_own() {
    let lake = Lake::new();
    let files = [
        lake.write("a.jsonl", "{\"n\":1}"),
        lake.write("b.JSONL.GZ", [gzipped("{\"n\":2}\n"), gzipped("oops\n")].concat()),
        lake.write("empty.json", ""),
        lake.write("c.json.zst", zstd::encode_all(&b"[{\"n\":3}]"[..], 0).unwrap()),
    ];
    let loaded =
        lake.try_load(lake.request(), files.clone().map(Source::File).into()).await.unwrap();
    assert_eq!(lake.rows().await, [1, 2, 3].map(|n| json!({ "n": n })));
    assert_eq!(
        (&loaded.rejects[0]["file"], &loaded.rejects[0]["line"]),
        (&json!(files[1]), &json!(2))
    );
    assert_eq!((loaded.report.commits, loaded.rejects.len()), (1, 1));
}

#[rstest]
#[case("cut.gz", gzipped("{\"n\":2}\n"))]
#[case("cut.zst", zstd::encode_all(&b"{\"n\":2}\n"[..], 0).unwrap())]
#[tokio::test(flavor = "multi_thread")]
async fn a_compressed_file_that_breaks_off_fails_the_load(
    #[case] name: &str,
    #[case] bytes: Vec<u8>,
) {
    let lake = Lake::new();
    let files = [lake.write("a.jsonl", "{\"n\":1}"), lake.write(name, &bytes[..bytes.len() - 1])];
    let request = lake.declaring(r#"{"n": "long"}"#);
    let error = lake.try_load(request, files.map(Source::File).into()).await.err().unwrap();
    assert!(matches!(&error, Error::Usage(it) if it.cause.contains(name)), "{error}");
    assert!(lake.stored().await.is_none());
}

#[test]
fn a_line_that_breaks_off_hides_no_other() {
    assert_eq!(cut("}\n{\"a\":1,\n{\"a\":2}\n{\"a\":\n{}").unwrap().len(), 5);
    assert_eq!(cut("{}\n{\"a\":1,\n{}\n{}\n}garbage\n{}").unwrap().len(), 6);
}

#[test]
fn an_array_is_cut_where_a_parser_would_cut_it() {
    let document = (r#"[\\",\[\]{} a\n]{0,8}"#, 0..3_usize)
        .prop_map(|(text, items)| json!({ text.clone(): vec![json!({ "k": text }); items] }));
    let seeded = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let check = |documents: Vec<Value>| {
        let found = cut(serde_json::to_string_pretty(&documents).unwrap()).unwrap();
        let parsed: Vec<Value> = found.iter().map(|it| it.1.parse().unwrap()).collect();
        prop_assert_eq!(parsed, documents);
        Ok(())
    };
    let mut runner = TestRunner::new_with_rng(ProptestConfig::default(), seeded);
    runner.run(&prop::collection::vec(document, 0..5), check).unwrap();
}

#[rstest]
#[case::lines("", "\n", "")]
#[case::array("[", ",\n", "]")]
#[tokio::test(flavor = "multi_thread")]
#[ignore = "slow"]
async fn a_document_past_a_limit_costs_only_its_own_row(
    #[case] open: &str,
    #[case] between: &str,
    #[case] close: &str,
) {
    let of_size = |bytes: usize| format!(r#"{{"a":"x"{}}}"#, " ".repeat(bytes - 9));
    let of_depth =
        |levels: usize| format!(r#"{{"b":{}1{}}}"#, "[".repeat(levels - 1), "]".repeat(levels - 1));
    let limit = MAX_DOCUMENT_MIB << 20;
    let documents = [
        of_depth(MAX_DEPTH),
        of_depth(MAX_DEPTH + 1),
        of_depth(100_000),
        of_size(limit),
        of_size(limit + 1),
        of_size(limit + (3 << 20)),
        of_size(9),
    ];
    let lake = Lake::new();
    let loaded =
        lake.insert(lake.request(), [open, &documents.join(between), close].concat()).await;
    let too_deep = "the document is over the depth limit of 32 levels";
    let too_large = "the document is over the size limit of 16 MiB; only its opening is shown";
    let expected = [(2, too_deep), (3, too_deep), (5, too_large), (6, too_large)];
    assert_eq!(loaded.causes(), expected.map(|(line, cause)| format!("{line}: {cause}")));
    assert_eq!(loaded.report.inserted, 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reject_keeps_its_document_to_the_byte() {
    let lake = Lake::new();
    let loaded =
        lake.insert(lake.request(), b"{\"a\":\"x\"}\n{\"a\":\"caf\xe9\"}\n{\"a\": oops\n7\n").await;
    assert_eq!(loaded.rejects[0]["base64"], "eyJhIjoiY2Fm6SJ9");
    assert_eq!(loaded.rejects[1]["document"], "{\"a\": oops");
    assert!(loaded.causes()[1].starts_with("3: not valid JSON"), "{:?}", loaded.causes());
    assert_eq!(loaded.causes()[2], "4: the document is not a JSON object");
    assert_eq!(lake.rows().await, [json!({ "a": "x" })]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reject_from_an_indented_array_is_one_line() {
    let lake = Lake::new();
    let loaded = lake.insert(lake.declaring(r#"{"a": "int"}"#), "[{\r\n\"b\":\n1\r\n}]").await;
    assert_eq!(loaded.rejects[0]["document"], "{ \"b\": 1 }");
}

#[tokio::test(flavor = "multi_thread")]
async fn several_workers_lose_no_row_and_keep_rejects_in_order() {
    let padding = " ".repeat(5_000);
    let document = |n| match n % 500 {
        0 => "{\"n\":1.5}\n".to_owned(),
        _ => format!("{{\"n\":{n},{padding}\"odd\":{}}}\n", n % 2 == 1),
    };
    let input: String = (1..=4_000).map(document).collect();
    for partitions in [&[][..], &["odd"]] {
        let lake = Lake::new();
        let request = partitioned(lake.declaring(r#"{"n": "long", "odd": "boolean"}"#), partitions);
        let loaded = lake.insert(request, &input).await;
        let rejected: Vec<_> =
            loaded.rejects.iter().map(|it| it["line"].as_u64().unwrap()).collect();
        assert_eq!(rejected, Vec::from_iter((500..=4_000).step_by(500)));
        let mut read: Vec<_> =
            lake.rows().await.iter().map(|it| it["n"].as_u64().unwrap()).collect();
        read.sort_unstable();
        assert_eq!(read, Vec::from_iter((1..=4_000).filter(|n| n % 500 != 0)));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_array_that_breaks_off_leaves_no_table_and_no_file() {
    let lake = Lake::new();
    let input = format!("[{}", format!("{{\"n\":1{}}},", " ".repeat(1_000)).repeat(3_000));
    assert!(lake.try_insert(lake.declaring(r#"{"n": "long"}"#), input).await.is_err());
    assert!(lake.stored().await.is_none() && lake.files_on_disk() == 0);
}
