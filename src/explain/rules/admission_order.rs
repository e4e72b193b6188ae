//! Which of a cohort's Workloads get quota, over every order in which work can end.
//!
//! The search allows more than Kueue does: any flavor that fits, any victim that the policies let a
//! Workload preempt, and any order between queues. So what holds in all of its states holds in Kueue.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{ending::Ending, reservation, rival::Rival};
use crate::{
    explain::preemption::{Preemptor, sort_for_preemption},
    k8s::quantity::Quantity,
    kueue::{queues::ClusterQueue, workload::Workload},
    quota::ledger::{FlavorResource, Ledger, Usage, charges},
};

/// A [`State`] has four bits for each member, of which two values are not assignments.
pub const MOST_MEMBERS: usize = 32;
pub const MOST_ASSIGNMENTS: usize = 14;
/// The search gives up past either of these, which keeps its time and memory small.
pub const MOST_STATES: usize = 100_000;
const MOST_HOLDINGS: usize = 15_000;

/// One way in which a member can have quota.
pub struct Assignment {
    /// The member as it would then be admitted.
    pub held: Workload,
    pub ending: Ending,
}

/// A Workload that has quota in the cohort, or waits for it.
pub struct Member<'a> {
    pub workload: &'a Workload,
    pub queue: &'a ClusterQueue,
    /// Empty if it can never be admitted. One that is admitted now has the first.
    pub assignments: Vec<Assignment>,
    /// The members of its queue that Kueue is sure to try before it.
    pub ahead: Set,
    pub condition: Condition,
    /// What Kueue reserves for it while it waits at the head of its line.
    pub reservation: Option<Rival<'a>>,
}

/// What a member needs to be admitted.
#[derive(Clone, Copy, PartialEq)]
pub enum Condition {
    Quota,
    /// Room in a topology as well, which it has once the work that finishes has finished.
    QuotaAndRoom,
    /// Something else as well, which it may never get.
    Unknown,
}

/// Members, or one member's assignments, by their places.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Set(u32);

impl Set {
    pub fn contains(self, place: usize) -> bool {
        self.0 & (1 << place) != 0
    }

    pub fn iter(self) -> impl Iterator<Item = usize> {
        let rests = std::iter::successors(Some(self.0), |rest| Some(rest & rest.checked_sub(1)?));
        rests.take_while(|rest| *rest != 0).map(|rest| rest.trailing_zeros() as usize)
    }

    fn is_empty(self) -> bool {
        self.0 == 0
    }

    fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    fn add(&mut self, other: Self) {
        self.0 |= other.0;
    }

    fn only(self, keep: impl Fn(usize) -> bool) -> Self {
        self.iter().filter(|&place| keep(place)).collect()
    }
}

impl FromIterator<usize> for Set {
    fn from_iter<T: IntoIterator<Item = usize>>(places: T) -> Self {
        Self(places.into_iter().fold(0, |bits, place| bits | 1 << place))
    }
}

/// Where each member is: pending, in one of its assignments, or ended.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct State {
    /// For each member, 0 or one more than the place of its assignment.
    held: u128,
    ended: u32,
}

impl State {
    fn assignment(self, member: usize) -> Option<usize> {
        ((self.held >> (4 * member)) as usize & 15).checked_sub(1)
    }

    fn with(self, member: usize, assignment: Option<usize>) -> Self {
        let bits = assignment.map_or(0, |place| place as u128 + 1);
        Self { held: self.held & !(15 << (4 * member)) | bits << (4 * member), ..self }
    }

    fn ending(self, member: usize) -> Self {
        Self { ended: self.ended | 1 << member, ..self.with(member, None) }
    }
}

/// What Kueue can do for a pending member, beside some admitted work.
#[derive(Clone, Copy, Default)]
struct Moves {
    fits: Set,
    victims: Set,
    /// It has the quota, or would get it by preemption.
    gets_quota: bool,
}

/// The quota in use while some members are admitted, and the moves that have been worked out for it.
struct Holding<'m> {
    admitted: Vec<&'m Workload>,
    usage: Usage<'m>,
    moves: [Option<Moves>; MOST_MEMBERS],
}

