//! `minimumQuota`: which floors apply, and which resources only a floor has brought.

use std::collections::{BTreeMap, BTreeSet};

use super::quota::{BASICS, Hardware};
use crate::{
    api::status::Reason,
    cluster::facts::{ownership::Adoption, queues::ClusterQueue},
    k8s::{names::is_qualified_name, quantity::Quantity},
    kueue::resource_groups::quotas,
    plan::{
        context::Context,
        report::{Report, Topic, Verdict, why},
    },
    quota::accelerator::Vendor,
    text::nearest,
};

/// Kueue counts pods only in a queue that covers them, so covering them sets a cap.
pub const PODS: &str = "pods";

/// The floors that name a resource.
pub fn valid<'a>(
    context: &Context<'a>,
    hardware: &Hardware<'_>,
    report: &mut Report,
) -> BTreeMap<&'a str, Quantity> {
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
                "the number of pods has no cap unless an adopted queue has one, which minimumQuota then raises"
            )));
        } else if let Some(meant) = likely_meant(name, hardware) {
            let why = why!(
                UnknownResource,
                "minimumQuota names {name}, which no node or mapping offers. Did you mean {meant}?"
            );
            say(Verdict::conflict(why).harmless());
        } else if !hardware.offers(name) && !hardware.unseen {
            say(Verdict::enabled(why!(
                Requested,
                "no node offers it now, so its quota is the minimumQuota of {floor}"
            )));
        }
    }
    floors
}

fn likely_meant<'a>(name: &str, hardware: &'a Hardware<'_>) -> Option<&'a str> {
    let known = || {
        let offered = hardware.stocks.keys().map(String::as_str);
        offered.chain(BASICS).chain(Vendor::usual_resources())
    };
    let is_one_of_a_series = Vendor::is_partition(name) || name.starts_with("hugepages-");
    let is_real = is_one_of_a_series || known().any(|known| known == name);
    nearest(name, known()).filter(|_| !is_real)
}

/// The resources of a live queue that no hardware has ever stood behind.
pub fn only_from_floors<'a>(
    context: &Context<'_>,
    hardware: &Hardware<'_>,
    queue: &'a ClusterQueue,
) -> BTreeSet<&'a str> {
    // A queue from before the annotation has no record, but the status has one of each typo.
    let decisions = context.cluster.stack().map_or(&[][..], |stack| &stack.status.decisions);
    let was_a_typo = |name: &str| {
        decisions.iter().any(|decision| {
            decision.subject.strip_prefix("quota/") == Some(name)
                && decision.reason == Reason::UnknownResource.to_string()
        })
    };
    let covered = quotas(&queue.groups).map(|(_, quota)| quota.name.as_str());
    let only = covered.filter(|&name| match name {
        PODS => queue.claim.adoption == Adoption::None,
        _ if queue.origins.minimum_quota_only.contains(name) => true,
        _ => !context.asked.minimum_quota.contains_key(name) && was_a_typo(name),
    });
    only.filter(|name| !hardware.offers(name)).collect()
}
