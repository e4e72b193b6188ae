//! Kueue's own account, for when the objects explain nothing or could not be read.

use super::{first_of, kueue_reason, queues, quote, waiting};
use crate::{
    explain::{
        Explainer,
        finding::{Finding, Outlook, Reason},
        graph::Unit,
    },
    k8s::meta::Id,
    kueue::{names::QUEUE_GROUP, queues::StopPolicy, workload::Workload},
};

pub fn of<'a>(explainer: &Explainer<'a>, unit: &Unit<'a>, workload: &'a Workload) -> Finding {
    let (snapshot, namespace, name) =
        (explainer.snapshot, unit.id.namespace, &workload.spec.queue_name);
    let local = snapshot.local_queues.get(namespace, name).found();
    let queue_name = snapshot.cluster_queue_name(workload);
    let queue = queue_name.and_then(|name| snapshot.cluster_queues.named(name).found());
    // What we can see for ourselves overrules a message, which may be old.
    let reason = kueue_reason::of(workload).filter(|reason| match (reason, queue) {
        (Reason::LocalQueueMissing | Reason::QueueStopped, _) => local.is_none(),
        (_, None) | (Reason::WaitingForQuota | Reason::NoMatchingFlavor, _) => true,
        (Reason::NamespaceNotSelected, _) => snapshot.namespaces.named(namespace).found().is_none(),
        (Reason::ExceedsQuota, Some(queue)) => {
            queue.cohort().is_some() || !snapshot.flavors.complete
        }
        (_, Some(_)) => false,
    });
    let said = quote("Kueue", workload.refusal().map_or("", |refusal| &refusal.message));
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
        Some(_) => {
            let priority = waiting::priority(explainer, workload);
            (
                format!(
                    "It waits for quota in {place}.{} {priority}",
                    neighbours(explainer, workload)
                ),
                Outlook::Clears,
            )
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
    match queue {
        Some(_) => finding.fix("Read its events", explainer.kubectl.describe(workload.id())),
        None => finding.fix(
            "For the whole cause, an administrator can run",
            explainer.kubectl.explain(unit.id),
        ),
    }
}

/// Without the ClusterQueue we do not know which resource is short, only who has some.
fn neighbours<'a>(explainer: &Explainer<'a>, workload: &'a Workload) -> String {
    let queue = explainer.snapshot.cluster_queue_name(workload);
    let holders = queue.map_or(&[][..], |queue| explainer.ledger.occupants(queue));
    let names = first_of(holders, 3, |id| id.seen_from(&workload.metadata.namespace));
    if names.is_empty() { names } else { format!(" Some of it is held by {names}.") }
}
