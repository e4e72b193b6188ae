//! Quota that the operator is about to give back, or to take away.

use super::{Forecaster, doubt::Doubt};
use crate::{
    api::status::{BudgetStatus, QuotaStatus},
    explain::scheduler::{
        admit::Shortfall,
        flavors::PendingWorkload,
        quota::{FlavorResource, Quantities},
        state::{Holding, State},
    },
    k8s::quantity::Quantity,
    quota::calendar::{self, Boundary, Change},
};

/// Quota that a queue lacks only for a while.
#[derive(Clone, Copy, Debug)]
pub struct QuotaAway<'a> {
    pub shortfall: Shortfall<'a>,
    /// What work from before a change of flavors or teams still holds.
    pub draining: Quantity,
    /// What cordoned and unready nodes have.
    pub unavailable: Quantity,
    /// A guarantee that may give the queue more when it begins or ends.
    pub boundary: Option<Boundary<'a>>,
    /// A budget that keeps the queue from borrowing until its period ends.
    pub budget: Option<&'a BudgetStatus>,
}

impl<'a> Forecaster<'a> {
    fn quota_status(&self, pair: FlavorResource<'_>) -> Option<&'a QuotaStatus> {
        let mut all = self.snapshot.managed_stack()?.status.quota.iter();
        all.find(|status| status.flavor == pair.flavor && status.resource == pair.resource)
    }

    /// When the teams' guarantees begin and end, from now on.
    pub fn calendar(&self) -> &[Boundary<'a>] {
        self.calendar.get_or_init(|| {
            calendar::after(
                self.snapshot.sharing().into_iter().flat_map(|sharing| &sharing.teams),
                self.now,
            )
        })
    }

    /// Of several, the one that lasts longest.
    pub fn spent_budget(&self, queue: &str, resource: &str) -> Option<&'a BudgetStatus> {
        let budgets = self.snapshot.managed_stack()?.status.budgets();
        budgets
            .filter(|budget| {
                budget.team == queue && budget.resource == resource && budget.is_spent()
            })
            .max_by_key(|budget| budget.until.0)
    }

    /// The next time that a guarantee for this flavor changes for its team, or ends for another team
    /// whose quota it may then get.
    pub fn boundary_for(
        &self,
        pending: &PendingWorkload<'a>,
        pair: FlavorResource<'a>,
    ) -> Option<Boundary<'a>> {
        let is_limited = || self.quota.limited_by(pending.member, pair).is_some();
        self.calendar().iter().copied().find(|boundary| {
            let is_own = boundary.team == pending.queue.name();
            // A topology adds a suffix to a flavor's name.
            boundary.guarantee.flavor.iter().all(|flavor| pair.flavor.starts_with(flavor))
                && (is_own || (boundary.change == Change::Ends && !is_limited()))
        })
    }

    /// For a Workload that exceeds its queue: whether the quota that is away would be enough.
    pub fn quota_away(
        &self,
        pending: &PendingWorkload<'a>,
        shortfalls: &[Shortfall<'a>],
    ) -> Option<QuotaAway<'a>> {
        self.snapshot.keeps_quota_of(pending.queue).then_some(())?;
        let away = |&shortfall: &Shortfall<'a>| {
            let status = self.quota_status(shortfall.pair);
            let in_old_flavors = status.map_or_else(
                || self.held_in_retired_flavors(pending, shortfall.pair),
                |status| status.draining,
            );
            let draining = in_old_flavors.max(Quantity::ZERO)
                + self.held_in_former_queues(pending, shortfall.pair);
            let unavailable = status.map_or(Quantity::ZERO, |status| status.unavailable);
            let exists = shortfall.needed <= self.quota.total(pending.member, shortfall.pair);
            let boundary = self.boundary_for(pending, shortfall.pair).filter(|_| exists);
            let budget =
                self.spent_budget(pending.queue.name(), shortfall.pair.resource).filter(|_| exists);
            let comes_back = shortfall.needed <= shortfall.maximum + draining + unavailable;
            (comes_back || boundary.is_some() || budget.is_some()).then_some(QuotaAway {
                shortfall,
                draining,
                unavailable,
                boundary,
                budget,
            })
        };
        let mut found = Vec::new();
        for need in &pending.needs {
            let in_flavor = |flavor: &&str| {
                let own = shortfalls.iter().filter(|short| {
                    need.in_flavor(short.pair.flavor).any(|(pair, _)| pair == short.pair)
                });
                own.filter(|short| short.pair.flavor == *flavor)
                    .map(away)
                    .collect::<Option<Vec<_>>>()
            };
            found.extend(need.allowed.iter().filter_map(in_flavor).min_by_key(Vec::len)?);
        }
        found.into_iter().max_by_key(|away| away.shortfall.pair.resource.contains('/'))
    }

    /// The same resource, in flavors that have no quota any more.
    fn held_in_retired_flavors(
        &self,
        pending: &PendingWorkload<'a>,
        like: FlavorResource<'a>,
    ) -> Quantity {
        let pairs = self.quota.pairs(pending.member).filter(|pair| pair.resource == like.resource);
        let retired = pairs.filter(|&pair| self.quota.total(pending.member, pair).is_zero());
        retired.map(|pair| self.quota.present(self.quota.root(pending.member), pair).used).sum()
    }

    /// By work whose namespace has since moved to another queue.
    fn held_in_former_queues(
        &self,
        pending: &PendingWorkload<'a>,
        pair: FlavorResource<'a>,
    ) -> Quantity {
        let has_moved = |held: &&Holding<'a>| {
            let local = self
                .snapshot
                .local_queues
                .get(held.workload.id().namespace, &held.workload.spec.queue_name);
            local.found().is_some_and(|local| local.spec.cluster_queue != held.queue)
        };
        let now = self.state(pending.queue);
        let moved = now.holdings().iter().filter(|held| held.uses(pair)).filter(has_moved);
        moved
            .flat_map(Holding::amounts)
            .filter(|(held, _)| **held == pair)
            .map(|(_, amount)| *amount)
            .sum()
    }

    /// Whether it fits only thanks to the quota of nodes that have gone.
    pub(super) fn loss_delay_doubt(&self, pending: &PendingWorkload<'a>) -> Option<Doubt<'a>> {
        let statuses = self
            .snapshot
            .managed_stack()?
            .status
            .quota
            .iter()
            .filter(|status| status.delayed.is_positive());
        let delayed = statuses.map(|status| {
            (FlavorResource { flavor: &status.flavor, resource: &status.resource }, status.delayed)
        });
        let delayed: Quantities<'a> = delayed.filter(|(pair, _)| pending.may_use(*pair)).collect();
        delayed.first_key_value()?;
        let mut after = State::idle();
        after.reserve(
            &self.quota,
            &Holding::new(pending.workload, pending.queue.name(), delayed.clone()),
        );
        let refusal = self.try_admit(pending, &after, None).err()?;
        refusal.shortfalls.iter().find_map(|short| {
            Some(Doubt::LossDelay {
                resource: short.pair.resource,
                amount: *delayed.get(&short.pair)?,
            })
        })
    }
}
