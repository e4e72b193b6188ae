//! Why something was stopped, where only its pods and their events still tell.

use super::quote;
use crate::{
    explain::{
        Explainer,
        events::{PREEMPTED, STOPPED},
        finding::{Finding, Outlook, Reason},
        graph::Unit,
    },
    k8s::{event::Event, meta::Id, pod::Requirements},
    kueue::{job::Object, workload::Workload},
};

/// Who preempted a Workload and why, from Kueue's `message`. `own` is its priority, if known.
pub fn preemption<'a>(
    explainer: &Explainer<'a>,
    subject: &str,
    namespace: &str,
    own: Option<&Workload>,
    message: &str,
) -> Finding {
    // No field names the preemptor. Every release puts its UID somewhere in the message.
    let words = message.split(|c: char| !c.is_alphanumeric() && c != '-');
    let mut named = words.filter_map(|word| explainer.graph.workload_by_uid(word));
    let purpose = [
        ("reclamation within the cohort while borrowing", ", which borrows in the same cohort"),
        ("InCohortReclaimWhileBorrowing", ", which borrows in the same cohort"),
        ("eclamation", ", to give back quota that its queue had borrowed"),
        ("Sharing", ", to share the cohort's quota fairly"),
        ("fair sharing", ", to share the cohort's quota fairly"),
    ];
    let purpose =
        purpose.iter().find(|(phrase, _)| message.contains(phrase)).map_or("", |(_, it)| it);
    let priority = own.map(|it| it.spec.priority);
    match named.find(|other| own.is_none_or(|own| other.id() != own.id())) {
        Some(other) => {
            let by = explainer.graph.title(other);
            let against =
                priority.map(|own| format!(", against its own {own}")).unwrap_or_default();
            let message = format!(
                "{subject} was preempted by {} (priority {}{against}){purpose}.",
                by.seen_from(namespace),
                other.spec.priority
            );
            Finding::new(Reason::Preempted, by.seen_from(""), message)
        }
        None => {
            let at = priority.map(|own| format!(", at priority {own},")).unwrap_or_default();
            let path =
                message.split_once("preemptor path: ").and_then(|(_, rest)| rest.split(';').next());
            let queue = path
                .and_then(|it| it.rsplit_once('/'))
                .map(|(_, queue)| format!(" in ClusterQueue {queue}"));
            let rank = if message.contains("prioritization") { " of higher priority" } else { "" };
            let message = format!(
                "{subject} was preempted{at} by a workload{rank}{} that is gone or could not be seen{purpose}.",
                queue.unwrap_or_default()
            );
            Finding::new(Reason::Preempted, "an unseen workload", message)
        }
    }
}

fn of_event<'a>(
    explainer: &Explainer<'a>,
    namespace: &'a str,
    event: &'a Event,
) -> Option<Finding> {
    let pod = event.involved_object.id(namespace);
    let when =
        Some(event.time()).filter(|it| !it.is_empty()).map(|time| format!("That was at {time}Z."));
    let finding = if event.reason == PREEMPTED {
        let message =
            format!("The scheduler preempted {pod}, to give its node to a pod of higher priority.");
        Finding::new(Reason::Preempted, "the scheduler", message)
    } else if event.message.contains("Preempted") {
        preemption(explainer, &pod.to_string(), namespace, None, &event.message)
    } else if event.message.contains("Workload is deleted") {
        return None;
    } else {
        Finding::new(Reason::Evicted, "Kueue", format!("Kueue stopped {pod}."))
            .and(quote("It", &event.message))
    };
    Some(finding.and(when.unwrap_or_default()))
}

/// For a plain pod, which Kueue stops by deleting it.
pub fn stopped_pod<'a>(
    explainer: &Explainer<'a>,
    id: Id<'a>,
    pod: Option<&Object>,
) -> Option<Finding> {
    let is_going = pod
        .is_none_or(|it| it.metadata.deletion_timestamp.is_some() || it.status.phase == "Failed");
    let uid = pod.map_or("", |it| &it.metadata.uid);
    let event = [STOPPED, PREEMPTED].iter().find_map(|it| {
        explainer.snapshot.events.latest(it, id, uid).filter(|_| is_going && id.is("", "Pod"))
    })?;
    let finding = of_event(explainer, id.namespace, event)?
        .and("A pod that is stopped is deleted, and is not queued again.");
    Some(
        finding
            .outlook(Outlook::Settled)
            .advise("Submit it again. As a Job it would go back into the queue by itself"),
    )
}

/// The last pod of a Deployment or StatefulSet that was stopped, and has been replaced.
pub fn replaced_pod<'a>(explainer: &Explainer<'a>, unit: &Unit<'a>) -> Option<Finding> {
    let namespace = unit.id.is_replicated().then_some(unit.id.namespace)?;
    let owners = unit.pods.iter().filter_map(|pod| Some(pod.metadata.owner()?.name.as_str()));
    let mut makers: Vec<_> = unit
        .controllers
        .iter()
        .filter(|it| it.id().kind != "Deployment")
        .map(|it| it.id().name)
        .chain(owners)
        .collect();
    makers.sort_unstable();
    makers.dedup();
    let events = makers.into_iter().flat_map(|maker| {
        let events = [STOPPED, PREEMPTED]
            .map(|it| explainer.snapshot.events.of_pods(it, namespace, &format!("{maker}-")));
        events
            .into_iter()
            .flatten()
            .filter(move |it| !it.involved_object.name[maker.len() + 1..].contains('-'))
    });
    let finding = of_event(explainer, namespace, events.max_by_key(|it| it.time())?)?;
    Some(finding.and("Its replacement joined the end of the line.").outlook(Outlook::Aside))
}

/// Adds how the newest of `pods` that failed did so.
pub fn with_failure(finding: Finding, pods: &[&Object]) -> Finding {
    let failed = pods.iter().filter_map(|pod| Some((pod, pod.status.failed_container()?)));
    let Some((pod, (name, end))) = failed.max_by_key(|(pod, _)| &pod.metadata.creation_timestamp)
    else {
        return finding;
    };
    if end.reason != "OOMKilled" {
        return finding.and(format!(
            "Container {name} of {} exited with code {}.",
            pod.id(),
            end.exit_code
        ));
    }
    let container =
        pod.pod_spec().and_then(|spec| spec.all_containers().find(|it| it.name == name));
    let limit = container
        .and_then(|it| it.resources.defaulted(&Requirements::default()).limits.remove("memory"));
    let limit = limit.map(|limit| format!(", with a limit of {limit}")).unwrap_or_default();
    finding
        .and(format!("Container {name} of {} ran out of memory (OOMKilled){limit}.", pod.id()))
        .advise("Resubmit it with more memory")
}
