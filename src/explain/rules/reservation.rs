//! The quota that Kueue reserves in a cohort for a head of line that it cannot admit yet.
//!
//! A reservation lasts for one scheduling cycle. A StrictFIFO head is tried in every cycle, so its
//! reservation lasts as long as it waits. In a topology it takes room on nodes as well.

use super::{
    future_pods::{self, Others},
    queues,
    rival::{Rival, in_each_flavor},
    waiter::{Waiter, is_inadmissible},
};
use crate::{
    explain::{
        Explainer,
        demand::{Size, demands},
        flavors::{allows_topology, choices, misfits},
    },
    k8s::quantity::Quantity,
    kueue::{queues::ClusterQueue, workload::Workload},
    quota::ledger::{FlavorResource, Ledger, Usage},
};

/// Where Kueue may take any of several Workloads for a line's head, no more are counted.
const MOST_HEADS: usize = 64;

fn reserves(queue: &ClusterQueue) -> bool {
    queue.is_strict()
        && queue.cohort().is_some()
        && queue.spec.preemption.reclaim_within_cohort != "Any"
}

fn line<'a>(explainer: &Explainer<'a>, queue: &'a ClusterQueue) -> Vec<&'a Workload> {
    if reserves(queue) { queues::line(explainer, queue).collect() } else { Vec::new() }
}

/// The most that Kueue reserves for `workload` while it is the head of `queue`.
pub fn for_head<'a>(
    explainer: &Explainer<'a>,
    queue: &'a ClusterQueue,
    workload: &'a Workload,
) -> Option<Rival<'a>> {
    if !reserves(queue) || is_inadmissible(explainer, queue, workload) {
        return None;
    }
    let demands = demands(explainer.snapshot, workload, queue.covers("pods"), Size::Full);
    let choices = choices(explainer.snapshot, queue, workload, &demands);
    let ceiling = |pool| explainer.ledger.ceiling(queue.name(), pool);
    misfits(&choices, ceiling).is_empty().then(|| Rival {
        workload,
        queue: queue.name(),
        needs: in_each_flavor(&choices, ceiling),
        only_reserves: true,
        takes_nodes: allows_topology(explainer.snapshot, &choices),
    })
}

/// For each Workload that may be the head of `queue` now.
pub fn for_heads<'a>(explainer: &Explainer<'a>, queue: &'a ClusterQueue) -> Vec<Rival<'a>> {
    let line = line(explainer, queue);
    let heads =
        line.iter().take_while(|it| explainer.lines.is_before(queue, line[0], it) != Some(true));
    heads.take(MOST_HEADS).filter_map(|it| for_head(explainer, queue, it)).collect()
}

/// For each Workload that might stay the head of `queue` for ever, with `lasting` in use.
pub fn for_lasting_heads<'a>(
    explainer: &Explainer<'a>,
    queue: &'a ClusterQueue,
    lasting: &Usage<'a>,
    others: Others<'_, 'a>,
) -> Vec<Rival<'a>> {
    let stays = |workload: &&'a Workload| {
        let demands = demands(explainer.snapshot, workload, queue.covers("pods"), Size::Fewest);
        let choices = choices(explainer.snapshot, queue, workload, &demands);
        let free = |pool| explainer.ledger.balance(lasting, queue.name(), pool);
        !misfits(&choices, free).is_empty()
            || future_pods::may_lack_room(
                Waiter { explainer, workload, queue, choices: &choices },
                others,
            )
    };
    let stalled = line(explainer, queue).into_iter().filter(stays);
    stalled.filter_map(|it| for_head(explainer, queue, it)).take(MOST_HEADS).collect()
}

/// The head of another queue whose reservation may leave too little for `needs`, which fit `usage`.
pub fn in_the_way<'r, 'a: 'r>(
    ledger: &Ledger<'a>,
    queue: &'a ClusterQueue,
    needs: &[(FlavorResource<'a>, Quantity)],
    usage: &Usage<'a>,
    heads: impl IntoIterator<Item = &'r Rival<'a>>,
) -> Option<&'r Rival<'a>> {
    let name = queue.name();
    let borrows = ledger.would_borrow(usage, name, needs);
    let needs = needs.iter().filter(|(_, need)| need.is_positive());
    let mut usage = usage.clone();
    let mut others =
        heads.into_iter().filter(|it| it.queue != name && ledger.share_quota(name, it.queue));
    others.find(|head| {
        for &(pool, amount) in &head.needs {
            // Kueue tries a head that borrows only after each Workload that does not.
            let own = ledger.unused(&usage, head.queue, pool).max(Quantity::ZERO);
            ledger.charge(
                &mut usage,
                head.queue,
                pool,
                if borrows { amount } else { amount.min(own) },
            );
        }
        needs.clone().any(|&(pool, need)| need > ledger.balance(&usage, name, pool))
    })
}

/// The sentence that tells the owner of `workload` about `head`.
pub fn describe<'a>(explainer: &Explainer<'a>, workload: &Workload, head: &Rival<'a>) -> String {
    format!(
        "Kueue may reserve the quota for {}, which waits in StrictFIFO ClusterQueue {} of the same cohort.",
        explainer.graph.title(head.workload).seen_from(&workload.metadata.namespace),
        head.queue
    )
}
