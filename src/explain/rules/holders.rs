//! What becomes of the work that has a cohort's quota, and of the work that could take it next.

use std::{collections::HashSet, sync::Arc, time::SystemTime};

use super::{
    ending::{self, Ending},
    future_pods::{self, Others},
    heads::Heads,
    reservation,
    rival::Rival,
};
use crate::{
    explain::{
        Explainer,
        finding::Finding,
        preemption::{cohort_key, cohort_of, sort_for_preemption},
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
    /// As in [`Others`].
    pub unplaced: Vec<&'a Workload>,
    pub rivals: Vec<Rival<'a>>,
    /// `lasting`, and every rival admitted.
    pub with_rivals: Usage<'a>,
    /// The heads of StrictFIFO lines for which Kueue may reserve quota now.
    pub reserving: Vec<Rival<'a>>,
    /// Soonest first.
    pub deadlines: Vec<(SystemTime, &'a Workload)>,
}

pub fn of<'a>(explainer: &Explainer<'a>, queue: &'a ClusterQueue) -> Arc<Holders<'a>> {
    explainer.wanted.add(Want::AllWorkloads);
    explainer.memos.holders.get_or(&cohort_key(&explainer.ledger, queue), || {
        Arc::new(Holders::new(explainer, &cohort_of(explainer.snapshot, &explainer.ledger, queue)))
    })
}

pub fn lacks_nodes<'a>(explainer: &Explainer<'a>, workload: &'a Workload) -> bool {
    let pods = explainer.graph.unit_of(workload).pods;
    (pods.iter().filter(|it| it.binding.is_some()).count() as i64) < workload.admitted_pods()
}

/// A Workload that may yet have to find room on nodes.
type Candidate<'a> = (&'a ClusterQueue, &'a Workload);

/// The rivals among `candidates`. One whose pods a rival's could keep from starting is a rival too,
/// because it would then keep its quota.
fn rivals_among<'a>(
    explainer: &Explainer<'a>,
    mut candidates: Vec<Candidate<'a>>,
    Remainder { workloads: admitted, usage }: &Remainder<'a>,
    unplaced: &[&'a Workload],
) -> Vec<Rival<'a>> {
    let (mut rivals, mut is_first_round) = (Vec::new(), true);
    loop {
        let (others, mut found) = (Others { admitted, unplaced, rivals: &rivals }, Vec::new());
        candidates.retain(|&(queue, workload)| {
            let is_crowded =
                future_pods::doubt_with_quota(explainer, queue, workload, others).is_some();
            if !is_first_round && !is_crowded {
                return true;
            }
            let rival = Rival::new(explainer, queue, workload, admitted, usage, is_crowded);
            let is_settled = rival.is_some() || is_crowded;
            found.extend(rival);
            !is_settled
        });
        if found.is_empty() {
            return rivals;
        }
        rivals.append(&mut found);
        is_first_round = false;
    }
}

impl<'a> Holders<'a> {
    pub fn others(&self) -> Others<'_, 'a> {
        Others { admitted: &self.lasting.workloads, unplaced: &self.unplaced, rivals: &self.rivals }
    }

    fn new(explainer: &Explainer<'a>, queues: &[&'a ClusterQueue]) -> Self {
        let (ledger, graph) = (&explainer.ledger, &explainer.graph);
        let mut all: Vec<_> =
            queues.iter().flat_map(|it| ledger.reserving(it.name())).copied().collect();
        sort_for_preemption(&mut all);
        let heads = Heads::new(explainer, queues);
        let (mut stuck, mut lasting, mut unplaced) = (Vec::new(), Vec::new(), Vec::new());
        let pending = |&queue: &&'a ClusterQueue| {
            explainer.lines.of(queue.name()).iter().map(move |&it| (queue, it))
        };
        let mut candidates = Vec::from_iter(queues.iter().flat_map(pending));
        for &workload in &all {
            let trouble = ending::trouble(explainer, workload);
            let ending = ending::of_admitted(explainer, workload, trouble.clone());
            let lacks_nodes = trouble.is_some() && lacks_nodes(explainer, workload);
            let may_move = lacks_nodes || heads.may_preempt(explainer, workload);
            if matches!(ending, Ending::Uncertain | Ending::Never(_)) {
                lasting.push(workload);
                let is_server = matches!(ending, Ending::Uncertain) && graph.never_ends(workload);
                // In a topology Kueue keeps the room even for pods that never start.
                let is_placed = || {
                    charges(workload).any(|(pool, _)| explainer.snapshot.has_topology(pool.flavor))
                };
                if (is_server && may_move) || (lacks_nodes && is_placed()) {
                    unplaced.push(workload);
                }
            } else if may_move {
                candidates
                    .extend(explainer.snapshot.cluster_queue_of(workload).map(|it| (it, workload)));
            }
            let why = trouble.filter(|it| {
                ending::is_final(it) && heads.allowed_to_preempt(workload).next().is_none()
            });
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
        let mut rivals = rivals_among(explainer, candidates, &lasting, &unplaced);
        let taken = with(explainer, &lasting.usage, &rivals);
        let known: HashSet<_> = rivals.iter().map(|it| it.workload.id()).collect();
        let others = Others { admitted: &lasting.workloads, unplaced: &unplaced, rivals: &rivals };
        let stalled = queues
            .iter()
            .flat_map(|it| reservation::for_lasting_heads(explainer, it, &taken, others));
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
