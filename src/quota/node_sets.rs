//! What the nodes offer, summed over sets of nodes that no setting tells apart.

use std::{collections::BTreeMap, ops::AddAssign, ptr};

use foldhash::{HashMap, HashMapExt};
use typed_index_collections::TiVec;

use super::{
    accelerator::Vendor,
    daemon_sets,
    index::index_type,
    node_groups::{NodeGroupId, NodeGroups},
};
use crate::{
    cluster::{Cluster, facts::node::Node},
    k8s::{
        daemon_set::DaemonSet,
        meta::{Amounts, Labels, Name},
        quantity::Quantity,
        taint::Taint,
    },
    store::Entry,
};

/// Kueue counts pods only in a queue that covers them, so covering them sets a cap.
pub const PODS: &str = "pods";

/// The parts of a capacity.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Terms {
    pub allocatable: Quantity,
    pub daemon_sets: Quantity,
    pub unavailable: Quantity,
    pub scalable: Quantity,
    /// The part of `unavailable` that admitted work may hold, for all that is known.
    pub unchecked: Quantity,
}

impl Terms {
    pub fn counted(&self) -> Quantity {
        self.allocatable - self.daemon_sets - self.unavailable + self.scalable
    }

    /// Whether there is any, be it unavailable or yet to come.
    pub fn exists(&self) -> bool {
        self.allocatable.is_positive() || self.scalable.is_positive()
    }
}

impl AddAssign for Terms {
    fn add_assign(&mut self, other: Self) {
        self.allocatable += other.allocatable;
        self.daemon_sets += other.daemon_sets;
        self.unavailable += other.unavailable;
        self.scalable += other.scalable;
        self.unchecked += other.unchecked;
    }
}

index_type!(NodeSetId);

pub type NodeSets<'a> = TiVec<NodeSetId, NodeSet<'a>>;

#[derive(Debug, Default)]
pub struct NodeSet<'a> {
    /// What a flavor may select them by.
    pub labels: Labels,
    pub taints: Vec<&'a Taint>,
    /// None in a set that stands for nodes to come, or for devices without a node.
    pub nodes: Vec<(&'a str, &'a Entry<Node>)>,
    pub terms: Vec<(Name, Terms)>,
    /// In the order of `terms`: the least that any one node has, DaemonSets taken off.
    pub smallest: Vec<Quantity>,
    /// In the same order, the most. Empty for nodes to come.
    pub largest: Vec<Quantity>,
    /// For nodes to come, what each will have, if their group tells.
    pub shape: Amounts,
    pub group: Option<NodeGroupId>,
    /// The vendor whose accelerators its nodes have, or will have once they have started.
    pub vendor: Option<&'static Vendor>,
    /// It holds the devices that belong to no one node.
    pub nodeless: bool,
    /// The label by which its pool is told apart, where its model does not do that.
    pub pool_label: Option<&'static str>,
}

impl NodeSet<'_> {
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    /// The resources that it has any of.
    pub fn offered(&self) -> impl Iterator<Item = &str> {
        self.terms.iter().filter(|(_, terms)| terms.exists()).map(|(name, _)| name.as_str())
    }

    pub fn largest_amounts(&self) -> impl Iterator<Item = (&str, Quantity)> {
        self.terms.iter().zip(&self.largest).map(|((name, _), amount)| (name.as_str(), *amount))
    }

    /// Its devices' slices name a node that is not there.
    pub fn is_orphaned(&self) -> bool {
        self.nodes.is_empty() && self.group.is_none() && !self.nodeless
    }

    pub fn of_devices(amounts: BTreeMap<Name, Quantity>, nodeless: bool) -> Self {
        let terms = |(name, allocatable)| (name, Terms { allocatable, ..Terms::default() });
        Self { terms: amounts.into_iter().map(terms).collect(), nodeless, ..Self::default() }
    }

    /// `offered` is in the order of the set's terms.
    fn count_node(
        &mut self,
        node: &Node,
        offered: &[(&Name, Quantity)],
        overhead: &Overhead<'_>,
        availability: Availability<'_>,
    ) {
        let of_those_that_fit = overhead.unless_all_fit(node, offered);
        for (position, &(resource, allocatable)) in offered.iter().enumerate() {
            let amount_in = |all: &Amounts| all.get(resource.as_str()).copied().unwrap_or_default();
            let daemon_sets =
                of_those_that_fit.as_ref().map_or(overhead.amounts[position], amount_in);
            let left = allocatable - daemon_sets;
            let (unavailable, unchecked) = match availability {
                Availability::Available => (Quantity::ZERO, Quantity::ZERO),
                Availability::OnlyWhatIsHeld(held) => (left.above(amount_in(held)), Quantity::ZERO),
                Availability::Unchecked => (left, left),
            };
            let (_, terms) = &mut self.terms[position];
            *terms +=
                Terms { allocatable, daemon_sets, unavailable, unchecked, ..Terms::default() };
            self.smallest[position] = self.smallest[position].min(left);
            self.largest[position] = self.largest[position].max(left);
        }
    }
}

/// How much of a node counts.
#[derive(Clone, Copy)]
enum Availability<'a> {
    Available,
    /// It is cordoned or not ready, and admitted work holds this much on it.
    OnlyWhatIsHeld(&'a Amounts),
    /// It is cordoned or not ready, and what runs on it is not known.
    Unchecked,
}

/// For each node, what each mapping's devices come to.
pub type Devices<'a> = HashMap<&'a str, Vec<(Name, Quantity)>>;

pub struct Counting<'a, 'b> {
    pub cluster: &'a Cluster,
    pub devices: &'b Devices<'a>,
    /// Empty unless they are subtracted.
    pub daemon_sets: &'b [&'a DaemonSet],
    pub groups: &'b NodeGroups<'a>,
    pub subtract_unavailable: bool,
}

