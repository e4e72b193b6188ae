//! What has to be true before Kueue makes a Workload at all.

use std::collections::BTreeSet;

use serde_json::json;

use super::{
    cause::{Cause, Note},
    finding::{Finding, Reason},
    fix::{Advice, Change, Step, Task, namespace_object, queue_object},
    kueue::framework_disabled,
    nearest,
    notebook::renamed_queue,
    queues,
};
use crate::{
    explain::{Explainer, forecast::Outlook, graph::Unit, snapshot::Lookup},
    k8s::{label_selector::labels_to_match, meta::Id},
    kueue::{
        framework::Framework,
        job::Object,
        names::{
            CATCH_ALL_QUEUE, MANAGED_LABEL, OLD_MANAGED_LABEL, POD_GROUP_LABEL,
            POD_GROUP_SIZE_ANNOTATION, PRIORITY_CLASS_LABEL, QUEUE_NAME_LABEL,
        },
        workload::Workload,
    },
};

pub fn without_workload<'a>(
    model: &Explainer<'a>,
    unit: &Unit<'a>,
    is_label_explained: bool,
) -> Vec<Finding<'a>> {
    let Some(job) = unit.job.filter(|job| unit.id.framework().is_some() || job.queue().is_some())
    else {
        return Vec::new();
    };
    let (mut findings, is_held) = (left_alone(model, unit, is_label_explained), unit.is_held());
    if !is_held {
        findings = findings
            .into_iter()
            .map(|finding| finding.note(Note::BypassesQueues).outlook(Outlook::NotWaiting))
            .collect();
    }
    if let Some(queue) = renamed_queue(unit).or(job.queue()) {
        let is_bypassed = !is_held && (!findings.is_empty() || !unit.pods.is_empty());
        let group =
            pod_group(job, model.snapshot.objects_in(unit.id.namespace)).filter(|_| is_held);
        let class = priority_class_missing(model, unit, findings.is_empty() && group.is_none());
        let ahead =
            class.into_iter().chain(group).chain(queues::follow(model, unit, queue).findings);
        findings.extend(ahead.map(|finding| {
            if is_bypassed { finding.outlook(Outlook::Incidental) } else { finding }
        }));
    }
    findings
}

/// Why Kueue would leave a job alone.
pub fn left_alone<'a>(
    model: &Explainer<'a>,
    unit: &Unit<'a>,
    is_label_explained: bool,
) -> Vec<Finding<'a>> {
    let label = if is_label_explained { None } else { label_missing(model, unit) };
    [namespace_unmanaged(model, unit), framework_disabled(model, unit), label]
        .into_iter()
        .flatten()
        .collect()
}

/// Either may have changed since the Workload was made, and Kueue 0.14 queues a Job that names
/// a queue in any namespace.
pub fn despite_workload<'a>(
    model: &Explainer<'a>,
    unit: &Unit<'a>,
    workloads: &[&Workload],
) -> Vec<Finding<'a>> {
    let is_untouched = workloads.iter().all(|workload| workload.status.conditions.is_empty());
    let namespace = namespace_unmanaged(model, unit).map(|finding| {
        if is_untouched {
            finding
        } else {
            finding.note(Note::HasWorkloadAnyway).outlook(Outlook::Incidental)
        }
    });
    let framework = unit.id.framework().and_then(|_| framework_disabled(model, unit));
    let framework = framework
        .map(|finding| if unit.is_held() { finding } else { finding.outlook(Outlook::Incidental) });
    namespace.into_iter().chain(framework).collect()
}

