//! A table's properties are honoured, or refused before anything is written.

use std::fs::File;

use iceberg::spec::Datum;
use parquet::file::reader::{FileReader, SerializedFileReader};
use rstest::rstest;
use serde_json::json;

use super::*;

async fn lake_with(properties: &[(&str, &str)]) -> Lake {
    let lake = Lake::new();
    lake.insert(lake.declaring(r#"{"n": "long", "s": "string", "b": "binary"}"#), "").await;
    lake.set_properties(properties).await;
    lake
}

#[rstest]
#[case(&[("default", "None")], &[], &[])]
#[case(&[("default", "counts"), ("column.n", "full"), ("column.b", "none")], &[1, 2], &[1])]
#[case(&[("max-inferred-column-defaults", "1"), ("column.b", "counts")], &[1, 3], &[1])]
#[tokio::test(flavor = "multi_thread")]
async fn a_manifest_has_the_metrics_that_the_table_wants(
    #[case] modes: &[(&str, &str)],
    #[case] counted: &[i32],
    #[case] bounded: &[i32],
) {
    let keys: Vec<_> = modes.iter().map(|it| format!("write.metadata.metrics.{}", it.0)).collect();
    let lake =
        lake_with(&Vec::from_iter(keys.iter().zip(modes).map(|(key, it)| (&**key, it.1)))).await;
    lake.insert(lake.request(), r#"{"n": 1, "s": "a", "b": "AA=="}"#).await;
    let file = lake.files().await.remove(0);
    for id in 1..=3 {
        assert_eq!(file.value_counts().contains_key(&id), counted.contains(&id));
        assert_eq!(file.lower_bounds().contains_key(&id), bounded.contains(&id));
        assert_eq!(file.upper_bounds().contains_key(&id), bounded.contains(&id));
    }
}

#[rstest]
#[case("éé", "éé", Some("éé"))]
#[case("éaz", "éa", Some("éb"))]
#[case("a\u{d7ff}z", "a\u{d7ff}", Some("a\u{e000}"))]
#[case("a\u{10ffff}z", "a\u{10ffff}", Some("b"))]
#[case("\u{10ffff}\u{10ffff}z", "\u{10ffff}\u{10ffff}", None)]
#[tokio::test(flavor = "multi_thread")]
async fn truncated_bounds_still_cover_the_value(
    #[case] value: &str,
    #[case] lower: &str,
    #[case] upper: Option<&str>,
) {
    let lake = lake_with(&[("write.metadata.metrics.default", "truncate(2)")]).await;
    lake.insert(lake.request(), json!({ "s": value, "b": "Af8B" }).to_string()).await;
    let file = lake.files().await.remove(0);
    assert_eq!(file.lower_bounds()[&2], Datum::string(lower));
    assert_eq!(file.upper_bounds().get(&2), upper.map(Datum::string).as_ref());
    assert_eq!(file.lower_bounds()[&3], Datum::binary([1, 255]));
    assert_eq!(file.upper_bounds()[&3], Datum::binary([2]));
}

#[rstest]
#[case("write.metadata.metrics.default", "truncate(0)")]
#[case("write.target-file-size-bytes", "1 GB")]
#[case("write.parquet.compression-codec", "brotli")]
#[case("write.location-provider.impl", "com.example.Paths")]
#[case("commit.manifest-merge.enabled", "sometimes")]
#[tokio::test(flavor = "multi_thread")]
async fn a_property_that_cannot_be_honoured_is_refused(#[case] key: &str, #[case] value: &str) {
    let lake = lake_with(&[(key, value)]).await;
    let error = lake.try_insert(lake.request(), "{\"n\":1}").await.err().unwrap();
    assert!(matches!(&error, Error::Usage(it) if it.cause.contains(key)), "{error}");
    assert_eq!(lake.files_on_disk(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn files_have_the_size_and_the_filters_that_the_table_asks_for() {
    let lake = lake_with(&[
        ("write.target-file-size-bytes", "50000"),
        ("write.parquet.bloom-filter-enabled.column.n", "true"),
    ])
    .await;
    let row = |n| json!({ "n": n, "s": uuid::Uuid::new_v4().to_string() });
    lake.insert(lake.request(), lines((0..10_000).map(row))).await;
    let files = lake.files().await;
    assert!(files.len() > 3 && files.iter().all(|file| file.file_size_in_bytes() < 100_000));
    assert_eq!(lake.rows().await.len(), 10_000);
    let first = File::open(files[0].file_path().trim_start_matches("file://")).unwrap();
    let first = SerializedFileReader::new(first).unwrap();
    let columns = first.metadata().row_group(0).columns().iter();
    assert_eq!(
        Vec::from_iter(columns.map(|it| it.bloom_filter_offset().is_some())),
        [true, false, false]
    );
}

#[rstest]
#[case::as_a_new_table_has_it(&[], 3, 11)]
#[case::switched_off(
    &[("commit.manifest-merge.enabled", "FALSE"), ("write.metadata.delete-after-commit.enabled", "false")],
    17, 19
)]
#[tokio::test(flavor = "multi_thread")]
async fn frequent_commits_leave_as_much_as_the_table_says(
    #[case] properties: &[(&str, &str)],
    #[case] manifests: usize,
    #[case] metadata_files: usize,
) {
    let lake = lake_with(properties).await;
    for n in 10..27 {
        lake.insert(lake.request(), json!({ "n": n }).to_string()).await;
    }
    assert_eq!(lake.rows().await, Vec::from_iter((10..27).map(|n| json!({ "n": n }))));
    let table = lake.table().await;
    let list = table.manifest_list_reader(table.metadata().current_snapshot().unwrap());
    assert_eq!(list.load().await.unwrap().entries().len(), manifests);
    assert_eq!(lake.count_in("metadata", ".metadata.json"), metadata_files);
}
