//! Deciding when each planned change is sent. It is given the time, and sends nothing itself.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque},
    time::Duration,
};

use tokio::time::Instant;

use super::{
    backoff::KindBackoff, debounce::Debounce, history::History, prerequisites::Prerequisites,
    quota_writes::QuotaWrites,
};
use crate::{
    client::requests::CallError,
    cluster::{Cluster, Setback, questions::Question, source::Source},
    k8s::meta::Key,
    plan::desired::{Action, Desired},
};

const MAX_WRITES_PER_LANE: usize = 16;

type ObjectId = (Source, Key);

pub struct Scheduler {
    debounce: Debounce,
    histories: HashMap<ObjectId, History>,
    backoffs: HashMap<Source, KindBackoff>,
    quota: QuotaWrites,
    /// The last plan's writes that may be sent now, by [`lane`].
    queues: [VecDeque<Desired>; 2],
    /// The last plan changes more ClusterQueues than can be written at once.
    many_cluster_queues: bool,
    in_flight: HashSet<ObjectId>,
    /// When a change that is held back will be free.
    alarm: Option<Instant>,
    busy: bool,
}

const CLUSTER_LANE: usize = 0;
/// LocalQueues and namespaces come in thousands. They have requests of their own, so that a hung
/// webhook on them does not delay quota.
const NAMESPACE_LANE: usize = 1;

fn lane(source: Source) -> usize {
    match source {
        Source::LocalQueues | Source::Namespaces => NAMESPACE_LANE,
        _ => CLUSTER_LANE,
    }
}

impl Scheduler {
    pub fn new(settle: Duration) -> Self {
        Self {
            debounce: Debounce::new(settle),
            histories: HashMap::new(),
            backoffs: HashMap::new(),
            quota: QuotaWrites::default(),
            queues: Default::default(),
            many_cluster_queues: false,
            in_flight: HashSet::new(),
            alarm: None,
            busy: false,
        }
    }

    /// Takes the changes of a new plan, in its order. `provisional` says that an open question may
    /// still change the `Kueue` resource. Returns whether the cluster's setbacks have changed.
    pub fn schedule(
        &mut self,
        mut changes: Vec<Desired>,
        provisional: bool,
        cluster: &mut Cluster,
        now: Instant,
    ) -> bool {
        if !provisional && !changes.iter().any(|desired| desired.content.source() == Source::Kueue)
        {
            self.debounce.end();
        }
        self.abandon_queue();
        self.busy = false;
        let waiting = self.quota.order(&mut changes, cluster, now);
        self.alarm = self.quota.alarm().filter(|_| !waiting.is_empty());
        self.many_cluster_queues = changes
            .iter()
            .filter(|desired| desired.content.source() == Source::ClusterQueues)
            .count()
            > MAX_WRITES_PER_LANE;
        let mut pending = Prerequisites::new(provisional);
        let mut setbacks = BTreeMap::new();
        let mut wanted = HashSet::new();
        changes.retain(|desired| {
            let (id, is_kueue) = (desired.id(), desired.content.source() == Source::Kueue);
            let held = (is_kueue && provisional)
                || self.in_flight.contains(&id)
                || (id.0 == Source::ClusterQueues && waiting.contains(&id.1))
                || pending.holds_back(desired);
            let (mut free_at, setback) = if held { (now, cluster.setbacks.get(&id).cloned()) } else { self.consider(&id, desired, now) };
            pending.add(desired, setback.is_some());
            if !held {
                if is_kueue {
                    free_at = free_at.max(self.debounce.due(desired.fingerprint(), now));
                }
                free_at = free_at.max(self.quota.free_at(desired, now));
                // The status has to report an object that keeps being deleted, so it cannot wait for it.
                let deferred = desired.action == Action::Create
                    && self.histories.get(&id).is_some_and(|history| history.defers_creation(now));
                self.busy |= setback.is_none() && !deferred;
                if free_at > now {
                    self.alarm = Some(self.alarm.map_or(free_at, |alarm| alarm.min(free_at)));
                }
            }
            self.busy |= setback.is_none() && self.in_flight.contains(&id);
            if setback == Some(Setback::Paused) && cluster.setbacks.get(&id) != setback.as_ref() {
                tracing::warn!(kind = id.0.kind().kind, name = %id.1, "our write keeps being undone; pausing it");
            }
            setbacks.extend(setback.map(|setback| (id.clone(), setback)));
            wanted.insert(id);
            !held && free_at <= now
        });
        // There may be thousands of namespace writes, so their queue reuses the plan's allocation.
        let of_cluster =
            changes.extract_if(.., |desired| lane(desired.content.source()) == CLUSTER_LANE);
        self.queues[CLUSTER_LANE] = of_cluster.collect();
        changes.shrink_to_fit();
        self.queues[NAMESPACE_LANE] = changes.into();
        // A watch can show a write of the `Kueue` resource before the write's answer comes. Only the
        // answer tells the status that Kueue is restarting, so the status waits for it.
        self.busy |= self.in_flight.iter().any(|id| id.0 == Source::Kueue && !wanted.contains(id));
        // The longest wait goes first, so that a few failing objects cannot take every retry.
        for queue in &mut self.queues {
            queue
                .make_contiguous()
                .sort_by_cached_key(|desired| retry_at(&self.histories, desired));
        }
        self.backoffs.retain(|source, _| wanted.iter().any(|(wanted, _)| wanted == source));
        self.histories.retain(|id, history| {
            if wanted.contains(id) {
                return true;
            }
            history.recovered();
            history.is_worth_keeping(now)
        });
        let setbacks_changed = cluster.setbacks != setbacks;
        cluster.setbacks = setbacks;
        setbacks_changed
    }

