//! What a plan says of quota besides its objects: the sums, the teams, and the work that it exposes.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet},
    time::SystemTime,
};

use foldhash::HashMap;
use serde::Serialize;

use super::{
    capacity::{Capacity, RowId, totals},
    coverage::Coverage,
    departments::Departments,
    members::Members,
    quota_plan::QuotaPlan,
};
use crate::{
    api::{
        quota::Preempt,
        sharing::Reclaim,
        status::{
            DepartmentStatus, GuaranteeChange, QuotaStatus, StackStatus, Summary, TeamStatus,
        },
    },
    cluster::{
        Cluster,
        history::CapacityHistory,
        questions::holdings::{Holding, Holdings},
    },
    k8s::quantity::Quantity,
    kueue::resource_groups::quotas,
    plan::{context::Context, fair_sharing::FairSharing, report::Report},
    quota::calendar::{self, Boundary},
    text::some_of,
};

/// For one team in the status. With 256 teams that keeps it far below the API server's limit.
const MAX_RESOURCES_PER_TEAM: usize = 16;

#[derive(Debug, Default, PartialEq)]
pub struct QuotaSummary {
    /// Without those that are zero throughout.
    pub(crate) sums: Vec<QuotaStatus>,
    pub(crate) teams: Vec<TeamStatus>,
    pub(crate) departments: Vec<DepartmentStatus>,
    /// When guarantees begin and end, from now on.
    pub(crate) calendar: Vec<GuaranteeChange>,
    pub(crate) columns: Option<Summary>,
    /// The names of the ClusterQueues over which the sums go.
    pub(crate) queues: BTreeSet<String>,
    pub(crate) exposed: Vec<Exposed>,
    /// For the next plan.
    pub(crate) history: CapacityHistory,
    /// When the plan will come out otherwise although nothing has changed.
    pub(crate) changes_at: Option<SystemTime>,
}

impl QuotaSummary {
    /// Puts the quota that the queues have in the place of the quota that they are to get.
    pub(crate) fn limit_to_observed(&mut self, stored: &StackStatus, cluster: &Cluster) {
        let ours = cluster.cluster_queues.iter().filter(|(key, _)| self.queues.contains(&key.name));
        let live = totals(ours.map(|(_, entry)| &entry.fact));
        let mut rows: HashMap<_, _> = stored
            .quota
            .iter()
            .map(|row| ((row.flavor.as_str(), row.resource.as_str()), row))
            .collect();
        let quota_of = |row: &QuotaStatus| {
            live.get(&(row.flavor.as_str(), row.resource.as_str())).copied().unwrap_or_default()
        };
        // A stored sum that still gives the live quota stays whole, so that its terms add up.
        let observed = self.sums.iter().filter_map(|row| {
            let quota = quota_of(row);
            match rows.remove(&(row.flavor.as_str(), row.resource.as_str())) {
                _ if row.quota == quota => Some(row.clone()),
                Some(stored) if stored.quota == quota => Some(stored.clone()),
                None if quota.is_zero() => None,
                _ => Some(QuotaStatus { quota, ..row.clone() }),
            }
        });
        let mut observed: Vec<QuotaStatus> = observed.collect();
        let retired = stored.quota.iter().filter(|row| {
            rows.contains_key(&(row.flavor.as_str(), row.resource.as_str()))
                && quota_of(row).is_positive()
        });
        observed.extend(retired.map(|row| QuotaStatus { quota: quota_of(row), ..row.clone() }));
        self.sums = observed;
        for team in &mut self.teams {
            let groups = cluster
                .cluster_queues
                .named(&team.name)
                .found()
                .map_or(&[][..], |queue| &queue.fact.groups);
            for (resource, amount) in &mut team.quota {
                let of_resource = quotas(groups).filter(|(_, quota)| quota.name == *resource);
                *amount = of_resource.map(|(_, quota)| quota.nominal_quota).sum();
            }
        }
    }
}

/// Running work that the plan leaves above its queue's quota, so that another queue may preempt it.
#[derive(Debug, PartialEq, Serialize)]
pub(crate) struct Exposed {
    pub queue: String,
    pub flavor: String,
    pub resource: String,
    pub held: Quantity,
    pub quota: Quantity,
    /// Some of those that hold it, as `namespace/name`.
    pub workloads: BTreeSet<String>,
}

pub fn sums(quota: &QuotaPlan<'_>) -> Vec<QuotaStatus> {
    (quota.capacity.rows.iter().zip(&quota.nominal))
        .filter(|(row, _)| row.terms().iter().any(|(_, _, amount)| !amount.is_zero()))
        .map(|(row, parts)| QuotaStatus { quota: parts.iter().copied().sum(), ..row.clone() })
        .collect()
}

