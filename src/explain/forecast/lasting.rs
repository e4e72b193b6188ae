//! The work in one tree of cohorts that may keep quota for ever, or come to.

use std::{ptr, rc::Rc, time::SystemTime};

use super::{
    Forecaster, Outlook,
    crowding::Crowd,
    doubt::Doubt,
    ending::Ending,
    node_problems::Fit,
    pod_state::{PodProblem, PodState},
    prospect::Prospect,
};
use crate::{
    explain::scheduler::{
        flavors::PendingWorkload,
        lines::rank,
        nodes::Nodes,
        preemption::policy_allows,
        quota::Quantities,
        requests::Size,
        state::{Holding, State},
    },
    kueue::{queues::ClusterQueue, workload::Workload},
};

/// Past this many, competitors are taken all together, whether or not they could pass a Workload.
pub const MAX_COMPETITORS: usize = 64;

pub struct Lasting<'a> {
    pub stuck: Vec<Rc<StuckWork<'a>>>,
    /// The admitted work that cannot be counted on to end.
    pub admitted: State<'a>,
    /// Those of it whose pods may yet take room on nodes, or have it kept for them.
    pub unplaced: Vec<&'a Workload>,
    pub competitors: Vec<Competitor<'a>>,
    /// `admitted`, and all the competitors.
    pub(super) worst: State<'a>,
    /// The pods of `unplaced`, and of all the competitors.
    crowd: Crowd<'a>,
    /// When each admitted Workload with a time limit ends at the latest, the soonest first.
    pub(super) deadlines: Vec<(SystemTime, Holding<'a>)>,
}

/// Work that can never run, though Kueue has admitted it, and that nothing waiting can preempt.
pub struct StuckWork<'a> {
    pub holding: Holding<'a>,
    pub why: PodProblem<'a>,
    pub times_out: bool,
}

/// Work that may come to keep quota that it does not keep now.
pub struct Competitor<'a> {
    /// In every flavor that it could get.
    pub holding: Holding<'a>,
    /// It is never admitted, and Kueue reserves the quota for it.
    pub only_reserves: bool,
    /// Its pods would keep room on nodes as well.
    takes_nodes: bool,
}

/// Whether Kueue reserves quota in the cohort for a head of this queue's line that has to wait.
/// That lasts for one cycle, but a StrictFIFO head is tried in every cycle.
pub fn reserves_for_head(queue: &ClusterQueue) -> bool {
    queue.is_strict()
        && queue.cohort().is_some()
        && queue.spec.preemption.reclaim_within_cohort != "Any"
}

