//! The ResourceFlavors that our ClusterQueues name.

use std::collections::BTreeSet;

use super::{
    flavor_plan::FlavorPlan,
    is_handed_over, layout, marks, pool_traits,
    taints::{MAX_PER_FLAVOR, TaintRules, Taints},
    topology,
};
use crate::{
    api::pool::PoolTraits,
    cluster::{
        facts::{ownership::FieldOwner, queues::Flavor},
        source::Source,
    },
    k8s::{
        meta::{Key, Labels},
        taint::{Taint, Toleration},
    },
    kueue::queues::QueueApi,
    plan::{
        commands,
        context::Context,
        desired::{Action, Content, Desired, FlavorNodes, Marks},
        report::{Report, Topic, Verdict, why},
    },
    quota::accelerator::{Vendor, model_of},
    text::some_of,
};

pub fn plan(
    context: &Context<'_>,
    api: QueueApi,
    FlavorPlan { layout, topology, taint_rules: rules, .. }: &FlavorPlan<'_>,
    report: &mut Report,
) -> Vec<Desired> {
    let topology = topology.as_ref().map(|topology| topology.key.name.as_str());
    let mut objects = Vec::new();
    let mut traits = pool_traits::of_flavors(context, layout, rules, report);
    for group in &layout.groups {
        for flavor in &group.flavors {
            let key = Key::named(&flavor.name);
            let live = context.cluster.flavors.by_key(&key).map(|live| &live.fact);
            let nodes = match topology {
                Some(name) => FlavorNodes {
                    labels: topology::labels_of(flavor),
                    taints: Vec::new(),
                    topology: Some(name.to_owned()),
                },
                None => FlavorNodes {
                    labels: flavor.pool.labels.clone(),
                    taints: node_taints(live, rules.node_taints(flavor)),
                    topology: None,
                },
            };
            let (taints, traits) =
                (rules.tolerated_by(group, flavor), traits.remove(&*flavor.name));
            let (verdict, planned) =
                plan_one(context, api, &key, &taints, nodes, traits.map(Box::new));
            report.add(Topic::Flavor, &key.name, verdict.and(mixed_models(rules, flavor)));
            objects.extend(planned.map(|(content, action)| Desired::new(key, content, action)));
        }
    }
    // With a topology, Kueue looks at each node's own taints.
    let is_heeded = |set, taint: &Taint| {
        let its_own = layout.flavors().find(|flavor| flavor.capacity.sets.contains(&set));
        topology.is_some()
            || its_own
                .and_then(|flavor| rules.node_taints(flavor))
                .is_some_and(|all| all.contains(taint))
    };
    rules.report(is_heeded, report);
    objects
}

/// The `nodeTaints` that we apply. Those of an administrator are left alone.
fn node_taints(live: Option<&Flavor>, on_its_nodes: Option<Vec<Taint>>) -> Vec<Taint> {
    match live.map(|live| (&live.node_taints_holder, &live.node_taints)) {
        Some((FieldOwner::Us, live)) => on_its_nodes.unwrap_or_else(|| live.clone()),
        Some((_, live)) if !live.is_empty() => Vec::new(),
        _ => on_its_nodes.unwrap_or_default(),
    }
}

/// Names the setting that would help a vendor's flavor over several models.
fn mixed_models(rules: &TaintRules<'_>, flavor: &layout::Flavor) -> Option<String> {
    let vendor = Vendor::of_flavor(&flavor.name).filter(|_| rules.by.is_vendor())?;
    let sets = flavor.capacity.sets.iter().map(|&id| &rules.hardware.sets[id]);
    let own = rules.flavors.model_label.as_deref();
    let models: BTreeSet<&str> =
        sets.filter_map(|set| Some(model_of(own, Some(vendor), |key| set.label(key))?.1)).collect();
    (models.len() > 1).then(|| {
        format!(
            "this flavor counts the models {} together, so Kueue can admit a job for one model \
             while only another is free. Set flavors.by: Model to tell them apart",
            some_of(models, 4)
        )
    })
}

