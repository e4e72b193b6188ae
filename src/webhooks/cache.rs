//! Looking up objects of one kind, without a round trip when they exist.
//!
//! A watch answers for the objects that it has seen. Only the API server may say that one is
//! missing, so an object created a moment ago is found. The watch starts with the first answer
//! that shows the kind to be served and ends when it no longer is: a kind that is not installed,
//! or that nobody asks about, costs nothing.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use kube::{Client, api::GetParams};
use serde::de::{DeserializeOwned, Error as _};
use serde_json::value::RawValue;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, timeout_at},
};

use crate::{
    client::{
        requests::{CallError, Collection, timely},
        watch::{Event, follow},
    },
    k8s::{
        meta::Key,
        names::{is_dns_label, is_dns_subdomain},
    },
};

/// For all the lookups of one review. The API server waits two seconds, and must still get what we
/// can say without them.
const DEADLINE: Duration = Duration::from_millis(1500);
/// Bounds on memory. What does not fit is looked up live.
const MOST_OBJECTS: usize = 10_000;
const LARGEST_KEPT: usize = 32 << 10;
/// No real profile, queue or namespace comes near this.
const LARGEST_READ: usize = 256 << 10;
/// Far longer than it takes to delete an object and make it again.
const JUST_DELETED: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub enum Lookup<T> {
    Found(T),
    Missing,
    KindMissing,
    Unknown(CallError),
}

impl<T> Lookup<T> {
    pub fn found(self) -> Option<T> {
        match self {
            Self::Found(object) => Some(object),
            Self::Missing | Self::KindMissing | Self::Unknown(_) => None,
        }
    }
}

struct Seen<T> {
    in_sync: bool,
    objects: BTreeMap<Key, Arc<T>>,
    /// The oldest first.
    deleted: VecDeque<(Key, Instant)>,
}

pub struct Cache<T> {
    client: Client,
    /// The same objects in each API version that may serve them, the preferred one first.
    versions: Vec<Collection>,
    served: watch::Sender<Option<Collection>>,
    seen: Mutex<Seen<T>>,
    synced: Notify,
    takes_any_size: bool,
}

impl<T: DeserializeOwned> Cache<T> {
    pub fn new(client: Client, versions: impl Into<Vec<Collection>>) -> Self {
        let seen = Seen { in_sync: false, objects: BTreeMap::new(), deleted: VecDeque::new() };
        Self {
            client,
            versions: versions.into(),
            served: watch::Sender::new(None),
            seen: Mutex::new(seen),
            synced: Notify::new(),
            takes_any_size: false,
        }
    }

    /// For a `T` that keeps little of an object that may be large.
    pub fn of_any_size(self) -> Self {
        Self { takes_any_size: true, ..self }
    }

    pub async fn get(&self, namespace: Option<&str>, name: &str) -> Lookup<Arc<T>> {
        // Users write these names, and they are about to become part of a URL.
        if !is_dns_subdomain(name) || !namespace.is_none_or(is_dns_label) {
            return Lookup::Missing;
        }
        let key = Key::new(namespace.unwrap_or_default(), name);
        if let Some(object) = self.seen().get(&key) {
            return Lookup::Found(object);
        }
        in_time(self.ask(namespace, name)).await.unwrap_or_else(Lookup::Unknown)
    }

    /// Waits for the watch that `get` has started.
    pub async fn all(&self) -> Result<Vec<Arc<T>>, CallError> {
        in_time(async {
            loop {
                let synced = self.synced.notified();
                if let Some(all) = self.seen().all() {
                    return Ok(all);
                }
                synced.await;
            }
        })
        .await
    }

    pub fn was_just_deleted(&self, key: &Key) -> bool {
        self.seen().deleted.iter().any(|(gone, at)| gone == key && at.elapsed() < JUST_DELETED)
    }

    /// Asks the API server, in the version in which `get` last found the kind.
    pub async fn names_in(
        &self,
        namespace: &str,
        labels: Option<&str>,
    ) -> Result<Vec<String>, CallError> {
        let mut names = Vec::new();
        let served = self.served.borrow().clone();
        if let Some(collection) = served {
            let collection = Collection { labels: labels.map(str::to_owned), ..collection };
            let collection = collection.within(Some(namespace)).metadata_only();
            in_time(collection.list(&self.client, |object| {
                names.push(Key::of(object)?.name);
                Ok(())
            }))
            .await?;
        }
        Ok(names)
    }

