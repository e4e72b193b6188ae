//! What became of the pods, once Kueue has let them go or never held them.

use std::rc::Rc;

use super::{
    Forecaster, Outlook,
    doubt::Doubt,
    growth::Growth,
    node_problems::{Fit, NoNode, Shortage, unavailable},
    pod_refusals::PodRefusal,
    prospect::uneven_slices,
};
use crate::{
    explain::{
        events::TRIGGERED_SCALE_UP,
        few::Few,
        graph::Unit,
        scheduler::{
            nodes::{NodeName, Nodes},
            placement::{FreeCapacity, When},
            pods::Pods,
        },
    },
    k8s::{
        meta::{Id, InternedLabels},
        node::HOSTNAME_LABEL,
    },
    kueue::{job::Object, queues::ClusterQueue, workload::Workload},
};

/// Of one job's pods that have no node, no more shapes are looked at.
const MAX_SHAPES: usize = 16;

pub enum PodState<'a> {
    /// It has none, and Kueue has not admitted it.
    None,
    Started {
        running: usize,
        all: Vec<&'a Object>,
    },
    /// MultiKueue has sent it to this cluster.
    Remote(&'a str),
    /// The scheduler has refused these, for this reason if the objects show one.
    Unschedulable {
        pods: Vec<&'a Object>,
        said: &'a str,
        why: Option<PodProblem<'a>>,
    },
    Problem(PodProblem<'a>),
}

#[derive(Clone, Debug)]
pub enum PodProblem<'a> {
    Refused(PodRefusal<'a>),
    NoNode(NoNode<'a>),
    NoRoom(NoRoom<'a>),
    /// Kueue chose its node in a topology, and it cannot run there though it could elsewhere.
    Pinned {
        pod: Id<'a>,
        node: NodeName<'a>,
        is_final: bool,
    },
    NodeNotReady {
        pod: Id<'a>,
        node: NodeName<'a>,
    },
    UnevenSlices {
        count: i64,
        size: i64,
    },
    Gated {
        pod: Id<'a>,
        gate: &'a str,
    },
    ContainerStuck(&'a Object),
    StillSuspended(Id<'a>),
}

#[derive(Clone, Debug)]
pub struct NoRoom<'a> {
    pub shortage: Rc<Shortage<'a>>,
    pub unavailable: Few<NodeName<'a>>,
    pub doubt: Option<Doubt<'a>>,
}

impl PodProblem<'_> {
    pub fn outlook(&self) -> Outlook {
        match self {
            Self::Refused(refusal) => refusal.outlook(),
            Self::NoNode(no_node) => no_node.outlook(),
            Self::NoRoom(NoRoom { doubt: None, .. }) => Outlook::WillHelp,
            Self::Pinned { is_final: true, .. } => Outlook::WillNotHelp,
            _ => Outlook::MayHelp,
        }
    }
}

fn scheduler_refusal(pod: &Object) -> Option<&str> {
    let condition = pod.status.conditions.when_false("PodScheduled")?;
    (condition.reason == "Unschedulable").then_some(&condition.message)
}

impl<'a> Forecaster<'a> {
    pub fn pod_state(&self, unit: &Unit<'a>, admitted: Option<&'a Workload>) -> PodState<'a> {
        if let Some(cluster) = admitted.and_then(|workload| workload.status.cluster_name.as_deref())
        {
            return PodState::Remote(cluster);
        }
        let mut pods = unit.pods.clone();
        pods.retain(|pod| {
            pod.status.ending().is_none()
                && pod.metadata.deletion_timestamp.is_none()
                && !pod.is_gated_by_kueue()
        });
        let queue = admitted.and_then(|workload| self.snapshot.cluster_queue_of(workload));
        if let Some(said) = pods.iter().find_map(|pod| scheduler_refusal(pod)) {
            pods.retain(|pod| scheduler_refusal(pod).is_some());
            return PodState::Unschedulable {
                why: self.why_unplaced(unit, admitted, queue, &pods),
                pods,
                said,
            };
        }
        let problem = self
            .missing_pods(unit, admitted)
            .or_else(|| pods.iter().find_map(|pod| self.not_mounted(pod)))
            .map(PodProblem::Refused)
            .or_else(|| self.unread_pods(queue, admitted.filter(|_| pods.is_empty())?))
            .or_else(|| pods.iter().find_map(|pod| self.not_starting(pod, admitted)))
            .or_else(|| {
                unit.job
                    .filter(|job| admitted.is_some() && job.suspended)
                    .map(|job| PodProblem::StillSuspended(job.id()))
            });
        match problem {
            Some(problem) => PodState::Problem(problem),
            None if pods.is_empty() && admitted.is_none() => PodState::None,
            None => PodState::Started {
                running: pods.iter().filter(|pod| pod.status.phase == "Running").count(),
                all: pods,
            },
        }
    }

    fn missing_pods(
        &self,
        unit: &Unit<'a>,
        admitted: Option<&'a Workload>,
    ) -> Option<PodRefusal<'a>> {
        let replicas = unit.job.and_then(|job| job.replicas).filter(|_| unit.id.is_replicated());
        let expected = replicas.unwrap_or_else(|| admitted.map_or(1, Workload::admitted_pods));
        let made = unit.pods.iter().filter(|pod| pod.status.phase != "Failed").count();
        let made = made.max(unit.job.map_or(0, |job| job.status.active_pods()));
        let is_started = unit.job.is_none_or(|job| !job.suspended);
        (is_started && (made as i64) < expected).then(|| self.not_created(unit, admitted))?
    }

    /// For an admitted Workload of which no pod was seen.
    fn unread_pods(
        &self,
        queue: Option<&ClusterQueue>,
        workload: &'a Workload,
    ) -> Option<PodProblem<'a>> {
        workload.status.conditions.when_true("PodsReady").is_none().then_some(())?;
        let nodes = self.nodes_for(queue)?;
        workload.admitted_pod_sets().find_map(|(pod_set, assignment, count)| {
            let flavors: Vec<_> = assignment.flavors.values().map(String::as_str).collect();
            let pods = Pods {
                topology: None,
                ..self.pods_of_set(nodes, workload, pod_set, count.min(1), &flavors)
            };
            (self.fit(nodes, &pods) == Fit::Never)
                .then(|| PodProblem::NoNode(self.no_node(queue, nodes, &pods)))
        })
    }

    fn not_starting(
        &self,
        pod: &'a Object,
        admitted: Option<&'a Workload>,
    ) -> Option<PodProblem<'a>> {
        if let Some(gate) = pod.gates().next() {
            let mut pod_sets = admitted.into_iter().flat_map(|workload| &workload.spec.pod_sets);
            let uneven = pod_sets.find_map(|set| {
                Some(PodProblem::UnevenSlices { count: set.count, size: uneven_slices(set)? })
            });
            return uneven.or(Some(PodProblem::Gated { pod: pod.id(), gate }));
        }
        let dead_node = || {
            self.node_not_ready(pod).map(|node| PodProblem::NodeNotReady { pod: pod.id(), node })
        };
        dead_node().or_else(|| pod.stuck_container().map(|_| PodProblem::ContainerStuck(pod)))
    }

    /// A pod keeps the phase Running when its node stops answering.
    pub fn node_not_ready(&self, pod: &'a Object) -> Option<NodeName<'a>> {
        let binding = pod.binding.as_ref()?;
        if binding.is_unready {
            self.nodes();
        }
        let node = self.snapshot.nodes.named(&binding.node).found()?;
        node.is_unready().then_some(NodeName(node.name()))
    }

    /// The worst cause that the objects show.
    fn why_unplaced(
        &self,
        unit: &Unit<'a>,
        admitted: Option<&'a Workload>,
        queue: Option<&ClusterQueue>,
        unplaced: &[&'a Object],
    ) -> Option<PodProblem<'a>> {
        let by_volume =
            unplaced.iter().find_map(|pod| self.without_volume(pod, scheduler_refusal(pod)?));
        let by_volume = by_volume.map(PodProblem::Refused);
        let is_settled =
            by_volume.as_ref().is_some_and(|problem| problem.outlook() == Outlook::WillNotHelp);
        let Some(nodes) = (!is_settled).then(|| self.nodes_for(queue)).flatten() else {
            return by_volume;
        };
        let flavors = admitted
            .into_iter()
            .flat_map(Workload::assignments)
            .flat_map(|set| set.flavors.values());
        let is_placed_by_kueue =
            flavors.into_iter().any(|flavor| self.snapshot.has_topology(flavor));
        let shape =
            |pod: &'a Object| pod.pod_spec().map(|spec| (&spec.containers, &spec.node_selector));
        let by_nodes = unplaced
            .chunk_by(|one, other| shape(one) == shape(other))
            .take(MAX_SHAPES)
            .filter_map(|alike| {
                let (pod, labels) =
                    (alike[0], || InternedLabels::new(alike[0].metadata.labels.clone()));
                let mut pods = self.pods(
                    nodes,
                    pod.id().namespace,
                    pod.pod_spec()?,
                    labels,
                    alike.len() as i64,
                );
                pods.take_turns = unit.takes_turns();
                let pinned = is_placed_by_kueue.then(|| self.pinned(nodes, pod, &pods)).flatten();
                let is_sibling = |other: &&&'a Object| {
                    other
                        .binding
                        .as_ref()
                        .is_some_and(|bound| !bound.restarts && *bound.requests == pods.each)
                };
                let placed = unit.pods.iter().filter(is_sibling).count() as i64;
                pinned.or_else(|| self.unplaced(queue, nodes, pod, &pods, placed))
            });
        by_volume.into_iter().chain(by_nodes).min_by_key(PodProblem::outlook)
    }

    fn pinned(
        &self,
        nodes: &Nodes<'a>,
        pod: &'a Object,
        pods: &Pods<'a>,
    ) -> Option<PodProblem<'a>> {
        let node = pod.pod_spec()?.node_selector.get(HOSTNAME_LABEL)?;
        let mut unpinned = pods.clone();
        unpinned.constraints.node_selector.remove(HOSTNAME_LABEL);
        let fit = self.fit(nodes, pods);
        (fit >= Fit::Blocked && self.fit(nodes, &unpinned) < fit).then_some(PodProblem::Pinned {
            pod: pod.id(),
            node: NodeName(node),
            is_final: fit == Fit::Never && nodes.named(node).is_some(),
        })
    }

    fn unplaced(
        &self,
        queue: Option<&ClusterQueue>,
        nodes: &Nodes<'a>,
        pod: &'a Object,
        pods: &Pods<'a>,
        placed: i64,
    ) -> Option<PodProblem<'a>> {
        if self.fit(nodes, pods) != Fit::Never {
            let no_room = self.no_room(&FreeCapacity::new(nodes, When::Now), pods)?;
            // Its pods that have a node may not end until these have started.
            let together = || {
                self.hindrance(nodes, &Pods { count: pods.count + placed, ..pods.clone() })
                    .map(Doubt::Nodes)
            };
            return Some(PodProblem::NoRoom(NoRoom {
                doubt: no_room.doubt.or_else(together),
                ..no_room
            }));
        }
        let mut no_node = self.no_node(queue, nodes, pods);
        let scale_up = self.snapshot.events.latest(TRIGGERED_SCALE_UP, pod.id(), &pod.metadata.uid);
        no_node.growth = no_node.growth.or(scale_up.map(|event| Growth::ScaleUp(&event.message)));
        Some(PodProblem::NoNode(no_node))
    }

    /// For pods that would fit on empty nodes. Nothing if they seem to have room now.
    pub fn no_room(&self, free: &FreeCapacity<'_, 'a>, pods: &Pods<'a>) -> Option<NoRoom<'a>> {
        (self.sees_all_pods() && !free.holds(pods, pods.count)).then(|| NoRoom {
            shortage: self.shortage(free, pods),
            unavailable: unavailable(free.nodes, pods).collect(),
            doubt: self
                .hindrance(free.nodes, pods)
                .map(Doubt::Nodes)
                .or(pods.unmodelled.map(Doubt::Unmodelled)),
        })
    }
}
