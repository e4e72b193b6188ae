//! The resource groups of one ClusterQueue: its nominal quota, with its limits.

use std::collections::{BTreeSet, HashSet};

use super::{
    capacity::RowId,
    coverage::{ANY_NUMBER_OF_PODS, GroupOf, basics_first, caps_pods},
    flavor_plan::FlavorPlan,
    layout::Group,
    members::{Member, MemberId, Role},
    quota_plan::QuotaPlan,
    retired_flavors::Retired,
};
use crate::{
    api::sharing::Team,
    cluster::facts::{
        queues::ClusterQueue,
        quota_origins::{QuotaOrigins, TeamLimits},
    },
    k8s::quantity::Quantity,
    kueue::resource_groups::{FlavorQuota, ResourceGroup, ResourceQuota, quotas},
    quota::{
        node_sets::PODS,
        shares::{spread, unit_of},
    },
};

pub struct Groups<'a> {
    pub flavors: &'a FlavorPlan<'a>,
    pub quota: &'a QuotaPlan<'a>,
    pub retired: Retired,
}

#[derive(Clone, Copy, Default)]
struct Limits {
    borrowing: Option<Quantity>,
    lending: Option<Quantity>,
}

/// The queue whose resource groups are being made.
struct Queue<'a> {
    id: MemberId,
    live: Option<&'a ClusterQueue>,
    team: Option<&'a Team>,
    /// Which of its live limits came from `sharing`.
    from_sharing: TeamLimits,
    /// It has live limits that someone else wrote.
    has_written_limits: bool,
    /// Kueue takes limits only in a queue that is in a cohort.
    takes_limits: bool,
}

impl<'a> Queue<'a> {
    fn new(id: MemberId, member: &Member<'a>, in_cohort: bool) -> Self {
        let live = member.queue();
        let from_sharing = live.and_then(|queue| queue.origins.team).unwrap_or_default();
        let has_written_limits = live.is_some_and(|queue| {
            quotas(&queue.groups).any(|(flavor, quota)| {
                (!from_sharing.borrowing
                    && queue.origins.borrowing_limit_as_written(flavor, quota).is_some())
                    || (!from_sharing.lending && quota.lending_limit.is_some())
            })
        });
        // Limits that someone wrote are dropped only together with a cohort.
        let had_no_cohort = live.is_some_and(|queue| queue.policies.cohort.value.is_empty());
        let takes_limits = in_cohort || (has_written_limits && had_no_cohort);
        Self { id, live, team: member.team(), from_sharing, has_written_limits, takes_limits }
    }
}

