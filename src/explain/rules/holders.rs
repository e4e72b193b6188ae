//! What becomes of the work that has a cohort's quota, and of the work that could take it next.

use std::{collections::HashSet, sync::Arc, time::SystemTime};

use super::{
    nodes, pods, refusals, requests, reservation,
    rival::{Rival, in_each_flavor},
};
use crate::{
    explain::{
        Explainer,
        demand::{Size, demands, uncovered},
        finding::{Finding, Outlook, Reason},
        flavors::{choices, misfits},
        placement::Fit,
        preemption::{cohort_of, policy_allows, sort_for_preemption},
        wanted::Want,
    },
    kueue::{
        config::SettingValue,
        queues::ClusterQueue,
        workload::{Stage, Workload},
    },
    quota::ledger::Usage,
};

/// Admitted work that can never run.
pub struct Stuck<'a> {
    pub workload: &'a Workload,
    pub why: Finding,
    /// Kueue or Kubernetes stops it after a time.
    pub times_out: bool,
}

/// Some admitted Workloads, and the quota in use if only they were left.
#[derive(Clone)]
pub struct Remainder<'a> {
    pub workloads: Vec<&'a Workload>,
    pub usage: Usage<'a>,
}

pub struct Holders<'a> {
    /// In the order of preemption, as is every part of it.
    pub all: Vec<&'a Workload>,
    pub stuck: Vec<Stuck<'a>>,
    /// The stuck work that nothing times out.
    pub for_ever: Remainder<'a>,
    pub until_timeouts: Remainder<'a>,
    /// Everything that cannot be counted on to end.
    pub lasting: Remainder<'a>,
    pub rivals: Vec<Rival<'a>>,
    /// `lasting`, and every rival admitted.
    pub with_rivals: Usage<'a>,
    /// The heads of StrictFIFO lines for which Kueue may reserve quota now.
    pub reserving: Vec<Rival<'a>>,
    /// Soonest first.
    pub deadlines: Vec<(SystemTime, &'a Workload)>,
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

pub fn of<'a>(explainer: &Explainer<'a>, queue: &'a ClusterQueue) -> Arc<Holders<'a>> {
    explainer.wanted.add(Want::AllWorkloads);
    let key = explainer
        .ledger
        .root(queue.name())
        .map_or(queue.name().to_owned(), |root| format!("/{root}"));
    explainer.memos.holders.get_or(&key, || {
        Arc::new(Holders::new(explainer, &cohort_of(explainer.snapshot, &explainer.ledger, queue)))
    })
}

impl<'a> Holders<'a> {
    fn new(explainer: &Explainer<'a>, queues: &[&'a ClusterQueue]) -> Self {
        let (ledger, graph) = (&explainer.ledger, &explainer.graph);
        let mut all: Vec<_> =
            queues.iter().flat_map(|it| ledger.reserving(it.name())).copied().collect();
        sort_for_preemption(&mut all);
        let heads: Vec<_> = queues
            .iter()
            .filter_map(|it| Some((*it, *explainer.lines.of(it.name()).first()?)))
            .collect();
        let (mut stuck, mut lasting) = (Vec::new(), Vec::new());
        for &workload in &all {
            let times_out = workload.is_time_limited()
                || graph.deadline(workload).is_some()
                || has_pods_ready_timeout(explainer, workload);
            let may_be_preempted =
                || heads.iter().any(|(queue, head)| policy_allows(queue, head, workload));
            let trouble = trouble(explainer, workload).filter(|it| it.outlook != Outlook::Clears);
            if graph.never_ends(workload) || (trouble.is_some() && !times_out) {
                lasting.push(workload);
            }
            let is_certain = |it: &Finding| {
                it.outlook == Outlook::Stuck
                    && [Reason::FitsNoNode, Reason::PodsRefused].contains(&it.reason)
            };
            stuck.extend(
                trouble.filter(|it| is_certain(it) && !may_be_preempted()).map(|why| Stuck {
                    workload,
                    why,
                    times_out,
                }),
            );
        }
        let remainder = |workloads: Vec<&'a Workload>| {
            let mut usage = Usage::idle();
            workloads.iter().for_each(|held| ledger.charge_workload(&mut usage, held, 1));
            Remainder { workloads, usage }
        };
        let mut deadlines: Vec<_> =
            all.iter().filter_map(|&it| Some((graph.deadline(it)?, it))).collect();
        deadlines.sort_by_key(|(time, _)| *time);
        let lasting = remainder(lasting);
        let pending = queues
            .iter()
            .flat_map(|&queue| explainer.lines.of(queue.name()).iter().map(move |&it| (queue, it)));
        let mut rivals: Vec<_> =
            pending.filter_map(|(queue, it)| Rival::new(explainer, queue, it, &lasting)).collect();
        let taken = with(explainer, &lasting.usage, &rivals);
        let known: HashSet<_> = rivals.iter().map(|it| it.workload.id()).collect();
        let stalled =
            queues.iter().flat_map(|it| reservation::for_lasting_heads(explainer, it, &taken));
        let stalled: Vec<_> = stalled.filter(|it| !known.contains(&it.workload.id())).collect();
        let with_rivals = with(explainer, &taken, &stalled);
        rivals.extend(stalled);
        Self {
            for_ever: remainder(
                stuck.iter().filter(|it| !it.times_out).map(|it| it.workload).collect(),
            ),
            until_timeouts: remainder(stuck.iter().map(|it| it.workload).collect()),
            with_rivals,
            reserving: queues.iter().flat_map(|it| reservation::for_heads(explainer, it)).collect(),
            all,
            stuck,
            lasting,
            rivals,
            deadlines,
        }
    }
}

