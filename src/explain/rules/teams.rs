//! The queues that `sharing` keeps: whose share is used, and the changes to the stack that help.

use serde_json::{Value, json};

use super::first_of;
use crate::{
    api::{
        names::STACK_NAME,
        quota::{Percent, Reclaim, Team},
    },
    explain::{
        Explainer, finding::Finding, flavors::Shortfall, kubectl::add, preemption::cohort_of,
    },
    k8s::quantity::Quantity,
    kueue::queues::ClusterQueue,
    quota::ledger::{FlavorResource, Usage},
};

/// The stack's entry for the team whose ClusterQueue this is, and its place in the list.
pub fn team<'a>(explainer: &Explainer<'a>, queue: &ClusterQueue) -> Option<(usize, &'a Team)> {
    let sharing =
        explainer.snapshot.sharing().filter(|_| explainer.snapshot.keeps_quota_of(queue))?;
    sharing.teams.iter().enumerate().find(|(_, team)| team.name == queue.name())
}

/// `team vision`, or `ClusterQueue default`.
pub fn name(explainer: &Explainer<'_>, queue: &str) -> String {
    match explainer.snapshot.cluster_queues.named(queue).found().and_then(|it| team(explainer, it))
    {
        Some(_) => format!("team {queue}"),
        None => format!("ClusterQueue {queue}"),
    }
}

/// The test keeps a patch made from an old reading from changing another team.
fn set(
    explainer: &Explainer<'_>,
    (index, team): (usize, &Team),
    field: &str,
    value: Value,
) -> String {
    let path = format!("/spec/components/kueue/sharing/teams/{index}");
    let test = json!({"op": "test", "path": format!("{path}/name"), "value": team.name});
    explainer.kubectl.patch_stack(&json!([test, add(&format!("{path}/{field}"), value)]))
}

/// Adds whose share is used up, who borrows it, and whether that is taken back. `preempts` is
/// whether the Workload can preempt enough now.
pub fn share<'a>(
    explainer: &Explainer<'a>,
    finding: Finding,
    queue: &'a ClusterQueue,
    shortfall: &Shortfall<'a>,
    preempts: impl FnOnce() -> bool,
) -> Finding {
    if queue.cohort().is_none() {
        return finding;
    }
    let (ledger, own, pool) = (&explainer.ledger, queue.name(), shortfall.pool);
    let (nominal, used) = (ledger.nominal(own, pool), ledger.used(own, pool));
    let whose = match team(explainer, queue) {
        Some((_, team)) if team.guarantees.is_empty() => {
            format!("Team {own}'s share ({})", team.share)
        }
        Some(_) => format!("Team {own}'s share"),
        None => "Its queue's own quota".to_owned(),
    };
    let state = format!("{whose} is {nominal} {}, and it uses {used}", pool.resource);
    if shortfall.needed > nominal.above(used) {
        let finding =
            finding.and(format!("{state}, so this has to borrow what others leave idle."));
        let in_all = used + shortfall.needed;
        return match raised_limit(explainer, queue, pool, in_all)
            .filter(|_| in_all > ledger.ceiling(own, pool))
        {
            Some((limit, patch)) => finding
                .and(format!("That would take the team past its limit of {limit}."))
                .fix("An administrator can raise the team's limit", patch),
            None => finding,
        };
    }
    let borrowed = |other| Quantity::ZERO.above(ledger.unused(&Usage::default(), other, pool));
    let users = ledger.cohort_users(own, pool).iter().map(|&(other, _)| (other, borrowed(other)));
    let borrowers: Vec<_> = users.filter(|(_, amount)| amount.is_positive()).collect();
    if borrowers.is_empty() {
        return finding;
    }
    let names =
        first_of(&borrowers, 3, |(other, amount)| format!("{} ({amount})", name(explainer, other)));
    let finding = finding.and(format!("{state}; the rest is borrowed by {names}."));
    let (policy, preempts) = (queue.spec.preemption.reclaim_within_cohort.as_str(), preempts());
    let finding = finding.and(match policy {
        _ if preempts => "Kueue will reclaim it, by preempting the borrowers.",
        "Any" => "Kueue reclaims only for work that fits its queue's own quota in every resource.",
        "LowerPriority" => {
            "It is reclaimed only from work of lower priority, which does not hold enough."
        }
        _ => "It will not be reclaimed: it comes back when the borrowers' work ends.",
    });
    let sharing = explainer.snapshot.sharing().filter(|_| explainer.snapshot.keeps_quota_of(queue));
    match sharing.filter(|it| !preempts && it.reclaim != Reclaim::Any) {
        Some(_) => finding.fix(
            "An administrator can have every team take its share back, which preempts borrowers",
            explainer.kubectl.set_in_stack(json!({"sharing": {"reclaim": "Any"}})),
        ),
        None => finding,
    }
}

/// The quota of a pool in all the queues that can lend to each other.
pub fn pooled<'a>(
    explainer: &Explainer<'a>,
    queue: &'a ClusterQueue,
    pool: FlavorResource<'a>,
) -> Quantity {
    let cohort = cohort_of(explainer.snapshot, &explainer.ledger, queue);
    cohort.iter().map(|it| explainer.ledger.nominal(it.name(), pool)).sum()
}

/// The team's `limit`, if that sets its ceiling, and the patch that lets it have `wanted`.
fn raised_limit<'a>(
    explainer: &Explainer<'a>,
    queue: &'a ClusterQueue,
    pool: FlavorResource<'a>,
    wanted: Quantity,
) -> Option<(Percent, String)> {
    let entry = team(explainer, queue)?;
    explainer.ledger.binding_borrowing_limit(queue.name(), pool)?;
    let percent = (wanted.as_f64() * 100.0 / pooled(explainer, queue, pool).as_f64()).ceil();
    let patch = set(explainer, entry, "limit", format!("{percent}%").into());
    Some((entry.1.limit.filter(|_| percent <= 100.0)?, patch))
}

/// For a Workload that exceeds a kept queue, though the cohort has enough: the setting in the way.
pub fn setting_in_the_way<'a>(
    explainer: &Explainer<'a>,
    finding: Finding,
    queue: &'a ClusterQueue,
    Shortfall { pool, needed, .. }: &Shortfall<'a>,
) -> Finding {
    let ledger = &explainer.ledger;
    if let Some((limit, patch)) = raised_limit(explainer, queue, *pool, *needed) {
        return finding
            .and(format!("That is team {}'s limit of {limit}.", queue.name()))
            .fix("Resubmit it smaller. Or an administrator can raise the team's limit", patch);
    }
    let others = cohort_of(explainer.snapshot, ledger, queue)
        .into_iter()
        .filter(|it| it.name() != queue.name());
    let keeping =
        others.filter_map(|it| Some((ledger.kept(it.name(), *pool), team(explainer, it)?)));
    match keeping.filter(|(kept, _)| kept.is_positive()).max_by_key(|(kept, _)| *kept) {
        Some((kept, entry)) => finding.and(format!("Team {} does not lend its {kept}.", entry.1.name)).fix(
            format!("Resubmit it smaller. Or an administrator can have team {} lend", entry.1.name),
            set(explainer, entry, "lend", true.into()),
        ),
        None => finding.fix(
            "Resubmit it smaller. Or an administrator can change the teams' limit and lend under sharing",
            explainer.kubectl.run(&["edit", "dss", STACK_NAME]),
        ),
    }
}
