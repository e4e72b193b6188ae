//! Looking up objects of one kind, without a round trip when they exist.
//!
//! A watch answers for the objects that it has seen. Only the API server may say that one is
//! missing, so an object created a moment ago is found. The watch starts with the first answer
//! that shows the kind to be served and ends when it no longer is: a kind that is not installed,
//! or that nobody asks about, costs nothing.

use std::{
    collections::VecDeque,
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
    store::{AnyTable, Health, Kept, Lookup, RawObject, Stored, Table},
};

/// For all the lookups of one review. The API server waits two seconds, and must still get what we
/// can say without them.
const DEADLINE: Duration = Duration::from_millis(1500);
/// Bounds on memory. What does not fit is looked up live.
const MAX_OBJECTS: usize = 10_000;
const MAX_KEPT_BYTES: usize = 32 << 10;
/// No real profile, queue or namespace comes near this.
const MAX_READ_BYTES: usize = 256 << 10;
/// Far longer than it takes to delete an object and make it again.
const JUST_DELETED: Duration = Duration::from_secs(5);

/// Why there is no object to give.
#[derive(Debug)]
pub enum GetError {
    NotFound,
    KindNotServed,
    Failed(CallError),
}

struct Cached<T>(Arc<T>);

impl<T: DeserializeOwned> Stored for Cached<T> {
    /// An unreadable object is left out, so that no review goes by an older state of it.
    fn parse(raw: &RawObject<'_>, _: &Kept) -> Result<Option<Self>, String> {
        Ok(serde_json::from_str(raw.json.get()).ok().map(Self))
    }
}

pub struct Cache<T> {
    client: Client,
    /// The same objects in each API version that may serve them, the preferred one first.
    versions: Vec<Collection>,
    served: watch::Sender<Option<Collection>>,
    table: Mutex<Table<Cached<T>>>,
    /// The oldest first.
    deleted: Mutex<VecDeque<(Key, Instant)>>,
    synced: Notify,
    takes_any_size: bool,
}

impl<T: DeserializeOwned> Cache<T> {
    pub fn new(client: Client, versions: impl Into<Vec<Collection>>) -> Self {
        Self {
            client,
            versions: versions.into(),
            served: watch::Sender::new(None),
            table: Mutex::default(),
            deleted: Mutex::default(),
            synced: Notify::new(),
            takes_any_size: false,
        }
    }

    /// For a `T` that keeps little of an object that may be large.
    pub fn of_any_size(self) -> Self {
        Self { takes_any_size: true, ..self }
    }

    pub async fn get(&self, namespace: Option<&str>, name: &str) -> Result<Arc<T>, GetError> {
        // Users write these names, and they are about to become part of a URL.
        if !is_dns_subdomain(name) || !namespace.is_none_or(is_dns_label) {
            return Err(GetError::NotFound);
        }
        if let Some(table) = self.table_in_sync()
            && let Lookup::Found(Cached(object)) = table.get(namespace.unwrap_or_default(), name)
        {
            return Ok(object.clone());
        }
        in_time(self.ask(namespace, name)).await.map_err(GetError::Failed)?
    }

    /// Waits for the watch that `get` has started.
    pub async fn all(&self) -> Result<Vec<Arc<T>>, CallError> {
        in_time(async {
            loop {
                let synced = self.synced.notified();
                if let Some(table) = self.table_in_sync() {
                    return Ok(table.all().map(|Cached(object)| object.clone()).collect());
                }
                synced.await;
            }
        })
        .await
    }

    pub fn was_just_deleted(&self, key: &Key) -> bool {
        lock(&self.deleted).iter().any(|(gone, at)| gone == key && at.elapsed() < JUST_DELETED)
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
        let known =
            || self.served.borrow().as_ref().map(|served| Some(served) == self.versions.first());
        // A watch of the older version outlives the upgrade that brings the newer.
        if known() != Some(true) && is_dns_label(namespace) {
            // Asking updates `served`, whether or not the object exists.
            _ = in_time(self.ask(Some(namespace), name)).await.ok()?;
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
                _ = served.changed() => {
                    lock(&self.table).set_health(Health::Unread);
                }
            }
        }
    }

    /// The outer error is that the server gave no answer.
    async fn ask(
        &self,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Result<Arc<T>, GetError>, CallError> {
        for version in &self.versions {
            let request = version.clone().within(namespace).request();
            let request = request.get(name, &GetParams::default())?;
            let answer = match timely(self.client.request_text(request)).await {
                Ok(text) if text.len() > MAX_READ_BYTES && !self.takes_any_size => {
                    return Err(serde_json::Error::custom("the object is too large").into());
                }
                Ok(text) => Ok(Arc::new(serde_json::from_str(&text)?)),
                // Both are a 404, but only the one for a missing object names it.
                Err(CallError::Refused(status)) if status.code == 404 => match &status.details {
                    Some(details) if details.name == name => Err(GetError::NotFound),
                    _ => continue,
                },
                Err(error) => return Err(error),
            };
            self.served.send_if_modified(|served| {
                served.replace(version.clone()).as_ref() != Some(version)
            });
            return Ok(answer);
        }
        Ok(Err(GetError::KindNotServed))
    }

    fn note(&self, event: Event<'_>) {
        let mut table = lock(&self.table);
        match event {
            Event::Listing | Event::Failed { .. } => table.set_health(Health::Unread),
            Event::Listed(json) | Event::Changed(json) if !self.has_room(&table, json) => {
                table.apply(Event::Deleted(json))
            }
            _ => table.apply(event),
        };
        match event {
            Event::Deleted(json) if let Ok(key) = Key::of(json) => {
                let mut deleted = lock(&self.deleted);
                while deleted.pop_front_if(|(_, at)| at.elapsed() >= JUST_DELETED).is_some() {}
                deleted.push_back((key, Instant::now()));
            }
            Event::Synced { .. } => self.synced.notify_waiters(),
            Event::Failed { error, .. } if error.is_not_found() => {
                _ = self.served.send_replace(None)
            }
            Event::Failed { error, earlier_failures: 0 } => {
                let kind = self.versions.first().map(|version| version.plural.as_str());
                tracing::warn!(kind, %error, "a webhook's watch failed; looking up live");
            }
            _ => {}
        }
    }

    fn has_room(&self, table: &Table<Cached<T>>, json: &RawValue) -> bool {
        let replaces = || Key::of(json).is_ok_and(|key| table.by_key(&key).is_some());
        (self.takes_any_size || json.get().len() <= MAX_KEPT_BYTES)
            && (table.all().len() < MAX_OBJECTS || replaces())
    }

    fn table_in_sync(&self) -> Option<MutexGuard<'_, Table<Cached<T>>>> {
        Some(lock(&self.table)).filter(|table| table.is_total())
    }
}

/// A review that panicked must not fail all later ones.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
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
