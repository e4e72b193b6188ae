//! Which groups of nodes autoscale, and which group each node is in.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use typed_index_collections::TiVec;

use super::index::index_type;
use crate::{
    api::names::KARPENTER_POOL_LABEL,
    cluster::{
        Cluster,
        facts::{
            node::Node,
            node_group::{Bound, MachineGroup, Template},
        },
    },
    k8s::{
        meta::{Key, Labels, Name},
        taint::Taint,
    },
};

index_type!(NodeGroupId);

#[derive(Debug)]
pub struct NodeGroup<'a> {
    pub kind: &'static str,
    pub key: &'a Key,
    pub bound: &'a Bound,
    pub template: &'a Template,
}

impl NodeGroup<'_> {
    pub fn can_grow(&self) -> bool {
        !matches!(self.bound, Bound::Nodes { least, most } if least >= most)
    }

    /// Whether its autoscaler knows that a new node would have these labels.
    pub fn declares(&self, labels: &Labels) -> bool {
        labels.iter().all(|(key, value)| self.template.labels.get(key) == Some(value))
    }
}

/// The groups that autoscale and that make nodes for this cluster.
#[derive(Debug, Default)]
pub struct NodeGroups<'a> {
    pub all: TiVec<NodeGroupId, NodeGroup<'a>>,
    by_machine: HashMap<&'a Key, NodeGroupId>,
    /// Each with its namespace.
    by_cluster_api_set: HashMap<&'a str, Vec<(&'a str, NodeGroupId)>>,
    by_node_pool: HashMap<&'a str, NodeGroupId>,
}

impl<'a> NodeGroups<'a> {
    pub fn find(cluster: &'a Cluster) -> Self {
        let mut groups = Self::default();
        let mut sets = HashMap::default();
        // Without its Machines a MachineSet's live nodes would count twice.
        for (key, set) in cluster.machine_sets.iter().filter(|_| cluster.machines.is_known()) {
            let added = groups.add("MachineSet", key, &set.fact.bound, &set.fact.template);
            sets.extend(added.map(|id| ((key.namespace.as_str(), key.name.as_str()), id)));
        }
        for (key, machine) in cluster.machines.iter() {
            let set = machine.fact.machine_set.as_ref();
            let id = set.and_then(|name| sets.get(&(key.namespace.as_str(), name.as_str())));
            groups.by_machine.extend(id.map(|id| (key, *id)));
        }
        if cluster.cluster_api_sets.is_known() {
            groups.add_cluster_api(cluster);
        }
        for (key, pool) in cluster.node_pools.iter() {
            let added = groups.add("NodePool", key, &pool.fact.bound, &pool.fact.template);
            groups.by_node_pool.extend(added.map(|id| (key.name.as_str(), id)));
        }
        groups
    }

    fn add(
        &mut self,
        kind: &'static str,
        key: &'a Key,
        bound: &'a Bound,
        template: &'a Template,
    ) -> Option<NodeGroupId> {
        if *bound == Bound::Fixed || template.taints.iter().any(Taint::reserves_node) {
            return None;
        }
        Some(self.all.push_and_get_key(NodeGroup { kind, key, bound, template }))
    }

    fn add_cluster_api(&mut self, cluster: &'a Cluster) {
        let (sets, deployments) = (&cluster.cluster_api_sets, &cluster.cluster_api_deployments);
        if sets.iter().chain(deployments.iter()).next().is_none() {
            return;
        }
        let is_here = of_this_cluster(cluster);
        let mut owners = BTreeMap::new();
        for (key, entry) in deployments.iter().filter(|(key, entry)| is_here(key, &entry.fact)) {
            let added = self.add("MachineDeployment", key, &entry.fact.bound, &entry.fact.template);
            owners.extend(added.map(|id| (key, id)));
        }
        // OpenShift mirrors each of its own MachineSets in Cluster API, under the same name.
        let mirrored: BTreeSet<&str> =
            cluster.machine_sets.iter().map(|(key, _)| &*key.name).collect();
        for (key, entry) in sets.iter().filter(|(key, entry)| is_here(key, &entry.fact)) {
            let id = match &entry.fact.deployment {
                Some(name) => owners.get(&Key::new(&key.namespace, name)).copied(),
                None if mirrored.contains(key.name.as_str()) => None,
                None => self.add("MachineSet", key, &entry.fact.bound, &entry.fact.template),
            };
            let named = self.by_cluster_api_set.entry(&key.name).or_default();
            named.extend(id.map(|id| (key.namespace.as_str(), id)));
        }
    }

