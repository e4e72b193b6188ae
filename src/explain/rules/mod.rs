//! From objects to findings. Kueue's own words are read last, where the objects say too little.

mod admission_order;
mod checks;
pub(super) mod cron;
mod devices;
pub(super) mod ending;
pub(super) mod enrolment;
mod eviction;
mod flavors;
mod future_pods;
mod growth;
mod heads;
pub(super) mod history;
pub(super) mod holders;
mod kueue_message;
mod kueue_reason;
mod lasting_pods;
mod lifecycle;
mod node_words;
pub(super) mod nodes;
mod notebook;
mod outcome;
mod plain_kueue;
mod pods;
mod promise;
mod queues;
pub(super) mod refusals;
pub(super) mod requests;
pub(super) mod reservation;
pub(super) mod resource_quotas;
pub(super) mod rival;
pub(super) mod service;
pub(super) mod teams;
mod waiter;
mod waiting;

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, atomic::AtomicUsize},
    time::SystemTime,
};

pub use lifecycle::ended;
pub use notebook::profile_of;
use waiter::Waiter;

use super::{
    Explainer,
    demand::{Size, demands},
    finding::{Finding, Outlook, Reason},
    flavors::choices,
    graph::Unit,
    memo::Memo,
    placement::Fit,
};
use crate::{
    k8s::meta::Id,
    kueue::{
        queues::ClusterQueue,
        workload::{Stage, Workload},
    },
    text::clipped,
};

/// What the rules work out once for all the Workloads that are alike.
#[derive(Default)]
pub struct Memos<'a> {
    fits: Memo<Fit>,
    lacks: Memo<node_words::Lack>,
    crowdings: Memo<(bool, String)>,
    placements: Memo<Arc<[nodes::Placed<'a>]>>,
    holders: Memo<Arc<holders::Holders<'a>>>,
    blockers: Memo<promise::Blockers<'a>>,
    answered: Memo<Arc<HashMap<String, &'a Workload>>>,
    answers: Memo<bool>,
    outcomes: Memo<Arc<outcome::Outcomes<'a>>>,
    /// How many states the searches behind `outcomes` have gone through.
    states: AtomicUsize,
    requests: Memo<Arc<lasting_pods::Requests>>,
    namespaces: Memo<Arc<HashSet<&'a str>>>,
    times: Memo<Option<SystemTime>>,
    sentences: Memo<String>,
}

pub fn diagnose<'a>(explainer: &Explainer<'a>, unit: &Unit<'a>) -> Vec<Finding> {
    if let Some(stopped) = history::stopped_pod(explainer, unit.id, unit.job) {
        return vec![stopped];
    }
    if let Some(scheduled) = cron::between_runs(explainer, unit) {
        return scheduled;
    }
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
    let of_pods = pods::progress(explainer, unit, &workloads).into_iter();
    findings.extend(of_pods.map(|it| waiting::for_room(explainer, &workloads, it)));
    if !findings.iter().any(|it| it.outlook.waits() || it.reason == Reason::Running) {
        let deactivated = findings.iter().any(|finding| finding.reason == Reason::Stopped);
        if !deactivated && (findings.is_empty() || unit.is_held()) {
            findings.push(enrolment::unexplained(explainer, unit));
        }
    }
    if findings.iter().all(|it| ![Reason::Preempted, Reason::Evicted].contains(&it.reason)) {
        findings.extend(history::replaced_pod(explainer, unit));
    }
    reconcile(&mut findings);
    findings
}

