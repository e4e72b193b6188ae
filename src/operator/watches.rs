//! One watch for each source that is needed, started and stopped as kinds come and go.
//!
//! It is safe only on a single-threaded runtime. There an aborted watch runs no further, whereas on
//! another thread it could still write to the table that its successor has begun to fill.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
};

use kube::Client;
use serde_json::value::RawValue;
use tokio::{
    sync::Notify,
    task::{AbortHandle, JoinSet},
};

use super::metrics::Metrics;
use crate::{
    client::{
        requests::{CallError, Collection},
        watch::{Event, follow},
    },
    cluster::{
        Cluster,
        source::{Location, Source},
    },
    k8s::meta::Key,
    kueue::framework::Framework,
    store::Health,
};

/// A new CRD is served a moment after it is created, and a restarting server briefly serves none.
const NOT_FOUND_RETRIES: u32 = 4;

#[derive(Debug, Default)]
pub struct Shared {
    cluster: Mutex<Cluster>,
    changed: AtomicBool,
    wake: Notify,
    retry_now: Notify,
}

impl Shared {
    pub fn lock(&self) -> MutexGuard<'_, Cluster> {
        self.cluster.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn changed(&self) {
        self.wake.notified().await;
    }

    pub fn take_change(&self) -> bool {
        self.changed.swap(false, Ordering::SeqCst)
    }
}

pub struct Watches {
    client: Client,
    shared: Arc<Shared>,
    metrics: Arc<Metrics>,
    running: BTreeMap<Source, (Location, Option<AbortHandle>)>,
    tasks: JoinSet<()>,
}

impl Watches {
    pub fn new(client: Client, shared: Arc<Shared>, metrics: Arc<Metrics>) -> Self {
        Self { client, shared, metrics, running: BTreeMap::new(), tasks: JoinSet::new() }
    }

    /// Passes on a watch's panic. Its table could otherwise be syncing for ever, while we keep the Lease.
    pub async fn supervise(&mut self) -> ! {
        while let Some(ended) = self.tasks.join_next().await {
            if let Some(panic) = ended.err().and_then(|error| error.try_into_panic().ok()) {
                std::panic::resume_unwind(panic);
            }
        }
        std::future::pending().await
    }

    /// Starts and stops watches. False while any is still listing, when a plan would be premature.
    pub fn align(&mut self, cluster: &mut Cluster) -> bool {
        for &source in Source::ALL {
            if source != Source::Crds && *cluster.table(Source::Crds).health() == Health::Syncing {
                return false;
            }
            // Which labels of a node are kept depends on the DaemonSets and the flavors.
            let is_syncing = |source| *cluster.table(source).health() == Health::Syncing;
            let awaited = [Source::DaemonSets, Source::FlavorCrd, Source::Flavors];
            if source == Source::Nodes && awaited.into_iter().any(is_syncing) {
                continue;
            }
            let location = source.locate(cluster);
            if self.running.get(&source).is_none_or(|(old, _)| *old != location) {
                self.move_to(source, location, cluster);
            }
            self.metrics.set_watch(source, cluster.table(source));
        }
        Source::ALL.iter().all(|&source| *cluster.table(source).health() != Health::Syncing)
    }

    fn move_to(&mut self, source: Source, location: Location, cluster: &mut Cluster) {
        if let Some((_, Some(task))) = self.running.remove(&source) {
            task.abort();
        }
        let (health, task) = match &location {
            Location::Unneeded => (Health::Unread, None),
            Location::Absent => (Health::Absent, None),
            Location::At(collection, _) => {
                let watch = Watch::new(source, self.shared.clone(), self.metrics.clone());
                let task = self.tasks.spawn(watch.run(self.client.clone(), collection.clone()));
                (Health::Syncing, Some(task))
            }
        };
        let kept = source.kept(cluster);
        cluster.table_mut(source).keep(kept);
        cluster.table_mut(source).set_health(health);
        self.running.insert(source, (location, task));
    }
}

struct Watch {
    source: Source,
    shared: Arc<Shared>,
    metrics: Arc<Metrics>,
    /// How many more times the kind must be "not found" before we believe it.
    retries: u32,
}

impl Watch {
    fn new(source: Source, shared: Arc<Shared>, metrics: Arc<Metrics>) -> Self {
        let retries = if source == Source::Stack { NOT_FOUND_RETRIES } else { 0 };
        Self { source, shared, metrics, retries }
    }

