//! The work that has quota: as it is now, or as a forecast supposes it to be.

use std::{cmp::Reverse, collections::HashMap, ptr, rc::Rc};

use super::quota::{FlavorResource, Quantities, QuotaTree, Usage};
use crate::{
    k8s::quantity::Quantity,
    kueue::{
        queues::ClusterQueue,
        workload::{Stage, Workload},
    },
};

/// A Workload with the quota that it holds.
#[derive(Clone)]
pub struct Holding<'a> {
    pub workload: &'a Workload,
    pub queue: &'a str,
    amounts: Rc<[(FlavorResource<'a>, Quantity)]>,
}

impl<'a> Holding<'a> {
    pub fn new(workload: &'a Workload, queue: &'a str, amounts: Quantities<'a>) -> Self {
        Self { workload, queue, amounts: amounts.into_iter().collect() }
    }

    /// What Kueue gave it, less the part of the pods that have finished.
    fn as_admitted(workload: &'a Workload) -> Option<Self> {
        let queue = &workload.status.admission.as_ref()?.cluster_queue;
        let mut amounts = Quantities::new();
        for (flavor, resource, amount) in workload.held() {
            *amounts.entry(FlavorResource { flavor, resource }).or_default() += amount;
        }
        Some(Self::new(workload, queue, amounts))
    }

    pub fn amounts(&self) -> impl Iterator<Item = (&FlavorResource<'a>, &Quantity)> + Clone {
        self.amounts.iter().map(|(pair, amount)| (pair, amount))
    }

    pub fn uses(&self, pair: FlavorResource<'_>) -> bool {
        self.amounts.iter().any(|(held, _)| *held == pair)
    }

    pub fn is(&self, workload: &Workload) -> bool {
        ptr::eq(self.workload, workload)
    }

    /// Kueue first preempts what is on its way out, then the lowest priority, then the newest.
    fn preemption_order(&self) -> impl Ord + use<'a> {
        let workload = self.workload;
        let reserved = workload.status.conditions.when_true("QuotaReserved");
        let since = reserved.map(|condition| Reverse(condition.since.as_deref()));
        (workload.eviction().is_none(), workload.spec.priority, since, &workload.metadata.uid)
    }
}

/// Every Workload that has quota now, by ClusterQueue.
pub struct Holdings<'a>(HashMap<&'a str, Vec<Holding<'a>>>);

impl<'a> Holdings<'a> {
    pub fn new(workloads: impl Iterator<Item = &'a Workload>) -> Self {
        let mut by_queue: HashMap<_, Vec<_>> = HashMap::new();
        let unfinished = workloads.filter(|workload| workload.stage() != Stage::Finished);
        for holding in unfinished.filter_map(Holding::as_admitted) {
            by_queue.entry(holding.queue).or_default().push(holding);
        }
        Self(by_queue)
    }

    pub fn of(&self, queue: &str) -> &[Holding<'a>] {
        self.0.get(queue).map_or(&[], Vec::as_slice)
    }

    pub fn all(&self) -> impl Iterator<Item = &Holding<'a>> {
        self.0.values().flatten()
    }

    /// What the Workloads that were read hold in a queue.
    pub fn seen_in(&self, queue: &str) -> Quantities<'a> {
        let mut seen = Quantities::new();
        for (&pair, &amount) in self.of(queue).iter().flat_map(Holding::amounts) {
            *seen.entry(pair).or_default() += amount;
        }
        seen
    }

    /// Other namespaces' Workloads may be hidden, and the queue's status may lag.
    pub fn usage_of(&self, queue: &'a ClusterQueue) -> Quantities<'a> {
        let mut usage = self.seen_in(queue.name());
        for flavor in &queue.status.flavors_reservation {
            for reserved in &flavor.resources {
                let pair = FlavorResource { flavor: &flavor.name, resource: &reserved.name };
                let used = usage.entry(pair).or_default();
                *used = reserved.total.max(*used);
            }
        }
        usage
    }
}

#[derive(Clone)]
pub struct State<'a> {
    pub usage: Usage<'a>,
    /// In the order of preemption.
    holdings: Vec<Holding<'a>>,
}

impl<'a> State<'a> {
    pub fn idle() -> Self {
        Self::in_use(Usage::idle())
    }

    /// With nothing that could be preempted.
    pub fn in_use(usage: Usage<'a>) -> Self {
        Self { usage, holdings: Vec::new() }
    }

    pub(super) fn present(mut holdings: Vec<Holding<'a>>) -> Self {
        holdings.sort_by_cached_key(Holding::preemption_order);
        Self { usage: Usage::default(), holdings }
    }

    pub fn holdings(&self) -> &[Holding<'a>] {
        &self.holdings
    }

    /// The same, with more work admitted.
    pub fn with(
        mut self,
        quota: &QuotaTree<'a>,
        more: impl IntoIterator<Item = Holding<'a>>,
    ) -> Self {
        for holding in more {
            self.reserve(quota, &holding);
            self.holdings.push(holding);
        }
        self.holdings.sort_by_cached_key(Holding::preemption_order);
        self
    }

    /// Takes the quota in a way that no preemption can undo.
    pub fn reserve(&mut self, quota: &QuotaTree<'a>, holding: &Holding<'a>) {
        quota.charge(&mut self.usage, quota.member(holding.queue), holding.amounts(), 1);
    }

    pub fn remove(&mut self, quota: &QuotaTree<'a>, workload: &Workload) {
        for holding in self.holdings.extract_if(.., |holding| holding.is(workload)) {
            quota.charge(&mut self.usage, quota.member(holding.queue), holding.amounts(), -1);
        }
    }
}
