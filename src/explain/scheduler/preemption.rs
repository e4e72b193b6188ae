//! Which admitted work Kueue would stop to make room for a Workload: the candidates, and the
//! classical way of choosing among them.

use super::{
    flavors::PendingWorkload,
    quota::{FlavorResource, MemberId, Quantities, QuotaTree, Usage},
    state::Holding,
};
use crate::{
    k8s::quantity::Quantity,
    kueue::{queues::ClusterQueue, workload::Workload},
};

/// Whether a queue's policies let `workload` preempt `held`, quota aside.
pub fn policy_allows(queue: &ClusterQueue, workload: &Workload, held: &Holding<'_>) -> bool {
    let policies = &queue.spec.preemption;
    let is_own = held.queue == queue.name();
    let policy =
        if is_own { &policies.within_cluster_queue } else { &policies.reclaim_within_cohort };
    let (own, theirs) = (workload.spec.priority, held.workload.spec.priority);
    match policy.as_str() {
        "Any" => true,
        "LowerPriority" => theirs < own,
        "LowerOrNewerEqualPriority" => {
            theirs < own || (theirs == own && held.workload.queued_at() > workload.queued_at())
        }
        _ => false,
    }
}

pub fn preempts_within(queue: &ClusterQueue) -> bool {
    !["", "Never"].contains(&queue.spec.preemption.within_cluster_queue.as_str())
}

pub fn reclaims(queue: &ClusterQueue) -> bool {
    queue.cohort().is_some()
        && !["", "Never"].contains(&queue.spec.preemption.reclaim_within_cohort.as_str())
}

pub fn preempts_to_borrow(queue: &ClusterQueue) -> bool {
    queue.spec.preemption.borrow_within_cohort.policy == "LowerPriority"
}

/// One search for targets.
#[derive(Clone, Copy)]
pub struct Preemption<'p, 'a> {
    pub quota: &'p QuotaTree<'a>,
    pub pending: &'p PendingWorkload<'a>,
    pub usage: &'p Usage<'a>,
    /// In the order of preemption.
    pub holdings: &'p [Holding<'a>],
    pub requests: &'p Quantities<'a>,
    /// Those of `requests` for which work must be stopped.
    pub contested: &'p [FlavorResource<'a>],
    /// Whether its pods could be placed in their topology with these gone.
    pub has_room: &'p dyn Fn(&[&Holding<'a>]) -> bool,
}

/// The work that has been chosen so far, and the usage without it.
pub struct Targets<'p, 'a> {
    pub chosen: Vec<&'p Holding<'a>>,
    pub usage: Usage<'a>,
}

impl<'p, 'a> Targets<'p, 'a> {
    pub fn push(&mut self, quota: &QuotaTree<'a>, target: &'p Holding<'a>) {
        quota.charge(&mut self.usage, quota.member(target.queue), target.amounts(), -1);
        self.chosen.push(target);
    }
}

/// Why a candidate may be preempted, in the order in which Kueue takes them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Ground {
    /// The preemptor fits in the quota of a subtree that the candidate is outside of.
    Reclaim,
    /// It has to borrow, and may do so at the cost of a lower priority or only if it then need not.
    Priority,
    SameQueue,
}

struct Candidate<'p, 'a> {
    held: &'p Holding<'a>,
    ground: Ground,
    /// The lowest Cohort that has both queues.
    common_ancestor: MemberId,
}

impl<'p, 'a> Preemption<'p, 'a> {
    /// The work that holds something contested, and that the queue's policies allow it to stop.
    pub fn candidates(self) -> impl Iterator<Item = &'p Holding<'a>> {
        let PendingWorkload { queue, workload, .. } = *self.pending;
        let may_preempt = preempts_within(queue) || reclaims(queue);
        let holdings = if may_preempt { self.holdings } else { &[] };
        holdings.iter().filter(move |held| {
            policy_allows(queue, workload, held)
                && self.contested.iter().any(|&pair| held.uses(pair))
                && !self.pending.replaces.is_some_and(|old| held.is(old))
        })
    }

    pub fn borrows_contested(self, usage: &Usage<'a>, member: MemberId) -> bool {
        self.contested
            .iter()
            .any(|&pair| self.quota.account(usage, member, pair).borrowed().is_positive())
    }

    pub fn fits(self, targets: &Targets<'p, 'a>, may_borrow: bool) -> bool {
        let (usage, queue) = (&targets.usage, self.pending.member);
        self.requests.iter().all(|(&pair, &amount)| {
            (may_borrow || !self.quota.account(usage, queue, pair).would_borrow(amount))
                && amount <= self.quota.available(usage, queue, pair).max(Quantity::ZERO)
        }) && (self.has_room)(&targets.chosen)
    }

