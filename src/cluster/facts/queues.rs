//! What we keep of ResourceFlavors, ClusterQueues and LocalQueues.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::ownership::{FieldOwner, ManagedBy, RESOURCE_GROUPS, former_manager};
use crate::{
    api::names::ORIGINS_ANNOTATION,
    cluster::table::Fact,
    k8s::{
        json::parse_object,
        managed_fields::Ownership,
        meta::{Meta, Name},
        quantity::Quantity,
        taint::Toleration,
    },
    kueue::{queues, resource_groups::ResourceGroup},
};

#[derive(Debug, PartialEq)]
pub struct Flavor {
    pub claim: ManagedBy,
    pub tolerations: Vec<Toleration>,
    pub tolerations_holder: FieldOwner,
    pub has_node_labels: bool,
    pub(crate) topology: Option<String>,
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
            has_node_labels: !spec.node_labels.is_empty(),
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
    pub(crate) origins: QuotaOrigins,
    pub(crate) former_manager: Option<Name>,
}

/// What a ClusterQueue's quota does not show of where it came from. It is stored in an annotation,
/// without which nothing leaves the queue and no limit rises.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct QuotaOrigins {
    /// Resources that only `minimumQuota` has ever brought.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) minimum_quota_only: BTreeSet<String>,
    /// Lending limits as their author wrote them, while they are cut to the quota. By flavor and resource.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) lending_limits: BTreeMap<String, BTreeMap<String, Quantity>>,
    /// The quota for `pods` as its author wrote it, while `minimumQuota` raises it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) pods: Option<Quantity>,
}

impl QuotaOrigins {
    fn of(metadata: &Meta<Ownership>) -> Self {
        let annotation = metadata.annotations.get(ORIGINS_ANNOTATION);
        annotation.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    pub(crate) fn annotation(&self) -> Option<String> {
        serde_json::to_string(self).ok().filter(|_| *self != Self::default())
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
        let queues::ClusterQueue { metadata, spec, status } = parse_object(json)?;
        let flavors = status.flavors_usage.into_iter().chain(status.flavors_reservation);
        let held = flavors.flat_map(|flavor| flavor.resources).filter(|it| it.total.is_positive());
        Ok(Self {
            claim: ManagedBy::of(&metadata),
            former_manager: former_manager(&metadata),
            groups: spec.resource_groups,
            groups_holder: FieldOwner::of(&metadata.managed_fields, RESOURCE_GROUPS),
            has_selector: spec.namespace_selector.is_some(),
            selector_holder: FieldOwner::of(&metadata.managed_fields, "spec.namespaceSelector"),
            origins: QuotaOrigins::of(&metadata),
            in_use: held.map(|usage| usage.name).collect(),
        })
    }
}

#[derive(Debug, PartialEq)]
pub struct LocalQueue {
    pub claim: ManagedBy,
    pub cluster_queue: Name,
    pub(crate) former_manager: Option<Name>,
}

impl Fact for LocalQueue {
    fn read(json: &RawValue) -> Result<Self, String> {
        let queues::LocalQueue::<Ownership> { metadata, spec, .. } = parse_object(json)?;
        Ok(Self {
            claim: ManagedBy::of(&metadata),
            former_manager: former_manager(&metadata),
            cluster_queue: Name::new(spec.cluster_queue),
        })
    }
}
