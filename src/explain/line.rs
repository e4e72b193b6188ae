//! The order in which Kueue tries each ClusterQueue's pending Workloads.

use std::{cmp::Reverse, collections::HashMap};

use super::snapshot::Snapshot;
use crate::{
    k8s::meta::Id,
    kueue::{
        queues::StopPolicy,
        workload::{Stage, Workload},
    },
};

#[derive(Default)]
pub struct Lines<'a> {
    heads: HashMap<&'a str, &'a Workload>,
    places: HashMap<Id<'a>, usize>,
}

impl<'a> Lines<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let mut ordered = Self::default();
        let mut lines: HashMap<&str, Vec<&Workload>> = HashMap::new();
        for workload in snapshot.workloads.all().filter(|next| next.stage() == Stage::Pending) {
            let queue =
                snapshot.local_queues.get(&workload.metadata.namespace, &workload.spec.queue_name);
            if let Some(queue) = queue.found()
                && queue.spec.stop_policy == StopPolicy::None
                && workload.status.conditions.when_false("Requeued").is_none()
            {
                lines.entry(&queue.spec.cluster_queue).or_default().push(workload);
            }
        }
        for (queue, mut line) in lines {
            line.sort_by_key(|next| {
                (Reverse(next.spec.priority), &next.metadata.creation_timestamp)
            });
            ordered.heads.extend(line.first().map(|&head| (queue, head)));
            ordered.places.extend(line.iter().enumerate().map(|(place, next)| (next.id(), place)));
        }
        ordered
    }

    pub fn head(&self, queue: &str) -> Option<&'a Workload> {
        self.heads.get(queue).copied()
    }

    /// How many of the visible workloads Kueue tries before this one.
    pub fn ahead_of(&self, workload: &'a Workload) -> usize {
        self.places.get(&workload.id()).copied().unwrap_or_default()
    }
}