/// A promise must not contradict anything else that stands in the way.
pub fn reconcile(findings: &mut [Finding]) {
    let any = |outlook| findings.iter().any(|finding| finding.outlook == outlook);
    let (is_stuck, is_unsure) = (any(Outlook::Stuck), any(Outlook::Unsure));
    for finding in findings {
        let is_passing = (Reason::Preempted..=Reason::WaitingForQuota).contains(&finding.reason);
        finding.outlook = match finding.outlook {
            Outlook::Clears if is_stuck => Outlook::Aside,
            Outlook::Unsure if is_stuck && is_passing => Outlook::Aside,
            Outlook::Clears if is_unsure => Outlook::Unsure,
            outlook => outlook,
        };
    }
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

pub fn pending<'a>(
    explainer: &Explainer<'a>,
    unit: &Unit<'a>,
    workload: &'a Workload,
) -> Vec<Finding> {
    let snapshot = explainer.snapshot;
    let route = queues::follow(explainer, unit, &workload.spec.queue_name);
    let mut findings = route.findings;
    let is_routed = findings.is_empty();
    let refused_devices = devices::refused(explainer, workload, is_routed);
    let queue = route.cluster_queue.filter(|_| refused_devices.is_empty());
    let demands = queue
        .map(|it| demands(snapshot, workload, it.covers("pods"), Size::Fewest))
        .unwrap_or_default();
    let choices = &queue.map(|it| choices(snapshot, it, workload, &demands)).unwrap_or_default();
    findings.extend(
        queue
            .into_iter()
            .flat_map(|it| flavors::never(explainer, unit, workload, it, &demands, choices)),
    );
    findings.extend(refused_devices);
    let is_blocked = !findings.is_empty();

    // What would keep it from running even with quota.
    let has_flavors = is_routed && findings.iter().all(|it| it.reason == Reason::ExceedsQuota);
    let prospect = match has_flavors {
        true => nodes::prospect(explainer, workload, queue, choices),
        false => nodes::Prospect::default(),
    };
    let invalid = requests::invalid(explainer, workload);
    let refused = refusals::foreseen(explainer, unit, workload).filter(|_| invalid.is_none());
    findings.extend([invalid, prospect.finding, refused].into_iter().flatten());
    let is_foreseen = !findings.is_empty();
    let verdicts = checks::verdicts(explainer, workload);
    let evicted = eviction::evicted(explainer, workload);
    let backing_off =
        evicted.is_some() && workload.status.conditions.when_false("Requeued").is_some();
    if !is_blocked {
        let waiter = queue.map(|queue| Waiter { explainer, workload, queue, choices });
        let mut waits = waiter.map(waiting::for_quota).unwrap_or_default();
        let with_free_quota = waiter.filter(|_| waits.is_empty() && !is_foreseen);
        waits.extend(with_free_quota.and_then(waiting::for_topology));
        if waits.is_empty() && !backing_off && verdicts.is_empty() {
            let said = kueue_message::of(explainer, unit, workload);
            let is_repeat = [Reason::Unrecognized, Reason::Fragmented].contains(&said.reason)
                || findings.iter().any(|it| it.reason == said.reason);
            waits.extend(Some(said).filter(|_| !(is_foreseen && is_repeat)));
        }
        if let Some(waiter) = with_free_quota
            && let Some(last) = waits.pop_if(|it| it.outlook == Outlook::Clears)
        {
            waits.extend(waiting::with_free_quota(waiter, last));
        }
        if let Some(last) = waits.pop() {
            let is_open = !is_foreseen
                && last.outlook.waits()
                && last.outlook != Outlook::Stuck
                && last.reason != Reason::Unrecognized;
            let doubt = is_open.then(|| {
                prospect.doubt.or_else(|| doubt(explainer, unit, workload, waiter, last.outlook))
            });
            waits.push(match doubt.flatten().filter(|it| !last.message.contains(it)) {
                Some(doubt) => last.doubt(doubt),
                None => last,
            });
        }
        findings.extend(waits);
    }
    findings.extend(
        verdicts
            .into_iter()
            .chain(evicted)
            .chain(queues::stale_priority(explainer, unit, workload)),
    );
    findings
}

/// Whether something that Kueue does not set aside is before it in a StrictFIFO line, or nothing
/// if that is up to Kueue.
pub fn is_behind_head<'a>(
    explainer: &Explainer<'a>,
    queue: &'a ClusterQueue,
    workload: &Workload,
) -> Option<bool> {
    let first =
        queue.is_strict().then(|| promise::blockers(explainer, queue).first_besides(workload));
    first.flatten().map_or(Some(false), |first| explainer.lines.is_before(queue, first, workload))
}

/// What else keeps us from promising that a pending Workload will run.
fn doubt(
    explainer: &Explainer<'_>,
    unit: &Unit<'_>,
    workload: &Workload,
    waiter: Option<Waiter<'_, '_>>,
    outlook: Outlook,
) -> Option<String> {
    let snapshot = explainer.snapshot;
    if let Some(said) = kueue_reason::unaccounted(workload) {
        Some(quote("Kueue", said))
    } else if outlook != Outlook::Clears {
        None
    } else if ["Node", "ClusterQueue", "other namespaces' Workloads"]
        .iter()
        .any(|it| snapshot.was_denied(it))
    {
        Some("Whether a node fits it and all the holders end could not be seen.".to_owned())
    } else if waiter.is_some_and(lasting_pods::could_crowd_out) {
        Some("Whether pods that do not end leave it room on nodes could not be seen.".to_owned())
    } else {
        refusals::doubt(explainer, unit, workload)
    }
}

/// `id` is the object that refuses them.
fn pods_refused(explainer: &Explainer<'_>, id: Id<'_>, message: String, advice: &str) -> Finding {
    let cause = format!("{} {}/{}", id.kind, id.namespace, id.name);
    Finding::new(Reason::PodsRefused, cause, message).fix(advice, explainer.kubectl.describe(id))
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
