//! Whether a node that fits may yet be added.

use super::checks;
use crate::{
    cluster::facts::node_group::{Bound, Template},
    explain::{Explainer, fleet::Fleet, placement::Pods, wanted::Want},
    k8s::selector::NodeConstraints,
    kueue::queues::ClusterQueue,
    quota::node_groups::NodeGroup,
};

/// A node gets the labels of these domains from its platform, whatever its group declares.
const PLATFORM_DOMAINS: [&str; 3] = ["kubernetes.io/", "karpenter.", "amazonaws.com/"];

/// Why it may.
pub fn of(
    explainer: &Explainer<'_>,
    queue: Option<&ClusterQueue>,
    fleet: &Fleet<'_>,
    pods: &Pods<'_>,
) -> Option<String> {
    if checks::has_one_by(explainer, queue, "provisioning-request") {
        return Some(
            "Its queue asks an autoscaler for nodes, which may add one that fits.".to_owned(),
        );
    }
    by_autoscaler(explainer, pods).or_else(|| {
        let settings = &explainer.snapshot.managed_stack()?.spec.components.kueue;
        let mut floors = settings.minimum_quota.keys();
        let expected = floors.find(|name| pods.each.contains_key(*name) && !fleet.offers(name))?;
        Some(format!("The stack's minimumQuota expects nodes with {expected} to be added."))
    })
}

fn by_autoscaler(explainer: &Explainer<'_>, pods: &Pods<'_>) -> Option<String> {
    explainer.wanted.add(Want::NodeGroups);
    let cluster = &explainer.snapshot.hardware;
    let tables = [
        ("MachineSet", &cluster.machine_sets),
        ("MachineSet", &cluster.cluster_api_sets),
        ("MachineDeployment", &cluster.cluster_api_deployments),
    ];
    let of_machines = tables.into_iter().flat_map(|(kind, table)| {
        table.iter().map(move |(key, it)| NodeGroup {
            kind,
            key,
            bound: &it.fact.bound,
            template: &it.fact.template,
        })
    });
    let pools = cluster.node_pools.iter().map(|(key, it)| NodeGroup {
        kind: "NodePool",
        key,
        bound: &it.fact.bound,
        template: &it.fact.template,
    });
    let group = of_machines.chain(pools).find(|group| {
        group.can_grow() && is_large_enough(group, pods) && suits(group.template, &pods.constraints)
    })?;
    Some(format!("{} {} autoscales, and may add a node that fits.", group.kind, group.key.name))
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
        let by_affinity =
            || rules().find(|it| it.key == key && it.operator == "In")?.values.as_ref()?.first();
        let is_open = PLATFORM_DOMAINS.iter().any(|domain| key.contains(domain));
        constraints.node_selector.get(key).or_else(by_affinity).filter(|_| is_open)
    };
    let label = |key: &str| template.labels.get(key).or_else(|| wanted(key)).map(String::as_str);
    constraints.selects("", label) && constraints.untolerated(&template.taints).is_none()
}
