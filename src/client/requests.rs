//! Reaching the API server, with a deadline on every call.

use std::{path::Path, time::Duration};

use http::header::RETRY_AFTER;
use kube::{
    Client, Config,
    api::{GetParams, ListParams},
    client::Body,
    config::{KubeConfigOptions, Kubeconfig},
    core::{Request, Status},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use crate::text::with_causes;

pub const DEADLINE: Duration = Duration::from_secs(15);
const MAX_READ_ATTEMPTS: u32 = 5;
/// For all the attempts of one read together.
const MAX_THROTTLED_WAIT: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
#[error("cannot load a kubeconfig or service account: {0}")]
pub struct ConnectError(String);

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("{} (HTTP {})", .0.message, .0.code)]
    Refused(Box<Status>),
    #[error("the API server did not answer in time")]
    TimedOut,
    #[error("cannot reach the API server: {0}")]
    Unreachable(String),
    #[error("cannot read the API server's answer: {0}")]
    Unreadable(#[from] serde_json::Error),
    #[error("cannot build the request: {0}")]
    Unsendable(#[from] kube::core::request::Error),
}

impl CallError {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused(status) => Some(status.code),
            _ => None,
        }
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    /// Whether it is about the server's state, so that any other request might fare the same.
    pub fn is_outage(&self) -> bool {
        match self {
            Self::Refused(status) => status.code == 429 || status.code >= 500,
            Self::TimedOut | Self::Unreachable(_) => true,
            Self::Unreadable(_) | Self::Unsendable(_) => false,
        }
    }

    /// How long the server asked to be left alone.
    pub fn retry_after(&self) -> Duration {
        let Self::Refused(status) = self else { return Duration::ZERO };
        let seconds = status.details.as_ref().map_or(0, |details| details.retry_after_seconds);
        Duration::from_secs(seconds.into())
    }
}

impl From<kube::Error> for CallError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Refused(status),
            kube::Error::SerdeError(error) => Self::Unreadable(error),
            other => Self::Unreachable(with_causes(&other)),
        }
    }
}

/// Builds a client as kubectl would. It makes no request.
pub async fn connect(
    kubeconfig: Option<&Path>,
    context: Option<&str>,
) -> Result<Client, ConnectError> {
    fn failed(error: impl std::error::Error) -> ConnectError {
        ConnectError(with_causes(&error))
    }
    let options = KubeConfigOptions { context: context.map(str::to_owned), ..Default::default() };
    let mut config = match (kubeconfig, context) {
        (Some(path), _) => {
            let file = Kubeconfig::read_from(path).map_err(failed)?;
            Config::from_custom_kubeconfig(file, &options).await.map_err(failed)?
        }
        (None, Some(_)) => Config::from_kubeconfig(&options).await.map_err(failed)?,
        (None, None) => Config::infer().await.map_err(failed)?,
    };
    // Callers back off by themselves, and a write is planned afresh before it is sent again.
    config.default_retry = false;
    Client::try_from(config).map_err(failed)
}

/// Gives a call to the API server its deadline.
pub async fn timely<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, CallError> {
    Ok(tokio::time::timeout(DEADLINE, call).await.map_err(|_| CallError::TimedOut)??)
}

/// Sends a request once, and returns the answer's text.
///
/// kube's `request_text` drops the headers, and an API server that sheds load answers in plain text
/// and says only there how long to wait.
pub async fn call(client: &Client, request: http::Request<Vec<u8>>) -> Result<String, CallError> {
    let exchange = async {
        let (head, body) = client.send(request.map(Body::from)).await?.into_parts();
        Ok((head, body.collect_bytes().await?))
    };
    let (head, body) = timely(exchange).await?;
    let text = String::from_utf8_lossy(&body).into_owned();
    if head.status.is_success() {
        return Ok(text);
    }
    let mut status =
        serde_json::from_str(&text).unwrap_or_else(|_| Status::failure(text.trim(), ""));
    status.code = head.status.as_u16();
    let header = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok());
    if let Some(seconds) = header.and_then(|text| text.parse().ok()) {
        let none = serde_json::from_str("{}")?;
        status.details.get_or_insert(none).retry_after_seconds = seconds;
    }
    Err(CallError::Refused(status.boxed()))
}

/// Sends a request that changes nothing, and again after a 429, no sooner than the server asks.
///
/// kube's own retries would also repeat a 503, and so wait for each aggregated API that is down.
pub async fn read(client: &Client, request: http::Request<Vec<u8>>) -> Result<String, CallError> {
    let mut waited = Duration::ZERO;
    for _ in 1..MAX_READ_ATTEMPTS {
        let error = match call(client, request.clone()).await {
            Err(error) if error.code() == Some(429) => error,
            answer => return answer,
        };
        let wait = error.retry_after().max(Duration::from_secs(1));
        waited += wait;
        if waited > MAX_THROTTLED_WAIT {
            return Err(error);
        }
        tokio::time::sleep(wait).await;
    }
    call(client, request).await
}

