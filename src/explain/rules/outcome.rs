//! Whether a pending Workload gets its quota in every order in which work can end, or in none.

use std::{
    collections::HashMap,
    mem::discriminant,
    ptr,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use super::{
    admission_order::{
        Assignment, Condition, Found, MOST_ASSIGNMENTS, MOST_MEMBERS, MOST_STATES, Member, search,
    },
    devices,
    ending::{self, Ending},
    future_pods,
    holders::{self, Holders, Stuck},
    kueue_reason, nodes, queues, reservation,
    waiter::{Waiter, is_inadmissible},
};
use crate::{
    explain::{
        Explainer,
        demand::{Size, demands},
        flavors::{Choice, allows_topology, choices},
        line,
        preemption::{cohort_key, cohort_of, policy_allows},
        wanted::Want,
    },
    k8s::meta::Id,
    kueue::{
        queues::ClusterQueue,
        workload::{self, Admission, Stage, Workload},
    },
    quota::ledger::charges,
};

/// Past this many, no further cohort is searched, so that a survey of hundreds stays quick.
const MOST_STATES_IN_ALL: usize = 10 * MOST_STATES;

#[derive(Clone)]
pub enum Outcome<'a> {
    Always,
    /// Or the orders could not be gone through.
    Sometimes,
    /// With the work that keeps the quota from it, and can never run.
    Never(Vec<Stuck<'a>>),
}

/// Of one cohort, by Workload.
pub type Outcomes<'a> = HashMap<Id<'a>, Outcome<'a>>;

pub fn of<'a>(Waiter { explainer, workload, queue, .. }: Waiter<'_, 'a>) -> Outcome<'a> {
    let outcomes = explainer.memos.outcomes.get_or(&cohort_key(&explainer.ledger, queue), || {
        Arc::new(in_cohort(explainer, queue).unwrap_or_default())
    });
    outcomes.get(&workload.id()).cloned().unwrap_or(Outcome::Sometimes)
}

fn in_cohort<'a>(explainer: &Explainer<'a>, queue: &'a ClusterQueue) -> Option<Outcomes<'a>> {
    let spent = &explainer.memos.states;
    if spent.load(Relaxed) >= MOST_STATES_IN_ALL {
        return None;
    }
    let members = members(explainer, queue)?;
    let found = search(&explainer.ledger, &members);
    spent.fetch_add(found.as_ref().map_or(MOST_STATES, |it| it.states), Relaxed);
    let Found { admitted, left_waiting, blamed, .. } = found?;
    let stuck = |place: usize| {
        let Member { workload, ref assignments, .. } = members[place];
        assignments.iter().find_map(|it| match &it.ending {
            Ending::Never(why) => Some(Stuck { workload, why: why.clone(), times_out: false }),
            Ending::Finishes | Ending::TimesOut | Ending::Uncertain => None,
        })
    };
    let outcome = |place| match (admitted.contains(place), left_waiting.contains(place)) {
        (true, false) => Outcome::Always,
        (true, true) => Outcome::Sometimes,
        (false, _) => Outcome::Never(blamed[place].iter().filter_map(stuck).collect()),
    };
    Some(members.iter().enumerate().map(|(place, it)| (it.workload.id(), outcome(place))).collect())
}

/// The admitted work, and then each line in order. Nothing where Kueue may do what the search does not.
fn members<'a>(explainer: &Explainer<'a>, queue: &'a ClusterQueue) -> Option<Vec<Member<'a>>> {
    let (snapshot, ledger, lines) = (explainer.snapshot, &explainer.ledger, &explainer.lines);
    let cohort = cohort_of(snapshot, ledger, queue);
    let size = |it: &&ClusterQueue| ledger.reserving(it.name()).len() + lines.of(it.name()).len();
    let is_modelled = |it: &&'a ClusterQueue| {
        size(it) == 0
            || (queues::admits(explainer, it)
                && it.checks().next().is_none()
                && !lines.has_backoff(it.name())
                && it.status.pending_workloads <= lines.of(it.name()).len())
    };
    let is_seen = snapshot.workloads.is_total()
        && snapshot.local_queues.is_total()
        && (queue.cohort().is_none()
            || (snapshot.cluster_queues.is_listed() && !snapshot.was_denied("Cohort")));
    if !is_seen
        || cohort.iter().map(size).sum::<usize>() > MOST_MEMBERS
        || !cohort.iter().all(is_modelled)
        || (cohort.len() > 1 && snapshot.has_fair_sharing())
    {
        return None;
    }
    let holders = holders::of(explainer, queue);
    let mut members = Vec::new();
    for &queue in &cohort {
        let admitted = ledger.reserving(queue.name()).iter().copied();
        let mut own = Vec::from_iter(admitted.chain(queues::line(explainer, queue)));
        line::sort(&mut own);
        for workload in own {
            members.push(member(explainer, &holders, queue, workload)?);
        }
    }
    for place in 0..members.len() {
        let Member { workload, queue, .. } = members[place];
        let is_ahead = |other: &Member<'a>| {
            ptr::eq(other.queue, queue)
                && lines.is_before(queue, other.workload, workload) == Some(true)
        };
        members[place].ahead = (0..place).filter(|&other| is_ahead(&members[other])).collect();
    }
    // Kueue deletes a pod that it preempts, and the pod that replaces it has another place in line.
    let is_pod = |it: &&Member<'a>| it.workload.metadata.owner().is_some_and(|it| it.kind == "Pod");
    let is_preemptible = |held: &Workload| {
        members
            .iter()
            .any(|it| !it.assignments.is_empty() && policy_allows(it.queue, it.workload, held))
    };
    let mut pods = members.iter().filter(is_pod).flat_map(|it| &it.assignments);
    (!pods.any(|it| is_preemptible(&it.held))).then_some(members)
}

