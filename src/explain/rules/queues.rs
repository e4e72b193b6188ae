//! The way from a queue name to a ClusterQueue that can admit.

use kube::core::{Selector, SelectorExt};
use serde_json::json;

use super::{checks, mentions, nearest, notebook::profile_of, quote, teams};
use crate::{
    explain::{
        Explainer,
        finding::{Finding, Outlook, Reason},
        graph::Unit,
        kubectl::queue_object,
        snapshot::Lookup,
        wanted::Want,
    },
    k8s::{label_selector::labels_to_match, meta::Id, names::NAMESPACE_NAME_LABEL},
    kueue::{
        names::{PRIORITY_CLASS_LABEL, QUEUE_GROUP, QUEUE_NAME_LABEL},
        queues::{ClusterQueue, LocalQueue, StopPolicy, managed_namespaces},
        workload::Workload,
    },
    text::some_of,
};

#[derive(Default)]
pub struct Route<'a> {
    pub findings: Vec<Finding>,
    pub cluster_queue: Option<&'a ClusterQueue>,
}

pub fn follow<'a>(explainer: &Explainer<'a>, unit: &Unit<'a>, name: &str) -> Route<'a> {
    let (snapshot, namespace) = (explainer.snapshot, unit.id.namespace);
    let mut route = Route::default();
    let local = match snapshot.local_queues.get(namespace, name) {
        _ if name.is_empty() => {
            let message =
                format!("Its Workload names no queue: it lacks the label {QUEUE_NAME_LABEL}.");
            let finding =
                Finding::new(Reason::QueueLabelMissing, format!("Namespace {namespace}"), message);
            route.findings.push(match snapshot.local_queues.within(namespace).next() {
                Some((queue, _)) => {
                    finding.fix(format!("Put it in queue {queue}"), relabel(explainer, unit, queue))
                }
                None => finding,
            });
            return route;
        }
        Lookup::Found(local) => local,
        Lookup::Absent => {
            route.findings.push(local_queue_missing(explainer, unit, name));
            return route;
        }
        Lookup::Unknown => return route,
    };
    let local_id = Id { namespace, group: QUEUE_GROUP, kind: "LocalQueue", name };
    route.findings.extend(stopped(explainer, local_id, local.spec.stop_policy));
    let inactive = local.status.conditions.when_false("Active");
    match snapshot.cluster_queues.named(&local.spec.cluster_queue) {
        Lookup::Found(queue) => {
            route.cluster_queue = Some(queue);
            route.findings.extend(inactive_cluster_queue(explainer, queue));
            route.findings.extend(not_selected(explainer, queue, namespace));
        }
        Lookup::Unknown if inactive.is_none_or(|it| it.reason != "ClusterQueueDoesNotExist") => {}
        Lookup::Absent | Lookup::Unknown => {
            route.findings.push(cluster_queue_missing(explainer, local_id, local))
        }
    }
    route
}

pub fn local_queue_missing(explainer: &Explainer<'_>, unit: &Unit<'_>, name: &str) -> Finding {
    let (snapshot, namespace) = (explainer.snapshot, unit.id.namespace);
    let cause = format!("LocalQueue {namespace}/{name}");
    let message = format!("LocalQueue {name} does not exist in namespace {namespace}.");
    let mut finding = Finding::new(Reason::LocalQueueMissing, cause, message);
    let names = || snapshot.local_queues.within(namespace).map(|(name, _)| name);
    let near = nearest(name, names());
    let other = near.or_else(|| names().next());
    finding = finding.and(match (near, other) {
        (Some(near), _) => format!("Did you mean {near}?"),
        (None, Some(_)) => format!("The queues here include {}.", some_of(names().take(5), 5)),
        (None, None) => String::new(),
    });
    if let Some((_, profile)) = unit.notebook().and_then(profile_of) {
        finding = finding.and(format!("Check the queue in its HardwareProfile, {profile}, too."));
    }
    let ready = unit.job.filter(|_| unit.id.is_replicated()).map(|job| job.status.ready_replicas);
    finding = finding.and(match ready {
        Some(0) => {
            "No replica is ready, so its queue label may still be changed, though never removed."
        }
        Some(_) => {
            "Its queue label cannot be changed while a replica is ready, and can never be removed."
        }
        None => "",
    });
    if let Some(other) = other.filter(|_| ready.is_none_or(|ready| ready == 0)) {
        return finding.fix(format!("Move it to {other}"), relabel(explainer, unit, other));
    }
    if let Some(near) = near {
        return finding.fix(
            format!("Scale it to zero, then move it to {near}"),
            relabel(explainer, unit, near),
        );
    }
    let sibling = other.and_then(|other| snapshot.local_queues.get(namespace, other).found());
    let cluster_queue = sibling.map(|sibling| sibling.spec.cluster_queue.as_str()).or_else(|| {
        let mut queues = snapshot.cluster_queues.all().take(256);
        queues
            .find(|queue| not_selected(explainer, queue, namespace).is_none())
            .map(ClusterQueue::name)
    });
    match cluster_queue {
        Some(cluster_queue) => finding.fix(
            format!("An administrator can create it, on ClusterQueue {cluster_queue}"),
            create_local_queue(explainer, namespace, name, cluster_queue),
        ),
        None if snapshot.managed_stack().is_some() && name == "default" => finding.fix(
            "An administrator can have the default queues created",
            explainer.kubectl.set_in_stack(json!({"autoCreateQueues": true})),
        ),
        None => finding.fix(
            "Find a queue to name",
            explainer.kubectl.run(&["get", "localqueues", "-n", namespace]),
        ),
    }
}

