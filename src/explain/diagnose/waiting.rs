//! Workloads that would be admitted, if it were not for others.

use std::{cmp::Reverse, collections::HashMap, rc::Rc};

use super::{
    cause::{Cause, Holders, Note, Speaker},
    finding::{Finding, Reason},
    fix::{Advice, Step, Task, cluster_queue},
    pods, teams,
};
use crate::{
    explain::{
        Explainer,
        few::Few,
        forecast::{
            Outlook,
            complaint::{self, Complaint},
            pod_state::{NoRoom, PodProblem},
            promise::{Forecast, Scenario},
            prospect::Prospect,
        },
        scheduler::{
            admit::Shortfall,
            flavors::PendingWorkload,
            placement::{FreeCapacity, When},
            preemption::preempts_within,
            quota::{FlavorResource, Usage},
            state::State,
        },
        wanted::Want,
    },
    k8s::quantity::Quantity,
    kueue::workload::Workload,
};

/// Nothing if neither quota, the line nor a topology holds it up.
pub fn cause<'a>(
    model: &Explainer<'a>,
    pending: &PendingWorkload<'a>,
    prospect: &Prospect<'a>,
) -> Option<Finding<'a>> {
    let PendingWorkload { workload, queue, .. } = *pending;
    if let Err(refusal) = &*model.attempt(Scenario::Idle, pending) {
        return Some(in_line(model, workload, borrows_unread(pending, &refusal.shortfalls)));
    }
    let waits = |cause| {
        let finding =
            Finding::new(Reason::WaitingForQuota, cause).about(cluster_queue(queue.name()));
        finding.outlook(Outlook::WillHelp).fix(Advice::SeeUsage, [Step::Usage])
    };
    let may_be_behind = model.is_behind_head(queue, workload) != Some(false);
    let finding = match &*model.attempt(Scenario::NowWithoutPreemption, pending) {
        Err(refusal) => {
            let shortfalls = worth_naming(&refusal.shortfalls);
            let short = waits(Cause::QuotaShort {
                queue: queue.name(),
                shortfalls: shortfalls.iter().copied().collect(),
            });
            with_holders(model, pending, short, &shortfalls).note(unavailable_nodes(prospect))
        }
        Ok(_) if may_be_behind => waits(Cause::QuotaFree { queue: queue.name() }),
        Ok(_) => match model.blocking_admission() {
            Some(unready) => Finding {
                fix: None,
                ..waits(Cause::AdmissionBlocked(Some(model.graph.title(unready))))
            },
            None => for_topology(model, pending, prospect)?,
        },
    };
    let head = model.head_besides(queue, workload).filter(|_| may_be_behind).map(|head| {
        let is_certain = model.is_behind_head(queue, head) == Some(false);
        Note::StrictHead { head: model.graph.title(head), is_certain }
    });
    Some(in_line(model, workload, finding).note(head))
}

fn unavailable_nodes<'a>(prospect: &Prospect<'a>) -> Option<Note<'a>> {
    Some(prospect.unavailable_nodes())
        .filter(|nodes| !nodes.is_empty() && prospect.doubt.is_none())
        .map(Note::UnavailableNodes)
}

/// Those in the flavors that it could ever fit in, with devices first.
fn worth_naming<'a>(all: &[Shortfall<'a>]) -> Vec<Shortfall<'a>> {
    let is_too_small = |flavor| {
        all.iter().any(|short| short.pair.flavor == flavor && short.needed > short.maximum)
    };
    let mut named: Vec<_> =
        all.iter().copied().filter(|short| !is_too_small(short.pair.flavor)).collect();
    named.sort_by_key(|short| !short.pair.resource.contains(['.', '/']));
    named
}

fn with_holders<'a>(
    model: &Explainer<'a>,
    pending: &PendingWorkload<'a>,
    mut finding: Finding<'a>,
    shortfalls: &[Shortfall<'a>],
) -> Finding<'a> {
    let (mut flavors, mut has_lower) = (Vec::new(), false);
    for Shortfall { pair, .. } in shortfalls.iter().take(3) {
        let holders = holders(model, pending, *pair);
        has_lower |=
            holders.lowest_priority.is_some_and(|lowest| lowest < pending.workload.spec.priority);
        if !flavors.contains(&pair.flavor) {
            flavors.push(pair.flavor);
            finding = finding.note(Note::HeldBy(holders));
        }
    }
    if let Some(first) = shortfalls.first() {
        finding = teams::share(model, pending, finding, first);
    }
    let never_preempts = has_lower && !preempts_within(pending.queue);
    finding
        .note(model.freed_by(pending).map(Note::FreedBy))
        .note(never_preempts.then_some(Note::DoesNotPreempt))
}