fn plan_one(
    context: &Context<'_>,
    api: QueueApi,
    key: &Key,
    taints: &Taints<'_>,
    nodes: FlavorNodes,
    traits: Option<Box<PoolTraits>>,
) -> (Verdict, Option<(Content, Action)>) {
    let live = context.cluster.flavors.by_key(key);
    let (tolerations, verdict) = tolerations(live.map(|live| &live.fact), taints);
    let Some(live) = live else {
        let content = Content::Flavor { api, marks: Marks::NEW, tolerations, nodes, traits };
        return (verdict, Some((content, Action::Create)));
    };
    if live.terminating {
        return (Verdict::terminating(), None);
    }
    let (flavor, handed_over) = (&live.fact, is_handed_over(context, live.fact.claim));
    if !handed_over && !is_kept_by_us(flavor, &nodes) {
        return (theirs(key, flavor, taints, &nodes), None);
    }
    let has_our_taints = flavor.node_taints_holder == FieldOwner::Us;
    let nodes_before = FlavorNodes {
        labels: if nodes.labels.is_empty() { Labels::new() } else { flavor.node_labels.clone() },
        taints: if has_our_taints { flavor.node_taints.clone() } else { Vec::new() },
        topology: flavor.topology.clone().filter(|_| nodes.topology.is_some()),
    };
    let changed = tolerations != flavor.tolerations || nodes != nodes_before;
    if changed && !context.is_managed() {
        let why = why!(
            Drift,
            "it no longer fits its nodes' labels and taints, but the stack is Unmanaged"
        );
        return (Verdict::conflict(why), None);
    }
    let (old_marks, marks) = marks(flavor.claim, handed_over);
    let before = Content::Flavor {
        api,
        marks: old_marks,
        tolerations: flavor.tolerations.clone(),
        nodes: nodes_before,
        traits: flavor.traits.clone(),
    };
    let force = matches!(flavor.tolerations_holder, FieldOwner::Shared(_));
    let action = if handed_over {
        Action::adopt(&live.revision, before, flavor.former_manager.as_ref())
    } else if changed || (context.is_managed() && traits != flavor.traits) {
        Action::update(&live.revision, force, Some(before))
    } else {
        Action::Keep
    };
    (verdict, Some((Content::Flavor { api, marks, tolerations, nodes, traits }, action)))
}

/// What the flavor is to tolerate, and whether that is all that it should.
fn tolerations(live: Option<&Flavor>, taints: &Taints<'_>) -> (Vec<Toleration>, Verdict) {
    // Kueue refuses every change to the tolerations of a flavor that has a topology.
    let frozen = live.filter(|live| live.topology.is_some());
    let tolerations = match frozen {
        Some(live) => live.tolerations.clone(),
        None => taints.added_to(live.map_or(&[], |live| &live.tolerations)),
    };
    let verdict = match taints.untolerated(&tolerations) {
        Some(gap) if frozen.is_some() => Verdict::conflict(why!(
            Drift,
            "the flavor has a topology, so Kueue allows no change to it; {gap}"
        )),
        Some(gap) => Verdict::withheld(why!(
            LimitExceeded,
            "a flavor takes at most {MAX_PER_FLAVOR} tolerations; {gap}"
        )),
        None => Verdict::enabled(why!(InStep, "it fits the cluster's nodes")),
    };
    (tolerations, verdict)
}

fn is_kept_by_us(flavor: &Flavor, nodes: &FlavorNodes) -> bool {
    let is_ours =
        |holder: &FieldOwner| *holder == FieldOwner::Nobody || holder.is_us(flavor.claim.adoption);
    flavor.claim.ours
        && is_ours(&flavor.tolerations_holder)
        && (nodes.labels.is_empty() || is_ours(&flavor.node_labels_holder))
}

fn theirs(key: &Key, flavor: &Flavor, taints: &Taints<'_>, nodes: &FlavorNodes) -> Verdict {
    let gap = taints.untolerated(&flavor.tolerations);
    let relabelled = flavor.node_labels != nodes.labels;
    let harmless = gap.is_none() && (nodes.labels.is_empty() || !relabelled);
    let labels = if nodes.labels.is_empty() {
        "its nodeLabels select only some of the nodes that the quota counts"
    } else {
        "its node labels are not those of the nodes that its quota counts"
    };
    Verdict::conflict(why!(OwnedByOther, "it is someone else's, and is used as it is"))
        .and(gap)
        .and(relabelled.then_some(labels))
        .and(Some(format!(
            "to hand it to queue-steward: {}",
            commands::hand_over(Source::Flavors, key)
        )))
        .harmless_if(harmless)
}
