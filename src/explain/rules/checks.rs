//! Admission checks.

use super::{mentions, quote};
use crate::{
    explain::{
        Explainer,
        finding::{Finding, Outlook, Reason},
        kubectl::queue_object,
        snapshot::Lookup,
    },
    kueue::{
        queues::ClusterQueue,
        workload::{CheckState, Workload},
    },
};

/// Whether the queue has a check of this one of Kueue's own controllers.
pub fn has_one_by(
    explainer: &Explainer<'_>,
    queue: Option<&ClusterQueue>,
    controller: &str,
) -> bool {
    let checks = queue.into_iter().flat_map(ClusterQueue::checks);
    let mut checks = checks.filter_map(|name| explainer.snapshot.checks.named(name).found());
    checks.any(|check| check.spec.controller_name == format!("kueue.x-k8s.io/{controller}"))
}

/// For a Workload that has its quota.
pub fn outstanding(explainer: &Explainer<'_>, workload: &Workload) -> Vec<Finding> {
    let open = workload.status.admission_checks.iter().filter(|check| check.state != "Ready");
    let findings: Vec<_> = open.map(|check| of_check(explainer, workload, check)).collect();
    if !findings.is_empty() {
        return findings;
    }
    let said = workload.status.conditions.when_false("Admitted").map_or("", |it| &it.message);
    let message = "It has its quota and no check is open, but Kueue has not admitted it yet.";
    let finding = Finding::new(Reason::Unrecognized, "reserved, not admitted", message);
    let finding = finding.and(quote("Kueue", said)).outlook(Outlook::Unsure);
    vec![finding.fix("Read its events", explainer.kubectl.describe(workload.id()))]
}

/// For a Workload without quota, or about to lose it, whose other checks are Pending only because they have not been asked.
pub fn verdicts(explainer: &Explainer<'_>, workload: &Workload) -> Vec<Finding> {
    let sent_back = workload.eviction().is_some_and(|eviction| eviction.reason == "AdmissionCheck");
    let judged = workload.status.admission_checks.iter().filter(|check| {
        ["Retry", "Rejected"].contains(&check.state.as_str()) || (sent_back && was(check, "Retry"))
    });
    judged.map(|check| of_check(explainer, workload, check)).collect()
}

/// An eviction resets every check to Pending, and leaves the old state only in the message.
fn was(check: &CheckState, state: &str) -> bool {
    check.state == state
        || check.message.strip_suffix(state).is_some_and(|rest| rest.ends_with("Previously: "))
}

fn of_check(explainer: &Explainer<'_>, workload: &Workload, check: &CheckState) -> Finding {
    let CheckState { name, state, message } = check;
    let cause = format!("AdmissionCheck {name}");
    let id = queue_object("AdmissionCheck", name);
    if state == "Rejected" {
        let text = format!("{cause} is Rejected, so Kueue will deactivate its Workload.");
        let finding = Finding::new(Reason::AdmissionCheckRejected, cause, text);
        return finding
            .and(quote("It", message))
            .fix("Look at the check", explainer.kubectl.describe(id));
    }
    let text = match (state.as_str(), was(check, "Retry")) {
        ("Retry", _) => {
            format!("{cause} is in state Retry: Kueue frees the quota and queues it again.")
        }
        (_, true) => format!("{cause} is Pending again, after it asked for a Retry."),
        (_, false) => format!("Its quota is reserved, but {cause} is {state}."),
    };
    let eviction = workload.eviction().map_or("", |eviction| &eviction.message);
    let said = match state != "Retry" && was(check, "Retry") {
        true => quote("Kueue", eviction),
        false => quote("The check", message),
    };
    let next =
        workload.status.requeue_state.requeue_at.as_ref().filter(|_| workload.eviction().is_some());
    let definition = explainer.snapshot.checks.named(name).found();
    let decider =
        definition.map(|it| format!("The controller {} decides it.", it.spec.controller_name));
    Finding::new(Reason::AdmissionCheckPending, cause, text)
        .and(said)
        .and(next.map(|time| format!("The next try is at {time}.")).unwrap_or_default())
        .and(decider.unwrap_or_default())
        .outlook(Outlook::Unsure)
        .fix("Look at the check", explainer.kubectl.describe(id))
}

/// The checks for which Kueue deactivated a Workload, as it put it in `said`.
pub fn rejecting<'w>(workload: &'w Workload, said: &str) -> Vec<&'w CheckState> {
    let checks = &workload.status.admission_checks;
    let marked: Vec<_> = checks.iter().filter(|check| was(check, "Rejected")).collect();
    if !marked.is_empty() {
        return marked;
    }
    checks.iter().filter(|check| checks.len() == 1 || mentions(said, &check.name)).collect()
}

/// Checks that keep a whole ClusterQueue inactive. `said` is its own account.
pub fn unusable(explainer: &Explainer<'_>, queue: &ClusterQueue, said: &str) -> Vec<Finding> {
    let unusable = |name: &str| {
        let (state, detail) = match explainer.snapshot.checks.named(name) {
            Lookup::Absent => ("does not exist", String::new()),
            Lookup::Unknown if said.contains("AdmissionCheck") && mentions(said, name) => {
                ("is not usable", quote("Kueue", said))
            }
            Lookup::Found(check) if check.status.conditions.when_true("Active").is_none() => {
                let why = check.status.conditions.when_false("Active");
                if why.is_none() && queue.status.conditions.when_false("Active").is_none() {
                    return None;
                }
                (
                    "is not active",
                    quote(&check.spec.controller_name, why.map_or("", |it| &it.message)),
                )
            }
            Lookup::Found(_) | Lookup::Unknown => return None,
        };
        let cause = format!("AdmissionCheck {name}");
        let message =
            format!("ClusterQueue {} admits nothing, because its {cause} {state}.", queue.name());
        Some(Finding::new(Reason::AdmissionCheckPending, cause, message).and(detail).fix(
            "An administrator must repair the check, or take it off the queue",
            explainer.kubectl.on("edit", queue_object("ClusterQueue", queue.name()), &[]),
        ))
    };
    queue.checks().filter_map(unusable).collect()
}
