//! What a flavor of ours says of its nodes, beyond its spec.
//!
//! The planner writes it in an annotation, so that a replica that watches no node can steer by it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::k8s::{meta::Amounts, taint::Taint};

pub const POOL_ANNOTATION: &str = "queue-steward.io/pool";

/// A flavor has it only while some pool has `accelerator_taints` or `partial_devices`, or pools
/// differ in their devices per node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PoolTraits {
    /// On a pool with accelerators, the taints that the flavor tolerates on behalf of its jobs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub accelerator_taints: Vec<Taint>,
    /// The resources whose devices here are slices of a GPU, or shared.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub partial_devices: BTreeSet<String>,
    /// The most of each resource that one node has. Empty while the pool has no node.
    #[serde(skip_serializing_if = "Amounts::is_empty")]
    pub largest_node: Amounts,
    /// An autoscaler adds its nodes, and may choose larger ones.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub autoscaled: bool,
}
