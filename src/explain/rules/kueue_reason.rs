//! The reason that Kueue's message on a Workload amounts to.

use crate::{explain::finding::Reason, kueue::workload::Workload, quota::ledger::FlavorResource};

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

pub fn of(workload: &Workload) -> Option<Reason> {
    let refusal = workload.refusal()?;
    // Kueue stops at the first pod set that gets no flavor, so the earlier ones are not the cause.
    let said = refusal.message.rsplit("; couldn't assign flavors").next()?;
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
pub fn is_lasting(workload: &Workload) -> bool {
    of(workload).is_some_and(|it| ![Reason::WaitingForQuota, Reason::Fragmented].contains(&it))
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
    (of(workload).is_none() && !is_of_queue).then_some(said)
}
