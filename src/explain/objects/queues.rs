//! Kueue's queues, cohorts, flavors and checks, in v1beta1 and v1beta2.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Deserialize;

use super::{Conditions, Labels, Named, Resource, Unread};
use crate::{
    api::{
        fields::Ownership,
        names::{MANAGED_BY_LABEL, STEWARD},
        or_default,
        quantity::Quantity,
        queue::Toleration,
        taint::Taint,
    },
    cluster::queues::{Adoption, Holder, RESOURCE_GROUPS},
};

pub type LocalQueue = Resource<LocalQueueSpec>;
pub type Cohort = Resource<CohortSpec, Unread>;
pub type Flavor = Resource<FlavorSpec, Unread>;
pub type AdmissionCheck = Resource<AdmissionCheckSpec>;

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq)]
pub enum StopPolicy {
    Hold,
    HoldAndDrain,
    #[default]
    #[serde(other)]
    None,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LocalQueueSpec {
    pub cluster_queue: String,
    pub stop_policy: StopPolicy,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ClusterQueue {
    pub metadata: ClusterQueueMeta,
    pub spec: ClusterQueueSpec,
    #[serde(deserialize_with = "or_default")]
    pub status: ClusterQueueStatus,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterQueueMeta {
    pub name: String,
    pub deletion_timestamp: Option<String>,
    #[serde(deserialize_with = "or_default")]
    labels: Labels,
    #[serde(deserialize_with = "or_default")]
    annotations: Labels,
    #[serde(deserialize_with = "or_default")]
    managed_fields: Ownership,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterQueueSpec {
    pub resource_groups: Vec<ResourceGroup>,
    #[serde(alias = "cohort")]
    cohort_name: String,
    pub namespace_selector: Option<LabelSelector>,
    queueing_strategy: String,
    pub preemption: Preemption,
    pub stop_policy: StopPolicy,
    admission_checks: Vec<String>,
    admission_checks_strategy: CheckStrategy,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Preemption {
    pub within_cluster_queue: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CheckStrategy {
    admission_checks: Vec<Named>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ResourceGroup {
    pub covered_resources: Vec<String>,
    pub flavors: Vec<ByFlavor<Quota>>,
}

#[derive(Debug, Deserialize)]
pub struct ByFlavor<T> {
    pub name: String,
    #[serde(default = "Vec::new")]
    pub resources: Vec<T>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Quota {
    pub name: String,
    pub nominal_quota: Quantity,
    pub borrowing_limit: Option<Quantity>,
    pub lending_limit: Option<Quantity>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterQueueStatus {
    pub conditions: Conditions,
    pub flavors_reservation: Vec<ByFlavor<Usage>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub name: String,
    pub total: Quantity,
}

impl ClusterQueue {
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn cohort(&self) -> Option<&str> {
        Some(self.spec.cohort_name.as_str()).filter(|name| !name.is_empty())
    }

    pub fn is_strict(&self) -> bool {
        self.spec.queueing_strategy == "StrictFIFO"
    }

    pub fn flavors(&self) -> impl Iterator<Item = &str> {
        let flavors = self.spec.resource_groups.iter().flat_map(|group| &group.flavors);
        flavors.map(|flavor| flavor.name.as_str())
    }

    pub fn checks(&self) -> impl Iterator<Item = &str> {
        let by_rule = self.spec.admission_checks_strategy.admission_checks.iter();
        self.spec.admission_checks.iter().chain(by_rule.map(|rule| &rule.name)).map(String::as_str)
    }

    pub fn covers(&self, resource: &str) -> bool {
        let mut covered =
            self.spec.resource_groups.iter().flat_map(|group| &group.covered_resources);
        covered.any(|name| name == resource)
    }

    /// Whether the operator owns its quota.
    pub fn has_our_quota(&self) -> bool {
        let ClusterQueueMeta { managed_fields, labels, annotations, .. } = &self.metadata;
        if !managed_fields.is_recorded() {
            return labels.get(MANAGED_BY_LABEL).is_some_and(|manager| manager == STEWARD);
        }
        Holder::of(managed_fields, RESOURCE_GROUPS).is_us(Adoption::of(annotations))
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CohortSpec {
    #[serde(alias = "parent")]
    pub parent_name: String,
    pub resource_groups: Vec<ResourceGroup>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FlavorSpec {
    pub node_labels: Labels,
    pub node_taints: Vec<Taint>,
    pub tolerations: Vec<Toleration>,
    pub topology_name: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AdmissionCheckSpec {
    pub controller_name: String,
}

/// A WorkloadPriorityClass, or a pod's PriorityClass.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct PriorityClass {
    pub value: i64,
}