impl Groups<'_> {
    /// Adds to `origins` what the result does not show.
    pub fn of(
        &self,
        id: MemberId,
        member: &Member<'_>,
        in_cohort: bool,
        origins: &mut QuotaOrigins,
    ) -> Vec<ResourceGroup> {
        let queue = Queue::new(id, member, in_cohort);
        origins.team = (!matches!(member.role, Role::Default)).then(|| TeamLimits {
            borrowing: queue.team.is_some_and(|team| team.limit.is_some()),
            lending: queue.team.is_some_and(|team| team.lend == Some(false)),
        });
        self.flavors.layout.groups.iter().map(|group| self.group(&queue, group, origins)).collect()
    }

    fn group(
        &self,
        queue: &Queue<'_>,
        group: &Group<'_>,
        origins: &mut QuotaOrigins,
    ) -> ResourceGroup {
        let pods = self.pods(queue, group, origins);
        let mut covered: Vec<&str> = group.resources.iter().map(String::as_str).collect();
        if pods.is_some() {
            covered.push(PODS);
        }
        covered.sort_by_key(|name| basics_first(name));
        let retired = self.retired.iter().filter(|(_, of)| **of == group.of).map(|(name, _)| name);
        let mut flavors: Vec<_> = (group.flavors.iter().map(|flavor| &flavor.name).chain(retired))
            .map(|name| (name, Vec::with_capacity(covered.len())))
            .collect();
        for &resource in &covered {
            let rows = self.quota.capacity.rows_of(resource);
            let written = self.written_limits(queue, group, resource);
            let is_spent = queue.takes_limits
                && self.quota.budgets[queue.id]
                    .iter()
                    .any(|budget| budget.resource == resource && budget.is_spent());
            for (position, (flavor, quotas)) in flavors.iter_mut().enumerate() {
                // Retired flavors come last. Neither they nor `pods` have a row.
                let (row, is_retired) =
                    (rows.get(position).copied(), position >= group.flavors.len());
                let nominal_quota = match row {
                    Some(row) => self.quota.nominal[row][queue.id],
                    None if resource == PODS && !is_retired => pods.unwrap_or_default(),
                    None => Quantity::ZERO,
                };
                let limits =
                    self.limits(queue, row, written.get(position).copied().unwrap_or_default());
                let mut quota = ResourceQuota {
                    name: resource.to_owned(),
                    nominal_quota,
                    borrowing_limit: limits.borrowing,
                    lending_limit: limits.lending,
                };
                origins.cut_lending_limit(flavor, &mut quota);
                if is_spent {
                    origins.stop_borrowing(flavor, &mut quota);
                }
                quotas.push(quota);
            }
        }
        ResourceGroup {
            covered_resources: covered.into_iter().map(str::to_owned).collect(),
            flavors: (flavors.into_iter())
                .map(|(name, quotas)| FlavorQuota { name: name.clone(), resources: quotas.into() })
                .collect(),
        }
    }

    /// What `sharing` asks for, or else what someone has `written`.
    fn limits(&self, queue: &Queue<'_>, row: Option<RowId>, written: Limits) -> Limits {
        if !queue.takes_limits {
            return Limits::default();
        }
        let borrowing = match (queue.team.and_then(|team| team.limit), row) {
            (Some(limit), Some(row)) => Some(
                self.quota.limit_of(row, limit).above(self.quota.shares.nominal[row][queue.id]),
            ),
            _ => written.borrowing.filter(|_| !queue.from_sharing.borrowing),
        };
        let lending = match queue.team.and_then(|team| team.lend) {
            Some(true) => None,
            Some(false) => Some(Quantity::ZERO),
            None => written.lending.filter(|_| !queue.from_sharing.lending),
        };
        Limits { borrowing, lending }
    }

    /// Each flavor's quota for `pods`, if the group covers them.
    fn pods(
        &self,
        queue: &Queue<'_>,
        group: &Group<'_>,
        origins: &mut QuotaOrigins,
    ) -> Option<Quantity> {
        if group.of != GroupOf::Rest {
            return None;
        }
        let Some(live) = queue.live.filter(|live| caps_pods(live)) else {
            return self.flavors.topology.is_some().then_some(ANY_NUMBER_OF_PODS);
        };
        let caps = quotas(&live.groups)
            .filter(|(_, quota)| quota.name == PODS)
            .map(|(_, quota)| quota.nominal_quota);
        // Where one flavor becomes several, each has the whole of an adopted cap.
        let before =
            if group.flavors.len() == 1 { caps.sum() } else { caps.max().unwrap_or_default() };
        let written = live.origins.pods.unwrap_or(before).min(before);
        let floor = self.flavors.floors.get(PODS).copied().unwrap_or_default();
        origins.pods = (floor > written).then_some(written);
        Some(written.max(floor).min(Quantity::MAX))
    }

    /// In the order of the group's flavors, the limits that someone has written on the queue. Those
    /// of flavors that go are summed, and spread over the new ones. Empty if there are none.
    fn written_limits(&self, queue: &Queue<'_>, group: &Group<'_>, resource: &str) -> Vec<Limits> {
        let Some(live) = queue.live.filter(|_| queue.has_written_limits) else { return Vec::new() };
        let stays = |name: &str| group.flavors.iter().any(|flavor| flavor.name == name);
        let before = LiveQuota::all(live, resource, stays);
        if before.is_empty() {
            return Vec::new();
        }
        // A flavor with no limit borrows without end.
        let borrowing: Option<Quantity> = before.iter().map(|old| old.limits.borrowing).sum();
        if before.iter().all(|old| stays(old.flavor)) {
            let all_limit_lending = before.iter().all(|old| old.limits.lending.is_some());
            let of_new_flavor = Limits {
                borrowing: borrowing.map(|_| Quantity::ZERO),
                lending: all_limit_lending.then_some(Quantity::ZERO),
            };
            let limits_of = |name: &str| {
                before.iter().find(|old| old.flavor == name).map_or(of_new_flavor, |old| old.limits)
            };
            return group.flavors.iter().map(|flavor| limits_of(&flavor.name)).collect();
        }
        // A flavor with no limit lends all of its quota.
        let lent = before.iter().map(|old| old.limits.lending.unwrap_or(old.nominal));
        let lending = before.iter().any(|old| old.limits.lending.is_some()).then(|| lent.sum());
        let rows = self.quota.capacity.rows_of(resource);
        let mut weights: Vec<Quantity> =
            rows.iter().map(|&row| self.quota.shares.base[row]).collect();
        weights.resize(group.flavors.len(), Quantity::ZERO);
        let [borrowing, lending] =
            [borrowing, lending].map(|sum| Some(spread(sum?, &weights, unit_of(resource))));
        let limits_at = |position: usize| Limits {
            borrowing: borrowing.as_ref().map(|parts| parts[position]),
            lending: lending.as_ref().map(|parts| parts[position]),
        };
        (0..weights.len()).map(limits_at).collect()
    }
}

/// What a live queue has of one resource in one flavor, with the limits as their author wrote them.
struct LiveQuota<'a> {
    flavor: &'a str,
    nominal: Quantity,
    limits: Limits,
}

impl<'a> LiveQuota<'a> {
    /// Without the flavors that were retired before, and do not come back.
    fn all(queue: &'a ClusterQueue, resource: &str, stays: impl Fn(&str) -> bool) -> Vec<Self> {
        let counted = quotas(&queue.groups).filter(|(flavor, quota)| {
            let is_retired = quota.nominal_quota.is_zero()
                && queue
                    .origins
                    .borrowing_limit_as_written(flavor, quota)
                    .or(quota.lending_limit)
                    .is_none();
            quota.name == resource && (stays(flavor) || !is_retired)
        });
        let live = counted.map(|(flavor, quota)| {
            let lending = queue.origins.lending_limit_as_written(flavor, quota);
            let limits = Limits {
                borrowing: queue.origins.borrowing_limit_as_written(flavor, quota),
                lending,
            };
            Self { flavor, nominal: quota.nominal_quota, limits }
        });
        live.collect()
    }
}

/// Whether they differ in more than an order that changes nothing.
pub fn differ(one: &[ResourceGroup], other: &[ResourceGroup]) -> bool {
    fn meaning(groups: &[ResourceGroup]) -> (HashSet<(&str, &ResourceQuota)>, BTreeSet<Vec<&str>>) {
        let flavors = groups
            .iter()
            .map(|group| group.flavors.iter().map(|flavor| flavor.name.as_str()).collect());
        (quotas(groups).collect(), flavors.collect())
    }
    one != other && meaning(one) != meaning(other)
}
