//! Pods that the API server will not create, or that cannot have their volumes.

use super::{mentions, pods_refused, quote, resource_quotas};
use crate::{
    explain::{
        Explainer,
        demand::limit_defaults,
        events::{FAILED_CREATE, FAILED_CREATE_POD, FAILED_MOUNT},
        finding::{Finding, Outlook, Reason},
        graph::Unit,
        snapshot::Lookup,
        wanted::Want,
    },
    k8s::{meta::Id, pod::PodSpec, pod_security, quantity::Quantity},
    kueue::{job::Object, workload::Workload},
};

fn missing(explainer: &Explainer<'_>, namespace: &str, kind: &str, name: &str) -> Finding {
    let message =
        format!("Its pods need {kind} {name}, which does not exist in namespace {namespace}.");
    let list =
        explainer.kubectl.run(&["get", &format!("{}s", kind.to_lowercase()), "-n", namespace]);
    Finding::new(Reason::PodsRefused, format!("{kind} {namespace}/{name}"), message)
        .fix("Create it, or resubmit with one of these", list)
}

/// What the namespace's objects will do to a Workload's pods, however long it waits.
pub fn foreseen(
    explainer: &Explainer<'_>,
    unit: &Unit<'_>,
    workload: &Workload,
) -> Option<Finding> {
    let (snapshot, namespace) = (explainer.snapshot, workload.metadata.namespace.as_str());
    let specs = || workload.spec.pod_sets.iter().map(|pod_set| &pod_set.template.spec);
    let mut claims = specs().flat_map(PodSpec::volume_claims);
    if let Some(claim) = claims.find(|name| snapshot.volume_claims.get(namespace, name).is_absent())
    {
        return Some(missing(explainer, namespace, "PersistentVolumeClaim", claim));
    }
    // A gated pod has already been created.
    if unit.pods.iter().any(|pod| pod.is_gated_by_kueue()) {
        return None;
    }
    specs()
        .find_map(|spec| uncreatable(explainer, namespace, spec))
        .or_else(|| resource_quotas::too_small(explainer, unit, workload))
}

/// What may refuse the pods of a Workload for which nothing is [`foreseen`].
pub fn doubt(explainer: &Explainer<'_>, unit: &Unit<'_>, workload: &Workload) -> Option<String> {
    let (snapshot, namespace) = (explainer.snapshot, workload.metadata.namespace.as_str());
    let specs = || workload.spec.pod_sets.iter().map(|pod_set| &pod_set.template.spec);
    let is_unknown =
        |name: &&str| matches!(snapshot.volume_claims.get(namespace, name), Lookup::Unknown);
    let unseen = specs().flat_map(PodSpec::volume_claims).find(is_unknown);
    if unseen.is_some() || specs().any(|spec| service_account(spec).is_some()) {
        explainer.wanted.add(Want::PodNeeds(namespace.to_owned()));
    }
    if let Some(name) = unseen {
        return Some(format!("Whether its PersistentVolumeClaim {name} exists could not be seen."));
    }
    let is_crowded = !unit.pods.iter().any(|pod| pod.is_gated_by_kueue())
        && resource_quotas::may_stay_full(explainer, unit, workload);
    is_crowded.then(|| "The namespace's ResourceQuota has too little left for it, and the pods that use it may not end.".to_owned())
}

/// The account that the pods name, unless it is the one that every namespace has.
fn service_account(spec: &PodSpec) -> Option<&str> {
    spec.service_account_name.as_deref().filter(|name| !["", "default"].contains(name))
}

