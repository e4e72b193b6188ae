//! Work that had been admitted, and lost its place.

use std::collections::BTreeSet;

use serde_json::json;

use super::{
    cause::{Cause, CheckState, Note, Preemptor, Purpose, Speaker},
    checks,
    finding::{Finding, Reason},
    fix::{Advice, Change, Step, queue_object},
};
use crate::{
    explain::{
        Explainer,
        events::{PREEMPTED, STOPPED},
        forecast::Outlook,
        graph::Unit,
    },
    k8s::{event::Event, meta::Id, pod::Requirements},
    kueue::{job::Object, workload::Workload},
};

/// The first that is in a message or its reason wins.
const PURPOSES: [(&str, Purpose); 6] = [
    ("within the cohort while borrowing", Purpose::Borrowing),
    ("InCohortReclaimWhileBorrowing", Purpose::Borrowing),
    ("eclamation", Purpose::Reclaim),
    ("Sharing", Purpose::FairSharing),
    ("fair sharing", Purpose::FairSharing),
    ("prioritization", Purpose::Priority),
];

pub fn evicted<'a>(model: &Explainer<'a>, workload: &'a Workload) -> Option<Finding<'a>> {
    let eviction = workload.eviction()?;
    let reason = eviction.reason.as_str();
    if reason == "Preempted" {
        let detail = workload.status.conditions.when_true("Preempted");
        let texts = [&eviction.message]
            .into_iter()
            .chain(detail.into_iter().flat_map(|detail| [&detail.reason, &detail.message]));
        let finding =
            preemption(model, None, Some(workload), &texts.map(String::as_str).collect::<Vec<_>>());
        return Some(finding.note(Note::QueuedAgain).outlook(Outlook::WillHelp));
    }
    let was_reactivated = reason.starts_with("Deactivated") && workload.status.admission.is_none();
    (!was_reactivated).then(|| {
        Finding::new(Reason::Evicted, Cause::Evicted { reason })
            .quote(Speaker::Kueue, &eviction.message)
            .note(workload.status.requeue_state.requeue_at.as_deref().map(Note::NextTry))
            .outlook(if reason == "PodsReadyTimeout" {
                Outlook::MayHelp
            } else {
                Outlook::WillHelp
            })
            .fix(Advice::Look, [Step::Describe(model.graph.title(workload))])
    })
}

/// No field names the preemptor. Every release puts its UID somewhere in a message.
fn preemption<'a>(
    model: &Explainer<'a>,
    pod: Option<Id<'a>>,
    own: Option<&Workload>,
    texts: &[&'a str],
) -> Finding<'a> {
    let words =
        texts.iter().flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '-'));
    let mut named = words.filter_map(|word| model.graph.workload_by_uid(word));
    let purpose = PURPOSES
        .iter()
        .find(|(phrase, _)| texts.iter().any(|text| text.contains(phrase)))
        .map(|(_, purpose)| *purpose);
    let other = named.find(|other| own.is_none_or(|own| other.id() != own.id()));
    let by = match other {
        Some(other) => Preemptor::Seen {
            title: model.graph.title(other),
            priority: other.spec.priority,
            own_priority: own.map(|own| own.spec.priority),
        },
        None => {
            let path = texts
                .iter()
                .find_map(|text| text.split_once("preemptor path: ")?.1.split(';').next());
            Preemptor::Unseen {
                queue: path.and_then(|path| path.rsplit_once('/')).map(|(_, queue)| queue),
            }
        }
    };
    let about = other.map(|other| model.graph.title(other));
    Finding { about, ..Finding::new(Reason::Preempted, Cause::Preempted { pod, by, purpose }) }
}

pub fn deactivated<'a>(model: &Explainer<'a>, workload: &'a Workload) -> Finding<'a> {
    let conditions = &workload.status.conditions;
    let by_reason = [workload.eviction(), conditions.when_false("Requeued")].into_iter().flatten();
    let account = conditions
        .when_true("DeactivationTarget")
        .or(by_reason.into_iter().find(|account| account.reason.starts_with("Deactivated")));
    let (reason, said) =
        account.map_or(("", ""), |account| (account.reason.as_str(), account.message.as_str()));
    let reason = reason.trim_start_matches("Deactivated").trim_start_matches("DueTo");
    let is_rejected = reason == "AdmissionCheck"
        || workload.status.admission_checks.iter().any(|check| check.state == "Rejected");
    let finding = if is_rejected {
        let rejecting = checks::rejecting(workload, said);
        let check = rejecting.map_or("", |check| &check.name);
        let finding = Finding::new(
            Reason::AdmissionCheckRejected,
            Cause::Check { check, state: CheckState::Rejected },
        );
        let own = rejecting.filter(|check| check.state == "Rejected" && !check.message.is_empty());
        let (speaker, said) =
            own.map_or((Speaker::Kueue, said), |check| (Speaker::Check, &check.message));
        finding.about(queue_object("AdmissionCheck", check)).quote(speaker, said)
    } else if reason.is_empty() {
        let activate = Step::Patch(workload.id(), json!({"spec": {"active": true}}));
        return Finding::new(Reason::Stopped, Cause::Deactivated)
            .outlook(Outlook::NotWaiting)
            .fix(Advice::Start, [activate]);
    } else if reason == "MaximumExecutionTimeExceeded" {
        Finding::new(
            Reason::Evicted,
            Cause::OutOfTime { limit: workload.spec.maximum_execution_time_seconds },
        )
    } else {
        Finding::new(Reason::Evicted, Cause::GivenUp { reason }).quote(Speaker::Kueue, said)
    };
    // Kueue never queues a Workload again that it deactivated itself, even if that is undone.
    let advice = match model.graph.owners_of(workload).next() {
        Some(owner) => Advice::ReplaceWorkload { deletes_pods: owner.id.is("", "Pod") },
        None => Advice::SubmitAgain,
    };
    finding.fix(advice, [Step::Delete(workload.id())])
}

