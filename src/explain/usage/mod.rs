//! Who has what: each flavor's hardware, each queue's use, and who waits.

mod hardware;
mod warnings;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    time::SystemTime,
};

use serde::Serialize;

use super::{
    Explainer,
    diagnose::{departments, finding::Finding, teams},
    few::Few,
    scheduler::{quota::FlavorResource, requests::Size},
    wanted::Want,
};
use crate::{
    api::{
        status::{BudgetStatus, GuaranteeChange},
        values::Percent,
    },
    k8s::{
        meta::{Amounts, Id, time},
        quantity::Quantity,
    },
    kueue::resource_groups::quotas,
    quota::{accelerator::Vendor, calendar::Boundary},
};

/// `None` is what could not be read.
pub type Figure = Option<Quantity>;

pub struct Usage<'a> {
    pub namespace: Option<String>,
    pub flavors: Vec<FlavorRow<'a>>,
    pub queues: Vec<QueueRow<'a>>,
    pub departments: Vec<DepartmentRow<'a>>,
    /// When the guarantees of these queues' teams begin and end.
    pub calendar: Vec<GuaranteeChange>,
    pub budgets: Vec<&'a BudgetStatus>,
    pub waiting: Vec<Waiting<'a>>,
    /// Only with a namespace, whose own come first.
    pub holders: Vec<Holder<'a>>,
    pub warnings: Vec<Warning<'a>>,
}

/// What some nodes have of one resource.
#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OnNodes {
    pub hardware: Figure,
    /// What pods with a Workload take.
    pub in_use: Figure,
    pub outside_kueue: Figure,
    pub unavailable: Figure,
    pub idle: Figure,
    /// The part of `idle` that no waiting pod fits in.
    pub stranded: Figure,
    pub largest_pod: Figure,
}

#[derive(Serialize)]
pub struct FlavorRow<'a> {
    pub flavor: &'a str,
    pub resource: &'a str,
    pub quota: Figure,
    pub reserved: Quantity,
    #[serde(flatten)]
    pub on_nodes: OnNodes,
    /// Of an accelerator.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub models: Vec<ModelRow<'a>>,
    #[serde(skip)]
    pub is_accelerator: bool,
    /// What all the nodes that it selects have, even those that count under another flavor.
    #[serde(skip)]
    selected: Figure,
}

#[derive(Serialize)]
pub struct ModelRow<'a> {
    /// Empty for nodes without a model label.
    pub model: &'a str,
    #[serde(flatten)]
    pub on_nodes: OnNodes,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct QueueRow<'a> {
    pub queue: &'a str,
    pub flavor: &'a str,
    pub resource: &'a str,
    pub quota: Figure,
    pub reserved: Quantity,
    pub borrowed: Figure,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub share: Option<Percent>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub department: Option<&'a str>,
    /// Under fair sharing, its part of idle quota among the queues that want more, from 0 to 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fair_share: Option<f64>,
}

/// Over all flavors.
#[derive(Serialize)]
pub struct DepartmentRow<'a> {
    pub department: &'a str,
    pub resource: &'a str,
    pub quota: Quantity,
    pub reserved: Quantity,
    pub limit: Option<Quantity>,
    pub lends: bool,
}

pub struct Waiting<'a> {
    pub queue: &'a str,
    pub workloads: usize,
    /// Of those that were seen, as are `oldest` and its age.
    pub requests: Amounts,
    pub oldest_seconds: Option<u64>,
    pub oldest: Option<Id<'a>>,
    /// How many were seen, if not all.
    pub seen: Option<usize>,
}

pub struct Holder<'a> {
    pub id: Id<'a>,
    pub queue: &'a str,
    pub reserved: BTreeMap<&'a str, Quantity>,
}

pub enum Warning<'a> {
    Overcommitted {
        flavor: &'a str,
        resource: &'a str,
        quota: Quantity,
        hardware: Quantity,
    },
    NoQuota {
        resource: &'a str,
        amount: Quantity,
    },
    QueueInactive {
        queue: &'a str,
        cohort_loop: Option<Few<&'a str>>,
        said: &'a str,
    },
    AdmittedNotRunning {
        id: Id<'a>,
        queue: &'a str,
        amounts: Vec<(&'a str, Quantity)>,
        why: Option<Box<Finding<'a>>>,
    },
}

