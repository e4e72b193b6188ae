//! A flavor as one ClusterQueue sees it.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{NodeSelectorRequirement, NodeSelectorTerm};
use serde::Deserialize;

use super::affinity::{require, requirement};
use crate::{
    api::pool::{POOL_ANNOTATION, PoolTraits},
    k8s::{
        meta::{Amounts, Labels, Name, Resource},
        taint::Taint,
    },
    kueue::{flavor_match::unmet, queues::FlavorSpec},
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

impl Flavor {
    pub fn new<Status, Fields>(flavor: &Resource<FlavorSpec, Status, Fields>) -> Self {
        let FlavorSpec { node_labels, node_taints, tolerations, topology_name } = &flavor.spec;
        let taints = node_taints.iter().filter(|taint| !taint.is_tolerated_by(tolerations));
        let traits = flavor.metadata.annotation(POOL_ANNOTATION).map(serde_json::from_str);
        Self {
            labels: node_labels.clone(),
            taints: taints.cloned().collect(),
            has_topology: topology_name.is_some(),
            traits: traits.and_then(Result::ok).unwrap_or_default(),
        }
    }
}

impl From<Resource<FlavorSpec>> for Flavor {
    fn from(flavor: Resource<FlavorSpec>) -> Self {
        Self::new(&flavor)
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
        let is_tested = |key: &str| match keys {
            Keys::OfFlavor => pool.label(key).is_some(),
            Keys::OfGroup => self.has_key(key),
        };
        unmet(&pool.flavor.labels, is_tested, selector, terms).is_none()
    }

    /// The nodes with a pool's labels, less those of each pool that has the same labels and more.
    pub fn nodes_of(&self, pool: &Pool) -> Vec<NodeSelectorRequirement> {
        let own = &pool.flavor.labels;
        let mut rules: Vec<_> =
            own.iter().map(|(key, value)| requirement(key, "In", value)).collect();
        for other in &self.pools {
            if own.iter().all(|(key, value)| other.label(key) == Some(value))
                && let Some((key, value)) =
                    other.flavor.labels.iter().find(|(key, _)| !own.contains_key(*key))
            {
                require(&mut rules, &requirement(key, "NotIn", value));
            }
        }
        rules
    }
}
