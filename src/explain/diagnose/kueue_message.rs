//! Kueue's own account, for when the objects explain nothing or could not be read.

use std::{collections::BTreeSet, rc::Rc};

use super::{
    cause::{Cause, Note, QueueSight, Speaker},
    finding::{Finding, Reason},
    fix::{Advice, Change, Step, Task, cluster_queue, local_queue},
    queues, waiting,
};
use crate::{
    explain::{
        Explainer,
        forecast::{
            Outlook,
            complaint::{self, Complaint},
        },
        graph::Unit,
        wanted::Want,
    },
    k8s::{meta::Amounts, selector::NodeConstraints},
    kueue::{
        queues::{ClusterQueue, LocalQueue, StopPolicy},
        workload::{Stage, Workload},
    },
};

/// Everything about a Workload of one namespace that Kueue's answer depends on.
#[derive(PartialEq, Eq, Hash)]
pub struct Shape<'a> {
    local_queue: &'a str,
    priority: i64,
    pod_sets: Vec<PodSetShape<'a>>,
}

#[derive(PartialEq, Eq, Hash)]
struct PodSetShape<'a> {
    count: i64,
    requests: Amounts,
    constraints: NodeConstraints,
    claim_templates: Vec<Option<&'a str>>,
    levels: Vec<&'a str>,
}

pub fn diagnose<'a>(model: &Explainer<'a>, unit: &Unit<'a>, workload: &'a Workload) -> Finding<'a> {
    let (snapshot, namespace, local_name) =
        (model.snapshot, unit.id.namespace, workload.spec.queue_name.as_str());
    let (local, name) = (
        snapshot.local_queues.get(namespace, local_name).found(),
        snapshot.cluster_queue_name(workload),
    );
    let queue = name.and_then(|name| snapshot.cluster_queues.named(name).found());
    let answered = if queue.is_none() { spoken_for(model, workload) } else { workload };
    let speaker = if answered.id() == workload.id() {
        Speaker::Kueue
    } else {
        Speaker::KueueOf(model.graph.title(answered))
    };
    let said = complaint::message(answered);
    let is_inactive =
        local.is_some_and(|local| local.status.conditions.when_false("Active").is_some());
    // Kueue writes nothing on a Workload until its turn comes.
    let exists = snapshot.workloads.get(namespace, &workload.metadata.name).found().is_some();
    let pending = local.map_or(0, |local| local.status.pending_workloads);
    let is_untried = queue.is_none() && said.is_empty() && exists && pending > 0 && !is_inactive;
    let complaint = complaint::of(snapshot, answered)
        .filter(|complaint| stands(model, *complaint, namespace, local, queue));
    let finding = match complaint.or(is_untried.then_some(Complaint::QuotaInUse)) {
        Some(Complaint::NoLocalQueue) => {
            return queues::local_queue_missing(model, unit, local_name);
        }
        Some(Complaint::LocalQueueStopped) => {
            let stopped = queues::stopped(local_queue(namespace, local_name), StopPolicy::Hold);
            return stopped.quote(speaker, said);
        }
        Some(complaint) => of_complaint(complaint, name),
        None => {
            if queue.is_some() {
                // It may seem to fit only because the status of a queue lags.
                model.want(Want::AllWorkloads);
            }
            let (state, outlook) = match queue {
                Some(_) if said.is_empty() => (QueueSight::NotTriedYet, Outlook::MayHelp),
                Some(_) => (QueueSight::InOrder, Outlook::MayHelp),
                None if is_inactive => (QueueSight::UnreadAndInactive, Outlook::WillNotHelp),
                None => (QueueSight::Unread, Outlook::MayHelp),
            };
            let finding =
                Finding::new(Reason::Unrecognized, Cause::Unaccounted { queue: name, state })
                    .outlook(outlook);
            match queue {
                Some(_) => finding.fix(Advice::Look, [Step::Describe(workload.id())]),
                None => finding.fix(Advice::Administrator(Task::Look), []),
            }
        }
    };
    let mut finding = Finding { about: name.map(cluster_queue), ..finding };
    if finding.reason == Reason::WaitingForQuota {
        let untried_flavor = complaint::untried_flavor(snapshot, answered);
        let is_vague = is_untried || (untried_flavor.is_some() && queue.is_none());
        finding = finding
            .note(untried_flavor.map(Note::UntriedFlavor).or_else(|| neighbours(model, name?)))
            .note(is_untried.then_some(Note::NotTriedYet { pending }))
            .outlook(if is_vague { Outlook::MayHelp } else { Outlook::WillHelp });
    }
    let finding = finding.quote(speaker, said);
    if [Reason::WaitingForQuota, Reason::Fragmented].contains(&finding.reason) {
        waiting::in_line(model, workload, finding)
    } else {
        finding
    }
}

