//! What `lossDelay` remembers from one plan to the next. It is held in memory alone: after a
//! restart the live quota stands in for it, and every wait begins again.

use std::{collections::BTreeMap, time::Instant};

use foldhash::HashMap;
use internment::ArcIntern;

use crate::k8s::quantity::Quantity;

/// For each resource that a node has, the flavor under which it counts.
pub type NodeFlavors = ArcIntern<BTreeMap<String, String>>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CapacityHistory {
    /// By flavor and resource.
    pub(crate) capacities: BTreeMap<(String, String), RecentCapacity>,
    /// By a hash of the node's name, with the time at which it went, if it has.
    pub(crate) nodes: HashMap<u64, (NodeFlavors, Option<Instant>)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct RecentCapacity {
    /// What the last plan counted.
    pub last: Quantity,
    /// Larger amounts, each with the time at which capacity fell below it.
    pub earlier: Vec<(Quantity, Instant)>,
}
