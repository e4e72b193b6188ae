//! Work that could keep quota from other work.

use super::{
    ending::{self, Ending},
    nodes, requests,
};
use crate::{
    explain::{
        Explainer,
        demand::{Size, demands, uncovered},
        flavors::{Choice, choices, misfits},
        placement::Fit,
        preemption::policy_allows,
    },
    k8s::quantity::Quantity,
    kueue::{queues::ClusterQueue, workload::Workload},
    quota::ledger::{FlavorResource, Usage},
};

/// Work that might come to hold quota and not end, or for which Kueue reserves quota.
pub struct Rival<'a> {
    pub workload: &'a Workload,
    pub queue: &'a str,
    /// In every flavor that it could get.
    pub needs: Vec<(FlavorResource<'a>, Quantity)>,
    /// It keeps the quota while it waits, without being admitted.
    pub only_reserves: bool,
    /// Its pods would keep room on nodes as well.
    pub takes_nodes: bool,
}

impl<'a> Rival<'a> {
    /// Nothing if it would end by itself, or cannot be admitted beside `lasting`, which has `usage`.
    /// `is_crowded` is as for [`ending::if_admitted`].
    pub fn new(
        explainer: &Explainer<'a>,
        queue: &'a ClusterQueue,
        workload: &'a Workload,
        lasting: &[&'a Workload],
        usage: &Usage<'a>,
        is_crowded: bool,
    ) -> Option<Self> {
        let (snapshot, ledger) = (explainer.snapshot, &explainer.ledger);
        let demands = demands(snapshot, workload, queue.covers("pods"), Size::Fewest);
        let choices = choices(snapshot, queue, workload, &demands);
        let prospect = nodes::prospect(explainer, workload, Some(queue), &choices);
        let is_stuck = match ending::if_admitted(explainer, workload, &prospect, is_crowded) {
            Ending::Finishes | Ending::TimesOut => return None,
            Ending::Uncertain => false,
            Ending::Never(_) => true,
        };
        // What it could preempt is no limit to it.
        let is_powerless =
            !lasting.iter().take(256).any(|held| policy_allows(queue, workload, held));
        let limit = |pool| match is_powerless {
            true => ledger.balance(usage, queue.name(), pool),
            false => ledger.ceiling(queue.name(), pool),
        };
        let is_admissible = uncovered(snapshot, queue, &demands).is_empty()
            && misfits(&choices, limit).is_empty()
            && prospect.in_topology != Some(Fit::Never)
            && requests::invalid(explainer, workload).is_none();
        is_admissible.then(|| {
            let needs = in_each_flavor(&choices, limit);
            let pods: i64 = workload.spec.pod_sets.iter().map(|it| it.count).sum();
            let is_gang = pods > 1 && !explainer.graph.unit_of(workload).takes_turns();
            let keeps_nodes = is_gang || explainer.graph.never_ends(workload);
            // In a topology Kueue keeps the room even for pods that never start.
            let takes_nodes = (keeps_nodes && !is_stuck)
                || needs.iter().any(|(pool, _)| snapshot.has_topology(pool.flavor));
            Self { workload, queue: queue.name(), needs, only_reserves: false, takes_nodes }
        })
    }
}

/// What `choices` need in each flavor where that is within `limit`.
pub fn in_each_flavor<'a>(
    choices: &[Choice<'a>],
    limit: impl Fn(FlavorResource<'a>) -> Quantity,
) -> Vec<(FlavorResource<'a>, Quantity)> {
    let options = choices.iter().flat_map(|Choice { needs, allowed, .. }| {
        allowed.iter().map(move |&flavor| {
            needs
                .iter()
                .map(move |&(resource, amount)| (FlavorResource { flavor, resource }, amount))
        })
    });
    options
        .filter(|pools| pools.clone().all(|(pool, need)| need <= limit(pool)))
        .flatten()
        .collect()
}
