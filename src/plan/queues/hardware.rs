//! How much of each resource the cluster has, as the `capacity` settings count it.

use std::collections::{BTreeMap, BTreeSet};

use super::autoscaling;
use crate::{
    cluster::questions::{Answer, Question},
    k8s::{
        daemon_set::DaemonSet,
        meta::{Amounts, Name},
        quantity::Quantity,
        taint::Taint,
    },
    kueue::{capabilities::Feature, mapping::Mapping, queues::QueueApi},
    plan::{
        context::Context,
        report::{Report, Topic, Verdict, why},
    },
    quota::{
        accelerator::Vendor,
        autoscalers,
        node_groups::NodeGroups,
        node_sets::{Counting, Devices, NodeSet, NodeSetId, NodeSets},
    },
    store::AnyTable,
    text::some_of,
};

/// Always covered, and first: nearly every pod asks for them.
pub const BASICS: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];

/// What the whole cluster has of one resource.
#[derive(Clone, Debug, Default)]
pub struct ResourceTotal {
    pub total: Quantity,
    /// There is some, even if none of it is available.
    pub exists: bool,
    /// There may be more than `total`, so quota may rise but not fall.
    pub provisional: bool,
    /// Some of it comes from DRA.
    pub has_devices: bool,
    pub vendor: Option<&'static Vendor>,
}

#[derive(Debug)]
pub struct Hardware<'a> {
    pub resources: BTreeMap<String, ResourceTotal>,
    pub sets: NodeSets<'a>,
    pub groups: NodeGroups<'a>,
    /// Files without a node say nothing of what the cluster has.
    pub nodes_unknown: bool,
    pub taints: BTreeSet<&'a Taint>,
    pub sign_of_autoscaler: Option<String>,
}

impl<'a> Hardware<'a> {
    pub fn measure(
        context: &Context<'a>,
        api: QueueApi,
        mappings: &[Mapping],
        report: &mut Report,
    ) -> Self {
        let (cluster, asked) = (context.cluster, &context.asked.capacity);
        let nodes_unknown = cluster.offline && cluster.nodes.is_empty();
        if nodes_unknown {
            report.note(
                "Not checked: what the nodes offer. The input has no Node, so no quota is lowered.",
            );
        }
        let daemon_sets: Vec<&DaemonSet> =
            cluster.daemon_sets.facts().filter(|_| asked.subtracts_daemon_sets()).collect();
        if cluster.offline && asked.subtracts_daemon_sets() && daemon_sets.is_empty() {
            report.note("Not checked: what DaemonSets request. The input has no DaemonSet.");
        }
        let mut resources = BTreeMap::new();
        let (devices, elsewhere) = devices(context, mappings, &mut resources, report);
        let groups = NodeGroups::find(cluster);
        let counting = Counting {
            cluster,
            devices: &devices,
            daemon_sets: &daemon_sets,
            groups: &groups,
            subtract_unavailable: asked.subtracts_unavailable(),
        };
        let mut sets = counting.node_sets(|node| held_on(context, api, node, report));
        sets.extend(elsewhere.into_iter().filter(|set| !set.terms.is_empty()));
        if asked.follows_autoscalers() {
            let may_mix_models = context.capabilities.offers(Feature::SELECTORS_PER_FLAVOR);
            let flavors = &context.asked.flavors;
            let counted =
                autoscalers::scale(&groups, flavors, may_mix_models, &daemon_sets, &mut sets);
            autoscaling::report(context, &groups, &counted, report);
        }
        for (name, terms) in sets.iter().flat_map(|set| &set.terms) {
            let new =
                || ResourceTotal { vendor: Vendor::of_name(name), ..ResourceTotal::default() };
            let counted = resources.entry(name.to_string()).or_insert_with(new);
            counted.total += terms.counted();
            counted.exists |= terms.exists();
        }
        for set in &mut sets {
            // A node whose device plugin is not up yet may still show its vendor by a taint.
            let by_taint = || set.taints.iter().find_map(|taint| Vendor::of_name(&taint.key));
            let offered = set.offered().filter_map(|name| resources.get(name)?.vendor).min();
            set.vendor = offered.or(set.vendor).or_else(by_taint);
        }
        let taints = sets.iter().flat_map(|set| set.taints.iter().copied()).collect();
        let sign_of_autoscaler = groups.sign_of_autoscaler(cluster);
        Self { resources, sets, groups, nodes_unknown, taints, sign_of_autoscaler }
    }

    /// Slices outlast their node for a moment. Without it their model is unknown.
    pub fn forget_orphaned_devices(&mut self) {
        for set in self.sets.raw.extract_if(.., |set| set.is_orphaned()) {
            for (name, terms) in set.terms {
                if let Some(counted) = self.resources.get_mut(name.as_str()) {
                    counted.total = counted.total - terms.counted();
                }
            }
        }
    }

    pub fn is_accelerator(&self, resource: &str) -> bool {
        self.resources.get(resource).is_some_and(|counted| counted.vendor.is_some())
    }

