//! One try at admitting a Workload: a flavor for each need, room in a topology, and any preemption.

use std::cmp::Reverse;

use super::{
    Scheduler,
    fair_sharing::FairPreemption,
    flavors::{FlavorNeed, PendingWorkload},
    placement::FreeCapacity,
    pods::Pods,
    preemption::{Preemption, Targets, preempts_to_borrow, reclaims},
    quota::{FlavorResource, Quantities, Usage},
    state::{Holding, State},
};
use crate::{
    k8s::quantity::Quantity,
    kueue::capabilities::{Build, Feature},
};

#[derive(Clone)]
pub struct Admission<'a> {
    /// One for each of the Workload's needs.
    pub flavors: Vec<&'a str>,
    pub amounts: Quantities<'a>,
    pub targets: Vec<Holding<'a>>,
    /// Kueue may choose other targets, by chance or by something that it does not show.
    pub has_uncertain_targets: bool,
    /// Its queue is above its own quota afterwards.
    pub borrows: bool,
}

#[derive(Clone)]
pub struct Refusal<'a> {
    /// Empty if only room in a topology is lacking, or no flavor is allowed.
    pub shortfalls: Vec<Shortfall<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Shortfall<'a> {
    pub pair: FlavorResource<'a>,
    /// Together with the earlier pod sets that were given this flavor.
    pub needed: Quantity,
    /// Negative where more is in use than there is quota.
    pub available: Quantity,
    pub maximum: Quantity,
}

/// What it takes to have a flavor, from the worst to the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mode {
    NoFit,
    /// It would have to preempt, and there is nothing that it may.
    NoCandidates,
    Preempt,
    Reclaim,
    Fit,
}

#[derive(Clone, Copy)]
struct Rank {
    mode: Mode,
    borrowing_height: usize,
}

#[derive(Default)]
struct Assignment<'a> {
    flavors: Vec<&'a str>,
    amounts: Quantities<'a>,
    /// Where too little is free.
    contested: Vec<FlavorResource<'a>>,
    is_complete: bool,
}

struct Attempt<'t, 'a> {
    scheduler: &'t Scheduler<'a>,
    build: &'t Build,
    pending: &'t PendingWorkload<'a>,
    holdings: &'t [Holding<'a>],
    usage: Usage<'a>,
    shortfalls: Vec<Shortfall<'a>>,
    has_uncertain_targets: bool,
}

impl<'a> Scheduler<'a> {
    /// Without `free`, a topology is taken to have room.
    pub fn try_admit(
        &self,
        pending: &PendingWorkload<'a>,
        state: &State<'a>,
        free: Option<&FreeCapacity<'_, 'a>>,
    ) -> Result<Admission<'a>, Refusal<'a>> {
        Attempt::new(self, pending, state).run(free)
    }

    /// Whether the answer of [`Self::try_admit`] turns on Kueue's version, and that is not known.
    pub fn depends_on_version(
        &self,
        pending: &PendingWorkload<'a>,
        state: &State<'a>,
        free: Option<&FreeCapacity<'_, 'a>>,
    ) -> bool {
        let victims = |build: &Build| {
            let admission =
                Attempt { build, ..Attempt::new(self, pending, state) }.run(free).ok()?;
            Some(Vec::from_iter(admission.targets.iter().map(|target| target.workload.id())))
        };
        self.snapshot.newest_build().is_some_and(|newest| victims(&newest) != victims(&self.build))
    }

    /// For each need, the flavors in which it alone would fit, or could preempt enough.
    pub fn possible_flavors(
        &self,
        pending: &PendingWorkload<'a>,
        state: &State<'a>,
    ) -> Vec<Vec<&'a str>> {
        let mut attempt = Attempt::new(self, pending, state);
        let possible = |need: &FlavorNeed<'a>| {
            let mut flavors = need.allowed.clone();
            flavors.retain(|flavor| {
                attempt.rank(need, flavor, &Quantities::new()).0.mode >= Mode::Preempt
            });
            flavors
        };
        pending.needs.iter().map(possible).collect()
    }

    /// The pods of each pod set, as they go to the scheduler once it has these flavors.
    pub fn pods_in(
        &self,
        free: &FreeCapacity<'_, 'a>,
        pending: &PendingWorkload<'a>,
        flavors: &[&'a str],
    ) -> Vec<Pods<'a>> {
        let pods = pending.pod_sets.iter().enumerate().map(|(place, requests)| {
            let chosen = pending
                .needs
                .iter()
                .zip(flavors)
                .filter(|(need, _)| need.pod_sets.contains(&place));
            let flavors: Vec<_> = chosen.map(|(_, flavor)| *flavor).collect();
            self.pods_of_set(
                free.nodes,
                pending.workload,
                requests.pod_set,
                requests.count,
                &flavors,
            )
        });
        pods.collect()
    }
}

