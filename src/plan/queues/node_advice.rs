//! What is amiss with the nodes themselves, which no queue or flavor can make up for.

use super::{floors::Floors, hardware::Hardware, layout::Layout, taints::TaintRules};
use crate::{
    api::{
        names::{GKE_POOL_LABEL, PARTITION_LABELS},
        quota::FlavorsBy,
    },
    plan::report::{Report, Topic, Verdict, why},
    quota::node_sets::{NodeSet, PODS},
    text::shell_word,
};

/// Resources that are the same chips in two units.
const SAME_CHIPS: [(&str, &str); 2] = [
    ("aws.amazon.com/neuron", "aws.amazon.com/neuroncore"),
    ("aws.amazon.com/neurondevice", "aws.amazon.com/neuroncore"),
];

pub fn report(
    layout: &Layout<'_>,
    rules: &TaintRules<'_>,
    floors: &Floors<'_>,
    report: &mut Report,
) {
    report_no_usable_node(rules, floors, report);
    report_untainted(layout, rules.hardware, report);
    report_whole_gpus_beside_slices(layout, rules.hardware, report);
    for (chips, cores) in SAME_CHIPS {
        let has_both = |_, set: &NodeSet<'_>| {
            [chips, cores].iter().all(|name| set.offered().any(|offered| offered == *name))
        };
        if let Some(nodes) = rules.hardware.nodes_where(has_both) {
            let why = why!(
                CountedTwice,
                "{chips} and {cores} are the same chips on {nodes}, but Kueue counts them \
                 separately. So it can admit two jobs for the same chip. Have all jobs ask for \
                 only one of the two"
            );
            report.add(Topic::Quota, cores, Verdict::fallback(why));
        }
    }
}

fn report_no_usable_node(rules: &TaintRules<'_>, floors: &Floors<'_>, report: &mut Report) {
    let hardware = rules.hardware;
    let is_open = |set: &NodeSet<'_>| {
        set.taints.iter().all(|taint| !taint.repels() || rules.is_handled(taint))
    };
    let is_usable = |set: &NodeSet<'_>| {
        let can_grow = set.terms.iter().any(|(_, terms)| terms.scalable.is_positive());
        can_grow || (is_open(set) && set.nodes.iter().any(|(_, node)| !node.fact.unavailable))
    };
    let has_floor = floors.iter().any(|(name, floor)| *name != PODS && floor.is_positive());
    if hardware.nodes_unknown || has_floor || hardware.sets.iter().any(is_usable) {
        return;
    }
    let tainted =
        hardware.nodes_where(|_, set| !is_open(set)).map(|nodes| format!("tainted: {nodes}"));
    let down = hardware
        .nodes_where(|_, set| is_open(set))
        .map(|nodes| format!("cordoned or not ready: {nodes}"));
    let why = why!(
        NoUsableNodes,
        "no worker node takes jobs, and no autoscaler is known that could add one"
    );
    report.add(Topic::Capacity, "nodes", Verdict::withheld(why).and(tainted).and(down).blocking());
}

/// A flavor without labels confines no pod.
fn report_untainted(layout: &Layout<'_>, hardware: &Hardware<'_>, report: &mut Report) {
    let mut unconfined = layout
        .flavors()
        .filter(|flavor| flavor.pool.labels.is_empty() && flavor.pool.vendor.is_none());
    let Some(other) =
        unconfined.find(|flavor| layout.by == FlavorsBy::Pool && !flavor.capacity.sets.is_empty())
    else {
        return;
    };
    let is_open = |set: &NodeSet<'_>| {
        hardware.has_accelerators(set) && !set.taints.iter().any(|taint| taint.repels())
    };
    let Some(set) = hardware.sets.iter().find(|set| is_open(set) && !set.nodes.is_empty()) else {
        return;
    };
    let Some(key) = set.offered().find(|name| hardware.is_accelerator(name)) else { return };
    let why = why!(
        Untainted,
        "accelerator nodes have no taint ({}). So a pod that uses the quota of {} can land there, \
         and take the cpu that accelerator jobs need. Let your DaemonSets tolerate this taint, \
         and then give it to each node: kubectl taint node {} {}",
        hardware.nodes_where(|_, set| is_open(set)).unwrap_or_default(),
        other.name,
        shell_word(set.nodes[0].0),
        shell_word(&format!("{key}=present:NoSchedule"))
    );
    report.add(Topic::Capacity, "taints", Verdict::enabled(why));
}

fn report_whole_gpus_beside_slices(
    layout: &Layout<'_>,
    hardware: &Hardware<'_>,
    report: &mut Report,
) {
    let is_sliced = |set: &NodeSet<'_>| PARTITION_LABELS.iter().any(|key| set.label(key).is_some());
    let whole = layout
        .flavors()
        .filter(|flavor| !flavor.pool.labels.is_empty() && !flavor.pool.has_partial_devices());
    for flavor in whole.filter(|flavor| !flavor.capacity.sets.is_empty()) {
        let is_selected = |set: &NodeSet<'_>| {
            flavor.pool.labels.iter().all(|(key, value)| set.label(key) == Some(value))
        };
        if let Some(nodes) = hardware.nodes_where(|_, set| is_sliced(set) && is_selected(set)) {
            let why = why!(
                LabelMissing,
                "this flavor is for whole GPUs, but its labels also select {nodes}, whose GPUs \
                 are slices or shared. Its pods can land there. List a label that tells them \
                 apart, such as {GKE_POOL_LABEL}, in flavors.labels"
            );
            report.add(Topic::Flavor, &flavor.name, Verdict::fallback(why));
        }
    }
}
