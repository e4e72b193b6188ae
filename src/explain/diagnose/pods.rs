//! Findings about pods: those that exist, and those that a pending Workload would have.

use std::collections::BTreeSet;

use super::{
    cause::{Cause, Note, Speaker},
    eviction,
    finding::{Finding, Reason},
    fix::{Advice, Change, Step, Task, cluster_queue},
};
use crate::{
    explain::{
        Explainer,
        few::Few,
        forecast::{
            Outlook,
            node_problems::{LabelHint, Lack, NoNode, Shortage},
            pod_refusals::PodRefusal,
            pod_state::{PodProblem, PodState},
        },
        graph::Unit,
        scheduler::{pods::Tie, requests::Size},
    },
    kueue::workload::{Stage, Workload},
};

/// Nothing while Kueue holds all of its pods back.
pub fn progress<'a>(
    model: &Explainer<'a>,
    unit: &Unit<'a>,
    workloads: &[&'a Workload],
) -> Vec<Finding<'a>> {
    let admitted = workloads
        .iter()
        .copied()
        .find(|workload| workload.stage() == Stage::Admitted && workload.eviction().is_none());
    let is_growing = workloads
        .iter()
        .any(|workload| workload.stage() == Stage::Pending && workload.replaces().is_some());
    if (admitted.is_none() && !workloads.is_empty()) || is_growing {
        return Vec::new();
    }
    let mut findings = of_state(model, model.pod_state(unit, admitted), admitted);
    let queue = admitted.and_then(|workload| model.snapshot.cluster_queue_of(workload));
    if let Some((queue, workload)) = queue.zip(admitted)
        && findings.first().is_some_and(|first| first.outlook == Outlook::WillHelp)
    {
        let pending = model.pending(queue, workload, Size::Fewest);
        let doubt = model.doubt_once_admitted(
            &pending,
            &model.prospect(workload, Some(&pending)),
            &model.lasting(queue),
        );
        findings[0] = findings[0].clone().doubts(doubt);
    }
    findings
}

/// The root cause comes first.
pub fn of_state<'a>(
    model: &Explainer<'a>,
    state: PodState<'a>,
    admitted: Option<&'a Workload>,
) -> Vec<Finding<'a>> {
    let queue = admitted
        .and_then(|workload| workload.status.admission.as_ref())
        .map(|admission| admission.cluster_queue.as_str());
    let time_left =
        admitted.and_then(|workload| model.graph.deadline(workload)).map(|until| Note::TimeLeft {
            until,
            seconds: until.duration_since(model.now.into()).unwrap_or_default().as_secs(),
        });
    let running = |cause| {
        vec![Finding::new(Reason::Running, cause).outlook(Outlook::NotWaiting).note(time_left)]
    };
    let holding = |problem| finding(problem).note(queue.map(Note::HoldsQuotaIn));
    match state {
        PodState::None => Vec::new(),
        PodState::Remote(cluster) => running(Cause::RunsRemotely { cluster }),
        PodState::Started { running: count, all } => {
            running(Cause::Running { queue, running: count, pods: all.len() })
        }
        PodState::Problem(problem) => vec![holding(problem)],
        PodState::Unschedulable { pods, said, why } => {
            let cause = Cause::Unschedulable { pods: Few::of(pods.iter().map(|pod| pod.id()), 1) };
            let refused = Finding {
                about: queue.map(cluster_queue),
                ..Finding::new(Reason::Unschedulable, cause)
            };
            let look = pods.first().map(|pod| Step::Describe(pod.id()));
            let refused = refused.quote(Speaker::Scheduler, said).fix(Advice::Look, look.clone());
            let refused = flavor_labels(model, admitted).fold(refused, Finding::note);
            match why.map(holding) {
                Some(why) if why.reason == Reason::Unschedulable => {
                    vec![why.quote(Speaker::Scheduler, said).fix(Advice::Look, look)]
                }
                Some(why) => vec![why, refused.outlook(Outlook::Incidental)],
                None => vec![refused.note(queue.map(Note::HoldsQuotaIn)).outlook(Outlook::MayHelp)],
            }
        }
    }
}

fn flavor_labels<'a>(
    model: &Explainer<'a>,
    admitted: Option<&'a Workload>,
) -> impl Iterator<Item = Note<'a>> {
    let assignments = admitted.into_iter().flat_map(Workload::assignments);
    let names: BTreeSet<_> =
        assignments.flat_map(|assignment| assignment.flavors.values()).collect();
    names.into_iter().filter_map(|name| {
        let labels = &model.snapshot.flavors.named(name).found()?.spec.node_labels;
        (!labels.is_empty()).then_some(Note::FlavorSelects(name, labels))
    })
}

