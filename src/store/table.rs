//! The objects of one kind, and the ways to read them.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    coverage::{Coverage, Health},
    kept::Kept,
};
use crate::k8s::meta::Key;

#[derive(Debug, PartialEq)]
pub enum Lookup<'a, T> {
    Found(&'a T),
    Absent,
    Unknown,
}

impl<'a, T> Lookup<'a, T> {
    pub fn found(self) -> Option<&'a T> {
        match self {
            Self::Found(object) => Some(object),
            Self::Absent | Self::Unknown => None,
        }
    }

    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::Unknown)
    }
}

/// By namespace and name. Cluster-scoped objects are in namespace `""`.
#[derive(Debug)]
pub struct Table<T> {
    /// Boxed, because a map that is filled in order leaves half of each of its nodes empty.
    pub(super) rows: BTreeMap<Key, Box<Row<T>>>,
    /// Asked for by name, and not found.
    pub(super) absent: BTreeSet<Key>,
    pub(super) coverage: Coverage,
    /// The resource version that the watch has reached.
    pub(super) watched: u64,
    pub(super) kept: Kept,
}

#[derive(Debug)]
pub(super) struct Row<T> {
    pub object: T,
    /// False from the start of a relist until the relist mentions it.
    pub is_confirmed: bool,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        let (rows, absent, coverage, watched, kept) = Default::default();
        Self { rows, absent, coverage, watched, kept }
    }
}

impl<T> Table<T> {
    pub fn get(&self, namespace: &str, name: &str) -> Lookup<'_, T> {
        let key = Key::new(namespace, name);
        match self.by_key(&key) {
            Some(object) => Lookup::Found(object),
            None if self.includes(namespace) || self.absent.contains(&key) => Lookup::Absent,
            None => Lookup::Unknown,
        }
    }

    pub fn named(&self, name: &str) -> Lookup<'_, T> {
        self.get("", name)
    }

    pub fn by_key(&self, key: &Key) -> Option<&T> {
        self.rows.get(key).map(|row| &row.object)
    }

    pub fn by_key_mut(&mut self, key: &Key) -> Option<&mut T> {
        self.rows.get_mut(key).map(|row| &mut row.object)
    }

    /// The object of a table that has at most one.
    pub fn only(&self) -> Option<&T> {
        self.all().next()
    }

    pub fn all(&self) -> impl ExactSizeIterator<Item = &T> {
        self.rows.values().map(|row| &row.object)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Key, &T)> {
        self.rows.iter().map(|(key, row)| (key, &row.object))
    }

    /// The objects of one namespace, with their names.
    pub fn within(&self, namespace: &str) -> impl Iterator<Item = (&str, &T)> + use<'_, T> {
        let start = Key::new(namespace, "");
        let rows = self.rows.range(&start..);
        rows.take_while(move |(key, _)| key.namespace == start.namespace)
            .map(|(key, row)| (key.name.as_str(), &row.object))
    }

    /// Those that have an object.
    pub fn namespaces(&self) -> BTreeSet<&str> {
        self.rows.keys().map(|key| key.namespace.as_str()).collect()
    }

    /// Whether some list succeeded, if only of one namespace.
    pub fn is_listed(&self) -> bool {
        self.coverage.health == Health::Ready || !self.coverage.namespaces.is_empty()
    }

    pub fn includes(&self, namespace: &str) -> bool {
        self.coverage.includes(namespace)
    }

    pub fn is_total(&self) -> bool {
        self.coverage.is_total()
    }

    /// Whether every object was read, or the cluster does not serve the kind.
    pub fn is_known(&self) -> bool {
        self.is_total() || self.coverage.health == Health::Absent
    }
}
