//! Workloads that had been admitted, and lost their place.

use serde_json::json;

use super::{checks, history, quote};
use crate::{
    explain::{
        Explainer,
        finding::{Finding, Outlook, Reason},
    },
    k8s::meta::Condition,
    kueue::workload::Workload,
};

pub fn evicted<'a>(explainer: &Explainer<'a>, workload: &'a Workload) -> Option<Finding> {
    let eviction = workload.eviction()?;
    let why = match eviction.reason.as_str() {
        "Preempted" => return Some(preempted(explainer, workload, eviction)),
        // It has been reactivated since.
        reason if reason.starts_with("Deactivated") && workload.status.admission.is_none() => {
            return None;
        }
        "PodsReadyTimeout" => {
            "its pods were not all ready in time. Kueue does not look at nodes or images, so it may happen again"
        }
        "AdmissionCheck" => "an admission check asked for a retry",
        "ClusterQueueStopped" => "its ClusterQueue was stopped",
        "LocalQueueStopped" => "its LocalQueue was stopped",
        "NodeFailures" => "a node that it ran on failed",
        _ => "Kueue took its quota back",
    };
    let message = format!("It was evicted ({}): {why}.", eviction.reason);
    let next = workload.status.requeue_state.requeue_at.as_ref();
    let finding = Finding::new(Reason::Evicted, &eviction.reason, message)
        .and(quote("Kueue", &eviction.message))
        .and(next.map(|time| format!("It is queued again at {time}.")).unwrap_or_default())
        .fix("Read its events", explainer.kubectl.describe(explainer.graph.title(workload)));
    Some(finding.outlook(if eviction.reason == "PodsReadyTimeout" {
        Outlook::Unsure
    } else {
        Outlook::Clears
    }))
}

fn preempted<'a>(
    explainer: &Explainer<'a>,
    workload: &'a Workload,
    eviction: &Condition,
) -> Finding {
    let detail = workload.status.conditions.when_true("Preempted");
    let detail = detail.map(|it| format!("{} {}", it.reason, it.message)).unwrap_or_default();
    let (namespace, said) =
        (&workload.metadata.namespace, format!("{}; {detail}", eviction.message));
    let finding = history::preemption(explainer, "It", namespace, Some(workload), &said);
    finding.and("Kueue queues it again by itself.").outlook(Outlook::Clears)
}

pub fn deactivated(explainer: &Explainer<'_>, workload: &Workload) -> Finding {
    let conditions = &workload.status.conditions;
    let accounts = [
        conditions.when_true("DeactivationTarget"),
        workload.eviction(),
        conditions.when_false("Requeued"),
    ];
    let account = accounts
        .into_iter()
        .flatten()
        .find(|it| it.r#type == "DeactivationTarget" || it.reason.starts_with("Deactivated"));
    let (reason, said) = account.map_or(("", ""), |it| (it.reason.as_str(), it.message.as_str()));
    let cause = reason.trim_start_matches("Deactivated").trim_start_matches("DueTo");
    let checks = &workload.status.admission_checks;
    let finding = if cause == "AdmissionCheck"
        || checks.iter().any(|check| check.state == "Rejected")
    {
        let rejecting = checks::rejecting(workload, said);
        let names: Vec<_> = rejecting.iter().map(|check| check.name.as_str()).collect();
        let cause = format!("AdmissionCheck {}", names.join(", ")).trim_end().to_owned();
        let message = format!(
            "{cause} answered Rejected, so Kueue deactivated its Workload and will not try again."
        );
        let own =
            rejecting.iter().find(|check| check.state == "Rejected" && !check.message.is_empty());
        let said =
            own.map_or_else(|| quote("Kueue", said), |check| quote("The check", &check.message));
        Finding::new(Reason::AdmissionCheckRejected, cause, message).and(said)
    } else if cause.is_empty() {
        let message =
            "Somebody deactivated its Workload (spec.active is false), so it is in no queue.";
        Finding::new(Reason::Stopped, "", message).outlook(Outlook::Settled)
    } else {
        let why = match cause {
            "RequeuingLimitExceeded" => ": its pods failed too often to get ready in time",
            "MaximumExecutionTimeExceeded" => ": it ran for longer than it may",
            _ => "",
        };
        let message = format!("Kueue evicted it and deactivated its Workload ({cause}){why}.");
        Finding::new(Reason::Evicted, cause, message).and(quote("Kueue", said))
    };
    if finding.reason == Reason::Stopped {
        let activate = explainer.kubectl.patch(workload.id(), &json!({"spec": {"active": true}}));
        return finding.fix("Reactivate it", activate);
    }
    // Kueue never queues a Workload again that it deactivated itself, even if that is undone.
    let advice = match explainer.graph.owners_of(workload).next() {
        Some(owner) if !owner.id.is("", "Pod") => {
            "Once the cause is gone, have a new Workload made"
        }
        Some(_) => "Once the cause is gone, delete the Workload, which deletes its pods too",
        None => "Once the cause is gone, delete the Workload and submit it again",
    };
    finding.fix(advice, explainer.kubectl.on("delete", workload.id(), &[]))
}