impl<'a> Forecaster<'a> {
    pub fn lasting(&self, queue: &'a ClusterQueue) -> Rc<Lasting<'a>> {
        let (now, root) = (self.state(queue), self.quota.root(self.quota.member(queue.name())));
        self.lasting.get_or(&root, || {
            let queues = self.quota.queues_under(root);
            let waiting = queues.iter().flat_map(|&queue| {
                let all =
                    self.lines.of(queue.name()).iter().chain(self.lines.set_aside(queue.name()));
                all.map(move |&workload| (queue, workload))
            });
            let mut candidates: Vec<_> = waiting.collect();
            let (mut lasting, staying) = self.sort_admitted(&queues, &now, &mut candidates);
            // A competitor's pods can keep another's from starting, which then keeps its quota too.
            loop {
                let all: Vec<_> = lasting.competitors.iter().collect();
                (lasting.worst, lasting.crowd) = (
                    self.worst_case(&lasting, &all),
                    self.crowd(queue, &node_takers(&lasting, &all)),
                );
                let mut found = Vec::new();
                candidates.retain(|&(queue, workload)| {
                    let competitor = self.competitor(queue, workload, &lasting, &staying);
                    competitor.map(|competitor| found.push(competitor)).is_none()
                });
                if found.is_empty() {
                    return Rc::new(lasting);
                }
                lasting.competitors.append(&mut found);
            }
        })
    }

    /// Also returns the work that is sure to stay as it is, and adds to `candidates` all that may
    /// have to find room again.
    fn sort_admitted(
        &self,
        queues: &[&'a ClusterQueue],
        now: &State<'a>,
        candidates: &mut Vec<(&'a ClusterQueue, &'a Workload)>,
    ) -> (Lasting<'a>, State<'a>) {
        let heads: Vec<_> = queues
            .iter()
            .filter_map(|&queue| Some((queue, self.first_preemptor(queue)?)))
            .collect();
        let (mut stuck, mut lasting, mut staying, mut unplaced, mut deadlines) =
            (vec![], vec![], vec![], vec![], vec![]);
        for held in now.holdings() {
            let (workload, trouble) = (held.workload, self.trouble(held.workload));
            let pods = trouble.as_ref().map_or(Outlook::WillHelp, PodState::outlook);
            let lacks_nodes = trouble.is_some() && self.lacks_nodes(workload);
            let mut preemptors =
                heads.iter().filter(|(queue, head)| policy_allows(queue, head, held)).peekable();
            let is_preemptible = preemptors.peek().is_some();
            let may_be_preempted = preemptors
                .any(|(queue, _)| queue.name() == held.queue || self.may_be_reclaimed(held));
            let (ending, may_move) = (self.ending(workload, pods), lacks_nodes || may_be_preempted);
            if ending != Ending::Ends {
                lasting.push(held.clone());
                let is_service = ending == Ending::Uncertain && self.graph.never_ends(workload);
                staying.extend(
                    ((is_service || ending == Ending::Never) && !may_be_preempted)
                        .then(|| held.clone()),
                );
                // In a topology Kueue keeps the room even for pods that never start.
                let is_placed =
                    held.amounts().any(|(pair, _)| self.snapshot.has_topology(pair.flavor));
                unplaced.extend(
                    ((is_service && may_move) || (lacks_nodes && is_placed)).then_some(workload),
                );
            }
            if may_be_preempted || (lacks_nodes && ending == Ending::Ends) {
                candidates.extend(
                    self.snapshot.cluster_queue_of(workload).map(|queue| (queue, workload)),
                );
            }
            if let Some(why) = trouble
                .and_then(PodState::into_problem)
                .filter(|_| pods == Outlook::WillNotHelp && !is_preemptible)
            {
                stuck.push(Rc::new(StuckWork {
                    holding: held.clone(),
                    why,
                    times_out: ending != Ending::Never,
                }));
            }
            deadlines.extend(self.graph.deadline(workload).map(|time| (time, held.clone())));
        }
        // Work that loses its quota goes back into the line, and may then preempt in turn.
        let displaced = candidates.iter().filter(|(_, other)| other.status.admission.is_some());
        for (queue, other) in displaced {
            stuck.retain(|stuck| !policy_allows(queue, other, &stuck.holding));
        }
        deadlines.sort_by_key(|(time, _)| *time);
        let (admitted, competitors, worst, crowd) =
            (State::idle().with(&self.quota, lasting), vec![], State::idle(), Crowd::default());
        (
            Lasting { stuck, admitted, unplaced, competitors, worst, crowd, deadlines },
            State::idle().with(&self.quota, staying),
        )
    }

    /// Of the work that is in the queue's line or on its way back there, what may preempt the most.
    fn first_preemptor(&self, queue: &ClusterQueue) -> Option<&'a Workload> {
        let name = queue.name();
        let pending = self.lines.of(name).first().into_iter().chain(self.lines.set_aside(name));
        let admitted = self.holdings.of(name).iter().map(|held| held.workload);
        let evicted = admitted.filter(|workload| workload.eviction().is_some());
        pending.copied().chain(evicted).min_by_key(|workload| rank(workload))
    }

    pub fn lacks_nodes(&self, workload: &'a Workload) -> bool {
        let pods = self.graph.unit_of(workload).pods;
        (pods.iter().filter(|pod| pod.binding.is_some()).count() as i64) < workload.admitted_pods()
    }

    /// As [`Self::lacks_nodes`], where every pod on a node was read.
    pub fn is_unplaced(&self, nodes: &Nodes<'a>, workload: &'a Workload) -> bool {
        (nodes.pods_of(workload).len() as i64) < workload.admitted_pods()
    }

    /// Kueue reclaims only from a queue that borrows, and the newest of the lowest priority first.
    /// So work in a queue that does not borrow now is safe, unless what joins it is taken later.
    fn may_be_reclaimed(&self, held: &Holding<'a>) -> bool {
        let member = self.quota.member(held.queue);
        let is_taken_later = |next: &&Workload| {
            self.settings.has_fair_sharing() || next.spec.priority > held.workload.spec.priority
        };
        self.quota
            .pairs(member)
            .any(|pair| self.quota.present(member, pair).borrowed().is_positive())
            || self.lines.of(held.queue).first().is_some_and(is_taken_later)
    }

    /// Nothing if it would end by itself, or can never get quota beside the work that is `staying`.
    fn competitor(
        &self,
        queue: &'a ClusterQueue,
        workload: &'a Workload,
        lasting: &Lasting<'a>,
        staying: &State<'a>,
    ) -> Option<Competitor<'a>> {
        let pending = self.pending(queue, workload, Size::Fewest);
        let prospect = self.prospect(workload, Some(&pending));
        let mut pods = self.pods_if_admitted(workload, &prospect);
        // Where it ends in any case, other namespaces' pods need not be read for it.
        if !self.times_out(workload)
            && self.doubt_once_admitted(&pending, &prospect, lasting).is_some()
        {
            pods = pods.min(Outlook::MayHelp);
        }
        let ending = self.ending(workload, pods);
        let may_stall =
            reserves_for_head(queue) && self.may_stay_pending(&pending, &prospect, lasting);
        if (ending == Ending::Ends && !may_stall) || self.is_inadmissible(&pending, &prospect) {
            return None;
        }
        let idle = State::idle();
        let flavors = self.possible_flavors(&pending, if may_stall { &idle } else { staying });
        if flavors.iter().any(Vec::is_empty) {
            return None;
        }
        let held = lasting.admitted.holdings().iter().find(|held| held.is(workload));
        let mut amounts = self.in_every_flavor(queue, workload, &flavors);
        amounts.retain(|&pair, _| held.is_none_or(|held| !held.uses(pair)));
        let count: i64 = workload.spec.pod_sets.iter().map(|pod_set| pod_set.count).sum();
        let is_gang = count > 1 && !self.graph.unit_of(workload).takes_turns();
        let keeps_nodes =
            ending == Ending::Uncertain && (is_gang || self.graph.never_ends(workload));
        let takes_nodes = (keeps_nodes
            || amounts.keys().any(|pair| self.snapshot.has_topology(pair.flavor)))
            && !lasting.unplaced.iter().any(|other| ptr::eq(*other, workload));
        let holding = Holding::new(workload, queue.name(), amounts);
        Some(Competitor { holding, only_reserves: may_stall, takes_nodes })
    }

