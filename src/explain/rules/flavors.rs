//! Workloads that would not be admitted even if nothing else ran.

use serde_json::{Value, json};

use super::{first_of, kueue_reason, mentions};
use crate::{
    explain::{
        Explainer,
        demand::{Demand, demands},
        finding::{Finding, Reason},
        flavors::{Choice, Misfit, Mismatch, Shortfall, choices, misfits},
        graph::Unit,
        kubectl::{add, queue_object},
    },
    k8s::{meta::Amounts, pod::PodSpec, quantity::Quantity},
    kueue::{queues::ClusterQueue, workload::Workload},
};

const LIMIT_RANGER_ANNOTATION: &str = "kubernetes.io/limit-ranger";

pub fn never<'a>(
    explainer: &Explainer<'a>,
    unit: &Unit<'a>,
    workload: &'a Workload,
    queue: &'a ClusterQueue,
) -> Vec<Finding> {
    let demands = demands(explainer.snapshot, workload, queue.covers("pods"));
    let mut findings = Vec::from_iter(not_covered(explainer, unit, workload, queue, &demands));
    let choices = choices(explainer.snapshot, queue, workload, &demands);
    let misfits = misfits(&choices, |pool| explainer.ledger.ceiling(queue.name(), pool));
    let (barred, too_large): (Vec<_>, Vec<_>) =
        misfits.iter().partition(|it| it.choice.allowed.is_empty());
    findings.extend(barred.first().map(|misfit| no_flavor(explainer, unit, queue, misfit.choice)));
    if ceiling_is_known(explainer, workload, queue) {
        findings.extend(exceeds(explainer, queue, &too_large));
    }
    findings
}

/// Whether the head of a line can never leave it.
pub fn is_hopeless<'a>(
    explainer: &Explainer<'a>,
    workload: &'a Workload,
    queue: &'a ClusterQueue,
) -> bool {
    let demands = demands(explainer.snapshot, workload, queue.covers("pods"));
    let choices = choices(explainer.snapshot, queue, workload, &demands);
    demands.iter().flat_map(|demand| demand.amounts.keys()).any(|name| !queue.covers(name))
        || (ceiling_is_known(explainer, workload, queue)
            && !misfits(&choices, |pool| explainer.ledger.ceiling(queue.name(), pool)).is_empty())
}

/// A cohort may have members that we were not shown. Kueue sees them all.
fn ceiling_is_known(explainer: &Explainer<'_>, workload: &Workload, queue: &ClusterQueue) -> bool {
    let snapshot = explainer.snapshot;
    queue.cohort().is_none()
        || match kueue_reason::of(workload) {
            Some(Reason::ExceedsQuota) => true,
            Some(Reason::WaitingForQuota) => false,
            _ => snapshot.cluster_queues.complete && !snapshot.was_denied("Cohort"),
        }
}

