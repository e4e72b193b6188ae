//! Telling accelerator pools apart where their model label does not.
//!
//! Kueue can be kept off a flavor only by one of its labels, and a flavor confines its pods only by them.

use super::{
    accelerator::Vendor,
    node_sets::{NodeSet, NodeSetId, NodeSets},
    pools::model,
};
use crate::{
    api::{
        names::{GKE_POOL_LABEL, PARTITION_LABELS, POOL_LABELS},
        quota::Flavors,
    },
    cluster::facts::quota_origins::Pool,
};

pub struct PoolLabels<'a> {
    pub flavors: &'a Flavors,
    /// The pools that there have been so far.
    pub stored: &'a [&'a Pool],
    /// Kueue lets a job that selects a label use a flavor without that key. Otherwise, a key that
    /// other nodes have too would close their flavors to jobs that select them by it.
    pub may_share_keys: bool,
}

impl PoolLabels<'_> {
    /// Sets each set's `pool_label`, and returns the accelerator sets that no label tells apart.
    pub fn assign(&self, sets: &mut NodeSets<'_>) -> Vec<NodeSetId> {
        // A node that is starting has its pool's label before it has its accelerators.
        for set in sets.iter_mut().filter(|set| !self.has_model(set)) {
            if let Some((key, vendor)) = self.stored_label(set) {
                (set.pool_label, set.vendor) = (Some(key), Some(vendor));
            }
        }
        let mut unlabelled = Vec::new();
        for id in sets.keys() {
            let set = &sets[id];
            if set.vendor.is_none() || set.nodeless || set.is_orphaned() || set.pool_label.is_some()
            {
                continue;
            }
            if self.has_model(set) {
                let is_confined = self.may_share_keys && self.is_beside_slices(set, sets);
                sets[id].pool_label = is_confined.then_some(GKE_POOL_LABEL);
            } else if !self.flavors.labels.iter().any(|key| self.is_exclusive(key, set, sets)) {
                let key = POOL_LABELS.into_iter().find(|key| self.is_exclusive(key, set, sets));
                sets[id].pool_label = key;
                if key.is_none() {
                    unlabelled.push(id);
                }
            }
        }
        unlabelled
    }

    fn has_model(&self, set: &NodeSet<'_>) -> bool {
        model(set, set.vendor, self.flavors).is_some()
    }

    fn stored_label(&self, set: &NodeSet<'_>) -> Option<(&'static str, &'static Vendor)> {
        let keys = POOL_LABELS
            .into_iter()
            .filter(|key| !self.flavors.labels.iter().any(|listed| listed == key));
        keys.filter_map(|key| Some((key, set.label(key)?))).find_map(|(key, value)| {
            let has_label = |pool: &&&Pool| {
                pool.model(self.flavors).is_none()
                    && pool.labels.get(key).is_some_and(|stored| stored == value)
            };
            let mut vendors = self
                .stored
                .iter()
                .filter(has_label)
                .filter_map(|pool| Vendor::of_flavor(pool.vendor.as_ref()?));
            Some((key, vendors.find(|vendor| set.vendor.is_none_or(|own| own == *vendor))?))
        })
    }

    /// Whether the set has the label, and only sets of its own kind have it too.
    fn is_exclusive(&self, key: &str, set: &NodeSet<'_>, sets: &NodeSets<'_>) -> bool {
        let Some(value) = set.label(key) else { return false };
        let clashes = |other: &NodeSet<'_>| {
            other.label(key).is_some_and(|theirs| theirs == value || !self.may_share_keys)
        };
        // Such a label can come before the accelerators do, but never without them.
        let announces_accelerator = value == "true" && POOL_LABELS.contains(&key);
        let is_alike = |other: &NodeSet<'_>| {
            let is_starting = other.vendor.is_none() && announces_accelerator;
            (other.vendor == set.vendor || is_starting) && !self.has_model(other)
        };
        sets.iter().all(|other| !clashes(other) || is_alike(other))
    }

    /// Whether it has whole GPUs whose model label a pool of slices has too. GKE slices a node pool
    /// as a whole, so that pool's label keeps a pod off them.
    fn is_beside_slices(&self, set: &NodeSet<'_>, sets: &NodeSets<'_>) -> bool {
        let is_sliced =
            |set: &NodeSet<'_>| PARTITION_LABELS.iter().any(|key| set.label(key).is_some());
        let Some((key, value)) = model(set, set.vendor, self.flavors) else { return false };
        let is_stored = |pool: &&Pool| {
            PARTITION_LABELS.iter().any(|key| pool.labels.contains_key(*key))
                && pool.labels.get(&key) == Some(&value)
        };
        set.label(GKE_POOL_LABEL).is_some()
            && !is_sliced(set)
            && (sets.iter().any(|other| is_sliced(other) && other.label(&key) == Some(&value))
                || self.stored.iter().any(is_stored))
    }
}
