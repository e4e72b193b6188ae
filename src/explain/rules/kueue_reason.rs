//! The reason that Kueue's message on a Workload amounts to.

use std::collections::BTreeMap;

use super::mentions;
use crate::{
    explain::{Snapshot, finding::Reason},
    kueue::workload::Workload,
    quota::ledger::FlavorResource,
};

const IN_USE: &str = "insufficient unused quota";
const ABOVE_MAXIMUM: &str = "insufficient quota";

/// The first row with all of its phrases in the condition's reason or message wins.
const PHRASES: &[(&[&str], Reason)] = &[
    (&["LocalQueue", "doesn't exist"], Reason::LocalQueueMissing),
    (&["ClusterQueue", "doesn't exist"], Reason::ClusterQueueMissing),
    (&["LocalQueue", "is inactive"], Reason::QueueStopped),
    (&["ClusterQueue selector"], Reason::NamespaceNotSelected),
    (&["LimitRange constraints"], Reason::InvalidRequest),
    (&["resources validation failed"], Reason::InvalidRequest),
    (&["unavailable in ClusterQueue"], Reason::ResourceNotCovered),
    (&[IN_USE], Reason::WaitingForQuota),
    (&["WaitingForQuota"], Reason::WaitingForQuota),
    (&["WaitingForPreemptedWorkloads"], Reason::WaitingForQuota),
    (&["no longer fits"], Reason::WaitingForQuota),
    (&["overlapping preemption targets"], Reason::WaitingForQuota),
    (&["topology", "allow", "to fit"], Reason::Fragmented),
    (&["no topology domains"], Reason::Fragmented),
    (&["maximum capacity"], Reason::ExceedsQuota),
    (&["ExceedsMaxQuota"], Reason::ExceedsQuota),
    (&["untolerated taint"], Reason::NoMatchingFlavor),
    (&["node affinity"], Reason::NoMatchingFlavor),
    (&["supports only TopologyAwareScheduling"], Reason::NoMatchingFlavor),
    (&["does not support TopologyAwareScheduling"], Reason::InvalidRequest),
    (&["does not contain the requested level"], Reason::InvalidRequest),
    (&["NoMatchingFlavor"], Reason::NoMatchingFlavor),
];

pub fn of(snapshot: &Snapshot, workload: &Workload) -> Option<Reason> {
    match untried_flavor(snapshot, workload) {
        Some(_) => Some(Reason::WaitingForQuota),
        None => as_worded(workload),
    }
}

/// Kueue stops at the first pod set that gets no flavor, so the earlier ones are not the cause.
fn of_last_pod_set(workload: &Workload) -> Option<&str> {
    workload.refusal()?.message.rsplit("; couldn't assign flavors").next()
}

/// A flavor that is missing from a message which rules out others of its resource group. Kueue goes
/// on from the flavor after the one that it last chose, so such a message is no final refusal.
pub fn untried_flavor<'s>(snapshot: &'s Snapshot, workload: &'s Workload) -> Option<&'s str> {
    let by_flavor = [Reason::ExceedsQuota, Reason::NoMatchingFlavor, Reason::InvalidRequest];
    as_worded(workload).filter(|it| by_flavor.contains(it))?;
    let said = of_last_pod_set(workload)?;
    let is_named = |flavor: &&str| {
        let mut after_the_word =
            ["flavor ", "Flavor "].into_iter().flat_map(|it| said.split(it).skip(1));
        after_the_word.any(|rest| rest.split(' ').next().is_some_and(|it| mentions(it, flavor)))
    };
    let groups = flavors_by_group(snapshot, workload);
    groups.into_iter().filter(|it| it.iter().any(is_named)).flatten().find(|it| !is_named(it))
}

/// From its ClusterQueue, or else from the status of its LocalQueue, which its namespace can read.
fn flavors_by_group<'s>(snapshot: &'s Snapshot, workload: &'s Workload) -> Vec<Vec<&'s str>> {
    let local = snapshot.local_queues.get(&workload.metadata.namespace, &workload.spec.queue_name);
    let Some(local) = local.found() else { return Vec::new() };
    if let Some(queue) = snapshot.cluster_queues.named(&local.spec.cluster_queue).found() {
        let groups = queue.spec.resource_groups.iter();
        return groups.map(|group| group.flavors.iter().map(|it| &*it.name).collect()).collect();
    }
    // A resource is in one group only, and a group's flavors all have the same resources.
    let mut groups: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for flavor in &local.status.flavors_reservation {
        let first = flavor.resources.iter().map(|it| &it.name).min();
        groups.entry(first).or_default().push(&flavor.name);
    }
    groups.into_values().collect()
}

fn as_worded(workload: &Workload) -> Option<Reason> {
    let (refusal, said) = (workload.refusal()?, of_last_pod_set(workload)?);
    let is_too_small = |flavor| quotas(said, ABOVE_MAXIMUM).any(|it| it.flavor == flavor);
    // A flavor that is too small for one resource stays closed when another is freed.
    let in_vain = quotas(said, IN_USE).filter(|it| is_too_small(it.flavor)).count();
    let says = |phrase: &&str| match *phrase {
        IN_USE => said.matches(IN_USE).count() > in_vain,
        phrase => refusal.reason == phrase || said.contains(phrase),
    };
    PHRASES.iter().find(|(phrases, _)| phrases.iter().all(says)).map(|(_, reason)| *reason)
}

/// Whether Kueue has found a reason that the end of other work does not remove.
pub fn is_lasting(snapshot: &Snapshot, workload: &Workload) -> bool {
    of(snapshot, workload)
        .is_some_and(|it| ![Reason::WaitingForQuota, Reason::Fragmented].contains(&it))
}

/// The quota that Kueue found large enough for it, but in use. Kueue leaves a flavor at the first
/// resource that fails, so this says nothing of the others.
pub fn quota_in_use(workload: &Workload) -> impl Iterator<Item = FlavorResource<'_>> {
    quotas(workload.refusal().map_or("", |it| &it.message), IN_USE)
}

/// From each `<complaint> for <resource> in flavor <flavor>` in a message.
fn quotas<'m>(message: &'m str, complaint: &str) -> impl Iterator<Item = FlavorResource<'m>> {
    message.split(complaint).skip(1).filter_map(|rest| {
        let named = rest.strip_prefix(" for ")?.split(',').next()?;
        let (resource, flavor) = named.split_once(" in flavor ")?;
        Some(FlavorResource { flavor, resource })
    })
}

/// Why Kueue gives it no quota. After an eviction that field only repeats the eviction's message.
pub fn message(workload: &Workload) -> Option<&str> {
    let said = workload.refusal().map(|it| it.message.as_str()).filter(|it| !it.is_empty())?;
    workload.eviction().is_none_or(|it| it.message != said).then_some(said)
}

/// What Kueue says of it, if no rule accounts for that.
pub fn unaccounted(workload: &Workload) -> Option<&str> {
    let said = message(workload)?;
    // The queue's own state is read from the queue, and this outlives a repair.
    let is_of_queue = said.starts_with("ClusterQueue") && said.ends_with("is inactive");
    (as_worded(workload).is_none() && !is_of_queue).then_some(said)
}
