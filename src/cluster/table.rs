//! The facts about one kind of object, and whether they can be trusted.

use std::{cmp::Ordering, collections::BTreeMap};

use internment::ArcIntern;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

use super::kept::Kept;
use crate::k8s::{
    json::parse_object,
    meta::{Labels, WithMetadata},
};

/// What we keep of an object.
pub trait Fact: PartialEq + Sized {
    fn read(json: &RawValue) -> Result<Self, String>;

    /// An irrelevant object is never parsed, so it can neither fail nor cause a new plan.
    fn is_relevant(_key: &Key) -> bool {
        true
    }

    /// Drops the optional parts that are not wanted.
    fn trim(&mut self, _kept: &Kept) {}
}

/// One state of one object. A write names it, so that it cannot land on any other.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Revision {
    pub uid: Box<str>,
    pub version: u64,
}

#[derive(Debug)]
pub struct Entry<F> {
    pub fact: F,
    pub revision: Revision,
    pub terminating: bool,
    /// Those that the table keeps.
    pub(crate) labels: Option<ArcIntern<Labels>>,
    listed: bool,
}

impl<F> Entry<F> {
    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        self.labels.as_ref()?.get(key).map(String::as_str)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Health {
    /// No plan needs it, or what says where to find it is unknown.
    #[default]
    Unread,
    Syncing,
    Ready,
    /// The cluster does not serve the kind.
    Absent,
    Failed(String),
}

#[derive(Debug)]
pub struct Table<F> {
    /// Boxed, because a map that is filled in order leaves half of each of its nodes empty.
    entries: BTreeMap<Key, Box<Entry<F>>>,
    unreadable: BTreeMap<Key, String>,
    health: Health,
    /// How far the watch has come.
    watched: u64,
    kept: Kept,
}

impl<F> Default for Table<F> {
    fn default() -> Self {
        Self {
            entries: BTreeMap::new(),
            unreadable: BTreeMap::new(),
            health: Health::Unread,
            watched: 0,
            kept: Kept::default(),
        }
    }
}

impl<F> Table<F> {
    /// Whether what is not in the table is not in the cluster.
    pub fn is_known(&self) -> bool {
        matches!(self.health, Health::Ready | Health::Absent) && self.unreadable.is_empty()
    }

    pub fn get(&self, key: &Key) -> Option<&Entry<F>> {
        self.entries.get(key).map(Box::as_ref)
    }

    pub fn named(&self, name: &str) -> Option<&Entry<F>> {
        self.get(&Key::named(name))
    }

    /// The object of a source that has at most one.
    pub fn only(&self) -> Option<&Entry<F>> {
        self.entries.values().next().map(Box::as_ref)
    }

    pub(super) fn only_mut(&mut self) -> Option<&mut F> {
        self.entries.values_mut().next().map(|entry| &mut entry.fact)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Key, &Entry<F>)> {
        self.entries.iter().map(|(key, entry)| (key, entry.as_ref()))
    }

    pub fn facts(&self) -> impl Iterator<Item = &F> {
        self.entries.values().map(|entry| &entry.fact)
    }
}

/// A table of any fact. Methods that return a `bool` say whether a plan could come out otherwise.
pub trait AnyTable {
    fn health(&self) -> &Health;
    fn set_health(&mut self, health: Health) -> bool;
    fn failure(&self) -> Option<String>;
    fn is_empty(&self) -> bool;
    fn revision(&self, key: &Key) -> Option<&Revision>;
    /// Takes an object from a file, in the place of any of the same name.
    fn load(&mut self, json: &RawValue) -> Result<(), String>;
    fn begin_list(&mut self);
    fn listed(&mut self, json: &RawValue);
    /// Forgets what the list did not mention.
    fn end_list(&mut self, version: &str);
    fn changed(&mut self, json: &RawValue) -> bool;
    fn deleted(&mut self, json: &RawValue) -> bool;
    /// Takes the answer to a write of ours, unless the watch is already past it. For one version
    /// the answer wins: a watch that is older than its CRD's schema leaves the new fields out.
    fn written(&mut self, json: &RawValue);
    fn forget(&mut self, key: &Key, uid: &str);
    /// Says what to keep of the objects that come from now on.
    fn keep(&mut self, _kept: Kept) {}
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Identity<'a> {
    name: String,
    namespace: Option<String>,
    uid: Option<Box<str>>,
    resource_version: Option<String>,
    deletion_timestamp: Option<IgnoredAny>,
    #[serde(borrow)]
    labels: Option<&'a RawValue>,
}

/// An object's key and revision, whether it is being deleted, and its labels.
type Identified<'a> = (Key, Revision, bool, Option<&'a RawValue>);

fn identify(json: &RawValue) -> Result<Identified<'_>, String> {
    let WithMetadata::<Identity> { metadata } = parse_object(json)?;
    if metadata.name.is_empty() {
        return Err("metadata.name is missing".to_owned());
    }
    let key = Key { namespace: metadata.namespace.unwrap_or_default(), name: metadata.name };
    let version = metadata.resource_version.and_then(|text| text.parse().ok()).unwrap_or(0);
    let revision = Revision { uid: metadata.uid.unwrap_or_default(), version };
    Ok((key, revision, metadata.deletion_timestamp.is_some(), metadata.labels))
}

