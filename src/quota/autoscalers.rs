//! What each group of nodes that autoscales can add.

use typed_index_collections::TiVec;

use super::{
    accelerator::{Vendor, model_keys, model_of},
    daemon_sets,
    node_groups::{NodeGroup, NodeGroupId, NodeGroups},
    node_sets::{NodeSet, NodeSetId, NodeSets, PODS, Terms},
    shares::unit_of,
};
use crate::{
    api::quota::{Flavors, FlavorsBy},
    cluster::facts::node_group::{Bound, Template},
    k8s::{
        daemon_set::DaemonSet,
        meta::{Amounts, Labels, Name},
        node::OS_LABEL,
        quantity::Quantity,
    },
};

/// Karpenter may choose any instance type. For a pool that is limited only in accelerators and has no
/// node to go by, these are as much as a large one has, so that quota never holds the first node back.
const CPU_PER_ACCELERATOR: i64 = 64;
const MEMORY_PER_CPU: Quantity = Quantity::units(8 << 30);
const STORAGE: &str = "ephemeral-storage";

/// How a group is counted.
#[derive(Debug, PartialEq)]
pub enum Counted {
    /// With the labels of its live nodes that a flavor selects and that it does not declare.
    AtMost { undeclared: Vec<String> },
    /// As its live nodes, for want of this annotation.
    NoBound(String),
    /// As its live nodes, because it has none and declares no cpu or no memory.
    NoShape,
    /// As its live nodes in these resources, which have no limit.
    Unlimited(Vec<String>),
}

/// Adds a set for what each group can still grow by, and says how each was counted.
/// `may_mix_models` says that a job which selects a model can use a flavor that selects none.
pub fn scale<'a>(
    groups: &NodeGroups<'a>,
    flavors: &Flavors,
    may_mix_models: bool,
    daemon_sets: &[&DaemonSet],
    sets: &mut NodeSets<'a>,
) -> Vec<Counted> {
    let mut members: TiVec<NodeGroupId, _> = vec![Vec::new(); groups.all.len()].into();
    for (id, set) in sets.iter_enumerated() {
        if let Some(group) = set.group {
            members[group].push(id);
        }
    }
    let is_by_pool = flavors.asked_by().is_none_or(|by| by == FlavorsBy::Pool);
    let scaler = Scaler {
        flavors,
        daemon_sets,
        whole_cluster: Live::of(sets.iter()),
        pools_mix_models: is_by_pool && may_mix_models,
    };
    (groups.all.iter_enumerated())
        .filter_map(|(id, group)| scaler.grow(id, group, &members[id], sets))
        .collect()
}

struct Scaler<'s> {
    flavors: &'s Flavors,
    daemon_sets: &'s [&'s DaemonSet],
    whole_cluster: Live,
    /// A NodePool with a limit on accelerators is one pool, whatever models it starts.
    pools_mix_models: bool,
}

impl Scaler<'_> {
    /// `members` are the sets of the group's live nodes. Nothing for a group that does not autoscale.
    fn grow<'a>(
        &self,
        id: NodeGroupId,
        group: &NodeGroup<'a>,
        members: &[NodeSetId],
        sets: &mut NodeSets<'a>,
    ) -> Option<Counted> {
        self.keep_in_one_pool(group, members, sets);
        let live = Live::of(members.iter().map(|&member| &sets[member]));
        let mut to_come = nodes_to_come(id, group, members, sets);
        let (maximum, counted) = match group.bound {
            Bound::Nodes { least, most } => {
                let shape = shape(group.template, &live, &to_come, self.daemon_sets);
                let has_shape = ["cpu", "memory"].iter().all(|name| shape.contains_key(*name));
                if !has_shape && live.nodes == 0 {
                    return Some(Counted::NoShape);
                }
                for &member in members {
                    complete(&mut sets[member], &to_come.labels, &shape);
                }
                let undeclared = if *least == 0 {
                    undeclared(group, self.flavors, &to_come)
                } else {
                    Vec::new()
                };
                to_come.shape.clone_from(&shape);
                let maximum = shape.into_iter().map(|(name, each)| (name, each.times(*most)));
                (maximum.collect(), Counted::AtMost { undeclared })
            }
            Bound::Totals(limits) => totals(limits, &live),
            Bound::Unstated(key) => (Amounts::new(), Counted::NoBound(key.clone())),
            Bound::Fixed => return None,
        };
        for (name, maximum) in self.with_storage(maximum, &live) {
            let scalable = maximum.above(live.total.get(&name).copied().unwrap_or_default());
            to_come.terms.push((Name::new(name), Terms { scalable, ..Terms::default() }));
        }
        if to_come.offered().next().is_some() {
            sets.push(to_come);
        }
        Some(counted)
    }

    /// Were a group's nodes in another flavor than its room to grow, each job that caused a node
    /// would count in both, and the pool would stop at half of its limit.
    fn keep_in_one_pool(
        &self,
        group: &NodeGroup<'_>,
        members: &[NodeSetId],
        sets: &mut NodeSets<'_>,
    ) {
        let vendor = limited_vendor(group.bound).filter(|_| self.pools_mix_models);
        for &member in members {
            let set = &mut sets[member];
            if vendor.is_some() || declares_model(group, self.flavors) {
                keep_declared_model(group, self.flavors, &mut set.labels);
            }
            set.vendor = vendor;
        }
    }

    /// Few groups declare a disk, and a job that asks for some must still cause the first node.
    fn with_storage(&self, mut maximum: Amounts, live: &Live) -> Amounts {
        if live.nodes == 0
            && !maximum.contains_key(STORAGE)
            && let Some(&cpu) = maximum.get("cpu")
            && let Some(storage) = self.whole_cluster.in_ratio(STORAGE, "cpu", cpu)
        {
            maximum.insert(STORAGE.to_owned(), storage);
        }
        maximum
    }
}

