//! What the steering webhook needs to know of each flavor's nodes.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    layout::{Flavor, Layout},
    taints::TaintRules,
};
use crate::{
    api::{pool::PoolTraits, quota::FlavorsBy},
    k8s::taint::Taint,
    plan::{
        context::Context,
        report::{Report, Topic, Verdict, why},
    },
};

const WHOLE_GPU: &str = "nvidia.com/gpu";
const STEERING: &str = "steering";

/// By the flavor's name. Nothing while there is no pool to keep work off.
pub fn of_flavors<'l>(
    context: &Context<'_>,
    layout: &'l Layout<'_>,
    rules: &TaintRules<'_>,
    report: &mut Report,
) -> BTreeMap<&'l str, PoolTraits> {
    let traits = layout.flavors().map(|flavor| (flavor.name.as_str(), of(context, flavor, rules)));
    let mut traits: BTreeMap<&str, PoolTraits> = traits.collect();
    let is_avoided =
        |pool: &PoolTraits| !pool.accelerator_taints.is_empty() || !pool.partial_devices.is_empty();
    let has_avoided = traits.values().any(is_avoided);
    if !has_avoided {
        // A node's cpu and memory vary a little, and each new maximum would be a write.
        let is_device = |resource: &str| resource.contains('/');
        traits.values_mut().for_each(|pool| pool.largest_node.retain(|name, _| is_device(name)));
    }
    if traits.len() < 2 || !(has_avoided || largest_nodes_differ(&traits)) {
        return BTreeMap::new();
    }
    if has_avoided && !context.serves_webhooks(Topic::Webhook, STEERING) {
        let why = why!(
            WebhooksOff,
            "the operator serves no webhooks. So work that needs no accelerator can take a tainted \
             accelerator pool, a job for a whole GPU can get a slice, and a job that is created \
             before its namespace's LocalQueue runs outside Kueue"
        );
        report.add(Topic::Webhook, STEERING, Verdict::withheld(why).harmless());
    }
    traits
}

fn largest_nodes_differ(traits: &BTreeMap<&str, PoolTraits>) -> bool {
    let mut first = BTreeMap::new();
    let mut sizes = traits.values().flat_map(|pool| &pool.largest_node);
    sizes.any(|(resource, size)| *first.entry(resource).or_insert(size) != size)
}

fn of(context: &Context<'_>, flavor: &Flavor, rules: &TaintRules<'_>) -> PoolTraits {
    let (hardware, Flavor { pool, capacity, .. }) = (rules.hardware, flavor);
    let mut traits = PoolTraits::default();
    traits.partial_devices.extend(pool.has_partial_devices().then(|| WHOLE_GPU.to_owned()));
    if capacity.sets.is_empty() {
        // Quota outlasts a pool's last node by `lossDelay`.
        let live = context
            .cluster
            .flavors
            .named(&flavor.name)
            .found()
            .and_then(|live| live.fact.traits.as_ref());
        traits.accelerator_taints =
            live.map(|live| live.accelerator_taints.clone()).unwrap_or_default();
    }
    let has_accelerators = capacity.sets.iter().any(|&id| hardware.sets[id].vendor.is_some());
    if rules.by == FlavorsBy::Pool && has_accelerators {
        let taints = rules.on_nodes_of(flavor).flatten().copied();
        let tolerated: BTreeSet<&Taint> =
            taints.filter(|taint| taint.repels() && rules.is_handled(taint)).collect();
        traits.accelerator_taints = tolerated.into_iter().cloned().collect();
    }
    traits.autoscaled = capacity.sets.iter().any(|&id| hardware.sets[id].group.is_some());
    for resource in capacity.terms.keys() {
        let largest = hardware.largest_node(&capacity.sets, resource);
        traits.largest_node.extend(largest.is_positive().then(|| (resource.clone(), largest)));
    }
    traits
}
