//! Whether the quota that a Workload waits for will ever come to it.

use std::{ptr, time::SystemTime};

use serde_json::json;

use super::{
    ending, first_of, future_pods,
    holders::{self, Holders, Remainder, Stuck},
    outcome::{self, Outcome},
    queues, reservation,
    waiter::{MOST_RIVALS, Waiter, is_inadmissible},
};
use crate::{
    explain::{
        Explainer,
        demand::{Size, demands},
        finding::{Finding, Outlook, Reason},
        flavors::choices,
    },
    kueue::{queues::ClusterQueue, workload::Workload},
    quota::ledger::Usage,
};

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
    fn outlasts(&self, question: &str, remainder: &Remainder<'a>) -> bool {
        self.gets_in(question, &remainder.usage, &remainder.workloads)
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
        self.blame("The quota that it needs is held by", "admitted", &blamed)
    }

    /// `lead` and `admits` word how the quota is lost, for all of `blamed`.
    fn blame(&self, lead: &str, admits: &str, blamed: &[&Stuck<'a>]) -> Option<Finding> {
        let Stuck { workload: first, why, times_out } = blamed.first()?;
        let message = format!(
            "{lead} {}, which Kueue {admits} but which can never run. For {}: {}",
            first_of(blamed, 3, |it| self.title(it.workload)),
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
        Some(match times_out {
            true => finding.and("It loses the quota when its time runs out.").outlook(Outlook::Clears),
            false if ending::has_unseen_timeout(self.explainer, first) => finding.and("Only a waitForPodsReady timeout would evict it, and Kueue's configuration was not seen."),
            false => finding,
        })
    }

    /// `finding`, with the `doubts` about its quota that the orders in which work can end leave open.
    /// Where no order admits it, a finding that says so comes first.
    pub fn weigh(
        &self,
        holders: &Holders<'a>,
        finding: Finding,
        doubts: Vec<String>,
    ) -> Vec<Finding> {
        let finding = match if doubts.is_empty() { Outcome::Always } else { outcome::of(*self) } {
            Outcome::Always => finding,
            Outcome::Never(stuck) if !stuck.is_empty() => {
                let lead = "In whatever order other work ends, the quota that it waits for goes to";
                let never = self.blame(lead, "admits", &Vec::from_iter(&stuck));
                return never.into_iter().chain([finding]).collect();
            }
            Outcome::Never(_) | Outcome::Sometimes => doubts.iter().fold(finding, Finding::doubt),
        };
        let doubt = (finding.outlook == Outlook::Clears)
            .then(|| future_pods::doubt(*self, holders.others()));
        vec![doubt.flatten().into_iter().fold(finding, Finding::doubt)]
    }

    /// Why the quota might not come, though nothing that holds it is stuck for certain.
    pub fn doubt(&self, holders: &Holders<'a>) -> Option<String> {
        let Self { explainer, workload, .. } = *self;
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
        let passing = holders.rivals.iter().filter(|it| self.may_be_passed_by(it));
        let passing: Vec<_> = passing.take(MOST_RIVALS + 1).collect();
        let usage = holders::with(explainer, &holders.lasting.usage, passing.iter().copied());
        let first =
            passing.first().filter(|_| passing.len() > MOST_RIVALS || !self.fits(&usage))?;
        if first.only_reserves {
            return Some(reservation::describe(explainer, workload, first));
        }
        let title = self.title(first.workload);
        Some(match first.workload.status.admission {
            None => format!(
                "Kueue may first admit work that would then keep the quota, such as {title}."
            ),
            Some(_) => format!(
                "Work that has the quota may not get room on nodes, and then keeps it, such as {title}."
            ),
        })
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
            let is_held = || {
                waiter.held_by_stuck_work(&holders).is_some_and(|it| it.outlook == Outlook::Stuck)
            };
            if is_inadmissible(explainer, queue, workload) || is_held() {
                found.never = Some(workload);
                break;
            }
            if found.doubtful.is_none()
                && (future_pods::may_lack_room(waiter, holders.others())
                    || waiter.doubt(&holders).is_some())
            {
                found.doubtful = Some(workload);
            }
        }
        found
    })
}
