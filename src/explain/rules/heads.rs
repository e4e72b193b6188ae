//! Which admitted work the first Workloads in a cohort's lines could preempt.

use std::collections::HashSet;

use crate::{
    explain::{Explainer, preemption::policy_allows},
    k8s::quantity::Quantity,
    kueue::{queues::ClusterQueue, workload::Workload},
    quota::ledger::{Usage, charges},
};

pub struct Heads<'a> {
    /// Each has the highest priority of its line.
    firsts: Vec<(&'a ClusterQueue, &'a Workload)>,
    /// The ClusterQueues that borrow now.
    borrowers: HashSet<&'a str>,
}

impl<'a> Heads<'a> {
    pub fn new(explainer: &Explainer<'a>, queues: &[&'a ClusterQueue]) -> Self {
        let (ledger, now) = (&explainer.ledger, Usage::default());
        let first =
            |&queue: &&'a ClusterQueue| Some((queue, *explainer.lines.of(queue.name()).first()?));
        let borrows = |name: &&'a str| {
            let mut held = ledger.reserving(name).iter().flat_map(|it| charges(it));
            held.any(|(pool, _)| ledger.unused(&now, name, pool) < Quantity::ZERO)
        };
        Self {
            firsts: queues.iter().filter_map(first).collect(),
            borrowers: queues.iter().map(|it| it.name()).filter(borrows).collect(),
        }
    }

    /// The ClusterQueues whose policies let their head preempt `held`, quota aside.
    pub fn allowed_to_preempt(&self, held: &Workload) -> impl Iterator<Item = &'a str> {
        let allowed =
            self.firsts.iter().filter(move |(queue, head)| policy_allows(queue, head, held));
        allowed.map(|(queue, _)| queue.name())
    }

    /// Kueue reclaims the newest work of the lowest priority first, and only while its queue borrows.
    /// Work in a queue that does not borrow now is therefore safe, unless a higher priority joins it.
    pub fn may_preempt(&self, explainer: &Explainer<'a>, held: &Workload) -> bool {
        let Some(own) = held.status.admission.as_ref().map(|it| &*it.cluster_queue) else {
            return false;
        };
        let next = explainer.lines.of(own).first();
        let is_reclaimable = self.borrowers.contains(own)
            || next.is_some_and(|it| it.spec.priority > held.spec.priority);
        self.allowed_to_preempt(held).any(|queue| is_reclaimable || queue == own)
    }
}
