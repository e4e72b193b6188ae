//! Workloads that would not be admitted even if nothing else ran.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    cause::{Cause, Note},
    finding::{Finding, Reason},
    fix::{Advice, Change, Step, Task, add, cluster_queue, queue_object, test_name},
    teams,
};
use crate::{
    explain::{
        Explainer,
        few::Few,
        forecast::{
            Outlook, complaint::mentions, node_problems::meant, pod_refusals::InvalidRequest,
            promise::Scenario,
        },
        graph::Unit,
        scheduler::{
            admit::Shortfall,
            flavors::{FlavorNeed, Mismatch, PendingWorkload},
            quota::FlavorResource,
        },
    },
    k8s::{meta::Amounts, pod::PodSpec, quantity::Quantity},
    kueue::{flavor_match::Unmet, resource_groups::ResourceGroup, workload::Workload},
    quota::accelerator::Vendor,
    text::nearest,
};

const LIMIT_RANGER_ANNOTATION: &str = "kubernetes.io/limit-ranger";

pub fn diagnose<'a>(
    model: &Explainer<'a>,
    unit: &Unit<'a>,
    pending: &PendingWorkload<'a>,
) -> Vec<Finding<'a>> {
    let mut findings = Vec::from_iter(not_covered(model, unit, pending));
    if let Some(need) = pending.needs.iter().find(|need| need.allowed.is_empty()) {
        findings.extend(no_topology(model, pending, need));
        findings.push(no_flavor(model, unit, pending, need));
    }
    if let Err(refusal) = &*model.attempt(Scenario::Idle, pending) {
        findings.extend(
            model
                .knows_maximum(pending)
                .then(|| exceeds(model, pending, &refusal.shortfalls))
                .flatten(),
        );
    }
    findings.into_iter().map(|finding| finding.about(cluster_queue(pending.queue.name()))).collect()
}

pub fn invalid_request(invalid: InvalidRequest<'_>) -> Finding<'_> {
    let range = match invalid {
        InvalidRequest::OutOfRange { range, .. } => Some(range),
        InvalidRequest::AboveLimit { range, .. } => range,
    };
    let finding = Finding::new(Reason::InvalidRequest, Cause::InvalidRequest(invalid));
    Finding { about: range, ..finding }
        .fix(Advice::Resubmit(Change::WithValidAmounts), range.map(Step::Describe))
}

fn no_topology<'a>(
    model: &Explainer<'a>,
    pending: &PendingWorkload<'a>,
    need: &FlavorNeed<'a>,
) -> Option<Finding<'a>> {
    let (snapshot, queue) = (model.snapshot, pending.queue);
    need.ruled_out
        .iter()
        .all(|(_, why)| matches!(why, Mismatch::NoTopology | Mismatch::NoLevel(_)))
        .then(|| {
            let flavors = queue.flavors().filter_map(|name| snapshot.flavors.named(name).found());
            let topologies = flavors.filter_map(|flavor| {
                snapshot.topologies.named(flavor.spec.topology_name.as_deref()?).found()
            });
            let offered: BTreeSet<_> = topologies.flat_map(|topology| topology.levels()).collect();
            let levels =
                pending.pod_sets[need.pod_sets[0]].pod_set.topology_request.levels().collect();
            Finding::new(
                Reason::InvalidRequest,
                Cause::NoSuchTopology { queue: queue.name(), levels },
            )
            .fix(Advice::Resubmit(Change::WithLevel(Few::of(offered, 8))), [])
        })
}

