//! What each node has, and which pods take it.

use std::{
    collections::{BTreeMap, HashMap},
    rc::Rc,
};

use super::devices::{Devices, OnNode};
use crate::{
    explain::{graph::Graph, memo::Memo, node::Node, snapshot::Snapshot},
    k8s::{
        meta::Id,
        pod_conflicts::{HostPort, PodTraits},
        quantity::Quantity,
        selector::NodeConstraints,
    },
    kueue::{
        job::{Binding, Object},
        workload::{Stage, Workload},
    },
    quota::daemon_sets,
};

/// Each pod takes one of this resource.
pub const PODS: &str = "pods";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(usize);

/// It cannot be printed, so that only `present` decides who is told a node's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NodeName<'a>(pub &'a str);

/// How long a pod stays on its node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stay {
    UntilItEnds,
    /// It does not end by itself.
    UntilStopped,
    /// A DaemonSet's pod, or a static one.
    AsLongAsTheNode,
}

/// One resource of one node.
#[derive(Clone, Copy, Default)]
pub struct NodeResource {
    pub total: Quantity,
    /// What DaemonSets and static pods take.
    pub overhead: Quantity,
    /// The same, and what other pods take that do not end by themselves.
    pub lasting: Quantity,
    pub used: Quantity,
    pub outside_kueue: Quantity,
}

pub struct BoundPod<'a> {
    pub pod: &'a Object,
    pub binding: &'a Binding,
    /// Its place in the graph of owners.
    pub index: usize,
    pub workload: Option<&'a Workload>,
    pub stay: Stay,
}

pub struct NodeInfo<'a> {
    pub node: &'a Node,
    pub resources: BTreeMap<&'a str, NodeResource>,
    pub pods: Vec<BoundPod<'a>>,
    /// The host ports of the DaemonSets that run here.
    pub daemon_ports: Vec<&'a HostPort>,
}

/// A pod that keeps another off a node.
#[derive(Clone, Copy, Debug)]
pub struct Conflict<'a> {
    /// Nothing for anti-affinity.
    pub port: Option<i32>,
    /// Nothing for a DaemonSet whose pods were not read.
    pub pod: Option<(usize, Option<&'a Workload>)>,
    pub stay: Stay,
}

pub type Conflicts<'a> = HashMap<NodeId, Vec<Conflict<'a>>>;
/// What pods ask of a node, and the topology levels whose labels it must have.
type NodeChoice<'a> = (Vec<NodeConstraints>, Vec<&'a str>);

pub struct Nodes<'a> {
    infos: Vec<NodeInfo<'a>>,
    by_name: HashMap<&'a str, NodeId>,
    by_workload: HashMap<Id<'a>, Vec<(NodeId, &'a Object)>>,
    /// Those of bound pods that have required anti-affinity.
    pub repelling: Vec<&'a PodTraits>,
    pub devices: Devices<'a>,
    eligible: Memo<NodeChoice<'a>, Rc<[NodeId]>>,
    conflicts: Memo<Rc<PodTraits>, Rc<Conflicts<'a>>>,
}

impl<'a> NodeInfo<'a> {
    pub fn name(&self) -> NodeName<'a> {
        NodeName(self.node.name())
    }

    pub fn resource(&self, name: &str) -> NodeResource {
        self.resources.get(name).copied().unwrap_or_default()
    }

    pub fn is_selected_by(&self, constraints: &NodeConstraints) -> bool {
        constraints.selects(self.node.name(), |key| self.node.label(key))
    }
}

impl<'a> std::ops::Index<NodeId> for Nodes<'a> {
    type Output = NodeInfo<'a>;

    fn index(&self, id: NodeId) -> &NodeInfo<'a> {
        &self.infos[id.0]
    }
}

