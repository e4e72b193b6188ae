//! Whether the quota that a Workload waits for will ever come to it.

use std::{ptr, time::SystemTime};

use serde_json::json;

use super::{
    first_of, flavors,
    holders::{self, Holders, Remainder, Stuck},
    nodes, queues, reservation,
    rival::Rival,
};
use crate::{
    explain::{
        Explainer,
        attempt::Attempt,
        demand::{Size, demands},
        finding::{Finding, Outlook, Reason},
        flavors::{Choice, choices, misfits},
        placement::Fit,
    },
    kueue::{queues::ClusterQueue, workload::Workload},
    quota::ledger::{Usage, charges},
};

/// Past this many, rivals are taken together, and not weighed against each Workload.
const MOST_RIVALS: usize = 64;

/// A Workload in its queue.
#[derive(Clone, Copy)]
pub struct Waiter<'w, 'a> {
    pub explainer: &'w Explainer<'a>,
    pub workload: &'a Workload,
    pub queue: &'a ClusterQueue,
    pub choices: &'w [Choice<'a>],
}

/// The first in a StrictFIFO line that can never leave it, and the first that might not.
#[derive(Clone, Copy, Default)]
pub struct Blockers<'a> {
    /// The first two, of which Kueue may take either for the head.
    front: [Option<&'a Workload>; 2],
    pub never: Option<&'a Workload>,
    pub doubtful: Option<&'a Workload>,
}

impl<'a> Blockers<'a> {
    /// The first in the line, `workload` aside.
    pub fn first_besides(&self, workload: &Workload) -> Option<&'a Workload> {
        self.front.into_iter().flatten().find(|it| !ptr::eq(*it, workload))
    }
}

impl<'a> Waiter<'_, 'a> {
    fn key(&self, question: &str) -> String {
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

    fn outlasts(&self, question: &str, remainder: &Remainder<'a>) -> bool {
        self.gets_in(question, &remainder.usage, &remainder.workloads)
    }

    fn wants_some_of(&self, held: &Workload) -> bool {
        charges(held).any(|(pool, _)| {
            self.choices.iter().any(|it| {
                it.allowed.contains(&pool.flavor)
                    && it.needs.iter().any(|(name, _)| *name == pool.resource)
            })
        })
    }

    fn title(&self, other: &'a Workload) -> String {
        self.explainer.graph.title(other).seen_from(&self.workload.metadata.namespace)
    }

    pub fn held_by_stuck_work(&self, holders: &Holders<'a>) -> Option<Finding> {
        if holders.stuck.is_empty() || self.outlasts("stuck", &holders.until_timeouts) {
            return None;
        }
        let times_out = self.outlasts("for ever", &holders.for_ever);
        let blamed = holders
            .stuck
            .iter()
            .filter(|it| it.times_out == times_out && self.wants_some_of(it.workload));
        let blamed: Vec<_> = blamed.take(64).collect();
        let Stuck { workload: first, why, .. } = blamed.first()?;
        let message = format!(
            "The quota that it needs is held by {}, which Kueue admitted but which can never run. For {}: {}",
            first_of(&blamed, 3, |it| self.title(it.workload)),
            self.title(first),
            why.message
        );
        let stop = self.explainer.kubectl.patch(first.id(), &json!({"spec": {"active": false}}));
        let finding = Finding::new(
            Reason::HeldByStuckWork,
            self.explainer.graph.title(first).seen_from(""),
            message,
        )
        .fix("Its owner or an administrator can stop that work, which frees the quota", stop);
        let is_watched = first.status.conditions.when_false("PodsReady").is_some()
            && self.explainer.snapshot.kueue().found().is_none();
        Some(match times_out {
            true => finding.and("It loses the quota when its time runs out.").outlook(Outlook::Clears),
            false if is_watched => finding.and("Only a waitForPodsReady timeout would evict it, and Kueue's configuration was not seen."),
            false => finding,
        })
    }

    /// Why the quota might not come, though nothing that holds it is stuck for certain.
    pub fn doubt(&self, holders: &Holders<'a>) -> Option<String> {
        let Self { explainer, workload, queue, .. } = *self;
        if !self.outlasts("lasting", &holders.lasting) {
            let blamed: Vec<_> = holders
                .lasting
                .workloads
                .iter()
                .copied()
                .filter(|it| self.wants_some_of(it))
                .take(64)
                .collect();
            let mut titles: Vec<_> = blamed.iter().map(|it| self.title(it)).collect();
            titles.dedup();
            let why = match blamed.iter().all(|it| explainer.graph.never_ends(it)) {
                true => "runs until somebody stops it",
                false => "is not running, or does not end by itself",
            };
            return Some(format!(
                "What it needs is held by work that {why}: {}.",
                first_of(&titles, 3, String::clone)
            ));
        }
        if holders.rivals.is_empty()
            || self.gets_in("rivals", &holders.with_rivals, &holders.lasting.workloads)
        {
            return None;
        }
        let can_pass = |it: &&Rival<'a>| {
            it.workload.id() != workload.id()
                && !(queue.is_strict()
                    && it.queue == queue.name()
                    && (it.only_reserves
                        || explainer.lines.is_before(queue, workload, it.workload) == Some(true)))
        };
        let passing: Vec<_> =
            holders.rivals.iter().filter(can_pass).take(MOST_RIVALS + 1).collect();
        let usage = holders::with(explainer, &holders.lasting.usage, passing.iter().copied());
        let first =
            passing.first().filter(|_| passing.len() > MOST_RIVALS || !self.fits(&usage))?;
        if first.only_reserves {
            return Some(reservation::describe(explainer, workload, first));
        }
        Some(format!(
            "Kueue may first admit work that would then keep the quota, such as {}.",
            self.title(first.workload)
        ))
    }

    /// When deadlines alone will have freed enough for it.
    pub fn freed_by(&self, holders: &Holders<'a>) -> Option<SystemTime> {
        let explainer = self.explainer;
        holders.deadlines.first()?;
        explainer.memos.times.get_or(&self.key("freed"), || {
            let mut usage = Usage::default();
            let enough = holders.deadlines.iter().find(|(_, held)| {
                explainer.ledger.charge_workload(&mut usage, held, -1);
                self.fits(&usage)
            });
            enough.map(|(time, _)| *time)
        })
    }
}

pub fn blockers<'a>(explainer: &Explainer<'a>, queue: &'a ClusterQueue) -> Blockers<'a> {
    explainer.memos.blockers.get_or(queue.name(), || {
        let (mut found, holders) = (Blockers::default(), holders::of(explainer, queue));
        let line = queues::line(explainer, queue);
        found.front = [0, 1].map(|place| line.clone().nth(place));
        for workload in line {
            let demands = demands(explainer.snapshot, workload, queue.covers("pods"), Size::Fewest);
            let choices = &choices(explainer.snapshot, queue, workload, &demands);
            let waiter = Waiter { explainer, workload, queue, choices };
            let in_topology =
                nodes::prospect(explainer, workload, Some(queue), choices).in_topology;
            let is_held = || {
                waiter.held_by_stuck_work(&holders).is_some_and(|it| it.outlook == Outlook::Stuck)
            };
            if flavors::is_hopeless(explainer, workload, queue, &demands, choices)
                || in_topology == Some(Fit::Never)
                || is_held()
            {
                found.never = Some(workload);
                break;
            }
            if found.doubtful.is_none()
                && (in_topology == Some(Fit::Blocked) || waiter.doubt(&holders).is_some())
            {
                found.doubtful = Some(workload);
            }
        }
        found
    })
}
