//! Requests that Kueue refuses before it looks at quota.

use crate::{
    explain::{
        Explainer,
        demand::limit_defaults,
        finding::{Finding, Reason},
    },
    k8s::meta::Id,
    kueue::workload::Workload,
};

pub fn invalid(explainer: &Explainer<'_>, workload: &Workload) -> Option<Finding> {
    let (snapshot, namespace) = (explainer.snapshot, workload.metadata.namespace.as_str());
    let defaults = limit_defaults(snapshot, namespace);
    let ranges = || snapshot.limit_ranges.within(namespace);
    let refusal = |cause: String, message: String| {
        Finding::new(Reason::InvalidRequest, cause, message)
            .and("Kueue refuses that before it looks at quota.")
    };
    let show =
        |name| explainer.kubectl.describe(Id { namespace, group: "", kind: "LimitRange", name });
    workload.spec.pod_sets.iter().map(|pod_set| &pod_set.template.spec).find_map(|spec| {
        if let Some((name, broken)) =
            ranges().find_map(|(name, it)| Some((name, it.broken_bound(spec, &defaults)?)))
        {
            let finding = refusal(
                format!("LimitRange {namespace}/{name}"),
                format!("It breaks LimitRange {name}: {broken}."),
            );
            return Some(finding.fix("Resubmit it within the range", show(name)));
        }
        spec.all_containers().find_map(|container| {
            let resources = container.resources.defaulted(&defaults);
            let (resource, request, limit) = resources.above_limit()?;
            let message = format!(
                "Container {} requests {request} {resource}, above its limit of {limit}.",
                container.name
            );
            let finding = refusal(format!("{resource} above its limit"), message);
            let advice = "Resubmit it with a limit that is no lower than the request";
            let is_stated = container.resources.limits.contains_key(resource)
                && container.resources.requests.contains_key(resource);
            Some(match ranges().find(|(_, it)| !is_stated && it.defaults().names(resource)) {
                Some((name, _)) => finding
                    .and(format!("One of the two is a default from LimitRange {name}."))
                    .fix(advice, show(name)),
                None => finding.advise(advice),
            })
        })
    })
}