/// `usage`, with `rivals` admitted.
pub fn with<'r, 'a: 'r>(
    explainer: &Explainer<'a>,
    usage: &Usage<'a>,
    rivals: impl IntoIterator<Item = &'r Rival<'a>>,
) -> Usage<'a> {
    let mut usage = usage.clone();
    for Rival { queue, needs, .. } in rivals {
        needs
            .iter()
            .for_each(|&(pool, amount)| explainer.ledger.charge(&mut usage, queue, pool, amount));
    }
    usage
}

impl<'a> Rival<'a> {
    fn new(
        explainer: &Explainer<'a>,
        queue: &'a ClusterQueue,
        workload: &'a Workload,
        lasting: &Remainder<'a>,
    ) -> Option<Self> {
        let (snapshot, ledger) = (explainer.snapshot, &explainer.ledger);
        let demands = demands(snapshot, workload, queue.covers("pods"), Size::Fewest);
        let choices = choices(snapshot, queue, workload, &demands);
        let prospect = nodes::prospect(explainer, workload, Some(queue), &choices);
        let is_refused = || {
            refusals::foreseen(explainer, &explainer.graph.unit_of(workload), workload).is_some()
        };
        let hangs = !has_timeout_for_all(explainer) && (prospect.may_hang || is_refused());
        if !(hangs || explainer.graph.never_ends(workload)) {
            return None;
        }
        // What it could preempt is no limit to it.
        let is_powerless =
            !lasting.workloads.iter().take(256).any(|held| policy_allows(queue, workload, held));
        let limit = |pool| match is_powerless {
            true => ledger.balance(&lasting.usage, queue.name(), pool),
            false => ledger.ceiling(queue.name(), pool),
        };
        let is_admissible = uncovered(snapshot, queue, &demands).is_empty()
            && misfits(&choices, limit).is_empty()
            && prospect.in_topology != Some(Fit::Never)
            && requests::invalid(explainer, workload).is_none();
        is_admissible.then(|| Self {
            workload,
            queue: queue.name(),
            needs: in_each_flavor(&choices, limit),
            only_reserves: false,
        })
    }
}

fn has_timeout_for_all(explainer: &Explainer<'_>) -> bool {
    has_pods_ready_timeout(explainer, &Workload::default())
}
