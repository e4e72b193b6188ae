//! The queues that `sharing` keeps: whose share is used, and the changes to the stack that help.

use std::cmp::Reverse;

use serde_json::json;

use super::{
    cause::{Note, QueueName, Reclaim},
    departments,
    finding::Finding,
    fix::{Advice, STACK, Step, Task, set_in_sharing},
};
use crate::{
    api::sharing::{self, Team},
    explain::{
        Explainer,
        few::Few,
        forecast::promise::Scenario,
        scheduler::{
            admit::Shortfall,
            flavors::PendingWorkload,
            placement::{FreeCapacity, When},
            quota::{FlavorResource, MemberId},
        },
    },
    k8s::quantity::Quantity,
    kueue::queues::ClusterQueue,
};

/// The stack's entry for the team whose ClusterQueue this is, and its place in the list.
pub fn team<'a>(model: &Explainer<'a>, queue: &ClusterQueue) -> Option<(usize, &'a Team)> {
    let sharing = model.snapshot.sharing().filter(|_| model.snapshot.keeps_quota_of(queue))?;
    sharing.teams.iter().enumerate().find(|(_, team)| team.name == queue.name())
}

fn name<'a>(model: &Explainer<'a>, queue: &'a ClusterQueue) -> QueueName<'a> {
    if team(model, queue).is_some() {
        QueueName::Team(queue.name())
    } else {
        QueueName::Other(queue.name())
    }
}

/// Under fair sharing, a queue's part of what others leave idle.
pub fn fair_share(model: &Explainer<'_>, queue: MemberId) -> Option<f64> {
    let quota = &model.quota;
    let wants_more = |other: &ClusterQueue| {
        let id = quota.member(other.name());
        other.status.pending_workloads > 0
            || quota.pairs(id).any(|pair| quota.present(id, pair).borrowed().is_positive())
    };
    (model.settings.has_fair_sharing() && quota[queue].parent.is_some()).then_some(())?;
    model.memos.fair_shares.get_or(&queue, || Some(quota.fair_share(queue, wants_more)))
}

/// The other queues of its cohorts that have some `amount`, the largest first.
pub fn others_by<'a>(
    model: &Explainer<'a>,
    pending: &PendingWorkload<'a>,
    amount: impl Fn(MemberId) -> Quantity,
) -> Few<(QueueName<'a>, Quantity)> {
    let queues = model.quota.queues_under(model.quota.root(pending.member)).into_iter();
    let mut others: Vec<_> =
        queues.map(|queue| (queue, amount(model.quota.member(queue.name())))).collect();
    others.retain(|(queue, amount)| amount.is_positive() && queue.name() != pending.queue.name());
    others.sort_by_key(|&(queue, amount)| (Reverse(amount), queue.name()));
    let Few { first, more } = others.into_iter().collect();
    Few {
        first: first.into_iter().map(|(queue, amount)| (name(model, queue), amount)).collect(),
        more,
    }
}