impl<'a> Nodes<'a> {
    pub fn new(snapshot: &'a Snapshot, graph: &Graph<'a>) -> Self {
        let info = |node| NodeInfo {
            node,
            resources: BTreeMap::new(),
            pods: Vec::new(),
            daemon_ports: Vec::new(),
        };
        let names =
            snapshot.nodes.within("").enumerate().map(|(place, (name, _))| (name, NodeId(place)));
        let mut nodes = Self {
            infos: snapshot.nodes.all().map(info).collect(),
            by_name: names.collect(),
            by_workload: HashMap::new(),
            repelling: Vec::new(),
            devices: Devices::new(snapshot),
            eligible: Memo::default(),
            conflicts: Memo::default(),
        };
        nodes.count_hardware();
        nodes.count_pods(snapshot, graph);
        nodes.count_daemon_sets(snapshot);
        nodes
    }

    fn count_hardware(&mut self) {
        for NodeInfo { node, resources, .. } in &mut self.infos {
            let allocatable = &{ *node }.status.allocatable;
            for (name, &amount) in allocatable.iter().filter(|(_, amount)| amount.is_positive()) {
                resources.entry(self.devices.name_of(name)).or_default().total += amount;
            }
        }
        for &OnNode { node, resource, amount } in &self.devices.supply {
            let Some(id) = self.by_name.get(node) else { continue };
            // A device plugin and a driver on one node describe the same devices.
            let counted = self.infos[id.0].resources.entry(resource).or_default();
            counted.total = counted.total.max(amount);
        }
    }

    fn count_pods(&mut self, snapshot: &'a Snapshot, graph: &Graph<'a>) {
        for (index, entry) in graph.nodes.iter().enumerate() {
            let Some(pod) = entry.object else { continue };
            let Some(binding) = &pod.binding else { continue };
            let Some(&id) = self.by_name.get(binding.node.as_str()) else { continue };
            let named = binding
                .workload
                .as_deref()
                .map(|name| snapshot.workloads.get(entry.id.namespace, name));
            // A pod can outlive its Workload, and is then in no quota.
            let may_have_unseen_workload = named.as_ref().is_some_and(|named| named.is_unknown());
            let workload = named
                .and_then(|named| named.found())
                .filter(|named| named.stage() != Stage::Finished);
            let workload = workload.or_else(|| graph.workload_above(index));
            let never_ends = pod.metadata.deletion_timestamp.is_none()
                && pod.deadline.is_none()
                && workload.map_or(binding.restarts, |workload| graph.never_ends(workload));
            let stay = match pod.metadata.owner().map(|owner| owner.kind.as_str()) {
                Some("DaemonSet" | "Node") => Stay::AsLongAsTheNode,
                _ if never_ends => Stay::UntilStopped,
                _ => Stay::UntilItEnds,
            };
            for (name, amount) in self.taken_by(pod) {
                let Some(resource) = self.infos[id.0].resources.get_mut(name) else { continue };
                let counted = |counts| if counts { amount } else { Quantity::ZERO };
                resource.used += amount;
                resource.lasting += counted(stay >= Stay::UntilStopped);
                resource.overhead += counted(stay == Stay::AsLongAsTheNode);
                resource.outside_kueue += counted(workload.is_none() && !may_have_unseen_workload);
            }
            if let Some(workload) = workload {
                self.by_workload.entry(workload.id()).or_default().push((id, pod));
            }
            self.repelling
                .extend((!binding.traits.anti_affinity.is_empty()).then_some(&*binding.traits));
            self.infos[id.0].pods.push(BoundPod { pod, binding, index, workload, stay });
        }
    }

    /// Their pods tell the same, where those were read and have been placed.
    fn count_daemon_sets(&mut self, snapshot: &'a Snapshot) {
        let all: Vec<_> = snapshot.daemon_sets.all().collect();
        for info in &mut self.infos {
            let node = info.node;
            let label = |key: &str| node.label(key);
            let matching =
                daemon_sets::matching(all.iter().copied(), node.name(), label, &node.spec.taints);
            let overhead = daemon_sets::overhead(&matching, |name| info.resource(name).total);
            for (name, resource) in &mut info.resources {
                let declared = overhead.get(*name).copied().unwrap_or_default();
                resource.overhead = resource.overhead.max(declared);
                resource.lasting = resource.lasting.max(declared);
            }
            info.daemon_ports = matching.into_iter().flat_map(|set| &set.host_ports).collect();
        }
    }

