//! Which ClusterQueue a namespace's work reaches, even while its LocalQueue is still to be made.

use std::sync::Arc;

use kube::Client;

use super::{
    cache::{Cache, GetError},
    cluster_queue::ClusterQueue,
    kueue::{Kueue, in_both_versions},
    stack::Stack,
};
use crate::{
    api::{names::STACK_NAME, stack::API_VERSION},
    client::requests::Collection,
    cluster::facts::plain_kueue::NamespaceLabels,
    kueue::{names::MANAGED_LABEL, queues::opts_in},
};

pub struct Routing {
    stack: Cache<Stack>,
    pub cluster_queues: Cache<ClusterQueue>,
}

/// A LocalQueue that the stack asks for. It may exist or not.
pub struct AskedQueue {
    pub stack: Arc<Stack>,
    namespace: Arc<NamespaceLabels>,
}

impl Routing {
    pub fn new(client: Client) -> Self {
        let stack = Collection::new(API_VERSION, "datasciencestacks").named(STACK_NAME);
        let queues = in_both_versions("clusterqueues").map(|all| all.in_pages_of(20));
        Self {
            stack: Cache::new(client.clone(), [stack]).of_any_size(),
            cluster_queues: Cache::new(client, queues).of_any_size(),
        }
    }

    pub async fn keep_in_sync(&self) -> ! {
        tokio::select! {
            never = self.stack.keep_in_sync() => never,
            never = self.cluster_queues.keep_in_sync() => never,
        }
    }

    pub async fn stack(&self) -> Option<Arc<Stack>> {
        self.stack.get(None, STACK_NAME).await.ok()
    }

    /// Nothing unless the namespace is known to get a LocalQueue of this name from us.
    pub async fn asked_queue(
        &self,
        kueue: &Kueue,
        namespace: &str,
        queue: &str,
    ) -> Option<AskedQueue> {
        let stack = self.stack().await?;
        if stack.local_queue.as_deref() != Some(queue) {
            return None;
        }
        let namespace = kueue.namespaces.get(None, namespace).await.ok()?;
        opts_in(namespace.0.get(MANAGED_LABEL)).then_some(AskedQueue { stack, namespace })
    }

    /// The ClusterQueue that the LocalQueue will feed once it is made.
    pub async fn destination(&self, asked: &AskedQueue) -> Result<Arc<ClusterQueue>, GetError> {
        let AskedQueue { stack, namespace } = asked;
        let team = stack.team_label.as_ref().and_then(|label| namespace.0.get(label));
        if let Some(team) = team.filter(|team| stack.teams.contains_key(*team)) {
            match self.cluster_queues.get(None, team).await {
                // A new team's queue will have the same flavors as the default one.
                Err(GetError::NotFound) => {}
                lookup => return lookup,
            }
        }
        self.cluster_queues.get(None, &stack.default_cluster_queue).await
    }

    /// The ClusterQueue behind a LocalQueue of any name and owner.
    pub async fn cluster_queue(
        &self,
        kueue: &Kueue,
        namespace: &str,
        queue: &str,
    ) -> Result<Arc<ClusterQueue>, GetError> {
        match kueue.local_queues.get(Some(namespace), queue).await {
            Ok(found) => self.cluster_queues.get(None, &found.spec.cluster_queue).await,
            Err(GetError::NotFound) => match self.asked_queue(kueue, namespace, queue).await {
                Some(asked) => self.destination(&asked).await,
                None => Err(GetError::NotFound),
            },
            Err(error) => Err(error),
        }
    }
}
