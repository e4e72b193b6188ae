//! Kueue's own account, for when the objects explain nothing or could not be read.

use std::{collections::HashMap, sync::Arc};

use super::{first_of, kueue_reason, queues, quote, waiting};
use crate::{
    explain::{
        Explainer,
        demand::per_pod,
        finding::{Finding, Outlook, Reason},
        graph::Unit,
    },
    k8s::{meta::Id, selector::NodeConstraints},
    kueue::{
        names::QUEUE_GROUP,
        queues::{LocalQueue, StopPolicy},
        workload::{Stage, Workload},
    },
    quota::ledger::charges,
    text::some_of,
};

pub fn of<'a>(explainer: &Explainer<'a>, unit: &Unit<'a>, workload: &'a Workload) -> Finding {
    let (snapshot, namespace, name) =
        (explainer.snapshot, unit.id.namespace, &workload.spec.queue_name);
    let local = snapshot.local_queues.get(namespace, name).found();
    let queue_name = snapshot.cluster_queue_name(workload);
    let queue = queue_name.and_then(|name| snapshot.cluster_queues.named(name).found());
    // What we can see for ourselves overrules a message, which may be old.
    let speaker = if queue.is_none() { spoken_for(explainer, workload) } else { workload };
    let reason = kueue_reason::of(snapshot, speaker).filter(|reason| match (reason, queue) {
        (Reason::LocalQueueMissing | Reason::QueueStopped, _) => local.is_none(),
        (_, None)
        | (Reason::WaitingForQuota | Reason::NoMatchingFlavor | Reason::Fragmented, _) => true,
        (Reason::InvalidRequest, _) => !snapshot.limit_ranges.is_listed(),
        (Reason::NamespaceNotSelected, _) => snapshot.namespaces.named(namespace).found().is_none(),
        (Reason::ExceedsQuota, Some(queue)) => {
            queue.cohort().is_some() || !snapshot.flavors.is_listed()
        }
        (_, Some(_)) => false,
    });
    let voice = match speaker.id() == workload.id() {
        true => "Kueue".to_owned(),
        false => format!("Of {}, which asks for the same, Kueue", explainer.graph.title(speaker)),
    };
    let said = quote(&voice, kueue_reason::message(speaker).unwrap_or_default());
    // Kueue writes nothing on a Workload until its turn comes.
    let exists = snapshot.workloads.get(namespace, &workload.metadata.name).found().is_some();
    let is_counted = |it: &&LocalQueue| {
        it.status.pending_workloads > 0 && it.status.conditions.when_false("Active").is_none()
    };
    let counted = local.filter(is_counted).filter(|_| queue.is_none() && said.is_empty() && exists);
    let reason = reason.or(counted.map(|_| Reason::WaitingForQuota));
    let place = match queue_name {
        Some(name) => format!("ClusterQueue {name}"),
        None => format!("the ClusterQueue behind LocalQueue {namespace}/{name}"),
    };
    let local_id = Id { namespace, group: QUEUE_GROUP, kind: "LocalQueue", name };
    let (message, outlook) = match reason {
        Some(Reason::LocalQueueMissing) => {
            return queues::local_queue_missing(explainer, unit, name);
        }
        Some(Reason::QueueStopped) => (format!("LocalQueue {name} is stopped."), Outlook::Stuck),
        Some(Reason::ClusterQueueMissing) => {
            (format!("It is queued for {place}, which does not exist."), Outlook::Stuck)
        }
        Some(Reason::NamespaceNotSelected) => {
            (format!("Namespace {namespace} is not selected by {place}."), Outlook::Stuck)
        }
        Some(Reason::ResourceNotCovered) => (
            format!(
                "It needs a resource that {place} has no quota for; there may be more than Kueue names."
            ),
            Outlook::Stuck,
        ),
        Some(Reason::ExceedsQuota) => {
            (format!("It needs more than {place} can ever give."), Outlook::Stuck)
        }
        Some(Reason::NoMatchingFlavor) => {
            (format!("No flavor of {place} suits it."), Outlook::Stuck)
        }
        Some(Reason::InvalidRequest) => ("Kueue refuses what it requests, whatever quota is free.".to_owned(), Outlook::Stuck),
        Some(Reason::Fragmented) => (
            "It has quota, but Kueue finds no room for it on nodes. Whether it fits on empty ones could not be seen.".to_owned(),
            Outlook::Unsure,
        ),
        Some(_) if let Some(flavor) = kueue_reason::untried_flavor(snapshot, speaker) => (
            format!("It waits for quota in {place}. Kueue's last try left out flavor {flavor}, and it tries again when other work ends."),
            if queue.is_some() { Outlook::Clears } else { Outlook::Unsure },
        ),
        Some(_) => {
            let message = format!("It waits for quota in {place}.{}", neighbours(explainer, workload));
            match counted {
                Some(local) => (
                    format!("{message} It is one of {} pending in LocalQueue {name}, and Kueue has yet to try it.", local.status.pending_workloads),
                    Outlook::Unsure,
                ),
                None => (message, Outlook::Clears),
            }
        }
        None if queue.is_some() && said.is_empty() => {
            (format!("It fits in {place}, and Kueue has not answered yet."), Outlook::Unsure)
        }
        None if queue.is_some() => {
            ("Nothing in its queues, flavors or quota holds it up.".to_owned(), Outlook::Unsure)
        }
        None if local.and_then(|it| it.status.conditions.when_false("Active")).is_some() => {
            let causes = "it is stopped, or names a missing flavor or check";
            (
                format!("{place} is inactive and could not be read. Most often {causes}."),
                Outlook::Stuck,
            )
        }
        None => (format!("It is pending in {place}, which could not be read."), Outlook::Unsure),
    };
    let finding = Finding::new(reason.unwrap_or(Reason::Unrecognized), place, message)
        .and(said)
        .outlook(outlook);
    if let Some(resume) = queues::stopped(explainer, local_id, StopPolicy::Hold)
        .filter(|it| Some(it.reason) == reason)
    {
        return Finding { fix: resume.fix, ..finding };
    }
    match finding.reason {
        Reason::WaitingForQuota | Reason::Fragmented => {
            waiting::in_line(explainer, workload, finding)
        }
        Reason::ExceedsQuota => finding.advise("Resubmit it smaller"),
        Reason::ResourceNotCovered => {
            finding.advise("Resubmit it without that resource, or ask an administrator for quota")
        }
        Reason::NoMatchingFlavor => {
            finding.advise("Resubmit it with another node selector, or with the toleration")
        }
        Reason::InvalidRequest => finding.advise("Resubmit it with requests that this allows"),
        _ if queue.is_some() => {
            finding.fix("Read its events", explainer.kubectl.describe(workload.id()))
        }
        _ => finding.advise("Show this to an administrator, who can see the ClusterQueue"),
    }
}

