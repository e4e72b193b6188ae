//! The reason that Kueue's message on a Workload amounts to.

use crate::{explain::finding::Reason, kueue::workload::Workload};

/// The first row with all of its phrases in the condition's reason or message wins.
const PHRASES: [(&[&str], Reason); 13] = [
    (&["LocalQueue", "doesn't exist"], Reason::LocalQueueMissing),
    (&["ClusterQueue", "doesn't exist"], Reason::ClusterQueueMissing),
    (&["LocalQueue", "is inactive"], Reason::QueueStopped),
    (&["ClusterQueue selector"], Reason::NamespaceNotSelected),
    (&["unavailable in ClusterQueue"], Reason::ResourceNotCovered),
    (&["insufficient unused quota"], Reason::WaitingForQuota),
    (&["WaitingForQuota"], Reason::WaitingForQuota),
    (&["WaitingForPreemptedWorkloads"], Reason::WaitingForQuota),
    (&["maximum capacity"], Reason::ExceedsQuota),
    (&["ExceedsMaxQuota"], Reason::ExceedsQuota),
    (&["untolerated taint"], Reason::NoMatchingFlavor),
    (&["node affinity"], Reason::NoMatchingFlavor),
    (&["NoMatchingFlavor"], Reason::NoMatchingFlavor),
];

pub fn of(workload: &Workload) -> Option<Reason> {
    let refusal = workload.refusal()?;
    let says = |phrase: &&str| refusal.reason == *phrase || refusal.message.contains(phrase);
    PHRASES.iter().find(|(phrases, _)| phrases.iter().all(says)).map(|(_, reason)| *reason)
}