fn not_covered<'a>(
    model: &Explainer<'a>,
    unit: &Unit<'a>,
    pending: &PendingWorkload<'a>,
) -> Option<Finding<'a>> {
    let PendingWorkload { workload, queue, ref uncovered, .. } = *pending;
    uncovered.first_key_value()?;
    let cause =
        Cause::NotCovered { queue: queue.name(), resources: uncovered.keys().cloned().collect() };
    let origins = uncovered.keys().filter_map(|resource| origin(model, unit, workload, resource));
    let finding = origins.fold(Finding::new(Reason::ResourceNotCovered, cause), Finding::note);
    let covered =
        || queue.quota().iter().flat_map(|group| &group.covered_resources).map(String::as_str);
    let mut unusual = uncovered
        .keys()
        .filter(|name| !Vendor::is_partition(name) && !name.starts_with("hugepages-"));
    if let Some(near) = unusual.find_map(|name| nearest(name, covered())) {
        return Some(
            finding.note(Note::DidYouMean(near)).fix(Advice::Resubmit(Change::With(near)), []),
        );
    }
    let drop_it = Advice::Resubmit(Change::WithoutThatRequest);
    if uncovered.values().all(|amount| amount.is_zero()) {
        return Some(finding.note(Note::ZeroCounts).fix(drop_it, []));
    }
    // Quota for hardware that does not exist would admit work that then holds it for ever.
    let is_ours = model.snapshot.keeps_quota_of(queue);
    let is_absent = |name: &&String| {
        model
            .nodes()
            .map_or(is_ours, |nodes| !nodes.offer(name) && !model.settings.is_derived(name))
    };
    if let Some(absent) = uncovered.keys().find(is_absent).filter(|_| !model.autoscales()) {
        return Some(finding.note(Note::NoNodeHas(absent.clone())).fix(drop_it, []));
    }
    let id = cluster_queue(queue.name());
    Some(match cover(&queue.spec.resource_groups, uncovered) {
        _ if is_ours => finding.fix(
            Advice::Administrator(Task::SetMinimumQuota),
            [Step::set_in_stack(json!({"minimumQuota": uncovered}))],
        ),
        Some(patch) => finding.fix(Advice::Administrator(Task::AddQuota), [Step::Patch(id, patch)]),
        None => finding.fix(Advice::Administrator(Task::AddQuota), [Step::Edit(id)]),
    })
}

/// The patch that adds the amounts to each flavor of the group that has cpu.
fn cover(groups: &[ResourceGroup], amounts: &Amounts) -> Option<Value> {
    let place = groups
        .iter()
        .position(|group| group.covered_resources.iter().any(|name| name == "cpu"))
        .unwrap_or(0);
    let (path, flavors) =
        (format!("/spec/resourceGroups/{place}"), groups.get(place)?.flavors.len());
    let mut patch = Vec::new();
    for (name, amount) in amounts {
        patch.push(add(&format!("{path}/coveredResources/-"), name.as_str()));
        let quota = json!({"name": name, "nominalQuota": amount});
        patch.extend(
            (0..flavors)
                .map(|flavor| add(&format!("{path}/flavors/{flavor}/resources/-"), quota.clone())),
        );
    }
    Some(patch.into())
}

/// Where a request came from, if the user did not write it.
fn origin<'a>(
    model: &Explainer<'a>,
    unit: &Unit<'a>,
    workload: &Workload,
    resource: &str,
) -> Option<Note<'a>> {
    // The API server has already put the defaults into a pod, and so into a pod's Workload.
    let specs: Vec<&PodSpec> =
        match unit.job.filter(|_| unit.id.is_replicated()).and_then(|job| job.pod_spec()) {
            Some(written) => vec![written],
            None => workload.spec.pod_sets.iter().map(|pod_set| &pod_set.template.spec).collect(),
        };
    let named = || {
        specs
            .iter()
            .flat_map(|spec| spec.all_containers())
            .map(|container| container.resources.names(resource))
    };
    let ranger_note = unit.job.and_then(|pod| pod.metadata.annotation(LIMIT_RANGER_ANNOTATION));
    let ranges = &model.snapshot.limit_ranges;
    let range =
        ranges.within(unit.id.namespace).find(|(_, range)| range.defaults().names(resource));
    let is_defaulted = match range {
        Some(_) => {
            ranger_note.is_some_and(|note| mentions(note, resource))
                || named().any(|is_named| !is_named)
        }
        None => {
            !ranges.is_listed()
                && specs.iter().all(|spec| spec.resource_claims.is_empty())
                && named().all(|is_named| !is_named)
        }
    };
    is_defaulted.then(|| Note::DefaultedBy {
        resource: resource.to_owned(),
        range: range.map(|(name, _)| name),
    })
}

/// The flavors that are closed to it, of those that have quota for it if there are any.
fn closed_flavors<'a>(
    model: &Explainer<'a>,
    pending: &PendingWorkload<'a>,
    need: &FlavorNeed<'a>,
) -> Option<Note<'a>> {
    let has_quota = |flavor| {
        need.in_flavor(flavor).all(|(pair, amount)| {
            amount.is_zero() || model.quota.maximum(pending.member, pair).is_positive()
        })
    };
    let is_only_hope =
        need.allowed.is_empty() && !need.ruled_out.iter().any(|(flavor, _)| has_quota(flavor));
    let closed = need.ruled_out.iter().filter(|(flavor, _)| is_only_hope || has_quota(flavor));
    let labels = |flavor| {
        model.snapshot.flavors.named(flavor).found().map(|flavor| &flavor.spec.node_labels)
    };
    let closed = Few::of(closed.map(|&(flavor, why)| (flavor, why, labels(flavor))), 4);
    (!closed.is_empty()).then_some(Note::ClosedFlavors(closed))
}

