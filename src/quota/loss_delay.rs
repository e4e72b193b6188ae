//! `lossDelay`: capacity counts until it has been gone for that long.

use std::{
    collections::BTreeMap,
    hash::BuildHasher,
    time::{Duration, Instant},
};

use foldhash::fast::FixedState;

use super::node_sets::NodeSet;
use crate::{
    api::status::QuotaStatus,
    cluster::history::{CapacityHistory, NodeFlavors, RecentCapacity},
    k8s::quantity::Quantity,
};

pub struct LossDelay {
    pub history: CapacityHistory,
    pub now: Instant,
    pub delay: Duration,
}

impl LossDelay {
    /// Takes note of where each node counts. What has moved to another flavor is not lost, and
    /// leaves its old flavor at once: it would otherwise be promised twice.
    pub fn follow_nodes(&mut self, sets: &[NodeSet<'_>], flavors: &[NodeFlavors]) {
        let (CapacityHistory { capacities, nodes }, now) = (&mut self.history, self.now);
        // Each node counts as gone from now, until it is found below.
        nodes.retain(|_, (_, gone_since)| now < *gone_since.get_or_insert(now) + self.delay);
        for (set, flavors) in sets.iter().zip(flavors) {
            for (name, node) in &set.nodes {
                let id = FixedState::default().hash_one(name);
                let (before, gone_since) =
                    nodes.entry(id).or_insert_with(|| (flavors.clone(), None));
                *gone_since = None;
                if before == flavors {
                    continue;
                }
                // A resource that the node lacks for now is remembered: it may return elsewhere.
                let mut after = (**before).clone();
                for (resource, flavor) in flavors.iter() {
                    let old =
                        after.insert(resource.clone(), flavor.clone()).filter(|it| it != flavor);
                    let recent = old.and_then(|old| capacities.get_mut(&(old, resource.clone())));
                    if let Some(RecentCapacity { last, earlier }) = recent {
                        let moved =
                            Some(node.fact.allocatable_of(resource)).filter(|it| it.is_positive());
                        for amount in earlier.iter_mut().map(|(amount, _)| amount).chain([last]) {
                            *amount = amount.above(moved.unwrap_or(Quantity::MAX));
                        }
                    }
                }
                *before = NodeFlavors::new(after);
            }
        }
    }

    /// Sets each row's `delayed`, and returns when the next of those losses counts. `unseen_losses`
    /// is what each row is taken to have lost just now, if it has no history.
    pub fn apply(
        &mut self,
        rows: &mut [QuotaStatus],
        unseen_losses: &[Quantity],
    ) -> Option<Instant> {
        let mut capacities = BTreeMap::new();
        for (row, &lost) in rows.iter_mut().zip(unseen_losses) {
            let (key, counted) = ((row.flavor.clone(), row.resource.clone()), row.capacity());
            let new = RecentCapacity { last: counted + lost, earlier: Vec::new() };
            let RecentCapacity { last, mut earlier } =
                self.history.capacities.remove(&key).unwrap_or(new);
            earlier.push((last, self.now));
            earlier.retain(|&(amount, since)| amount > counted && self.now < since + self.delay);
            row.delayed =
                earlier.iter().map(|(amount, _)| *amount - counted).max().unwrap_or_default();
            capacities.insert(key, RecentCapacity { last: counted, earlier });
        }
        self.history.capacities = capacities;
        let waits = self.history.capacities.values().flat_map(|recent| &recent.earlier);
        waits.map(|(_, since)| *since + self.delay).min()
    }
}
