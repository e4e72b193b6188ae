//! All the findings about one thing that Kueue queues as a whole.

use super::{
    checks, enrolment, eviction,
    finding::{Finding, Reason, reconcile},
    kueue, lifecycle, notebook, pending, pods, queues,
};
use crate::{
    explain::{Explainer, forecast::Outlook, graph::Unit},
    kueue::workload::{Stage, Workload},
};

pub fn diagnose<'a>(model: &Explainer<'a>, unit: &Unit<'a>) -> Vec<Finding<'a>> {
    if let Some(stopped) = eviction::stopped_pod(model, unit.id, unit.job) {
        return vec![stopped];
    }
    if let Some(scheduled) = lifecycle::between_runs(model, unit) {
        return scheduled;
    }
    let drift = notebook::drift(model, unit);
    if let Some(at_rest) = lifecycle::at_rest(unit) {
        return [at_rest]
            .into_iter()
            .chain(drift.map(|drift| drift.outlook(Outlook::Incidental)))
            .collect();
    }
    let mut workloads = unit.workloads.clone();
    workloads.retain(|workload| workload.stage() != Stage::Finished);
    let mut findings = Vec::from_iter(drift);
    if workloads.is_empty() {
        let is_label_explained =
            findings.iter().any(|finding| finding.reason == Reason::QueueLabelMissing);
        findings.extend(enrolment::without_workload(model, unit, is_label_explained));
    } else {
        findings.extend(of_workloads(model, unit, &workloads));
        findings.extend(enrolment::despite_workload(model, unit, &workloads));
    }
    findings.extend(kueue::unavailable(model, unit, &workloads));
    findings.extend(pods::progress(model, unit, &workloads));
    let is_settled = |finding: &Finding<'_>| {
        finding.outlook.waits() || [Reason::Running, Reason::Stopped].contains(&finding.reason)
    };
    if !findings.iter().any(is_settled) && (findings.is_empty() || unit.is_held()) {
        findings.push(enrolment::unexplained(model, unit));
    }
    if findings
        .iter()
        .all(|finding| ![Reason::Preempted, Reason::Evicted].contains(&finding.reason))
    {
        findings.extend(eviction::replaced_pod(model, unit));
    }
    reconcile(&mut findings);
    findings
}

fn of_workloads<'a>(
    model: &Explainer<'a>,
    unit: &Unit<'a>,
    workloads: &[&'a Workload],
) -> Vec<Finding<'a>> {
    let renamed = notebook::renamed_queue(unit);
    let intended = renamed.or(unit.queue().filter(|_| unit.id.is_replicated()));
    let is_stale = |workload: &Workload| {
        workload.stage() == Stage::Pending
            && intended.is_some_and(|queue| queue != workload.spec.queue_name)
    };
    let mut findings = Vec::new();
    for &workload in workloads {
        match workload.stage() {
            // The notebook's own finding covers it.
            Stage::Pending if is_stale(workload) && renamed.is_some() => {}
            Stage::Pending if is_stale(workload) => {
                findings.push(queues::stale(model, unit, workload))
            }
            Stage::Pending => findings.extend(pending::diagnose(model, unit, workload)),
            Stage::Deactivated => findings.push(eviction::deactivated(model, workload)),
            Stage::OnHold => findings.push(lifecycle::on_hold(workload)),
            Stage::Reserved | Stage::Admitted if workload.eviction().is_some() => {
                findings.extend(checks::verdicts(model, workload));
                findings.extend(eviction::evicted(model, workload));
            }
            Stage::Reserved => findings.extend(checks::outstanding(model, workload)),
            Stage::Admitted | Stage::Finished => {}
        }
    }
    if let Some(queue) = intended.filter(|_| workloads.iter().all(|workload| is_stale(workload))) {
        findings.extend(queues::follow(model, unit, queue).findings);
    }
    findings
}