fn no_flavor<'a>(
    model: &Explainer<'a>,
    unit: &Unit<'a>,
    pending: &PendingWorkload<'a>,
    need: &FlavorNeed<'a>,
) -> Finding<'a> {
    let resources = Few::of(need.amounts.iter().map(|(name, _)| *name), 4);
    let cause = Cause::NoFlavor { queue: pending.queue.name(), resources };
    let finding =
        Finding::new(Reason::NoMatchingFlavor, cause).note(closed_flavors(model, pending, need));
    let Some(&(flavor, mismatch)) = need.ruled_out.first() else { return finding };
    if let Mismatch::Labels(Unmet::Selector { key, wanted }) = mismatch {
        let flavors = need
            .ruled_out
            .iter()
            .filter_map(|(name, _)| model.snapshot.flavors.named(name).found());
        let values: BTreeSet<_> = flavors
            .filter_map(|flavor| flavor.spec.node_labels.get(key))
            .map(String::as_str)
            .collect();
        if let Some(value) = meant(wanted, &values).filter(|_| !values.contains(wanted)) {
            let change = Change::WithLabelValue { key: key.to_owned(), value };
            return finding
                .note(Note::DidYouMeanValue { key, value })
                .fix(Advice::Resubmit(change), []);
        }
    }
    let show = Step::Show(queue_object("ResourceFlavor", flavor));
    let Mismatch::Taint(taint) = mismatch else {
        return finding.fix(Advice::Resubmit(Change::WithOtherPlacement), [show]);
    };
    // These let a waiting pod template's tolerations change. Other kinds have to be resubmitted.
    let is_editable = unit.id.is("batch", "Job") || unit.id.is("apps", "Deployment");
    let Some(spec) = unit.job.filter(|_| is_editable).and_then(|job| job.pod_spec()) else {
        return finding.fix(Advice::Resubmit(Change::WithToleration(taint)), [show]);
    };
    let toleration = json!({"key": taint.key, "operator": "Exists", "effect": taint.effect});
    let operation = if spec.tolerations.is_empty() {
        add("/spec/template/spec/tolerations", json!([toleration]))
    } else {
        add("/spec/template/spec/tolerations/-", toleration)
    };
    finding.fix(Advice::Tolerate { flavor }, [Step::Patch(unit.id, json!([operation]))])
}

/// `all` has the shortfalls in an idle cluster.
fn exceeds<'a>(
    model: &Explainer<'a>,
    pending: &PendingWorkload<'a>,
    all: &[Shortfall<'a>],
) -> Option<Finding<'a>> {
    let (queue, quota, member) = (pending.queue, &model.quota, pending.member);
    let is_short = |flavor: &&str| all.iter().any(|short| short.pair.flavor == *flavor);
    let unmet: Vec<_> =
        pending.needs.iter().filter(|need| need.allowed.iter().all(is_short)).collect();
    let mut shortfalls = all.to_vec();
    shortfalls.retain(|short| unmet.iter().any(|need| need.allowed.contains(&short.pair.flavor)));
    shortfalls.first()?;
    if let Some(away) = model.quota_away(pending, all) {
        let finding =
            Finding::new(Reason::WaitingForQuota, Cause::QuotaAway { queue: queue.name(), away });
        return Some(finding.outlook(Outlook::MayHelp).fix(Advice::SeeUsage, [Step::Usage]));
    }
    let is_empty =
        |flavor| all.iter().any(|short| short.pair.flavor == flavor && short.maximum.is_zero());
    if shortfalls.iter().any(|short| !is_empty(short.pair.flavor)) {
        shortfalls.retain(|short| !is_empty(short.pair.flavor));
    }
    let first = *shortfalls.first()?;
    let cause = Cause::ExceedsQuota {
        queue: queue.name(),
        shortfalls: Few::of(shortfalls.clone(), 4),
        may_borrow: queue.cohort().is_some(),
    };
    let closed = unmet.iter().find_map(|need| closed_flavors(model, pending, need));
    let finding = Finding::new(Reason::ExceedsQuota, cause);
    // One flavor for each need is enough.
    let is_chosen = |flavor| {
        unmet.iter().any(|need| {
            need.allowed
                .iter()
                .find(|name| shortfalls.iter().any(|short| short.pair.flavor == **name))
                == Some(&flavor)
        })
    };
    let chosen: Vec<_> =
        shortfalls.iter().copied().filter(|short| is_chosen(short.pair.flavor)).collect();
    let (is_ours, has_enough) =
        (model.snapshot.keeps_quota_of(queue), first.needed <= quota.total(member, first.pair));
    let finding = match quota.limited_by(member, first.pair).filter(|_| has_enough && !is_ours) {
        _ if is_ours && has_enough => teams::setting_in_the_way(model, pending, finding, &first),
        Some(limited) => {
            let (account, holder) = (quota.present(limited, first.pair), &quota[limited]);
            let of = queue_object(
                if holder.queue.is_some() { "ClusterQueue" } else { "Cohort" },
                holder.name,
            );
            let cohort = model
                .snapshot
                .cohorts
                .named(holder.name)
                .found()
                .map(|cohort| &cohort.spec.resource_groups);
            let groups = holder.queue.map(|queue| &queue.spec.resource_groups).or(cohort)?;
            let limit = account.borrowing_limit.unwrap_or_default();
            let raised = |short: &Shortfall<'a>| {
                let was = quota.present(limited, short.pair).borrowing_limit?;
                set_quota(
                    groups,
                    short.pair,
                    "borrowingLimit",
                    was + (short.needed - short.maximum),
                )
            };
            let patch = Step::Patch(of, chosen.iter().filter_map(raised).flatten().collect());
            finding
                .note(Note::BorrowingLimit { of, quota: account.quota, limit })
                .fix(Advice::SmallerOr(Task::RaiseBorrowingLimit), [patch])
        }
        None => with_more_quota(model, pending, finding, &chosen),
    };
    Some(finding.note(closed))
}