    /// What all of its pods would hold if they had every one of `flavors`, which are by need.
    pub fn in_every_flavor(
        &self,
        queue: &'a ClusterQueue,
        workload: &'a Workload,
        flavors: &[Vec<&'a str>],
    ) -> Quantities<'a> {
        let mut amounts = Quantities::new();
        for (need, flavors) in self.pending(queue, workload, Size::Full).needs.iter().zip(flavors) {
            for (pair, amount) in flavors.iter().flat_map(|flavor| need.in_flavor(flavor)) {
                *amounts.entry(pair).or_default() += amount;
            }
        }
        amounts
    }

    fn may_stay_pending(
        &self,
        pending: &PendingWorkload<'a>,
        prospect: &Prospect<'a>,
        lasting: &Lasting<'a>,
    ) -> bool {
        self.try_admit(pending, &lasting.worst, None).is_err()
            || self.may_lack_topology_room(pending, prospect, lasting)
    }

    pub(super) fn may_lack_topology_room(
        &self,
        pending: &PendingWorkload<'a>,
        prospect: &Prospect<'a>,
        lasting: &Lasting<'a>,
    ) -> bool {
        prospect.in_topology.is_some_and(|fit| {
            fit == Fit::Blocked || self.room_doubt(pending, prospect, lasting).is_some()
        })
    }

    pub(super) fn worst_case(
        &self,
        lasting: &Lasting<'a>,
        competitors: &[&Competitor<'a>],
    ) -> State<'a> {
        let admitted = competitors.iter().filter(|other| !other.only_reserves);
        let mut state =
            lasting.admitted.clone().with(&self.quota, admitted.map(|other| other.holding.clone()));
        for reserving in competitors.iter().filter(|other| other.only_reserves) {
            state.reserve(&self.quota, &reserving.holding);
        }
        state
    }

