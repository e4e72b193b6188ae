//! Which admitted work Kueue's classical preemption would stop, to make room for a Workload.

use std::cmp::Reverse;

use super::snapshot::Snapshot;
use crate::{
    k8s::quantity::Quantity,
    kueue::{queues::ClusterQueue, workload::Workload},
    quota::ledger::{FlavorResource, Ledger, Usage, charges},
};

/// A Workload that wants quota in the flavors that were chosen for it.
pub struct Preemptor<'p, 'a> {
    pub ledger: &'p Ledger<'a>,
    pub queue: &'a ClusterQueue,
    pub workload: &'a Workload,
    /// Each pool once.
    pub needs: &'p [(FlavorResource<'a>, Quantity)],
}

fn queue_of(held: &Workload) -> &str {
    held.status.admission.as_ref().map_or("", |admission| &admission.cluster_queue)
}

/// Whether `queue`'s policies let `workload` preempt `held`, quota aside.
pub fn policy_allows(queue: &ClusterQueue, workload: &Workload, held: &Workload) -> bool {
    let policies = &queue.spec.preemption;
    let policy = match queue_of(held) == queue.name() {
        true => &policies.within_cluster_queue,
        false => &policies.reclaim_within_cohort,
    };
    let (own, theirs) = (workload.spec.priority, held.spec.priority);
    match policy.as_str() {
        "Any" => true,
        "LowerPriority" => theirs < own,
        "LowerOrNewerEqualPriority" => {
            theirs < own || (theirs == own && held.queued_at() > workload.queued_at())
        }
        _ => false,
    }
}

/// Puts admitted work in the order in which Kueue stops it, but for whose queue it is in.
pub fn sort_for_preemption(admitted: &mut [&Workload]) {
    admitted.sort_by_cached_key(|&held| {
        let reserved = held.status.conditions.when_true("QuotaReserved");
        let since = Reverse(reserved.and_then(|it| it.since.as_deref()));
        (held.eviction().is_none(), held.spec.priority, since, &held.metadata.uid)
    });
}

/// The ClusterQueues that can borrow from `queue`, and itself.
pub fn cohort_of<'a>(
    snapshot: &'a Snapshot,
    ledger: &Ledger<'a>,
    queue: &'a ClusterQueue,
) -> Vec<&'a ClusterQueue> {
    match queue.cohort() {
        None => vec![queue],
        Some(_) => {
            let all = snapshot.cluster_queues.all();
            all.filter(|other| ledger.share_quota(queue.name(), other.name())).collect()
        }
    }
}

/// The same for the ClusterQueues that share quota, and for no others.
pub fn cohort_key<'a>(ledger: &Ledger<'a>, queue: &'a ClusterQueue) -> String {
    ledger.root(queue.name()).map_or(queue.name().to_owned(), |root| format!("/{root}"))
}

impl<'a> Preemptor<'_, 'a> {
    fn lacking(&self, usage: &Usage<'a>) -> Vec<(FlavorResource<'a>, Quantity)> {
        let free = |pool| self.ledger.balance(usage, self.queue.name(), pool).max(Quantity::ZERO);
        self.needs.iter().copied().filter(|&(pool, amount)| amount > free(pool)).collect()
    }

    pub fn borrows(&self, usage: &Usage<'a>) -> bool {
        self.ledger.would_borrow(usage, self.queue.name(), self.needs)
    }

    fn may_borrow_against(&self, held: &Workload) -> bool {
        let policy = &self.queue.spec.preemption.borrow_within_cohort;
        policy.policy == "LowerPriority"
            && held.spec.priority < self.workload.spec.priority
            && policy.max_priority_threshold.is_none_or(|most| held.spec.priority <= most)
    }

    /// Says of admitted work whether it could be among the victims, in whatever order they are taken.
    /// `for_room` counts the pools that it has enough of, since work there takes room on nodes too.
    pub fn candidates(&self, usage: &Usage<'a>, for_room: bool) -> impl Fn(&'a Workload) -> bool {
        let contested = if for_room { self.needs.to_vec() } else { self.lacking(usage) };
        move |held| {
            let pools = || contested.iter().map(|(pool, _)| *pool);
            let borrows = |pool| self.ledger.unused(usage, queue_of(held), pool) < Quantity::ZERO;
            policy_allows(self.queue, self.workload, held)
                && charges(held).any(|(pool, _)| pools().any(|it| it == pool))
                && (queue_of(held) == self.queue.name() || pools().any(borrows))
        }
    }

    /// The fewest of `admitted` to stop: none if it fits as it is, and `None` if nothing helps.
    /// `admitted` is as [`sort_for_preemption`] leaves it. `has_nodes` says whether its pods could
    /// be placed with those gone.
    pub fn victims(
        &self,
        usage: &Usage<'a>,
        admitted: &[&'a Workload],
        has_nodes: impl Fn(&[&'a Workload]) -> bool,
    ) -> Option<Vec<&'a Workload>> {
        let (ledger, name) = (self.ledger, self.queue.name());
        let mut lacking = self.lacking(usage);
        let borrows_to_preempt =
            self.queue.spec.preemption.borrow_within_cohort.policy == "LowerPriority";
        if !borrows_to_preempt
            && lacking.iter().any(|&(pool, need)| need > ledger.nominal(name, pool))
        {
            return None;
        }
        if lacking.is_empty() {
            if has_nodes(&[]) {
                return Some(Vec::new());
            }
            lacking = self.needs.to_vec();
        }
        let contested = |pool| lacking.iter().any(|(lacked, _)| *lacked == pool);
        let (evicted, running) =
            admitted.split_at(admitted.partition_point(|it| it.eviction().is_some()));
        let in_order = [(evicted, false), (evicted, true), (running, false), (running, true)];
        let candidates = in_order.into_iter().flat_map(|(part, is_own)| {
            part.iter().filter(move |held| (queue_of(held) == name) == is_own)
        });
        let candidates = candidates.filter(|held| {
            policy_allows(self.queue, self.workload, held)
                && charges(held).any(|it| contested(it.0))
        });
        let within_nominal = !self.borrows(usage);
        [false, true].into_iter().find_map(|may_borrow| {
            let fits = |usage: &Usage<'a>, gone: &[&'a Workload]| {
                self.lacking(usage).is_empty()
                    && (may_borrow || !self.borrows(usage))
                    && has_nodes(gone)
            };
            let (mut usage, mut gone) = (usage.clone(), Vec::new());
            for &held in candidates.clone() {
                let is_borrower =
                    |it: &(_, _)| ledger.unused(&usage, queue_of(held), it.0) < Quantity::ZERO;
                let reclaimable = lacking.iter().any(is_borrower)
                    && (!may_borrow || within_nominal || self.may_borrow_against(held));
                if queue_of(held) == name || reclaimable {
                    ledger.charge_workload(&mut usage, held, -1);
                    gone.push(held);
                    if fits(&usage, &gone) {
                        return Some(self.spare_the_needless(usage, gone, fits));
                    }
                }
            }
            None
        })
    }

    fn spare_the_needless(
        &self,
        mut usage: Usage<'a>,
        mut gone: Vec<&'a Workload>,
        fits: impl Fn(&Usage<'a>, &[&'a Workload]) -> bool,
    ) -> Vec<&'a Workload> {
        for index in (0..gone.len() - 1).rev() {
            let spared = gone.remove(index);
            self.ledger.charge_workload(&mut usage, spared, 1);
            if !fits(&usage, &gone) {
                self.ledger.charge_workload(&mut usage, spared, -1);
                gone.insert(index, spared);
            }
        }
        gone
    }
}
