//! Whether a namespace's ResourceQuotas have room for a Workload's pods. Kueue does not look at them.

use super::{Forecaster, Outlook, node_problems::Fit};
use crate::{
    explain::{graph::Unit, scheduler::requests::limit_defaults, wanted::Want},
    k8s::{
        meta::{Id, InternedLabels},
        pod::{PodSpec, Requirements},
        quantity::Quantity,
        resource_quota::{Charge, ResourceQuota},
    },
    kueue::{job::Object, workload::Workload},
};

#[derive(Clone, Copy, Debug)]
pub struct OverQuota<'a> {
    pub quota: Id<'a>,
    /// Such as `requests.cpu`.
    pub key: &'a str,
    pub needed: Quantity,
    /// Otherwise `needed` is for all of its pods.
    pub is_for_one_pod: bool,
    pub hard: Quantity,
    pub left: Quantity,
    pub outlook: Outlook,
}

impl OverQuota<'_> {
    /// Pods that can take turns are stopped only by a quota that has no room for one.
    fn stops(&self, unit: &Unit<'_>) -> bool {
        self.is_for_one_pod || !unit.takes_turns()
    }
}

impl<'a> Forecaster<'a> {
    /// What a ResourceQuota does to its pods, with no other pod in the namespace.
    pub fn exceeded_resource_quota(
        &self,
        unit: &Unit<'a>,
        workload: &'a Workload,
    ) -> Option<OverQuota<'a>> {
        let over =
            self.over_quota(workload, 1, |charge| charge.hard).filter(|over| over.stops(unit))?;
        // A Job's pods need not run at the same time, unless they wait for each other.
        let may_take_turns = !over.is_for_one_pod && unit.id.is("batch", "Job");
        Some(OverQuota {
            outlook: if may_take_turns { Outlook::MayHelp } else { Outlook::WillNotHelp },
            ..over
        })
    }

    /// What a ResourceQuota does to pods that are created now, beside those that exist.
    pub fn full_resource_quota(
        &self,
        unit: &Unit<'a>,
        workload: &'a Workload,
        copies: i64,
    ) -> Option<OverQuota<'a>> {
        let over = self.over_quota(workload, copies, unused)?;
        let may_stay_full = self.resource_quota_may_stay_full(unit, workload);
        Some(OverQuota {
            outlook: if may_stay_full { Outlook::MayHelp } else { Outlook::WillHelp },
            ..over
        })
    }

    pub fn resource_quota_may_stay_full(&self, unit: &Unit<'a>, workload: &'a Workload) -> bool {
        self.over_quota(workload, 1, unused).is_some_and(|over| over.stops(unit))
            && self.may_have_lasting_pods(&workload.metadata.namespace)
    }

    fn over_quota(
        &self,
        workload: &'a Workload,
        copies: i64,
        left: fn(&Charge<'_>) -> Quantity,
    ) -> Option<OverQuota<'a>> {
        let namespace = workload.metadata.namespace.as_str();
        self.snapshot.resource_quotas.within(namespace).find_map(|(name, quota)| {
            let charges = charges(quota, &limit_defaults(self.snapshot, namespace), workload);
            let in_all = |charge: &Charge<'_>| total(&charges, charge.key).times(copies);
            let for_one = charges.iter().find(|(charge, _)| charge.each > left(charge));
            let (charge, _) = for_one
                .or_else(|| charges.iter().find(|(charge, _)| in_all(charge) > left(charge)))?;
            Some(OverQuota {
                quota: Id { namespace, group: "", kind: "ResourceQuota", name },
                key: charge.key,
                needed: if for_one.is_some() { charge.each } else { in_all(charge) },
                is_for_one_pod: for_one.is_some(),
                hard: charge.hard,
                left: left(charge),
                outlook: Outlook::MayHelp,
            })
        })
    }

    /// A ResourceQuota in which the pods of `others`, of the same namespace, leave too little for it.
    pub fn resource_quota_filled_by(
        &self,
        workload: &'a Workload,
        others: &[&'a Workload],
    ) -> Option<&'a str> {
        let namespace = workload.metadata.namespace.as_str();
        let defaults = limit_defaults(self.snapshot, namespace);
        let takes_turns = self.graph.unit_of(workload).takes_turns();
        let is_filled = |quota: &ResourceQuota| {
            let own = charges(quota, &defaults, workload);
            let mut theirs: Vec<_> =
                others.iter().flat_map(|other| charges(quota, &defaults, other)).collect();
            // A pod that is too large by itself is never created.
            theirs.retain(|(charge, _)| charge.each <= charge.hard);
            own.iter().any(|(Charge { key, each, hard, .. }, _)| {
                let needed = if takes_turns { *each } else { total(&own, key) };
                needed.is_positive() && needed > hard.above(total(&theirs, key))
            })
        };
        self.snapshot
            .resource_quotas
            .within(namespace)
            .find(|(_, quota)| is_filled(quota))
            .map(|(name, _)| name)
    }

    /// Whether a namespace has, or may have, a pod that does not end by itself.
    fn may_have_lasting_pods(&self, namespace: &str) -> bool {
        self.want(Want::Namespace(namespace.to_owned()));
        let may_never_start = |pod: &'a Object, spec: &'a PodSpec| {
            let fits = |nodes| {
                self.fit(
                    nodes,
                    &self.pods(nodes, pod.id().namespace, spec, InternedLabels::default, 1),
                )
            };
            spec.volume_claims().next().is_some() || self.nodes().map(fits) != Some(Fit::Fits)
        };
        let namespaces = self.with_lasting_pods.get_or_init(|| {
            let pods = self
                .snapshot
                .objects()
                .filter(|pod| pod.id().is("", "Pod") && pod.status.ending().is_none());
            let lasting = pods.filter(|pod| match &pod.binding {
                Some(binding) => binding.restarts,
                None => {
                    pod.pod_spec().is_none_or(|spec| spec.restarts() || may_never_start(pod, spec))
                }
            });
            lasting.map(|pod| pod.id().namespace).collect()
        });
        !self.snapshot.pods.includes(namespace) || namespaces.contains(namespace)
    }
}

fn unused(charge: &Charge<'_>) -> Quantity {
    charge.hard.above(charge.used)
}

/// What one pod of each pod set takes of a quota, and how many such pods there are.
fn charges<'q>(
    quota: &'q ResourceQuota,
    defaults: &Requirements,
    workload: &Workload,
) -> Vec<(Charge<'q>, i64)> {
    let pod_sets = workload.spec.pod_sets.iter();
    let counted =
        pod_sets.filter(|set| set.count > 0 && quota.applies_to(&set.template.spec) == Some(true));
    let each = counted.map(|set| (quota.charges(&set.template.spec, defaults), set.count));
    each.flat_map(|(charges, count)| charges.into_iter().map(move |charge| (charge, count)))
        .collect()
}

fn total(charges: &[(Charge<'_>, i64)], key: &str) -> Quantity {
    charges
        .iter()
        .filter(|(charge, _)| charge.key == key)
        .map(|(charge, count)| charge.each.times(*count))
        .sum()
}