/// Everything about a Workload that Kueue's answer depends on.
fn shape(explainer: &Explainer<'_>, workload: &Workload) -> String {
    let pod_sets = workload.spec.pod_sets.iter().map(|it| {
        let spec = &it.template.spec;
        let requests = per_pod(explainer.snapshot, &workload.metadata.namespace, spec);
        (it.count, requests, NodeConstraints::of(spec), &spec.resource_claims, &it.topology_request)
    });
    format!(
        "{} {} {:?}",
        workload.spec.queue_name,
        workload.spec.priority,
        pod_sets.collect::<Vec<_>>()
    )
}

/// Itself, or a like Workload of its LocalQueue: of many that are alike, Kueue tries only one.
fn spoken_for<'a>(explainer: &Explainer<'a>, workload: &'a Workload) -> &'a Workload {
    if workload.refusal().is_some() {
        return workload;
    }
    let namespace = &workload.metadata.namespace;
    let answered = explainer.memos.answered.get_or(namespace, || {
        let all = explainer.snapshot.workloads.within(namespace).map(|(_, it)| it);
        let answered = all.filter(|it| {
            it.stage() == Stage::Pending && kueue_reason::of(explainer.snapshot, it).is_some()
        });
        Arc::new(answered.map(|it| (shape(explainer, it), it)).collect::<HashMap<_, _>>())
    });
    answered.get(&shape(explainer, workload)).copied().unwrap_or(workload)
}

/// Without the ClusterQueue we do not know which resource is short, only who has some.
fn neighbours<'a>(explainer: &Explainer<'a>, workload: &'a Workload) -> String {
    let (queue, namespace) = (
        explainer.snapshot.cluster_queue_name(workload).unwrap_or_default(),
        &workload.metadata.namespace,
    );
    let names = first_of(explainer.ledger.occupants(queue), 3, |id| id.seen_from(namespace));
    if names.is_empty() {
        return names;
    }
    let soonest = explainer.memos.sentences.get_or(&format!("soonest {queue} {namespace}"), || {
        let deadlines = explainer
            .ledger
            .reserving(queue)
            .iter()
            .filter_map(|&it| Some((explainer.graph.deadline(it)?, it)));
        let soonest = deadlines.min_by_key(|(time, _)| *time).map(|(time, held)| {
            let amounts = some_of(
                charges(held).map(|(pool, amount)| format!("{amount} {}", pool.resource)),
                3,
            );
            let (title, time) = (
                explainer.graph.title(held).seen_from(namespace),
                humantime::format_rfc3339_seconds(time),
            );
            format!(" {title} frees {amounts} by {time} at the latest.")
        });
        soonest.unwrap_or_default()
    });
    format!(" Some of it is held by {names}.{soonest}")
}