fn not_covered(
    explainer: &Explainer<'_>,
    unit: &Unit<'_>,
    workload: &Workload,
    queue: &ClusterQueue,
    demands: &[Demand<'_>],
) -> Option<Finding> {
    let mut uncovered = Amounts::new();
    for (name, &amount) in demands.iter().flat_map(|demand| &demand.amounts) {
        if !queue.covers(name) {
            *uncovered.entry(name.clone()).or_default() += amount;
        }
    }
    let names: Vec<&str> = uncovered.keys().map(String::as_str).collect();
    if names.is_empty() {
        return None;
    }
    let cause = format!("ClusterQueue {}", queue.name());
    let message =
        format!("It needs {}, for which {cause} has no quota at all.", names.join(" and "));
    let finding = Finding::new(
        Reason::ResourceNotCovered,
        format!("{} in {cause}", names.join(", ")),
        message,
    );
    let finding =
        names.iter().fold(finding, |it, name| it.and(origin(explainer, unit, workload, name)));
    if explainer.snapshot.keeps_quota_of(queue) {
        let patch = explainer.kubectl.set_in_stack(json!({"minimumQuota": uncovered}));
        return Some(
            finding.fix("If nodes will offer it, an administrator can set a minimum quota", patch),
        );
    }
    let id = queue_object("ClusterQueue", queue.name());
    let groups = &queue.spec.resource_groups;
    let general =
        groups.iter().position(|group| group.covered_resources.iter().any(|it| it == "cpu"));
    let Some((index, group)) = groups.iter().enumerate().nth(general.unwrap_or(0)) else {
        return Some(finding.fix(
            "An administrator must give it resourceGroups",
            explainer.kubectl.on("edit", id, &[]),
        ));
    };
    let mut patch = Vec::new();
    for (name, amount) in &uncovered {
        let path = format!("/spec/resourceGroups/{index}");
        patch.push(add(&format!("{path}/coveredResources/-"), name.as_str()));
        patch.extend((0..group.flavors.len()).map(|flavor| {
            add(
                &format!("{path}/flavors/{flavor}/resources/-"),
                json!({"name": name, "nominalQuota": amount}),
            )
        }));
    }
    let patch = explainer.kubectl.patch(id, &Value::Array(patch));
    Some(finding.fix(
        "An administrator can add quota; these amounts are enough for this workload alone",
        patch,
    ))
}

/// Where a request came from, if the user did not write it.
fn origin(
    explainer: &Explainer<'_>,
    unit: &Unit<'_>,
    workload: &Workload,
    resource: &str,
) -> String {
    // The API server has already put the defaults into a pod, and so into a pod's Workload.
    let written = unit.job.filter(|_| unit.id.is_replicated()).and_then(|job| job.pod_spec());
    let specs: Vec<&PodSpec> = match written {
        Some(spec) => vec![spec],
        None => workload.spec.pod_sets.iter().map(|pod_set| &pod_set.template.spec).collect(),
    };
    let containers = || specs.iter().flat_map(|spec| spec.all_containers());
    let noted = unit.job.and_then(|pod| pod.metadata.annotation(LIMIT_RANGER_ANNOTATION));
    let noted = noted.is_some_and(|note| mentions(note, resource));
    let mut ranges = explainer.snapshot.limit_ranges.within(unit.id.namespace);
    match ranges.find(|(_, range)| range.defaults().names(resource)) {
        Some((name, _)) if noted || containers().any(|it| !it.resources.names(resource)) => {
            format!("The {resource} request is a default from LimitRange {name}.")
        }
        None if !explainer.snapshot.limit_ranges.complete
            && specs.iter().all(|spec| spec.resource_claims.is_empty())
            && !containers().any(|it| it.resources.names(resource)) =>
        {
            format!(
                "Its pods do not ask for {resource}: a LimitRange or a device mapping may add it."
            )
        }
        _ => String::new(),
    }
}

fn no_flavor(
    explainer: &Explainer<'_>,
    unit: &Unit<'_>,
    queue: &ClusterQueue,
    choice: &Choice<'_>,
) -> Finding {
    let cause = format!("ClusterQueue {}", queue.name());
    let resources = first_of(&choice.needs, 4, |(name, _)| (*name).to_owned());
    let message = format!(
        "No flavor of {cause} that offers {resources} suits pod set {}: {}.",
        choice.pod_set.name,
        ruled_out(choice)
    );
    let finding = Finding::new(Reason::NoMatchingFlavor, cause, message);
    let Some((flavor, mismatch)) = choice.ruled_out.first() else { return finding };
    let id = queue_object("ResourceFlavor", flavor);
    let Mismatch::Taint(taint) = mismatch else {
        let show = explainer.kubectl.on("get", id, &["-o", "yaml"]);
        return finding.fix("Resubmit it with a placement that a flavor offers", show);
    };
    let toleration = json!({"key": taint.key, "operator": "Exists", "effect": taint.effect});
    // These let a waiting pod template's tolerations change. Other kinds have to be resubmitted.
    let editable = unit.id.is("batch", "Job") || unit.id.is("apps", "Deployment");
    match unit.job.filter(|_| editable).and_then(|job| job.pod_spec()) {
        Some(spec) => {
            let operation = match spec.tolerations.is_empty() {
                true => add("/spec/template/spec/tolerations", json!([toleration])),
                false => add("/spec/template/spec/tolerations/-", toleration),
            };
            let patch = explainer.kubectl.patch(unit.id, &json!([operation]));
            finding.fix(format!("If it may run on {flavor}, tolerate the taint"), patch)
        }
        None => finding.fix(
            format!("Resubmit it with the toleration {toleration}"),
            explainer.kubectl.describe(id),
        ),
    }
}

pub fn ruled_out(choice: &Choice<'_>) -> String {
    first_of(&choice.ruled_out, 4, |(flavor, mismatch)| match mismatch {
        Mismatch::Taint(taint) => format!("it does not tolerate {flavor}'s taint {taint}"),
        Mismatch::Selector { key, wanted, has: Some(has) } => {
            format!("it selects {key}={wanted} where {flavor} has {key}={has}")
        }
        Mismatch::Selector { key, wanted, has: None } => {
            format!("it selects {key}={wanted}, which {flavor} lacks")
        }
        Mismatch::Affinity => format!("its node affinity excludes {flavor}'s node labels"),
        Mismatch::Topology => format!("it asks for a topology, which {flavor} lacks"),
    })
}

fn exceeds<'a>(
    explainer: &Explainer<'a>,
    queue: &'a ClusterQueue,
    misfits: &[&Misfit<'a, '_>],
) -> Option<Finding> {
    let shortfalls = largest(misfits.iter().flat_map(|misfit| &misfit.shortfalls));
    let first = shortfalls.first()?;
    let cause = format!("ClusterQueue {}", queue.name());
    let borrowing = queue.cohort().map(|cohort| format!(", even by borrowing in cohort {cohort}"));
    let amounts = first_of(&shortfalls, 4, |Shortfall { pool, needed, limit }| {
        format!("{needed} {} where flavor {} allows at most {limit}", pool.resource, pool.flavor)
    });
    let message = format!(
        "It needs more than {cause} can ever give{}: {amounts}.",
        borrowing.unwrap_or_default()
    );
    let mut finding =
        Finding::new(Reason::ExceedsQuota, format!("{} in {cause}", first.pool.resource), message);
    if let Some(misfit) = misfits.iter().find(|misfit| !misfit.choice.ruled_out.is_empty()) {
        finding =
            finding.and(format!("Other flavors are closed to it: {}.", ruled_out(misfit.choice)));
    }

    // One flavor for each choice is enough.
    let in_first_flavor = |it: &&&Shortfall<'a>| {
        misfits.iter().any(|misfit| misfit.choice.allowed.first() == Some(&it.pool.flavor))
    };
    let raised =
        shortfalls.iter().filter(in_first_flavor).map(|Shortfall { pool, needed, limit }| {
            (*pool, explainer.ledger.nominal(queue.name(), *pool) + (*needed - *limit))
        });
    let command = if explainer.snapshot.keeps_quota_of(queue) {
        let floors: Amounts =
            raised.map(|(pool, quota)| (pool.resource.to_owned(), quota)).collect();
        explainer.kubectl.set_in_stack(json!({"minimumQuota": floors}))
    } else {
        let patch =
            raised.flat_map(|(pool, quota)| set_quota(queue, pool.flavor, pool.resource, quota));
        explainer
            .kubectl
            .patch(queue_object("ClusterQueue", queue.name()), &patch.flatten().collect())
    };
    Some(finding.fix(
        "Resubmit it smaller. Or, if the nodes have room, an administrator can raise the quota",
        command,
    ))
}

