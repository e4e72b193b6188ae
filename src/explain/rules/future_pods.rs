//! Whether pods that have yet to start, and that will not end, could keep a Workload's pods out.

use std::sync::Arc;

use super::{
    holders::Holders,
    lasting_pods::{self, Requests},
    nodes, resource_quotas,
    rival::Rival,
    waiter::{MOST_RIVALS, Waiter},
};
use crate::{explain::fleet::Fleet, kueue::workload::Workload};

/// Why its pods may not start, even if it gets its quota.
pub fn doubt<'a>(waiter: Waiter<'_, 'a>, holders: &Holders<'a>) -> Option<String> {
    if holders.rivals.is_empty() && holders.unplaced.is_empty() {
        return None;
    }
    on_nodes(waiter, holders).or_else(|| in_namespace(waiter, holders))
}

fn on_nodes<'a>(waiter: Waiter<'_, 'a>, holders: &Holders<'a>) -> Option<String> {
    let Waiter { explainer, workload, queue, choices } = waiter;
    let fleet = nodes::fleet_of(explainer, Some(queue))?;
    let takers = |can_pass: &dyn Fn(&Rival<'a>) -> bool| {
        let rivals = holders.rivals.iter().filter(|it| it.takes_nodes && can_pass(it));
        Vec::from_iter(holders.unplaced.iter().copied().chain(rivals.map(|it| it.workload)))
    };
    let crowds = |name: &str, requests: &Requests| {
        lasting_pods::leave_no_room(name, requests, waiter, fleet)
    };
    let name = format!("future pods {}", queue.name());
    let of_all = explainer
        .memos
        .requests
        .get_or(&name, || Arc::new(requests(waiter, fleet, &takers(&|_| true))));
    if choices.is_empty() || !crowds(&name, &of_all) {
        return None;
    }
    let first = if holders.rivals.len() + holders.unplaced.len() > MOST_RIVALS {
        let rivals = holders.rivals.iter().filter(|it| it.takes_nodes).map(|it| it.workload);
        holders.unplaced.iter().copied().chain(rivals).find(|it| it.id() != workload.id())?
    } else {
        let mut others = takers(&|rival| waiter.may_be_passed_by(rival));
        others.retain(|it| it.id() != workload.id());
        let name = format!("{:?}", Vec::from_iter(others.iter().map(|it| it.id())));
        *others.first().filter(|_| crowds(&name, &requests(waiter, fleet, &others)))?
    };
    Some(format!(
        "Work that may not end, such as {}, could keep the room that it needs on nodes.",
        waiter.title(first)
    ))
}

fn requests<'a>(waiter: Waiter<'_, 'a>, fleet: &Fleet<'a>, workloads: &[&'a Workload]) -> Requests {
    let pod_sets = workloads.iter().flat_map(|it| lasting_pods::pod_sets(it));
    lasting_pods::requests(waiter.explainer.snapshot, fleet, pod_sets)
}

/// A pod counts against a ResourceQuota from when it is created, whether or not it runs.
fn in_namespace<'a>(waiter: Waiter<'_, 'a>, holders: &Holders<'a>) -> Option<String> {
    let Waiter { explainer, workload, .. } = waiter;
    let namespace = &workload.metadata.namespace;
    explainer.snapshot.resource_quotas.within(namespace).next()?;
    let is_beside =
        |it: &&Workload| it.metadata.namespace == *namespace && it.id() != workload.id();
    let rivals =
        holders.rivals.iter().filter(|it| !it.only_reserves && waiter.may_be_passed_by(it));
    let mut others =
        Vec::from_iter(rivals.map(|it| it.workload).filter(is_beside).take(MOST_RIVALS));
    let first = *others.first()?;
    others.extend(holders.lasting.workloads.iter().copied().filter(is_beside).take(MOST_RIVALS));
    let quota = resource_quotas::filled_by(explainer, workload, &others)?;
    Some(format!(
        "The pods of work that may not end, such as {}, could fill ResourceQuota {quota}.",
        waiter.title(first)
    ))
}