impl<'a> Usage<'a> {
    /// With a namespace, only the queues that it uses.
    pub fn of(model: &Explainer<'a>, namespace: Option<&str>, now: SystemTime) -> Self {
        model.want(Want::AllWorkloads);
        let names = queue_names(model, namespace);
        let queues: Vec<_> = names.iter().flat_map(|name| queue_rows(model, name)).collect();
        let mut flavors = flavor_rows(model, &queues);
        let mut uncovered = hardware::count(model, &mut flavors);
        if namespace.is_some() {
            let shown: BTreeSet<_> = queues.iter().map(|row| (row.flavor, row.resource)).collect();
            flavors.retain(|row| shown.contains(&(row.flavor, row.resource)));
            uncovered.clear();
        }
        let mut waiting: Vec<_> =
            names.iter().filter_map(|name| waiting(model, name, now)).collect();
        waiting.sort_by_key(|line| Reverse(line.oldest_seconds));
        let mut warnings = warnings::of_quota(&flavors, uncovered);
        warnings.extend(warnings::of_work(model, &names, now));
        let budgets =
            model.snapshot.managed_stack().into_iter().flat_map(|stack| stack.status.budgets());
        let holders = namespace.map(|name| holders(model, &names, name)).unwrap_or_default();
        Self {
            namespace: namespace.map(str::to_owned),
            flavors,
            queues,
            departments: department_rows(model, &names),
            calendar: model
                .calendar()
                .iter()
                .filter(|boundary| names.contains(boundary.team))
                .map(Boundary::status)
                .collect(),
            budgets: budgets.filter(|budget| names.contains(&*budget.team)).collect(),
            waiting,
            holders,
            warnings,
        }
    }
}

fn queue_names<'a>(model: &Explainer<'a>, namespace: Option<&str>) -> BTreeSet<&'a str> {
    let snapshot = model.snapshot;
    let Some(namespace) = namespace else {
        let unread = snapshot.local_queues.all().filter(|_| !snapshot.cluster_queues.is_listed());
        return snapshot
            .cluster_queues
            .all()
            .map(|queue| queue.name())
            .chain(unread.map(|local| local.spec.cluster_queue.as_str()))
            .collect();
    };
    let held = snapshot
        .workloads
        .within(namespace)
        .filter_map(|(_, workload)| snapshot.cluster_queue_name(workload));
    snapshot
        .local_queues
        .within(namespace)
        .map(|(_, local)| local.spec.cluster_queue.as_str())
        .chain(held)
        .collect()
}

fn queue_rows<'a>(model: &Explainer<'a>, name: &'a str) -> Vec<QueueRow<'a>> {
    let (member, queue) =
        (model.quota.member(name), model.snapshot.cluster_queues.named(name).found());
    let mut reserved = model.holdings.seen_in(name);
    for (flavor, quota) in queue.into_iter().flat_map(|queue| quotas(queue.quota())) {
        let pair = FlavorResource { flavor, resource: &quota.name };
        reserved.insert(pair, model.quota.present(member, pair).used);
    }
    let share = queue.and_then(|queue| teams::team(model, queue)).map(|(_, team)| team.share);
    let department = departments::of(model, member).map(|(_, department, _)| &*department.name);
    let fair_share = teams::fair_share(model, member);
    let row = |(pair, reserved): (FlavorResource<'a>, Quantity)| {
        let quota = queue.map(|_| model.quota.present(member, pair).quota);
        let borrowed = queue
            .zip(quota)
            .map(|(queue, quota)| queue.cohort().map_or(Quantity::ZERO, |_| reserved.above(quota)));
        QueueRow {
            queue: name,
            flavor: pair.flavor,
            resource: pair.resource,
            quota,
            reserved,
            borrowed,
            share,
            department,
            fair_share,
        }
    };
    reserved.into_iter().map(row).collect()
}

