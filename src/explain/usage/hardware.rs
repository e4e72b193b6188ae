//! What each flavor's nodes have, and what has become of it.

use std::collections::{BTreeMap, HashSet};

use super::{FlavorRow, ModelRow, OnNodes};
use crate::{
    explain::{
        Explainer,
        fleet::{Fleet, Host},
        placement::{Pods, Room, When},
        wanted::Want,
    },
    k8s::{meta::Labels, node::OS_LABEL, quantity::Quantity},
    kueue::{queues::FlavorSpec, workload::Stage},
    quota::accelerator::{Vendor, model_of},
};

/// Of the pods that wait for one resource, only this many shapes are tried on nodes.
const MOST_SHAPES: usize = 32;

/// Fills in the rows, and returns the accelerators that are in no flavor.
pub fn count<'a>(
    explainer: &Explainer<'a>,
    rows: &mut [FlavorRow<'a>],
) -> BTreeMap<&'a str, Quantity> {
    let (snapshot, mut uncovered) = (explainer.snapshot, BTreeMap::new());
    explainer.wanted.add(Want::ResourceSlices);
    let Some(fleet) = explainer.fleet() else { return uncovered };
    let counter = Counter {
        fleet,
        sees_pods: explainer.sees_all_pods(),
        waiting: waiting_pods(explainer, fleet),
    };
    let own_key = snapshot
        .managed_stack()
        .and_then(|it| it.spec.components.kueue.flavors.model_label.as_deref());
    let mut by_resource: BTreeMap<&str, Vec<(usize, &FlavorSpec)>> = BTreeMap::new();
    for (index, row) in rows.iter_mut().enumerate() {
        let is_counted =
            !fleet.devices.uncounted.contains(row.resource) || fleet.offers(row.resource);
        if let Some(flavor) = snapshot.flavors.named(row.flavor).found().filter(|_| is_counted) {
            row.on_nodes = counter.nothing();
            by_resource.entry(row.resource).or_default().push((index, &flavor.spec));
        }
    }
    for (place, host) in fleet.hosts.iter().enumerate() {
        for (&resource, stock) in &host.stocks {
            let offered = by_resource.get(resource).into_iter().flatten().copied();
            let matching: Vec<_> = offered.filter(|(_, flavor)| takes(flavor, host)).collect();
            let is_accelerator = fleet.devices.is_accelerator(resource);
            if matching.is_empty() {
                if is_accelerator
                    && !host.node.is_reserved()
                    && snapshot.flavors.is_listed()
                    && snapshot.cluster_queues.is_listed()
                {
                    *uncovered.entry(resource).or_default() += stock.total;
                }
                continue;
            }
            let share = counter.of(place, resource, is_accelerator);
            // A flavor without labels means the nodes that no flavor with quota names.
            let in_force: Vec<_> = matching
                .iter()
                .filter(|(it, _)| rows[*it].quota.is_none_or(Quantity::is_positive))
                .map(|it| it.1)
                .collect();
            for &(index, flavor) in &matching {
                if in_force.iter().any(|other| narrows(&other.node_labels, &flavor.node_labels)) {
                    continue;
                }
                let row = &mut rows[index];
                row.on_nodes.add(&share);
                if is_accelerator {
                    let model =
                        model_of(own_key, Vendor::of_name(resource), |key| host.node.label(key))
                            .map_or("", |(_, value)| value);
                    match row.models.binary_search_by_key(&model, |it| it.model) {
                        Ok(known) => row.models[known].on_nodes.add(&share),
                        Err(at) => row.models.insert(at, ModelRow { model, on_nodes: share }),
                    }
                }
            }
        }
    }
    for row in rows.iter_mut().filter(|it| fleet.devices.resources.contains(it.resource)) {
        if !snapshot.device_claims.is_total()
            && row.reserved > row.on_nodes.in_use.unwrap_or_default()
        {
            // Only ResourceClaims say which node's devices are taken.
            let without_use = |it: OnNodes| OnNodes { hardware: it.hardware, ..OnNodes::default() };
            row.on_nodes = without_use(row.on_nodes);
            row.models.iter_mut().for_each(|it| it.on_nodes = without_use(it.on_nodes));
        }
    }
    uncovered
}

