//! PyIceberg's settings, and commits through a REST catalog that misbehaves.

use axum::http::StatusCode;
use rstest::rstest;
use serde_json::json;

use super::mock::{Mishap, Mock, Vending};
use super::*;
use crate::insert::catalog::pyiceberg::resolve;

#[test]
fn settings_are_read_as_pyiceberg_reads_them() {
    let yaml = "base: &base {URI: 'http://127.0.0.1:1'}\r\ncatalog:\r\n  Prod:\r\n    <<: *base\r\n    token: old\r\n    s3:\r\n      endpoint: http://127.0.0.1:2\r\n";
    let variables = [
        ("PYICEBERG_CATALOG__PROD__TOKEN", "new"),
        ("PYICEBERG_CATALOG__PROD__S3__ACCESS_KEY_ID", "id"),
    ];
    let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned()));
    let expected = json!({
        "uri": "http://127.0.0.1:1", "token": "new", "s3.endpoint": "http://127.0.0.1:2",
        "s3.access-key-id": "id",
    });
    assert_eq!(json!(resolve("prod", yaml, variables.into_iter()).unwrap()), expected);
}

#[rstest]
#[case(
    "catalog: {a: {uri: x}, b: {uri: SECRET}}",
    "there is no catalog `prod`; add it under `catalog:`, or use a, b"
)]
#[case("catalog: {prod: {type: glue, token: SECRET}}", "is not a REST catalog")]
#[case("catalog: {prod: {uri: 'https://x', rest.sigv4-enabled: true}}", "SigV4")]
#[case("catalog:\n  prod: [SECRET\n", "is not valid YAML")]
fn bad_settings_are_named_and_their_values_are_not(#[case] yaml: &str, #[case] cause: &str) {
    let fault = resolve("prod", yaml, std::iter::empty()).unwrap_err();
    assert!(fault.contains(cause) && !fault.contains("SECRET"), "{fault}");
}

#[rstest]
#[case::lost_reply(vec![Mishap::After(StatusCode::GATEWAY_TIMEOUT)], None)]
#[case::landed_but_called_a_conflict(vec![Mishap::After(StatusCode::CONFLICT)], None)]
#[case::lost_request(vec![Mishap::Instead(StatusCode::BAD_GATEWAY)], None)]
#[case::many_conflicts(vec![Mishap::Instead(StatusCode::CONFLICT); 5], None)]
#[case::down(vec![Mishap::Instead(StatusCode::INTERNAL_SERVER_ERROR); 9], Some("It may have landed"))]
#[case::forbidden(vec![Mishap::Instead(StatusCode::FORBIDDEN); 9], Some("no row was inserted"))]
#[tokio::test(flavor = "multi_thread")]
#[ignore = "slow"]
async fn a_commit_lands_once_or_is_not_claimed(
    #[case] mishaps: Vec<Mishap>,
    #[case] refusal: Option<&str>,
    #[values(0, 1)] earlier_loads: usize,
) {
    let (lake, mock) = (Lake::new(), Mock::start().await);
    let request = || Request { place: mock.place(), ..lake.request() };
    if earlier_loads > 0 {
        lake.insert(request(), "{\"n\":1}").await;
    }
    mock.state().mishaps = mishaps.into();
    match lake.try_insert(request(), "{\"n\":2}").await {
        Ok(loaded) => assert!(refusal.is_none() && loaded.report.inserted == 1),
        Err(error) => assert!(error.to_string().contains(refusal.unwrap()), "{error}"),
    }
    let snapshots = earlier_loads + usize::from(refusal.is_none());
    let table = mock.state().table.clone();
    assert_eq!(table.map(|it| it.snapshots().len()), Some(snapshots).filter(|count| *count > 0));
}

#[rstest]
#[tokio::test(flavor = "multi_thread")]
async fn vended_credentials_reach_the_storage_and_an_expired_token_is_renewed(
    #[values(Vending::InConfig, Vending::ByPrefix)] vending: Vending,
) {
    let (lake, mock) = (Lake::new(), Mock::start().await);
    (mock.state().vending, mock.state().uses_per_token) = (vending, 2);
    let request = || Request { place: mock.place(), evolves: true, ..lake.request() };
    lake.insert(request(), "{\"n\":1}").await;
    let tokens = mock.state().tokens;
    lake.insert(request(), "{\"n\":2,\"more\":{}}").await;
    let state = mock.state();
    assert!(state.tokens > tokens + 1);
    assert_eq!(state.objects.keys().filter(|key| key.ends_with(".parquet")).count(), 2);
    let table = state.table.as_ref().unwrap();
    assert_eq!(design::Design::of(table).json_fields, [2].into());
    assert_eq!(
        table.current_snapshot().unwrap().summary().additional_properties["total-records"],
        "2"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_that_cannot_be_renewed_is_named_and_not_quoted() {
    let (lake, mock) = (Lake::new(), Mock::start().await);
    for (key, value, cause) in [
        ("token", "SECRET", "renewed only if there is a `credential`"),
        ("credential", "id:SECRET", "gave no token for the `credential`"),
    ] {
        let settings = [("uri", mock.url.as_str()), (key, value)];
        let settings = settings.map(|(key, value)| (key.to_owned(), value.to_owned()));
        let request =
            Request { place: Place::Rest("test".to_owned(), settings.into()), ..lake.request() };
        let error = lake.try_insert(request, "{\"n\":1}").await.err().unwrap().to_string();
        assert!(error.contains(cause) && !error.contains("SECRET"), "{error}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_catalog_that_cannot_stage_a_table_makes_it_first() {
    let (lake, mock) = (Lake::new(), Mock::start().await);
    mock.state().stages = false;
    let request = Request {
        place: mock.place(),
        ..lake.declaring(r#"{"s": "struct<a: int>", "j": "json"}"#)
    };
    lake.insert(request, "{\"j\":1}").await;
    let table = mock.state().table.clone().unwrap();
    assert_eq!((table.snapshots().len(), design::Design::of(&table).json_fields), (1, [2].into()));
}
