//! A value is stored as it is, or refused.

use rstest::rstest;

use super::*;

pub fn with_value(id: usize, json: &str) -> String {
    record_of("t", format!(r#"{{"id": {id}, "v": {json}}}"#))
}

fn formatted(format: &str) -> Value {
    json!({"type": ["null", "string"], "format": format})
}

#[rstest]
#[case::integers(json!({"type": "integer"}), ["NUMBER(38,0)"; 2], &[
    ("-99999999999999999999999999999999999999", "-99999999999999999999999999999999999999"),
    ("1.5e3", "1500"), ("-0.0", "0"), ("null", "NULL"),
])]
#[case::decimals(json!({"type": "number", "multipleOf": 0.0001}), ["NUMBER(38,4)"; 2], &[
    ("12345678901234567890123.4567", "12345678901234567890123.4567"), ("-5E-4", "-0.0005"),
])]
#[case::floats(json!({"type": ["integer", "number"], "multipleOf": 1e-38}), ["FLOAT"; 2], &[
    ("0.30000000000000004", "0.30000000000000004"), ("0.10000000000000001", "0.1"), ("0", "0"),
])]
#[case::text(json!({"type": "string"}), ["VARCHAR"; 2], &[
    (r#""\\'); DROP TABLE T; -- $$ ? :1""#, r"\'); DROP TABLE T; -- $$ ? :1"),
    (r#""a\n\u0000\\n\ud83e\udd80 ""#, "a\n\0\\n🦀 "), (r#""""#, ""),
])]
#[case::booleans(json!({"type": ["boolean", "null"]}), ["BOOLEAN"; 2], &[("false", "false")])]
#[case::instants(
    json!({"anyOf": [formatted("date-time"), {"type": ["string", "null"]}]}),
    ["TIMESTAMP_NTZ(9)", "TIMESTAMP_NTZ(6)"], &[
    (r#""2026-01-01T01:00:00.123456000+02:00""#, "2025-12-31 23:00:00.123456"),
    (r#""9999-12-31 23:59:59""#, "9999-12-31 23:59:59.000"),
    (r#""2026-01-01T01:00+01""#, "2026-01-01 00:00:00.000"),
    (r#""0001-01-01""#, "0001-01-01 00:00:00.000"),
])]
#[case::dates(formatted("date"), ["DATE"; 2], &[(r#""2026-02-28T00:00:00+00:00""#, "2026-02-28")])]
#[case::times(formatted("time"), ["TIME(9)", "TIME(6)"], &[(r#""23:59:01.5""#, "23:59:01.500"), (r#""22:00""#, "22:00:00")])]
#[case::bytes(formatted("binary"), ["BINARY"; 2], &[(r#""00ff""#, "00FF")])]
#[case::mixed(json!({"type": ["string", "number"]}), ["VARCHAR"; 2], &[("1.10", "1.10"), (r#""x""#, "x")])]
#[case::nested(json!({"type": ["object", "string"]}), ["VARIANT", "VARCHAR"], &[
    (r#"{"a":[12345678901234567890123,"it's \"\\"]}"#, r#"{"a":[12345678901234567890123,"it's \"\\"]}"#),
    (r#""1""#, r#""1""#),
])]
#[case::only_null(json!({"type": ["null"]}), ["VARCHAR"; 2], &[(r#""x""#, "x")])]
#[case::untyped(json!({}), ["VARIANT", "VARCHAR"], &[("true", "true"), ("[1]", "[1]")])]
#[case::json_in_a_string(json!({"type": ["null", "object"]}), ["VARIANT", "VARCHAR"], &[
    (r#"" {\"k\":12345678901234567890123}""#, r#"{"k":12345678901234567890123}"#),
    (r#""7""#, "7"), (r#""not JSON""#, r#""not JSON""#),
])]
#[case::any_json(json!({"type": ["null", "object", "array"]}), ["VARIANT", "VARCHAR"], &[(r#""7""#, r#""7""#)])]
#[tokio::test]
async fn values_arrive_unchanged(
    #[case] property: Value,
    #[case] types: [&str; 2],
    #[case] values: &[(&str, &str)],
    #[values(false, true)] iceberg: bool,
) {
    let account = Account::new(json!({"iceberg_create": iceberg})).await;
    let mut lines = vec![schema(property)];
    lines.extend(values.iter().enumerate().map(|(id, (json, _))| with_value(id, json)));
    account.load(&lines).await.unwrap();
    let expected: Vec<_> = values.iter().map(|(_, stored)| *stored).collect();
    assert_eq!(account.rows("SELECT V FROM D.S.T ORDER BY ID").await, expected);
    let column = &account.rows("DESCRIBE TABLE D.S.T").await[1];
    assert!(column.starts_with(&format!("V|{}", types[usize::from(iceberg)])), "{column}");
}

