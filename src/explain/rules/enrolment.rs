//! What has to be true before Kueue makes a Workload at all.

use std::collections::BTreeSet;

use serde_json::json;

use super::{nearest, notebook::renamed_queue, plain_kueue, queues, service::framework_disabled};
use crate::{
    explain::{
        Explainer,
        finding::{Finding, Outlook, Reason},
        graph::Unit,
        snapshot::Lookup,
    },
    k8s::meta::Id,
    kueue::{
        framework::Framework,
        names::{
            CATCH_ALL_QUEUE, MANAGED_LABEL, OLD_MANAGED_LABEL, PRIORITY_CLASS_LABEL,
            QUEUE_NAME_LABEL,
        },
        workload::Workload,
    },
};

const GROUP_SIZE_ANNOTATION: &str = "kueue.x-k8s.io/pod-group-total-count";

pub fn without_workload<'a>(
    explainer: &Explainer<'a>,
    unit: &Unit<'a>,
    label_explained: bool,
) -> Vec<Finding> {
    let Some(job) = unit.job else { return Vec::new() };
    if unit.id.framework().is_none() && job.queue().is_none() {
        return Vec::new();
    }
    let mut findings = gates(explainer, unit, label_explained);
    let held = unit.is_held();
    if !held {
        let outside = |it: Finding| it.and("It bypasses the queues.").outlook(Outlook::Settled);
        findings = findings.into_iter().map(outside).collect();
    }
    if let Some(queue) = renamed_queue(unit).or(job.queue()) {
        let mut ahead =
            Vec::from_iter(priority_class_missing(explainer, unit, findings.is_empty()));
        ahead.extend(queues::follow(explainer, unit, queue).findings);
        let bypassed = !held && (!findings.is_empty() || !unit.pods.is_empty());
        findings.extend(
            ahead.into_iter().map(|it| if bypassed { it.outlook(Outlook::Aside) } else { it }),
        );
    }
    findings
}

/// Why Kueue would leave a job alone.
pub fn gates(explainer: &Explainer<'_>, unit: &Unit<'_>, label_explained: bool) -> Vec<Finding> {
    let label = if label_explained { None } else { label_missing(explainer, unit) };
    let gates = [namespace_unmanaged(explainer, unit), framework_disabled(explainer, unit), label];
    gates.into_iter().flatten().collect()
}

/// Either may have changed since the Workload was made, and Kueue 0.14 queues a Job that names
/// a queue in any namespace.
pub fn despite_workload(
    explainer: &Explainer<'_>,
    unit: &Unit<'_>,
    workloads: &[&Workload],
) -> Vec<Finding> {
    let untouched = workloads.iter().all(|workload| workload.status.conditions.is_empty());
    let namespace = namespace_unmanaged(explainer, unit).map(|finding| match untouched {
        true => finding,
        false => finding
            .and("Kueue made a Workload all the same; not every release does.")
            .outlook(Outlook::Aside),
    });
    let framework = unit.id.framework().and_then(|_| framework_disabled(explainer, unit));
    let framework =
        framework.map(|it| if unit.is_held() { it } else { it.outlook(Outlook::Aside) });
    namespace.into_iter().chain(framework).collect()
}

fn namespace_unmanaged(explainer: &Explainer<'_>, unit: &Unit<'_>) -> Option<Finding> {
    let name = unit.id.namespace;
    if explainer.snapshot.manages(name) != Some(false) {
        return None;
    }
    let finding =
        |message| Finding::new(Reason::NamespaceNotManaged, format!("Namespace {name}"), message);
    const ADVICE: &str =
        "An administrator can opt it in, which suspends its running jobs that name a queue";
    if let Some(kueue) = explainer.snapshot.plain_kueue() {
        return Some(match plain_kueue::unselected(explainer, kueue, name)? {
            (message, Some(label)) => {
                finding(message).fix(ADVICE, then_touch(explainer, unit, label))
            }
            (message, None) => finding(message).fix(
                "Use another namespace, or have the selector widened. These have queues",
                explainer.kubectl.run(&["get", "localqueues", "-A"]),
            ),
        });
    }
    let namespace = explainer.snapshot.namespaces.named(name).found()?;
    let message =
        format!("Kueue does not manage namespace {name}: it lacks the label {MANAGED_LABEL}=true.");
    let old = namespace
        .metadata
        .label(OLD_MANAGED_LABEL)
        .map(|_| format!("The older {OLD_MANAGED_LABEL} does not count."));
    let id = Id { namespace: "", group: "", kind: "Namespace", name };
    Some(finding(message).and(old.unwrap_or_default()).fix(
        ADVICE,
        then_touch(explainer, unit, explainer.kubectl.label(id, MANAGED_LABEL, "true")),
    ))
}

/// Kueue looks again at a job that has no Workload only when it changes, or after a long backoff.
fn then_touch(explainer: &Explainer<'_>, unit: &Unit<'_>, command: String) -> String {
    match unit.workloads.is_empty() && unit.job.is_some_and(|job| job.suspended) {
        true => format!("{command} && {}", explainer.kubectl.touch(unit.id)),
        false => command,
    }
}

