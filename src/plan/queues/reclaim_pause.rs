//! A change of flavors or of release evicts nothing, because no queue reclaims while it could.
//!
//! Such a change can leave work that was admitted within its queue's quota above the new one, if
//! only between two writes. So it goes in three steps:
//!
//! 1. Every queue stops reclaiming, and records the quota that it is about to lose.
//! 2. Quota moves.
//! 3. Reclaim resumes once no queue's earlier work is above its quota. Meanwhile Kueue gives what is
//!    freed to queues within their quota first, so this ends by itself.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    capacity::{Capacity, Totals, totals},
    members::{Member, Members},
    policies,
    teams::Nominal,
};
use crate::{
    api::{quota::Reclaim, status::QuotaStatus},
    cluster::{
        facts::{queues::ClusterQueue, quota_origins::FormerQuota},
        questions::holdings::{Holding, Holdings},
    },
    k8s::quantity::Quantity,
    kueue::resource_groups::quotas,
    plan::{
        context::Context,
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
    /// By member.
    pub former_quota: BTreeMap<usize, FormerQuota>,
}

pub struct Planner<'a> {
    pub context: &'a Context<'a>,
    pub members: &'a Members<'a>,
    pub capacity: &'a Capacity<'a>,
    pub nominal: &'a Nominal,
    pub holdings: &'a Holdings,
}

impl<'a> Planner<'a> {
    /// `begins` says that quota is about to leave a flavor, or to be worked out by a new release.
    pub fn plan(&self, begins: bool, report: &mut Report) -> Pause {
        let Self { context, members, .. } = *self;
        let stored = || members.live().filter_map(|queue| queue.origins.former_quota.as_ref());
        let will_reclaim =
            context.asked.sharing.as_ref().is_some_and(|it| it.reclaim != Reclaim::Never);
        let is_to_stop = |member: &&Member<'_>| !member.is_terminating() && !member.handed_over;
        let mut kept = members.ours.iter().filter(is_to_stop).filter_map(Member::queue);
        let reclaims = kept.any(policies::reclaims_by_our_policy);
        let has_begun = stored().next().is_some();
        // The first `sharing` is meant to expose what is above a share.
        let has_teams = members.live().any(|queue| queue.origins.team.is_some());
        let is_at_risk = reclaims || has_begun || (will_reclaim && has_teams);
        let begins = begins && is_at_risk && self.could_expose_work();
        if !context.is_managed() || !(begins || has_begun) {
            return Pause::default();
        }
        let is_under_way = begins || stored().any(|it| it.last_admission.is_none());
        let is_moving = is_under_way && self.moves_quota();
        let records =
            self.queues().map(|(member, queue)| (member, self.record(member, queue, is_moving)));
        let mut former_quota: BTreeMap<usize, FormerQuota> = records.collect();
        if is_moving && context.cluster.operator.is_some() {
            let step = if reclaims { Step::StopReclaiming } else { Step::Paused };
            return Pause { step, former_quota };
        }

        let mut workloads = BTreeSet::new();
        for (&member, former) in &mut former_quota {
            self.keep_what_is_exceeded(member, former, is_moving, &mut workloads);
        }
        former_quota.retain(|_, former| will_reclaim && !former.amounts.is_empty());
        if former_quota.is_empty() {
            return Pause::default();
        }
        let why = why!(
            WouldDisrupt,
            "no team reclaims for now: a change of flavors or of release has left work above the quota of ClusterQueue {}, \
             such as Workload {}. Reclaim resumes when enough of that has ended. To resume at once, set \
             sharing.reclaim to Never and then back",
            some_of(former_quota.keys().map(|&member| members.ours[member].name()), 3),
            some_of(workloads, 3)
        );
        report.add(Topic::Sharing, "reclaim", Verdict::withheld(why));
        Pause { step: Step::Paused, former_quota }
    }

    fn queues(&self) -> impl Iterator<Item = (usize, &'a ClusterQueue)> {
        let members = self.members.ours.iter().enumerate().filter(|(_, it)| !it.is_terminating());
        members.filter_map(|(index, member)| Some((index, member.queue()?)))
    }

    /// In a flavor that counts no hardware, nobody has quota to reclaim with.
    fn reclaimable_row(&self, flavor: &str, resource: &str) -> Option<usize> {
        let row = self.capacity.row(flavor, resource)?;
        (self.capacity.rows[row].sum() + self.capacity.rows[row].draining)
            .is_positive()
            .then_some(row)
    }

    fn target(&self, member: usize, flavor: &str, resource: &str) -> Quantity {
        self.capacity.row(flavor, resource).map_or(Quantity::ZERO, |row| self.nominal[row][member])
    }