fn relabel(explainer: &Explainer<'_>, unit: &Unit<'_>, queue: &str) -> String {
    let in_template =
        unit.job.is_some_and(|job| job.queue_label().is_none() && job.queue().is_some());
    if let Some(notebook) = unit.notebook() {
        explainer.kubectl.label(notebook.id(), QUEUE_NAME_LABEL, queue)
    } else if unit.id.is(QUEUE_GROUP, "Workload") {
        explainer.kubectl.patch(unit.id, &json!({"spec": {"queueName": queue}}))
    } else if unit.id.is("batch", "CronJob") {
        let metadata = json!({"labels": {QUEUE_NAME_LABEL: queue}});
        explainer.kubectl.patch(unit.id, &json!({"spec": {"jobTemplate": {"metadata": metadata}}}))
    } else if in_template {
        let metadata = json!({"labels": {QUEUE_NAME_LABEL: queue}});
        explainer.kubectl.patch(unit.id, &json!({"spec": {"template": {"metadata": metadata}}}))
    } else {
        explainer.kubectl.label(unit.id, QUEUE_NAME_LABEL, queue)
    }
}

fn create_local_queue(
    explainer: &Explainer<'_>,
    namespace: &str,
    name: &str,
    cluster_queue: &str,
) -> String {
    explainer.kubectl.create(&json!({
        "apiVersion": explainer.snapshot.queue_api_version(), "kind": "LocalQueue",
        "metadata": {"namespace": namespace, "name": name}, "spec": {"clusterQueue": cluster_queue},
    }))
}

fn cluster_queue_missing(explainer: &Explainer<'_>, id: Id<'_>, local: &LocalQueue) -> Finding {
    let name = &local.spec.cluster_queue;
    let message =
        format!("LocalQueue {} points to ClusterQueue {name}, which does not exist.", id.name);
    let finding =
        Finding::new(Reason::ClusterQueueMissing, format!("ClusterQueue {name}"), message);
    match nearest(name, explainer.snapshot.cluster_queues.all().map(ClusterQueue::name)) {
        Some(near) => {
            let delete = explainer.kubectl.on("delete", id, &[]);
            let create = create_local_queue(explainer, id.namespace, id.name, near);
            finding.and(format!("Did you mean {near}?")).fix(
                "A LocalQueue cannot be repointed. An administrator can recreate it",
                format!("{delete} && {create}"),
            )
        }
        None => finding.fix(
            "An administrator must create it, or recreate the LocalQueue on one of these",
            explainer.kubectl.run(&["get", "clusterqueues"]),
        ),
    }
}

pub fn stopped(explainer: &Explainer<'_>, id: Id<'_>, policy: StopPolicy) -> Option<Finding> {
    let effect = match policy {
        StopPolicy::None => return None,
        StopPolicy::Hold => "(Hold): it admits nothing new",
        StopPolicy::HoldAndDrain => {
            "(HoldAndDrain): it admits nothing, and evicts what it had admitted"
        }
    };
    let cause =
        format!("{} {}", id.kind, [id.namespace, id.name].join("/").trim_start_matches('/'));
    let message = format!("{} {} is stopped {effect}.", id.kind, id.name);
    let resume = explainer.kubectl.patch(id, &json!({"spec": {"stopPolicy": "None"}}));
    Some(
        Finding::new(Reason::QueueStopped, cause, message)
            .fix("An administrator can resume it", resume),
    )
}

/// Whether a ClusterQueue is active.
pub fn admits<'a>(explainer: &Explainer<'a>, queue: &'a ClusterQueue) -> bool {
    inactive_cluster_queue(explainer, queue).is_empty()
}

