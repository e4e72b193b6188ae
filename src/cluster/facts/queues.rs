//! What we keep of Kueue's flavors, queues, cohorts, topologies and priority classes.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Serialize;
use serde_json::value::RawValue;

use super::{
    ownership::{FieldOwner, ManagedBy, RESOURCE_GROUPS, former_manager},
    quota_origins::QuotaOrigins,
};
use crate::{
    api::pool::{POOL_ANNOTATION, PoolTraits},
    k8s::{
        json::parse_object,
        managed_fields::Ownership,
        meta::{Labels, Name, Resource, Unread},
        taint::{Taint, Toleration},
    },
    kueue::{
        queues::{self, StopPolicy},
        resource_groups::ResourceGroup,
    },
    store::Fact,
};

pub(crate) const RECLAIM_WITHIN_COHORT: &str = "spec.preemption.reclaimWithinCohort";
pub(crate) const WITHIN_CLUSTER_QUEUE: &str = "spec.preemption.withinClusterQueue";
pub(crate) const WHEN_CAN_BORROW: &str = "spec.flavorFungibility.whenCanBorrow";
pub(crate) const PREFERENCE: &str = "spec.flavorFungibility.preference";
pub(crate) const WEIGHT: &str = "spec.fairSharing.weight";
pub(crate) const ADMISSION_MODE: &str = "spec.admissionScope.admissionMode";

#[derive(Debug, PartialEq)]
pub struct Flavor {
    pub claim: ManagedBy,
    pub tolerations: Vec<Toleration>,
    pub tolerations_holder: FieldOwner,
    pub(crate) node_labels: Labels,
    pub(crate) node_labels_holder: FieldOwner,
    pub(crate) node_taints: Vec<Taint>,
    pub(crate) node_taints_holder: FieldOwner,
    pub(crate) topology: Option<String>,
    pub(crate) traits: Option<Box<PoolTraits>>,
    pub(crate) former_manager: Option<Name>,
}

impl Fact for Flavor {
    fn read(json: &RawValue) -> Result<Self, String> {
        let queues::Flavor { metadata, spec, .. } = parse_object(json)?;
        Ok(Self {
            claim: ManagedBy::of(&metadata),
            former_manager: former_manager(&metadata),
            tolerations: spec.tolerations,
            tolerations_holder: FieldOwner::of(&metadata.managed_fields, "spec.tolerations"),
            topology: spec.topology_name,
            traits: metadata
                .annotation(POOL_ANNOTATION)
                .and_then(|text| serde_json::from_str(text).ok()),
            node_labels: spec.node_labels,
            node_labels_holder: FieldOwner::of(&metadata.managed_fields, "spec.nodeLabels"),
            node_taints: spec.node_taints,
            node_taints_holder: FieldOwner::of(&metadata.managed_fields, "spec.nodeTaints"),
        })
    }
}

#[derive(Debug, PartialEq)]
pub struct ClusterQueue {
    pub claim: ManagedBy,
    pub groups: Vec<ResourceGroup>,
    pub groups_holder: FieldOwner,
    pub has_selector: bool,
    pub selector_holder: FieldOwner,
    /// The resources of which workloads hold any. How much is left out, since it changes constantly.
    pub in_use: BTreeSet<String>,
    pub(crate) flavors_in_use: BTreeSet<Name>,
    pub(crate) has_pending_work: bool,
    pub(crate) origins: QuotaOrigins,
    pub(crate) selector: NamespaceSelector,
    pub(crate) policies: Policies<Policy>,
    pub(crate) checks: BTreeSet<String>,
    /// The flavors that its admission checks name.
    pub(crate) checked_flavors: BTreeSet<String>,
    /// Its stop policy evicts the running work of every LocalQueue that points to it.
    pub(crate) drains: bool,
    /// It has a `borrowWithinCohort` policy.
    pub(crate) preempts_to_borrow: bool,
    /// Its `whenCanPreempt` lets it have a `preference`.
    pub(crate) tries_next_flavor_to_preempt: bool,
    pub(crate) former_manager: Option<Name>,
}

