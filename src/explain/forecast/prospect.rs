//! What the nodes hold in store for a Workload, in each flavor that Kueue could give it.

use std::{collections::BTreeSet, rc::Rc};

use super::{
    Forecaster,
    doubt::Doubt,
    node_problems::{Fit, Lack, NoNode, unavailable},
};
use crate::{
    explain::{
        few::Few,
        scheduler::{
            flavors::{AdmissionKey, PendingWorkload},
            nodes::{NodeName, Nodes},
            placement::{FreeCapacity, When},
            pods::{Pods, Tie, Unmodelled},
            state::State,
        },
        wanted::Want,
    },
    kueue::{
        queues::ClusterQueue,
        workload::{PodSet, Workload},
    },
};

/// No more ways of combining one pod set's flavors are tried.
const MAX_COMBINATIONS: usize = 64;

#[derive(Default)]
pub struct Prospect<'a> {
    pub no_node: Option<NoNode<'a>>,
    pub doubt: Option<Doubt<'a>>,
    /// Kueue could admit it where its pods do not all run.
    pub may_hang: bool,
    /// How well it fits in the topology that it must be placed in, if there is no other way.
    pub in_topology: Option<Fit>,
    /// The pods of each pod set, in each combination of flavors in which they fit.
    pub placements: Vec<Pods<'a>>,
    unavailable: BTreeSet<NodeName<'a>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ProspectKey<'a> {
    admission: Option<AdmissionKey<'a>>,
    pod_sets: Vec<PodSetKey<'a>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct PodSetKey<'a> {
    name: &'a str,
    pods: Pods<'a>,
    required_level: Option<&'a str>,
    slices: Option<(&'a str, i64)>,
}

struct Placement<'a> {
    flavors: Vec<&'a str>,
    pods: Pods<'a>,
    fit: Fit,
}

impl<'a> Prospect<'a> {
    /// The nodes that would suit it, and are cordoned or not ready.
    pub fn unavailable_nodes(&self) -> Few<NodeName<'a>> {
        self.unavailable.iter().copied().collect()
    }
}

/// The size of a pod set's slices, if its pods do not divide into them. Kueue then places too few.
pub fn uneven_slices(pod_set: &PodSet) -> Option<i64> {
    pod_set.topology_request.slices().map(|(_, size)| size).filter(|size| pod_set.count % size != 0)
}

