//! The forecast for one pending Workload.

use std::{ptr, rc::Rc, time::SystemTime};

use super::{
    Attempt, Forecaster, complaint,
    doubt::Doubt,
    lasting::{Competitor, Lasting, MAX_COMPETITORS, StuckWork, reserves_for_head},
    node_problems::Fit,
    prospect::Prospect,
};
use crate::{
    explain::{
        graph::Unit,
        scheduler::{
            flavors::PendingWorkload,
            quota::{Quantities, Usage},
            requests::Size,
            state::{Holding, State},
        },
    },
    k8s::{meta::Id, quantity::Quantity},
    kueue::{queues::ClusterQueue, workload::Workload},
};

/// Which work has quota.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Scenario {
    Now,
    NowWithoutPreemption,
    Idle,
    /// Only what can never run, and that nothing stops.
    StuckForEver,
    /// All that can never run.
    Stuck,
    /// All the admitted work that may not end.
    Lasting,
    /// That, and all that may come to keep quota.
    Worst,
}

/// With nothing in it, the Workload is sure to run.
#[derive(Default)]
pub struct Forecast<'a> {
    /// The work that can never run, and holds what it needs. All of it times out, or none.
    pub stuck: Vec<Rc<StuckWork<'a>>>,
    /// What is before it in a StrictFIFO line, and can never be admitted.
    pub hopeless_head: Option<&'a Workload>,
    /// Its own Deployment, which keeps the quota in old pods until this one is ready.
    pub stalled_rollout: Option<Id<'a>>,
    pub doubts: Vec<Doubt<'a>>,
}

/// The first in a StrictFIFO line that can never leave it, and the first that might not.
#[derive(Clone, Copy, Default)]
pub struct Blockers<'a> {
    hopeless: Option<&'a Workload>,
    doubtful: Option<&'a Workload>,
}

