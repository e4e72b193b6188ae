//! Who has what: each flavor's hardware, each queue's use, and who waits.

pub mod csv;
mod hardware;
pub mod text;
mod warnings;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::SystemTime,
};

use serde::Serialize;

use super::{
    Explainer,
    demand::{Size, demands},
    rules::teams,
    wanted::Want,
};
use crate::{
    api::quota::Percent,
    k8s::{
        meta::{Amounts, time},
        quantity::Quantity,
    },
    kueue::resource_groups::quotas,
    quota::{
        accelerator::Vendor,
        ledger::{FlavorResource, charges},
    },
};

/// `None` is what could not be read.
type Figure = Option<Quantity>;

#[derive(Serialize)]
pub struct Usage<'a> {
    flavors: Vec<FlavorRow<'a>>,
    queues: Vec<QueueRow<'a>>,
    waiting: Vec<Waiting<'a>>,
    /// Only with a namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    holders: Option<Vec<Holder<'a>>>,
    warnings: Vec<Warning>,
    unseen: &'a BTreeMap<String, String>,
}

/// What some nodes have of one resource.
#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct OnNodes {
    hardware: Figure,
    /// What pods with a Workload take.
    in_use: Figure,
    outside_kueue: Figure,
    unavailable: Figure,
    idle: Figure,
    /// The part of `idle` that no waiting pod fits in.
    stranded: Figure,
    largest_pod: Figure,
}

#[derive(Serialize)]
struct FlavorRow<'a> {
    flavor: &'a str,
    resource: &'a str,
    quota: Figure,
    reserved: Quantity,
    #[serde(flatten)]
    on_nodes: OnNodes,
    /// Of an accelerator.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    models: Vec<ModelRow<'a>>,
    #[serde(skip)]
    is_accelerator: bool,
}

#[derive(Serialize)]
struct ModelRow<'a> {
    /// Empty for nodes without a model label.
    model: &'a str,
    #[serde(flatten)]
    on_nodes: OnNodes,
}

#[derive(Serialize)]
struct QueueRow<'a> {
    queue: &'a str,
    flavor: &'a str,
    resource: &'a str,
    quota: Figure,
    reserved: Quantity,
    borrowed: Figure,
    #[serde(skip_serializing_if = "Option::is_none")]
    share: Option<Percent>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Waiting<'a> {
    queue: &'a str,
    workloads: usize,
    /// Of those that were seen, as are `oldest` and its age.
    requests: Amounts,
    oldest_seconds: Option<u64>,
    oldest: Option<String>,
    /// How many were seen, if not all.
    #[serde(skip_serializing_if = "Option::is_none")]
    seen: Option<usize>,
}

#[derive(Serialize)]
struct Holder<'a> {
    object: String,
    queue: &'a str,
    reserved: BTreeMap<&'a str, Quantity>,
}

#[derive(Serialize)]
struct Warning {
    reason: &'static str,
    message: String,
}

impl<'a> Usage<'a> {
    /// With a namespace, only the queues that it uses.
    pub fn of(explainer: &Explainer<'a>, namespace: Option<&str>, now: SystemTime) -> Self {
        let snapshot = explainer.snapshot;
        explainer.wanted.add(Want::AllWorkloads);
        let names: BTreeSet<&str> = match namespace {
            Some(name) => {
                let held = snapshot
                    .workloads
                    .within(name)
                    .filter_map(|(_, it)| snapshot.cluster_queue_name(it));
                snapshot
                    .local_queues
                    .within(name)
                    .map(|(_, it)| it.spec.cluster_queue.as_str())
                    .chain(held)
                    .collect()
            }
            None => {
                let unread =
                    snapshot.local_queues.all().filter(|_| !snapshot.cluster_queues.is_listed());
                snapshot
                    .cluster_queues
                    .all()
                    .map(|it| it.name())
                    .chain(unread.map(|it| it.spec.cluster_queue.as_str()))
                    .collect()
            }
        };
        let queues: Vec<_> = names.iter().flat_map(|name| queue_rows(explainer, name)).collect();
        let mut flavors = flavor_rows(explainer, &queues);
        let uncovered = hardware::count(explainer, &mut flavors);
        let shown: BTreeSet<_> = queues.iter().map(|it| (it.flavor, it.resource)).collect();
        flavors.retain(|it| namespace.is_none() || shown.contains(&(it.flavor, it.resource)));
        let mut waiting: Vec<_> =
            names.iter().filter_map(|name| waiting(explainer, name, now)).collect();
        waiting.sort_by_key(|it| std::cmp::Reverse(it.oldest_seconds));
        let mut warnings = warnings::of_quota(&flavors, &uncovered, namespace.is_none());
        warnings.extend(warnings::of_work(explainer, &names, namespace, now));
        let holders = namespace.map(|name| holders(explainer, &names, name));
        Self { flavors, queues, waiting, holders, warnings, unseen: &snapshot.sight.unread }
    }
}