/// One for each pool. Later pod sets include what earlier ones need.
pub fn largest<'a, 's>(all: impl Iterator<Item = &'s Shortfall<'a>>) -> Vec<&'s Shortfall<'a>> {
    let mut kept: Vec<&Shortfall<'_>> = Vec::new();
    for shortfall in all {
        match kept.iter_mut().find(|kept| kept.pool == shortfall.pool) {
            Some(kept) if kept.needed < shortfall.needed => *kept = shortfall,
            Some(_) => {}
            None => kept.push(shortfall),
        }
    }
    kept
}

/// The test keeps a patch made from an old reading from changing another resource's quota.
fn set_quota(
    queue: &ClusterQueue,
    flavor: &str,
    resource: &str,
    quota: Quantity,
) -> Option<[Value; 2]> {
    queue.spec.resource_groups.iter().enumerate().find_map(|(g, group)| {
        let (f, quotas) = group.flavors.iter().enumerate().find(|(_, it)| it.name == flavor)?;
        let r = quotas.resources.iter().position(|it| it.name == resource)?;
        let path = format!("/spec/resourceGroups/{g}/flavors/{f}/resources/{r}");
        let test = json!({"op": "test", "path": format!("{path}/name"), "value": resource});
        Some([test, add(&format!("{path}/nominalQuota"), quota.to_string())])
    })
}