impl<'a> Forecaster<'a> {
    /// `pending` is nothing where its ClusterQueue could not be read.
    pub fn prospect(
        &self,
        workload: &'a Workload,
        pending: Option<&PendingWorkload<'a>>,
    ) -> Rc<Prospect<'a>> {
        let Some(nodes) = self.nodes_for(pending.map(|pending| pending.queue)) else {
            return Rc::default();
        };
        let pod_sets = workload.spec.pod_sets.iter().enumerate().map(|(place, pod_set)| {
            let count = pending.map_or(pod_set.count, |pending| pending.pod_sets[place].count);
            let mut pods = self.pods_of_set(nodes, workload, pod_set, count, &[]);
            if pending.is_none() {
                pods.tolerate_any_taint();
            }
            let request = &pod_set.topology_request;
            PodSetKey {
                name: &pod_set.name,
                pods,
                required_level: request.required.as_deref(),
                slices: request.slices(),
            }
        });
        let key = ProspectKey {
            admission: pending.map(PendingWorkload::key),
            pod_sets: pod_sets.collect(),
        };
        let prospect = self.prospects.get_or(&key, || {
            let mut prospect = Prospect::default();
            for (place, (pod_set, PodSetKey { pods, .. })) in
                workload.spec.pod_sets.iter().zip(&key.pod_sets).enumerate()
            {
                let placements = self.combinations(pending, place).into_iter().map(|flavors| {
                    let pods = self.in_flavors(pods.clone(), pod_set, &flavors);
                    Placement { flavors, fit: self.fit(nodes, &pods), pods }
                });
                let name = (key.pod_sets.len() > 1).then_some(pod_set.name.as_str());
                self.weigh(
                    &mut prospect,
                    nodes,
                    pending.map(|pending| pending.queue),
                    name,
                    placements.collect(),
                );
                prospect.may_hang |= uneven_slices(pod_set).is_some();
            }
            Rc::new(prospect)
        });
        // Only its job says whether its pods can take turns.
        let is_job_unread =
            self.graph.owners_of(workload).next().is_some_and(|owner| owner.object.is_none());
        if is_job_unread && prospect.may_hang && key.pod_sets.iter().any(|set| set.pods.count > 1) {
            self.want(Want::Namespace(workload.metadata.namespace.clone()));
        }
        prospect
    }

    /// Each way in which Kueue could ever give flavors to the pod set at `place`.
    fn combinations(
        &self,
        pending: Option<&PendingWorkload<'a>>,
        place: usize,
    ) -> Vec<Vec<&'a str>> {
        let mut combinations = vec![Vec::new()];
        let Some(pending) = pending else { return combinations };
        for (need, possible) in
            pending.needs.iter().zip(self.possible_flavors(pending, &State::idle()))
        {
            if need.pod_sets.contains(&place) {
                let flavors = if possible.is_empty() { &need.allowed } else { &possible };
                let longer = combinations.iter().flat_map(|so_far| {
                    flavors.iter().map(|flavor| [so_far, &[*flavor][..]].concat())
                });
                combinations = longer.take(MAX_COMBINATIONS).collect();
            }
        }
        combinations
    }

    /// Adds one pod set's placements to the prospect.
    fn weigh(
        &self,
        prospect: &mut Prospect<'a>,
        nodes: &Nodes<'a>,
        queue: Option<&ClusterQueue>,
        pod_set: Option<&'a str>,
        all: Vec<Placement<'a>>,
    ) {
        let eventually = FreeCapacity::new(nodes, When::Eventually);
        let selects_no_node =
            |pods: &Pods<'a>| nodes.eligible(vec![pods.constraints.clone()], Vec::new()).is_empty();
        let best = all
            .iter()
            .min_by_key(|one| (one.fit, one.fit == Fit::Never && selects_no_node(&one.pods)));
        let Some(best) = best else { return };
        // Kueue passes over a flavor in whose topology it finds no room.
        let plain = all.iter().filter(|one| one.pods.topology.is_none()).max_by_key(|one| one.fit);
        let worst = plain.filter(|plain| plain.fit > best.fit).unwrap_or(best);
        let may_be_pinned = all.iter().any(|one| eventually.may_pin_wrongly(&one.pods));
        let unmodelled = best.pods.unmodelled.filter(|what| *what != Unmodelled::UnreadFlavor);
        prospect.may_hang |= plain.is_some_and(|plain| plain.fit != Fit::Fits)
            || may_be_pinned
            || unmodelled.is_some();
        if plain.is_none() {
            let as_kueue_sees =
                all.iter().map(|one| self.fit(nodes, &one.pods.as_kueue_sees())).min();
            prospect.may_hang |= as_kueue_sees < Some(best.fit);
            prospect.in_topology = prospect.in_topology.max(as_kueue_sees);
        }
        if best.fit == Fit::Never {
            prospect.no_node.get_or_insert_with(|| NoNode {
                pod_set,
                ..self.no_node(queue, nodes, &best.pods)
            });
        } else if let Some(there) = self.hindrance(nodes, &worst.pods) {
            let (worse, better) = (worst.flavors.clone(), best.flavors.clone());
            prospect.doubt = Some(if worse == better {
                Doubt::Nodes(there)
            } else {
                Doubt::WorseFlavor { worse, better, there }
            });
        } else if prospect.doubt.is_none() {
            prospect.doubt = may_be_pinned
                .then_some(Doubt::MayBePinnedWrongly)
                .or(unmodelled.map(Doubt::Unmodelled));
        }
        let usable = all.into_iter().filter(|one| one.fit != Fit::Never).map(|one| one.pods);
        for pods in usable {
            prospect.unavailable.extend(unavailable(nodes, &pods));
            prospect.placements.push(pods);
        }
    }

    pub fn no_node(
        &self,
        queue: Option<&ClusterQueue>,
        nodes: &Nodes<'a>,
        pods: &Pods<'a>,
    ) -> NoNode<'a> {
        let lack = self.lack(nodes, pods);
        let is_of_any_node =
            matches!(*lack, Lack::Tied { tie: Tie::RuntimeClass(_), .. } | Lack::Conflict(_));
        let growth = if is_of_any_node { None } else { self.growth(queue, nodes, pods) };
        NoNode { pod_set: None, lack, growth }
    }
}