fn uncreatable(explainer: &Explainer<'_>, namespace: &str, spec: &PodSpec) -> Option<Finding> {
    let (snapshot, defaults) = (explainer.snapshot, limit_defaults(explainer.snapshot, namespace));
    let id = |kind, name| Id { namespace, group: "", kind, name };
    if let Some(name) = service_account(spec)
        .filter(|name| snapshot.service_accounts.get(namespace, name).is_absent())
    {
        return Some(missing(explainer, namespace, "ServiceAccount", name));
    }
    if let Some(name) = spec
        .runtime_class_name
        .as_deref()
        .filter(|it| snapshot.runtime_classes.named(it).is_absent())
    {
        let message = format!("Its pods name RuntimeClass {name}, which does not exist.");
        let finding = Finding::new(Reason::PodsRefused, format!("RuntimeClass {name}"), message);
        return Some(finding.fix(
            "Resubmit it with one of these",
            explainer.kubectl.run(&["get", "runtimeclasses"]),
        ));
    }
    if let Some(enforcing) = snapshot.namespaces.named(namespace).found().map(|it| &it.metadata)
        && let Some(violation) = pod_security::violation(enforcing, spec)
    {
        let level = enforcing.label(pod_security::ENFORCE_LABEL).unwrap_or_default();
        let message = format!(
            "Namespace {namespace} enforces the PodSecurity level {level}, which refuses its pods: {violation}."
        );
        let finding =
            Finding::new(Reason::PodsRefused, format!("PodSecurity in {namespace}"), message);
        return Some(finding.advise(format!("Resubmit it with pods that meet {level}")));
    }
    let by_range = snapshot.limit_ranges.within(namespace).find_map(|(name, range)| {
        let message = format!(
            "LimitRange {name} refuses its pods: {}.",
            range.broken_ratio(spec, &defaults)?
        );
        Some(pods_refused(
            explainer,
            id("LimitRange", name),
            message,
            "Resubmit it within the range",
        ))
    });
    by_range.or_else(|| {
        let quotas = snapshot.resource_quotas.within(namespace);
        quotas.filter(|(_, it)| it.applies_to(spec) == Some(true)).find_map(|(name, quota)| {
            let key = quota.unstated(spec, &defaults)?;
            let message =
                format!("ResourceQuota {name} refuses its pods: every container must state {key}.");
            Some(pods_refused(
                explainer,
                id("ResourceQuota", name),
                message,
                "Resubmit it with that amount",
            ))
        })
    })
}

/// The last that a controller said of a pod that it could not create.
fn failure_to_create<'a>(explainer: &Explainer<'a>, unit: &Unit<'a>) -> Option<&'a str> {
    let controllers = || unit.job.into_iter().chain(unit.controllers.iter().copied());
    let condition = controllers().find_map(|it| it.status.conditions.when_true("ReplicaFailure"));
    let newest_pod = unit
        .pods
        .iter()
        .filter_map(|it| it.metadata.creation_timestamp.as_deref()?.get(..19))
        .max();
    let subjects = controllers()
        .map(|it| (it.id(), it.metadata.uid.as_str()))
        .chain([(unit.id, "")].into_iter().filter(|_| unit.job.is_none()));
    let events = subjects.flat_map(|(id, uid)| {
        [FAILED_CREATE, FAILED_CREATE_POD]
            .map(|reason| explainer.snapshot.events.latest(reason, id, uid))
    });
    let event =
        events.flatten().filter(|it| Some(it.time()) >= newest_pod).max_by_key(|it| it.time());
    condition.map(|it| it.message.as_str()).or(event.map(|it| it.message.as_str()))
}

/// The word after `marker`, without quotes.
fn word_after<'t>(text: &'t str, marker: &str) -> Option<&'t str> {
    let rest = text.split_once(marker)?.1.trim_start_matches('"');
    rest.split(['"', ',', ' ']).next().map(|word| word.trim_end_matches(':'))
}

