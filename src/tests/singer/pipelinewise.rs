//! What PipelineWise's target stores, and the configs that it is given.

use rstest::rstest;

use super::values::with_value;
use super::*;

fn object(properties: Value) -> Value {
    json!({"type": ["null", "object"], "properties": properties})
}

fn nested_schema() -> String {
    let inner = object(json!({"n": {"type": "integer"}}));
    schema(object(json!({"city": {"type": "string"}, "in": inner, "free": object(json!({}))})))
}

async fn columns(account: &Account) -> Vec<String> {
    let described = account.rows("DESCRIBE TABLE D.S.T").await;
    described.iter().map(|row| row.split('|').next().unwrap().to_owned()).collect()
}

#[rstest]
#[case(0, "ID V", r#"1|{"city":"Oslo","free":{"k":1},"in":{"n":2}}"#)]
#[case(1, "ID V__CITY V__FREE V__IN", r#"1|Oslo|{"k":1}|{"n":2}"#)]
#[case(9, "ID V__CITY V__FREE V__IN__N", r#"1|Oslo|{"k":1}|2"#)]
#[tokio::test]
async fn objects_are_flattened_to_the_level(
    #[case] levels: u32,
    #[case] names: &str,
    #[case] row: &str,
) {
    let account = Account::new(json!({"data_flattening_max_level": levels})).await;
    let whole = with_value(1, r#"{"city":"Oslo","free":{"k":1},"in":{"n":2}}"#);
    account.load(&[nested_schema(), whole, with_value(2, "null")]).await.unwrap();
    assert_eq!(columns(&account).await.join(" "), names);
    let nulls = format!("2{}", "|NULL".repeat(names.matches(' ').count()));
    assert_eq!(account.rows("SELECT * FROM D.S.T ORDER BY ID").await, [row, &nulls]);
}

#[rstest]
#[case(r#"{"in": {"m": 1}}"#, "`v.in.m` is not in the SCHEMA")]
#[case("[1]", "`v` cannot be flattened: it is not an object")]
#[case(r#"{"city": "a", "city": "b"}"#, "`city` is there twice")]
#[tokio::test]
async fn flattening_drops_no_value(#[case] json: &str, #[case] cause: &str) {
    let account = Account::new(json!({"data_flattening_max_level": 9})).await;
    assert_refused(account.load(&[nested_schema(), with_value(1, json)]).await, cause);
}

#[tokio::test]
async fn a_flattened_name_is_shortened_as_pipelinewise_does_and_is_never_shared() {
    let account = Account::new(json!({"data_flattening_max_level": 9})).await;
    let (long, text) = ("z".repeat(250), json!({"type": "string"}));
    let deep = object(
        json!({"shipping_addressLine2": object(json!({"abcde": object(json!({long: text}))}))}),
    );
    account.load(&[schema(deep)]).await.unwrap();
    assert_eq!(columns(&account).await[1], "V__SAL2__ABC__ZZZ");
    let twins = json!({"id": {"type": "integer"}, "a__b": text, "a": object(json!({"b": text}))});
    let result = account.load(&[schema_of("u", twins, &["id"])]).await;
    assert_bad_usage(result, "`a.b` and `a__b`, which are both the column A__B");
}

#[tokio::test]
async fn an_untyped_string_is_bare_in_a_text_column() {
    let account = Account::new(json!({"iceberg_create": true})).await;
    account.load(&[schema(json!({})), record(1, "plain")]).await.unwrap();
    assert_eq!(account.stored().await, ["1|plain"]);
}

#[rstest]
#[tokio::test]
async fn an_untyped_key_is_spelt_as_the_table_has_it(#[values("a", "\"a\"")] stored: &str) {
    let account = Account::new(json!({})).await;
    let filled = format!("INSERT INTO D.S.T VALUES ('{stored}', 'old')");
    account.rows(&format!("CREATE TABLE D.S.T (ID TEXT, V TEXT); {filled}")).await;
    let schema = schema_of("t", json!({"id": {}, "v": {"type": "string"}}), &["id"]);
    account.load(&[schema, record_of("t", json!({"id": "a", "v": "new"}))]).await.unwrap();
    assert_eq!(account.stored().await, [format!("{stored}|new")]);
}

#[rstest]
#[tokio::test]
async fn keys_of_any_type_stay_apart_and_find_their_rows_again(
    #[values(json!({}), json!({"type": "object"}))] key: Value,
) {
    let account = Account::new(json!({"iceberg_create": true})).await;
    let ids = [json!("a"), json!("\"a\""), json!(1), json!("1")];
    for v in ["old", "new"] {
        let schema = schema_of("t", json!({"id": key, "v": {"type": "string"}}), &["id"]);
        let records = ids.iter().map(|id| record_of("t", json!({"id": id, "v": v})));
        account.load(&Vec::from_iter([schema].into_iter().chain(records))).await.unwrap();
        assert_eq!(account.rows("SELECT V FROM D.S.T").await, [v; 4]);
    }
}

#[tokio::test]
async fn an_object_that_comes_as_text_is_flattened_too() {
    let account = Account::new(json!({"data_flattening_max_level": 1})).await;
    account.load(&[nested_schema(), record(1, r#"{"city": "Oslo"}"#)]).await.unwrap();
    assert_eq!(account.rows("SELECT V__CITY FROM D.S.T").await, ["Oslo"]);
}

#[tokio::test]
async fn an_undeclared_deletion_is_kept_until_the_row_comes_back() {
    let account = Account::new(json!({})).await;
    let deleted = record_of("t", json!({"id": 2, "v": "b", "_sdc_deleted_at": "2026-01-01"}));
    let marks = "SELECT ID, _SDC_DELETED_AT FROM D.S.T ORDER BY ID";
    account.load(&[text_schema(), record(1, "a"), deleted]).await.unwrap();
    assert_eq!(account.rows(marks).await, ["1|NULL", "2|2026-01-01"]);
    account.load(&[text_schema(), record(2, "b")]).await.unwrap();
    assert_eq!(account.rows(marks).await, ["1|NULL", "2|NULL"]);
}

#[tokio::test]
async fn the_keys_that_pipelinewise_generates_and_documents_are_taken() {
    let account = Account::new(json!({
        "aws_endpoint_url": "http://127.0.0.1:1", "data_flattening_max_level": false,
        "default_target_schema_select_permission": "reader",
        "schema_mapping": {"public": {"target_schema": "s", "indices": {"t": ["v"]}}},
    }))
    .await;
    account.rows("CREATE ROLE READER").await;
    account.load(&[text_schema()]).await.unwrap();
    let grants = account.log.starting_with(&["GRANT"]);
    assert_eq!(grants, ["GRANT SELECT ON TABLE D.S.T TO ROLE READER"]);
}
