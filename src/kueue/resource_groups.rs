//! The quota of a ClusterQueue or Cohort. v1beta1 and v1beta2 spell it alike.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::k8s::{json::exact_list, quantity::Quantity};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ResourceGroup {
    pub covered_resources: Vec<String>,
    #[serde(deserialize_with = "exact_list")]
    pub flavors: Vec<FlavorQuota>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct FlavorQuota {
    pub name: String,
    /// Shared, since a plan has each queue both as it is and as it is to be.
    pub resources: Arc<[ResourceQuota]>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ResourceQuota {
    pub name: String,
    pub nominal_quota: Quantity,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub borrowing_limit: Option<Quantity>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lending_limit: Option<Quantity>,
}

/// Every quota of `groups`, with its flavor.
pub fn quotas(groups: &[ResourceGroup]) -> impl Iterator<Item = (&str, &ResourceQuota)> {
    let flavors = groups.iter().flat_map(|group| &group.flavors);
    flavors.flat_map(|flavor| flavor.resources.iter().map(|quota| (flavor.name.as_str(), quota)))
}
