//! What we keep of a node, and of a DaemonSet.

use internment::ArcIntern;
use serde_json::value::RawValue;

use super::node_group::NodeOwner;
use crate::{
    k8s::{
        daemon_set::DaemonSet, json::parse_object, meta::Name, node, quantity::Quantity,
        taint::Taint,
    },
    store::{Fact, Kept},
};

/// Nothing that a heartbeat touches.
#[derive(Debug, PartialEq)]
pub struct Node {
    /// Closed to workloads by a taint, as control plane or infra.
    pub reserved: bool,
    pub allocatable: Box<[(Name, Quantity)]>,
    pub(crate) taints: Box<[ArcIntern<Taint>]>,
    /// Cordoned or unready.
    pub(crate) unavailable: bool,
    /// An autoscaler means to remove it.
    pub(crate) is_scaling_down: bool,
    pub(crate) owner: Option<Box<NodeOwner>>,
}

impl Node {
    pub(crate) fn allocatable_of(&self, resource: &str) -> Quantity {
        let found = self.allocatable.iter().find(|(name, _)| name.as_str() == resource);
        found.map_or(Quantity::ZERO, |(_, amount)| *amount)
    }
}

impl Fact for Node {
    fn read(json: &RawValue) -> Result<Self, String> {
        let node: node::Node = parse_object(json)?;
        let allocatable = node.status.allocatable.iter();
        Ok(Self {
            reserved: node.is_reserved(),
            allocatable: allocatable
                .map(|(name, amount)| (Name::from_ref(name), *amount))
                .collect(),
            taints: node.lasting_taints().cloned().map(ArcIntern::new).collect(),
            unavailable: node.is_unavailable(),
            is_scaling_down: node.spec.taints.iter().any(Taint::is_of_an_autoscaler),
            owner: NodeOwner::of(&node.metadata).map(Box::new),
        })
    }

    fn trim(&mut self, kept: &Kept) {
        self.owner.take_if(|_| !kept.node_group);
    }
}

impl Fact for DaemonSet {
    fn read(json: &RawValue) -> Result<Self, String> {
        parse_object(json)
    }
}