/// A set with the labels and taints that the group's next node would have, and no amounts yet.
fn nodes_to_come<'a>(
    id: NodeGroupId,
    group: &NodeGroup<'a>,
    members: &[NodeSetId],
    sets: &NodeSets<'a>,
) -> NodeSet<'a> {
    let mut to_come = NodeSet {
        labels: group.template.labels.clone(),
        taints: group.template.taints.iter().collect(),
        group: Some(id),
        ..NodeSet::default()
    };
    // Every platform that has one of these autoscalers makes Linux nodes unless it is told otherwise.
    to_come.labels.entry(OS_LABEL.to_owned()).or_insert_with(|| "linux".to_owned());
    // Cluster Autoscaler takes a live node for its template, where there is one.
    if let Bound::Nodes { .. } = group.bound {
        let live = members.iter().map(|&member| &sets[member]);
        if let Some(fullest) = live.max_by_key(|set| (set.offered().count(), set.labels.len())) {
            to_come.labels.extend(fullest.labels.clone());
            to_come.taints.clone_from(&fullest.taints);
        }
    }
    to_come
}

/// A group's live nodes, DaemonSets taken off. It has no entry for a resource that none has.
#[derive(Default)]
struct Live {
    nodes: i64,
    total: Amounts,
    smallest: Amounts,
}

impl Live {
    fn of<'s>(sets: impl Iterator<Item = &'s NodeSet<'s>>) -> Self {
        let mut live = Self::default();
        for set in sets {
            live.nodes += set.nodes.len() as i64;
            let terms = set.terms.iter().zip(&set.smallest);
            for ((name, terms), &smallest) in terms.filter(|((_, terms), _)| terms.exists()) {
                *live.total.entry(name.to_string()).or_default() +=
                    terms.allocatable - terms.daemon_sets;
                let least = live.smallest.entry(name.to_string()).or_insert(smallest);
                *least = smallest.min(*least);
            }
        }
        live
    }

    /// How much of `name` goes with `amount` of `other`, by the totals.
    fn in_ratio(&self, name: &str, other: &str, amount: Quantity) -> Option<Quantity> {
        let had = self.total.get(other).filter(|total| total.is_positive())?;
        // Rounded, so that it does not move with every node that joins.
        let per_unit = self.total.get(name)?.portion(Quantity::units(1), *had, Quantity::units(1));
        let per_unit = u64::try_from(per_unit.count_of(Quantity::units(1))).ok()?;
        let rounded = i64::try_from(per_unit.checked_next_power_of_two()?).ok()?;
        Some(Quantity::units(rounded).times(amount.count_of(Quantity::units(1))))
    }

    /// How much of `name` there would be once `limited` has reached `limit`.
    fn at_limit(&self, name: &str, limited: &str, limit: Quantity) -> Option<Quantity> {
        let (total, smallest) = (*self.total.get(name)?, *self.smallest.get(name)?);
        let (one, unit) = (Quantity::units(1), unit_of(name));
        let (had, each) = match limited {
            "nodes" => (Quantity::units(self.nodes), one),
            _ => (*self.total.get(limited)?, *self.smallest.get(limited)?),
        };
        // The ratio of the totals moves with every node that joins, most of all while its devices
        // are not up yet, and each rise is a write. So nodes within a tenth of each other count whole.
        if each.is_positive() && total.times(10) <= smallest.times(11 * self.nodes) {
            return Some(smallest.portion(one.portion(limit, each, one), one, unit));
        }
        had.is_positive().then(|| total.portion(limit, had, unit))
    }
}

