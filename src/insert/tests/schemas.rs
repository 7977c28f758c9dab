//! New tables: their columns, their partitioning, and what is refused before one is made.

use rstest::rstest;
use serde_json::json;

use super::*;
use crate::insert::files::Encoding;

/// Each as `NAME TYPE`, with `!` after a required one.
async fn columns(request: Request, input: String) -> Vec<String> {
    let preview = Load::prepare(request, stdin(input)).await.unwrap().preview().unwrap();
    let mark = |nullable| if nullable { "" } else { "!" };
    let columns = preview.schema.iter();
    columns.map(|it| format!("{} {}{}", it.column_name, it.data_type, mark(it.nullable))).collect()
}

#[rstest]
#[case(&["1", "2"], "long")]
#[case(&["1", "2", "2.5"], "double")]
#[case(&["1.0"], "double")]
#[case(&["18446744073709551616"], "decimal(38, 0)")]
#[case(&["0.5", "9007199254740993"], "decimal(38, 1)")]
#[case(&["1", "2", r#""n/a""#], "long")]
#[case(&["null", "true"], "boolean")]
#[case(&["null"], "string")]
#[case(&[r#""2027-01-09""#], "date")]
#[case(&[r#""2027-01-09""#, r#""soon""#], "string")]
#[case(&[r#""2027-01-09T22:00:00""#], "timestamp")]
#[case(&[r#""2027-01-09T22:00:00Z""#], "timestamptz")]
#[case(&[r#""2027-01-09T22:00:00.123456789Z""#], "string")]
#[case(&["[]"], "list<string>")]
#[case(&["{}"], "map<string, string>")]
#[case(&[r#"{"tag": 1}"#, r#"{"Tag": 1}"#], "json")]
#[case(&[r#"{"": 1}"#], "json")]
#[case(&[r#"{"a": 1}"#, "[1]"], "json")]
#[case(&[r#"{"a": [1]}"#, r#"{"a": ["x"]}"#], "json")]
#[case(&[r#"{"id": 1, "p": {"a": 1}}"#, r#"{"id": 2, "p": "a"}"#], "struct<id: long, p: json>")]
#[case(&[r#"[{"a": 1}, {"a": true}]"#], "list<json>")]
#[case(&[r#"{"a": {"b": 1}, "a.b": 2}"#], "struct<a: json, `a.b`: long>")]
#[case(&[r#"{"z": [1]}"#, r#"{"a b": null, "z": [0.5]}"#], "struct<z: list<double>, `a b`: string>")]
#[tokio::test(flavor = "multi_thread")]
async fn a_type_is_inferred_from_many_rows(#[case] values: &[&str], #[case] kind: &str) {
    let lake = Lake::new();
    let input = values.iter().map(|value| format!("{{\"v\": {value}}}\n")).collect();
    assert_eq!(columns(lake.request(), input).await, [format!("v {kind}")]);
    let declared = lake.declaring(json!({ "v": kind }).to_string());
    assert_eq!(columns(declared, String::new()).await, [format!("v {kind}")]);
}

