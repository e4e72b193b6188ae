//! What both webhooks look up about Kueue. A lookup that fails gives `None`.

use std::{collections::BTreeMap, sync::Arc};

use kube::Client;
use serde::{Deserialize, de::IgnoredAny};

use super::mirror::{Lookup, Mirror};
use crate::{
    api::{
        integrations::{Integrations, oldest_release},
        names::{CATCH_ALL_QUEUE, MANAGED_LABEL, QUEUE_GROUP, SINGLETON_NAME},
        release::Release,
    },
    cluster::client::Collection,
};

pub struct Kueue {
    pub local_queues: Mirror<IgnoredAny>,
    namespaces: Mirror<Namespace>,
    resource: Mirror<Resource>,
}

impl Kueue {
    pub fn new(client: Client) -> Self {
        let managed = format!("{MANAGED_LABEL}=true");
        let namespaces = Collection::new("v1", "namespaces").labelled(&managed).metadata_only();
        let queues = ["v1beta2", "v1beta1"].map(|version| {
            Collection::new(&format!("{QUEUE_GROUP}/{version}"), "localqueues").metadata_only()
        });
        let resource = Collection::new("kueue.openshift.io/v1", "kueues").named(SINGLETON_NAME);
        Self {
            namespaces: Mirror::new(client.clone(), [namespaces]),
            local_queues: Mirror::new(client.clone(), queues),
            resource: Mirror::new(client, [resource]),
        }
    }

    pub async fn keep_in_sync(&self) -> ! {
        tokio::select! {
            never = self.namespaces.keep_in_sync() => never,
            never = self.local_queues.keep_in_sync() => never,
            never = self.resource.keep_in_sync() => never,
        }
    }

    pub async fn manages(&self, namespace: &str) -> Option<bool> {
        let namespace = self.namespaces.get(None, namespace).await.found()?;
        Some(namespace.metadata.labels.get(MANAGED_LABEL).is_some_and(|value| value == "true"))
    }

    pub async fn config(&self) -> Option<Arc<Resource>> {
        self.resource.get(None, SINGLETON_NAME).await.found()
    }

    pub async fn has_default_queue(&self, namespace: &str) -> Option<bool> {
        match self.local_queues.get(Some(namespace), CATCH_ALL_QUEUE).await {
            Lookup::Found(_) => Some(true),
            Lookup::Missing | Lookup::KindMissing => Some(false),
            Lookup::Unknown(_) => None,
        }
    }

    /// The oldest that kueue-operator can be. In doubt it is a new one, which refuses less.
    pub async fn release(&self, namespace: &str) -> Release {
        let newer = self.local_queues.serves_preferred_version(namespace, CATCH_ALL_QUEUE).await;
        oldest_release(newer.unwrap_or(true))
    }
}

#[derive(Deserialize)]
struct Namespace {
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Metadata {
    #[serde(default)]
    labels: BTreeMap<String, String>,
}

/// The `Kueue` resource.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Resource {
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    config: Config,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    integrations: Integrations,
    workload_management: WorkloadManagement,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WorkloadManagement {
    label_policy: String,
}

impl Resource {
    pub fn integrations(&self) -> &Integrations {
        &self.spec.config.integrations
    }

    pub fn manages_unlabelled_jobs(&self) -> bool {
        self.spec.config.workload_management.label_policy == "None"
    }
}
