//! `lossDelay`: capacity counts until it has been gone for that long.

use std::{
    collections::BTreeMap,
    hash::BuildHasher,
    time::{Duration, SystemTime},
};

use foldhash::fast::FixedState;
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};

use super::{accelerator::Vendor, node_sets::NodeSet};
use crate::{
    api::status::QuotaStatus,
    cluster::{
        facts::node::Node,
        history::{CapacityHistory, NodeFlavors, NodeResources, RecentCapacity},
    },
    k8s::{meta::unix_seconds, quantity::Quantity},
};

type Capacities = BTreeMap<(String, String), RecentCapacity>;

pub struct LossDelay {
    pub history: CapacityHistory,
    pub now: SystemTime,
    pub delay: Duration,
}

/// What is known of a row that has no history, as after a restart.
#[derive(Clone, Copy, Default)]
pub struct Unseen<'a> {
    /// How far it is below what the live quota stands for.
    pub lost: Quantity,
    /// What the status last said of it.
    pub stored: Option<&'a QuotaStatus>,
}

impl LossDelay {
    /// Takes note of where each node counts. What has moved to another flavor, or become another
    /// resource, is not lost, and leaves at once: it would otherwise be promised twice.
    pub fn follow_nodes(&mut self, sets: &[NodeSet<'_>], flavors: &[NodeFlavors]) {
        let (CapacityHistory { capacities, nodes }, now) = (&mut self.history, self.now);
        // Each node counts as gone from now, until it is found below.
        nodes.retain(|_, (_, gone_since)| now < *gone_since.get_or_insert(now) + self.delay);
        for (set, flavors) in sets.iter().zip(flavors) {
            for (name, node) in &set.nodes {
                let id = FixedState::default().hash_one(name);
                let (resources, gone_since) = nodes.entry(id).or_default();
                *gone_since = None;
                follow_node(&node.fact, flavors, resources, capacities);
            }
        }
    }

    /// Sets each row's `delayed`, and returns when the next of those losses counts.
    pub fn apply(&mut self, rows: &mut [QuotaStatus], unseen: &[Unseen<'_>]) -> Option<SystemTime> {
        let mut capacities = BTreeMap::new();
        for (row, unseen) in rows.iter_mut().zip(unseen) {
            let (key, counted) = ((row.flavor.clone(), row.resource.clone()), row.capacity());
            let RecentCapacity { last, mut earlier } =
                self.history.capacities.remove(&key).unwrap_or_else(|| unseen.recall(counted));
            earlier.push((last, self.now));
            earlier.retain(|&(amount, since)| amount > counted && self.now < since + self.delay);
            row.delayed =
                earlier.iter().map(|(amount, _)| *amount - counted).max().unwrap_or_default();
            row.delayed_since = earlier.iter().map(|(_, since)| *since).max().and_then(as_stored);
            capacities.insert(key, RecentCapacity { last: counted, earlier });
        }
        self.history.capacities = capacities;
        let waits = self.history.capacities.values().flat_map(|recent| &recent.earlier);
        waits.map(|(_, since)| *since + self.delay).min()
    }
}

impl Unseen<'_> {
    /// A loss that the status has keeps its time. Any further one begins now.
    fn recall(&self, counted: Quantity) -> RecentCapacity {
        let before = counted + self.lost;
        match self.stored.and_then(|row| Some((row, row.delayed_since.as_ref()?))) {
            Some((row, Time(since))) => RecentCapacity {
                last: before.min(row.capacity() - row.delayed),
                earlier: vec![(before, SystemTime::from(*since))],
            },
            None => RecentCapacity { last: before, earlier: Vec::new() },
        }
    }
}

fn as_stored(time: SystemTime) -> Option<Time> {
    Timestamp::from_second(unix_seconds(time).try_into().ok()?).ok().map(Time)
}

/// A resource that the node lacks for now is remembered: it may return elsewhere.
fn follow_node(
    node: &Node,
    flavors: &NodeFlavors,
    resources: &mut NodeResources,
    capacities: &mut Capacities,
) {
    let is_known = |(resource, flavor): (&String, &String)| {
        let known = resources.get(resource);
        known.is_some_and(|(old, most)| old == flavor && *most >= node.allocatable_of(resource))
    };
    if flavors.iter().all(is_known) {
        return;
    }
    let mut remembered = (**resources).clone();
    let mut gaining = Vec::new();
    for (resource, flavor) in flavors {
        let amount = node.allocatable_of(resource);
        let (old, most) =
            remembered.entry(resource.clone()).or_insert_with(|| (flavor.clone(), Quantity::ZERO));
        if amount > *most {
            gaining.extend(Vendor::of_name(resource));
        }
        if old != flavor {
            // Devices from DRA are no part of `allocatable`, so how many have moved is not known.
            let moved = if most.is_positive() { *most } else { Quantity::MAX };
            forget(capacities, (old, resource), moved);
            (*old, *most) = (flavor.clone(), amount);
        }
        *most = amount.max(*most);
    }
    // Whole GPUs that go while slices come on the same node are the same hardware.
    for (resource, (flavor, most)) in &mut remembered {
        if Vendor::of_name(resource).is_some_and(|vendor| gaining.contains(&vendor)) {
            let amount = node.allocatable_of(resource);
            forget(capacities, (flavor, resource), most.above(amount));
            *most = amount;
        }
    }
    *resources = NodeResources::new(remembered);
}

fn forget(capacities: &mut Capacities, (flavor, resource): (&str, &str), gone: Quantity) {
    if let Some(recent) = capacities.get_mut(&(flavor.to_owned(), resource.to_owned())) {
        let earlier = recent.earlier.iter_mut().map(|(amount, _)| amount);
        for amount in earlier.chain([&mut recent.last]) {
            *amount = amount.above(gone);
        }
    }
}