    pub fn has_accelerators(&self, set: &NodeSet<'_>) -> bool {
        set.offered().any(|name| self.is_accelerator(name))
    }

    /// A few names of the nodes in the sets that count, for a message. Nothing if they have none.
    pub fn nodes_where(&self, counts: impl Fn(NodeSetId, &NodeSet<'_>) -> bool) -> Option<String> {
        let sets = self.sets.iter_enumerated().filter(|(id, set)| counts(*id, set));
        let names = sets.flat_map(|(_, set)| &set.nodes).map(|(name, _)| name);
        Some(some_of(names, 3)).filter(|names| !names.is_empty())
    }

    /// The most of `resource` that one node of these sets has.
    pub fn largest_node(&self, sets: &BTreeSet<NodeSetId>, resource: &str) -> Quantity {
        let amounts = sets.iter().flat_map(|&id| self.sets[id].largest_amounts());
        let of_resource = amounts.filter(|(name, _)| *name == resource);
        of_resource.map(|(_, amount)| amount).max().unwrap_or_default()
    }

    /// The same, or of a pool with no node, what its first one will have.
    pub fn node_size(&self, sets: &BTreeSet<NodeSetId>, resource: &str) -> Quantity {
        let to_come = sets.iter().filter_map(|&id| self.sets[id].shape.get(resource).copied());
        to_come.fold(self.largest_node(sets, resource), Quantity::max)
    }

    pub fn offers(&self, resource: &str) -> bool {
        self.resources.get(resource).is_some_and(|counted| counted.exists)
    }

    /// The resources that a workload could ask for.
    pub fn offered(&self) -> impl Iterator<Item = &str> {
        self.resources.iter().filter(|(_, counted)| counted.exists).map(|(name, _)| name.as_str())
    }

    /// Whether there may be more of it than was counted.
    pub fn is_provisional(&self, resource: &str) -> bool {
        self.nodes_unknown
            || self.resources.get(resource).is_some_and(|counted| counted.provisional)
    }
}

/// The devices of each node, and two sets: those of no one node, and those of nodes that are not there.
fn devices<'a>(
    context: &Context<'a>,
    mappings: &[Mapping],
    resources: &mut BTreeMap<String, ResourceTotal>,
    report: &mut Report,
) -> (Devices<'a>, [NodeSet<'a>; 2]) {
    let cluster = context.cluster;
    let nodes: foldhash::HashSet<&str> = match mappings {
        [] => Default::default(),
        _ => cluster.nodes.iter().map(|(key, _)| key.name.as_str()).collect(),
    };
    let mut devices = Devices::default();
    let [mut nodeless, mut orphaned]: [BTreeMap<Name, Quantity>; 2] = Default::default();
    for mapping in mappings {
        let (supply, name) = (context.inventory.supply(mapping), Name::from_ref(&mapping.name));
        let counted = ResourceTotal {
            provisional: supply.provisional || !cluster.device_classes.is_known(),
            has_devices: !supply.by_node.is_empty(),
            vendor: supply.vendor,
            ..ResourceTotal::default()
        };
        resources.insert(mapping.name.clone(), counted);
        for (node, amount) in supply.by_node {
            match node.map(|node| node.as_str()) {
                None => *nodeless.entry(name.clone()).or_default() += amount,
                Some(node) if nodes.contains(node) => {
                    devices
                        .entry(node)
                        .or_insert_with(|| Vec::with_capacity(1))
                        .push((name.clone(), amount));
                }
                Some(_) => *orphaned.entry(name.clone()).or_default() += amount,
            }
        }
        if let Some(cause) = supply.unknown {
            let why = why!(
                CountUnknown,
                "the count is unknown because {cause}. Its quota may rise but not fall; minimumQuota sets a floor"
            );
            report.add(Topic::Quota, &mapping.name, Verdict::withheld(why));
        }
    }
    (devices, [NodeSet::of_devices(nodeless, true), NodeSet::of_devices(orphaned, false)])
}

/// What admitted work holds on an unavailable node, if that is known.
fn held_on<'a>(
    context: &Context<'a>,
    api: QueueApi,
    node: &str,
    report: &mut Report,
) -> Option<&'a Amounts> {
    static NOTHING: Amounts = Amounts::new();
    let question = Question::AdmittedOn { api, node: node.to_owned() };
    let answered = context.cluster.answers.contains_key(&question);
    match report.ask(context.cluster, question.clone()) {
        Ok(Answer::Amounts(held)) => {
            report.polled.extend((!held.is_empty()).then_some(question));
            Some(held)
        }
        Ok(_) => {
            report.note("Not checked: what admitted work holds on unavailable nodes. The input has no running Pod, so they count for nothing.");
            Some(&NOTHING)
        }
        Err(cause) if answered => {
            let why = why!(
                ReadFailed,
                "the pods of the unavailable node {node} cannot be read, so its quota stays as it is: {cause}"
            );
            report.add(Topic::Capacity, "subtractUnavailable", Verdict::withheld(why));
            None
        }
        Err(_) => None,
    }
}
