//! `allow_rounding` and `rejects_file`: one value need not stop a sync.

use rstest::rstest;

use super::values::with_value;
use super::*;

async fn with_column(data_type: &str, config: Value) -> Account {
    let account = Account::new(config).await;
    account.rows(&format!("CREATE TABLE D.S.T (ID INT, V {data_type})")).await;
    account
}

#[rstest]
#[case("FLOAT", "0.5", "0.33333333333333333333", "0.3333333333333333")]
#[case("NUMBER(4,2)", "1", "-1.005", "-1.01")]
#[case("NUMBER(4,2)", "1", "9.996", "10.00")]
#[case("NUMBER(4,2)", "1", "0.005", "0.01")]
#[case("NUMBER(4,2)", "1", "-9e-999999999", "0.00")]
#[case(
    "TIMESTAMP_NTZ(3)",
    r#""1969-12-31""#,
    r#""1969-12-31T23:59:59.9999Z""#,
    "1969-12-31 23:59:59.999"
)]
#[tokio::test]
async fn a_value_is_rounded_and_counted_if_that_is_allowed(
    #[case] data_type: &str,
    #[case] exact: &str,
    #[case] json: &str,
    #[case] stored: &str,
) {
    let account = with_column(data_type, json!({"allow_rounding": true})).await;
    account.load(&[text_schema(), with_value(1, json), with_value(2, exact)]).await.unwrap();
    assert_eq!(account.stored().await[0], format!("1|{stored}"));
    let counts = account.log.starting_with(&["D.S.T: values"]);
    assert_eq!(counts, ["D.S.T: values rounded: 1 (1 in V)"]);
}

#[rstest]
#[case("NUMBER(4,2)", with_value(1, "99.995"), "`v` would lose digits")]
#[case("FLOAT", with_value(1, "1e400"), "`v` would lose digits")]
#[case("DATE", with_value(1, r#""2026-01-01T10:00:00Z""#), "`v` has a time of day")]
#[case("FLOAT", record_of("t", r#"{"id": 1.5}"#), "`id` would lose digits")]
#[tokio::test]
async fn rounding_never_changes_a_size_a_day_or_a_key(
    #[case] data_type: &str,
    #[case] line: String,
    #[case] cause: &str,
) {
    let account = with_column(data_type, json!({"allow_rounding": true})).await;
    assert_refused(account.load(&[text_schema(), line]).await, cause);
}

#[tokio::test]
async fn bad_records_are_set_aside_and_the_state_moves_on() {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("rejects.jsonl");
    let account = with_column("VARCHAR(1)", json!({"rejects_file": file})).await;
    let bad = [record(2, "too long"), record_of("t", "{}"), record_of("t", r#"{"id": 4, "w": 1}"#)];
    let lines = [&[text_schema(), record(1, "a")], &bad[..], &[record(5, "b"), state(1)]].concat();
    assert_refused(account.load(&lines).await, "rejects.jsonl: 3; all the others are stored");
    assert_eq!(account.stored().await, ["1|a", "5|b"]);
    assert_eq!(account.log.starting_with(&["{"]), [r#"{"at":1}"#]);
    let listed = std::fs::read_to_string(file).unwrap();
    let listed: Vec<Value> = listed.lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(Vec::from_iter(listed.iter().map(|it| it["document"].as_str().unwrap())), bad);
    assert_eq!((&listed[0]["line"], &listed[0]["stream"]), (&json!(3), &json!("t")));
    account.load(&[text_schema(), record(6, "c")]).await.unwrap();
}

#[tokio::test]
async fn a_rejects_file_that_cannot_be_written_stops_the_run_at_once() {
    let dir = tempfile::tempdir().unwrap();
    let account = Account::new(json!({"rejects_file": dir.path()})).await;
    assert_bad_usage(account.load(&[text_schema()]).await, "give `rejects_file` another path");
}