fn label_missing(explainer: &Explainer<'_>, unit: &Unit<'_>) -> Option<Finding> {
    let job = unit.job.filter(|job| job.queue().is_none())?;
    let namespace = unit.id.namespace;
    let above = unit.maker.and_then(|maker| Some((maker.id(), maker.queue_label()?)));
    let message = match above {
        Some((maker, queue)) => format!(
            "{maker} names queue {queue}, but the label {QUEUE_NAME_LABEL} did not reach {}.",
            unit.id
        ),
        None => format!("{} names no queue: it lacks the label {QUEUE_NAME_LABEL}.", unit.id),
    };
    let finding =
        Finding::new(Reason::QueueLabelMissing, format!("Namespace {namespace}"), message);
    let queues = &explainer.snapshot.local_queues;
    let default = queues.get(namespace, CATCH_ALL_QUEUE).found().map(|_| CATCH_ALL_QUEUE);
    let queue = above.map(|(_, queue)| queue).or(default);
    let Some(queue) = queue.or_else(|| queues.within(namespace).next().map(|(name, _)| name))
    else {
        let list = explainer.kubectl.run(&["get", "localqueues", "-n", namespace]);
        return Some(finding.fix("Find a queue to name", list));
    };
    let fixed = match unit.id.is_replicated() {
        true => job.status.ready_replicas > 0,
        false => !unit.is_held(),
    };
    let labelled = unit.notebook().map_or(unit.id, |notebook| notebook.id());
    let label = explainer.kubectl.label(labelled, QUEUE_NAME_LABEL, queue);
    Some(match (fixed, unit.id.framework()) {
        (false, _) => finding.fix(format!("Put it in queue {queue}"), label),
        (true, Some(Framework::BatchJob)) => {
            let suspend = explainer.kubectl.patch(unit.id, &json!({"spec": {"suspend": true}}));
            let advice = format!("Stop its pods and put it in queue {queue}");
            finding.fix(advice, format!("{suspend} && {label}"))
        }
        (true, _) => finding.fix(
            format!("Kueue refuses the label while it runs. Stop it, then put it in queue {queue}"),
            label,
        ),
    })
}

pub fn priority_class_missing(
    explainer: &Explainer<'_>,
    unit: &Unit<'_>,
    sole_suspect: bool,
) -> Option<Finding> {
    let (snapshot, job) = (explainer.snapshot, unit.job?);
    let label = job.metadata.label(PRIORITY_CLASS_LABEL);
    let (name, classes, api_version, kind) = match label {
        Some(name) => (
            name,
            &snapshot.workload_priorities,
            snapshot.queue_api_version(),
            "WorkloadPriorityClass",
        ),
        None => {
            let name = job.pod_spec()?.priority_class_name.as_deref()?;
            (name, &snapshot.pod_priorities, "scheduling.k8s.io/v1".to_owned(), "PriorityClass")
        }
    };
    // Whoever may not list the classes can still see those that their own Workloads name.
    let in_use =
        || snapshot.workloads.within(unit.id.namespace).filter_map(|(_, it)| it.priority_class());
    let (fact, outlook) = match classes.named(name) {
        Lookup::Unknown if in_use().any(|used| used == name) => return None,
        Lookup::Absent => ("does not exist, so Kueue cannot make its Workload", Outlook::Stuck),
        Lookup::Unknown if sole_suspect && unit.is_held() && !snapshot.was_denied("Workload") => (
            "could not be seen. If it does not exist, that is why there is no Workload",
            Outlook::Unsure,
        ),
        Lookup::Unknown | Lookup::Found(_) => return None,
    };
    let cause = format!("{kind} {name}");
    let message = format!("It names {cause}, which {fact}.");
    let finding = Finding::new(Reason::PriorityClassMissing, cause, message).outlook(outlook);
    let known: BTreeSet<_> = match classes.is_listed() {
        true => classes.within("").map(|(name, _)| name).collect(),
        false => in_use().collect(),
    };
    Some(match nearest(name, known.into_iter()) {
        Some(near) if label.is_some() => {
            let labelled = unit.notebook().map_or(unit.id, |notebook| notebook.id());
            let label = explainer.kubectl.label(labelled, PRIORITY_CLASS_LABEL, near);
            finding.and(format!("Did you mean {near}?")).fix(format!("Use {near}"), label)
        }
        // Unlike the label, a pod template's class cannot be changed.
        Some(near) => {
            finding.and(format!("Did you mean {near}?")).advise(format!("Resubmit it with {near}"))
        }
        None if outlook == Outlook::Stuck => {
            let class = json!({
                "apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "value": 0,
            });
            let create = then_touch(explainer, unit, explainer.kubectl.create(&class));
            finding.fix("An administrator can create it", create)
        }
        None => finding.fix(
            "Check its spelling against this list, or ask somebody who may read it",
            explainer.kubectl.run(&["get", &format!("{}es", kind.to_lowercase())]),
        ),
    })
}

/// For when no rule has anything to say.
pub fn unexplained(explainer: &Explainer<'_>, unit: &Unit<'_>) -> Finding {
    let group_size = unit.job.and_then(|job| job.metadata.annotation(GROUP_SIZE_ANNOTATION));
    let (cause, message) = if explainer.snapshot.was_denied("Workload") {
        (
            "Workloads not readable",
            "Its Workload could not be read, and nothing else that could be read holds it up."
                .to_owned(),
        )
    } else if let Some(size) = group_size {
        (
            "incomplete pod group",
            format!("Kueue makes no Workload for a pod group until all {size} of its pods exist."),
        )
    } else if unit.id.framework().is_some() {
        (
            "no Workload",
            format!("No Workload of {} was found, and nothing that was read says why.", unit.id),
        )
    } else {
        ("nothing to queue", format!("No Workload, job or pod that {} owns was found.", unit.id))
    };
    let idle = unit.queue().is_none() && !unit.is_held();
    Finding::new(Reason::Unrecognized, cause, message)
        .outlook(if idle { Outlook::Settled } else { Outlook::Unsure })
        .fix("Read its events", explainer.kubectl.describe(unit.id))
}
