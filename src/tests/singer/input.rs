//! Messages and config files that are untidy or wrong.

use rstest::rstest;

use super::*;

#[tokio::test]
async fn byte_order_marks_and_windows_lines_are_read() {
    let text =
        format!("\u{feff}{}\r\n\r\n \n{}\r\n{}\r\n", text_schema(), record(1, "é"), state(1));
    let utf16 = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for input in [text.into_bytes(), utf16] {
        let account = Account::new(json!({})).await;
        account.load_bytes(input).await.unwrap();
        assert_eq!(account.stored().await, ["1|é"]);
        assert_eq!(account.log.starting_with(&["{"]), [r#"{"at":1}"#]);
    }
}

#[tokio::test]
async fn a_line_that_is_no_message_is_named() {
    let account = Account::new(json!({})).await;
    let cases = [
        (b"INFO syncing".to_vec(), "this is not a Singer message: expected value at column 1"),
        (
            br#"{"type": "RECORD", "stream": "t", "rec"#.to_vec(),
            "this is not a Singer message: EOF",
        ),
        (br#"{"type": "STATE"}"#.to_vec(), "this is not a Singer message: it has no `value`"),
        (br#"{"type": "BATCH"}"#.to_vec(), "`BATCH` messages are not supported"),
        (b"{\"type\": \"caf\xe9\"}".to_vec(), "it cannot be read"),
        (record_of("u", "{}").into(), "a RECORD of `u` comes before its SCHEMA"),
        (
            record_of("t", r#"{"v": 1, "v": 2}"#).into(),
            "this is not a Singer message: in `record`, `v`",
        ),
        (schema_of("u", json!({}), &[]).into(), "the SCHEMA of `u` has no `properties`"),
        (schema_of("u", json!({"a": {}}), &["id"]).into(), "the SCHEMA of `u` has no property for"),
        (
            schema_of("u", json!({"a": {}, "A": {}}), &["a"]).into(),
            "the SCHEMA of `u` has `A` and `a`",
        ),
        (schema_of("u", json!({"": {}}), &[""]).into(), "`` cannot name"),
    ];
    for (line, words) in cases {
        let before = format!("\u{feff}{}\n\n{}\n{}\n", text_schema(), record(1, "a"), state(1));
        let result = account.load_bytes([before.into_bytes(), line].concat()).await;
        assert_bad_usage(result, &format!("line 5: {words}"));
        assert_eq!(account.log.starting_with(&["MERGE", "{"]), [""; 0]);
    }
}

#[rstest]
#[case(record_of("t", r#"{"id": 1, "extra": 0}"#), "`extra` is not in the SCHEMA")]
#[case(record_of("t", r#"{"id": null, "extra": null}"#), "the key `id` is null")]
#[case(" ".repeat((16 << 20) + 1), "it is over 16 MiB")]
#[tokio::test]
async fn a_record_that_has_no_place_is_refused(#[case] line: String, #[case] words: &str) {
    let account = Account::new(json!({})).await;
    assert_refused(account.load(&[text_schema(), line]).await, &format!("line 2: {words}"));
}

#[rstest]
#[case(json!({"data_flattening_max_level": -1}), "`data_flattening_max_level`: invalid value")]
#[case(json!({"validate_records": true}), "support `validate_records`")]
#[case(json!({"iceberg_creat": true}), "support `iceberg_creat`")]
#[case(json!({"iceberg_create": "true"}), "`iceberg_create`: invalid type")]
#[case(json!({"batch_size_rows": 0}), "`batch_size_rows`: invalid value")]
#[case(json!({"schema_mapping": {"a": {}}}), "missing field `target_schema`")]
#[case(json!({"schema_mapping": {"a": {"target_schema": "b", "grant": "c"}}}), "unknown field `grant`")]
#[case(json!({"default_target_schema": "a; b"}), "`default_target_schema`: `a; b` is not a valid name")]
#[case(json!({"default_target_schema": ""}), "add `default_target_schema`")]
#[case(json!({"dbname": null}), "no `dbname`")]
fn a_bad_config_key_is_named(#[case] changes: Value, #[case] words: &str) {
    assert_bad_usage(config(&changes).map(drop), words);
}

#[test]
fn keys_that_change_nothing_stored_are_passed_over() {
    let changes = json!({
        "s3_bucket": "b", "file_format": "s.f", "parallelism": 4, "tap_id": "shop",
        "data_flattening_max_level": 0, "validate_records": false, "batch_wait_limit_seconds": null,
        "transformations": [],
    });
    assert_eq!(config(&changes).err().map(|error| error.to_string()), None);
}