/// Adds whose share is used up, who borrows it, and whether that is taken back.
pub fn share<'a>(
    model: &Explainer<'a>,
    pending: &PendingWorkload<'a>,
    finding: Finding<'a>,
    short: &Shortfall<'a>,
) -> Finding<'a> {
    let (PendingWorkload { queue, member, .. }, pair) = (pending, short.pair);
    if queue.cohort().is_none() {
        return finding;
    }
    let account = model.quota.present(*member, pair);
    let share = team(model, queue)
        .filter(|(_, team)| team.guarantees_at(model.now).next().is_none())
        .map(|(_, team)| team.share);
    let own = Note::OwnQuota {
        queue: name(model, queue),
        share,
        resource: pair.resource,
        quota: account.quota,
        used: account.used,
    };
    if account.would_borrow(short.needed) {
        if let Some(budget) = model.spent_budget(queue.name(), pair.resource) {
            return finding.note(own).note(Note::BudgetSpent(budget));
        }
        let own_boundary =
            model.boundary_for(pending, pair).filter(|boundary| boundary.team == queue.name());
        let finding = (finding.note(own).note(Note::MustBorrow))
            .note(departments::use_of(model, *member, pair))
            .note(fair_share(model, *member).map(|part| Note::FairShare(name(model, queue), part)))
            .note(own_boundary.map(Note::Guarantee));
        let in_all = account.used + short.needed;
        return match raised_limit(model, pending, pair, in_all).filter(|_| in_all > short.maximum) {
            Some((limit, step)) => {
                finding.note(limit).fix(Advice::Administrator(Task::RaiseTeamLimit), [step])
            }
            None => finding,
        };
    }
    let borrowers = others_by(model, pending, |id| model.quota.present(id, pair).borrowed());
    if borrowers.is_empty() {
        return finding;
    }
    let reclaim = match queue.spec.preemption.reclaim_within_cohort.as_str() {
        _ if preempts_now(model, pending) => Reclaim::Now,
        "Any" => Reclaim::NotEnough,
        "LowerPriority" => Reclaim::OnlyLowerPriority,
        _ => Reclaim::Never,
    };
    let finding = finding.note(own).note(Note::BorrowedBy(borrowers, reclaim));
    let sharing = model.snapshot.sharing().filter(|_| model.snapshot.keeps_quota_of(queue));
    if reclaim != Reclaim::Now
        && sharing.is_some_and(|sharing| sharing.reclaim != sharing::Reclaim::Any)
    {
        return finding.fix(
            Advice::Administrator(Task::Reclaim),
            [Step::set_in_stack(json!({"sharing": {"reclaim": "Any"}}))],
        );
    }
    finding
}

fn preempts_now<'a>(model: &Explainer<'a>, pending: &PendingWorkload<'a>) -> bool {
    let has_topology = pending.allowed_flavors().any(|flavor| model.snapshot.has_topology(flavor));
    let with_room = || {
        let nodes = model.nodes_for(Some(pending.queue)).filter(|_| model.sees_all_pods());
        let free = nodes.map(|nodes| FreeCapacity::new(nodes, When::Now));
        model.try_admit(pending, &model.state(pending.queue), free.as_ref()).is_ok()
    };
    model.attempt(Scenario::Now, pending).is_ok() && (!has_topology || with_room())
}

/// The team's `limit`, if that sets its maximum, and the step that lets it have `wanted`.
fn raised_limit<'a>(
    model: &Explainer<'a>,
    pending: &PendingWorkload<'a>,
    pair: FlavorResource<'a>,
    wanted: Quantity,
) -> Option<(Note<'a>, Step<'a>)> {
    let entry = team(model, pending.queue)
        .filter(|_| model.quota.limited_by(pending.member, pair) == Some(pending.member))?;
    let (place, Team { name, limit, .. }) = entry;
    let step = set_in_sharing(
        "teams",
        (place, name),
        "limit",
        departments::enough_for(model, pending.member, pair, wanted)?.into(),
    );
    Some((Note::TeamLimit { team: name, limit: (*limit)? }, step))
}

/// For a Workload that exceeds a queue of ours, though its cohorts have enough.
pub fn setting_in_the_way<'a>(
    model: &Explainer<'a>,
    pending: &PendingWorkload<'a>,
    finding: Finding<'a>,
    short: &Shortfall<'a>,
) -> Finding<'a> {
    if let Some((limit, step)) = raised_limit(model, pending, short.pair, short.needed) {
        return finding.note(limit).fix(Advice::SmallerOr(Task::RaiseTeamLimit), [step]);
    }
    if let Some(finding) = departments::in_the_way(model, pending.member, &finding, short) {
        return finding;
    }
    let keepers = others_by(model, pending, |id| model.quota.present(id, short.pair).kept());
    let keeper = keepers.first.first().and_then(|&(name, amount)| {
        let QueueName::Team(name) = name else { return None };
        Some((name, amount, team(model, model.snapshot.cluster_queues.named(name).found()?)?))
    });
    match keeper {
        Some((team, amount, (place, _))) => finding.note(Note::TeamKeeps { team, amount }).fix(
            Advice::SmallerOr(Task::Lend { team }),
            [set_in_sharing("teams", (place, team), "lend", true.into())],
        ),
        None => finding.fix(Advice::SmallerOr(Task::EditSharing), [Step::Edit(STACK)]),
    }
}