fn inactive_cluster_queue<'a>(explainer: &Explainer<'a>, queue: &'a ClusterQueue) -> Vec<Finding> {
    let (id, cause) =
        (queue_object("ClusterQueue", queue.name()), format!("ClusterQueue {}", queue.name()));
    let look = |finding: Finding| {
        finding.fix("An administrator can look at it", explainer.kubectl.describe(id))
    };
    let inactive = queue.status.conditions.when_false("Active");
    let said = inactive.map_or("", |inactive| &inactive.message);
    let mut findings = Vec::from_iter(stopped(explainer, id, queue.spec.stop_policy));
    if queue.metadata.deletion_timestamp.is_some() {
        let message = format!("{cause} is being deleted, and admits nothing new.");
        findings.push(look(Finding::new(Reason::ClusterQueueMissing, &cause, message)));
    }
    let missing = queue.flavors().filter(|name| match explainer.snapshot.flavors.named(name) {
        Lookup::Unknown => said.contains("ResourceFlavor") && mentions(said, name),
        known => known.is_absent(),
    });
    findings.extend(missing.map(|name| flavor_missing(explainer, queue, name)));
    findings.extend(checks::unusable(explainer, queue, said));
    findings.extend(
        explainer.ledger.cohort_loop(queue.name()).map(|it| cohort_loop(explainer, queue, it)),
    );
    // Kueue has yet to notice a repair if it complains of something that we can see is right.
    let ours = ["Stopped", "FlavorNotFound"];
    if findings.is_empty() && inactive.is_some_and(|it| !ours.contains(&it.reason.as_str())) {
        let finding = Finding::new(Reason::Unrecognized, &cause, format!("{cause} is inactive."));
        findings.push(look(finding.and(quote("Kueue", said))));
    }
    findings
}

fn cohort_loop(explainer: &Explainer<'_>, queue: &ClusterQueue, cohorts: &[&str]) -> Finding {
    let (names, last) = (some_of(cohorts, 8), cohorts.last().copied().unwrap_or_default());
    let message = format!(
        "The parents of cohorts {names} form a loop, so ClusterQueue {} and every other queue under them admits nothing.",
        queue.name()
    );
    let field = if explainer.snapshot.old_queue_api { "parent" } else { "parentName" };
    let patch = json!({"spec": {field: null, "parentName": null}});
    Finding::new(Reason::CohortLoop, format!("Cohort {last}"), message).fix(
        format!("An administrator can break the loop, for instance by making {last} the top"),
        explainer.kubectl.patch(queue_object("Cohort", last), &patch),
    )
}

/// Whether the queue's selector is known to leave the namespace out.
pub fn excludes(explainer: &Explainer<'_>, queue: &ClusterQueue, namespace: &str) -> bool {
    explainer.wanted.add(Want::AllNamespaces);
    not_selected(explainer, queue, namespace).is_some()
}

/// The line that Kueue tries. It sets aside a Workload from a namespace that the queue does not select.
pub fn line<'a>(
    explainer: &Explainer<'a>,
    queue: &ClusterQueue,
) -> impl Iterator<Item = &'a Workload> + Clone {
    let line = explainer.lines.of(queue.name()).iter().copied();
    line.filter(move |it| !excludes(explainer, queue, &it.metadata.namespace))
}

fn flavor_missing(explainer: &Explainer<'_>, queue: &ClusterQueue, name: &str) -> Finding {
    let message = format!(
        "ClusterQueue {} names ResourceFlavor {name}, which does not exist. Until it does, the queue admits nothing, in any flavor.",
        queue.name()
    );
    let near = nearest(name, explainer.snapshot.flavors.within("").map(|(name, _)| name));
    let flavor = json!({
        "apiVersion": explainer.snapshot.queue_api_version(), "kind": "ResourceFlavor", "metadata": {"name": name},
    });
    let finding = Finding::new(Reason::FlavorMissing, format!("ResourceFlavor {name}"), message);
    // A flavor that the queue lists as well, such as h100 beside a100, is not what was meant.
    match near.filter(|near| {
        queue.flavors().all(|listed| listed != *near) && !explainer.snapshot.keeps_quota_of(queue)
    }) {
        Some(near) => finding.and(format!("There is one named {near}.")).fix(
            "An administrator can correct the name, or else create the flavor",
            explainer.kubectl.on("edit", queue_object("ClusterQueue", queue.name()), &[]),
        ),
        None => finding.fix(
            "An administrator can create it; add nodeLabels to tie it to nodes",
            explainer.kubectl.create(&flavor),
        ),
    }
}

