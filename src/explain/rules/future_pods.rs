//! Whether pods that have yet to start, and that will not end, could keep a Workload's pods out.

use std::sync::Arc;

use super::{
    lasting_pods, nodes, resource_quotas,
    rival::Rival,
    waiter::{MOST_RIVALS, Waiter},
};
use crate::{
    explain::{
        Explainer,
        demand::{Size, demands},
        flavors::choices,
        fleet::Fleet,
        placement::{Fit, Room, When},
        preemption::cohort_key,
    },
    kueue::{queues::ClusterQueue, workload::Workload},
};

/// The work of a cohort that may not end.
#[derive(Clone, Copy)]
pub struct Others<'o, 'a> {
    pub admitted: &'o [&'a Workload],
    /// Those of `admitted` whose pods may yet take room on nodes, or have it kept for them.
    pub unplaced: &'o [&'a Workload],
    pub rivals: &'o [Rival<'a>],
}

impl Others<'_, '_> {
    pub fn have_pods_to_come(self) -> bool {
        !self.rivals.is_empty() || !self.unplaced.is_empty()
    }
}

/// Why its pods may not start, even if it gets its quota.
pub fn doubt<'a>(waiter: Waiter<'_, 'a>, others: Others<'_, 'a>) -> Option<String> {
    if !others.have_pods_to_come() {
        return None;
    }
    on_nodes(waiter, others).or_else(|| in_namespace(waiter, others))
}

/// Whether it must be placed in a topology, and may never have the room there.
pub fn may_lack_room<'a>(waiter: Waiter<'_, 'a>, others: Others<'_, 'a>) -> bool {
    let Waiter { explainer, workload, queue, choices } = waiter;
    let fit = nodes::prospect(explainer, workload, Some(queue), choices).in_topology;
    fit.is_some_and(|fit| fit == Fit::Blocked || doubt(waiter, others).is_some())
}

/// As [`doubt`], for a Workload that has its quota or is taken to get it. In a topology, Kueue then has
/// room for it too.
pub fn doubt_with_quota<'a>(
    explainer: &Explainer<'a>,
    queue: &'a ClusterQueue,
    workload: &'a Workload,
    others: Others<'_, 'a>,
) -> Option<String> {
    if !others.have_pods_to_come() {
        return None;
    }
    let snapshot = explainer.snapshot;
    let demands = demands(snapshot, workload, queue.covers("pods"), Size::Fewest);
    let choices = &choices(snapshot, queue, workload, &demands);
    let waiter = Waiter { explainer, workload, queue, choices };
    match choices.iter().flat_map(|it| &it.allowed).all(|it| snapshot.has_topology(it)) {
        true => in_namespace(waiter, others),
        false => doubt(waiter, others),
    }
}

fn on_nodes<'a>(waiter: Waiter<'_, 'a>, others: Others<'_, 'a>) -> Option<String> {
    let Waiter { explainer, workload, queue, choices } = waiter;
    let fleet = nodes::fleet_of(explainer, Some(queue))?;
    let takers = |can_pass: &dyn Fn(&Rival<'a>) -> bool| {
        let rivals = others.rivals.iter().filter(|it| it.takes_nodes && can_pass(it));
        Vec::from_iter(others.unplaced.iter().copied().chain(rivals.map(|it| it.workload)))
    };
    // Rivals are only ever added, so their number tells one set from another.
    let all =
        format!("future pods {} {}", cohort_key(&explainer.ledger, queue), others.rivals.len());
    if choices.is_empty() || !crowd_out(&all, || takers(&|_| true), waiter, fleet) {
        return None;
    }
    let first = if others.rivals.len() + others.unplaced.len() > MOST_RIVALS {
        let rivals = others.rivals.iter().filter(|it| it.takes_nodes).map(|it| it.workload);
        others.unplaced.iter().copied().chain(rivals).find(|it| it.id() != workload.id())?
    } else {
        let mut passing = takers(&|rival| waiter.may_be_passed_by(rival));
        passing.retain(|it| it.id() != workload.id());
        let name = format!("{:?}", Vec::from_iter(passing.iter().map(|it| it.id())));
        *passing.first().filter(|_| crowd_out(&name, || passing.clone(), waiter, fleet))?
    };
    Some(format!(
        "Work that may not end, such as {}, could keep the room that it needs on nodes.",
        waiter.title(first)
    ))
}

/// Whether the pods of `workloads` could leave the waiter's no room. `name` stands for them.
fn crowd_out<'a>(
    name: &str,
    workloads: impl FnOnce() -> Vec<&'a Workload>,
    waiter: Waiter<'_, 'a>,
    fleet: &Fleet<'a>,
) -> bool {
    let explainer = waiter.explainer;
    let requests = explainer.memos.requests.get_or(name, || {
        let mut workloads = workloads();
        let pod_sets = workloads.iter().flat_map(|it| lasting_pods::pod_sets(it));
        let mut requests = lasting_pods::requests(explainer.snapshot, fleet, pod_sets);
        workloads.retain(|it| it.status.admission.is_some() && explainer.graph.never_ends(it));
        let mut room = Room::new(fleet, When::Eventually);
        room.evict(&workloads);
        requests.vacated = room.changes;
        Arc::new(requests)
    });
    lasting_pods::leave_no_room(name, &requests, waiter, fleet)
}

/// A pod counts against a ResourceQuota from when it is created, whether or not it runs.
fn in_namespace<'a>(waiter: Waiter<'_, 'a>, others: Others<'_, 'a>) -> Option<String> {
    let Waiter { explainer, workload, .. } = waiter;
    let namespace = &workload.metadata.namespace;
    explainer.snapshot.resource_quotas.within(namespace).next()?;
    let is_beside =
        |it: &&Workload| it.metadata.namespace == *namespace && it.id() != workload.id();
    let rivals = others.rivals.iter().filter(|it| !it.only_reserves && waiter.may_be_passed_by(it));
    let mut passing =
        Vec::from_iter(rivals.map(|it| it.workload).filter(is_beside).take(MOST_RIVALS));
    let first = *passing.first()?;
    passing.extend(others.admitted.iter().copied().filter(is_beside).take(MOST_RIVALS));
    let quota = resource_quotas::filled_by(explainer, workload, &passing)?;
    Some(format!(
        "The pods of work that may not end, such as {}, could fill ResourceQuota {quota}.",
        waiter.title(first)
    ))
}