fn of_event<'a>(
    model: &Explainer<'a>,
    namespace: &'a str,
    event: &'a Event,
) -> Option<Finding<'a>> {
    let pod = event.involved_object.id(namespace);
    let finding = if event.reason == PREEMPTED {
        Finding::new(Reason::Preempted, Cause::PreemptedByScheduler(pod))
    } else if event.message.contains("Preempted") {
        preemption(model, Some(pod), None, &[&event.message])
    } else if event.message.contains("Workload is deleted") {
        return None;
    } else {
        Finding::new(Reason::Evicted, Cause::PodStopped(pod)).quote(Speaker::Kueue, &event.message)
    };
    Some(finding.note(Some(event.time()).filter(|time| !time.is_empty()).map(Note::At)))
}

/// For a plain pod, which Kueue stops by deleting it. Only an Event is left to tell.
pub fn stopped_pod<'a>(
    model: &Explainer<'a>,
    id: Id<'a>,
    pod: Option<&Object>,
) -> Option<Finding<'a>> {
    let is_going = pod.is_none_or(|pod| {
        pod.metadata.deletion_timestamp.is_some() || pod.status.phase == "Failed"
    });
    (is_going && id.is("", "Pod")).then_some(())?;
    let uid = pod.map_or("", |pod| &pod.metadata.uid);
    let event = [STOPPED, PREEMPTED]
        .iter()
        .find_map(|reason| model.snapshot.events.latest(reason, id, uid))?;
    Some(
        of_event(model, id.namespace, event)?
            .note(Note::PodIsGone)
            .outlook(Outlook::NotWaiting)
            .fix(Advice::SubmitAgain, []),
    )
}

/// The last pod of a Deployment or StatefulSet that was stopped, and has been replaced.
pub fn replaced_pod<'a>(model: &Explainer<'a>, unit: &Unit<'a>) -> Option<Finding<'a>> {
    let namespace = unit.id.is_replicated().then_some(unit.id.namespace)?;
    let owners = unit.pods.iter().filter_map(|pod| Some(pod.metadata.owner()?.name.as_str()));
    let sets =
        unit.controllers.iter().map(|object| object.id()).filter(|id| id.kind != "Deployment");
    let makers: BTreeSet<_> = sets.map(|id| id.name).chain(owners).collect();
    let events = makers.into_iter().flat_map(|maker| {
        let events = [STOPPED, PREEMPTED]
            .map(|reason| model.snapshot.events.of_pods(reason, namespace, &format!("{maker}-")));
        events
            .into_iter()
            .flatten()
            .filter(move |event| !event.involved_object.name[maker.len() + 1..].contains('-'))
    });
    let finding = of_event(model, namespace, events.max_by_key(|event| event.time())?)?;
    Some(finding.note(Note::PodWasReplaced).outlook(Outlook::Incidental))
}

/// Adds how the newest of `pods` that failed did so.
pub fn with_failure<'a>(finding: Finding<'a>, pods: &[&'a Object]) -> Finding<'a> {
    let failed = pods.iter().filter_map(|&pod| Some((pod, pod.status.failed_container()?)));
    let Some((pod, (container, end))) =
        failed.max_by_key(|(pod, _)| &pod.metadata.creation_timestamp)
    else {
        return finding;
    };
    if end.reason != "OOMKilled" {
        return finding.note(Note::ContainerFailed {
            pod: pod.id(),
            container,
            exit_code: end.exit_code,
        });
    }
    let spec =
        pod.pod_spec().and_then(|spec| spec.all_containers().find(|spec| spec.name == container));
    let limit = spec.and_then(|spec| {
        spec.resources.defaulted(&Requirements::default()).limits.remove("memory")
    });
    finding
        .note(Note::OutOfMemory { pod: pod.id(), container, limit })
        .fix(Advice::Resubmit(Change::WithMoreMemory), [])
}
