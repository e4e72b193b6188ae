//! What keeps a forecast from being certain.

use super::node_problems::{Hindrance, NoNode};
use crate::{
    explain::{few::Few, scheduler::pods::Unmodelled},
    k8s::{meta::Id, quantity::Quantity},
};

/// Each [`Id`] is what a user made, and not its Workload.
#[derive(Clone, Debug)]
pub enum Doubt<'a> {
    HeldByLastingWork {
        holders: Few<Id<'a>>,
        are_services: bool,
    },
    /// Pending work that would keep the quota could be admitted first.
    MayBePassedBy(Id<'a>),
    /// Work that has quota could be kept from nodes, or be preempted and come back elsewhere.
    MayBeKeptBy(Id<'a>),
    ReservedFor {
        head: Id<'a>,
        queue: &'a str,
    },
    /// In a StrictFIFO line.
    Behind {
        head: Id<'a>,
        is_ahead: bool,
        is_hopeless: bool,
    },
    RoomMayGoTo(Id<'a>),
    ResourceQuotaMayGoTo {
        other: Id<'a>,
        quota: &'a str,
    },
    ResourceQuotaMayStayFull,
    Nodes(Hindrance<'a>),
    /// Kueue may choose the `worse` flavors.
    WorseFlavor {
        worse: Vec<&'a str>,
        better: Vec<&'a str>,
        there: Hindrance<'a>,
    },
    NeedsNewNode(NoNode<'a>),
    MayBePinnedWrongly,
    Unmodelled(Unmodelled<'a>),
    /// The quota is of nodes that have gone, and only `lossDelay` keeps it.
    LossDelay {
        resource: &'a str,
        amount: Quantity,
    },
    UnreadClaim(&'a str),
    /// Nodes, the ClusterQueue or other namespaces' Workloads.
    UnreadCluster,
    UnreadPods,
    /// A message of Kueue's that no rule accounts for.
    KueueSays(&'a str),
}
