//! Following the Deployment and the ConfigMap of a Kueue that kueue-operator does not run.
//!
//! The watches start with the first review that finds no `Kueue` resource, so under kueue-operator
//! they cost nothing.

use std::sync::{Arc, Mutex};

use kube::Client;
use tokio::sync::{Notify, watch};

use super::cache::{in_time, lock};
use crate::{
    client::watch::{Event, follow},
    cluster::{
        facts::plain_kueue::{KueueConfigMap, KueueDeployment},
        plain_kueue::{PlainKueue, candidates, config_map, deployments},
    },
    k8s::meta::Key,
    store::{AnyTable, FactTable, Health},
};

#[derive(Clone, Debug, Default)]
pub enum Sighting {
    #[default]
    Pending,
    None,
    One(Arc<PlainKueue>),
    /// There are several, or the Deployments cannot be read.
    Unknown,
}

#[derive(Default)]
struct Tables {
    deployments: FactTable<KueueDeployment>,
    config_maps: FactTable<KueueConfigMap>,
}

pub struct Follower {
    client: Client,
    wanted: Notify,
    tables: Mutex<Tables>,
    config_map: watch::Sender<Option<Key>>,
    sighting: watch::Sender<Sighting>,
}

impl Follower {
    pub fn new(client: Client) -> Self {
        let (wanted, tables, config_map, sighting) = Default::default();
        Self { client, wanted, tables, config_map, sighting }
    }

    /// Without starting the watches, or waiting for them.
    pub fn so_far(&self) -> Sighting {
        self.sighting.borrow().clone()
    }

    pub async fn get(&self) -> Sighting {
        self.wanted.notify_one();
        let mut sighting = self.sighting.subscribe();
        let listed = sighting.wait_for(|sighting| !matches!(sighting, Sighting::Pending));
        let _ = in_time(async { Ok(listed.await.is_ok()) }).await;
        self.so_far()
    }

    pub async fn keep_in_sync(&self) -> ! {
        self.wanted.notified().await;
        let (never, deployments) = (Notify::new(), deployments());
        let take = |event: Event<'_>| self.update(|all| take(&mut all.deployments, event));
        tokio::select! {
            never = follow(&self.client, &deployments, &never, take) => never,
            never = self.follow_config_map() => never,
        }
    }

    async fn follow_config_map(&self) -> ! {
        let (mut named, never) = (self.config_map.subscribe(), Notify::new());
        loop {
            let collection = named.borrow_and_update().as_ref().map(config_map);
            let take = |event: Event<'_>| self.update(|all| take(&mut all.config_maps, event));
            let following = async {
                match &collection {
                    Some(collection) => follow(&self.client, collection, &never, take).await,
                    None => std::future::pending::<()>().await,
                }
            };
            tokio::select! {
                biased;
                _ = named.changed() => {}
                () = following => {}
            }
        }
    }

    fn update(&self, change: impl FnOnce(&mut Tables)) {
        let mut tables = lock(&self.tables);
        change(&mut tables);
        let found = PlainKueue::find(&tables.deployments, &tables.config_maps);
        let key = found.as_ref().and_then(PlainKueue::config_map);
        let awaits_config = key.is_some();
        if self.config_map.send_if_modified(|old| std::mem::replace(old, key) != *old) {
            tables.config_maps.set_health(Health::Unread);
        }
        let unlisted = |table: &dyn AnyTable| *table.health() == Health::Unread;
        self.sighting.send_replace(match found {
            _ if unlisted(&tables.deployments) => Sighting::Pending,
            _ if !tables.deployments.is_known() => Sighting::Unknown,
            Some(_) if awaits_config && unlisted(&tables.config_maps) => Sighting::Pending,
            Some(kueue) => Sighting::One(Arc::new(kueue)),
            None if candidates(&tables.deployments).is_empty() => Sighting::None,
            None => Sighting::Unknown,
        });
    }
}

/// A relist leaves the table as it was meanwhile, so that no review waits for it.
fn take(table: &mut dyn AnyTable, event: Event<'_>) {
    if let Event::Failed { error, earlier_failures: 0 } = event {
        tracing::warn!(%error, "the webhooks cannot read Kueue's settings, and warn of less");
    }
    table.apply(event);
    if *table.health() == Health::Syncing {
        table.set_health(Health::Ready);
    }
}
