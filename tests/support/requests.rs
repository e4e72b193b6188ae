//! What an administrator does to the cluster. Objects are plain JSON.
//!
//! `kind` arguments are an apiVersion and a kind, and `name` is `name` or `namespace/name`.

use kube::core::{ApiResource, GroupVersion};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use queue_steward::client::requests::{CallError, timely};
use serde_json::{Value, json};

use super::{control_plane::ControlPlane, wait::until};

pub type Kind<'a> = (&'a str, &'a str);

pub fn url((api_version, kind): Kind<'_>, name: &str) -> String {
    let group_version: GroupVersion = api_version.parse().unwrap();
    let plural = ApiResource::from_gvk(&group_version.with_kind(kind)).plural;
    let root = if api_version.contains('/') { "apis" } else { "api" };
    let url = match name.split_once('/') {
        Some((namespace, name)) => {
            format!("/{root}/{api_version}/namespaces/{namespace}/{plural}/{name}")
        }
        None => format!("/{root}/{api_version}/{plural}/{name}"),
    };
    url.trim_end_matches('/').to_owned()
}

pub fn kind_of(object: &Value) -> Kind<'_> {
    (object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap())
}

pub fn name_of(object: &Value) -> String {
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("{namespace}/{name}"),
        None => name.to_owned(),
    }
}

impl ControlPlane {
    /// `body` is a content type and a document. An answer that is not JSON comes as a string.
    pub async fn raw(
        &self,
        method: &str,
        url: &str,
        body: Option<(&str, &Value)>,
    ) -> Result<Value, CallError> {
        let request = http::Request::builder().method(method).uri(url);
        let request = match body {
            Some((content_type, body)) => {
                request.header("content-type", content_type).body(body.to_string().into_bytes())
            }
            None => request.body(Vec::new()),
        };
        let text = timely(self.client.request_text(request.unwrap())).await?;
        Ok(serde_json::from_str(&text).unwrap_or(Value::String(text)))
    }

    /// Server-side apply with strict field validation. `options` continues the query string.
    pub async fn try_apply_as(
        &self,
        manager: &str,
        options: &str,
        object: &Value,
    ) -> Result<Value, CallError> {
        let url = url(kind_of(object), &name_of(object));
        let url = format!("{url}?fieldValidation=Strict&fieldManager={manager}{options}");
        self.raw("PATCH", &url, Some(("application/apply-patch+yaml", object))).await
    }

    pub async fn try_apply(&self, object: &Value) -> Result<Value, CallError> {
        self.try_apply_as("admin", "&force=true", object).await
    }

    /// Applies the object as the manager `admin`, and then its status if it has one.
    pub async fn apply(&self, object: &Value) -> Value {
        let mut wanted = object.clone();
        let status = wanted.as_object_mut().unwrap().remove("status");
        let applied = self.try_apply(&wanted).await;
        let applied = applied.unwrap_or_else(|error| panic!("{}: {error}", name_of(object)));
        match status {
            Some(status) => self.set_status(kind_of(object), &name_of(object), &status).await,
            None => applied,
        }
    }

    pub async fn apply_all(&self, objects: &[Value]) {
        for object in objects {
            self.apply(object).await;
        }
    }

    /// A plain create, as `kubectl create` and most controllers make.
    pub async fn try_create_as(&self, manager: &str, object: &Value) -> Result<Value, CallError> {
        let scope = object["metadata"]["namespace"].as_str().map(|name| format!("{name}/"));
        let url = url(kind_of(object), &scope.unwrap_or_default());
        let url = format!("{url}?fieldManager={manager}");
        self.raw("POST", &url, Some(("application/json", object))).await
    }

    /// A merge patch, or a JSON patch if `patch` is an array, as `kubectl edit` would send.
    pub async fn try_edit(
        &self,
        kind: Kind<'_>,
        name: &str,
        patch: &Value,
    ) -> Result<Value, CallError> {
        let content_type = match patch.is_array() {
            true => "application/json-patch+json",
            false => "application/merge-patch+json",
        };
        let url = format!("{}?fieldManager=kubectl-edit", url(kind, name));
        self.raw("PATCH", &url, Some((content_type, patch))).await
    }

    pub async fn edit(&self, kind: Kind<'_>, name: &str, patch: &Value) -> Value {
        self.try_edit(kind, name, patch).await.unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub async fn set_status(&self, kind: Kind<'_>, name: &str, status: &Value) -> Value {
        let url = format!("{}/status?fieldManager=controller", url(kind, name));
        let body = json!({"status": status});
        let patched = self.raw("PATCH", &url, Some(("application/merge-patch+json", &body))).await;
        patched.unwrap_or_else(|error| panic!("status of {name}: {error}"))
    }

    /// Null if there is no such object.
    pub async fn get(&self, kind: Kind<'_>, name: &str) -> Value {
        match self.raw("GET", &url(kind, name), None).await {
            Ok(object) => object,
            Err(error) if error.is_not_found() => Value::Null,
            Err(error) => panic!("{name}: {error}"),
        }
    }

    /// Every object of a kind, each with its apiVersion and kind. None if it is not served.
    pub async fn list(&self, kind: Kind<'_>) -> Vec<Value> {
        let (mut items, mut token) = (Vec::new(), String::new());
        // In pages, so that no call takes longer on a larger cluster.
        loop {
            let after = utf8_percent_encode(&token, NON_ALPHANUMERIC);
            let url = format!("{}?limit=500&continue={after}", url(kind, ""));
            let mut page = match self.raw("GET", &url, None).await {
                Ok(page) => page,
                Err(error) if error.is_not_found() => return Vec::new(),
                Err(error) => panic!("{url}: {error}"),
            };
            items.extend(page["items"].as_array_mut().map(std::mem::take).unwrap_or_default());
            token = page["metadata"]["continue"].as_str().unwrap_or_default().to_owned();
            if token.is_empty() {
                break;
            }
        }
        for item in &mut items {
            item["apiVersion"] = kind.0.into();
            item["kind"] = kind.1.into();
        }
        items
    }

    pub async fn delete(&self, kind: Kind<'_>, name: &str) {
        let url = format!("{}?propagationPolicy=Background", url(kind, name));
        self.raw("DELETE", &url, None).await.unwrap_or_else(|error| panic!("{name}: {error}"));
    }

    /// Waits until the object, which is null while it does not exist, is accepted.
    pub async fn wait_for(
        &self,
        kind: Kind<'_>,
        name: &str,
        accept: impl Fn(&Value) -> bool,
    ) -> Value {
        let what = format!("{} {name}", kind.1);
        until(&what, async || self.get(kind, name).await, accept).await
    }
}