fn member<'a>(
    explainer: &Explainer<'a>,
    holders: &Holders<'a>,
    queue: &'a ClusterQueue,
    workload: &'a Workload,
) -> Option<Member<'a>> {
    let snapshot = explainer.snapshot;
    let is_admitted = workload.status.admission.is_some();
    let is_plain = match is_admitted {
        true => workload.stage() == Stage::Admitted && workload.eviction().is_none(),
        false => devices::refused(explainer, workload, true).is_empty(),
    };
    if !is_plain || workload.spec.pod_sets.iter().any(|it| it.min_count.is_some()) {
        return None;
    }
    let demands = demands(snapshot, workload, queue.covers("pods"), Size::Full);
    let choices = &choices(snapshot, queue, workload, &demands);
    let waiter = Waiter { explainer, workload, queue, choices };
    let prospect = nodes::prospect(explainer, workload, Some(queue), choices);
    let is_crowded =
        future_pods::doubt_with_quota(explainer, queue, workload, holders.others()).is_some();
    let checked = |ending| match ending {
        Ending::TimesOut => None,
        Ending::Uncertain | Ending::Never(_) if ending::has_unseen_timeout(explainer, workload) => {
            None
        }
        Ending::Never(_) if !is_job_seen(explainer, workload) => Some(Ending::Uncertain),
        ending => Some(ending),
    };

    let mut assignments = Vec::new();
    if let Some(admission) = &workload.status.admission {
        let trouble = ending::trouble(explainer, workload);
        let is_running = trouble.is_none();
        let ending = match ending::of_admitted(explainer, workload, trouble) {
            Ending::Finishes if is_crowded && !is_running => {
                ending::if_admitted(explainer, workload, &prospect, true)
            }
            ending => ending,
        };
        let ending = checked(ending)?;
        assignments.push(Assignment { held: workload.with_admission(admission.clone()), ending });
    }
    if !is_inadmissible(explainer, queue, workload) {
        let ending = checked(ending::if_admitted(explainer, workload, &prospect, is_crowded))?;
        for admission in admissions(queue, choices)? {
            let held = workload.with_admission(admission);
            let is_same = |it: &Assignment| {
                discriminant(&it.ending) == discriminant(&ending)
                    && charges(&it.held).eq(charges(&held))
            };
            if !assignments.iter().any(is_same) {
                assignments.push(Assignment { held, ending: ending.clone() });
            }
        }
    }
    let is_placed = allows_topology(snapshot, choices);
    let has_room = prospect.doubt.is_none()
        && explainer.fleet().is_some()
        && future_pods::doubt(waiter, holders.others()).is_none();
    // Kueue's word counts too where it has found a reason that we have not.
    let is_doubted = !is_admitted
        && (kueue_reason::unaccounted(workload).is_some()
            || kueue_reason::is_lasting(snapshot, workload));
    let condition = match is_placed {
        _ if is_doubted => Condition::Unknown,
        true if has_room => Condition::QuotaAndRoom,
        true => Condition::Unknown,
        false => Condition::Quota,
    };
    let reservation = reservation::for_head(explainer, queue, workload);
    Some(Member { workload, queue, assignments, ahead: Default::default(), condition, reservation })
}

/// A job that was not read may have a deadline.
fn is_job_seen<'a>(explainer: &Explainer<'a>, workload: &'a Workload) -> bool {
    let is_seen = explainer.graph.owners_of(workload).next().is_none_or(|it| it.object.is_some());
    if !is_seen {
        explainer.wanted.add(Want::Namespace(workload.metadata.namespace.clone()));
    }
    is_seen
}

/// Each way of giving every choice a flavor, unless there are too many.
fn admissions(queue: &ClusterQueue, choices: &[Choice<'_>]) -> Option<Vec<Admission>> {
    let none = Admission { cluster_queue: queue.name().to_owned(), ..Admission::default() };
    choices.iter().try_fold(vec![none], |so_far, choice| {
        let longer = so_far.iter().flat_map(|admission| {
            choice.allowed.iter().map(move |&flavor| {
                let mut admission = admission.clone();
                let needs = || choice.needs.iter().map(|&(name, amount)| (name.to_owned(), amount));
                admission.pod_set_assignments.push(workload::Assignment {
                    flavors: needs().map(|(name, _)| (name, flavor.to_owned())).collect(),
                    resource_usage: needs().collect(),
                    ..workload::Assignment::default()
                });
                admission
            })
        });
        Some(Vec::from_iter(longer)).filter(|all| all.len() < MOST_ASSIGNMENTS)
    })
}
