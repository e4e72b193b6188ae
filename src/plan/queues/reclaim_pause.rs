//! A change of flavors, of department or of release evicts nothing, because no queue reclaims while
//! it could.
//!
//! Such a change can leave work that was admitted within its queue's quota above the new one, if
//! only between two writes. And a team in a department reclaims its siblings' idle quota too, from
//! borrowers that were safe from it before. So it goes in three steps:
//!
//! 1. Every queue stops reclaiming, and records the quota that it is about to lose.
//! 2. Quota and queues move.
//! 3. Reclaim resumes once no queue's earlier work is above its quota. Meanwhile Kueue gives what is
//!    freed to queues within their quota first, so this ends by itself.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    capacity::{Capacity, RowId, Totals, totals},
    departments::Departments,
    members::{MemberId, Members, PerMember},
    policies,
    teams::NominalQuota,
};
use crate::{
    api::{sharing::Reclaim, status::QuotaStatus},
    cluster::{
        facts::{queues::ClusterQueue, quota_origins::FormerQuota},
        questions::holdings::{Holding, Holdings},
    },
    k8s::{meta::Name, quantity::Quantity},
    kueue::resource_groups::quotas,
    plan::{
        context::Context,
        fair_sharing::FairSharing,
        report::{Report, Topic, Verdict, why},
    },
    quota::node_sets::PODS,
    text::some_of,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Step {
    #[default]
    None,
    /// No quota may move yet.
    StopReclaiming,
    Paused,
}

#[derive(Debug, Default)]
pub struct Pause {
    pub step: Step,
    pub former_quota: BTreeMap<MemberId, FormerQuota>,
}

impl Pause {
    /// Whether it lasts for as long as this queue holds too much of a resource in a flavor.
    pub fn protects(&self, member: MemberId, flavor: &str, resource: &str) -> bool {
        let amounts = self.former_quota.get(&member).and_then(|former| former.amounts.get(flavor));
        amounts.is_some_and(|amounts| amounts.contains_key(resource))
    }
}

/// How much of a resource in a flavor a queue's work could hold without risk of preemption so far.
struct SafeAmount<'a> {
    flavor: &'a str,
    resource: &'a str,
    amount: Quantity,
}

pub struct Planner<'a> {
    pub context: &'a Context<'a>,
    pub members: &'a Members<'a>,
    pub departments: &'a Departments<'a>,
    pub capacity: &'a Capacity<'a>,
    pub nominal: &'a NominalQuota,
    pub holdings: &'a Holdings,
}

impl<'a> Planner<'a> {
    /// `change_is_due` says that quota is about to leave a flavor, or to be worked out by a new release.
    pub fn plan(&self, change_is_due: bool, report: &mut Report) -> Pause {
        let Self { context, members, .. } = *self;
        let stored = || members.live().filter_map(|queue| queue.origins.former_quota.as_ref());
        let has_begun = stored().next().is_some();
        let regroups = self.departments.moves_a_queue(members);
        let begins = (has_begun || self.may_reclaim())
            && (regroups || (change_is_due && self.could_expose_work()));
        if !context.is_managed() || !(begins || has_begun) {
            return Pause::default();
        }
        let is_under_way = begins || stored().any(|former| former.last_admission.is_none());
        let is_moving = is_under_way && (regroups || self.moves_quota());
        let mut former_quota: BTreeMap<MemberId, FormerQuota> = (self.queues())
            .map(|(member, queue)| (member, self.record(member, queue, is_moving)))
            .collect();
        if regroups {
            self.record_contested(&mut former_quota);
        }
        // A preview shows only the last step.
        if is_moving && context.cluster.operator.is_some() {
            let step = if self.reclaims_now() { Step::StopReclaiming } else { Step::Paused };
            return Pause { step, former_quota };
        }

        let mut workloads = BTreeSet::new();
        for (&member, former) in &mut former_quota {
            self.keep_what_is_exceeded(member, former, is_moving, &mut workloads);
        }
        former_quota.retain(|_, former| !former.amounts.is_empty());
        if former_quota.is_empty() || !self.is_asked_to_reclaim() {
            return Pause::default();
        }
        let why = why!(
            WouldDisrupt,
            "no team takes back quota that it has lent, for now. A change of flavors or departments, \
             or an upgrade, has left work above the quota of ClusterQueue {}, such as Workload {}. Reclaim \
             resumes when enough of that work has ended. To resume at once, set sharing.reclaim \
             to Never and then back",
            some_of(former_quota.keys().map(|&member| members.ours[member].name()), 3),
            some_of(workloads, 3)
        );
        report.add(Topic::Sharing, "reclaim", Verdict::withheld(why));
        Pause { step: Step::Paused, former_quota }
    }