    /// `None` if no version is known to be served. `name` need not exist.
    pub async fn serves_preferred_version(&self, namespace: &str, name: &str) -> Option<bool> {
        let known = || self.served.borrow().as_ref().map(|it| Some(it) == self.versions.first());
        // A watch of the older version outlives the upgrade that brings the newer.
        if known() != Some(true) && is_dns_label(namespace) {
            in_time(self.ask(Some(namespace), name)).await.ok()?;
        }
        known()
    }

    pub async fn keep_in_sync(&self) -> ! {
        let mut served = self.served.subscribe();
        let never = Notify::new();
        loop {
            let collection = served.borrow_and_update().clone();
            let following = async {
                match &collection {
                    Some(collection) => {
                        follow(&self.client, collection, &never, |event| self.note(event)).await
                    }
                    None => std::future::pending::<()>().await,
                }
            };
            tokio::select! {
                () = following => {}
                _ = served.changed() => self.seen().forget(),
            }
        }
    }

    async fn ask(&self, namespace: Option<&str>, name: &str) -> Result<Lookup<Arc<T>>, CallError> {
        for version in &self.versions {
            let request = version.clone().within(namespace).request();
            let request = request.get(name, &GetParams::default())?;
            let lookup = match timely(self.client.request_text(request)).await {
                Ok(text) if text.len() > LARGEST_READ && !self.takes_any_size => {
                    return Err(serde_json::Error::custom("the object is too large").into());
                }
                Ok(text) => Lookup::Found(Arc::new(serde_json::from_str(&text)?)),
                // Both are a 404, but only the one for a missing object names it.
                Err(CallError::Refused(status)) if status.code == 404 => match &status.details {
                    Some(details) if details.name == name => Lookup::Missing,
                    _ => continue,
                },
                Err(error) => return Err(error),
            };
            self.served.send_if_modified(|served| {
                served.replace(version.clone()).as_ref() != Some(version)
            });
            return Ok(lookup);
        }
        Ok(Lookup::KindMissing)
    }

    fn note(&self, event: Event<'_>) {
        let mut seen = self.seen();
        match event {
            Event::Listing => seen.forget(),
            Event::Listed(object) | Event::Changed(object) => {
                seen.update(object, self.takes_any_size || object.get().len() <= LARGEST_KEPT);
            }
            Event::Deleted(object) => seen.delete(object),
            Event::Synced { .. } => {
                seen.in_sync = true;
                self.synced.notify_waiters();
            }
            Event::Failed { error, earlier_failures } => {
                seen.forget();
                if error.is_not_found() {
                    self.served.send_replace(None);
                } else if earlier_failures == 0 {
                    let kind = self.versions.first().map(|version| version.plural.as_str());
                    tracing::warn!(kind, %error, "a webhook's watch failed; looking up live");
                }
            }
        }
    }

    fn seen(&self) -> MutexGuard<'_, Seen<T>> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T: DeserializeOwned> Seen<T> {
    fn get(&self, key: &Key) -> Option<Arc<T>> {
        self.objects.get(key).filter(|_| self.in_sync).cloned()
    }

    fn all(&self) -> Option<Vec<Arc<T>>> {
        self.in_sync.then(|| self.objects.values().cloned().collect())
    }

    fn delete(&mut self, object: &RawValue) {
        let Ok(key) = Key::of(object) else { return };
        self.objects.remove(&key);
        while self.deleted.pop_front_if(|(_, at)| at.elapsed() >= JUST_DELETED).is_some() {}
        self.deleted.push_back((key, Instant::now()));
    }

    fn forget(&mut self) {
        self.in_sync = false;
        self.objects.clear();
    }

    fn update(&mut self, object: &RawValue, fits: bool) {
        let text = object.get();
        let Ok(key) = Key::of(object) else { return };
        self.objects.remove(&key);
        if fits
            && self.objects.len() < MOST_OBJECTS
            && let Ok(object) = serde_json::from_str(text)
        {
            self.objects.insert(key, Arc::new(object));
        }
    }
}

tokio::task_local! {
    static REVIEW_DEADLINE: Instant;
}

/// Makes the lookups of `review` share one deadline, however many follow each other.
pub async fn with_deadline<T>(review: impl Future<Output = T>) -> T {
    REVIEW_DEADLINE.scope(Instant::now() + DEADLINE, review).await
}

/// Gives up on a lookup at the deadline of the review that it is for.
pub async fn in_time<T>(call: impl Future<Output = Result<T, CallError>>) -> Result<T, CallError> {
    let deadline = REVIEW_DEADLINE.try_get().unwrap_or_else(|_| Instant::now() + DEADLINE);
    timeout_at(deadline, call).await.unwrap_or(Err(CallError::TimedOut))
}
