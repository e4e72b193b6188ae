//! What each flavor's nodes have, and what has become of it. Each node counts under one flavor.

use std::collections::{BTreeMap, HashSet};

use super::{FlavorRow, ModelRow, OnNodes};
use crate::{
    explain::{
        Explainer,
        scheduler::{
            nodes::{NodeId, NodeInfo, Nodes},
            placement::{FreeCapacity, When},
            pods::Pods,
        },
        wanted::Want,
    },
    k8s::{meta::InternedLabels, node::OS_LABEL, quantity::Quantity},
    kueue::{queues::FlavorSpec, workload::Stage},
    quota::accelerator::{Vendor, model_of},
};

/// Of the pods that wait for one resource, only this many shapes are tried on nodes.
const MAX_SHAPES: usize = 32;

/// A flavor that has nodes of its own.
struct Candidate<'a> {
    spec: &'a FlavorSpec,
    /// Its rows, by resource.
    rows: BTreeMap<&'a str, usize>,
    /// The resources of which it has quota, or of which that is not known.
    in_force: HashSet<&'a str>,
    has_accelerators: bool,
}

/// Fills in the rows, and returns the accelerators that are in no flavor.
pub fn count<'a>(model: &Explainer<'a>, rows: &mut [FlavorRow<'a>]) -> BTreeMap<&'a str, Quantity> {
    let (snapshot, mut uncovered) = (model.snapshot, BTreeMap::new());
    model.want(Want::ResourceSlices);
    let Some(nodes) = model.nodes() else { return uncovered };
    let counter =
        Counter { nodes, sees_pods: model.sees_all_pods(), waiting: waiting_pods(model, nodes) };
    let own_key = snapshot
        .managed_stack()
        .and_then(|stack| stack.spec.components.kueue.flavors.model_label.as_deref());
    let candidates = candidates(model, &counter, rows);
    for id in nodes.ids() {
        let info = &nodes[id];
        let matching: Vec<_> =
            candidates.values().filter(|flavor| takes(flavor.spec, info)).collect();
        let has_accelerators = info.resources.keys().any(|name| nodes.devices.is_accelerator(name));
        for (&resource, on_node) in &info.resources {
            let is_accelerator = nodes.devices.is_accelerator(resource);
            let offering =
                matching.iter().filter_map(|flavor| Some((*flavor, *flavor.rows.get(resource)?)));
            offering.clone().for_each(|(_, place)| {
                rows[place].selected = rows[place].selected.map(|sum| sum + on_node.total)
            });
            // Old flavors select the same nodes as those that replace them, and one without labels selects all.
            let best = offering.rev().max_by_key(|(flavor, _)| {
                let labels = flavor.spec.node_labels.keys().filter(|key| *key != OS_LABEL).count();
                (
                    flavor.in_force.contains(resource),
                    !flavor.in_force.is_empty(),
                    labels,
                    flavor.has_accelerators == has_accelerators,
                )
            });
            let Some((_, place)) = best else {
                let is_charged_otherwise = model.settings.is_transformed(resource)
                    || model.settings.is_excluded(resource)
                    || model.settings.ignores_undeclared;
                let is_all_seen =
                    snapshot.flavors.is_listed() && snapshot.cluster_queues.is_listed();
                if is_accelerator
                    && is_all_seen
                    && !is_charged_otherwise
                    && !info.node.is_reserved()
                {
                    *uncovered.entry(resource).or_default() += on_node.total;
                }
                continue;
            };
            let (row, share) = (&mut rows[place], counter.of(id, resource, is_accelerator));
            row.on_nodes.add(&share);
            if is_accelerator {
                let model =
                    model_of(own_key, Vendor::of_name(resource), |key| info.node.label(key))
                        .map_or("", |(_, value)| value);
                match row.models.binary_search_by_key(&model, |known| known.model) {
                    Ok(known) => row.models[known].on_nodes.add(&share),
                    Err(place) => row.models.insert(place, ModelRow { model, on_nodes: share }),
                }
            }
        }
    }
    // Only ResourceClaims say which node's devices are taken.
    for row in rows.iter_mut().filter(|row| nodes.devices.resources.contains(row.resource)) {
        if !snapshot.device_claims.is_total()
            && row.reserved > row.on_nodes.in_use.unwrap_or_default()
        {
            let all =
                row.models.iter_mut().map(|model| &mut model.on_nodes).chain([&mut row.on_nodes]);
            all.for_each(|figures| {
                *figures = OnNodes { hardware: figures.hardware, ..OnNodes::default() }
            });
        }
    }
    uncovered
}

/// Also sets to zero the figures of each row that can be counted.
fn candidates<'a>(
    model: &Explainer<'a>,
    counter: &Counter<'_, 'a>,
    rows: &mut [FlavorRow<'a>],
) -> BTreeMap<&'a str, Candidate<'a>> {
    let (nodes, mut candidates) = (counter.nodes, BTreeMap::new());
    for (place, row) in rows.iter_mut().enumerate() {
        let is_elsewhere = nodes.devices.uncounted.contains(row.resource)
            || model.settings.is_derived(row.resource);
        let flavor = model
            .snapshot
            .flavors
            .named(row.flavor)
            .found()
            .filter(|_| !is_elsewhere || nodes.offer(row.resource));
        let Some(flavor) = flavor else { continue };
        (row.on_nodes, row.selected) = (counter.nothing(), Some(Quantity::ZERO));
        let (rows, in_force) = Default::default();
        let candidate = candidates.entry(row.flavor).or_insert(Candidate {
            spec: &flavor.spec,
            rows,
            in_force,
            has_accelerators: false,
        });
        candidate.rows.insert(row.resource, place);
        if row.quota.is_none_or(Quantity::is_positive) {
            candidate.in_force.insert(row.resource);
            candidate.has_accelerators |= row.is_accelerator;
        }
    }
    candidates
}

fn takes(flavor: &FlavorSpec, info: &NodeInfo<'_>) -> bool {
    let mut reserving = info.node.spec.taints.iter().filter(|taint| taint.reserves_node());
    flavor.node_labels.iter().all(|(key, value)| info.node.label(key) == Some(value))
        && reserving.all(|taint| taint.is_tolerated_by(&flavor.tolerations))
}

/// By accelerator: one of each shape of pod that waits for it, the smallest first.
fn waiting_pods<'a>(model: &Explainer<'a>, nodes: &Nodes<'a>) -> BTreeMap<String, Vec<Pods<'a>>> {
    let snapshot = model.snapshot;
    let pending = snapshot.workloads.all().filter(|workload| workload.stage() == Stage::Pending);
    let queued = pending.flat_map(|workload| {
        workload.spec.pod_sets.iter().map(|set| (workload.id().namespace, &set.template.spec))
    });
    let unplaced = snapshot.objects().filter(|pod| {
        pod.status.conditions.when_false("PodScheduled").is_some() && pod.status.phase == "Pending"
    });
    let (mut seen, mut shapes) = (HashSet::new(), BTreeMap::<_, Vec<_>>::new());
    for (namespace, spec) in
        queued.chain(unplaced.filter_map(|pod| Some((pod.id().namespace, pod.pod_spec()?))))
    {
        let pods = model.pods(nodes, namespace, spec, InternedLabels::default, 1).as_kueue_sees();
        if seen.insert(pods.clone()) {
            for resource in pods.each.keys().filter(|name| nodes.devices.is_accelerator(name)) {
                shapes.entry(resource.clone()).or_default().push(pods.clone());
            }
        }
    }
    for (resource, all) in &mut shapes {
        all.sort_by_key(|pods| pods.each[resource]);
        all.truncate(MAX_SHAPES);
    }
    shapes
}

struct Counter<'n, 'a> {
    nodes: &'n Nodes<'a>,
    sees_pods: bool,
    waiting: BTreeMap<String, Vec<Pods<'a>>>,
}

impl<'a> Counter<'_, 'a> {
    fn nothing(&self) -> OnNodes {
        let zero = self.sees_pods.then_some(Quantity::ZERO);
        let hardware = Some(Quantity::ZERO);
        OnNodes {
            hardware,
            in_use: zero,
            outside_kueue: zero,
            unavailable: zero,
            idle: zero,
            stranded: zero,
            largest_pod: zero,
        }
    }

    fn of(&self, id: NodeId, name: &str, is_accelerator: bool) -> OnNodes {
        let (node, resource) = (self.nodes[id].node, self.nodes[id].resource(name));
        let known = |amount| self.sees_pods.then_some(amount);
        // The pods of a node that does not answer keep their phase, and do nothing.
        let (used, outside) = if node.is_unready() {
            Default::default()
        } else {
            (resource.used, resource.outside_kueue)
        };
        let free = resource.total.above(used);
        let idle = if node.is_unavailable() { Quantity::ZERO } else { free };
        let is_stranded = is_accelerator && idle.is_positive() && self.is_stranded(id, name);
        OnNodes {
            hardware: Some(resource.total),
            in_use: known(used - outside),
            outside_kueue: known(outside),
            unavailable: known(free - idle),
            idle: known(idle),
            stranded: known(if is_stranded { idle } else { Quantity::ZERO }),
            largest_pod: known(idle),
        }
    }

    /// Whether pods wait that would fit on the node when empty, and none fits now.
    fn is_stranded(&self, id: NodeId, resource: &str) -> bool {
        let (empty, now) =
            (FreeCapacity::new(self.nodes, When::Empty), FreeCapacity::new(self.nodes, When::Now));
        let waiting = self.waiting.get(resource).into_iter().flatten();
        let suited = waiting.filter(|pods| {
            self.nodes[id].is_selected_by(&pods.constraints) && empty.slots(id, pods) > 0
        });
        suited.map(|pods| now.slots(id, pods)).max() == Some(0)
    }
}

impl OnNodes {
    fn add(&mut self, other: &Self) {
        let Self { hardware, in_use, outside_kueue, unavailable, idle, stranded, largest_pod } =
            self;
        let pairs = [
            (hardware, other.hardware),
            (in_use, other.in_use),
            (outside_kueue, other.outside_kueue),
            (unavailable, other.unavailable),
            (idle, other.idle),
            (stranded, other.stranded),
        ];
        for (sum, part) in pairs {
            *sum = sum.zip(part).map(|(sum, part)| sum + part);
        }
        *largest_pod = other.largest_pod.max(*largest_pod);
    }
}