    fn is_asked_to_reclaim(&self) -> bool {
        self.context.asked.sharing.as_ref().is_some_and(|sharing| sharing.reclaim != Reclaim::Never)
    }

    /// Whether a queue reclaims by a policy that we can pause.
    fn reclaims_now(&self) -> bool {
        (self.members.staying())
            .filter(|(_, member)| !member.handed_over)
            .filter_map(|(_, member)| member.queue())
            .any(policies::reclaims_by_our_policy)
    }

    /// The first `sharing` does not count: it is meant to expose what is above a share.
    fn may_reclaim(&self) -> bool {
        let has_teams = self.members.live().any(|queue| queue.origins.team.is_some());
        self.reclaims_now() || (self.is_asked_to_reclaim() && has_teams)
    }

    fn queues(&self) -> impl Iterator<Item = (MemberId, &'a ClusterQueue)> {
        self.members.staying().filter_map(|(id, member)| Some((id, member.queue()?)))
    }

    fn holdings_of(&self, member: MemberId) -> impl Iterator<Item = &'a Holding> {
        let name = self.members.ours[member].name();
        self.holdings.all.iter().filter(move |holding| *holding.of.cluster_queue == name)
    }

    /// In a flavor that counts no hardware, nobody has quota to reclaim with.
    fn reclaimable_row(&self, flavor: &str, resource: &str) -> Option<RowId> {
        let id = self.capacity.row(flavor, resource)?;
        let row = &self.capacity.rows[id];
        (row.sum() + row.draining).is_positive().then_some(id)
    }

    fn target(&self, member: MemberId, flavor: &str, resource: &str) -> Quantity {
        self.capacity.row(flavor, resource).map_or(Quantity::ZERO, |row| self.nominal[row][member])
    }

    /// The quota that a queue has, wherever that is more than it is to get.
    fn lowered(
        &self,
        member: MemberId,
        queue: &'a ClusterQueue,
    ) -> impl Iterator<Item = SafeAmount<'a>> {
        quotas(&queue.groups)
            .map(|(flavor, quota)| SafeAmount {
                flavor,
                resource: &quota.name,
                amount: quota.nominal_quota,
            })
            .filter(move |&SafeAmount { flavor, resource, amount }| {
                resource != PODS && amount > self.target(member, flavor, resource)
            })
    }

    /// What a queue holds, wherever that is more than it is to get and no other queue has quota to
    /// reclaim it with yet, as in a retired flavor that comes back.
    fn held_unopposed(&self, member: MemberId, queue: &'a ClusterQueue) -> Vec<SafeAmount<'a>> {
        let mut held = BTreeMap::<(&str, &str), Quantity>::new();
        for (flavor, resource, amount) in self.holdings_of(member).flat_map(Holding::usage) {
            *held.entry((flavor, resource)).or_default() += amount;
        }
        let own_quota = totals([queue].into_iter());
        let is_unopposed = |&SafeAmount { flavor, resource, amount }: &SafeAmount<'_>| {
            let quota_in =
                |totals: &Totals<'_>| totals.get(&(flavor, resource)).copied().unwrap_or_default();
            quota_in(&self.capacity.live) == quota_in(&own_quota)
                && amount > self.target(member, flavor, resource)
        };
        (held.into_iter())
            .map(|((flavor, resource), amount)| SafeAmount { flavor, resource, amount })
            .filter(is_unopposed)
            .collect()
    }

    fn could_expose_work(&self) -> bool {
        let usage = self.holdings.all.iter().flat_map(Holding::usage);
        let held: BTreeSet<(&str, &str)> =
            usage.map(|(flavor, resource, _)| (flavor, resource)).collect();
        let mut lowered = self.queues().flat_map(|(member, queue)| self.lowered(member, queue));
        lowered.any(|safe| held.contains(&(safe.flavor, safe.resource)))
            || self.queues().any(|(member, queue)| !self.held_unopposed(member, queue).is_empty())
    }

    /// With nothing left to lower, equal sums mean that every raise has landed too.
    fn moves_quota(&self) -> bool {
        let is_raised = |(row, parts): (&QuotaStatus, &PerMember<Quantity>)| {
            parts.iter().copied().sum::<Quantity>() > self.capacity.live_quota(row)
        };
        self.queues().any(|(member, queue)| self.lowered(member, queue).next().is_some())
            || self.capacity.rows.iter().zip(self.nominal).any(is_raised)
    }

    /// What the queue has recorded and, while quota moves, what it is about to lose.
    fn record(&self, member: MemberId, queue: &'a ClusterQueue, is_moving: bool) -> FormerQuota {
        let mut former = queue.origins.former_quota.clone().unwrap_or_default();
        if !is_moving {
            return former;
        }
        former.last_admission = None;
        for safe in self.lowered(member, queue).chain(self.held_unopposed(member, queue)) {
            if self.reclaimable_row(safe.flavor, safe.resource).is_some() {
                former.raise(safe.flavor, safe.resource, safe.amount);
            }
        }
        former
    }

    /// Records what each queue borrows, wherever the new departments would let another team preempt
    /// it: a department's idle quota is in use outside it, or fair sharing weighs the teams anew.
    fn record_contested(&self, former_quota: &mut BTreeMap<MemberId, FormerQuota>) {
        let mut held = BTreeMap::<RowId, BTreeMap<MemberId, Quantity>>::new();
        for (member, _) in self.queues() {
            for (flavor, resource, amount) in self.holdings_of(member).flat_map(Holding::usage) {
                if let Some(row) = self.reclaimable_row(flavor, resource) {
                    *held.entry(row).or_default().entry(member).or_default() += amount;
                }
            }
        }
        let is_weighed = FairSharing::BetweenTeams.is_for_queues(self.context);
        for (row, held) in held {
            let mut idle = BTreeMap::<Option<&Name>, Quantity>::new();
            for (id, member) in self.members.staying() {
                let unused = self.nominal[row][id] - held.get(&id).copied().unwrap_or_default();
                *idle.entry(self.departments.of(member)).or_default() += unused;
            }
            let free = idle.values().copied().sum::<Quantity>().max(Quantity::ZERO);
            if !is_weighed
                && !idle.iter().any(|(department, idle)| department.is_some() && *idle > free)
            {
                continue;
            }
            let QuotaStatus { flavor, resource, .. } = &self.capacity.rows[row];
            for (member, amount) in
                held.into_iter().filter(|(member, amount)| *amount > self.nominal[row][*member])
            {
                former_quota.entry(member).or_default().raise(flavor, resource, amount);
            }
        }
    }

    /// Leaves the amounts under which the queue admitted more than it now has. Adds some of that
    /// work to `workloads`.
    fn keep_what_is_exceeded(
        &self,
        member: MemberId,
        former: &mut FormerQuota,
        is_moving: bool,
        workloads: &mut BTreeSet<String>,
    ) {
        if former.amounts.is_empty() {
            return;
        }
        if !is_moving && former.last_admission.is_none() {
            let admissions = self.holdings_of(member).filter_map(|holding| holding.of.admitted_at);
            former.last_admission = Some(admissions.max().unwrap_or_default());
        }
        let last_admission = former.last_admission.unwrap_or(u64::MAX);
        let earlier_work: Vec<&Holding> = (self.holdings_of(member))
            .filter(|holding| holding.of.admitted_at.is_none_or(|time| time <= last_admission))
            .collect();
        for (flavor, amounts) in &mut former.amounts {
            amounts.retain(|resource, before| {
                let Some(row) = self.reclaimable_row(flavor, resource) else { return false };
                let held_by = |holding: &&Holding| amount_held(holding, flavor, resource);
                let held: Quantity = earlier_work.iter().map(held_by).sum();
                let is_exceeded = held.min(*before) > self.nominal[row][member];
                if is_exceeded {
                    let holders =
                        earlier_work.iter().filter(|holding| held_by(holding).is_positive());
                    workloads.extend(holders.flat_map(|holding| holding.names()));
                }
                is_exceeded
            });
        }
        former.amounts.retain(|_, amounts| !amounts.is_empty());
    }
}

fn amount_held(holding: &Holding, flavor: &str, resource: &str) -> Quantity {
    (holding.usage())
        .filter(|&(in_flavor, of_resource, _)| in_flavor == flavor && of_resource == resource)
        .map(|(_, _, amount)| amount)
        .sum()
}
