//! The parts of Kueue's queue objects that we write. v1beta1 and v1beta2 spell them alike.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    names::{MANAGED_LABEL, QUEUE_GROUP},
    quantity::Quantity,
};

pub const DEFAULT_FLAVOR: &str = "default-flavor";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum QueueApi {
    V1beta1,
    V1beta2,
}

impl QueueApi {
    pub fn parse(version: &str) -> Option<Self> {
        [Self::V1beta1, Self::V1beta2].into_iter().find(|api| api.version() == version)
    }

    pub fn version(self) -> &'static str {
        match self {
            Self::V1beta1 => "v1beta1",
            Self::V1beta2 => "v1beta2",
        }
    }

    pub fn api_version(self) -> String {
        format!("{QUEUE_GROUP}/{}", self.version())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ResourceGroup {
    pub covered_resources: Vec<String>,
    pub flavors: Vec<FlavorQuota>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct FlavorQuota {
    pub name: String,
    pub resources: Vec<ResourceQuota>,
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

/// The `namespaceSelector` of a ClusterQueue that is open to every managed namespace.
pub fn managed_namespaces() -> Value {
    json!({"matchLabels": {MANAGED_LABEL: "true"}})
}

/// Every quota of `groups`, with its flavor.
pub fn quotas(groups: &[ResourceGroup]) -> impl Iterator<Item = (&str, &ResourceQuota)> {
    let flavors = groups.iter().flat_map(|group| &group.flavors);
    flavors.flat_map(|flavor| flavor.resources.iter().map(|quota| (flavor.name.as_str(), quota)))
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Toleration {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operator: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effect: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub toleration_seconds: Option<i64>,
}

impl Toleration {
    pub fn of_key(key: &str) -> Self {
        Self { key: Some(key.to_owned()), operator: Some("Exists".to_owned()), ..Self::default() }
    }

    pub fn is_for(&self, key: &str) -> bool {
        self.key.as_deref().is_none_or(|own| own == key || own.is_empty())
    }
}
