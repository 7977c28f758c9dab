//! `--evolve`.

use rstest::rstest;
use serde_json::json;

use super::*;
use crate::insert::part::KEPT_MIB;

fn evolving(request: Request) -> Request {
    Request { evolves: true, ..request }
}

#[rstest]
#[case("int", "2147483648", "long")]
#[case("float", "0.123456789012", "double")]
#[case("decimal(3, 1)", r#""1234.5""#, "decimal(38, 1)")]
#[case("list<int>", "[1, 2147483648]", "list<long>")]
#[case("struct<a: int>", r#"{"A": 1, "b": [true], "c": null}"#, "struct<a: int, b: list<boolean>>")]
#[case("list<struct<a: int>>", r#"[{"b": {"c": 1}}]"#, "list<struct<a: int, b: struct<c: long>>>")]
#[case("map<int, struct<a: int>>", r#"{"1": {"b": "x"}}"#, "map<int, struct<a: int, b: string>>")]
#[case("struct<a: int>", r#"{"b": [], "c": {"d": null}}"#, "struct<a: int, b: json, c: json>")]
#[case("json", r#"{"b": 1}"#, "json")]
#[tokio::test(flavor = "multi_thread")]
async fn a_column_grows_in_the_commit_of_its_rows(
    #[case] before: &str,
    #[case] value: &str,
    #[case] after: &str,
) {
    let lake = Lake::new();
    lake.insert(lake.declaring(json!({ "v": before }).to_string()), "").await;
    let report = lake.insert(evolving(lake.request()), format!("{{\"v\": {value}}}")).await.report;
    assert_eq!((report.inserted, lake.columns().await), (1, vec![format!("v {after}")]));
    let metadata = lake.stored().await.unwrap().metadata;
    assert_eq!(metadata.metadata_log().len(), 1);
    assert_eq!(
        metadata.current_snapshot().unwrap().schema_id(),
        Some(metadata.current_schema_id())
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_field_has_no_column_until_it_has_a_value() {
    let lake = Lake::new();
    lake.insert(evolving(lake.request()), r#"{"id": 1, "before": null}"#).await;
    lake.insert(evolving(lake.request()), r#"{"id": 2, "before": null, "x": null}"#).await;
    assert_eq!(lake.columns().await, ["id long"]);
    let loaded = lake.insert(evolving(lake.request()), r#"{"id": 3, "before": {"id": 2}}"#).await;
    assert_eq!(loaded.report.schema_changes, ["added before struct<id: long>"]);
    assert_eq!(lake.rows().await[2], json!({ "id": 3, "before": { "id": 2 } }));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_document_that_is_rejected_anyway_changes_nothing() {
    let lake = Lake::new();
    let request = partitioned(lake.declaring(r#"{"n": "int", "d": "date"}"#), &["d:day"]);
    lake.insert(request, "").await;
    let input = lines([
        json!({ "n": 1.5, "a": 1 }),
        json!({ "n": 1e10, "d": "soon" }),
        json!({ "": 1, "b": 1 }),
        json!({ "d_day": 1 }),
        json!({ "n": 1, "c": 1 }),
    ]);
    let causes = lake.insert(evolving(lake.request()), input).await.causes();
    assert!(causes.len() == 4 && causes[0].starts_with("1: n: this number"), "{causes:?}");
    assert_eq!(lake.columns().await, ["n int", "d date", "c long"]);
}

#[rstest]
#[case::name_of_a_nested_field(&[json!({ "a.b": 1 }), json!({ "x": 1 })], 1)]
#[case::nested_name_of_a_column(&[json!({ "a": { "c": 1 } }), json!({ "x": 1 })], 1)]
#[case::outvoted_by_misfits(&[json!({ "id": "bad", "x": "s" }), json!({ "id": "bad", "x": "s" }), json!({ "x": 1 })], 2)]
#[case::crossed(&[json!({ "x": 1, "y": "s" }), json!({ "x": "s", "y": 1 })], 1)]
#[tokio::test(flavor = "multi_thread")]
async fn a_document_that_cannot_be_taken_holds_no_other_back(
    #[case] documents: &[Value],
    #[case] rejected: u64,
) {
    let lake = Lake::new();
    lake.insert(lake.declaring(r#"{"id": "long", "a": "struct<b: int>", "a.c": "int"}"#), "").await;
    let report = lake.insert(evolving(lake.request()), lines(documents.to_vec())).await.report;
    assert_eq!((report.inserted, report.rejected), (1, rejected));
    assert_eq!(lake.rows().await[0]["x"], 1);
}

#[rstest]
#[tokio::test(flavor = "multi_thread")]
async fn a_field_that_comes_late_in_a_load_costs_no_row(#[values(&[], &["p"])] by: &[&str]) {
    let lake = Lake::new();
    lake.insert(partitioned(lake.declaring(r#"{"n": "long", "p": "int"}"#), by), "").await;
    let row = |n: u64| match n {
        1_500 => json!({ "n": n, "p": 1_u64 << 40 }),
        3_900 => json!({ "n": n, "p": 1, "late": true }),
        _ => json!({ "n": n, "p": n % 2 }),
    };
    let padding = " ".repeat(7_000);
    let input: String = (0..4_000).map(|n| format!("{}{padding}\n", row(n))).collect();
    let report = lake.insert(evolving(lake.request()), input).await.report;
    assert_eq!(report.schema_changes, ["widened p to long", "added late boolean"]);
    let mut rows = lake.rows().await;
    rows.sort_by_key(|row| row["n"].as_u64());
    assert!(report.commits == 1 && rows == Vec::from_iter((0..4_000).map(row)));
}

#[rstest]
#[case::same_change(r#"{"a": 1}"#)]
#[case::another_field(r#"{"b": "x"}"#)]
#[case::another_type(r#"{"a": 1.5}"#)]
#[tokio::test(flavor = "multi_thread")]
async fn two_loads_that_evolve_at_once_mix_up_no_column(#[case] theirs: &str) {
    let lake = Lake::new();
    lake.insert(lake.declaring(r#"{"n": "long"}"#), "").await;
    let slow = Load::prepare(evolving(lake.request()), stdin(r#"{"a": 2}"#)).await.unwrap();
    lake.insert(evolving(lake.request()), theirs).await;
    assert_eq!(lake.run(slow, &()).await.unwrap().report.inserted, 1);
    let rows = lake.rows().await;
    assert!(rows.contains(&theirs.parse().unwrap()) && rows.iter().any(|row| row["a"] == 2.0));
    assert_eq!((rows.len(), lake.files_on_disk()), (2, 2));
}

#[rstest]
#[case::without_a_change("n", true)]
#[case::with_a_clashing_one("a", false)]
#[tokio::test(flavor = "multi_thread")]
async fn a_large_load_that_another_has_evolved_under(#[case] key: &str, #[case] lands: bool) {
    let lake = Lake::new();
    lake.insert(lake.declaring(r#"{"n": "long"}"#), "").await;
    let input = format!("{{\"{key}\": 2{}}}\n", " ".repeat(1 << 19)).repeat(2 * KEPT_MIB + 4);
    let slow = Load::prepare(evolving(lake.request()), stdin(input)).await.unwrap();
    lake.insert(evolving(lake.request()), r#"{"b": 1}"#).await;
    match lake.run(slow, &()).await {
        Ok(_) => assert!(lands && lake.rows().await.len() == 2 * KEPT_MIB + 5),
        Err(error) => {
            assert!(!lands && error.to_string().contains("no row was inserted"), "{error}");
            assert_eq!(lake.files_on_disk(), 1);
        }
    }
    assert_eq!(lake.columns().await, ["n long", "b long"]);
}