/// For a job that has fewer pods than it should.
pub fn not_created<'a>(
    explainer: &Explainer<'a>,
    unit: &Unit<'a>,
    admitted: Option<&Workload>,
) -> Option<Finding> {
    let namespace = unit.id.namespace;
    let none_made = unit.pods.is_empty()
        && explainer.snapshot.pods.includes(namespace)
        && unit.job.is_some_and(|it| it.status.active_pods() == 0);
    let said = failure_to_create(explainer, unit);
    let by_objects = admitted
        .filter(|_| none_made || said.is_some())
        .and_then(|it| foreseen(explainer, unit, it));
    let Some(said) = said.filter(|_| by_objects.is_none()) else { return by_objects };
    if said.contains("serviceaccount") && said.contains("not found") {
        let name = word_after(said, "serviceaccount ")?;
        let exists = explainer.snapshot.service_accounts.get(namespace, name).found().is_some();
        return (!exists).then(|| missing(explainer, namespace, "ServiceAccount", name));
    }
    let finding =
        Finding::new(Reason::PodsRefused, "the API server", "Its pods cannot be created.");
    let finding = finding.and(quote("Its controller", said));
    if let Some(name) = word_after(said, "exceeded quota: ") {
        let id = Id { namespace, group: "", kind: "ResourceQuota", name };
        let amounts = |marker| word_list(said, marker);
        let limits = amounts("limited: ");
        let never = amounts("requested: ")
            .iter()
            .any(|(key, need)| limits.iter().any(|(it, hard)| it == key && need > hard));
        let is_seen = explainer.snapshot.resource_quotas.get(namespace, name).found().is_some();
        if let Some(in_use) = admitted
            .filter(|_| is_seen && unit.pods.is_empty())
            .and_then(|it| resource_quotas::in_use(explainer, unit, it, 1))
        {
            return Some(in_use);
        }
        // The event outlives a raise of the quota, which the controller notices at its next try.
        let outlook = if never && !(is_seen && admitted.is_some()) {
            Outlook::Stuck
        } else {
            Outlook::Unsure
        };
        let finding = pods_refused(
            explainer,
            id,
            finding.message,
            "Resubmit it smaller, or ask an administrator to raise the ResourceQuota",
        );
        return Some(finding.outlook(outlook));
    }
    let is_final =
        ["forbidden", "is invalid", "denied the request"].iter().any(|it| said.contains(it));
    Some(match is_final {
        true => finding.advise("Resubmit it with pods that this allows"),
        false => finding
            .outlook(Outlook::Unsure)
            .fix("Read its events", explainer.kubectl.describe(unit.id)),
    })
}

/// The `key=amount,key=amount` after `marker`.
fn word_list<'t>(text: &'t str, marker: &str) -> Vec<(&'t str, Quantity)> {
    let list = text.split_once(marker).and_then(|(_, rest)| rest.split(' ').next());
    let pairs =
        list.into_iter().flat_map(|list| list.split(',')).filter_map(|it| it.split_once('='));
    pairs.filter_map(|(key, amount)| Some((key, amount.parse().ok()?))).collect()
}

/// For a pod that the scheduler refused with the message `said`.
pub fn not_bound(explainer: &Explainer<'_>, pod: &Object, said: &str) -> Option<Finding> {
    let namespace = pod.id().namespace;
    let claims: Vec<_> = pod.pod_spec()?.volume_claims().collect();
    let lookup = |name: &str| explainer.snapshot.volume_claims.get(namespace, name);
    let is_missing = |name: &&&str| {
        lookup(name).is_absent()
            || (lookup(name).found().is_none() && said.contains(&format!("{name:?} not found")))
    };
    if let Some(name) = claims.iter().find(is_missing) {
        return Some(missing(explainer, namespace, "PersistentVolumeClaim", name));
    }
    let name = claims.iter().find(|name| mentions(said, name)).or(claims.first())?;
    let id = Id { namespace, group: "", kind: "PersistentVolumeClaim", name };
    said.to_lowercase().contains("volume").then(|| {
        let message = format!(
            "{} cannot have its volumes, from PersistentVolumeClaim {}.",
            pod.id(),
            claims.join(" or ")
        );
        let outlook = if said.contains("being deleted") { Outlook::Stuck } else { Outlook::Unsure };
        pods_refused(explainer, id, message, "See what the claim waits for").outlook(outlook)
    })
}

/// For a pod that has a node, and does not start.
pub fn not_mounted(explainer: &Explainer<'_>, pod: &Object) -> Option<Finding> {
    let event = explainer.snapshot.events.latest(FAILED_MOUNT, pod.id(), &pod.metadata.uid);
    let said = &event
        .filter(|it| pod.status.phase == "Pending" && it.message.contains("not found"))?
        .message;
    [("configmap ", "ConfigMap"), ("secret ", "Secret")].into_iter().find_map(|(marker, kind)| {
        Some(missing(explainer, pod.id().namespace, kind, word_after(said, marker)?))
    })
}
