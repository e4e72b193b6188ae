//! What we keep of ResourceFlavors, ClusterQueues and LocalQueues.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{
    facts::{Metadata, Name, Object, Skip},
    files::parse_object,
    table::Fact,
};
use crate::api::{
    fields::{Ownership, Step, dotted},
    names::{ADOPT_ANNOTATION, MANAGED_BY_LABEL, ORIGINS_ANNOTATION, STEWARD},
    quantity::Quantity,
    queue::{ResourceGroup, Toleration},
};

/// What the adopt annotation is set to once we have acted on it.
pub const ADOPTED: &str = "done";
pub const RESOURCE_GROUPS: &str = "spec.resourceGroups";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Adoption {
    None,
    Offered,
    Done,
}

impl Adoption {
    pub fn of(annotations: &BTreeMap<String, String>) -> Self {
        match annotations.get(ADOPT_ANNOTATION).map(String::as_str) {
            Some("true") => Self::Offered,
            Some(ADOPTED) => Self::Done,
            _ => Self::None,
        }
    }
}

/// How an object stands to us.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    /// It has our label. A copy of one of our objects has that too.
    pub labelled: bool,
    /// We put the label there: we created or adopted it.
    pub ours: bool,
    pub ownership_recorded: bool,
    pub adoption: Adoption,
}

impl Claim {
    fn of(metadata: &Metadata) -> Self {
        let label = [Step::Field("metadata"), Step::Field("labels"), Step::Field(MANAGED_BY_LABEL)];
        let labelled = metadata.label(MANAGED_BY_LABEL) == Some(STEWARD);
        Self {
            labelled,
            ours: labelled && metadata.managed_fields.ours(&label),
            ownership_recorded: metadata.managed_fields.is_recorded(),
            adoption: Adoption::of(&metadata.annotations),
        }
    }

    /// Enough to create no second one, though not enough to change it.
    pub fn seems_ours(self) -> bool {
        self.ours || (self.labelled && !self.ownership_recorded)
    }
}

/// The `managed-by` label of an object that is offered for adoption, which adopting it overwrites.
fn former_manager(metadata: &Metadata) -> Option<Name> {
    let offered = Adoption::of(&metadata.annotations) == Adoption::Offered;
    metadata.label(MANAGED_BY_LABEL).filter(|_| offered).map(Name::from_ref)
}

/// Whose an atomic field is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Holder {
    Us,
    /// Someone has applied the same value as we did, so a change conflicts.
    Shared(String),
    Other(String),
    Nobody,
}

impl Holder {
    pub fn of(ownership: &Ownership, path: &str) -> Self {
        let path = dotted(path);
        match (ownership.ours(&path), ownership.others(&path)) {
            (true, None) => Self::Us,
            (true, Some(others)) => Self::Shared(others),
            (false, Some(others)) => Self::Other(others),
            (false, None) => Self::Nobody,
        }
    }

    /// Adopting a value that was right already leaves its first writer a co-owner.
    pub fn is_us(&self, adoption: Adoption) -> bool {
        matches!((self, adoption), (Self::Us, _) | (Self::Shared(_), Adoption::Done))
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Us => STEWARD,
            Self::Shared(others) | Self::Other(others) => others,
            Self::Nobody => "someone else",
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct Flavor {
    pub claim: Claim,
    pub tolerations: Vec<Toleration>,
    pub tolerations_holder: Holder,
    pub has_node_labels: bool,
    pub(crate) topology: Option<String>,
    pub(crate) former_manager: Option<Name>,
}

impl Fact for Flavor {
    fn read(json: &RawValue) -> Result<Self, String> {
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Spec {
            tolerations: Option<Vec<Toleration>>,
            node_labels: Option<BTreeMap<String, Skip>>,
            topology_name: Option<String>,
        }
        let Object::<Metadata, Spec> { metadata, spec, .. } = parse_object(json)?;
        Ok(Self {
            claim: Claim::of(&metadata),
            former_manager: former_manager(&metadata),
            tolerations: spec.tolerations.unwrap_or_default(),
            tolerations_holder: Holder::of(&metadata.managed_fields, "spec.tolerations"),
            topology: spec.topology_name,
            has_node_labels: spec.node_labels.is_some_and(|labels| !labels.is_empty()),
        })
    }
}

#[derive(Debug, PartialEq)]
pub struct ClusterQueue {
    pub claim: Claim,
    pub groups: Vec<ResourceGroup>,
    pub groups_holder: Holder,
    pub has_selector: bool,
    pub selector_holder: Holder,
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
    fn of(metadata: &Metadata) -> Self {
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
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Spec {
            resource_groups: Option<Vec<ResourceGroup>>,
            namespace_selector: Option<Skip>,
        }
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Status {
            flavors_usage: Option<Vec<FlavorUsage>>,
            flavors_reservation: Option<Vec<FlavorUsage>>,
        }
        #[derive(Deserialize)]
        struct FlavorUsage {
            resources: Option<Vec<Usage>>,
        }
        #[derive(Deserialize)]
        struct Usage {
            name: String,
            total: Option<Quantity>,
        }
        let Object::<Metadata, Spec, Status> { metadata, spec, status } = parse_object(json)?;
        let flavors = status.flavors_usage.into_iter().chain(status.flavors_reservation).flatten();
        let usage = flavors.flat_map(|flavor| flavor.resources).flatten();
        let held = usage.filter(|usage| usage.total.is_some_and(Quantity::is_positive));
        Ok(Self {
            claim: Claim::of(&metadata),
            former_manager: former_manager(&metadata),
            groups: spec.resource_groups.unwrap_or_default(),
            groups_holder: Holder::of(&metadata.managed_fields, RESOURCE_GROUPS),
            has_selector: spec.namespace_selector.is_some(),
            selector_holder: Holder::of(&metadata.managed_fields, "spec.namespaceSelector"),
            origins: QuotaOrigins::of(&metadata),
            in_use: held.map(|usage| usage.name).collect(),
        })
    }
}

#[derive(Debug, PartialEq)]
pub struct LocalQueue {
    pub claim: Claim,
    pub cluster_queue: Name,
    pub(crate) former_manager: Option<Name>,
}

impl Fact for LocalQueue {
    fn read(json: &RawValue) -> Result<Self, String> {
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Spec {
            cluster_queue: Option<Name>,
        }
        let Object::<Metadata, Spec> { metadata, spec, .. } = parse_object(json)?;
        Ok(Self {
            claim: Claim::of(&metadata),
            former_manager: former_manager(&metadata),
            cluster_queue: spec.cluster_queue.unwrap_or_default(),
        })
    }
}