impl<'a> Forecaster<'a> {
    /// By quota alone.
    pub fn attempt(&self, scenario: Scenario, pending: &PendingWorkload<'a>) -> Rc<Attempt<'a>> {
        let attempt = |state: &State<'a>| Rc::new(self.try_admit(pending, state, None));
        if !pending.uncovered.is_empty() {
            return attempt(&State::idle());
        }
        self.attempts.get_or(&(scenario, pending.key()), || {
            let lasting = || self.lasting(pending.queue);
            let stuck = |with_timeouts: bool| {
                let lasting = lasting();
                let stuck = lasting.stuck.iter().filter(|stuck| with_timeouts || !stuck.times_out);
                State::idle().with(&self.quota, stuck.map(|stuck| stuck.holding.clone()))
            };
            match scenario {
                Scenario::Now => attempt(&self.state(pending.queue)),
                Scenario::NowWithoutPreemption => attempt(&self.without_preemption(pending)),
                Scenario::Idle => attempt(&State::idle()),
                Scenario::StuckForEver => attempt(&stuck(false)),
                Scenario::Stuck => attempt(&stuck(true)),
                Scenario::Lasting => attempt(&lasting().admitted),
                Scenario::Worst => attempt(&lasting().worst),
            }
        })
    }

    /// The present, in which only the slice that it replaces gives way to it.
    fn without_preemption(&self, pending: &PendingWorkload<'a>) -> State<'a> {
        let mut state = State::in_use(Usage::default());
        let own = self.holdings.of(pending.queue.name());
        if let Some(old) = pending.replaces.and_then(|old| own.iter().find(|held| held.is(old))) {
            self.quota.charge(&mut state.usage, pending.member, old.amounts(), -1);
        }
        state
    }

    /// Whether all that its queue can ever give is known. A cohort may have members that we were
    /// not shown, or that files leave out, and then only Kueue's complaint tells.
    pub fn knows_maximum(&self, pending: &PendingWorkload<'a>) -> bool {
        let snapshot = self.snapshot;
        pending.queue.cohort().is_none()
            || match complaint::of(snapshot, pending.workload) {
                Some(complaint::Complaint::AboveMaximum) => true,
                Some(complaint::Complaint::QuotaInUse) if snapshot.sight.from_files => false,
                _ => snapshot.cluster_queues.is_listed() && !snapshot.was_denied("Cohort"),
            }
    }

    /// Whether Kueue would refuse it even in an idle cluster.
    pub fn is_inadmissible(&self, pending: &PendingWorkload<'a>, prospect: &Prospect<'a>) -> bool {
        let exceeds = || match &*self.attempt(Scenario::Idle, pending) {
            Ok(_) => false,
            Err(refusal) => {
                self.knows_maximum(pending)
                    && self.quota_away(pending, &refusal.shortfalls).is_none()
            }
        };
        !pending.uncovered.is_empty()
            || prospect.in_topology == Some(Fit::Never)
            || self.invalid_request(pending.workload).is_some()
            || exceeds()
    }

    /// For a Workload that Kueue would admit in an idle cluster.
    pub fn forecast(
        &self,
        unit: &Unit<'a>,
        pending: &PendingWorkload<'a>,
        prospect: &Prospect<'a>,
    ) -> Forecast<'a> {
        let PendingWorkload { workload, queue, .. } = *pending;
        let lasting = self.lasting(queue);
        let mut forecast =
            Forecast { stuck: self.stuck_in_the_way(pending, &lasting), ..Forecast::default() };
        if self.is_behind_head(queue, workload) != Some(false) {
            self.weigh_line(pending, &mut forecast);
        }
        forecast.stalled_rollout = self.stalled_rollout(unit, pending, &lasting);
        let is_stuck = forecast.stuck.iter().any(|stuck| !stuck.times_out);
        if is_stuck || forecast.hopeless_head.is_some() || forecast.stalled_rollout.is_some() {
            return forecast;
        }
        let doubts = [
            self.quota_doubt(pending, &lasting).or_else(|| self.loss_delay_doubt(pending)),
            prospect.doubt.clone(),
            complaint::unaccounted(workload).map(Doubt::KueueSays),
        ];
        forecast.doubts.extend(doubts.into_iter().flatten());
        if forecast.doubts.is_empty() {
            let doubt = self
                .room_doubt(pending, prospect, &lasting)
                .or_else(|| self.resource_quota_doubt(pending, &lasting))
                .or_else(|| self.unread_doubt())
                .or_else(|| self.refusal_doubt(unit, workload));
            forecast.doubts.extend(doubt);
        }
        forecast
    }

    pub fn unread_doubt(&self) -> Option<Doubt<'a>> {
        let kinds = ["Node", "ClusterQueue", "other namespaces' Workloads"];
        kinds.iter().any(|kind| self.snapshot.was_denied(kind)).then_some(Doubt::UnreadCluster)
    }