fn queue_rows<'a>(explainer: &Explainer<'a>, name: &'a str) -> Vec<QueueRow<'a>> {
    let (ledger, queue) =
        (&explainer.ledger, explainer.snapshot.cluster_queues.named(name).found());
    let mut pools: BTreeMap<FlavorResource<'a>, Quantity> = BTreeMap::new();
    for (pool, amount) in ledger.reserving(name).iter().flat_map(|held| charges(held)) {
        *pools.entry(pool).or_default() += amount;
    }
    for (flavor, quota) in queue.into_iter().flat_map(|it| quotas(&it.spec.resource_groups)) {
        let pool = FlavorResource { flavor, resource: &quota.name };
        pools.insert(pool, ledger.used(name, pool));
    }
    let share = queue.and_then(|it| teams::team(explainer, it)).map(|(_, team)| team.share);
    let row = |(pool, reserved): (FlavorResource<'a>, Quantity)| {
        let quota = queue.map(|_| ledger.nominal(name, pool));
        let borrowed = queue
            .zip(quota)
            .map(|(it, quota)| it.cohort().map_or(Quantity::ZERO, |_| reserved.above(quota)));
        QueueRow {
            queue: name,
            flavor: pool.flavor,
            resource: pool.resource,
            quota,
            reserved,
            borrowed,
            share,
        }
    };
    pools.into_iter().map(row).collect()
}

/// Of every queue that was read, since they all share the nodes. Accelerators come first.
fn flavor_rows<'a>(explainer: &Explainer<'a>, shown: &[QueueRow<'a>]) -> Vec<FlavorRow<'a>> {
    let snapshot = explainer.snapshot;
    let all: Vec<_> =
        snapshot.cluster_queues.all().flat_map(|it| queue_rows(explainer, it.name())).collect();
    let mut sums: BTreeMap<(&str, &str), (Quantity, Quantity)> = BTreeMap::new();
    for row in all.iter().chain(shown.iter().filter(|it| it.quota.is_none())) {
        let (quota, reserved) = sums.entry((row.resource, row.flavor)).or_default();
        (*quota, *reserved) = (*quota + row.quota.unwrap_or_default(), *reserved + row.reserved);
    }
    for (flavor, quota) in snapshot.cohorts.all().flat_map(|it| quotas(&it.spec.resource_groups)) {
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
            || snapshot.mappings().iter().any(|it| it.name == resource),
    };
    let mut rows: Vec<_> = sums.into_iter().map(row).collect();
    rows.sort_by_key(|row| !row.is_accelerator);
    rows
}

fn waiting<'a>(explainer: &Explainer<'a>, name: &'a str, now: SystemTime) -> Option<Waiting<'a>> {
    let (snapshot, line) = (explainer.snapshot, explainer.lines.of(name));
    let stated =
        snapshot.cluster_queues.named(name).found().map_or(0, |it| it.status.pending_workloads);
    let mut requests = Amounts::new();
    for (resource, amount) in line
        .iter()
        .flat_map(|it| demands(snapshot, it, false, Size::Full))
        .flat_map(|it| it.amounts)
    {
        *requests.entry(resource).or_default() += amount;
    }
    requests.retain(|_, amount| amount.is_positive());
    let oldest = line.iter().min_by_key(|it| &it.metadata.creation_timestamp);
    let since = oldest.and_then(|it| time(it.metadata.creation_timestamp.as_deref()));
    let is_whole =
        snapshot.workloads.is_total() && (!snapshot.sight.from_files || stated <= line.len());
    let workloads = if is_whole { line.len() } else { stated.max(line.len()) };
    (workloads > 0).then(|| Waiting {
        queue: name,
        workloads,
        requests,
        oldest_seconds: since.map(|since| now.duration_since(since).unwrap_or_default().as_secs()),
        oldest: oldest.map(|it| explainer.graph.title(it).seen_from("")),
        seen: (!is_whole).then_some(line.len()),
    })
}

fn holders<'a>(
    explainer: &Explainer<'a>,
    queues: &BTreeSet<&'a str>,
    namespace: &str,
) -> Vec<Holder<'a>> {
    let mut sums: BTreeMap<_, BTreeMap<&str, Quantity>> = BTreeMap::new();
    for (queue, &held) in queues
        .iter()
        .flat_map(|&it| explainer.ledger.reserving(it).iter().map(move |held| (it, held)))
    {
        let title = explainer.graph.title(held);
        let reserved = sums.entry((title.namespace != namespace, queue, title)).or_default();
        charges(held)
            .for_each(|(pool, amount)| *reserved.entry(pool.resource).or_default() += amount);
    }
    sums.into_iter()
        .map(|((_, queue, title), reserved)| Holder {
            object: title.seen_from(namespace),
            queue,
            reserved,
        })
        .collect()
}
