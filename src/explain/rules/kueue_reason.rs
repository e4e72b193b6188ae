//! The reason that Kueue's message on a Workload amounts to.

use crate::{explain::finding::Reason, kueue::workload::Workload};

/// The first row with all of its phrases in the condition's reason or message wins.
const PHRASES: &[(&[&str], Reason)] = &[
    (&["LocalQueue", "doesn't exist"], Reason::LocalQueueMissing),
    (&["ClusterQueue", "doesn't exist"], Reason::ClusterQueueMissing),
    (&["LocalQueue", "is inactive"], Reason::QueueStopped),
    (&["ClusterQueue selector"], Reason::NamespaceNotSelected),
    (&["LimitRange constraints"], Reason::InvalidRequest),
    (&["resources validation failed"], Reason::InvalidRequest),
    (&["unavailable in ClusterQueue"], Reason::ResourceNotCovered),
    (&["insufficient unused quota"], Reason::WaitingForQuota),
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
    let says = |phrase: &&str| refusal.reason == *phrase || refusal.message.contains(phrase);
    PHRASES.iter().find(|(phrases, _)| phrases.iter().all(says)).map(|(_, reason)| *reason)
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
