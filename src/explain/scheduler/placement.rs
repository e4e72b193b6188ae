//! Whether pods fit on nodes: as the scheduler places them, or Kueue in a topology.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    rc::Rc,
};

use super::{
    nodes::{Conflict, NodeId, Nodes, PODS, Stay},
    pods::Pods,
};
use crate::{
    k8s::{
        meta::{Amounts, Id},
        pod_conflicts::PodTraits,
        quantity::Quantity,
    },
    kueue::workload::Workload,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    /// With nothing on any node but its DaemonSets, and every node in service.
    Empty,
    /// Once the pods that end by themselves have ended.
    Eventually,
    Now,
}

/// What is free on each node at one time.
#[derive(Clone)]
pub struct FreeCapacity<'n, 'a> {
    pub nodes: &'n Nodes<'a>,
    when: When,
    /// By node: what has been placed, less what has been evicted.
    changes: HashMap<NodeId, Amounts>,
    evicted: HashSet<Id<'a>>,
    placed: Vec<(NodeId, Rc<PodTraits>)>,
}

/// A domain of a topology, by its label values from the widest level down.
pub type Domain<'a> = Vec<&'a str>;

/// Pods that are on no node yet, and could land on any.
#[derive(Clone, Default)]
pub struct IncomingPods {
    pub count: i64,
    /// What they request in all.
    total: Amounts,
    have_traits: bool,
}

impl IncomingPods {
    pub fn add(&mut self, pods: &Pods<'_>) {
        self.count = self.count.saturating_add(pods.count);
        self.have_traits |= pods.traits.is_some();
        for (name, each) in &pods.each {
            *self.total.entry(name.clone()).or_default() += each.times(pods.count);
        }
    }
}

impl<'n, 'a> FreeCapacity<'n, 'a> {
    pub fn new(nodes: &'n Nodes<'a>, when: When) -> Self {
        Self { nodes, when, changes: HashMap::new(), evicted: HashSet::new(), placed: Vec::new() }
    }

    /// Whether nothing has been placed or evicted.
    pub fn is_as_read(&self) -> bool {
        self.changes.is_empty()
    }

    pub fn amount(&self, node: NodeId, name: &str) -> Quantity {
        let resource = self.nodes[node].resource(name);
        let taken = match self.when {
            When::Empty => resource.overhead,
            When::Eventually => resource.lasting,
            When::Now => resource.used,
        };
        let change = self.changes.get(&node).and_then(|changes| changes.get(name));
        resource.total.above(taken + change.copied().unwrap_or_default())
    }

    /// The nodes that the pods may use at this time, other pods aside.
    pub fn suitable(&self, pods: &Pods<'a>) -> Vec<NodeId> {
        let ties = pods.ties.iter().map(|(_, constraints)| constraints);
        let constraints = [&pods.constraints].into_iter().chain(ties).cloned().collect();
        let is_open = |&id: &NodeId| {
            let node = self.nodes[id].node;
            match self.when {
                When::Empty => true,
                When::Eventually => !node.is_unavailable(),
                When::Now => {
                    !node.is_unavailable()
                        && pods.constraints.untolerated(&node.spec.taints).is_none()
                }
            }
        };
        self.nodes
            .eligible(constraints, pods.levels().to_vec())
            .iter()
            .copied()
            .filter(is_open)
            .collect()
    }

    /// The pod that keeps these off a node at this time.
    pub fn conflict(&self, node: NodeId, pods: &Pods<'a>) -> Option<Conflict<'a>> {
        let traits = pods.traits.as_ref()?;
        let shortest_stay = match self.when {
            When::Empty => Stay::AsLongAsTheNode,
            When::Eventually => Stay::UntilStopped,
            When::Now => Stay::UntilItEnds,
        };
        let is_there = |conflict: &&Conflict<'a>| {
            let workload = conflict.pod.and_then(|(_, workload)| workload);
            conflict.stay >= shortest_stay
                && workload.is_none_or(|workload| !self.evicted.contains(&workload.id()))
        };
        let bound = self
            .nodes
            .conflicts(traits)
            .get(&node)
            .and_then(|all| all.iter().find(is_there).copied());
        bound.or_else(|| {
            self.placed.iter().find_map(|(other_node, other)| {
                let label = |id: NodeId, key| self.nodes[id].node.label(key);
                let port = traits.port_among(&*other.host_ports).filter(|_| *other_node == node);
                let is_near =
                    |key| label(node, key).is_some() && label(node, key) == label(*other_node, key);
                (port.is_some() || traits.keys_apart_from(other).any(is_near)).then_some(Conflict {
                    port,
                    pod: None,
                    stay: Stay::UntilItEnds,
                })
            })
        })
    }

    /// How many of the pods fit on a node.
    pub fn slots(&self, node: NodeId, pods: &Pods<'a>) -> i64 {
        self.slots_beside(node, pods, &IncomingPods::default())
    }

    fn slots_beside(&self, node: NodeId, pods: &Pods<'a>, others: &IncomingPods) -> i64 {
        if self.conflict(node, pods).is_some() {
            return 0;
        }
        let by_resource = pods.each.iter().map(|(name, &each)| {
            self.amount(node, name)
                .above(others.total.get(name).copied().unwrap_or_default())
                .count_of(each)
        });
        let is_limited = self.nodes[node].resources.contains_key(PODS);
        let by_count = is_limited.then(|| self.amount(node, PODS).count_of(Quantity::units(1)));
        let most = if pods.conflict_with_each_other() { 1 } else { i32::MAX.into() };
        by_resource.chain(by_count).fold(most, i64::min)
    }

