//! Quota that the nodes do not bear out, and admitted work that is not running.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, SystemTime},
};

use super::{FlavorRow, Warning};
use crate::{
    explain::{Explainer, diagnose::pods, few::Few},
    k8s::{meta::time, quantity::Quantity},
    kueue::workload::{Stage, Workload},
};

/// Admitted work with no running pod and no known cause is taken to be starting for this long.
const STARTING: Duration = Duration::from_secs(5 * 60);

pub fn of_quota<'a>(
    flavors: &[FlavorRow<'a>],
    uncovered: BTreeMap<&'a str, Quantity>,
) -> Vec<Warning<'a>> {
    let excess =
        flavors.iter().filter_map(|&FlavorRow { flavor, resource, quota, selected, .. }| {
            let (quota, hardware) =
                quota.zip(selected).filter(|(quota, hardware)| quota > hardware)?;
            Some(Warning::Overcommitted { flavor, resource, quota, hardware })
        });
    excess
        .chain(
            uncovered.into_iter().map(|(resource, amount)| Warning::NoQuota { resource, amount }),
        )
        .collect()
}

pub fn of_work<'a>(
    model: &Explainer<'a>,
    queues: &BTreeSet<&'a str>,
    now: SystemTime,
) -> Vec<Warning<'a>> {
    let mut warnings = Vec::new();
    for &queue in queues {
        let found = model.snapshot.cluster_queues.named(queue).found();
        if let Some(inactive) = found.and_then(|found| found.status.conditions.when_false("Active"))
        {
            let cohort_loop = model
                .quota
                .cohort_loop(model.quota.member(queue))
                .map(|cohorts| Few::of(cohorts.iter().copied(), 8));
            warnings.push(Warning::QueueInactive { queue, cohort_loop, said: &inactive.message });
        }
        for held in model.holdings.of(queue) {
            let trouble = model.trouble(held.workload);
            let why = trouble
                .and_then(|state| {
                    pods::of_state(model, state, Some(held.workload)).into_iter().next()
                })
                .map(Box::new);
            if why.is_some() || is_idle(model, held.workload, now) {
                let amounts =
                    held.amounts().map(|(pair, amount)| (pair.resource, *amount)).collect();
                warnings.push(Warning::AdmittedNotRunning {
                    id: model.graph.title(held.workload),
                    queue,
                    amounts,
                    why,
                });
            }
        }
    }
    warnings
}

fn is_idle<'a>(model: &Explainer<'a>, held: &'a Workload, now: SystemTime) -> bool {
    let conditions = &held.status.conditions;
    let since =
        conditions.when_true("Admitted").and_then(|admitted| time(admitted.since.as_deref()));
    held.stage() == Stage::Admitted
        && since.is_some_and(|since| since + STARTING < now)
        && conditions.when_true("PodsReady").is_none()
        && held.status.cluster_name.is_none()
        && model.snapshot.pods.includes(&held.metadata.namespace)
        && model.graph.job_of(held).is_some()
        && model.graph.unit_of(held).pods.iter().all(|pod| pod.status.phase != "Running")
}
