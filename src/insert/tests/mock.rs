//! A REST catalog of one table on loopback, with OAuth and an S3 bucket that only its keys open.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};

use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::routing::{any, get, post};
use axum::{Json, Router};
use iceberg::spec::{FormatVersion, SortOrder, TableMetadata, TableMetadataBuilder};
use iceberg::{TableRequirement, TableUpdate};
use iceberg_catalog_rest::CreateTableRequest;
use serde_json::{Value, json};

use crate::insert::Place;

const LOCATION: &str = "s3://bucket/db/t";

#[derive(Clone, Copy)]
pub enum Mishap {
    /// The commit lands, and the reply is this.
    After(StatusCode),
    Instead(StatusCode),
}

#[derive(Clone, Copy, Default)]
pub enum Vending {
    InConfig,
    #[default]
    ByPrefix,
}

#[derive(Default)]
pub struct Served {
    url: String,
    pub table: Option<TableMetadata>,
    staged: Option<TableMetadata>,
    pub stages: bool,
    pub mishaps: VecDeque<Mishap>,
    pub vending: Vending,
    /// How many were given out. Only the last is good.
    pub tokens: u32,
    pub uses_per_token: u32,
    uses_left: u32,
    pub objects: HashMap<String, Bytes>,
}

pub struct Mock {
    pub url: String,
    served: Arc<Mutex<Served>>,
}

type Shared = State<Arc<Mutex<Served>>>;
type Answer = Result<Json<Value>, StatusCode>;

impl Mock {
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let served =
            Served { url: url.clone(), stages: true, uses_per_token: 99, ..Served::default() };
        let served = Arc::new(Mutex::new(served));
        let plain = |answer: Value| {
            async move |State(served): Shared, headers: HeaderMap| {
                served.lock().unwrap().admit(&headers).map(|()| Json(answer))
            }
        };
        let routes = Router::new()
            .route("/v1/oauth/tokens", post(token))
            .route("/v1/config", get(plain(json!({ "overrides": { "prefix": "a/b" } }))))
            .route("/v1/a/b/namespaces", post(plain(json!({}))))
            .route("/v1/a/b/namespaces/db", get(plain(json!({}))))
            .route(
                "/v1/a/b/namespaces/db/tables",
                get(plain(json!({ "identifiers": [] }))).post(create),
            )
            .route("/v1/a/b/namespaces/db/tables/t", get(load).post(update))
            .route("/bucket/{*key}", any(object))
            .with_state(served.clone());
        tokio::spawn(axum::serve(listener, routes).into_future());
        Self { url, served }
    }

    /// Its keys for the storage are wrong, so only vended ones work.
    pub fn place(&self) -> Place {
        let settings = [
            ("uri", self.url.as_str()),
            ("credential", "id:right"),
            ("s3.access-key-id", "own"),
            ("s3.secret-access-key", "own"),
            ("s3.disable-ec2-metadata", "true"),
            ("s3.disable-config-load", "true"),
        ];
        Place::Rest("test".to_owned(), settings.map(|(k, v)| (k.to_owned(), v.to_owned())).into())
    }

    pub fn state(&self) -> MutexGuard<'_, Served> {
        self.served.lock().unwrap()
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).map_or("", |value| value.to_str().unwrap())
}

impl Served {
    fn admit(&mut self, headers: &HeaderMap) -> Result<(), StatusCode> {
        let is_current = header(headers, "authorization") == format!("Bearer t{}", self.tokens);
        let left = self.uses_left.checked_sub(1).filter(|_| is_current);
        left.map(|left| self.uses_left = left).ok_or(StatusCode::UNAUTHORIZED)
    }