fn takes(flavor: &FlavorSpec, host: &Host<'_>) -> bool {
    let mut reserving = host.node.spec.taints.iter().filter(|taint| taint.reserves_node());
    flavor.node_labels.iter().all(|(key, value)| host.node.label(key) == Some(value))
        && reserving.all(|taint| taint.is_tolerated_by(&flavor.tolerations))
}

/// A flavor with a topology must select something, so one for all other nodes selects only their OS.
fn narrows(labels: &Labels, wider: &Labels) -> bool {
    let is_only_os = |labels: &Labels| labels.keys().all(|key| key == OS_LABEL);
    (labels.len() > wider.len() && wider.keys().all(|key| labels.contains_key(key)))
        || (is_only_os(wider) && !is_only_os(labels))
}

/// By accelerator: one of each shape of pod that waits for it, the smallest first.
fn waiting_pods<'a>(
    explainer: &Explainer<'a>,
    fleet: &Fleet<'a>,
) -> BTreeMap<String, Vec<Pods<'a>>> {
    let snapshot = explainer.snapshot;
    let pending = snapshot.workloads.all().filter(|it| it.stage() == Stage::Pending);
    let queued = pending.flat_map(|it| {
        it.spec.pod_sets.iter().map(|pod_set| (it.id().namespace, &pod_set.template.spec))
    });
    let unplaced = snapshot.objects().filter(|it| {
        it.status.conditions.when_false("PodScheduled").is_some() && it.status.phase == "Pending"
    });
    let (mut seen, mut shapes) = (HashSet::new(), BTreeMap::<_, Vec<_>>::new());
    for (namespace, spec) in
        queued.chain(unplaced.filter_map(|it| Some((it.id().namespace, it.pod_spec()?))))
    {
        let pods = Pods::of_spec(snapshot, fleet, namespace, spec, 1);
        if seen.insert(pods.key()) {
            for resource in pods.each.keys().filter(|it| fleet.devices.is_accelerator(it)) {
                shapes.entry(resource.clone()).or_default().push(pods.clone());
            }
        }
    }
    for (resource, all) in &mut shapes {
        all.sort_by_key(|pods| pods.each[resource]);
        all.truncate(MOST_SHAPES);
    }
    shapes
}

struct Counter<'f, 'a> {
    fleet: &'f Fleet<'a>,
    sees_pods: bool,
    waiting: BTreeMap<String, Vec<Pods<'a>>>,
}

impl Counter<'_, '_> {
    fn nothing(&self) -> OnNodes {
        let zero = self.sees_pods.then_some(Quantity::ZERO);
        OnNodes {
            hardware: Some(Quantity::ZERO),
            in_use: zero,
            outside_kueue: zero,
            unavailable: zero,
            idle: zero,
            stranded: zero,
            largest_pod: zero,
        }
    }

    fn of(&self, place: usize, resource: &str, is_accelerator: bool) -> OnNodes {
        let host = &self.fleet.hosts[place];
        let (stock, known) = (host.stock(resource), |amount| self.sees_pods.then_some(amount));
        let free = stock.total.above(stock.used);
        let idle = if host.node.is_unavailable() { Quantity::ZERO } else { free };
        OnNodes {
            hardware: Some(stock.total),
            in_use: known(stock.used - stock.outside_kueue),
            outside_kueue: known(stock.outside_kueue),
            unavailable: known(free - idle),
            idle: known(idle),
            stranded: known(if is_accelerator && idle.is_positive() {
                self.stranded(place, resource, idle)
            } else {
                Quantity::ZERO
            }),
            largest_pod: known(idle),
        }
    }

    /// All that is idle, if pods wait that would fit on the node when empty, and none fits now.
    fn stranded(&self, place: usize, resource: &str, idle: Quantity) -> Quantity {
        let (empty, now) = (Room::new(self.fleet, When::Empty), Room::new(self.fleet, When::Now));
        let suits = |it: &&Pods<'_>| {
            self.fleet.hosts[place].is_selected_by(&it.constraints)
                && empty.slots(place, &it.each) > 0
        };
        let suited = self.waiting.get(resource).into_iter().flatten().filter(suits);
        match suited.map(|it| now.slots(place, &it.each)).max() {
            Some(0) => idle,
            _ => Quantity::ZERO,
        }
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
