//! Whether a namespace's ResourceQuotas have room for a Workload's pods. Kueue does not look at them.

use std::sync::Arc;

use super::{nodes, pods_refused};
use crate::{
    explain::{
        Explainer,
        demand::limit_defaults,
        finding::{Finding, Outlook},
        graph::Unit,
        placement::Fit,
        wanted::Want,
    },
    k8s::{
        meta::Id,
        pod::{PodSpec, Requirements},
        quantity::Quantity,
        resource_quota::{Charge, ResourceQuota},
    },
    kueue::workload::Workload,
};

/// What a ResourceQuota does to its pods, with no other pod in the namespace.
pub fn too_small(
    explainer: &Explainer<'_>,
    unit: &Unit<'_>,
    workload: &Workload,
) -> Option<Finding> {
    over_quota(explainer, unit, workload, 1, |_| Quantity::ZERO).filter(|it| stops(it, unit))
}

/// Pods that can run in turns are stopped only by a quota that has no room for one.
fn stops(finding: &Finding, unit: &Unit<'_>) -> bool {
    finding.outlook == Outlook::Stuck || !unit.takes_turns()
}

/// `taken` makes, of what is used of a limit, what other pods will have of it.
fn over_quota(
    explainer: &Explainer<'_>,
    unit: &Unit<'_>,
    workload: &Workload,
    copies: i64,
    taken: impl Fn(Quantity) -> Quantity,
) -> Option<Finding> {
    let namespace = workload.metadata.namespace.as_str();
    let defaults = limit_defaults(explainer.snapshot, namespace);
    explainer.snapshot.resource_quotas.within(namespace).find_map(|(name, quota)| {
        let charges = charges(quota, &defaults, workload);
        let total = |key| total(&charges, key).times(copies);
        let left = |it: &Charge<'_>| it.hard.above(taken(it.used));
        let single = charges.iter().find(|(it, _)| it.each > left(it));
        let (charge, _) = single.or_else(|| charges.iter().find(|(it, _)| total(it.key) > left(it)))?;
        let Charge { key, each, hard, .. } = *charge;
        let need = if single.is_some() { format!("One pod needs {each}") } else { format!("Its pods need {}", total(key)) };
        let in_use = if left(charge) < hard { format!(", of which {} is left", left(charge)) } else { String::new() };
        let message = format!("{need} {key}, and ResourceQuota {name} allows the namespace {hard}{in_use}. Kueue does not look at it.");
        let id = Id { namespace, group: "", kind: "ResourceQuota", name };
        let finding = pods_refused(explainer, id, message, "Resubmit it smaller, or ask an administrator to raise the ResourceQuota");
        // A Job's pods need not run at the same time, unless they wait for each other.
        Some(match single.is_none() && unit.id.is("batch", "Job") {
            true => finding.and("They can only run in turns.").outlook(Outlook::Unsure),
            false => finding,
        })
    })
}

/// What a ResourceQuota does to pods that are created now, beside those that exist.
pub fn in_use(
    explainer: &Explainer<'_>,
    unit: &Unit<'_>,
    workload: &Workload,
    copies: i64,
) -> Option<Finding> {
    let finding =
        over_quota(explainer, unit, workload, copies, |used| used)?.outlook(Outlook::Clears);
    let finding = Finding { fix: None, ..finding };
    Some(match may_stay_full(explainer, unit, workload) {
        true => finding.doubt("The pods that have the rest may not end by themselves."),
        false => finding,
    })
}

/// A ResourceQuota in which the pods of `others`, of the same namespace, leave too little for it.
pub fn filled_by<'a>(
    explainer: &Explainer<'a>,
    workload: &'a Workload,
    others: &[&'a Workload],
) -> Option<&'a str> {
    let namespace = workload.metadata.namespace.as_str();
    let defaults = limit_defaults(explainer.snapshot, namespace);
    let takes_turns = explainer.graph.unit_of(workload).takes_turns();
    let is_filled = |quota: &ResourceQuota| {
        let own = charges(quota, &defaults, workload);
        let theirs = Vec::from_iter(others.iter().flat_map(|it| charges(quota, &defaults, it)));
        own.iter().any(|(Charge { key, each, hard, .. }, _)| {
            // A pod that is too large by itself is never created.
            let created = theirs.iter().filter(|(it, _)| it.each <= it.hard);
            let need = if takes_turns { *each } else { total(&own, key) };
            need.is_positive() && need > hard.above(total(created, key))
        })
    };
    let mut quotas = explainer.snapshot.resource_quotas.within(namespace);
    quotas.find(|(_, quota)| is_filled(quota)).map(|(name, _)| name)
}

/// What one pod of each pod set takes of a quota, and how many such pods there are.
fn charges<'q>(
    quota: &'q ResourceQuota,
    defaults: &Requirements,
    workload: &Workload,
) -> Vec<(Charge<'q>, i64)> {
    let counted = workload
        .spec
        .pod_sets
        .iter()
        .filter(|it| it.count > 0 && quota.applies_to(&it.template.spec) == Some(true));
    counted
        .flat_map(|it| {
            quota.charges(&it.template.spec, defaults).into_iter().map(|charge| (charge, it.count))
        })
        .collect()
}

fn total<'c>(charges: impl IntoIterator<Item = &'c (Charge<'c>, i64)>, key: &str) -> Quantity {
    charges
        .into_iter()
        .filter(|(it, _)| it.key == key)
        .map(|(it, count)| it.each.times(*count))
        .sum()
}

/// Whether pods that do not end may keep too much of a ResourceQuota.
pub fn may_stay_full(explainer: &Explainer<'_>, unit: &Unit<'_>, workload: &Workload) -> bool {
    let namespace = workload.metadata.namespace.as_str();
    over_quota(explainer, unit, workload, 1, |used| used).is_some_and(|it| stops(&it, unit))
        && has_lasting_pods(explainer, namespace)
}

/// Whether a namespace has, or may have, a pod that does not end by itself.
fn has_lasting_pods(explainer: &Explainer<'_>, namespace: &str) -> bool {
    explainer.wanted.add(Want::Namespace(namespace.to_owned()));
    let may_never_start = |namespace, spec: &PodSpec| {
        let fits = |fleet| {
            nodes::fit(explainer, fleet, &nodes::pods_of(explainer, fleet, namespace, spec, 1))
                == Fit::Fits
        };
        spec.volume_claims().next().is_some() || !explainer.fleet().is_some_and(fits)
    };
    let lasting = explainer.memos.namespaces.get_or("with lasting pods", || {
        let pods = explainer
            .snapshot
            .objects()
            .filter(|it| it.id().is("", "Pod") && it.status.ending().is_none());
        let lasting = pods.filter(|pod| match &pod.binding {
            Some(binding) => binding.restarts,
            None => pod
                .pod_spec()
                .is_none_or(|it| it.restarts() || may_never_start(pod.id().namespace, it)),
        });
        Arc::new(lasting.map(|pod| pod.id().namespace).collect())
    });
    !explainer.snapshot.pods.includes(namespace) || lasting.contains(namespace)
}