impl<'a> Counting<'a, '_> {
    /// `held_on` says what admitted work holds on an unavailable node, if that is known.
    pub fn node_sets(
        &self,
        mut held_on: impl FnMut(&'a str) -> Option<&'a Amounts>,
    ) -> NodeSets<'a> {
        let by_name: Vec<_> = self
            .daemon_sets
            .iter()
            .filter(|daemon_set| daemon_set.constraints.names_nodes())
            .collect();
        let mut sets: Vec<(NodeSet<'a>, Overhead<'a>)> = Vec::new();
        let mut indexes: HashMap<Vec<usize>, usize> = HashMap::new();
        let (mut signature, mut amounts) = (Vec::new(), Vec::new());
        for (key, entry) in self.cluster.nodes.iter().filter(|(_, node)| !node.fact.reserved) {
            let (name, node) = (key.name.as_str(), &entry.fact);
            self.offered(name, node, &mut amounts);
            let group = self.groups.of(node);
            // Labels, taints and names are interned, so their addresses tell them apart.
            signature.clear();
            signature.extend([
                entry.labels.as_deref().map_or(0, address),
                group.map_or(usize::MAX, usize::from),
            ]);
            signature.extend(self.lasting_taints(node).map(address));
            signature.extend(
                amounts
                    .iter()
                    .flat_map(|(name, amount)| [address(&***name), amount.is_positive().into()]),
            );
            let selects = |daemon_set: &DaemonSet| {
                daemon_set.constraints.selects(name, |key| entry.label(key))
            };
            signature.extend(by_name.iter().map(|daemon_set| usize::from(selects(daemon_set))));
            let index = indexes.get(&signature[..]).copied().unwrap_or_else(|| {
                indexes.insert(signature.clone(), sets.len());
                sets.push(self.first_of_set(name, entry, group, &amounts));
                sets.len() - 1
            });

            let (set, overhead) = &mut sets[index];
            set.nodes.push((name, entry));
            let availability = if self.subtract_unavailable && node.unavailable {
                held_on(name).map_or(Availability::Unchecked, Availability::OnlyWhatIsHeld)
            } else {
                Availability::Available
            };
            set.count_node(node, &amounts, overhead, availability);
        }
        sets.into_iter().map(|(set, _)| set).collect()
    }

    /// Without those that its NodePool says are only there while it starts.
    fn lasting_taints(&self, node: &'a Node) -> impl Iterator<Item = &'a Taint> + use<'a> {
        let pool = node.owner.as_ref().and_then(|owner| owner.node_pool.as_ref());
        let pool = pool.filter(|_| !node.taints.is_empty());
        let pool = pool.and_then(|name| self.cluster.node_pools.named(name).found());
        let passing = pool.map_or(&[][..], |pool| &pool.fact.startup_taints);
        node.taints.iter().map(|taint| &**taint).filter(|taint| !passing.contains(&taint.key))
    }

    fn offered<'s>(&'s self, name: &str, node: &'s Node, amounts: &mut Vec<(&'s Name, Quantity)>) {
        amounts.clear();
        let allocatable = node.allocatable.iter().filter(|(name, _)| name.as_str() != PODS);
        amounts.extend(allocatable.map(|(name, amount)| (name, *amount)));
        for (resource, devices) in self.devices.get(name).into_iter().flatten() {
            // A device plugin and a DRA driver on one node offer the same devices.
            match amounts.iter_mut().find(|(name, _)| *name == resource) {
                Some((_, amount)) => *amount = (*amount).max(*devices),
                None => amounts.push((resource, *devices)),
            }
        }
    }

    fn first_of_set(
        &self,
        name: &str,
        entry: &'a Entry<Node>,
        group: Option<NodeGroupId>,
        amounts: &[(&Name, Quantity)],
    ) -> (NodeSet<'a>, Overhead<'a>) {
        let taints: Vec<&Taint> = self.lasting_taints(&entry.fact).collect();
        let all = self.daemon_sets.iter().copied();
        let matching =
            daemon_sets::matching(all, name, |key| entry.label(key), taints.iter().copied());
        let mut total = daemon_sets::overhead(&matching, |_| Quantity::MAX);
        let overhead = Overhead {
            amounts: amounts
                .iter()
                .map(|(name, _)| total.remove(name.as_str()).unwrap_or_default())
                .collect(),
            asks_for_more: !total.is_empty(),
            matching,
        };
        let set = NodeSet {
            labels: entry.labels.as_deref().cloned().unwrap_or_default(),
            taints,
            terms: amounts.iter().map(|(name, _)| ((*name).clone(), Terms::default())).collect(),
            smallest: vec![Quantity::MAX; amounts.len()],
            largest: vec![Quantity::ZERO; amounts.len()],
            group,
            ..NodeSet::default()
        };
        (set, overhead)
    }
}

/// What the DaemonSets of a set's nodes request, where they all fit.
struct Overhead<'a> {
    matching: Vec<&'a DaemonSet>,
    /// In the order of the set's terms.
    amounts: Vec<Quantity>,
    /// One of them requests a resource that these nodes lack.
    asks_for_more: bool,
}

impl Overhead<'_> {
    fn unless_all_fit(&self, node: &Node, offered: &[(&Name, Quantity)]) -> Option<Amounts> {
        let fit = self.amounts.iter().zip(offered).all(|(asked, (_, offered))| asked <= offered);
        (self.asks_for_more || !fit)
            .then(|| daemon_sets::overhead(&self.matching, |name| node.allocatable_of(name)))
    }
}

fn address<T>(interned: &T) -> usize {
    ptr::from_ref(interned).addr()
}