    /// Each flavor and resource in which a queue has more than it is to get, with what it has.
    fn lowered(
        &self,
        member: usize,
        queue: &'a ClusterQueue,
    ) -> impl Iterator<Item = (&'a str, &'a str, Quantity)> {
        let all =
            quotas(&queue.groups).map(|(flavor, it)| (flavor, it.name.as_str(), it.nominal_quota));
        all.filter(move |&(flavor, resource, live)| {
            resource != PODS && live > self.target(member, flavor, resource)
        })
    }

    /// Each flavor and resource in which a queue holds more than it is to get, and no other has quota
    /// to reclaim that with, as in a retired flavor that comes back. With what it holds.
    fn unclaimed(
        &self,
        member: usize,
        queue: &'a ClusterQueue,
    ) -> Vec<(&'a str, &'a str, Quantity)> {
        let name = self.members.ours[member].name();
        let own = self.holdings.all.iter().filter(|it| *it.of.cluster_queue == name);
        let mut held = BTreeMap::<(&str, &str), Quantity>::new();
        for (flavor, resource, amount) in own.flat_map(Holding::usage) {
            *held.entry((flavor, resource)).or_default() += amount;
        }
        let live = totals([queue].into_iter());
        held.retain(|pair, amount| {
            let of = |totals: &Totals<'_>| totals.get(pair).copied().unwrap_or_default();
            of(&self.capacity.live) == of(&live) && *amount > self.target(member, pair.0, pair.1)
        });
        held.into_iter().map(|((flavor, resource), amount)| (flavor, resource, amount)).collect()
    }

    fn could_expose_work(&self) -> bool {
        let usage = self.holdings.all.iter().flat_map(Holding::usage);
        let held: BTreeSet<(&str, &str)> =
            usage.map(|(flavor, resource, _)| (flavor, resource)).collect();
        let mut lowered = self.queues().flat_map(|(member, queue)| self.lowered(member, queue));
        lowered.any(|(flavor, resource, _)| held.contains(&(flavor, resource)))
            || self.queues().any(|(member, queue)| !self.unclaimed(member, queue).is_empty())
    }

    /// With nothing left to lower, equal sums mean that every raise has landed too.
    fn moves_quota(&self) -> bool {
        let is_raised = |(row, parts): (&QuotaStatus, &Vec<Quantity>)| {
            let live = self.capacity.live.get(&(row.flavor.as_str(), row.resource.as_str()));
            parts.iter().copied().sum::<Quantity>() > live.copied().unwrap_or_default()
        };
        self.queues().any(|(member, queue)| self.lowered(member, queue).next().is_some())
            || self.capacity.rows.iter().zip(self.nominal).any(is_raised)
    }

    fn record(&self, member: usize, queue: &'a ClusterQueue, is_moving: bool) -> FormerQuota {
        let mut former = queue.origins.former_quota.clone().unwrap_or_default();
        if is_moving {
            former.last_admission = None;
            let at_risk = self.lowered(member, queue).chain(self.unclaimed(member, queue));
            for (flavor, resource, safe) in
                at_risk.filter(|it| self.reclaimable_row(it.0, it.1).is_some())
            {
                let of_flavor = former.amounts.entry(flavor.to_owned()).or_default();
                let amount = of_flavor.entry(resource.to_owned()).or_default();
                *amount = safe.max(*amount);
            }
        }
        former
    }

    /// Leaves the amounts under which the queue admitted more than it now has. Adds some of that work to `workloads`.
    fn keep_what_is_exceeded(
        &self,
        member: usize,
        former: &mut FormerQuota,
        is_moving: bool,
        workloads: &mut BTreeSet<String>,
    ) {
        if former.amounts.is_empty() {
            return;
        }
        let name = self.members.ours[member].name();
        let own: Vec<&Holding> =
            self.holdings.all.iter().filter(|it| *it.of.cluster_queue == name).collect();
        if !is_moving && former.last_admission.is_none() {
            former.last_admission =
                Some(own.iter().filter_map(|it| it.of.admitted_at).max().unwrap_or_default());
        }
        let last = former.last_admission.unwrap_or(u64::MAX);
        let earlier = || own.iter().filter(|it| it.of.admitted_at.is_none_or(|at| at <= last));
        for (flavor, amounts) in &mut former.amounts {
            amounts.retain(|resource, before| {
                let Some(row) = self.reclaimable_row(flavor, resource) else { return false };
                let amount = |it: &Holding| {
                    let usage = it.usage().filter(|used| (used.0, used.1) == (flavor, resource));
                    usage.map(|used| used.2).sum::<Quantity>()
                };
                let held: Quantity = earlier().map(|it| amount(it)).sum();
                let is_exceeded = held.min(*before) > self.nominal[row][member];
                if is_exceeded {
                    workloads.extend(
                        earlier().filter(|it| amount(it).is_positive()).flat_map(|it| it.names()),
                    );
                }
                is_exceeded
            });
        }
        former.amounts.retain(|_, amounts| !amounts.is_empty());
    }
}
