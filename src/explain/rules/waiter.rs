//! A pending Workload in its queue, and whether it would get in beside other work.

use super::{flavors, nodes, rival::Rival};
use crate::{
    explain::{
        Explainer,
        attempt::Attempt,
        demand::{Size, demands},
        flavors::{Choice, choices, misfits},
        placement::Fit,
    },
    kueue::{queues::ClusterQueue, workload::Workload},
    quota::ledger::{Usage, charges},
};

/// Past this many, rivals are taken together, and not weighed against each Workload.
pub const MOST_RIVALS: usize = 64;

#[derive(Clone, Copy)]
pub struct Waiter<'w, 'a> {
    pub explainer: &'w Explainer<'a>,
    pub workload: &'a Workload,
    pub queue: &'a ClusterQueue,
    pub choices: &'w [Choice<'a>],
}

/// Whether Kueue would refuse it even in an idle cluster.
pub fn is_inadmissible<'a>(
    explainer: &Explainer<'a>,
    queue: &'a ClusterQueue,
    workload: &'a Workload,
) -> bool {
    let demands = demands(explainer.snapshot, workload, queue.covers("pods"), Size::Fewest);
    let choices = choices(explainer.snapshot, queue, workload, &demands);
    flavors::is_hopeless(explainer, workload, queue, &demands, &choices)
        || nodes::prospect(explainer, workload, Some(queue), &choices).in_topology
            == Some(Fit::Never)
}

impl<'a> Waiter<'_, 'a> {
    pub fn key(&self, question: &str) -> String {
        let needs: Vec<_> = self.choices.iter().map(|it| (&it.needs, &it.allowed)).collect();
        format!("{question} {} {} {needs:?}", self.queue.name(), self.workload.spec.priority)
    }

    pub fn fits(&self, usage: &Usage<'a>) -> bool {
        misfits(self.choices, |pool| self.explainer.ledger.balance(usage, self.queue.name(), pool))
            .is_empty()
    }

    /// Whether it fits beside `admitted`, or could preempt enough of it. `question` names `usage`.
    pub fn gets_in(&self, question: &str, usage: &Usage<'a>, admitted: &[&'a Workload]) -> bool {
        let Self { explainer, workload, queue, choices } = *self;
        let (snapshot, ledger) = (explainer.snapshot, &explainer.ledger);
        let attempt = Attempt { snapshot, ledger, queue, workload, usage, admitted, room: None };
        self.fits(usage)
            || explainer
                .memos
                .answers
                .get_or(&self.key(question), || attempt.admission(choices).is_some())
    }

    pub fn wants_some_of(&self, held: &Workload) -> bool {
        charges(held).any(|(pool, _)| {
            self.choices.iter().any(|it| {
                it.allowed.contains(&pool.flavor)
                    && it.needs.iter().any(|(name, _)| *name == pool.resource)
            })
        })
    }

    pub fn title(&self, other: &'a Workload) -> String {
        self.explainer.graph.title(other).seen_from(&self.workload.metadata.namespace)
    }

    /// Whether the rival may have quota while this Workload waits.
    pub fn may_be_passed_by(&self, rival: &Rival<'a>) -> bool {
        let Self { explainer, workload, queue, .. } = *self;
        let are_in_line = [workload, rival.workload].iter().all(|it| it.status.admission.is_none());
        rival.workload.id() != workload.id()
            && !(queue.is_strict()
                && are_in_line
                && rival.queue == queue.name()
                && (rival.only_reserves
                    || explainer.lines.is_before(queue, workload, rival.workload) == Some(true)))
    }
}
