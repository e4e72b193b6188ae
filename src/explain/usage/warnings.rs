//! Quota that the nodes do not bear out, and admitted work that is not running.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, SystemTime},
};

use super::{FlavorRow, Warning};
use crate::{
    explain::{Explainer, rules::ending::trouble},
    k8s::{meta::time, quantity::Quantity},
    kueue::workload::{Stage, Workload},
    quota::ledger::charges,
    text::some_of,
};

/// Admitted work with no running pod and no known cause is taken to be starting for this long.
const STARTING: Duration = Duration::from_secs(5 * 60);

pub fn of_quota(
    flavors: &[FlavorRow<'_>],
    uncovered: &BTreeMap<&str, Quantity>,
    is_whole_cluster: bool,
) -> Vec<Warning> {
    let excess = flavors.iter().filter_map(|FlavorRow { flavor, resource, quota, on_nodes, .. }| {
        let (quota, hardware) = quota.zip(on_nodes.hardware).filter(|(quota, hardware)| quota > hardware)?;
        let message = format!("Flavor {flavor} has a quota of {quota} {resource}, and its nodes have {hardware}. Kueue will admit work that cannot be placed, unless nodes are added.");
        Some(Warning { reason: "Overcommitted", message })
    });
    let uncovered = uncovered.iter().filter(|_| is_whole_cluster).map(|(resource, amount)| Warning {
        reason: "NoQuota",
        message: format!("{amount} {resource} are on nodes that no flavor with that resource selects, so no queued work can use them."),
    });
    excess.chain(uncovered).collect()
}

pub fn of_work<'a>(
    explainer: &Explainer<'a>,
    queues: &BTreeSet<&'a str>,
    namespace: Option<&str>,
    now: SystemTime,
) -> Vec<Warning> {
    let mut warnings = Vec::new();
    for &name in queues {
        let queue = explainer.snapshot.cluster_queues.named(name).found();
        if let Some(inactive) = queue.and_then(|it| it.status.conditions.when_false("Active")) {
            let why = match explainer.ledger.cohort_loop(name) {
                Some(cohorts) => {
                    format!("the parents of cohorts {} form a loop", some_of(cohorts, 8))
                }
                None => inactive.message.trim_end_matches('.').to_owned(),
            };
            warnings.push(Warning {
                reason: "QueueInactive",
                message: format!("ClusterQueue {name} admits nothing: {why}."),
            });
        }
        for &held in explainer.ledger.reserving(name) {
            let why = trouble(explainer, held).map(|it| format!("{}: {}", it.reason, it.message));
            let Some(why) = why.or_else(|| {
                is_idle(explainer, held, now).then(|| "No pod of it is running.".to_owned())
            }) else {
                continue;
            };
            let amounts = some_of(
                charges(held).map(|(pool, amount)| format!("{amount} {}", pool.resource)),
                4,
            );
            let title = explainer.graph.title(held).seen_from(namespace.unwrap_or_default());
            warnings.push(Warning {
                reason: "AdmittedNotRunning",
                message: format!("{title} holds {amounts} in {name}, and is not running. {why}"),
            });
        }
    }
    warnings
}

fn is_idle<'a>(explainer: &Explainer<'a>, held: &'a Workload, now: SystemTime) -> bool {
    let conditions = &held.status.conditions;
    let since = conditions.when_true("Admitted").and_then(|it| time(it.since.as_deref()));
    held.stage() == Stage::Admitted
        && since.is_some_and(|since| since + STARTING < now)
        && conditions.when_true("PodsReady").is_none()
        && explainer.snapshot.pods.includes(&held.metadata.namespace)
        && explainer.graph.owners_of(held).next().is_some_and(|owner| owner.object.is_some())
        && explainer.graph.unit_of(held).pods.iter().all(|pod| pod.status.phase != "Running")
}
