//! From objects to findings. Kueue's own words are read last, where the objects say too little.

mod checks;
mod devices;
mod enrolment;
mod eviction;
mod flavors;
mod kueue_message;
mod kueue_reason;
mod lifecycle;
mod notebook;
mod plain_kueue;
mod pods;
mod queues;
mod service;
mod waiting;

pub use lifecycle::ended;
pub use notebook::profile_of;

use super::{
    Explainer,
    finding::{Finding, Outlook, Reason},
    graph::Unit,
};
use crate::{
    kueue::workload::{Stage, Workload},
    text::clipped,
};

pub fn diagnose<'a>(explainer: &Explainer<'a>, unit: &Unit<'a>) -> Vec<Finding> {
    let drift = notebook::drift(explainer, unit);
    if let Some(at_rest) = lifecycle::at_rest(explainer, unit) {
        let drift = drift.map(|finding| finding.outlook(Outlook::Aside));
        return [at_rest].into_iter().chain(drift).collect();
    }
    let mut workloads = unit.workloads.clone();
    workloads.retain(|workload| workload.stage() != Stage::Finished);
    let mut findings = Vec::from_iter(drift);
    if workloads.is_empty() {
        let label_explained = findings.iter().any(|it| it.reason == Reason::QueueLabelMissing);
        findings.extend(enrolment::without_workload(explainer, unit, label_explained));
    } else {
        findings.extend(of_workloads(explainer, unit, &workloads));
        findings.extend(enrolment::despite_workload(explainer, unit, &workloads));
    }
    findings.extend(service::unavailable(explainer, unit, &workloads));
    findings.extend(pods::progress(explainer, unit, &workloads));
    if !findings.iter().any(|it| it.outlook.waits() || it.reason == Reason::Running) {
        let deactivated = findings.iter().any(|finding| finding.reason == Reason::Stopped);
        if !deactivated && (findings.is_empty() || unit.is_held()) {
            findings.push(enrolment::unexplained(explainer, unit));
        }
    }
    findings
}

fn of_workloads<'a>(
    explainer: &Explainer<'a>,
    unit: &Unit<'a>,
    workloads: &[&'a Workload],
) -> Vec<Finding> {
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
                findings.push(queues::stale(explainer, unit, workload))
            }
            Stage::Pending => findings.extend(pending(explainer, unit, workload)),
            Stage::Deactivated => findings.push(eviction::deactivated(explainer, workload)),
            Stage::OnHold => findings.push(lifecycle::on_hold(workload)),
            Stage::Reserved | Stage::Admitted if workload.eviction().is_some() => {
                findings.extend(checks::verdicts(explainer, workload));
                findings.extend(eviction::evicted(explainer, workload));
            }
            Stage::Reserved => findings.extend(checks::outstanding(explainer, workload)),
            Stage::Admitted | Stage::Finished => {}
        }
    }
    if let Some(queue) = intended.filter(|_| workloads.iter().all(|workload| is_stale(workload))) {
        findings.extend(queues::follow(explainer, unit, queue).findings);
    }
    findings
}

fn pending<'a>(explainer: &Explainer<'a>, unit: &Unit<'a>, workload: &'a Workload) -> Vec<Finding> {
    let route = queues::follow(explainer, unit, &workload.spec.queue_name);
    let mut findings = route.findings;
    let refused_devices = devices::refused(explainer, workload, findings.is_empty());
    if let Some(queue) = route.cluster_queue.filter(|_| refused_devices.is_empty()) {
        findings.extend(flavors::never(explainer, unit, workload, queue));
    }
    findings.extend(refused_devices);
    let blocked = !findings.is_empty();
    findings.extend(checks::verdicts(explainer, workload));
    let evicted = eviction::evicted(explainer, workload);
    let backing_off =
        evicted.is_some() && workload.status.conditions.when_false("Requeued").is_some();
    if !blocked {
        let short =
            route.cluster_queue.and_then(|queue| waiting::for_quota(explainer, workload, queue));
        let said = || kueue_message::of(explainer, unit, workload);
        let explained = backing_off || !findings.is_empty();
        findings.extend(short.or_else(|| (!explained).then(said)));
    }
    // A promise that it will be admitted again must not contradict what stands in its way.
    let any = |outlook| findings.iter().any(|finding| finding.outlook == outlook);
    let evicted = evicted.map(|finding| match (any(Outlook::Stuck), any(Outlook::Unsure)) {
        (true, _) => finding.outlook(Outlook::Aside),
        (_, true) => finding.outlook(Outlook::Unsure),
        _ => finding,
    });
    findings.extend(evicted);
    findings
}

/// The candidate that `typed` may be a slip for.
pub fn nearest<'n>(typed: &str, candidates: impl Iterator<Item = &'n str>) -> Option<&'n str> {
    // Each of ten thousand workloads may ask.
    let candidates = candidates.take(256).filter(|name| *name != typed);
    let scored = candidates.map(|name| (strsim::damerau_levenshtein(typed, name), name));
    scored.min().filter(|(distance, _)| *distance <= (typed.len() / 3).max(2)).map(|(_, name)| name)
}

/// Like `some_of`, but it does not walk the items that it leaves out.
fn first_of<T>(items: &[T], shown: usize, describe: impl Fn(&T) -> String) -> String {
    let first: Vec<_> = items.iter().take(shown).map(describe).collect();
    match items.len() - first.len() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}

/// `Kueue says: "..."`, or nothing if `text` is empty.
fn quote(speaker: &str, text: &str) -> String {
    match text.trim() {
        "" => String::new(),
        text => format!("{speaker} says: \"{}\".", clipped(text.trim_end_matches('.'), 600)),
    }
}

/// Whether `name` is in `text` as a whole, and not as part of a longer name.
fn mentions(text: &str, name: &str) -> bool {
    let words = text.split(|c: char| !c.is_alphanumeric() && !"-_.".contains(c));
    words.map(|word| word.trim_end_matches('.')).any(|word| word == name)
}