    /// The competitors that may have quota while it waits. Past [`MAX_COMPETITORS`], one more than that.
    pub(super) fn passing<'l>(
        &self,
        pending: &PendingWorkload<'a>,
        lasting: &'l Lasting<'a>,
    ) -> Vec<&'l Competitor<'a>> {
        let PendingWorkload { workload, queue, .. } = *pending;
        let is_held_back = |other: &Holding<'a>| {
            let are_in_line =
                [workload, other.workload].iter().all(|each| each.status.admission.is_none());
            queue.is_strict()
                && are_in_line
                && other.queue == queue.name()
                && self.lines.is_before(queue, workload, other.workload) == Some(true)
        };
        let others = lasting
            .competitors
            .iter()
            .filter(|other| !other.holding.is(workload) && !is_held_back(&other.holding));
        others.take(MAX_COMPETITORS + 1).collect()
    }

    /// Why the pods of a Workload that has quota may not start. In a topology, it has room too.
    pub fn doubt_once_admitted(
        &self,
        pending: &PendingWorkload<'a>,
        prospect: &Prospect<'a>,
        lasting: &Lasting<'a>,
    ) -> Option<Doubt<'a>> {
        let on_nodes =
            prospect.in_topology.is_none().then(|| self.room_doubt(pending, prospect, lasting));
        on_nodes.flatten().or_else(|| self.resource_quota_doubt(pending, lasting))
    }

    /// Whether pods that will not end could take its room on nodes, be they read or not.
    pub(super) fn room_doubt(
        &self,
        pending: &PendingWorkload<'a>,
        prospect: &Prospect<'a>,
        lasting: &Lasting<'a>,
    ) -> Option<Doubt<'a>> {
        self.doubt_of_unplaced_pods(pending, prospect, lasting).or_else(|| {
            self.may_be_crowded_out_unseen(pending.queue, prospect).then_some(Doubt::UnreadPods)
        })
    }

    fn doubt_of_unplaced_pods(
        &self,
        pending: &PendingWorkload<'a>,
        prospect: &Prospect<'a>,
        lasting: &Lasting<'a>,
    ) -> Option<Doubt<'a>> {
        let nodes = self
            .nodes_for(Some(pending.queue))
            .filter(|nodes| lasting.crowd.leaves_no_room(nodes, prospect))?;
        let passing = self.passing(pending, lasting);
        let mut takers = node_takers(lasting, &passing);
        takers.retain(|other| !ptr::eq(*other, pending.workload));
        let are_too_many = passing.len().max(takers.len()) > MAX_COMPETITORS;
        let first =
            takers.first().copied().or(passing.first().map(|other| other.holding.workload))?;
        (are_too_many || self.crowd(pending.queue, &takers).leaves_no_room(nodes, prospect))
            .then(|| Doubt::RoomMayGoTo(self.graph.title(first)))
    }

    /// A pod counts against a ResourceQuota from when it is created, whether or not it runs.
    pub(super) fn resource_quota_doubt(
        &self,
        pending: &PendingWorkload<'a>,
        lasting: &Lasting<'a>,
    ) -> Option<Doubt<'a>> {
        let (workload, namespace) = (pending.workload, &pending.workload.metadata.namespace);
        self.snapshot.resource_quotas.within(namespace).next()?;
        let is_beside = |other: &&Workload| {
            other.metadata.namespace == *namespace && !ptr::eq(*other, workload)
        };
        let passing =
            self.passing(pending, lasting).into_iter().map(|other| other.holding.workload);
        let mut others: Vec<_> = passing.filter(is_beside).collect();
        let other = self.graph.title(others.first()?);
        others
            .extend(lasting.admitted.holdings().iter().map(|held| held.workload).filter(is_beside));
        Some(Doubt::ResourceQuotaMayGoTo {
            other,
            quota: self.resource_quota_filled_by(workload, &others)?,
        })
    }
}

fn node_takers<'a>(lasting: &Lasting<'a>, competitors: &[&Competitor<'a>]) -> Vec<&'a Workload> {
    let taking =
        competitors.iter().filter(|other| other.takes_nodes).map(|other| other.holding.workload);
    lasting.unplaced.iter().copied().chain(taking).collect()
}