/// One value for each field of a ClusterQueue that `sharing` and `priorities` set.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Policies<T> {
    pub(crate) cohort: T,
    pub(crate) reclaim_within_cohort: T,
    pub(crate) within_cluster_queue: T,
    pub(crate) when_can_borrow: T,
    pub(crate) preference: T,
    pub(crate) weight: T,
    pub(crate) admission_mode: T,
}

/// A field as it is. An absent one is empty.
#[derive(Debug, PartialEq)]
pub(crate) struct Policy {
    pub value: Name,
    pub owner: FieldOwner,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NamespaceSelector {
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub(crate) match_labels: Labels,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Requirement {
    key: String,
    operator: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    values: Option<Vec<String>>,
}

impl From<LabelSelector> for NamespaceSelector {
    fn from(LabelSelector { match_labels, match_expressions }: LabelSelector) -> Self {
        let rules = match_expressions.into_iter().flatten();
        let rules = rules.map(|rule| Requirement {
            key: rule.key,
            operator: rule.operator,
            values: rule.values,
        });
        Self { match_labels: match_labels.unwrap_or_default(), match_expressions: rules.collect() }
    }
}

impl ClusterQueue {
    /// Whether its quota is ours to keep.
    pub fn is_kept_by_us(&self) -> bool {
        self.groups_holder.is_us(self.claim.adoption)
    }
}

impl Fact for ClusterQueue {
    fn read(json: &RawValue) -> Result<Self, String> {
        let queue: queues::ClusterQueue = parse_object(json)?;
        let owner = |path| FieldOwner::of(&queue.metadata.managed_fields, path);
        let policy =
            |value: &str, path| Policy { value: Name::from_ref(value), owner: owner(path) };
        // Each manager's fields are recorded in the spelling of the API through which it wrote.
        let cohort = match owner("spec.cohortName") {
            FieldOwner::Nobody => "spec.cohort",
            _ => "spec.cohortName",
        };
        let (preemption, fungibility) = (&queue.spec.preemption, &queue.spec.flavor_fungibility);
        let weight = queue.spec.fair_sharing.weight.map(|weight| weight.to_string());
        let policies = Policies {
            cohort: policy(queue.cohort().unwrap_or_default(), cohort),
            reclaim_within_cohort: policy(&preemption.reclaim_within_cohort, RECLAIM_WITHIN_COHORT),
            within_cluster_queue: policy(&preemption.within_cluster_queue, WITHIN_CLUSTER_QUEUE),
            when_can_borrow: policy(&fungibility.when_can_borrow, WHEN_CAN_BORROW),
            preference: policy(&fungibility.preference, PREFERENCE),
            weight: policy(&weight.unwrap_or_default(), WEIGHT),
            admission_mode: policy(&queue.spec.admission_scope.admission_mode, ADMISSION_MODE),
        };
        let tries_next_flavor_to_preempt =
            ["", "TryNextFlavor"].contains(&&*fungibility.when_can_preempt);
        let (groups_holder, selector_holder) =
            (owner(RESOURCE_GROUPS), owner("spec.namespaceSelector"));
        let checks = queue.checks().map(str::to_owned).collect();
        let checked_flavors = queue.checked_flavors().cloned().collect();
        let queues::ClusterQueue { metadata, spec, status } = queue;
        let flavors = status.flavors_usage.into_iter().chain(status.flavors_reservation);
        let (mut in_use, mut flavors_in_use) = (BTreeSet::new(), BTreeSet::new());
        for flavor in flavors {
            for usage in flavor.resources.into_iter().filter(|usage| usage.total.is_positive()) {
                in_use.insert(usage.name);
                flavors_in_use.insert(Name::from_ref(&flavor.name));
            }
        }
        Ok(Self {
            claim: ManagedBy::of(&metadata),
            former_manager: former_manager(&metadata),
            groups: spec.resource_groups,
            groups_holder,
            has_selector: spec.namespace_selector.is_some(),
            selector: spec.namespace_selector.unwrap_or_default().into(),
            selector_holder,
            origins: QuotaOrigins::of(&metadata),
            in_use,
            flavors_in_use,
            has_pending_work: status.pending_workloads > 0,
            tries_next_flavor_to_preempt,
            policies,
            checks,
            checked_flavors,
            preempts_to_borrow: !["", "Never"]
                .contains(&&*spec.preemption.borrow_within_cohort.policy),
            drains: spec.stop_policy == StopPolicy::HoldAndDrain,
        })
    }
}

#[derive(Debug, PartialEq)]
pub struct Cohort {
    pub(crate) claim: ManagedBy,
    pub(crate) parent: Policy,
    pub(crate) groups: Vec<ResourceGroup>,
    pub(crate) groups_holder: FieldOwner,
    pub(crate) weight: Policy,
    pub(crate) former_manager: Option<Name>,
}

impl Fact for Cohort {
    fn read(json: &RawValue) -> Result<Self, String> {
        let Resource::<queues::CohortSpec, Unread, Ownership> { metadata, spec, .. } =
            parse_object(json)?;
        let owner = |path| FieldOwner::of(&metadata.managed_fields, path);
        let weight = spec.fair_sharing.weight.map(|weight| weight.to_string());
        Ok(Self {
            claim: ManagedBy::of(&metadata),
            parent: Policy { value: Name::new(spec.parent_name), owner: owner("spec.parentName") },
            groups: spec.resource_groups,
            groups_holder: owner(RESOURCE_GROUPS),
            weight: Policy { value: Name::new(weight.unwrap_or_default()), owner: owner(WEIGHT) },
            former_manager: former_manager(&metadata),
        })
    }
}

#[derive(Debug, PartialEq)]
pub struct LocalQueue {
    pub claim: ManagedBy,
    pub cluster_queue: Name,
    /// It has a stop policy, which a replacement would not.
    pub(crate) stopped: bool,
    pub(crate) former_manager: Option<Name>,
}

impl Fact for LocalQueue {
    fn read(json: &RawValue) -> Result<Self, String> {
        let queues::LocalQueue::<Ownership> { metadata, spec, .. } = parse_object(json)?;
        Ok(Self {
            claim: ManagedBy::of(&metadata),
            former_manager: former_manager(&metadata),
            stopped: spec.stop_policy != StopPolicy::None,
            cluster_queue: Name::new(spec.cluster_queue),
        })
    }
}

#[derive(Debug, PartialEq)]
pub struct Topology {
    pub(crate) levels: Vec<String>,
}

impl Fact for Topology {
    fn read(json: &RawValue) -> Result<Self, String> {
        let topology: queues::Topology = parse_object(json)?;
        Ok(Self { levels: topology.levels().map(str::to_owned).collect() })
    }
}

#[derive(Debug, PartialEq)]
pub struct AdmissionCheck {
    /// It sends work to other clusters.
    pub(crate) is_multikueue: bool,
}

impl Fact for AdmissionCheck {
    fn read(json: &RawValue) -> Result<Self, String> {
        let check: queues::AdmissionCheck = parse_object(json)?;
        Ok(Self { is_multikueue: check.is_multikueue() })
    }
}

/// A WorkloadPriorityClass.
#[derive(Debug, PartialEq)]
pub struct PriorityClass {
    pub(crate) claim: ManagedBy,
    pub(crate) value: i64,
    pub(crate) value_holder: FieldOwner,
    pub(crate) former_manager: Option<Name>,
}

impl Fact for PriorityClass {
    fn read(json: &RawValue) -> Result<Self, String> {
        let Resource::<Unread, Unread, Ownership> { metadata, .. } = parse_object(json)?;
        let queues::PriorityClass { value, .. } = parse_object(json)?;
        Ok(Self {
            claim: ManagedBy::of(&metadata),
            value,
            value_holder: FieldOwner::of(&metadata.managed_fields, "value"),
            former_manager: former_manager(&metadata),
        })
    }
}
