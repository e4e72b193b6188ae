//! Workloads that would fit, if it were not for others.

use serde_json::json;

use super::{first_of, flavors, kueue_reason, quote};
use crate::{
    explain::{
        Explainer,
        demand::demands,
        finding::{Finding, Outlook, Reason},
        flavors::{Misfit, Shortfall, choices, misfits},
    },
    kueue::{queues::ClusterQueue, workload::Workload},
    quota::ledger::FlavorResource,
};

pub fn for_quota<'a>(
    explainer: &Explainer<'a>,
    workload: &'a Workload,
    queue: &'a ClusterQueue,
) -> Option<Finding> {
    let (ledger, name) = (&explainer.ledger, queue.name());
    let demands = demands(explainer.snapshot, workload, queue.covers("pods"));
    let choices = choices(explainer.snapshot, queue, workload, &demands);
    if !misfits(&choices, |pool| ledger.ceiling(name, pool)).is_empty() {
        return Some(borrowing_unseen(explainer, workload, queue));
    }
    let short = misfits(&choices, |pool| ledger.free(name, pool));
    let shortage = shortage(explainer, workload, queue, &short);
    let head =
        explainer.lines.head(name).filter(|head| queue.is_strict() && head.id() != workload.id());
    let head = head.filter(|_| explainer.lines.ahead_of(workload) > 0);
    if shortage.is_none() && head.is_none() {
        return None;
    }
    let cause = format!("ClusterQueue {name}");
    let message = shortage.unwrap_or_else(|| format!("{cause} has room for it."));
    let mut finding = Finding::new(Reason::WaitingForQuota, &cause, message)
        .and(priority(explainer, workload))
        .outlook(Outlook::Clears)
        .fix(
            "See what holds the quota",
            explainer.kubectl.run(&["get", "workloads.kueue.x-k8s.io", "-A"]),
        );
    if let Some(head) = head {
        let title = explainer.graph.title(head).seen_from(&workload.metadata.namespace);
        finding = finding.and(format!(
            "The queue is StrictFIFO, so nothing passes {title}, which is first in line."
        ));
        if flavors::is_hopeless(explainer, head, queue) {
            let deactivate =
                explainer.kubectl.patch(head.id(), &json!({"spec": {"active": false}}));
            let finding = finding.and("That one can never be admitted.").outlook(Outlook::Stuck);
            return Some(
                finding
                    .fix("Its owner or an administrator can take it out of the line", deactivate),
            );
        }
    }
    let lowest = |pool| ledger.holding(name, pool)?.lowest_priority;
    let mut pools = short.iter().flat_map(|misfit| &misfit.shortfalls).map(|it| it.pool);
    if pools.any(|pool| lowest(pool).is_some_and(|lowest| lowest < workload.spec.priority))
        && ["", "Never"].contains(&queue.spec.preemption.within_cluster_queue.as_str())
    {
        finding = finding.and("This queue does not preempt lower priorities.");
    }
    let lasting = |pool| ledger.holding(name, pool).map(|it| it.lasting).unwrap_or_default();
    if !short.is_empty()
        && !misfits(&choices, |pool| ledger.ceiling(name, pool) - lasting(pool)).is_empty()
    {
        let note =
            "Notebooks or servers hold what it needs, and they run until somebody stops them.";
        finding = finding.and(note).outlook(Outlook::Unsure);
    }
    Some(finding)
}

/// It exceeds all the quota that we can see, but its cohort may have more.
fn borrowing_unseen<'a>(
    explainer: &Explainer<'a>,
    workload: &'a Workload,
    queue: &ClusterQueue,
) -> Finding {
    let (cause, cohort) =
        (format!("ClusterQueue {}", queue.name()), queue.cohort().unwrap_or_default());
    let message =
        format!("{cause} has to borrow for it in cohort {cohort}, not all of which could be seen.");
    let confirmed = kueue_reason::of(workload) == Some(Reason::WaitingForQuota);
    Finding::new(Reason::WaitingForQuota, cause, message)
        .and(quote("Kueue", workload.refusal().map_or("", |refusal| &refusal.message)))
        .and(priority(explainer, workload))
        .outlook(if confirmed { Outlook::Clears } else { Outlook::Unsure })
        .fix(
            "An administrator can list the cohort's queues",
            explainer.kubectl.run(&["get", "clusterqueues"]),
        )
}

fn shortage<'a>(
    explainer: &Explainer<'a>,
    workload: &Workload,
    queue: &'a ClusterQueue,
    short: &[Misfit<'a, '_>],
) -> Option<String> {
    let ceiling = |pool| explainer.ledger.ceiling(queue.name(), pool);
    let mut shortfalls = flavors::largest(short.iter().flat_map(|misfit| &misfit.shortfalls));
    // First the flavors that it could ever fit in.
    shortfalls.sort_by_key(|it| it.needed > ceiling(it.pool));
    let first = shortfalls.first()?;
    let amounts = first_of(&shortfalls, 3, |&&Shortfall { pool, needed, limit }| {
        let FlavorResource { flavor, resource } = pool;
        format!(
            "{} {resource} short in flavor {flavor} (it needs {needed}; {limit} of {} free)",
            needed - limit,
            ceiling(pool)
        )
    });
    let holders = holders(explainer, &workload.metadata.namespace, queue, first.pool);
    Some(format!("ClusterQueue {} is {amounts}.{holders}", queue.name()))
}

fn holders<'a>(
    explainer: &Explainer<'a>,
    namespace: &str,
    queue: &'a ClusterQueue,
    pool: FlavorResource<'a>,
) -> String {
    let (ledger, name) = (&explainer.ledger, queue.name());
    let holding = ledger.holding(name, pool);
    let mut parts = Vec::new();
    if let Some(holding) = holding {
        parts.push(first_of(&holding.holders, 3, |holder| {
            format!(
                "{} ({}, priority {})",
                holder.id.seen_from(namespace),
                holder.amount,
                holder.priority
            )
        }));
    }
    let unseen = ledger.used(name, pool) - holding.map(|it| it.total).unwrap_or_default();
    if unseen.is_positive() {
        parts.push(format!("workloads that could not be seen ({unseen})"));
    }
    let others = ledger.cohort_users(name, pool).iter().filter(|(other, _)| *other != name);
    parts.extend(
        others
            .take(3)
            .map(|(other, used)| format!("ClusterQueue {other} in the same cohort ({used})")),
    );
    match parts.is_empty() {
        true => String::new(),
        false => format!(" The {} is held by {}.", pool.resource, parts.join(", and by ")),
    }
}

pub fn priority<'a>(explainer: &Explainer<'a>, workload: &'a Workload) -> String {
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
    let line = match explainer.lines.ahead_of(workload) {
        0 => String::new(),
        ahead => format!(", with {ahead} ahead of it"),
    };
    format!("Its own priority is {own}{}{line}.", class.unwrap_or_default())
}
