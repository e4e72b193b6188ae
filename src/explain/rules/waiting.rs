//! Workloads that would fit, if it were not for others.

use super::{
    first_of, flavors, future_pods, holders, is_behind_head, kueue_reason, nodes, promise, quote,
    reservation, rival::in_each_flavor, teams, waiter::Waiter,
};
use crate::{
    explain::{
        Explainer,
        attempt::Attempt,
        finding::{Finding, Outlook, Reason},
        flavors::{Misfit, Shortfall, allows_topology, misfits},
        placement::{Room, When},
        wanted::Want,
    },
    k8s::quantity::Quantity,
    kueue::{queues::ClusterQueue, workload::Workload},
    quota::ledger::{FlavorResource, Usage},
};

/// Empty if neither quota nor the line holds it up.
pub fn for_quota(waiter: Waiter<'_, '_>) -> Vec<Finding> {
    let Waiter { explainer, workload, queue, choices } = waiter;
    let (ledger, name, now) = (&explainer.ledger, queue.name(), Usage::default());
    let holders = holders::of(explainer, queue);
    if !waiter.fits(&Usage::idle()) {
        return vec![borrowing_unseen(waiter)];
    }
    let short = misfits(choices, |pool| ledger.balance(&now, name, pool));
    let shortfalls = worth_naming(explainer, queue, &short);
    let may_be_behind = is_behind_head(explainer, queue, workload) != Some(false);
    if shortfalls.is_empty() && !may_be_behind {
        return Vec::new();
    }
    let cause = format!("ClusterQueue {name}");
    let message = match shortfalls.is_empty() {
        true => format!("{cause} has room for it."),
        false => shortage(explainer, workload, queue, &shortfalls),
    };
    let mut finding = Finding::new(Reason::WaitingForQuota, &cause, message)
        .outlook(Outlook::Clears)
        .fix("See who has what", explainer.kubectl.steward(&["usage"]));
    if let Some(first) = shortfalls.first() {
        let preempts = || waiter.gets_in("now", &now, &holders.all);
        finding = teams::share(explainer, finding, queue, first, preempts);
        let freed = waiter.freed_by(&holders).map(humantime::format_rfc3339_seconds);
        finding = finding.and(
            freed
                .map(|time| format!("Deadlines free that much by {time} at the latest."))
                .unwrap_or_default(),
        );
    }
    finding = in_line(explainer, workload, finding);
    let has_lower = |it: &&Shortfall<'_>| {
        ledger
            .holding(name, it.pool)
            .and_then(|it| it.lowest_priority)
            .is_some_and(|lowest| lowest < workload.spec.priority)
    };
    if shortfalls.iter().any(has_lower)
        && ["", "Never"].contains(&queue.spec.preemption.within_cluster_queue.as_str())
    {
        finding = finding.and("This queue does not preempt lower priorities.");
    }
    let mut doubts = Vec::new();
    if may_be_behind {
        finding = behind(waiter, finding, &mut doubts);
    }
    let stuck = waiter.held_by_stuck_work(&holders);
    if finding.outlook == Outlook::Stuck
        || stuck.as_ref().is_some_and(|it| it.outlook == Outlook::Stuck)
    {
        return stuck.into_iter().chain([doubts.iter().fold(finding, Finding::doubt)]).collect();
    }
    doubts.extend(waiter.doubt(&holders));
    stuck.into_iter().chain(waiter.weigh(&holders, finding, doubts)).collect()
}

/// Adds what may keep from a Workload the quota that is free for it now.
pub fn with_free_quota(waiter: Waiter<'_, '_>, mut finding: Finding) -> Vec<Finding> {
    let Waiter { explainer, workload, queue, choices } = waiter;
    let (holders, ledger, now) =
        (holders::of(explainer, queue), &explainer.ledger, Usage::default());
    let doubt = waiter.doubt(&holders);
    if doubt.is_none() {
        let needs = in_each_flavor(choices, |pool| ledger.balance(&now, queue.name(), pool));
        let head = reservation::in_the_way(ledger, queue, &needs, &now, &holders.reserving);
        finding = finding
            .and(head.map(|it| reservation::describe(explainer, workload, it)).unwrap_or_default());
    }
    waiter.weigh(&holders, finding, Vec::from_iter(doubt))
}

/// Adds what may keep from an admitted Workload's pods the room that `finding` says they wait for.
pub fn for_room<'a>(
    explainer: &Explainer<'a>,
    workloads: &[&'a Workload],
    finding: Finding,
) -> Finding {
    let reasons = [Reason::Fragmented, Reason::Unschedulable, Reason::PodsRefused];
    if finding.outlook != Outlook::Clears || !reasons.contains(&finding.reason) {
        return finding;
    }
    let doubt = workloads.iter().find_map(|workload| {
        let queue = explainer.snapshot.cluster_queue_of(workload)?;
        future_pods::doubt_with_quota(
            explainer,
            queue,
            workload,
            holders::of(explainer, queue).others(),
        )
    });
    doubt.into_iter().fold(finding, Finding::doubt)
}