    /// What shows that nodes come and go by themselves, if anything does.
    pub fn sign_of_autoscaler(&self, cluster: &Cluster) -> Option<String> {
        if let Some(group) = self.all.iter().find(|group| group.can_grow()) {
            return Some(format!("{} {} autoscales", group.kind, group.key));
        }
        if let Some((key, _)) = cluster.autoscaler_status.iter().next() {
            return Some(format!("Cluster Autoscaler keeps the ConfigMap {key}"));
        }
        cluster.nodes.iter().find_map(|(key, node)| {
            let pool = node.label(KARPENTER_POOL_LABEL);
            let is_of_unseen_pool =
                pool.is_some_and(|name| cluster.node_pools.named(name).found().is_none());
            (node.fact.is_scaling_down || is_of_unseen_pool)
                .then(|| format!("an autoscaler has marked the node {key}"))
        })
    }

    pub fn of(&self, node: &Node) -> Option<NodeGroupId> {
        let owner = node.owner.as_deref().filter(|_| !self.all.is_empty())?;
        let by_set = || {
            let mut named =
                self.by_cluster_api_set.get(owner.machine_set.as_ref()?.as_str())?.iter();
            let stated = owner.cluster_namespace.as_ref();
            let (_, group) =
                named.find(|(namespace, _)| stated.is_none_or(|stated| **stated == *namespace))?;
            Some(*group)
        };
        (owner.machine.as_ref().and_then(|key| self.by_machine.get(key).copied()))
            .or_else(by_set)
            .or_else(|| self.by_node_pool.get(owner.node_pool.as_ref()?.as_str()).copied())
    }
}

/// A management cluster holds the groups of other clusters too. A Cluster is another one if no
/// node here is its own, while it has ready nodes or the nodes here belong to another.
fn of_this_cluster(cluster: &Cluster) -> impl Fn(&Key, &MachineGroup) -> bool {
    let id = |key: &Key, group: &MachineGroup| (key.namespace.clone(), group.cluster.clone());
    let owners = cluster.nodes.facts().filter_map(|node| node.owner.as_deref());
    let stated: foldhash::HashSet<_> = owners
        .map(|owner| (&owner.cluster_namespace, &owner.cluster, &owner.machine_set))
        .collect();
    let groups = || cluster.cluster_api_sets.iter().chain(cluster.cluster_api_deployments.iter());
    let (mut here, mut populated) = (BTreeSet::new(), BTreeSet::new());
    for (key, group) in groups().map(|(key, entry)| (key, &entry.fact)) {
        let is = |name: &Option<Name>, other: &str| name.as_ref().map(|name| **name == other);
        let has_a_node = stated.iter().any(|(namespace, name, set)| {
            is(namespace, &key.namespace) != Some(false)
                && is(name, group.cluster.as_deref().unwrap_or_default()).or(is(set, &key.name))
                    == Some(true)
        });
        if has_a_node {
            here.insert(id(key, group));
        }
        if group.has_ready_nodes {
            populated.insert(id(key, group));
        }
    }
    let is_named = stated.iter().any(|(_, name, _)| name.is_some());
    move |key, group| {
        let id = id(key, group);
        here.contains(&id) || !(is_named || populated.contains(&id))
    }
}