    fn answer(&self, metadata: &TableMetadata, headers: &HeaderMap) -> Json<Value> {
        let file = self.table.is_some().then_some("s3://bucket/unread.json");
        let config = json!({ "s3.endpoint": self.url, "s3.region": "us-east-1" });
        let mut answer =
            json!({ "metadata-location": file, "metadata": metadata, "config": config });
        let keys = |id| json!({ "s3.access-key-id": id, "s3.secret-access-key": "s", "s3.session-token": "lent" });
        match self.vending {
            _ if header(headers, "x-iceberg-access-delegation") != "vended-credentials" => {}
            Vending::InConfig => {
                let config = answer["config"].as_object_mut().unwrap();
                config.append(keys("vended").as_object_mut().unwrap());
            }
            Vending::ByPrefix => {
                let offers =
                    [("s3://", "wide"), (LOCATION, "vended"), ("s3://bucket/db/other", "other")];
                let offers =
                    offers.map(|(prefix, id)| json!({ "prefix": prefix, "config": keys(id) }));
                answer["storage-credentials"] = json!(offers);
            }
        }
        Json(answer)
    }
}

async fn token(State(served): Shared, form: String) -> Answer {
    if !form.contains("client_id=id&client_secret=right") {
        return Err(StatusCode::UNAUTHORIZED);
    }
    let mut served = served.lock().unwrap();
    (served.tokens, served.uses_left) = (served.tokens + 1, served.uses_per_token);
    Ok(Json(json!({ "access_token": format!("t{}", served.tokens), "token_type": "bearer" })))
}

async fn create(
    State(served): Shared,
    headers: HeaderMap,
    Json(asked): Json<CreateTableRequest>,
) -> Answer {
    let mut served = served.lock().unwrap();
    served.admit(&headers)?;
    let (spec, order) = (asked.partition_spec.unwrap(), SortOrder::unsorted_order());
    let table = TableMetadataBuilder::new(
        asked.schema,
        spec,
        order,
        LOCATION.to_owned(),
        FormatVersion::V2,
        asked.properties,
    );
    let table = table.unwrap().build().unwrap().metadata;
    match asked.stage_create {
        Some(true) if !served.stages => return Err(StatusCode::NOT_ACCEPTABLE),
        Some(true) => served.staged = Some(table.clone()),
        _ => served.table = Some(table.clone()),
    }
    Ok(served.answer(&table, &headers))
}

async fn load(State(served): Shared, headers: HeaderMap) -> Answer {
    let mut served = served.lock().unwrap();
    served.admit(&headers)?;
    Ok(served.answer(served.table.as_ref().ok_or(StatusCode::NOT_FOUND)?, &headers))
}

async fn update(State(served): Shared, headers: HeaderMap, Json(mut asked): Json<Value>) -> Answer {
    let mut served = served.lock().unwrap();
    served.admit(&headers)?;
    let mishap = served.mishaps.pop_front();
    if let Some(Mishap::Instead(status)) = mishap {
        return Err(status);
    }
    let needs: Vec<TableRequirement> =
        serde_json::from_value(asked["requirements"].take()).unwrap();
    needs
        .iter()
        .try_for_each(|it| it.check(served.table.as_ref()))
        .map_err(|_| StatusCode::CONFLICT)?;
    let updates: Vec<TableUpdate> = serde_json::from_value(asked["updates"].take()).unwrap();
    let builder = served.table.clone().or(served.staged.clone()).unwrap().into_builder(None);
    let builder = updates.into_iter().fold(builder, |builder, it| it.apply(builder).unwrap());
    let table = builder.build().unwrap().metadata;
    served.table = Some(table.clone());
    match mishap {
        Some(Mishap::After(status)) => Err(status),
        _ => Ok(served.answer(&table, &HeaderMap::new())),
    }
}

async fn object(
    State(served): Shared,
    method: Method,
    Path(key): Path<String>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Bytes, StatusCode> {
    let has_key = header(&headers, "authorization").contains("Credential=vended/");
    if !has_key || header(&headers, "x-amz-security-token") != "lent" {
        return Err(StatusCode::FORBIDDEN);
    }
    let objects = &mut served.lock().unwrap().objects;
    match method {
        Method::PUT => _ = objects.insert(key, body),
        Method::DELETE => _ = objects.remove(&key),
        _ => return objects.get(&key).cloned().ok_or(StatusCode::NOT_FOUND),
    }
    Ok(Bytes::new())
}
