//! What becomes of the work that has a cohort's quota, and of the work that could take it next.

use std::{collections::HashSet, sync::Arc, time::SystemTime};

use super::{
    ending::{self, Ending},
    reservation,
    rival::Rival,
};
use crate::{
    explain::{
        Explainer,
        finding::Finding,
        preemption::{cohort_of, policy_allows, sort_for_preemption},
        wanted::Want,
    },
    kueue::{queues::ClusterQueue, workload::Workload},
    quota::ledger::{Usage, charges},
};

/// Work that can never run, though Kueue admits it.
#[derive(Clone)]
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
    /// Those of `lasting` whose pods may yet take room on nodes, or have it kept for them.
    pub unplaced: Vec<&'a Workload>,
    pub rivals: Vec<Rival<'a>>,
    /// `lasting`, and every rival admitted.
    pub with_rivals: Usage<'a>,
    /// The heads of StrictFIFO lines for which Kueue may reserve quota now.
    pub reserving: Vec<Rival<'a>>,
    /// Soonest first.
    pub deadlines: Vec<(SystemTime, &'a Workload)>,
}

/// The same for the ClusterQueues that share quota, and for no others.
pub fn cohort_key<'a>(explainer: &Explainer<'a>, queue: &'a ClusterQueue) -> String {
    explainer.ledger.root(queue.name()).map_or(queue.name().to_owned(), |root| format!("/{root}"))
}

pub fn of<'a>(explainer: &Explainer<'a>, queue: &'a ClusterQueue) -> Arc<Holders<'a>> {
    explainer.wanted.add(Want::AllWorkloads);
    explainer.memos.holders.get_or(&cohort_key(explainer, queue), || {
        Arc::new(Holders::new(explainer, &cohort_of(explainer.snapshot, &explainer.ledger, queue)))
    })
}

/// Whether it has a claim to room on nodes that its pods have yet to take. In a topology Kueue keeps
/// that room even for pods that never start.
fn is_unplaced<'a>(explainer: &Explainer<'a>, workload: &'a Workload, ending: &Ending) -> bool {
    let bound =
        explainer.graph.unit_of(workload).pods.iter().filter(|it| it.binding.is_some()).count();
    (bound as i64) < workload.admitted_pods()
        && (charges(workload).any(|(pool, _)| explainer.snapshot.has_topology(pool.flavor))
            || (matches!(ending, Ending::Uncertain) && explainer.graph.never_ends(workload)))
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
        let (mut stuck, mut lasting, mut unplaced) = (Vec::new(), Vec::new(), Vec::new());
        for &workload in &all {
            let may_be_preempted =
                || heads.iter().any(|(queue, head)| policy_allows(queue, head, workload));
            let trouble = ending::trouble(explainer, workload);
            let ending = ending::of_admitted(explainer, workload, trouble.clone());
            if matches!(ending, Ending::Uncertain | Ending::Never(_)) {
                lasting.push(workload);
                if trouble.is_some() && is_unplaced(explainer, workload, &ending) {
                    unplaced.push(workload);
                }
            }
            let why = trouble.filter(|it| ending::is_final(it) && !may_be_preempted());
            let times_out = !matches!(ending, Ending::Never(_));
            stuck.extend(why.map(|why| Stuck { workload, why, times_out }));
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
        let mut rivals: Vec<_> = pending
            .filter_map(|(queue, it)| {
                Rival::new(explainer, queue, it, &lasting.workloads, &lasting.usage)
            })
            .collect();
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
            unplaced,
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
