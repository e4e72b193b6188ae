//! The way from a queue name to a ClusterQueue that can admit.

use kube::core::Selector;
use serde_json::json;

use super::{
    cause::{Cause, Note, Speaker},
    checks,
    finding::{Finding, Reason},
    fix::{Advice, Step, Task, cluster_queue, local_queue, namespace_object, queue_object},
    nearest,
    notebook::profile_of,
    teams,
};
use crate::{
    explain::{
        Explainer,
        few::Few,
        forecast::{Outlook, complaint::mentions},
        graph::Unit,
        snapshot::Lookup,
    },
    k8s::{label_selector::labels_to_match, meta::Id},
    kueue::{
        names::{CATCH_ALL_QUEUE, PRIORITY_CLASS_LABEL, QUEUE_GROUP, QUEUE_NAME_LABEL},
        queues::{ClusterQueue, StopPolicy, managed_namespaces},
        workload::Workload,
    },
};

#[derive(Default)]
pub struct Route<'a> {
    pub findings: Vec<Finding<'a>>,
    pub cluster_queue: Option<&'a ClusterQueue>,
}

pub fn follow<'a>(model: &Explainer<'a>, unit: &Unit<'a>, name: &'a str) -> Route<'a> {
    let (snapshot, namespace) = (model.snapshot, unit.id.namespace);
    let only = |finding| Route { findings: vec![finding], cluster_queue: None };
    let local = match snapshot.local_queues.get(namespace, name) {
        _ if name.is_empty() => {
            let finding = Finding::new(
                Reason::QueueLabelMissing,
                Cause::QueueLabelMissing { object: unit.id, named_by: None },
            );
            return only(match snapshot.local_queues.within(namespace).next() {
                Some((queue, _)) => finding.fix(Advice::PutInQueue(queue), [relabel(unit, queue)]),
                None => finding,
            });
        }
        Lookup::Found(local) => local,
        Lookup::Absent => return only(local_queue_missing(model, unit, name)),
        Lookup::Unknown => return Route::default(),
    };
    let (id, mut route) = (local_queue(namespace, name), Route::default());
    route.findings.extend(if_stopped(id, local.spec.stop_policy));
    let inactive = local.status.conditions.when_false("Active");
    match snapshot.cluster_queues.named(&local.spec.cluster_queue) {
        Lookup::Found(queue) => {
            route.cluster_queue = Some(queue);
            route.findings.extend(inactive_cluster_queue(model, queue));
            route.findings.extend(
                model.excludes(queue, namespace).then(|| not_selected(model, queue, namespace)),
            );
        }
        Lookup::Unknown
            if inactive.is_none_or(|inactive| inactive.reason != "ClusterQueueDoesNotExist") => {}
        Lookup::Absent | Lookup::Unknown => {
            route.findings.push(cluster_queue_missing(model, id, &local.spec.cluster_queue))
        }
    }
    route
}

