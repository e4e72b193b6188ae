//! A Workload that has no quota: what rules it out, and else what it waits for.

use super::{
    cause::{Cause, Note},
    checks, devices, eviction,
    finding::{Finding, Reason},
    fix::{Advice, Step, Task},
    inadmissible, kueue_message, pods, queues, waiting,
};
use crate::{
    explain::{
        Explainer,
        forecast::{
            Outlook, complaint,
            doubt::Doubt,
            node_problems::{Lack, NoNode},
            pod_state::PodProblem,
            promise::Scenario,
            prospect::{Prospect, uneven_slices},
        },
        graph::Unit,
        scheduler::{flavors::PendingWorkload, requests::Size},
    },
    kueue::workload::Workload,
};

pub fn diagnose<'a>(
    model: &Explainer<'a>,
    unit: &Unit<'a>,
    workload: &'a Workload,
) -> Vec<Finding<'a>> {
    let route = queues::follow(model, unit, &workload.spec.queue_name);
    let (mut findings, is_routed) = (route.findings.clone(), route.findings.is_empty());
    let refused_devices = devices::refused(model, workload, is_routed);
    let queue = route.cluster_queue.filter(|_| refused_devices.is_empty());
    let pending = queue.map(|queue| model.pending(queue, workload, Size::Fewest));
    findings
        .extend(pending.iter().flat_map(|pending| inadmissible::diagnose(model, unit, pending)));
    findings.extend(refused_devices);
    let is_ruled_out = !findings.is_empty();

    // What would keep it from running even with quota.
    let is_about_amounts = |finding: &Finding<'_>| {
        [Reason::ExceedsQuota, Reason::WaitingForQuota].contains(&finding.reason)
    };
    let has_flavors = is_routed && findings.iter().all(is_about_amounts);
    let prospect =
        if has_flavors { model.prospect(workload, pending.as_ref()) } else { Default::default() };
    let mut foreseen = foreseen(model, unit, workload, &prospect);
    let is_too_many =
        |no_node: &NoNode<'_>| matches!(*no_node.lack, Lack::TopologyTooSmall { level: None, .. });
    if findings.iter().any(|finding| finding.reason == Reason::ExceedsQuota)
        && prospect.no_node.as_ref().is_some_and(is_too_many)
    {
        // Both say that it is too large, and quota is what Kueue looks at first.
        foreseen.retain(|finding| finding.reason != Reason::FitsNoNode);
    }

    let (verdicts, evicted) =
        (checks::verdicts(model, workload), eviction::evicted(model, workload));
    let is_backing_off =
        evicted.is_some() && workload.status.conditions.when_false("Requeued").is_some();
    if let Some(gates) = workload.gated_by() {
        let gated = Finding::new(Reason::AdmissionCheckPending, Cause::AdmissionGated { gates });
        findings.push(
            gated
                .outlook(Outlook::MayHelp)
                .fix(Advice::Administrator(Task::Look), [Step::Describe(unit.id)]),
        );
    } else if !is_ruled_out {
        let mut wait =
            pending.as_ref().and_then(|pending| waiting::cause(model, pending, &prospect));
        if wait.is_some()
            && prospect.no_node.as_ref().is_some_and(|no_node| no_node.growth.is_some())
        {
            // The node is asked for only once it has quota.
            foreseen.retain(|finding| finding.reason != Reason::FitsNoNode);
            let lacks = prospect.no_node.iter().map(|no_node| Doubt::NeedsNewNode(no_node.clone()));
            wait = wait.map(|wait| wait.doubts(lacks));
        }
        if wait.is_none() && !is_backing_off && verdicts.is_empty() {
            let is_news = |said: &Finding<'_>| {
                let is_vague = [Reason::Unrecognized, Reason::Fragmented].contains(&said.reason);
                foreseen.is_empty()
                    || (!is_vague && foreseen.iter().all(|finding| finding.reason != said.reason))
            };
            wait = Some(kueue_message::diagnose(model, unit, workload)).filter(is_news);
        }
        findings.extend(
            wait.into_iter()
                .flat_map(|wait| weigh(model, unit, workload, pending.as_ref(), &prospect, wait)),
        );
    }
    findings.extend(
        foreseen
            .into_iter()
            .chain(verdicts)
            .chain(evicted)
            .chain(queues::stale_priority(unit, workload)),
    );
    findings
}

fn foreseen<'a>(
    model: &Explainer<'a>,
    unit: &Unit<'a>,
    workload: &'a Workload,
    prospect: &Prospect<'a>,
) -> Vec<Finding<'a>> {
    let invalid = model.invalid_request(workload).map(inadmissible::invalid_request);
    let refused = invalid.is_none().then(|| model.foreseen_refusal(unit, workload)).flatten();
    let mut pod_sets = workload.spec.pod_sets.iter();
    let uneven = pod_sets.find_map(|set| {
        Some(PodProblem::UnevenSlices { count: set.count, size: uneven_slices(set)? })
    });
    let problems = [
        prospect.no_node.clone().map(PodProblem::NoNode),
        refused.map(PodProblem::Refused),
        uneven,
    ];
    invalid.into_iter().chain(problems.into_iter().flatten().map(pods::finding)).collect()
}

/// Adds whether the wait will end.
fn weigh<'a>(
    model: &Explainer<'a>,
    unit: &Unit<'a>,
    workload: &'a Workload,
    pending: Option<&PendingWorkload<'a>>,
    prospect: &Prospect<'a>,
    wait: Finding<'a>,
) -> Vec<Finding<'a>> {
    if wait.outlook == Outlook::WillNotHelp || wait.reason == Reason::Unrecognized {
        return vec![wait];
    }
    if let Some(pending) = pending.filter(|pending| model.attempt(Scenario::Idle, pending).is_ok())
    {
        return waiting::with_forecast(
            model,
            pending,
            wait,
            model.forecast(unit, pending, prospect),
        );
    }
    let is_quoted = wait.notes.iter().any(|note| matches!(note, Note::Says(..)));
    let said = complaint::unaccounted(workload).filter(|_| !is_quoted).map(Doubt::KueueSays);
    let unread = || model.unread_doubt().or_else(|| model.refusal_doubt(unit, workload));
    let doubt = prospect
        .doubt
        .clone()
        .or(said)
        .or_else(|| (wait.outlook == Outlook::WillHelp).then(unread)?);
    vec![wait.doubts(doubt)]
}
