//! Preemption under fair sharing: take from whoever borrows most, while that evens out the shares.

use std::collections::{BTreeMap, VecDeque};

use super::{
    preemption::{Preemption, Targets},
    quota::{MemberId, Usage},
    state::Holding,
};
use crate::{k8s::quantity::Quantity, kueue::scheduler_settings::FairStrategy};

/// A dominant resource share. A borrower of weight zero is above all others.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
struct Share {
    has_no_weight: bool,
    value: f64,
}

/// By queue, the candidates that are left, in the order of preemption and with their place in it.
type Candidates<'p, 'a> = BTreeMap<MemberId, VecDeque<(usize, &'p Holding<'a>)>>;

pub struct FairPreemption<'p, 'a> {
    preemption: Preemption<'p, 'a>,
    targets: Targets<'p, 'a>,
    /// Two Cohorts had one share, and Kueue takes either.
    pub met_a_tie: bool,
}

impl<'p, 'a> FairPreemption<'p, 'a> {
    pub fn new(preemption: Preemption<'p, 'a>) -> Self {
        let targets = Targets { chosen: Vec::new(), usage: preemption.usage.clone() };
        Self { preemption, targets, met_a_tie: false }
    }

    /// With `reclaims_nominal`, a queue that stays within its own quota need not compare shares.
    pub fn run(
        &mut self,
        strategies: &[FairStrategy],
        reclaims_nominal: bool,
    ) -> Option<Targets<'p, 'a>> {
        let (preemption, own) = (self.preemption, self.preemption.pending.member);
        let mut candidates = Candidates::new();
        for (place, held) in preemption.candidates().enumerate() {
            let queue = preemption.quota.member(held.queue);
            if queue == own || preemption.borrows_contested(preemption.usage, queue) {
                candidates.entry(queue).or_default().push_back((place, held));
            }
        }
        let is_entitled =
            reclaims_nominal && !preemption.borrows_contested(&self.usage_if_admitted(), own);
        let mut passed_over = Candidates::new();
        let fits =
            self.take_by_strategy(candidates, &mut passed_over, *strategies.first()?, is_entitled)
                || (strategies.len() > 1 && self.take_one_of_each(passed_over));
        let Targets { chosen, usage } = &self.targets;
        fits.then(|| {
            preemption
                .spare_needless(Targets { chosen: chosen.clone(), usage: usage.clone() }, true)
        })
    }

    fn take_by_strategy(
        &mut self,
        mut candidates: Candidates<'p, 'a>,
        passed_over: &mut Candidates<'p, 'a>,
        strategy: FairStrategy,
        is_entitled: bool,
    ) -> bool {
        while let Some(queue) = self.next_queue(&candidates) {
            let needs_no_strategy = is_entitled || queue == self.preemption.pending.member;
            let mut line = candidates.remove(&queue).unwrap_or_default();
            while let Some((place, held)) = line.pop_front() {
                if needs_no_strategy || self.allows(strategy, held) {
                    if self.take(held) {
                        return true;
                    }
                    break;
                }
                passed_over.entry(queue).or_default().push_back((place, held));
            }
            if !line.is_empty() {
                candidates.insert(queue, line);
            }
        }
        false
    }

    fn take_one_of_each(&mut self, mut candidates: Candidates<'p, 'a>) -> bool {
        while let Some(queue) = self.next_queue(&candidates) {
            let first = candidates.remove(&queue).and_then(|mut line| line.pop_front());
            if let Some((_, held)) = first
                && self.allows(FairStrategy::LessThanInitialShare, held)
                && self.take(held)
            {
                return true;
            }
        }
        false
    }

    /// Returns whether the preemptor fits now.
    fn take(&mut self, held: &'p Holding<'a>) -> bool {
        self.targets.push(self.preemption.quota, held);
        self.preemption.fits(&self.targets, true)
    }

