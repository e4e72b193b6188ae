//! The stack's settings for flavors, capacity and priorities.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::values::Delay;
use crate::{
    k8s::json::or_default,
    kueue::mapping::{QUALIFIED_NAME, SUBDOMAIN},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.topology) || size(self.topology) == 0 || !has(self.by) || self.by == 'Pool'",
    "message": "topology needs by: Pool",
}, {
    "rule": "!has(self.labels) || size(self.labels) == 0 || !has(self.by) || self.by == 'Pool'",
    "message": "labels needs by: Pool",
}]))]
pub struct Flavors {
    /// One flavor for each Pool of nodes, with its own cpu and memory; for each accelerator Model; or for each Vendor. The default is Pool wherever labels tell the pools apart, and Vendor elsewhere.
    pub by: Option<FlavorsBy>,
    /// A node label that names the accelerator model. It is tried before the built-in ones.
    #[schemars(length(max = 253), regex(pattern = QUALIFIED_NAME))]
    pub model_label: Option<String>,
    /// More node labels that tell pools apart. Pool only.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 7), inner(length(max = 253), regex(pattern = QUALIFIED_NAME)))]
    pub labels: Vec<String>,
    /// Node labels, widest first, by which Kueue places each job before it admits it. Pool only.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8), inner(length(max = 253), regex(pattern = QUALIFIED_NAME)))]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self.all(a, self.exists_one(b, a == b))",
        "message": "a topology level cannot be named twice",
    }, {
        "rule": "!('kubernetes.io/hostname' in self) || self[size(self) - 1] == 'kubernetes.io/hostname'",
        "message": "kubernetes.io/hostname must be the last level of topology",
    }]))]
    pub topology: Vec<String>,
}

impl Flavors {
    /// Nothing where the stack leaves the choice to us.
    pub(crate) fn asked_by(&self) -> Option<FlavorsBy> {
        let needs_pools = !self.labels.is_empty() || !self.topology.is_empty();
        self.by.or(needs_pools.then_some(FlavorsBy::Pool))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum FlavorsBy {
    #[default]
    Vendor,
    Model,
    Pool,
}

impl FlavorsBy {
    pub(crate) fn is_vendor(&self) -> bool {
        *self == Self::Vendor
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Capacity {
    /// Take the requests of its DaemonSets off each node; true if not set.
    pub subtract_daemon_sets: Option<bool>,
    /// Count a cordoned or unready node only for what admitted work still holds on it; true if not set.
    pub subtract_unavailable: Option<bool>,
    /// Count a MachineSet, MachineDeployment or NodePool that autoscales at its maximum size; true if not set.
    pub follow_autoscalers: Option<bool>,
    /// How long a loss must last before quota falls, such as 90s or 10m. The default is 10m, or 0s with neither sharing nor subtractUnavailable.
    pub loss_delay: Option<Delay>,
}

impl Capacity {
    pub fn subtracts_daemon_sets(&self) -> bool {
        self.subtract_daemon_sets.unwrap_or(true)
    }

    pub fn subtracts_unavailable(&self) -> bool {
        self.subtract_unavailable.unwrap_or(true)
    }

    pub fn follows_autoscalers(&self) -> bool {
        self.follow_autoscalers.unwrap_or(true)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Priorities {
    /// Whether a waiting job preempts lower ones of its own queue: Never or LowerPriority.
    pub preempt: Preempt,
    /// Each becomes a WorkloadPriorityClass.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub classes: Vec<PriorityClass>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Preempt {
    Never,
    LowerPriority,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PriorityClass {
    /// What jobs put in their kueue.x-k8s.io/priority-class label.
    #[schemars(length(max = 63), regex(pattern = SUBDOMAIN))]
    pub name: String,
    /// Higher goes first. A job with no class has 0.
    #[schemars(range(min = i32::MIN, max = i32::MAX))]
    pub value: i32,
}
