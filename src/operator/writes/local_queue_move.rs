//! Making a LocalQueue again on another ClusterQueue, with what others have put on it.
//!
//! Between the delete and the create only the namespace can remember those fields. So they are saved
//! in one of its annotations first, and whoever creates the LocalQueue next takes them from there.

use std::collections::BTreeMap;

use kube::{
    Client,
    api::{Patch, PatchParams, PostParams},
    core::Request,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};

use crate::{
    api::names::{ADOPT_ANNOTATION, STEWARD},
    client::requests::{CallError, Collection, call},
    k8s::meta::{Key, Resource, Unread},
};

const SAVED_ANNOTATION: &str = "queue-steward.io/moving-local-queue";

/// The part of a LocalQueue that outlasts a move.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Carried {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
    managed_fields: Vec<Value>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    #[serde(skip_serializing_if = "Option::is_none")]
    fair_sharing: Option<Value>,
}

impl Carried {
    /// What the live LocalQueue has beyond `ours`, its manifest, if anything.
    pub async fn read(
        client: &Client,
        local_queues: &Collection,
        key: &Key,
        ours: &Value,
    ) -> Result<Option<Self>, CallError> {
        let Some(Self { mut metadata, spec }) = local_queues.get(client, &key.name).await? else {
            // An earlier attempt has deleted it.
            return Self::saved(client, key).await;
        };
        metadata.labels.retain(|name, _| ours["metadata"]["labels"][name].is_null());
        metadata.annotations.retain(|name, _| ours["metadata"]["annotations"][name].is_null());
        metadata.managed_fields.retain(|entry| entry["subresource"].is_null());
        let has_any = !metadata.labels.is_empty()
            || !metadata.annotations.is_empty()
            || spec.fair_sharing.is_some();
        Ok(has_any.then_some(Self { metadata, spec }))
    }

    /// What a move that was cut short has left on the namespace.
    pub async fn saved(client: &Client, key: &Key) -> Result<Option<Self>, CallError> {
        let namespace: Option<Resource<Unread>> = namespaces().get(client, &key.namespace).await?;
        let text = namespace
            .and_then(|mut namespace| namespace.metadata.annotations.remove(SAVED_ANNOTATION));
        let saved = text.and_then(|text| serde_json::from_str::<Self>(&text).ok());
        Ok(saved.filter(|saved| saved.metadata.name == key.name))
    }

    pub async fn save(&self, client: &Client, key: &Key) -> Result<(), CallError> {
        annotate_namespace(client, key, Some(serde_json::to_string(self)?)).await
    }

    /// The LocalQueue to create. A create, unlike an apply, leaves no field ours to prune. Nor does
    /// it make the queue ours, so it offers the queue for adoption: if we die before
    /// [`Self::restore_owners`], the next plan takes it up.
    pub fn manifest(&self, ours: &Value) -> Value {
        let Metadata { labels, annotations, .. } = &self.metadata;
        let mut manifest =
            json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": self.spec});
        json_patch::merge(&mut manifest, ours);
        manifest["metadata"]["annotations"][ADOPT_ANNOTATION] = json!("true");
        manifest
    }

    /// Nothing if the server refuses these fields, which must not cost the namespace its queue.
    pub async fn create(
        &self,
        client: &Client,
        local_queues: &Request,
        key: &Key,
        ours: &Value,
    ) -> Result<Option<Box<RawValue>>, CallError> {
        let params = PostParams { field_manager: Some(STEWARD.to_owned()), dry_run: false };
        let create = local_queues.create(&params, self.manifest(ours).to_string().into_bytes())?;
        let created: Value = match call(client, create).await {
            Ok(text) => serde_json::from_str(&text)?,
            Err(error) if matches!(error.code(), Some(400 | 403 | 422)) => {
                let cause = error.to_string();
                tracing::warn!(name = %key, cause, "others' fields of the LocalQueue are refused");
                return Ok(None);
            }
            Err(error) => return Err(error),
        };
        let restored = self.restore_owners(client, local_queues, &created, ours).await;
        if let Err(error) = annotate_namespace(client, key, None).await {
            let cause = error.to_string();
            tracing::warn!(name = %key, cause, "cannot take {SAVED_ANNOTATION} off the namespace");
        }
        Ok(Some(RawValue::from_string(restored?)?))
    }

    /// Gives each field its former managers, so that they can change or prune it without a conflict.
    async fn restore_owners(
        &self,
        client: &Client,
        local_queues: &Request,
        created: &Value,
        ours: &Value,
    ) -> Result<String, CallError> {
        let adoption = self.metadata.annotations.get(ADOPT_ANNOTATION).map(String::as_str);
        let adoption = adoption.or(ours["metadata"]["annotations"][ADOPT_ANNOTATION].as_str());
        let patch = Patch::Merge(json!({"metadata": {
            "uid": created["metadata"]["uid"],
            "annotations": {ADOPT_ANNOTATION: adoption},
            "managedFields": self.metadata.managed_fields,
        }}));
        call(client, local_queues.patch(&self.metadata.name, &as_steward(), &patch)?).await
    }
}

fn namespaces() -> Collection {
    Collection::new("v1", "namespaces")
}

fn as_steward() -> PatchParams {
    PatchParams { field_manager: Some(STEWARD.to_owned()), ..PatchParams::default() }
}

/// It is no apply, which would prune the managed label if that is ours.
async fn annotate_namespace(
    client: &Client,
    key: &Key,
    saved: Option<String>,
) -> Result<(), CallError> {
    let patch = Patch::Merge(json!({"metadata": {"annotations": {SAVED_ANNOTATION: saved}}}));
    let request = namespaces().request().patch(&key.namespace, &as_steward(), &patch)?;
    call(client, request).await.map(drop)
}