    fn stuck_in_the_way(
        &self,
        pending: &PendingWorkload<'a>,
        lasting: &Lasting<'a>,
    ) -> Vec<Rc<StuckWork<'a>>> {
        if lasting.stuck.is_empty() || self.attempt(Scenario::Stuck, pending).is_ok() {
            return Vec::new();
        }
        let times_out = self.attempt(Scenario::StuckForEver, pending).is_ok();
        let blamed = lasting
            .stuck
            .iter()
            .filter(|stuck| stuck.times_out == times_out && wants_some_of(pending, &stuck.holding));
        blamed.take(MAX_COMPETITORS).cloned().collect()
    }

    /// Why the quota might not come, though nothing that holds it is stuck for certain.
    fn quota_doubt(
        &self,
        pending: &PendingWorkload<'a>,
        lasting: &Lasting<'a>,
    ) -> Option<Doubt<'a>> {
        if self.attempt(Scenario::Lasting, pending).is_err() {
            let blamed =
                lasting.admitted.holdings().iter().filter(|held| wants_some_of(pending, held));
            let blamed: Vec<_> = blamed.take(MAX_COMPETITORS).map(|held| held.workload).collect();
            let mut titles: Vec<_> =
                blamed.iter().map(|workload| self.graph.title(workload)).collect();
            titles.dedup();
            let are_services = blamed.iter().all(|workload| self.graph.never_ends(workload));
            return Some(Doubt::HeldByLastingWork {
                holders: titles.into_iter().collect(),
                are_services,
            });
        }
        // One that borrows can preempt only while others borrow more, and those may never be admitted.
        let is_sure = |attempt: &Attempt<'a>| {
            attempt.as_ref().is_ok_and(|admission| {
                !admission.borrows
                    || admission.targets.iter().all(|target| target.queue == pending.queue.name())
            })
        };
        if lasting.competitors.is_empty() || is_sure(&self.attempt(Scenario::Worst, pending)) {
            return None;
        }
        let passing = self.passing(pending, lasting);
        if passing.len() <= MAX_COMPETITORS
            && is_sure(&self.try_admit(pending, &self.worst_case(lasting, &passing), None))
        {
            return None;
        }
        let first = passing
            .iter()
            .find(|other| wants_some_of(pending, &other.holding))
            .or(passing.first())?;
        let Competitor { holding: Holding { workload, queue, .. }, only_reserves, .. } = **first;
        let title = self.graph.title(workload);
        Some(match workload.status.admission {
            Some(_) => Doubt::MayBeKeptBy(title),
            None if only_reserves && queue != pending.queue.name() => {
                Doubt::ReservedFor { head: title, queue }
            }
            None => Doubt::MayBePassedBy(title),
        })
    }

    fn weigh_line(&self, pending: &PendingWorkload<'a>, forecast: &mut Forecast<'a>) {
        let Blockers { hopeless, doubtful } = self.blockers(pending.queue);
        for (other, is_hopeless) in [(hopeless, true), (doubtful, false)] {
            let Some(other) = other else { continue };
            match self.lines.is_before(pending.queue, other, pending.workload) {
                Some(false) => continue,
                Some(true) if is_hopeless => forecast.hopeless_head = Some(other),
                order => {
                    let head = self.graph.title(other);
                    forecast.doubts.push(Doubt::Behind {
                        head,
                        is_ahead: order.is_some(),
                        is_hopeless,
                    });
                }
            }
            return;
        }
    }

    fn blockers(&self, queue: &'a ClusterQueue) -> Blockers<'a> {
        self.blockers.get_or(&self.quota.member(queue.name()), || {
            let (mut found, lasting) = (Blockers::default(), self.lasting(queue));
            for workload in self.line(queue) {
                let pending = self.pending(queue, workload, Size::Fewest);
                let prospect = self.prospect(workload, Some(&pending));
                let is_held = || {
                    self.stuck_in_the_way(&pending, &lasting).iter().any(|stuck| !stuck.times_out)
                };
                if self.is_inadmissible(&pending, &prospect) || is_held() {
                    return Blockers { hopeless: Some(workload), ..found };
                }
                if found.doubtful.is_none()
                    && (self.may_lack_topology_room(&pending, &prospect, &lasting)
                        || self.quota_doubt(&pending, &lasting).is_some())
                {
                    found.doubtful = Some(workload);
                }
            }
            found
        })
    }

    fn stalled_rollout(
        &self,
        unit: &Unit<'a>,
        pending: &PendingWorkload<'a>,
        lasting: &Lasting<'a>,
    ) -> Option<Id<'a>> {
        unit.job.filter(|job| job.needs_surge)?;
        let owner = |workload, kind| {
            self.graph.owners_of(workload).find(|owner| owner.id.kind == kind).map(|owner| owner.id)
        };
        let own = lasting
            .admitted
            .holdings()
            .iter()
            .filter(|held| owner(held.workload, "Deployment") == Some(unit.id));
        let new_set = owner(pending.workload, "ReplicaSet");
        let are_all_old = own.clone().all(|held| owner(held.workload, "ReplicaSet") != new_set);
        let state = State::idle().with(&self.quota, own.cloned());
        (are_all_old
            && !state.holdings().is_empty()
            && self.try_admit(pending, &state, None).is_err())
        .then_some(unit.id)
    }

    /// When time limits alone will have freed enough for it.
    pub fn freed_by(&self, pending: &PendingWorkload<'a>) -> Option<SystemTime> {
        let lasting = self.lasting(pending.queue);
        lasting.deadlines.first()?;
        self.deadlines.get_or(&pending.key(), || {
            let mut state = self.without_preemption(pending);
            let enough = lasting.deadlines.iter().find(|(_, held)| {
                self.quota.charge(
                    &mut state.usage,
                    self.quota.member(held.queue),
                    held.amounts(),
                    -1,
                );
                self.try_admit(pending, &state, None).is_ok()
            });
            enough.map(|(time, _)| *time)
        })
    }

    /// The most that Kueue reserves for `workload` while it waits at the head of `queue`.
    pub fn reservation(
        &self,
        queue: &'a ClusterQueue,
        workload: &'a Workload,
    ) -> Option<Holding<'a>> {
        let pending =
            reserves_for_head(queue).then(|| self.pending(queue, workload, Size::Fewest))?;
        if self.is_inadmissible(&pending, &self.prospect(workload, Some(&pending))) {
            return None;
        }
        let flavors = self.possible_flavors(&pending, &State::idle());
        Some(Holding::new(workload, queue.name(), self.in_every_flavor(queue, workload, &flavors)))
    }

    /// For each Workload that may now be at the head of another line in the queue's cohorts.
    pub fn reservations(&self, own: &'a ClusterQueue) -> Vec<Holding<'a>> {
        let queues = self.quota.queues_under(self.quota.root(self.quota.member(own.name())));
        let others =
            queues.into_iter().filter(|queue| !ptr::eq(*queue, own) && reserves_for_head(queue));
        let heads = others.flat_map(|queue| {
            let heads =
                self.line(queue).take_while(|head| self.is_behind_head(queue, head) != Some(true));
            heads.take(MAX_COMPETITORS).filter_map(|head| self.reservation(queue, head))
        });
        heads.collect()
    }

    /// The head whose reservation may leave too little for `amounts`, which fit `usage`.
    pub fn reservation_in_the_way(
        &self,
        queue: &'a ClusterQueue,
        amounts: &Quantities<'a>,
        mut usage: Usage<'a>,
        heads: &[Holding<'a>],
    ) -> Option<Doubt<'a>> {
        let (quota, member) = (&self.quota, self.quota.member(queue.name()));
        let needs = || amounts.iter().filter(|(_, amount)| amount.is_positive());
        let borrows = needs()
            .any(|(&pair, &amount)| quota.account(&usage, member, pair).would_borrow(amount));
        let mut others = heads.iter().filter(|head| {
            head.queue != queue.name() && quota.root(quota.member(head.queue)) == quota.root(member)
        });
        let head = others.find(|head| {
            let theirs = quota.member(head.queue);
            for (pair, &amount) in head.amounts() {
                // Kueue tries a head that borrows only after each Workload that does not.
                let account = quota.account(&usage, theirs, *pair);
                let reserved: Quantity =
                    if borrows { amount } else { amount.min(account.quota.above(account.used)) };
                quota.charge(&mut usage, theirs, [(pair, &reserved)], 1);
            }
            needs().any(|(&pair, &amount)| amount > quota.available(&usage, member, pair))
        })?;
        Some(Doubt::ReservedFor { head: self.graph.title(head.workload), queue: head.queue })
    }
}

fn wants_some_of(pending: &PendingWorkload<'_>, held: &Holding<'_>) -> bool {
    held.amounts().any(|(pair, _)| pending.may_use(*pair))
}