fn not_selected(
    explainer: &Explainer<'_>,
    queue: &ClusterQueue,
    namespace: &str,
) -> Option<Finding> {
    let id = queue_object("ClusterQueue", queue.name());
    let cause = format!("ClusterQueue {}", queue.name());
    let refused = |why: &str| {
        let message = format!("{cause} does not admit from namespace {namespace}: {why}.");
        Finding::new(
            Reason::NamespaceNotSelected,
            format!("{cause}, Namespace {namespace}"),
            message,
        )
    };
    let Some(wanted) = &queue.spec.namespace_selector else {
        let patch = json!({"spec": {"namespaceSelector": managed_namespaces()}});
        let finding = refused("it has no namespaceSelector, and so selects nothing");
        return Some(finding.fix(
            "An administrator can open it to managed namespaces",
            explainer.kubectl.patch(id, &patch),
        ));
    };
    let mut labels =
        explainer.snapshot.namespaces.named(namespace).found()?.metadata.labels.clone();
    // The server sets it, but a manifest need not have it.
    labels.insert(NAMESPACE_NAME_LABEL.to_owned(), namespace.to_owned());
    let selector = Selector::try_from(wanted.clone()).ok().filter(|it| !it.matches(&labels))?;
    let finding = refused(&format!("its namespaceSelector is {selector}"));
    if let Some(sharing) =
        explainer.snapshot.sharing().filter(|_| explainer.snapshot.keeps_quota_of(queue))
    {
        let (key, id) = (
            sharing.namespace_label(),
            Id { namespace: "", group: "", kind: "Namespace", name: namespace },
        );
        let own =
            labels.get(key).filter(|name| sharing.teams.iter().any(|team| team.name == **name));
        if let Some(own) = own.filter(|own| *own != queue.name()) {
            let list = explainer.kubectl.run(&["get", "localqueues", "-n", namespace]);
            return Some(
                finding
                    .and(format!("The namespace belongs to team {own}."))
                    .fix(format!("Name a LocalQueue that points to {own}"), list),
            );
        } else if own.is_none() && teams::team(explainer, queue).is_some() {
            return Some(finding.fix(
                "If it belongs to that team, an administrator can label it",
                explainer.kubectl.label(id, key, queue.name()),
            ));
        }
    }

    let Some(changes) = labels_to_match(wanted, namespace, &labels) else {
        return Some(finding.fix(
            "An administrator can widen the selector",
            explainer.kubectl.on("edit", id, &[]),
        ));
    };
    let id = Id { namespace: "", group: "", kind: "Namespace", name: namespace };
    let patch = explainer.kubectl.patch(id, &json!({"metadata": {"labels": changes}}));
    Some(
        finding.fix("If it belongs in this queue, an administrator can label the namespace", patch),
    )
}

/// A pod that was made before its Deployment or StatefulSet changed queue.
pub fn stale<'a>(explainer: &Explainer<'a>, unit: &Unit<'a>, workload: &'a Workload) -> Finding {
    let (old, new) = (&workload.spec.queue_name, unit.queue().unwrap_or_default());
    let owner = |kind| explainer.graph.owners_of(workload).find(|node| node.id.kind == kind);
    let pod = owner("Pod").map(|pod| pod.id).or_else(|| Some(unit.pods.first()?.id()));
    let what = pod.unwrap_or(workload.id());
    let message = format!("{} now names queue {new}, but {what} is still gated on {old}.", unit.id);
    let finding = Finding::new(
        Reason::StaleQueueName,
        format!("LocalQueue {}/{old}", unit.id.namespace),
        message,
    );
    let Some(set) = owner("ReplicaSet") else {
        return finding
            .fix("Have it recreated in the new queue", explainer.kubectl.on("delete", what, &[]));
    };
    let finding =
        finding.and("The rollout removes it once a new pod is ready.").outlook(Outlook::Unsure);
    match set.object.is_some_and(|set| {
        set.status.ready_replicas == 0 && set.metadata.label(QUEUE_NAME_LABEL) != Some(new)
    }) {
        // Its ReplicaSet would only replace a deleted pod, on the same old queue.
        true => finding
            .fix("Remove the old ReplicaSet now", explainer.kubectl.on("delete", set.id, &[])),
        false => finding.fix("Follow the rollout", explainer.kubectl.describe(unit.id)),
    }
}

/// A Workload keeps the priority that it was made with, unless Kueue follows its job's label.
pub fn stale_priority(
    explainer: &Explainer<'_>,
    unit: &Unit<'_>,
    workload: &Workload,
) -> Option<Finding> {
    let wanted = unit
        .job
        .filter(|_| unit.id.is("apps", "StatefulSet"))?
        .metadata
        .label(PRIORITY_CLASS_LABEL)?;
    let had = workload.priority_class();
    (had != Some(wanted)).then(|| {
        let message = format!(
            "{} now names priority class {wanted}, but its Workload keeps priority {}{}: Kueue does not pass the change on.",
            unit.id, workload.spec.priority, had.map(|name| format!(", from {name}")).unwrap_or_default()
        );
        Finding::new(Reason::StalePriority, "a StatefulSet's priority", message)
            .outlook(Outlook::Aside)
            .fix("Have a new Workload made, which recreates its pods", explainer.kubectl.on("delete", workload.id(), &[]))
    })
}