fn holders<'a>(
    model: &Explainer<'a>,
    pending: &PendingWorkload<'a>,
    pair: FlavorResource<'a>,
) -> Rc<Holders<'a>> {
    let (quota, member) = (&model.quota, pending.member);
    model.memos.holders.get_or(&(member, pair), || {
        let mut by_title: HashMap<_, (Quantity, i64)> = HashMap::new();
        for held in model.holdings.of(pending.queue.name()) {
            if let Some((_, amount)) = held.amounts().find(|(held, _)| **held == pair) {
                let title = model.graph.title(held.workload);
                by_title.entry(title).or_insert((Quantity::ZERO, held.workload.spec.priority)).0 +=
                    *amount;
            }
        }
        let mut own: Vec<_> = by_title
            .into_iter()
            .map(|(title, (amount, priority))| (title, amount, priority))
            .collect();
        own.sort_by_key(|&(title, amount, _)| (Reverse(amount), title));
        let seen: Quantity = own.iter().map(|(_, amount, _)| *amount).sum();
        Rc::new(Holders {
            pair,
            lowest_priority: own.iter().map(|(.., priority)| *priority).min(),
            own: own.into_iter().collect(),
            unread: quota.present(member, pair).used.above(seen),
            other_queues: teams::others_by(model, pending, |id| quota.present(id, pair).used),
        })
    })
}

/// For one that has its quota free, where Kueue places pods in a topology before it admits them.
fn for_topology<'a>(
    model: &Explainer<'a>,
    pending: &PendingWorkload<'a>,
    prospect: &Prospect<'a>,
) -> Option<Finding<'a>> {
    let attempt = model.attempt(Scenario::NowWithoutPreemption, pending);
    let flavors = &attempt.as_ref().as_ref().ok()?.flavors;
    (prospect.no_node.is_none()
        && flavors.iter().any(|flavor| model.snapshot.has_topology(flavor)))
    .then_some(())?;
    let free = FreeCapacity::new(model.nodes_for(Some(pending.queue))?, When::Now);
    let placed =
        model.pods_in(&free, pending, flavors).into_iter().filter(|pods| pods.topology.is_some());
    let no_room = placed.into_iter().find_map(|pods| model.no_room(&free, &pods.as_kueue_sees()));
    // The forecast has its own doubts, from every flavor.
    let no_room =
        no_room.map(|no_room| pods::finding(PodProblem::NoRoom(NoRoom { doubt: None, ..no_room })));
    Some(no_room.or_else(|| room_kept(model, pending))?.note(Note::AdmittedOnlyWithRoom))
}

/// Where nodes seem to have room that Kueue does not find, it may keep that for pods that are on none.
fn room_kept<'a>(model: &Explainer<'a>, pending: &PendingWorkload<'a>) -> Option<Finding<'a>> {
    complaint::of(model.snapshot, pending.workload)
        .filter(|complaint| *complaint == Complaint::NoRoomInTopology)?;
    let unplaced = model
        .lasting(pending.queue)
        .unplaced
        .iter()
        .copied()
        .find(|other| model.lacks_nodes(other));
    let head =
        || model.reservations(pending.queue).first().map(|head| (head.workload, Some(head.queue)));
    let (keeper, its_queue) = unplaced.map(|other| (other, None)).or_else(head)?;
    let cause = Cause::RoomKept { keeper: model.graph.title(keeper), its_queue };
    Some(Finding::new(Reason::Fragmented, cause).outlook(Outlook::WillHelp))
}

