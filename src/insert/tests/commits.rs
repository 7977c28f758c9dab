//! A load lands whole and once, and is journalled.

use iceberg::spec::{ManifestFile, ManifestListWriter};
use serde_json::json;

use super::*;
use crate::ledger::{Event, Filter};

#[tokio::test(flavor = "multi_thread")]
async fn a_second_run_keeps_the_first_runs_files() {
    let lake = Lake::new();
    lake.insert(lake.request(), "{\"n\":1}").await;
    lake.insert(lake.request(), "{\"n\":2}").await;
    assert_eq!(lake.rows().await, [json!({ "n": 1 }), json!({ "n": 2 })]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_load_id_lands_once_and_only_for_its_own_documents() {
    let lake = Lake::new();
    let first = lake.insert(lake.named("monday"), "{\"n\":1}\noops").await.report;
    lake.insert(lake.named("tuesday"), "{\"n\":2}").await;
    let again = lake.insert(lake.named("monday"), "\u{feff}{\"n\":1}\r\n\r\noops\r\n").await.report;
    assert!(again.already_loaded);
    assert_eq!((again.inserted, again.rejected, again.snapshot), (0, 1, first.snapshot));
    let error = lake.try_insert(lake.named("monday"), "{\"n\":3}").await.err().unwrap();
    assert!(error.to_string().contains("was used for other documents"), "{error}");
    assert_eq!((lake.rows().await.len(), lake.files_on_disk()), (2, 2));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_that_is_overtaken_by_its_twin_inserts_nothing() {
    let lake = Lake::new();
    lake.insert(lake.request(), "{\"n\":0}").await;
    let slow = Load::prepare(lake.named("once"), stdin("{\"n\":1}")).await.unwrap();
    lake.insert(lake.named("once"), "{\"n\":1}").await;
    assert!(lake.run(slow, &()).await.unwrap().report.already_loaded);
    assert_eq!((lake.rows().await.len(), lake.files_on_disk()), (2, 2));
}

#[tokio::test(flavor = "multi_thread")]
async fn rejects_that_cannot_be_kept_stop_the_load() {
    let lake = Lake::new();
    let load = Load::prepare(lake.request(), stdin("{\"n\":1}\noops")).await.unwrap();
    let (journal, mut full) = (lake.journal().await, [0_u8; 4]);
    let error = load.run(&journal, Rejects::new(&mut full[..], "id"), &()).await.unwrap_err();
    assert!(error.to_string().contains("cannot write the rejected rows"), "{error}");
    assert!(lake.stored().await.is_none() && lake.files_on_disk() == 0);
    let entries = journal.ledger.entries(&Filter::default()).await.unwrap();
    let events: Vec<_> = entries.iter().map(|entry| entry.record.event).collect();
    assert_eq!(events, [Event::Intent, Event::Stopped]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_table_whose_partitioning_was_dropped_takes_rows() {
    let lake = Lake::new();
    lake.insert(partitioned(lake.request(), &["n"]), "{\"n\":1}").await;
    let table = lake.table().await;
    let none = iceberg::spec::UnboundPartitionSpec::builder().build();
    let changed = table.metadata().clone().into_builder(None).add_default_partition_spec(none);
    let changed = changed.unwrap().build().unwrap().metadata;
    assert_eq!(changed.default_partition_spec_id(), 1);
    let file = lake.stored().await.unwrap().metadata_file.unwrap();
    std::fs::write(file.trim_start_matches("file://"), json!(changed).to_string()).unwrap();
    lake.insert(lake.request(), "{\"n\":2}").await;
    assert_eq!(lake.rows().await, [json!({ "n": 1 }), json!({ "n": 2 })]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_create_that_accepts_no_row_leaves_no_table() {
    let lake = Lake::new();
    let loaded = lake.insert(lake.declaring(r#"{"n": "long"}"#), "{\"n\":true}").await;
    assert_eq!(loaded.report.rejected, 1);
    assert!(lake.stored().await.is_none());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_load_that_loses_the_race_to_create_writes_for_the_winners_table() {
    let lake = Lake::new();
    let slow = Load::prepare(lake.request(), stdin("{\"b\":\"x\",\"a\":1}\noops")).await.unwrap();
    lake.insert(lake.request(), "{\"a\":0,\"b\":\"y\"}").await;
    let loaded = lake.run(slow, &()).await.unwrap();
    assert_eq!((loaded.report.inserted, loaded.report.rejected, loaded.rejects.len()), (1, 1, 1));
    assert_eq!(lake.rows().await, [json!({ "a": 0, "b": "y" }), json!({ "a": 1, "b": "x" })]);
    assert_eq!(lake.files_on_disk(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rerun_lists_no_reject_twice_and_another_load_lists_its_own() {
    let lake = Lake::new();
    let file = lake.write("rejects.jsonl", "");
    let list = |load_id: &str, documents: &str| {
        let mut input = input::Input::new(stdin(documents), None, Stop::default());
        let chunk = input.next().unwrap();
        let found = chunk.documents().map(|it| rejects::Reject::new(0, &it, "odd"));
        let mut rejects = Rejects::in_file(&file, load_id).unwrap();
        rejects.hold(&Vec::from_iter(found)).and_then(|()| rejects.list()).unwrap();
        std::fs::read_to_string(&file).unwrap()
    };
    let torn = list("one", "[7]") + "{\"line\":";
    std::fs::write(&file, torn).unwrap();
    assert_eq!(list("one", "[7, 7, 8]").lines().count(), 4);
    let listed = list("two", "[7]");
    let lines: Vec<Value> = listed.lines().filter_map(|line| line.parse().ok()).collect();
    let pairs: Vec<_> =
        lines.iter().map(|it| format!("{} {}", it["load_id"], it["document"])).collect();
    assert_eq!(pairs.join(",").replace('"', ""), "one 7,one 7,one 8,two 7");
}

async fn lake_of_format(version: u8) -> Lake {
    let lake = Lake::new();
    lake.insert(lake.declaring(r#"{"n": "long"}"#), "").await;
    let table = lake.stored().await.unwrap();
    let mut json = (*table.json).clone();
    json["format-version"] = json!(version);
    json["next-row-id"] = json!(0);
    std::fs::write(table.metadata_file.unwrap().trim_start_matches("file://"), json.to_string())
        .unwrap();
    lake
}

async fn manifests(table: &Table) -> Vec<ManifestFile> {
    let list = table.manifest_list_reader(table.metadata().current_snapshot().unwrap());
    list.load().await.unwrap().entries().to_vec()
}

#[tokio::test(flavor = "multi_thread")]
async fn counts_that_a_list_of_format_1_has_lost_are_put_back() {
    let lake = lake_of_format(1).await;
    lake.insert(lake.request(), "{\"n\":1}\n{\"n\":2}").await;
    let table = lake.table().await;
    let (snapshot, listed) =
        (table.metadata().current_snapshot().unwrap(), manifests(&table).await);
    let output = table.file_io().new_output(snapshot.manifest_list()).unwrap();
    let mut list =
        ManifestListWriter::v1(output.writer().await.unwrap(), snapshot.snapshot_id(), None);
    let uncounted = |it| ManifestFile { added_files_count: None, added_rows_count: None, ..it };
    list.add_manifests(listed.into_iter().map(uncounted)).unwrap();
    list.close().await.unwrap();
    lake.insert(lake.request(), "{\"n\":3}").await;
    let listed = manifests(&lake.table().await).await;
    let counts: Vec<_> =
        listed.iter().map(|it| (it.added_files_count, it.added_rows_count)).collect();
    assert_eq!(counts, [(Some(1), Some(2)), (Some(1), Some(1))]);
}

#[tokio::test(flavor = "multi_thread")]
async fn each_row_of_format_3_keeps_an_id_of_its_own() {
    let lake = lake_of_format(3).await;
    lake.set_properties(&[("commit.manifest.min-count-to-merge", "2")]).await;
    for _ in 0..3 {
        lake.insert(lake.request(), "{\"n\":1}\n{\"n\":2}").await;
    }
    let table = lake.table().await;
    let first_ids: Vec<_> = manifests(&table).await.iter().map(|it| it.first_row_id).collect();
    assert_eq!((first_ids, table.metadata().next_row_id()), (vec![Some(0), Some(2), Some(4)], 6));
}
