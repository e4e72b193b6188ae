//! What the webhooks look up about Kueue. A lookup that fails gives `None`.

use std::sync::Arc;

use kube::Client;
use serde::Deserialize;

use super::{
    cache::{Cache, GetError},
    plain_kueue::{Follower, Sighting},
};
use crate::{
    api::names::SINGLETON_NAME,
    client::requests::Collection,
    cluster::{facts::plain_kueue::NamespaceLabels, plain_kueue::PlainKueue},
    k8s::meta::{Name, WithSpec},
    kueue::{
        capabilities::Build,
        config::{self, KueueSpec},
        deployment::State,
        names::{CATCH_ALL_QUEUE, MANAGED_LABEL},
        queues::{QueueApi, opts_in},
    },
};

pub struct Kueue {
    pub local_queues: Cache<WithSpec<LocalQueueSpec>>,
    pub namespaces: Cache<NamespaceLabels>,
    resource: Cache<config::Kueue>,
    plain: Follower,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LocalQueueSpec {
    pub cluster_queue: Name,
}

/// One of Kueue's kinds, in the newer API and then in the older.
pub fn in_both_versions(plural: &str) -> [Collection; 2] {
    [QueueApi::V1beta2, QueueApi::V1beta1].map(|api| Collection::new(&api.api_version(), plural))
}

/// Where Kueue's settings are.
pub enum Installation {
    /// Also where no Kueue is to be found.
    Operator(Option<Arc<config::Kueue>>),
    Plain(Arc<PlainKueue>),
    Unknown,
}

impl Installation {
    pub fn spec(&self) -> Option<&KueueSpec> {
        match self {
            Self::Operator(resource) => resource.as_ref().map(|resource| &resource.spec),
            Self::Plain(kueue) => kueue.spec(),
            Self::Unknown => None,
        }
    }
}

impl Kueue {
    pub fn new(client: Client) -> Self {
        let managed = format!("{MANAGED_LABEL}=true");
        let namespaces = Collection::new("v1", "namespaces").labelled(&managed).metadata_only();
        let queues = in_both_versions("localqueues").map(|all| all.in_pages_of(100));
        let resource = Collection::new("kueue.openshift.io/v1", "kueues").named(SINGLETON_NAME);
        Self {
            namespaces: Cache::new(client.clone(), [namespaces]),
            local_queues: Cache::new(client.clone(), queues).of_any_size(),
            resource: Cache::new(client.clone(), [resource]),
            plain: Follower::new(client),
        }
    }

    pub async fn keep_in_sync(&self) -> ! {
        tokio::select! {
            never = self.namespaces.keep_in_sync() => never,
            never = self.local_queues.keep_in_sync() => never,
            never = self.resource.keep_in_sync() => never,
            never = self.plain.keep_in_sync() => never,
        }
    }

    /// Kueue's installation, and whether it manages the namespace.
    pub async fn for_namespace(&self, name: &str) -> (Installation, Option<bool>) {
        let (installation, namespace) =
            tokio::join!(self.installation(), self.namespaces.get(None, name));
        let namespace = namespace.ok();
        let manages = match &installation {
            Installation::Operator(_) => {
                namespace.map(|labels| opts_in(labels.0.get(MANAGED_LABEL)))
            }
            Installation::Plain(kueue) => {
                kueue.manages(name, namespace.map(|labels| labels.0.to_map()))
            }
            Installation::Unknown => None,
        };
        (installation, manages)
    }

    async fn installation(&self) -> Installation {
        // This saves asking for the `Kueue` resource in each review. A plain Kueue that is scaled to
        // zero may have been replaced by kueue-operator.
        if let Sighting::One(kueue) = self.plain.so_far()
            && kueue.deployment.state != State::ScaledToZero
        {
            return Installation::Plain(kueue);
        }
        match self.resource.get(None, SINGLETON_NAME).await {
            Ok(resource) => Installation::Operator(Some(resource)),
            Err(GetError::Failed(_)) => Installation::Operator(None),
            Err(GetError::NotFound | GetError::KindNotServed) => match self.plain.get().await {
                Sighting::One(kueue) => Installation::Plain(kueue),
                Sighting::None => Installation::Operator(None),
                Sighting::Pending | Sighting::Unknown => Installation::Unknown,
            },
        }
    }

    pub async fn has_default_queue(&self, namespace: &str) -> Option<bool> {
        match self.local_queues.get(Some(namespace), CATCH_ALL_QUEUE).await {
            Ok(_) => Some(true),
            Err(GetError::NotFound | GetError::KindNotServed) => Some(false),
            Err(GetError::Failed(_)) => None,
        }
    }

    /// Under kueue-operator, the oldest Kueue that serves the queue API. An unknown API counts as the
    /// newer one, under which we refuse less.
    pub async fn build(&self, installation: &Installation, namespace: &str) -> Build {
        if let Installation::Plain(kueue) = installation
            && kueue.build.version.is_some()
        {
            return kueue.build.clone();
        }
        let newer = self.local_queues.serves_preferred_version(namespace, CATCH_ALL_QUEUE).await;
        Build::of_queue_api(newer.unwrap_or(true))
    }
}
