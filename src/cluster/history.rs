//! What `lossDelay` remembers from one plan to the next. It is held in memory: after a restart the
//! live quota and the stack's status stand in for it.

use std::{collections::BTreeMap, time::SystemTime};

use foldhash::HashMap;
use internment::ArcIntern;

use crate::k8s::quantity::Quantity;

/// For each resource that a node has, the flavor under which it counts.
pub type NodeFlavors = BTreeMap<String, String>;

/// For each resource that a node has had, its flavor, and the most that the node has had there.
pub(crate) type NodeResources = ArcIntern<BTreeMap<String, (String, Quantity)>>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CapacityHistory {
    /// By flavor and resource.
    pub(crate) capacities: BTreeMap<(String, String), RecentCapacity>,
    /// By a hash of the node's name, with the time at which it went, if it has.
    pub(crate) nodes: HashMap<u64, (NodeResources, Option<SystemTime>)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct RecentCapacity {
    /// What the last plan counted.
    pub last: Quantity,
    /// Larger amounts, each with the time at which capacity fell below it.
    pub earlier: Vec<(Quantity, SystemTime)>,
}
