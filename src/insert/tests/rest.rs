//! PyIceberg's settings, and commits through a REST catalog that misbehaves.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use iceberg::spec::TableMetadata;
use iceberg::{TableRequirement, TableUpdate};
use rstest::rstest;
use serde_json::json;

use super::*;
use crate::insert::catalog::pyiceberg::resolve;
use crate::insert::commit::{self, Stamp};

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
        "s3.access-key-id": "id", "s3.path-style-access": "true",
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

#[derive(Clone, Copy)]
enum Mishap {
    /// The commit lands, and the reply is this.
    After(StatusCode),
    Instead(StatusCode),
}

struct Served {
    metadata: TableMetadata,
    mishaps: VecDeque<Mishap>,
}

type Shared = State<Arc<Mutex<Served>>>;

async fn load(State(served): Shared) -> Json<Value> {
    let metadata = &served.lock().unwrap().metadata;
    Json(json!({ "metadata-location": "file:///unread.json", "metadata": metadata }))
}

async fn update(shared: Shared, Json(mut asked): Json<Value>) -> Result<Json<Value>, StatusCode> {
    {
        let mut served = shared.lock().unwrap();
        let mishap = served.mishaps.pop_front();
        if let Some(Mishap::Instead(status)) = mishap {
            return Err(status);
        }
        let needs: Vec<TableRequirement> =
            serde_json::from_value(asked["requirements"].take()).unwrap();
        needs
            .iter()
            .try_for_each(|it| it.check(Some(&served.metadata)))
            .map_err(|_| StatusCode::CONFLICT)?;
        let updates: Vec<TableUpdate> = serde_json::from_value(asked["updates"].take()).unwrap();
        let builder = served.metadata.clone().into_builder(None);
        let builder = updates.into_iter().fold(builder, |builder, it| it.apply(builder).unwrap());
        served.metadata = builder.build().unwrap().metadata;
        if let Some(Mishap::After(status)) = mishap {
            return Err(status);
        }
    }
    Ok(load(shared).await)
}

#[rstest]
#[case::lost_reply(vec![Mishap::After(StatusCode::GATEWAY_TIMEOUT)], true)]
#[case::landed_but_called_a_conflict(vec![Mishap::After(StatusCode::CONFLICT)], true)]
#[case::lost_request(vec![Mishap::Instead(StatusCode::BAD_GATEWAY)], true)]
#[case::more_conflicts_than_the_crate_bears(vec![Mishap::Instead(StatusCode::CONFLICT); 5], true)]
#[case::down(vec![Mishap::Instead(StatusCode::INTERNAL_SERVER_ERROR); 9], false)]
#[tokio::test(flavor = "multi_thread")]
async fn a_commit_lands_once_or_is_not_claimed(#[case] mishaps: Vec<Mishap>, #[case] lands: bool) {
    let lake = Lake::new();
    lake.insert(lake.request(), "{\"n\":1}").await;
    let (table, files) = (lake.table().await, lake.files().await);
    let served = Served { metadata: table.metadata().clone(), mishaps: mishaps.into() };
    let served = Arc::new(Mutex::new(served));
    let routes = Router::new()
        .route("/v1/config", get(async || Json(json!({ "defaults": {}, "overrides": {} }))))
        .route("/v1/namespaces/db/tables/t", get(load).post(update))
        .with_state(served.clone());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let settings = [("uri".to_owned(), format!("http://{}", listener.local_addr().unwrap()))];
    tokio::spawn(axum::serve(listener, routes).into_future());
    let catalog = catalog::open_rest("test", settings.into()).await.unwrap();
    let (load_id, run) = ("second".to_owned(), uuid::Uuid::new_v4());
    let stamp = Stamp { load_id, run, input: String::new(), rejected: 0 };
    match commit::append(&*catalog, &table, &files, &stamp).await {
        Ok(landed) => assert!(lands && landed.stamp.run == run),
        Err(error) => assert!(!lands && error.to_string().contains("--load-id second"), "{error}"),
    }
    assert_eq!(served.lock().unwrap().metadata.snapshots().len(), 1 + usize::from(lands));
}
