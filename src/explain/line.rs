//! The order in which Kueue tries each ClusterQueue's pending Workloads.

use std::{
    cmp::{Ordering, Reverse},
    collections::{HashMap, HashSet},
    fmt, ptr,
};

use serde::Serialize;

use super::snapshot::Snapshot;
use crate::kueue::{
    capabilities::Feature,
    queues::{ClusterQueue, StopPolicy},
    workload::{Stage, Workload},
};

/// How many Workloads Kueue tries before one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Place {
    pub ahead: usize,
    /// Otherwise `ahead` is a lower bound.
    pub exact: bool,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self { ahead: 0, exact: true } => f.write_str("first in line"),
            Self { ahead: 0, exact: false } => f.write_str("place unknown"),
            Self { ahead, exact: true } => write!(f, "{ahead} ahead of it"),
            Self { ahead, exact: false } => write!(f, "at least {ahead} ahead of it"),
        }
    }
}

pub struct Lines<'a> {
    snapshot: &'a Snapshot,
    by_queue: HashMap<&'a str, Vec<&'a Workload>>,
    /// The ClusterQueues whose line comes from several LocalQueues.
    mixed: HashSet<&'a str>,
    /// The ClusterQueues with a Workload that is out of line for a backoff.
    backing_off: HashSet<&'a str>,
    ties_by_uid: bool,
}

/// Timestamps are whole seconds, and releases break a tie in different ways.
fn rank(workload: &Workload) -> (Reverse<i64>, Option<&str>) {
    (Reverse(workload.spec.priority), workload.queued_at())
}

/// Puts the Workloads of one ClusterQueue in the order of its line.
pub fn sort(workloads: &mut [&Workload]) {
    workloads.sort_by_cached_key(|&next| (rank(next), &next.metadata.uid));
}

fn local_queue(workload: &Workload) -> (&str, &str) {
    (&workload.metadata.namespace, &workload.spec.queue_name)
}

impl<'a> Lines<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let mut by_queue: HashMap<&str, Vec<&Workload>> = HashMap::new();
        let mut backing_off = HashSet::new();
        for workload in snapshot.workloads.all().filter(|next| next.stage() == Stage::Pending) {
            let queue =
                snapshot.local_queues.get(&workload.metadata.namespace, &workload.spec.queue_name);
            let Some(queue) = queue.found().filter(|it| it.spec.stop_policy == StopPolicy::None)
            else {
                continue;
            };
            let name = queue.spec.cluster_queue.as_str();
            match workload.status.conditions.when_false("Requeued") {
                Some(_) => drop(backing_off.insert(name)),
                None => by_queue.entry(name).or_default().push(workload),
            }
        }
        by_queue.values_mut().for_each(|line| sort(line));
        let mixed = by_queue
            .iter()
            .filter(|(_, line)| line.iter().any(|it| local_queue(it) != local_queue(line[0])));
        let mixed = mixed.map(|(name, _)| *name).collect();
        let ties_by_uid = snapshot.build().has(Feature::TIES_BY_UID);
        Self { snapshot, by_queue, mixed, backing_off, ties_by_uid }
    }

    /// Whether a Workload that is not in the ClusterQueue's line may come back to it by itself.
    pub fn has_backoff(&self, queue: &str) -> bool {
        self.backing_off.contains(queue)
    }

    /// The Workloads that were seen waiting for a ClusterQueue, in order as far as [`Self::is_before`] knows it.
    pub fn of(&self, queue: &str) -> &[&'a Workload] {
        self.by_queue.get(queue).map_or(&[], Vec::as_slice)
    }

    /// Whether Kueue tries `one` before `other`, or nothing if it may take either first. They need not
    /// be in the line themselves.
    pub fn is_before(
        &self,
        queue: &ClusterQueue,
        one: &Workload,
        other: &Workload,
    ) -> Option<bool> {
        let takes_turns = queue.is_usage_based()
            && (self.mixed.contains(queue.name()) || local_queue(one) != local_queue(other));
        match rank(one).cmp(&rank(other)) {
            _ if ptr::eq(one, other) => Some(false),
            _ if takes_turns => None,
            Ordering::Equal => self.ties_by_uid.then(|| one.metadata.uid < other.metadata.uid),
            order => Some(order.is_lt()),
        }
    }

    /// Kueue's own answer, or else a count of what was seen.
    pub fn place(&self, workload: &Workload) -> Place {
        let (snapshot, id) = (self.snapshot, workload.id());
        if let Some(&ahead) = snapshot.positions.get(id.namespace).and_then(|it| it.get(id.name)) {
            return Place { ahead, exact: true };
        }
        let name = snapshot.cluster_queue_name(workload).unwrap_or_default();
        let (line, queue) = (self.of(name), snapshot.cluster_queues.named(name).found());
        if queue.is_some_and(ClusterQueue::is_usage_based) {
            return Place { ahead: 0, exact: false };
        }
        let ahead = line.partition_point(|other| rank(other) < rank(workload));
        let mut peers = line[ahead..].iter().take_while(|other| rank(other) == rank(workload));
        let is_whole = snapshot.workloads.is_total()
            && snapshot.local_queues.is_total()
            && queue.is_some_and(|it| it.status.pending_workloads <= line.len());
        Place { ahead, exact: is_whole && peers.all(|other| other.id() == id) }
    }
}
