//! Keeping the timeline in step with the cache.

use std::sync::{Mutex, MutexGuard};

use super::cache::Change;
use crate::{
    api::names::STACK_NAME,
    explain::{Snapshot, live::watched::Update, usage::Usage},
    history::{
        period::now,
        timeline::{Seen, Timeline},
    },
    k8s::{meta::Key, names::group_of},
    kueue::names::QUEUE_GROUP,
    webhooks::lock,
};

/// The model's thread writes it, and the recorder reads it.
#[derive(Default)]
pub struct History {
    timeline: Mutex<Timeline>,
    keep_days: Mutex<Option<u32>>,
}

/// An object whose changes the timeline follows.
pub enum Followed {
    Workload(Key),
    ClusterQueue(Key),
}

impl Followed {
    pub fn in_change(change: &Change) -> Option<Self> {
        let Change::Watched(kind, Update::Put(json) | Update::Deleted(json)) = change else {
            return None;
        };
        match (group_of(&kind.api_version), kind.name.as_str()) {
            (QUEUE_GROUP, "Workload") => Key::of(json).ok().map(Self::Workload),
            (QUEUE_GROUP, "ClusterQueue") => Key::of(json).ok().map(Self::ClusterQueue),
            _ => None,
        }
    }
}

impl History {
    pub fn timeline(&self) -> MutexGuard<'_, Timeline> {
        lock(&self.timeline)
    }

    /// What the stack asks for, if there is one and it does.
    pub fn keep_days(&self) -> Option<u32> {
        *lock(&self.keep_days)
    }

    /// After each change of the cache. Only a filled one tells a deletion from a list that is under way.
    pub fn observe(&self, snapshot: &Snapshot, is_filled: bool, changed: Option<Followed>) {
        let (mut timeline, now) = (self.timeline(), now());
        if !is_filled || snapshot.no_queue_api {
            return timeline.stop_watching(now);
        }
        let stack = snapshot.stacks.named(STACK_NAME).found();
        *lock(&self.keep_days) = stack.and_then(|stack| stack.spec.components.kueue.keep_days());
        if !timeline.is_watching() {
            timeline.start_watching(now);
            snapshot
                .cluster_queues
                .iter()
                .for_each(|(key, queue)| timeline.observe_queue(&key.name, Some(queue), now));
            snapshot
                .workloads
                .iter()
                .for_each(|(key, _)| timeline.observe_workload(key, seen(snapshot, key), now));
            return;
        }
        match changed {
            Some(Followed::Workload(key)) => {
                timeline.observe_workload(&key, seen(snapshot, &key), now)
            }
            Some(Followed::ClusterQueue(key)) => {
                timeline.observe_queue(&key.name, snapshot.cluster_queues.by_key(&key), now)
            }
            None => {}
        }
    }

    pub fn observe_hardware(&self, usage: &Usage<'_>) {
        let hardware = usage
            .flavors
            .iter()
            .filter_map(|row| Some((row.flavor, row.resource, row.on_nodes.hardware?)));
        let accelerators =
            usage.flavors.iter().filter(|row| row.is_accelerator).map(|row| row.resource);
        self.timeline().observe_hardware(hardware, accelerators, now());
    }

    /// For when no change waits.
    pub fn advance(&self) {
        self.timeline().advance(now());
    }
}

fn seen<'a>(snapshot: &'a Snapshot, key: &Key) -> Option<Seen<'a>> {
    let workload = snapshot.workloads.by_key(key)?;
    let namespace = snapshot.namespaces.named(&key.namespace).found();
    Some(Seen {
        workload,
        namespace_uid: namespace.map_or("", |namespace| &namespace.metadata.uid),
        queue: snapshot.cluster_queue_name(workload).unwrap_or_default(),
    })
}