pub fn teams(
    context: &Context<'_>,
    quota: &QuotaPlan<'_>,
    coverage: &Coverage,
    members: &Members<'_>,
    departments: &Departments<'_>,
) -> Vec<TeamStatus> {
    let has_weights = FairSharing::BetweenTeams.is_for_queues(context);
    let shown: Vec<&str> = (["cpu", "memory"].into_iter())
        .chain(coverage.vendors.keys().map(String::as_str))
        .filter(|resource| quota.capacity.by_resource.contains_key(resource))
        .take(MAX_RESOURCES_PER_TEAM)
        .collect();
    let status = members.teams().map(|(member, team)| {
        let total = |resource| {
            quota.capacity.rows_of(resource).iter().map(|&row| quota.nominal[row][member]).sum()
        };
        let budgets = quota.budgets[member].clone();
        let quota = shown.iter().map(|&resource| (resource.to_owned(), total(resource))).collect();
        TeamStatus {
            name: team.name.clone(),
            namespaces: 0,
            budgets,
            quota,
            department: departments.of(&members.ours[member]).map(ToString::to_string),
            fair_share: has_weights.then_some(team.share),
            next_change: calendar::after([team], context.cluster.time())
                .first()
                .map(Boundary::status),
        }
    });
    status.collect()
}

pub fn departments(
    context: &Context<'_>,
    quota: &QuotaPlan<'_>,
    teams: &[TeamStatus],
) -> Vec<DepartmentStatus> {
    let listed = context.asked.sharing.iter().flat_map(|sharing| &sharing.departments);
    let all = listed.map(|department| {
        let mut status =
            DepartmentStatus { name: department.name.clone(), ..DepartmentStatus::default() };
        for team in teams.iter().filter(|team| team.department.as_ref() == Some(&department.name)) {
            status.teams += 1;
            for (resource, amount) in &team.quota {
                *status.quota.entry(resource.clone()).or_default() += *amount;
            }
        }
        if let Some(limit) = department.limit {
            for (resource, own) in &status.quota {
                let in_all: Quantity = quota
                    .capacity
                    .rows_of(resource)
                    .iter()
                    .map(|&row| quota.limit_of(row, limit))
                    .sum();
                status.limit.insert(resource.clone(), in_all.max(*own));
            }
        }
        status
    });
    all.collect()
}

/// What `kubectl get dss` shows.
pub fn columns(
    capacity: &Capacity<'_>,
    coverage: &Coverage,
    teams: &[TeamStatus],
) -> Option<Summary> {
    let accelerators = coverage.vendors.keys().filter_map(|resource| {
        let total = capacity.total(resource);
        total.is_positive().then(|| format!("{total} {resource}"))
    });
    let teams = some_of(teams.iter().map(|team| &team.name), 4);
    let summary = Summary { accelerators: some_of(accelerators, 3), teams };
    (summary != Summary::default()).then_some(summary)
}

pub fn note_new_preemption(context: &Context<'_>, members: &Members<'_>, report: &mut Report) {
    let priorities = context.asked.priorities.as_ref();
    let is_asked = priorities.is_some_and(|priorities| priorities.preempt != Preempt::Never);
    let mut live = members.live().map(|queue| queue.policies.within_cluster_queue.value.as_str());
    if is_asked && live.any(|policy| ["", "Never"].contains(&policy)) {
        report.note("With priorities.preempt, a waiting job may preempt running work of lower priority in its own queue.");
    }
}

/// What one queue's work holds of one row.
#[derive(Default)]
struct Held<'a> {
    amount: Quantity,
    holders: Vec<&'a Holding>,
}

/// By the ClusterQueue's name.
fn held_by_queue<'a>(
    holdings: &'a Holdings,
    capacity: &Capacity<'_>,
) -> BTreeMap<&'a str, BTreeMap<RowId, Held<'a>>> {
    let mut by_queue = BTreeMap::<&str, BTreeMap<RowId, Held<'_>>>::new();
    for holding in &holdings.all {
        for (flavor, resource, amount) in holding.usage() {
            let Some(row) = capacity.row(flavor, resource) else { continue };
            let held =
                by_queue.entry(&holding.of.cluster_queue).or_default().entry(row).or_default();
            held.amount += amount;
            held.holders.push(holding);
        }
    }
    by_queue
}

pub fn exposed(
    context: &Context<'_>,
    QuotaPlan { capacity, nominal, pause, .. }: &QuotaPlan<'_>,
    members: &Members<'_>,
    holdings: &Holdings,
) -> Vec<Exposed> {
    let reclaim = match context.asked.sharing.as_ref().map(|sharing| sharing.reclaim) {
        None | Some(Reclaim::Never) => return Vec::new(),
        Some(reclaim) => format!("{reclaim:?}"),
    };
    let begins_to_reclaim = members.ours.iter().any(|member| {
        member.queue().is_none_or(|queue| *queue.policies.reclaim_within_cohort.value != reclaim)
    });
    let mut by_queue = held_by_queue(holdings, capacity);
    let mut exposed = Vec::new();
    for (id, member) in members.ours.iter_enumerated() {
        let live = LazyCell::new(|| totals(member.queue().into_iter()));
        for (row, held) in by_queue.remove(member.name()).unwrap_or_default() {
            let QuotaStatus { flavor, resource, .. } = &capacity.rows[row];
            let quota = nominal[row][id];
            let is_lowered = || {
                live.get(&(flavor.as_str(), resource.as_str())).is_some_and(|live| quota < *live)
            };
            if held.amount > quota
                && (begins_to_reclaim || is_lowered())
                && !pause.protects(id, flavor, resource)
            {
                exposed.push(Exposed {
                    queue: member.name().to_owned(),
                    flavor: flavor.clone(),
                    resource: resource.clone(),
                    held: held.amount,
                    quota,
                    workloads: held.holders.iter().flat_map(|holding| holding.names()).collect(),
                });
            }
        }
    }
    exposed
}
