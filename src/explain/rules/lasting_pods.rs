//! Whether pods that never end, and whose nodes are not known, could leave a Workload no room.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    nodes::{self, Placed},
    waiter::Waiter,
};
use crate::{
    explain::{
        Explainer, Snapshot,
        fleet::Fleet,
        placement::{Changes, Pods, Room, When},
        wanted::Want,
    },
    k8s::{meta::Amounts, pod::PodSpec, quantity::Quantity},
    kueue::workload::{Stage, Workload},
};

/// What some pods request.
#[derive(Default)]
pub struct Requests {
    pods: i64,
    by_resource: BTreeMap<String, Request>,
    /// The room of those that are on a node now, which would otherwise count twice.
    pub vacated: Changes,
}

#[derive(Clone, Copy, Default)]
struct Request {
    pods: i64,
    largest: Quantity,
    total: Quantity,
}

/// If so, it asks for every namespace's pods.
pub fn could_crowd_out(waiter: Waiter<'_, '_>) -> bool {
    let Waiter { explainer, queue, .. } = waiter;
    let fleet = nodes::fleet_of(explainer, Some(queue));
    let Some(fleet) = fleet.filter(|_| !explainer.snapshot.pods.is_total()) else { return false };
    explainer.wanted.add(Want::AllServers);
    let unread = explainer.memos.requests.get_or("unread", || Arc::new(unread(explainer, fleet)));
    let is_possible = leave_no_room("unread", &unread, waiter, fleet);
    if is_possible {
        explainer.wanted.add(Want::AllPods);
    }
    is_possible
}

/// From the Workloads that never end, and the Deployments and StatefulSets that have none.
fn unread<'a>(explainer: &Explainer<'a>, fleet: &Fleet<'a>) -> Requests {
    let snapshot = explainer.snapshot;
    let queued = snapshot
        .workloads
        .all()
        .filter(|it| it.stage() == Stage::Admitted && explainer.graph.never_ends(it));
    let outside = snapshot.objects().filter(|it| it.id().is_replicated() && it.queue().is_none());
    let outside = outside.filter_map(|it| Some((it.id().namespace, it.pod_spec()?, it.replicas?)));
    let all = queued.flat_map(pod_sets).chain(outside);
    requests(snapshot, fleet, all.filter(|(it, ..)| !snapshot.pods.includes(it)))
}

/// The namespace, spec and count of each.
pub fn pod_sets(workload: &Workload) -> impl Iterator<Item = (&str, &PodSpec, i64)> {
    let all = workload.spec.pod_sets.iter();
    all.map(|set| (workload.id().namespace, &set.template.spec, set.count))
}

pub fn requests<'a>(
    snapshot: &'a Snapshot,
    fleet: &Fleet<'a>,
    pod_sets: impl Iterator<Item = (&'a str, &'a PodSpec, i64)>,
) -> Requests {
    let mut requests = Requests::default();
    for (namespace, spec, count) in pod_sets.filter(|(.., count)| *count > 0) {
        requests.pods = requests.pods.saturating_add(count);
        for (resource, each) in Pods::of_spec(snapshot, fleet, namespace, spec, count).each {
            let Request { pods, largest, total } =
                requests.by_resource.entry(resource).or_default();
            (*pods, *largest) = (pods.saturating_add(count), each.max(*largest));
            *total += each.times(count);
        }
    }
    requests
}

/// Whether pods with these requests could keep the waiter's out, in some flavor. `name` stands for them.
pub fn leave_no_room<'a>(
    name: &str,
    requests: &Requests,
    waiter: Waiter<'_, 'a>,
    fleet: &Fleet<'a>,
) -> bool {
    let Waiter { explainer, workload, queue, choices } = waiter;
    let is_at_risk = |Placed { pods, .. }: &Placed<'a>| {
        let key = format!("at risk {name} {}", pods.key());
        explainer.memos.answers.get_or(&key, || {
            let mut room = Room::new(fleet, When::Eventually);
            room.changes.clone_from(&requests.vacated);
            is_crowded_out(requests, &room, pods)
        })
    };
    requests.pods > 0
        && workload.spec.pod_sets.iter().any(|pod_set| {
            nodes::placements(explainer, fleet, workload, Some(queue), pod_set, choices)
                .iter()
                .any(is_at_risk)
        })
}

fn is_crowded_out<'a>(others: &Requests, room: &Room<'_, 'a>, pods: &Pods<'a>) -> bool {
    let count = if pods.take_turns { pods.fewest() } else { pods.count };
    let needs_a_domain = count > 1
        && pods.topology.as_ref().is_some_and(|it| it.required.is_some() || it.slices.is_some());
    let together = pods.each.iter().map(|(name, each)| (name.clone(), each.times(count))).collect();
    pods.each.keys().any(|resource| others.by_resource.contains_key(resource))
        && open_hosts(others, room, pods, &together) == 0
        && (needs_a_domain || open_hosts(others, room, pods, &pods.each) < count)
}

/// How many hosts still have `needs` free, with the others on whichever hosts they would close soonest.
fn open_hosts<'a>(others: &Requests, room: &Room<'_, 'a>, pods: &Pods<'a>, needs: &Amounts) -> i64 {
    let roomy = Vec::from_iter(room.hosts(pods).filter(|&host| room.slots(host, needs) > 0));
    let contested = || {
        needs.iter().filter_map(|(name, &need)| Some((name, need, *others.by_resource.get(name)?)))
    };
    // Their amounts limit how many hosts they can close, and so does their number.
    let by_amount = contested().map(|(resource, need, Request { pods, total: mut left, .. })| {
        let mut spares = Vec::from_iter(roomy.iter().map(|&host| room.free(host, resource) - need));
        spares.sort_unstable();
        let is_used_up = |spare: &Quantity| {
            left = left - *spare;
            left.is_positive()
        };
        spares.into_iter().take(pods as usize).take_while(is_used_up).count()
    });
    let pods_to_close = |&host: &usize| {
        let harmless = contested().map(|(resource, need, Request { largest, .. })| {
            (room.free(host, resource) - need).count_of(largest)
        });
        Some(harmless.min()?.saturating_add(1))
    };
    let (mut costs, mut left) =
        (Vec::from_iter(roomy.iter().filter_map(pods_to_close)), others.pods);
    costs.sort_unstable();
    let by_number = costs.into_iter().take_while(|&cost| {
        left -= cost;
        left >= 0
    });
    (roomy.len() - by_number.count().min(by_amount.sum())) as i64
}
