//! ACTIVATE_VERSION, in the orders in which taps send it.

use rstest::rstest;

use super::*;

/// `S` is the SCHEMA, `B` one with a bookmark, `A` an activation and `R` a record of that version.
/// `U` is a record with none, and `K` a state that has a replication key's value for that version.
fn messages(order: &str) -> Vec<String> {
    let message = |word: &str| match word.split_at(1) {
        ("S", _) => text_schema(),
        ("B", _) => text_schema().replacen('{', r#"{"bookmark_properties": ["id"],"#, 1),
        ("A", version) => {
            format!(r#"{{"type": "ACTIVATE_VERSION", "stream": "t", "version": {version}}}"#)
        }
        ("U", _) => record(2, "new"),
        ("K", version) => format!(
            r#"{{"type": "STATE", "value": {{"bookmarks": {{"db-t": {{"version": {version}, "replication_key_value": 1}}}}}}}}"#
        ),
        (_, version) => record(2, "new").replacen('{', &format!(r#"{{"version": {version},"#), 1),
    };
    order.split(' ').map(message).chain([state(1)]).collect()
}

async fn filled(iceberg: bool) -> Account {
    let account = Account::new(json!({"iceberg_create": iceberg})).await;
    account.load(&[text_schema(), record(1, "old")]).await.unwrap();
    account
}

#[rstest]
#[case::at_the_end("S R2 A2")]
#[case::at_the_start("S A2 R2")]
#[case::before_the_schema("A2 S R2")]
#[case::of_an_emptied_source("S A2")]
#[case::of_records_without_versions("S A2 U A2")]
#[case::after_a_state_of_another_version("S K1 R2 A2")]
#[case::twice_for_an_emptied_source("S A2 A2")]
#[case::with_no_schema("A2")]
#[case::at_the_end_of_a_bookmarked_stream("B R2 A2")]
#[tokio::test]
async fn a_replacement_fails_on_iceberg(#[case] order: &str) {
    let account = filled(true).await;
    assert_refused(account.load(&messages(order)).await, "does not replace an Iceberg table");
    assert_eq!(account.stored().await, ["1|old"]);
}

#[rstest]
#[tokio::test]
async fn a_first_load_has_nothing_to_replace(#[values(false, true)] exists: bool) {
    let account = Account::new(json!({"iceberg_create": true, "batch_size_rows": 1})).await;
    if exists {
        account.load(&messages("S")).await.unwrap();
    }
    account.load(&messages("S A1 R1 S A1")).await.unwrap();
    assert_eq!(account.stored().await, ["2|new"]);
}

#[tokio::test]
async fn a_second_version_in_a_first_load_is_a_replacement() {
    let account = Account::new(json!({"iceberg_create": true})).await;
    assert_refused(account.load(&messages("S R1 A1 R2 A2")).await, "line 5: ACTIVATE_VERSION");
}

#[rstest]
#[tokio::test]
async fn an_incremental_tap_may_restate_its_version(
    #[values("B A1 R1", "A1 B R1", "S A1 U", "S A1 S A1 U", "S K1 R1 A1")] order: &str,
) {
    let account = filled(true).await;
    account.load(&messages(order)).await.unwrap();
    assert_eq!(account.stored().await, ["1|old", "2|new"]);
}

#[tokio::test]
async fn a_native_table_keeps_its_rows_with_a_warning() {
    let account = filled(false).await;
    account.load(&messages("S R2 A2")).await.unwrap();
    assert_eq!(account.stored().await, ["1|old", "2|new"]);
    assert_eq!(account.log.starting_with(&["warning: ACTIVATE_VERSION"]).len(), 1);
}

#[tokio::test]
async fn a_stream_with_no_news_and_no_state_is_no_replacement() {
    let account = filled(true).await;
    account.load(&messages("S A2")[..2]).await.unwrap();
    assert_eq!(account.stored().await, ["1|old"]);
}

#[tokio::test]
async fn the_version_of_the_first_load_may_be_activated_again_and_no_other() {
    let account = Account::new(json!({"iceberg_create": true})).await;
    for order in ["S A1 R1", "S A1 R1", "S R1 A1", "S A1"] {
        account.load(&messages(order)).await.unwrap();
    }
    assert_refused(account.load(&messages("S R2 A2")).await, "does not replace an Iceberg table");
}

#[tokio::test]
async fn a_comment_is_not_overwritten_with_a_version() {
    let account = Account::new(json!({"iceberg_create": true})).await;
    account.load(&messages("S")).await.unwrap();
    account.rows("ALTER ICEBERG TABLE D.S.T SET COMMENT = 'the orders'").await;
    account.load(&messages("S A1 R1")).await.unwrap();
    assert!(account.rows("SHOW OBJECTS LIKE 'T' IN SCHEMA D.S").await[0].contains("the orders"));
}
