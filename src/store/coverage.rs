//! How much of a kind has been read.

use std::collections::{BTreeMap, BTreeSet};

use crate::k8s::meta::Key;

/// The state of a kind in the whole cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Health {
    #[default]
    Unread,
    Syncing,
    Ready,
    /// The cluster does not serve the kind.
    Absent,
    Failed(String),
}

#[derive(Debug, Default)]
pub struct Coverage {
    pub(super) health: Health,
    /// Those that were listed on their own.
    pub(super) namespaces: BTreeSet<String>,
    /// The objects that exist but could not be parsed, each with the cause.
    pub(crate) unreadable: BTreeMap<Key, String>,
}

impl Coverage {
    /// Notes that one namespace was listed, or all of them.
    pub fn add(&mut self, namespace: Option<&str>) {
        match namespace {
            Some(name) => _ = self.namespaces.insert(name.to_owned()),
            None => self.health = Health::Ready,
        }
    }

    /// Whether every object in the namespace was read.
    pub fn includes(&self, namespace: &str) -> bool {
        (matches!(self.health, Health::Ready | Health::Absent)
            || self.namespaces.contains(namespace))
            && !self.unreadable.keys().any(|key| key.namespace == namespace)
    }

    /// Whether every object in the cluster was read.
    pub fn is_total(&self) -> bool {
        self.health == Health::Ready && self.unreadable.is_empty()
    }
}