fn namespace_unmanaged<'a>(model: &Explainer<'a>, unit: &Unit<'a>) -> Option<Finding<'a>> {
    let (snapshot, name) = (model.snapshot, unit.id.namespace);
    snapshot.manages(name).filter(|is_managed| !is_managed)?;
    let (object, namespace) = (namespace_object(name), snapshot.namespaces.named(name).found());
    let (cause, step) = match snapshot.plain_kueue() {
        Some(kueue) => {
            let config = kueue.config.as_ref().ok()?;
            let wanted = config.file.settings.managed_jobs_namespace_selector.as_ref();
            let changes = wanted
                .zip(namespace)
                .and_then(|(wanted, has)| labels_to_match(wanted, name, &has.metadata.labels));
            let step =
                changes.map(|labels| Step::Patch(object, json!({"metadata": {"labels": labels}})));
            (Cause::NamespaceNotInSelector(config.selector.to_string()), step)
        }
        None => {
            let has_old_label = namespace?.metadata.label(OLD_MANAGED_LABEL).is_some();
            (
                Cause::NamespaceNotLabelled { has_old_label },
                Some(Step::Label { object, key: MANAGED_LABEL, value: "true" }),
            )
        }
    };
    let finding = Finding::new(Reason::NamespaceNotManaged, cause).about(object);
    Some(match step {
        Some(step) => {
            finding.fix(Advice::Administrator(Task::OptInNamespace), then_touch(unit, step))
        }
        None => finding
            .fix(Advice::UseOtherNamespace, [Step::List { kind: "LocalQueue", namespace: None }]),
    })
}

/// Kueue looks again at a job that has no Workload only when it changes, or after a long backoff.
fn then_touch<'a>(unit: &Unit<'a>, step: Step<'a>) -> impl Iterator<Item = Step<'a>> {
    let is_forgotten = unit.workloads.is_empty() && unit.job.is_some_and(|job| job.suspended);
    [step].into_iter().chain(Step::touch(unit.id).into_iter().filter(move |_| is_forgotten))
}

fn label_missing<'a>(model: &Explainer<'a>, unit: &Unit<'a>) -> Option<Finding<'a>> {
    let (job, namespace) = (unit.job.filter(|job| job.queue().is_none())?, unit.id.namespace);
    let named_by = unit.maker.and_then(|maker| Some((maker.id(), maker.queue_label()?)));
    let cause = Cause::QueueLabelMissing { object: unit.id, named_by };
    let finding = Finding::new(Reason::QueueLabelMissing, cause).about(namespace_object(namespace));
    let queues = &model.snapshot.local_queues;
    let default = queues.get(namespace, CATCH_ALL_QUEUE).found().map(|_| CATCH_ALL_QUEUE);
    let first = queues.within(namespace).next().map(|(name, _)| name);
    let Some(queue) = named_by.map(|(_, queue)| queue).or(default).or(first) else {
        return Some(finding.fix(Advice::FindQueue, [Step::list("LocalQueue", namespace)]));
    };
    let label = Step::Label {
        object: unit.notebook().map_or(unit.id, Object::id),
        key: QUEUE_NAME_LABEL,
        value: queue,
    };
    // Kueue refuses the label while it runs.
    let runs =
        if unit.id.is_replicated() { job.status.ready_replicas > 0 } else { !unit.is_held() };
    let suspend = (runs && unit.id.framework() == Some(Framework::BatchJob))
        .then(|| Step::Patch(unit.id, json!({"spec": {"suspend": true}})));
    let advice = if runs { Advice::StopThenPutInQueue(queue) } else { Advice::PutInQueue(queue) };
    Some(finding.fix(advice, suspend.into_iter().chain([label])))
}

/// Kueue makes one Workload for a pod group, once all of its pods exist and agree on their number.
pub fn pod_group<'a>(
    pod: &'a Object,
    neighbours: impl Iterator<Item = &'a Object>,
) -> Option<Finding<'a>> {
    let group = pod.metadata.label(POD_GROUP_LABEL).filter(|_| pod.id().is("", "Pod"))?;
    let stated = |pod: &'a Object| {
        (pod.id(), pod.metadata.annotation(POD_GROUP_SIZE_ANNOTATION).unwrap_or_default())
    };
    let is_member = |other: &&Object| {
        other.id().is("", "Pod") && other.metadata.label(POD_GROUP_LABEL) == Some(group)
    };
    let (own, members): (_, Vec<_>) =
        (stated(pod), neighbours.filter(is_member).map(stated).collect());
    let finding = match members.iter().find(|(_, size)| *size != own.1) {
        Some(&other) => Finding::new(
            Reason::InvalidRequest,
            Cause::PodGroupDisagrees { group, sizes: [own, other] },
        ),
        None => {
            let size = own.1.parse().ok().filter(|size| members.len() < *size)?;
            Finding::new(
                Reason::InvalidRequest,
                Cause::PodGroupShort { group, present: members.len(), size },
            )
            .outlook(Outlook::MayHelp)
        }
    };
    Some(finding.fix(Advice::CompletePodGroup, []))
}

