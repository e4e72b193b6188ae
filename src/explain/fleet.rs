//! What each node has, and which pods take it.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use super::{
    devices::{Devices, OnNode},
    graph::Graph,
    memo::Memo,
    node::Node,
    snapshot::Snapshot,
};
use crate::{
    k8s::{meta::Id, quantity::Quantity, selector::NodeConstraints},
    kueue::{job::Object, workload::Workload},
    quota::daemon_sets,
};

/// Each pod takes one of this resource.
pub const PODS: &str = "pods";

/// One resource of one node.
#[derive(Clone, Copy, Default)]
pub struct Stock {
    pub total: Quantity,
    /// What DaemonSets and static pods take.
    pub overhead: Quantity,
    /// What pods take that do not end by themselves.
    pub lasting: Quantity,
    pub used: Quantity,
    pub outside_kueue: Quantity,
}

/// A pod on its node.
pub struct Tenant<'a> {
    pub pod: &'a Object,
    /// Its place in the graph.
    pub index: usize,
    pub workload: Option<&'a Workload>,
    pub lasting: bool,
}

pub struct Host<'a> {
    pub node: &'a Node,
    pub stocks: BTreeMap<&'a str, Stock>,
    pub tenants: Vec<Tenant<'a>>,
}

pub struct Fleet<'a> {
    pub hosts: Vec<Host<'a>>,
    pub devices: Devices<'a>,
    eligible: Memo<Arc<[usize]>>,
}

impl Host<'_> {
    pub fn stock(&self, resource: &str) -> Stock {
        self.stocks.get(resource).copied().unwrap_or_default()
    }

    pub fn is_selected_by(&self, constraints: &NodeConstraints) -> bool {
        constraints.selects(self.node.name(), |key| self.node.label(key))
    }
}

impl<'a> Fleet<'a> {
    pub fn new(snapshot: &'a Snapshot, graph: &Graph<'a>) -> Self {
        let host = |node| Host { node, stocks: BTreeMap::new(), tenants: Vec::new() };
        let hosts = snapshot.nodes.all().map(host).collect();
        let mut fleet = Self { hosts, devices: Devices::new(snapshot), eligible: Memo::default() };
        let places: HashMap<&str, usize> =
            snapshot.nodes.within("").enumerate().map(|(place, (name, _))| (name, place)).collect();
        fleet.count_hardware(&places);
        fleet.count_pods(snapshot, graph, &places);
        fleet.count_daemon_sets(snapshot);
        fleet
    }

    fn count_hardware(&mut self, places: &HashMap<&str, usize>) {
        for Host { node, stocks, .. } in &mut self.hosts {
            let allocatable = &{ *node }.status.allocatable;
            for (resource, &amount) in allocatable.iter().filter(|(_, it)| it.is_positive()) {
                stocks.entry(self.devices.name_of(resource)).or_default().total += amount;
            }
        }
        for &OnNode { node, resource, amount } in &self.devices.supply {
            let Some(&place) = places.get(node) else { continue };
            // A device plugin and a driver on one node describe the same devices.
            let stock = self.hosts[place].stocks.entry(resource).or_default();
            stock.total = stock.total.max(amount);
        }
    }

    fn count_pods(
        &mut self,
        snapshot: &'a Snapshot,
        graph: &Graph<'a>,
        places: &HashMap<&str, usize>,
    ) {
        for (index, node) in graph.nodes.iter().enumerate() {
            let Some((pod, binding)) = node.object.and_then(|it| Some((it, it.binding.as_ref()?)))
            else {
                continue;
            };
            let Some(&place) = places.get(binding.node.as_str()) else { continue };
            let named = binding.workload.as_deref();
            let named =
                named.and_then(|name| snapshot.workloads.get(node.id.namespace, name).found());
            let workload = named.or_else(|| graph.workload_above(index));
            let lasting = pod.metadata.deletion_timestamp.is_none()
                && pod.deadline.is_none()
                && workload.map_or(binding.restarts, |it| graph.never_ends(it));
            let is_overhead =
                pod.metadata.owner().is_some_and(|it| ["DaemonSet", "Node"].contains(&&*it.kind));
            for (resource, amount) in self.taken_by(pod) {
                let Some(stock) = self.hosts[place].stocks.get_mut(resource) else { continue };
                let counted = |counts| if counts { amount } else { Quantity::ZERO };
                stock.used += amount;
                stock.lasting += counted(lasting || is_overhead);
                stock.overhead += counted(is_overhead);
                stock.outside_kueue += counted(workload.is_none() && binding.workload.is_none());
            }
            self.hosts[place].tenants.push(Tenant { pod, index, workload, lasting });
        }
    }

    /// Their pods tell the same, where those were read and have been placed.
    fn count_daemon_sets(&mut self, snapshot: &'a Snapshot) {
        let all: Vec<_> = snapshot.daemon_sets.all().collect();
        for host in &mut self.hosts {
            let node = host.node;
            let label = |key: &str| node.label(key);
            let matching =
                daemon_sets::matching(all.iter().copied(), node.name(), label, &node.spec.taints);
            let overhead = daemon_sets::overhead(&matching, |resource| host.stock(resource).total);
            for (resource, stock) in &mut host.stocks {
                let declared = overhead.get(*resource).copied().unwrap_or_default();
                stock.overhead = stock.overhead.max(declared);
                stock.lasting = stock.lasting.max(declared);
            }
        }
    }

    /// What a pod takes of its node.
    pub fn taken_by(&self, pod: &'a Object) -> BTreeMap<&'a str, Quantity> {
        let Id { namespace, name, .. } = pod.id();
        let mut taken = BTreeMap::from([(PODS, Quantity::units(1))]);
        for claimed in self.devices.claimed.get(&(namespace, name)).into_iter().flatten() {
            *taken.entry(claimed.resource).or_default() += claimed.amount;
        }
        // A request that DRA serves has a claim as well.
        for (resource, &amount) in pod.binding.iter().flat_map(|it| it.requests.iter()) {
            let most = taken.entry(self.devices.name_of(resource)).or_default();
            *most = amount.max(*most);
        }
        taken
    }

    /// Whether any node has the resource.
    pub fn offers(&self, resource: &str) -> bool {
        self.hosts.iter().any(|host| host.stocks.contains_key(resource))
    }

    /// The hosts that a pod selects, whose lasting taints it tolerates, and that have every level.
    pub fn eligible(&self, constraints: &NodeConstraints, levels: &[&str]) -> Arc<[usize]> {
        self.eligible.get_or(&format!("{constraints:?}{levels:?}"), || {
            let takes = |host: &Host<'_>| {
                host.is_selected_by(constraints)
                    && constraints.untolerated(host.node.lasting_taints()).is_none()
                    && levels.iter().all(|level| host.node.label(level).is_some())
            };
            (0..self.hosts.len()).filter(|&place| takes(&self.hosts[place])).collect()
        })
    }
}