    async fn run(mut self, client: Client, collection: Collection) {
        let shared = self.shared.clone();
        follow(&client, &collection, &shared.retry_now, |event| {
            if self.take(event, &mut shared.lock()) {
                shared.changed.store(true, Ordering::SeqCst);
                shared.wake.notify_one();
            }
        })
        .await
    }

    /// Whether a plan could now come out otherwise.
    fn take(&mut self, event: Event<'_>, cluster: &mut Cluster) -> bool {
        let table = cluster.table_mut(self.source);
        match event {
            Event::Listing | Event::Listed(_) | Event::Deleted(_) => table.apply(event),
            Event::Changed(json) => {
                table.apply(event) || (self.source == Source::Crds && is_of_a_framework(json))
            }
            Event::Synced { .. } => {
                let recovered = matches!(table.health(), Health::Failed(_));
                table.apply(event);
                self.retries = NOT_FOUND_RETRIES;
                if recovered {
                    tracing::info!(watch = self.source.label(), "watch recovered");
                    self.retry_the_others(cluster);
                }
                true
            }
            Event::Failed { error, earlier_failures } => {
                let health = self.health_after(error, earlier_failures, table.health());
                if let Health::Failed(cause) = &health {
                    self.metrics.failed("watch");
                    tracing::warn!(
                        watch = self.source.label(),
                        cause,
                        "cannot watch; what depends on it stays as it is"
                    );
                }
                table.set_health(health)
            }
        }
    }

    fn health_after(&mut self, error: &CallError, earlier_failures: u32, now: &Health) -> Health {
        if !error.is_not_found() {
            return Health::Failed(error.to_string());
        }
        // Deciding that DRA has gone removes mappings, so once it was served, one 404 is not enough.
        if self.source.may_be_unserved() && self.retries == 0 {
            return Health::Absent;
        }
        self.retries = self.retries.saturating_sub(1);
        if earlier_failures < NOT_FOUND_RETRIES && !matches!(now, Health::Failed(_)) {
            Health::Syncing
        } else {
            Health::Failed(error.to_string())
        }
    }

    /// Other failed watches likely had the same cause. Waiting for them keeps the status steady.
    fn retry_the_others(&self, cluster: &mut Cluster) {
        for &source in Source::ALL {
            if matches!(cluster.table(source).health(), Health::Failed(_)) {
                cluster.table_mut(source).set_health(Health::Syncing);
            }
        }
        self.shared.retry_now.notify_waiters();
    }
}

/// Any change to such a CRD may be one to its versions, which its metadata does not show.
fn is_of_a_framework(crd: &RawValue) -> bool {
    Key::of(crd).is_ok_and(|key| Framework::any_depends_on(&key.name))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn answer(watch: &mut Watch, code: u16, earlier_failures: u32) -> Health {
        let error = CallError::Refused(from_value(json!({"code": code})).unwrap());
        let mut cluster = Cluster::default();
        watch.take(Event::Failed { error: &error, earlier_failures }, &mut cluster);
        cluster.table(watch.source).health().clone()
    }

    #[tokio::test]
    #[should_panic(expected = "in a watch")]
    async fn a_watchs_panic_is_passed_on_though_another_was_stopped_first() {
        let client =
            Client::try_from(kube::Config::new("https://127.0.0.1:1".parse().unwrap())).unwrap();
        let mut watches = Watches::new(client, Arc::default(), Arc::default());
        watches.tasks.spawn(std::future::pending()).abort();
        watches.tasks.spawn(async { panic!("in a watch") });

        let _ = tokio::time::timeout(std::time::Duration::from_secs(5), watches.supervise()).await;
    }

    #[test]
    fn an_outage_does_not_use_up_the_doubt_that_dra_has_gone() {
        let mut watch = Watch::new(Source::DeviceClasses, Arc::default(), Arc::default());
        assert_eq!(answer(&mut watch, 404, 0), Health::Absent, "it has never been seen");
        watch.take(Event::Synced { version: "7" }, &mut Cluster::default());

        let codes = [503, 503, 503, 503, 503, 404, 404, 404, 404, 404];
        let gone =
            (0..).zip(codes).position(|(n, code)| answer(&mut watch, code, n) == Health::Absent);

        assert_eq!(gone, Some(9));
    }
}
