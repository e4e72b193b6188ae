//! The order in which Kueue tries each ClusterQueue's pending Workloads.

use std::{
    cmp::{Ordering, Reverse},
    collections::{HashMap, HashSet},
    ptr,
};

use kube::core::{Selector, SelectorExt};
use serde::Serialize;

use super::Scheduler;
use crate::{
    explain::{snapshot::Snapshot, wanted::Want},
    k8s::{meta::Labels, names::NAMESPACE_NAME_LABEL},
    kueue::{
        capabilities::{Build, Feature},
        queues::{ClusterQueue, StopPolicy},
        scheduler_settings::SchedulerSettings,
        workload::{Stage, Workload},
    },
};

/// How many Workloads Kueue tries before one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Place {
    pub ahead: usize,
    /// Otherwise `ahead` is a lower bound.
    pub exact: bool,
}

pub struct Lines<'a> {
    snapshot: &'a Snapshot,
    by_queue: HashMap<&'a str, Vec<&'a Workload>>,
    /// By ClusterQueue: those that are out of its line for a backoff or a gate, and may come back.
    set_aside: HashMap<&'a str, Vec<&'a Workload>>,
    /// The ClusterQueues whose line comes from several LocalQueues.
    mixed: HashSet<&'a str>,
    ties_by_uid: bool,
    may_have_admission_fair_sharing: bool,
}

/// Timestamps are whole seconds, and releases break a tie in different ways.
pub fn rank(workload: &Workload) -> (Reverse<i64>, Option<&str>) {
    (Reverse(workload.spec.priority), workload.queued_at())
}

fn local_queue(workload: &Workload) -> (&str, &str) {
    (&workload.metadata.namespace, &workload.spec.queue_name)
}

impl<'a> Lines<'a> {
    pub fn new(snapshot: &'a Snapshot, build: &Build, settings: &SchedulerSettings) -> Self {
        let (mut by_queue, mut set_aside) =
            (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for workload in
            snapshot.workloads.all().filter(|workload| workload.stage() == Stage::Pending)
        {
            let (namespace, name) = local_queue(workload);
            let local = snapshot.local_queues.get(namespace, name).found();
            let Some(local) = local.filter(|local| local.spec.stop_policy == StopPolicy::None)
            else {
                continue;
            };
            let is_set_aside = workload.status.conditions.when_false("Requeued").is_some()
                || workload.gated_by().is_some();
            let lines = if is_set_aside { &mut set_aside } else { &mut by_queue };
            lines.entry(local.spec.cluster_queue.as_str()).or_default().push(workload);
        }
        let mut mixed = HashSet::new();
        for (&name, line) in &mut by_queue {
            line.sort_by_cached_key(|&workload| (rank(workload), &workload.metadata.uid));
            mixed.extend(
                line.iter().any(|other| local_queue(other) != local_queue(line[0])).then_some(name),
            );
        }
        Self {
            snapshot,
            by_queue,
            set_aside,
            mixed,
            ties_by_uid: build.has(Feature::TIES_BY_UID),
            may_have_admission_fair_sharing: settings.has_admission_fair_sharing
                || !settings.are_known,
        }
    }

    /// Those that were seen waiting, in order as far as [`Self::is_before`] knows it.
    pub fn of(&self, queue: &str) -> &[&'a Workload] {
        self.by_queue.get(queue).map_or(&[], Vec::as_slice)
    }

    pub fn set_aside(&self, queue: &str) -> &[&'a Workload] {
        self.set_aside.get(queue).map_or(&[], Vec::as_slice)
    }

    /// Whether its LocalQueues take turns by what they have used, which changes as time passes.
    pub fn is_usage_based(&self, queue: &ClusterQueue) -> bool {
        self.may_have_admission_fair_sharing && queue.is_usage_based()
    }

    /// Whether Kueue tries `one` before `other`, or nothing if it may take either first. They need
    /// not be in the line themselves.
    pub fn is_before(
        &self,
        queue: &ClusterQueue,
        one: &Workload,
        other: &Workload,
    ) -> Option<bool> {
        let takes_turns = self.is_usage_based(queue)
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
        if let Some(&ahead) =
            snapshot.positions.get(id.namespace).and_then(|places| places.get(id.name))
        {
            return Place { ahead, exact: true };
        }
        let name = snapshot.cluster_queue_name(workload).unwrap_or_default();
        let (line, queue) = (self.of(name), snapshot.cluster_queues.named(name).found());
        if queue.is_some_and(|queue| self.is_usage_based(queue)) {
            return Place { ahead: 0, exact: false };
        }
        let ahead = line.partition_point(|other| rank(other) < rank(workload));
        let mut peers = line[ahead..].iter().take_while(|other| rank(other) == rank(workload));
        let is_whole = snapshot.workloads.is_total()
            && snapshot.local_queues.is_total()
            && queue.is_some_and(|queue| queue.status.pending_workloads <= line.len());
        Place { ahead, exact: is_whole && peers.all(|other| other.id() == id) }
    }
}

impl<'a> Scheduler<'a> {
    /// The line that Kueue tries. It sets aside the work of a namespace that the queue does not select.
    pub fn line(&self, queue: &'a ClusterQueue) -> impl Iterator<Item = &'a Workload> {
        self.want(Want::AllNamespaces);
        let line = self.lines.of(queue.name()).iter().copied();
        line.filter(move |workload| !self.excludes(queue, &workload.metadata.namespace))
    }

    /// Whether the queue's selector is known to leave the namespace out. No selector selects nothing.
    pub fn excludes(&self, queue: &ClusterQueue, namespace: &str) -> bool {
        let Some(wanted) = &queue.spec.namespace_selector else { return true };
        let selector = Selector::try_from(wanted.clone()).ok();
        selector
            .zip(self.namespace_labels(namespace))
            .is_some_and(|(selector, labels)| !selector.matches(&labels))
    }

    pub fn namespace_labels(&self, namespace: &str) -> Option<Labels> {
        let mut labels = self.snapshot.namespaces.named(namespace).found()?.metadata.labels.clone();
        // The server sets it, but a manifest need not have it.
        labels.insert(NAMESPACE_NAME_LABEL.to_owned(), namespace.to_owned());
        Some(labels)
    }

    /// The first in a StrictFIFO line, `workload` aside. Nothing passes it.
    pub fn head_besides(
        &self,
        queue: &'a ClusterQueue,
        workload: &Workload,
    ) -> Option<&'a Workload> {
        queue.is_strict().then(|| self.line(queue).find(|other| !ptr::eq(*other, workload)))?
    }

    /// Whether a StrictFIFO line has something before it, or nothing if that is up to Kueue.
    pub fn is_behind_head(&self, queue: &'a ClusterQueue, workload: &Workload) -> Option<bool> {
        let head = self.head_besides(queue, workload);
        head.map_or(Some(false), |head| self.lines.is_before(queue, head, workload))
    }

    /// Under `blockAdmission`, admitted work that keeps every queue from admitting until it is ready.
    pub fn blocking_admission(&self) -> Option<&'a Workload> {
        if !self.settings.blocks_admission {
            return None;
        }
        let admitted = self.holdings.all().map(|held| held.workload);
        let unready = admitted.filter(|workload| {
            workload.stage() == Stage::Admitted
                && workload.status.conditions.when_true("PodsReady").is_none()
        });
        unready.min_by_key(|workload| workload.id())
    }
}
