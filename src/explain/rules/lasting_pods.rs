//! Whether pods that were not read, and that never end, could leave a Workload no room on nodes.

use std::{collections::BTreeMap, sync::Arc};

use super::nodes::{self, Placed};
use crate::{
    explain::{
        Explainer,
        flavors::Choice,
        fleet::Fleet,
        placement::{Pods, Room, When},
        wanted::Want,
    },
    k8s::quantity::Quantity,
    kueue::{
        queues::ClusterQueue,
        workload::{Stage, Workload},
    },
};

/// By resource: how many such pods request it, and how much they request in all.
pub type Requests = BTreeMap<String, (i64, Quantity)>;

/// If so, it asks for every namespace's pods.
pub fn could_crowd_out<'a>(
    explainer: &Explainer<'a>,
    workload: &'a Workload,
    queue: &'a ClusterQueue,
    choices: &[Choice<'a>],
) -> bool {
    let fleet = nodes::fleet_of(explainer, Some(queue));
    let Some(fleet) = fleet.filter(|_| !explainer.snapshot.pods.is_total()) else { return false };
    explainer.wanted.add(Want::AllServers);
    let unread = explainer.memos.unread_pods.get_or("", || Arc::new(requests(explainer, fleet)));
    let is_at_risk = |Placed { pods, .. }: &Placed<'a>| {
        explainer
            .memos
            .answers
            .get_or(&format!("at risk {}", pods.key()), || leaves_no_room(&unread, fleet, pods))
    };
    let is_possible = workload.spec.pod_sets.iter().any(|pod_set| {
        nodes::placements(explainer, fleet, workload, Some(queue), pod_set, choices)
            .iter()
            .any(is_at_risk)
    });
    if is_possible {
        explainer.wanted.add(Want::AllPods);
    }
    is_possible
}

/// From the Workloads that never end, and the Deployments and StatefulSets that have none.
fn requests<'a>(explainer: &Explainer<'a>, fleet: &Fleet<'a>) -> Requests {
    let snapshot = explainer.snapshot;
    let queued = snapshot
        .workloads
        .all()
        .filter(|it| it.stage() == Stage::Admitted && explainer.graph.never_ends(it));
    let queued = queued.flat_map(|it| {
        it.spec.pod_sets.iter().map(|set| (it.id().namespace, &set.template.spec, set.count))
    });
    let outside =
        snapshot.objects.iter().filter(|it| it.id().is_replicated() && it.queue().is_none());
    let outside = outside.filter_map(|it| Some((it.id().namespace, it.pod_spec()?, it.replicas?)));
    let mut requests = Requests::new();
    for (namespace, spec, count) in
        queued.chain(outside).filter(|(it, ..)| !snapshot.pods.includes(it))
    {
        for (resource, each) in Pods::of_spec(snapshot, fleet, namespace, spec, count).each {
            let (pods, total) = requests.entry(resource).or_default();
            (*pods, *total) = (pods.saturating_add(count), *total + each.times(count));
        }
    }
    requests
}

/// Takes them to be on whichever nodes they would close soonest.
fn leaves_no_room<'a>(unread: &Requests, fleet: &Fleet<'a>, pods: &Pods<'a>) -> bool {
    let room = Room::new(fleet, When::Eventually);
    let roomy = Vec::from_iter(room.hosts(pods).filter(|&host| room.slots(host, &pods.each) > 0));
    if !pods.each.keys().any(|resource| unread.contains_key(resource)) {
        return false;
    }
    let closed = pods.each.iter().map(|(resource, &need)| {
        let (count, mut left) = unread.get(resource).copied().unwrap_or_default();
        let mut spares = Vec::from_iter(roomy.iter().map(|&host| room.free(host, resource) - need));
        spares.sort_unstable();
        let is_used_up = |spare: &Quantity| {
            left = left - *spare;
            left.is_positive()
        };
        spares.into_iter().take(count as usize).take_while(is_used_up).count()
    });
    let open = roomy.len().saturating_sub(closed.sum()) as i64;
    let needs_a_domain =
        pods.count > 1 && pods.topology.as_ref().is_some_and(|it| it.required.is_some());
    needs_a_domain || open < if pods.take_turns { pods.fewest() } else { pods.count }
}
