//! Whether a node can take the pods: ever, and now.

use std::sync::Arc;

use super::{checks, growth, node_words};
use crate::{
    explain::{
        Explainer,
        finding::{Finding, Outlook, Reason},
        flavors::Choice,
        fleet::Fleet,
        placement::{Fit, Pods, Room, When},
        wanted::Want,
    },
    k8s::pod::PodSpec,
    kueue::{
        queues::ClusterQueue,
        workload::{PodSet, Workload},
    },
    quota::ledger::FlavorResource,
};

/// No more ways of combining one pod set's flavors are tried.
const MOST_COMBINATIONS: usize = 64;

/// A pod set in one combination of flavors.
pub struct Placed<'a> {
    flavors: Vec<&'a str>,
    pub pods: Pods<'a>,
    fit: Fit,
}

/// What nodes mean for a Workload that has yet to be admitted.
#[derive(Default)]
pub struct Prospect {
    pub finding: Option<Finding>,
    /// Why waiting cannot be promised to help.
    pub doubt: Option<String>,
    /// Kueue could admit it where its pods do not all run.
    pub may_hang: bool,
    /// How well it fits in the topology that it must be placed in, if there is no other way.
    pub in_topology: Option<Fit>,
}

/// The nodes on which a queue's work runs, if they could be read and are this cluster's.
pub fn fleet_of<'e, 'a>(
    explainer: &'e Explainer<'a>,
    queue: Option<&ClusterQueue>,
) -> Option<&'e Fleet<'a>> {
    if checks::has_one_by(explainer, queue, "multikueue") { None } else { explainer.fleet() }
}

pub fn pods_of<'a>(
    explainer: &Explainer<'a>,
    fleet: &Fleet<'a>,
    namespace: &str,
    spec: &PodSpec,
    count: i64,
) -> Pods<'a> {
    let pods = Pods::of_spec(explainer.snapshot, fleet, namespace, spec, count);
    if pods.unmodelled.is_some() {
        explainer.wanted.add(Want::ResourceSlices);
    }
    pods
}

pub fn fit<'a>(explainer: &Explainer<'a>, fleet: &Fleet<'a>, pods: &Pods<'a>) -> Fit {
    explainer.memos.fits.get_or(&pods.key(), || Fit::of(fleet, pods))
}

/// `lead` starts the message, and may be empty.
pub fn fits_no_node<'a>(
    explainer: &Explainer<'a>,
    queue: Option<&ClusterQueue>,
    fleet: &Fleet<'a>,
    pods: &Pods<'a>,
    lead: &str,
) -> Finding {
    let lack = explainer.memos.lacks.get_or(&pods.key(), || node_words::lack(fleet, pods));
    let finding = Finding::new(Reason::FitsNoNode, lack.cause, format!("{lead}{}", lack.message));
    let finding = finding.fix(
        lack.advice,
        explainer.kubectl.run(&lack.command.iter().map(String::as_str).collect::<Vec<_>>()),
    );
    match growth::of(explainer, queue, fleet, pods) {
        Some(growth) => finding.and(growth).outlook(Outlook::Unsure),
        None => finding,
    }
}

/// The pod set in every combination of flavors in which Kueue could ever admit it.
pub fn placements<'a>(
    explainer: &Explainer<'a>,
    fleet: &Fleet<'a>,
    workload: &'a Workload,
    queue: Option<&'a ClusterQueue>,
    pod_set: &'a PodSet,
    choices: &[Choice<'a>],
) -> Arc<[Placed<'a>]> {
    let own: Vec<_> = choices.iter().filter(|it| std::ptr::eq(it.pod_set, pod_set)).collect();
    let count = own.first().map_or(pod_set.count, |choice| choice.count);
    let mut pods =
        pods_of(explainer, fleet, &workload.metadata.namespace, &pod_set.template.spec, count);
    let job = explainer.graph.owners_of(workload).next();
    pods.take_turns = job.and_then(|it| it.object).is_some_and(|it| it.has_independent_pods);
    let Some(queue) = queue else {
        pods.tolerate_any_taint();
        return [Placed { flavors: Vec::new(), fit: fit(explainer, fleet, &pods), pods }].into();
    };
    let offers: Vec<_> = own.iter().map(|choice| (&choice.needs, &choice.allowed)).collect();
    let key = format!("{} {offers:?} {:?} {}", queue.name(), pod_set.topology_request, pods.key());
    explainer.memos.placements.get_or(&key, || {
        let mut combinations = vec![Vec::new()];
        for Choice { needs, allowed, .. } in &own {
            let is_large_enough = |&flavor: &&'a str| {
                let ceiling = |resource| {
                    explainer.ledger.ceiling(queue.name(), FlavorResource { flavor, resource })
                };
                needs.iter().all(|&(resource, amount)| amount <= ceiling(resource))
            };
            let viable: Vec<_> = allowed.iter().copied().filter(is_large_enough).collect();
            let flavors = if viable.is_empty() { allowed } else { &viable };
            let longer = combinations.iter().flat_map(|so_far: &Vec<&str>| {
                flavors.iter().map(|flavor| [&so_far[..], &[*flavor]].concat())
            });
            combinations = longer.take(MOST_COMBINATIONS).collect();
        }
        let place = |flavors: Vec<&'a str>| {
            let pods = pods.clone().in_flavors(explainer.snapshot, pod_set, &flavors);
            Placed { flavors, fit: fit(explainer, fleet, &pods), pods }
        };
        combinations.into_iter().map(place).collect()
    })
}

