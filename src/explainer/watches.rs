//! One watch for each kind that the model reads and the server has.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, mpsc::SyncSender},
    thread::Thread,
    time::Duration,
};

use kube::Client;
use tokio::{sync::Notify, task::JoinHandle, time::sleep};

use super::cache::{Change, Kind};
use crate::{
    client::{
        discovery::{Directory, Served},
        watch::{Event, follow},
    },
    explain::{
        Installation,
        live::watched::{self, Update},
    },
};

/// For kinds that come and go, and for a Kueue that kueue-operator does not run.
const LOOK_AGAIN: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Sender {
    pub changes: SyncSender<Change>,
    pub model: Thread,
}

impl Sender {
    /// It stops the whole thread while the model is behind.
    fn send(&self, change: Change) {
        // It fails only once the model has ended, and the process then does too.
        let _ = self.changes.send(change);
        self.model.unpark();
    }
}

pub async fn run(client: Client, sender: Sender) {
    let mut watches = BTreeMap::new();
    loop {
        if let Err(cause) = discover(&client, &sender, &mut watches).await {
            tracing::warn!(cause, "cannot tell what is installed");
        }
        assert!(!watches.values().any(JoinHandle::is_finished), "a watch has panicked");
        sleep(LOOK_AGAIN).await;
    }
}

async fn discover(
    client: &Client,
    sender: &Sender,
    watches: &mut BTreeMap<Arc<Kind>, JoinHandle<()>>,
) -> Result<(), String> {
    let mut directory = Directory::new(client).await.map_err(|error| error.to_string())?;
    directory.open(|group| watched::kinds().any(|kind| kind.0 == group)).await;
    let found = watched::kinds()
        .map(|(group, kind)| directory.find(group, kind))
        .collect::<Result<Vec<_>, _>>()?;
    let served: BTreeMap<_, _> =
        found.into_iter().flatten().map(|served| (Arc::new(Kind::of(&served)), served)).collect();
    let names: BTreeSet<_> = served.keys().map(|kind| kind.name.clone()).collect();

    for (kind, watch) in watches.extract_if(.., |kind, _| !served.contains_key(kind)) {
        watch.abort();
        sender.send(Change::Watched(kind, Update::Unserved));
    }
    for (kind, served) in served {
        watches.entry(kind.clone()).or_insert_with(|| {
            // Before the watch has had its turn, so that the cache does not seem full meanwhile.
            sender.send(Change::Watched(kind.clone(), Update::Listing));
            tokio::spawn(watch(client.clone(), kind, served, sender.clone()))
        });
    }
    let mut installation = Installation::default();
    let unread = installation.read(client, !names.contains("Kueue")).await.err();
    // What was read before still holds.
    if let Some((what, error)) = unread.as_ref().filter(|(_, error)| error.is_outage()) {
        return Err(format!("{what}: {error}"));
    }
    let unread = unread.map(|(what, error)| (what, error.to_string()));
    sender.send(Change::Discovered {
        installation: Box::new(installation),
        unread,
        has_queue_api: names.contains("Workload"),
    });
    Ok(())
}

async fn watch(client: Client, kind: Arc<Kind>, served: Served, sender: Sender) {
    let report = |event: Event<'_>| {
        if let Event::Failed { error, earlier_failures: 0 } = event {
            tracing::warn!(kind = kind.name, cause = error.to_string(), "cannot watch");
        }
        sender.send(Change::Watched(kind.clone(), event.into()));
    };
    follow(&client, &watched::collection(&served), &Notify::new(), report).await
}
