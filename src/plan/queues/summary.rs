//! What a plan says of quota besides its objects: the sums, the teams, and the work that it exposes.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::SystemTime,
};

use foldhash::HashMap;
use serde::Serialize;

use super::{
    capacity::{Capacity, totals},
    coverage::Coverage,
    members::Members,
    teams::Nominal,
};
use crate::{
    api::{
        quota::{Preempt, Reclaim},
        status::{QuotaStatus, StackStatus, Summary, TeamStatus},
    },
    cluster::{Cluster, history::CapacityHistory, questions::holdings::Holdings},
    k8s::quantity::Quantity,
    kueue::resource_groups::quotas,
    plan::{context::Context, report::Report},
    text::some_of,
};

/// For one team in the status. With 256 teams that keeps it far below the API server's limit.
const MOST_RESOURCES: usize = 16;

#[derive(Debug, Default, PartialEq)]
pub struct QuotaSummary {
    /// Without those that are zero throughout.
    pub(crate) sums: Vec<QuotaStatus>,
    pub(crate) teams: Vec<TeamStatus>,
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
                .map_or(&[][..], |it| &it.fact.groups);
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

pub fn teams(
    capacity: &Capacity<'_>,
    coverage: &Coverage,
    members: &Members<'_>,
    nominal: &Nominal,
) -> Vec<TeamStatus> {
    let shown = ["cpu", "memory"].into_iter().chain(coverage.vendors.keys().map(String::as_str));
    let shown: Vec<_> = shown
        .filter_map(|it| capacity.by_resource.get_key_value(it))
        .take(MOST_RESOURCES)
        .collect();
    let teams = members.ours.iter().enumerate().filter(|(_, member)| member.team().is_some());
    let status = teams.map(|(index, member)| {
        let total = |rows: &[usize]| rows.iter().map(|&row| nominal[row][index]).sum();
        let quota = shown.iter().map(|(name, rows)| ((**name).to_owned(), total(rows))).collect();
        TeamStatus { name: member.name().to_owned(), namespaces: 0, quota }
    });
    status.collect()
}

pub fn columns(
    capacity: &Capacity<'_>,
    coverage: &Coverage,
    teams: &[TeamStatus],
) -> Option<Summary> {
    let accelerators = coverage.vendors.keys().filter_map(|resource| {
        let rows = capacity.by_resource.get(resource.as_str())?.iter();
        let total: Quantity = rows.map(|&row| capacity.rows[row].capacity()).sum();
        total.is_positive().then(|| format!("{total} {resource}"))
    });
    let teams = some_of(teams.iter().map(|team| &team.name), 4);
    Some(Summary { accelerators: some_of(accelerators, 3), teams })
        .filter(|it| *it != Summary::default())
}

pub fn exposed(
    context: &Context<'_>,
    (capacity, nominal): (&Capacity<'_>, &Nominal),
    members: &Members<'_>,
    holdings: &Holdings,
    report: &mut Report,
) -> Vec<Exposed> {
    let asked = context.asked;
    let begins_to_preempt =
        asked.priorities.as_ref().is_some_and(|it| it.preempt != Preempt::Never)
            && members
                .live()
                .any(|it| ["", "Never"].contains(&it.policies.within_cluster_queue.value.as_str()));
    if begins_to_preempt {
        report.note("With priorities.preempt, a waiting job may preempt running work of lower priority in its own queue.");
    }
    let Some(reclaim) =
        asked.sharing.as_ref().map(|it| it.reclaim).filter(|it| *it != Reclaim::Never)
    else {
        return Vec::new();
    };
    let reclaim = format!("{reclaim:?}");
    let begins_to_reclaim = members.ours.iter().any(|member| {
        member.queue().is_none_or(|queue| *queue.policies.reclaim_within_cohort.value != reclaim)
    });
    let mut held = BTreeMap::<&str, BTreeMap<usize, (Quantity, Vec<_>)>>::new();
    for holding in &holdings.all {
        for (flavor, resource, amount) in holding.usage() {
            let Some(row) = capacity.row(flavor, resource) else { continue };
            let (sum, holders) =
                held.entry(&holding.of.cluster_queue).or_default().entry(row).or_default();
            *sum += amount;
            holders.push(holding);
        }
    }
    let mut exposed = Vec::new();
    for (index, member) in members.ours.iter().enumerate() {
        let mut live = None;
        for (row, (held, holders)) in held.remove(member.name()).unwrap_or_default() {
            let (QuotaStatus { flavor, resource, .. }, quota) =
                (&capacity.rows[row], nominal[row][index]);
            let mut is_lowered = || {
                let live = live.get_or_insert_with(|| totals(member.queue().into_iter()));
                live.get(&(flavor.as_str(), resource.as_str()))
                    .is_some_and(|before| quota < *before)
            };
            if held > quota && (begins_to_reclaim || is_lowered()) {
                let names = holders.iter().flat_map(|it| it.names());
                let (queue, flavor, resource) =
                    (member.name().to_owned(), flavor.clone(), resource.clone());
                exposed.push(Exposed {
                    queue,
                    flavor,
                    resource,
                    held,
                    quota,
                    workloads: names.collect(),
                });
            }
        }
    }
    exposed
}
