//! The order in which Kueue tries each ClusterQueue's pending Workloads.

use std::{cmp::Reverse, collections::HashMap, fmt};

use serde::Serialize;

use super::snapshot::Snapshot;
use crate::kueue::{
    queues::StopPolicy,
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
}

/// Timestamps are whole seconds, and releases break a tie in different ways.
fn rank(workload: &Workload) -> (Reverse<i64>, Option<&str>) {
    (Reverse(workload.spec.priority), workload.queued_at())
}

impl<'a> Lines<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let mut by_queue: HashMap<&str, Vec<&Workload>> = HashMap::new();
        for workload in snapshot.workloads.all().filter(|next| next.stage() == Stage::Pending) {
            let queue =
                snapshot.local_queues.get(&workload.metadata.namespace, &workload.spec.queue_name);
            if let Some(queue) = queue.found()
                && queue.spec.stop_policy == StopPolicy::None
                && workload.status.conditions.when_false("Requeued").is_none()
            {
                by_queue.entry(&queue.spec.cluster_queue).or_default().push(workload);
            }
        }
        for line in by_queue.values_mut() {
            line.sort_by_cached_key(|&next| (rank(next), &next.metadata.uid));
        }
        Self { snapshot, by_queue }
    }

    /// The Workloads that were seen waiting for a ClusterQueue, in order.
    pub fn of(&self, queue: &str) -> &[&'a Workload] {
        self.by_queue.get(queue).map_or(&[], Vec::as_slice)
    }

    /// Those of its line that come before it. It need not be in the line itself.
    pub fn before(&self, queue: &str, workload: &Workload) -> &[&'a Workload] {
        let (line, own) = (self.of(queue), (rank(workload), &workload.metadata.uid));
        &line[..line.partition_point(|other| (rank(other), &other.metadata.uid) < own)]
    }

    /// Kueue's own answer, or else a count of what was seen.
    pub fn place(&self, workload: &Workload) -> Place {
        let (snapshot, id) = (self.snapshot, workload.id());
        if let Some(&ahead) = snapshot.positions.get(id.namespace).and_then(|it| it.get(id.name)) {
            return Place { ahead, exact: true };
        }
        let name = snapshot.cluster_queue_name(workload).unwrap_or_default();
        let (line, queue) = (self.of(name), snapshot.cluster_queues.named(name).found());
        if queue.is_some_and(|it| it.spec.admission_scope.admission_mode.starts_with("UsageBased"))
        {
            return Place { ahead: 0, exact: false };
        }
        let ahead = line.partition_point(|other| rank(other) < rank(workload));
        let mut peers = line[ahead..].iter().take_while(|other| rank(other) == rank(workload));
        let is_whole = snapshot.workloads.coverage.is_total()
            && snapshot.local_queues.coverage.is_total()
            && queue.is_some_and(|it| it.status.pending_workloads <= line.len());
        Place { ahead, exact: is_whole && peers.all(|other| other.id() == id) }
    }
}