impl<F: Fact> Table<F> {
    fn put(
        &mut self,
        (key, revision, terminating, labels): Identified<'_>,
        json: &RawValue,
    ) -> bool {
        if !F::is_relevant(&key) {
            return false;
        }
        let mut fact = match F::read(json) {
            Ok(fact) => fact,
            Err(problem) => return self.unreadable.insert(key, problem).is_none(),
        };
        fact.trim(&self.kept);
        let labels = self.kept.of(labels);
        let mended = self.unreadable.remove(&key).is_some();
        match self.entries.get_mut(&key) {
            // The old fact is kept for what it has cached.
            Some(old)
                if (&old.fact, &old.revision.uid, old.terminating, &old.labels)
                    == (&fact, &revision.uid, terminating, &labels) =>
            {
                (old.revision, old.listed) = (revision, true);
                mended
            }
            _ => {
                let entry = Entry { fact, revision, terminating, labels, listed: true };
                self.entries.insert(key, Box::new(entry));
                true
            }
        }
    }

    /// How an event's version compares with ours, which the answer to a write may have advanced.
    fn age_of(&mut self, key: &Key, revision: &Revision) -> Ordering {
        self.watched = revision.version;
        let ours = self.entries.get(key).map(|entry| entry.revision.version);
        Some(revision.version).cmp(&ours)
    }
}

impl<F: Fact> AnyTable for Table<F> {
    fn health(&self) -> &Health {
        &self.health
    }

    fn set_health(&mut self, health: Health) -> bool {
        if matches!(health, Health::Absent | Health::Unread) {
            self.entries.clear();
            self.unreadable.clear();
        }
        std::mem::replace(&mut self.health, health) != self.health
    }

    fn failure(&self) -> Option<String> {
        match &self.health {
            Health::Failed(cause) => Some(cause.clone()),
            _ => {
                self.unreadable.first_key_value().map(|(key, problem)| format!("{key}: {problem}"))
            }
        }
    }

    fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    fn revision(&self, key: &Key) -> Option<&Revision> {
        self.get(key).map(|entry| &entry.revision)
    }

    fn load(&mut self, json: &RawValue) -> Result<(), String> {
        let identity = identify(json)?;
        let key = identity.0.clone();
        self.unreadable.remove(&key);
        self.put(identity, json);
        self.unreadable.remove(&key).map_or(Ok(()), Err)
    }

    fn begin_list(&mut self) {
        self.unreadable.clear();
        self.entries.values_mut().for_each(|entry| entry.listed = false);
    }

    fn listed(&mut self, json: &RawValue) {
        if let Ok(identity) = identify(json) {
            self.put(identity, json);
        }
    }

    fn end_list(&mut self, version: &str) {
        self.entries.retain(|_, entry| entry.listed);
        self.watched = version.parse().unwrap_or(0);
        self.health = Health::Ready;
    }

    fn changed(&mut self, json: &RawValue) -> bool {
        identify(json).is_ok_and(|identity| {
            self.age_of(&identity.0, &identity.1).is_gt() && self.put(identity, json)
        })
    }

    fn deleted(&mut self, json: &RawValue) -> bool {
        identify(json).is_ok_and(|(key, revision, ..)| {
            self.age_of(&key, &revision).is_ge()
                && (self.unreadable.remove(&key).is_some() | self.entries.remove(&key).is_some())
        })
    }

    fn written(&mut self, json: &RawValue) {
        if let Ok(identity) = identify(json)
            && self.health == Health::Ready
            && (identity.1.version > self.watched
                || self.revision(&identity.0) == Some(&identity.1))
        {
            self.put(identity, json);
        }
    }

    fn forget(&mut self, key: &Key, uid: &str) {
        if self.entries.get(key).is_some_and(|entry| *entry.revision.uid == *uid) {
            self.entries.remove(key);
        }
    }

    fn keep(&mut self, kept: Kept) {
        self.kept = kept;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{json, value::to_raw_value};

    use super::*;
    use crate::cluster::facts::LegacyConfigMap;

    fn object(version: u64, text: &str) -> Box<RawValue> {
        let metadata = json!({"name": "one", "uid": "1", "resourceVersion": version.to_string()});
        let data = json!({crate::api::names::LEGACY_CONFIG_KEY: text});
        to_raw_value(&json!({"metadata": metadata, "data": data})).unwrap()
    }

    fn after(steps: impl FnOnce(&mut Table<LegacyConfigMap>)) -> Option<String> {
        let mut table = Table::default();
        table.end_list("1");
        steps(&mut table);
        table.only()?.fact.text.clone()
    }

    #[test]
    fn the_answer_to_a_write_wins_over_an_event_of_its_version_in_either_order() {
        let answer_first = after(|table| {
            table.written(&object(2, "whole"));
            table.changed(&object(2, "pruned"));
        });
        let event_first = after(|table| {
            table.changed(&object(2, "pruned"));
            table.written(&object(2, "whole"));
        });

        assert_eq!([answer_first.as_deref(), event_first.as_deref()], [Some("whole"); 2]);
    }

    #[test]
    fn a_late_answer_undoes_neither_a_later_change_nor_a_deletion() {
        let changed = after(|table| {
            table.changed(&object(3, "later"));
            table.written(&object(2, "ours"));
        });
        let deleted = after(|table| {
            table.changed(&object(2, "ours"));
            table.deleted(&object(3, "ours"));
            table.written(&object(2, "ours"));
        });

        assert_eq!([changed.as_deref(), deleted.as_deref()], [Some("later"), None]);
    }
}