pub struct Found {
    /// The members that have quota in some state.
    pub admitted: Set,
    /// Those that are still pending in some state that could last.
    pub left_waiting: Set,
    /// For each member: the work that can never run and that, in such a state, holds what it lacks.
    pub blamed: Vec<Set>,
    pub states: usize,
}

struct Search<'m> {
    ledger: &'m Ledger<'m>,
    members: &'m [Member<'m>],
    /// The members of each ClusterQueue.
    lines: Vec<Set>,
    holdings: HashMap<u128, Holding<'m>>,
}

/// Nothing if there are too many states.
pub fn search<'m>(ledger: &'m Ledger<'m>, members: &'m [Member<'m>]) -> Option<Found> {
    let all = Set::from_iter(0..members.len());
    let mut lines = Vec::new();
    for member in members {
        let line = all.only(|other| members[other].queue.name() == member.queue.name());
        lines.extend(Some(line).filter(|it| !lines.contains(it)));
    }
    let mut search = Search { ledger, members, lines, holdings: HashMap::new() };
    let admitted = all.only(|member| members[member].workload.status.admission.is_some());
    let start = admitted.iter().fold(State::default(), |state, member| state.with(member, Some(0)));
    let blamed = vec![Set::default(); members.len()];
    let mut found = Found { admitted, left_waiting: Set::default(), blamed, states: 0 };
    let (mut seen, mut open, mut next) = (HashSet::from([start]), vec![start], Vec::new());
    while let Some(state) = open.pop() {
        let admitted = all.only(|member| state.assignment(member).is_some());
        let pending = Set(all.0 & !admitted.0 & !state.ended);
        found.admitted.add(admitted);
        if pending.is_empty() {
            continue;
        }
        let finishes = search.endings(state, admitted, &mut next);
        let admits = search.admissions(state, pending, !finishes, &mut next);
        if !finishes && !admits {
            found.left_waiting.add(pending);
            for member in pending.iter() {
                found.blamed[member].add(search.blamed(state, pending, member));
            }
        }
        open.extend(next.drain(..).filter(|&state| seen.insert(state)));
        if seen.len() > MOST_STATES || search.holdings.len() > MOST_HOLDINGS {
            return None;
        }
    }
    Some(Found { states: seen.len(), ..found })
}

fn needs(held: &Workload) -> Vec<(FlavorResource<'_>, Quantity)> {
    let mut needs = BTreeMap::new();
    charges(held).for_each(|(pool, amount)| *needs.entry(pool).or_default() += amount);
    Vec::from_iter(needs)
}

