//! Kueue's queues, cohorts, flavors and checks, in v1beta1 and v1beta2.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    names::{MANAGED_LABEL, QUEUE_GROUP},
    resource_groups::ResourceGroup,
};
use crate::k8s::{
    json::or_default,
    managed_fields::Ownership,
    meta::{Conditions, Labels, PlainStatus, Resource, Unread},
    quantity::Quantity,
    taint::{Taint, Toleration},
};

pub type ClusterQueue = Resource<ClusterQueueSpec, QueueStatus, Ownership>;
pub type LocalQueue<Fields = Unread> = Resource<LocalQueueSpec, QueueStatus, Fields>;
pub type Cohort = Resource<CohortSpec, QueueStatus>;
pub type Flavor = Resource<FlavorSpec, Unread, Ownership>;
pub type Topology = Resource<TopologySpec>;
pub type AdmissionCheck = Resource<AdmissionCheckSpec, PlainStatus>;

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

/// The `namespaceSelector` of a ClusterQueue that is open to every managed namespace.
pub fn managed_namespaces() -> Value {
    json!({"matchLabels": {MANAGED_LABEL: "true"}})
}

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
    #[serde(deserialize_with = "or_default")]
    pub cluster_queue: String,
    pub stop_policy: StopPolicy,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterQueueSpec {
    #[serde(deserialize_with = "or_default")]
    pub resource_groups: Vec<ResourceGroup>,
    #[serde(alias = "cohort")]
    cohort_name: String,
    pub namespace_selector: Option<LabelSelector>,
    queueing_strategy: String,
    pub preemption: Preemption,
    pub stop_policy: StopPolicy,
    pub(crate) flavor_fungibility: FlavorFungibility,
    /// Admission fair sharing orders the line by past use.
    pub(crate) admission_scope: AdmissionScope,
    admission_checks: Vec<String>,
    admission_checks_strategy: CheckStrategy,
    #[serde(deserialize_with = "or_default")]
    pub(crate) fair_sharing: FairSharing,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct FairSharing {
    pub(crate) weight: Option<Quantity>,
}

impl FairSharing {
    pub(crate) fn weight(&self) -> f64 {
        self.weight.map_or(1.0, Quantity::as_f64)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Preemption {
    pub within_cluster_queue: String,
    pub reclaim_within_cohort: String,
    pub borrow_within_cohort: BorrowWithinCohort,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BorrowWithinCohort {
    pub policy: String,
    pub max_priority_threshold: Option<i64>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FlavorFungibility {
    pub when_can_borrow: String,
    pub when_can_preempt: String,
    pub preference: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AdmissionScope {
    pub admission_mode: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct TopologySpec {
    levels: Vec<TopologyLevel>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TopologyLevel {
    node_label: String,
}

impl Topology {
    /// Node label keys, from the widest domain to the narrowest.
    pub fn levels(&self) -> impl Iterator<Item = &str> {
        self.spec.levels.iter().map(|level| level.node_label.as_str())
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CheckStrategy {
    admission_checks: Vec<CheckRule>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CheckRule {
    name: String,
    on_flavors: Vec<String>,
}

/// Of a ClusterQueue, a LocalQueue or a Cohort.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct QueueStatus {
    pub pending_workloads: usize,
    pub reserving_workloads: usize,
    pub conditions: Conditions,
    #[serde(deserialize_with = "or_default")]
    pub flavors_reservation: Vec<FlavorUsage>,
    #[serde(deserialize_with = "or_default")]
    pub flavors_usage: Vec<FlavorUsage>,
    /// From Kueue 0.20, quota that another controller has set in place of the spec's.
    pub effective_quotas: Option<Box<EffectiveQuotas>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EffectiveQuotas {
    resource_groups: Vec<ResourceGroup>,
}

impl QueueStatus {
    fn quota_in_force<'a>(&'a self, stated: &'a [ResourceGroup]) -> &'a [ResourceGroup] {
        self.effective_quotas.as_ref().map_or(stated, |quotas| &quotas.resource_groups)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct FlavorUsage {
    pub name: String,
    #[serde(deserialize_with = "or_default")]
    pub resources: Vec<Usage>,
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

    /// The quota by which Kueue admits.
    pub(crate) fn quota(&self) -> &[ResourceGroup] {
        self.status.quota_in_force(&self.spec.resource_groups)
    }

    pub fn is_strict(&self) -> bool {
        self.spec.queueing_strategy == "StrictFIFO"
    }

    /// Whether its LocalQueues take turns by what they have used, before priority counts.
    pub(crate) fn is_usage_based(&self) -> bool {
        self.spec.admission_scope.admission_mode.starts_with("UsageBased")
    }

    pub fn flavors(&self) -> impl Iterator<Item = &str> {
        let flavors = self.spec.resource_groups.iter().flat_map(|group| &group.flavors);
        flavors.map(|flavor| flavor.name.as_str())
    }

    pub fn checks(&self) -> impl Iterator<Item = &str> {
        let by_rule = self.spec.admission_checks_strategy.admission_checks.iter();
        self.spec.admission_checks.iter().chain(by_rule.map(|rule| &rule.name)).map(String::as_str)
    }

    /// The flavors that its admission checks name. Kueue refuses a spec that does not list them.
    pub(crate) fn checked_flavors(&self) -> impl Iterator<Item = &String> {
        let rules = self.spec.admission_checks_strategy.admission_checks.iter();
        rules.flat_map(|rule| &rule.on_flavors)
    }

    pub fn covers(&self, resource: &str) -> bool {
        let mut covered =
            self.spec.resource_groups.iter().flat_map(|group| &group.covered_resources);
        covered.any(|name| name == resource)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CohortSpec {
    #[serde(alias = "parent")]
    pub parent_name: String,
    pub resource_groups: Vec<ResourceGroup>,
    #[serde(deserialize_with = "or_default")]
    pub(crate) fair_sharing: FairSharing,
}

impl Cohort {
    /// The quota by which Kueue admits.
    pub(crate) fn quota(&self) -> &[ResourceGroup] {
        self.status.quota_in_force(&self.spec.resource_groups)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FlavorSpec {
    #[serde(deserialize_with = "or_default")]
    pub node_labels: Labels,
    pub node_taints: Vec<Taint>,
    #[serde(deserialize_with = "or_default")]
    pub tolerations: Vec<Toleration>,
    pub topology_name: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AdmissionCheckSpec {
    pub controller_name: String,
}

impl AdmissionCheck {
    pub(crate) fn is_multikueue(&self) -> bool {
        self.spec.controller_name == "kueue.x-k8s.io/multikueue"
    }

    /// Whether it asks an autoscaler for a Workload's nodes.
    pub(crate) fn is_provisioning(&self) -> bool {
        self.spec.controller_name == "kueue.x-k8s.io/provisioning-request"
    }
}

/// A WorkloadPriorityClass, or a pod's PriorityClass.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PriorityClass {
    pub value: i64,
    pub(crate) global_default: bool,
}

/// Whether this value of [`MANAGED_LABEL`] hands a namespace to Kueue.
pub(crate) fn opts_in(managed: Option<&str>) -> bool {
    managed == Some("true")
}

pub type Namespace = Resource;

impl Namespace {
    pub fn is_managed(&self) -> bool {
        opts_in(self.metadata.label(MANAGED_LABEL))
    }
}
