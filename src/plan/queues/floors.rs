//! `minimumQuota`: which floors apply, and which resources only a floor has brought.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    hardware::{BASICS, Hardware},
    members::Members,
};
use crate::{
    api::status::Reason,
    k8s::{names::is_qualified_name, quantity::Quantity},
    plan::{
        context::Context,
        report::{Report, Topic, Verdict, why},
    },
    quota::{accelerator::Vendor, node_sets::PODS},
    text::nearest,
};

pub type Floors<'a> = BTreeMap<&'a str, Quantity>;

/// The floors that name a resource.
pub fn valid<'a>(
    context: &Context<'a>,
    hardware: &Hardware<'_>,
    report: &mut Report,
) -> Floors<'a> {
    let mut floors = BTreeMap::new();
    for (name, floor) in &context.asked.minimum_quota {
        let mut say = |verdict| report.add(Topic::Quota, name, verdict);
        if !is_qualified_name(name) {
            let why = why!(NotInSchema, "minimumQuota: {name:?} is not a resource name");
            say(Verdict::withheld(why).blocking());
            continue;
        }
        floors.insert(name.as_str(), *floor);
        if name == PODS {
            say(Verdict::enabled(why!(
                Requested,
                "minimumQuota for pods sets no cap. It only raises a cap on pods that an adopted \
                 queue already has"
            )));
        } else if let Some(meant) = likely_meant(name, hardware) {
            let why = why!(
                UnknownResource,
                "minimumQuota names {name}, which no node or mapping offers. Did you mean {meant}?"
            );
            say(Verdict::conflict(why).harmless());
        } else if !hardware.offers(name) && !hardware.nodes_unknown {
            say(Verdict::enabled(why!(
                Requested,
                "no node offers {name} now, so its quota is the minimumQuota of {floor}"
            )));
        }
    }
    floors
}

fn likely_meant<'a>(name: &str, hardware: &'a Hardware<'_>) -> Option<&'a str> {
    let known = || {
        let offered = hardware.resources.keys().map(String::as_str);
        offered.chain(BASICS).chain(Vendor::usual_resources())
    };
    let is_one_of_a_series = Vendor::is_partition(name) || name.starts_with("hugepages-");
    let is_real = is_one_of_a_series || known().any(|known| known == name);
    nearest(name, known()).filter(|_| !is_real)
}

/// Those of the `covered` resources that no hardware has ever stood behind.
pub fn only_from_floors<'a>(
    context: &Context<'_>,
    hardware: &Hardware<'_>,
    members: &Members<'_>,
    covered: impl Iterator<Item = &'a str>,
) -> BTreeSet<&'a str> {
    // A queue from before the annotation has no record, but the status has one of each typo.
    let decisions = context.cluster.stack().map_or(&[][..], |stack| &stack.status.decisions);
    let was_a_typo = |name: &str| {
        decisions.iter().any(|decision| {
            decision.subject.strip_prefix("quota/") == Some(name)
                && decision.reason == Reason::UnknownResource.to_string()
        })
    };
    let is_recorded =
        |name| members.live().any(|queue| queue.origins.minimum_quota_only.contains(name));
    let unoffered = covered.filter(|name| !hardware.offers(name));
    let only = unoffered.filter(|&name| {
        is_recorded(name) || (!context.asked.minimum_quota.contains_key(name) && was_a_typo(name))
    });
    only.collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::plan::queues::tests::{GPU, cluster};

    #[test]
    fn a_floor_adds_only_what_all_flavors_together_lack() {
        let added = |floor: u32| {
            cluster(json!({"minimumQuota": {"cpu": floor}})).term("cpu", |sum| sum.minimum)
        };

        assert_eq!(added(48), "");
        assert_eq!(added(50), "default-flavor=2");
    }

    #[test]
    fn a_floor_for_gpus_adds_to_the_vendors_flavor_and_takes_that_for_cpu_along() {
        let floors = json!({GPU: 20, "cpu": 64, "memory": "256Gi"});

        let cluster = cluster(json!({"flavors": {"by": "Pool"}, "minimumQuota": floors}));

        assert_eq!(cluster.term(GPU, |sum| sum.minimum), "nvidia-gpu-flavor=4");
        assert_eq!(cluster.term("cpu", |sum| sum.minimum), "nvidia-gpu-flavor=16");
    }

    #[test]
    fn a_floor_for_gpus_that_brings_no_cpu_is_reported() {
        let cluster = cluster(json!({"flavors": {"by": "Pool"}, "minimumQuota": {GPU: 20}}));

        assert_eq!(cluster.reason("quota/nvidia.com/gpu").unwrap(), "NotCovered");
    }

    #[test]
    fn a_misspelt_resource_is_told_from_one_that_no_node_has_yet() {
        let reason = |name: &str| {
            cluster(json!({"minimumQuota": {name: 1}})).reason(&format!("quota/{name}")).unwrap()
        };

        assert_eq!(reason("nvidia.com/gpus"), "UnknownResource");
        assert_eq!(reason("amd.com/gpu"), "Requested");
    }
}