pub fn local_queue_missing<'a>(
    model: &Explainer<'a>,
    unit: &Unit<'a>,
    name: &'a str,
) -> Finding<'a> {
    let (snapshot, id) = (model.snapshot, local_queue(unit.id.namespace, name));
    let siblings = || snapshot.local_queues.within(id.namespace);
    let (near, first) = (nearest(name, siblings().map(|(name, _)| name)), siblings().next());
    let here =
        first.map(|_| Note::LocalQueuesHere(Few::of(siblings().map(|(name, _)| name).take(5), 5)));
    let has_ready_replicas =
        unit.job.filter(|_| unit.id.is_replicated()).map(|job| job.status.ready_replicas > 0);
    let finding = Finding::new(Reason::LocalQueueMissing, Cause::LocalQueueMissing(id))
        .about(id)
        .note(near.map(Note::DidYouMean).or(here))
        .note(
            unit.notebook()
                .and_then(profile_of)
                .map(|(_, profile)| Note::QueueIsInProfile(profile)),
        )
        .note(
            has_ready_replicas
                .map(|has_ready_replicas| Note::QueueLabelIsFixed { has_ready_replicas }),
        );
    if let Some(other) =
        near.or(first.map(|(name, _)| name)).filter(|_| has_ready_replicas != Some(true))
    {
        return finding.fix(Advice::PutInQueue(other), [relabel(unit, other)]);
    } else if let Some(near) = near {
        return finding.fix(Advice::StopThenPutInQueue(near), [relabel(unit, near)]);
    }
    let open = || {
        snapshot.cluster_queues.all().take(256).find(|queue| !model.excludes(queue, id.namespace))
    };
    match first
        .map(|(_, sibling)| sibling.spec.cluster_queue.as_str())
        .or_else(|| open().map(ClusterQueue::name))
    {
        Some(queue) => {
            finding.fix(Advice::Administrator(Task::Create), [create_local_queue(model, id, queue)])
        }
        None if snapshot.managed_stack().is_some() && name == CATCH_ALL_QUEUE => finding.fix(
            Advice::Administrator(Task::CreateDefaultQueues),
            [Step::set_in_stack(json!({"autoCreateQueues": true}))],
        ),
        None => finding.fix(Advice::FindQueue, [Step::list("LocalQueue", id.namespace)]),
    }
}

fn relabel<'a>(unit: &Unit<'a>, queue: &'a str) -> Step<'a> {
    let is_in_template =
        unit.job.is_some_and(|job| job.queue_label().is_none() && job.queue().is_some());
    let template = json!({"metadata": {"labels": {QUEUE_NAME_LABEL: queue}}});
    if let Some(notebook) = unit.notebook() {
        Step::Label { object: notebook.id(), key: QUEUE_NAME_LABEL, value: queue }
    } else if unit.id.is(QUEUE_GROUP, "Workload") {
        Step::Patch(unit.id, json!({"spec": {"queueName": queue}}))
    } else if unit.id.is("batch", "CronJob") {
        Step::Patch(unit.id, json!({"spec": {"jobTemplate": template}}))
    } else if is_in_template {
        Step::Patch(unit.id, json!({"spec": {"template": template}}))
    } else {
        Step::Label { object: unit.id, key: QUEUE_NAME_LABEL, value: queue }
    }
}

fn create_local_queue<'a>(model: &Explainer<'_>, id: Id<'_>, queue: &str) -> Step<'a> {
    Step::Create(json!({
        "apiVersion": model.snapshot.queue_api_version(), "kind": "LocalQueue",
        "metadata": {"namespace": id.namespace, "name": id.name}, "spec": {"clusterQueue": queue},
    }))
}

fn cluster_queue_missing<'a>(model: &Explainer<'a>, local: Id<'a>, queue: &'a str) -> Finding<'a> {
    let cause = Cause::ClusterQueueMissing { local: local.name, queue };
    let near = nearest(queue, model.snapshot.cluster_queues.all().map(ClusterQueue::name));
    let steps = match near {
        Some(near) => vec![Step::Delete(local), create_local_queue(model, local, near)],
        None => vec![Step::list("ClusterQueue", "")],
    };
    let finding = Finding::new(Reason::ClusterQueueMissing, cause).about(cluster_queue(queue));
    finding
        .note(near.map(Note::DidYouMean))
        .fix(Advice::Administrator(Task::RecreateLocalQueue), steps)
}