/// It exceeds all the quota that we can see, but its cohort may have more.
fn borrows_unread<'a>(pending: &PendingWorkload<'a>, shortfalls: &[Shortfall<'a>]) -> Finding<'a> {
    let PendingWorkload { workload, queue, .. } = *pending;
    let is_only_in_use =
        |short: &Shortfall<'_>| complaint::quota_in_use(workload).any(|pair| pair == short.pair);
    let mut by_flavor = shortfalls.chunk_by(|one, other| one.pair.flavor == other.pair.flavor);
    let is_confirmed = if pending.needs.len() > 1 {
        shortfalls.iter().all(is_only_in_use)
    } else {
        by_flavor.any(|of_flavor| of_flavor.iter().all(is_only_in_use))
    };
    Finding::new(Reason::WaitingForQuota, Cause::BorrowsUnread { queue: queue.name() })
        .about(cluster_queue(queue.name()))
        .quote(Speaker::Kueue, complaint::message(workload))
        .outlook(if is_confirmed { Outlook::WillHelp } else { Outlook::MayHelp })
        .fix(Advice::Administrator(Task::Look), [Step::list("ClusterQueue", "")])
}

/// Adds its priority and its place.
pub fn in_line<'a>(
    model: &Explainer<'a>,
    workload: &'a Workload,
    finding: Finding<'a>,
) -> Finding<'a> {
    let (value, class) = (workload.spec.priority, workload.priority_class());
    let defined = class.and_then(|name| model.snapshot.workload_priorities.named(name).found());
    let class_value = defined.map(|class| class.value).filter(|now| *now != value);
    let (namespace, queue) =
        (workload.metadata.namespace.clone(), workload.spec.queue_name.clone());
    model.want(Want::Positions { namespace, queue });
    model.want(Want::AllWorkloads);
    let place = model.lines.place(workload);
    Finding { place: Some(place), ..finding }.note(Note::Priority {
        value,
        class,
        class_value,
        place,
    })
}

/// `wait` as the forecast leaves it, after any finding that says why it will not end.
pub fn with_forecast<'a>(
    model: &Explainer<'a>,
    pending: &PendingWorkload<'a>,
    mut wait: Finding<'a>,
    forecast: Forecast<'a>,
) -> Vec<Finding<'a>> {
    let Forecast { stuck, hopeless_head, stalled_rollout, doubts } = forecast;
    if let Some(head) = hopeless_head {
        wait = wait.note(Note::HopelessHead(model.graph.title(head))).outlook(Outlook::WillNotHelp);
        wait = wait.fix(Advice::StopOtherWork, [Step::deactivate(head.id())]);
    }
    if doubts.is_empty() && matches!(wait.cause, Cause::Complaint { .. }) {
        let flavors = model.possible_flavors(pending, &State::in_use(Usage::default()));
        let (amounts, heads) = (
            model.in_every_flavor(pending.queue, pending.workload, &flavors),
            model.reservations(pending.queue),
        );
        wait = wait.note(
            model
                .reservation_in_the_way(pending.queue, &amounts, Usage::default(), &heads)
                .map(Note::Reservation),
        );
    }
    let rollout = stalled_rollout.map(|deployment| {
        let patch = serde_json::json!({"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": 1, "maxSurge": 0}}}});
        Finding::new(Reason::HeldByStuckWork, Cause::StalledRollout(deployment))
            .about(deployment)
            .fix(Advice::AllowUnavailable, [Step::Patch(deployment, patch)])
    });
    let held = stuck.first().map(|first| {
        let (workload, work) = (
            first.holding.workload,
            stuck.iter().map(|each| model.graph.title(each.holding.workload)),
        );
        let cause = Cause::HeldByStuckWork {
            work: work.collect::<Few<_>>(),
            why: Box::new(first.why.clone()),
        };
        let held = Finding::new(Reason::HeldByStuckWork, cause).about(model.graph.title(workload));
        let held = held.fix(Advice::StopOtherWork, [Step::deactivate(workload.id())]);
        let may_time_out = !model.settings.are_known
            && workload.status.conditions.when_false("PodsReady").is_some();
        if first.times_out {
            held.note(Note::LosesQuotaInTime).outlook(Outlook::WillHelp)
        } else {
            held.note(may_time_out.then_some(Note::TimeoutUnread))
        }
    });
    rollout.into_iter().chain(held).chain([wait.doubts(doubts)]).collect()
}
