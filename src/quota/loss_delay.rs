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

/// What a row starts from when it has no history, as after a restart.
#[derive(Clone, Copy, Default)]
pub struct Baseline<'a> {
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
    pub fn apply(
        &mut self,
        rows: &mut [QuotaStatus],
        baselines: &[Baseline<'_>],
    ) -> Option<SystemTime> {
        let mut capacities = BTreeMap::new();
        for (row, baseline) in rows.iter_mut().zip(baselines) {
            let (key, counted) = ((row.flavor.clone(), row.resource.clone()), row.capacity());
            let RecentCapacity { last, mut earlier } =
                self.history.capacities.remove(&key).unwrap_or_else(|| baseline.recall(counted));
            earlier.push((last, self.now));
            earlier.retain(|&(amount, since)| amount > counted && self.now < since + self.delay);
            row.delayed =
                earlier.iter().map(|(amount, _)| *amount - counted).max().unwrap_or_default();
            row.delayed_since = earlier.iter().map(|(_, since)| *since).max().and_then(as_stored);
            capacities.insert(key, RecentCapacity { last: counted, earlier });
        }
        self.history.capacities = capacities;
        let losses = self.history.capacities.values().flat_map(|recent| &recent.earlier);
        losses.map(|(_, since)| *since + self.delay).min()
    }
}

impl Baseline<'_> {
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
        known.is_some_and(|(old, peak)| old == flavor && *peak >= node.allocatable_of(resource))
    };
    if flavors.iter().all(is_known) {
        return;
    }
    let mut remembered = (**resources).clone();
    let mut gaining = Vec::new();
    for (resource, flavor) in flavors {
        let amount = node.allocatable_of(resource);
        let (old, peak) =
            remembered.entry(resource.clone()).or_insert_with(|| (flavor.clone(), Quantity::ZERO));
        if amount > *peak {
            gaining.extend(Vendor::of_name(resource));
        }
        if old != flavor {
            // Devices from DRA are no part of `allocatable`, so how many have moved is not known.
            let moved = if peak.is_positive() { *peak } else { Quantity::MAX };
            forget(capacities, (old, resource), moved);
            old.clone_from(flavor);
            *peak = amount;
        }
        *peak = amount.max(*peak);
    }
    // Whole GPUs that go while slices come on the same node are the same hardware.
    for (resource, (flavor, peak)) in &mut remembered {
        if Vendor::of_name(resource).is_some_and(|vendor| gaining.contains(&vendor)) {
            let amount = node.allocatable_of(resource);
            forget(capacities, (flavor, resource), peak.above(amount));
            *peak = amount;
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

#[cfg(test)]
mod tests {
    use super::*;

    fn minute(number: u64) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(60 * number)
    }

    fn ten_minutes() -> LossDelay {
        LossDelay {
            history: CapacityHistory::default(),
            now: minute(0),
            delay: Duration::from_secs(600),
        }
    }

    fn row(gpus: i64) -> QuotaStatus {
        let (flavor, resource) = ("h100".to_owned(), "nvidia.com/gpu".to_owned());
        QuotaStatus {
            flavor,
            resource,
            allocatable: Quantity::units(gpus),
            ..QuotaStatus::default()
        }
    }

    impl LossDelay {
        /// The capacity when the nodes have `gpus` at that minute, and when it next falls.
        fn count(
            &mut self,
            at: u64,
            gpus: i64,
            baseline: Baseline<'_>,
        ) -> (i64, Option<SystemTime>) {
            let mut rows = [row(gpus)];
            self.now = minute(at);
            let falls_at = self.apply(&mut rows, &[baseline]);
            (rows[0].capacity().count_of(Quantity::units(1)), falls_at)
        }

        fn at(&mut self, at: u64, gpus: i64) -> (i64, Option<SystemTime>) {
            self.count(at, gpus, Baseline::default())
        }
    }

    #[test]
    fn a_loss_counts_once_it_has_lasted_and_a_gain_at_once() {
        let mut delay = ten_minutes();

        assert_eq!(delay.at(0, 16), (16, None));
        assert_eq!(delay.at(1, 8), (16, Some(minute(11))));
        assert_eq!(delay.at(10, 8), (16, Some(minute(11))));
        assert_eq!(delay.at(11, 8), (8, None));
        assert_eq!(delay.at(12, 24), (24, None));
    }

    #[test]
    fn a_second_loss_waits_for_its_own_ten_minutes() {
        let mut delay = ten_minutes();
        delay.at(0, 24);
        delay.at(1, 16);

        assert_eq!(delay.at(5, 8), (24, Some(minute(11))));
        assert_eq!(delay.at(11, 8), (16, Some(minute(15))));
        assert_eq!(delay.at(15, 8), (8, None));
    }

    #[test]
    fn capacity_that_comes_back_and_goes_again_waits_anew() {
        let mut delay = ten_minutes();
        delay.at(0, 16);
        delay.at(1, 8);

        assert_eq!(delay.at(5, 16), (16, None));
        assert_eq!(delay.at(9, 8), (16, Some(minute(19))));
    }

    #[test]
    fn after_a_restart_a_loss_keeps_the_time_that_the_status_has() {
        let lost = Quantity::units(8);
        let stored = QuotaStatus { delayed: lost, delayed_since: as_stored(minute(1)), ..row(8) };

        let recorded = ten_minutes().count(7, 8, Baseline { lost, stored: Some(&stored) });
        let unrecorded = ten_minutes().count(7, 8, Baseline { lost, stored: None });

        assert_eq!(recorded, (16, Some(minute(11))));
        assert_eq!(unrecorded, (16, Some(minute(17))));
    }
}