fn if_stopped(object: Id<'_>, policy: StopPolicy) -> Option<Finding<'_>> {
    (policy != StopPolicy::None).then(|| stopped(object, policy))
}

pub fn stopped(object: Id<'_>, policy: StopPolicy) -> Finding<'_> {
    Finding::new(
        Reason::QueueStopped,
        Cause::QueueStopped { object, drains: policy == StopPolicy::HoldAndDrain },
    )
    .about(object)
    .fix(
        Advice::Administrator(Task::Resume),
        [Step::Patch(object, json!({"spec": {"stopPolicy": "None"}}))],
    )
}

fn inactive_cluster_queue<'a>(model: &Explainer<'a>, queue: &'a ClusterQueue) -> Vec<Finding<'a>> {
    let (name, id) = (queue.name(), cluster_queue(queue.name()));
    let look = |reason, cause| {
        Finding::new(reason, cause)
            .about(id)
            .fix(Advice::Administrator(Task::Look), [Step::Describe(id)])
    };
    let inactive = queue.status.conditions.when_false("Active");
    let said = inactive.map_or("", |inactive| &inactive.message);
    let mut findings = Vec::from_iter(if_stopped(id, queue.spec.stop_policy));
    if queue.metadata.deletion_timestamp.is_some() {
        findings.push(look(Reason::ClusterQueueMissing, Cause::QueueBeingDeleted { queue: name }));
    }
    let missing = queue.flavors().filter(|flavor| match model.snapshot.flavors.named(flavor) {
        Lookup::Unknown => said.contains("ResourceFlavor") && mentions(said, flavor),
        known => known.is_absent(),
    });
    findings.extend(missing.map(|flavor| flavor_missing(model, queue, flavor)));
    findings.extend(checks::unusable(model, queue, said));
    if let Some(cohorts @ [.., last]) = model.quota.cohort_loop(model.quota.member(name)) {
        let field = if model.snapshot.old_queue_api { "parent" } else { "parentName" };
        let (top, patch) =
            (queue_object("Cohort", last), json!({"spec": {field: null, "parentName": null}}));
        let finding = Finding::new(
            Reason::CohortLoop,
            Cause::CohortLoop { queue: name, cohorts: Few::of(cohorts.iter().copied(), 8) },
        );
        findings.push(
            finding
                .about(top)
                .fix(Advice::Administrator(Task::BreakLoop), [Step::Patch(top, patch)]),
        );
    }
    // Kueue has yet to notice a repair if it complains of something that we can see is right.
    if findings.is_empty()
        && inactive
            .is_some_and(|inactive| !["Stopped", "FlavorNotFound"].contains(&&*inactive.reason))
    {
        findings.push(
            look(Reason::Unrecognized, Cause::QueueInactive { queue: name })
                .quote(Speaker::Kueue, said),
        );
    }
    findings
}

fn flavor_missing<'a>(
    model: &Explainer<'a>,
    queue: &'a ClusterQueue,
    flavor: &'a str,
) -> Finding<'a> {
    let snapshot = model.snapshot;
    let finding =
        Finding::new(Reason::FlavorMissing, Cause::FlavorMissing { queue: queue.name(), flavor });
    let finding = finding.about(queue_object("ResourceFlavor", flavor));
    // A flavor that the queue lists as well, such as h100 beside a100, is not what was meant.
    let near = nearest(flavor, snapshot.flavors.within("").map(|(name, _)| name));
    match near.filter(|near| {
        queue.flavors().all(|listed| listed != *near) && !snapshot.keeps_quota_of(queue)
    }) {
        Some(near) => finding
            .note(Note::DidYouMean(near))
            .fix(Advice::Administrator(Task::EditQueue), [Step::Edit(cluster_queue(queue.name()))]),
        None => {
            let manifest = json!({"apiVersion": snapshot.queue_api_version(), "kind": "ResourceFlavor", "metadata": {"name": flavor}});
            finding.fix(Advice::Administrator(Task::Create), [Step::Create(manifest)])
        }
    }
}

