//! Requests to a REST catalog, with a token that is renewed when it expires.

use std::time::Duration;

use iceberg::ErrorKind;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, RequestBuilder, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Mutex;

use crate::insert::catalog::pyiceberg::Properties;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);
/// The second is the specification's own, for an expired token.
const UNAUTHORISED: [u16; 2] = [401, 419];

pub struct Session {
    http: Client,
    pub settings: Properties,
    token: Mutex<Option<String>>,
}

pub struct Reply {
    pub status: StatusCode,
    body: Vec<u8>,
}

/// A request that had no reply.
pub struct Silence {
    pub error: iceberg::Error,
    pub may_have_arrived: bool,
}

impl From<Silence> for iceberg::Error {
    fn from(silence: Silence) -> Self {
        silence.error
    }
}

impl From<iceberg::Error> for Silence {
    fn from(error: iceberg::Error) -> Self {
        Self { error, may_have_arrived: false }
    }
}

impl Session {
    pub fn new(settings: Properties) -> iceberg::Result<Self> {
        let http = Client::builder()
            .user_agent(concat!("cutover/", env!("CARGO_PKG_VERSION")))
            .timeout(REQUEST_TIMEOUT)
            .build()?;
        Ok(Self { http, token: Mutex::new(settings.get("token").cloned()), settings })
    }

    /// `path` is taken as it is, and `names` are escaped and added to it.
    pub fn url(&self, path: &str, names: &[&str]) -> iceberg::Result<Url> {
        let not_a_url = || fault("its `uri` is not a URL");
        let base = self.settings.get("uri").ok_or_else(not_a_url)?.trim_end_matches('/');
        let mut url = Url::parse(&format!("{base}/v1/{path}")).map_err(|_| not_a_url())?;
        url.path_segments_mut().map_err(|()| not_a_url())?.pop_if_empty().extend(names);
        Ok(url)
    }

    /// A GET, or with a body a POST.
    pub async fn send(&self, url: Url, body: Option<&Value>) -> Result<Reply, Silence> {
        let mut token = self.token.lock().await;
        let Some(credential) = self.settings.get("credential") else {
            return self.send_with(token.as_deref(), &url, body).await;
        };
        if token.is_some() {
            let reply = self.send_with(token.as_deref(), &url, body).await?;
            if !reply.is_unauthorised() {
                return Ok(reply);
            }
        }
        *token = Some(self.fetch_token(credential).await?);
        self.send_with(token.as_deref(), &url, body).await
    }

    async fn send_with(
        &self,
        token: Option<&str>,
        url: &Url,
        body: Option<&Value>,
    ) -> Result<Reply, Silence> {
        let mut request = match body {
            Some(body) => self.http.post(url.clone()).json(body),
            None => self.http.get(url.clone()),
        };
        if let Some(token) = token {
            request = request.bearer_auth(token);
        }
        exchange(request.headers(self.headers()?)).await
    }

    fn headers(&self) -> iceberg::Result<HeaderMap> {
        let own = self
            .settings
            .iter()
            .filter_map(|(key, value)| Some((key.strip_prefix("header.")?, value.as_str())));
        let mut headers = HeaderMap::new();
        for (name, value) in
            [("x-iceberg-access-delegation", "vended-credentials")].into_iter().chain(own)
        {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            let (name, mut value) = header
                .ok_or_else(|| fault(format!("`header.{name}` cannot be sent as a header")))?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        Ok(headers)
    }

    /// By OAuth's client credentials flow. `credential` is `ID:SECRET`, or a secret alone.
    async fn fetch_token(&self, credential: &str) -> iceberg::Result<String> {
        let setting = |key: &str| self.settings.get(key).map(String::as_str);
        let (id, secret) = match credential.split_once(':') {
            Some((id, secret)) => (Some(id), secret),
            None => (None, credential),
        };
        let form = [
            ("grant_type", Some("client_credentials")),
            ("client_id", id),
            ("client_secret", Some(secret)),
            ("scope", setting("scope").or(Some("catalog"))),
            ("audience", setting("audience")),
            ("resource", setting("resource")),
        ];
        let request = match setting("oauth2-server-uri") {
            Some(url) => self.http.post(url),
            None => self.http.post(self.url("oauth/tokens", &[])?),
        };
        let reply = exchange(request.headers(self.headers()?).form(&form)).await?;
        let body: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        let token = body["access_token"].as_str().filter(|_| reply.status.is_success());
        // The reply is not quoted, as it may repeat the secret.
        let refusal = || fault(format!("it gave no token for the `credential` ({})", reply.status));
        token.map(str::to_owned).ok_or_else(refusal)
    }
}

async fn exchange(request: RequestBuilder) -> Result<Reply, Silence> {
    let reply = async {
        let response = request.send().await?;
        Ok(Reply { status: response.status(), body: response.bytes().await?.into() })
    };
    reply.await.map_err(|error: reqwest::Error| Silence {
        may_have_arrived: !error.is_connect() && !error.is_builder(),
        error: fault("it did not answer").with_source(error.without_url()),
    })
}

impl Reply {
    fn is_unauthorised(&self) -> bool {
        UNAUTHORISED.contains(&self.status.as_u16())
    }

    pub fn read<T: DeserializeOwned>(&self) -> iceberg::Result<T> {
        if !self.status.is_success() {
            return Err(self.refusal());
        }
        serde_json::from_slice(&self.body).map_err(|error| {
            // The parser's own message may quote a vended secret.
            fault(format!("its answer is not a catalog's, at column {}", error.column()))
        })
    }

    pub fn refusal(&self) -> iceberg::Error {
        let body: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let message = body["error"]["message"].as_str().map(|text| format!(": {text}"));
        let expired = match self.is_unauthorised() {
            true => " (a `token` is renewed only if there is a `credential`)",
            false => "",
        };
        fault(format!("it answered {}{}{expired}", self.status, message.unwrap_or_default()))
    }
}

fn fault(message: impl Into<String>) -> iceberg::Error {
    iceberg::Error::new(ErrorKind::Unexpected, message)
}
