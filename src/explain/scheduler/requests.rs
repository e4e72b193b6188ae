//! What Kueue charges a Workload.

use std::cmp::Reverse;

use super::Scheduler;
use crate::{
    explain::snapshot::{Lookup, Snapshot},
    k8s::{
        dra::ExactRequest,
        meta::Amounts,
        pod::{PodSpec, Requirements},
        quantity::Quantity,
    },
    kueue::{
        mapping::Mapping,
        workload::{PodSet, Workload},
    },
};

pub struct PodSetRequests<'a> {
    pub pod_set: &'a PodSet,
    pub count: i64,
    /// For all `count` pods. A request of zero is given a flavor too.
    pub amounts: Amounts,
}

/// Of a pod set that may be admitted with fewer pods than it asks for.
#[derive(Clone, Copy, PartialEq)]
pub enum Size {
    Fewest,
    Full,
}

impl<'a> Scheduler<'a> {
    pub fn total_requests(&self, workload: &'a Workload, size: Size) -> Vec<PodSetRequests<'a>> {
        let requests = |pod_set: &'a PodSet| {
            let left = workload.unfinished_pods(pod_set);
            let fewest = pod_set.min_count.filter(|_| size == Size::Fewest);
            let count = fewest.map_or(left, |fewest| fewest.min(left));
            // Kueue's own totals have device counters, and settings that may be hidden from us.
            let stated =
                workload.status.resource_requests.iter().find(|set| set.name == pod_set.name);
            let mut amounts = match stated.filter(|_| count == left) {
                Some(stated) => stated.resources.clone(),
                None => {
                    let each =
                        self.charge_per_pod(&workload.metadata.namespace, &pod_set.template.spec);
                    each.into_iter().map(|(name, amount)| (name, amount.times(count))).collect()
                }
            };
            amounts.remove("pods");
            PodSetRequests { pod_set, count, amounts }
        };
        workload.spec.pod_sets.iter().map(requests).collect()
    }

    pub fn charge_per_pod(&self, namespace: &str, spec: &PodSpec) -> Amounts {
        let snapshot = self.snapshot;
        let requests =
            spec.requests(&limit_defaults(snapshot, namespace), snapshot.runtime_class_of(spec));
        let mut amounts = Amounts::new();
        for (name, amount) in self.settings.charge_for(requests) {
            // A mapping that we cannot see may charge it under any name.
            if matches!(snapshot.kueue(), Lookup::Unknown)
                && class_behind(snapshot, &name).is_some()
            {
                continue;
            }
            let mapped = mapping_behind(snapshot, &name).map(|(_, mapping)| mapping.name.clone());
            *amounts.entry(mapped.unwrap_or(name)).or_default() += amount;
        }
        for (mapping, request) in mapped_requests(snapshot, namespace, spec) {
            *amounts.entry(mapping.name.clone()).or_default() += least_charge(request);
        }
        amounts
    }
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

/// What a device takes of a counter depends on the device, so its count is a lower bound.
pub fn least_charge(request: &ExactRequest) -> Quantity {
    Quantity::units(request.count.unwrap_or(1))
}

/// The requests of a pod's visible claim templates that Kueue charges for.
pub fn device_requests<'a>(
    snapshot: &'a Snapshot,
    namespace: &'a str,
    spec: &'a PodSpec,
) -> impl Iterator<Item = &'a ExactRequest> {
    let claims = spec.resource_claims.iter();
    let names = claims.filter_map(|claim| claim.resource_claim_template_name.as_deref());
    let templates = names.filter_map(|name| snapshot.claim_templates.get(namespace, name).found());
    let requests = templates.flat_map(|template| template.requests());
    requests.filter_map(|request| request.exactly.as_ref()).filter(|exact| !exact.admin_access)
}

pub fn mapped_requests<'a>(
    snapshot: &'a Snapshot,
    namespace: &'a str,
    spec: &'a PodSpec,
) -> impl Iterator<Item = (&'a Mapping, &'a ExactRequest)> {
    device_requests(snapshot, namespace, spec)
        .filter_map(|request| Some((mapping_of(snapshot, &request.device_class_name)?, request)))
}

pub fn mapping_of<'a>(snapshot: &'a Snapshot, class: &str) -> Option<&'a Mapping> {
    snapshot.mappings().iter().find(|mapping| mapping.has_class(class))
}

/// The DeviceClass that stands behind an extended resource such as `nvidia.com/gpu`. Of several,
/// the scheduler takes the newest.
fn class_behind<'a>(snapshot: &'a Snapshot, resource: &str) -> Option<&'a str> {
    let classes = snapshot.device_classes.within("");
    let behind =
        classes.filter(|(_, class)| class.spec.extended_resource_name.as_deref() == Some(resource));
    behind
        .min_by_key(|(_, class)| Reverse(&class.metadata.creation_timestamp))
        .map(|(name, _)| name)
}

pub fn mapping_behind<'a>(
    snapshot: &'a Snapshot,
    resource: &str,
) -> Option<(&'a str, &'a Mapping)> {
    let class = class_behind(snapshot, resource)?;
    Some((class, mapping_of(snapshot, class)?))
}
