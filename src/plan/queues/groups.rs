//! The resource groups of one ClusterQueue: its nominal quota, with its limits.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::{
    capacity::Capacity,
    coverage::{ANY_NUMBER_OF_PODS, GroupOf, basics_first, caps_pods},
    layout::{Group, Layout},
    members::{Member, Role},
    teams::{Nominal, Shares},
};
use crate::{
    cluster::facts::{
        queues::ClusterQueue,
        quota_origins::{QuotaOrigins, TeamLimits},
    },
    k8s::quantity::Quantity,
    kueue::resource_groups::{FlavorQuota, ResourceGroup, ResourceQuota, quotas},
    quota::{
        node_sets::PODS,
        shares::{share_of, spread, unit_of},
    },
};

pub struct Groups<'a> {
    pub layout: &'a Layout<'a>,
    pub capacity: &'a Capacity<'a>,
    /// Before anything was taken off for running work.
    pub shares: &'a Shares,
    pub nominal: &'a Nominal,
    /// Flavors that stay listed at zero, with the group of each.
    pub retired: &'a BTreeMap<String, GroupOf>,
    pub pods_floor: Quantity,
    pub has_topology: bool,
}

/// A borrowing limit and a lending limit.
type Limits = (Option<Quantity>, Option<Quantity>);

