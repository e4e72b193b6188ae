//! What became of the pods, once Kueue has let them go or never held them.

use std::collections::BTreeSet;

use super::{history, nodes, quote, refusals};
use crate::{
    explain::{
        Explainer,
        events::TRIGGERED_SCALE_UP,
        finding::{Finding, Outlook, Reason},
        graph::Unit,
    },
    kueue::{
        job::Object,
        queues::ClusterQueue,
        workload::{Stage, Workload},
    },
    text::some_of,
};

pub fn progress<'a>(
    explainer: &Explainer<'a>,
    unit: &Unit<'a>,
    workloads: &[&'a Workload],
) -> Vec<Finding> {
    let admitted = workloads
        .iter()
        .copied()
        .find(|it| it.stage() == Stage::Admitted && it.eviction().is_none());
    let admission = admitted.and_then(|workload| workload.status.admission.as_ref());
    let intro = match (admitted, admission) {
        (Some(_), Some(admission)) => {
            format!("ClusterQueue {} admitted it, ", admission.cluster_queue)
        }
        (Some(_), None) => "Kueue admitted it, ".to_owned(),
        (None, _) if workloads.is_empty() => String::new(),
        (None, _) => return Vec::new(),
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

    let queue = admitted.and_then(|it| explainer.snapshot.cluster_queue_of(it));
    let holding = |finding: Finding| match admission {
        Some(it) => finding.and(format!(
            "It has been admitted, and holds quota in ClusterQueue {} meanwhile.",
            it.cluster_queue
        )),
        None => finding,
    };

    let unplaced: Vec<_> = pods.iter().copied().filter(|pod| refusal(pod).is_some()).collect();
    if let Some(&pod) = unplaced.first() {
        let which = some_of(unplaced.iter().map(|pod| pod.id()), 1);
        let message = sentence("but", format!("{which} cannot be placed on any node"));
        let cause = admission.map_or("outside the queues".to_owned(), |it| {
            format!("ClusterQueue {}", it.cluster_queue)
        });
        let finding = Finding::new(Reason::Unschedulable, cause, message)
            .and(quote("The scheduler", refusal(pod).unwrap_or_default()))
            .and(admitted.map(|workload| placement(explainer, workload)).unwrap_or_default())
            .outlook(Outlook::Unsure)
            .fix("See what it asks of a node", explainer.kubectl.describe(pod.id()));
        return match why_unplaced(explainer, unit, queue, &unplaced) {
            Some(why) if why.reason == finding.reason => {
                vec![finding.and(why.message).outlook(why.outlook)]
            }
            Some(why) => vec![holding(why), finding.outlook(Outlook::Aside)],
            None => vec![finding],
        };
    }
    let expected = match unit.job.and_then(|job| job.replicas).filter(|_| unit.id.is_replicated()) {
        Some(replicas) => replicas,
        None => admitted.map_or(1, Workload::admitted_pods),
    };
    let made = unit.pods.iter().filter(|pod| pod.status.phase != "Failed").count();
    let made = made.max(unit.job.map_or(0, |job| job.status.active_pods()));
    let is_started = unit.job.is_none_or(|job| !job.suspended);
    let uncreated = || refusals::not_created(explainer, unit, admitted).filter(|_| is_started);
    let is_ready = |it: &&Workload| it.status.conditions.when_true("PodsReady").is_some();
    let unseen = admitted.filter(|it| pods.is_empty() && !is_ready(it));
    let refused = ((made as i64) < expected)
        .then(uncreated)
        .flatten()
        .or_else(|| pods.iter().find_map(|pod| refusals::not_mounted(explainer, pod)))
        .or_else(|| nodes::as_admitted(explainer, queue, unseen?));
    match refused {
        Some(refused) => vec![holding(refused)],
        None => Vec::from_iter(starting(explainer, unit, admitted.is_some(), &pods, sentence)),
    }
}

/// The worst cause that the objects show.
fn why_unplaced<'a>(
    explainer: &Explainer<'a>,
    unit: &Unit<'a>,
    queue: Option<&ClusterQueue>,
    unplaced: &[&'a Object],
) -> Option<Finding> {
    let by_volume =
        unplaced.iter().find_map(|pod| refusals::not_bound(explainer, pod, refusal(pod)?));
    if by_volume.as_ref().is_some_and(|it| it.outlook == Outlook::Stuck) {
        return by_volume;
    }
    let Some(fleet) = nodes::fleet_of(explainer, queue) else { return by_volume };
    let like = |a: &&Object, b: &&Object| {
        a.pod_spec().map(|it| &it.containers) == b.pod_spec().map(|it| &it.containers)
    };
    let by_nodes = unplaced.chunk_by(like).take(16).filter_map(|same| {
        let (pod, id) = (same[0], same[0].id());
        let mut pods =
            nodes::pods_of(explainer, fleet, id.namespace, pod.pod_spec()?, same.len() as i64);
        pods.take_turns = unit.takes_turns();
        let finding = nodes::unplaced(explainer, queue, fleet, &pods)?;
        let scale_up = explainer.snapshot.events.latest(TRIGGERED_SCALE_UP, id, &pod.metadata.uid);
        Some(match scale_up.filter(|_| finding.outlook == Outlook::Stuck) {
            Some(event) => {
                finding.and(quote("The autoscaler", &event.message)).outlook(Outlook::Unsure)
            }
            None if refusal(pod)?.contains("free ports") => {
                finding.doubt("Its host ports are in use, too.")
            }
            None => finding,
        })
    });
    by_volume
        .into_iter()
        .chain(by_nodes)
        .min_by_key(|it| it.outlook.waiting_helps().map_or(1, |helps| 2 * u8::from(helps)))
}

/// For `pods` that are alive, and that the scheduler has not refused.
fn starting(
    explainer: &Explainer<'_>,
    unit: &Unit<'_>,
    is_admitted: bool,
    pods: &[&Object],
    sentence: impl Fn(&str, String) -> String,
) -> Option<Finding> {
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
        let finding = obstacle(&stuck.reason, message, quote("The kubelet", &stuck.message), pod);
        return Some(history::with_failure(finding, &[pod]));
    }
    if let Some(job) = unit.job.filter(|job| is_admitted && job.suspended) {
        let message = format!("{} is still suspended", job.id());
        return Some(obstacle("admitted, not started", message, String::new(), job));
    }
    let running = pods.iter().filter(|pod| pod.status.phase == "Running").count();
    let message = match (running, pods.len()) {
        (_, 0) if !is_admitted => return None,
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