    /// What an edit of the stack asks for is not slowed by what came before it.
    pub fn stack_edited(&mut self) {
        self.histories.values_mut().for_each(History::forget_creations);
        self.quota.forget_paces();
    }

    /// For a write that is wanted now: when it may be sent, and what there is to report.
    fn consider(
        &mut self,
        id: &ObjectId,
        desired: &Desired,
        now: Instant,
    ) -> (Instant, Option<Setback>) {
        let (free_at, setback) = self.histories.get_mut(id).map_or((now, None), |history| {
            history.consider(desired.fingerprint(), desired.action == Action::Create, now)
        });
        let Some(backoff) = self.backoffs.get(&id.0) else { return (free_at, setback) };
        let until = backoff.until(retry_at(&self.histories, desired).is_some());
        (
            free_at.max(until.unwrap_or(now)),
            setback.or(backoff.outage().cloned().map(Setback::Failed)),
        )
    }

    /// Drops the queued writes, because their plan is out of date.
    pub fn abandon_queue(&mut self) {
        self.queues = Default::default();
        self.alarm = None;
    }

    /// Drops the writes that relied on answers which no longer hold.
    pub fn reconsider(&mut self, overturned: &BTreeSet<Question>) {
        for queue in self.queues.iter_mut().filter(|_| !overturned.is_empty()) {
            queue.retain(|desired| {
                desired.rests_on.iter().all(|question| !overturned.contains(question))
            });
        }
    }

    /// The next write to send. `current` says that the plan still reflects every fact, and
    /// `is_fresh` whether an answer is recent enough to write on.
    pub fn next(
        &mut self,
        current: bool,
        mut is_fresh: impl FnMut(&Question) -> bool,
    ) -> Option<Desired> {
        for (index, queue) in self.queues.iter_mut().enumerate() {
            let in_flight = self.in_flight.iter().filter(|id| lane(id.0) == index).count();
            while in_flight < MAX_WRITES_PER_LANE
                && let Some(desired) = queue.pop_front()
            {
                let source = desired.content.source();
                let is_quota = source == Source::ClusterQueues;
                let in_bulk = index == NAMESPACE_LANE || (is_quota && self.many_cluster_queues);
                // `is_fresh` asks a stale question again. `any` would stop at the first of them.
                let stale = desired.rests_on.iter().filter(|question| !is_fresh(question)).count();
                // What is skipped here is in the next plan, if it is still wanted.
                if stale == 0 && (current || in_bulk) {
                    self.in_flight.insert(desired.id());
                    if is_quota {
                        self.quota.send(&desired);
                    }
                    return Some(desired);
                }
            }
        }
        None
    }

    /// Whether no ClusterQueue is being written, or is about to be.
    pub fn is_done_with_quota(&self) -> bool {
        self.queues[CLUSTER_LANE].is_empty()
            && self.in_flight.iter().all(|id| id.0 != Source::ClusterQueues)
    }

    pub fn record(&mut self, desired: &Desired, error: Option<&CallError>, now: Instant) {
        let (id, source) = (desired.id(), desired.content.source());
        self.in_flight.remove(&id);
        if source == Source::ClusterQueues {
            self.quota.record(desired, error, now);
        }
        let history = self.histories.entry(id).or_default();
        if let Some(error) = error {
            history.failed(error, now);
            if error.code() != Some(409) {
                self.back_off(source, error, now);
            }
            return;
        }
        history.succeeded(desired.fingerprint(), desired.action == Action::Create, now);
        self.quota.count(desired, now);
        self.backoffs.remove(&source);
        if source == Source::Kueue {
            self.debounce.end();
        }
    }

    fn back_off(&mut self, source: Source, error: &CallError, now: Instant) {
        let backoff = self.backoffs.entry(source).or_insert_with(|| KindBackoff::new(now));
        backoff.failed(error, now);
        self.queues[lane(source)].retain(|desired| {
            desired.content.source() != source
                || backoff.until(retry_at(&self.histories, desired).is_some()).is_none()
        });
    }

    pub fn alarm(&self) -> Option<Instant> {
        self.alarm
    }

    /// Whether a change is on its way. One that has failed, is paused or backs off is not.
    pub fn is_busy(&self) -> bool {
        self.busy
    }
}

fn retry_at(histories: &HashMap<ObjectId, History>, desired: &Desired) -> Option<Instant> {
    histories.get(&desired.id())?.retry_at()
}

#[cfg(test)]
mod tests;
