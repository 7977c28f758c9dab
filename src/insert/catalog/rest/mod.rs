//! A catalog that speaks Iceberg's REST protocol.
//!
//! The `iceberg` crate's client cannot send a commit of our own making, takes no vended
//! credentials and renews no token.

mod session;

use async_trait::async_trait;
use iceberg::{NamespaceIdent, TableCreation, TableIdent};
use iceberg_catalog_rest::{
    CreateTableRequest, ListNamespaceResponse, ListTablesResponse, StorageCredential,
};
use reqwest::{StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use self::session::{Session, Silence};
use super::pyiceberg::Properties;
use super::table::{Change, Table, file_io};
use super::{Catalog, Failure, TableName};
use crate::insert::properties::Rules;

/// They only work together, so all three come from one place.
const KEYS: [&str; 3] = ["s3.access-key-id", "s3.secret-access-key", "s3.session-token"];

pub struct Rest(Session);

#[derive(Deserialize)]
struct Config {
    defaults: Option<Properties>,
    overrides: Option<Properties>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Loaded {
    metadata_location: Option<String>,
    metadata: Value,
    config: Option<Properties>,
    storage_credentials: Option<Vec<StorageCredential>>,
}

impl Rest {
    pub async fn open(own: Properties) -> iceberg::Result<Self> {
        let mut session = Session::new(own.clone())?;
        let mut url = session.url("config", &[])?;
        if let Some(warehouse) = own.get("warehouse") {
            url.query_pairs_mut().append_pair("warehouse", warehouse);
        }
        let Config { defaults, overrides } = session.send(url, None).await?.read()?;
        session.settings =
            [defaults, Some(own), overrides].into_iter().flatten().flatten().collect();
        Ok(Self(session))
    }

    /// `/namespaces`, and then `namespace` and `names`.
    fn url(&self, namespace: Option<&NamespaceIdent>, names: &[&str]) -> iceberg::Result<Url> {
        let prefix = self.0.settings.get("prefix").map_or("", |prefix| prefix.trim_matches('/'));
        let namespace = namespace.map(NamespaceIdent::to_url_string);
        self.0.url(prefix, &[&["namespaces"], namespace.as_deref().as_slice(), names].concat())
    }

    fn table_url(&self, TableName(table): &TableName) -> iceberg::Result<Url> {
        self.url(Some(table.namespace()), &["tables", table.name()])
    }

    /// `open` gives a page's items, and the token of the next page.
    async fn list<Page: DeserializeOwned, Item>(
        &self,
        first: Url,
        open: impl Fn(Page) -> (Vec<Item>, Option<String>),
    ) -> iceberg::Result<Vec<Item>> {
        let (mut items, mut url) = (Vec::new(), first.clone());
        loop {
            let (page, token) = open(self.0.send(url, None).await?.read()?);
            items.extend(page);
            let Some(token) = token.filter(|token| !token.is_empty()) else { return Ok(items) };
            url = first.clone();
            url.query_pairs_mut().append_pair("pageToken", &token);
        }
    }

    fn table(&self, name: &TableName, loaded: Loaded) -> iceberg::Result<Table> {
        let io = file_io(self.storage_settings(&loaded));
        Table::new(name, loaded.metadata, Some(loaded.metadata_location.unwrap_or_default()), io)
    }

    /// The user's settings come before the table's, except that vended keys come before both.
    fn storage_settings(&self, loaded: &Loaded) -> Properties {
        let folder = format!("{}/", loaded.metadata["location"].as_str().unwrap_or_default());
        let offered = loaded.storage_credentials.iter().flatten();
        let fitting = offered.filter(|credential| folder.starts_with(&credential.prefix));
        let mut vended = loaded.config.clone().unwrap_or_default();
        if let Some(closest) = fitting.max_by_key(|credential| credential.prefix.len()) {
            overlay(&mut vended, closest.config.clone());
        }
        let mut settings = vended.clone();
        overlay(&mut settings, self.0.settings.clone());
        vended.retain(|key, _| KEYS.contains(&key.as_str()));
        overlay(&mut settings, vended);
        // As PyIceberg does. The crate would put the bucket in the host's name.
        if settings.contains_key("s3.endpoint") {
            let is_virtual = settings.get("s3.force-virtual-addressing");
            let by_path = !is_virtual.is_some_and(|it| it.eq_ignore_ascii_case("true"));
            settings.entry("s3.path-style-access".to_owned()).or_insert(by_path.to_string());
        }
        settings
    }
}

fn overlay(settings: &mut Properties, others: Properties) {
    if others.contains_key(KEYS[0]) {
        settings.retain(|key, _| !KEYS.contains(&key.as_str()));
    }
    settings.extend(others);
}

#[async_trait]
impl Catalog for Rest {
    async fn has_namespace(&self, namespace: &NamespaceIdent) -> iceberg::Result<bool> {
        match self.0.send(self.url(Some(namespace), &[])?, None).await? {
            reply if reply.status == StatusCode::NOT_FOUND => Ok(false),
            reply => reply.read::<Value>().map(|_| true),
        }
    }

    async fn namespaces(
        &self,
        parent: Option<&NamespaceIdent>,
    ) -> iceberg::Result<Vec<NamespaceIdent>> {
        let mut url = self.url(None, &[])?;
        if let Some(parent) = parent {
            url.query_pairs_mut().append_pair("parent", &parent.to_url_string());
        }
        self.list(url, |page: ListNamespaceResponse| (page.namespaces, page.next_page_token)).await
    }

    async fn tables(&self, namespace: &NamespaceIdent) -> iceberg::Result<Vec<TableIdent>> {
        let url = self.url(Some(namespace), &["tables"])?;
        self.list(url, |page: ListTablesResponse| (page.identifiers, page.next_page_token)).await
    }

    async fn create_namespace(&self, namespace: &NamespaceIdent) -> iceberg::Result<()> {
        let body = json!({ "namespace": namespace, "properties": {} });
        self.0.send(self.url(None, &[])?, Some(&body)).await?.read::<Value>().map(drop)
    }

    async fn load(&self, name: &TableName) -> iceberg::Result<Option<Table>> {
        match self.0.send(self.table_url(name)?, None).await? {
            reply if reply.status == StatusCode::NOT_FOUND => Ok(None),
            reply => self.table(name, reply.read()?).map(Some),
        }
    }

    /// A catalog that cannot stage a table makes it at once.
    async fn stage(&self, name: &TableName, table: TableCreation) -> iceberg::Result<Table> {
        let url = self.url(Some(name.0.namespace()), &["tables"])?;
        let mut body = serde_json::to_value(CreateTableRequest {
            name: table.name,
            location: None,
            schema: table.schema,
            partition_spec: table.partition_spec,
            write_order: None,
            stage_create: Some(true),
            properties: table.properties,
        })?;
        let reply = self.0.send(url.clone(), Some(&body)).await?;
        if !matches!(reply.status.as_u16(), 400 | 405 | 406 | 422 | 501) {
            return Ok(Table { metadata_file: None, ..self.table(name, reply.read()?)? });
        }
        body["stage-create"] = json!(false);
        self.table(name, self.0.send(url, Some(&body)).await?.read()?)
    }

    async fn commit(&self, table: &Table, change: &Change, _: &Rules) -> Result<Table, Failure> {
        let url = self.table_url(&table.name).map_err(Failure::Refused)?;
        let reply = match self.0.send(url, Some(&change.as_request(table))).await {
            Ok(reply) => reply,
            Err(Silence { error, may_have_arrived: true }) => {
                return Err(Failure::Unanswered(error));
            }
            Err(Silence { error, .. }) => return Err(Failure::Refused(error)),
        };
        match reply.status {
            StatusCode::CONFLICT => Err(Failure::Conflict),
            status if status.is_client_error() && status != StatusCode::REQUEST_TIMEOUT => {
                Err(Failure::Refused(reply.refusal()))
            }
            _ => (reply.read().and_then(|loaded| self.table(&table.name, loaded)))
                .map(|next| Table { io: table.io.clone(), ..next })
                .map_err(Failure::Unanswered),
        }
    }
}