pub fn prospect<'a>(
    explainer: &Explainer<'a>,
    workload: &'a Workload,
    queue: Option<&'a ClusterQueue>,
    choices: &[Choice<'a>],
) -> Prospect {
    let mut prospect = Prospect::default();
    let Some(fleet) = fleet_of(explainer, queue) else { return prospect };
    for pod_set in &workload.spec.pod_sets {
        let all = placements(explainer, fleet, workload, queue, pod_set, choices);
        let has_nodes = |it: &Placed<'a>| !fleet.eligible(&it.pods.constraints, &[]).is_empty();
        let Some(best) =
            all.iter().min_by_key(|it| (it.fit, it.fit == Fit::Never && !has_nodes(it)))
        else {
            continue;
        };
        // Kueue passes over a flavor in whose topology the pods do not fit.
        let plain = all.iter().filter(|it| it.pods.topology.is_none()).max_by_key(|it| it.fit);
        let worst = plain.filter(|it| it.fit > best.fit).unwrap_or(best);
        prospect.may_hang |= plain.is_some_and(|it| it.fit != Fit::Fits);
        let is_unseen =
            explainer.graph.owners_of(workload).next().is_some_and(|it| it.object.is_none());
        if is_unseen && matches!(worst.fit, Fit::InTurns(_)) {
            explainer.wanted.add(Want::Namespace(workload.metadata.namespace.clone()));
        }
        prospect.in_topology = prospect.in_topology.max(plain.is_none().then_some(best.fit));
        if best.fit == Fit::Never {
            let lead = match workload.spec.pod_sets.len() {
                1 => String::new(),
                _ => format!("Pod set {} cannot run. ", pod_set.name),
            };
            prospect
                .finding
                .get_or_insert_with(|| fits_no_node(explainer, queue, fleet, &best.pods, &lead));
        } else if worst.fit != Fit::Fits {
            let risk = match worst.fit > best.fit {
                true => format!(
                    "Kueue may admit it in flavor {}, unless it selects the nodes of {}. ",
                    worst.flavors.join(" and "),
                    best.flavors.join(" and ")
                ),
                false => String::new(),
            };
            prospect.doubt =
                Some(format!("{risk}{}", hindrance(explainer, fleet, &worst.pods, worst.fit)));
        } else if pod_set.template.spec.depends_on_other_pods() {
            let unknown = "Whether its pod affinity or spread constraints can be met is not known.";
            prospect.doubt.get_or_insert_with(|| unknown.to_owned());
        }
    }
    prospect
}

/// What keeps pods from fitting, even after others have ended.
pub fn hindrance<'a>(
    explainer: &Explainer<'a>,
    fleet: &Fleet<'a>,
    pods: &Pods<'a>,
    fit: Fit,
) -> String {
    match fit {
        Fit::Fits => String::new(),
        Fit::InTurns(most) => {
            format!("Only {most} of its {} pods fit on nodes at a time.", pods.count)
        }
        Fit::Blocked => {
            explainer.memos.sentences.get_or(&format!("blocked {}", pods.key()), || {
                node_words::blocked(&explainer.graph, fleet, pods)
            })
        }
        Fit::Never => {
            explainer.memos.lacks.get_or(&pods.key(), || node_words::lack(fleet, pods)).message
        }
    }
}

/// For pods that would fit on empty nodes, and have no room now. Nothing if they seem to have.
pub fn no_room<'a>(
    explainer: &Explainer<'a>,
    room: &Room<'_, 'a>,
    pods: &Pods<'a>,
) -> Option<Finding> {
    let fleet = room.fleet;
    if !explainer.sees_all_pods() || room.holds(pods, pods.count) {
        return None;
    }
    let describe = || node_words::crowding(&explainer.graph, room, pods);
    let (is_fragmented, message) = match room.is_as_read() {
        true => explainer.memos.crowdings.get_or(&pods.key(), describe),
        false => describe(),
    };
    let reason = if is_fragmented { Reason::Fragmented } else { Reason::Unschedulable };
    let finding = Finding::new(reason, "no room on nodes", message).outlook(Outlook::Clears);
    Some(match (fit(explainer, fleet, pods), pods.unmodelled) {
        (Fit::Fits, None) => finding,
        (Fit::Fits, Some(what)) => {
            finding.doubt(format!("Where it can go also depends on {what}."))
        }
        (fit, _) => finding.doubt(hindrance(explainer, fleet, pods, fit)),
    })
}

/// For pods that the scheduler has refused.
pub fn unplaced<'a>(
    explainer: &Explainer<'a>,
    queue: Option<&ClusterQueue>,
    fleet: &Fleet<'a>,
    pods: &Pods<'a>,
) -> Option<Finding> {
    match fit(explainer, fleet, pods) {
        Fit::Never => Some(fits_no_node(explainer, queue, fleet, pods, "")),
        _ => no_room(explainer, &Room::new(fleet, When::Now), pods),
    }
}

/// For an admitted Workload whose pods were not seen.
pub fn as_admitted<'a>(
    explainer: &Explainer<'a>,
    queue: Option<&ClusterQueue>,
    workload: &'a Workload,
) -> Option<Finding> {
    let fleet = fleet_of(explainer, queue)?;
    workload.assignments().find_map(|assignment| {
        let pod_set = workload.spec.pod_sets.iter().find(|it| it.name == assignment.name)?;
        let flavors: Vec<_> = assignment.flavors.values().map(String::as_str).collect();
        let count = assignment.count.unwrap_or(pod_set.count).min(1);
        let mut pods =
            pods_of(explainer, fleet, &workload.metadata.namespace, &pod_set.template.spec, count)
                .in_flavors(explainer.snapshot, pod_set, &flavors);
        pods.topology = None;
        (fit(explainer, fleet, &pods) == Fit::Never)
            .then(|| fits_no_node(explainer, queue, fleet, &pods, ""))
    })
}