fn department_rows<'a>(
    model: &Explainer<'a>,
    queues: &BTreeSet<&'a str>,
) -> Vec<DepartmentRow<'a>> {
    let found = queues.iter().filter_map(|name| departments::of(model, model.quota.member(name)));
    let cohorts: BTreeMap<_, _> =
        found.map(|(_, department, cohort)| (cohort, department)).collect();
    let mut rows = BTreeMap::new();
    for (cohort, listed) in cohorts {
        for pair in model.quota.pairs(cohort) {
            let (department, resource) = (listed.name.as_str(), pair.resource);
            let row = rows.entry((department, resource)).or_insert(DepartmentRow {
                department,
                resource,
                quota: Quantity::ZERO,
                reserved: Quantity::ZERO,
                limit: None,
                lends: listed.lend != Some(false),
            });
            let (quota, reserved) = model.quota.of_children(cohort, pair);
            row.quota += quota;
            row.reserved += reserved;
            if let Some(more) = model.quota.present(cohort, pair).borrowing_limit {
                *row.limit.get_or_insert_default() += quota + more;
            }
        }
    }
    rows.into_values().collect()
}

/// Of every queue that was read, since they all share the nodes. Accelerators come first.
fn flavor_rows<'a>(model: &Explainer<'a>, shown: &[QueueRow<'a>]) -> Vec<FlavorRow<'a>> {
    let snapshot = model.snapshot;
    let all: Vec<_> =
        snapshot.cluster_queues.all().flat_map(|queue| queue_rows(model, queue.name())).collect();
    let mut sums: BTreeMap<(&str, &str), (Quantity, Quantity)> = BTreeMap::new();
    for row in all.iter().chain(shown.iter().filter(|row| row.quota.is_none())) {
        let (quota, reserved) = sums.entry((row.resource, row.flavor)).or_default();
        (*quota, *reserved) = (*quota + row.quota.unwrap_or_default(), *reserved + row.reserved);
    }
    for (flavor, quota) in snapshot.cohorts.all().flat_map(|cohort| quotas(cohort.quota())) {
        sums.entry((&quota.name, flavor)).or_default().0 += quota.nominal_quota;
    }
    let row = |((resource, flavor), (quota, reserved))| FlavorRow {
        flavor,
        resource,
        quota: snapshot.cluster_queues.is_listed().then_some(quota),
        reserved,
        on_nodes: OnNodes::default(),
        models: Vec::new(),
        is_accelerator: Vendor::of_name(resource).is_some()
            || snapshot.mappings().iter().any(|mapping| mapping.name == resource),
        selected: None,
    };
    let mut rows: Vec<_> = sums.into_iter().map(row).collect();
    rows.sort_by_key(|row| !row.is_accelerator);
    rows
}

fn waiting<'a>(model: &Explainer<'a>, queue: &'a str, now: SystemTime) -> Option<Waiting<'a>> {
    let (snapshot, line) = (model.snapshot, model.lines.of(queue));
    let stated = snapshot
        .cluster_queues
        .named(queue)
        .found()
        .map_or(0, |queue| queue.status.pending_workloads);
    let mut requests = Amounts::new();
    for (resource, amount) in line
        .iter()
        .flat_map(|workload| model.total_requests(workload, Size::Full))
        .flat_map(|set| set.amounts)
    {
        *requests.entry(resource).or_default() += amount;
    }
    requests.retain(|_, amount| amount.is_positive());
    let oldest = line.iter().min_by_key(|workload| &workload.metadata.creation_timestamp);
    let since = oldest.and_then(|workload| time(workload.metadata.creation_timestamp.as_deref()));
    let is_whole =
        snapshot.workloads.is_total() && (!snapshot.sight.from_files || stated <= line.len());
    let workloads = if is_whole { line.len() } else { stated.max(line.len()) };
    (workloads > 0).then(|| Waiting {
        queue,
        workloads,
        requests,
        oldest_seconds: since.map(|since| now.duration_since(since).unwrap_or_default().as_secs()),
        oldest: oldest.map(|workload| model.graph.title(workload)),
        seen: (!is_whole).then_some(line.len()),
    })
}

fn holders<'a>(
    model: &Explainer<'a>,
    queues: &BTreeSet<&'a str>,
    namespace: &str,
) -> Vec<Holder<'a>> {
    let mut sums: BTreeMap<_, BTreeMap<&str, Quantity>> = BTreeMap::new();
    for held in queues.iter().flat_map(|queue| model.holdings.of(queue)) {
        let id = model.graph.title(held.workload);
        let reserved = sums.entry((id.namespace != namespace, held.queue, id)).or_default();
        held.amounts()
            .for_each(|(pair, amount)| *reserved.entry(pair.resource).or_default() += *amount);
    }
    sums.into_iter().map(|((_, queue, id), reserved)| Holder { id, queue, reserved }).collect()
}
