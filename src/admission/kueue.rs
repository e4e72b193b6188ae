//! What both webhooks look up about Kueue. A lookup that fails gives `None`.

use std::sync::Arc;

use kube::Client;
use serde::de::IgnoredAny;

use super::cache::{Cache, Lookup};
use crate::{
    api::names::SINGLETON_NAME,
    client::requests::Collection,
    k8s::release::Release,
    kueue::{
        config,
        integrations::oldest_release,
        names::{CATCH_ALL_QUEUE, MANAGED_LABEL, QUEUE_GROUP},
        queues::Namespace,
    },
};

pub struct Kueue {
    pub local_queues: Cache<IgnoredAny>,
    namespaces: Cache<Namespace>,
    resource: Cache<config::Kueue>,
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
            namespaces: Cache::new(client.clone(), [namespaces]),
            local_queues: Cache::new(client.clone(), queues),
            resource: Cache::new(client, [resource]),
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
        Some(namespace.is_managed())
    }

    pub async fn config(&self) -> Option<Arc<config::Kueue>> {
        self.resource.get(None, SINGLETON_NAME).await.found()
    }

    pub async fn has_default_queue(&self, namespace: &str) -> Option<bool> {
        match self.local_queues.get(Some(namespace), CATCH_ALL_QUEUE).await {
            Lookup::Found(_) => Some(true),
            Lookup::Missing | Lookup::KindMissing => Some(false),
            Lookup::Unknown(_) => None,
        }
    }

    /// The oldest that kueue-operator can be. If unknown, it counts as new, which refuses less.
    pub async fn release(&self, namespace: &str) -> Release {
        let newer = self.local_queues.serves_preferred_version(namespace, CATCH_ALL_QUEUE).await;
        oldest_release(newer.unwrap_or(true))
    }
}