fn not_selected<'a>(
    model: &Explainer<'a>,
    queue: &'a ClusterQueue,
    namespace: &'a str,
) -> Finding<'a> {
    let (id, wanted) = (cluster_queue(queue.name()), queue.spec.namespace_selector.as_ref());
    let selector = wanted
        .and_then(|wanted| Selector::try_from(wanted.clone()).ok())
        .map(|selector| selector.to_string());
    let finding = Finding::new(
        Reason::NamespaceNotSelected,
        Cause::NamespaceNotSelected { queue: queue.name(), namespace, selector },
    )
    .about(id);
    let (edit, label) =
        (Advice::Administrator(Task::EditQueue), Advice::Administrator(Task::LabelNamespace));
    let Some((wanted, labels)) = wanted.zip(model.namespace_labels(namespace)) else {
        return finding.fix(
            edit,
            [Step::Patch(id, json!({"spec": {"namespaceSelector": managed_namespaces()}}))],
        );
    };
    if let Some(sharing) = model.snapshot.sharing().filter(|_| model.snapshot.keeps_quota_of(queue))
    {
        let key = sharing.namespace_label();
        match sharing.teams.iter().find(|team| labels.get(key) == Some(&team.name)) {
            Some(own) if own.name != queue.name() => {
                let finding = finding.note(Note::NamespaceIsOfTeam(&own.name));
                return finding.fix(
                    Advice::FindQueueOfTeam(&own.name),
                    [Step::list("LocalQueue", namespace)],
                );
            }
            None if teams::team(model, queue).is_some() => {
                return finding.fix(
                    label,
                    [Step::Label { object: namespace_object(namespace), key, value: queue.name() }],
                );
            }
            Some(_) | None => {}
        }
    }
    match labels_to_match(wanted, namespace, &labels) {
        Some(changes) => finding.fix(
            label,
            [Step::Patch(namespace_object(namespace), json!({"metadata": {"labels": changes}}))],
        ),
        None => finding.fix(edit, [Step::Edit(id)]),
    }
}

/// A pod that was made before its Deployment or StatefulSet changed queue.
pub fn stale<'a>(model: &Explainer<'a>, unit: &Unit<'a>, workload: &'a Workload) -> Finding<'a> {
    let (old, new) = (workload.spec.queue_name.as_str(), unit.queue().unwrap_or_default());
    let owner = |kind| model.graph.owners_of(workload).find(|node| node.id.kind == kind);
    let pod = owner("Pod")
        .map(|pod| pod.id)
        .or_else(|| Some(unit.pods.first()?.id()))
        .unwrap_or(workload.id());
    let cause = Cause::PodInOldQueue { owner: unit.id, pod, old, new };
    let finding =
        Finding::new(Reason::StaleQueueName, cause).about(local_queue(unit.id.namespace, old));
    let Some(set) = owner("ReplicaSet") else {
        return finding.fix(Advice::RecreatePod, [Step::Delete(pod)]);
    };
    let finding = finding.note(Note::RolloutRemovesIt).outlook(Outlook::MayHelp);
    // Its ReplicaSet would only replace a deleted pod, on the same old queue.
    if set
        .object
        .is_some_and(|set| set.status.ready_replicas == 0 && set.queue_label() != Some(new))
    {
        finding.fix(Advice::RemoveOldReplicaSet, [Step::Delete(set.id)])
    } else {
        finding.fix(Advice::Look, [Step::Describe(unit.id)])
    }
}

/// A StatefulSet's Workload keeps the priority that it was made with.
pub fn stale_priority<'a>(unit: &Unit<'a>, workload: &'a Workload) -> Option<Finding<'a>> {
    let class = unit
        .job
        .filter(|_| unit.id.is("apps", "StatefulSet"))?
        .metadata
        .label(PRIORITY_CLASS_LABEL)?;
    (workload.priority_class() != Some(class)).then(|| {
        Finding::new(
            Reason::StalePriority,
            Cause::StalePriority { owner: unit.id, class, priority: workload.spec.priority },
        )
        .outlook(Outlook::Incidental)
        .fix(Advice::ReplaceWorkload { deletes_pods: true }, [Step::Delete(workload.id())])
    })
}