    /// Shares are compared as they would be with the preemptor admitted.
    fn usage_if_admitted(&self) -> Usage<'a> {
        let Preemption { quota, pending, requests, .. } = self.preemption;
        let mut usage = self.targets.usage.clone();
        quota.charge(&mut usage, pending.member, requests, 1);
        usage
    }

    /// It compares the two children of the lowest Cohort that has both queues.
    fn allows(&self, strategy: FairStrategy, held: &Holding<'a>) -> bool {
        let (quota, mut usage) = (self.preemption.quota, self.usage_if_admitted());
        let (own, theirs) = (self.preemption.pending.member, quota.member(held.queue));
        let below_common = |from, other| {
            let is_common = |id| quota.path_to_root(other).any(|above| above == id);
            quota.path_to_root(from).take_while(|&id| !is_common(id)).last().unwrap_or(from)
        };
        let (own_share, their_side) =
            (self.share(&usage, below_common(own, theirs)), below_common(theirs, own));
        match strategy {
            FairStrategy::LessThanInitialShare => own_share < self.share(&usage, their_side),
            FairStrategy::LessThanOrEqualToFinalShare => {
                quota.charge(&mut usage, theirs, held.amounts(), -1);
                own_share <= self.share(&usage, their_side)
            }
        }
    }

    fn next_queue(&mut self, candidates: &Candidates<'p, 'a>) -> Option<MemberId> {
        let Preemption { quota, pending, .. } = self.preemption;
        self.highest_queue_under(quota.root(pending.member), &self.usage_if_admitted(), candidates)
    }

    /// Goes down the tree by the highest share, among those that borrow and have a candidate.
    fn highest_queue_under(
        &mut self,
        id: MemberId,
        usage: &Usage<'a>,
        candidates: &Candidates<'p, 'a>,
    ) -> Option<MemberId> {
        let Preemption { quota, pending, .. } = self.preemption;
        if quota[id].queue.is_some() {
            return candidates.contains_key(&id).then_some(id);
        }
        let mut ranked = Vec::new();
        for &child in &quota[id].children {
            let Some(queue) = self.highest_queue_under(child, usage, candidates) else { continue };
            let (share, is_cohort) = (self.share(usage, child), quota[child].queue.is_none());
            if share.value > 0.0 || quota.path_to_root(pending.member).any(|own| own == child) {
                // Between queues of one share, it is the one whose first candidate comes first.
                let first =
                    candidates[&queue].front().filter(|_| !is_cohort).map(|&(place, held)| {
                        (held.workload.eviction().is_none(), queue == pending.member, place)
                    });
                ranked.push(((share, is_cohort, std::cmp::Reverse(first)), queue));
            }
        }
        ranked.sort_by(|(left, _), (right, _)| {
            right.partial_cmp(left).unwrap_or(std::cmp::Ordering::Equal)
        });
        self.met_a_tie |= matches!(&ranked[..], [(first, _), (second, _), ..] if first == second);
        ranked.first().map(|(_, queue)| *queue)
    }

    /// The largest part that a member borrows of what its parent can lend of any resource, over
    /// its weight. All flavors of a resource count alike.
    fn share(&self, usage: &Usage<'a>, id: MemberId) -> Share {
        let quota = self.preemption.quota;
        let Some(parent) = quota[id].parent else { return Share::default() };
        let mut by_resource: BTreeMap<&str, (Quantity, Quantity)> = BTreeMap::new();
        for pair in quota.pairs(quota.root(id)) {
            let (borrowed, lendable) = by_resource.entry(pair.resource).or_default();
            *borrowed += quota.account(usage, id, pair).borrowed();
            *lendable += quota.maximum(parent, pair);
        }
        let ratios = by_resource.into_values().filter(|(_, lendable)| lendable.is_positive());
        let ratio =
            ratios.map(|(borrowed, lendable)| borrowed.as_f64() * 1000.0 / lendable.as_f64());
        let (ratio, weight) = (ratio.fold(0.0, f64::max), quota[id].weight);
        let has_no_weight = weight == 0.0 && ratio > 0.0;
        Share { has_no_weight, value: if weight == 0.0 { ratio } else { ratio / weight } }
    }
}