/// The objects of one kind, or those of them that a namespace and selectors pick.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Collection {
    pub api_version: String,
    pub plural: String,
    pub namespace: Option<String>,
    pub labels: Option<String>,
    pub fields: Option<String>,
    pub metadata_only: bool,
    /// Objects in one response. With their size, this bounds memory.
    pub page_size: u32,
    /// Lists come whole from the server's cache, which may be a moment behind.
    pub from_cache: bool,
}

impl Collection {
    pub fn new(api_version: &str, plural: &str) -> Self {
        Self {
            api_version: api_version.to_owned(),
            plural: plural.to_owned(),
            namespace: None,
            labels: None,
            fields: None,
            metadata_only: false,
            page_size: 250,
            from_cache: false,
        }
    }

    pub fn within(self, namespace: Option<&str>) -> Self {
        Self { namespace: namespace.map(str::to_owned), ..self }
    }

    /// `selector` is a label selector of our own, never a user's text.
    pub fn labelled(self, selector: &str) -> Self {
        Self { labels: Some(selector.to_owned()), ..self }
    }

    pub fn named(self, name: &'static str) -> Self {
        Self { fields: Some(format!("metadata.name={name}")), ..self }
    }

    pub fn metadata_only(self) -> Self {
        Self { metadata_only: true, ..self }
    }

    pub fn in_pages_of(self, page_size: u32) -> Self {
        Self { page_size, ..self }
    }

    pub fn request(&self) -> Request {
        let scope = self.namespace.as_deref().map(|name| format!("/namespaces/{}", segment(name)));
        let root = api_root(&self.api_version);
        Request::new(format!("{root}{}/{}", scope.unwrap_or_default(), segment(&self.plural)))
    }

    /// Nothing if the object, or its kind, does not exist.
    pub async fn get<T: DeserializeOwned>(
        &self,
        client: &Client,
        name: &str,
    ) -> Result<Option<T>, CallError> {
        let request = self.request().get(&segment(name), &GetParams::default())?;
        found(read(client, request).await)
    }

    /// A subresource of an object. `path` is of our own, never a user's text.
    pub(crate) async fn get_below<T: DeserializeOwned>(
        &self,
        client: &Client,
        name: &str,
        path: &str,
    ) -> Result<Option<T>, CallError> {
        let url = format!("{}/{}/{path}", self.request().url_path, segment(name));
        let request = http::Request::get(url).body(Vec::new());
        let request = request.map_err(kube::core::request::Error::BuildRequest)?;
        found(read(client, request).await)
    }

    /// Visits every object, a page at a time, and returns the list's resource version.
    /// The objects of Kubernetes' own kinds come without `apiVersion` and `kind`.
    pub async fn list(
        &self,
        client: &Client,
        mut visit: impl FnMut(&RawValue) -> serde_json::Result<()>,
    ) -> Result<String, CallError> {
        let mut params = if self.from_cache {
            ListParams::default().match_any()
        } else {
            ListParams::default().limit(self.page_size)
        };
        params.label_selector = self.labels.clone();
        params.field_selector = self.fields.clone();
        loop {
            let request = if self.metadata_only {
                self.request().list_metadata(&params)?
            } else {
                self.request().list(&params)?
            };
            let text = read(client, request).await?;
            let page: Page = serde_json::from_str(&text)?;
            page.items.into_iter().flatten().try_for_each(&mut visit)?;
            if page.metadata.r#continue.is_empty() {
                return Ok(page.metadata.resource_version);
            }
            params.continue_token = Some(page.metadata.r#continue);
        }
    }
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: Position,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

/// Where a list or a watch goes on from.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Position {
    pub resource_version: String,
    r#continue: String,
}

/// The discovery document of all API groups.
pub async fn api_groups<T: DeserializeOwned>(client: &Client) -> Result<T, CallError> {
    let request = http::Request::get("/apis").body(Vec::new());
    let request = request.map_err(kube::core::request::Error::BuildRequest)?;
    Ok(serde_json::from_str(&read(client, request).await?)?)
}

/// The discovery document of an API group (`apps`), or nothing if it is not served.
pub async fn api_group<T: DeserializeOwned>(
    client: &Client,
    group: &str,
) -> Result<Option<T>, CallError> {
    let request = Request::new("/apis").get(&segment(group), &GetParams::default())?;
    found(read(client, request).await)
}

/// The discovery document of an apiVersion (`apps/v1`), or nothing if it is not served.
pub async fn api_resources<T: DeserializeOwned>(
    client: &Client,
    api_version: &str,
) -> Result<Option<T>, CallError> {
    let request = http::Request::get(api_root(api_version)).body(Vec::new());
    let request = request.map_err(kube::core::request::Error::BuildRequest)?;
    found(read(client, request).await)
}

fn found<T: DeserializeOwned>(answer: Result<String, CallError>) -> Result<Option<T>, CallError> {
    match answer {
        Ok(text) => Ok(Some(serde_json::from_str(&text)?)),
        Err(error) if error.is_not_found() => Ok(None),
        Err(error) => Err(error),
    }
}

fn api_root(api_version: &str) -> String {
    match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", segment(group), segment(version)),
        None => format!("/api/{}", segment(api_version)),
    }
}

/// Keeps a name within its own part of a URL.
fn segment(name: &str) -> String {
    const KEPT: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'.');
    percent_encoding::utf8_percent_encode(name, KEPT).to_string()
}
