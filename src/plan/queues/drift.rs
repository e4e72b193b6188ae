//! How a ClusterQueue that we do not change differs from the hardware.

use std::collections::BTreeSet;

use super::{
    flavor_plan::FlavorPlan,
    floors::Floors,
    hardware::Hardware,
    members::{Member, Members},
};
use crate::{
    cluster::{facts::queues::ClusterQueue, source::Source},
    k8s::{meta::Key, quantity::Quantity},
    kueue::resource_groups::quotas,
    plan::{
        commands,
        context::Context,
        report::{Report, Topic, Verdict, why},
    },
    quota::node_sets::PODS,
    text::some_of,
};

pub fn report_theirs(
    context: &Context<'_>,
    member: &Member<'_>,
    hardware: &Hardware<'_>,
    floors: &Floors<'_>,
    report: &mut Report,
) {
    let (key, Some(queue)) = (&member.key, member.queue()) else { return };
    if !queue.claim.ownership_recorded {
        report.note(format!("ClusterQueue {key} has no managedFields, so it counts as someone else's. Save it with --show-managed-fields."));
    }
    let is_shared = context.asked.sharing.is_some();
    let consequence = if is_shared {
        "; the teams share only the hardware that this queue leaves".to_owned()
    } else {
        report_gaps(context, key, queue, hardware, floors, report)
    };
    let why = why!(
        OwnedByOther,
        "its quota is owned by {} and is left as it is{consequence}. To hand it to queue-steward, with the stack Managed: {}",
        queue.groups_holder.name(),
        commands::hand_over(Source::ClusterQueues, key)
    );
    let verdict = Verdict::conflict(why).harmless_if(consequence.is_empty()).blocking_if(is_shared);
    report.add(Topic::ClusterQueue, &key.name, verdict);
}

pub fn report_unmanaged(
    context: &Context<'_>,
    key: &Key,
    members: &Members<'_>,
    FlavorPlan { hardware, floors, .. }: &FlavorPlan<'_>,
    report: &mut Report,
) {
    let state = match context.cluster.cluster_queues.by_key(key) {
        None => {
            "this ClusterQueue is not created, because other queues would have to give up quota"
                .to_owned()
        }
        Some(_) if members.ours.len() > 1 => "it no longer matches the cluster".to_owned(),
        Some(queue) => {
            let uncovered = report_gaps(context, key, &queue.fact, hardware, floors, report);
            format!("its quota no longer matches the cluster{uncovered}")
        }
    };
    let why = why!(
        Drift,
        "{state}. The stack is Unmanaged. Set managementState to Managed to have the queue follow \
         the cluster"
    );
    report.add(Topic::ClusterQueue, &key.name, Verdict::conflict(why));
}

fn quota_of(queue: &ClusterQueue, resource: &str) -> Option<Quantity> {
    let amounts = quotas(&queue.groups).filter(|(_, quota)| quota.name == resource);
    amounts.map(|(_, quota)| quota.nominal_quota).reduce(|sum, more| sum + more)
}

/// Reports each resource and flavor that is amiss, and returns a clause that names what is uncovered.
fn report_gaps(
    context: &Context<'_>,
    key: &Key,
    queue: &ClusterQueue,
    hardware: &Hardware<'_>,
    floors: &Floors<'_>,
    report: &mut Report,
) -> String {
    for (&name, &floor) in floors {
        if quota_of(queue, name).map_or(name != PODS, |quota| quota < floor) {
            let why = why!(
                OwnedByOther,
                "minimumQuota is {floor}, but ClusterQueue {key} has less and is not ours to change"
            );
            report.add(Topic::Quota, name, Verdict::conflict(why).blocking());
        }
    }
    for (flavor, _) in quotas(&queue.groups) {
        if context.cluster.flavors.named(flavor).found().is_none() {
            let why = why!(
                DependencyMissing,
                "ClusterQueue {key} names the flavor {flavor}, which does not exist. The queue \
                 admits nothing until you create that flavor"
            );
            report.add(Topic::Flavor, flavor, Verdict::withheld(why).blocking());
        }
    }
    let covered: BTreeSet<&str> =
        quotas(&queue.groups).map(|(_, quota)| quota.name.as_str()).collect();
    for &name in covered.iter().filter(|&&name| name != PODS && !hardware.nodes_unknown) {
        let counted = hardware.resources.get(name).cloned().unwrap_or_default();
        let wanted = counted.total.max(floors.get(name).copied().unwrap_or_default());
        let own = quota_of(queue, name).unwrap_or_default();
        let queues = context.cluster.cluster_queues.facts();
        let in_all: Quantity = queues.filter_map(|queue| quota_of(queue, name)).sum();
        // A queue that shares the hardware with others is right when they add up to it.
        if own == wanted || in_all == wanted || (counted.provisional && own > wanted) {
            continue;
        }
        let with_others = if in_all == own {
            String::new()
        } else {
            format!(" ({in_all} with the other ClusterQueues)")
        };
        let why = why!(
            Drift,
            "ClusterQueue {key} has a quota of {own}{with_others}, and the cluster has {}",
            counted.total
        );
        report.add(Topic::Quota, name, Verdict::conflict(why));
    }
    let uncovered: Vec<&str> = hardware.offered().filter(|name| !covered.contains(name)).collect();
    for name in &uncovered {
        let why = why!(
            NotCovered,
            "ClusterQueue {key} has no quota for {name}, so workloads that ask for it wait"
        );
        report.add(Topic::Quota, name, Verdict::withheld(why));
    }
    if uncovered.is_empty() {
        String::new()
    } else {
        format!("; it does not cover {}", some_of(uncovered, 12))
    }
}