pub fn finding(problem: PodProblem<'_>) -> Finding<'_> {
    let new =
        |reason| Finding::new(reason, Cause::Pods(problem.clone())).outlook(problem.outlook());
    let look = |reason, object| new(reason).fix(Advice::Look, [Step::Describe(object)]);
    match problem {
        PodProblem::Refused(ref refusal) => of_refusal(new(Reason::PodsRefused), refusal),
        PodProblem::NoNode(NoNode { ref lack, .. }) => of_lack(new(Reason::FitsNoNode), lack),
        PodProblem::NoRoom(ref no_room) => {
            let is_split = matches!(
                *no_room.shortage,
                Shortage::SplitByDomain { .. } | Shortage::SplitByNode { .. }
            );
            let unavailable = (no_room.doubt.is_none() && !no_room.unavailable.is_empty())
                .then(|| no_room.unavailable.clone());
            new(if is_split { Reason::Fragmented } else { Reason::Unschedulable })
                .note(unavailable.map(Note::UnavailableNodes))
                .doubts(no_room.doubt.clone())
        }
        PodProblem::Pinned { .. } => new(Reason::FitsNoNode).fix(Advice::PlaceAgain, []),
        PodProblem::NodeNotReady { node, .. } => new(Reason::Unschedulable)
            .fix(Advice::Administrator(Task::Look), [Step::DescribeNode(node)]),
        PodProblem::UnevenSlices { .. } => {
            new(Reason::InvalidRequest).fix(Advice::Resubmit(Change::WithEvenSlices), [])
        }
        PodProblem::Gated { pod: object, .. } | PodProblem::StillSuspended(object) => {
            look(Reason::Unrecognized, object)
        }
        PodProblem::ContainerStuck(pod) => {
            eviction::with_failure(look(Reason::Unrecognized, pod.id()), &[pod])
        }
    }
}

fn of_refusal<'a>(finding: Finding<'a>, refusal: &PodRefusal<'a>) -> Finding<'a> {
    let (object, advice) = match *refusal {
        PodRefusal::Missing(object) => {
            return finding
                .about(object)
                .fix(Advice::CreateOrChooseFromList, [Step::list(object.kind, object.namespace)]);
        }
        PodRefusal::OverQuota(over) if over.left < over.hard => return finding.about(over.quota),
        PodRefusal::OverQuota(over) => {
            (Some(over.quota), Advice::SmallerOr(Task::RaiseResourceQuota))
        }
        PodRefusal::NotCreated { quota: quota @ Some(_), .. } => {
            (quota, Advice::SmallerOr(Task::RaiseResourceQuota))
        }
        PodRefusal::NotCreated { outlook: Outlook::MayHelp, .. } => return finding,
        PodRefusal::NotCreated { .. } | PodRefusal::PodSecurity(_) => {
            (None, Advice::Resubmit(Change::WithValidPods))
        }
        PodRefusal::OutOfRange { range: object, .. }
        | PodRefusal::Unstated { quota: object, .. } => {
            (Some(object), Advice::Resubmit(Change::WithValidAmounts))
        }
        PodRefusal::VolumeUnavailable { claim, .. } => (Some(claim), Advice::Look),
    };
    Finding { about: object, ..finding }.fix(advice, object.map(Step::Describe))
}

fn of_lack<'a>(finding: Finding<'a>, lack: &Lack<'a>) -> Finding<'a> {
    let elsewhere = Advice::Resubmit(Change::WithOtherPlacement);
    let list = |labels: &[String]| Some(Step::ListNodes { labels: labels.to_vec() });
    let (advice, step) = match *lack {
        Lack::TopologyTooSmall { .. } => (Advice::Resubmit(Change::Smaller), None),
        Lack::TooLarge { nearest, .. } => {
            (Advice::SmallerOr(Task::AddNodes), Some(Step::DescribeNode(nearest)))
        }
        Lack::Taint { node, taint } => {
            (Advice::Resubmit(Change::WithToleration(taint)), Some(Step::DescribeNode(node)))
        }
        Lack::LevelLabel { node, .. } => {
            (Advice::Administrator(Task::LabelNodes), Some(Step::DescribeNode(node)))
        }
        Lack::Tied { tie: Tie::VolumeClaim(_), ref keys } => {
            (Advice::SmallerOr(Task::AddNodes), list(keys))
        }
        Lack::Tied { ref keys, .. } | Lack::Selection { ref keys } => (elsewhere, list(keys)),
        Lack::Conflict(_) | Lack::NoSuchNode(_) => (elsewhere, None),
        Lack::Label { ref key, ref hint, .. } => {
            let advice = match *hint {
                LabelHint::NearKey(near) => Advice::Resubmit(Change::With(near)),
                LabelHint::NearValue(value) => {
                    Advice::Resubmit(Change::WithLabelValue { key: key.clone(), value })
                }
                LabelHint::Values(_) => elsewhere,
            };
            (advice, list(std::slice::from_ref(key)))
        }
    };
    finding.fix(advice, step)
}
