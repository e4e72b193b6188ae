//! A flavor as one ClusterQueue sees it, and Kueue's rule for matching a pod set to it.

use std::sync::Arc;

use k8s_openapi::api::core::v1::NodeSelectorTerm;
use serde::Deserialize;

use super::affinity::on_labels;
use crate::{
    api::pool::{POOL_ANNOTATION, PoolTraits},
    k8s::{
        meta::{Amounts, Labels, Name, Resource},
        selector::satisfies,
        taint::Taint,
    },
    kueue::queues::FlavorSpec,
};

#[derive(Debug, Default, Deserialize)]
#[serde(from = "Resource<FlavorSpec>")]
pub struct Flavor {
    pub labels: Labels,
    /// Its `nodeTaints`, less those that it tolerates itself.
    pub taints: Vec<Taint>,
    pub has_topology: bool,
    pub traits: PoolTraits,
}

impl From<Resource<FlavorSpec>> for Flavor {
    fn from(Resource { metadata, spec, .. }: Resource<FlavorSpec>) -> Self {
        let FlavorSpec { node_labels, mut node_taints, tolerations, topology_name } = spec;
        node_taints.retain(|taint| !taint.is_tolerated_by(&tolerations));
        let traits = metadata.annotation(POOL_ANNOTATION).map(serde_json::from_str);
        Self {
            labels: node_labels,
            taints: node_taints,
            has_topology: topology_name.is_some(),
            traits: traits.and_then(Result::ok).unwrap_or_default(),
        }
    }
}

#[derive(Debug)]
pub struct Pool {
    pub name: Name,
    pub flavor: Arc<Flavor>,
    /// The most that the queue could hold here, with borrowing.
    pub max_quota: Amounts,
}

/// A pod set gets one pool of each resource group from which it requests something.
#[derive(Debug)]
pub struct Group {
    pub resources: Vec<Name>,
    pub pools: Vec<Pool>,
}

/// Which of a pod set's requirements Kueue tests against a flavor.
#[derive(Clone, Copy, Debug)]
pub enum Keys {
    /// Those on a key that the flavor has, from 0.17.6 and 0.18.2.
    OfFlavor,
    /// Those on a key that any flavor of its group has, before. No flavor passes that fails above.
    OfGroup,
}

/// What a pool's nodes say to a pod set's selector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeMatch {
    Some,
    /// It has nodes, and the pod set selects none of them.
    None,
    /// It has no nodes, or they could not be read.
    Unknown,
}

impl Pool {
    pub fn label(&self, key: &str) -> Option<&str> {
        self.flavor.labels.get(key).map(String::as_str)
    }

    pub fn offers(&self, resource: &str) -> bool {
        self.max_quota.get(resource).is_some_and(|amount| amount.is_positive())
    }
}

impl Group {
    pub fn covers(&self, resource: &str) -> bool {
        self.resources.iter().any(|covered| covered.as_str() == resource)
    }

    pub fn has_key(&self, key: &str) -> bool {
        self.pools.iter().any(|pool| pool.label(key).is_some())
    }

    /// Whether Kueue would let this node selector and affinity have `pool`.
    pub fn passes(
        &self,
        pool: &Pool,
        keys: Keys,
        selector: &Labels,
        terms: &[NodeSelectorTerm],
    ) -> bool {
        let is_ignored = |key: &str| match keys {
            Keys::OfFlavor => pool.label(key).is_none(),
            Keys::OfGroup => !self.has_key(key),
        };
        let holds = |term: &NodeSelectorTerm| {
            on_labels(term)
                .iter()
                .all(|rule| is_ignored(&rule.key) || satisfies(pool.label(&rule.key), rule))
        };
        selector.iter().all(|(key, value)| is_ignored(key) || pool.label(key) == Some(value))
            && (terms.is_empty() || terms.iter().any(holds))
    }
}
