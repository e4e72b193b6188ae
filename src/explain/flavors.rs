//! Which flavors a pod set may have, and whether a Workload fits in them.

use std::collections::{BTreeSet, HashMap};

use super::{demand::Demand, snapshot::Snapshot};
use crate::{
    k8s::{pod::Requirements, quantity::Quantity, selector::satisfies, taint::Taint},
    kueue::{
        queues::{ClusterQueue, FlavorSpec},
        resource_groups::ResourceGroup,
        workload::{PodSet, Workload},
    },
    quota::ledger::FlavorResource,
};

/// Why a pod set may not have a flavor.
pub enum Mismatch<'a> {
    Taint(&'a Taint),
    Selector {
        key: &'a str,
        wanted: &'a str,
        has: Option<&'a str>,
    },
    Affinity,
    /// It asks for a topology, and the flavor has none.
    NoTopology,
    /// The flavor's topology lacks this level.
    NoLevel(&'a str),
    /// It asks for no topology, and the flavor has one where others of the queue do not.
    OnlyTopology,
}

/// One pod set's need for one flavor of one resource group.
pub struct Choice<'a> {
    pub pod_set: &'a PodSet,
    pub count: i64,
    pub needs: Vec<(&'a str, Quantity)>,
    pub allowed: Vec<&'a str>,
    pub ruled_out: Vec<(&'a str, Mismatch<'a>)>,
}

pub struct Shortfall<'a> {
    pub pool: FlavorResource<'a>,
    /// Together with the earlier pod sets that were given this flavor.
    pub needed: Quantity,
    pub limit: Quantity,
}

/// A choice that no flavor satisfies, and what each allowed one lacks.
pub struct Misfit<'a, 'c> {
    pub choice: &'c Choice<'a>,
    pub shortfalls: Vec<Shortfall<'a>>,
}

/// Whether any flavor that it may have has a topology, so that Kueue may be the one to place its pods.
pub fn allows_topology(snapshot: &Snapshot, choices: &[Choice<'_>]) -> bool {
    choices.iter().flat_map(|it| &it.allowed).any(|it| snapshot.has_topology(it))
}

pub fn choices<'a>(
    snapshot: &'a Snapshot,
    queue: &'a ClusterQueue,
    workload: &Workload,
    demands: &[Demand<'a>],
) -> Vec<Choice<'a>> {
    // Older releases hold a selector against every label key of the group, newer ones against
    // the flavor's own keys. v1beta2 spans both, so there Kueue's complaint tells which.
    let complaint = workload.refusal().map_or("", |refusal| &refusal.message);
    let mut choices = Vec::new();
    for demand in demands {
        for group in &queue.spec.resource_groups {
            let covered = group.covered_resources.iter();
            let needs =
                covered.filter_map(|name| Some((name.as_str(), *demand.amounts.get(name)?)));
            let (pod_set, needs) = (demand.pod_set, needs.collect::<Vec<_>>());
            if needs.is_empty() {
                continue;
            }
            let group_keys = label_keys(snapshot, group);
            let count = demand.count;
            let mut choice =
                Choice { pod_set, count, needs, allowed: Vec::new(), ruled_out: Vec::new() };
            for name in group.flavors.iter().map(|flavor| flavor.name.as_str()) {
                let by_group = snapshot.old_queue_api
                    || complaint.contains(&format!("flavor {name} doesn't match node affinity"));
                let flavor = snapshot.flavors.named(name).found();
                let found = flavor.and_then(|flavor| {
                    let counts = |key: &str| match by_group {
                        true => group_keys.contains(key),
                        false => flavor.spec.node_labels.contains_key(key),
                    };
                    topology_mismatch(snapshot, queue, group, pod_set, &flavor.spec)
                        .or_else(|| mismatch(pod_set, &flavor.spec, counts))
                });
                match found {
                    Some(mismatch) => choice.ruled_out.push((name, mismatch)),
                    None => choice.allowed.push(name),
                }
            }
            choices.push(choice);
        }
    }
    choices
}

