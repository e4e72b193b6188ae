//! What the scheduler remembers of ClusterQueue writes: how many there have been, and which may yet land.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use tokio::time::Instant;

use super::{
    pace::Pace,
    quota_order::{Step, steps},
};
use crate::{
    client::requests::CallError,
    cluster::{Cluster, source::Source},
    k8s::meta::Key,
    plan::desired::{Action, Desired},
};

/// Twice as long as an API server works on a request.
const MAY_LAND_FOR: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct QuotaWrites {
    /// Those in flight, and those that got no clear answer, with the time after which they cannot land.
    sent: Vec<(Desired, Option<Instant>)>,
    paces: HashMap<(Source, Key), Pace>,
}

/// Whether the server may have carried the write out, or may still.
pub fn may_land(error: Option<&CallError>) -> bool {
    error.is_none_or(|error| error.code().is_none_or(|code| code >= 500))
}

impl QuotaWrites {
    /// Cuts each ClusterQueue's change down to what may go now. Returns those of which nothing may.
    pub fn order(
        &mut self,
        changes: &mut [Desired],
        cluster: &Cluster,
        now: Instant,
    ) -> HashSet<Key> {
        self.sent.retain(|(desired, until)| {
            let live = cluster.cluster_queues.by_key(&desired.key).map(|entry| &entry.revision);
            let is_applicable = match &desired.action {
                Action::Update(update) => live == Some(&update.of),
                _ => live.is_none(),
            };
            until.is_none_or(|until| now < until && is_applicable)
        });
        // A LocalQueue that is to move must not wait out an interval.
        for replacement in changes.iter().filter_map(Desired::replacement) {
            for name in &replacement.after_quota_of {
                self.paces.remove(&(Source::ClusterQueues, Key::named(name)));
            }
        }
        let is_queue = |desired: &Desired| desired.content.source() == Source::ClusterQueues;
        let (Some(first), Some(last)) =
            (changes.iter().position(is_queue), changes.iter().rposition(is_queue))
        else {
            return HashSet::new();
        };
        let queues = &mut changes[first..=last];
        let sent: Vec<&Desired> = self.sent.iter().map(|(desired, _)| desired).collect();
        let is_stuck =
            |key: &Key| cluster.setbacks.contains_key(&(Source::ClusterQueues, key.clone()));
        let mut waiting = HashSet::new();
        for (step, desired) in steps(queues, &sent, is_stuck).into_iter().zip(queues) {
            match step {
                Step::Whole => {}
                Step::Part(part) => *desired = *part,
                Step::Wait => drop(waiting.insert(desired.key.clone())),
            }
        }
        waiting
    }

    pub fn forget_paces(&mut self) {
        self.paces.clear();
    }

    pub fn free_at(&self, desired: &Desired, now: Instant) -> Instant {
        let pace = desired.changes_only_amounts().then(|| self.paces.get(&desired.id())).flatten();
        pace.map_or(now, |pace| pace.free_at(now))
    }

    /// When a write that got no clear answer stops holding other queues back.
    pub fn alarm(&self) -> Option<Instant> {
        self.sent.iter().filter_map(|(_, until)| *until).min()
    }

    pub fn send(&mut self, desired: &Desired) {
        self.sent.push((desired.clone(), None));
    }

    pub fn record(&mut self, desired: &Desired, error: Option<&CallError>, now: Instant) {
        self.sent.retain(|(sent, until)| {
            sent.key != desired.key || (until.is_some() && sent != desired)
        });
        if error.is_some() && may_land(error) {
            self.sent.push((desired.clone(), Some(now + MAY_LAND_FOR)));
        }
    }

    /// For any write that has landed.
    pub fn count(&mut self, desired: &Desired, now: Instant) {
        if desired.changes_only_amounts() {
            self.paces.entry(desired.id()).or_default().count(now);
        }
    }
}