    /// Spares each target that turns out not to be needed, the last chosen first.
    pub fn spare_needless(self, mut targets: Targets<'p, 'a>, may_borrow: bool) -> Targets<'p, 'a> {
        for place in (0..targets.chosen.len().saturating_sub(1)).rev() {
            let spared = targets.chosen.remove(place);
            let queue = self.quota.member(spared.queue);
            self.quota.charge(&mut targets.usage, queue, spared.amounts(), 1);
            if !self.fits(&targets, may_borrow) {
                self.quota.charge(&mut targets.usage, queue, spared.amounts(), -1);
                targets.chosen.insert(place, spared);
            }
        }
        targets
    }

    pub fn classical(self) -> Option<Targets<'p, 'a>> {
        let candidates = self.classical_candidates();
        candidates.first()?;
        let has = |ground| candidates.iter().any(|candidate| candidate.ground == ground);
        let is_under_nominal = self.contested.iter().all(|&pair| {
            let account = self.quota.account(self.usage, self.pending.member, pair);
            account.used < account.quota
        });
        let is_free_to_borrow = preempts_to_borrow(self.pending.queue);
        let has_other_queues = has(Ground::Reclaim) || has(Ground::Priority);
        // Each try says whether the preemptor may end up borrowing.
        let tries: &[bool] = if !has_other_queues || (!is_free_to_borrow && !is_under_nominal) {
            &[true]
        } else if !is_free_to_borrow && !has(Ground::Reclaim) {
            &[false, true]
        } else {
            &[true, false]
        };
        tries.iter().find_map(|&may_borrow| {
            let mut targets = Targets { chosen: Vec::new(), usage: self.usage.clone() };
            for candidate in &candidates {
                if self.may_take(candidate, &targets.usage, may_borrow) {
                    targets.push(self.quota, candidate.held);
                    if self.fits(&targets, may_borrow) {
                        return Some(self.spare_needless(targets, may_borrow));
                    }
                }
            }
            None
        })
    }

    fn classical_candidates(self) -> Vec<Candidate<'p, 'a>> {
        let grounds = self.grounds_by_ancestor();
        let candidates = self.candidates().filter_map(|held| {
            let mut path = self.quota.path_to_root(self.quota.member(held.queue));
            let &(common_ancestor, ground) =
                path.find_map(|id| grounds.iter().find(|(ancestor, _)| *ancestor == id))?;
            Some(Candidate { held, ground, common_ancestor })
        });
        let mut candidates: Vec<_> =
            candidates.filter(|candidate| self.may_take(candidate, self.usage, false)).collect();
        candidates.sort_by_key(|candidate| {
            (candidate.held.workload.eviction().is_none(), candidate.ground)
        });
        candidates
    }

    /// For the preemptor's queue and each Cohort above it: the ground for preempting there.
    fn grounds_by_ancestor(self) -> Vec<(MemberId, Ground)> {
        let (mut grounds, mut ground) = (Vec::new(), Ground::SameQueue);
        let mut left = self.requests.clone();
        for id in self.quota.path_to_root(self.pending.member) {
            grounds.push((id, ground));
            let mut fits = true;
            for (&pair, amount) in &mut left {
                let account = self.quota.account(self.usage, id, pair);
                fits &= !account.would_borrow(*amount);
                *amount = amount.above(account.unused_of_kept());
            }
            ground =
                if fits || ground == Ground::Reclaim { Ground::Reclaim } else { Ground::Priority };
        }
        grounds
    }

    /// Work in another queue is safe unless that queue borrows, and so does each Cohort between it
    /// and the common ancestor.
    fn may_take(self, candidate: &Candidate<'p, 'a>, usage: &Usage<'a>, may_borrow: bool) -> bool {
        let &Candidate { held, ground, common_ancestor } = candidate;
        if may_borrow && ground == Ground::Priority && !self.outranks(held.workload) {
            return false;
        }
        let path = self.quota.path_to_root(self.quota.member(held.queue));
        path.take_while(|&id| id != common_ancestor).all(|id| self.borrows_contested(usage, id))
    }

    /// Whether `borrowWithinCohort` lets it borrow at the cost of `other`.
    fn outranks(self, other: &Workload) -> bool {
        let PendingWorkload { queue, workload, .. } = *self.pending;
        let threshold = queue.spec.preemption.borrow_within_cohort.max_priority_threshold;
        preempts_to_borrow(queue)
            && other.spec.priority < workload.spec.priority
            && threshold.is_none_or(|highest| other.spec.priority <= highest)
    }
}
