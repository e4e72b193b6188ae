//! A node, as the scheduler sees it.

use serde::Deserialize;

use super::{
    json::or_default,
    meta::{Amounts, Resource},
    taint::Taint,
};

pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
pub const OS_LABEL: &str = "kubernetes.io/os";

pub type Node = Resource<NodeSpec, NodeStatus>;

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct NodeSpec {
    #[serde(deserialize_with = "or_default")]
    pub unschedulable: bool,
    #[serde(deserialize_with = "or_default")]
    pub taints: Vec<Taint>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct NodeStatus {
    #[serde(deserialize_with = "or_default")]
    pub allocatable: Amounts,
    #[serde(deserialize_with = "or_default")]
    conditions: Vec<NodeCondition>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct NodeCondition {
    r#type: String,
    status: String,
}

impl Node {
    /// Cordoned, or reported as not ready. A node that reports nothing counts as ready.
    pub fn is_unavailable(&self) -> bool {
        self.spec.unschedulable || self.is_unready()
    }

    pub fn is_unready(&self) -> bool {
        let mut conditions = self.status.conditions.iter();
        conditions.any(|condition| condition.r#type == "Ready" && condition.status != "True")
    }

    /// Closed to workloads by a taint, as control plane or infra.
    pub fn is_reserved(&self) -> bool {
        self.spec.taints.iter().any(Taint::reserves_node)
    }

    /// Its taints, without those that controllers set while it starts, stops or is in trouble.
    pub fn lasting_taints(&self) -> impl Iterator<Item = &Taint> + Clone {
        self.spec.taints.iter().filter(|taint| !taint.is_temporary())
    }
}
