//! The teams' guarantees at one moment, each as an amount of one resource.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;

use super::{capacity::Capacity, flavor_plan::FlavorPlan, layout::Flavor};
use crate::{
    api::{quota::FlavorsBy, sharing},
    k8s::quantity::Quantity,
    quota::shares::{Guarantee, Team},
};

pub struct Guarantees<'a> {
    flavors: &'a FlavorPlan<'a>,
    /// By both names of each flavor: what one of its nodes counts for in a guarantee.
    one_node: BTreeMap<&'a str, Vec<(&'a str, Quantity)>>,
}

impl<'a> Guarantees<'a> {
    pub fn new(capacity: &'a Capacity<'a>, flavors: &'a FlavorPlan<'a>) -> Self {
        let mut guarantees = Self { flavors, one_node: BTreeMap::new() };
        for flavor in flavors.layout.flavors() {
            let node = guarantees.node_of(flavor, capacity);
            guarantees.one_node.insert(&flavor.base_name, node.clone());
            guarantees.one_node.insert(&flavor.name, node);
        }
        guarantees
    }

    fn node_of(&self, flavor: &Flavor, capacity: &'a Capacity<'a>) -> Vec<(&'a str, Quantity)> {
        let FlavorPlan { hardware, coverage, layout, .. } = self.flavors;
        let resources = capacity
            .by_resource
            .keys()
            .filter(|resource| capacity.row(&flavor.name, resource).is_some());
        let sizes = resources
            .map(|&resource| (resource, hardware.node_size(&flavor.capacity.sets, resource)));
        let mut node: Vec<_> = sizes.filter(|(_, size)| size.is_positive()).collect();
        let is_accelerator =
            |(resource, _): &(&str, Quantity)| coverage.vendors.contains_key(*resource);
        // The rest of an accelerator pool goes with its devices.
        if layout.by == FlavorsBy::Pool && node.iter().any(is_accelerator) {
            node.retain(is_accelerator);
        }
        node
    }

    /// Whether nothing tells what a node of the guarantee's flavor has.
    pub fn is_of_unknown_nodes(&self, guarantee: &sharing::Guarantee) -> bool {
        guarantee.nodes.is_some_and(|nodes| nodes > 0) && self.node_in(guarantee).is_empty()
    }

    fn node_in(&self, guarantee: &sharing::Guarantee) -> &[(&'a str, Quantity)] {
        guarantee
            .flavor
            .as_deref()
            .and_then(|name| self.one_node.get(name))
            .map_or(&[], Vec::as_slice)
    }

    pub fn of(&self, team: &'a sharing::Team, time: Timestamp) -> Team<'a> {
        let mut guarantees = Vec::new();
        for guarantee in team.guarantees_at(time) {
            let flavor = guarantee.flavor.as_deref();
            let stated = guarantee.resource.as_deref().zip(guarantee.amount);
            let of_nodes = guarantee.nodes.into_iter().flat_map(|nodes| {
                self.node_in(guarantee)
                    .iter()
                    .map(move |&(resource, size)| (resource, size.times(nodes.into())))
            });
            guarantees.extend(
                stated.into_iter().chain(of_nodes).map(|(resource, amount)| Guarantee {
                    resource,
                    flavor,
                    amount,
                }),
            );
        }
        Team { name: &team.name, share: team.share, guarantees }
    }
}