fn object_of(keys: std::ops::Range<u32>) -> Value {
    keys.map(|key| (format!("k{key}"), json!(1))).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn an_object_is_json_if_its_keys_vary_and_not_for_one_stray() {
    let row = |n| {
        let steady = if n == 0 { json!("n/a") } else { json!({ "a": 1 }) };
        json!({ "free": object_of(n..n + 2), "steady": steady })
    };
    let found = columns(Lake::new().request(), lines((0..20).map(row))).await;
    assert_eq!(found, ["free json", "steady struct<a: long>"]);
}

#[rstest]
#[case::twins(json!({ "ID": 2, "id": 3 }), 1)]
#[case::empty_key(json!({ "": 2 }), 1)]
#[case::too_many_keys(object_of(0..2_000), 1)]
#[case::too_many_inner_keys(json!({ "v": object_of(0..2_000) }), 0)]
#[case::inner_twins(json!({ "v": { "a": 1, "A": 2 } }), 0)]
#[tokio::test(flavor = "multi_thread")]
async fn one_odd_document_does_not_stop_a_create(#[case] odd: Value, #[case] rejected: u64) {
    let lake = Lake::new();
    let input = lines([odd, json!({ "id": 1 }), json!({ "id": 2 })]);
    let report = lake.insert(lake.request(), input).await.report;
    assert_eq!((report.inserted, report.rejected), (3 - rejected, rejected));
    assert!(lake.columns().await.contains(&"id long".to_owned()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_json_column_keeps_any_value_as_it_was_written_in_later_loads_too() {
    let lake = Lake::new();
    lake.insert(lake.declaring(r#"{"s": "struct<l: list<JSON>>", "j": "json"}"#), "").await;
    let values = [r#""a\u00e9""#, "1.10", "[1, null]", "true", r#"{"k": 1, "k": 1e999}"#];
    let input = values.map(|value| format!("{{\"j\": {value} , \"s\": {{\"l\": [{value}]}}}}\n"));
    let loaded =
        lake.insert(lake.request(), input.concat() + "{\"j\": [oops]}\n{\"j\": null}").await;
    assert_eq!(loaded.rejects.len(), 1);
    let rows = lake.rows().await;
    let expected = values.map(|value| json!({ "j": value, "s": { "l": [value] } }));
    assert!(
        rows.len() == 6 && rows.contains(&json!({})) && expected.iter().all(|it| rows.contains(it)),
        "{rows:?}"
    );
}

#[rstest]
#[case::flat("\u{feff}{\r\n \"z\": \"BIGINT\",\r\n\r\n \"a\": \"Numeric(9,2)\"\r\n}\r\n", "")]
#[case::flat_documents(r#"{"z": "long"} {"a": "decimal(9, 2)"}"#, "")]
#[case::descriptors(
    r#"{"columnName": "z", "dataType": "long", "nullable": false}
       {"columnName": "a", "dataType": "decimal(9, 2)", "nullable": true}"#,
    "!"
)]
#[case::array(
    r#"[{"COLUMNNAME": "z", "datatype": "LONG"}, {"columnName": "a", "dataType": "number(9,2)"}]"#,
    ""
)]
#[tokio::test(flavor = "multi_thread")]
async fn either_form_of_schema_keeps_its_order(#[case] schema: &str, #[case] mark: &str) {
    let lake = Lake::new();
    let expected = [format!("z long{mark}"), "a decimal(9, 2)".to_owned()];
    assert_eq!(columns(lake.declaring(schema), String::new()).await, expected);
}

#[rstest]
#[case(r#"{"a": "lnog"}"#, "column `a`: `lnog` is not a type")]
#[case(r#"{"a": "decimal(39, 0)"}"#, "is not a type")]
#[case(r#"{"a": "timestamp(9)"}"#, "is not a type")]
#[case(r#"{"a": "int", "a": "long"}"#, "duplicate entry")]
#[case(r#"{"a": "struct<x: int, X: int>"}"#, "`x` and `X` are one name but for case")]
#[case(r#"{"columnName": "a"}"#, "column `a` has no type name")]
#[case(r#"{"columnName": "a", "dataType": "int", "nullable": "no"}"#, "takes true or false")]
#[case(r#"{"columnName": "a", "dataType": "int", "required": true}"#, "`required` has no meaning")]
#[case("", "it would have no column")]
#[tokio::test(flavor = "multi_thread")]
async fn a_bad_schema_is_refused(#[case] schema: &str, #[case] cause: &str) {
    let lake = Lake::new();
    let refusal = lake.refusal(lake.declaring(schema), "").await;
    assert!(refusal.contains(cause) && refusal.contains("schema.json"), "{refusal}");
}

#[rstest]
#[case("\n", &[], "no document has a field")]
#[case("a,b\n1,2", &[], "line 1: the document is not a JSON object")]
#[case(r#"{"n": 1}"#, &["n:month"], "its type is long; use identity, bucket, another column")]
#[case(r#"{"d": "2027-01-09"}"#, &["d:hour"], "its type is date")]
#[case(r#"{"d": "2027-01-09"}"#, &["d:year", "d:day"], "partitioned in such a way already")]
#[case(r#"{"l": [1]}"#, &["l.element"], "there is no such column; choose from l")]
#[tokio::test(flavor = "multi_thread")]
async fn a_table_that_cannot_be_made_is_refused_first(
    #[case] input: &str,
    #[case] partitions: &[&str],
    #[case] cause: &str,
) {
    let lake = Lake::new();
    let refusal = lake.refusal(partitioned(lake.request(), partitions), input).await;
    assert!(refusal.contains(cause), "{refusal}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_uuid_is_partitioned_only_by_bucket() {
    let lake = Lake::new();
    let refusal = lake.refusal(partitioned(lake.declaring(r#"{"u": "uuid"}"#), &["u"]), "").await;
    assert!(refusal.contains("its type is uuid; use bucket, another column"), "{refusal}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_name_cannot_lead_out_of_the_lake() {
    let lake = Lake::new();
    let request = Request { table: "db./tmp/t".parse().unwrap(), ..lake.request() };
    assert!(lake.refusal(request, "{\"a\":1}").await.contains("its name becomes a path"));
    assert!("db.../t".parse::<TableName>().is_err());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lake_is_not_made_where_readers_cannot_follow() {
    let lake = Lake::new();
    let request = Request { place: Place::Lake(lake.0.path().join("lake/#1")), ..lake.request() };
    assert!(lake.refusal(request, "{\"a\":1}").await.contains("a path with no # or ?"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_copied_lake_does_not_write_into_the_original() {
    let (lake, copy) = (Lake::new(), tempfile::tempdir().unwrap());
    lake.insert(lake.request(), "{\"a\":1}").await;
    std::fs::copy(lake.0.path().join("lake/catalog.db"), copy.path().join("catalog.db")).unwrap();
    let request = Request { place: Place::Lake(copy.path().to_owned()), ..lake.request() };
    let error = lake.try_insert(request, "{\"a\":2}").await.err().unwrap();
    assert!(error.to_string().contains("is a copy, and the files of db.t are in"), "{error}");
    assert_eq!(lake.files_on_disk(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_existing_table_keeps_its_own_design() {
    let lake = Lake::new();
    let request = partitioned(lake.declaring(r#"{"n": "double", "never": "date"}"#), &["n"]);
    lake.insert(Request { codec: Some(Codec::Zstd), ..request }, "").await;
    let other = partitioned(lake.declaring(r#"{"n": "long"}"#), &["n:bucket"]);
    lake.insert(other, "{\"n\": 1}\n{\"n\": 2.5}").await;
    assert_eq!(lake.rows().await, [json!({ "n": 1.0 }), json!({ "n": 2.5 })]);
    let table = lake.table().await;
    assert!(table.metadata().current_schema().field_by_name("never").is_some());
    assert_eq!(lake.files().await.len(), 2);
    let encoding = Encoding::choose(None, None, Properties(table.metadata().properties())).unwrap();
    assert_eq!(encoding.codec, Codec::Zstd);
}