impl<'t, 'a> Attempt<'t, 'a> {
    fn new(
        scheduler: &'t Scheduler<'a>,
        pending: &'t PendingWorkload<'a>,
        state: &'t State<'a>,
    ) -> Self {
        let (holdings, mut usage) = (state.holdings(), state.usage.clone());
        if let Some(old) =
            pending.replaces.and_then(|old| holdings.iter().find(|held| held.is(old)))
        {
            scheduler.quota.charge(&mut usage, pending.member, old.amounts(), -1);
        }
        Self {
            scheduler,
            build: &scheduler.build,
            pending,
            holdings,
            usage,
            shortfalls: Vec::new(),
            has_uncertain_targets: false,
        }
    }

    fn run(mut self, free: Option<&FreeCapacity<'_, 'a>>) -> Result<Admission<'a>, Refusal<'a>> {
        let pending = self.pending;
        // After a failure Kueue goes on from the flavor after the one at which it stopped.
        let mut starts = vec![0; pending.needs.len()];
        for _ in 0..=pending.allowed_flavors().count() {
            let assignment = self.assign_flavors(&mut starts);
            if assignment.is_complete
                && let Some(admission) = self.admit(assignment, free)
            {
                return Ok(admission);
            }
            if starts.iter().all(|&start| start == 0) {
                break;
            }
        }
        Err(Refusal { shortfalls: self.shortfalls })
    }