/// Adds what a StrictFIFO line does to one that is not sure to be first in it.
fn behind(waiter: Waiter<'_, '_>, finding: Finding, doubts: &mut Vec<String>) -> Finding {
    let Waiter { explainer, workload, queue, .. } = waiter;
    let blockers = promise::blockers(explainer, queue);
    let Some(head) = blockers.first_besides(workload) else { return finding };
    let title = |other| explainer.graph.title(other).seen_from(&workload.metadata.namespace);
    let is_ahead = |other| explainer.lines.is_before(queue, other, workload);
    let is_first = is_behind_head(explainer, queue, head) == Some(false);
    let finding = finding.and(match is_first {
        true => format!(
            "The queue is StrictFIFO, so nothing passes {}, which is first in line.",
            title(head)
        ),
        false => format!(
            "The queue is StrictFIFO, so nothing passes the first in line, which may be {}.",
            title(head)
        ),
    });
    if let Some(never) = blockers.never.filter(|it| is_ahead(it) != Some(false)) {
        let deactivate =
            explainer.kubectl.patch(never.id(), &serde_json::json!({"spec": {"active": false}}));
        let finding =
            finding.fix("Its owner or an administrator can take it out of the line", deactivate);
        if is_ahead(never).is_none() {
            doubts.push(format!("{} may be ahead of it, and can never be admitted.", title(never)));
            return finding;
        }
        return finding
            .and(format!("{} is ahead of it, and can never be admitted.", title(never)))
            .outlook(Outlook::Stuck);
    }
    doubts.extend(blockers.doubtful.and_then(|other| match is_ahead(other) {
        Some(true) => Some(format!("{} is ahead of it, and may never be admitted.", title(other))),
        None => Some(format!("{} may be ahead of it, and may never be admitted.", title(other))),
        Some(false) => None,
    }));
    finding
}

/// For one that has its quota free, where Kueue places pods in a topology before it admits them.
pub fn for_topology(waiter: Waiter<'_, '_>) -> Option<Finding> {
    let Waiter { explainer, workload, queue, choices } = waiter;
    let (snapshot, ledger, usage) = (explainer.snapshot, &explainer.ledger, &Usage::default());
    if !allows_topology(snapshot, choices) {
        return None;
    }
    let room = Room::new(nodes::fleet_of(explainer, Some(queue))?, When::Now);
    let attempt = Attempt { snapshot, ledger, queue, workload, usage, admitted: &[], room: None };
    let pods = attempt.admission(choices)?.pods(snapshot, &room, workload);
    let mut placed = pods.iter().filter(|it| it.topology.is_some());
    let finding = placed.find_map(|it| nodes::no_room(explainer, &room, it));
    let finding = finding.or_else(|| room_kept(waiter))?;
    Some(in_line(explainer, workload, finding.and("Kueue admits it only once it can place it.")))
}

/// Where nodes seem to have room that Kueue does not find, it may keep that for pods that are on none.
fn room_kept(waiter: Waiter<'_, '_>) -> Option<Finding> {
    let Waiter { explainer, workload, queue, .. } = waiter;
    kueue_reason::of(explainer.snapshot, workload).filter(|it| *it == Reason::Fragmented)?;
    let holders = holders::of(explainer, queue);
    let unplaced = holders.unplaced.iter().find(|it| holders::lacks_nodes(explainer, it));
    let head = holders.reserving.iter().find(|it| it.takes_nodes && it.queue != queue.name());
    let whom = match (unplaced, head) {
        (Some(first), _) => format!("{}, whose pods are on none", waiter.title(first)),
        (None, Some(head)) => format!(
            "{}, which waits in StrictFIFO ClusterQueue {} of the same cohort",
            waiter.title(head.workload),
            head.queue
        ),
        (None, None) => return None,
    };
    let message = format!("It has quota, but Kueue keeps room on nodes for {whom}.");
    Some(Finding::new(Reason::Fragmented, "no room on nodes", message).outlook(Outlook::Clears))
}

/// It exceeds all the quota that we can see, but its cohort may have more.
fn borrowing_unseen(waiter: Waiter<'_, '_>) -> Finding {
    let Waiter { explainer, workload, queue, choices } = waiter;
    let (cause, cohort) =
        (format!("ClusterQueue {}", queue.name()), queue.cohort().unwrap_or_default());
    let message =
        format!("{cause} has to borrow for it in cohort {cohort}, not all of which could be seen.");
    let is_large_enough = |pool| kueue_reason::quota_in_use(workload).any(|it| it == pool);
    let beyond = misfits(choices, |pool| explainer.ledger.ceiling(queue.name(), pool));
    let confirmed = beyond.iter().all(|misfit| {
        let mut by_flavor = misfit.shortfalls.chunk_by(|a, b| a.pool.flavor == b.pool.flavor);
        by_flavor.any(|shortfalls| shortfalls.iter().all(|it| is_large_enough(it.pool)))
    });
    let finding = Finding::new(Reason::WaitingForQuota, cause, message)
        .and(quote("Kueue", kueue_reason::message(workload).unwrap_or_default()))
        .outlook(if confirmed { Outlook::Clears } else { Outlook::Unsure })
        .fix(
            "An administrator can list the cohort's queues",
            explainer.kubectl.run(&["get", "clusterqueues"]),
        );
    in_line(explainer, workload, finding)
}

