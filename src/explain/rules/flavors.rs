//! Workloads that would not be admitted even if nothing else ran.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{first_of, kueue_reason, mentions, node_words::meant, requests, teams};
use crate::{
    explain::{
        Explainer,
        demand::{Demand, uncovered},
        finding::{Finding, Reason},
        flavors::{Choice, Misfit, Mismatch, Shortfall, misfits},
        graph::Unit,
        kubectl::{add, queue_object},
    },
    k8s::{meta::Amounts, pod::PodSpec, quantity::Quantity},
    kueue::{queues::ClusterQueue, workload::Workload},
    quota::{accelerator::Vendor, ledger::FlavorResource},
    text::{nearest, some_of},
};

const LIMIT_RANGER_ANNOTATION: &str = "kubernetes.io/limit-ranger";

pub fn never<'a>(
    explainer: &Explainer<'a>,
    unit: &Unit<'a>,
    workload: &'a Workload,
    queue: &'a ClusterQueue,
    demands: &[Demand<'a>],
    choices: &[Choice<'a>],
) -> Vec<Finding> {
    let mut findings = Vec::from_iter(not_covered(explainer, unit, workload, queue, demands));
    let misfits = misfits(choices, |pool| explainer.ledger.ceiling(queue.name(), pool));
    let (barred, too_large): (Vec<_>, Vec<_>) =
        misfits.iter().partition(|it| it.choice.allowed.is_empty());
    if let Some(misfit) = barred.first() {
        findings.extend(no_topology(explainer, queue, misfit.choice));
        findings.push(no_flavor(explainer, unit, queue, misfit.choice));
    }
    if ceiling_is_known(explainer, workload, queue) {
        findings.extend(exceeds(explainer, queue, &too_large));
    }
    findings
}

/// Whether Kueue would refuse it even if nothing else ran.
pub fn is_hopeless<'a>(
    explainer: &Explainer<'a>,
    workload: &'a Workload,
    queue: &'a ClusterQueue,
    demands: &[Demand<'a>],
    choices: &[Choice<'a>],
) -> bool {
    !uncovered(explainer.snapshot, queue, demands).is_empty()
        || requests::invalid(explainer, workload).is_some()
        || (ceiling_is_known(explainer, workload, queue)
            && !misfits(choices, |pool| explainer.ledger.ceiling(queue.name(), pool)).is_empty())
}

fn no_topology(
    explainer: &Explainer<'_>,
    queue: &ClusterQueue,
    choice: &Choice<'_>,
) -> Option<Finding> {
    let lacks_it =
        |(_, why): &(_, Mismatch<'_>)| matches!(why, Mismatch::NoTopology | Mismatch::NoLevel(_));
    choice.ruled_out.iter().all(lacks_it).then(|| {
        let (cause, snapshot) = (format!("ClusterQueue {}", queue.name()), explainer.snapshot);
        let flavors = queue.flavors().filter_map(|name| snapshot.flavors.named(name).found());
        let topologies = flavors
            .filter_map(|it| snapshot.topologies.named(it.spec.topology_name.as_deref()?).found());
        let levels: BTreeSet<_> = topologies.flat_map(|it| it.levels()).collect();
        let wanted = some_of(choice.pod_set.topology_request.levels(), 3);
        let by = if wanted.is_empty() { wanted } else { format!(", by {wanted}") };
        let message =
            format!("It asks to be placed in a topology{by}, which no flavor of {cause} has.");
        Finding::new(Reason::InvalidRequest, cause, message).advise(match levels.is_empty() {
            true => "Resubmit it without the topology annotation".to_owned(),
            false => format!("Resubmit it with one of the levels {}", some_of(levels, 8)),
        })
    })
}

/// A cohort may have members that we were not shown, or that files leave out. Kueue sees them all.
fn ceiling_is_known(explainer: &Explainer<'_>, workload: &Workload, queue: &ClusterQueue) -> bool {
    let snapshot = explainer.snapshot;
    queue.cohort().is_none()
        || match kueue_reason::of(snapshot, workload) {
            Some(Reason::ExceedsQuota) => true,
            Some(Reason::WaitingForQuota) if snapshot.sight.from_files => false,
            _ => snapshot.cluster_queues.is_listed() && !snapshot.was_denied("Cohort"),
        }
}

fn not_covered(
    explainer: &Explainer<'_>,
    unit: &Unit<'_>,
    workload: &Workload,
    queue: &ClusterQueue,
    demands: &[Demand<'_>],
) -> Option<Finding> {
    let uncovered = uncovered(explainer.snapshot, queue, demands);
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
    let covered = || {
        queue.spec.resource_groups.iter().flat_map(|it| &it.covered_resources).map(String::as_str)
    };
    let mut unusual =
        names.iter().filter(|name| !Vendor::is_partition(name) && !name.starts_with("hugepages-"));
    if let Some(near) = unusual.find_map(|name| nearest(name, covered())) {
        return Some(
            finding.and(format!("Did you mean {near}?")).advise(format!("Resubmit it with {near}")),
        );
    }
    if uncovered.values().all(|amount| amount.is_zero()) {
        return Some(
            finding
                .and("Through Kueue 0.14 even a request of zero counts.")
                .advise("Resubmit it without that request"),
        );
    }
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
        None if !explainer.snapshot.limit_ranges.is_listed()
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

fn no_flavor<'a>(
    explainer: &Explainer<'a>,
    unit: &Unit<'_>,
    queue: &'a ClusterQueue,
    choice: &Choice<'a>,
) -> Finding {
    let cause = format!("ClusterQueue {}", queue.name());
    let resources = first_of(&choice.needs, 4, |(name, _)| (*name).to_owned());
    let message = format!(
        "No flavor of {cause} that offers {resources} suits pod set {}: {}.",
        choice.pod_set.name,
        ruled_out(explainer, queue, choice).unwrap_or_else(|| first_of(
            &choice.ruled_out,
            4,
            closed
        ))
    );
    let finding = Finding::new(Reason::NoMatchingFlavor, cause, message);
    let Some((flavor, mismatch)) = choice.ruled_out.first() else { return finding };
    if let Mismatch::Selector { key, wanted, .. } = mismatch {
        let flavors = choice
            .ruled_out
            .iter()
            .filter_map(|(name, _)| explainer.snapshot.flavors.named(name).found());
        let values: BTreeSet<_> =
            flavors.filter_map(|it| it.spec.node_labels.get(*key)).map(String::as_str).collect();
        if let Some(near) = meant(wanted, &values).filter(|_| !values.contains(wanted)) {
            return finding
                .and(format!("Did you mean {near}?"))
                .advise(format!("Resubmit it with {key}={near}"));
        }
    }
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

/// Why each flavor that has quota for it is closed to it.
fn ruled_out<'a>(
    explainer: &Explainer<'a>,
    queue: &'a ClusterQueue,
    choice: &Choice<'a>,
) -> Option<String> {
    let has_quota = |flavor| {
        let ceiling =
            |resource| explainer.ledger.ceiling(queue.name(), FlavorResource { flavor, resource });
        choice
            .needs
            .iter()
            .all(|&(resource, amount)| amount.is_zero() || ceiling(resource).is_positive())
    };
    let closed_ones: Vec<_> =
        choice.ruled_out.iter().filter(|(flavor, _)| has_quota(flavor)).collect();
    (!closed_ones.is_empty()).then(|| first_of(&closed_ones, 4, |it| closed(it)))
}

fn closed((flavor, mismatch): &(&str, Mismatch<'_>)) -> String {
    match mismatch {
        Mismatch::Taint(taint) => format!("it does not tolerate {flavor}'s taint {taint}"),
        Mismatch::Selector { key, wanted, has: Some(has) } => {
            format!("it selects {key}={wanted} where {flavor} has {key}={has}")
        }
        Mismatch::Selector { key, wanted, has: None } => {
            format!("it selects {key}={wanted}, which {flavor} lacks")
        }
        Mismatch::Affinity => format!("its node affinity excludes {flavor}'s node labels"),
        Mismatch::NoTopology => format!("it asks for a topology, which {flavor} lacks"),
        Mismatch::NoLevel(level) => format!("{flavor}'s topology has no level {level}"),
        Mismatch::OnlyTopology => format!("{flavor} takes only jobs that ask for a topology"),
    }
}

fn exceeds<'a>(
    explainer: &Explainer<'a>,
    queue: &'a ClusterQueue,
    misfits: &[&Misfit<'a, '_>],
) -> Option<Finding> {
    let mut shortfalls = largest(misfits.iter().flat_map(|misfit| &misfit.shortfalls));
    let empty: Vec<_> =
        shortfalls.iter().filter(|it| it.limit.is_zero()).map(|it| it.pool.flavor).collect();
    if shortfalls.iter().any(|it| !empty.contains(&it.pool.flavor)) {
        shortfalls.retain(|it| !empty.contains(&it.pool.flavor));
    }
    let (first, ledger) = (*shortfalls.first()?, &explainer.ledger);
    let cause = format!("ClusterQueue {}", queue.name());
    let borrowing = queue.cohort().map(|cohort| format!(", even by borrowing in cohort {cohort}"));
    let amounts = first_of(&shortfalls, 4, |&&Shortfall { pool, needed, limit }| {
        let why = ledger.binding_borrowing_limit(queue.name(), pool).map(|most| {
            format!(
                " (its own {} and a borrowingLimit of {most})",
                ledger.nominal(queue.name(), pool)
            )
        });
        format!(
            "{needed} {} where flavor {} allows at most {limit}{}",
            pool.resource,
            pool.flavor,
            why.unwrap_or_default()
        )
    });
    let message = format!(
        "It needs more than {cause} can ever give{}: {amounts}.",
        borrowing.unwrap_or_default()
    );
    let mut finding =
        Finding::new(Reason::ExceedsQuota, format!("{} in {cause}", first.pool.resource), message);
    if let Some(closed) =
        misfits.iter().find_map(|misfit| ruled_out(explainer, queue, misfit.choice))
    {
        finding = finding.and(format!("Other flavors are closed to it: {closed}."));
    }

    // One flavor for each choice is enough.
    let is_chosen = |flavor| {
        let is_named = |it: &&&str| shortfalls.iter().any(|named| named.pool.flavor == **it);
        misfits.iter().any(|misfit| misfit.choice.allowed.iter().find(is_named) == Some(&flavor))
    };
    let chosen = shortfalls.iter().filter(|it| is_chosen(it.pool.flavor));
    let command = if explainer.snapshot.keeps_quota_of(queue) {
        if first.needed <= teams::pooled(explainer, queue, first.pool) {
            return Some(teams::setting_in_the_way(explainer, finding, queue, first));
        }
        // A floor is on the sum over flavors and teams.
        let floor = |&&Shortfall { pool, needed, .. }: &&Shortfall<'a>| {
            let others = queue.flavors().filter(|it| *it != pool.flavor);
            let elsewhere = others
                .map(|flavor| teams::pooled(explainer, queue, FlavorResource { flavor, ..pool }));
            (pool.resource.to_owned(), needed + elsewhere.sum())
        };
        explainer
            .kubectl
            .set_in_stack(json!({"minimumQuota": chosen.map(floor).collect::<Amounts>()}))
    } else {
        let patch = chosen.flat_map(|&&Shortfall { pool, needed, limit }| {
            let spare = teams::pooled(explainer, queue, pool) >= needed;
            let (field, was) =
                match ledger.binding_borrowing_limit(queue.name(), pool).filter(|_| spare) {
                    Some(most) => ("borrowingLimit", most),
                    None => ("nominalQuota", ledger.nominal(queue.name(), pool)),
                };
            set_quota(queue, pool, field, was + (needed - limit))
        });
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
    FlavorResource { flavor, resource }: FlavorResource<'_>,
    field: &str,
    quota: Quantity,
) -> Option<[Value; 2]> {
    queue.spec.resource_groups.iter().enumerate().find_map(|(g, group)| {
        let (f, quotas) = group.flavors.iter().enumerate().find(|(_, it)| it.name == flavor)?;
        let r = quotas.resources.iter().position(|it| it.name == resource)?;
        let path = format!("/spec/resourceGroups/{g}/flavors/{f}/resources/{r}");
        let test = json!({"op": "test", "path": format!("{path}/name"), "value": resource});
        Some([test, add(&format!("{path}/{field}"), quota.to_string())])
    })
}