    pub fn ids(&self) -> impl Iterator<Item = NodeId> + Clone + use<> {
        (0..self.infos.len()).map(NodeId)
    }

    pub fn all(&self) -> &[NodeInfo<'a>] {
        &self.infos
    }

    pub fn named(&self, name: &str) -> Option<&NodeInfo<'a>> {
        self.by_name.get(name).map(|&id| &self[id])
    }

    pub fn pods_of(&self, workload: &'a Workload) -> &[(NodeId, &'a Object)] {
        self.by_workload.get(&workload.id()).map_or(&[], Vec::as_slice)
    }

    /// What a pod takes of its node.
    pub fn taken_by(&self, pod: &'a Object) -> BTreeMap<&'a str, Quantity> {
        let Id { namespace, name, .. } = pod.id();
        let mut taken = BTreeMap::from([(PODS, Quantity::units(1))]);
        for claimed in self.devices.claimed.get(&(namespace, name)).into_iter().flatten() {
            *taken.entry(claimed.resource).or_default() += claimed.amount;
        }
        // A request that DRA serves has a claim as well.
        for (resource, &amount) in pod.binding.iter().flat_map(|binding| binding.requests.iter()) {
            let most = taken.entry(self.devices.name_of(resource)).or_default();
            *most = amount.max(*most);
        }
        taken
    }

    /// Whether any node has the resource.
    pub fn offer(&self, resource: &str) -> bool {
        self.infos.iter().any(|info| info.resources.contains_key(resource))
    }

    /// The nodes that all of `constraints` select, that have every level, and whose lasting taints
    /// the first tolerates.
    pub fn eligible(
        &self,
        constraints: Vec<NodeConstraints>,
        levels: Vec<&'a str>,
    ) -> Rc<[NodeId]> {
        let key = (constraints, levels);
        self.eligible.get_or(&key, || {
            let (constraints, levels) = &key;
            let takes = |info: &NodeInfo<'_>| {
                constraints.iter().all(|each| info.is_selected_by(each))
                    && constraints
                        .first()
                        .is_none_or(|own| own.untolerated(info.node.lasting_taints()).is_none())
                    && levels.iter().all(|level| info.node.label(level).is_some())
            };
            self.ids().filter(|&id| takes(&self[id])).collect()
        })
    }

    /// For each node, the pods that keep a pod with these traits off it.
    pub fn conflicts(&self, traits: &Rc<PodTraits>) -> Rc<Conflicts<'a>> {
        self.conflicts.get_or(traits, || {
            let (mut conflicts, mut by_domain) = (Conflicts::new(), HashMap::<_, Vec<_>>::new());
            for (id, info) in self.ids().zip(&self.infos) {
                for &BoundPod { binding, index, workload, stay, .. } in &info.pods {
                    let conflict = |port| Conflict { port, pod: Some((index, workload)), stay };
                    if let Some(port) = traits.port_among(&*binding.traits.host_ports) {
                        conflicts.entry(id).or_default().push(conflict(Some(port)));
                    }
                    for key in traits.keys_apart_from(&binding.traits) {
                        let Some(value) = info.node.label(key) else { continue };
                        by_domain.entry((key, value)).or_default().push(conflict(None));
                    }
                }
                if let port @ Some(_) = traits.port_among(info.daemon_ports.iter().copied()) {
                    conflicts.entry(id).or_default().push(Conflict {
                        port,
                        pod: None,
                        stay: Stay::AsLongAsTheNode,
                    });
                }
            }
            let keys: std::collections::BTreeSet<_> =
                by_domain.keys().map(|(key, _)| *key).collect();
            for (id, key) in self.ids().flat_map(|id| keys.iter().map(move |key| (id, *key))) {
                let near = self[id].node.label(key).and_then(|value| by_domain.get(&(key, value)));
                conflicts.entry(id).or_default().extend(near.into_iter().flatten());
            }
            Rc::new(conflicts)
        })
    }
}