/// The shortfalls in the flavors that it could ever fit in.
fn worth_naming<'a, 's>(
    explainer: &Explainer<'a>,
    queue: &'a ClusterQueue,
    short: &'s [Misfit<'a, '_>],
) -> Vec<&'s Shortfall<'a>> {
    let mut shortfalls = flavors::largest(short.iter().flat_map(|misfit| &misfit.shortfalls));
    let too_small =
        shortfalls.iter().filter(|it| it.needed > explainer.ledger.ceiling(queue.name(), it.pool));
    let too_small: Vec<_> = too_small.map(|it| it.pool.flavor).collect();
    if shortfalls.iter().any(|it| !too_small.contains(&it.pool.flavor)) {
        shortfalls.retain(|it| !too_small.contains(&it.pool.flavor));
    }
    shortfalls.sort_by_key(|it| !it.pool.resource.contains(['.', '/']));
    shortfalls
}

fn shortage<'a>(
    explainer: &Explainer<'a>,
    workload: &Workload,
    queue: &'a ClusterQueue,
    shortfalls: &[&Shortfall<'a>],
) -> String {
    let amounts = first_of(shortfalls, 3, |&&Shortfall { pool, needed, limit }| {
        let (FlavorResource { flavor, resource }, ceiling) =
            (pool, explainer.ledger.ceiling(queue.name(), pool));
        let state = match limit < Quantity::ZERO {
            true => format!("{} in use of {ceiling}", ceiling - limit),
            false => format!("{limit} of {ceiling} free"),
        };
        format!(
            "{} {resource} short in flavor {flavor} (it needs {needed}; {state})",
            needed - limit
        )
    });
    let mut pools: Vec<_> = shortfalls.iter().take(3).map(|it| it.pool).collect();
    let mut flavors = Vec::new();
    pools.retain(|pool| {
        !flavors.contains(&pool.flavor) && {
            flavors.push(pool.flavor);
            true
        }
    });
    let held = pools.iter().filter_map(|&pool| {
        let by = held_by(explainer, &workload.metadata.namespace, queue, pool)?;
        let place = if pools.len() > 1 { format!(" in {}", pool.flavor) } else { String::new() };
        Some(format!(" The {}{place} is held by {by}.", pool.resource))
    });
    format!("ClusterQueue {} is {amounts}.{}", queue.name(), held.collect::<String>())
}

fn held_by<'a>(
    explainer: &Explainer<'a>,
    namespace: &str,
    queue: &'a ClusterQueue,
    pool: FlavorResource<'a>,
) -> Option<String> {
    let (ledger, name) = (&explainer.ledger, queue.name());
    let holding = ledger.holding(name, pool);
    let mut parts = Vec::from_iter(holding.map(|holding| {
        first_of(&holding.holders, 3, |it| {
            format!("{} ({}, priority {})", it.id.seen_from(namespace), it.amount, it.priority)
        })
    }));
    let unseen = ledger.used(name, pool) - holding.map(|it| it.total).unwrap_or_default();
    if unseen.is_positive() {
        parts.push(format!("workloads that could not be seen ({unseen})"));
    }
    let others = ledger.cohort_users(name, pool).iter().filter(|(other, _)| *other != name);
    let others = Vec::from_iter(others.take(3).map(|(other, used)| {
        format!("{} in the same cohort ({used})", teams::name(explainer, other))
    }));
    parts.extend((!others.is_empty()).then(|| others.join(", ")));
    (!parts.is_empty()).then(|| parts.join(", and by "))
}

/// Adds its priority and its place.
pub fn in_line<'a>(explainer: &Explainer<'a>, workload: &'a Workload, finding: Finding) -> Finding {
    let own = workload.spec.priority;
    let class = workload.priority_class().map(|name| {
        match explainer
            .snapshot
            .workload_priorities
            .named(name)
            .found()
            .filter(|class| class.value != own)
        {
            Some(class) => {
                format!(" (from class {name}, which has since been changed to {})", class.value)
            }
            None => format!(" (class {name})"),
        }
    });
    let (namespace, queue) =
        (workload.metadata.namespace.clone(), workload.spec.queue_name.clone());
    explainer.wanted.add(Want::Positions { namespace, queue });
    explainer.wanted.add(Want::AllWorkloads);
    let place = explainer.lines.place(workload);
    let line = if place.ahead == 0 { String::new() } else { format!(", with {place}") };
    Finding { place: Some(place), ..finding }
        .and(format!("Its own priority is {own}{}{line}.", class.unwrap_or_default()))
}