    fn domain(&self, node: NodeId, pods: &Pods<'a>, level: Option<&'a str>) -> Domain<'a> {
        let Some(level) = level else { return Vec::new() };
        let wider = pods.levels().iter().copied().take_while(|key| *key != level);
        let node = self.nodes[node].node;
        wider.chain([level]).map(|key| node.label(key).unwrap_or_default()).collect()
    }

    /// How many of the pods each domain of their required level holds. With none, there is one.
    pub fn by_domain(&self, pods: &Pods<'a>) -> BTreeMap<Domain<'a>, i64> {
        self.by_domain_beside(pods, &IncomingPods::default())
    }

    fn by_domain_beside(
        &self,
        pods: &Pods<'a>,
        others: &IncomingPods,
    ) -> BTreeMap<Domain<'a>, i64> {
        let required = pods.topology.as_ref().and_then(|topology| topology.required);
        let (level, size) = pods.topology.as_ref().and_then(|topology| topology.slices).unzip();
        let mut by_slice: BTreeMap<_, i64> = BTreeMap::new();
        for node in self.suitable(pods) {
            let key = (self.domain(node, pods, required), self.domain(node, pods, level));
            *by_slice.entry(key).or_default() += self.slots_beside(node, pods, others);
        }
        let mut domains = BTreeMap::new();
        for ((domain, _), slots) in by_slice {
            *domains.entry(domain).or_default() += slots - slots % size.unwrap_or(1);
        }
        domains
    }

    /// The most of the pods that fit at once.
    pub fn most(&self, pods: &Pods<'a>) -> i64 {
        self.by_domain(pods).into_values().max().unwrap_or(0)
    }

    /// Whether `count` of the pods fit at once.
    pub fn holds(&self, pods: &Pods<'a>, count: i64) -> bool {
        if pods.are_grouped() {
            return self.most(pods) >= count;
        }
        let mut slots = 0;
        count == 0
            || self.suitable(pods).into_iter().any(|node| {
                slots += self.slots(node, pods);
                slots >= count
            })
    }

    /// Whether `count` of the pods fit wherever the `others` land. That is sure if they fit with
    /// all the others on every node, or with each of the others closing one of the best nodes.
    pub fn holds_despite(&self, pods: &Pods<'a>, count: i64, others: &IncomingPods) -> bool {
        let may_conflict = others.have_traits && pods.traits.is_some();
        if !may_conflict
            && self.by_domain_beside(pods, others).into_values().any(|slots| slots >= count)
        {
            return true;
        }
        let mut slots: Vec<_> = if pods.are_grouped() {
            self.by_domain(pods)
                .into_values()
                .map(|slots| if slots >= count { count } else { 0 })
                .collect()
        } else {
            self.suitable(pods).into_iter().map(|node| self.slots(node, pods)).collect()
        };
        slots.sort_unstable();
        slots.into_iter().rev().skip(others.count.try_into().unwrap_or(usize::MAX)).sum::<i64>()
            >= count
    }

    /// Takes room for all of the pods, if they fit.
    pub fn place(&mut self, pods: &Pods<'a>) -> bool {
        let domains = self.by_domain(pods).into_iter().filter(|(_, slots)| *slots >= pods.count);
        let Some((tightest, _)) = domains.min_by_key(|(_, slots)| *slots) else {
            return pods.count == 0;
        };
        let required = pods.topology.as_ref().and_then(|topology| topology.required);
        let mut left = pods.count;
        for node in self.suitable(pods) {
            let count = self.slots(node, pods).min(left);
            if count > 0 && self.domain(node, pods, required) == tightest {
                let each = pods.each.iter().map(|(name, amount)| (name.as_str(), *amount));
                self.change(node, each.chain([(PODS, Quantity::units(1))]), count);
                self.placed.extend(pods.traits.clone().map(|traits| (node, traits)));
                left -= count;
            }
        }
        true
    }

    /// Gives back what the pods of these Workloads take.
    pub fn evict(&mut self, workloads: impl IntoIterator<Item = &'a Workload>) {
        let nodes = self.nodes;
        for workload in workloads {
            if self.evicted.insert(workload.id()) {
                for &(node, pod) in nodes.pods_of(workload) {
                    self.change(node, nodes.taken_by(pod).into_iter(), -1);
                }
            }
        }
    }

    fn change<'r>(
        &mut self,
        node: NodeId,
        each: impl Iterator<Item = (&'r str, Quantity)>,
        times: i64,
    ) {
        let changes = self.changes.entry(node).or_default();
        for (name, amount) in each {
            *changes.entry(name.to_owned()).or_default() += amount.times(times);
        }
    }

    /// Whether Kueue could choose a node in the topology on which the scheduler refuses the pods.
    pub fn may_pin_wrongly(&self, pods: &Pods<'a>) -> bool {
        if !pods.levels().contains(&crate::k8s::node::HOSTNAME_LABEL)
            || (pods.ties.is_empty() && pods.traits.is_none())
        {
            return false;
        }
        let (seen, usable) = (pods.as_kueue_sees(), self.suitable(pods));
        self.suitable(&seen).into_iter().any(|node| {
            let slots =
                if usable.binary_search(&node).is_ok() { self.slots(node, pods) } else { 0 };
            slots < self.slots(node, &seen).min(pods.count)
        })
    }
}