impl Groups<'_> {
    /// Kueue takes limits only in a queue that is `in_cohort`. Adds to `origins` what the result does not show.
    pub fn of(
        &self,
        index: usize,
        member: &Member<'_>,
        in_cohort: bool,
        origins: &mut QuotaOrigins,
    ) -> Vec<ResourceGroup> {
        let (live, team) = (member.queue(), member.team());
        let ours_before = live.and_then(|queue| queue.origins.team).unwrap_or_default();
        let lends = team.and_then(|team| team.lend);
        origins.team = (!matches!(member.role, Role::Default)).then(|| TeamLimits {
            borrowing: team.is_some_and(|team| team.limit.is_some()),
            lending: lends == Some(false),
        });
        let has_limits = live.filter(|queue| {
            let is_set = |it: &ResourceQuota, ours: TeamLimits| {
                (it.borrowing_limit.is_some() && !ours.borrowing)
                    || (it.lending_limit.is_some() && !ours.lending)
            };
            quotas(&queue.groups).any(|(_, quota)| is_set(quota, ours_before))
        });
        // Limits that someone wrote go only with a cohort that goes.
        let in_cohort =
            in_cohort || has_limits.is_some_and(|it| it.policies.cohort.value.is_empty());
        let mut groups = Vec::new();
        for group in &self.layout.groups {
            let retired =
                self.retired.iter().filter(|(_, of)| **of == group.of).map(|(name, _)| name);
            let names = group.flavors.iter().map(|flavor| &flavor.name).chain(retired);
            let mut covered: Vec<&str> = group.resources.iter().map(String::as_str).collect();
            let pods = live.filter(|queue| group.of == GroupOf::Rest && caps_pods(queue));
            let pods = pods.map(|queue| self.pods(queue, group, origins));
            let needs_pods = self.has_topology && group.of == GroupOf::Rest;
            let pods = pods.or(needs_pods.then_some(ANY_NUMBER_OF_PODS));
            covered.extend(pods.map(|_| PODS));
            covered.sort_by_key(|name| basics_first(name));
            let mut flavors: Vec<_> = names
                .map(|name| FlavorQuota {
                    name: name.clone(),
                    resources: Vec::with_capacity(covered.len()),
                })
                .collect();
            for &resource in &covered {
                let rows = self.capacity.by_resource.get(resource).map_or(&[][..], Vec::as_slice);
                let written =
                    has_limits.map(|queue| self.written_limits(queue, group, resource, rows));
                for (place, flavor) in flavors.iter_mut().enumerate() {
                    let row = rows.get(place).copied();
                    let cap = pods.filter(|_| resource == PODS && place < group.flavors.len());
                    let nominal_quota =
                        row.map(|row| self.nominal[row][index]).or(cap).unwrap_or_default();
                    let (borrowing, lending) = written
                        .as_ref()
                        .and_then(|all| all.get(place).copied())
                        .unwrap_or_default();
                    let asked = team.and_then(|team| team.limit).zip(row).map(|(limit, row)| {
                        let most = share_of(self.shares.base[row], limit, unit_of(resource));
                        most.above(self.shares.nominal[row][index])
                    });
                    let borrowing = asked.or(borrowing.filter(|_| !ours_before.borrowing));
                    let lending = match lends {
                        Some(lends) => (!lends).then_some(Quantity::ZERO),
                        None => lending.filter(|_| !ours_before.lending),
                    };
                    let mut quota = ResourceQuota {
                        name: resource.to_owned(),
                        nominal_quota,
                        borrowing_limit: borrowing.filter(|_| in_cohort),
                        lending_limit: lending.filter(|_| in_cohort),
                    };
                    origins.cut_lending_limit(&flavor.name, &mut quota);
                    flavor.resources.push(quota);
                }
            }
            let covered_resources = covered.into_iter().map(str::to_owned).collect();
            groups.push(ResourceGroup { covered_resources, flavors });
        }
        groups
    }

    /// An adopted cap on pods. Where one flavor becomes several, each has the whole of it.
    fn pods(
        &self,
        queue: &ClusterQueue,
        group: &Group<'_>,
        origins: &mut QuotaOrigins,
    ) -> Quantity {
        let caps =
            quotas(&queue.groups).filter(|(_, it)| it.name == PODS).map(|(_, it)| it.nominal_quota);
        let before =
            if group.flavors.len() == 1 { caps.sum() } else { caps.max().unwrap_or_default() };
        let written = queue.origins.pods.unwrap_or(before).min(before);
        origins.pods = (self.pods_floor > written).then_some(written);
        written.max(self.pods_floor).min(Quantity::MAX)
    }

    /// For each of the group's flavors, the limits that someone has written on the queue. Those of
    /// flavors that go are summed, and spread over the new ones.
    fn written_limits(
        &self,
        queue: &ClusterQueue,
        group: &Group<'_>,
        resource: &str,
        rows: &[usize],
    ) -> Vec<Limits> {
        let is_wanted = |name: &str| group.flavors.iter().any(|flavor| flavor.name == name);
        let old = quotas(&queue.groups).filter(|(flavor, quota)| {
            let is_retired = quota.nominal_quota.is_zero()
                && quota.borrowing_limit.or(quota.lending_limit).is_none();
            quota.name == resource && (is_wanted(flavor) || !is_retired)
        });
        let old: Vec<(&str, Quantity, Limits)> = old
            .map(|(flavor, quota)| {
                let lending = queue.origins.lending_limit_as_written(flavor, quota);
                (flavor, quota.nominal_quota, (quota.borrowing_limit, lending))
            })
            .collect();
        if old.is_empty() {
            return Vec::new();
        }
        // A flavor with no limit lends all of its quota, and borrows without end.
        let borrowing: Option<Quantity> = old.iter().map(|(.., limits)| limits.0).sum();
        let lent = old.iter().map(|(_, nominal, limits)| limits.1.unwrap_or(*nominal));
        let lending = old.iter().any(|(.., limits)| limits.1.is_some()).then(|| lent.sum());
        if old.iter().all(|(flavor, ..)| is_wanted(flavor)) {
            let all_lend_less = old.iter().all(|(.., limits)| limits.1.is_some());
            let for_new =
                (borrowing.map(|_| Quantity::ZERO), all_lend_less.then_some(Quantity::ZERO));
            let own =
                |name| old.iter().find(|(flavor, ..)| *flavor == name).map_or(for_new, |it| it.2);
            return group.flavors.iter().map(|flavor| own(&flavor.name)).collect();
        }
        let mut weights: Vec<Quantity> = rows.iter().map(|&row| self.shares.base[row]).collect();
        weights.resize(group.flavors.len(), Quantity::ZERO);
        let [borrowing, lending] =
            [borrowing, lending].map(|sum| sum.map(|sum| spread(sum, &weights, unit_of(resource))));
        let at =
            |limits: &Option<Vec<Quantity>>, place: usize| limits.as_ref().map(|all| all[place]);
        (0..weights.len()).map(|place| (at(&borrowing, place), at(&lending, place))).collect()
    }
}

/// Whether they differ in more than an order that changes nothing.
pub fn differ(one: &[ResourceGroup], other: &[ResourceGroup]) -> bool {
    fn meaning(groups: &[ResourceGroup]) -> (HashSet<(&str, &ResourceQuota)>, BTreeSet<Vec<&str>>) {
        let flavors =
            groups.iter().map(|it| it.flavors.iter().map(|it| it.name.as_str()).collect());
        (quotas(groups).collect(), flavors.collect())
    }
    one != other && meaning(one) != meaning(other)
}