impl<'m> Search<'m> {
    fn assignment(&self, state: State, member: usize) -> Option<&'m Assignment> {
        Some(&self.members[member].assignments[state.assignment(member)?])
    }

    /// Adds the states in which one more member has ended. Returns whether one of them is sure to end.
    fn endings(&self, state: State, admitted: Set, next: &mut Vec<State>) -> bool {
        let ending = |member| self.assignment(state, member).map(|it| &it.ending);
        let may_end = admitted.only(|member| !matches!(ending(member), Some(Ending::Never(_))));
        next.extend(may_end.iter().map(|member| state.ending(member)));
        may_end.iter().any(|member| matches!(ending(member), Some(Ending::Finishes)))
    }

    /// Adds the states after one more admission or eviction. If `is_at_rest`, it also returns whether
    /// Kueue is sure to make one.
    fn admissions(
        &mut self,
        state: State,
        pending: Set,
        is_at_rest: bool,
        next: &mut Vec<State>,
    ) -> bool {
        let members = self.members;
        let (mut movers, mut stalled) = (Vec::new(), Set::default());
        for line in 0..self.lines.len() {
            let waiting = self.lines[line].and(pending);
            let Some(first) = waiting.iter().next() else { continue };
            let is_strict = members[first].queue.is_strict();
            // In a BestEffortFIFO line, only a Workload that Kueue takes keeps it from the later ones.
            let (mut blocking, mut tried) =
                (if is_strict { waiting } else { Set::default() }, vec![]);
            for member in waiting.iter() {
                if members[member].ahead.and(blocking).is_empty() {
                    let moves = self.moves(state, member);
                    if moves.gets_quota && members[member].condition == Condition::Quota {
                        blocking.add(Set::from_iter([member]));
                    }
                    next.extend(moves.fits.iter().map(|it| state.with(member, Some(it))));
                    next.extend(moves.victims.iter().map(|it| state.with(it, None)));
                    tried.push((member, moves));
                }
            }
            let is_sure = |&(member, moves): &(usize, Moves)| {
                moves.gets_quota && members[member].condition != Condition::Unknown
            };
            if is_strict {
                stalled.add(tried.iter().filter(|it| !is_sure(it)).map(|it| it.0).collect());
            }
            if if is_strict { tried.iter().all(is_sure) } else { tried.iter().any(is_sure) } {
                movers.push(tried);
            }
        }
        // A Workload that a reservation holds up stays at the head of its line, whatever the strategy.
        is_at_rest
            && movers.iter().any(|tried| {
                !tried.iter().any(|it| it.1.gets_quota && self.is_held_up(state, *it, stalled))
            })
    }

    /// Whether what Kueue reserves for the `stalled` heads of other lines may keep a member out.
    fn is_held_up(&self, state: State, (member, moves): (usize, Moves), stalled: Set) -> bool {
        let heads = stalled.iter().filter_map(|head| self.members[head].reservation.as_ref());
        let (heads, Member { queue, assignments, .. }) =
            (Vec::from_iter(heads), &self.members[member]);
        let usage = &self.holdings[&state.held].usage;
        let is_reserved = |place: usize| {
            let needs = needs(&assignments[place].held);
            reservation::in_the_way(self.ledger, queue, &needs, usage, heads.iter().copied())
                .is_some()
        };
        match moves.fits.is_empty() {
            true => (0..assignments.len()).any(is_reserved),
            false => moves.fits.iter().any(is_reserved),
        }
    }

    /// The members that can never run, and hold quota that `member` or the head of its line lacks.
    fn blamed(&self, state: State, pending: Set, member: usize) -> Set {
        let (members, usage) = (self.members, &self.holdings[&state.held].usage);
        let Member { queue, ahead, .. } = members[member];
        let head = ahead.and(pending).iter().next().filter(|_| queue.is_strict()).unwrap_or(member);
        let mut lacking =
            Vec::from_iter(members[head].assignments.iter().flat_map(|it| needs(&it.held)));
        lacking.retain(|&(pool, need)| need > self.ledger.balance(usage, queue.name(), pool));
        let is_to_blame = |Assignment { held, ending }: &Assignment| {
            matches!(ending, Ending::Never(_))
                && charges(held).any(|(pool, _)| lacking.iter().any(|(lacked, _)| *lacked == pool))
        };
        (0..members.len())
            .filter(|&it| self.assignment(state, it).is_some_and(is_to_blame))
            .collect()
    }

    fn moves(&mut self, state: State, member: usize) -> Moves {
        let (ledger, members) = (self.ledger, self.members);
        let held = |other: usize| Some(&members[other].assignments[state.assignment(other)?].held);
        let Holding { admitted, usage, moves } =
            self.holdings.entry(state.held).or_insert_with(|| {
                let mut admitted = Vec::from_iter((0..members.len()).filter_map(held));
                sort_for_preemption(&mut admitted);
                let mut usage = Usage::idle();
                admitted.iter().for_each(|held| ledger.charge_workload(&mut usage, held, 1));
                Holding { admitted, usage, moves: [None; MOST_MEMBERS] }
            });
        *moves[member].get_or_insert_with(|| {
            let Member { workload, queue, ref assignments, condition, .. } = members[member];
            let mut moves = Moves::default();
            for (place, assignment) in assignments.iter().enumerate() {
                let needs = &needs(&assignment.held);
                let preemptor = Preemptor { ledger, queue, workload, needs };
                let Some(victims) = preemptor.victims(usage, admitted, |_| true) else { continue };
                moves.gets_quota = true;
                if victims.is_empty() {
                    moves.fits.add(Set::from_iter([place]));
                }
                // Where it needs room as well, Kueue also preempts for that.
                let for_room = condition != Condition::Quota;
                if for_room || !victims.is_empty() {
                    let may_stop = preemptor.candidates(usage, for_room);
                    let stopped = (0..members.len()).filter(|&it| held(it).is_some_and(&may_stop));
                    moves.victims.add(stopped.collect());
                }
            }
            moves
        })
    }
}
