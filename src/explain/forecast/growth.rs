//! Whether a node that fits may yet be added.

use super::Forecaster;
use crate::{
    api::names::CLOUD_POOL_LABELS,
    cluster::facts::node_group::{Bound, Template},
    explain::{
        node::Node,
        scheduler::{nodes::Nodes, pods::Pods},
        wanted::Want,
    },
    k8s::{meta::Id, selector::NodeConstraints, taint::Taint},
    kueue::queues::{AdmissionCheck, ClusterQueue},
    quota::node_groups::NodeGroup,
};

/// A node gets the labels of these domains from its platform, whatever its group declares.
const PLATFORM_DOMAINS: [&str; 3] = ["kubernetes.io/", "karpenter.", "amazonaws.com/"];

#[derive(Clone, Copy, Debug)]
pub enum Growth<'a> {
    /// Its queue has a check that asks an autoscaler.
    Provisioning,
    Group(Id<'a>),
    /// The stack's `minimumQuota` names this resource, which no node has.
    MinimumQuota(&'a str),
    /// What the autoscaler has said of the pod.
    ScaleUp(&'a str),
}

impl<'a> Forecaster<'a> {
    pub fn growth(
        &self,
        queue: Option<&ClusterQueue>,
        nodes: &Nodes<'a>,
        pods: &Pods<'a>,
    ) -> Option<Growth<'a>> {
        if self.has_check(queue, AdmissionCheck::is_provisioning) {
            return Some(Growth::Provisioning);
        }
        let fits = |group: &NodeGroup<'_>| {
            is_large_enough(group, pods) && suits(group.template, &pods.constraints)
        };
        if let Some(NodeGroup { kind, key, .. }) = self.growing_groups().find(fits) {
            return Some(Growth::Group(Id {
                namespace: &key.namespace,
                group: "",
                kind,
                name: &key.name,
            }));
        }
        let mut floors = self.snapshot.managed_stack()?.spec.components.kueue.minimum_quota.keys();
        floors
            .find(|name| pods.each.contains_key(*name) && !nodes.offer(name))
            .map(|name| Growth::MinimumQuota(name))
    }

    /// Whether anything shows that nodes come when pods need them.
    pub fn autoscales(&self) -> bool {
        let stack = self.snapshot.managed_stack();
        let mut taints = self.snapshot.nodes.all().flat_map(|node| &node.spec.taints);
        stack.is_some_and(|stack| !stack.spec.components.kueue.minimum_quota.is_empty())
            || self.growing_groups().next().is_some()
            || taints.any(Taint::is_of_an_autoscaler)
    }

    /// A cloud's node pool may be at zero, with nothing in the cluster to show for it.
    pub fn may_autoscale(&self) -> bool {
        let is_in_pool =
            |node: &Node| CLOUD_POOL_LABELS.iter().any(|key| node.label(key).is_some());
        self.autoscales() || self.snapshot.nodes.all().any(is_in_pool)
    }

    fn growing_groups(&self) -> impl Iterator<Item = NodeGroup<'a>> {
        self.want(Want::NodeGroups);
        let cluster = &self.snapshot.hardware;
        let tables = [
            ("MachineSet", &cluster.machine_sets),
            ("MachineSet", &cluster.cluster_api_sets),
            ("MachineDeployment", &cluster.cluster_api_deployments),
        ];
        let of_machines = tables.into_iter().flat_map(|(kind, table)| {
            table.iter().map(move |(key, entry)| NodeGroup {
                kind,
                key,
                bound: &entry.fact.bound,
                template: &entry.fact.template,
            })
        });
        let pools = cluster.node_pools.iter().map(|(key, entry)| NodeGroup {
            kind: "NodePool",
            key,
            bound: &entry.fact.bound,
            template: &entry.fact.template,
        });
        of_machines.chain(pools).filter(NodeGroup::can_grow)
    }
}

/// A group declares its cpu, memory and accelerators at most. Karpenter may choose any size.
fn is_large_enough(group: &NodeGroup<'_>, pods: &Pods<'_>) -> bool {
    pods.each.iter().all(|(name, need)| match group.bound {
        Bound::Nodes { .. } => {
            group.template.capacity.get(name).map_or(!name.contains('/'), |has| has >= need)
        }
        Bound::Totals(limits) => limits.get(name).is_none_or(|most| most >= need),
        Bound::Fixed | Bound::Unstated(_) => false,
    })
}

fn suits(template: &Template, constraints: &NodeConstraints) -> bool {
    let rules =
        || constraints.terms.iter().flat_map(|term| term.match_expressions.iter().flatten());
    let wanted = |key: &str| {
        let by_affinity = || {
            rules().find(|rule| rule.key == key && rule.operator == "In")?.values.as_ref()?.first()
        };
        let is_open = PLATFORM_DOMAINS.iter().any(|domain| key.contains(domain));
        constraints.node_selector.get(key).or_else(by_affinity).filter(|_| is_open)
    };
    let label = |key: &str| template.labels.get(key).or_else(|| wanted(key)).map(String::as_str);
    constraints.selects("", label) && constraints.untolerated(&template.taints).is_none()
}