    /// `starts` has the place at which each need's search begins, and is left ready for the next try.
    fn assign_flavors(&mut self, starts: &mut [usize]) -> Assignment<'a> {
        let pending = self.pending;
        let mut assignment =
            Assignment { is_complete: pending.uncovered.is_empty(), ..Assignment::default() };
        for (need, start) in pending.needs.iter().zip(starts) {
            let (chosen, next) = self.choose_flavor(need, *start, &assignment.amounts);
            *start = if chosen.is_some() && assignment.is_complete { next } else { 0 };
            assignment.is_complete &= chosen.is_some();
            // A need that fits nowhere is charged too, so that later ones show the whole shortfall.
            let fallback = need.allowed.first().map(|&flavor| (flavor, Vec::new()));
            let Some((flavor, contested)) = chosen.or(fallback) else { continue };
            assignment.flavors.push(flavor);
            assignment.contested.extend(contested);
            for (pair, amount) in need.in_flavor(flavor) {
                *assignment.amounts.entry(pair).or_default() += amount;
            }
        }
        assignment
    }

    /// The flavor with what is contested in it, and the place of the first flavor that was not tried.
    fn choose_flavor(
        &mut self,
        need: &FlavorNeed<'a>,
        start: usize,
        assigned: &Quantities<'a>,
    ) -> (Option<(&'a str, Vec<FlavorResource<'a>>)>, usize) {
        let fungibility = &self.pending.queue.spec.flavor_fungibility;
        let stops_at_preemption =
            ["Preempt", "MayStopSearch"].contains(&fungibility.when_can_preempt.as_str());
        let stops_at_borrowing = fungibility.when_can_borrow != "TryNextFlavor";
        let mut tried = Vec::new();
        for (place, &flavor) in need.allowed.iter().enumerate().skip(start) {
            let (rank, contested) = self.rank(need, flavor, assigned);
            let is_good_enough = (rank.mode == Mode::Fit
                || (rank.mode >= Mode::Preempt && stops_at_preemption))
                && (rank.borrowing_height == 0 || stops_at_borrowing);
            if is_good_enough {
                return (Some((flavor, contested)), (place + 1) % need.allowed.len());
            } else if rank.mode != Mode::NoFit {
                tried.push((rank, flavor, contested));
            }
        }
        let best = tried.into_iter().min_by_key(|(rank, ..)| Reverse(self.preference(*rank)));
        (best.map(|(_, flavor, contested)| (flavor, contested)), 0)
    }

    /// The greater is the better.
    fn preference(&self, Rank { mode, borrowing_height }: Rank) -> impl Ord + use<> {
        let avoids_borrowing =
            self.pending.queue.spec.flavor_fungibility.preference == "PreemptionOverBorrowing";
        let height = Reverse(borrowing_height);
        (mode.min(Mode::Preempt), avoids_borrowing.then_some(height), mode, height)
    }

    /// That of the flavor's worst resource, and the resources of which too little is free.
    fn rank(
        &mut self,
        need: &FlavorNeed<'a>,
        flavor: &'a str,
        assigned: &Quantities<'a>,
    ) -> (Rank, Vec<FlavorResource<'a>>) {
        let (mut worst, mut contested) =
            (Rank { mode: Mode::Fit, borrowing_height: 0 }, Vec::new());
        for (pair, amount) in need.in_flavor(flavor) {
            let rank =
                self.rank_resource(pair, amount + assigned.get(&pair).copied().unwrap_or_default());
            if self.preference(rank) < self.preference(worst) {
                worst = rank;
            }
            contested.extend((rank.mode != Mode::Fit).then_some(pair));
        }
        (worst, contested)
    }

    fn rank_resource(&mut self, pair: FlavorResource<'a>, needed: Quantity) -> Rank {
        let (scheduler, &PendingWorkload { queue, member, .. }) = (self.scheduler, self.pending);
        let quota = &scheduler.quota;
        let available = quota.available(&self.usage, member, pair);
        let (borrowing_height, may_have_lent) =
            quota.borrowing_height(&self.usage, member, pair, needed);
        if needed <= available.max(Quantity::ZERO) {
            return Rank { mode: Mode::Fit, borrowing_height };
        }
        let maximum = quota.maximum(member, pair);
        match self.shortfalls.iter_mut().find(|known| known.pair == pair) {
            Some(known) => known.needed = needed.max(known.needed),
            None => self.shortfalls.push(Shortfall { pair, needed, available, maximum }),
        }
        let may_preempt = needed <= quota.present(member, pair).quota
            || may_have_lent
            || preempts_to_borrow(queue)
            || (scheduler.settings.has_fair_sharing() && reclaims(queue));
        if needed > maximum || !may_preempt {
            return Rank { mode: Mode::NoFit, borrowing_height };
        }
        match self.preempt(&[(pair, needed)].into(), &[pair], &|_| true) {
            None => Rank { mode: Mode::NoCandidates, borrowing_height },
            Some((targets, usage)) => {
                let is_own = targets.iter().any(|target| target.queue == queue.name());
                let (borrowing_height, _) = quota.borrowing_height(&usage, member, pair, needed);
                Rank { mode: if is_own { Mode::Preempt } else { Mode::Reclaim }, borrowing_height }
            }
        }
    }

    fn admit(
        &mut self,
        assignment: Assignment<'a>,
        free: Option<&FreeCapacity<'_, 'a>>,
    ) -> Option<Admission<'a>> {
        let (scheduler, pending) = (self.scheduler, self.pending);
        let Assignment { flavors, amounts, mut contested, .. } = assignment;
        let is_placed = |flavor: &str| scheduler.snapshot.has_topology(flavor);
        let free = free.filter(|_| flavors.iter().any(|flavor| is_placed(flavor)));
        let all_pods =
            free.map(|free| scheduler.pods_in(free, pending, &flavors)).unwrap_or_default();
        let placed: Vec<_> = all_pods
            .iter()
            .filter(|pods| pods.topology.is_some())
            .map(Pods::as_kueue_sees)
            .collect();
        let has_room = |gone: &[&Holding<'a>]| {
            free.is_none_or(|free| {
                let mut free = free.clone();
                free.evict(gone.iter().map(|held| held.workload).chain(pending.replaces));
                placed.iter().all(|pods| free.place(pods))
            })
        };
        let contests_all = if contested.is_empty() {
            !has_room(&[])
        } else {
            self.build.has(Feature::PREEMPTS_ANY_FOR_TOPOLOGY)
        };
        if contests_all {
            contested.extend(amounts.keys().filter(|pair| is_placed(pair.flavor)));
        }
        let (targets, usage) = if contested.is_empty() {
            (Vec::new(), self.usage.clone())
        } else {
            self.preempt(&amounts, &contested, &has_room)?
        };
        let borrows = amounts.iter().any(|(&pair, &amount)| {
            amount.is_positive()
                && scheduler.quota.account(&usage, pending.member, pair).would_borrow(amount)
        });
        let has_uncertain_targets = self.has_uncertain_targets && !targets.is_empty();
        Some(Admission { flavors, amounts, targets, has_uncertain_targets, borrows })
    }

    /// The work to stop, and the usage without it.
    fn preempt(
        &mut self,
        requests: &Quantities<'a>,
        contested: &[FlavorResource<'a>],
        has_room: &dyn Fn(&[&Holding<'a>]) -> bool,
    ) -> Option<(Vec<Holding<'a>>, Usage<'a>)> {
        let Self { scheduler, pending, holdings, ref usage, .. } = *self;
        let preemption = Preemption {
            quota: &scheduler.quota,
            pending,
            usage,
            holdings,
            requests,
            contested,
            has_room,
        };
        let first = preemption.candidates().next()?;
        // Admission fair sharing takes first from the LocalQueue that has used most, which only Kueue knows.
        let is_usage_based = |held: &Holding<'a>| {
            scheduler.quota[scheduler.quota.member(held.queue)]
                .queue
                .is_some_and(|queue| scheduler.lines.is_usage_based(queue))
        };
        let mut is_uncertain = preemption.candidates().any(|held| {
            held.workload.spec.queue_name != first.workload.spec.queue_name && is_usage_based(held)
        });
        let targets = if scheduler.settings.has_fair_sharing() {
            let mut search = FairPreemption::new(preemption);
            let reclaims_nominal = self.build.has(Feature::FAIR_RECLAIM_WITHIN_NOMINAL);
            let targets = search.run(&scheduler.settings.fair_strategies, reclaims_nominal);
            is_uncertain |= search.met_a_tie;
            targets
        } else {
            preemption.classical()
        };
        let found =
            targets.map(|Targets { chosen, usage }| (chosen.into_iter().cloned().collect(), usage));
        self.has_uncertain_targets |= is_uncertain;
        found
    }
}
