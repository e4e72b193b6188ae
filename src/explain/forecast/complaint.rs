//! What Kueue's message on a pending Workload amounts to.

use std::collections::BTreeMap;

use crate::{
    explain::{scheduler::quota::FlavorResource, snapshot::Snapshot},
    kueue::workload::Workload,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Complaint {
    NoLocalQueue,
    NoClusterQueue,
    LocalQueueStopped,
    NamespaceNotSelected,
    InvalidRequest,
    NotCovered,
    QuotaInUse,
    NoRoomInTopology,
    AboveMaximum,
    NoFlavor,
    OtherWorkNotReady,
}

const IN_USE: &str = "insufficient unused quota";
const ABOVE_MAXIMUM: &str = "insufficient quota";

/// The first row with all of its phrases in the condition's reason or message wins.
const PHRASES: &[(&[&str], Complaint)] = &[
    (&["LocalQueue", "doesn't exist"], Complaint::NoLocalQueue),
    (&["ClusterQueue", "doesn't exist"], Complaint::NoClusterQueue),
    (&["LocalQueue", "is inactive"], Complaint::LocalQueueStopped),
    (&["ClusterQueue selector"], Complaint::NamespaceNotSelected),
    (&["LimitRange constraints"], Complaint::InvalidRequest),
    (&["resources validation failed"], Complaint::InvalidRequest),
    (&["unavailable in ClusterQueue"], Complaint::NotCovered),
    (&["to be in PodsReady condition"], Complaint::OtherWorkNotReady),
    (&[IN_USE], Complaint::QuotaInUse),
    (&["WaitingForQuota"], Complaint::QuotaInUse),
    (&["WaitingForPreemptedWorkloads"], Complaint::QuotaInUse),
    (&["no longer fits"], Complaint::QuotaInUse),
    (&["overlapping preemption targets"], Complaint::QuotaInUse),
    (&["topology", "allow", "to fit"], Complaint::NoRoomInTopology),
    (&["no topology domains"], Complaint::NoRoomInTopology),
    (&["maximum capacity"], Complaint::AboveMaximum),
    (&["ExceedsMaxQuota"], Complaint::AboveMaximum),
    (&["untolerated taint"], Complaint::NoFlavor),
    (&["node affinity"], Complaint::NoFlavor),
    (&["supports only TopologyAwareScheduling"], Complaint::NoFlavor),
    (&["does not support TopologyAwareScheduling"], Complaint::InvalidRequest),
    (&["does not contain the requested level"], Complaint::InvalidRequest),
    (&["NoMatchingFlavor"], Complaint::NoFlavor),
];

pub fn of(snapshot: &Snapshot, workload: &Workload) -> Option<Complaint> {
    untried_flavor(snapshot, workload)
        .map(|_| Complaint::QuotaInUse)
        .or_else(|| as_worded(workload))
}

fn as_worded(workload: &Workload) -> Option<Complaint> {
    let (refusal, said) = (workload.refusal()?, of_last_pod_set(workload)?);
    let is_too_small = |flavor| pairs(said, ABOVE_MAXIMUM).any(|pair| pair.flavor == flavor);
    // A flavor that is too small for one resource stays closed when another is freed.
    let in_vain = pairs(said, IN_USE).filter(|pair| is_too_small(pair.flavor)).count();
    let says = |phrase: &&str| match *phrase {
        IN_USE => said.matches(IN_USE).count() > in_vain,
        phrase => refusal.reason == phrase || said.contains(phrase),
    };
    PHRASES.iter().find(|(phrases, _)| phrases.iter().all(says)).map(|(_, complaint)| *complaint)
}

/// Kueue stops at the first pod set that gets no flavor, so the earlier ones are not the cause.
fn of_last_pod_set(workload: &Workload) -> Option<&str> {
    workload.refusal()?.message.rsplit("; couldn't assign flavors").next()
}

/// A flavor that is missing from a message which rules out others of its resource group. Kueue goes
/// on from the flavor after the one that it last chose, so such a message is no final refusal.
pub fn untried_flavor<'s>(snapshot: &'s Snapshot, workload: &'s Workload) -> Option<&'s str> {
    let by_flavor = [Complaint::AboveMaximum, Complaint::NoFlavor, Complaint::InvalidRequest];
    as_worded(workload).filter(|complaint| by_flavor.contains(complaint))?;
    let said = of_last_pod_set(workload)?;
    let is_named = |flavor: &&str| {
        let mut rests =
            ["flavor ", "Flavor "].into_iter().flat_map(|word| said.split(word).skip(1));
        rests.any(|rest| rest.split(' ').next().is_some_and(|word| mentions(word, flavor)))
    };
    let groups = flavors_by_group(snapshot, workload).into_iter();
    groups.filter(|group| group.iter().any(is_named)).flatten().find(|flavor| !is_named(flavor))
}

/// From its ClusterQueue, or else from the status of its LocalQueue, which its namespace can read.
fn flavors_by_group<'s>(snapshot: &'s Snapshot, workload: &'s Workload) -> Vec<Vec<&'s str>> {
    let local = snapshot.local_queues.get(&workload.metadata.namespace, &workload.spec.queue_name);
    let Some(local) = local.found() else { return Vec::new() };
    if let Some(queue) = snapshot.cluster_queues.named(&local.spec.cluster_queue).found() {
        let groups = queue.quota().iter();
        return groups
            .map(|group| group.flavors.iter().map(|flavor| &*flavor.name).collect())
            .collect();
    }
    // A resource is in one group only, and a group's flavors all have the same resources.
    let mut groups: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for flavor in &local.status.flavors_reservation {
        let first = flavor.resources.iter().map(|resource| &resource.name).min();
        groups.entry(first).or_default().push(&flavor.name);
    }
    groups.into_values().collect()
}

/// The quota that Kueue found large enough for it, but in use. Kueue leaves a flavor at the first
/// resource that fails, so this says nothing of the others.
pub fn quota_in_use(workload: &Workload) -> impl Iterator<Item = FlavorResource<'_>> {
    pairs(workload.refusal().map_or("", |refusal| &refusal.message), IN_USE)
}

/// From each `<phrase> for <resource> in flavor <flavor>` in a message.
fn pairs<'m>(message: &'m str, phrase: &str) -> impl Iterator<Item = FlavorResource<'m>> {
    message.split(phrase).skip(1).filter_map(|rest| {
        let named = rest.strip_prefix(" for ")?.split(',').next()?;
        let (resource, flavor) = named.split_once(" in flavor ")?;
        Some(FlavorResource { flavor, resource })
    })
}

/// Why Kueue gives it no quota, or nothing. After an eviction that field only repeats the eviction's message.
pub fn message(workload: &Workload) -> &str {
    let said = workload.refusal().map_or("", |refusal| &refusal.message);
    if workload.eviction().is_some_and(|eviction| eviction.message == said) { "" } else { said }
}

/// What Kueue says of it, if no rule accounts for that.
pub fn unaccounted(workload: &Workload) -> Option<&str> {
    let said = message(workload);
    // The queue's own state is read from the queue, and this message outlives a repair.
    let is_of_queue = said.starts_with("ClusterQueue") && said.ends_with("is inactive");
    (!said.is_empty() && as_worded(workload).is_none() && !is_of_queue).then_some(said)
}

/// Whether `name` is in `text` as a whole, and not as part of a longer name.
pub fn mentions(text: &str, name: &str) -> bool {
    let words = text.split(|c: char| !c.is_alphanumeric() && !"-_.".contains(c));
    words.map(|word| word.trim_end_matches('.')).any(|word| word == name)
}
