//! Whether a Workload that has quota will give it back.

use super::{nodes::Prospect, pods, refusals};
use crate::{
    explain::{
        Explainer,
        finding::{Finding, Outlook, Reason},
        wanted::Want,
    },
    kueue::{
        config::SettingValue,
        workload::{Stage, Workload},
    },
};

#[derive(Clone)]
pub enum Ending {
    /// It runs to its end, or a time limit stops it for good.
    Finishes,
    /// Its pods may not start. Kueue then evicts it, and queues it again.
    TimesOut,
    /// It runs until somebody stops it, or its pods may not start.
    Uncertain,
    /// Its pods can never run, for this reason, and nothing stops it.
    Never(Finding),
}

/// The first thing that keeps an admitted Workload's pods from running.
pub fn trouble<'a>(explainer: &Explainer<'a>, workload: &'a Workload) -> Option<Finding> {
    if workload.stage() != Stage::Admitted || workload.eviction().is_some() {
        return None;
    }
    let (snapshot, namespace) = (explainer.snapshot, &workload.metadata.namespace);
    let (conditions, unit) = (&workload.status.conditions, explainer.graph.unit_of(workload));
    let started = unit.pods.iter().filter(|it| {
        ["Running", "Succeeded"].contains(&&*it.status.phase) && it.stuck_container().is_none()
    });
    if started.count() as i64 >= workload.admitted_pods().max(1)
        || (unit.pods.is_empty() && conditions.when_true("PodsReady").is_some())
    {
        return None;
    }
    let found =
        pods::progress(explainer, &unit, &[workload]).into_iter().find(|it| it.outlook.waits());
    let is_suspect = found.is_some()
        || conditions.when_false("PodsReady").is_some()
        || snapshot.events.reports_pod_trouble(namespace);
    if is_suspect && !snapshot.pods.includes(namespace) {
        explainer.wanted.add(Want::Namespace(namespace.clone()));
    }
    found
}

/// Whether a finding about a Workload's pods means that they can never run.
pub fn is_final(finding: &Finding) -> bool {
    finding.outlook == Outlook::Stuck
        && [Reason::FitsNoNode, Reason::PodsRefused].contains(&finding.reason)
}

/// Whether Kueue evicts an admitted Workload whose pods do not get ready.
fn has_pods_ready_timeout(explainer: &Explainer<'_>, workload: &Workload) -> bool {
    let Some(kueue) = explainer.snapshot.kueue().found() else { return false };
    let policy = kueue.spec.settings.iter().find(|it| it.path == "gangScheduling.policy");
    let conditions = &workload.status.conditions;
    match policy.map(|it| &it.value) {
        Some(SettingValue::Text(policy)) if !policy.is_empty() => policy == "ByWorkload",
        // From 0.19 Kueue has a timeout by default, and only then writes this condition.
        _ => conditions.when_false("PodsReady").is_some(),
    }
}

/// Whether Kueue watches its pods get ready, and the timeout that it has for that was not seen.
pub fn has_unseen_timeout(explainer: &Explainer<'_>, workload: &Workload) -> bool {
    workload.status.conditions.when_false("PodsReady").is_some()
        && explainer.snapshot.kueue().found().is_none()
}

/// For one whose pods may not start. `why` is the reason, if one is known.
fn if_not_running<'a>(
    explainer: &Explainer<'a>,
    workload: &'a Workload,
    why: Option<Finding>,
) -> Ending {
    if explainer.graph.is_time_limited(workload) {
        Ending::Finishes
    } else if has_pods_ready_timeout(explainer, workload) {
        Ending::TimesOut
    } else {
        why.filter(is_final).map_or(Ending::Uncertain, Ending::Never)
    }
}

fn unless_long_running<'a>(
    explainer: &Explainer<'a>,
    workload: &'a Workload,
    ending: Ending,
) -> Ending {
    match ending {
        Ending::Finishes | Ending::TimesOut if explainer.graph.never_ends(workload) => {
            Ending::Uncertain
        }
        ending => ending,
    }
}

/// `trouble` is what [`trouble`] has found.
pub fn of_admitted<'a>(
    explainer: &Explainer<'a>,
    workload: &'a Workload,
    trouble: Option<Finding>,
) -> Ending {
    let ending = match trouble.filter(|it| it.outlook != Outlook::Clears) {
        Some(why) => if_not_running(explainer, workload, Some(why)),
        None => Ending::Finishes,
    };
    unless_long_running(explainer, workload, ending)
}

/// For a Workload that Kueue may admit in any of the flavors behind `prospect`. `is_crowded` is
/// whether other work's pods may keep its own from starting.
pub fn if_admitted<'a>(
    explainer: &Explainer<'a>,
    workload: &'a Workload,
    prospect: &Prospect,
    is_crowded: bool,
) -> Ending {
    let unit = explainer.graph.unit_of(workload);
    let refused = refusals::foreseen(explainer, &unit, workload);
    let may_hang = prospect.may_hang
        || is_crowded
        || refused.is_some()
        || refusals::doubt(explainer, &unit, workload).is_some();
    let ending = match may_hang {
        true => {
            let why = refused.filter(is_final).or_else(|| prospect.finding.clone());
            if_not_running(explainer, workload, why)
        }
        false => Ending::Finishes,
    };
    unless_long_running(explainer, workload, ending)
}