pub fn priority_class_missing<'a>(
    model: &Explainer<'a>,
    unit: &Unit<'a>,
    is_sole_suspect: bool,
) -> Option<Finding<'a>> {
    let (snapshot, job) = (model.snapshot, unit.job?);
    let label = job.metadata.label(PRIORITY_CLASS_LABEL);
    let (class, classes, api_version) = match label {
        Some(name) => (
            queue_object("WorkloadPriorityClass", name),
            &snapshot.workload_priorities,
            snapshot.queue_api_version(),
        ),
        None => {
            let name = job.pod_spec()?.priority_class_name.as_deref()?;
            let class =
                Id { namespace: "", group: "scheduling.k8s.io", kind: "PriorityClass", name };
            (class, &snapshot.pod_priorities, "scheduling.k8s.io/v1".to_owned())
        }
    };
    // Whoever may not list the classes can still see those that their own Workloads name.
    let in_use = || {
        snapshot
            .workloads
            .within(unit.id.namespace)
            .filter_map(|(_, workload)| workload.priority_class())
    };
    let is_certain = match classes.named(class.name) {
        Lookup::Absent => true,
        Lookup::Unknown if in_use().any(|used| used == class.name) => return None,
        Lookup::Unknown
            if is_sole_suspect && unit.is_held() && !snapshot.was_denied("Workload") =>
        {
            false
        }
        Lookup::Unknown | Lookup::Found(_) => return None,
    };
    let known: BTreeSet<_> = if classes.is_listed() {
        classes.within("").map(|(name, _)| name).collect()
    } else {
        in_use().collect()
    };
    let near = nearest(class.name, known.into_iter());
    let finding = Finding::new(
        Reason::PriorityClassMissing,
        Cause::PriorityClassMissing { class, is_certain },
    )
    .about(class)
    .note(near.map(Note::DidYouMean))
    .outlook(if is_certain { Outlook::WillNotHelp } else { Outlook::MayHelp });
    Some(match near {
        Some(value) if label.is_some() => {
            let object = unit.notebook().map_or(unit.id, Object::id);
            finding.fix(
                Advice::UsePriorityClass(value),
                [Step::Label { object, key: PRIORITY_CLASS_LABEL, value }],
            )
        }
        // Unlike the label, a pod template's class cannot be changed.
        Some(near) => finding.fix(Advice::Resubmit(Change::With(near)), []),
        None if is_certain => {
            let manifest = json!({"apiVersion": api_version, "kind": class.kind, "metadata": {"name": class.name}, "value": 0});
            finding
                .fix(Advice::Administrator(Task::Create), then_touch(unit, Step::Create(manifest)))
        }
        None => finding.fix(Advice::ChooseFromList, [Step::list(class.kind, "")]),
    })
}

/// For when no rule has anything to say.
pub fn unexplained<'a>(model: &Explainer<'a>, unit: &Unit<'a>) -> Finding<'a> {
    let cause = if model.snapshot.was_denied("Workload") {
        Cause::WorkloadsUnread
    } else {
        Cause::NoWorkload(unit.id)
    };
    let is_idle = unit.queue().is_none() && !unit.is_held();
    Finding::new(Reason::Unrecognized, cause)
        .outlook(if is_idle { Outlook::NotWaiting } else { Outlook::MayHelp })
        .fix(Advice::Look, [Step::Describe(unit.id)])
}
