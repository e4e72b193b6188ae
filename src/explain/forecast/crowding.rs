//! Whether pods that will not end, and whose nodes are not known, could leave a Workload no room.

use super::{Forecaster, prospect::Prospect};
use crate::{
    explain::{
        memo::Memo,
        scheduler::{
            nodes::Nodes,
            placement::{FreeCapacity, IncomingPods, When},
            pods::Pods,
        },
        wanted::Want,
    },
    k8s::meta::InternedLabels,
    kueue::{
        queues::ClusterQueue,
        workload::{Stage, Workload},
    },
};

#[derive(Default)]
pub struct Crowd<'a> {
    pods: IncomingPods,
    /// Those that are on nodes now and may move, which would otherwise count twice.
    moving: Vec<&'a Workload>,
    answers: Memo<Pods<'a>, bool>,
}

impl<'a> Crowd<'a> {
    pub fn leaves_no_room(&self, nodes: &Nodes<'a>, prospect: &Prospect<'a>) -> bool {
        let is_crowded_out = |pods: &Pods<'a>| {
            self.answers.get_or(pods, || {
                let (mut free, count) =
                    (FreeCapacity::new(nodes, When::Eventually), pods.needed_at_once());
                // Where they do not fit in any case, the prospect has the doubt.
                free.holds(pods, count) && {
                    free.evict(self.moving.iter().copied());
                    !free.holds_despite(pods, count, &self.pods)
                }
            })
        };
        self.pods.count > 0 && prospect.placements.iter().any(is_crowded_out)
    }
}

impl<'a> Forecaster<'a> {
    pub fn incoming(
        &self,
        nodes: &Nodes<'a>,
        workloads: impl IntoIterator<Item = &'a Workload>,
    ) -> IncomingPods {
        let mut incoming = IncomingPods::default();
        for workload in workloads {
            for pod_set in &workload.spec.pod_sets {
                incoming.add(&self.pods_of_set(nodes, workload, pod_set, pod_set.count, &[]));
            }
        }
        incoming
    }

    pub(super) fn crowd(&self, queue: &ClusterQueue, workloads: &[&'a Workload]) -> Crowd<'a> {
        let Some(nodes) = workloads.first().and_then(|_| self.nodes_for(Some(queue))) else {
            return Crowd::default();
        };
        let mut moving = workloads.to_vec();
        moving.retain(|workload| {
            workload.status.admission.is_some() && self.graph.never_ends(workload)
        });
        Crowd {
            pods: self.incoming(nodes, workloads.iter().copied()),
            moving,
            answers: Memo::default(),
        }
    }

    /// Whether services in namespaces whose pods were not read could take all the room that it
    /// needs. If so, it asks for those pods.
    pub(super) fn may_be_crowded_out_unseen(
        &self,
        queue: &ClusterQueue,
        prospect: &Prospect<'a>,
    ) -> bool {
        let snapshot = self.snapshot;
        let Some(nodes) = self.nodes_for(Some(queue)).filter(|_| !snapshot.pods.is_total()) else {
            return false;
        };
        self.want(Want::AllServers);
        let unread = self.unread_pods.get_or_init(|| {
            let queued = snapshot.workloads.all().filter(|workload| {
                workload.stage() == Stage::Admitted
                    && self.graph.never_ends(workload)
                    && !snapshot.pods.includes(&workload.metadata.namespace)
            });
            let mut pods = self.incoming(nodes, queued);
            for object in snapshot
                .objects()
                .filter(|object| object.id().is_replicated() && object.queue().is_none())
            {
                let namespace = object.id().namespace;
                if let Some((spec, count)) = object
                    .pod_spec()
                    .zip(object.replicas)
                    .filter(|_| !snapshot.pods.includes(namespace))
                {
                    pods.add(&self.pods(nodes, namespace, spec, InternedLabels::default, count));
                }
            }
            Crowd { pods, ..Crowd::default() }
        });
        // Any of those pods may have a host port that it needs.
        let may_conflict = prospect.placements.iter().any(|pods| pods.traits.is_some());
        (may_conflict || unread.leaves_no_room(nodes, prospect)) && !self.sees_all_pods()
    }
}