/// What one more node would add: as little as the smallest live one, or else what is declared.
fn shape(
    template: &Template,
    live: &Live,
    node: &NodeSet<'_>,
    daemon_sets: &[&DaemonSet],
) -> Amounts {
    let (all, taints) = (daemon_sets.iter().copied(), node.taints.iter().copied());
    let matching = daemon_sets::matching(all, "", |key| node.label(key), taints);
    let declared = |name: &str| template.capacity.get(name).copied().unwrap_or_default();
    let overhead = daemon_sets::overhead(&matching, declared);
    let is_accelerator = |name: &String| Vendor::of_name(name).is_some();
    // OpenShift declares a number of GPUs and no vendor, so a live node's accelerators replace them.
    let has_accelerators = live.smallest.keys().any(is_accelerator);
    let mut shape = template.capacity.clone();
    shape.retain(|name, amount| {
        *amount = amount.above(overhead.get(name).copied().unwrap_or_default());
        !(has_accelerators && is_accelerator(name))
    });
    shape.extend(live.smallest.clone());
    shape
}

/// A node that is still starting lacks its model label and accelerators. It is counted with its
/// group all the same, or each new node would move quota between flavors and back.
fn complete(set: &mut NodeSet<'_>, labels: &Labels, shape: &Amounts) {
    for (key, value) in labels {
        set.labels.entry(key.clone()).or_insert_with(|| value.clone());
    }
    set.vendor = shape.keys().filter_map(|name| Vendor::of_name(name)).min();
}

fn declares_model(group: &NodeGroup<'_>, flavors: &Flavors) -> bool {
    let declared = |key: &str| group.template.labels.get(key).map(String::as_str);
    model_of(flavors.model_label.as_deref(), None, declared).is_some()
}

/// The vendor whose accelerators a NodePool has a limit for.
fn limited_vendor(bound: &Bound) -> Option<&'static Vendor> {
    let Bound::Totals(limits) = bound else { return None };
    let allowed = limits.iter().filter(|(_, limit)| limit.is_positive());
    allowed.filter_map(|(name, _)| Vendor::of_name(name)).min()
}

/// Leaves a node only the model labels that its group declares: the autoscaler knows no other.
fn keep_declared_model(group: &NodeGroup<'_>, flavors: &Flavors, labels: &mut Labels) {
    for key in model_keys(flavors.model_label.as_deref(), None) {
        match group.template.labels.get(key) {
            Some(value) => drop(labels.entry(key.to_owned()).or_insert_with(|| value.clone())),
            None => drop(labels.remove(key)),
        }
    }
}

fn undeclared(group: &NodeGroup<'_>, flavors: &Flavors, node: &NodeSet<'_>) -> Vec<String> {
    let model = model_of(flavors.model_label.as_deref(), None, |key| node.label(key));
    let model = model.filter(|_| flavors.by != Some(FlavorsBy::Vendor)).map(|(key, _)| key);
    let selected = model.into_iter().chain(flavors.labels.iter().map(String::as_str));
    let missing = selected.filter(|key| !group.template.labels.contains_key(*key));
    missing.filter_map(|key| Some(format!("{key}={}", node.label(key)?))).collect()
}

/// Karpenter stops at the first limit that it meets, so what has none grows in the proportion that
/// the live nodes have. It may choose any instance type, so accelerators do not.
fn totals(limits: &Amounts, live: &Live) -> (Amounts, Counted) {
    let mut maximum = limits.clone();
    maximum.retain(|name, _| !["nodes", PODS].contains(&name.as_str()));
    for name in live.total.keys().filter(|name| Vendor::of_name(name).is_none()) {
        let by_ratio = limits.iter().filter_map(|(of, &limit)| live.at_limit(name, of, limit));
        if let Some(amount) = by_ratio.min() {
            maximum.entry(name.clone()).or_insert(amount);
        }
    }
    let accelerators = limits.iter().filter(|(name, _)| Vendor::of_name(name).is_some());
    if let Some(count) = accelerators.map(|(_, limit)| *limit).max() {
        maximum.entry("cpu".to_owned()).or_insert(count.times(CPU_PER_ACCELERATOR));
    }
    if let Some(cpu) = maximum.get("cpu").map(|cpu| cpu.count_of(Quantity::units(1))) {
        maximum.entry("memory".to_owned()).or_insert(MEMORY_PER_CPU.times(cpu));
    }
    let accelerators =
        live.total.keys().map(String::as_str).filter(|name| Vendor::of_name(name).is_some());
    let needed = ["cpu", "memory"].into_iter().chain(accelerators);
    let unlimited: Vec<String> =
        needed.filter(|name| !maximum.contains_key(*name)).map(str::to_owned).collect();
    if unlimited.is_empty() {
        (maximum, Counted::AtMost { undeclared: Vec::new() })
    } else {
        (maximum, Counted::Unlimited(unlimited))
    }
}