/// Gives each choice the first flavor within `limit`, as Kueue does, and returns those left over.
pub fn misfits<'a, 'c>(
    choices: &'c [Choice<'a>],
    limit: impl Fn(FlavorResource<'a>) -> Quantity,
) -> Vec<Misfit<'a, 'c>> {
    let mut taken: HashMap<FlavorResource<'a>, Quantity> = HashMap::new();
    let mut misfits = Vec::new();
    for choice in choices {
        let mut shortfalls = Vec::new();
        let fitting = choice.allowed.iter().find(|&&flavor| {
            let before = shortfalls.len();
            for &(resource, amount) in &choice.needs {
                let pool = FlavorResource { flavor, resource };
                let needed = amount + taken.get(&pool).copied().unwrap_or_default();
                let limit = limit(pool);
                if needed > limit.max(Quantity::ZERO) {
                    shortfalls.push(Shortfall { pool, needed, limit });
                }
            }
            shortfalls.len() == before
        });
        // A misfit is charged too, so that later pod sets report the whole shortfall.
        if let Some(flavor) = fitting.or(choice.allowed.first()) {
            for &(resource, amount) in &choice.needs {
                *taken.entry(FlavorResource { flavor, resource }).or_default() += amount;
            }
        }
        if fitting.is_none() {
            misfits.push(Misfit { choice, shortfalls });
        }
    }
    misfits
}

fn label_keys<'a>(snapshot: &'a Snapshot, group: &ResourceGroup) -> BTreeSet<&'a str> {
    let flavors = group.flavors.iter();
    let flavors = flavors.filter_map(|flavor| snapshot.flavors.named(&flavor.name).found());
    flavors.flat_map(|flavor| flavor.spec.node_labels.keys()).map(String::as_str).collect()
}

fn topology_mismatch<'a>(
    snapshot: &Snapshot,
    queue: &ClusterQueue,
    group: &ResourceGroup,
    pod_set: &'a PodSet,
    flavor: &FlavorSpec,
) -> Option<Mismatch<'a>> {
    let request = &pod_set.topology_request;
    match (&flavor.topology_name, request.is_explicit()) {
        (None, false) => None,
        // From Kueue 0.16, devices from DRA may be in a group of their own that has no topology.
        (None, true) => {
            let requests = pod_set.template.spec.requests(&Requirements::default(), None);
            let is_requested = group.covered_resources.iter().any(|it| requests.contains_key(it));
            (is_requested || snapshot.old_queue_api).then_some(Mismatch::NoTopology)
        }
        (Some(_), false) => {
            let mut flavors = queue.flavors().filter_map(|it| snapshot.flavors.named(it).found());
            flavors.any(|it| it.spec.topology_name.is_none()).then_some(Mismatch::OnlyTopology)
        }
        (Some(name), true) => {
            let topology = snapshot.topologies.named(name).found()?;
            request
                .levels()
                .find(|level| topology.levels().all(|it| it != *level))
                .map(Mismatch::NoLevel)
        }
    }
}

/// Kueue does not look at nodes, so it judges only the label keys that `counts` accepts.
fn mismatch<'a>(
    pod_set: &'a PodSet,
    flavor: &'a FlavorSpec,
    counts: impl Fn(&str) -> bool,
) -> Option<Mismatch<'a>> {
    let spec = &pod_set.template.spec;
    let label = |key: &str| flavor.node_labels.get(key).map(String::as_str);
    let tolerations = || spec.tolerations.iter().chain(&flavor.tolerations);
    if let Some(taint) =
        flavor.node_taints.iter().find(|taint| !taint.is_tolerated_by(tolerations()))
    {
        return Some(Mismatch::Taint(taint));
    }
    let mut selector = spec.node_selector.iter().filter(|(key, _)| counts(key));
    if let Some((key, wanted)) = selector.find(|(key, wanted)| label(key) != Some(wanted)) {
        return Some(Mismatch::Selector { key, wanted, has: label(key) });
    }
    let terms = spec.required_node_terms();
    let met = terms.iter().any(|term| {
        let mut rules = term.match_expressions.iter().flatten().filter(|rule| counts(&rule.key));
        rules.all(|rule| satisfies(label(&rule.key), rule))
    });
    (!terms.is_empty() && !met).then_some(Mismatch::Affinity)
}