/// What we can see for ourselves overrules a message, which may be old.
fn stands(
    model: &Explainer<'_>,
    complaint: Complaint,
    namespace: &str,
    local: Option<&LocalQueue>,
    queue: Option<&ClusterQueue>,
) -> bool {
    let snapshot = model.snapshot;
    match (complaint, queue) {
        (Complaint::NoLocalQueue | Complaint::LocalQueueStopped, _) => local.is_none(),
        (_, None) => true,
        (
            Complaint::QuotaInUse
            | Complaint::NoFlavor
            | Complaint::NoRoomInTopology
            | Complaint::OtherWorkNotReady,
            _,
        ) => true,
        (Complaint::InvalidRequest, _) => !snapshot.limit_ranges.is_listed(),
        (Complaint::NamespaceNotSelected, _) => {
            snapshot.namespaces.named(namespace).found().is_none()
        }
        (Complaint::AboveMaximum, Some(queue)) => {
            queue.cohort().is_some() || !snapshot.flavors.is_listed()
        }
        (Complaint::NoClusterQueue | Complaint::NotCovered, Some(_)) => false,
    }
}

fn of_complaint(complaint: Complaint, queue: Option<&str>) -> Finding<'_> {
    let (ask, resubmit) =
        (Some(Advice::Administrator(Task::Look)), |change| Some(Advice::Resubmit(change)));
    let (reason, advice) = match complaint {
        Complaint::NoLocalQueue => (Reason::LocalQueueMissing, ask),
        Complaint::LocalQueueStopped => (Reason::QueueStopped, ask),
        Complaint::NoClusterQueue => (Reason::ClusterQueueMissing, ask),
        Complaint::NamespaceNotSelected => (Reason::NamespaceNotSelected, ask),
        Complaint::InvalidRequest => (Reason::InvalidRequest, resubmit(Change::WithValidAmounts)),
        Complaint::NotCovered => (Reason::ResourceNotCovered, resubmit(Change::WithoutThatRequest)),
        Complaint::AboveMaximum => (Reason::ExceedsQuota, resubmit(Change::Smaller)),
        Complaint::NoFlavor => (Reason::NoMatchingFlavor, resubmit(Change::WithOtherPlacement)),
        Complaint::QuotaInUse | Complaint::OtherWorkNotReady => (Reason::WaitingForQuota, None),
        Complaint::NoRoomInTopology => (Reason::Fragmented, None),
    };
    let finding = Finding::new(reason, Cause::Complaint { complaint, queue });
    match advice {
        Some(advice) => finding.fix(advice, []),
        None => finding.outlook(Outlook::MayHelp),
    }
}

fn shape<'a>(model: &Explainer<'a>, workload: &'a Workload) -> Shape<'a> {
    let pod_sets = workload.spec.pod_sets.iter().map(|pod_set| {
        let spec = &pod_set.template.spec;
        PodSetShape {
            count: pod_set.count,
            requests: model.charge_per_pod(&workload.metadata.namespace, spec),
            constraints: NodeConstraints::of(spec),
            claim_templates: spec
                .resource_claims
                .iter()
                .map(|claim| claim.resource_claim_template_name.as_deref())
                .collect(),
            levels: pod_set.topology_request.levels().collect(),
        }
    });
    Shape {
        local_queue: &workload.spec.queue_name,
        priority: workload.spec.priority,
        pod_sets: pod_sets.collect(),
    }
}

/// Itself, or a like Workload of its LocalQueue: of many that are alike, Kueue tries only one.
fn spoken_for<'a>(model: &Explainer<'a>, workload: &'a Workload) -> &'a Workload {
    if workload.refusal().is_some() {
        return workload;
    }
    let namespace = workload.metadata.namespace.as_str();
    let answered = model.memos.answered.get_or(&namespace, || {
        let all = model.snapshot.workloads.within(namespace).map(|(_, other)| other);
        let answered = all.filter(|other| {
            other.stage() == Stage::Pending && complaint::of(model.snapshot, other).is_some()
        });
        Rc::new(answered.map(|other| (shape(model, other), other)).collect())
    });
    answered.get(&shape(model, workload)).copied().unwrap_or(workload)
}

/// Without the ClusterQueue we do not know which resource is short, only who has some.
fn neighbours<'a>(model: &Explainer<'a>, queue: &'a str) -> Option<Note<'a>> {
    model.memos.neighbours.get_or(&queue, || {
        let workloads = || model.holdings.of(queue).iter().map(|held| held.workload);
        let holders: BTreeSet<_> =
            workloads().map(|workload| model.graph.title(workload)).collect();
        let deadlines = workloads().filter_map(|workload| {
            Some((model.graph.title(workload), model.graph.deadline(workload)?))
        });
        let soonest = deadlines.min_by_key(|(_, time)| *time);
        (!holders.is_empty())
            .then(|| Note::Neighbours { holders: holders.into_iter().collect(), soonest })
    })
}
