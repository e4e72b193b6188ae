//! Filling a table, from a list, a file or a watch.

use kube::Client;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::{
    coverage::{Coverage, Health},
    kept::Kept,
    raw::{RawObject, Revision},
    table::{Row, Table},
};
use crate::{
    client::{
        requests::{CallError, Collection},
        watch::Event,
    },
    k8s::{json::parse_object, meta::Key},
};

/// What a table keeps of an object.
pub trait Stored: Sized {
    /// Nothing if the object is to be left out.
    fn parse(raw: &RawObject<'_>, kept: &Kept) -> Result<Option<Self>, String>;

    /// Says whether the newer state may differ in a way that matters.
    fn update(&mut self, newer: Self) -> bool {
        *self = newer;
        true
    }

    /// With one, an event that is older than what the table has is ignored.
    fn revision(&self) -> Option<&Revision> {
        None
    }
}

impl<T: DeserializeOwned> Stored for T {
    fn parse(raw: &RawObject<'_>, _: &Kept) -> Result<Option<Self>, String> {
        parse_object(raw.json).map(Some)
    }
}

/// A table, whatever it holds. A method that changes it returns whether a reader could tell.
pub trait AnyTable {
    fn health(&self) -> &Health;
    fn failure(&self) -> Option<String>;
    fn is_empty(&self) -> bool;
    fn revision(&self, key: &Key) -> Option<&Revision>;

    /// `Unread` and `Absent` also empty the table.
    fn set_health(&mut self, health: Health) -> bool;
    /// Says what to keep of the objects that come from now on.
    fn keep(&mut self, kept: Kept);
    /// Adds or replaces an object. One that cannot be parsed leaves the kind only partly known.
    fn put(&mut self, raw: RawObject<'_>) -> Result<bool, String>;
    fn remove(&mut self, key: &Key) -> bool;
    /// Notes that the object was asked for by name, and does not exist.
    fn mark_absent(&mut self, key: Key);
    /// Notes that every object has been added, of one namespace or of all.
    fn mark_listed(&mut self, namespace: Option<&str>);
    /// Takes one event of a watch on the whole kind.
    fn apply(&mut self, event: Event<'_>) -> bool;
    /// Takes the answer to a write of ours, unless the watch is already past it. For one version
    /// the answer wins: a watch that is older than its CRD's schema leaves the new fields out.
    fn written(&mut self, json: &RawValue);

    /// Takes an object from a file.
    fn load(&mut self, json: &RawValue) -> Result<(), String> {
        self.put(RawObject::identify(json)?).map(drop)
    }

    /// Removes an object that we deleted, unless another has taken its name since.
    fn forget(&mut self, key: &Key, uid: &str) {
        if self.revision(key).is_some_and(|revision| *revision.uid == *uid) {
            self.remove(key);
        }
    }
}

impl<T: Stored> AnyTable for Table<T> {
    fn health(&self) -> &Health {
        &self.coverage.health
    }

    fn failure(&self) -> Option<String> {
        if let Health::Failed(cause) = self.health() {
            return Some(cause.clone());
        }
        let (key, problem) = self.coverage.unreadable.first_key_value()?;
        Some(format!("{key}: {problem}"))
    }

    fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    fn revision(&self, key: &Key) -> Option<&Revision> {
        self.by_key(key)?.revision()
    }

    fn set_health(&mut self, health: Health) -> bool {
        let differs = *self.health() != health;
        if matches!(health, Health::Absent | Health::Unread) {
            self.rows.clear();
            self.absent.clear();
            self.coverage = Coverage::default();
        }
        self.coverage.health = health;
        differs
    }

    fn keep(&mut self, kept: Kept) {
        self.kept = kept;
    }

    fn put(&mut self, raw: RawObject<'_>) -> Result<bool, String> {
        let object = match T::parse(&raw, &self.kept) {
            Ok(Some(object)) => object,
            Ok(None) => return Ok(self.remove(&raw.key)),
            Err(problem) => {
                self.coverage.unreadable.insert(raw.key, problem.clone());
                return Err(problem);
            }
        };
        let was_unreadable = self.coverage.unreadable.remove(&raw.key).is_some();
        let Some(row) = self.rows.get_mut(&raw.key) else {
            self.rows.insert(raw.key, Box::new(Row { object, is_confirmed: true }));
            return Ok(true);
        };
        row.is_confirmed = true;
        Ok(row.object.update(object) || was_unreadable)
    }

    fn remove(&mut self, key: &Key) -> bool {
        let was_unreadable = self.coverage.unreadable.remove(key).is_some();
        self.rows.remove(key).is_some() || was_unreadable
    }

    fn mark_absent(&mut self, key: Key) {
        self.remove(&key);
        self.absent.insert(key);
    }

    fn mark_listed(&mut self, namespace: Option<&str>) {
        self.coverage.add(namespace);
    }

    fn apply(&mut self, event: Event<'_>) -> bool {
        match event {
            Event::Listing => {
                self.coverage.unreadable.clear();
                self.rows.values_mut().for_each(|row| row.is_confirmed = false);
                *self.health() == Health::Ready && self.set_health(Health::Syncing)
            }
            Event::Listed(json) => {
                // An object that cannot be parsed shows in `failure`.
                _ = self.load(json);
                false
            }
            Event::Synced { version } => {
                self.rows.retain(|_, row| row.is_confirmed);
                self.watched = version.parse().unwrap_or(0);
                self.mark_listed(None);
                true
            }
            Event::Changed(json) | Event::Deleted(json) => {
                let Ok(raw) = RawObject::identify(json) else { return false };
                self.watched = raw.revision.version;
                // The answer to a write may have brought a later version than the watch has.
                let stored = self.revision(&raw.key).map(|revision| revision.version);
                if matches!(event, Event::Deleted(_)) {
                    return stored <= Some(self.watched) && self.remove(&raw.key);
                }
                let was_readable = !self.coverage.unreadable.contains_key(&raw.key);
                stored < Some(self.watched) && self.put(raw).unwrap_or(was_readable)
            }
            Event::Failed { error, .. } => self.set_health(Health::Failed(error.to_string())),
        }
    }

    fn written(&mut self, json: &RawValue) {
        if let Ok(raw) = RawObject::identify(json)
            && *self.health() == Health::Ready
            && (raw.revision.version > self.watched
                || self.revision(&raw.key) == Some(&raw.revision))
        {
            _ = self.put(raw);
        }
    }
}

/// Fills a table once, as a watch would begin.
pub async fn list(
    client: &Client,
    collection: &Collection,
    table: &mut dyn AnyTable,
) -> Result<(), CallError> {
    table.apply(Event::Listing);
    let listing = collection.list(client, |json| {
        table.apply(Event::Listed(json));
        Ok(())
    });
    let outcome = listing.await;
    table.apply(match &outcome {
        Ok(version) => Event::Synced { version },
        Err(error) => Event::Failed { error, earlier_failures: 0 },
    });
    outcome.map(drop)
}
