//! What became of the pods, once Kueue has let them go or never held them.

use std::collections::BTreeSet;

use super::quote;
use crate::{
    explain::{
        Explainer,
        finding::{Finding, Outlook, Reason},
        graph::Unit,
    },
    kueue::{
        job::Object,
        workload::{Stage, Workload},
    },
    text::some_of,
};

pub fn progress(
    explainer: &Explainer<'_>,
    unit: &Unit<'_>,
    workloads: &[&Workload],
) -> Option<Finding> {
    let admitted =
        workloads.iter().find(|it| it.stage() == Stage::Admitted && it.eviction().is_none());
    let admission = admitted.and_then(|workload| workload.status.admission.as_ref());
    let intro = match (admitted, admission) {
        (Some(_), Some(admission)) => {
            format!("ClusterQueue {} admitted it, ", admission.cluster_queue)
        }
        (Some(_), None) => "Kueue admitted it, ".to_owned(),
        (None, _) if workloads.is_empty() => String::new(),
        (None, _) => return None,
    };
    let sentence = |link: &str, rest: String| match intro.is_empty() {
        true => format!("{rest}."),
        false => format!("{intro}{link} {rest}."),
    };
    let mut pods = unit.pods.clone();
    pods.retain(|pod| {
        pod.status.ending().is_none()
            && pod.metadata.deletion_timestamp.is_none()
            && !pod.is_gated_by_kueue()
    });

    let unplaced: Vec<_> = pods.iter().filter(|pod| refusal(pod).is_some()).collect();
    if let Some(&&pod) = unplaced.first() {
        let which = some_of(unplaced.iter().map(|pod| pod.id()), 1);
        let message = sentence("but", format!("{which} cannot be placed on any node"));
        let cause = admission.map_or("outside the queues".to_owned(), |it| {
            format!("ClusterQueue {}", it.cluster_queue)
        });
        let finding = Finding::new(Reason::Unschedulable, cause, message)
            .and(quote("The scheduler", refusal(pod).unwrap_or_default()))
            .and(admitted.map(|workload| placement(explainer, workload)).unwrap_or_default());
        return Some(
            finding
                .outlook(Outlook::Unsure)
                .fix("See what it asks of a node", explainer.kubectl.describe(pod.id())),
        );
    }
    let obstacle = |cause: &str, message: String, said: String, object: &Object| {
        let finding = Finding::new(Reason::Unrecognized, cause, sentence("but", message)).and(said);
        finding
            .outlook(Outlook::Unsure)
            .fix("Read its events", explainer.kubectl.describe(object.id()))
    };
    if let Some((pod, gate)) = pods.iter().find_map(|pod| Some((pod, pod.gates().next()?))) {
        return Some(obstacle(
            gate,
            format!("{} is held by the scheduling gate {gate}", pod.id()),
            String::new(),
            pod,
        ));
    }
    if let Some((pod, stuck)) = pods.iter().find_map(|pod| Some((pod, pod.stuck_container()?))) {
        let message = format!("{} has a container in {}", pod.id(), stuck.reason);
        return Some(obstacle(&stuck.reason, message, quote("The kubelet", &stuck.message), pod));
    }
    if let Some(job) = unit.job {
        if let Some(failure) = job.status.conditions.when_true("ReplicaFailure") {
            let message = format!("{} cannot create its pods", job.id());
            return Some(obstacle(&failure.reason, message, quote("It", &failure.message), job));
        }
        if admitted.is_some() && job.suspended {
            return Some(obstacle(
                "admitted, not started",
                format!("{} is still suspended", job.id()),
                String::new(),
                job,
            ));
        }
    }
    let running = pods.iter().filter(|pod| pod.status.phase == "Running").count();
    let message = match (running, pods.len()) {
        (_, 0) if admitted.is_none() => return None,
        (_, 0) => sentence("and", "no live pod of it was seen".to_owned()),
        (1, 1) => sentence("and", format!("{} is running", pods[0].id())),
        (running, all) if running == all => sentence("and", format!("{all} pods are running")),
        (running, all) => {
            sentence("and", format!("{running} of {all} pods are running; the rest are starting"))
        }
    };
    Some(Finding::new(Reason::Running, "", message).outlook(Outlook::Settled))
}

fn refusal(pod: &Object) -> Option<&str> {
    let condition = pod.status.conditions.when_false("PodScheduled")?;
    (condition.reason == "Unschedulable").then_some(&condition.message)
}

fn placement(explainer: &Explainer<'_>, workload: &Workload) -> String {
    let names: BTreeSet<_> = workload.assignments().flat_map(|it| it.flavors.values()).collect();
    let tied = names.into_iter().filter_map(|name| {
        let labels = &explainer.snapshot.flavors.named(name).found()?.spec.node_labels;
        let labels: Vec<_> = labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        (!labels.is_empty())
            .then(|| format!(" Flavor {name} ties it to nodes labelled {}.", labels.join(",")))
    });
    format!("Kueue counts quota, and does not look at nodes.{}", tied.collect::<String>())
}