#[rstest]
#[case("TIMESTAMP_TZ", r#""2026-01-01T01:00:00+02:00""#, "2026-01-01 01:00:00.000 +0200")]
#[case("TIMESTAMP_LTZ", r#""2026-01-01T01:00:00+02:00""#, "2025-12-31 23:00:00.000 +0000")]
#[case("VARCHAR", r#""2026-01-01T01:00:00+02:00""#, "2026-01-01T01:00:00+02:00")]
#[case("VARCHAR(2)", r#""éé""#, "éé")]
#[case("NUMBER(4,2)", "99.990", "99.99")]
#[case("ARRAY", "[1]", "[1]")]
#[tokio::test]
async fn an_existing_column_keeps_its_type(
    #[case] data_type: &str,
    #[case] json: &str,
    #[case] stored: &str,
) {
    let account = Account::new(json!({})).await;
    account.rows(&format!("CREATE TABLE D.S.T (ID INT, V {data_type})")).await;
    account.load(&[schema(formatted("date-time")), with_value(1, json)]).await.unwrap();
    assert_eq!(account.stored().await, [format!("1|{stored}")]);
}

#[rstest]
#[case("NUMBER(38,0)", &["1.5", "1e38", "1e999999999", "1e-999999999"], "would lose digits")]
#[case("NUMBER(4,2)", &["100", "0.001"], "would lose digits")]
#[case("FLOAT", &["9007199254740993", "0.12345678901234567890123", "1e400", "1e-400"], "would lose digits")]
#[case("FLOAT", &["1e99999999999999999999"], "is not a number in range")]
#[case("NUMBER(38,0)", &[r#""1""#], "is text")]
#[case("BOOLEAN", &["1"], "is a number")]
#[case("VARCHAR", &["true"], "is a boolean")]
#[case("ARRAY", &["{}"], "is an object or an array")]
#[case("VARCHAR", &[r#""\ud800""#], "is not Unicode")]
#[case("VARIANT", &[r#"{"a": ["\\", "\ud800"]}"#], "is not Unicode")]
#[case("VARCHAR(2)", &[r#""abc""#], "has a length of 3")]
#[case("VARCHAR NOT NULL", &["null"], "is null")]
#[case("BINARY", &[r#""xyz""#], "is not hexadecimal")]
#[case("TIMESTAMP_NTZ(6)", &[r#""2026-01-01T00:00:00.0000001Z""#], "would lose digits of a second")]
#[case("TIMESTAMP_NTZ", &[r#""2026-01-01T00:00:00.0000000001Z""#], "would lose digits of a second")]
#[case("TIMESTAMP_NTZ", &[
    r#""2026-02-30""#, r#""01-02-03""#, r#""1700000000""#, r#""""#, r#""2016-12-31T23:59:60Z""#,
    r#""9999-12-31T23:00:00-02:00""#,
], "is not a valid date")]
#[case("DATE", &[r#""2026-01-01T10:00:00Z""#], "has a time of day")]
#[case("TIME", &[r#""10:00:00+02:00""#], "has an offset")]
#[tokio::test]
async fn a_value_that_would_change_is_refused(
    #[case] data_type: &str,
    #[case] values: &[&str],
    #[case] cause: &str,
) {
    let account = Account::new(json!({})).await;
    account.rows(&format!("CREATE TABLE D.S.T (ID INT, V {data_type})")).await;
    for json in values {
        let result = account.load(&[text_schema(), with_value(1, json)]).await;
        assert_refused(result, &format!("line 2: `v` {cause}"));
    }
}