/// Offers more quota only where there is hardware for it, or an autoscaler to make that.
fn with_more_quota<'a>(
    model: &Explainer<'a>,
    pending: &PendingWorkload<'a>,
    finding: Finding<'a>,
    chosen: &[Shortfall<'a>],
) -> Finding<'a> {
    let (queue, quota, member) = (pending.queue, &model.quota, pending.member);
    let is_ours = model.snapshot.keeps_quota_of(queue);
    let in_all_flavors = |resource| {
        queue
            .flavors()
            .map(|flavor| quota.total(member, FlavorResource { flavor, resource }))
            .sum::<Quantity>()
    };
    let after_raise = |short: &Shortfall<'a>| {
        in_all_flavors(short.pair.resource) + (short.needed - short.maximum)
    };
    let on_nodes = |resource| {
        model.nodes_for(Some(queue)).map(|nodes| {
            nodes.all().iter().map(|info| info.resource(resource).total).sum::<Quantity>()
        })
    };
    let beyond_hardware = chosen
        .iter()
        .filter(|short| !model.settings.is_derived(short.pair.resource))
        .find_map(|short| {
            let resource = short.pair.resource;
            on_nodes(resource)
                .filter(|amount| *amount < after_raise(short))
                .map(|amount| Note::NodesHaveInAll { resource, amount })
        });
    if (is_ours || beyond_hardware.is_some()) && !model.autoscales() {
        return finding.note(beyond_hardware).fix(Advice::SmallerOr(Task::AddNodes), []);
    }
    if is_ours {
        // A floor is on the sum over flavors and teams.
        let floors: Amounts = chosen
            .iter()
            .map(|short| (short.pair.resource.to_owned(), after_raise(short)))
            .collect();
        return finding.fix(
            Advice::SmallerOr(Task::SetMinimumQuota),
            [Step::set_in_stack(json!({"minimumQuota": floors}))],
        );
    }
    let raised = |short: &Shortfall<'a>| {
        let nominal = quota.present(member, short.pair).quota + (short.needed - short.maximum);
        set_quota(&queue.spec.resource_groups, short.pair, "nominalQuota", nominal)
    };
    let patch = chosen.iter().filter_map(raised).flatten().collect();
    finding
        .fix(Advice::SmallerOr(Task::AddQuota), [Step::Patch(cluster_queue(queue.name()), patch)])
}

fn set_quota(
    groups: &[ResourceGroup],
    pair: FlavorResource<'_>,
    field: &str,
    amount: Quantity,
) -> Option<[Value; 2]> {
    groups.iter().enumerate().find_map(|(group_place, group)| {
        let (flavor_place, flavor) =
            group.flavors.iter().enumerate().find(|(_, flavor)| flavor.name == pair.flavor)?;
        let place = flavor.resources.iter().position(|quota| quota.name == pair.resource)?;
        let path =
            format!("/spec/resourceGroups/{group_place}/flavors/{flavor_place}/resources/{place}");
        Some([test_name(&path, pair.resource), add(&format!("{path}/{field}"), amount.to_string())])
    })
}
