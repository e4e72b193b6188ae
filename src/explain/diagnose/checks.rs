//! Admission checks.

use super::{
    cause::{Cause, CheckState, Note, Speaker},
    finding::{Finding, Reason},
    fix::{Advice, Step, Task, cluster_queue, queue_object},
};
use crate::{
    explain::{
        Explainer,
        forecast::{Outlook, complaint::mentions},
        snapshot::Lookup,
    },
    kueue::{
        queues::ClusterQueue,
        workload::{self, Workload},
    },
};

/// For a Workload that has its quota.
pub fn outstanding<'a>(model: &Explainer<'a>, workload: &'a Workload) -> Vec<Finding<'a>> {
    let open = workload.status.admission_checks.iter().filter(|check| check.state != "Ready");
    let mut findings: Vec<_> = open.map(|check| of_check(model, workload, check)).collect();
    if findings.is_empty() {
        let said = workload
            .status
            .conditions
            .when_false("Admitted")
            .map_or("", |condition| &condition.message);
        let finding = Finding::new(Reason::Unrecognized, Cause::ReservedNotAdmitted)
            .quote(Speaker::Kueue, said);
        findings.push(
            finding.outlook(Outlook::MayHelp).fix(Advice::Look, [Step::Describe(workload.id())]),
        );
    }
    findings
}

/// For a Workload without quota, or about to lose it. Its other checks are Pending only because
/// they have not been asked.
pub fn verdicts<'a>(model: &Explainer<'a>, workload: &'a Workload) -> Vec<Finding<'a>> {
    let was_sent_back =
        workload.eviction().is_some_and(|eviction| eviction.reason == "AdmissionCheck");
    let judged = workload.status.admission_checks.iter().filter(|check| {
        ["Retry", "Rejected"].contains(&check.state.as_str())
            || (was_sent_back && was(check, "Retry"))
    });
    judged.map(|check| of_check(model, workload, check)).collect()
}

/// An eviction resets every check to Pending, and leaves the old state only in the message.
fn was(check: &workload::CheckState, state: &str) -> bool {
    check.state == state
        || check.message.strip_suffix(state).is_some_and(|rest| rest.ends_with("Previously: "))
}

fn of_check<'a>(
    model: &Explainer<'a>,
    workload: &'a Workload,
    check: &'a workload::CheckState,
) -> Finding<'a> {
    let state = match check.state.as_str() {
        "Rejected" => CheckState::Rejected,
        "Retry" => CheckState::Retry,
        _ if was(check, "Retry") => CheckState::PendingAfterRetry,
        _ => CheckState::Pending,
    };
    let (id, cause) =
        (queue_object("AdmissionCheck", &check.name), Cause::Check { check: &check.name, state });
    let look = |finding: Finding<'a>| {
        finding.about(id).fix(Advice::Administrator(Task::Look), [Step::Describe(id)])
    };
    if state == CheckState::Rejected {
        return look(
            Finding::new(Reason::AdmissionCheckRejected, cause)
                .quote(Speaker::Check, &check.message),
        );
    }
    let (speaker, said) =
        match workload.eviction().filter(|_| state == CheckState::PendingAfterRetry) {
            Some(eviction) => (Speaker::Kueue, &eviction.message),
            None => (Speaker::Check, &check.message),
        };
    let next_try = workload.eviction().and(workload.status.requeue_state.requeue_at.as_deref());
    let definition = model.snapshot.checks.named(&check.name).found();
    look(Finding::new(Reason::AdmissionCheckPending, cause))
        .quote(speaker, said)
        .note(next_try.map(Note::NextTry))
        .note(definition.map(|definition| Note::CheckController(&definition.spec.controller_name)))
        .outlook(Outlook::MayHelp)
}

/// The check for which Kueue deactivated a Workload, as it put it in `said`.
pub fn rejecting<'w>(workload: &'w Workload, said: &str) -> Option<&'w workload::CheckState> {
    let checks = &workload.status.admission_checks;
    let named = || checks.iter().find(|check| checks.len() == 1 || mentions(said, &check.name));
    checks.iter().find(|check| was(check, "Rejected")).or_else(named)
}

/// Checks that keep a whole ClusterQueue inactive. `said` is its own account.
pub fn unusable<'a>(
    model: &Explainer<'a>,
    queue: &'a ClusterQueue,
    said: &'a str,
) -> Vec<Finding<'a>> {
    let unusable =
        |check: &'a str| {
            let (is_missing, speaker, text) = match model.snapshot.checks.named(check) {
                Lookup::Absent => (true, Speaker::Kueue, ""),
                Lookup::Unknown if said.contains("AdmissionCheck") && mentions(said, check) => {
                    (false, Speaker::Kueue, said)
                }
                Lookup::Found(found) if found.status.conditions.when_true("Active").is_none() => {
                    let why = found.status.conditions.when_false("Active");
                    why.or(queue.status.conditions.when_false("Active"))?;
                    (false, Speaker::Check, why.map_or("", |why| &why.message))
                }
                Lookup::Found(_) | Lookup::Unknown => return None,
            };
            let finding = Finding::new(
                Reason::AdmissionCheckPending,
                Cause::CheckUnusable { queue: queue.name(), check, is_missing },
            );
            let finding = finding.about(queue_object("AdmissionCheck", check)).quote(speaker, text);
            Some(finding.fix(
                Advice::Administrator(Task::EditQueue),
                [Step::Edit(cluster_queue(queue.name()))],
            ))
        };
    queue.checks().filter_map(unusable).collect()
}
