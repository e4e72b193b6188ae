//! What Kueue charges a Workload.

use std::cmp::Reverse;

use super::snapshot::{Lookup, Snapshot};
use crate::{
    k8s::{
        dra::ExactRequest,
        meta::Amounts,
        pod::{PodSpec, Requirements},
        quantity::Quantity,
    },
    kueue::{
        mapping::Mapping,
        queues::ClusterQueue,
        workload::{PodSet, Workload},
    },
};

pub struct Demand<'a> {
    pub pod_set: &'a PodSet,
    pub count: i64,
    /// For `count` pods. A request of zero is given a flavor too.
    pub amounts: Amounts,
}

/// Of a pod set that may be admitted with fewer pods than it asks for.
#[derive(Clone, Copy, PartialEq)]
pub enum Size {
    Fewest,
    Full,
}

pub fn demands<'a>(
    snapshot: &Snapshot,
    workload: &'a Workload,
    count_pods: bool,
    size: Size,
) -> Vec<Demand<'a>> {
    let status = &workload.status;
    let demand = |pod_set: &'a PodSet| {
        let done = status.reclaimable_pods.iter().find(|done| done.name == pod_set.name);
        let left = pod_set.count.saturating_sub(done.map_or(0, |done| done.count)).max(0);
        let count = pod_set
            .min_count
            .filter(|_| size == Size::Fewest)
            .map_or(left, |fewest| fewest.min(left));
        // Kueue's own totals include transformations and device counters, which we cannot see.
        let stated = status.resource_requests.iter().find(|stated| stated.name == pod_set.name);
        let mut amounts = match stated.filter(|_| count == left) {
            Some(stated) => stated.resources.clone(),
            None => {
                let each = per_pod(snapshot, &workload.metadata.namespace, &pod_set.template.spec);
                each.into_iter().map(|(name, amount)| (name, amount.times(count))).collect()
            }
        };
        amounts.remove("pods");
        if count_pods {
            amounts.insert("pods".to_owned(), Quantity::units(count));
        }
        Demand { pod_set, count, amounts }
    };
    workload.spec.pod_sets.iter().map(demand).collect()
}

/// What the namespace's LimitRanges give a container that says nothing.
pub fn limit_defaults(snapshot: &Snapshot, namespace: &str) -> Requirements {
    let mut defaults = Requirements::default();
    for (_, range) in snapshot.limit_ranges.within(namespace) {
        let Requirements { requests, limits } = range.defaults();
        defaults.requests.extend(requests);
        defaults.limits.extend(limits);
    }
    defaults
}

/// What a queue has no quota for at all. Through Kueue 0.14 a request of zero counts.
pub fn uncovered(snapshot: &Snapshot, queue: &ClusterQueue, demands: &[Demand<'_>]) -> Amounts {
    let mut uncovered = Amounts::new();
    for (name, &amount) in demands.iter().flat_map(|demand| &demand.amounts) {
        if !queue.covers(name) && (amount.is_positive() || snapshot.old_queue_api) {
            *uncovered.entry(name.clone()).or_default() += amount;
        }
    }
    uncovered
}

pub fn per_pod(snapshot: &Snapshot, namespace: &str, spec: &PodSpec) -> Amounts {
    let (defaults, runtime) =
        (limit_defaults(snapshot, namespace), snapshot.runtime_class_of(spec));
    let mut amounts = Amounts::new();
    for (name, amount) in spec.requests(&defaults, runtime) {
        // A mapping that we cannot see may charge it under any name.
        if matches!(snapshot.kueue(), Lookup::Unknown) && class_behind(snapshot, &name).is_some() {
            continue;
        }
        let mapped = mapping_behind(snapshot, &name).map(|(_, mapping)| mapping.name.clone());
        *amounts.entry(mapped.unwrap_or(name)).or_default() += amount;
    }
    for request in device_requests(snapshot, namespace, spec) {
        // What a device takes of a counter depends on the device. Its count is a lower bound.
        if let Some(mapping) = mapping_of(snapshot, &request.device_class_name) {
            let count = Quantity::units(request.count.unwrap_or(1));
            *amounts.entry(mapping.name.clone()).or_default() += count;
        }
    }
    amounts
}

/// The requests of a pod's visible claim templates that Kueue charges for.
pub fn device_requests<'a>(
    snapshot: &'a Snapshot,
    namespace: &'a str,
    spec: &'a PodSpec,
) -> impl Iterator<Item = &'a ExactRequest> {
    let names = spec.resource_claims.iter();
    let names = names.filter_map(|claim| claim.resource_claim_template_name.as_deref());
    let templates = names.filter_map(|name| snapshot.claim_templates.get(namespace, name).found());
    let requests = templates.flat_map(|template| template.requests());
    requests.filter_map(|request| request.exactly.as_ref()).filter(|exact| !exact.admin_access)
}

pub fn mapping_of<'a>(snapshot: &'a Snapshot, class: &str) -> Option<&'a Mapping> {
    snapshot.mappings().iter().find(|mapping| mapping.has_class(class))
}

/// The DeviceClass that stands behind an extended resource such as `nvidia.com/gpu`.
fn class_behind<'a>(snapshot: &'a Snapshot, resource: &str) -> Option<&'a str> {
    let classes = snapshot.device_classes.within("");
    let classes =
        classes.filter(|(_, class)| class.spec.extended_resource_name.as_deref() == Some(resource));
    // Of several, the scheduler takes the newest.
    let newest = classes.min_by_key(|(_, class)| Reverse(&class.metadata.creation_timestamp));
    newest.map(|(name, _)| name)
}

pub fn mapping_behind<'a>(
    snapshot: &'a Snapshot,
    resource: &str,
) -> Option<(&'a str, &'a Mapping)> {
    let class = class_behind(snapshot, resource)?;
    Some((class, mapping_of(snapshot, class)?))
}
